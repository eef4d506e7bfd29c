#include "millstream/executor/python/gil.h"

#include <atomic>
#include <cmath>
#include <thread>

#include <pthread.h>
#include <unistd.h>

namespace millstream::python {
namespace {

std::atomic<unsigned long> main_thread = 0;  // The only one that runs signal handlers.

// Threads that Python does not know must not enter once it starts to free its thread states.
std::atomic<bool> exiting = false;
std::atomic<int> entering = 0;

void AfterFork() {
  main_thread = PyThread_get_thread_ident();
  entering = 0;
}

void BeforeExit() {
  const GilRelease release;
  exiting = true;
  while (entering > 0) std::this_thread::yield();
}

std::optional<PyGILState_STATE> Enter() {
  std::optional<PyGILState_STATE> state;
  ++entering;
  if (!exiting || (Py_IsInitialized() != 0 && PyGILState_GetThisThreadState() != nullptr)) {
    SleepIfEnded([&] { state = PyGILState_Ensure(); });
  }
  --entering;
  return state;
}

}  // namespace

void WatchInterpreter() {
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  pthread_atfork(nullptr, nullptr, AfterFork);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(BeforeExit));
}

void SleepIfEnded(absl::FunctionRef<void()> call) {
  struct Sleeper {
    ~Sleeper() {
      // The unwinding that ends a thread is not a C++ exception.
      while (!returned && std::uncaught_exceptions() == exceptions) pause();
    }
    int exceptions = std::uncaught_exceptions();
    bool returned = false;
  } sleeper;
  call();
  sleeper.returned = true;
}

GilRelease::~GilRelease() {
  SleepIfEnded([this] { PyEval_RestoreThread(state_); });
}

absl::Status WithGil(absl::FunctionRef<absl::Status()> work) {
  const std::optional<PyGILState_STATE> state = Enter();
  if (!state) return Cancelled("the Python interpreter is exiting");
  absl::Status status;
  try {
    status = work();
  } catch (const Failure& failure) {
    status = failure.status;
  } catch (const std::exception&) {
    status = CurrentExceptionAsStatus();
  }
  SleepIfEnded([&] { PyGILState_Release(*state); });
  return status;
}

void Interruptibly(Timeout timeout, absl::FunctionRef<absl::Status(const RunOptions&)> work) {
  RunOptions options;
  if (timeout) {
    if (std::isnan(*timeout)) Check(InvalidArgument("timeout must be seconds or None, not NaN"));
    options.deadline = DeadlineAfter(std::chrono::duration<double>(*timeout));
  }
  std::optional<nb::python_error> raised;
  if (PyThread_get_thread_ident() == main_thread) {
    options.poll = [&raised] {
      return WithGil([&] {
        if (PyErr_CheckSignals() == 0) return absl::OkStatus();
        raised.emplace();
        return Cancelled("interrupted by a signal");
      });
    };
  }
  absl::Status status;
  WithoutGil([&] { status = work(options); });
  if (raised) throw *std::move(raised);
  Check(std::move(status));
}

}  // namespace millstream::python
