#pragma once

#include <vector>

#include "millstream/executor/cluster.h"
#include "millstream/executor/cluster/exchange.h"

namespace millstream::cluster {

// What a kPong says.
struct Pulse {
  static auto Fields(auto& self) { return std::tie(self.health, self.host, self.warning); }

  HeartbeatWorker::Health health;
  std::string host;
  std::string warning;
};

// The coordinator's side of the heartbeats. Each worker is pinged on its own schedule, so that one
// that is silent hides nothing of the others. Thread-safe.
class Monitor {
 public:
  Monitor(Exchange& exchange, const ClusterOptions& options);

  // Sends the pings that are due, and tells all ranks of the workers that have become lame.
  void Tick() ABSL_LOCKS_EXCLUDED(lock_);
  void OnPong(int from, const Pulse& pulse) ABSL_LOCKS_EXCLUDED(lock_);

  bool stop_requested() const { return stop_requested_.load(std::memory_order_relaxed); }
  std::vector<WorkerStatus> workers() const ABSL_LOCKS_EXCLUDED(lock_);

  // The error of the first lame worker, if there is one.
  absl::Status health() const ABSL_LOCKS_EXCLUDED(lock_);

 private:
  struct Worker {
    WorkerStatus status;
    Deadline pinged = Deadline();
    bool owes_answer = false;
  };

  void Announce(int rank, const absl::Status& health);

  Exchange& exchange_;
  const std::chrono::duration<double> interval_;
  const std::chrono::duration<double> timeout_;
  std::atomic<bool> stop_requested_ = false;
  Lock announcing_;  // Keeps the news of a worker in the order in which it happened.
  mutable Lock lock_;
  std::vector<Worker> workers_ ABSL_GUARDED_BY(lock_);  // From rank 1 on.
};

}  // namespace millstream::cluster
