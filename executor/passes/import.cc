#include "millstream/executor/passes/import.h"

#include <climits>

#include "millstream/core/hash_map.h"
#include "millstream/executor/passes/passes.h"

namespace millstream::executor {
namespace {

// Copies nodes by name, each with all that it depends on.
class Importer {
 public:
  Importer(Program& program, const Graph& graph) : program_(program), graph_(graph) {}
  virtual ~Importer() = default;

  // Makes `endpoint` stand for `value` instead of its node's output.
  bool Replace(const Endpoint& endpoint, Edge value) {
    return replaced_.try_emplace({endpoint.node, endpoint.index}, value).second;
  }

  absl::StatusOr<Edge> Resolve(std::string_view text) {
    MILLSTREAM_ASSIGN_OR_RETURN(const Endpoint endpoint, Endpoint::Parse(text));
    if (endpoint.output.empty()) {
      const auto replaced = replaced_.find({endpoint.node, endpoint.index});
      if (replaced != replaced_.end()) return replaced->second;
    }
    const Node* source = Find(endpoint.node);
    if (source == nullptr) return NotFound("there is no node named ", Quoted(endpoint.node));
    PlanNode& node = Copy(*source);
    if (endpoint.output.empty()) return Edge{&node, endpoint.index};
    MILLSTREAM_ASSIGN_OR_RETURN(const int first, FirstPortOf(node, endpoint.output));
    return Edge{&node,
                static_cast<int>(std::min<int64_t>(int64_t{first} + endpoint.index, INT_MAX))};
  }

  PlanNode& Copy(const Node& source) {
    PlanNode*& node = copies_[&source];
    if (node == nullptr) {
      node = &program_.Add(source.name, source.op);
      Describe(source, *node);
      unconnected_.emplace_back(&source, node);
    }
    return *node;
  }

  // Gives the copied nodes their inputs, copying those too.
  absl::Status Connect() {
    while (!unconnected_.empty()) {
      const auto [source, node] = unconnected_.back();
      unconnected_.pop_back();
      for (const std::string& input : source->inputs) {
        const absl::StatusOr<Edge> edge = Resolve(input);
        if (!edge.ok()) return InvalidArgument(node->Title(), ": ", edge.status().message());
        (input.starts_with('^') ? node->after : node->inputs).push_back(*edge);
      }
    }
    return absl::OkStatus();
  }

 private:
  virtual const Node* Find(std::string_view name) const = 0;
  virtual void Describe(const Node& source, PlanNode& node) = 0;

  absl::StatusOr<int> FirstPortOf(const PlanNode& node, std::string_view output) const {
    if (node.def == nullptr) {
      const FunctionDef* function = graph_.FindFunction(node.op);
      if (function == nullptr) return 0;  // CheckOps() reports the op, if it turns out to matter.
      const auto& results = function->results;
      return std::ranges::find(results, output, &FunctionDef::Value::name) - results.begin();
    }
    const OpSchema& schema = node.def->schema;
    const auto named = std::ranges::find(schema.outputs, output, &OpSchema::Argument::name);
    if (named == schema.outputs.begin()) return 0;
    if (named == schema.outputs.end()) return NotFound(node.Title(), " has no output ", output);
    Attrs attrs = node.attrs;
    schema.FillDefaults(attrs);
    MILLSTREAM_ASSIGN_OR_RETURN(const auto before,
                                OpSchema::Expand({schema.outputs.begin(), named}, attrs));
    return before.size();
  }

  Program& program_;
  const Graph& graph_;
  HashMap<std::pair<std::string_view, int>, Edge> replaced_;
  HashMap<const Node*, PlanNode*> copies_;
  std::vector<std::pair<const Node*, PlanNode*>> unconnected_;
};

class GraphImporter final : public Importer {
 public:
  GraphImporter(Program& program, const Graph& graph, Colocation& colocation)
      : Importer(program, graph), graph_(graph), colocation_(colocation) {}

 private:
  const Node* Find(std::string_view name) const override { return graph_.FindNode(name); }

  void Describe(const Node& source, PlanNode& node) override {
    node.attrs = source.attrs;
    node.device_request = colocation_.DeviceRequest(source);
  }

