#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>

#include <absl/functional/function_ref.h>

#include "millstream/core/blocking.h"
#include "millstream/core/lock.h"

namespace millstream::cpu {

// The ranges of one loop, which its caller and any helpers claim in turn. A helper that starts
// after the loop has ended finds none, and so never calls the body.
//
// Each thread starts on a stretch of its own, and goes on to the others' when that is used up. So
// a loop that is run again finds most of its data in the cache of the core that had it before.
class SharedLoop {
 public:
  using Body = absl::FunctionRef<void(int64_t begin, int64_t end)>;

  // Cuts [0, count) into at most `ranges` ranges. Requires: both are positive, and threads > 1.
  SharedLoop(Body body, int64_t count, int64_t ranges, int threads);

  // Runs ranges until none is left. `thread` should be the same for a thread in every loop, and is
  // zero for the caller.
  void Work(int thread);

  // Returns when every range has run, or throws what the first one to fail threw. Only the caller
  // calls this, after Work().
  void Await();

 private:
  static constexpr int kMostStretches = 4;

  struct Stretch {
    std::atomic<int64_t> next;  // Counts ranges.
    std::array<std::byte, kCacheLine - sizeof(int64_t)> padding;
  };

  int64_t FirstRange(int stretch) const { return ranges_ * stretch / stretch_count_; }
  void Run(int64_t range);

  const Body body_;
  const int64_t count_;
  const int64_t ranges_;
  const int stretch_count_;
  Doorbell finished_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  std::array<Stretch, kMostStretches> stretches_;
  std::atomic<int64_t> unfinished_;
};

}  // namespace millstream::cpu
