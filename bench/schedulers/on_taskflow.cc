#include <memory>
#include <thread>

#include <taskflow/taskflow.hpp>

#include "millstream/bench/schedulers/topology.h"

namespace millstream::bench {
namespace {

class TaskGraph {
 public:
  TaskGraph(const Topology& topology, int turns, size_t workers)
      : executor_(workers), values_(topology.inputs.size() + 1) {
    std::vector<tf::Task> tasks;
    for (int i = 0; const auto& [a, b] : topology.inputs) {
      tasks.push_back(flow_.emplace([values = values_.data(), i, a = a, b = b, turns] {
        values[i + 1] = Work(values[a], values[b], turns);
      }));
      for (const int earlier : topology.Before(i++)) tasks[earlier].precede(tasks.back());
    }
  }

  float Run(float input) {
    values_[0] = input;
    executor_.run(flow_).wait();
    return values_.back();
  }

 private:
  tf::Executor executor_;
  std::vector<float> values_;
  tf::Taskflow flow_;
};

Setting With(const std::string& name, size_t workers) {
  return {name, [workers](const Topology& topology, int turns) -> Runner {
            return [graph = std::make_shared<TaskGraph>(topology, turns, workers)](float input) {
              return graph->Run(input);
            };
          }};
}

}  // namespace

std::vector<Setting> TaskflowSettings() {
  return {With("all cores", std::thread::hardware_concurrency()), With("1 worker", 1)};
}

}  // namespace millstream::bench
