// Graphs, and looking up their operations, edges, types and shapes.
#include "millstream/core/formats/graph_def.h"
#include "millstream/executor/c_api/objects.h"
#include "millstream/ops/standard_ops.h"

namespace millstream::c_api {

SharedGraph::SharedGraph() : facts_(graph, StandardOpsOnDemand()) {}

TF_Operation* SharedGraph::Find(std::string_view name) {
  const Node* node = graph.FindNode(name);
  if (node == nullptr) return nullptr;
  return &operations_.try_emplace(node, TF_Operation{*node, *this}).first->second;
}

GraphFacts& SharedGraph::facts() {
  for (const TensorInfo& info : std::exchange(stated, {})) {
    const Endpoint tensor = Endpoint::Parse(info.name).value_or(Endpoint());
    const Node* node = graph.FindNode(tensor.node);
    if (node != nullptr) facts_.Refine(*node, tensor.index, info.shape).IgnoreError();
  }
  return facts_;
}

absl::StatusOr<std::string> NameOf(TF_Output output) {
  if (output.oper == nullptr) {
    return InvalidArgument("an operation is null; TF_GraphOperationByName gives null for a name ",
                           "that the graph lacks, and takes the name without \":0\"");
  }
  const std::string& node = output.oper->node.name;
  return output.index == Endpoint::kControl ? "^" + node : Text(node, ":", output.index);
}

PartialShape ToPartialShape(const int64_t* dims, int rank) {
  return rank < 0 ? PartialShape() : PartialShape{std::vector(dims, dims + rank)};
}

namespace {

absl::StatusOr<TensorSpecs> OutputsOf(TF_Operation* operation) try {
  MILLSTREAM_RETURN_IF_ERROR(NameOf({operation, 0}).status());
  const LockGuard guard(operation->owner.lock);
  const std::vector<TensorFacts>& outputs = operation->owner.facts().Of(operation->node).outputs;
  return TensorSpecs(outputs.begin(), outputs.end());
} catch (...) {
  return CurrentExceptionAsStatus();
}

absl::StatusOr<TensorSpec> Describe(TF_Output output) {
  MILLSTREAM_ASSIGN_OR_RETURN(TensorSpecs outputs, OutputsOf(output.oper));
  if (output.index >= 0 && output.index < std::ssize(outputs)) return outputs[output.index];
  return OutOfRange("node ", output.oper->node.name, " has no output ", output.index);
}

// A node's control inputs, or its others. The operation is null for one that the graph lacks.
std::vector<TF_Output> InputsOf(TF_Operation& operation, bool control) {
  const LockGuard guard(operation.owner.lock);
  std::vector<TF_Output> inputs;
  for (const std::string& text : operation.node.inputs) {
    const Endpoint input = Endpoint::Parse(text).value_or(Endpoint());
    if (text.starts_with('^') != control) continue;
    inputs.push_back({operation.owner.Find(input.node), input.index});
  }
  return inputs;
}

std::vector<TF_Input> ConsumersOf(TF_Output output) {
  SharedGraph& owner = output.oper->owner;
  const LockGuard guard(owner.lock);
  std::vector<TF_Input> consumers;
  for (const Node& node : owner.graph.nodes()) {
    for (int position = 0; const std::string& text : node.inputs) {
      if (text.starts_with('^')) continue;
      const Endpoint input = Endpoint::Parse(text).value_or(Endpoint());
      if (input.node == output.oper->node.name && input.index == output.index) {
        consumers.push_back({owner.Find(node.name), position});
      }
      ++position;
    }
  }
  return consumers;
}

}  // namespace
}  // namespace millstream::c_api

namespace c_api = millstream::c_api;
using millstream::LockGuard;
using millstream::TensorSpec;

TF_Graph* TF_NewGraph() { return new TF_Graph{std::make_shared<c_api::SharedGraph>()}; }
void TF_DeleteGraph(TF_Graph* graph) { delete graph; }

