// Reads and writes TensorFlow's GraphDef files. Ops, inputs and constants are checked when a step
// needs them.
#pragma once

#include <string>
#include <string_view>

#include "millstream/core/graph.h"

namespace millstream {

class OpRegistry;

// `bytes` is a GraphDef in binary or in text. It may have no nodes.
absl::StatusOr<Graph> ParseGraph(std::string_view bytes);

// The same for a file, whatever its name ends in. A file with no nodes is an error.
absl::StatusOr<Graph> LoadGraph(const std::string& path);

enum class GraphFormat : uint8_t { kBinary, kText };

// A GraphDef that TensorFlow also loads: the attributes that only Millstream can infer or do
// without are filled in. `ops` has the schemas for that; null means StandardOps().
absl::StatusOr<std::string> SerializeGraph(const Graph& graph,
                                           GraphFormat format = GraphFormat::kBinary,
                                           const OpRegistry* ops = nullptr);

// The same into a file, as text if its name ends in "txt" (such as .pbtxt) or in ".txtpb".
absl::Status SaveGraph(const Graph& graph, const std::string& path,
                       const OpRegistry* ops = nullptr);

}  // namespace millstream
