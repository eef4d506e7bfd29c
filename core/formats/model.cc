#include "millstream/core/formats/model.h"

#include <filesystem>
#include <optional>
#include <set>

#include "millstream/core/formats/checkpoint.h"
#include "millstream/core/formats/file.h"
#include "millstream/core/formats/graph_import.h"
#include "millstream/core/formats/message.h"
#include "millstream/core/formats/other_formats.h"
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

// Nothing if the folder has none.
std::optional<Path> SavedModelIn(const Path& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (Exists(folder / name)) return folder / name;
  }
  return std::nullopt;
}

absl::Status WhyNoModelIn(const Path& folder) {
  if (Exists(folder / "model.weights.h5")) {
    return InvalidArgument(folder.string(), " is an unpacked .keras file. ", formats::kKerasAdvice);
  }
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (!SavedModelIn(entry.path())) continue;
    return NotFound(folder.string(), " has no saved_model.pb, but ", entry.path().string(),
                    " has; give that folder");
  }
  return NotFound(folder.string(), " has no saved_model.pb; give a SavedModel's folder, or a file");
}

// For something in `folder` that is not a model.
absl::Status WithAdvice(const absl::Status& error, const Path& path, const Path& folder) {
  const std::optional<Path> model = SavedModelIn(folder);
  if (!model || model->filename() == path.filename() || !absl::IsInvalidArgument(error))
    return error;
  return InvalidArgument(error.message(), ". To load the SavedModel beside it, give ",
                         folder.string());
}

