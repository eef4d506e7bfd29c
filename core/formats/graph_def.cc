#include "millstream/core/formats/graph_def.h"

#include "millstream/core/formats/file.h"
#include "millstream/core/formats/graph_import.h"
#include "millstream/core/formats/message.h"

namespace millstream {

absl::StatusOr<Graph> ParseGraph(std::string_view bytes) try {
  if (bytes.starts_with(formats::kSavedModelMagic)) {
    return InvalidArgument("this is not a GraphDef but a SavedModel, which loads by its folder");
  }
  if (bytes.starts_with('\x08')) {  // A number in field 1, where a GraphDef has its nodes.
    return InvalidArgument("this is not a GraphDef, and looks like an ONNX model. Export a ",
                           "SavedModel from where it was made, or convert it with onnx2tf");
  }
  google::protobuf::Arena arena;
  auto& graph_def = *proto::GraphDef::default_instance().New(&arena);
  MILLSTREAM_RETURN_IF_ERROR(formats::ParseMessage(bytes, "GraphDef", graph_def));
  return formats::ImportGraph(graph_def);
} catch (...) {
  return CurrentExceptionAsStatus();
}

absl::StatusOr<Graph> LoadGraph(const std::string& path) {
  MILLSTREAM_ASSIGN_OR_RETURN(const std::string bytes,
                              formats::ReadFile(path, formats::kMaxMessageBytes));
  absl::StatusOr<Graph> graph = formats::ParseGraphFile(bytes);
  if (!graph.ok()) return InContext(path, graph.status());
  return graph;
}

absl::StatusOr<Graph> formats::ParseGraphFile(std::string_view bytes) {
  if (bytes.empty()) return InvalidArgument("the file is empty");
  MILLSTREAM_ASSIGN_OR_RETURN(Graph graph, ParseGraph(bytes));
  if (graph.nodes().empty()) return InvalidArgument("the file has no nodes: it is not a GraphDef");
  return graph;
}

}  // namespace millstream
