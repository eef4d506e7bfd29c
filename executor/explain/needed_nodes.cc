#include "millstream/executor/explain/needed_nodes.h"

#include "millstream/core/hash_map.h"

namespace millstream {

absl::StatusOr<std::vector<const Node*>> FindNeededNodes(const Graph& graph, const StepSpec& spec) {
  HashSet<std::pair<std::string_view, int>> fed;
  for (const std::string& name : spec.feeds) {
    MILLSTREAM_ASSIGN_OR_RETURN(const Endpoint feed, Endpoint::Parse(name));
    fed.insert({feed.node, feed.index});
  }
  std::vector<const Node*> needed;
  HashSet<const Node*> seen;
  const auto need = [&](const Endpoint& endpoint) {
    const Node* node = graph.FindNode(endpoint.node);
    if (node != nullptr && !fed.contains({endpoint.node, endpoint.index}) &&
        seen.insert(node).second) {
      needed.push_back(node);
    }
    return node != nullptr;
  };
  for (const auto* names : {&spec.fetches, &spec.targets}) {
    for (const std::string& name : *names) {
      MILLSTREAM_ASSIGN_OR_RETURN(const Endpoint root, Endpoint::Parse(name));
      if (!need(root)) return NotFound("there is no node named ", Quoted(root.node));
    }
  }
  for (size_t i = 0; i < needed.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    for (const std::string& input : needed[i]->inputs) {
      if (const auto source = Endpoint::Parse(input); source.ok()) need(*source);
    }
  }
  return needed;
}

}  // namespace millstream
