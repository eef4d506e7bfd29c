#include <absl/cleanup/cleanup.h>

#include "millstream/resources/datasets/dataset.h"

namespace millstream {
namespace {

constinit thread_local IteratorContext* polled_here = nullptr;

}  // namespace

void IteratorContext::Cancel() {
  cancel_.request_stop();
  RunPostponed();
}

Pulled IteratorContext::Poll(DatasetIterator& root, Tuple& out) {
  if (pool_) return root.Next(out);
  const absl::Cleanup restore = [outer = std::exchange(polled_here, this)] { polled_here = outer; };
  if (any_postponed_) RunPostponed();
  return root.Next(out);
}

std::weak_ptr<IteratorContext> IteratorContext::Current() {
  return polled_here != nullptr ? polled_here->weak_from_this() : std::weak_ptr<IteratorContext>();
}

void IteratorContext::Postpone(Task rest, Timer& timer) {
  {
    const LockGuard guard(lock_);
    postponed_.push_back(std::move(rest));
    any_postponed_ = true;
  }
  if (cancel_.stop_requested()) return RunPostponed();
  // Even with no reader the function has to end, since it may hold a mutex.
  if (!on_timer_.exchange(true)) {
    timer.Schedule(Clock::now(), [weak = weak_from_this()] {
      if (const std::shared_ptr<IteratorContext> self = weak.lock()) {
        self->on_timer_ = false;
        self->RunPostponed();
      }
    });
  }
  Wake();
}

void IteratorContext::RunPostponed() {
  std::vector<Task> tasks;
  {
    const LockGuard guard(lock_);
    tasks.swap(postponed_);
    any_postponed_ = false;
  }
  for (Task& task : tasks) std::move(task)();
}

}  // namespace millstream
