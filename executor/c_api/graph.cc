#include "millstream/core/formats/graph_def.h"
#include "millstream/executor/c_api/objects.h"
#include "millstream/executor/graph_summary.h"

using millstream::Graph;
using millstream::LockGuard;
using millstream::Node;
using millstream::c_api::NodeOf;

struct TF_ImportGraphDefOptions {
  std::string prefix;  // Empty, or ends in a slash.
  std::string default_device;
};

namespace {

TF_Operation* ToOperation(const Node* node) {
  return reinterpret_cast<TF_Operation*>(const_cast<Node*>(node));
}

// Prefixes every name of a node that `node` holds, where that node is part of `imported`.
void AddPrefix(const std::string& prefix, const Graph& imported, Node& node) {
  node.name.insert(0, prefix);
  for (std::string& input : node.inputs) {
    const auto source = millstream::Endpoint::Parse(input);
    if (source.ok() && imported.FindNode(source->node) != nullptr) {
      input.insert(input.starts_with('^') ? 1 : 0, prefix);
    }
  }
  if (auto groups = node.attrs.Get<std::vector<std::string>>("_class"); groups.ok()) {
    for (std::string& group : *groups) group.insert(group.find('@') + 1, prefix);  // "loc:@node"
    node.attrs.Set("_class", *groups);
  }
  if (const auto frame = node.attrs.Get<std::string>("frame_name"); frame.ok()) {
    node.attrs.Set("frame_name", prefix + *frame);
  }
}

absl::StatusOr<Graph> Apply(const TF_ImportGraphDefOptions& options, const Graph& imported) {
  Graph graph;
  for (Node node : imported.nodes()) {
    AddPrefix(options.prefix, imported, node);
    if (node.device.empty()) node.device = options.default_device;
    MILLSTREAM_RETURN_IF_ERROR(graph.Add(std::move(node)));
  }
  for (const millstream::FunctionDef& function : imported.functions()) graph.AddFunction(function);
  return graph;
}

absl::StatusOr<millstream::TensorInfo> Describe(TF_Output output) try {
  const Node& node = NodeOf(output.oper);
  std::vector<millstream::TensorInfo> outputs = DescribeOutputs(node);
  if (output.index < 0 || output.index >= std::ssize(outputs)) {
    return millstream::OutOfRange("node ", node.name, " has no output ", output.index);
  }
  return std::move(outputs[output.index]);
} catch (...) {
  return millstream::CurrentExceptionAsStatus();
}

}  // namespace

TF_Graph* TF_NewGraph() { return new TF_Graph{std::make_shared<millstream::c_api::SharedGraph>()}; }
void TF_DeleteGraph(TF_Graph* graph) { delete graph; }

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions() { return new TF_ImportGraphDefOptions; }
void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options) { delete options; }

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix) {
  options->prefix = prefix;
  if (!options->prefix.empty() && !options->prefix.ends_with('/')) options->prefix += '/';
}

void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options,
                                              const char* device) {
  options->default_device = device;
}

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                            const TF_ImportGraphDefOptions* options, TF_Status* status) {
  status->SetFrom([&]() -> absl::Status {
    MILLSTREAM_ASSIGN_OR_RETURN(Graph imported,
                                millstream::ParseGraph(millstream::c_api::BytesOf(*graph_def)));
    if (options != nullptr && !(options->prefix.empty() && options->default_device.empty())) {
      MILLSTREAM_ASSIGN_OR_RETURN(imported, Apply(*options, imported));
    }
    const LockGuard guard(graph->shared->lock);
    return graph->shared->graph.Extend(std::move(imported));
  });
}

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name) {
  const LockGuard guard(graph->shared->lock);
  return ToOperation(graph->shared->graph.FindNode(name));
}

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position) {
  const LockGuard guard(graph->shared->lock);
  const std::deque<Node>& nodes = graph->shared->graph.nodes();
  return *position < nodes.size() ? ToOperation(&nodes[(*position)++]) : nullptr;
}

const char* TF_OperationName(TF_Operation* operation) { return NodeOf(operation).name.c_str(); }
const char* TF_OperationOpType(TF_Operation* operation) { return NodeOf(operation).op.c_str(); }
const char* TF_OperationDevice(TF_Operation* operation) { return NodeOf(operation).device.c_str(); }

int TF_OperationNumInputs(TF_Operation* operation) {
  return std::ranges::count_if(NodeOf(operation).inputs,
                               [](const std::string& input) { return !input.starts_with('^'); });
}

int TF_OperationNumOutputs(TF_Operation* operation) try {
  return DescribeOutputs(NodeOf(operation)).size();
} catch (const std::bad_alloc&) {
  return -1;
}

TF_DataType TF_OperationOutputType(TF_Output output) {
  return static_cast<TF_DataType>(Describe(output).value_or(millstream::TensorInfo()).dtype);
}

int TF_GraphGetTensorNumDims(TF_Graph* /*graph*/, TF_Output output, TF_Status* status) {
  const absl::StatusOr<millstream::TensorInfo> info = Describe(output);
  status->Set(info.status());
  return info.ok() && info->shape.dims ? static_cast<int>(info->shape.dims->size()) : -1;
}

void TF_GraphGetTensorShape(TF_Graph* /*graph*/, TF_Output output, int64_t* dims, int rank,
                            TF_Status* status) {
  status->SetFrom([&]() -> absl::Status {
    MILLSTREAM_ASSIGN_OR_RETURN(const millstream::TensorInfo info, Describe(output));
    if (rank != (info.shape.dims ? std::ssize(*info.shape.dims) : -1)) {
      return millstream::InvalidArgument("shape ", info.shape, " does not have rank ", rank);
    }
    if (info.shape.dims) std::ranges::copy(*info.shape.dims, dims);
    return absl::OkStatus();
  });
}
