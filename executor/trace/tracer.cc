#include "millstream/executor/trace/tracer.h"

#include "millstream/executor/plan.h"
#include "millstream/executor/trace/recorder.h"

namespace millstream::executor {

using event::Ran;

void Tracer::Begin(const Plan& plan, Client& client) {
  std::shared_ptr<Recorder> recorder = plan.runtime().recorder();
  step_ = recorder ? recorder->BeginStep(plan) : 0;
  if (step_ == 0) return;
  recorder_ = std::move(recorder);
  client.set_number(step_);
}

void Tracer::End(const absl::Status& status, Client& client) {
  recorder_->Write(event::StepEnded{Now(), step_, status.code()});
  recorder_ = nullptr;
  client.set_number(0);
}

int64_t Tracer::Now() const { return recorder_->Now(); }

int64_t Tracer::Computed(const PlanNode& node, int64_t begin, bool failed) const {
  const int64_t end = Now();
  recorder_->Write(Ran{begin, end, &node, step_, failed ? Ran::kFailed : Ran::kComputed});
  return end;
}

void Tracer::BeganToWait(const PlanNode& node, int64_t begin) const {
  recorder_->Write(Ran{begin, Now(), &node, step_, Ran::kBeganToWait});
}

void Tracer::WaitEnded(const PlanNode& node, bool failed) const {
  recorder_->Write(event::WaitEnded{Now(), &node, step_, failed});
}

void Tracer::Submitted(const PlanNode& last) const {
  last.accelerator->Synchronize(
      [recorder = recorder_, node = &last, step = step_, begin = Now()](absl::Status&&) {
        recorder->Write(Ran{begin, recorder->Now(), node, step, Ran::kOnStream});
      });
}

}  // namespace millstream::executor
