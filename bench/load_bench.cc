// Many steps wait on two threads, and are served or cancelled in random order. The Time column is
// the CPU time of both threads for each step, which should not grow with their number.
#include <ctime>

#include <benchmark/benchmark.h>

#include "millstream/tests/support/crowd.h"

namespace millstream::testing {
namespace {

using Ending = void (Crowd::*)(std::span<const int64_t>);

void EndCrowd(benchmark::State& state, const Predicament& predicament, Ending end) {
  const int64_t count = state.range(0);
  const std::vector<int64_t> order = ShuffledSteps(count);
  while (state.KeepRunningBatch(count)) {
    Crowd crowd(predicament);
    crowd.Gather(count);
    const std::clock_t start = std::clock();
    (crowd.*end)(order);
    state.SetIterationTime(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
}

const bool kRegistered = [] {
  for (const Predicament& predicament : Predicaments()) {
    for (const auto& [name, end] :
         {std::pair("Serve", &Crowd::Serve), {"Cancel", &Crowd::Cancel}}) {
      benchmark::RegisterBenchmark(Text("Crowd", name, "/", predicament.name).c_str(), EndCrowd,
                                   predicament, end)
          ->RangeMultiplier(10)
          ->Range(1000, 100'000)
          ->Iterations(1)
          ->UseManualTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
  return true;
}();

// The CPU column is the whole process's. The argument is the pool's threads.
void WaitTenSeconds(benchmark::State& state) {
  Graph graph;
  graph.Add({"take", "Unstage", {}, {{"dtypes", std::vector{DType::kInt32}}}}).IgnoreError();
  const auto session = *Session::Create(std::move(graph), {.threads = state.range(0)});
  const PreparedStep take = *session->Prepare({.fetches = {"take"}});
  while (state.KeepRunning()) {
    if (!absl::IsDeadlineExceeded(
            take.Run({}, RunOptions::Within(std::chrono::seconds(10))).status())) {
      state.SkipWithError("the wait ended early");
    }
  }
}
BENCHMARK(WaitTenSeconds)
    ->Arg(0)
    ->Arg(2)
    ->Iterations(1)
    ->MeasureProcessCPUTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace millstream::testing
