// Runs the same topologies on Millstream, oneTBB's flow graph and Taskflow, and prints a row of
// JSON (see bench/rows.py) for each topology, weight and peer. Each peer's best setting counts.
//
//   schedulers_bench [SEED [SCALE]]
#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>

#include <nlohmann/json.hpp>

#include "millstream/bench/schedulers/topology.h"

namespace millstream::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

struct Weight {
  const char* name;
  int turns;
  int nodes;
  double goal;
};
constexpr std::array kWeights = {Weight{"light", 0, 1000, 3}, Weight{"medium", 4'000, 400, 1},
                                 Weight{"heavy", 100'000, 100, 1}};

struct Measurement {
  double microseconds = INFINITY;
  float result = 0;
  std::string setting = {};
};

// The median of nine batches, after three that warm up.
Measurement Measure(const Setting& setting, const Topology& topology, int turns) {
  constexpr std::chrono::milliseconds kBatch{10};
  const Runner run = setting.prepare(topology, turns);
  std::array<double, 12> batches{};
  for (double& batch : batches) {
    const Clock::time_point start = Clock::now();
    int runs = 0;
    for (; Clock::now() - start < kBatch; ++runs) run(static_cast<float>(runs));
    batch = Microseconds(Clock::now() - start).count() / runs;
  }
  std::sort(batches.begin() + 3, batches.end());
  return {batches[7], run(0.5F), setting.name};
}

void Compare(const Topology& topology, const Weight& weight) {
  std::vector<std::pair<std::string, std::vector<Setting>>> peers = {{"oneTBB", TbbSettings()}};
#ifdef HAVE_TASKFLOW
  peers.emplace_back("Taskflow", TaskflowSettings());
#endif
  const Measurement ours = Measure(MillstreamSetting(), topology, weight.turns);
  for (const auto& [peer, settings] : peers) {
    Measurement best;
    bool agrees = true;
    for (const Setting& setting : settings) {
      const Measurement theirs = Measure(setting, topology, weight.turns);
      agrees = agrees && theirs.result == ours.result;
      if (theirs.microseconds < best.microseconds) best = theirs;
    }
    const std::string nodes = std::to_string(topology.inputs.size());
    std::cout << nlohmann::json{{"name",
                                 topology.name + " of " + nodes + " " + weight.name + " nodes"},
                                {"ours", ours.microseconds},
                                {"theirs", best.microseconds},
                                {"peer", peer + ", " + best.setting},
                                {"goal", weight.goal},
                                {"agrees", agrees}}
              << '\n'
              << std::flush;
  }
}

}  // namespace
}  // namespace millstream::bench

int main(int argc, char** argv) {
  using millstream::bench::Topology;
  const unsigned seed = argc > 1 ? std::stoul(argv[1]) : 0;
  const double scale = argc > 2 ? std::stod(argv[2]) : 1;
  for (const auto& weight : millstream::bench::kWeights) {
    const int nodes = std::max(static_cast<int>(weight.nodes * scale), 2);
    Compare(Topology::Chain(nodes), weight);
    Compare(Topology::FanOutAndIn(nodes), weight);
    Compare(Topology::Random(nodes, seed), weight);
  }
}
