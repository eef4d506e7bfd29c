#include "millstream/executor/trace/dependencies.h"

#include <algorithm>

#include "millstream/core/hash_map.h"

namespace millstream::executor {
namespace {

// For each node, the nearest nodes before it that have kernels.
std::vector<std::vector<int32_t>> FindSources(const std::vector<Trace::Node>& nodes) {
  std::vector<std::vector<int32_t>> sources(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    std::vector<int32_t>& own = sources[i];
    for (const std::vector<int32_t>* edges : {&nodes[i].inputs, &nodes[i].after}) {
      for (const int32_t before : *edges) {
        if (nodes[before].runs) {
          own.push_back(before);
        } else {
          own.insert(own.end(), sources[before].begin(), sources[before].end());
        }
      }
    }
    std::ranges::sort(own);
    own.erase(std::unique(own.begin(), own.end()), own.end());
  }
  return sources;
}

}  // namespace

void FindDependencies(Trace& trace) {
  const std::vector<std::vector<int32_t>> sources = FindSources(trace.nodes);
  HashMap<std::pair<int32_t, int32_t>, int32_t> latest;  // By step and node.
  for (int32_t position = 0; std::cmp_less(position, trace.spans.size()); ++position) {
    Trace::Span& span = trace.spans[position];
    span.ready = span.begin;
    if (trace.lanes[span.lane].is_stream) continue;
    if (trace.nodes[span.node].loop == Trace::kNone) span.ready = trace.steps[span.step].begin;
    for (const int32_t source : sources[span.node]) {
      const auto entry = latest.find({span.step, source});
      if (entry == latest.end()) continue;
      const int64_t done = std::min(trace.spans[entry->second].done, span.begin);
      if (span.enabled_by != Trace::kNone && done < span.ready) continue;
      span.ready = done;
      span.enabled_by = entry->second;
    }
    latest[{span.step, span.node}] = position;
  }
}

}  // namespace millstream::executor
