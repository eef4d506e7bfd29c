#include "millstream/core/timer.h"

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "millstream/core/fork.h"

namespace millstream {
namespace {

class TimerThread {
 public:
  Timer& timer() { return timer_; }

 private:
  // A program that sets a deadline on every step should not start a thread for each.
  static constexpr std::chrono::milliseconds kLinger{200};

  void Wake() {
    const std::lock_guard lock(mutex_);
    woken_ = true;
    changed_.notify_one();
    if (!running_) std::thread([this] { Serve(); }).detach();
    running_ = true;
  }

  void Serve() {
    while (true) {
      const Deadline next = timer_.RunDue();
      std::unique_lock lock(mutex_);
      const Deadline until = next == kNever ? Clock::now() + kLinger : next;
      changed_.wait_until(lock, until, [this] { return woken_; });
      if (!std::exchange(woken_, false) && next == kNever) {
        running_ = false;
        return;
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  bool running_ = false;
  Timer timer_{[this] { Wake(); }};
};

// Never destroyed, so never joined. A forked child abandons its parent's tasks.
TimerThread* shared_thread = new TimerThread;
[[maybe_unused]] const bool kSurvivesFork =
    forking::InEachChild([] { shared_thread = new TimerThread; });

}  // namespace

Deadline DeadlineAfter(std::chrono::duration<double> timeout) {
  constexpr std::chrono::years kLongest{100};
  if (!(timeout < kLongest)) return kNever;
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(
                            std::max(timeout, std::chrono::duration<double>::zero()));
}

struct Timer::State {
  void RunFirst(std::unique_lock<std::mutex>& lock) {
    auto first = tasks.extract(tasks.begin());
    const Id id = first.key();
    running.emplace(id, std::this_thread::get_id());
    lock.unlock();
    std::move(first.mapped())();
    first = {};
    lock.lock();
    running.erase(id);
    task_finished.notify_all();
  }

  absl::AnyInvocable<void() const> on_sooner;
  std::mutex mutex;
  std::condition_variable task_finished;
  std::map<Id, Task> tasks;
  std::map<Id, std::thread::id> running;
  uint64_t last_serial = 0;
};

Timer::Timer(absl::AnyInvocable<void() const> on_sooner) : state_(std::make_unique<State>()) {
  state_->on_sooner = std::move(on_sooner);
}

Timer::~Timer() = default;

Timer& Timer::Shared() { return shared_thread->timer(); }

Timer::Id Timer::Schedule(Deadline when, Task task) {
  std::unique_lock lock(state_->mutex);
  const Id id{when, ++state_->last_serial};
  const auto entry = state_->tasks.emplace(id, std::move(task)).first;
  const bool soonest = entry == state_->tasks.begin();
  lock.unlock();
  if (soonest && state_->on_sooner) state_->on_sooner();
  return id;
}

void Timer::Cancel(Id id) {
  decltype(State::tasks)::node_type cancelled;  // Destroyed after the lock is released.
  std::unique_lock lock(state_->mutex);
  cancelled = state_->tasks.extract(id);
  state_->task_finished.wait(lock, [&] {
    const auto runner = state_->running.find(id);
    return runner == state_->running.end() || runner->second == std::this_thread::get_id();
  });
}

// Only those that were due at the start, or tasks that add more could keep the caller for ever.
Deadline Timer::RunDue() {
  const Deadline start = Clock::now();
  std::unique_lock lock(state_->mutex);
  while (!state_->tasks.empty()) {
    const Deadline when = state_->tasks.begin()->first.when;
    if (when > start) return when;
    state_->RunFirst(lock);
  }
  return kNever;
}

bool Timer::RunSoonest() {
  std::unique_lock lock(state_->mutex);
  if (state_->tasks.empty()) return false;
  state_->RunFirst(lock);
  return true;
}

}  // namespace millstream
