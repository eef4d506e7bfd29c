#include "millstream/core/hash_map.h"
#include "millstream/executor/passes/origins.h"
#include "millstream/executor/passes/passes.h"

namespace millstream::executor {

absl::Status CheckLocks(const Program& program) {
  HashMap<Edge, const PlanNode*> consumers;
  for (const auto& node : program.nodes) {
    if (node->Is("ConsumeMutexLock")) consumers.try_emplace(Origin(node->inputs[0]), node.get());
  }
  if (consumers.empty()) return absl::OkStatus();

  const Origins origins(program);
  for (const auto& node : program.nodes) {
    if (node->passes_inputs_on()) continue;
    for (const Edge& input : node->inputs) {
      if (input.type().dtype != DType::kVariant) continue;
      const auto consumer = consumers.find(origins.Of(input));
      if (consumer == consumers.end() || consumer->second == node.get()) continue;
      return InvalidArgument(
          consumer->second->Title(), " must be the only consumer of its lock, but ",
          node->Is(kResultOp) ? "the step fetches it" : node->Title() + " reads it",
          " too. Order other nodes with control edges");
    }
  }
  return absl::OkStatus();
}

}  // namespace millstream::executor
