#include "millstream/core/formats/model.h"

#include <filesystem>
#include <set>

#include "millstream/core/formats/file.h"
#include "millstream/core/formats/graph_import.h"
#include "millstream/core/formats/message.h"
#include "millstream/core/formats/saved_model.pb.h"
#include "millstream/core/formats/tensor_proto.h"
#include "millstream/core/log.h"

namespace millstream {
namespace {

using Path = std::filesystem::path;

constexpr std::string_view kInitSignature = "__saved_model_init_op";
constexpr std::string_view kTrainSignature = "__saved_model_train_op";

bool Exists(const Path& path) {
  std::error_code unused;
  return std::filesystem::exists(path, unused);
}

absl::Status IsCheckpoint(const Path& path) {
  return InvalidArgument(path.string(), " is not a model but ", formats::kCheckpointAdvice);
}

absl::StatusOr<Path> FindFileIn(const Path& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (Exists(folder / name)) return folder / name;
  }
  if (Exists(folder / "model.weights.h5")) {
    return InvalidArgument(folder.string(), " is an unpacked .keras file. ", formats::kKerasAdvice);
  }
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (Exists(entry.path() / "saved_model.pb")) {
      return NotFound(folder.string(), " has no saved_model.pb, but ", entry.path().string(),
                      " has; give that folder");
    }
    if (entry.path().extension() == ".index") return IsCheckpoint(folder);
  }
  return NotFound(folder.string(), " has no saved_model.pb; give a SavedModel's folder, or a file");
}

absl::StatusOr<Path> FindFile(const Path& path) {
  if (Exists(path) && std::filesystem::is_directory(path)) return FindFileIn(path);
  const std::string extension = path.extension();
  if (extension == ".meta" || extension.starts_with(".data-") || path.filename() == "checkpoint" ||
      (!Exists(path) && Exists(path.string() + ".index"))) {
    return IsCheckpoint(path);
  }
  return path;
}

// By content, because people also give the name saved_model.pb to frozen graphs.
bool IsSavedModel(const Path& file, std::string_view bytes) {
  return bytes.starts_with(formats::kSavedModelMagic) || bytes.starts_with('\x12') ||
         (file.filename() == "saved_model.pbtxt" && bytes.find("meta_graphs") != bytes.npos);
}

Tags TagsOf(const proto::MetaGraphDef& meta_graph) {
  const auto& listed = meta_graph.meta_info_def().tags();
  const std::set<std::string> tags(listed.begin(), listed.end());
  return {tags.begin(), tags.end()};
}

absl::StatusOr<size_t> ChooseGraph(const std::vector<Tags>& all_tags, const Tags& tags) {
  if (all_tags.empty()) return InvalidArgument("the SavedModel has no graph");
  if (tags.empty() && all_tags.size() == 1) return 0;
  std::set<std::string> wanted(tags.begin(), tags.end());
  if (wanted.empty()) wanted = {"serve"};
  for (size_t i = 0; i < all_tags.size(); ++i) {
    if (std::ranges::equal(all_tags[i], wanted)) return i;
  }
  return NotFound("no graph has just the tags ", wanted, "; the choices are ", all_tags);
}

std::map<std::string, TensorInfo> ImportTensorInfos(const auto& entries) {
  std::map<std::string, TensorInfo> infos;
  for (const proto::SignatureDef::Entry& entry : entries) {
    const proto::TensorInfo& info = entry.value();
    infos[entry.key()] = {
        info.name(), formats::ToDType(info.dtype()),
        info.has_tensor_shape() ? formats::ToPartialShape(info.tensor_shape()) : PartialShape()};
  }
  return infos;
}

const proto::CollectionDef& FindCollection(const proto::MetaGraphDef& meta_graph,
                                           std::string_view name) {
  for (const auto& entry : meta_graph.collection_def()) {
    if (entry.key() == name) return entry.value();
  }
  return proto::CollectionDef::default_instance();
}

// Three generations of TensorFlow name it in three places. Empty if there is none.
std::string FindInitOp(const proto::MetaGraphDef& meta_graph) {
  for (const auto& entry : meta_graph.signature_def()) {
    if (entry.key() == kInitSignature && !entry.value().outputs().empty()) {
      return entry.value().outputs(0).value().name();
    }
  }
  for (const char* collection : {"saved_model_main_op", "legacy_init_op"}) {
    const auto& nodes = FindCollection(meta_graph, collection).node_list().value();
    if (!nodes.empty()) return nodes[0];
  }
  return "";
}

