#include "millstream/executor/passes/passes.h"
#include "millstream/ops/nn/fused_layer.h"
#include "millstream/ops/standard_ops.h"

namespace millstream::executor {
namespace {

using ops::LayerStep;

bool HasChannelsLast(const PlanNode& node) {
  return node.attrs.Find("data_format") == nullptr ||
         node.attrs.Get<std::string>("data_format").value_or("") == "NHWC";
}

bool IsCandidate(const PlanNode& node) {
  return node.def != nullptr && node.effect == kPure && !node.inputs.empty() &&
         node.device != nullptr && node.device->is_host() && node.accelerator == nullptr &&
         node.input_ports[0].dtype == DType::kFloat && HasChannelsLast(node);
}

bool StartsLayer(const PlanNode& node) {
  return (node.Is("MatMul") || node.op.starts_with("BatchMatMul") || node.Is("Conv2D") ||
          node.Is("DepthwiseConv2dNative")) &&
         IsCandidate(node);
}

// False if the host program has defined its own op under this name.
bool IsStandard(const PlanNode& node) {
  const OpDef* standard = StandardOpsOnDemand().Find(node.op);
  return standard != nullptr && standard->factory.target_type() == node.def->factory.target_type();
}

// Inactive unless `node` is a MaxPool whose windows lie side by side from the image's corner.
ops::Epilogue::Pooling PoolingOf(const PlanNode& node) {
  using List = std::vector<int64_t>;
  if (!node.Is("MaxPool")) return {};
  const List window = node.attrs.Get<List>("ksize").value_or(List());
  if (window.size() != 4 || window[3] != 1 ||
      window != node.attrs.Get<List>("strides").value_or(List())) {
    return {};
  }
  const std::string padding = node.attrs.Get<std::string>("padding").value_or("");
  const bool pads_only_after = padding == "SAME" && std::max(window[1], window[2]) <= 2;
  if (padding != "VALID" && !pads_only_after) return {};
  return {window[1], window[2], pads_only_after};
}

class LayerFuser {
 public:
  LayerFuser(Program& program, KernelMaker make_kernel)
      : make_kernel_(make_kernel), facts_(program.nodes.size()) {
    for (const auto& node : program.nodes) {
      node->ForEachEdge([&](const Edge& edge) { ++facts_[edge.node->index].uses; });
      for (const Edge& input : node->inputs) {
        if (input.port == 0) facts_[input.node->index].reader = node.get();
      }
      facts_[node->index].is_parameter =
          node->Is("ReadVariableOp") || !node->constants.empty() ||
          (node->effect == kPure && !node->inputs.empty() &&
           std::ranges::all_of(node->inputs, [&](const Edge& edge) { return IsParameter(edge); }));
    }
    for (const PlanNode* target : program.targets) ++facts_[target->index].uses;
    for (const auto& node : program.nodes) {
      for (const Edge& input : node->inputs)
        facts_[input.node->index].has_more_outputs |= input.port > 0;
    }
  }

  // The layer's last node becomes the whole layer, and the others are left without readers.
  void Fuse(PlanNode& head) {
    std::vector<LayerStep> steps;
    std::vector<Edge> inputs = head.inputs;
    std::vector<Edge> after = head.after;
    std::vector<Absorbed> absorbed = {{head.name, head.op}};
    PlanNode* last = &head;
    while (std::optional<LayerStep> step = NextStep(*last, steps)) {
      if (step->role == LayerStep::kMaxPool && !head.Is("Conv2D")) break;
      last = facts_[last->index].reader;
      for (size_t i = 0; i < last->inputs.size(); ++i) {
        if (i != step->chained_input) inputs.push_back(last->inputs[i]);
      }
      after.insert(after.end(), last->after.begin(), last->after.end());
      absorbed.push_back({last->name, last->op});
      steps.push_back(*std::move(step));
    }
    if (steps.empty()) return;
    auto linear = ops::LinearKernel::Of(make_kernel_(head, *head.device).value_or(Kernel()));
    if (!linear) return;

    last->name = head.name;  // The steps name themselves in their errors.
    last->op = head.op;
    last->def = nullptr;
    last->input_ports.assign(inputs.size(), head.input_ports[0]);
    last->output_ports.resize(1);
    last->inputs = std::move(inputs);
    last->after = std::move(after);
    last->absorbed = std::move(absorbed);
    last->kernel = ops::FuseLayer(std::move(linear), std::move(steps));
  }

