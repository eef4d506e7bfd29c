#include "millstream/core/hash_map.h"
#include "millstream/executor/passes/import.h"
#include "millstream/executor/passes/passes.h"

namespace millstream::executor {
namespace {

constexpr int kMaxCallDepth = 100;
constexpr size_t kMaxInlinedNodes = 2'000'000;

absl::Status TooManyCalls(const PlanNode& call) {
  return InvalidArgument(call.Title(), ": calls may nest ", kMaxCallDepth, " deep and expand to ",
                         kMaxInlinedNodes, " nodes; recursive functions are not supported");
}

// Each method replaces one node with new ones, and returns what stands for its outputs and effects.
class Inliner {
 public:
  struct Replacement {
    std::vector<Edge> results;
    std::vector<Edge> effects;
  };
  using Method = absl::StatusOr<Replacement> (Inliner::*)();

  Inliner(Program& program, const Graph& graph, PlanNode& node)
      : program_(program), graph_(graph), node_(node) {}

  // Null if nodes of that op are not to be replaced.
  static Method Choose(std::string_view op, const OpRegistry& ops, const Graph& graph) {
    if (op == "PartitionedCall" || op == "StatefulPartitionedCall") return &Inliner::Call;
    if (op == "If" || op == "StatelessIf") return &Inliner::If;
    if (op == "Case" || op == "StatelessCase") return &Inliner::Case;
    if (op == "While" || op == "StatelessWhile") return &Inliner::While;
    const bool names_function = graph.FindFunction(op) != nullptr && ops.Find(op) == nullptr;
    return names_function ? &Inliner::CallByName : nullptr;
  }

 private:
  absl::StatusOr<Replacement> Call() {
    MILLSTREAM_ASSIGN_OR_RETURN(const auto function, node_.attrs.Get<FunctionRef>("f"));
    return Invoke(function, "", node_.inputs, node_.after);
  }

  absl::StatusOr<Replacement> CallByName() {
    return Invoke({node_.op, std::make_shared<Attrs>(node_.attrs)}, "", node_.inputs, node_.after);
  }

  absl::StatusOr<Replacement> If() {
    MILLSTREAM_ASSIGN_OR_RETURN(const auto no, node_.attrs.Get<FunctionRef>("else_branch"));
    MILLSTREAM_ASSIGN_OR_RETURN(const auto yes, node_.attrs.Get<FunctionRef>("then_branch"));
    return OneOf({no, yes}, "_If");
  }

  absl::StatusOr<Replacement> Case() {
    MILLSTREAM_ASSIGN_OR_RETURN(const auto branches,
                                node_.attrs.Get<std::vector<FunctionRef>>("branches"));
    return OneOf(branches, "_Case");
  }

  // The first input chooses a branch, through switches of op `chooser`.
  absl::StatusOr<Replacement> OneOf(const std::vector<FunctionRef>& branches,
                                    std::string_view chooser) {
    if (node_.inputs.empty() || branches.empty()) return InvalidArgument("nothing to choose from");
    std::vector<PlanNode*> switches;
    for (const Edge& input : node_.inputs) {
      switches.push_back(&AddSwitch(chooser, input, node_.inputs[0], branches.size()));
      switches.back()->after = node_.after;
    }
    std::vector<PlanNode*> merges;  // One for each result, and a last one for the effects.
    for (int port = 0; const FunctionRef& function : branches) {
      std::vector<Edge> arguments;
      for (PlanNode* node : std::span(switches).subspan(1)) arguments.push_back(node->output(port));
      const Edge chosen = switches[0]->output(port);
      MILLSTREAM_ASSIGN_OR_RETURN(Replacement branch,
                                  Invoke(function, Text("/", port++), arguments, {chosen}));
      branch.results.push_back(Add("done", "Identity", {chosen}, branch.effects).output());
      while (port == 1 && merges.size() < branch.results.size()) {
        merges.push_back(&Add("merge", "Merge"));
      }
      if (merges.size() != branch.results.size()) {
        return InvalidArgument("the branches return different numbers of results");
      }
      for (size_t i = 0; i < merges.size(); ++i) merges[i]->inputs.push_back(branch.results[i]);
    }
    Replacement replacement{.effects = {merges.back()->control()}};
    merges.pop_back();
    for (PlanNode* merge : merges) replacement.results.push_back(merge->output());
    return replacement;
  }

