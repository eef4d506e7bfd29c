// Makes large allocations fail, by standing in for the allocators. Unlike a limit on the address
// space, this works under the sanitizers. Include it in one file of a program.
#pragma once

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <new>

#include <absl/cleanup/cleanup.h>
#include <malloc.h>

namespace millstream::testing {

// While one exists, a request for more than `bytes` fails, once `spared` of those have succeeded.
class MemoryCap {
 public:
  explicit MemoryCap(size_t bytes, int64_t spared = 0) {
    to_spare_ = spared;
    cap_ = bytes;
  }
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap() { cap_ = SIZE_MAX; }

  // Calls `work` with no cap.
  template <typename Work>
  static auto Without(Work work) {
    const absl::Cleanup restore = [bytes = cap_.exchange(SIZE_MAX)] { cap_ = bytes; };
    return work();
  }

  static bool has_refused() { return to_spare_ < 0; }
  static bool Grants(size_t bytes) { return bytes <= cap_ || to_spare_-- > 0; }

 private:
  static inline std::atomic<size_t> cap_ = SIZE_MAX;
  static inline std::atomic<int64_t> to_spare_ = 0;
};

}  // namespace millstream::testing

// NOLINTBEGIN(misc-definitions-in-headers, readability-inconsistent-declaration-parameter-name)
extern "C" int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  *block = millstream::testing::MemoryCap::Grants(bytes) ? memalign(alignment, bytes) : nullptr;
  return *block == nullptr ? ENOMEM : 0;
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return millstream::testing::MemoryCap::Grants(bytes) ? std::malloc(bytes) : nullptr;
}
void* operator new(size_t bytes) {
  void* block = operator new(bytes, std::nothrow);
  return block != nullptr ? block : throw std::bad_alloc();
}
void* operator new[](size_t bytes) { return operator new(bytes); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }
void operator delete[](void* block) noexcept { std::free(block); }
void operator delete[](void* block, size_t /*bytes*/) noexcept { std::free(block); }
// NOLINTEND(misc-definitions-in-headers, readability-inconsistent-declaration-parameter-name)
