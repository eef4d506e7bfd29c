#pragma once

#include <cstdint>

#include <absl/functional/function_ref.h>

#include "millstream/core/timer.h"

namespace millstream {

// A pool of threads. Thread-safe.
class TaskRunner {
 public:
  // Work shorter than this finishes sooner on the calling thread than on one that must be woken.
  static constexpr std::chrono::nanoseconds kWorthAThread = std::chrono::microseconds(25);

  virtual ~TaskRunner() = default;

  // Zero means that no thread may be started.
  virtual int threads() const = 0;

  // Runs `task` soon on a pool thread. It must not throw. Requires: threads() > 0.
  virtual void Post(Task task) = 0;

  // The clock by which to judge whether work is worth a thread. A seeded schedule has its own, so
  // that such choices repeat.
  virtual Clock::time_point Now() const { return Clock::now(); }

  // Calls `body(begin, end)` on ranges that cover [0, count), and returns when all have run. Uses
  // other threads only if `count * nanoseconds_each`, a rough estimate, repays waking them.
  void ParallelFor(int64_t count, double nanoseconds_each,
                   absl::FunctionRef<void(int64_t begin, int64_t end)> body) {
    const double worth = static_cast<double>(kWorthAThread.count());
    if (count > 1 && static_cast<double>(count) * nanoseconds_each > 2 * worth && threads() > 0) {
      Split(count, 1 + static_cast<int64_t>(worth / nanoseconds_each), body);
    } else if (count > 0) {
      body(0, count);
    }
  }

  // The same, for a loop that is bound by arithmetic rather than by memory. A pool may share such a
  // loop even if it takes only microseconds, with threads that are awake already.
  virtual void ParallelForArithmetic(int64_t count, double nanoseconds_each,
                                     absl::FunctionRef<void(int64_t begin, int64_t end)> body) {
    ParallelFor(count, nanoseconds_each, body);
  }

 private:
  // Runs ranges of about `grain` or more in parallel, the calling thread included.
  virtual void Split(int64_t count, int64_t grain,
                     absl::FunctionRef<void(int64_t, int64_t)> body) = 0;
};

}  // namespace millstream
