#include "millstream/executor/graph_summary.h"

#include <charconv>

#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>

#include "millstream/core/hash_map.h"
#include "millstream/ops/standard_ops.h"

namespace millstream {
namespace {

constexpr int kMostCpuDevicesInferred = 256;

PartialShape StatedShape(const Node& node, size_t output) {
  if (node.op == "Const") {
    const absl::StatusOr<Tensor> value = node.attrs.Get<Tensor>("value");
    if (value.ok()) return PartialShape::Of(value->shape());
  } else if (node.op.starts_with("Placeholder") || node.op.starts_with("Variable")) {
    const absl::StatusOr<PartialShape> shape = node.attrs.Get<PartialShape>("shape");
    if (shape.ok() && shape->dims) return *shape;
  }
  const auto shapes = node.attrs.Get<std::vector<PartialShape>>("_output_shapes");
  return shapes.ok() && output < shapes->size() ? (*shapes)[output] : PartialShape();
}

// 3 for "/device:CPU:2" or "/cpu:2".
int CpuDevicesFor(const std::string& device) {
  constexpr std::string_view kType = "cpu:";
  const size_t at = absl::AsciiStrToLower(device).find(kType);
  int index = 0;
  if (at != std::string::npos) {
    std::from_chars(&device[at + kType.size()], device.data() + device.size(), index);
  }
  return index < kMostCpuDevicesInferred ? index + 1 : 1;
}

// Also those in functions.
void ForEachNode(const Graph& graph, absl::FunctionRef<void(const Node&)> visit) {
  for (const Node& node : graph.nodes()) visit(node);
  for (const FunctionDef& function : graph.functions()) {
    for (const Node& node : function.nodes) visit(node);
  }
}

bool NamesResource(const Node& node) {
  const OpDef* op = StandardOps().Find(node.op);
  return DeclaresVariable(node) ||
         (op != nullptr && std::ranges::any_of(op->schema.attributes, [](const auto& attribute) {
            return attribute.name == "shared_name";
          }));
}

}  // namespace

std::vector<TensorInfo> DescribeOutputs(const Node& node) {
  const OpDef* op = StandardOps().Find(node.op);
  if (op == nullptr) return {};
  Attrs attrs = node.attrs;
  op->schema.FillDefaults(attrs);
  const auto ports = OpSchema::Expand(op->schema.outputs, attrs);
  std::vector<TensorInfo> outputs(ports.ok() ? ports->size() : 1);
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = {.name = i == 0 ? node.name : Text(node.name, ":", i),
                  .dtype = ports.ok() ? (*ports)[i].dtype : DType::kInvalid,
                  .shape = StatedShape(node, i)};
  }
  return outputs;
}

int CountCpuDevices(const Graph& graph) {
  int count = 1;
  ForEachNode(graph, [&](const Node& node) {
    count = std::max(count, CpuDevicesFor(node.device));
    const AttrValue* list = node.attrs.Find("devices");
    if (list == nullptr) return;
    using Names = std::vector<std::string>;
    for (const std::string& device : list->As<Names>().value_or(Names())) {
      count = std::max(count, CpuDevicesFor(device));
    }
  });
  return count;
}

GraphSummary GraphSummary::Of(const Graph& graph) {
  GraphSummary summary;
  HashSet<std::string_view> read;
  for (const Node& node : graph.nodes()) {
    for (const std::string& input : node.inputs) {
      if (const auto source = Endpoint::Parse(input); source.ok()) read.insert(source->node);
    }
  }
  for (const Node& node : graph.nodes()) {
    if (NamesResource(node)) summary.resources.push_back(&node);
    if (node.op.starts_with("Placeholder")) {
      summary.placeholders.push_back(&node);
    } else if (!read.contains(node.name)) {
      summary.unread.push_back(&node);
    }
  }
  ForEachNode(graph, [&](const Node& node) {
    if (StandardOps().Find(node.op) == nullptr && graph.FindFunction(node.op) == nullptr) {
      summary.unknown_ops.insert(node.op);
    }
  });
  return summary;
}

}  // namespace millstream
