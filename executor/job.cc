#include "millstream/executor/job.h"

#include "millstream/executor/plan.h"
#include "millstream/resources/datasets/dataset.h"

namespace millstream::executor {

Job::Job(const Plan& plan)
    : plan_(plan),
      control_(plan.runtime().NewJobControl(plan.title(), plan.is_function())),
      verdict_(*control_),
      lookout_(plan.runtime(), *control_, verdict_) {}

absl::Status Job::Run(std::span<const Tensor> feeds, std::span<Tensor> results,
                      const RunOptions& options) {
  MILLSTREAM_RETURN_IF_ERROR(Begin(feeds, options.cancel));
  control_->has_caller = true;
  control_->caller_busy.store(true, std::memory_order_relaxed);
  client_ = control_->client.get();
  lookout_.Begin(options);
  ReadyQueue queue(control_.get());
  callers_queue_ = &queue;
  step_->Start(measured_);
  queue.Drain();
  if (!ended_.load(std::memory_order_acquire)) Await(queue);
  absl::Status status = End(results);
  queue.Drain();  // Ending may have released locks and put elements back.
  control_->caller_busy.store(false, std::memory_order_release);
  return status;
}

void Job::Start(std::unique_ptr<Job> job, std::span<const Tensor> feeds, const Wait& wait,
                Done<Tuple> done) {
  if (absl::Status status = job->Begin(feeds, wait.cancel); !status.ok()) {
    job.reset();
    return std::move(done)(std::move(status));
  }
  job->control_->has_caller = false;
  job->client_ = wait.client != nullptr ? wait.client : job->control_->client.get();
  if (wait.client != nullptr) job->control_->active = false;  // It counts as part of its caller.
  if (wait.client == nullptr) job->client_->iterator = IteratorContext::Current();
  job->keep_plan_ = job->plan_.shared_from_this();
  job->done_ = std::move(done);
  job->lookout_.Begin(wait);
  ReadyQueue queue(job->control_.get());
  if (job->verdict_.overseer != nullptr) job->verdict_.overseer->OnStart(*job);
  const bool measure = job->measured_;
  job.release()->step_->Start(measure);  // OnStepEnd() takes ownership back.
  queue.Drain();
}

// Chooses a step and feeds it.
absl::Status Job::Begin(std::span<const Tensor> feeds, const CancelToken& cancel) {
  if (plan_.runtime().closed()) return Cancelled("the session is closed");
  if (cancel.stop_requested()) return Cancelled("the step was cancelled");
  MILLSTREAM_RETURN_IF_ERROR(plan_.CheckFeeds(feeds));

  const Tuner::Choice choice = plan_.tuner().Choose(calls_++);
  measured_ = choice.measure;
  std::unique_ptr<Step>& step = steps_[choice.schedule->grain];
  try {
    if (!step) step = std::make_unique<Step>(*choice.schedule, *this, *this);
    for (size_t i = 0; i < feeds.size(); ++i) {
      step->feed(i) = feeds[i];
      if (feeds[i].device() == nullptr || plan_.takes_device_feed(i)) continue;
      MILLSTREAM_ASSIGN_OR_RETURN(step->feed(i), ToHost(feeds[i]));
    }
    if (plan_.runtime().tracing()) tracer_.Begin(plan_, *control_->client);
  } catch (...) {
    verdict_.Fail(CurrentExceptionAsStatus());  // So that the job is not used again.
    return CurrentExceptionAsStatus();
  }
  step_ = step.get();
  if (measured_) began_ = Clock::now();
  ended_.store(false, std::memory_order_relaxed);
  control_->client->Begin();
  control_->active.store(true, std::memory_order_relaxed);
  return absl::OkStatus();
}

// The blocked caller sleeps, and wakes for the job's work, its clock or its end.
void Job::Await(ReadyQueue& queue) {
  while (true) {
    const Deadline next_timer = plan_.runtime().RunCallersTimers();
    queue.Drain();
    if (ended_.load(std::memory_order_acquire)) return;
    control_->caller_busy.store(next_timer != kNever, std::memory_order_release);
    control_->Sleep(std::min(next_timer, lookout_.next_check()));
    if (!ended_.load(std::memory_order_acquire)) lookout_.CheckClock();
    control_->caller_busy.store(true, std::memory_order_release);
    if (ended_.load(std::memory_order_acquire)) return;
    queue.Drain();
    control_->Serve();
  }
}

void Job::OnStepEnd() {
  if (control_->has_caller) {
    const std::shared_ptr<JobControl> control =
        ReadyQueue::current() == callers_queue_ ? nullptr : control_;
    ended_.store(true, std::memory_order_release);  // The caller may now destroy the job.
    if (control) control->Wake();
    return;
  }
  const std::shared_ptr<const Plan> plan = std::move(keep_plan_);
  Done<Tuple> done = std::move(done_);
  Tuple results(plan->result_types().size());
  absl::Status status = End({results.data(), results.size()});
  plan->Recycle(std::unique_ptr<Job>(this));
  if (!status.ok()) return std::move(done)(std::move(status));
  std::move(done)(std::move(results));
}

// Collects the results, and lets go of everything else.
absl::Status Job::End(std::span<Tensor> results) {
  lookout_.End();
  const Schedule& schedule = step_->schedule();
  for (size_t i = 0; i < results.size() && !verdict_.failed(); ++i) {
    if (!step_->IsLive(schedule.results[i].guards)) {
      verdict_.Fail(InvalidArgument(Quoted(plan_.program().results[i]->name),
                                    " is in a branch that was not taken"));
      break;
    }
    try {
      results[i] = step_->result(i);
      if (results[i].buffer() != nullptr) results[i] = std::move(results[i]).Stored();
    } catch (...) {
      verdict_.Fail(CurrentExceptionAsStatus());
    }
  }
  absl::Status status = verdict_.Settle();
  step_->DropSurvivors();
  control_->active.store(false, std::memory_order_relaxed);
  if (tracer_.on()) tracer_.End(status, *control_->client);
  if (!status.ok()) return plan_.is_function() ? status : plan_.runtime().WithWaits(status);
  if (measured_) plan_.tuner().Review(schedule, Clock::now() - began_);
  return status;
}

void Job::Enrol(Step::Frame& frame, bool top_level) {
  frame.wait.cancel = control_->token();
  frame.wait.timer = &plan_.runtime().timer();
  if (frame.node.effect != kTakes || frame.node.body) return;
  if (top_level && plan_.can_undo()) frame.wait.undo = &frame.undo;
  verdict_.AddTake(frame);
}

}  // namespace millstream::executor
