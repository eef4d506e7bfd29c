#include "millstream/executor/ready_queue.h"

#include "millstream/executor/interleaver.h"

namespace millstream::executor {

constinit thread_local ReadyQueue* ReadyQueue::current_ = nullptr;

void Inbox::Push(Work& work) {
  if (interleaved()) return pool_->Post([this, &work] { RunHere(work); });
  std::shared_ptr<Inbox> self = shared_from_this();  // The job may end as soon as it is unlocked.
  bool needs_helper = false;
  {
    const LockGuard guard(lock_);
    work_.Push(work);
    needs_helper = !caller_idle_.exchange(false) && helpers_ < pool_->threads();
    if (needs_helper) ++helpers_;
  }
  Wake();
  if (needs_helper) pool_->Post([self] { self->Serve(/*as_helper=*/true); });
}

Work* Inbox::Pop(bool as_helper) {
  const LockGuard guard(lock_);
  Work* const work = work_.Pop();
  if (work == nullptr && as_helper) --helpers_;
  return work;
}

void Inbox::Serve(bool as_helper) {
  while (Work* work = Pop(as_helper)) RunHere(*work);
}

void Inbox::RunHere(Work& work) {
  ReadyQueue queue(this);
  work.Execute();
  queue.Drain();
}

void Inbox::Sleep(Deadline deadline) {
  if (interleaved()) return interleaver_->AdvanceOrSleep(bell_, deadline);
  caller_idle_.store(true, std::memory_order_relaxed);
  bell_.Sleep(deadline);
  caller_idle_.store(false, std::memory_order_relaxed);
}

void ReadyQueue::Add(Work& work, Work::Cost cost) {
  if (current_ == nullptr) return Deferring([&] { Add(work, cost); });
  if (current_->Keep(work, cost)) return;
  if (work.inbox->has_readers()) {
    work.inbox->Push(work);
  } else {
    current_->cheap_.Push(work);
  }
}

bool ReadyQueue::Keep(Work& work, Work::Cost cost) {
  if (busy_ || work.inbox->interleaved()) return false;
  if (work.inbox != home_) {
    if (cost != Work::kCheap || ++favours_ > kMostFavours) return false;
  } else if (cost == Work::kExpensive) {
    if (expensive_ != nullptr) return false;
    expensive_ = &work;
    return true;
  }
  cheap_.Push(work);
  return true;
}

void ReadyQueue::Deferring(absl::FunctionRef<void()> action) {
  if (current_ != nullptr) return action();
  ReadyQueue queue(nullptr);
  action();
  if (queue.cheap_.first() == nullptr) return;
  const std::shared_ptr<Inbox> visited = queue.cheap_.first()->inbox->shared_from_this();
  ++visited->guests_;
  queue.Drain();
  --visited->guests_;
}

ReadyQueue::Busy::Busy() : was_busy_(std::exchange(current_->busy_, true)) {
  WorkList queued = std::exchange(current_->cheap_, {});
  if (Work* work = std::exchange(current_->expensive_, nullptr)) queued.Push(*work);
  while (Work* work = queued.Pop()) Add(*work, Work::kCheap);
}

}  // namespace millstream::executor
