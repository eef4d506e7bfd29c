// Fusion: several float32 nodes as one kernel, which takes each tile of the result through all of
// them while it is in cache.
#pragma once

#include <string>
#include <vector>

#include "millstream/core/kernel.h"

namespace millstream::ops {

// Connected nodes with one result, the last node's. Values are numbered: first the inputs, then the
// nodes' outputs, then the constants.
struct Formula {
  enum Role : uint8_t {
    kNone,
    kElementwise,
    kComparison,  // Gives bools, so it may not come last.
    kSelection,   // Its condition is bools.
    kReduction,   // May only come last, and its axes must be a constant.
  };

  // The part that a node whose numbers are all float32 can play.
  static Role RoleOf(std::string_view op, const Attrs& attrs);

  struct Node {
    std::string title;  // For errors.
    std::string op;
    Attrs attrs;
    Kernel kernel;  // Its own, for shapes that tiles do not suit, and to refuse bad ones.
    std::vector<size_t> operands;
  };

  size_t NodeValue(size_t node) const { return input_count + node; }
  size_t first_constant() const { return NodeValue(nodes.size()); }

  // Returns the value's number. Requires: the counts of inputs and nodes are final.
  size_t AddConstant(Tensor value) {
    constants.push_back(std::move(value));
    return first_constant() + constants.size() - 1;
  }

  size_t input_count = 0;
  std::vector<Node> nodes;  // Each follows those that it reads.
  std::vector<Tensor> constants;
};

// Requires: the formula has an input, and reads all of them.
Kernel FusedKernel(Device& cpu, Formula formula);

}  // namespace millstream::ops