  const Graph& graph_;
  Colocation& colocation_;
};

// `value`, with placeholders replaced by the attributes of the call, or by their defaults.
AttrValue Bind(const AttrValue& value, const FunctionRef& call, const FunctionDef& function) {
  if (const auto* placeholder = std::get_if<AttrPlaceholder>(&value.value())) {
    const AttrValue* bound = call.attrs ? call.attrs->Find(placeholder->name) : nullptr;
    if (bound == nullptr) bound = function.default_attrs.Find(placeholder->name);
    return bound != nullptr ? *bound : value;
  }
  if (const auto* list = std::get_if<AttrValue::List>(&value.value())) {
    AttrValue::List bound;
    for (const AttrValue& element : *list) bound.push_back(Bind(element, call, function));
    return bound;
  }
  const auto* inner = std::get_if<FunctionRef>(&value.value());
  if (inner == nullptr || !inner->attrs) return value;
  auto attrs = std::make_shared<Attrs>();
  for (const auto& [name, attr] : *inner->attrs) attrs->Set(name, Bind(attr, call, function));
  return FunctionRef{inner->name, std::move(attrs)};
}

class BodyImporter final : public Importer {
 public:
  BodyImporter(Program& program, const Graph& graph, const FunctionRef& call,
               const FunctionDef& function, PlanNode& entry)
      : Importer(program, graph), call_(call), function_(function), entry_(entry) {
    for (const Node& node : function.nodes) nodes_.emplace(node.name, &node);
  }

 private:
  const Node* Find(std::string_view name) const override {
    const auto node = nodes_.find(name);
    return node == nodes_.end() ? nullptr : node->second;
  }

  void Describe(const Node& source, PlanNode& node) override {
    node.name = Text(entry_.name, "/", source.name);
    for (const auto& [name, value] : source.attrs)
      node.attrs.Set(name, Bind(value, call_, function_));
    if (const auto frame = node.attrs.Find("frame_name")) {  // Each call has loops of its own.
      node.attrs.Set("frame_name", Text(entry_.name, "/", *frame));
    }
    node.device_request = InheritTask(source.device, entry_.device_request);
    if (source.inputs.empty()) node.after.push_back(entry_.control());
  }

  const FunctionRef& call_;
  const FunctionDef& function_;
  PlanNode& entry_;
  HashMap<std::string_view, const Node*> nodes_;
};

// kInvalid if the node's op is unknown, or its attributes do not say.
absl::StatusOr<DType> OutputType(const Node& node, int index, const OpRegistry& ops) {
  const OpDef* def = ops.Find(node.op);
  if (def == nullptr) return DType::kInvalid;
  Attrs attrs = node.attrs;
  def->schema.FillDefaults(attrs);
  const auto ports = OpSchema::Expand(def->schema.outputs, attrs);
  if (!ports.ok()) return DType::kInvalid;
  if (index >= 0 && std::cmp_less(index, ports->size())) return (*ports)[index].dtype;
  return InvalidArgument("the node has ", ports->size(), " outputs");
}

absl::Status AddFeed(Program& program, const Graph& graph, Importer& importer,
                     const std::string& name) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Endpoint endpoint, Endpoint::Parse(name));
  const Node* source = graph.FindNode(endpoint.node);
  if (source == nullptr) return NotFound("there is no node named ", Quoted(endpoint.node));
  MILLSTREAM_ASSIGN_OR_RETURN(const DType dtype, OutputType(*source, endpoint.index, *program.ops));
  PlanNode& feed = program.AddTyped(name, kFeedOp, {}, {dtype});
  program.feeds.push_back(&feed);
  if (!importer.Replace(endpoint, feed.output())) return InvalidArgument("it is fed twice");
  if (source->op.starts_with("Placeholder")) {
    importer.Replace({.node = endpoint.node, .index = Endpoint::kControl}, feed.control());
    if (const AttrValue* shape = source->attrs.Find("shape")) feed.attrs.Set("shape", *shape);
  }
  return absl::OkStatus();
}

bool HasEffects(const Node& node, const Graph& graph, const OpRegistry& ops) {
  const OpDef* def = ops.Find(node.op);
  return def != nullptr ? def->effect >= kTakes : graph.FindFunction(node.op) != nullptr;
}

