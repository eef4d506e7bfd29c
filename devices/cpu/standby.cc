#include "millstream/devices/cpu/standby.h"

#include <algorithm>
#include <thread>

namespace millstream::cpu {
namespace {

constexpr std::chrono::microseconds kYieldAfter{20};  // Another thread may be waiting for the core.
constexpr std::chrono::microseconds kLeaveAfter{50};
constexpr std::chrono::milliseconds kLongestStay{4};

constexpr std::chrono::milliseconds kPickupsKnownFor{50};
constexpr std::chrono::nanoseconds kLongestPickup{1000};  // A longer one was interrupted.

}  // namespace

std::chrono::nanoseconds Standby::PickupTime(Deadline now) const {
  return now < pickup_recorded_.load() + kPickupsKnownFor ? pickup_time_.load()
                                                          : std::chrono::nanoseconds(0);
}

// Only now and then, so that the callers who read the figure seldom have to fetch it anew.
void Standby::RecordPickup(Deadline start, Deadline end) {
  if (end < pickup_recorded_.load() + std::chrono::microseconds(250)) return;
  pickup_time_ = ((3 * pickup_time_.load()) + std::min(end - start, kLongestPickup)) / 4;
  pickup_recorded_ = end;
}

void Standby::Offer(std::shared_ptr<SharedLoop> loop) {
  {
    const LockGuard guard(lock_);
    latest_.swap(loop);
  }
  ++offers_;
}

std::shared_ptr<SharedLoop> Standby::Latest() {
  const LockGuard guard(lock_);
  return latest_;
}

void Standby::Watch(int thread, const std::atomic<int>& queued_tasks) {
  uint64_t seen = offers_;
  const bool has_room = ++watchers_ <= kMostWatchers;
  const Deadline arrived = Clock::now();
  for (Deadline worked = arrived; has_room && queued_tasks == 0;) {
    if (const uint64_t offers = offers_; offers != seen) {
      seen = offers;
      const Deadline start = Clock::now();
      const std::shared_ptr<SharedLoop> loop = Latest();
      RecordPickup(start, Clock::now());
      loop->Work(thread);
      worked = Clock::now();
    }
    const Deadline now = Clock::now();
    if (now > worked + kLeaveAfter || now > arrived + kLongestStay) break;
    if (now > worked + kYieldAfter) std::this_thread::yield();
  }
  --watchers_;
}

}  // namespace millstream::cpu