absl::StatusOr<Path> FindFile(const Path& path) {
  if (const std::optional<Path> file = SavedModelIn(path)) return *file;
  if (path.extension() == ".meta") return path;
  MILLSTREAM_ASSIGN_OR_RETURN(const std::string prefix, formats::FindCheckpoint(path));
  const bool is_file = Exists(path) && !std::filesystem::is_directory(path);
  if (is_file && prefix == path) return path;
  if (Exists(prefix + ".meta")) return Path(prefix + ".meta");
  if (Exists(prefix + ".index")) {
    return WithAdvice(
        InvalidArgument(path.string(), " is not a model but ", formats::kCheckpointAdvice), path,
        std::filesystem::absolute(prefix).parent_path().parent_path());
  }
  if (Exists(path) && !is_file) return WhyNoModelIn(path);
  return path;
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

void AddRestore(const proto::SaverDef& saver, const std::string& prefix, Model& model) {
  if (saver.restore_op_name().empty()) return;
  if (Exists(prefix + ".index")) {
    model.setup_feeds.emplace_back(saver.filename_tensor_name(), Tensor::Scalar(prefix));
    model.setup_targets.push_back(saver.restore_op_name());
  } else if (std::ranges::any_of(model.graph.nodes(), DeclaresVariable)) {
    LogWarning(Text(prefix, ".index is missing, so the model's variables have no values"));
  }
}

// `prefix` is that of its checkpoint.
absl::StatusOr<Model> ImportMetaGraph(proto::MetaGraphDef& meta_graph, const Path& folder,
                                      const std::string& prefix) {
  Model model{.tags = TagsOf(meta_graph)};
  MILLSTREAM_ASSIGN_OR_RETURN(model.graph, formats::ImportGraph(*meta_graph.mutable_graph_def()));
  for (const auto& entry : meta_graph.signature_def()) {
    if (entry.key() == kInitSignature || entry.key() == kTrainSignature) continue;
    model.signatures[entry.key()] = {ImportTensorInfos(entry.value().inputs()),
                                     ImportTensorInfos(entry.value().outputs())};
  }

  MILLSTREAM_RETURN_IF_ERROR(AddAssets(meta_graph, folder, model));
  AddRestore(meta_graph.saver_def(), prefix, model);
  if (std::string init = FindInitOp(meta_graph); !init.empty()) {
    model.setup_targets.push_back(std::move(init));
  }
  for (std::string& target : model.setup_targets) target = target.substr(0, target.find(':'));

  meta_graph.clear_graph_def();
  model.meta_graph_def = meta_graph.SerializeAsString();
  return model;
}

absl::StatusOr<Model> ParseSavedModel(const Path& file, std::string_view bytes, const Tags& tags) {
  google::protobuf::Arena arena;
  auto& saved = *proto::SavedModel::default_instance().New(&arena);
  MILLSTREAM_RETURN_IF_ERROR(formats::ParseMessage(bytes, "SavedModel", saved));
  std::vector<Tags> all_tags;
  for (const auto& meta_graph : saved.meta_graphs()) all_tags.push_back(TagsOf(meta_graph));
  MILLSTREAM_ASSIGN_OR_RETURN(const size_t chosen, ChooseGraph(all_tags, tags));
  const Path folder = file.parent_path();
  MILLSTREAM_ASSIGN_OR_RETURN(Model model,
                              ImportMetaGraph(*saved.mutable_meta_graphs(chosen), folder,
                                              folder / "variables" / "variables"));
  model.all_tags = std::move(all_tags);
  return model;
}

// TensorFlow 1's Saver writes one as PREFIX.meta, beside each checkpoint.
absl::StatusOr<Model> ParseMetaGraph(const Path& file, std::string_view bytes, const Tags& tags) {
  google::protobuf::Arena arena;
  auto& meta_graph = *proto::MetaGraphDef::default_instance().New(&arena);
  MILLSTREAM_RETURN_IF_ERROR(formats::ParseMessage(bytes, "MetaGraphDef", meta_graph));
  // A GraphDef's functions would parse as nodes without an op.
  const auto& nodes = meta_graph.graph_def().node();
  if (nodes.empty() || nodes[0].op().empty()) return InvalidArgument("it is not a MetaGraphDef");
  MILLSTREAM_RETURN_IF_ERROR(ChooseGraph({TagsOf(meta_graph)}, tags).status());
  return ImportMetaGraph(meta_graph, file.parent_path(), Path(file).replace_extension());
}

absl::StatusOr<Model> ParseGraphDef(const Path& /*file*/, std::string_view bytes,
                                    const Tags& tags) {
  MILLSTREAM_ASSIGN_OR_RETURN(Graph graph, formats::ParseGraphFile(bytes));
  if (!tags.empty()) return NotFound("it is a GraphDef, which has no tags");
  return Model{std::move(graph)};
}

// Names prove nothing: people call frozen graphs saved_model.pb, and MetaGraphDefs model.pb. So the
// likeliest kind goes first, and gives the error if no other kind fits either.
absl::StatusOr<Model> ParseModel(const Path& file, std::string_view bytes, const Tags& tags) {
  const bool looks_saved =
      bytes.starts_with(formats::kSavedModelMagic) ||
      (file.filename() == "saved_model.pbtxt" && bytes.find("meta_graphs") != bytes.npos);
  const auto likeliest = looks_saved                   ? ParseSavedModel
                         : file.extension() == ".meta" ? ParseMetaGraph
                                                       : ParseGraphDef;
  absl::StatusOr<Model> model = likeliest(file, bytes, tags);
  if (!absl::IsInvalidArgument(model.status()) || looks_saved) return model;
  for (const auto parse : {ParseGraphDef, ParseMetaGraph, ParseSavedModel}) {
    if (parse == likeliest) continue;
    absl::StatusOr<Model> other = parse(file, bytes, tags);
    if (other.ok() ? !other->graph.nodes().empty() : absl::IsNotFound(other.status())) return other;
  }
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
  const Path whole = std::filesystem::absolute(file);
  absl::StatusOr<Model> model = ParseModel(whole, bytes, tags);
  if (model.ok()) return model;
  return WithAdvice(InContext(file.string(), model.status()), file, whole.parent_path());
} catch (const std::filesystem::filesystem_error& error) {
  return absl::ErrnoToStatus(error.code().value(), "cannot read " + path);
} catch (...) {
  return CurrentExceptionAsStatus();
}

}  // namespace millstream