  absl::StatusOr<Replacement> While() {
    const size_t count = node_.inputs.size();
    MILLSTREAM_ASSIGN_OR_RETURN(const Body condition, Import("cond", count));
    MILLSTREAM_ASSIGN_OR_RETURN(Body body, Import("body", count));
    if (count == 0 || condition.results.size() != 1 || body.results.size() != count) {
      return InvalidArgument(
          "a loop needs variables, one condition, and a result for each variable");
    }
    const Edge proceed = Add("proceed", "Identity", condition.results, condition.effects).output();
    condition.entry->after = {AddEnter(node_.inputs[0])};
    body.entry->after = {AddSwitch("_If", proceed, proceed, 2).output(1)};
    const bool has_effects = !condition.effects.empty() || !body.effects.empty();
    body.effects.push_back(body.entry->control());

    Replacement replacement;
    for (size_t i = 0; i < count; ++i) {
      // Something has to leave a loop for its effects to be waited for: the first variable does.
      const bool carries_effects = i == 0 && has_effects;
      const Edge initial = AddEnter(node_.inputs[i]);
      if (!carries_effects && PassesOn(body.results[i], *body.parameters[i])) {
        condition.parameters[i]->inputs = body.parameters[i]->inputs = {initial};
        replacement.results.push_back(node_.inputs[i]);
        continue;
      }
      const Edge next = Add("next", "NextIteration", {body.results[i]}, body.effects).output();
      const Edge current = Add("merge", "Merge", {initial, next}).output();
      PlanNode& gate = AddSwitch("_If", current, proceed, 2);
      condition.parameters[i]->inputs = {current};
      body.parameters[i]->inputs = {gate.output(1)};
      replacement.results.push_back(Add("exit", "Exit", {gate.output(0)}).output());
      if (carries_effects) replacement.effects = {replacement.results[0]};
    }
    replacement.effects.push_back(node_.inputs[0]);  // Which says what loop this one is in.
    replacement.effects.insert(replacement.effects.end(), node_.after.begin(), node_.after.end());
    return replacement;
  }

  Edge AddEnter(Edge value) {
    PlanNode& enter = Add("enter", "Enter", {value}, node_.after);
    enter.attrs.Set("frame_name", node_.name);
    return enter.output();
  }

  static bool PassesOn(Edge result, const PlanNode& parameter) {
    HashSet<const PlanNode*> seen;  // Cycles have not been ruled out yet.
    while (result.node->Is("Identity") && result.node->inputs.size() == 1 &&
           seen.insert(result.node).second) {
      result = result.node->inputs[0];
    }
    return result.node == &parameter;
  }

  absl::StatusOr<Body> Import(const FunctionRef& function, std::string_view suffix, size_t arity) {
    const bool lowered = node_.op.ends_with("PartitionedCall") ||
                         node_.attrs.Get<bool>("_lower_using_switch_merge").value_or(false);
    const Effects effects = lowered ? Effects::kDeclared : Effects::kAll;
    MILLSTREAM_ASSIGN_OR_RETURN(Body body,
                                ImportBody(program_, graph_, function, Text(node_.name, suffix),
                                           node_.device_request, effects));
    if (body.parameters.size() == arity) return body;
    return InvalidArgument("function ", function.name, " takes ", body.parameters.size(),
                           " arguments but is given ", arity);
  }

  absl::StatusOr<Body> Import(std::string_view attribute, size_t arity) {
    MILLSTREAM_ASSIGN_OR_RETURN(const auto function, node_.attrs.Get<FunctionRef>(attribute));
    return Import(function, Text("/", attribute), arity);
  }

  absl::StatusOr<Replacement> Invoke(const FunctionRef& function, std::string_view suffix,
                                     const std::vector<Edge>& arguments,
                                     const std::vector<Edge>& after) {
    MILLSTREAM_ASSIGN_OR_RETURN(Body body, Import(function, suffix, arguments.size()));
    body.entry->after = after;
    for (size_t i = 0; i < arguments.size(); ++i) {
      body.parameters[i]->inputs = {arguments[i]};
      body.entry->after.push_back(arguments[i]);
    }
    body.effects.push_back(body.entry->control());
    return Replacement{std::move(body.results), std::move(body.effects)};
  }

  PlanNode& AddSwitch(std::string_view op, Edge data, Edge choice, size_t ways) {
    PlanNode& node = Add("switch", op, {data, choice});
    node.attrs.Set("ways", static_cast<int64_t>(ways));
    return node;
  }

