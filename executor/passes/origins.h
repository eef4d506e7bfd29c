#pragma once

#include "millstream/core/hash_map.h"
#include "millstream/executor/program.h"

namespace millstream::executor {

// Origin() for a pass that asks about every edge, which along a chain of identities would take
// quadratic time. Valid while no edge changes.
class Origins {
 public:
  explicit Origins(const Program& program) {
    for (const auto& node : program.nodes) {
      if (!node->passes_inputs_on()) continue;
      for (int port = 0; const Edge& input : node->inputs) {
        if (!IsPlain(input.type().dtype)) origins_.emplace(node->output(port), Of(input));
        ++port;
      }
    }
  }

  // Requires: the edge carries strings, handles or variants.
  Edge Of(const Edge& edge) const {
    const auto origin = origins_.find(edge);
    return origin == origins_.end() ? edge : origin->second;
  }

 private:
  HashMap<Edge, Edge> origins_;
};

}  // namespace millstream::executor
