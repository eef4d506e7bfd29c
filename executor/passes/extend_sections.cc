// When the function given to tf.CriticalSection returns a variable update, Python hands back one
// more read of the variable, which follows the section's nodes but need not precede the release.
// Whoever wrote that wants the value that the section left, so the release waits for such reads.
#include "millstream/core/hash_map.h"
#include "millstream/executor/passes/passes.h"

namespace millstream::executor {
namespace {

using NodeSet = HashSet<const PlanNode*>;

// The nodes that `release` follows, as far back in the program's order as `lock`.
NodeSet AncestorsOf(PlanNode& release, const PlanNode& lock) {
  NodeSet ancestors;
  for (std::vector<PlanNode*> pending = {&release}; !pending.empty();) {
    PlanNode& node = *pending.back();
    pending.pop_back();
    node.ForEachEdge([&](const Edge& edge) {
      if (edge.node->index > lock.index && ancestors.insert(edge.node).second) {
        pending.push_back(edge.node);
      }
    });
  }
  return ancestors;
}

// Adds only reads that need nothing that the section has not already waited for.
void Extend(PlanNode& release, const std::vector<std::vector<PlanNode*>>& readers) {
  PlanNode& lock = *Origin(release.inputs[0]).node;
  const NodeSet ancestors = AncestorsOf(release, lock);
  // A read in a branch that is not taken would take the release with it.
  const auto chooses = [](const PlanNode* node) {
    return node->Is("Merge") || node->Is(kBranchOp);
  };
  if (std::ranges::any_of(ancestors, chooses)) return;
  HashSet<Edge> used;
  for (const PlanNode* node : ancestors) used.insert(node->inputs.begin(), node->inputs.end());

  NodeSet inside = {&lock};
  const auto trails = [&](const PlanNode& node) {
    return (node.Is("NoOp") || node.Is("ReadVariableOp")) &&
           std::ranges::all_of(node.inputs, [&](Edge input) { return used.contains(input); }) &&
           std::ranges::all_of(node.after, [&](Edge edge) { return inside.contains(edge.node); });
  };
  for (std::vector<PlanNode*> pending = {&lock}; !pending.empty();) {
    const PlanNode& node = *pending.back();
    pending.pop_back();
    for (PlanNode* reader : readers[node.index]) {
      const bool is_ancestor = ancestors.contains(reader);
      if (!(is_ancestor || trails(*reader)) || !inside.insert(reader).second) continue;
      pending.push_back(reader);
      if (!is_ancestor && reader->Is("ReadVariableOp")) release.after.push_back(reader->control());
    }
  }
}

}  // namespace

void ExtendSections(Program& program) {
  const auto releases = [](const auto& node) { return node->Is("ConsumeMutexLock"); };
  if (std::ranges::none_of(program.nodes, releases)) return;
  std::vector<std::vector<PlanNode*>> readers(program.nodes.size());
  for (const auto& node : program.nodes) {
    node->ForEachEdge([&](const Edge& edge) { readers[edge.node->index].push_back(node.get()); });
  }
  for (const auto& node : program.nodes) {
    if (releases(node)) Extend(*node, readers);
  }
}

}  // namespace millstream::executor
