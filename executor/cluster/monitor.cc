#include "millstream/executor/cluster/monitor.h"

#include "millstream/core/log.h"

namespace millstream::cluster {
namespace {

using Health = HeartbeatWorker::Health;

std::string NameOf(const WorkerStatus& worker) {
  return Text("rank ", worker.rank, worker.host.empty() ? "" : " on host ", worker.host);
}

std::string_view NewsOf(Health health) {
  switch (health) {
    case Health::kReceivedShutdownSignal:
      return " has received a termination signal";
    case Health::kInternalError:
      return " has a device that has failed";
    case Health::kShuttingDown:
      return " is shutting down";
    case Health::kOk:
      break;
  }
  return " is healthy again";
}

}  // namespace

Monitor::Monitor(Exchange& exchange, const ClusterOptions& options)
    : exchange_(exchange),
      interval_(options.heartbeat_interval),
      timeout_(options.heartbeat_timeout) {
  for (int rank = 1; rank < exchange.size() && exchange.rank() == kCoordinator; ++rank) {
    workers_.push_back({{.rank = rank}});
  }
}

void Monitor::Tick() {
  const LockGuard announcing(announcing_);
  const Deadline now = Clock::now();
  std::vector<WorkerStatus> newly_lame;
  {
    const LockGuard guard(lock_);
    for (auto& [status, pinged, owes_answer] : workers_) {
      if (!owes_answer && now - pinged >= interval_) {
        pinged = now;
        owes_answer = true;
        exchange_.Send(status.rank, {Message::kPing});
      }
      if (owes_answer && status.silence.ok() && exchange_.Silence(status.rank, pinged) > timeout_) {
        status.silence =
            Unavailable(NameOf(status), " is lame: it has not answered a heartbeat for ",
                        timeout_.count(), " s");
        newly_lame.push_back(status);
      }
    }
  }
  for (const WorkerStatus& worker : newly_lame) {
    LogWarning(Text(worker.silence.message()));
    Announce(worker.rank, worker.silence);
  }
}

void Monitor::OnPong(int from, const Pulse& pulse) {
  const LockGuard announcing(announcing_);
  WorkerStatus before;
  {
    const LockGuard guard(lock_);
    Worker& worker = workers_[from - 1];
    worker.owes_answer = false;
    worker.status.host = pulse.host;
    before = worker.status;
    worker.status.health = pulse.health;
    worker.status.silence = absl::OkStatus();
    if (!pulse.warning.empty()) worker.status.last_warning = pulse.warning;
  }
  if (pulse.health != before.health || !before.silence.ok()) {
    LogWarning(Text(NameOf(before), NewsOf(pulse.health)));
  }
  if (!before.silence.ok()) Announce(from, absl::OkStatus());
  if (pulse.health == Health::kReceivedShutdownSignal || pulse.health == Health::kShuttingDown) {
    stop_requested_ = true;
  }
}

// Workers need to know too, since their dataset functions may call each other.
void Monitor::Announce(int rank, const absl::Status& health) {
  for (int to = 0; to < exchange_.size(); ++to) {
    if (to != rank) exchange_.Send(to, {Message::kHealth, static_cast<Id>(rank), "", {}, health});
  }
}

std::vector<WorkerStatus> Monitor::workers() const {
  std::vector<WorkerStatus> statuses;
  const LockGuard guard(lock_);
  statuses.reserve(workers_.size());
  for (const Worker& worker : workers_) statuses.push_back(worker.status);
  return statuses;
}

absl::Status Monitor::health() const {
  absl::Status health;
  const LockGuard guard(lock_);
  for (const Worker& worker : workers_) health.Update(worker.status.silence);
  return health;
}

}  // namespace millstream::cluster
