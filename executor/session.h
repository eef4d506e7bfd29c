// Runs a graph. Start here.
//
//   auto session = Session::Create(*LoadGraph("model.pb"));
//   auto results = (*session)->Run({{"x", Tensor::Scalar(2.0F)}}, {"y"});
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "millstream/core/graph.h"
#include "millstream/core/op_registry.h"
#include "millstream/core/platform.h"
#include "millstream/executor/trace/trace.h"
#include "millstream/resources/wait_report.h"

namespace millstream {

struct Explanation;
class Cluster;
struct Model;
struct OpenedResource;

namespace executor {
class Plan;
class PlanCache;
class SessionRuntime;
}  // namespace executor

struct SessionOptions {
  // How many devices /device:CPU:n there are. They share one pool.
  int cpu_devices = 1;

  // The most pool threads; by default, one for each core but the caller's. With 0 no thread ever
  // starts: callers do all the work, and RunAsync() and the watchdog are FAILED_PRECONDITION.
  std::optional<int> threads = std::nullopt;

  // If set, no thread starts. Blocked callers and Session::Advance() run the nodes of all steps
  // one at a time, in an order that the seed decides. It repeats if one thread makes all the calls,
  // with RunAsync() for the clients, and no deadline passes by itself.
  std::optional<uint64_t> schedule_seed = std::nullopt;

  // Null: StandardOps().
  std::shared_ptr<const OpRegistry> ops = nullptr;

  GpuOptions gpu = {};

  // Provides the GPU devices. Null: the CUDA plug-in, loaded when a node first asks for a GPU.
  const Platform* gpu_platform = nullptr;

  // Called on a timer thread when WorkerHeartbeat's watchdog expires or a requested shutdown is
  // due, after the running steps have been cancelled. The library itself never exits.
  std::function<void(int exit_code)> on_shutdown = nullptr;

  // On rank 0 of a job: lets steps use the other ranks. See cluster.h.
  Cluster* cluster = nullptr;
};

// What one step does. Tensors are named "node" or "node:1".
struct StepSpec {
  std::vector<std::string> feeds = {};
  std::vector<std::string> fetches = {};
  std::vector<std::string> targets = {};  // Nodes to run for their effects.
  bool fetch_on_device = false;           // Leaves results where they were computed.

  bool operator==(const StepSpec&) const = default;
};

struct RunOptions {
  static RunOptions Within(std::chrono::duration<double> timeout) {
    return {.deadline = DeadlineAfter(timeout)};
  }

  // These end a step that is waiting, or computing at length. A step that has already put or taken
  // something is stopped only where it waits, so that no element is lost to a late deadline.
  Deadline deadline = kNever;
  CancelToken cancel = {};

  // Called on the blocked caller's thread every 50 ms. An error cancels the step and is its result.
  std::function<absl::Status()> poll = nullptr;
};

// A planned step. Cheap to copy, and any number of threads may run it at once.
class PreparedStep {
 public:
  std::span<const DType> feed_types() const;
  std::span<const DType> fetch_types() const;

  // Blocks until the step has ended. Feeds and results are in the order of the StepSpec.
  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> feeds = {},
                                          const RunOptions& options = {}) const;

  // The same without allocating a vector.
  absl::Status RunInto(std::span<const Tensor> feeds, std::span<Tensor> results,
                       const RunOptions& options = {}) const;

  // Starts the step on the pool. `done` runs there too, and must not block. `poll` is not called.
  void RunAsync(std::vector<Tensor> feeds, const RunOptions& options,
                Done<std::vector<Tensor>> done) const;

 private:
  friend class Session;
  explicit PreparedStep(std::shared_ptr<const executor::Plan> plan) : plan_(std::move(plan)) {}

  std::shared_ptr<const executor::Plan> plan_;
};

// A graph with its devices and resources. Thread-safe. A failed step leaves the session usable.
class Session {
 public:
  static absl::StatusOr<std::unique_ptr<Session>> Create(Graph graph,
                                                         const SessionOptions& options = {});

  // Creates a session for what LoadModel() gave, restores its variables and runs its init op.
  static absl::StatusOr<std::unique_ptr<Session>> Load(Model model,
                                                       const SessionOptions& options = {},
                                                       const RunOptions& setup_options = {});
  ~Session();  // Closes it.

  // Plans the step, or finds the plan in a cache.
  absl::StatusOr<PreparedStep> Prepare(const StepSpec& spec);

  // Plans the step again and tells what each pass did: see explain/explanation.h. Runs nothing.
  absl::StatusOr<Explanation> Explain(const StepSpec& spec);

  // Prepares and runs.
  absl::StatusOr<std::vector<Tensor>> Run(const std::vector<std::pair<std::string, Tensor>>& feeds,
                                          const std::vector<std::string>& fetches,
                                          const std::vector<std::string>& targets = {},
                                          const RunOptions& options = {});

  // Adds nodes and functions, also while steps run. Resources and prepared steps are unaffected.
  absl::Status Extend(Graph more);
  Graph CopyGraph() const;  // With what Extend() has added.

  // Writes each variable that has a value, under its name, as a checkpoint that TensorFlow also
  // reads. If the process dies meanwhile, the checkpoint that was at `prefix` stays whole.
  absl::Status Save(const std::string& prefix);

  // Sets the variables from a checkpoint, or on error none. Only one that has no value yet may be
  // missing from it.
  absl::Status Restore(const std::string& prefix);

  // Cancels the running steps and destroys the resources. Later steps are CANCELLED. Idempotent.
  void Close();

  // Resources, for host code to use directly.
  ResourceManager& resources();
  HeartbeatWorker& heartbeat();

  // The resource of a kind, such as Queue::kKind, that the graph calls `name`. See open_resource.h.
  absl::StatusOr<OpenedResource> OpenResource(std::string_view kind, std::string_view name);

  absl::StatusOr<Device*> FindDevice(std::string_view request);

  // How many steps wait for resources, provided that nothing inside the session can wake them: no
  // step, pool task or timer. Otherwise zero. If that is all of the host's clients, they are stuck.
  int CountStalledSteps() const;

  // Who waits for what at this moment: steps, dataset functions and the host's direct calls.
  WaitReport Waits(size_t most_entries = 1000) const;

  // Records the steps that begin from now on, and all resources, in place of any earlier trace.
  // Past `most_bytes` the oldest events make way. Both calls may come while steps run.
  static constexpr size_t kDefaultTraceBytes = size_t{32} << 20;
  void StartTrace(size_t most_bytes = kDefaultTraceBytes);
  Trace StopTrace();  // Empty if none was started.

  // With a schedule_seed: runs one node or task. False if none is ready, or there is no seed.
  bool Advance();

  // With a schedule_seed: lets the soonest `timeout_ms` or RunAsync() deadline pass at once. False
  // if there is none.
  bool ExpireNextDeadline();

 private:
  Session(std::shared_ptr<executor::SessionRuntime> runtime, Graph graph);

  const std::shared_ptr<executor::SessionRuntime> runtime_;
  const std::unique_ptr<executor::PlanCache> plans_;
};

}  // namespace millstream
