// Finds, while a graph is built, the faults that would otherwise wait for its first step.
#pragma once

#include "millstream/core/op_registry.h"
#include "millstream/resources/heartbeat_worker.h"
#include "millstream/resources/resource_manager.h"

namespace millstream::builder {

// `given`, with each value as the kind that the op takes: a dtype for its name, a shape for a list
// of extents, a float for an integer. INVALID_ARGUMENT for an unknown name or a wrong kind.
absl::StatusOr<Attrs> ReadAttrs(const OpSchema& schema, const Attrs& given);

// Makes a node's kernel and throws it away. Only the kernel knows what dtypes and values it takes.
class KernelCheck final : Runtime, FunctionPlanner {
 public:
  KernelCheck();

  absl::Status Check(const OpDef& op, const Node& node);

 private:
  ResourceManager& resources() override { return resources_; }
  HeartbeatWorker& heartbeat() override { return heartbeat_; }
  absl::StatusOr<Device*> FindDevice(std::string_view /*request*/) override { return cpu_.get(); }
  absl::StatusOr<std::shared_ptr<const Function>> Plan(const FunctionRef& function,
                                                       Device& device) override;

  const std::shared_ptr<Device> cpu_;
  ResourceManager resources_{cpu_};
  HeartbeatWorker heartbeat_{{}};
  bool wants_function_ = false;
};

}  // namespace millstream::builder
