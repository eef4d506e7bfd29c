#include "millstream/executor/cli/bench/trial.h"

#include <random>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "millstream/core/formats/convert.h"
#include "millstream/executor/cli/request.h"
#include "millstream/executor/explain/needed_nodes.h"
#include "millstream/executor/graph_summary.h"
#include "millstream/ops/standard_ops.h"

namespace millstream::cli {
namespace {

// Outputs that nothing reads, of ops that compute something and change nothing.
std::vector<std::string> LikelyFetches(const Graph& graph) {
  std::vector<std::string> fetches;
  for (const Node* node : GraphSummary::Of(graph).unread) {
    const OpDef* op = StandardOps().Find(node->op);
    const bool is_call = node->op.ends_with("PartitionedCall");
    if (op == nullptr || node->inputs.empty() || (op->effect > kReads && !is_call)) continue;
    const std::vector<TensorInfo> outputs = DescribeOutputs(*node);
    if (!outputs.empty() && IsPlain(outputs[0].dtype)) fetches.push_back(node->name);
  }
  return fetches;
}

// Those that the step reads and that are not fed, by name.
std::vector<const Node*> UnfedPlaceholders(const Graph& graph, const StepSpec& spec) {
  std::vector<const Node*> placeholders;
  // A wrong name is left for planning to report.
  for (const Node* node : FindNeededNodes(graph, spec).value_or(std::vector<const Node*>())) {
    if (node->op == "Placeholder" || node->op == "PlaceholderV2") placeholders.push_back(node);
  }
  std::ranges::sort(placeholders, {}, &Node::name);
  return placeholders;
}

// The inputs to generate, each under its label: the signature's, and then any other placeholders.
// Adds them to the feeds.
std::vector<std::pair<std::string, TensorInfo>> AddUnfedInputs(const Request& request,
                                                               const Graph& graph, StepSpec& spec) {
  std::vector<std::pair<std::string, TensorInfo>> inputs;
  const auto add = [&](const std::string& label, const TensorInfo& info) {
    const std::string tensor = WithOutputIndex(info.name);
    if (info.name.empty() || std::ranges::count(spec.feeds, tensor) > 0) return;
    spec.feeds.push_back(tensor);
    inputs.emplace_back(label, info);
  };
  if (request.signature != nullptr) {
    for (const auto& [label, info] : request.signature->inputs) add(label, info);
  }
  for (const Node* node : UnfedPlaceholders(graph, spec)) {
    add(node->name, DescribeOutputs(*node).at(0));
  }
  return inputs;
}

// Takes the input's entry out of `asked`, a list of NAME=2,3, if it has one.
absl::StatusOr<Shape> ChooseShape(const std::string& label, const PartialShape& stated,
                                  int64_t batch, std::vector<std::string>& asked) {
  std::vector<int64_t> dims = stated.dims.value_or(std::vector<int64_t>());
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] < 0) dims[i] = i == 0 ? batch : 1;
  }
  const auto entry = std::ranges::find_if(asked, [&](const std::string& text) {
    return WithOutputIndex(text.substr(0, text.find('='))) == WithOutputIndex(label);
  });
  if (entry == asked.end()) return Shape::From(dims);
  dims.clear();
  const std::string extents = entry->substr(entry->find('=') + 1);
  for (const auto& extent :
       absl::StrSplit(extents, absl::ByAnyChar("[](), x"), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(extent, &dims.emplace_back())) {
      return InvalidArgument("--shape ", *entry, " is not like NAME=1,224,224,3");
    }
  }
  asked.erase(entry);
  return Shape::From(dims);
}

// Fractions in [0, 1), or zeros and ones, which suit indices, masks and flags alike.
absl::StatusOr<Tensor> Generate(DType dtype, const Shape& shape, std::mt19937& random) {
  if (dtype == DType::kString) return Tensor(dtype, shape);
  if (!IsPlain(dtype)) return InvalidArgument("cannot make up a ", dtype);
  const bool is_whole = !ConvertTensor(Tensor::Scalar(0.5F), dtype).ok();
  Tensor numbers(DType::kFloat, shape);
  for (float& number : numbers.mutable_values<float>()) {
    number = static_cast<float>(random() % (is_whole ? 2 : 1024)) / (is_whole ? 1.0F : 1024.0F);
  }
  return ConvertTensor(numbers, dtype);
}

}  // namespace

absl::StatusOr<Trial> Trial::From(const BenchArguments& arguments, const Model& model,
                                  Session& session) {
  MILLSTREAM_ASSIGN_OR_RETURN(Request request, Request::From(arguments.run, model));
  if (request.fetches.empty() && arguments.run.targets.empty()) {
    request.fetch_labels = request.fetches = LikelyFetches(model.graph);
    if (request.fetches.empty()) {
      return InvalidArgument("nothing to time. Give --fetch, --target or --signature");
    }
  }
  Trial trial{.spec = {.fetches = request.fetches, .targets = arguments.run.targets},
              .fetch_labels = request.fetch_labels};
  std::erase_if(request.feeds, [&](const Request::Feed& feed) {
    if (std::ranges::count(trial.spec.feeds, feed.tensor) > 0) return true;
    trial.spec.feeds.push_back(feed.tensor);
    return false;
  });
  const auto unfed = AddUnfedInputs(request, model.graph, trial.spec);
  MILLSTREAM_ASSIGN_OR_RETURN(const PreparedStep step, session.Prepare(trial.spec));

  const auto add = [&](const std::string& label, absl::StatusOr<Tensor> value, bool generated) {
    if (!value.ok()) return InContext("input " + label, value.status());
    trial.values.push_back(*std::move(value));
    trial.feed_labels.push_back(label);
    trial.generated.push_back(generated);
    return absl::OkStatus();
  };
  const auto next_type = [&] { return step.feed_types()[trial.values.size()]; };
  for (const Request::Feed& feed : request.feeds) {
    MILLSTREAM_RETURN_IF_ERROR(add(feed.label, ReadValue(feed.value, next_type()), false));
  }
  std::mt19937 random;
  std::vector<std::string> shapes = arguments.shapes;
  for (const auto& [label, info] : unfed) {
    MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape,
                                ChooseShape(label, info.shape, arguments.batch, shapes));
    MILLSTREAM_RETURN_IF_ERROR(add(
        label, Generate(next_type() == DType::kInvalid ? info.dtype : next_type(), shape, random),
        true));
  }
  if (!shapes.empty()) {
    return InvalidArgument("--shape ", shapes[0], " names no generated input. The inputs are ",
                           trial.feed_labels);
  }
  return trial;
}

}  // namespace millstream::cli
