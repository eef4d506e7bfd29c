// Runs one graph on all the ranks of an MPI job. Every rank runs the same program:
//
//   auto cluster = *Cluster::Join();
//   if (cluster->rank() != 0) return cluster->Serve();
//   auto session = *Session::Create(graph, {.cluster = cluster.get()});
//
// A node that asks for "/job:worker/task:k" then runs on rank k. See docs/cluster.md.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "millstream/executor/session.h"
#include "millstream/resources/heartbeat_worker.h"

namespace millstream {

class Transport;

namespace cluster {
class Member;
class Site;
}  // namespace cluster

struct ClusterOptions {
  // For the sessions on ranks other than 0: custom ops, threads and GPUs. They get their number of
  // CPU devices from the coordinator's. `on_shutdown` is called if a worker stops serving by
  // itself, for a host that cannot wait for Serve() to finish its kernel.
  SessionOptions worker = {};

  // The coordinator pings each worker this often. One that is silent for the timeout is lame, and
  // steps that need it fail with UNAVAILABLE until it answers again.
  std::chrono::duration<double> heartbeat_interval = std::chrono::seconds(1);
  std::chrono::duration<double> heartbeat_timeout = std::chrono::seconds(10);

  // A worker that gets no ping for this long stops serving.
  std::chrono::duration<double> watchdog = std::chrono::seconds(60);

  // Large tensors cross in pieces of this size. A heartbeat may have to wait for two.
  size_t chunk_bytes = size_t{16} << 20;
};

// A worker as the coordinator last heard of it.
struct WorkerStatus {
  int rank = 0;
  std::string host;  // Empty until it has answered once.
  HeartbeatWorker::Health health = HeartbeatWorker::Health::kOk;
  absl::Status silence;      // UNAVAILABLE while it is lame.
  std::string last_warning;  // The latest that it has logged.
};

// This process's place in a job. Thread-safe, but Join(), Serve() and Shutdown() belong on the main
// thread.
class Cluster {
 public:
  // Joins the job that mpirun or srun has started, or that the program has initialised MPI for.
  // All ranks must call it. Outside of one, MPI is not loaded and the cluster has one rank.
  static absl::StatusOr<std::unique_ptr<Cluster>> Join(const ClusterOptions& options = {});

  // The same over another transport than MPI.
  static absl::StatusOr<std::unique_ptr<Cluster>> Join(std::unique_ptr<Transport> transport,
                                                       const ClusterOptions& options = {});

  ~Cluster();  // Shuts down with exit code 0, unless Shutdown() or Serve() has returned.

  int rank() const;
  int size() const;

  // For ranks other than 0. Runs their parts of steps until the coordinator shuts them down or the
  // watchdog expires, and returns the code with which the process should exit.
  int Serve();

  // Call it on SIGTERM, on any rank; a signal handler may. The rank stays up and reports it.
  void OnTerminationSignal();

  // The rest is for rank 0.

  // Whether some rank has had a termination signal or is shutting down. It is then time to finish
  // the steps in flight, save a checkpoint and call Shutdown(). Cheap enough to ask at every step.
  bool stop_requested() const;

  std::vector<WorkerStatus> workers() const;

  // Closes the sessions, has the workers' Serve() return `exit_code`, and leaves the job.
  // UNAVAILABLE if a rank is lame: MPI is then not finalised, so that exiting ends the whole job.
  absl::Status Shutdown(int exit_code = 0);

 private:
  friend class cluster::Site;

  explicit Cluster(std::shared_ptr<cluster::Member> member) : member_(std::move(member)) {}

  const std::shared_ptr<cluster::Member> member_;  // Null if there is one rank.
  std::atomic<bool> signalled_ = false;
};

}  // namespace millstream