 private:
  struct Facts {
    int uses = 0;                   // Of any output, by data or control edges or as a target.
    PlanNode* reader = nullptr;     // One of the first output's.
    bool has_more_outputs = false;  // Whether another output is read.
    bool is_parameter = false;      // Whether it is computed from constants and variables alone.
  };

  bool IsParameter(const Edge& edge) const { return facts_[edge.node->index].is_parameter; }

  // Whether adding or multiplying by `operand` is likely to go channel by channel. A layer would
  // gain nothing from another branch's activations, and would have to wait for them.
  bool LooksPerChannel(const Edge& operand) const {
    const Tensor* value = operand.constant();
    if (value == nullptr) return IsParameter(operand);
    return value->rank() > 0 && value->size() == value->dim(value->rank() - 1);
  }

  // What `node` can be in a layer that ends with `steps`.
  std::optional<LayerStep::Role> RoleOf(const PlanNode& node, uint32_t chained,
                                        const std::vector<LayerStep>& steps) const {
    const auto can_follow = [&](LayerStep::Role latest) {
      return steps.empty() || steps.back().role <= latest;
    };
    if (PoolingOf(node).active() && can_follow(LayerStep::kRelu6)) return LayerStep::kMaxPool;
    if (node.Is("Relu") && can_follow(LayerStep::kShift)) return LayerStep::kRelu;
    if (node.Is("Relu6") && can_follow(LayerStep::kShift)) return LayerStep::kRelu6;
    if (node.op.starts_with("FusedBatchNorm") && chained == 0 && can_follow(LayerStep::kBias) &&
        !node.attrs.Get<bool>("is_training").value_or(true)) {
      return LayerStep::kBatchNorm;
    }
    const bool per_channel = node.inputs.size() == 2 && LooksPerChannel(node.inputs[1 - chained]);
    if (node.Is("Mul") && per_channel && can_follow(LayerStep::kBias)) return LayerStep::kScale;
    if (node.Is("BiasAdd") ? chained == 0 : (node.Is("Add") || node.Is("AddV2")) && per_channel) {
      if (steps.empty()) return LayerStep::kBias;
      if (can_follow(LayerStep::kScale)) return LayerStep::kShift;
    }
    return std::nullopt;
  }

  std::optional<LayerStep> NextStep(PlanNode& last, const std::vector<LayerStep>& steps) const {
    const PlanNode* node = facts_[last.index].reader;
    if (facts_[last.index].uses != 1 || node == nullptr || !IsCandidate(*node) ||
        node->device != last.device || facts_[node->index].has_more_outputs || !IsStandard(*node)) {
      return std::nullopt;
    }
    const auto chained = static_cast<uint32_t>(std::ranges::find(node->inputs, last.output()) -
                                               node->inputs.begin());
    const std::optional<LayerStep::Role> role = RoleOf(*node, chained, steps);
    if (!role) return std::nullopt;
    absl::StatusOr<Kernel> kernel = make_kernel_(*node, *node->device);
    if (!kernel.ok() || kernel->needs_frame) return std::nullopt;
    const bool norms = *role == LayerStep::kBatchNorm;
    return LayerStep{.role = *role,
                     .broadcasts = !norms && !node->Is("BiasAdd"),
                     .epsilon = norms ? *node->attrs.Get<float>("epsilon") : 0,
                     .pooling = PoolingOf(*node),
                     .title = node->Title(),
                     .kernel = *std::move(kernel),
                     .input_count = static_cast<uint32_t>(node->inputs.size()),
                     .output_count = static_cast<uint32_t>(node->output_ports.size()),
                     .chained_input = chained};
  }

  KernelMaker make_kernel_;
  std::vector<Facts> facts_;
};

}  // namespace

void FuseLayers(Program& program, KernelMaker make_kernel) {
  std::vector<PlanNode*> heads;
  for (const auto& node : program.nodes) {
    if (StartsLayer(*node)) heads.push_back(node.get());
  }
  if (heads.empty()) return;
  LayerFuser fuser(program, make_kernel);
  for (PlanNode* head : heads) fuser.Fuse(*head);
}

}  // namespace millstream::executor
