// Function calls, branches and loops.
#include <future>

#include "millstream/resources/iterator.h"
#include "millstream/resources/resource_manager.h"
#include "millstream/tests/support/test_ops.h"

namespace millstream::testing {
namespace {

constexpr DType kInt = DType::kInt32;

Tensor Int(int32_t value) { return Tensor::Scalar(value); }
Node Constant(std::string name, int32_t value, std::vector<std::string> after = {}) {
  return {std::move(name), "Const", std::move(after), {{"value", Int(value)}}};
}

class ControlFlowTest : public ::testing::Test {
 protected:
  explicit ControlFlowTest(SessionOptions options = {}) : graph(std::move(options)) {}

  // Parameters and results are int32.
  FunctionRef Define(const std::string& name, const std::vector<std::string>& parameters,
                     const std::vector<std::string>& results, std::vector<Node> nodes = {}) {
    FunctionDef function{.name = name, .nodes = std::move(nodes)};
    for (const std::string& parameter : parameters)
      function.parameters.push_back({parameter, kInt});
    for (const std::string& source : results) function.results.push_back({"result", kInt, source});
    for (const Node& node : function.nodes) {
      if (node.op == "Stage") function.control_results.push_back(node.name);
    }
    graph.AddFunction(std::move(function));
    return {name};
  }

  // A loop body of (i, n, a, b) that counts i up and gives a and b their next values.
  FunctionRef Body(const std::string& name, const std::string& a, const std::string& b,
                   std::vector<Node> nodes = {}) {
    nodes.push_back(Constant("one", 1));
    nodes.push_back({"next", "Add", {"i", "one:output:0"}});
    return Define(name, {"i", "n", "a", "b"}, {"next:z:0", "n", a, b}, std::move(nodes));
  }

  // Runs while i < x.
  std::string Loop(const FunctionRef& body, int32_t a, int32_t b) {
    const FunctionRef less =
        Define("less", {"i", "n", "a", "b"}, {"less:z:0"}, {{"less", "Less", {"i", "n"}}});
    return graph.Op("While", {graph.Const(Int(0)), x, graph.Const(Int(a)), graph.Const(Int(b))},
                    {{"cond", less}, {"body", body}});
  }

  absl::StatusOr<Tensor> Fetch(const std::string& tensor, int32_t fed) {
    return graph.Fetch(tensor, {{x, Int(fed)}});
  }

