#include "millstream/executor/job_pool.h"

#include "millstream/executor/job.h"

namespace millstream::executor {

JobPool::JobPool() = default;

JobPool::~JobPool() {
  for (Shelf& shelf : shelves_) delete shelf.job.load();
}

std::atomic<Job*>& JobPool::ThisThreadsShelf() {
  static std::atomic<size_t> threads_seen = 0;
  static thread_local const size_t shelf = threads_seen++ % kShelves;
  return shelves_[shelf].job;
}

std::unique_ptr<Job> JobPool::Take() {
  std::unique_ptr<Job> job(ThisThreadsShelf().exchange(nullptr, std::memory_order_acquire));
  if (!job) {
    const LockGuard guard(lock_);
    if (spares_.empty()) return nullptr;
    job = std::move(spares_.back());
    spares_.pop_back();
  }
  return job->reusable() ? std::move(job) : nullptr;
}

void JobPool::Give(std::unique_ptr<Job> job) {
  if (!job->reusable()) return;
  job.reset(ThisThreadsShelf().exchange(job.release(), std::memory_order_acq_rel));
  if (!job) return;
  const LockGuard guard(lock_);
  if (spares_.size() < kMostSpares) spares_.push_back(std::move(job));
}

}  // namespace millstream::executor
