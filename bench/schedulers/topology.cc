#include "millstream/bench/schedulers/topology.h"

#include <algorithm>
#include <deque>
#include <random>

namespace millstream::bench {
namespace {

// Combines the values that nothing reads, two by two, until one is left.
void Gather(Topology& topology) {
  std::vector<bool> is_read(topology.inputs.size() + 1);
  for (const auto& [a, b] : topology.inputs) is_read[a] = is_read[b] = true;
  std::deque<int> unread;
  for (int value = 0; value < std::ssize(is_read); ++value) {
    if (!is_read[value]) unread.push_back(value);
  }
  for (; unread.size() > 1; unread.erase(unread.begin(), unread.begin() + 2)) {
    topology.inputs.push_back({unread[0], unread[1]});
    unread.push_back(static_cast<int>(topology.inputs.size()));
  }
}

}  // namespace

Topology Topology::Chain(int nodes) {
  Topology topology{"chain"};
  for (int i = 0; i < nodes; ++i) topology.inputs.push_back({i, 0});
  return topology;
}

Topology Topology::FanOutAndIn(int nodes) {
  Topology topology{"fan", std::vector(nodes / 2, std::array{0, 0})};
  Gather(topology);
  return topology;
}

Topology Topology::Random(int nodes, unsigned seed) {
  constexpr int kReach = 32;
  std::mt19937 random(seed);
  Topology topology{"random"};
  for (int i = 0; i < nodes; ++i) {
    const auto pick = [&] { return std::max(i - static_cast<int>(random() % kReach), 0); };
    topology.inputs.push_back({pick(), pick()});
  }
  Gather(topology);
  return topology;
}

std::vector<int> Topology::Before(int node) const {
  const auto [a, b] = inputs[node];
  std::vector<int> before;
  if (a > 0) before.push_back(a - 1);
  if (b > 0 && b != a) before.push_back(b - 1);
  return before;
}

float Work(float a, float b, int turns) {
  float value = (0.75F * a) - (0.25F * b) + 1;
  for (int turn = 0; turn < turns; ++turn) value = (value * 0.99999F) + 1e-5F;
  return value;
}

}  // namespace millstream::bench
