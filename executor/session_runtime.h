#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "millstream/executor/device_set.h"
#include "millstream/executor/job_control.h"
#include "millstream/executor/schedule.h"
#include "millstream/resources/heartbeat_worker.h"
#include "millstream/resources/resource_manager.h"

namespace millstream::cluster {
class Site;
}

namespace millstream::executor {

class Recorder;

// All of a session that its plans need. They share it, so a step may outlive the Session object.
// Thread-safe.
class SessionRuntime final : public Runtime {
 public:
  // `site` is null unless the session spans several ranks.
  SessionRuntime(const SessionOptions& options, std::shared_ptr<const cluster::Site> site);

  ResourceManager& resources() override { return resources_; }
  HeartbeatWorker& heartbeat() override;
  absl::StatusOr<Device*> FindDevice(std::string_view request) override {
    return devices_.Find(request);
  }

  const OpRegistry& ops() const;
  const cluster::Site* site() const { return site_.get(); }
  DeviceSet& devices() { return devices_; }
  TaskRunner& pool() { return *pool_; }

  // Null unless the schedule is seeded. It is then the pool.
  Interleaver* interleaver() const { return interleaver_; }
  Schedule::Grain grain() const {
    return interleaver_ != nullptr ? Schedule::kSingle : Schedule::kCoarse;
  }

  // Keeps ops' timeouts. Without threads, blocked callers drive it through RunCallersTimers(),
  // which returns when to call again.
  Timer& timer() { return has_threads() ? Timer::Shared() : callers_timer_; }
  Deadline RunCallersTimers() { return has_threads() ? kNever : callers_timer_.RunDue(); }

  // Registers a job for its whole life, so that starting a step takes no session-wide lock.
  std::shared_ptr<JobControl> NewJobControl(std::string title, bool is_function)
      ABSL_LOCKS_EXCLUDED(lock_);

  std::vector<std::shared_ptr<JobControl>> Jobs() const ABSL_LOCKS_EXCLUDED(lock_);
  bool PoolIsIdle() const;
  absl::Status DeviceHealth() const;

  void Close();
  bool closed() const { return closed_.load(std::memory_order_acquire); }

  // See Session.
  int CountStalledSteps() const;
  WaitReport Waits(size_t most_entries, size_t most_resources = SIZE_MAX);

  // `error`, and if that is a missed deadline, what else in the session is waiting.
  absl::Status WithWaits(const absl::Status& error);

  // Where a trace is being recorded, or null. The setter returns the previous one.
  bool tracing() const { return tracing_.load(std::memory_order_relaxed); }
  std::shared_ptr<Recorder> recorder() const ABSL_LOCKS_EXCLUDED(lock_);
  std::shared_ptr<Recorder> SetRecorder(const std::shared_ptr<Recorder>& recorder)
      ABSL_LOCKS_EXCLUDED(lock_);

 private:
  bool has_threads() const { return interleaver_ == nullptr && pool_->threads() > 0; }
  HeartbeatWorker::Options HeartbeatOptions(const SessionOptions& options);
  void StopSteps(const absl::Status& reason);

  const std::shared_ptr<const cluster::Site> site_;
  const std::shared_ptr<const OpRegistry> custom_ops_;
  const std::shared_ptr<TaskRunner> pool_;
  Interleaver* const interleaver_;
  DeviceSet devices_;
  Timer callers_timer_;
  ResourceManager resources_;
  std::atomic<bool> closed_ = false;
  std::atomic<bool> tracing_ = false;
  mutable Lock lock_;
  std::shared_ptr<Recorder> recorder_ ABSL_GUARDED_BY(lock_);
  std::vector<std::weak_ptr<JobControl>> jobs_ ABSL_GUARDED_BY(lock_);
  HeartbeatWorker heartbeat_;
};

}  // namespace millstream::executor
