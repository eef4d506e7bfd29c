#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "millstream/executor/job_control.h"
#include "millstream/executor/step.h"

namespace millstream::executor {

// Answers for a job that is only one part of a step, whose other parts are on other ranks.
class Overseer {
 public:
  virtual void OnStart(Job& job) = 0;
  virtual void OnFailure(const absl::Status& error, bool while_waiting, bool can_retry) = 0;

  // The job has ended. What a node took is now the overseer's to put back, if `undo` is not null.
  virtual void OnTake(const PlanNode& node, Undo undo) = 0;

 protected:
  ~Overseer() = default;
};

// Whether a job has failed and why, and what then becomes of the elements that it took.
class Verdict {
 public:
  explicit Verdict(JobControl& control) : control_(control) {}

  // These four are for any thread.

  bool failed() const { return failed_.load(std::memory_order_relaxed); }

  // Keeps the first error, and ends the job's waits.
  void Fail(const absl::Status& error, bool while_waiting = false) ABSL_LOCKS_EXCLUDED(lock_);

  // The same, with the reason for which the job was stopped.
  void FailAsStopped() ABSL_LOCKS_EXCLUDED(lock_);

  // Registers a node that takes from a resource, for the life of the job.
  void AddTake(Step::Frame& take) ABSL_LOCKS_EXCLUDED(lock_);

  // The job's status. A failed job puts back what it can, and its error lists the rest.
  // Requires: nothing of the job is running.
  absl::Status Settle() {
    if (overseer != nullptr) HandOverTakes();
    absl::Status status = failed() ? UndoAndExplain() : absl::OkStatus();
    for (Step::Frame* take : takes_) {
      take->took = false;
      take->undo = nullptr;
    }
    return status;
  }

  Overseer* overseer = nullptr;  // Of the current call.

 private:
  void HandOverTakes();
  absl::Status UndoAndExplain() ABSL_LOCKS_EXCLUDED(lock_);

  JobControl& control_;
  std::atomic<bool> failed_ = false;
  Lock lock_;
  std::vector<Step::Frame*> takes_;  // Grows under the lock; read when nothing runs.
  absl::Status error_ ABSL_GUARDED_BY(lock_);
  bool only_stopped_ ABSL_GUARDED_BY(lock_) = false;  // Whether FailAsStopped() came first.
  bool may_undo_ ABSL_GUARDED_BY(lock_) = false;
  std::vector<std::string> interrupted_ ABSL_GUARDED_BY(lock_);  // The waits that were ended.
};

}  // namespace millstream::executor
