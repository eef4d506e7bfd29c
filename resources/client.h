#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "millstream/core/lock.h"
#include "millstream/core/status.h"

namespace millstream {

class IteratorContext;
class Resource;

// ABORTED, with the remedy. `cycle` says who waits for which mutex.
absl::Status DeadlockError(std::string_view cycle);

// A step as resources see it: whether any part of it can still run, and what the rest waits for.
// That is enough to find steps that wait only for each other's mutexes. Thread-safe, and always
// owned by a shared_ptr. One object serves many steps in turn.
class Client : public std::enable_shared_from_this<Client> {
 public:
  // One of the steps that a client has served.
  struct Id {
    std::shared_ptr<Client> client;
    uint64_t step = 0;
    bool operator==(const Id&) const = default;
  };

  explicit Client(std::string title = "a step") : title_(std::move(title)) {}

  // 'a step to fetch "y"'
  const std::string& title() const { return title_; }

  // The current step's number in a trace, or zero.
  uint32_t number() const { return number_.load(std::memory_order_relaxed); }
  void set_number(uint32_t number) { number_.store(number, std::memory_order_relaxed); }

  // Starts a step. Requires: nothing of the previous step is parked.
  void Begin() {
    step_.store(step_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    took_lock_.store(false, std::memory_order_relaxed);
  }

  // A strand becomes able to run, or stops. If the last one stops and that completes a deadlock,
  // this step's waits for mutexes end with ABORTED. Call Leave() with no lock held.
  void Enter() { running_.fetch_add(1); }
  void Leave() {
    if (running_.fetch_sub(1) == 1 && took_lock_.load()) BreakDeadlock();
  }

  // A blocked caller keeps its step's deadline itself, so code that keeps it busy for long calls
  // this now and then. It cancels the step's token if the step is late or its poll hook fails.
  void Tick() const {
    if (on_tick) on_tick();
  }
  std::function<void()> on_tick;  // Set before the first step.

  // For a dataset's function in a session with no pool: the iterator that called it.
  std::weak_ptr<IteratorContext> iterator;

  // Called by a mutex that the step acquires.
  Id TookLock();

  // Called by wait lists, under the resource's lock. A parked strand then leaves; Resumed() enters.
  void Parked(Resource& resource);
  void Resumed(Resource& resource);

  // Whether the step can do nothing until a resource changes.
  bool stalled() const { return running_.load() == 0; }

  // The resources on which it is parked. One that no shared_ptr owns is null.
  std::vector<std::shared_ptr<Resource>> Awaited() ABSL_LOCKS_EXCLUDED(lock_);

  // See Id.
  uint64_t step() const { return step_.load(); }

  // Grows whenever a wait ends.
  uint64_t resumptions() const { return resumptions_.load(); }

 private:
  struct Waits {
    Resource* resource;
    int count;
  };
  struct Edge;

  void BreakDeadlock();
  std::vector<Edge> FindDeadlock();
  bool AddEdges(uint64_t step, std::vector<Edge>& edges);

  const std::string title_;
  std::atomic<uint32_t> number_ = 0;
  std::atomic<uint64_t> step_ = 0;
  std::atomic<int> running_ = 1;  // A step begins and ends with one strand.
  std::atomic<bool> took_lock_ = false;
  std::atomic<uint64_t> resumptions_ = 0;
  Lock lock_;
  std::vector<Waits> waits_ ABSL_GUARDED_BY(lock_);
};

}  // namespace millstream