void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status) {
  status->SetFrom([&]() -> absl::Status {
    if (graph_def->data != nullptr) return millstream::InvalidArgument("the buffer must be empty");
    const LockGuard guard(graph->shared->lock);
    MILLSTREAM_ASSIGN_OR_RETURN(const std::string bytes, SerializeGraph(graph->shared->graph));
    c_api::Fill(*graph_def, bytes);
    return absl::OkStatus();
  });
}

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name) {
  const LockGuard guard(graph->shared->lock);
  return graph->shared->Find(name);
}

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position) {
  const LockGuard guard(graph->shared->lock);
  const std::deque<millstream::Node>& nodes = graph->shared->graph.nodes();
  return *position < nodes.size() ? graph->shared->Find(nodes[(*position)++].name) : nullptr;
}

const char* TF_OperationName(TF_Operation* operation) { return operation->node.name.c_str(); }
const char* TF_OperationOpType(TF_Operation* operation) { return operation->node.op.c_str(); }
const char* TF_OperationDevice(TF_Operation* operation) { return operation->node.device.c_str(); }

int TF_OperationNumInputs(TF_Operation* operation) {
  return c_api::InputsOf(*operation, /*control=*/false).size();
}

int TF_OperationNumControlInputs(TF_Operation* operation) {
  return c_api::InputsOf(*operation, /*control=*/true).size();
}

TF_Output TF_OperationInput(TF_Input input) {
  const std::vector<TF_Output> inputs = c_api::InputsOf(*input.oper, /*control=*/false);
  const bool exists = input.index >= 0 && input.index < std::ssize(inputs);
  return exists ? inputs[input.index] : TF_Output{nullptr, -1};
}

int TF_OperationGetControlInputs(TF_Operation* operation, TF_Operation** inputs, int room) {
  int count = 0;
  for (const TF_Output& input : c_api::InputsOf(*operation, /*control=*/true)) {
    if (count < room) inputs[count++] = input.oper;
  }
  return count;
}

int TF_OperationOutputNumConsumers(TF_Output output) { return c_api::ConsumersOf(output).size(); }

int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int room) {
  const std::vector<TF_Input> all = c_api::ConsumersOf(output);
  return std::copy_n(all.begin(), std::clamp<int>(room, 0, all.size()), consumers) - consumers;
}

int TF_OperationNumOutputs(TF_Operation* operation) {
  const auto outputs = c_api::OutputsOf(operation);
  return outputs.ok() ? static_cast<int>(outputs->size()) : -1;
}

TF_DataType TF_OperationOutputType(TF_Output output) {
  return static_cast<TF_DataType>(c_api::Describe(output).value_or(TensorSpec()).dtype);
}

TF_DataType TF_OperationInputType(TF_Input input) {
  return TF_OperationOutputType(TF_OperationInput(input));
}

int TF_GraphGetTensorNumDims(TF_Graph* /*graph*/, TF_Output output, TF_Status* status) {
  const absl::StatusOr<TensorSpec> spec = c_api::Describe(output);
  status->Set(spec.status());
  return spec.ok() && spec->shape.dims ? static_cast<int>(spec->shape.dims->size()) : -1;
}

void TF_GraphGetTensorShape(TF_Graph* /*graph*/, TF_Output output, int64_t* dims, int rank,
                            TF_Status* status) {
  status->SetFrom([&]() -> absl::Status {
    MILLSTREAM_ASSIGN_OR_RETURN(const TensorSpec spec, c_api::Describe(output));
    if (rank != (spec.shape.dims ? std::ssize(*spec.shape.dims) : -1)) {
      return millstream::InvalidArgument("shape ", spec.shape, " does not have rank ", rank);
    }
    if (spec.shape.dims) std::ranges::copy(*spec.shape.dims, dims);
    return absl::OkStatus();
  });
}

void TF_GraphSetTensorShape(TF_Graph* /*graph*/, TF_Output output, const int64_t* dims, int rank,
                            TF_Status* status) {
  status->SetFrom([&]() -> absl::Status {
    MILLSTREAM_RETURN_IF_ERROR(c_api::Describe(output).status());
    c_api::SharedGraph& owner = output.oper->owner;
    const LockGuard guard(owner.lock);
    return owner.facts().Refine(output.oper->node, output.index, c_api::ToPartialShape(dims, rank));
  });
}
