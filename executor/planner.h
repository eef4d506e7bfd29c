#pragma once

#include <map>
#include <memory>

#include "millstream/executor/colocation.h"
#include "millstream/executor/plan.h"

namespace millstream::executor {

// Is shown each program on its way through the passes. The programs of loop bodies and of functions
// begin and end within a pass over the program that uses them.
class PlanWatcher {
 public:
  virtual ~PlanWatcher() = default;

  // `kind` is "step", "function" or "loop".
  virtual void Begin(std::string_view kind, std::string_view name, const Program& program) = 0;
  virtual void Rewritten(const Program& program) = 0;  // Within a pass, before it is pruned.
  virtual void Passed(std::string_view pass, std::string_view purpose, const Program& program) = 0;
  virtual void End(const Program& program, const absl::Status& status) = 0;
};

// Takes a step, and the functions that it calls, through the passes. Not thread-safe.
class Planner final : public FunctionPlanner {
 public:
  Planner(std::shared_ptr<SessionRuntime> runtime, const Graph& graph,
          PlanWatcher* watcher = nullptr)
      : runtime_(std::move(runtime)), graph_(graph), watcher_(watcher) {}

  absl::StatusOr<std::shared_ptr<const executor::Plan>> PlanStep(const StepSpec& spec,
                                                                 Colocation& colocation);

  absl::StatusOr<std::shared_ptr<const Function>> Plan(const FunctionRef& function,
                                                       Device& device) override;

  // Takes one rank's part of a program through the passes that follow the cut.
  absl::StatusOr<std::shared_ptr<const executor::Plan>> PlanPart(Program part, std::string title);

 private:
  class Passes;

  absl::Status Transform(std::string_view kind, std::string_view name, Program& program,
                         bool fetch_on_device = false);
  void Flatten(Passes& passes, Program& program);
  void Arrange(Passes& passes, Program& program);
  void Compile(Passes& passes, Program& program, bool fetch_on_device);
  absl::Status BindKernels(Program& program);
  absl::Status CompileLoop(PlanNode& loop);
  absl::StatusOr<Kernel> MakeKernel(const PlanNode& node, Device& device);

  const std::shared_ptr<SessionRuntime> runtime_;
  const Graph& graph_;
  PlanWatcher* const watcher_;
  std::string step_title_;
  int function_depth_ = 0;
  std::map<std::pair<std::string, Device*>, std::shared_ptr<const Function>> functions_;
};

}  // namespace millstream::executor
