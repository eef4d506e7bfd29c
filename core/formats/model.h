// Reads whatever model a path holds: a GraphDef, a SavedModel or a MetaGraphDef.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "millstream/core/graph.h"

namespace millstream {

// What a file says of a tensor.
struct TensorInfo {
  std::string name;               // For a feed or fetch. Empty for a sparse or ragged tensor.
  DType dtype = DType::kInvalid;  // Invalid if the file does not say.
  PartialShape shape = {};
};

// One way to call a SavedModel: its own names for some tensors of the graph.
struct Signature {
  std::map<std::string, TensorInfo> inputs;
  std::map<std::string, TensorInfo> outputs;
};

using Tags = std::vector<std::string>;

// Session::Load() starts one. A GraphDef has only the graph.
struct Model {
  Graph graph;
  std::map<std::string, Signature> signatures = {};

  Tags tags = {};                   // Of this graph.
  std::vector<Tags> all_tags = {};  // Of each graph in the file.

  // Nodes to run once each, in order, to restore the variables and set up the rest. Their feeds
  // are the paths of the checkpoint and the assets.
  std::vector<std::string> setup_targets = {};
  std::vector<std::pair<std::string, Tensor>> setup_feeds = {};

  // A binary MetaGraphDef without its graph, for callers who read signatures from that.
  std::string meta_graph_def = {};
};

// `path` is a GraphDef, a SavedModel's folder or the saved_model.pb in that, or a MetaGraphDef or
// the checkpoint beside it. `tags` choose among a SavedModel's graphs; without any, it is the only
// graph or else the one tagged just "serve".
absl::StatusOr<Model> LoadModel(const std::string& path, const Tags& tags = {});

bool DeclaresVariable(const Node& node);

}  // namespace millstream
