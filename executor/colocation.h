#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "millstream/core/graph.h"
#include "millstream/core/hash_map.h"

namespace millstream::executor {

// The groups of nodes that `_class: "loc:@other"` attributes tie to one device. They are found in
// the whole graph, not in one step's part of it: a put and a get in different steps must agree on
// where their staging area is. Not thread-safe.
class Colocation {
 public:
  // The graph may grow, but must outlive this.
  explicit Colocation(const Graph& graph) : graph_(graph) {}

  // The request of the node's group, or its own. A group that has been asked about stays put.
  const std::string& DeviceRequest(const Node& node);

 private:
  struct Member {
    size_t leader;
    const std::string* request;  // These two count only in a group's leader.
    bool settled = false;
  };

  void ReadNewNodes();
  void Join(const Node& node, const Node& target);
  Member& LeaderOf(const Node& node);

  const Graph& graph_;
  size_t nodes_read_ = 0;
  std::vector<Member> members_;
  HashMap<const Node*, size_t> positions_;
};

}  // namespace millstream::executor
