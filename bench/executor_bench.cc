// What the executor itself costs, through the C++ interface.
#include <fstream>

#include <benchmark/benchmark.h>
#include <unistd.h>

#include "millstream/executor/session.h"
#include "millstream/ops/standard_ops.h"
#include "millstream/tests/support/count_allocations.h"

namespace millstream {
namespace {

// Nodes read the float placeholder "x", and the step fetches the last of them.
class Workload {
 public:
  explicit Workload(std::vector<Node> nodes, const SessionOptions& options = {})
      : spec_{.feeds = {"x"}, .fetches = {nodes.back().name}} {
    Graph graph;
    nodes.push_back({"x", "Placeholder", {}, {{"dtype", DType::kFloat}}});
    for (Node& node : nodes) graph.Add(std::move(node)).IgnoreError();
    session_ = Session::Create(std::move(graph), options).value();
  }

  PreparedStep Prepare() { return session_->Prepare(spec_).value(); }
  Session& session() { return *session_; }

 private:
  StepSpec spec_;
  std::unique_ptr<Session> session_;
};

std::vector<Node> Chain(int64_t length) {
  std::vector<Node> nodes = {{"n0", "Neg", {"x"}}};
  for (int64_t i = 1; i < length; ++i) {
    nodes.push_back({Text("n", i), i % 2 == 0 ? "Maximum" : "Sub", {nodes.back().name, "x"}});
  }
  return nodes;
}

double ResidentMegabytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
}

// Also counts calls of malloc, and the growth of the process, after a warm-up.
void TimeSteps(benchmark::State& state, const PreparedStep& step, const Tensor& feed) {
  Tensor result;
  const auto run = [&] {
    if (!step.RunInto({&feed, 1}, {&result, 1}).ok()) state.SkipWithError("the step failed");
  };
  for (int i = 0; i < 200; ++i) run();
  const double megabytes = ResidentMegabytes();
  const int64_t allocations = testing::allocations;
  for ([[maybe_unused]] auto iteration : state) run();
  const auto mallocs = static_cast<double>(testing::allocations - allocations);
  state.counters["mallocs_per_step"] = {mallocs, benchmark::Counter::kAvgIterations};
  state.counters["grew_mb"] = ResidentMegabytes() - megabytes;
}

void PreparedChain(benchmark::State& state) {
  Workload workload(Chain(state.range(0)));
  TimeSteps(state, workload.Prepare(), Tensor::Zeros(DType::kFloat, {state.range(1)}));
}
BENCHMARK(PreparedChain)->ArgNames({"nodes", "floats"})->ArgsProduct({{1, 100}, {1, 16, 256}});

// In float64, so that no nodes are fused. Divide the difference by the number of nodes.
void TracedChain(benchmark::State& state) {
  std::vector<Node> nodes = {{"n0", "Cast", {"x"}, {{"DstT", DType::kDouble}}}};
  for (int64_t i = 1; i < state.range(0); ++i) {
    nodes.push_back({Text("n", i), "Neg", {nodes.back().name}});
  }
  Workload workload(std::move(nodes));
  if (state.range(1) != 0) workload.session().StartTrace();
  TimeSteps(state, workload.Prepare(), Tensor::Scalar(1.0F));
}
BENCHMARK(TracedChain)->ArgNames({"nodes", "traced"})->ArgsProduct({{1, 1000}, {0, 1}});

// Each step changes a staging area twice, and a trace notes its contents each time.
void TracedStaging(benchmark::State& state) {
  const Attrs area = {{"dtypes", std::vector{DType::kFloat}}, {"shared_name", "area"}};
  Workload workload({{"put", "Stage", {"x"}, area}, {"take", "Unstage", {"^put"}, area}});
  if (state.range(0) != 0) workload.session().StartTrace();
  TimeSteps(state, workload.Prepare(), Tensor::Scalar(1.0F));
}
BENCHMARK(TracedStaging)->ArgName("traced")->Arg(0)->Arg(1);

void RunByName(benchmark::State& state) {
  Workload workload(Chain(1));
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(workload.session().Run({{"x", Tensor::Scalar(1.0F)}}, {"n0"}));
  }
}
BENCHMARK(RunByName);

void PlanChain(benchmark::State& state) {
  const std::vector<Node> nodes = Chain(state.range(0));
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(Workload(nodes).Prepare());
  state.SetItemsProcessed(state.iterations() * state.range(0));
}
BENCHMARK(PlanChain)->ArgName("nodes")->Arg(1000)->Arg(100'000)->Unit(benchmark::kMillisecond);

// Each step stages a value under a mutex and takes it out again.
void TenMillionResourceSteps(benchmark::State& state) {
  const Attrs area = {{"dtypes", std::vector{DType::kFloat}}, {"shared_name", "area"}};
  Workload workload({{"mutex", "MutexV2"},
                     {"lock", "MutexLock", {"mutex"}},
                     {"put", "Stage", {"x", "^lock"}, area},
                     {"unlock", "ConsumeMutexLock", {"lock", "^put"}},
                     {"take", "Unstage", {}, area},
                     {"y", "Neg", {"take", "^unlock"}}});
  TimeSteps(state, workload.Prepare(), Tensor::Zeros(DType::kFloat, {256}));
}
BENCHMARK(TenMillionResourceSteps)->Iterations(10'000'000);

// Two independent branches that each use 1 ms of their thread's CPU time.
void TwoBranches(benchmark::State& state) {
  auto ops = std::make_shared<OpRegistry>(StandardOps());
  ops->Define(kReads, "Work(x: T) -> y: T").Cpu([](Tensor x) {
    const auto used = [] {
      timespec now{};
      clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
      return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
    };
    for (const auto end = used() + std::chrono::milliseconds(1); used() < end;) {
    }
    return x;
  });
  Workload workload({{"a", "Work", {"x"}}, {"b", "Work", {"x"}}, {"y", "Add", {"a", "b"}}},
                    {.threads = state.range(0) - 1, .ops = ops});
  TimeSteps(state, workload.Prepare(), Tensor::Scalar(1.0F));
}
BENCHMARK(TwoBranches)
    ->ArgName("cores")
    ->Arg(1)
    ->Arg(2)
    ->UseRealTime()
    ->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace millstream
