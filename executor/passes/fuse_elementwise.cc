// A node joins a group if only that group reads it. So each group has one result, its root's, and
// replacing it with one node can make no cycle.
#include "millstream/core/hash_map.h"
#include "millstream/executor/passes/passes.h"
#include "millstream/ops/math/formula.h"

namespace millstream::executor {
namespace {

using ops::Formula;

// Branches longer than this are worth a thread each even on tensors too small to share.
constexpr size_t kMostNodes = 4096;

// A group keeps all of its inputs in memory until it runs.
constexpr size_t kMostInputs = 16;

Formula::Role RoleOf(const PlanNode& node) {
  const bool may_fuse = node.def != nullptr && node.effect == kPure && node.kernel.run != nullptr &&
                        !node.kernel.needs_frame && !node.kernel.waits && node.device->is_host() &&
                        node.accelerator == nullptr && !node.inputs.empty() &&
                        node.output_ports.size() == 1;
  const Formula::Role role = may_fuse ? Formula::RoleOf(node.op, node.attrs) : Formula::kNone;
  if (role == Formula::kNone) return role;
  const auto& numbers = role == Formula::kComparison ? node.input_ports : node.output_ports;
  if (numbers[0].dtype != DType::kFloat) return Formula::kNone;
  if (role == Formula::kSelection) {  // Other conditions often choose a whole tensor, for free.
    return RoleOf(*node.inputs[0].node) == Formula::kComparison ? Formula::kElementwise
                                                                : Formula::kNone;
  }
  return role == Formula::kReduction && node.inputs[1].constant() == nullptr ? Formula::kNone
                                                                             : role;
}

struct Group {
  std::vector<PlanNode*> nodes;  // The root first.
  std::vector<Edge> foreign;     // Its inputs, but for those from nodes that may yet join.
};

class Grouper {
 public:
  explicit Grouper(Program& program) : facts_(program.nodes.size()), groups_(program.nodes.size()) {
    for (const auto& node : program.nodes) {
      Facts& facts = facts_[node->index];
      facts.role = RoleOf(*node);
      node->ForEachEdge([&](const Edge& edge) {
        facts.last_wait = std::max(facts.last_wait, facts_[edge.node->index].last_wait);
      });
      if (node->kernel.waits) facts.last_wait = node->index + 1;
    }
    for (const PlanNode* target : program.targets) facts_[target->index].is_root = true;
    for (size_t i = program.nodes.size(); i-- > 0;) Assign(*program.nodes[i]);
  }

  const std::vector<Group>& groups() const { return groups_; }

 private:
  struct Facts {
    Formula::Role role = Formula::kNone;
    size_t last_wait = 0;  // Identifies the latest node before this one that may park.
    Group* readers = nullptr;
    bool is_root = false;
  };

  // Requires: the node's readers have been assigned.
  void Assign(PlanNode& node) {
    Group* group = nullptr;
    const Formula::Role role = facts_[node.index].role;
    if (MayJoinReaders(node)) {
      group = facts_[node.index].readers;
    } else if (role == Formula::kElementwise || role == Formula::kReduction) {
      group = &groups_[node.index];
    }
    if (group != nullptr) group->nodes.push_back(&node);
    for (const Edge& edge : node.after) facts_[edge.node->index].is_root = true;
    for (const Edge& input : node.inputs) {
      Facts& source = facts_[input.node->index];
      if (group == nullptr || (source.readers != nullptr && source.readers != group))
        source.is_root = true;
      source.readers = group;
      if (group != nullptr && IsNewInput(*group, input)) group->foreign.push_back(input);
    }
  }

  // A full group's inputs go uncounted, since an AddN may have any number.
  bool IsNewInput(const Group& group, const Edge& input) const {
    return group.foreign.size() < kMostInputs &&
           facts_[input.node->index].role != Formula::kElementwise && input.constant() == nullptr &&
           std::ranges::count(group.foreign, input) == 0;
  }

  // Work, and any error in it, is not put off until an unrelated wait has ended.
  bool MayJoinReaders(const PlanNode& node) const {
    const Facts& facts = facts_[node.index];
    if (facts.role != Formula::kElementwise && facts.role != Formula::kComparison) return false;
    if (facts.is_root || facts.readers == nullptr) return false;
    const Group& group = *facts.readers;
    const PlanNode& root = *group.nodes.front();
    return root.device == node.device && facts_[root.index].last_wait == facts.last_wait &&
           group.nodes.size() < kMostNodes && group.foreign.size() < kMostInputs;
  }

  std::vector<Facts> facts_;
  std::vector<Group> groups_;  // By the index of the root.
};

// Turns the root into the fused node, which leaves the others with no reader.
void Fuse(const std::vector<PlanNode*>& nodes, const Program& program) {
  HashMap<Edge, size_t> values;
  for (PlanNode* node : nodes) values[node->output()];
  std::vector<Edge> inputs;
  decltype(PlanNode::input_ports) input_ports;
  for (const PlanNode* node : nodes) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Edge& input = node->inputs[i];
      if (input.constant() != nullptr || !values.try_emplace(input, inputs.size()).second) continue;
      inputs.push_back(input);
      input_ports.push_back(node->input_ports[i]);
    }
  }
  if (inputs.empty()) return;

  Formula formula{.input_count = inputs.size(), .nodes = std::vector<Formula::Node>(nodes.size())};
  std::vector<Edge> after;
  std::vector<Absorbed> absorbed;
  for (size_t i = 0; i < nodes.size(); ++i) {
    PlanNode& node = *nodes[nodes.size() - 1 - i];
    formula.nodes[i] = {node.Title(), node.op, node.attrs, node.kernel};
    absorbed.push_back({node.name, node.op});
    values[node.output()] = formula.NodeValue(i);
    after.insert(after.end(), node.after.begin(), node.after.end());
    for (const Edge& input : node.inputs) {
      if (!values.contains(input)) {
        values[input] = formula.AddConstant(*input.constant());
        if (!input.node->after.empty()) after.push_back(input);
      }
      formula.nodes[i].operands.push_back(values[input]);
    }
  }

  PlanNode& root = *nodes.front();
  const OpSchema::Port port = root.output_ports[0];
  program.Become(root, "_Fused");
  root.input_ports = std::move(input_ports);
  root.output_ports = {port};
  root.effect = kPure;
  root.inputs = std::move(inputs);
  root.after = std::move(after);
  root.absorbed = std::move(absorbed);
  root.kernel = ops::FusedKernel(*root.device, std::move(formula));
}

}  // namespace

void FuseElementwise(Program& program) {
  const Grouper grouper(program);
  for (const Group& group : grouper.groups()) {
    if (group.nodes.size() > 1) Fuse(group.nodes, program);
  }
}

}  // namespace millstream::executor
