#include "millstream/bench/schedulers/topology.h"
#include "millstream/executor/session.h"
#include "millstream/ops/standard_ops.h"

namespace millstream::bench {
namespace {

// The op is a custom one and not pure, so the planner can neither fuse nor merge any of its nodes.
Runner Prepare(const Topology& topology, int turns) {
  auto ops = std::make_shared<OpRegistry>(StandardOps());
  ops->Define(kReads, "Work(a: float32, b: float32) -> y: float32").Cpu([turns](float a, float b) {
    return Work(a, b, turns);
  });
  Graph graph;
  graph.Add({"v0", "Placeholder", {}, {{"dtype", DType::kFloat}}}).IgnoreError();
  for (int value = 0; const auto& [a, b] : topology.inputs) {
    graph.Add({Text("v", ++value), "Work", {Text("v", a), Text("v", b)}}).IgnoreError();
  }
  const std::shared_ptr session = Session::Create(std::move(graph), {.ops = ops}).value();
  const PreparedStep step =
      session->Prepare({.feeds = {"v0"}, .fetches = {Text("v", topology.inputs.size())}}).value();
  return [session, step](float input) {
    const Tensor feed = Tensor::Scalar(input);
    Tensor result;
    step.RunInto({&feed, 1}, {&result, 1}).IgnoreError();  // Without a result, scalar() throws.
    return result.scalar<float>();
  };
}

}  // namespace

Setting MillstreamSetting() { return {"defaults", Prepare}; }

}  // namespace millstream::bench
