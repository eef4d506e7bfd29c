#include "millstream/executor/session_runtime.h"

#include "millstream/devices/cpu/thread_pool.h"
#include "millstream/executor/cluster/site.h"
#include "millstream/executor/interleaver.h"
#include "millstream/executor/trace/recorder.h"
#include "millstream/ops/standard_ops.h"

namespace millstream::executor {
namespace {

// What an error says of other waits is bounded, so that many steps can time out at once.
constexpr size_t kMostWaitsInAnError = 8;
constexpr size_t kMostResourcesForAnError = 256;

std::shared_ptr<TaskRunner> MakePool(const SessionOptions& options) {
  if (options.schedule_seed) return std::make_shared<Interleaver>(*options.schedule_seed);
  return std::make_shared<ThreadPool>(options.threads);
}

}  // namespace

SessionRuntime::SessionRuntime(const SessionOptions& options,
                               std::shared_ptr<const cluster::Site> site)
    : site_(std::move(site)),
      custom_ops_(options.ops),
      pool_(MakePool(options)),
      interleaver_(dynamic_cast<Interleaver*>(pool_.get())),
      devices_(options, pool_, site_ ? site_->rank() : 0, site_ ? site_->size() : 1),
      callers_timer_([this] {
        for (const auto& job : Jobs()) job->Wake();
      }),
      resources_(devices_.first_cpu().shared_from_this()),
      heartbeat_(HeartbeatOptions(options)) {}

HeartbeatWorker::Options SessionRuntime::HeartbeatOptions(const SessionOptions& options) {
  return {.timer = pool_->threads() > 0 ? &timer() : nullptr,
          .on_expiry =
              [this, on_shutdown = options.on_shutdown](int exit_code) {
                StopSteps(Cancelled("the worker is shutting down, with exit code ", exit_code));
                if (on_shutdown) on_shutdown(exit_code);
              },
          .device_health = [this] { return DeviceHealth(); }};
}

absl::Status SessionRuntime::DeviceHealth() const {
  absl::Status health;
  for (const Device* device : devices_.accelerators()) health.Update(device->health());
  return health;
}

HeartbeatWorker& SessionRuntime::heartbeat() {
  return site_ && site_->heartbeat() != nullptr ? *site_->heartbeat() : heartbeat_;
}

const OpRegistry& SessionRuntime::ops() const {
  return custom_ops_ ? *custom_ops_ : StandardOpsOnDemand();
}

std::shared_ptr<JobControl> SessionRuntime::NewJobControl(std::string title, bool is_function) {
  auto control = std::make_shared<JobControl>(pool_, interleaver_, std::move(title), is_function);
  const LockGuard guard(lock_);
  if (jobs_.size() == jobs_.capacity()) {
    std::erase_if(jobs_, [](const auto& job) { return job.expired(); });
    jobs_.reserve(2 * jobs_.size());
  }
  jobs_.push_back(control);
  return control;
}

std::vector<std::shared_ptr<JobControl>> SessionRuntime::Jobs() const {
  std::vector<std::shared_ptr<JobControl>> jobs;
  const LockGuard guard(lock_);
  for (const auto& entry : jobs_) {
    if (auto job = entry.lock()) jobs.push_back(std::move(job));
  }
  return jobs;
}

// A function is stopped by whoever called it: a step, or an iterator.
// NOLINTNEXTLINE(readability-make-member-function-const): it changes the jobs.
void SessionRuntime::StopSteps(const absl::Status& reason) {
  ReadyQueue::Deferring([&] {
    for (const auto& job : Jobs()) {
      if (!job->is_function) job->Stop(reason);
    }
  });
}

void SessionRuntime::Close() {
  const bool was_closed = closed_.exchange(true);
  heartbeat_.Stop();
  StopSteps(Cancelled("the session was closed"));
  resources_.Close();
  if (site_ && !was_closed) site_->Close();
  while (interleaver_ != nullptr && interleaver_->Advance()) {
  }
}

bool SessionRuntime::PoolIsIdle() const {
  return interleaver_ != nullptr ? interleaver_->idle() : static_cast<ThreadPool&>(*pool_).idle();
}

int SessionRuntime::CountStalledSteps() const {
  using Sighting = std::pair<std::shared_ptr<JobControl>, uint64_t>;
  const auto stalled_jobs = [this] {
    std::vector<Sighting> stalled;
    for (const auto& job : Jobs()) {
      if (job->active) {
        stalled.emplace_back(job, job->client->resumptions());
        if (!job->client->stalled() || job->timed_waits > 0) return std::vector<Sighting>();
      }
      if (job->attended()) return std::vector<Sighting>();
    }
    return stalled;
  };
  // The jobs are looked at one by one, so look twice to be sure that none moved in between.
  const std::vector<Sighting> stalled = stalled_jobs();
  if (site_ && site_->CanWakeSteps()) return 0;
  if (!PoolIsIdle() || heartbeat_.armed() || stalled != stalled_jobs()) return 0;
  return static_cast<int>(std::ranges::count_if(
      stalled, [](const Sighting& seen) { return !seen.first->is_function; }));
}

WaitReport SessionRuntime::Waits(size_t most_entries, size_t most_resources) {
  WaitReport report;
  for (const auto& resource : resources_.List(most_resources)) {
    resource->ReportWaits(report, most_entries);
  }
  return report;
}

absl::Status SessionRuntime::WithWaits(const absl::Status& error) {
  if (!absl::IsDeadlineExceeded(error)) return error;
  const WaitReport others = Waits(kMostWaitsInAnError, kMostResourcesForAnError);
  return others.empty() ? error : DeadlineExceeded(error.message(), "\nStill waiting:\n", others);
}

std::shared_ptr<Recorder> SessionRuntime::recorder() const {
  const LockGuard guard(lock_);
  return recorder_;
}

std::shared_ptr<Recorder> SessionRuntime::SetRecorder(const std::shared_ptr<Recorder>& recorder) {
  resources_.Observe(recorder);
  const LockGuard guard(lock_);
  tracing_ = recorder != nullptr;
  return std::exchange(recorder_, recorder);
}

}  // namespace millstream::executor
