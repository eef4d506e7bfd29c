// The hash tables to use by default. Abseil's are faster, but one that fails to grow is left
// corrupt, and a failed allocation must be only an error.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include <absl/hash/hash.h>

namespace millstream {

template <typename Key, typename Value>
using HashMap = std::unordered_map<Key, Value, absl::Hash<Key>>;

template <typename Key>
using HashSet = std::unordered_set<Key, absl::Hash<Key>>;

}  // namespace millstream
