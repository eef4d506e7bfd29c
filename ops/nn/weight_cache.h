#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <absl/functional/function_ref.h>

#include "millstream/core/lock.h"
#include "millstream/core/tensor.h"

namespace millstream::ops {

// Keeps rearranged copies of one kernel's weights for as long as they do not change. Thread-safe.
//
// It holds a reference to the weights, so whoever assigns to them must move to another buffer, and
// the same address therefore means the same values. That makes an update of a variable in place
// into a copy; so each time the weights change soon after they were kept, the cache sits out twice
// as many calls as before. Kernels that read the same weights share their copies.
class WeightCache {
 public:
  // Names one way to rearrange weights.
  struct Layout {
    enum Kind : uint8_t { kConverted, kFlipped, kPanels, kWinograd, kOneDnn };
    bool operator==(const Layout&) const = default;

    Kind kind;
    int64_t variant = 0;
  };

  // `constant`: the weights are known never to change.
  explicit WeightCache(bool constant) : constant_(constant) {}

  // What `rearrange` made of these weights, now or earlier. No value if they change too often.
  Tensor Find(const Tensor& weights, Layout layout, absl::FunctionRef<Tensor()> rearrange);

  // The same, but rearranges weights that change too.
  Tensor FindOrMake(const Tensor& weights, Layout layout, absl::FunctionRef<Tensor()> rearrange);

 private:
  struct Entry;
  class Index;
  using Entries = std::vector<std::shared_ptr<const Entry>>;

  // Counts a call. Whether `weights` should be kept; moves the copies of others to `stale`.
  bool Admit(const Tensor& weights, Entries& stale) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  const bool constant_;
  Lock lock_;
  Entries entries_ ABSL_GUARDED_BY(lock_);  // The oldest first.
  int64_t hits_ ABSL_GUARDED_BY(lock_) = 0;
  int64_t last_pause_ ABSL_GUARDED_BY(lock_) = 0;
  int64_t calls_to_skip_ ABSL_GUARDED_BY(lock_) = 0;
};

}  // namespace millstream::ops
