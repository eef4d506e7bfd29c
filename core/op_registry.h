#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "millstream/core/kernel_binding.h"

namespace millstream {

// What an op does besides computing its outputs. The planner folds only pure ops, and a failed
// step puts back what it took only if none of its ops writes.
enum Effect : uint8_t {
  kPure,    // Its outputs depend on its inputs alone.
  kReads,   // Depends on other state, or finds, creates or locks a resource, but loses nothing.
  kTakes,   // Removes elements from a resource.
  kWrites,  // Changes a resource or the outside world.
};

struct OpDef {
  // Each takes a function for BindKernel() or a KernelFactory.
  template <typename Callable>
  OpDef& Cpu(Callable kernel) {
    factory = ToKernelFactory(std::move(kernel));
    return *this;
  }
  // For a kernel that touches elements only through its Device, or only in `host` inputs.
  template <typename Callable>
  OpDef& AnyDevice(Callable kernel) {
    any_device = true;
    return Cpu(std::move(kernel));
  }

  absl::Status status;  // An error if the schema could not be read.
  OpSchema schema;
  Effect effect = kWrites;
  KernelFactory factory;  // Null for an op that the planner itself replaces.
  bool any_device = false;
  bool replaces_another = false;  // If so, its name says nothing of what it computes.
  bool passes_inputs_on = false;  // Output i is input i, so the planner may bypass the node.
};

// The ops that a session knows. To add your own, copy StandardOps() and define them there:
//   ops.Define(kPure, "Scale(x: float32, factor=2.0) -> y: float32").Cpu(Scale);
class OpRegistry {
 public:
  using Fallback = const OpDef* (*)(std::string_view name);

  OpRegistry() = default;
  // Find() asks `fallback` for the ops that are not defined here.
  explicit OpRegistry(Fallback fallback) : fallback_(fallback) {}

  // See OpSchema for the notation. Replaces an op of the same name. A schema that cannot be read
  // fails the steps that use the op.
  OpDef& Define(Effect effect, std::string_view schema);

  // Null if absent.
  const OpDef* Find(std::string_view name) const;

  // By name.
  const std::map<std::string, OpDef, std::less<>>& all() const { return ops_; }

 private:
  std::map<std::string, OpDef, std::less<>> ops_;
  Fallback fallback_ = nullptr;
};

}  // namespace millstream
