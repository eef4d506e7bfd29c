#pragma once

#include <cstdint>
#include <deque>
#include <map>

#include "millstream/core/allocator.h"

namespace millstream {

// Elements that leave in the order of their arrival, and may come back to their former places.
// Those that have come back are kept apart, so that each costs a logarithm in any order.
template <typename T>
class Lineup {
 public:
  size_t size() const { return returned_.size() + fresh_.size(); }
  bool empty() const { return fresh_.empty() && returned_.empty(); }

  T& front() { return returned_.empty() ? fresh_.front() : returned_.begin()->second; }
  const T& operator[](size_t index) const {
    if (index >= returned_.size()) return fresh_[index - returned_.size()];
    return std::next(returned_.begin(), static_cast<ptrdiff_t>(index))->second;
  }

  template <typename... Arguments>
  void emplace_back(Arguments&&... arguments) {
    fresh_.emplace_back(std::forward<Arguments>(arguments)...);
  }

  void pop_front() {
    if (returned_.empty()) return fresh_.pop_front();
    returned_.erase(returned_.begin());
  }

  // Requires: `element` was taken from the front, and `arrival` tells its order among those.
  void PutBack(uint64_t arrival, T element) { returned_.emplace(arrival, std::move(element)); }

 private:
  std::map<uint64_t, T, std::less<>, BlockAllocator<std::pair<const uint64_t, T>>> returned_;
  std::deque<T, BlockAllocator<T>> fresh_;
};

}  // namespace millstream
