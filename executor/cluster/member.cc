#include "millstream/executor/cluster/member.h"

#include "millstream/core/log.h"
#include "millstream/executor/cluster/inquiries.h"

namespace millstream::cluster {
namespace {

using Mode = HeartbeatWorker::Mode;

int64_t Milliseconds(std::chrono::duration<double> time) {
  constexpr double kLongest = 1e15;
  return static_cast<int64_t>(std::clamp(time.count() * 1000, 1.0, kLongest));
}

}  // namespace

Member::Member(std::unique_ptr<Transport> transport, ClusterOptions options)
    : options_(std::move(options)),
      exchange_(std::make_shared<Exchange>(std::move(transport), options_.chunk_bytes,
                                           static_cast<Handler&>(*this))),
      heartbeat_({.timer = &Timer::Shared(),
                  .on_expiry = [this](int exit_code) { OnExpiry(exit_code); },
                  .device_health =
                      [this] {
                        absl::Status health;
                        for (const auto& [id, session] : sessions()) {
                          health.Update(session->DeviceHealth());
                        }
                        return health;
                      }}) {}

// A worker arms its own watchdog, because the coordinator may be silent from the start.
void Member::Start() {
  exchange_->Start();
  if (exchange_->rank() == kCoordinator) return;
  Pong({.mode = Mode::kWaitForCoordinator, .timeout_ms = Milliseconds(options_.watchdog)});
}

Errand Member::Handle(int from, Message message, bool has_time) {
  switch (message.kind) {
    case Message::kInstall:
      return Install(from, std::move(message));
    case Message::kStart:
    case Message::kValue:
    case Message::kStop:
    case Message::kAbort:
    case Message::kSettle:
      return parts_.Handle(from, std::move(message), has_time);
    case Message::kReportWaits:
    case Message::kReadVariables:
    case Message::kAssignVariables:
      return HandleInquiry(from, std::move(message));
    case Message::kForget:
      parts_.Forget(message.subject);
      break;
    case Message::kClose:
      Close(message.subject);
      break;
    case Message::kFailed:
      launches_.OnFailed(message);
      break;
    case Message::kPing:
      last_ping_ = Clock::now();
      Pong({});
      break;
    case Message::kPong:
      monitor_.OnPong(from, Unpack<Pulse>(message.fields));
      break;
    case Message::kHealth:
      exchange_->SetHealth(static_cast<int>(message.subject), message.error);
      break;
    case Message::kDismiss:
      OnDismissal(static_cast<int>(message.subject), Unpack<bool>(message.fields));
      break;
    case Message::kCensus:
      exchange_->Answer(from, message.ticket, {.fields = Pack(TakeCensus())});
      break;
    case Message::kAnswer:
    case Message::kHeard:
    case Message::kRelease:
      break;  // The exchange has seen to these.
  }
  return {};
}

void Member::Tick() {
  launches_.Tick();
  if (exchange_->rank() == kCoordinator) {
    monitor_.Tick();
    census_taker_.Tick(launches_.oldest());
  } else if (signalled_.exchange(false)) {
    if (!heartbeat_.OnTerminationSignal()) OnExpiry(HeartbeatWorker::kWatchdogExitCode);
    Pong({});
  }
}

// A worker's side of a session begins with the first part that any rank sends for it.
Errand Member::Install(int from, Message install) {
  const auto terms = Unpack<PartTerms>(install.fields);
  std::shared_ptr<executor::SessionRuntime> runtime;
  {
    const LockGuard guard(lock_);
    if (!closed_.contains(terms.session) && !exit_code_.load()) {
      std::shared_ptr<executor::SessionRuntime>& session = sessions_[terms.session];
      if (!session) {
        SessionOptions options = options_.worker;
        options.cpu_devices = terms.cpu_devices;
        session = std::make_shared<executor::SessionRuntime>(
            options, std::make_shared<Site>(shared_from_this(), terms.session, terms.cpu_devices));
      }
      runtime = session;
    }
  }
  if (runtime) return parts_.Install(from, std::move(install), std::move(runtime));
  exchange_->Answer(from, install.ticket, {.error = Cancelled("the session is closed")});
  return {};
}

Errand Member::HandleInquiry(int from, Message question) {
  const std::shared_ptr<executor::SessionRuntime> runtime = sessions()[question.subject];
  if (!runtime) {
    exchange_->Answer(from, question.ticket, {});
    return {};
  }
  if (question.kind == Message::kReportWaits) {
    exchange_->Answer(from, question.ticket, AnswerAboutWaits(*runtime, question));
    return {};
  }
  auto answer = [this, from, runtime, question = std::move(question)] {
    exchange_->Answer(from, question.ticket, AnswerAboutVariables(*runtime, question));
  };
  return {std::move(answer), &runtime->pool()};
}

Census Member::TakeCensus() {
  Census census;
  launches_.Sight(census);
  parts_.Sight(census);
  for (const auto& [id, session] : sessions()) census.AddClientsOf(*session);
  return census;
}

void Member::AddSession(Id id, std::shared_ptr<executor::SessionRuntime> runtime) {
  const LockGuard guard(lock_);
  sessions_[id] = std::move(runtime);
}

Member::Sessions Member::sessions() const {
  const LockGuard guard(lock_);
  return sessions_;
}

void Member::Close(Id session) {
  Sessions::node_type closing;
  {
    const LockGuard guard(lock_);
    closed_.insert(session);
    closing = sessions_.extract(session);
  }
  if (!closing) return;
  closing.mapped()->Close();
  parts_.ForgetPlansOf(*closing.mapped());
}

void Member::Pong(const HeartbeatWorker::Request& request) {
  const absl::StatusOr<HeartbeatWorker::Response> response = heartbeat_.Answer(request);
  if (!response.ok()) return;
  const std::string warning = response->log.empty() ? "" : response->log.back().message;
  exchange_->Send(kCoordinator,
                  {Message::kPong, 0, Pack(Pulse{response->health, response->hostname, warning})});
}

// A code that the graph has requested through WorkerHeartbeat stands.
void Member::OnDismissal(int exit_code, bool together) {
  dismissed_ = together;
  const absl::StatusOr<HeartbeatWorker::Response> state = heartbeat_.Answer({});
  HeartbeatWorker::Request request{.mode = Mode::kShutdownAfterTimeout, .timeout_ms = 0};
  if (state.ok() && state->health != HeartbeatWorker::Health::kShuttingDown) {
    request.exit_code = exit_code;
  }
  heartbeat_.Answer(request).IgnoreError();
}

void Member::OnExpiry(int exit_code) {
  if (!dismissed_.load()) {
    LogWarning(Text("rank ", exchange_->rank(), " stops serving, with exit code ", exit_code,
                    ". The last heartbeat from the coordinator, rank 0, came ",
                    Milliseconds(Clock::now() - last_ping_.load()), " ms ago"));
  }
  exit_code_ = exit_code;
  parts_.AbortAll();  // The serving thread may be in one.
  if (!dismissed_.load() && options_.worker.on_shutdown) options_.worker.on_shutdown(exit_code);
}

int Member::Serve() {
  exchange_->poller().Serve([this] { return exit_code_.load().has_value(); });
  if (!left_.exchange(true)) Leave(dismissed_.load().value_or(false));
  return *exit_code_.load();
}

absl::Status Member::Shutdown(int exit_code) {
  if (left_.exchange(true)) return absl::OkStatus();
  absl::Status health = monitor_.health();
  const Deadline start = Clock::now();
  const bool dismisses = exchange_->rank() == kCoordinator;
  for (int rank = 1; rank < exchange_->size() && dismisses; ++rank) {
    exchange_->Send(rank, {Message::kDismiss, static_cast<Id>(exit_code), Pack(health.ok())});
  }
  if (Leave(dismisses && health.ok()) || !dismisses) return absl::OkStatus();
  if (!health.ok()) return health;
  std::vector<int> silent;  // A rank that leaves sends one last packet.
  for (int rank = 1; rank < exchange_->size(); ++rank) {
    if (!exchange_->HeardFrom(rank, start)) silent.push_back(rank);
  }
  return Unavailable("not every rank left the job within ", options_.heartbeat_timeout.count(),
                     " s. Nothing came from ranks ", silent);
}

bool Member::Leave(bool together) {
  heartbeat_.Stop();
  for (const auto& [id, session] : sessions()) Close(id);
  const bool left =
      exchange_->Leave(together ? DeadlineAfter(options_.heartbeat_timeout) : Clock::now());
  for (const auto& [id, session] : sessions()) Close(id);  // One may have begun meanwhile.
  parts_.AbortAll();
  return left;
}

}  // namespace millstream::cluster
