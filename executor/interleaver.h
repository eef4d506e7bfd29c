// A pool without threads, for SessionOptions::schedule_seed: its tasks run one at a time, on
// whichever thread calls Advance(), in an order that the seed decides.
#pragma once

#include <random>
#include <vector>

#include "millstream/core/blocking.h"
#include "millstream/core/lock.h"
#include "millstream/core/task_runner.h"

namespace millstream::executor {

// Thread-safe, though the order repeats only if a single thread uses it.
class Interleaver final : public TaskRunner {
 public:
  explicit Interleaver(uint64_t seed);

  // Work is posted as it would be to a pool of one.
  int threads() const override { return 1; }
  void Post(Task task) override ABSL_LOCKS_EXCLUDED(lock_);

  // Moves on by a random few microseconds at each reading.
  Clock::time_point Now() const override ABSL_LOCKS_EXCLUDED(lock_);

  // Runs one task. False if there is none.
  bool Advance() ABSL_LOCKS_EXCLUDED(lock_);

  // The same, but if there is none, sleeps on `bell`, which the next Post() rings.
  void AdvanceOrSleep(Doorbell& bell, Deadline deadline) ABSL_LOCKS_EXCLUDED(lock_);

  bool idle() const ABSL_LOCKS_EXCLUDED(lock_);

 private:
  void Split(int64_t count, int64_t /*grain*/,
             absl::FunctionRef<void(int64_t, int64_t)> body) override {
    body(0, count);
  }

  mutable Lock lock_;
  mutable std::mt19937_64 random_ ABSL_GUARDED_BY(lock_);
  mutable Clock::time_point now_ ABSL_GUARDED_BY(lock_);
  const uint64_t loyalty_;  // The chance, in percent, of going on with the newest task.
  std::vector<Task> tasks_ ABSL_GUARDED_BY(lock_);
  std::vector<Doorbell*> sleepers_ ABSL_GUARDED_BY(lock_);
};

}  // namespace millstream::executor
