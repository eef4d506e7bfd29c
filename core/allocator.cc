// Freed blocks wait in lists by size class: a few small ones with the thread that freed them, and
// the rest in a depot that all threads share. Both are bounded.
#include "millstream/core/allocator.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include <absl/base/config.h>

#include "millstream/core/fork.h"
#include "millstream/core/memory_guard.h"
#include "millstream/core/text.h"

namespace millstream {
namespace {

// Under a sanitizer, recycling would hide leaks and uses after free, and its lock would hide races.
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
constexpr bool kRecycles = false;
#else
constexpr bool kRecycles = true;
#endif
constexpr size_t kLargestRecycled = size_t{64} << 20;
constexpr size_t kLargestPerThread = size_t{32} << 10;
constexpr size_t kThreadBytesPerClass = size_t{64} << 10;
constexpr size_t kDepotBytes = size_t{256} << 20;

// Sizes round up to 64, 128, ... 512, and from there to four steps in each doubling.
struct SizeClass {
  constexpr explicit SizeClass(size_t wanted) {
    const size_t last_unit = (std::max<size_t>(wanted, 1) - 1) / kBlockAlignment;
    const int shift = std::max(static_cast<int>(std::bit_width(last_unit)) - 3, 0);
    index = (static_cast<size_t>(shift) * 4) + (last_unit >> shift);
    bytes = (((last_unit >> shift) + 1) << shift) * kBlockAlignment;
  }

  size_t index;
  size_t bytes;
};

class FreeList {
 public:
  bool empty() const { return first_ == nullptr; }
  size_t bytes() const { return empty() ? 0 : first_->bytes; }

  void Push(void* block, size_t size) { first_ = new (block) Link{first_, bytes() + size}; }

  // Null if the list is empty.
  void* Pop() { return empty() ? nullptr : std::exchange(first_, first_->next); }

  void Clear() {
    while (!empty()) std::free(Pop());
  }

 private:
  friend class Depot;

  struct Link {
    Link* next;
    size_t bytes;  // Of this block and those after it.
    Link* next_list = nullptr;
  };

  Link* first_ = nullptr;
};

constinit Lock depot_lock;
[[maybe_unused]] const bool kSurvivesFork = forking::HoldAcrossFork<depot_lock>();

// Deals in whole lists, so that a producer and a consumer seldom meet at its lock.
class Depot {
 public:
  FreeList Take(SizeClass size) {
    FreeList list;
    const LockGuard guard(depot_lock);
    FreeList::Link*& top = stacks_[size.index];
    if (top != nullptr) list.first_ = std::exchange(top, top->next_list);
    bytes_ -= list.bytes();
    return list;
  }

  // Requires: the list is not empty.
  void Give(FreeList list, SizeClass size) {
    const LockGuard guard(depot_lock);
    if (bytes_ + list.bytes() > kDepotBytes) Clear();  // So that stale sizes do not stay.
    list.first_->next_list = std::exchange(stacks_[size.index], list.first_);
    bytes_ += list.bytes();
  }

 private:
  void Clear() ABSL_EXCLUSIVE_LOCKS_REQUIRED(depot_lock) {
    for (FreeList::Link*& top : stacks_) {
      for (FreeList list; top != nullptr; list.Clear())
        list.first_ = std::exchange(top, top->next_list);
    }
    bytes_ = 0;
  }

  std::array<FreeList::Link*, SizeClass(kLargestRecycled).index + 1> stacks_
      ABSL_GUARDED_BY(depot_lock) = {};
  size_t bytes_ ABSL_GUARDED_BY(depot_lock) = 0;
};

// Has no destructor, so that tensors in other thread-local and static objects can still be freed.
struct ThreadCache {
  enum State : uint8_t { kUnused, kOpen, kClosed };

  std::array<FreeList, SizeClass(kLargestPerThread).index + 1> lists;
  State state = kUnused;
};

constinit Depot depot;
constinit thread_local ThreadCache cache;

void OpenThreadCache() {
  struct Closer {
    ~Closer() {
      cache.state = ThreadCache::kClosed;
      for (FreeList& list : cache.lists) list.Clear();
    }
  };
  static thread_local const Closer closer;
  cache.state = ThreadCache::kOpen;
}

// Null if the size is too large for a thread to keep, or the thread is exiting.
FreeList* ThreadsList(SizeClass size) {
  if (size.bytes > kLargestPerThread) return nullptr;
  if (cache.state == ThreadCache::kUnused) OpenThreadCache();
  return cache.state == ThreadCache::kOpen ? &cache.lists[size.index] : nullptr;
}

void* AllocateFromSystem(size_t bytes) {
  memory::Require(bytes);
  void* block = nullptr;
  if (posix_memalign(&block, kBlockAlignment, bytes) != 0) {
    throw OutOfMemory(Text("cannot allocate ", bytes, " bytes on the host"));
  }
  return block;
}

}  // namespace

void* AllocateBlock(size_t bytes) {
  if (!kRecycles || bytes > kLargestRecycled) return AllocateFromSystem(bytes);
  const SizeClass size(bytes);
  FreeList* own = ThreadsList(size);
  if (own != nullptr && !own->empty()) return own->Pop();
  FreeList taken = depot.Take(size);
  void* block = taken.Pop();
  if (own != nullptr) {
    *own = taken;
  } else if (!taken.empty()) {
    depot.Give(taken, size);
  }
  return block != nullptr ? block : AllocateFromSystem(size.bytes);
}

void FreeBlock(void* block, size_t bytes) noexcept {
  if (!kRecycles || bytes > kLargestRecycled) return std::free(block);
  const SizeClass size(bytes);
  FreeList single;
  FreeList* own = ThreadsList(size);
  if (own != nullptr && own->bytes() >= kThreadBytesPerClass)
    depot.Give(std::exchange(*own, {}), size);
  (own != nullptr ? *own : single).Push(block, size.bytes);
  if (own == nullptr) depot.Give(single, size);
}

}  // namespace millstream
