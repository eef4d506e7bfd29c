// Decides which thread runs what. Cheap work stays on the thread that made it ready, even if it is
// another caller's, because that is faster than waking anyone. Expensive work goes to its job's
// inbox, unless the thread works for that job and has nothing else to do.
#pragma once

#include <atomic>
#include <memory>

#include <absl/functional/function_ref.h>

#include "millstream/core/blocking.h"
#include "millstream/core/lock.h"
#include "millstream/core/task_runner.h"

namespace millstream::executor {

class Inbox;
class Interleaver;

// Something that is ready to run. It is in at most one list at a time.
class Work {
 public:
  enum Cost : uint8_t { kCheap, kUnknown, kExpensive };

  virtual void Execute() = 0;

  Inbox* inbox = nullptr;

 protected:
  ~Work() = default;

 private:
  friend class WorkList;
  Work* next_ = nullptr;
};

// First in, first out.
class WorkList {
 public:
  void Push(Work& work) {
    work.next_ = nullptr;
    (first_ == nullptr ? first_ : last_->next_) = &work;
    last_ = &work;
  }
  Work* first() const { return first_; }
  Work* Pop() { return first_ == nullptr ? nullptr : std::exchange(first_, first_->next_); }

 private:
  Work* first_ = nullptr;
  Work* last_ = nullptr;
};

// One job's work that waits for a thread: its blocked caller's or the pool's, whichever is first.
class Inbox : public std::enable_shared_from_this<Inbox> {
 public:
  // Under a seeded schedule the pool is `interleaver`, which gets every piece of work.
  Inbox(std::shared_ptr<TaskRunner> pool, Interleaver* interleaver)
      : pool_(std::move(pool)), interleaver_(interleaver) {}

  bool interleaved() const { return interleaver_ != nullptr; }
  bool has_readers() const { return has_caller || pool_->threads() > 0; }
  void Push(Work& work) ABSL_LOCKS_EXCLUDED(lock_);

  // Runs work until there is none.
  void Serve(bool as_helper = false) ABSL_LOCKS_EXCLUDED(lock_);

  // The caller sleeps until Wake(), new work, or the deadline.
  void Sleep(Deadline deadline);
  void Wake() { bell_.Ring(); }

  // Runs one piece of the job's work, and what follows from it, on this thread.
  void RunHere(Work& work);

  // Whether a thread that is not the pool's is still at work for the job. It may yet wake a step.
  bool attended() const { return caller_busy || guests_ > 0; }

  bool has_caller = false;
  std::atomic<bool> caller_busy = false;

 private:
  friend class ReadyQueue;

  Work* Pop(bool as_helper) ABSL_LOCKS_EXCLUDED(lock_);

  const std::shared_ptr<TaskRunner> pool_;
  Interleaver* const interleaver_;
  Lock lock_;
  WorkList work_ ABSL_GUARDED_BY(lock_);
  int helpers_ ABSL_GUARDED_BY(lock_) = 0;  // Pool tasks that serve the inbox, or soon will.
  Doorbell bell_;
  std::atomic<bool> caller_idle_ = false;
  std::atomic<int> guests_ = 0;  // The timer's thread or the host's, which ended a wait.
};

// The work that this thread is to do next. A completion only adds to it and a loop drains it, so a
// chain of wake-ups, however long, never deepens the stack.
class ReadyQueue {
 public:
  // Becomes this thread's queue until it is destroyed. `home` is the job that the thread works for.
  explicit ReadyQueue(const Inbox* home) : home_(home), outer_(std::exchange(current_, this)) {}
  ReadyQueue(const ReadyQueue&) = delete;
  ReadyQueue& operator=(const ReadyQueue&) = delete;
  ~ReadyQueue() { current_ = outer_; }

  void Drain() {
    while (true) {
      Work* work = cheap_.Pop();
      if (work == nullptr) work = std::exchange(expensive_, nullptr);
      if (work == nullptr) return;
      work->Execute();
    }
  }

  // Sees to it that `work` runs: on a thread without a queue, perhaps before this returns.
  static void Add(Work& work, Work::Cost cost);

  // Calls `action`, and runs nothing that it makes ready until it has returned.
  static void Deferring(absl::FunctionRef<void()> action);

  static const ReadyQueue* current() { return current_; }

  // While one of these exists, the thread is computing at length and leaves ready work to others.
  class Busy {
   public:
    Busy();
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy() { current_->busy_ = was_busy_; }

   private:
    bool was_busy_;
  };

 private:
  // A thread does this many favours for other jobs, and then gets back to its own caller.
  static constexpr int kMostFavours = 64;

  bool Keep(Work& work, Work::Cost cost);

  static constinit thread_local ReadyQueue* current_;

  const Inbox* const home_;
  ReadyQueue* const outer_;
  WorkList cheap_;
  Work* expensive_ = nullptr;
  int favours_ = 0;
  bool busy_ = false;
};

}  // namespace millstream::executor