absl::Status ImportOutputs(Importer& importer, const FunctionDef& function, Body& body) {
  for (const FunctionDef::Value& result : function.results) {
    MILLSTREAM_ASSIGN_OR_RETURN(body.results.emplace_back(), importer.Resolve(result.source));
  }
  for (const std::string& name : function.control_results) {
    MILLSTREAM_ASSIGN_OR_RETURN(const Edge node, importer.Resolve("^" + name));
    body.effects.push_back(node.node->output(kEffects));
  }
  return importer.Connect();
}

}  // namespace

absl::StatusOr<Program> ImportStep(const Graph& graph, const OpRegistry& ops, const StepSpec& spec,
                                   Colocation& colocation) {
  Program program{.ops = &ops};
  GraphImporter importer(program, graph, colocation);
  for (const std::string& name : spec.feeds) {
    const absl::Status status = AddFeed(program, graph, importer, name);
    if (!status.ok()) return InContext(Text("cannot feed ", Quoted(name)), status);
  }
  for (const std::string& name : spec.fetches) {
    const absl::StatusOr<Edge> value = importer.Resolve(name);
    if (!value.ok()) return InContext(Text("cannot fetch ", Quoted(name)), value.status());
    program.results.push_back(&program.Add(name, kResultOp, {*value}));
  }
  for (const std::string& name : spec.targets) {
    MILLSTREAM_ASSIGN_OR_RETURN(const Endpoint endpoint, Endpoint::Parse(name));
    const absl::StatusOr<Edge> target = importer.Resolve(Text("^", endpoint.node));
    if (!target.ok()) return InContext(Text("cannot run ", Quoted(name)), target.status());
    program.targets.push_back(target->node);
  }
  MILLSTREAM_RETURN_IF_ERROR(importer.Connect());
  return program;
}

absl::StatusOr<Body> ImportBody(Program& program, const Graph& graph, const FunctionRef& call,
                                const std::string& prefix, const std::string& device,
                                Effects effects) {
  const FunctionDef* function = graph.FindFunction(call.name);
  if (function == nullptr) return NotFound("the graph has no function ", Quoted(call.name));
  Body body{.entry = &program.Add(prefix, "NoOp")};
  body.entry->device_request = device;
  BodyImporter importer(program, graph, call, *function, *body.entry);
  for (const FunctionDef::Value& value : function->parameters) {
    PlanNode& parameter =
        program.Add(Text(prefix, "/", value.name), "Identity", {}, {body.entry->control()});
    parameter.attrs.Set("T", Bind(value.type, call, *function));
    parameter.device_request = device;
    importer.Replace({.node = value.name}, parameter.output());
    importer.Replace({.node = value.name, .index = Endpoint::kControl}, parameter.control());
    body.parameters.push_back(&parameter);
  }
  for (const Node& node : function->nodes) {
    if (effects == Effects::kAll && HasEffects(node, graph, *program.ops)) {
      body.effects.push_back(importer.Copy(node).output(kEffects));
    }
  }
  const absl::Status status = ImportOutputs(importer, *function, body);
  if (!status.ok()) return InvalidArgument("function ", call.name, ": ", status.message());
  return body;
}

absl::StatusOr<Program> ImportFunction(const Graph& graph, const OpRegistry& ops,
                                       const FunctionRef& function, const std::string& device) {
  Program program{.ops = &ops};
  MILLSTREAM_ASSIGN_OR_RETURN(
      const Body body, ImportBody(program, graph, function, function.name, device, Effects::kAll));
  for (PlanNode* parameter : body.parameters) {
    MILLSTREAM_ASSIGN_OR_RETURN(const DType dtype, parameter->attrs.Get<DType>("T"));
    program.feeds.push_back(&program.AddTyped(parameter->name, kFeedOp, {}, {dtype}));
    parameter->inputs = {program.feeds.back()->output()};
  }
  for (const Edge& result : body.results) {
    program.results.push_back(&program.Add(result.node->name, kResultOp, {result}));
  }
  for (const Edge& effect : body.effects) program.targets.push_back(effect.node);
  return program;
}

}  // namespace millstream::executor
