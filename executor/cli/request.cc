#include "millstream/executor/cli/request.h"

#include <filesystem>

#include <absl/strings/match.h>

#include "millstream/core/formats/convert.h"
#include "millstream/core/formats/literal.h"
#include "millstream/core/formats/npy.h"

namespace millstream::cli {
namespace {

// Null if none is asked for and there is no obvious one.
absl::StatusOr<const Signature*> ChooseSignature(const std::string& name, const Model& model) {
  if (name.empty() && model.signatures.size() == 1) return &model.signatures.begin()->second;
  const auto found = model.signatures.find(name.empty() ? "serving_default" : name);
  if (found != model.signatures.end()) return &found->second;
  if (name.empty()) return nullptr;
  return NotFound("there is no signature ", Quoted(name),
                  "; the model has: ", KeysOf(model.signatures));
}

// A name is the signature's if it has it, and otherwise the graph's.
absl::StatusOr<std::string> FindTensor(const std::string& name, std::string_view role,
                                       const std::map<std::string, TensorInfo>* known,
                                       const Graph& graph) {
  if (known == nullptr) return name;
  if (const auto found = known->find(name); found != known->end()) {
    if (!found->second.name.empty()) return found->second.name;
    return Unimplemented("the ", role, " ", name, " is a sparse or ragged tensor; name its parts");
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Endpoint endpoint, Endpoint::Parse(name));
  if (graph.FindNode(endpoint.node) != nullptr) return name;
  return NotFound("the signature has no ", role, " ", Quoted(name), "; it has: ", KeysOf(*known));
}

std::string AdviseOnUnfed(const Signature& signature, const std::vector<Request::Feed>& feeds) {
  std::map<std::string, TensorInfo> unfed = signature.inputs;
  std::erase_if(unfed, [&](const auto& input) {
    return std::ranges::count(feeds, WithOutputIndex(input.second.name), &Request::Feed::tensor) >
           0;
  });
  return unfed.empty() ? "" : Text("These inputs of the signature have no --feed: ", KeysOf(unfed));
}

}  // namespace

bool IsPlaceholder(const std::string& tensor, const Graph& graph) {
  const Node* node = graph.FindNode(std::string_view(tensor).substr(0, tensor.find(':')));
  return node != nullptr && node->op.starts_with("Placeholder");
}

std::string WithOutputIndex(const std::string& tensor) {
  return tensor.find(':') == std::string::npos ? tensor + ":0" : tensor;
}

absl::StatusOr<Request> Request::From(const RunArguments& arguments, const Model& model) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Signature* signature,
                              ChooseSignature(arguments.signature, model));
  const auto* inputs = signature != nullptr ? &signature->inputs : nullptr;
  const auto* outputs = signature != nullptr ? &signature->outputs : nullptr;

  Request request{.signature = signature, .fetch_labels = arguments.fetches};
  for (const std::string& feed : arguments.feeds) {
    const std::string label = feed.substr(0, feed.find('='));
    MILLSTREAM_ASSIGN_OR_RETURN(const std::string tensor,
                                FindTensor(label, "input", inputs, model.graph));
    request.feeds.push_back({.label = label,
                             .tensor = WithOutputIndex(tensor),
                             .value = feed.substr(label.size() + 1),
                             .is_placeholder = IsPlaceholder(tensor, model.graph)});
  }
  if (outputs != nullptr && arguments.fetches.empty() && arguments.targets.empty()) {
    for (const auto& [name, info] : *outputs) request.fetch_labels.push_back(name);
  }
  for (const std::string& label : request.fetch_labels) {
    MILLSTREAM_ASSIGN_OR_RETURN(request.fetches.emplace_back(),
                                FindTensor(label, "output", outputs, model.graph));
  }
  if (signature != nullptr) request.advice = AdviseOnUnfed(*signature, request.feeds);
  return request;
}

absl::StatusOr<Tensor> ReadValue(const std::string& value, DType dtype) {
  if (!absl::EndsWithIgnoreCase(value, ".npy")) {
    absl::StatusOr<Tensor> literal = ParseLiteral(value, dtype);
    std::error_code unused;
    if (literal.ok() || !std::filesystem::exists(value, unused)) return literal;
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor stored, LoadNpy(value));
  return ConvertTensor(stored, dtype);
}

}  // namespace millstream::cli
