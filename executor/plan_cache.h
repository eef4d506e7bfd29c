#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "millstream/core/lock.h"
#include "millstream/executor/colocation.h"
#include "millstream/executor/session.h"

namespace millstream::executor {

class PlanWatcher;

// A session's graph, and the plans most recently asked of it. Thread-safe: finding a plan never
// waits for another to be made.
class PlanCache {
 public:
  static constexpr size_t kCapacity = 1024;

  PlanCache(std::shared_ptr<SessionRuntime> runtime, Graph graph)
      : runtime_(std::move(runtime)), graph_(std::move(graph)) {}

  absl::StatusOr<std::shared_ptr<const Plan>> Get(const StepSpec& spec)
      ABSL_LOCKS_EXCLUDED(graph_lock_, plans_lock_);

  // Plans the step afresh, for the watcher's sake.
  absl::Status Watch(const StepSpec& spec, PlanWatcher& watcher) ABSL_LOCKS_EXCLUDED(graph_lock_);

  // Existing plans stay right, because nodes are only ever added.
  absl::Status Extend(Graph more) ABSL_LOCKS_EXCLUDED(graph_lock_);

  Graph CopyGraph() ABSL_LOCKS_EXCLUDED(graph_lock_);

  // Copies of the graph's nodes that are `wanted`.
  std::vector<Node> FindNodes(bool (*wanted)(const Node&)) ABSL_LOCKS_EXCLUDED(graph_lock_);

 private:
  struct Entry {
    std::shared_ptr<const Plan> plan;
    uint64_t last_use = 0;
  };
  struct SpecHash {
    size_t operator()(const StepSpec& spec) const;
  };

  std::shared_ptr<const Plan> Find(const StepSpec& spec) ABSL_LOCKS_EXCLUDED(plans_lock_);
  void Insert(const StepSpec& spec, std::shared_ptr<const Plan> plan)
      ABSL_LOCKS_EXCLUDED(plans_lock_);

  const std::shared_ptr<SessionRuntime> runtime_;
  Lock graph_lock_;
  Graph graph_ ABSL_GUARDED_BY(graph_lock_);
  Colocation colocation_ ABSL_GUARDED_BY(graph_lock_){graph_};
  Lock plans_lock_;
  // Abseil's map would not survive a failed allocation.
  std::unordered_map<StepSpec, Entry, SpecHash> plans_ ABSL_GUARDED_BY(plans_lock_);
  uint64_t uses_ ABSL_GUARDED_BY(plans_lock_) = 0;
};

}  // namespace millstream::executor
