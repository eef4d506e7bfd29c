// Linux grants more memory than it has, and kills the process that touches it. So whatever may need
// much asks here first, and gets an error that a caller can handle.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>

namespace millstream::memory {

// Throws OutOfMemory if `bytes` more are not to be had, from the machine or from the process's
// control group. Small requests add up, so that growth in many steps is caught too. Cheap.
void Require(size_t bytes);

// Requires what it takes to append `count` bytes to `text`, which may have to move.
inline void RequireToGrow(const std::string& text, size_t count) {
  Require(count + (text.size() + count > text.capacity() ? text.size() : 0));
}

// Assigns `count` objects. For strings, requires the memory for their characters.
template <typename T>
void CopyObjects(const T* from, int64_t count, T* to) {
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::same_as<T, std::string>) {
      if (from[i].size() > to[i].capacity()) Require(from[i].size());
    }
    to[i] = from[i];
  }
}

// Frees a block that is kept back, so that there is room to report a failed allocation.
void ReleaseReserve();

// While one exists, Require() on this thread refuses any one request for more than `bytes`.
class Ceiling {
 public:
  explicit Ceiling(size_t bytes);
  Ceiling(const Ceiling&) = delete;
  Ceiling& operator=(const Ceiling&) = delete;
  ~Ceiling();

 private:
  const size_t outer_;
};

}  // namespace millstream::memory
