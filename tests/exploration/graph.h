#pragma once

#include <vector>

#include "millstream/executor/session.h"
#include "millstream/tests/exploration/program.h"

namespace millstream::exploration {

struct Translation {
  Graph graph;
  std::vector<StepSpec> steps;  // Each fetches the outputs of its takes, other than those in loops.
  std::vector<std::vector<int>> fetched_actions;  // By step and fetch.
};

// The program as ordinary nodes. `timeout_ms` is for the actions that time out.
Translation Translate(const Program& program, int64_t timeout_ms);

}  // namespace millstream::exploration
