#include "millstream/executor/passes/group_runs.h"

#include <map>
#include <tuple>

namespace millstream::executor {
namespace {

template <typename T, typename Less = std::less<>>
void SortUnique(std::vector<T>& values, Less less = {}) {
  std::sort(values.begin(), values.end(), less);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

std::pair<size_t, int> Position(const Edge& edge) { return {edge.node->index, edge.port}; }
bool Earlier(const Edge& a, const Edge& b) { return Position(a) < Position(b); }

// Finds what must be live for each node to run.
class GuardFinder {
 public:
  explicit GuardFinder(const Program& program)
      : passed_on_(program.nodes.size()),
        room_(kSpareGuards + (kGuardsPerNode * program.nodes.size())) {}

  // Call it for each node in order.
  Guards Find(PlanNode& node) {
    Guards guards;
    if (node.Is("Merge")) {
      for (const Edge& edge : node.after) Inherit(edge, guards);
    } else {
      node.ForEachEdge([&](const Edge& edge) { Inherit(edge, guards); });
    }
    SortUnique(guards, Earlier);
    passed_on_[node.index] = node.Is("Merge") ? AfterMerge(node, guards) : guards;
    return guards;
  }

 private:
  // Each node lists all the branches that it is in, which is quadratic in their depth.
  static constexpr size_t kGuardsPerNode = 100;
  static constexpr size_t kSpareGuards = 4'000'000;

  void Inherit(const Edge& edge, Guards& guards) {
    const Guards& inherited = passed_on_[edge.node->index];
    if (inherited.size() > room_) {
      throw OutOfMemory(
          Text("branches nest too deep: ", edge.node->Title(), " is in ", inherited.size()));
    }
    room_ -= inherited.size();
    guards.insert(guards.end(), inherited.begin(), inherited.end());
    if (edge.node->Is(kBranchOp)) guards.push_back(edge);
  }

  // If the inputs are the sides of one branch and otherwise alike, that branch no longer matters.
  // If not, only the Merge can tell whether any input was live.
  Guards AfterMerge(PlanNode& merge, Guards own) const {
    for (const Edge& candidate : std::views::reverse(passed_on_[merge.inputs[0].node->index])) {
      if (std::optional<Guards> rest = WithoutBranch(merge, *candidate.node)) {
        own.insert(own.end(), rest->begin(), rest->end());
        return own;
      }
    }
    return {merge.output(1)};
  }

  std::optional<Guards> WithoutBranch(const PlanNode& merge, const PlanNode& branch) const {
    std::optional<Guards> common;
    std::vector<int> sides;
    for (const Edge& input : merge.inputs) {
      Guards rest = passed_on_[input.node->index];
      const auto side = std::ranges::find(rest, &branch, &Edge::node);
      if (side == rest.end()) return std::nullopt;
      sides.push_back(side->port);
      rest.erase(side);
      if (common && *common != rest) return std::nullopt;
      common = std::move(rest);
    }
    SortUnique(sides);
    return branch.Is(kBranchOp) && sides.size() == branch.output_ports.size() ? common
                                                                              : std::nullopt;
  }

  std::vector<Guards> passed_on_;
  size_t room_;
};

class Grouper {
 public:
  Grouper(const Program& program, Schedule::Grain grain)
      : grain_(grain), readers_(program.nodes.size()), group_of_(program.nodes.size(), kNone) {
    for (const auto& node : program.nodes) {
      node->ForEachEdge([&](const Edge& edge) { ++readers_[edge.node->index]; });
    }
  }

  std::vector<Grouping::Group> groups;

  void Add(PlanNode& node, Guards guards) {
    std::vector<uint32_t> before;
    node.ForEachEdge([&](const Edge& edge) {
      if (group_of_[edge.node->index] != kNone) before.push_back(group_of_[edge.node->index]);
    });
    const size_t edges = before.size();
    const bool runs = node.kernel.run != nullptr;
    if (!runs && (edges == 0 || readers_[node.index] == 0)) return;
    SortUnique(before);

    const Grouping::Group wanted{
        {}, WithoutImplied(before), std::move(guards), node.accelerator, node.kernel.waits};
    uint32_t group = kNone;
    if (wanted.predecessors.size() == 1 && CanJoin(wanted.predecessors[0], wanted, runs, edges)) {
      group = wanted.predecessors[0];
      outgoing_[group] -= edges;
    } else {
      group = grain_ == Schedule::kCoarse && !wanted.waits ? FindOrOpen(wanted) : Open(wanted);
    }
    outgoing_[group] += readers_[node.index];
    group_of_[node.index] = group;
    if (runs) groups[group].nodes.push_back(&node);
  }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;
  static constexpr size_t kRememberedAncestors = 32;

  bool CanJoin(uint32_t position, const Grouping::Group& wanted, bool runs, size_t edges) const {
    const Grouping::Group& group = groups[position];
    if (group.waits || wanted.waits || group.guards != wanted.guards) return false;
    if (runs && grain_ == Schedule::kSingle && !group.nodes.empty()) return false;
    if (runs && group.accelerator != wanted.accelerator) return false;
    return grain_ == Schedule::kCoarse || outgoing_[position] == edges;  // Fine: not past a fork.
  }

  // Leaves out groups that the latest one is known to follow.
  std::vector<uint32_t> WithoutImplied(std::vector<uint32_t> before) const {
    if (grain_ != Schedule::kCoarse || before.size() < 2) return before;
    const std::vector<uint32_t>& implied = ancestors_[before.back()];
    std::erase_if(before,
                  [&](uint32_t group) { return std::ranges::binary_search(implied, group); });
    return before;
  }

  uint32_t FindOrOpen(const Grouping::Group& wanted) {
    Key key{wanted.predecessors, {}, wanted.accelerator};
    for (const Edge& guard : wanted.guards) std::get<1>(key).push_back(Position(guard));
    const auto [entry, is_new] = by_key_.try_emplace(std::move(key));
    if (is_new) entry->second = Open(wanted);
    return entry->second;
  }

  uint32_t Open(const Grouping::Group& wanted) {
    std::vector<uint32_t> ancestors = wanted.predecessors;
    for (const uint32_t group : wanted.predecessors) {
      ancestors.insert(ancestors.end(), ancestors_[group].begin(), ancestors_[group].end());
    }
    SortUnique(ancestors);
    const auto kept = static_cast<ptrdiff_t>(std::min(ancestors.size(), kRememberedAncestors));
    ancestors_.emplace_back(ancestors.end() - kept, ancestors.end());
    outgoing_.push_back(0);
    groups.push_back(wanted);
    if (wanted.waits) groups.back().accelerator = nullptr;  // A bracket must not span a wait.
    return groups.size() - 1;
  }

  using Key = std::tuple<std::vector<uint32_t>, std::vector<std::pair<size_t, int>>, Device*>;

  const Schedule::Grain grain_;
  std::vector<size_t> readers_;  // By node: how many edges lead to it.
  std::vector<uint32_t> group_of_;
  std::vector<size_t> outgoing_;  // By group: how many edges lead to it from outside.
  std::vector<std::vector<uint32_t>> ancestors_;
  std::map<Key, uint32_t> by_key_;
};

}  // namespace

Grouping GroupRuns(const Program& program, Schedule::Grain grain) {
  GuardFinder finder(program);
  Grouper grouper(program, grain);
  std::map<const PlanNode*, Guards> result_guards;
  for (const auto& node : program.nodes) {
    Guards guards = finder.Find(*node);
    if (node->Is(kResultOp)) result_guards[node.get()] = guards;
    grouper.Add(*node, std::move(guards));
  }
  Grouping grouping{.groups = std::move(grouper.groups)};
  if (grouping.groups.empty()) grouping.groups.emplace_back();
  for (const PlanNode* result : program.results) {
    grouping.result_guards.push_back(result_guards[result]);
  }
  return grouping;
}

}  // namespace millstream::executor
