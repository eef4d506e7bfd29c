#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "millstream/executor/schedule.h"

namespace millstream::executor {

// Chooses between a program's two schedules, by what its runs were measured to cost. The coarse one
// has the least overhead; the fine one is used while it lets enough work overlap, and proves
// faster. Thread-safe.
class Tuner {
 public:
  struct Choice {
    const Schedule* schedule;
    bool measure;
  };

  // With a `grain` other than kCoarse there is no choice.
  Tuner(const Program& program, Schedule::Grain grain, bool may_use_threads);

  // For a job's call of that number.
  Choice Choose(uint32_t call) const {
    const bool measure = call % kSamplingPeriod == 0 || watchful_.load(std::memory_order_relaxed);
    return {use_fine_.load(std::memory_order_acquire) ? &*fine_ : &usual_, measure};
  }

  // Call it after each step that was measured.
  void Review(const Schedule& schedule, std::chrono::nanoseconds elapsed);

 private:
  // Reading the clock costs as much as a small step, so cheap steps are only sampled.
  static constexpr uint32_t kSamplingPeriod = 64;

  bool FinePays(int64_t total, int64_t elapsed);
  void TryFine(int64_t coarse_nanoseconds);

  const Program& program_;
  const bool may_go_fine_;
  const Schedule usual_;
  std::once_flag fine_made_;
  std::optional<Schedule> fine_;
  std::atomic<bool> use_fine_ = false;
  std::atomic<bool> watchful_ = true;       // Whether to measure every step.
  std::atomic<int> slow_fine_steps_ = 0;    // In a row.
  std::atomic<int64_t> tried_fine_at_ = 0;  // The coarse cost at which the fine one did not pay.
};

}  // namespace millstream::executor
