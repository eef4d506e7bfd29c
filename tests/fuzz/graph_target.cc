// An input is a model file: a GraphDef or a SavedModel, in binary or in text. It is loaded and
// summarised, and then some of the nodes that nothing reads are run.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include <google/protobuf/text_format.h>

#include "millstream/core/formats/graph_def.h"
#include "millstream/executor/graph_summary.h"
#include "millstream/tests/fuzz/message_mutator.h"
#include "millstream/tests/fuzz/sandbox.h"

namespace millstream::fuzz {
namespace {

namespace protobuf = google::protobuf;
using testing::TextConst;
using testing::TextNode;

constexpr size_t kMostSteps = 6;

std::string Int(std::string_view name, int value) {
  return TextConst(name, "DT_INT32", Text("int_val: ", value));
}

// A function from the int32 `x` to the output of the node `y`.
std::string Function(std::string_view name, std::string_view type, std::string_view output,
                     const std::string& nodes) {
  std::string body;
  std::istringstream lines(nodes);
  for (std::string line; std::getline(lines, line);) body += line.replace(0, 4, "node_def");
  return Text("function { signature { name: '", name, "' input_arg { name: 'x' type: DT_INT32 }",
              " output_arg { name: 'r' type: ", type, " } } ", body,
              " ret { key: 'r' value: 'y:", output, ":0' } }\n");
}

std::string FunctionsSeed() {
  const std::string_view types = "output_types=list { type: DT_INT32 }";
  const std::string_view shapes = "output_shapes=list { shape {} }";
  return Int("zero", 0) + TextNode("call", "PartitionedCall", {"zero", "f=func { name: 'next' }"}) +
         TextNode("if", "If",
                  {"call", "zero", "then_branch=func { name: 'next' }",
                   "else_branch=func { name: 'next' }"}) +
         TextNode("case", "Case", {"zero", "if", "branches=list { func { name: 'next' } }"}) +
         TextNode("while", "While",
                  {"case", "cond=func { name: 'small' }", "body=func { name: 'next' }"}) +
         TextNode("one", "TensorDataset", {"zero"}) +
         TextNode("map", "MapDataset", {"one", "f=func { name: 'next' }", types, shapes}) +
         TextNode("iterator", "IteratorV2", {types, shapes}) +
         TextNode("start", "MakeIterator", {"map", "iterator"}) +
         TextNode("get", "IteratorGetNext", {"iterator", "^start", types, shapes}) + "library {" +
         Function("next", "DT_INT32", "z",
                  Int("c", 1) + TextNode("y", "AddV2", {"x", "c:output:0"})) +
         Function("small", "DT_BOOL", "z",
                  Int("c", 5) + TextNode("y", "Less", {"x", "c:output:0"})) +
         "}";
}

std::string FramesSeed() {
  const std::string_view frame = "frame_name=s: 'loop'";
  return Int("zero", 0) + Int("three", 3) + TextNode("v", "VariableV2", {"dtype=type: DT_INT32"}) +
         TextNode("set", "Assign", {"v", "three"}) + TextNode("enter", "Enter", {"zero", frame}) +
         TextNode("limit", "RefEnter", {"set", frame, "is_constant=b: true"}) +
         TextNode("merge", "Merge", {"enter", "next"}) +
         TextNode("less", "Less", {"merge", "limit"}) + TextNode("cond", "LoopCond", {"less"}) +
         TextNode("switch", "Switch", {"merge", "cond"}) +
         TextNode("add", "Add", {"switch:1", "limit"}) +
         TextNode("next", "NextIteration", {"add"}) + TextNode("exit", "Exit", {"switch"}) +
         TextNode("odd", "Equal", {"exit", "three"}) + TextNode("if", "Switch", {"exit", "odd"}) +
         TextNode("minus", "Neg", {"if:1"}) + TextNode("either", "Merge", {"if", "minus"});
}

std::string LayersSeed() {
  const std::string square = "tensor_shape { dim { size: 3 } dim { size: 3 } }";
  return TextNode("x", "Placeholder",
                  {"dtype=type: DT_FLOAT", "shape=shape { dim { size: -1 } dim { size: 3 } }"}) +
         TextConst("w", "DT_FLOAT", square + " float_val: [1, 2]") + Int("axis", 1) +
         TextConst("b", "DT_FLOAT",
                   "tensor_shape { dim { size: 3 } } tensor_content: 'abcdefghijkl'") +
         TextNode("product", "MatMul", {"x", "w"}) + TextNode("sum", "BiasAdd", {"product", "b"}) +
         TextNode("relu", "Relu", {"sum"}) + TextNode("tanh", "Tanh", {"relu"}) +
         TextNode("scaled", "Mul", {"tanh", "b"}) + TextNode("mean", "Mean", {"scaled", "axis"});
}

// Null unless `input` is a message of that type, in binary or text.
std::unique_ptr<protobuf::Message> Parse(const std::string& input, std::string_view type) {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  const protobuf::LogSilencer silence;
#endif
  auto message = NewMessage(type);
  protobuf::TextFormat::Parser parser;
  parser.SetRecursionLimit(100);
  const bool parsed =
      message->ParseFromString(input) || parser.ParseFromString(input, message.get());
  return parsed ? std::move(message) : nullptr;
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds = {FunctionsSeed(), FramesSeed(), LayersSeed()};
  for (const auto& file : std::filesystem::recursive_directory_iterator(EXAMPLES)) {
    if (file.path().extension() != ".pbtxt") continue;
    seeds.push_back((std::ostringstream() << std::ifstream(file.path()).rdbuf()).str());
  }
  for (const std::string& text : std::vector(seeds)) {
    seeds.push_back(Parse(text, "GraphDef")->SerializeAsString());
  }
  const std::string saved_model =
      "saved_model_schema_version: 1 meta_graphs { meta_info_def { tags: 'serve' } graph_def {" +
      FramesSeed() +
      "} collection_def { key: 'legacy_init_op' value { node_list { value: 'set' } } }"
      " signature_def { key: 's' value { outputs { key: 'y' value { name: 'exit:0' } } } } }";
  seeds.push_back(Parse(saved_model, "SavedModel")->SerializeAsString());
  return seeds;
}

std::vector<std::pair<std::string, Tensor>> FeedsFor(const GraphSummary& summary) {
  constexpr int64_t kLargestFeed = 4096;
  std::vector<std::pair<std::string, Tensor>> feeds;
  for (const Node* node : summary.placeholders) {
    for (const TensorInfo& output : DescribeOutputs(*node)) {
      std::vector<int64_t> dims = output.shape.dims.value_or(std::vector<int64_t>());
      std::ranges::replace(dims, PartialShape::kUnknown, 2);
      const absl::StatusOr<Shape> shape = Shape::From(dims);
      if (!shape.ok() || shape->size() > kLargestFeed) continue;
      feeds.emplace_back(output.name, Tensor::Zeros(output.dtype, *shape));
    }
  }
  return feeds;
}

bool Run(std::string_view input) {
  if (verbose) {
    if (const auto graph = Parse(std::string(input), "GraphDef")) std::cerr << graph->DebugString();
  }
  absl::StatusOr<Model> model = LoadModel(Folder().Write("model", input));
  if (!Accepted(model.status())) return false;
  const GraphSummary summary = GraphSummary::Of(model->graph);
  CountCpuDevices(model->graph);
  const auto feeds = FeedsFor(summary);
  std::vector<StepSpec> steps;
  for (const Node* node : summary.unread | std::views::take(kMostSteps)) {
    StepSpec& step = steps.emplace_back();
    (DescribeOutputs(*node).empty() ? step.targets : step.fetches).push_back(node->name);
  }

  const auto session = Session::Load(*std::move(model), SandboxOptions(), Briefly());
  if (!Accepted(session.status())) return false;
  for (const StepSpec& step : steps) {
    Accepted((*session)->Run(feeds, step.fetches, step.targets, Briefly()).status());
  }
  return true;
}

void Mutate(std::string& input, Random& random) {
  const auto message = Parse(input, input.starts_with('\x08') ? "SavedModel" : "GraphDef");
  if (!message) return;
  MutateMessage(*message, random);
  input = message->SerializeAsString();
  if (random() % 16 == 0) protobuf::TextFormat::PrintToString(*message, &input);
}

}  // namespace

const Target kGraph{"graph", Seeds, Run, Mutate};

}  // namespace millstream::fuzz
