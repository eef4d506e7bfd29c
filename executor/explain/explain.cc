// Session::Explain(): plans a step under a watcher that writes down what it sees.
#include <deque>

#include "millstream/core/hash_map.h"
#include "millstream/executor/explain/changes.h"
#include "millstream/executor/explain/resource_marks.h"
#include "millstream/executor/passes/group_runs.h"
#include "millstream/executor/plan_cache.h"
#include "millstream/executor/planner.h"

namespace millstream {
namespace executor {
namespace {

Explanation::Node Describe(const PlanNode& node) {
  Explanation::Node described{.name = node.name, .op = node.op, .device = ShortName(node.device)};
  for (const Edge& edge : node.inputs) described.inputs.push_back(edge.node->index);
  for (const Edge& edge : node.after) described.after.push_back(edge.node->index);
  for (const Absorbed& part : node.absorbed)
    described.absorbed.push_back(Label(part.name, part.op));
  MarkResource(node.attrs, described);
  return described;
}

Explanation::Run Describe(const Grouping::Group& group) {
  Explanation::Run run{.after = {group.predecessors.begin(), group.predecessors.end()},
                       .may_park = group.waits,
                       .conditional = !group.guards.empty()};
  for (const PlanNode* node : group.nodes) run.nodes.push_back(node->index);
  return run;
}

// Pruning is no pass of the planner's, which copies only the nodes that it needs.
Explanation::Pass DescribeImport(const std::vector<Node>& graph, const Program& program) {
  Explanation::Pass pass{.name = "Prune",
                         .purpose = "Only what the fetches and targets depend on is kept.",
                         .nodes_before = graph.size(),
                         .nodes_after = program.nodes.size()};
  HashSet<std::string_view> kept;
  for (const auto& node : program.nodes) {
    kept.insert(node->name);
    if (node->Is(kFeedOp))
      kept.insert(std::string_view(node->name).substr(0, node->name.find(':')));
  }
  for (const Node& node : graph) {
    if (!kept.contains(node.name)) AddChange(pass, "pruned", Label(node.name, node.op));
  }
  for (const PlanNode* node : program.feeds) AddChange(pass, "fed", Label(node->name, node->op));
  for (const PlanNode* node : program.results)
    AddChange(pass, "added", Label(node->name, node->op));
  return pass;
}

class Explainer final : public PlanWatcher {
 public:
  explicit Explainer(std::vector<Node> graph) : graph_(std::move(graph)) {}

  Explanation Finish() && {
    std::erase_if(explanation_.programs, [](const auto& program) { return program.runs.empty(); });
    return std::move(explanation_);
  }

  void Begin(std::string_view kind, std::string_view name, const Program& program) override {
    open_.push_back({explanation_.programs.size(), ChangeFinder(program)});
    explanation_.programs.push_back({Text(kind, name.empty() ? "" : " ", name)});
    if (open_.size() == 1) current().passes.push_back(DescribeImport(graph_, program));
    open_.back().pass.nodes_before = program.nodes.size();
  }

  void Rewritten(const Program& program) override {
    open_.back().changes.Compare(program, open_.back().pass);
  }

  void Passed(std::string_view name, std::string_view purpose, const Program& program) override {
    Open& open = open_.back();
    open.changes.Compare(program, open.pass);
    open.changes.EndPass();
    open.pass.name = name;
    open.pass.purpose = purpose;
    current().passes.push_back(std::exchange(open.pass, {.nodes_before = program.nodes.size()}));
  }

  // A function can fail to be planned for one device, and the step go on without it.
  void End(const Program& program, const absl::Status& status) override {
    if (status.ok()) {
      Explanation::Program& described = current();
      for (const auto& node : program.nodes) described.nodes.push_back(Describe(*node));
      const Grouping coarse = GroupRuns(program, Schedule::kCoarse);
      for (const Grouping::Group& group : coarse.groups) described.runs.push_back(Describe(group));
      // As the tuner has it: an accelerator's runs stay whole.
      const bool stays_whole = std::ranges::any_of(coarse.groups, &Grouping::Group::accelerator);
      described.fine_runs =
          stays_whole ? coarse.groups.size() : GroupRuns(program, Schedule::kFine).groups.size();
    }
    open_.pop_back();
  }

 private:
  struct Open {
    size_t position;  // In the explanation.
    ChangeFinder changes;
    Explanation::Pass pass = {};
  };

  Explanation::Program& current() { return explanation_.programs[open_.back().position]; }

  const std::vector<Node> graph_;
  Explanation explanation_;
  std::deque<Open> open_;  // The programs being planned, the innermost last.
};

}  // namespace
}  // namespace executor

absl::StatusOr<Explanation> Session::Explain(const StepSpec& spec) {
  if (runtime_->closed()) return Cancelled("the session is closed");
  executor::Explainer explainer(plans_->FindNodes([](const Node&) { return true; }));
  MILLSTREAM_RETURN_IF_ERROR(plans_->Watch(spec, explainer));
  return std::move(explainer).Finish();
}

}  // namespace millstream
