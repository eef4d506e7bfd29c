#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "millstream/executor/session_runtime.h"
#include "millstream/executor/verdict.h"

namespace millstream::executor {

// Notices when a job should stop: on its cancel token, its deadline, or its poll hook's error.
// A blocked caller keeps its own clock, so a deadline costs it no timer and no thread.
class Lookout {
 public:
  Lookout(SessionRuntime& runtime, JobControl& control, Verdict& verdict);

  // Begins a call for which this thread blocks. `options` must last until End().
  void Begin(const RunOptions& options) {
    Begin(options.cancel, &options, options.deadline != kNever || options.poll);
    if (options.poll) BeginPolling();
  }

  // Begins a call for which nobody blocks.
  void Begin(const Wait& wait);

  void End() {
    on_cancel_.reset();
    if (alarm_) runtime_.timer().Cancel(*std::exchange(alarm_, std::nullopt));
  }

  // When the blocked caller should next call CheckClock().
  Deadline next_check() const;

  // The rest is for any thread that works on the job.

  void CheckClock() {
    if (timed_) StopIfDue();
  }

  // Whether the job has failed. Fails it first if it is cancelled or late.
  bool ShouldStop() { return (timed_ || control_.stopped()) && FailIfStopped(); }

  // The same between two nodes, where a job that is nearly done or has committed goes on.
  bool ShouldStopComputing();

  // A put or take has begun. To stop anywhere but at a wait could now lose an element.
  void Commit() { committed_.store(true, std::memory_order_relaxed); }

 private:
  struct OnCancel {
    void operator()() const { control->Stop(Cancelled("the step was cancelled")); }
    JobControl* control;
  };

  void Begin(const CancelToken& cancel, const RunOptions* options, bool timed) {
    options_ = options;
    timed_ = timed;
    committed_.store(false, std::memory_order_relaxed);
    if (cancel.stop_possible()) on_cancel_.emplace(cancel, OnCancel{&control_});
  }
  void BeginPolling();
  void StopIfDue();
  bool FailIfStopped();

  SessionRuntime& runtime_;
  JobControl& control_;
  Verdict& verdict_;

  bool timed_ = false;                    // Whether there is a clock to look at.
  const RunOptions* options_ = nullptr;   // Of a blocked caller.
  const Client* calling_step_ = nullptr;  // Of a function, which goes by that step's clock.
  std::thread::id caller_;
  Deadline next_poll_;
  std::optional<std::stop_callback<OnCancel>> on_cancel_;
  std::optional<Timer::Id> alarm_;
  std::atomic<bool> committed_ = false;
  std::atomic<Deadline> grace_end_ = kNever;
};

}  // namespace millstream::executor
