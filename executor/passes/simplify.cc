#include "millstream/core/memory_guard.h"
#include "millstream/executor/passes/passes.h"

namespace millstream::executor {
namespace {

// A result that is larger than this and than its inputs is not worth keeping between steps.
constexpr size_t kLargestGrownConstant = size_t{16} << 20;

// A plan's folded constants may take this much, and a few times what the graph's own take, so that
// all its weights can be cast and transposed.
constexpr size_t kFoldingBudget = size_t{128} << 20;
constexpr size_t kFoldedCopiesOfAConstant = 4;

size_t BytesHeld(const Tensor& value) {
  size_t bytes = value.bytes();
  if (value.dtype() != DType::kString) return bytes;
  for (const std::string& element : value.values<std::string>()) bytes += element.size();
  return bytes;
}

// The node's outputs, or nothing if it fails: the step reports that, if it gets as far.
std::vector<Tensor> Evaluate(const PlanNode& node, Device& cpu, KernelMaker make_kernel) {
  const absl::StatusOr<Kernel> kernel = make_kernel(node, cpu);
  if (!kernel.ok() || kernel->waits || kernel->needs_frame) return {};
  std::vector<Tensor> outputs(node.output_ports.size());
  std::vector<Tensor*> operands;
  size_t room = kLargestGrownConstant;
  for (const Edge& input : node.inputs) {
    operands.push_back(&input.node->constants[input.port]);
    room += BytesHeld(*operands.back());
  }
  for (Tensor& output : outputs) operands.push_back(&output);
  try {
    const memory::Ceiling ceiling(2 * room);  // It is not worth computing either.
    const Call call{.kernel_state = kernel->state.get(),
                    .operands = operands.data(),
                    .input_count = static_cast<uint32_t>(node.inputs.size()),
                    .output_count = static_cast<uint32_t>(outputs.size())};
    if (!kernel->run(call).ok()) return {};
  } catch (...) {
    return {};
  }
  const auto fits = [&](const Tensor& output) { return BytesHeld(output) <= room; };
  return std::ranges::all_of(outputs, fits) ? outputs : std::vector<Tensor>();
}

bool IsFoldable(const PlanNode& node) {
  const auto is_data = [](const OpSchema::Port& port) {
    return port.dtype != DType::kResource && port.dtype != DType::kVariant;
  };
  return node.effect == kPure && node.def != nullptr && node.def->factory &&
         std::ranges::all_of(node.output_ports, is_data) &&
         std::ranges::all_of(node.inputs, &Edge::constant);
}

bool IsBypassable(const PlanNode& node) {
  if (!node.passes_inputs_on()) return false;
  return std::ranges::all_of(node.inputs, [&](const Edge& input) {
    const DType dtype = input.type().dtype;
    // It may be what keeps a lock held until its control inputs have run.
    if (dtype == DType::kVariant) return node.after.empty();
    // Or it may be a request to move the value to an accelerator.
    return node.accelerator == nullptr || node.device == input.node->device || StaysOnHost(dtype) ||
           !node.after.empty();
  });
}

// Whether a node that follows `edge` waits for anything, or could be skipped because of it.
bool Orders(const Edge& edge) {
  const PlanNode& node = *edge.node;
  const bool does_nothing = node.Is("NoOp") || node.Is("Const") || node.Is(kFeedOp);
  return !does_nothing || !node.after.empty();
}

class Simplifier {
 public:
  Simplifier(Program& program, Device& cpu, KernelMaker make_kernel)
      : program_(program), cpu_(cpu), make_kernel_(make_kernel), bypasses_(program.nodes.size()) {}

  void Simplify(PlanNode& node) {
    for (Edge& input : node.inputs) {
      const Bypass& bypass = bypasses_[input.node->index];
      if (bypass.inputs.empty()) continue;
      if (bypass.orders) node.after.push_back(input.node->control());
      input = bypass.inputs[input.port];
    }
    std::erase_if(node.after, [](const Edge& edge) { return !Orders(edge); });

    if (IsBypassable(node)) {
      bypasses_[node.index] = {node.inputs, !node.after.empty() || node.inputs.size() > 1};
      Retire(node, "NoOp");
    } else if (node.Is("Const")) {
      budget_ += kFoldedCopiesOfAConstant * node.constants[0].bytes();
    } else if (budget_ > 0 && IsFoldable(node)) {
      node.constants = Evaluate(node, cpu_, make_kernel_);
      for (const Tensor& value : node.constants) {
        if (value.buffer() != nullptr) budget_ -= std::min(budget_, BytesHeld(value));
      }
      if (!node.constants.empty()) Retire(node, "Const");
    }
  }

 private:
  struct Bypass {
    std::vector<Edge> inputs;
    bool orders = false;  // Whether the node follows more than the one input that a reader wants.
  };

  // The node no longer runs, but what follows it must still follow its inputs.
  void Retire(PlanNode& node, std::string_view op) {
    std::ranges::copy_if(node.inputs, std::back_inserter(node.after), Orders);
    node.inputs.clear();
    node.input_ports.clear();
    program_.Become(node, op);
  }

  Program& program_;
  Device& cpu_;
  KernelMaker make_kernel_;
  std::vector<Bypass> bypasses_;
  size_t budget_ = kFoldingBudget;
};

}  // namespace

void Simplify(Program& program, Device& cpu, KernelMaker make_kernel) {
  Simplifier simplifier(program, cpu, make_kernel);
  for (const auto& node : program.nodes) simplifier.Simplify(*node);
}

}  // namespace millstream::executor