absl::Status AddAssets(const proto::MetaGraphDef& meta_graph, const Path& folder, Model& model) {
  std::vector<proto::AssetFileDef> assets(meta_graph.asset_file_def().begin(),
                                          meta_graph.asset_file_def().end());
  if (assets.empty()) {
    for (const auto& packed : FindCollection(meta_graph, "saved_model_assets").any_list().value()) {
      if (!assets.emplace_back().ParseFromString(packed.value())) {
        return InvalidArgument("the list of assets is damaged");
      }
    }
  }
  for (const proto::AssetFileDef& asset : assets) {
    const std::string path = folder / "assets" / asset.filename();
    if (!Exists(path)) return NotFound("the asset ", path, " is missing");
    model.setup_feeds.emplace_back(asset.tensor_info().name(), Tensor::Scalar(path));
  }
  return absl::OkStatus();
}

void AddRestore(const proto::SaverDef& saver, const Path& folder, Model& model) {
  if (saver.restore_op_name().empty()) return;
  const std::string prefix = folder / "variables" / "variables";
  if (Exists(prefix + ".index")) {
    model.setup_feeds.emplace_back(saver.filename_tensor_name(), Tensor::Scalar(prefix));
    model.setup_targets.push_back(saver.restore_op_name());
  } else if (std::ranges::any_of(model.graph.nodes(), DeclaresVariable)) {
    LogWarning(Text(prefix, ".index is missing, so the model's variables have no values"));
  }
}

absl::StatusOr<Model> ParseSavedModel(std::string_view bytes, const Path& folder,
                                      const Tags& tags) {
  google::protobuf::Arena arena;
  auto& file = *proto::SavedModel::default_instance().New(&arena);
  MILLSTREAM_RETURN_IF_ERROR(formats::ParseMessage(bytes, "SavedModel", file));

  Model model;
  for (const auto& meta_graph : file.meta_graphs()) model.all_tags.push_back(TagsOf(meta_graph));
  MILLSTREAM_ASSIGN_OR_RETURN(const size_t chosen, ChooseGraph(model.all_tags, tags));
  model.tags = model.all_tags[chosen];
  proto::MetaGraphDef& meta_graph = *file.mutable_meta_graphs(chosen);
  MILLSTREAM_ASSIGN_OR_RETURN(model.graph, formats::ImportGraph(*meta_graph.mutable_graph_def()));
  for (const auto& entry : meta_graph.signature_def()) {
    if (entry.key() == kInitSignature || entry.key() == kTrainSignature) continue;
    model.signatures[entry.key()] = {ImportTensorInfos(entry.value().inputs()),
                                     ImportTensorInfos(entry.value().outputs())};
  }

  MILLSTREAM_RETURN_IF_ERROR(AddAssets(meta_graph, folder, model));
  AddRestore(meta_graph.saver_def(), folder, model);
  if (std::string init = FindInitOp(meta_graph); !init.empty()) {
    model.setup_targets.push_back(std::move(init));
  }
  for (std::string& target : model.setup_targets) target = target.substr(0, target.find(':'));

  meta_graph.clear_graph_def();
  model.meta_graph_def = meta_graph.SerializeAsString();
  return model;
}

}  // namespace

bool DeclaresVariable(const Node& node) {
  return node.op == "VarHandleOp" || node.op == "VariableV2" || node.op == "Variable";
}

absl::StatusOr<Model> LoadModel(const std::string& path, const Tags& tags) try {
  MILLSTREAM_ASSIGN_OR_RETURN(const Path file, FindFile(path));
  MILLSTREAM_ASSIGN_OR_RETURN(const std::string bytes,
                              formats::ReadFile(file, formats::kMaxMessageBytes));
  if (!IsSavedModel(file, bytes)) {
    MILLSTREAM_ASSIGN_OR_RETURN(Graph graph, formats::ParseGraphFile(file, bytes));
    if (!tags.empty()) return NotFound(file.string(), " is a GraphDef, which has no tags");
    return Model{std::move(graph)};
  }
  absl::StatusOr<Model> model =
      ParseSavedModel(bytes, std::filesystem::absolute(file).parent_path(), tags);
  if (!model.ok()) return InContext(file.string(), model.status());
  return model;
} catch (const std::filesystem::filesystem_error& error) {
  return absl::ErrnoToStatus(error.code().value(), "cannot read " + path);
} catch (...) {
  return CurrentExceptionAsStatus();
}

}  // namespace millstream
