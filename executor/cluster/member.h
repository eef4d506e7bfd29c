#pragma once

#include <map>
#include <memory>
#include <set>

#include "millstream/executor/cluster/census_taker.h"
#include "millstream/executor/cluster/launch.h"
#include "millstream/executor/cluster/monitor.h"
#include "millstream/executor/cluster/site.h"

namespace millstream::cluster {

// One rank of a job: it holds the rank's side of each session, and gives each message to whichever
// table it concerns. Only the coordinator opens sessions and watches the others, but any rank may
// be the origin of a step, since a dataset's function may call one elsewhere. Thread-safe, and
// always owned by a shared_ptr, which its sessions share.
class Member final : public std::enable_shared_from_this<Member>, Exchange::Handler {
 public:
  Member(std::unique_ptr<Transport> transport, ClusterOptions options);

  void Start();

  Exchange& exchange() { return *exchange_; }
  LaunchTable& launches() { return launches_; }
  const Monitor& monitor() const { return monitor_; }
  HeartbeatWorker& heartbeat() { return heartbeat_; }  // Of a worker.

  // See Site.
  bool CanWakeSteps() const { return launches_.oldest() != kNever && !census_taker_.stuck(); }

  void AddSession(Id id, std::shared_ptr<executor::SessionRuntime> runtime)
      ABSL_LOCKS_EXCLUDED(lock_);

  // See Cluster.
  int Serve();
  void OnTerminationSignal() { signalled_ = true; }
  absl::Status Shutdown(int exit_code);

 private:
  using Sessions = std::map<Id, std::shared_ptr<executor::SessionRuntime>>;

  Errand Handle(int from, Message message, bool has_time) override;
  void Tick() override;

  Errand Install(int from, Message install) ABSL_LOCKS_EXCLUDED(lock_);
  Errand HandleInquiry(int from, Message question);
  Census TakeCensus();
  void Close(Id session) ABSL_LOCKS_EXCLUDED(lock_);
  Sessions sessions() const ABSL_LOCKS_EXCLUDED(lock_);

  void Pong(const HeartbeatWorker::Request& request);
  void OnDismissal(int exit_code, bool together);
  void OnExpiry(int exit_code);
  bool Leave(bool together);

  const ClusterOptions options_;
  const std::shared_ptr<Exchange> exchange_;
  PartTable parts_{*exchange_};
  LaunchTable launches_{*exchange_, parts_};
  Monitor monitor_{*exchange_, options_};
  CensusTaker census_taker_{*exchange_};

  std::atomic<bool> signalled_ = false;
  std::atomic<Deadline> last_ping_ = Clock::now();
  std::atomic<std::optional<bool>> dismissed_;  // Whether all ranks can leave together.
  std::atomic<std::optional<int>> exit_code_;
  std::atomic<bool> left_ = false;

  mutable Lock lock_;
  Sessions sessions_ ABSL_GUARDED_BY(lock_);
  std::set<Id> closed_ ABSL_GUARDED_BY(lock_);
  HeartbeatWorker heartbeat_;
};

}  // namespace millstream::cluster
