// Graphs in which every node does the same work, and the schedulers that run them.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

namespace millstream::bench {

// Value 0 is the graph's input, and node i gives value i + 1 from two earlier values. Every value
// is read but the last, which is the result.
struct Topology {
  static Topology Chain(int nodes);
  static Topology FanOutAndIn(int nodes);
  static Topology Random(int nodes, unsigned seed);

  // The nodes that node i must follow.
  std::vector<int> Before(int node) const;

  std::string name;
  std::vector<std::array<int, 2>> inputs = {};
};

// Each scheduler calls this one function. A turn takes about a nanosecond.
float Work(float a, float b, int turns);

// Runs the whole graph once, and returns its result.
using Runner = std::function<float(float input)>;

// One way to set a scheduler up. The topology must outlive the runner.
struct Setting {
  std::string name;
  std::function<Runner(const Topology&, int turns)> prepare;
};

Setting MillstreamSetting();
std::vector<Setting> TbbSettings();
std::vector<Setting> TaskflowSettings();

}  // namespace millstream::bench
