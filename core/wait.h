// The convention for every call that may have to wait: it takes a Wait and a Done, and never
// blocks.
#pragma once

#include <stop_token>
#include <string_view>
#include <type_traits>

#include <absl/functional/any_invocable.h>

#include "millstream/core/status.h"
#include "millstream/core/timer.h"

namespace millstream {

using CancelSource = std::stop_source;
using CancelToken = std::stop_token;  // The default is never cancelled.

template <typename T>
using Result = std::conditional_t<std::is_void_v<T>, absl::Status, absl::StatusOr<T>>;

// Receives the outcome of a call exactly once, with no lock held: either before the call returns,
// or later on the thread that ends the wait. So it must not block.
template <typename T>
using Done = absl::AnyInvocable<void(Result<T>&&) &&>;

// Puts a taken element back where it was. Returns false if the resource has since been cleared,
// re-initialised or destroyed.
using Undo = absl::AnyInvocable<bool() &&>;

class Client;

// The terms on which a call waits. The default waits for ever. A call that can finish at once does
// so even if it is cancelled or late. The callee copies what it needs before returning.
struct Wait {
  static Wait For(std::chrono::duration<double> timeout) {
    return {.deadline = DeadlineAfter(timeout)};
  }

  CancelToken cancel = {};     // Ends the wait with CANCELLED.
  Deadline deadline = kNever;  // Ends the wait with DEADLINE_EXCEEDED.
  Timer* timer = nullptr;      // Keeps the deadline. Null: Timer::Shared().
  Client* client = nullptr;    // The step that waits, if a step does.
  Undo* undo = nullptr;        // If not null, a take that can be undone stores the means here.
  std::string_view who = {};   // Names the caller in a WaitReport. It must outlive the wait.
};

}  // namespace millstream
