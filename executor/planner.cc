#include "millstream/executor/planner.h"

#include "millstream/core/hash_map.h"
#include "millstream/executor/cluster/site.h"
#include "millstream/executor/loop.h"
#include "millstream/executor/passes/passes.h"

namespace millstream::executor {
namespace {

constexpr int kMaxFunctionDepth = 32;

// A loop hands its variables over one by one, so none may be given another's old value directly.
void SeparateVariables(Program& body) {
  const std::span variables = std::span(body.feeds).first(body.loop_variables);
  const HashSet<const PlanNode*> are_variables(variables.begin(), variables.end());
  for (size_t i = 0; i < variables.size(); ++i) {
    Edge& next = body.results[i]->inputs[0];
    if (next.node == variables[i] || !are_variables.contains(next.node)) continue;
    next = body.AddTyped(next.node->name, "_Copy", {next}, {next.type().dtype}, IdentityKernel())
               .output();
  }
}

std::string CallTitle(std::string_view function) {
  return "a call of function " + Quoted(function);
}

std::string TitleOf(const StepSpec& spec) {
  const auto some = [](const std::vector<std::string>& names) {
    return Text(Quoted(names[0]), names.size() > 1 ? ", " + Quoted(names[1]) : "",
                names.size() > 2 ? ", ..." : "");
  };
  if (spec.fetches.empty()) {
    return spec.targets.empty() ? "an empty step" : "a step to run " + some(spec.targets);
  }
  return Text("a step to fetch ", some(spec.fetches),
              spec.targets.empty() ? "" : " and run " + some(spec.targets));
}

}  // namespace

// Takes one program through passes, until one fails.
class Planner::Passes {
 public:
  Passes(Program& program, PlanWatcher* watcher) : program_(program), watcher_(watcher) {}

  // `pass()` returns a status or nothing. `purpose` is what `millstream explain` says of it.
  template <typename Pass>
  void Run(std::string_view name, std::string_view purpose, Pass pass) {
    if (!status_.ok()) return;
    status_ = StatusOf(pass);
    if (status_.ok() && watcher_ != nullptr) watcher_->Passed(name, purpose, program_);
  }

  // The same for a pass that changes edges, and so leaves nodes unread or out of order.
  template <typename Pass>
  void Rewrite(std::string_view name, std::string_view purpose, Pass pass,
               bool always_resizes = false) {
    Run(name, purpose, [&] {
      const size_t size = program_.nodes.size();
      MILLSTREAM_RETURN_IF_ERROR(StatusOf(pass));
      if (watcher_ != nullptr) watcher_->Rewritten(program_);
      return always_resizes && program_.nodes.size() == size ? absl::OkStatus() : Prune(program_);
    });
  }

  // The same for one that has changed no edge unless it has changed the number of nodes. Most have
  // nothing to do, and pruning a large program costs more than they do.
  template <typename Pass>
  void Splice(std::string_view name, std::string_view purpose, Pass pass) {
    Rewrite(name, purpose, pass, /*always_resizes=*/true);
  }

  const absl::Status& status() const { return status_; }

 private:
  template <typename Pass>
  static absl::Status StatusOf(Pass& pass) {
    if constexpr (std::is_void_v<decltype(pass())>) {
      pass();
      return absl::OkStatus();
    } else {
      return pass();
    }
  }

