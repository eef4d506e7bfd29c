#pragma once

#include <string>
#include <vector>

#include "millstream/executor/trace/trace.h"

namespace millstream::cli {

struct OpCost {
  std::string op;  // For fused nodes, the first few of their ops, as in "MatMul+BiasAdd+Relu".
  int nodes = 0;
  double share = 0;  // Of the time that threads spent in all kernels.
  std::string costliest_node;
};

// Costliest first. A loop's own cost leaves out its body's.
std::vector<OpCost> CostsByOp(const Trace& trace);

}  // namespace millstream::cli
