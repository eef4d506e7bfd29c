#include "millstream/executor/lookout.h"

namespace millstream::executor {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};

// How long a stopped job may go on computing. Most then finish, or reach a wait and can say so.
constexpr std::chrono::milliseconds kGrace{10};

absl::Status Late() { return DeadlineExceeded("the step's deadline passed"); }

}  // namespace

Lookout::Lookout(SessionRuntime& runtime, JobControl& control, Verdict& verdict)
    : runtime_(runtime), control_(control), verdict_(verdict) {
  control_.client->on_tick = [this] { CheckClock(); };
}

void Lookout::Begin(const Wait& wait) {
  calling_step_ = wait.client;
  Begin(wait.cancel, nullptr, /*timed=*/wait.client != nullptr);
  if (wait.deadline == kNever) return;
  alarm_ = runtime_.timer().Schedule(wait.deadline, [self = control_.shared_from_this()] {
    static_cast<JobControl&>(*self).Stop(Late());
  });
}

void Lookout::BeginPolling() {
  caller_ = std::this_thread::get_id();
  next_poll_ = Clock::now() + kPollInterval;
}

Deadline Lookout::next_check() const {
  if (!timed_ || control_.stopped()) return kNever;
  return std::min(options_->deadline, options_->poll ? next_poll_ : kNever);
}

void Lookout::StopIfDue() {
  if (control_.stopped()) return;
  if (options_ == nullptr) return calling_step_->Tick();
  const Deadline now = Clock::now();
  if (now >= options_->deadline) return control_.Stop(Late());
  if (!options_->poll || std::this_thread::get_id() != caller_ || now < next_poll_) return;
  next_poll_ = now + kPollInterval;
  try {
    if (absl::Status status = options_->poll(); !status.ok()) control_.Stop(std::move(status));
  } catch (...) {
    control_.Stop(CurrentExceptionAsStatus());
  }
}

bool Lookout::FailIfStopped() {
  CheckClock();
  if (!control_.stopped()) return false;
  verdict_.FailAsStopped();
  return true;
}

bool Lookout::ShouldStopComputing() {
  CheckClock();
  if (!control_.stopped()) return false;
  if (verdict_.failed()) return true;
  if (committed_.load(std::memory_order_relaxed)) return false;
  const Deadline now = runtime_.pool().Now();
  Deadline unset = kNever;
  grace_end_.compare_exchange_strong(unset, now + kGrace);
  return now >= grace_end_.load() && FailIfStopped();
}

}  // namespace millstream::executor
