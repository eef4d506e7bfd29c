#pragma once

#include "millstream/core/formats/graph_def.h"

namespace millstream::formats {

// SerializeGraph() without completing anything: each node is written as it stands.
absl::StatusOr<std::string> ExportGraph(const Graph& graph, GraphFormat format);

}  // namespace millstream::formats
