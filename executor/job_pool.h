#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "millstream/core/lock.h"

namespace millstream::executor {

class Job;

// A plan's idle jobs, so that a warm step allocates nothing. Thread-safe.
class JobPool {
 public:
  JobPool();
  ~JobPool();

  // Null if there is none that can be used again.
  std::unique_ptr<Job> Take() ABSL_LOCKS_EXCLUDED(lock_);
  void Give(std::unique_ptr<Job> job) ABSL_LOCKS_EXCLUDED(lock_);

 private:
  // Each thread looks first on a shelf of its own, more or less, which takes no lock.
  struct alignas(kCacheLine) Shelf {
    std::atomic<Job*> job = nullptr;
  };
  static constexpr size_t kShelves = 16;
  static constexpr size_t kMostSpares = 64;

  std::atomic<Job*>& ThisThreadsShelf();

  std::array<Shelf, kShelves> shelves_;
  Lock lock_;
  std::vector<std::unique_ptr<Job>> spares_ ABSL_GUARDED_BY(lock_);
};

}  // namespace millstream::executor
