#include "millstream/executor/interleaver.h"

#include <array>

namespace millstream::executor {
namespace {

// Even choices seldom let one client get far ahead of another, so some seeds favour that.
constexpr std::array<uint64_t, 4> kLoyalties = {0, 0, 50, 90};

}  // namespace

// The standard fixes the engine's numbers but not the distributions', so these use `%`.
Interleaver::Interleaver(uint64_t seed)
    : random_(seed), loyalty_(kLoyalties[random_() % kLoyalties.size()]) {}

void Interleaver::Post(Task task) {
  const LockGuard guard(lock_);
  tasks_.push_back(std::move(task));
  for (Doorbell* sleeper : sleepers_) sleeper->Ring();
}

Clock::time_point Interleaver::Now() const {
  const LockGuard guard(lock_);
  return now_ += std::chrono::nanoseconds(1 + (random_() % (2 * kWorthAThread.count())));
}

bool Interleaver::Advance() {
  Task task;
  {
    const LockGuard guard(lock_);
    if (tasks_.empty()) return false;
    if (random_() % 100 >= loyalty_) std::swap(tasks_[random_() % tasks_.size()], tasks_.back());
    task = std::move(tasks_.back());
    tasks_.pop_back();
  }
  std::move(task)();
  return true;
}

void Interleaver::AdvanceOrSleep(Doorbell& bell, Deadline deadline) {
  if (Advance()) return;
  {
    const LockGuard guard(lock_);
    if (!tasks_.empty()) return;
    sleepers_.push_back(&bell);
  }
  bell.Sleep(deadline);
  const LockGuard guard(lock_);
  std::erase(sleepers_, &bell);
}

bool Interleaver::idle() const {
  const LockGuard guard(lock_);
  return tasks_.empty();
}

}  // namespace millstream::executor
