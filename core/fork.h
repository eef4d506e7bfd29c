// A forked child has only the thread that called fork(), so a lock that another thread held would
// stay locked there for ever. State that the whole process shares guards against that with these.
// Each is called once, and returns true so that it can initialise a constant.
#pragma once

#include <pthread.h>

#include "millstream/core/lock.h"

namespace millstream::forking {

// Makes fork() wait for `lock`. Requires: whoever holds it takes no other such lock.
template <Lock& lock>
bool HoldAcrossFork() {
  constexpr auto kAcquire = []() ABSL_NO_THREAD_SAFETY_ANALYSIS { lock.lock(); };
  constexpr auto kRelease = []() ABSL_NO_THREAD_SAFETY_ANALYSIS { lock.unlock(); };
  return pthread_atfork(kAcquire, kRelease, kRelease) == 0;
}

// Has each child call `reset` as it starts.
inline bool InEachChild(void (*reset)()) { return pthread_atfork(nullptr, nullptr, reset) == 0; }

}  // namespace millstream::forking
