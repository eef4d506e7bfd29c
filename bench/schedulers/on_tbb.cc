#include <deque>
#include <memory>

#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>

#include "millstream/bench/schedulers/topology.h"

namespace millstream::bench {
namespace {

namespace flow = tbb::flow;

template <typename Node>
class FlowGraph {
 public:
  FlowGraph(const Topology& topology, int turns, int threads)
      : arena_(threads), values_(topology.inputs.size() + 1) {
    arena_.execute([&] { graph_.reset(); });  // Attaches the graph to the arena.
    for (int i = 0; const auto& [a, b] : topology.inputs) {
      Node& node = nodes_.emplace_back(
          graph_, [values = values_.data(), i, a = a, b = b, turns](flow::continue_msg) noexcept {
            values[i + 1] = Work(values[a], values[b], turns);
            return flow::continue_msg();
          });
      const std::vector<int> before = topology.Before(i++);
      for (const int earlier : before) flow::make_edge(nodes_[earlier], node);
      if (before.empty()) flow::make_edge(start_, node);
    }
  }

  float Run(float input) {
    values_[0] = input;
    arena_.execute([&] {
      start_.try_put({});
      graph_.wait_for_all();
    });
    return values_.back();
  }

 private:
  tbb::task_arena arena_;
  std::vector<float> values_;
  flow::graph graph_;
  flow::broadcast_node<flow::continue_msg> start_{graph_};
  std::deque<Node> nodes_;
};

template <typename Node>
Setting With(const std::string& name, int threads) {
  return {name, [threads](const Topology& topology, int turns) -> Runner {
            return [graph = std::make_shared<FlowGraph<Node>>(topology, turns, threads)](
                       float input) { return graph->Run(input); };
          }};
}

}  // namespace

std::vector<Setting> TbbSettings() {
  using Queued = flow::continue_node<flow::continue_msg>;
  using Lightweight = flow::continue_node<flow::continue_msg, flow::lightweight>;
  return {With<Queued>("all cores", tbb::info::default_concurrency()), With<Queued>("1 thread", 1),
          With<Lightweight>("1 thread, lightweight", 1)};
}

}  // namespace millstream::bench
