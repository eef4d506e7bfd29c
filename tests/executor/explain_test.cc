#include "millstream/executor/explain/drawing.h"
#include "millstream/tests/support/files.h"
#include "millstream/tests/support/output_checks.h"
#include "millstream/tests/support/simulated_gpu.h"
#include "millstream/tests/support/test_graph.h"

namespace millstream::testing {
namespace {

using Lines = std::vector<std::string>;

// What one pass says that it did, in the first program.
Lines Changed(const Explanation& explanation, std::string_view pass, std::string_view what) {
  const auto& passes = explanation.programs[0].passes;
  const auto found = std::ranges::find(passes, pass, &Explanation::Pass::name);
  if (found == passes.end()) return {"no such pass"};
  const auto change = std::ranges::find(found->changes, what, &Explanation::Change::what);
  return change == found->changes.end() ? Lines() : change->nodes;
}

Attrs Area(const std::string& name) {
  return {{"dtypes", std::vector{DType::kFloat}}, {"shared_name", name}};
}

TEST(ExplainTest, NamesWhatEachPassDid) {
  TestGraph graph({.cpu_devices = 2});
  graph.Add({"x", "Placeholder", {}, {{"dtype", DType::kFloat}}});
  graph.Add({"two", "Const", {}, {{"value", Tensor::Scalar(2.0F)}, {"dtype", DType::kFloat}}});
  graph.Add({"four", "Square", {"two"}});
  graph.Add({"sixteen", "Square", {"four"}});
  graph.Add({"same", "Identity", {"x"}});
  graph.Add({"scaled", "Mul", {"same", "sixteen"}});
  graph.Add({"y", "Neg", {"scaled"}});
  graph.Add({"put", "Stage", {"y"}, Area("frames"), "/cpu:1"});
  graph.Add({"unused", "Abs", {"x"}});
  const Explanation seen = Unwrap(graph.session().Explain({.feeds = {"x"}, .targets = {"put"}}));

  EXPECT_EQ(Changed(seen, "Prune", "pruned"), Lines{"unused (Abs)"});
  EXPECT_EQ(Changed(seen, "Place", "placed on CPU:1"), Lines{"put (Stage)"});
  EXPECT_EQ(Changed(seen, "Simplify", "bypassed"), Lines{"same (Identity)"});
  EXPECT_EQ(Changed(seen, "Simplify", "folded into a constant"),
            (Lines{"four (Square) = 4", "sixteen (Square) = 16"}));
  EXPECT_EQ(Changed(seen, "Simplify", "dropped, as nothing needs it now"), Lines{"two (Const)"});
  EXPECT_EQ(Changed(seen, "Fuse elementwise", "fused"), Lines{"y = scaled (Mul) + y (Neg)"});

  const std::string text = FormatExplanation(seen);
  EXPECT_TRUE(Contains(text,
                       "  run 1:\n    y (_Fused) on CPU:0, for 2 nodes\n"
                       "  run 2, after 1, may park:\n"
                       "    put (Stage) on CPU:1: staging area \"frames\"\n"));
  EXPECT_TRUE(Contains(text, "_Fused computes"));
  EXPECT_TRUE(Contains(PlanToDot(seen), "run 2, may park"));
  EXPECT_ERROR(graph.session().Explain({.fetches = {"typo"}}), Code::kNotFound, "typo");
}

TEST(ExplainTest, FollowsCallsAndLoops) {
  TestGraph graph;
  const DType type = DType::kFloat;
  graph.AddFunction({"small",
                     {{"a", type}},
                     {{"r", DType::kBool, "less:z:0"}},
                     {{"nine", "Const", {}, {{"value", Tensor::Scalar(9.0F)}, {"dtype", type}}},
                      {"less", "Less", {"a", "nine:output:0"}}}});
  graph.AddFunction({"grow", {{"a", type}}, {{"r", type, "exp:y:0"}}, {{"exp", "Exp", {"a"}}}});
  graph.Add({"x", "Placeholder", {}, {{"dtype", type}}});
  graph.Add({"w", "While", {"x"}, {{"cond", FunctionRef{"small"}}, {"body", FunctionRef{"grow"}}}});
  const Explanation seen = Unwrap(graph.session().Explain({{"x"}, {"w"}}));

  EXPECT_EQ(Changed(seen, "Inline calls", "inlined"), Lines{"w (While): small, grow"});
  const Lines moved = Changed(seen, "Extract loops", "moved into the loop w");
  EXPECT_EQ(std::ranges::count(moved, "w/body/exp (Exp)"), 1);
  ASSERT_EQ(seen.programs.size(), 2);
  EXPECT_EQ(seen.programs[1].title, "loop w");
  EXPECT_TRUE(Contains(FormatExplanation(seen), "if its branch is taken:\n    w/body/exp (Exp)"));
}

TEST(ExplainTest, ShowsTransfersAndFallingBack) {
  TestGraph graph({.gpu_platform = &SimulatedPlatform()});
  graph.Add({"x", "Placeholder", {}, {{"dtype", DType::kFloat}}});
  graph.Add({"there", "Identity", {"x"}, {}, "/gpu:0"});
  graph.Add({"y", "Exp", {"there"}, {}, "/gpu:0"});
  const Explanation seen = Unwrap(graph.session().Explain({{"x"}, {"y"}}));
  EXPECT_EQ(Changed(seen, "Place", "placed on CPU:0, having asked for /gpu:0"), Lines{"y (Exp)"});
  EXPECT_EQ(Changed(seen, "Add transfers", "added"),
            (Lines{"x (_Upload) on GPU:0", "there (_Download) on CPU:0"}));
}

TEST(ExplainTest, ShortensLongListsUnlessAskedNotTo) {
  TestGraph graph;
  const std::string value = graph.Const(Tensor::Scalar(1.0F));
  for (int i = 0; i < 30; ++i) graph.Add({Text("idle", i), "Neg", {value}});
  const Explanation seen = Unwrap(graph.session().Explain({.fetches = {value}}));
  EXPECT_TRUE(Contains(FormatExplanation(seen), "idle7 (Neg)\n    ... and 22 more\n"));
  EXPECT_TRUE(Contains(FormatExplanation(seen, /*in_full=*/true), "idle29 (Neg)"));
}

Graph Pipeline(const std::string& area) {
  Graph graph;
  EXPECT_OK(graph.Add({"x", "Placeholder", {}, {{"dtype", DType::kFloat}}}));
  EXPECT_OK(graph.Add({"minus", "Neg", {"x", "^lost"}}));
  EXPECT_OK(graph.Add({"put", "Stage", {"minus"}, Area(area), "/cpu:1"}));
  EXPECT_OK(graph.Add({"take", "Unstage", {}, Area(area), "/cpu:1"}));
  return graph;
}

TEST(DrawTest, JoinsStagingOpsThroughTheirArea) {
  const std::string dot = Unwrap(GraphToDot(Pipeline("frames")));
  for (const char* part :
       {R"(r0 [label="staging area \"frames\"\n/cpu:1" shape=cylinder)", "n3 -> r0", "r0 -> n4",
        "n2 -> n1 [style=dashed]", R"("lost\nmissing")", "{\nlabel=\"/cpu:1\""}) {
    EXPECT_TRUE(Contains(dot, part));
  }
}

TEST(DrawTest, StopsAtFeeds) {
  const Graph graph = Pipeline("frames");
  const std::string dot = Unwrap(GraphToDot(graph, {.feeds = {"minus"}, .targets = {"put"}}));
  EXPECT_TRUE(Contains(dot, "minus"));
  EXPECT_FALSE(Contains(dot, "Placeholder"));
  EXPECT_FALSE(Contains(dot, "take"));
  EXPECT_ERROR(GraphToDot(graph, {.fetches = {"typo"}}), Code::kNotFound, "typo");
}

TEST(DrawTest, NamesStayTextThroughGraphviz) {
  if (!IsInstalled("dot")) GTEST_SKIP() << "Graphviz is not installed";
  Graph graph = Pipeline("\"] x [a=\\N &lt; <b>\xff\x01\\");
  EXPECT_OK(graph.Add({std::string(100000, 'n'), "NoOp"}));
  const std::string svg = Unwrap(DotToSvg(Unwrap(GraphToDot(graph))));
  EXPECT_TRUE(Contains(svg, "&quot;&quot;] x [a=\\N &amp;lt; &lt;b&gt;\uFFFD\\x01\\&quot;</text>"));

  EXPECT_ERROR(DotToSvg("digraph {"), Code::kInternal, "syntax error");
  std::string tangle = "digraph {";
  for (int i = 0; i < 20000; ++i) tangle += Text(i / 20, "->", i * 7919 % 1009, ";");
  EXPECT_ERROR(DotToSvg(tangle + "}", std::chrono::milliseconds(1)), Code::kDeadlineExceeded,
               "Draw fewer nodes");
}

TEST(DrawTest, OnlySvgNeedsGraphviz) {
  const ScratchFolder folder;
  const std::string path = std::getenv("PATH");
  setenv("PATH", folder.Path().c_str(), 1);
  EXPECT_ERROR(SaveDrawing("digraph {}", folder.Path("a.svg")), Code::kFailedPrecondition,
               "Graphviz");
  EXPECT_OK(SaveDrawing("digraph {}", folder.Path("a.DOT")));
  setenv("PATH", path.c_str(), 1);
  EXPECT_EQ(folder.Read("a.DOT"), "digraph {}");
  EXPECT_ERROR(SaveDrawing("", folder.Path("a.png")), Code::kInvalidArgument, ".svg");
}

}  // namespace
}  // namespace millstream::testing
