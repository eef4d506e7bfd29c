// Hands work to oneTBB in a way that the sanitizers can follow.
//
// A packaged oneTBB is not instrumented. ThreadSanitizer would see its inline code write a task on
// one thread and read it on another, and not the ordering in between. So that code goes unwatched,
// our functor stays out of its memory, and two annotations state the order.
#pragma once

#include <memory>

#include <absl/base/attributes.h>
#include <absl/base/config.h>

#if defined(ABSL_HAVE_THREAD_SANITIZER) && defined(__clang__)
#include <sanitizer/tsan_interface.h>
#pragma clang attribute push(__attribute__((no_sanitize("thread"))), apply_to = function)
#include <oneapi/tbb/task_arena.h>
#pragma clang attribute pop
#else
#include <oneapi/tbb/task_arena.h>
#endif
#if defined(ABSL_HAVE_ADDRESS_SANITIZER)
#include <sanitizer/lsan_interface.h>
#endif

namespace millstream::cpu {

template <typename Functor>
void Enqueue(tbb::task_arena& arena, Functor functor) {
#if defined(ABSL_HAVE_THREAD_SANITIZER) && defined(__clang__)
  struct Courier {
    ABSL_ATTRIBUTE_NO_SANITIZE_THREAD void operator()() const {
      __tsan_acquire(parcel);
      const std::unique_ptr<Functor> delivered(parcel);
      (*delivered)();
    }
    Functor* parcel;
  };
  auto* const parcel = new Functor(std::move(functor));
  __tsan_release(parcel);
  arena.enqueue(Courier{parcel});
#elif defined(ABSL_HAVE_ADDRESS_SANITIZER)
  // The leak check does not look in oneTBB's memory, where a task may still be queued at exit.
  auto parcel = std::make_unique<Functor>(std::move(functor));
  __lsan_ignore_object(parcel.get());
  arena.enqueue([parcel = std::move(parcel)] { (*parcel)(); });
#else
  arena.enqueue(std::move(functor));
#endif
}

}  // namespace millstream::cpu