  TestGraph graph;
  std::string x = graph.Placeholder(kInt);
  StagedInts area{graph, "area"};
};

TEST_F(ControlFlowTest, CallsNestAndRunOnlyTheResultsThatAreRead) {
  const FunctionRef twice = Define("twice", {"a"}, {"sum:z:0", "odd:y:0"},
                                   {{"sum", "Add", {"a", "a"}}, {"odd", "NoSuchOp", {"a"}}});
  const FunctionRef outer = Define("outer", {"a"}, {"second:result:0"},
                                   {{"first", "PartitionedCall", {"a"}, {{"f", twice}}},
                                    {"second", "twice", {"first:output:0"}}});
  EXPECT_TENSOR(Fetch(graph.Op("StatefulPartitionedCall", {x}, {{"f", outer}}), 3), Int(12));
}

TEST_F(ControlFlowTest, ACallsEffectsComeAfterItsControlInputsAndBeforeItsResults) {
  const FunctionRef put = Define("put", {"a"}, {"a"}, {{"put", "Stage", {"a"}, area.attrs}});
  const std::string first = graph.Op("PartitionedCall", {x}, {{"f", put}});
  const std::string second =
      graph.Op("PartitionedCall", {graph.Const(Int(2)), "^" + first}, {{"f", put}});
  EXPECT_TENSOR(Fetch(graph.Op("StageSize", {"^" + graph.Op("Neg", {second})}, area.attrs), 1),
                Int(2));
  EXPECT_EQ(area.Take(), 1);
}

TEST_F(ControlFlowTest, BadCallsAreRefused) {
  const FunctionRef self = Define("self", {"a"}, {"call:result:0"}, {{"call", "self", {"a"}}});
  const auto call = [&](const FunctionRef& f, std::vector<std::string> inputs) {
    return Fetch(graph.Op("PartitionedCall", std::move(inputs), {{"f", f}}), 1);
  };
  EXPECT_ERROR(call(self, {x}), Code::kInvalidArgument, "recursive");
  const FunctionRef same = Define("same", {"a"}, {"a"}, {});
  EXPECT_ERROR(call(same, {x, x}), Code::kInvalidArgument, "takes 1 arguments but is given 2");
  EXPECT_ERROR(call({"ghost"}, {x}), Code::kNotFound, "no function \"ghost\"");
}

TEST_F(ControlFlowTest, IfAndCaseRunOneBranchWithItsEffects) {
  const FunctionRef put = Define("put", {"a"}, {"a"}, {{"put", "Stage", {"a"}, area.attrs}});
  const FunctionRef take =
      Define("take", {"a"}, {"take:values:0"}, {{"take", "Unstage", {}, area.attrs}});
  const FunctionRef nine = Define("nine", {"a"}, {"nine:output:0"}, {Constant("nine", 9)});
  const std::string five = graph.Const(Int(5));
  const std::string either =
      graph.Op("If", {x, five}, {{"then_branch", put}, {"else_branch", take}});
  const std::string any = graph.Op("Case", {x, five}, {{"branches", std::vector{take, put, nine}}});

  EXPECT_TENSOR(Fetch(either, 1), Int(5));
  EXPECT_TENSOR(Fetch(any, 1), Int(5));
  EXPECT_TENSOR(Fetch(any, -1), Int(9));
  EXPECT_EQ(area.Size(), 2);
  EXPECT_TENSOR(Fetch(either, 0), Int(5));
  EXPECT_TENSOR(Fetch(any, 0), Int(5));
  EXPECT_EQ(area.Size(), 0);
}

TEST_F(ControlFlowTest, SwitchKillsOneSideAndMergeTakesTheOther) {
  const std::string positive = graph.Op("Greater", {x, graph.Const(Int(0))});
  const std::string gate = graph.Op("Switch", {x, positive});
  const std::string negated = graph.Op("Neg", {gate + ":0"});
  const std::string pivot = graph.Op("Identity", {gate + ":1"});
  const std::string seven = graph.Add(Constant("seven", 7, {"^" + pivot}));
  const std::string merge = graph.Op("Merge", {negated, seven});
  const std::string only_negative = graph.Op("Neg", {graph.Op("Merge", {negated, negated})});

  for (int round = 0; round < 2; ++round) {
    EXPECT_TENSOR(Fetch(merge, 3), Int(7));
    EXPECT_TENSOR(Fetch(merge, -3), Int(3));
    EXPECT_TENSOR(Fetch(merge + ":1", 3), Int(1));
    EXPECT_TENSOR(Fetch(only_negative, -3), Int(-3));
    EXPECT_ERROR(Fetch(only_negative, 3), Code::kInvalidArgument, "branch that was not taken");
    EXPECT_ERROR(Fetch(seven, -3), Code::kInvalidArgument, "branch that was not taken");
  }
}

TEST_F(ControlFlowTest, LoopVariablesChangeTogether) {
  const std::string fibonacci =
      Loop(Body("step", "b", "sum:z:0", {{"sum", "Add", {"a", "b"}}}), 0, 1);
  const std::string swap = Loop(Body("swap", "b", "a"), 4, 5);
  EXPECT_TENSOR(Fetch(fibonacci + ":2", 10), Int(55));
  EXPECT_TENSOR(Fetch(fibonacci + ":2", 0), Int(0));
  EXPECT_TENSOR(Fetch(fibonacci + ":1", 10), Int(10));
  EXPECT_TENSOR(Fetch(swap + ":2", 3), Int(5));
  EXPECT_TENSOR(Fetch(swap + ":3", 3), Int(4));
}

TEST_F(ControlFlowTest, LoopsNest) {
  const FunctionRef count =
      Body("count", "more:z:0", "b", {{"more", "Add", {"a", "one:output:0"}}});
  const Node inner = {
      "inner", "While", {"b", "i", "a", "b"}, {{"cond", FunctionRef{"less"}}, {"body", count}}};
  EXPECT_TENSOR(Fetch(Loop(Body("outer", "inner:output:2", "b", {inner}), 0, 0) + ":2", 100),
                Int(4950));
}

TEST_F(ControlFlowTest, ALoopsEffectsRunEvenIfOnlyAnInvariantIsRead) {
  EXPECT_TENSOR(
      Fetch(Loop(Body("put", "a", "b", {{"put", "Stage", {"i"}, area.attrs}}), 4, 5) + ":3", 3),
      Int(5));
  EXPECT_EQ(area.Size(), 3);
}

TEST_F(ControlFlowTest, ALoopParksAndItsTakesAreFinal) {
  const FunctionRef add =
      Body("add", "sum:z:0", "b",
           {{"take", "Unstage", {}, area.attrs}, {"sum", "Add", {"a", "take:values:0"}}});
  const std::string total = Loop(add, 0, 0) + ":2";
  Session& session = graph.session();
  auto result = std::async(std::launch::async, [&] { return session.Run({{x, Int(3)}}, {total}); });
  for (const int32_t value : {1, 10, 100}) {
    graph.AwaitParked(1);
    ASSERT_OK(area.Put(value));
  }
  EXPECT_TENSOR(Unwrap(result.get())[0], Int(111));

  ASSERT_OK(area.Put(1));
  ASSERT_OK(graph.Run(graph.Op("StageClose", {}, area.attrs)));
  EXPECT_ERROR(Fetch(total, 2), Code::kOutOfRange, "was not put back");
}

TEST_F(ControlFlowTest, AThreadThatWakesAStepIsNotCaughtInItsLoop) {
  const FunctionRef spin = Define("spin", {"i", "n", "a", "b"}, {"i", "n", "b", "a"});
  x = area.take;
  const std::string loop = Loop(spin, 0, 0) + ":2";
  const PreparedStep step = Unwrap(graph.session().Prepare({.fetches = {loop}}));
  for (int i = 0; i < 100; ++i) {  // So far the loop has always been short.
    ASSERT_OK(area.Put(0));
    ASSERT_OK(step.Run());
  }
  CancelSource source;
  auto endless =
      std::async(std::launch::async, [&] { return step.Run({}, {.cancel = source.get_token()}); });
  graph.AwaitParked(1);
  ASSERT_OK(area.Put(1));
  source.request_stop();
  EXPECT_ERROR(endless.get(), Code::kCancelled, "was not put back");
}

TEST_F(ControlFlowTest, AnEndlessLoopEndsOnItsDeadlineOrPollHook) {
  const std::string endless =
      Loop(Define("spin", {"i", "n", "a", "b"}, {"i", "n", "b", "a"}), 0, 0) + ":2";
  const auto run = [&](const RunOptions& options) {
    return graph.session().Run({{x, Int(1)}}, {endless}, {}, options);
  };
  EXPECT_ERROR(run(RunOptions::Within(std::chrono::milliseconds(5))), Code::kDeadlineExceeded, "");
  EXPECT_ERROR(run({.poll = [] { return Aborted("interrupted"); }}), Code::kAborted, "interrupted");
}

TEST_F(ControlFlowTest, ALoopThatIsFirstToSeeTheDeadlineDoesNotMakeTheStepsTakesFinal) {
  const StagedInts empty(graph, "empty");
  Loop(Define("spin", {"i", "n", "a", "b"}, {"i", "n", "b", "a"}), 0, 0);
  const std::string zero = graph.Const(Int(0));
  const std::string endless =
      graph.Op("While", {zero, area.take, zero, zero},
               {{"cond", FunctionRef{"less"}}, {"body", FunctionRef{"spin"}}});
  ASSERT_OK(area.Put(7));
  const PreparedStep step =
      Unwrap(graph.session().Prepare({.fetches = {empty.take, endless + ":2"}}));
  EXPECT_ERROR(step.Run({}, RunOptions::Within(std::chrono::milliseconds(5))),
               Code::kDeadlineExceeded, "");
  EXPECT_EQ(area.Size(), 1);
}

// A pipeline that maps one element, in a session with as many threads as the parameter says.
class DatasetLoopTest : public ControlFlowTest, public ::testing::WithParamInterface<int> {
 protected:
  DatasetLoopTest() : ControlFlowTest({.threads = GetParam()}) {
    Loop(Body("count", "a", "b"), 0, 0);
    Define("spin", {"i", "n", "a", "b"}, {"i", "n", "b", "a"});
  }

