#include "millstream/executor/plan_cache.h"

#include <absl/hash/hash.h>

#include "millstream/executor/planner.h"

namespace millstream::executor {

size_t PlanCache::SpecHash::operator()(const StepSpec& spec) const {
  return absl::HashOf(spec.feeds, spec.fetches, spec.targets);
}

absl::StatusOr<std::shared_ptr<const Plan>> PlanCache::Get(const StepSpec& spec) {
  if (auto plan = Find(spec)) return plan;
  const LockGuard guard(graph_lock_);
  if (auto plan = Find(spec)) return plan;  // Another client has just made it.
  try {
    MILLSTREAM_ASSIGN_OR_RETURN(auto plan, Planner(runtime_, graph_).PlanStep(spec, colocation_));
    Insert(spec, plan);
    return plan;
  } catch (...) {
    return CurrentExceptionAsStatus();
  }
}

absl::Status PlanCache::Watch(const StepSpec& spec, PlanWatcher& watcher) {
  const LockGuard guard(graph_lock_);
  try {
    return Planner(runtime_, graph_, &watcher).PlanStep(spec, colocation_).status();
  } catch (...) {
    return CurrentExceptionAsStatus();
  }
}

Graph PlanCache::CopyGraph() {
  const LockGuard guard(graph_lock_);
  return graph_;
}

std::vector<Node> PlanCache::FindNodes(bool (*wanted)(const Node&)) {
  const LockGuard guard(graph_lock_);
  std::vector<Node> nodes;
  std::ranges::copy_if(graph_.nodes(), std::back_inserter(nodes), wanted);
  return nodes;
}

absl::Status PlanCache::Extend(Graph more) {
  const LockGuard guard(graph_lock_);
  return graph_.Extend(std::move(more));
}

std::shared_ptr<const Plan> PlanCache::Find(const StepSpec& spec) {
  const LockGuard guard(plans_lock_);
  const auto entry = plans_.find(spec);
  if (entry == plans_.end()) return nullptr;
  entry->second.last_use = ++uses_;
  return entry->second.plan;
}

void PlanCache::Insert(const StepSpec& spec, std::shared_ptr<const Plan> plan) {
  std::shared_ptr<const Plan> evicted;  // Freed after the lock is released.
  const LockGuard guard(plans_lock_);
  if (plans_.size() == kCapacity) {
    const auto oldest = std::ranges::min_element(
        plans_, {}, [](const auto& entry) { return entry.second.last_use; });
    evicted = std::move(oldest->second.plan);
    plans_.erase(oldest);
  }
  plans_[spec] = {std::move(plan), ++uses_};
}

}  // namespace millstream::executor