  PlanNode& Add(std::string_view role, std::string_view op, std::vector<Edge> inputs = {},
                std::vector<Edge> after = {}) {
    PlanNode& added =
        program_.Add(Text(node_.name, "/", role), op, std::move(inputs), std::move(after));
    added.device_request = node_.device_request;
    return added;
  }

  Program& program_;
  const Graph& graph_;
  PlanNode& node_;
};

// Tells, without making any, roughly how many nodes a call would expand to. A few lines can ask for
// 2^30. Functions that are passed as attributes escape it.
class Forecast {
 public:
  Forecast(const OpRegistry& ops, const Graph& graph) : ops_(ops), graph_(graph) {}

  // More than kMaxInlinedNodes if the calls nest too deep, as recursive ones do.
  size_t OfCall(const std::string& op, const Attrs& attrs, int depth) {
    size_t nodes = OfFunction(op, depth);
    for (const auto& [name, value] : attrs) {
      const auto* list = std::get_if<AttrValue::List>(&value.value());
      for (const AttrValue& item : list != nullptr ? std::span(*list) : std::span(&value, 1)) {
        if (const auto* callee = std::get_if<FunctionRef>(&item.value()))
          nodes += OfFunction(callee->name, depth);
      }
    }
    return nodes;
  }

 private:
  static constexpr size_t kTooMany = kMaxInlinedNodes + 1;

  size_t OfFunction(const std::string& name, int depth) {
    const FunctionDef* function = graph_.FindFunction(name);
    if (function == nullptr) return 0;
    const auto [known, is_new] = sizes_.try_emplace(function, kTooMany);
    if (!is_new || depth == kMaxCallDepth) return known->second;
    size_t nodes =
        2 + function->parameters.size() + function->nodes.size() + function->results.size();
    for (const Node& node : function->nodes) {
      if (Inliner::Choose(node.op, ops_, graph_) != nullptr)
        nodes += OfCall(node.op, node.attrs, depth + 1);
    }
    return sizes_[function] = std::min(nodes, kTooMany);
  }

  const OpRegistry& ops_;
  const Graph& graph_;
  HashMap<const FunctionDef*, size_t> sizes_;
};

absl::Status CheckForecast(const Program& program, const Graph& graph) {
  Forecast forecast(*program.ops, graph);
  size_t nodes = 0;
  for (const auto& node : program.nodes) {
    if (Inliner::Choose(node->op, *program.ops, graph) == nullptr) continue;
    nodes += forecast.OfCall(node->op, node->attrs, /*depth=*/0);
    if (nodes > kMaxInlinedNodes) return TooManyCalls(*node);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status InlineCalls(Program& program, const Graph& graph) {
  if (!graph.functions().empty()) MILLSTREAM_RETURN_IF_ERROR(CheckForecast(program, graph));
  const size_t limit = program.nodes.size() + kMaxInlinedNodes;
  HashMap<Edge, Edge> outputs;
  std::vector<int> depths(program.nodes.size(), 0);
  for (size_t i = 0; i < program.nodes.size(); ++i) {  // It grows, and new nodes may be calls too.
    PlanNode& node = *program.nodes[i];
    Inliner inliner(program, graph, node);
    const Inliner::Method method = Inliner::Choose(node.op, *program.ops, graph);
    if (method == nullptr) continue;
    if (depths[i] == kMaxCallDepth || program.nodes.size() > limit) return TooManyCalls(node);
    const absl::StatusOr<Inliner::Replacement> replacement = (inliner.*method)();
    if (!replacement.ok()) return InContext(node.Title(), replacement.status());

    // Each output gets a node of its own, so that those which nobody reads are pruned. The call
    // stays for control edges, which wait for all of it.
    PlanNode& effects = program.Add(node.name + "/effects", "NoOp", {}, replacement->effects);
    program.Become(node, "NoOp");
    node.inputs.clear();
    node.after = {effects.control()};
    outputs[node.output(kEffects)] = effects.control();
    for (int port = 0; const Edge& result : replacement->results) {
      PlanNode& output = program.Add(node.name, "Identity", {result}, {effects.control()});
      output.device_request = node.device_request;
      outputs[node.output(port++)] = output.output();
      node.after.push_back(output.control());
    }
    depths.resize(program.nodes.size(), depths[i] + 1);
  }
  if (outputs.empty()) return absl::OkStatus();
  for (const auto& node : program.nodes) {
    node->ForEachEdge([&](Edge& edge) {
      if (const auto output = outputs.find(edge); output != outputs.end()) edge = output->second;
    });
  }
  return absl::OkStatus();
}

}  // namespace millstream::executor
