#include "millstream/executor/cli/bench/costs.h"

#include <algorithm>
#include <map>
#include <numeric>

#include <absl/strings/str_join.h>

namespace millstream::cli {
namespace {

// Each node's turns count at their median, so that one in which its thread was preempted does not.
std::vector<double> TimeByNode(const Trace& trace) {
  std::vector<std::vector<int64_t>> turns(trace.nodes.size());
  struct Open {
    const Trace::Span* span;
    size_t turn;
  };
  std::vector<std::vector<Open>> open(trace.lanes.size());
  for (const Trace::Span& span : trace.spans) {
    if (trace.lanes[span.lane].is_stream) continue;
    std::vector<Open>& around = open[span.lane];
    while (!around.empty() && around.back().span->end <= span.begin) around.pop_back();
    if (!around.empty())
      turns[around.back().span->node][around.back().turn] -= span.end - span.begin;
    around.push_back({&span, turns[span.node].size()});
    turns[span.node].push_back(span.end - span.begin);
  }
  std::vector<double> times;
  times.reserve(turns.size());
  for (std::vector<int64_t>& lengths : turns) {
    std::ranges::sort(lengths);
    const int64_t median = lengths.empty() ? 0 : lengths[lengths.size() / 2];
    times.push_back(static_cast<double>(median * std::ssize(lengths)));
  }
  return times;
}

std::string OpsOf(const Trace::Node& node) {
  constexpr size_t kMostNamed = 3;
  std::vector<std::string> ops;
  for (const Trace::Node::Original& original : node.absorbed) {
    if (std::ranges::count(ops, original.op) == 0) ops.push_back(original.op);
  }
  if (ops.size() > kMostNamed) {
    ops.resize(kMostNamed);
    ops.emplace_back("...");
  }
  return ops.empty() ? node.op : absl::StrJoin(ops, "+");
}

}  // namespace

std::vector<OpCost> CostsByOp(const Trace& trace) {
  const std::vector<double> times = TimeByNode(trace);
  const double total = std::reduce(times.begin(), times.end());
  std::vector<size_t> order(times.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](size_t node) { return times[node]; });

  std::vector<OpCost> costs;
  std::map<std::string, size_t> positions;
  for (const size_t node : order) {
    if (times[node] <= 0) break;
    const auto [entry, is_new] = positions.try_emplace(OpsOf(trace.nodes[node]), costs.size());
    if (is_new) costs.push_back({.op = entry->first, .costliest_node = trace.nodes[node].name});
    ++costs[entry->second].nodes;
    costs[entry->second].share += times[node] / total;
  }
  std::ranges::sort(costs, std::greater(), &OpCost::share);
  return costs;
}

}  // namespace millstream::cli
