#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "millstream/core/hash_map.h"
#include "millstream/core/lock.h"
#include "millstream/core/timer.h"
#include "millstream/executor/trace/events.h"
#include "millstream/executor/trace/trace.h"

namespace millstream::executor {

// All that was recorded. Threads are numbered in the order in which they first wrote.
struct Recording {
  int64_t begin = 0;  // Every event from here on is present.
  int64_t end = 0;    // A few events may be later.
  std::vector<std::shared_ptr<const Plan>> plans;
  std::vector<Trace::Resource> resources;
  std::vector<std::vector<Event>> threads;
};

// Keeps the latest events of a session in bounded memory. Each thread writes to a page of its own
// without a lock; when no more pages are allowed, the oldest full one is used again. Thread-safe.
class Recorder final : public ResourceObserver {
 public:
  // Steps of further plans, and further resources, are left out.
  static constexpr size_t kMostPlans = 1024;
  static constexpr size_t kMostResources = 16384;

  explicit Recorder(size_t most_bytes);
  ~Recorder();

  int64_t Now() const { return (Clock::now() - start_) / std::chrono::nanoseconds(1); }

  // The new step's number, or zero if it is not to be recorded.
  uint32_t BeginStep(const Plan& plan) ABSL_LOCKS_EXCLUDED(lock_);

  void Write(const Event& event) { Write({&event, 1}); }

  std::optional<uint32_t> Accept(const Resource& resource) override ABSL_LOCKS_EXCLUDED(lock_);
  void OnChange(uint32_t resource, const Snapshot& snapshot) override;

  // Ends the recording. What threads still write is ignored.
  Recording Stop() ABSL_LOCKS_EXCLUDED(lock_);

 private:
  struct Page;
  struct Writer {
    size_t number;
    std::unique_ptr<Page> page;  // Replaced under the lock, and only by its thread.
  };

  // The events stay together on one page.
  void Write(std::span<const Event> events);
  Page& TurnPage(size_t needed) ABSL_LOCKS_EXCLUDED(lock_);

  const uint64_t serial_;
  const Clock::time_point start_ = Clock::now();
  const size_t most_pages_;

  Lock lock_;
  bool stopped_ ABSL_GUARDED_BY(lock_) = false;
  uint32_t steps_ ABSL_GUARDED_BY(lock_) = 0;
  int64_t dropped_until_ ABSL_GUARDED_BY(lock_) = 0;
  HashSet<const Plan*> known_plans_ ABSL_GUARDED_BY(lock_);
  std::vector<std::shared_ptr<const Plan>> plans_ ABSL_GUARDED_BY(lock_);
  std::vector<Trace::Resource> resources_ ABSL_GUARDED_BY(lock_);
  std::map<std::thread::id, Writer> writers_ ABSL_GUARDED_BY(lock_);
  std::deque<std::unique_ptr<Page>> full_pages_ ABSL_GUARDED_BY(lock_);  // Oldest first.
};

// Works out spans, causes and states from the events.
Trace Assemble(const Recording& recording);

}  // namespace millstream::executor
