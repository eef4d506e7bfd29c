#pragma once

#include <atomic>
#include <memory>

#include "millstream/core/lock.h"
#include "millstream/devices/cpu/shared_loop.h"

namespace millstream::cpu {

// Where a helper that has finished one loop watches for the next. Handing it a loop then takes a
// few moves of cache lines, where a task queue takes microseconds. Thread-safe.
class Standby {
 public:
  // More would spend their time contending for the ranges of a short loop.
  static constexpr int kMostWatchers = 3;

  int watchers() const { return watchers_.load(std::memory_order_relaxed); }

  // How long a watcher has lately needed to pick up a loop, or zero if none has. That is several
  // times longer between cores that share no cache, and a virtual machine's cores may be moved.
  std::chrono::nanoseconds PickupTime(Deadline now) const;

  // Shows `loop` to the watchers, who may or may not come before it ends.
  void Offer(std::shared_ptr<SharedLoop> loop);

  // Works on the loops that are offered. Returns when they stop coming, when `queued_tasks` is
  // above zero, or after a few milliseconds in any case, since the host program shares the thread.
  void Watch(int thread, const std::atomic<int>& queued_tasks);

 private:
  std::shared_ptr<SharedLoop> Latest();
  void RecordPickup(Deadline start, Deadline end);

  alignas(kCacheLine) std::atomic<int> watchers_ = 0;
  std::atomic<std::chrono::nanoseconds> pickup_time_;
  std::atomic<Deadline> pickup_recorded_;
  alignas(kCacheLine) std::atomic<uint64_t> offers_ = 0;
  Lock lock_;
  std::shared_ptr<SharedLoop> latest_ ABSL_GUARDED_BY(lock_);
};

}  // namespace millstream::cpu