  Program& program_;
  PlanWatcher* const watcher_;
  absl::Status status_;
};

absl::StatusOr<std::shared_ptr<const Plan>> Planner::PlanStep(const StepSpec& spec,
                                                              Colocation& colocation) {
  MILLSTREAM_ASSIGN_OR_RETURN(Program program,
                              ImportStep(graph_, runtime_->ops(), spec, colocation));
  step_title_ = TitleOf(spec);
  MILLSTREAM_RETURN_IF_ERROR(Transform("step", "", program, spec.fetch_on_device));
  return std::make_shared<executor::Plan>(runtime_, std::move(program), step_title_,
                                          /*is_function=*/false);
}

absl::StatusOr<std::shared_ptr<const Function>> Planner::Plan(const FunctionRef& function,
                                                              Device& device) {
  std::string key = function.name;
  for (const auto& [name, value] : function.attrs ? *function.attrs : Attrs())
    key += Text(" ", name, "=", value);
  std::shared_ptr<const Function>& planned = functions_[{key, &device}];
  if (planned) return planned;
  if (function_depth_ == kMaxFunctionDepth) {
    return InvalidArgument("functions may nest ", kMaxFunctionDepth, " deep, and may not recurse");
  }
  MILLSTREAM_ASSIGN_OR_RETURN(Program program,
                              ImportFunction(graph_, runtime_->ops(), function, device.name()));
  ++function_depth_;
  const absl::Status status = Transform("function", function.name, program);
  --function_depth_;
  MILLSTREAM_RETURN_IF_ERROR(status);
  planned = std::make_shared<executor::Plan>(runtime_, std::move(program), CallTitle(function.name),
                                             /*is_function=*/true);
  return planned;
}

absl::StatusOr<std::shared_ptr<const Plan>> Planner::PlanPart(Program part, std::string title) {
  MILLSTREAM_RETURN_IF_ERROR(
      Place(part, runtime_->devices(), std::bind_front(&Planner::MakeKernel, this)));
  Passes passes(part, nullptr);
  Compile(passes, part, /*fetch_on_device=*/false);
  MILLSTREAM_RETURN_IF_ERROR(passes.status());
  return std::make_shared<executor::Plan>(runtime_, std::move(part), std::move(title),
                                          /*is_function=*/true);
}

absl::Status Planner::Transform(std::string_view kind, std::string_view name, Program& program,
                                bool fetch_on_device) {
  if (watcher_ != nullptr) watcher_->Begin(kind, name, program);
  Passes passes(program, watcher_);
  if (kind != "loop") Flatten(passes, program);  // A body was flattened with what is around it.
  Arrange(passes, program);
  if (const cluster::Site* site = runtime_->site(); site != nullptr && kind != "loop") {
    passes.Rewrite(
        "Cut at ranks", "Each rank is sent its part, and one node here runs them all.", [&] {
          return site->Distribute(program, graph_, runtime_->devices(),
                                  kind == "step" ? step_title_ : CallTitle(name), kind != "step");
        });
  }
  Compile(passes, program, fetch_on_device);
  if (watcher_ != nullptr) watcher_->End(program, passes.status());
  return passes.status();
}

// From what a file says to a typed program with no calls, references or cycles.
void Planner::Flatten(Passes& passes, Program& program) {
  passes.Rewrite("Inline calls",
                 "A call, If, Case or While becomes a copy of its functions' nodes.",
                 [&] { return InlineCalls(program, graph_); });
  passes.Run("Check ops", "Each op that is needed must be known.",
             [&] { return CheckOps(program, graph_); });
  passes.Splice("Lower references",
                "A TensorFlow 1 variable becomes a resource, with explicit reads and updates.",
                [&] { return LowerReferences(program); });
  passes.Run("Infer types", "Each input must have the type that its op takes.",
             [&] { return InferTypes(program); });
  passes.Splice("Extract loops", "A cycle becomes one node, whose body is planned on its own.",
                [&] { return ExtractLoops(program); });
}

// From there to the nodes that must run, each on its device.
void Planner::Arrange(Passes& passes, Program& program) {
  DeviceSet& devices = runtime_->devices();
  const auto make_kernel = std::bind_front(&Planner::MakeKernel, this);
  passes.Splice("Lower branches",
                "The Switch nodes on one condition share a branch node, which skips a whole side.",
                [&] { LowerBranches(program); });
  passes.Run("Place", "A node goes where its resource is, or else where it asks to.",
             [&] { return Place(program, devices, make_kernel); });
  passes.Rewrite("Simplify",
                 "What depends on constants alone is computed now, and identities are bypassed.",
                 [&] { Simplify(program, devices.first_cpu(), make_kernel); });
  passes.Run("Check locks", "Only the node that releases a lock may read it.",
             [&] { return CheckLocks(program); });
  passes.Rewrite("Extend sections",
                 "A mutex stays held for the variable reads that trail its critical section.",
                 [&] { ExtendSections(program); });
}

// From there to kernels.
void Planner::Compile(Passes& passes, Program& program, bool fetch_on_device) {
  DeviceSet& devices = runtime_->devices();
  const auto make_kernel = std::bind_front(&Planner::MakeKernel, this);
  passes.Rewrite("Fuse layers",
                 "A product or convolution also does the bias, norm, rectifier and pool after it.",
                 [&] { FuseLayers(program, make_kernel); });
  passes.Splice("Add transfers", "A value is copied to each memory in which it is read.", [&] {
    Partition(program, devices, fetch_on_device);
    SeparateVariables(program);
  });
  passes.Run("Bind kernels", "Each node gets the code for its op, types and device.",
             [&] { return BindKernels(program); });
  passes.Rewrite("Fuse elementwise",
                 "Connected arithmetic becomes one node, which goes over the memory once.",
                 [&] { FuseElementwise(program); });
}

absl::Status Planner::BindKernels(Program& program) {
  for (const auto& node : program.nodes) {
    if (node->body) MILLSTREAM_RETURN_IF_ERROR(CompileLoop(*node));
    if (node->kernel.run != nullptr || node->def == nullptr) continue;
    if (node->Is("NoOp") || node->Is("Const")) continue;
    absl::StatusOr<Kernel> kernel = MakeKernel(*node, *node->device);
    if (!kernel.ok()) return InContext(node->Title(), kernel.status());
    node->kernel = *std::move(kernel);
  }
  return absl::OkStatus();
}

// Tells the body what is known of the loop's inputs, and compiles it.
absl::Status Planner::CompileLoop(PlanNode& loop) {
  Program& body = *loop.body;
  for (size_t i = 0; i < body.feeds.size(); ++i) {
    PlanNode& feed = *body.feeds[i];
    const Edge& input = loop.inputs[i];
    if (input.type().dtype == DType::kResource) feed.device = Origin(input).node->device;
    if (i >= body.loop_variables && input.constant() != nullptr)
      feed.constants = {*input.constant()};
  }
  MILLSTREAM_RETURN_IF_ERROR(Transform("loop", loop.name, body));
  loop.kernel = LoopKernel(body, runtime_->grain(), /*moves_to_pool=*/function_depth_ > 0);
  return absl::OkStatus();
}

absl::StatusOr<Kernel> Planner::MakeKernel(const PlanNode& node, Device& device) {
  const KernelFactory* factory = &node.def->factory;
  if (!device.is_host() && !node.def->any_device) {
    factory = runtime_->devices().FindAcceleratorKernel(node.op);
  }
  if (factory == nullptr || !*factory) return Unimplemented("the op has no kernel for this device");
  std::vector<const Tensor*> constants;
  constants.reserve(node.inputs.size());
  for (const Edge& input : node.inputs) constants.push_back(input.constant());
  return (*factory)({node.name, node.attrs, node.def->schema, node.input_ports, node.output_ports,
                     constants, device, *runtime_, *this});
}

}  // namespace millstream::executor
