#include "millstream/executor/inference/facts.h"

#include <absl/cleanup/cleanup.h>

#include "millstream/core/hash_map.h"
#include "millstream/core/op_registry.h"
#include "millstream/executor/inference/rules.h"

namespace millstream {
namespace inference {
namespace {

constexpr size_t kMostOutputs = 100'000;

const Rules& AllRules() {
  static const Rules& rules = *[] {
    auto* all = new Rules;
    AddArrayRules(*all);
    AddMathRules(*all);
    AddStateRules(*all);
    return all;
  }();
  return rules;
}

absl::Status CheckInputs(const OpSchema& schema, const Attrs& attrs,
                         std::span<const TensorFacts> inputs) {
  const size_t singles = std::ranges::count(schema.inputs, false, &OpSchema::Argument::is_list);
  const bool has_lists = singles < schema.inputs.size();
  if (inputs.size() < singles || (inputs.size() > singles && !has_lists)) {
    return InvalidArgument("it takes ", has_lists ? "at least " : "", singles,
                           " inputs but is given ", inputs.size(), ": ", schema.text);
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const auto ports, OpSchema::Expand(schema.inputs, attrs));
  if (ports.size() != inputs.size()) {
    return InvalidArgument("it takes ", ports.size(), " inputs but is given ", inputs.size());
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    if (inputs[i].dtype == ports[i].dtype || inputs[i].dtype == DType::kInvalid) continue;
    return InvalidArgument("input ", i, " (", schema.inputs[ports[i].argument].name, ") must be ",
                           ports[i].dtype, " but is ", inputs[i].dtype);
  }
  return absl::OkStatus();
}

// Keeps every number in the range that rules rely on.
void Normalize(PartialShape& shape) {
  if (!shape.dims) return;
  for (int64_t& extent : *shape.dims) {
    if (extent < 0 || extent > kLargestNumber) extent = kUnknown;
  }
}

// Fills in as much of `node` as it can, also on failure.
absl::Status Infer(const OpDef& op, std::span<const TensorFacts> inputs, NodeFacts& node) {
  MILLSTREAM_RETURN_IF_ERROR(op.status);
  const OpSchema& schema = op.schema;
  std::vector<DType> types;
  for (const TensorFacts& input : inputs) types.push_back(input.dtype);
  InferTypeAttrs(schema, types, node.attrs);
  if (!op.replaces_another) AddRequiredAttrs(schema, inputs, node.attrs);
  Attrs attrs = node.attrs;
  schema.FillDefaults(attrs);

  const auto ports = OpSchema::Expand(schema.outputs, attrs);
  if (ports.ok() && ports->size() > kMostOutputs) {
    return InvalidArgument("it has ", ports->size(), " outputs; the limit is ", kMostOutputs);
  }
  for (const OpSchema::Port& port : ports.value_or(std::vector<OpSchema::Port>())) {
    node.outputs.push_back({{port.dtype}});
    node.output_arguments.push_back(port.argument);
  }
  MILLSTREAM_RETURN_IF_ERROR(CheckInputs(schema, attrs, inputs));
  MILLSTREAM_RETURN_IF_ERROR(ports.status());
  if (op.replaces_another) return absl::OkStatus();

  if (!node.outputs.empty() && !IsPlain(node.outputs[0].dtype)) {
    node.outputs[0].contents = DeclaredContents(schema, attrs);
    if (MakesDataset(schema)) node.outputs[0].shape = PartialShape::Of({});
  }
  const Rule rule = AllRules().Find(schema.name);
  absl::Status status = rule != nullptr ? rule({attrs, inputs, node.outputs}) : absl::OkStatus();
  for (TensorFacts& output : node.outputs) Normalize(output.shape);
  return status;
}

}  // namespace
}  // namespace inference

std::string ToString(const TensorSpec& spec) { return Text(spec.dtype, spec.shape); }

absl::StatusOr<std::vector<TensorFacts>> InferNode(const OpDef& op, Attrs& attrs,
                                                   std::span<const TensorFacts> inputs) {
  NodeFacts node{.attrs = std::move(attrs)};
  const absl::Status status = inference::Infer(op, inputs, node);
  attrs = std::move(node.attrs);
  MILLSTREAM_RETURN_IF_ERROR(status);
  return std::move(node.outputs);
}

class GraphFacts::State {
 public:
  State(const Graph& graph, const OpRegistry& ops, const FunctionDef* body)
      : graph_(graph), ops_(ops), body_(body) {
    if (body == nullptr) return;
    for (const Node& node : body->nodes) body_nodes_.emplace(node.name, &node);
  }

  const Node* Find(std::string_view name) const {
    if (body_ == nullptr) return graph_.FindNode(name);
    const auto node = body_nodes_.find(name);
    return node == body_nodes_.end() ? nullptr : node->second;
  }

