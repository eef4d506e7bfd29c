#include "millstream/executor/verdict.h"

namespace millstream::executor {

void Verdict::Fail(const absl::Status& error, bool while_waiting) {
  // After any other error the same element could fail every retry, and wedge the pipeline.
  const bool can_retry = while_waiting && (absl::IsOutOfRange(error) || absl::IsCancelled(error) ||
                                           absl::IsDeadlineExceeded(error));
  if (overseer != nullptr) overseer->OnFailure(error, while_waiting, can_retry);
  {
    const LockGuard guard(lock_);
    const bool interrupted = while_waiting && absl::IsCancelled(error) && control_.stopped();
    if (interrupted) interrupted_.emplace_back(error.message());
    if (error_.ok() || only_stopped_) may_undo_ = may_undo_ || can_retry;
    if (!error_.ok()) return;
    error_ = interrupted ? control_.stop_reason() : error;
  }
  failed_.store(true, std::memory_order_relaxed);
  control_.Stop(error);
}

// A loop may notice the stop before a wait that it has ended does.
void Verdict::FailAsStopped() {
  if (overseer != nullptr) overseer->OnFailure(control_.stop_reason(), false, false);
  const LockGuard guard(lock_);
  if (error_.ok()) only_stopped_ = true;
  error_.Update(control_.stop_reason());
  failed_.store(true, std::memory_order_relaxed);
}

void Verdict::AddTake(Step::Frame& take) {
  const LockGuard guard(lock_);
  takes_.push_back(&take);
}

void Verdict::HandOverTakes() {
  for (Step::Frame* take : takes_) {
    if (std::exchange(take->took, false)) overseer->OnTake(take->node, std::move(take->undo));
  }
}

absl::Status Verdict::UndoAndExplain() {
  std::string message;
  absl::StatusCode code{};
  bool may_undo = false;
  {
    const LockGuard guard(lock_);
    code = error_.code();
    message = Text(error_.message());
    for (const std::string& wait : interrupted_) message += "\n  " + wait;
    may_undo = may_undo_;
  }
  for (Step::Frame* take : takes_) {
    if (!take->took || (may_undo && take->undo && std::move(take->undo)())) continue;
    message += Text("\n  ", take->node.Title(), ": what it took was not put back");
  }
  return {code, message};
}

}  // namespace millstream::executor
