#include "millstream/devices/cpu/thread_pool.h"

#include <algorithm>
#include <atomic>

#include <oneapi/tbb/info.h>

#include "millstream/core/fork.h"
#include "millstream/devices/cpu/enqueue.h"
#include "millstream/devices/cpu/standby.h"

namespace millstream {
namespace {

// More ranges than threads, so that a worker that wakes late still finds some.
constexpr int64_t kRangesPerThread = 8;

constexpr std::chrono::nanoseconds kShortestRange{2000};

// Sharing a loop also moves its operands between cores, and then its results back.
constexpr int kPickupsPerLoop = 100;

// While the workers are busy, the helpers of loops that have ended must not pile up.
constexpr int kMostHelpersPerThread = 8;

// oneTBB does not know that a forked child lacks its parent's workers, and would wait for them.
constinit std::atomic<bool> workers_started = false;
constinit bool workers_lost = false;
[[maybe_unused]] const bool kSurvivesFork =
    forking::InEachChild([] { workers_lost = workers_started; });

// Tasks and helpers that have not started, in any pool: oneTBB's workers serve them all. While
// there are some, no worker is kept for short loops.
alignas(kCacheLine) constinit std::atomic<int> queued = 0;

int ClampThreads(std::optional<int> wanted) {
  if (wanted == 0 || workers_lost) return 0;
  const int most = std::max(tbb::info::default_concurrency() - 1, 1);
  return std::clamp(wanted.value_or(most), 1, most);
}

// Tells when loops that are each too short to wake a thread for come so often that one would be
// kept busy. Callers may race, since it is only an estimate.
class LoopTraffic {
 public:
  bool IsHeavyWith(double nanoseconds, Deadline now) {
    if (now > period_end_.load(std::memory_order_relaxed)) {
      period_end_ = now + kPeriod;
      nanoseconds_ = 0;
    }
    nanoseconds_ += static_cast<int64_t>(nanoseconds);
    if (nanoseconds_ < kPeriod.count() / 4) return false;
    nanoseconds_ = 0;
    return true;
  }

 private:
  static constexpr std::chrono::nanoseconds kPeriod = 16 * TaskRunner::kWorthAThread;

  std::atomic<Deadline> period_end_;
  std::atomic<int64_t> nanoseconds_ = 0;
};

}  // namespace

struct ThreadPool::Arena {
  explicit Arena(int workers) : tbb(workers, /*reserved_for_masters=*/0) {}

  template <typename Functor>
  void Enqueue(Functor functor) {
    if (!workers_started) workers_started = true;
    ++queued;
    cpu::Enqueue(tbb, [functor = std::move(functor)] {
      --queued;
      functor();
    });
  }

  tbb::task_arena tbb;
  std::atomic<int64_t> unfinished = 0;
  std::atomic<int> queued_helpers = 0;
  LoopTraffic traffic;
  cpu::Standby standby;
};

ThreadPool::ThreadPool(std::optional<int> threads)
    : threads_(ClampThreads(threads)), arena_(std::make_shared<Arena>(threads_)) {}

void ThreadPool::Post(Task task) {
  struct Posted {
    void operator()() const {  // oneTBB calls only const functors.
      std::exchange(task, nullptr)();
      --arena->unfinished;
    }
    mutable Task task;
    std::shared_ptr<Arena> arena;
  };
  const std::shared_ptr<Arena> arena =
      arena_;  // The task may end this pool before enqueue returns.
  ++arena->unfinished;
  arena->Enqueue(Posted{std::move(task), arena});
}

bool ThreadPool::idle() const { return arena_->unfinished == 0; }

void ThreadPool::Split(int64_t count, int64_t grain,
                       absl::FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t ranges = std::clamp<int64_t>(count / grain, 2, kRangesPerThread * (threads_ + 1));
  const auto loop = std::make_shared<cpu::SharedLoop>(body, count, ranges, threads_ + 1);
  EnqueueHelpers(loop, ranges - 1, /*then_watch=*/false);
  loop->Work(0);
  loop->Await();
}

void ThreadPool::ParallelForArithmetic(int64_t count, double nanoseconds_each,
                                       absl::FunctionRef<void(int64_t, int64_t)> body) {
  const double nanoseconds = static_cast<double>(count) * nanoseconds_each;
  const auto ranges = static_cast<int64_t>(
      std::min({nanoseconds / kShortestRange.count(), static_cast<double>(count),
                static_cast<double>(kRangesPerThread * (threads_ + 1))}));
  if (ranges < 2 || threads_ == 0) return ParallelFor(count, nanoseconds_each, body);

  const int watchers = arena_->standby.watchers();
  int64_t to_wake = 0;
  if (const double shares = nanoseconds / kWorthAThread.count(); shares > 2) {
    to_wake = static_cast<int64_t>(std::min<double>(shares - 1, threads_));
  } else {
    const Deadline now = Clock::now();
    const std::chrono::nanoseconds least = kPickupsPerLoop * arena_->standby.PickupTime(now);
    if (nanoseconds < static_cast<double>(least.count())) return body(0, count);
    if (watchers == 0) {
      if (queued > 0 || !arena_->traffic.IsHeavyWith(nanoseconds, now)) return body(0, count);
      to_wake = cpu::Standby::kMostWatchers;
    }
  }

  const auto loop = std::make_shared<cpu::SharedLoop>(body, count, ranges, threads_ + 1);
  to_wake > watchers ? EnqueueHelpers(loop, std::min(to_wake, ranges - 1), /*then_watch=*/true)
                     : arena_->standby.Offer(loop);
  loop->Work(0);
  loop->Await();
}

// A worker finds an enqueued task at once, but needs many random tries to steal a spawned one.
void ThreadPool::EnqueueHelpers(const std::shared_ptr<cpu::SharedLoop>& loop, int64_t count,
                                bool then_watch) {
  for (int i = 0; i < std::min<int64_t>(threads_, count); ++i) {
    if (arena_->queued_helpers >= kMostHelpersPerThread * threads_) break;
    ++arena_->queued_helpers;
    arena_->Enqueue([loop, then_watch, arena = arena_] {
      --arena->queued_helpers;
      const int thread = 1 + tbb::this_task_arena::current_thread_index();
      loop->Work(thread);
      if (then_watch) arena->standby.Watch(thread, queued);
    });
  }
}

}  // namespace millstream
