// The clients of `millstream run`: the main loop of steps, and one for each --background node.
#pragma once

#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "millstream/core/lock.h"
#include "millstream/executor/cluster.h"

namespace millstream::cli {

// A step with its feeds.
struct Job {
  std::string label;  // For messages, such as "--init start".
  PreparedStep step;
  std::vector<Tensor> feeds;
};

// Keeps a line on standard error up to date, if that is a terminal and the run is a long one.
class ProgressLine {
 public:
  ProgressLine();

  void Update(const std::string& label, int64_t done, int64_t total);
  void Erase();

 private:
  const Deadline start_ = Clock::now();
  Deadline next_update_;  // kNever if there is no terminal.
  bool shown_ = false;
};

// Runs jobs, and stops them all when one fails, when all are stuck, on Ctrl-C or SIGTERM, or when
// a heartbeat asks. The main client does the watching, between its steps and in their poll hook, so
// only that client's thread may call these methods.
class Clients {
 public:
  // Installs the signal handlers. `shutdown_code` is set by the session's on_shutdown. With a
  // `graceful` cluster, SIGTERM is that one's to catch.
  Clients(Session& session, const std::atomic<std::optional<int>>& shutdown_code,
          std::optional<std::chrono::duration<double>> timeout, const Cluster* graceful);
  ~Clients() { Finish().IgnoreError(); }

  // Runs steps on this thread until `done` reaches `steps`, and returns the results of the last.
  // The main job, which has no label, also ends between steps once the cluster is asked to stop.
  absl::StatusOr<std::vector<Tensor>> Run(const Job& job, int64_t& done, int64_t steps);

  // Repeats the job on a thread of its own, until end of stream or Finish().
  void StartBackground(Job job);

  // The same without a thread, under a seeded schedule. `job` must last until Finish().
  void StartInterleaved(const Job& job);

  // Ends the background clients. The result has a line for each one that failed.
  absl::Status Finish();

  // If a heartbeat has requested a shutdown, waits until it is due.
  void AwaitShutdown();

  // If a signal stopped the run, ends the process as that signal would have.
  void DieIfSignalled() const;

 private:
  void StartNextStep(const Job& job);
  bool GoesOn(const Job& job, const absl::Status& last_step);
  absl::Status CheckBetweenSteps();
  absl::Status CheckWhileBlocked();

  Session& session_;
  const std::atomic<std::optional<int>>& shutdown_code_;
  const std::optional<std::chrono::duration<double>> timeout_;
  const Cluster* const graceful_;
  ProgressLine progress_;
  int fatal_signal_ = 0;
  int64_t steps_when_stalled_ = -1;
  absl::Status stuck_;

  CancelSource cancel_background_;
  std::vector<std::thread> threads_;
  std::atomic<int> running_ = 1;  // Clients, the main one included.
  std::atomic<int64_t> steps_begun_ = 0;
  std::atomic<bool> background_failed_ = false;
  Lock lock_;
  absl::Status failures_ ABSL_GUARDED_BY(lock_);
};

// `first`, with a further line for `second` if both are errors.
absl::Status Both(const absl::Status& first, const absl::Status& second);

}  // namespace millstream::cli
