#include "millstream/executor/session.h"

#include "millstream/executor/cluster/site.h"
#include "millstream/executor/interleaver.h"
#include "millstream/executor/plan.h"
#include "millstream/executor/plan_cache.h"
#include "millstream/executor/trace/recorder.h"

namespace millstream {

std::span<const DType> PreparedStep::feed_types() const { return plan_->parameter_types(); }
std::span<const DType> PreparedStep::fetch_types() const { return plan_->result_types(); }

absl::StatusOr<std::vector<Tensor>> PreparedStep::Run(std::span<const Tensor> feeds,
                                                      const RunOptions& options) const try {
  std::vector<Tensor> results(fetch_types().size());
  MILLSTREAM_RETURN_IF_ERROR(RunInto(feeds, results, options));
  return results;
} catch (...) {
  return CurrentExceptionAsStatus();
}

absl::Status PreparedStep::RunInto(std::span<const Tensor> feeds, std::span<Tensor> results,
                                   const RunOptions& options) const {
  return plan_->Run(feeds, results, options);
}

void PreparedStep::RunAsync(std::vector<Tensor> feeds, const RunOptions& options,
                            Done<std::vector<Tensor>> done) const {
  if (plan_->runtime().pool().threads() == 0) {
    return std::move(done)(FailedPrecondition("RunAsync needs a pool, but threads is 0"));
  }
  if (plan_->runtime().closed()) return std::move(done)(Cancelled("the session is closed"));
  // The step may end on any thread, such as one of the host's that puts into a staging area.
  Done<Tuple> finish = [plan = plan_,
                        done = std::move(done)](absl::StatusOr<Tuple>&& outcome) mutable {
    plan->runtime().pool().Post([done = std::move(done), outcome = std::move(outcome)]() mutable {
      if (!outcome.ok()) return std::move(done)(outcome.status());
      std::move(done)(std::vector(std::make_move_iterator(outcome->begin()),
                                  std::make_move_iterator(outcome->end())));
    });
  };
  plan_->runtime().pool().Post([plan = plan_, feeds = std::move(feeds), finish = std::move(finish),
                                wait = Wait{options.cancel, options.deadline}]() mutable {
    plan->Start(feeds, wait, std::move(finish));
  });
}

absl::StatusOr<std::unique_ptr<Session>> Session::Create(Graph graph,
                                                         const SessionOptions& options) try {
  if (options.cpu_devices < 1) {
    return InvalidArgument("cpu_devices must be at least 1, not ", options.cpu_devices);
  }
  if (options.threads.value_or(0) < 0) {
    return InvalidArgument("threads must be at least 0, not ", *options.threads);
  }
  MILLSTREAM_ASSIGN_OR_RETURN(auto runtime, cluster::Site::NewRuntime(options));
  return std::unique_ptr<Session>(new Session(std::move(runtime), std::move(graph)));
} catch (...) {
  return CurrentExceptionAsStatus();
}

Session::Session(std::shared_ptr<executor::SessionRuntime> runtime, Graph graph)
    : runtime_(std::move(runtime)),
      plans_(std::make_unique<executor::PlanCache>(runtime_, std::move(graph))) {}

Session::~Session() {
  Close();
  if (const auto recorder = runtime_->SetRecorder(nullptr)) recorder->Stop();
}

absl::StatusOr<PreparedStep> Session::Prepare(const StepSpec& spec) {
  if (runtime_->closed()) return Cancelled("the session is closed");
  MILLSTREAM_ASSIGN_OR_RETURN(auto plan, plans_->Get(spec));
  return PreparedStep(std::move(plan));
}

absl::StatusOr<std::vector<Tensor>> Session::Run(
    const std::vector<std::pair<std::string, Tensor>>& feeds,
    const std::vector<std::string>& fetches, const std::vector<std::string>& targets,
    const RunOptions& options) try {
  StepSpec spec{.fetches = fetches, .targets = targets};
  absl::InlinedVector<Tensor, 4> values;
  for (const auto& [name, value] : feeds) {
    spec.feeds.push_back(name);
    values.push_back(value);
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const PreparedStep step, Prepare(spec));
  return step.Run({values.data(), values.size()}, options);
} catch (...) {
  return CurrentExceptionAsStatus();
}

absl::Status Session::Extend(Graph more) {
  if (runtime_->closed()) return Cancelled("the session is closed");
  return plans_->Extend(std::move(more));
}

Graph Session::CopyGraph() const { return plans_->CopyGraph(); }

void Session::Close() { runtime_->Close(); }

ResourceManager& Session::resources() { return runtime_->resources(); }
HeartbeatWorker& Session::heartbeat() { return runtime_->heartbeat(); }

absl::StatusOr<Device*> Session::FindDevice(std::string_view request) {
  return runtime_->FindDevice(request);
}

int Session::CountStalledSteps() const { return runtime_->CountStalledSteps(); }
WaitReport Session::Waits(size_t most_entries) const {
  WaitReport report = runtime_->Waits(most_entries);
  if (const cluster::Site* site = runtime_->site()) site->AddWaitsElsewhere(report, most_entries);
  return report;
}

void Session::StartTrace(size_t most_bytes) {
  const auto earlier = runtime_->SetRecorder(std::make_shared<executor::Recorder>(most_bytes));
  if (earlier) earlier->Stop();
}

Trace Session::StopTrace() {
  const auto recorder = runtime_->SetRecorder(nullptr);
  return recorder ? Assemble(recorder->Stop()) : Trace();
}

bool Session::Advance() {
  if (runtime_->interleaver() == nullptr) return false;
  runtime_->RunCallersTimers();
  return runtime_->interleaver()->Advance();
}

bool Session::ExpireNextDeadline() {
  return runtime_->interleaver() != nullptr && runtime_->timer().RunSoonest();
}

}  // namespace millstream
