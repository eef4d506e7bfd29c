#include "millstream/devices/cpu/shared_loop.h"

#include <algorithm>

namespace millstream::cpu {

SharedLoop::SharedLoop(Body body, int64_t count, int64_t ranges, int threads)
    : body_(body),
      count_(count),
      ranges_(std::min(ranges, count)),
      stretch_count_(std::min(threads, kMostStretches)),
      unfinished_(ranges_) {
  for (int i = 0; i < stretch_count_; ++i) {
    stretches_[i].next.store(FirstRange(i), std::memory_order_relaxed);
  }
}

void SharedLoop::Work(int thread) {
  const int own = thread == 0 ? 0 : 1 + (thread % (stretch_count_ - 1));
  for (int i = 0; i < stretch_count_; ++i) {
    const int stretch = (own + i) % stretch_count_;
    std::atomic<int64_t>& next = stretches_[stretch].next;
    int64_t done = 0;
    for (int64_t range = next++; range < FirstRange(stretch + 1); range = next++, ++done)
      Run(range);
    if (done > 0 && unfinished_.fetch_sub(done) == done) {
      if (thread != 0) finished_.Ring();
      return;
    }
  }
}

void SharedLoop::Run(int64_t range) {
  const auto start_of = [&](int64_t i) {
    return (i * (count_ / ranges_)) + std::min(i, count_ % ranges_);
  };
  try {
    body_(start_of(range), start_of(range + 1));
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

void SharedLoop::Await() {
  // A helper's last range often ends sooner than a visit to the kernel would.
  constexpr std::chrono::microseconds kSpinTime{10};
  for (const Deadline end = Clock::now() + kSpinTime; unfinished_ > 0;) {
    if (Clock::now() > end) finished_.Sleep();
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

}  // namespace millstream::cpu
