#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <memory>

#include <absl/functional/any_invocable.h>

namespace millstream {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
inline constexpr Deadline kNever = Deadline::max();

// `timeout` from now, or kNever if that is beyond the clock's range.
Deadline DeadlineAfter(std::chrono::duration<double> timeout);

using Task = absl::AnyInvocable<void() &&>;

// Runs tasks at given times. Thread-safe. Someone must call RunDue(): the thread of Shared(), or,
// where no thread may be started, a caller who is blocked anyway.
class Timer {
 public:
  struct Id {
    Deadline when;
    uint64_t serial = 0;
    auto operator<=>(const Id&) const = default;
  };

  // `on_sooner` is called, with no lock held, when a new task is due before all the others.
  explicit Timer(absl::AnyInvocable<void() const> on_sooner = nullptr);
  ~Timer();

  // The process's timer. It has a thread only while it has tasks.
  static Timer& Shared();

  // `task` must not block.
  Id Schedule(Deadline when, Task task);

  // Afterwards the task has either finished or will never start, unless it is the caller.
  void Cancel(Id id);

  // Runs the tasks that are due, and returns when the next one is.
  Deadline RunDue();

  // Runs the soonest task now, due or not. False if there is none.
  bool RunSoonest();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millstream
