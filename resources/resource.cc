#include "millstream/resources/resource.h"

#include "millstream/resources/client.h"

namespace millstream {

WaitList::WaitList(Resource& owner, std::string_view purpose, std::string_view key_name)
    : purpose_(purpose), key_name_(key_name) {
  owner.lists_.push_back(this);
}

int64_t WaitList::first_demand() const { return empty() ? 0 : waiters_.begin()->second->demand_; }

Waiter::~Waiter() = default;

void Waiter::OnCancel::operator()() const {
  waiter->resource_->Interrupt(*waiter, absl::StatusCode::kCancelled);
}

void Waiter::Release() {
  if (holds_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  const std::unique_ptr<Waiter> self(this);
  // Each waits for an interruption that another thread has begun, and that will find nothing to do.
  on_cancel_.reset();
  if (timer_ != nullptr) timer_->Cancel(alarm_);
  Deliver();
}

Resource::Guard::~Guard() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  resource_.Publish();
  if (const size_t parked = resource_.parked_; parked > 0) {
    resource_.ServeWaiters(*this);
    if (resource_.parked_ != parked) resource_.Publish();
  }
  resource_.lock_.unlock();
  for (Task& task : deferred_) std::move(task)();
}

Resource::~Resource() = default;

absl::Status Resource::Gone() const { return NotFound(Title(), " has been destroyed"); }

void Resource::Destroy() {
  Guard guard(*this);
  if (destroyed()) return;
  for (WaitList* list : lists_) {
    if (list->empty()) continue;
    EndWaits(guard, *list,
             Cancelled("was waiting ", list->purpose_, " ", Title(), ", which was destroyed"));
  }
  if (Discard(guard)) destroyed_.store(true, std::memory_order_release);
}

void Resource::Park(Waiter& waiter, WaitList::Place place, const Wait& wait) {
  waiter.resource_ = this;
  waiter.keep_alive_ = weak_from_this().lock();
  waiter.list_ = &place.list;
  waiter.ticket_ = {place.key, ++arrivals_};
  waiter.demand_ = place.demand;
  waiter.client_ = wait.client;
  waiter.who_ = wait.who;
  place.list.waiters_.emplace(waiter.ticket_, &waiter);
  ++parked_;
  if (wait.client != nullptr) wait.client->Parked(*this);
}

// Runs after the lock is released, because a token that is already cancelled calls back at once.
void Resource::Arm(Waiter& waiter, const Wait& wait) {
  if (wait.cancel.stop_possible())
    waiter.on_cancel_.emplace(wait.cancel, Waiter::OnCancel{&waiter});
  if (wait.deadline != kNever) {
    waiter.timer_ = wait.timer != nullptr ? wait.timer : &Timer::Shared();
    waiter.alarm_ = waiter.timer_->Schedule(wait.deadline, [&waiter] {
      waiter.resource_->Interrupt(waiter, absl::StatusCode::kDeadlineExceeded);
    });
  }
  if (wait.client != nullptr) wait.client->Leave();
  waiter.Release();
}

void Resource::Interrupt(Waiter& waiter, absl::StatusCode code) {
  Guard guard(*this);
  if (waiter.list_ == nullptr) return;
  const int64_t key = waiter.ticket_.first;
  WaitList& list = *waiter.list_;
  waiter.Fail({code, Text(code == absl::StatusCode::kCancelled ? "was" : "timed out", " waiting ",
                          Reason(waiter))});
  Unpark(guard, waiter);
  Serve(guard, list, key, key);  // The next in line may want less.
}

bool Resource::Serve(Guard& guard, WaitList& list, int64_t first_key, int64_t last_key) {
  bool served = false;
  auto next = list.waiters_.lower_bound(WaitList::Ticket(first_key, 0));
  while (next != list.waiters_.end() && next->first.first <= last_key) {
    Waiter& waiter = *next->second;
    const int64_t key = next->first.first;
    const bool finished = Retry(guard, waiter);
    if (finished) Unpark(guard, waiter);
    next = list.waiters_.lower_bound(WaitList::Ticket(key, finished ? 0 : UINT64_MAX));
    served = served || finished;
  }
  return served;
}

bool Resource::Retry(Guard& guard, Waiter& waiter) {
  try {
    return waiter.Attempt(guard);
  } catch (...) {  // The failure belongs to the waiter, not to the thread that serves it.
    waiter.Fail(CurrentExceptionAsStatus());
    return true;
  }
}

void Resource::EndWaits(Guard& guard, WaitList& list, const absl::Status& error,
                        const Client* client) {
  for (auto next = list.waiters_.begin(); next != list.waiters_.end();) {
    Waiter& waiter = *(next++)->second;
    if (client != nullptr && waiter.client_ != client) continue;
    waiter.Fail({error.code(), Text(error.message(), waiter.Progress())});
    Unpark(guard, waiter);
  }
}

void Resource::Unpark(Guard& guard, Waiter& waiter) {
  std::exchange(waiter.list_, nullptr)->waiters_.erase(waiter.ticket_);
  --parked_;
  if (waiter.client_ != nullptr) waiter.client_->Resumed(*this);
  guard.Defer([&waiter] { waiter.Release(); });
}

}  // namespace millstream
