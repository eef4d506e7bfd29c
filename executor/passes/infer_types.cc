#include "millstream/executor/inference/rules.h"
#include "millstream/executor/passes/passes.h"

namespace millstream::executor {
namespace {

// Each may need a slot, and a file of a few lines can ask for millions.
constexpr size_t kMaxOutputs = 10'000'000;

absl::Status CheckExists(const Edge& edge) {
  const size_t count = edge.node->output_ports.size();
  if (edge.port >= 0 && std::cmp_less(edge.port, count)) return absl::OkStatus();
  return InvalidArgument(edge.node->Title(), " has ", count, " outputs and so no output ",
                         edge.port, count == 0 ? "; run it as a target instead" : "");
}

// Sets the type and count attributes that are absent, so that graphs written by hand can omit them.
void InferAttributes(PlanNode& node) {
  std::vector<DType> types;
  types.reserve(node.inputs.size());
  for (const Edge& input : node.inputs) {
    types.push_back(input.node->typed ? input.type().dtype : DType::kInvalid);
  }
  inference::InferTypeAttrs(node.def->schema, types, node.attrs);
}

absl::Status SetPorts(PlanNode& node) {
  if (node.Is(kResultOp)) {
    node.input_ports = {node.inputs[0].type()};
    return absl::OkStatus();
  }
  MILLSTREAM_RETURN_IF_ERROR(node.def->status);
  const OpSchema& schema = node.def->schema;
  InferAttributes(node);
  schema.FillDefaults(node.attrs);
  if (node.Is("Const")) {
    MILLSTREAM_ASSIGN_OR_RETURN(Tensor value, node.attrs.Get<Tensor>("value"));
    node.attrs.Set("dtype", value.dtype());
    node.constants = {std::move(value)};
  }
  MILLSTREAM_ASSIGN_OR_RETURN(node.input_ports, OpSchema::Expand(schema.inputs, node.attrs));
  MILLSTREAM_ASSIGN_OR_RETURN(node.output_ports, OpSchema::Expand(schema.outputs, node.attrs));
  if (node.inputs.size() == node.input_ports.size()) return absl::OkStatus();
  return InvalidArgument("it has ", node.inputs.size(), " inputs but takes ",
                         node.input_ports.size());
}

absl::Status Type(PlanNode& node) {
  for (const Edge& input : node.inputs) {
    if (input.node->typed)
      MILLSTREAM_RETURN_IF_ERROR(CheckExists(input));  // Back edges may not be.
  }
  MILLSTREAM_RETURN_IF_ERROR(SetPorts(node));
  node.typed = true;
  return absl::OkStatus();
}

absl::Status CheckInputs(PlanNode& node) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Edge& input = node.inputs[i];
    MILLSTREAM_RETURN_IF_ERROR(CheckExists(input));
    OpSchema::Port& given = input.node->output_ports[input.port];
    const DType wanted = node.input_ports[i].dtype;
    // The feed of an unknown op's output has whichever type its readers want.
    if (given.dtype == DType::kInvalid) given = {wanted, StaysOnHost(wanted), 0};
    if (given.dtype == wanted || node.Is(kResultOp)) continue;
    return InvalidArgument("input ", i, " must be ", wanted, " but ", Quoted(input.node->name),
                           " gives ", given.dtype);
  }
  return absl::OkStatus();
}

absl::Status CheckFed(const Program& program) {
  std::vector<std::string> unfed;
  for (const auto& node : program.nodes) {
    if (node->Is("Placeholder")) unfed.push_back(Quoted(node->name));
  }
  if (unfed.empty()) return absl::OkStatus();
  return InvalidArgument("the step needs a feed for each of the placeholders ", unfed);
}

}  // namespace

absl::Status InferTypes(Program& program) {
  MILLSTREAM_RETURN_IF_ERROR(CheckFed(program));
  size_t outputs = 0;
  for (const auto& node : program.nodes) {
    const absl::Status status = node->typed ? absl::OkStatus() : Type(*node);
    outputs += node->output_ports.size();
    if (outputs > kMaxOutputs) {
      return InvalidArgument("the step's nodes have more outputs than the limit of ", kMaxOutputs);
    }
    if (status.ok()) continue;
    return InContext(node->Is(kResultOp) ? "cannot fetch " + Quoted(node->name) : node->Title(),
                     status);
  }
  for (const auto& node : program.nodes) {  // Now that back edges have types too.
    const absl::Status status = CheckInputs(*node);
    if (!status.ok()) return InContext(node->Title(), status);
  }
  return absl::OkStatus();
}

}  // namespace millstream::executor
