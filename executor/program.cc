#include "millstream/executor/program.h"

#include "millstream/core/memory_guard.h"
#include "millstream/executor/device_set.h"
#include "millstream/ops/graph_ops.h"

namespace millstream::executor {

std::string ShortName(const Device* device) {
  constexpr std::string_view kMark = "device:";
  if (device == nullptr) return "";
  const std::string local = device->name().substr(device->name().rfind(kMark) + kMark.size());
  const std::optional<int> rank = RankInName(*device);
  return rank ? Text("rank ", *rank, " ", local) : local;
}

std::string PlanNode::Title() const {
  return Text("node ", Quoted(name), " (op ", op, device == nullptr ? "" : ", ", ShortName(device),
              ")");
}

PlanNode& Program::Add(std::string name, std::string_view op, std::vector<Edge> inputs,
                       std::vector<Edge> after) {
  memory::Require(sizeof(PlanNode) + name.size());
  PlanNode& node = *nodes.emplace_back(std::make_unique<PlanNode>());
  node.name = std::move(name);
  node.inputs = std::move(inputs);
  node.after = std::move(after);
  node.index = nodes.size() - 1;
  Become(node, op);
  return node;
}

PlanNode& Program::AddTyped(std::string name, std::string_view op, std::vector<Edge> inputs,
                            const std::vector<DType>& outputs, Kernel kernel) {
  PlanNode& node = Add(std::move(name), op, std::move(inputs));
  const auto port = [](DType dtype) { return OpSchema::Port{dtype, StaysOnHost(dtype), 0}; };
  for (const Edge& input : node.inputs) node.input_ports.push_back(port(input.type().dtype));
  for (const DType dtype : outputs) node.output_ports.push_back(port(dtype));
  node.typed = true;
  node.kernel = std::move(kernel);
  return node;
}

void Program::Become(PlanNode& node, std::string_view op) const {
  node.def = ops->Find(op);
  // Fusion and accelerators go by name, and must not mistake a custom op for the one it replaces.
  node.op = node.def != nullptr && node.def->replaces_another ? Text("custom ", op) : op;
  node.effect = node.def != nullptr ? node.def->effect : kReads;
  node.attrs = {};
  node.typed = false;
}

Edge Origin(Edge edge) {
  while (edge.node->passes_inputs_on() && std::cmp_less(edge.port, edge.node->inputs.size()) &&
         edge.port >= 0) {
    edge = edge.node->inputs[edge.port];
  }
  return edge;
}

Kernel IdentityKernel() { return {ops::PassInputsOn}; }

}  // namespace millstream::executor
