// Pictures of graphs and plans, in Graphviz's DOT language. The text is valid UTF-8.
#pragma once

#include <chrono>
#include <string>

#include "millstream/executor/explain/explanation.h"
#include "millstream/executor/session.h"

namespace millstream {

// The graph as written, boxed by the devices that its nodes ask for. If `only` has fetches or
// targets, just what those depend on, as far back as its feeds; NOT_FOUND if one is not there.
absl::StatusOr<std::string> GraphToDot(const Graph& graph, const StepSpec& only = {});

// What is left after planning, boxed by run and coloured by device.
std::string PlanToDot(const Explanation& explanation);

// Runs Graphviz's `dot`, found on the PATH. FAILED_PRECONDITION if it is absent. It needs minutes
// for some graphs of thousands of nodes, so after `timeout` it is stopped: DEADLINE_EXCEEDED.
absl::StatusOr<std::string> DotToSvg(
    std::string_view dot, std::chrono::duration<double> timeout = std::chrono::minutes(1));

// Writes `dot` as it is if `path` ends in .dot or .gv, and through DotToSvg() if in .svg.
absl::Status SaveDrawing(std::string_view dot, const std::string& path);

}  // namespace millstream
