#include "millstream/executor/cluster/site.h"

#include "millstream/executor/cluster/member.h"
#include "millstream/executor/job.h"
#include "millstream/executor/passes/partition_ranks.h"

namespace millstream::cluster {
namespace {

using executor::PlanNode;
using executor::Program;
using Installs = std::vector<std::pair<int, Message>>;

// The kernel of the one node that is left of a program that has been cut into parts.
class RunParts {
 public:
  RunParts(std::shared_ptr<Member> member, SplitPlan plan, Installs installs)
      : member_(std::move(member)),
        plan_(std::make_shared<SplitPlan>(std::move(plan))),
        installs_(std::move(installs)) {}

  RunParts(const RunParts&) = delete;
  RunParts& operator=(const RunParts&) = delete;

  ~RunParts() {
    if (!installs_.empty()) return;
    for (const SplitPlan::Share& share : plan_->shares) {
      member_->exchange().Send(share.rank, {Message::kForget, plan_->id}, Link::kWithTheNext);
    }
  }

  absl::Status InstallAndWait() {
    return member_->exchange().AskAll(std::exchange(installs_, {})).status();
  }

  static absl::Status Run(const Call& call) {
    auto& frame = static_cast<executor::Step::Frame&>(*call.frame);
    call.state<RunParts>().Start(call, frame.job, [&call, &frame](absl::StatusOr<Tuple>&& results) {
      if (!results.ok()) {  // The error names the node that it came from, and should not this one.
        frame.job.verdict().Fail(results.status(), /*while_waiting=*/true);
        return frame.Finish(Aborted("a part has failed"));
      }
      for (size_t i = 0; i < call.output_count; ++i) call.output(i) = std::move((*results)[i]);
      frame.Finish(absl::OkStatus());
    });
    return absl::OkStatus();
  }

 private:
  void Start(const Call& call, executor::Job& job, Done<Tuple> done) const {
    Exchange& exchange = member_->exchange();
    for (const SplitPlan::Share& share : plan_->shares) {
      if (absl::Status health = exchange.health(share.rank); !health.ok()) {
        return std::move(done)(std::move(health));
      }
    }
    std::call_once(installed_, [&] {
      for (auto& [rank, install] : std::exchange(installs_, {}))
        exchange.Send(rank, std::move(install));
    });

    const auto launch = std::make_shared<Launch>(member_->launches(), plan_, job.client());
    std::optional<Poller::Attendance> attendance;
    if (job.control().has_caller) attendance.emplace(exchange.poller());
    launch->Start(call);
    if (attendance) {
      attendance->Poll([&] {
        job.lookout().CheckClock();
        return launch->concluded();
      });
    }
    attendance.reset();
    launch->Await(job.client(), std::move(done));
  }

  const std::shared_ptr<Member> member_;
  const std::shared_ptr<const SplitPlan> plan_;
  mutable Installs installs_;  // Until they are sent.
  mutable std::once_flag installed_;
};

// Leaves the program's feeds and results joined by one node.
void Replace(Program& program, const std::vector<DType>& result_types, Kernel kernel) {
  std::vector<executor::Edge> feeds;
  feeds.reserve(program.feeds.size());
  for (PlanNode* feed : program.feeds) feeds.push_back(feed->output());
  PlanNode& parts = program.AddTyped("parts", "_RunParts", feeds, result_types, std::move(kernel));
  program.targets = {&parts};
  for (int port = 0; PlanNode * result : program.results) {
    result->inputs = {parts.output(port++)};
    result->input_ports = {result->inputs[0].type()};
  }
}

}  // namespace

absl::Status Site::Check(const SessionOptions& options) {
  if (options.threads.value_or(1) > 0 && !options.schedule_seed) return absl::OkStatus();
  return FailedPrecondition(
      "several ranks need threads, and so neither threads=0 nor a schedule seed");
}

absl::StatusOr<std::shared_ptr<executor::SessionRuntime>> Site::NewRuntime(
    const SessionOptions& options) {
  if (options.cluster == nullptr || options.cluster->size() == 1) {
    return std::make_shared<executor::SessionRuntime>(options, nullptr);
  }
  MILLSTREAM_RETURN_IF_ERROR(Check(options));
  if (options.cluster->rank() != kCoordinator) {
    return FailedPrecondition("only rank 0 holds sessions. Call Cluster::Serve() on rank ",
                              options.cluster->rank());
  }
  const std::shared_ptr<Member>& member = options.cluster->member_;
  const Id session = member->exchange().NewId();
  auto runtime = std::make_shared<executor::SessionRuntime>(
      options, std::make_shared<Site>(member, session, options.cpu_devices));
  member->AddSession(session, runtime);
  return runtime;
}

int Site::rank() const { return member_->exchange().rank(); }
int Site::size() const { return member_->exchange().size(); }

HeartbeatWorker* Site::heartbeat() const {
  return rank() == kCoordinator ? nullptr : &member_->heartbeat();
}

absl::Status Site::Distribute(Program& program, const Graph& graph,
                              const executor::DeviceSet& devices, std::string title,
                              bool is_function) const {
  PartTerms terms{session_, cpu_devices_, std::move(title)};
  for (const auto& node : program.nodes) {
    terms.takes = terms.takes || node->effect == kTakes || (node->body && node->effect > kTakes);
    terms.writes = terms.writes || node->effect == kWrites;
  }
  std::vector<DType> result_types;
  result_types.reserve(program.results.size());
  for (const PlanNode* result : program.results)
    result_types.push_back(result->inputs[0].type().dtype);
  MILLSTREAM_ASSIGN_OR_RETURN(auto parts, executor::PartitionByRank(program, devices));
  if (parts.empty()) return absl::OkStatus();

  SplitPlan plan{.id = member_->exchange().NewId(), .results = result_types.size()};
  Installs installs;
  for (auto& [rank, part, feeds, results] : parts) {
    plan.shares.push_back({rank, std::move(feeds), std::move(results)});
    for (const auto& node : part.nodes) {
      if (node->effect == kTakes) plan.shares.back().takes.push_back(node->name);
    }
    MILLSTREAM_ASSIGN_OR_RETURN(Message install, WritePart(terms, part, graph));
    install.kind = Message::kInstall;
    install.subject = plan.id;
    installs.emplace_back(rank, std::move(install));
  }
  const auto kernel = std::make_shared<RunParts>(member_, std::move(plan), std::move(installs));
  if (!is_function) MILLSTREAM_RETURN_IF_ERROR(kernel->InstallAndWait());
  Replace(program, result_types, {.run = RunParts::Run, .state = kernel, .waits = true});
  return absl::OkStatus();
}

bool Site::CanWakeSteps() const { return member_->CanWakeSteps(); }

void Site::Close() const {
  for (int to = 0; to < size() && rank() == kCoordinator; ++to) {
    member_->exchange().Send(to, {Message::kClose, session_});
  }
}

}  // namespace millstream::cluster