  // A loop of `body` from 0 to "a", after the nodes that `after` names.
  static std::vector<Node> LoopNodes(const std::string& body, std::vector<std::string> after = {}) {
    return {Constant("zero", 0, std::move(after)),
            {"loop",
             "While",
             {"zero:output:0", "a", "a", "a"},
             {{"cond", FunctionRef{"less"}}, {"body", FunctionRef{body}}}}};
  }

  // The get of an initialised iterator. The function is of "a", and gives "loop"'s counter.
  std::string Reader(int32_t element, std::vector<Node> nodes) {
    const std::string name = Text("pipeline", ++pipelines);
    Attrs spec = {{"output_types", std::vector{kInt}},
                  {"output_shapes", std::vector{PartialShape::Of({})}},
                  {"shared_name", name},
                  {"f", Define(name, {"a"}, {"loop:output:0"}, std::move(nodes))}};
    const std::string iterator = graph.Op("IteratorV2", {}, spec);
    const std::string one = graph.Op("TensorDataset", {graph.Const(Int(element))}, spec);
    EXPECT_OK(graph.Run(graph.Op("MakeIterator", {graph.Op("MapDataset", {one}, spec), iterator})));
    return graph.Op("IteratorGetNext", {iterator}, spec);
  }

  absl::Status RunBriefly(const std::vector<std::string>& targets) {
    const PreparedStep step = Unwrap(graph.session().Prepare({.targets = targets}));
    return step.Run({}, RunOptions::Within(std::chrono::milliseconds(5))).status();
  }

