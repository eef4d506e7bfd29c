#include "millstream/ops/standard_ops.h"

#include <array>

#include "millstream/core/fork.h"
#include "millstream/ops/families.h"

namespace millstream {
namespace {

// Searched in this order, so what most graphs use comes first.
constexpr auto kFamilies = std::to_array<void (*)(OpRegistry&)>({
    // Graph structure and variables.
    ops::RegisterGraphOps,
    ops::RegisterControlFlowOps,
    ops::RegisterVariableOps,

    // Arrays and arithmetic.
    ops::RegisterElementwiseOps,
    ops::RegisterCastOps,
    ops::RegisterSelectOps,
    ops::RegisterReductionOps,
    ops::RegisterAxisOps,
    ops::RegisterBiasOps,
    ops::RegisterSoftmaxOps,
    ops::RegisterUpdateOps,
    ops::RegisterShapeOps,
    ops::RegisterJoinOps,
    ops::RegisterSliceOps,
    ops::RegisterPadOps,
    ops::RegisterRearrangeOps,
    ops::RegisterFillOps,
    ops::RegisterRandomOps,
    ops::RegisterGatherOps,

    // Neural networks.
    ops::RegisterProductOps,
    ops::RegisterConvolutionOps,
    ops::RegisterPoolingOps,
    ops::RegisterBatchNormOps,
    ops::RegisterEinsumOps,
    ops::RegisterBandOps,

    // Containers of elements.
    ops::RegisterBarrierOps,
    ops::RegisterQueueOps,
    ops::RegisterStagingOps,
    ops::RegisterTensorArrayOps,
    ops::RegisterTensorListOps,

    // Other resources.
    ops::RegisterMutexOps,
    ops::RegisterCheckpointOps,
    ops::RegisterHeartbeatOps,
    ops::RegisterDatasetOps,
    ops::RegisterIteratorOps,
    ops::RegisterRemoteCallOp,

    // Special kinds of data.
    ops::RegisterComplexOps,
    ops::RegisterSelectionOps,
    ops::RegisterSparseOps,
    ops::RegisterTextOps,
    ops::RegisterResizeOps,
    ops::RegisterSuppressionOps,
    ops::RegisterSignalOps,
});

// Every plan asks for names such as "_Feed", and most of those have no definition.
constexpr size_t kFamiliesWithPlannersOps = 2;

constinit Lock registry_lock;
[[maybe_unused]] const bool kSurvivesFork = forking::HoldAcrossFork<registry_lock>();

// Outlives every session, and no longer changes once it has all the families.
OpRegistry& registry = *new OpRegistry;
constinit size_t families_defined ABSL_GUARDED_BY(registry_lock) = 0;

bool DefineNextFamily() ABSL_EXCLUSIVE_LOCKS_REQUIRED(registry_lock) {
  if (families_defined == kFamilies.size()) return false;
  kFamilies[families_defined](registry);
  ++families_defined;
  return true;
}

const OpDef* FindOrDefine(std::string_view name) {
  const LockGuard guard(registry_lock);
  const OpDef* op = registry.Find(name);
  const size_t families = name.starts_with('_') ? kFamiliesWithPlannersOps : kFamilies.size();
  while (op == nullptr && families_defined < families && DefineNextFamily())
    op = registry.Find(name);
  return op;
}

const OpRegistry& on_demand = *new OpRegistry(FindOrDefine);

}  // namespace

const OpRegistry& StandardOps() {
  const LockGuard guard(registry_lock);
  while (DefineNextFamily()) {
  }
  return registry;
}

const OpRegistry& StandardOpsOnDemand() { return on_demand; }

}  // namespace millstream
