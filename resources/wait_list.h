#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "millstream/core/allocator.h"
#include "millstream/core/wait.h"

namespace millstream {

class Resource;
class Waiter;

// What an attempt at a call returns: its result, or kKeepWaiting.
template <typename T>
using Outcome = std::optional<Result<T>>;
inline constexpr std::nullopt_t kKeepWaiting = std::nullopt;

// The calls that are parked on a resource for one purpose. Those with the same key form a line,
// served in arrival order; different lines do not hold each other up. Guarded by the resource's
// lock. Resource::Submit() adds calls, and Resource::Serve() finishes them.
class WaitList {
 public:
  struct Place {
    WaitList& list;
    int64_t key = 0;
    int64_t demand = 0;  // The resource's to use: how many elements a take wants, say.
  };

  // `purpose` completes "while waiting ... <resource>", as in "to put into". If keys mean something
  // to users, `key_name` says what, as in "index".
  WaitList(Resource& owner, std::string_view purpose, std::string_view key_name = {});

  size_t size() const { return waiters_.size(); }
  bool empty() const { return waiters_.empty(); }
  bool empty(int64_t key) const {
    if (waiters_.empty()) return true;
    const auto first = waiters_.lower_bound({key, 0});
    return first == waiters_.end() || first->first.first != key;
  }

  // The lowest key of any waiter, or INT64_MAX if there is none.
  int64_t first_key() const { return empty() ? INT64_MAX : waiters_.begin()->first.first; }

  // The demand of the first waiter with the lowest key, or 0 if there is none.
  int64_t first_demand() const;

 private:
  friend class Resource;
  friend class Waiter;

  using Ticket = std::pair<int64_t, uint64_t>;  // Key, then arrival.

  const std::string_view purpose_;
  const std::string_view key_name_;
  std::map<Ticket, Waiter*, std::less<>, BlockAllocator<std::pair<const Ticket, Waiter*>>> waiters_;
};

}  // namespace millstream
