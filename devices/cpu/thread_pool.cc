#include "millstream/devices/cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <exception>

#include <oneapi/tbb/info.h>

#include "millstream/core/blocking.h"
#include "millstream/core/fork.h"
#include "millstream/devices/cpu/enqueue.h"

namespace millstream {
namespace {

// More ranges than threads, so that a worker that wakes late still finds some.
constexpr int64_t kRangesPerThread = 8;

// While the workers are busy, the helpers of loops that have ended must not pile up.
constexpr int kMostHelpersPerThread = 8;

// oneTBB does not know that a forked child lacks its parent's workers, and would wait for them.
constinit std::atomic<bool> workers_started = false;
constinit bool workers_lost = false;
[[maybe_unused]] const bool kSurvivesFork =
    forking::InEachChild([] { workers_lost = workers_started; });

int ClampThreads(std::optional<int> wanted) {
  if (wanted == 0 || workers_lost) return 0;
  const int most = std::max(tbb::info::default_concurrency() - 1, 1);
  return std::clamp(wanted.value_or(most), 1, most);
}

// The ranges of one loop, which the caller and its helpers claim in turn. A helper that starts
// after the loop has ended finds none, and so never calls `body`.
struct SharedLoop {
  void Work() {
    for (int64_t begin = next.fetch_add(length); begin < count; begin = next.fetch_add(length)) {
      try {
        body(begin, std::min(begin + length, count));
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
      }
      if (--unfinished == 0) finished.Ring();
    }
  }

  void Await() {
    finished.Sleep();
    if (failure) std::rethrow_exception(failure);
  }

  const absl::FunctionRef<void(int64_t, int64_t)> body;
  const int64_t count;
  const int64_t length;
  std::atomic<int> unfinished;
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure = nullptr;
  Doorbell finished = {};
};

}  // namespace

struct ThreadPool::Arena {
  explicit Arena(int workers) : tbb(workers, /*reserved_for_masters=*/0) {}

  template <typename Functor>
  void Enqueue(Functor functor) {
    if (!workers_started) workers_started = true;
    cpu::Enqueue(tbb, std::move(functor));
  }

  tbb::task_arena tbb;
  std::atomic<int64_t> unfinished = 0;
  std::atomic<int> queued_helpers = 0;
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
  const int64_t length = (count + ranges - 1) / ranges;
  const int total = static_cast<int>((count + length - 1) / length);
  const std::shared_ptr<SharedLoop> loop(new SharedLoop{body, count, length, total});
  // A worker finds an enqueued task at once, but needs many random tries to steal a spawned one.
  for (int i = 0; i < std::min(threads_, total - 1); ++i) {
    if (arena_->queued_helpers >= kMostHelpersPerThread * threads_) break;
    ++arena_->queued_helpers;
    arena_->Enqueue([loop, arena = arena_] {
      --arena->queued_helpers;
      loop->Work();
    });
  }
  loop->Work();
  loop->Await();
}

}  // namespace millstream
