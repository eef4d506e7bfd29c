#include "millstream/ops/standard_ops.h"

#include <mutex>

#include "millstream/ops/families.h"

namespace millstream {
namespace {

OpRegistry RegisterAll() {
  OpRegistry registry;

  // Graph structure.
  ops::RegisterGraphOps(registry);
  ops::RegisterControlFlowOps(registry);

  // Containers of elements.
  ops::RegisterBarrierOps(registry);
  ops::RegisterQueueOps(registry);
  ops::RegisterStagingOps(registry);
  ops::RegisterTensorArrayOps(registry);
  ops::RegisterTensorListOps(registry);

  // Other resources.
  ops::RegisterMutexOps(registry);
  ops::RegisterVariableOps(registry);
  ops::RegisterCheckpointOps(registry);
  ops::RegisterHeartbeatOps(registry);
  ops::RegisterDatasetOps(registry);
  ops::RegisterIteratorOps(registry);
  ops::RegisterRemoteCallOp(registry);

  // Arrays and arithmetic.
  ops::RegisterElementwiseOps(registry);
  ops::RegisterCastOps(registry);
  ops::RegisterSelectOps(registry);
  ops::RegisterComplexOps(registry);
  ops::RegisterReductionOps(registry);
  ops::RegisterAxisOps(registry);
  ops::RegisterBiasOps(registry);
  ops::RegisterSoftmaxOps(registry);
  ops::RegisterUpdateOps(registry);
  ops::RegisterShapeOps(registry);
  ops::RegisterJoinOps(registry);
  ops::RegisterSliceOps(registry);
  ops::RegisterPadOps(registry);
  ops::RegisterRearrangeOps(registry);
  ops::RegisterFillOps(registry);
  ops::RegisterRandomOps(registry);
  ops::RegisterGatherOps(registry);
  ops::RegisterSelectionOps(registry);
  ops::RegisterSparseOps(registry);
  ops::RegisterTextOps(registry);
  ops::RegisterResizeOps(registry);
  ops::RegisterSuppressionOps(registry);
  ops::RegisterSignalOps(registry);

  // Neural networks.
  ops::RegisterProductOps(registry);
  ops::RegisterConvolutionOps(registry);
  ops::RegisterPoolingOps(registry);
  ops::RegisterBatchNormOps(registry);
  ops::RegisterEinsumOps(registry);
  ops::RegisterBandOps(registry);

  return registry;
}

}  // namespace

const OpRegistry& StandardOps() {
  // Unlike a static's initialiser, this starts again in a child that was forked in mid-call.
  static std::once_flag once;
  static const OpRegistry* registry = nullptr;  // Outlives every session.
  std::call_once(once, [] { registry = new OpRegistry(RegisterAll()); });
  return *registry;
}

}  // namespace millstream
