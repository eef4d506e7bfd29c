#include "millstream/executor/cli/clients.h"

#include <csignal>
#include <iostream>

#include <absl/cleanup/cleanup.h>
#include <unistd.h>

#include "millstream/resources/heartbeat_worker.h"

namespace millstream::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* kEraseLine = "\r\033[K";

std::atomic<int> pending_signal = 0;

void Catch(int signal, int flags) {
  struct sigaction action{};
  action.sa_handler = [](int caught) { pending_signal = caught; };
  action.sa_flags = SA_RESTART | flags;
  sigaction(signal, &action, nullptr);
}

}  // namespace

absl::Status Both(const absl::Status& first, const absl::Status& second) {
  if (first.ok() || second.ok()) return first.ok() ? second : first;
  return {first.code(), Text(first.message(), "\n", second.message())};
}

ProgressLine::ProgressLine() : next_update_(isatty(STDERR_FILENO) != 0 ? start_ + 1s : kNever) {}

void ProgressLine::Update(const std::string& label, int64_t done, int64_t total) {
  if (next_update_ == kNever) return;
  const Deadline now = Clock::now();
  if (now < next_update_) return;
  next_update_ = now + 200ms;
  shown_ = true;
  std::cerr << Text(kEraseLine, label.empty() ? Text("step ", done + 1, " of ", total) : label,
                    ", ", (now - start_) / 1s, " s");
}

void ProgressLine::Erase() {
  if (std::exchange(shown_, false)) std::cerr << kEraseLine;
}

Clients::Clients(Session& session, const std::atomic<std::optional<int>>& shutdown_code,
                 std::optional<std::chrono::duration<double>> timeout, const Cluster* graceful)
    : session_(session), shutdown_code_(shutdown_code), timeout_(timeout), graceful_(graceful) {
  Catch(SIGINT, SA_RESETHAND);  // A second Ctrl-C ends the process at once.
  if (graceful == nullptr) Catch(SIGTERM, 0);
}

absl::StatusOr<std::vector<Tensor>> Clients::Run(const Job& job, int64_t& done, int64_t steps) {
  std::vector<Tensor> results(job.step.fetch_types().size());
  const absl::Cleanup erase = [this] { progress_.Erase(); };
  RunOptions options{.poll = [&] {
    progress_.Update(job.label, done, steps);
    return CheckWhileBlocked();
  }};
  for (; done < steps; ++done) {
    if (job.label.empty() && graceful_ != nullptr && graceful_->stop_requested()) break;
    progress_.Update(job.label, done, steps);
    for (Tensor& result : results) result = Tensor();  // One may be a lock that this step needs.
    if (timeout_) options.deadline = DeadlineAfter(*timeout_);
    steps_when_stalled_ = -1;
    absl::Status status = CheckBetweenSteps();
    if (status.ok()) status = job.step.RunInto(job.feeds, results, options);
    if (status.ok()) continue;
    if (!stuck_.ok()) status = stuck_;  // Its report has this step's waits too.
    if (steps > 1) return InContext(Text("step ", done + 1, " of ", steps), status);
    return job.label.empty() ? status : InContext(job.label, status);
  }
  return results;
}

absl::Status Clients::CheckBetweenSteps() {
  if (pending_signal.load(std::memory_order_relaxed) != 0) {
    const int signal = pending_signal.exchange(0);
    if (signal != SIGTERM || !session_.heartbeat().OnTerminationSignal()) fatal_signal_ = signal;
  }
  if (fatal_signal_ != 0) return Cancelled(fatal_signal_ == SIGINT ? "interrupted" : "terminated");
  if (background_failed_) return Cancelled("stopped because a background client failed");
  if (shutdown_code_.load()) return Cancelled("the worker is shutting down");
  return absl::OkStatus();
}

absl::Status Clients::CheckWhileBlocked() {
  MILLSTREAM_RETURN_IF_ERROR(CheckBetweenSteps());
  // The counts are not read at one instant, so they must hold twice with no new step between.
  const int running = running_;
  const int64_t steps = session_.CountStalledSteps() >= running ? steps_begun_.load() : -1;
  if (steps >= 0 && steps == steps_when_stalled_) {
    stuck_ = Aborted("every client is waiting, and nothing can wake one:\n", session_.Waits());
  }
  steps_when_stalled_ = steps;
  return stuck_;
}

void Clients::StartBackground(Job job) {
  ++running_;
  threads_.emplace_back([this, job = std::move(job)] {
    const RunOptions options{.cancel = cancel_background_.get_token()};
    while (GoesOn(job, job.step.RunInto(job.feeds, {}, options))) {
    }
  });
}

void Clients::StartInterleaved(const Job& job) {
  ++running_;
  StartNextStep(job);
}

void Clients::StartNextStep(const Job& job) {
  job.step.RunAsync(job.feeds, {.cancel = cancel_background_.get_token()},
                    [this, &job](absl::StatusOr<std::vector<Tensor>>&& outcome) {
                      if (GoesOn(job, outcome.status())) StartNextStep(job);
                    });
}

// Whether a background client should run another step. If not, it has been counted out.
bool Clients::GoesOn(const Job& job, const absl::Status& last_step) {
  if (last_step.ok()) {
    steps_begun_.fetch_add(1, std::memory_order_relaxed);
    return true;
  }
  // A put into something closed is CANCELLED, and that too is the end of a stream.
  if (!absl::IsOutOfRange(last_step) && !absl::IsCancelled(last_step)) {
    const LockGuard guard(lock_);
    failures_ = Both(failures_, InContext(job.label, last_step));
    background_failed_ = true;
  }
  --running_;
  return false;
}

absl::Status Clients::Finish() {
  cancel_background_.request_stop();
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
  while (running_ > 1) {
    if (!session_.Advance()) std::this_thread::yield();  // A GPU may still have work to finish.
  }
  const LockGuard guard(lock_);
  return failures_;
}

void Clients::AwaitShutdown() {
  const absl::StatusOr<HeartbeatWorker::Response> state = session_.heartbeat().Answer({});
  if (!state.ok() || state->health != HeartbeatWorker::Health::kShuttingDown) return;
  while (CheckBetweenSteps().ok()) {
    if (!session_.Advance()) std::this_thread::sleep_for(10ms);
  }
}

void Clients::DieIfSignalled() const {
  if (fatal_signal_ == 0) return;
  std::signal(fatal_signal_, SIG_DFL);
  std::raise(fatal_signal_);
}

}  // namespace millstream::cli
