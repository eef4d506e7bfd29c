#include "millstream/core/formats/graph_def.h"
#include "millstream/executor/inference/facts.h"
#include "millstream/executor/session.h"
#include "millstream/ops/standard_ops.h"
#include "millstream/tests/support/expect.h"
#include "millstream/tests/support/files.h"

namespace millstream::testing {
namespace {

using Dims = std::vector<int64_t>;

Graph GraphOf(const std::vector<Node>& nodes) {
  Graph graph;
  for (const Node& node : nodes) EXPECT_OK(graph.Add(node));
  return graph;
}

Graph Rewritten(const Graph& graph, GraphFormat format = GraphFormat::kBinary) {
  return Unwrap(ParseGraph(Unwrap(SerializeGraph(graph, format))));
}

std::string AttrOf(const Graph& graph, std::string_view node, std::string_view name) {
  const AttrValue* value = graph.FindNode(node)->attrs.Find(name);
  return value != nullptr ? ToString(*value) : "absent";
}

Node Ints(std::string name, std::initializer_list<int32_t> values) {
  return {std::move(name), "Const", {}, {{"value", Tensor::Vector(values)}}};
}

TEST(GraphWriterTest, KeepsEveryKindOfAttribute) {
  const FunctionRef call{"f", std::make_shared<Attrs>(Attrs{{"T", DType::kHalf}})};
  const AttrValue::List kinds = {
      int64_t{1} << 40,          0.1F,           false, std::string("\"\0\xff", 3), DType::kUint8,
      PartialShape{Dims{-1, 0}}, PartialShape(), call};
  Node node{"n", "Custom", {"^n", "n:1"}, {{"none", AttrValue::List()}}, "cpu:1"};
  for (size_t i = 0; i < kinds.size(); ++i) {
    node.attrs.Set(Text("one", i), kinds[i]);
    node.attrs.Set(Text("two", i), AttrValue::List(2, kinds[i]));
  }
  for (const GraphFormat format : {GraphFormat::kBinary, GraphFormat::kText}) {
    const Graph read = Rewritten(GraphOf({node}), format);
    for (const auto& [name, value] : node.attrs) EXPECT_EQ(AttrOf(read, "n", name), Text(value));
    const Node& copy = *read.FindNode("n");
    EXPECT_EQ(Unwrap(Unwrap(copy.attrs.Get<FunctionRef>("one7")).attrs->Get<DType>("T")),
              DType::kHalf);
    EXPECT_EQ(copy.inputs, (std::vector<std::string>{"n:1", "^n"}));
    EXPECT_EQ(copy.device, "/cpu:1");
  }
}

TEST(GraphWriterTest, KeepsTensorsExactly) {
  for (const Tensor& value :
       {Tensor::Vector({0.1F, -INFINITY, NAN, 1e-42F}), Tensor::Scalar(1.0 / 3),
        Tensor::Vector<int64_t>({INT64_MIN}), Tensor::Vector({true, false}),
        Tensor::Vector<int8_t>({-3, 4}), Tensor::Vector<std::string>({"", "a\nb"}),
        Tensor::Scalar(std::complex<float>(1, 2)), Tensor::Zeros(DType::kHalf, {0, 3}),
        Tensor::Zeros(DType::kFloat, {100})}) {
    for (const GraphFormat format : {GraphFormat::kBinary, GraphFormat::kText}) {
      const Graph read = Rewritten(GraphOf({{"c", "Const", {}, {{"value", value}}}}), format);
      EXPECT_TENSOR(read.FindNode("c")->attrs.Get<Tensor>("value"), value);
    }
  }
}

TEST(GraphWriterTest, AddsWhatTensorFlowRequires) {
  const Graph read = Rewritten(GraphOf({
      {"sum", "AddN", {"c", "c"}},
      Ints("c", {1, 2, 3}),
      {"two", "Const", {}, {{"value", Tensor::Scalar<int64_t>(2)}}},
      {"rows", "TensorSliceDataset", {"sum"}},
      {"first", "TakeDataset", {"rows", "two"}},
      {"size", "StageSize"},
      {"v", "VarHandleOp"},
      {"set", "AssignVariableOp", {"v", "c"}},
  }));
  EXPECT_EQ(AttrOf(read, "c", "dtype"), "int32");
  EXPECT_EQ(AttrOf(read, "sum", "N"), "2");
  EXPECT_EQ(AttrOf(read, "sum", "T"), "int32");
  EXPECT_EQ(AttrOf(read, "first", "output_types"), "[int32]");
  EXPECT_EQ(AttrOf(read, "first", "output_shapes"), "[[]]");
  EXPECT_EQ(AttrOf(read, "size", "dtypes"), "[]");
  EXPECT_EQ(AttrOf(read, "v", "dtype"), "int32");
}

TEST(GraphWriterTest, SavedFunctionsStillRun) {
  Graph graph = GraphOf({Ints("c", {3}), {"y", "twice", {"c"}, {{"T", DType::kInt32}}}});
  const AttrPlaceholder open{"T"};
  graph.AddFunction({.name = "twice",
                     .parameters = {{"x", open}},
                     .results = {{"y", open, "add:z:0"}},
                     .nodes = {{"add", "AddV2", {"x", "x"}, {{"T", open}}},
                               Ints("k", {1}),
                               {"also", "Neg", {"k"}}},
                     .control_results = {"also"}});
  const ScratchFolder folder;
  for (const char* name : {"g.pb", "g.pbtxt"}) {
    ASSERT_OK(SaveGraph(graph, folder.Path(name)));
    Graph read = Unwrap(LoadGraph(folder.Path(name)));
    EXPECT_EQ(read.FindFunction("twice")->nodes[2].inputs[0], "k:output:0");
    EXPECT_EQ(read.FindFunction("twice")->control_results.size(), 1);
    const auto session = Unwrap(Session::Create(std::move(read)));
    EXPECT_TENSOR(Unwrap(session->Run({}, {"y"}))[0], Tensor::Vector({6}));
  }
  EXPECT_TRUE(folder.Read("g.pbtxt").starts_with("node {"));
  EXPECT_ERROR(SaveGraph(graph, folder.Path("absent/g.pb")), Code::kNotFound, "absent/g.pb");
}

TEST(GraphWriterTest, NamesWhatAFileCannotHold) {
  const Tensor handle(DType::kResource, {});
  EXPECT_ERROR(SerializeGraph(GraphOf({{"c", "Const", {}, {{"value", handle}}}})),
               Code::kInvalidArgument, "node \"c\": attribute value");
  EXPECT_ERROR(SerializeGraph(GraphOf({{"n", "Op", {}, {{"a", AttrValue::List{1, "b"}}}}})),
               Code::kInvalidArgument, "mixes");
}

TEST(GraphFactsTest, FollowsAShapeThatTheGraphComputes) {
  const Graph graph = GraphOf({
      {"x", "Placeholder", {}, {{"dtype", DType::kFloat}, {"shape", PartialShape{Dims{-1, 4, 6}}}}},
      Ints("1", {1}),
      Ints("2", {2}),
      Ints("rest", {-1}),
      {"shape", "Shape", {"x"}},
      {"four", "StridedSlice", {"shape", "1", "2", "1"}},
      {"zero", "Const", {}, {{"value", Tensor::Scalar(0)}}},
      {"wanted", "ConcatV2", {"rest", "four", "zero"}},
      {"y", "Reshape", {"x", "wanted"}},
      {"cycle", "Neg", {"cycle"}},
  });
  GraphFacts facts(graph, StandardOps());
  const auto output = [&](const char* name) { return facts.Of(*graph.FindNode(name)).outputs[0]; };
  EXPECT_EQ(Text(output("y")), "float32[?,4]");
  ASSERT_OK(facts.Refine(*graph.FindNode("x"), 0, {Dims{2, -1, -1}}));
  EXPECT_EQ(Text(output("y")), "float32[12,4]");
  EXPECT_ERROR(facts.Refine(*graph.FindNode("x"), 0, {Dims{3}}), Code::kInvalidArgument, "[2,4,6]");
  EXPECT_FALSE(facts.Of(*graph.FindNode("cycle")).status.ok());
}

}  // namespace
}  // namespace millstream::testing
