#pragma once

#include <memory>
#include <optional>

#include "millstream/core/task_runner.h"

namespace millstream {

namespace cpu {
class SharedLoop;
}

// A oneTBB arena. It starts no thread until work needs one, and its destructor waits for none.
class ThreadPool final : public TaskRunner {
 public:
  // At most `threads` workers, besides the threads that call in. The default, and the most that
  // oneTBB allows, is one for each core but the caller's.
  explicit ThreadPool(std::optional<int> threads = std::nullopt);

  int threads() const override { return threads_; }
  void Post(Task task) override;

  void ParallelForArithmetic(int64_t count, double nanoseconds_each,
                             absl::FunctionRef<void(int64_t, int64_t)> body) override;

  // Whether every posted task has finished.
  bool idle() const;

 private:
  struct Arena;

  void Split(int64_t count, int64_t grain, absl::FunctionRef<void(int64_t, int64_t)> body) override;

  // With `then_watch`, the helpers stay awake for the loops that follow.
  void EnqueueHelpers(const std::shared_ptr<cpu::SharedLoop>& loop, int64_t count, bool then_watch);

  const int threads_;
  const std::shared_ptr<Arena> arena_;  // Posted tasks share it.
};

}  // namespace millstream
