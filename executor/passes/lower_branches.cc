// All the Switch nodes on one condition share a branch node. Each output of a Switch becomes an
// Identity of its data that follows one output of the branch, and so is skipped unless that is the
// chosen one. A skipped node leaves its outputs without a value, which is what Merge looks for.
#include "millstream/core/hash_map.h"
#include "millstream/executor/passes/passes.h"
#include "millstream/ops/control_flow_ops.h"

namespace millstream::executor {
namespace {

class BranchLowerer {
 public:
  explicit BranchLowerer(Program& program) : program_(program) {}

  void Lower(PlanNode& node) {
    node.ForEachEdge([&](Edge& edge) {
      if (const auto output = outputs_.find(edge); output != outputs_.end()) edge = output->second;
    });
    if (node.Is("Switch") || node.Is("_If") || node.Is("_Case")) LowerSwitch(node);
    if (node.Is("Merge")) LowerMerge(node);
  }

 private:
  void LowerSwitch(PlanNode& node) {
    const Edge data = node.inputs[0];
    const DType dtype = data.type().dtype;
    PlanNode& branch = BranchFor(node);
    // A variant goes through the Switch after all. That way it has one reader, which can update a
    // list in place or be the last to hold a lock.
    const bool routed = dtype == DType::kVariant;
    for (int port = 0; std::cmp_less(port, node.output_ports.size()); ++port) {
      PlanNode& output = AddLike(node, "Identity", {routed ? node.output(port) : data}, {dtype});
      output.after = {node.control(), branch.output(port)};
      outputs_[node.output(port)] = output.output();
    }
    if (routed) return;
    node.after.insert(node.after.end(), node.inputs.begin(), node.inputs.end());
    program_.Become(node, "NoOp");
    node.inputs.clear();
    node.input_ports.clear();
  }

  PlanNode& BranchFor(const PlanNode& node) {
    const Edge choice = node.inputs[1];
    const size_t ways = node.output_ports.size();
    PlanNode*& branch = branches_[{choice, node.def, ways}];
    if (branch == nullptr) {
      branch = &program_.AddTyped(node.name, kBranchOp, {choice}, std::vector(ways, DType::kBool),
                                  ops::BranchKernel(node.op));
      branch->attrs.Set("chooser", node.op);  // Another rank makes the kernel again from this.
    }
    return *branch;
  }

  void LowerMerge(PlanNode& node) {
    if (node.inputs.size() == 1) {  // What is left of a loop's Merge.
      PlanNode& index = program_.AddTyped(node.name, "Const", {}, {DType::kInt32});
      index.constants = {Tensor::Scalar<int32_t>(0)};
      index.after = {node.control()};
      outputs_[node.output(1)] = index.output();
      program_.Become(node, "Identity");
      node.output_ports.resize(1);
      return;
    }
    for (Edge& input : node.inputs) {  // Each input needs a slot that is empty unless it is live.
      PlanNode& offer = AddLike(node, kOfferOp, {input}, {input.type().dtype});
      offer.kernel = IdentityKernel();
      input = offer.output();
    }
  }

  PlanNode& AddLike(const PlanNode& node, std::string_view op, std::vector<Edge> inputs,
                    const std::vector<DType>& outputs) {
    PlanNode& added = program_.AddTyped(node.name, op, std::move(inputs), outputs);
    added.device_request = node.device_request;
    return added;
  }

  Program& program_;
  HashMap<Edge, Edge> outputs_;
  HashMap<std::tuple<Edge, const OpDef*, size_t>, PlanNode*> branches_;
};

}  // namespace

void LowerBranches(Program& program) {
  BranchLowerer lowerer(program);
  const size_t count = program.nodes.size();
  for (size_t i = 0; i < count; ++i) lowerer.Lower(*program.nodes[i]);
}

}  // namespace millstream::executor
