#pragma once

#include <atomic>
#include <memory>

#include "millstream/executor/ready_queue.h"
#include "millstream/resources/client.h"

namespace millstream::executor {

// The part of a job that other threads may touch at any time, even after the job has ended.
class JobControl : public Inbox {
 public:
  JobControl(std::shared_ptr<TaskRunner> pool, Interleaver* interleaver, std::string title,
             bool is_function)
      : Inbox(std::move(pool), interleaver),
        is_function(is_function),
        client(std::make_shared<Client>(std::move(title))) {}

  // Ends the job's waits, now and to come. That does not fail the job by itself: one whose waits
  // were all served in time still succeeds. A job that has been stopped is never used again.
  void Stop(absl::Status reason) ABSL_LOCKS_EXCLUDED(lock_) {
    const std::shared_ptr<Inbox> self = shared_from_this();
    {
      const LockGuard guard(lock_);
      reason_.Update(std::move(reason));
    }
    ReadyQueue::Deferring([this] { source_.request_stop(); });
  }

  bool stopped() const { return source_.stop_requested(); }
  absl::Status stop_reason() const ABSL_LOCKS_EXCLUDED(lock_) {
    const LockGuard guard(lock_);
    return reason_;
  }
  CancelToken token() const { return source_.get_token(); }

  const bool is_function;  // Otherwise it is a step of the session.
  const std::shared_ptr<Client> client;
  std::atomic<bool> active = false;
  std::atomic<int> timed_waits = 0;  // Those that will end by themselves.

 private:
  CancelSource source_;
  mutable Lock lock_;
  absl::Status reason_ ABSL_GUARDED_BY(lock_);
};

}  // namespace millstream::executor
