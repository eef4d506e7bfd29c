// Leaving and entering the interpreter. The runtime is always called without the GIL, because any
// call may wait for a thread that is running a Python op.
#pragma once

#include <absl/functional/function_ref.h>

#include "millstream/executor/python/binding.h"
#include "millstream/executor/session.h"

namespace millstream::python {

// How often a blocked call looks for signals, as a step does.
inline constexpr std::chrono::milliseconds kPollInterval{50};

// Once, with the GIL.
void WatchInterpreter();

// An interpreter that is shutting down ends any other thread that asks for the GIL by unwinding its
// stack, which would abort the process. This makes such a thread sleep until the exit instead. So
// every call that may let go of the GIL goes through it.
void SleepIfEnded(absl::FunctionRef<void()> call);

class GilRelease {
 public:
  GilRelease() : state_(PyEval_SaveThread()) {}
  GilRelease(const GilRelease&) = delete;
  ~GilRelease();

 private:
  PyThreadState* const state_;
};

// Calls `work`, and throws if it returns an error.
template <typename Work>
auto WithoutGil(Work work) {
  const GilRelease release;
  if constexpr (requires { Check(work()); }) {
    return Check(work());
  } else {
    return work();
  }
}

// Calls `work` on any thread. CANCELLED if it is too late, because the interpreter is exiting.
absl::Status WithGil(absl::FunctionRef<absl::Status()> work);

// Calls `work` without the GIL. On the main thread its options poll for signals, and what a handler
// raises, such as KeyboardInterrupt, is thrown in place of the result.
void Interruptibly(Timeout timeout, absl::FunctionRef<absl::Status(const RunOptions&)> work);

}  // namespace millstream::python