  // Without recursion, since graphs can be very deep. A node on a cycle finds its own entry empty.
  const NodeFacts& Of(const Node& wanted) {
    std::vector<std::pair<const Node*, size_t>> path;  // Each with the next input to visit.
    const auto reach = [&](const Node* node) {
      if (node == nullptr || facts_.contains(node)) return;
      path.emplace_back(node, 0);
      facts_[node];
    };
    const absl::Cleanup forget_unfinished = [&] {  // After a failed allocation.
      for (const auto& [node, next] : path) facts_.erase(node);
    };
    reach(&wanted);
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next == node->inputs.size()) {
        facts_[node] = Work(*node);
        path.pop_back();
        continue;
      }
      const absl::StatusOr<Endpoint> input = Endpoint::Parse(node->inputs[next++]);
      const bool is_data = input.ok() && input->index != Endpoint::kControl;
      if (is_data) reach(Find(input->node));
    }
    return facts_[&wanted];
  }

  absl::Status Refine(const Node& node, int output, PartialShape shape) {
    const std::vector<TensorFacts>& outputs = Of(node).outputs;
    if (output < 0 || std::cmp_greater_equal(output, outputs.size())) {
      return InvalidArgument(Quoted(node.name), " has no output ", output);
    }
    inference::Normalize(shape);
    MILLSTREAM_ASSIGN_OR_RETURN(shape, inference::Unify(outputs[output].shape, shape));
    if (shape == outputs[output].shape) return absl::OkStatus();
    refined_[{&node, output}] = std::move(shape);
    facts_.clear();
    return absl::OkStatus();
  }

 private:
  NodeFacts Work(const Node& node) const {
    std::vector<TensorFacts> inputs;
    for (const std::string& input : node.inputs) {
      if (!input.starts_with('^')) inputs.push_back(Input(input));
    }
    NodeFacts facts{.attrs = node.attrs};
    if (const OpDef* op = ops_.Find(node.op)) {
      facts.status = inference::Infer(*op, inputs, facts);
    } else if (const FunctionDef* function = graph_.FindFunction(node.op)) {
      for (const FunctionDef::Value& result : function->results) {
        facts.output_arguments.push_back(std::ssize(facts.outputs));
        facts.outputs.push_back({{TypeOf(result, node.attrs)}});
      }
    } else {
      facts.status = NotFound("there is no op named ", Quoted(node.op));
    }
    AddDeclaredShapes(node, facts);
    return facts;
  }

  void AddDeclaredShapes(const Node& node, NodeFacts& facts) const {
    std::vector<PartialShape> declared;
    if (const AttrValue* shapes = node.attrs.Find("_output_shapes")) {
      declared = shapes->As<std::vector<PartialShape>>().value_or(declared);
    }
    if (absl::IsNotFound(facts.status)) facts.outputs.resize(declared.size());
    declared.resize(facts.outputs.size());
    for (int i = 0; i < std::ssize(declared); ++i) {
      PartialShape& shape = facts.outputs[i].shape;
      inference::Normalize(declared[i]);
      shape = inference::Unify(shape, declared[i]).value_or(shape);
      const auto refined = refined_.find({&node, i});
      if (refined != refined_.end())
        shape = inference::Unify(shape, refined->second).value_or(shape);
    }
  }

  static DType TypeOf(const FunctionDef::Value& value, const Attrs& call) {
    const auto* placeholder = std::get_if<AttrPlaceholder>(&value.type.value());
    return (placeholder != nullptr ? call.Get<DType>(placeholder->name) : value.type.As<DType>())
        .value_or(DType::kInvalid);
  }

  TensorFacts Input(std::string_view text) const {
    const absl::StatusOr<Endpoint> input = Endpoint::Parse(text);
    if (!input.ok()) return {};
    if (body_ != nullptr && input->output.empty()) {
      const auto& parameters = body_->parameters;
      const auto parameter = std::ranges::find(parameters, input->node, &FunctionDef::Value::name);
      if (parameter != parameters.end()) return {{TypeOf(*parameter, {})}};
    }
    const Node* source = Find(input->node);
    if (source == nullptr) return {};
    const NodeFacts& facts = facts_.at(source);
    size_t index = input->index;
    if (const OpDef* op = ops_.Find(source->op); !input->output.empty()) {
      if (op == nullptr) return {};
      const auto& arguments = op->schema.outputs;
      const auto argument = std::ranges::find(arguments, input->output, &OpSchema::Argument::name);
      index += std::ranges::find(facts.output_arguments, argument - arguments.begin()) -
               facts.output_arguments.begin();
    }
    return index < facts.outputs.size() ? facts.outputs[index] : TensorFacts();
  }

  const Graph& graph_;
  const OpRegistry& ops_;
  const FunctionDef* const body_;
  HashMap<std::string_view, const Node*> body_nodes_;
  HashMap<const Node*, NodeFacts> facts_;
  HashMap<std::pair<const Node*, int>, PartialShape> refined_;
};

GraphFacts::GraphFacts(const Graph& graph, const OpRegistry& ops)
    : state_(std::make_unique<State>(graph, ops, nullptr)) {}
GraphFacts::GraphFacts(const Graph& graph, const OpRegistry& ops, const FunctionDef& body)
    : state_(std::make_unique<State>(graph, ops, &body)) {}
GraphFacts::~GraphFacts() = default;

const NodeFacts& GraphFacts::Of(const Node& node) { return state_->Of(node); }
const Node* GraphFacts::Find(std::string_view name) const { return state_->Find(name); }

absl::Status GraphFacts::Refine(const Node& node, int output, const PartialShape& shape) {
  return state_->Refine(node, output, shape);
}

}  // namespace millstream
