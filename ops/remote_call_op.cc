#include "millstream/ops/dataset_binding.h"
#include "millstream/ops/families.h"

namespace millstream::ops {
namespace {

std::string_view TaskOf(const Device& device) {
  return std::string_view(device.name()).substr(0, device.name().rfind('/'));
}

// The function, planned for each device that the target may name. Python passes the target as an
// argument, and then those are the CPUs of every rank; a rank's first stands in for any other.
class Targets {
 public:
  static absl::StatusOr<Targets> FromNode(const KernelSetup& setup) {
    Targets targets;
    const Tensor* target = setup.constant_inputs[0];
    if (target != nullptr && target->rank() == 0) {
      MILLSTREAM_ASSIGN_OR_RETURN(Device * device,
                                  setup.runtime.FindDevice(target->scalar<std::string>()));
      MILLSTREAM_RETURN_IF_ERROR(targets.Add(setup, *device));
      return targets;
    }
    // A device that does not exist is an error, or one that has been found before.
    for (int task = 0, index = 0;;) {
      Device* cpu =
          setup.runtime.FindDevice(Text("/task:", task, "/cpu:", index)).value_or(nullptr);
      if (cpu != nullptr && std::ranges::count(targets.plans_, cpu, &Plan::device) == 0) {
        MILLSTREAM_RETURN_IF_ERROR(targets.Add(setup, *cpu));
        ++index;
      } else if (std::exchange(index, 0) > 0) {
        ++task;
      } else {
        return targets;
      }
    }
  }

  const Function& On(const Device* device) const {
    auto plan = std::ranges::find(plans_, device, &Plan::device);
    if (plan != plans_.end()) return *plan->function;
    plan = std::ranges::find_if(
        plans_, [&](const Plan& one) { return TaskOf(*one.device) == TaskOf(*device); });
    return *(plan != plans_.end() ? *plan : plans_[0]).function;
  }

 private:
  struct Plan {
    const Device* device;
    std::shared_ptr<const Function> function;
  };

  absl::Status Add(const KernelSetup& setup, Device& device) {
    MILLSTREAM_ASSIGN_OR_RETURN(const auto name, setup.attrs.Get<FunctionRef>("f"));
    MILLSTREAM_ASSIGN_OR_RETURN(const auto arguments, setup.attrs.Get<std::vector<DType>>("Tin"));
    MILLSTREAM_ASSIGN_OR_RETURN(const auto results, setup.attrs.Get<std::vector<DType>>("Tout"));
    MILLSTREAM_ASSIGN_OR_RETURN(auto function, setup.functions.Plan(name, device));
    plans_.push_back({&device, function});
    return Closure{function}.Check(arguments, results);
  }

  std::vector<Plan> plans_;
};

absl::Status RemoteCall(std::string_view target, Tuple arguments, const Targets& targets,
                        Runtime& runtime, const Wait& wait, Done<Tuple> done) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Device* device, runtime.FindDevice(target));
  targets.On(device).Call(std::move(arguments), wait, std::move(done));
  return absl::OkStatus();
}

}  // namespace

void RegisterRemoteCallOp(OpRegistry& ops) {
  ops.Define(kWrites, "RemoteCall(target: string, args: Tin..., f) -> output: Tout...")
      .Cpu(RemoteCall);
}

}  // namespace millstream::ops
