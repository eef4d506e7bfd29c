#include <map>

#include "millstream/executor/passes/origins.h"
#include "millstream/executor/passes/passes.h"

namespace millstream::executor {
namespace {

// The device of the resource or lock that the node uses, or null if it uses none or that is
// unknown.
Device* DeviceOfResource(const PlanNode& node, const Origins& origins) {
  for (const Edge& input : node.inputs) {
    const DType dtype = input.type().dtype;
    if (IsPlain(dtype)) continue;
    const PlanNode& source = *origins.Of(input).node;
    if (dtype == DType::kResource || source.Is("Barrier") || node.Is("ConsumeMutexLock")) {
      return source.device;
    }
  }
  return nullptr;
}

bool TouchesOnlyHostMemory(const PlanNode& node) {
  return std::ranges::all_of(node.input_ports, &OpSchema::Port::on_host) &&
         std::ranges::all_of(node.output_ports, &OpSchema::Port::on_host);
}

// Leaves the node on its accelerator if that has a kernel for it, and otherwise moves it to `cpu`.
absl::Status KeepOrFallBack(PlanNode& node, Device& cpu, KernelMaker make_kernel) {
  Device& accelerator = *node.device;
  if (node.def == nullptr || !node.def->factory || node.def->any_device) {
    node.accelerator = &accelerator;
    return absl::OkStatus();
  }
  if (TouchesOnlyHostMemory(node)) {
    // Arithmetic on shapes should not cut the accelerator's run in two.
    const auto is_index = [](const OpSchema::Port& port) { return IsPlain(port.dtype); };
    if (node.effect == kPure && std::ranges::all_of(node.output_ports, is_index)) {
      node.accelerator = &accelerator;
    }
    node.device = &cpu;
    return absl::OkStatus();
  }
  absl::Status status = make_kernel(node, accelerator).status();
  if (status.ok()) node.accelerator = &accelerator;
  if (!absl::IsUnimplemented(status)) return status;
  node.device = &cpu;
  return absl::OkStatus();
}

// For each rank that a loop needs, a node that needs it.
struct LoopRanks {
  absl::Status AddNodesOf(const Program& body, const DeviceSet& devices) {
    const auto is_handle = [](const Edge& input) { return input.type().dtype == DType::kResource; };
    for (const auto& node : body.nodes) {
      if (node->body) MILLSTREAM_RETURN_IF_ERROR(AddNodesOf(*node->body, devices));
      const bool only_routes = node->def == nullptr || !node->def->factory ||
                               node->passes_inputs_on() || node->Is("Merge") ||
                               node->Is("Switch") || node->op.starts_with('_');
      if (only_routes || (knows_resources && std::ranges::any_of(node->inputs, is_handle)))
        continue;
      MILLSTREAM_ASSIGN_OR_RETURN(const auto rank, devices.RankNamedBy(node->device_request));
      if (rank) nodes.try_emplace(*rank, node.get());
    }
    return absl::OkStatus();
  }

  bool knows_resources = false;  // If so, the ops that use them go there whatever they ask for.
  std::map<int, const PlanNode*> nodes;
};

// A loop runs on one rank: that of its resources, and of the nodes in it that ask for one.
absl::Status PlaceLoop(PlanNode& loop, const Origins& origins, DeviceSet& devices) {
  LoopRanks ranks;
  for (const Edge& input : loop.inputs) {
    const PlanNode& source = *origins.Of(input).node;
    const bool is_handle = input.type().dtype == DType::kResource || source.Is("Barrier");
    if (!is_handle || source.device == nullptr || !RankInName(*source.device)) continue;
    ranks.knows_resources = true;
    ranks.nodes.try_emplace(devices.RankOf(source.device), &source);
  }
  MILLSTREAM_RETURN_IF_ERROR(ranks.AddNodesOf(*loop.body, devices));
  if (ranks.nodes.size() > 1) {
    const auto& [rank, node] = *ranks.nodes.begin();
    const auto& [other_rank, other_node] = *ranks.nodes.rbegin();
    return Unimplemented("a loop cannot span ranks, but this one uses ", Quoted(node->name),
                         " on rank ", rank, " and ", Quoted(other_node->name), " on rank ",
                         other_rank,
                         ". Put all of it on one rank, or run each iteration as a step");
  }
  loop.device_request = ranks.nodes.empty() ? "" : Text("/task:", ranks.nodes.begin()->first);
  MILLSTREAM_ASSIGN_OR_RETURN(loop.device, devices.Find(loop.device_request));
  return absl::OkStatus();
}

absl::Status PlaceNode(PlanNode& node, const Origins& origins, DeviceSet& devices,
                       KernelMaker make_kernel) {
  if (node.Is(kLoopOp)) return PlaceLoop(node, origins, devices);
  if (node.Is(kBranchOp) || node.Is(kResultOp)) {
    node.device = &devices.first_cpu();
    return absl::OkStatus();
  }
  node.device = DeviceOfResource(node, origins);
  if (node.device == nullptr) {
    MILLSTREAM_ASSIGN_OR_RETURN(node.device, devices.Find(node.device_request));
  }
  if (node.device->is_host()) return absl::OkStatus();
  return KeepOrFallBack(node, devices.first_cpu(), make_kernel);
}

}  // namespace

absl::Status Place(Program& program, DeviceSet& devices, KernelMaker make_kernel) {
  const Origins origins(program);
  for (const auto& node : program.nodes) {
    if (node->Is(kFeedOp)) continue;  // Only a loop knows where a fed handle's resource is.
    const absl::Status status = PlaceNode(*node, origins, devices, make_kernel);
    if (!status.ok()) return InContext(node->Title(), status);
  }
  return absl::OkStatus();
}

}  // namespace millstream::executor