  static constexpr int32_t kManyTurns = 1'000'000;
  int pipelines = 0;
};

INSTANTIATE_TEST_SUITE_P(Threads, DatasetLoopTest, ::testing::Values(0, 1));

TEST_P(DatasetLoopTest, EndlessLoopsDoNotKeepTheirReaderPastItsDeadline) {
  const std::string get = Reader(1, LoopNodes("spin"));
  EXPECT_ERROR(RunBriefly({get}), Code::kDeadlineExceeded, get);
  EXPECT_ERROR(RunBriefly({get, Reader(1, LoopNodes("spin"))}), Code::kDeadlineExceeded, get);
}

TEST_P(DatasetLoopTest, NorDoesOneThatTheReaderItselfWakes) {
  std::vector<Node> nodes = LoopNodes("spin", {"^gate"});
  nodes.push_back({"gate", "Unstage", {}, area.attrs});
  const std::string get = Reader(1, std::move(nodes));
  EXPECT_ERROR(RunBriefly({get}), Code::kDeadlineExceeded, get);
  EXPECT_ERROR(RunBriefly({get, graph.Op("Stage", {graph.Const(Int(1))}, area.attrs)}),
               Code::kDeadlineExceeded, get);
}

TEST_P(DatasetLoopTest, ALongLoopOutlivesALateReaderAndGivesItsElementToTheHost) {
  std::vector<Node> nodes = LoopNodes("count");
  nodes.push_back({"put", "Stage", {"loop:output:0"}, area.attrs});
  const std::string get = Reader(kManyTurns, std::move(nodes));
  const auto iterator = Unwrap(graph.session().resources().Find<Iterator>({"pipeline1"}));
  if (RunBriefly({get}).ok()) GTEST_SKIP() << "the loop was too quick";
  EXPECT_TENSOR(Unwrap(iterator->GetNext())[0], Int(kManyTurns));
  EXPECT_EQ(area.Take(), kManyTurns);
}

TEST_P(DatasetLoopTest, ALongLoopEndsEvenIfNobodyReadsAgain) {
  std::vector<Node> nodes = LoopNodes("count");
  nodes.push_back({"put", "Stage", {"loop:output:0"}, area.attrs});
  RunBriefly({Reader(kManyTurns, std::move(nodes))}).IgnoreError();
  EXPECT_EQ(area.Take(), kManyTurns);
}

TEST_F(ControlFlowTest, RunsTensorFlow1Frames) {
  graph.Add({"enter", "Enter", {graph.Const(Int(1))}, {{"frame_name", "loop"}}});
  graph.Add({"limit", "Enter", {x}, {{"frame_name", "loop"}, {"is_constant", true}}});
  graph.Add({"merge", "Merge", {"enter", "next"}});
  graph.Add({"less", "Less", {"merge", "limit"}});
  graph.Add({"cond", "LoopCond", {"less"}});
  graph.Add({"switch", "Switch", {"merge", "cond"}});
  graph.Add({"double", "Add", {"switch:1", "switch:1"}});
  graph.Add({"next", "NextIteration", {"double"}});
  graph.Add({"exit", "Exit", {"switch"}});

  EXPECT_TENSOR(Fetch("exit", 100), Int(128));
  EXPECT_ERROR(Fetch("double", 100), Code::kInvalidArgument, "inside a loop");
  EXPECT_ERROR(Fetch(graph.Op("Add", {"double", x}), 1), Code::kInvalidArgument, "different loops");
  EXPECT_ERROR(Fetch(graph.Op("Exit", {x}), 1), Code::kInvalidArgument, "not in a loop");
}

}  // namespace
}  // namespace millstream::testing
