#include "millstream/executor/explain/changes.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include "millstream/core/formats/literal.h"
#include "millstream/core/hash_map.h"

namespace millstream::executor {
namespace {

constexpr int64_t kMostElementsShown = 4;

void ListFunctions(const AttrValue& value, std::vector<std::string>& names) {
  if (const auto* function = std::get_if<FunctionRef>(&value.value())) {
    names.push_back(function->name);
  } else if (const auto* list = std::get_if<AttrValue::List>(&value.value())) {
    for (const AttrValue& element : *list) ListFunctions(element, names);
  }
}

std::string FunctionsOf(const PlanNode& node) {
  std::vector<std::string> names;
  for (const auto& [name, value] : node.attrs) ListFunctions(value, names);
  return absl::StrJoin(names, ", ");
}

std::string ValueOf(const Tensor& tensor) {
  const bool is_small = tensor.size() <= kMostElementsShown && tensor.dtype() != DType::kString;
  return is_small ? FormatLiteral(tensor) : Text(tensor);
}

std::string Placement(const PlanNode& node) {
  const std::string device = ShortName(node.device);
  const bool as_asked =
      node.device_request.empty() || absl::EndsWithIgnoreCase(node.device_request, device);
  return Text("placed on ", device, as_asked ? "" : ", having asked for " + node.device_request);
}

// Notes the outermost loop that each node within `body` is in.
void FindLoopMembers(const Program& body, const PlanNode& loop,
                     HashMap<const PlanNode*, const PlanNode*>& loops) {
  for (const auto& node : body.nodes) {
    loops[node.get()] = &loop;
    if (node->body) FindLoopMembers(*node->body, loop, loops);
  }
}

}  // namespace

std::string Label(std::string_view name, std::string_view op) { return Text(name, " (", op, ")"); }

void AddChange(Explanation::Pass& pass, const std::string& what, std::string line) {
  auto change = std::ranges::find(pass.changes, what, &Explanation::Change::what);
  if (change == pass.changes.end()) change = pass.changes.insert(change, {what, {}});
  change->nodes.push_back(std::move(line));
}

void ChangeFinder::Remember(const Program& program) {
  facts_.clear();
  for (const auto& node : program.nodes) {
    const size_t position = facts_.size();
    facts_[node.get()] = {.name = node->name,
                          .op = node->op,
                          .functions = FunctionsOf(*node),
                          .device = node->device,
                          .position = position,
                          .control_edges = node->after.size(),
                          .passes_inputs_on = node->passes_inputs_on(),
                          .waits = node->kernel.waits,
                          .fused = !node->absorbed.empty()};
  }
}

std::optional<ChangeFinder::Finding> ChangeFinder::Classify(const Facts& old,
                                                            const PlanNode& node) {
  if (node.op != old.op) {
    if (!node.constants.empty())
      return {{"folded into a constant", " = " + ValueOf(node.constants[0])}};
    if (node.Is("NoOp") && old.passes_inputs_on) return {{"bypassed"}};
    if (node.Is("NoOp") && !old.functions.empty()) return {{"inlined", ": " + old.functions}};
    return {{"rewritten", " as " + node.op}};
  }
  if (node.device != old.device && !node.Is(kResultOp)) return {{Placement(node)}};
  if (node.kernel.waits && !old.waits) return {{"given a kernel that may park"}};
  return std::nullopt;
}

void ChangeFinder::Compare(const Program& program, Explanation::Pass& pass) {
  std::vector<std::string> reordered;
  for (const auto& node : program.nodes) {
    const auto entry = facts_.extract(node.get());
    if (entry.empty()) {
      const std::string where = node->device != nullptr ? " on " + ShortName(node->device) : "";
      AddChange(pass, "added", Label(node->name, node->op) + where);
      continue;
    }
    const Facts& old = entry.mapped();
    if (!node->absorbed.empty() && !old.fused) {
      std::vector<std::string> parts;
      for (const Absorbed& part : node->absorbed) parts.push_back(Label(part.name, part.op));
      accounted_for_.insert(parts.begin(), parts.end());
      AddChange(pass, "fused", Text(node->name, " = ", absl::StrJoin(parts, " + ")));
    } else if (const std::optional<Finding> finding = Classify(old, *node)) {
      accounted_for_.insert(Label(node->name, node->op));
      AddChange(pass, finding->what, Label(old.name, old.op) + finding->detail);
    } else if (node->after.size() > old.control_edges) {
      const PlanNode& added = *node->after.back().node;
      reordered.push_back(Text(Label(old.name, old.op), " after ", Label(added.name, added.op)));
    }
  }
  // Beside other changes, new control edges only keep the order that there was.
  if (pass.changes.empty() && !reordered.empty()) pass.changes.push_back({"ordered", reordered});
  ReportMissing(program, pass);
  Remember(program);
  pass.nodes_after = program.nodes.size();
}

// Requires: `facts_` has only the nodes that are no longer in the program.
void ChangeFinder::ReportMissing(const Program& program, Explanation::Pass& pass) {
  if (facts_.empty()) return;
  HashMap<const PlanNode*, const PlanNode*> loops;
  for (const auto& node : program.nodes) {
    if (node->body) FindLoopMembers(*node->body, *node, loops);
  }
  std::vector<std::pair<size_t, const PlanNode*>> missing;
  for (const auto& [node, old] : facts_) missing.emplace_back(old.position, node);
  std::ranges::sort(missing);
  for (const auto& [position, node] : missing) {
    const std::string label = Label(facts_[node].name, facts_[node].op);
    if (const auto loop = loops.find(node); loop != loops.end()) {
      AddChange(pass, "moved into the loop " + loop->second->name, label);
    } else if (!accounted_for_.contains(label)) {
      AddChange(pass, "dropped, as nothing needs it now", label);
    }
  }
}

}  // namespace millstream::executor
