// The writing half of graph_def.h. It is here because completing a graph takes the standard ops.
#include <map>

#include "millstream/core/formats/file.h"
#include "millstream/core/formats/graph_export.h"
#include "millstream/executor/inference/facts.h"
#include "millstream/ops/standard_ops.h"

namespace millstream {
namespace {

// In a function's body TensorFlow reads only "node:output:0", never "node" or "node:0".
void NameOutput(std::string& input, GraphFacts& facts, const OpRegistry& ops) {
  const absl::StatusOr<Endpoint> endpoint = Endpoint::Parse(input);
  if (!endpoint.ok() || !endpoint->output.empty() || endpoint->index < 0) return;
  const Node* source = facts.Find(endpoint->node);
  const OpDef* op = source != nullptr ? ops.Find(source->op) : nullptr;
  if (op == nullptr) return;
  const std::vector<int>& arguments = facts.Of(*source).output_arguments;
  if (endpoint->index >= std::ssize(arguments)) return;
  const int argument = arguments[endpoint->index];
  const auto first = std::ranges::find(arguments, argument) - arguments.begin();
  input = Text(source->name, ":", op->schema.outputs[argument].name, ":", endpoint->index - first);
}

Node Completed(const Node& source, GraphFacts& facts) {
  Node node{source.name, source.op, source.inputs, facts.Of(source).attrs, source.device};
  if (!node.device.empty() && node.device[0] != '/') node.device.insert(0, "/");
  return node;
}

FunctionDef Completed(const FunctionDef& source, const Graph& graph, const OpRegistry& ops) {
  GraphFacts facts(graph, ops, source);
  FunctionDef function = source;
  for (size_t i = 0; i < source.nodes.size(); ++i) {
    function.nodes[i] = Completed(source.nodes[i], facts);
    for (std::string& input : function.nodes[i].inputs) NameOutput(input, facts, ops);
  }
  for (FunctionDef::Value& result : function.results) NameOutput(result.source, facts, ops);
  return function;
}

// Millstream lets a variable's handle leave its type to the ops that use it. TensorFlow does not.
void TypeVariables(std::vector<Node>& nodes) {
  std::map<std::string_view, Node*> untyped;
  for (Node& node : nodes) {
    if (node.op == "VarHandleOp" && node.attrs.Find("dtype") == nullptr) untyped[node.name] = &node;
  }
  for (const Node& user : nodes) {
    const AttrValue* dtype = user.attrs.Find("dtype");
    if (untyped.empty() || dtype == nullptr || user.inputs.empty()) continue;
    const auto handle = untyped.find(Endpoint::Parse(user.inputs[0]).value_or(Endpoint()).node);
    if (handle != untyped.end() && user.op != "PlaceholderWithDefault") {
      handle->second->attrs.Set("dtype", *dtype);
    }
  }
}

absl::Status Write(const std::string& path, std::string_view bytes) {
  MILLSTREAM_ASSIGN_OR_RETURN(formats::File file, formats::File::Create(path));
  MILLSTREAM_RETURN_IF_ERROR(file.Write(bytes));
  return file.Flush();
}

}  // namespace

absl::StatusOr<std::string> SerializeGraph(const Graph& graph, GraphFormat format,
                                           const OpRegistry* ops) try {
  const OpRegistry& known = ops != nullptr ? *ops : StandardOps();
  GraphFacts facts(graph, known);
  std::vector<Node> nodes;
  for (const Node& node : graph.nodes()) nodes.push_back(Completed(node, facts));
  TypeVariables(nodes);
  Graph complete;
  for (Node& node : nodes) MILLSTREAM_RETURN_IF_ERROR(complete.Add(std::move(node)));
  for (const FunctionDef& function : graph.functions()) {
    complete.AddFunction(Completed(function, graph, known));
  }
  return formats::ExportGraph(complete, format);
} catch (...) {
  return CurrentExceptionAsStatus();
}

absl::Status SaveGraph(const Graph& graph, const std::string& path, const OpRegistry* ops) {
  const bool is_text = path.ends_with("txt") || path.ends_with(".txtpb");
  MILLSTREAM_ASSIGN_OR_RETURN(
      const std::string bytes,
      SerializeGraph(graph, is_text ? GraphFormat::kText : GraphFormat::kBinary, ops));
  return Write(path, bytes);
}

}  // namespace millstream
