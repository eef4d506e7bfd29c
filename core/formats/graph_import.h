#pragma once

#include "millstream/core/formats/graph.pb.h"
#include "millstream/core/graph.h"

namespace millstream::formats {

// Converts a parsed GraphDef, taking its strings and tensors rather than copying them.
absl::StatusOr<Graph> ImportGraph(proto::GraphDef& graph_def);

// ParseGraph() for the contents of a file, which must have nodes.
absl::StatusOr<Graph> ParseGraphFile(std::string_view bytes);

}  // namespace millstream::formats
