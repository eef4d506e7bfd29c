// What Session::StartTrace() records.
#include <future>
#include <set>

#include "millstream/resources/resource_manager.h"
#include "millstream/resources/staging_area.h"
#include "millstream/tests/support/simulated_gpu.h"
#include "millstream/tests/support/test_ops.h"

namespace millstream::testing {
namespace {

using Labels = std::vector<std::string>;

class TraceTest : public ::testing::Test {
 protected:
  std::vector<Trace::Span> SpansOf(const std::string& node) const {
    std::vector<Trace::Span> spans;
    std::ranges::copy_if(trace.spans, std::back_inserter(spans), [&](const Trace::Span& span) {
      return trace.nodes[span.node].name == node;
    });
    return spans;
  }
  const std::string& NameOf(int32_t span) const {
    return trace.nodes[trace.spans.at(span).node].name;
  }

  // The labels in each state of the resource, with a "?" for each missing component.
  std::vector<Labels> History(const std::string& resource) const {
    std::vector<Labels> history;
    for (const Trace::State& state : trace.states) {
      if (trace.resources[state.resource].name != resource) continue;
      Labels& labels = history.emplace_back();
      for (const auto& item : state.items) {
        labels.push_back(item.label + std::string(item.missing, '?'));
      }
    }
    return history;
  }

  void Start(const StepSpec& spec) {
    Unwrap(graph.session().Prepare(spec)).RunAsync({}, {}, [](auto&&) {});
    while (graph.session().Advance()) {
    }
  }

  TestGraph graph{{.schedule_seed = 1}};
  StagedInts a{graph, "a", 4};
  Trace trace;
};

TEST_F(TraceTest, GivesEachNodeASpanThatFollowsItsInputs) {
  TestGraph plain({.threads = 0});
  const std::string x = plain.Placeholder(DType::kInt32);
  const std::string first = plain.Op("Neg", {x});
  const std::string second = plain.Op("Square", {first});
  EXPECT_OK(plain.Fetch(second, {{x, Tensor::Scalar(1)}}));  // Not traced.
  plain.session().StartTrace();
  for (int i = 0; i < 100; ++i) EXPECT_OK(plain.Fetch(second, {{x, Tensor::Scalar(i)}}));
  trace = plain.session().StopTrace();

  ASSERT_EQ(trace.steps.size(), 100);
  EXPECT_EQ(trace.plans.at(0).title, Text("a step to fetch ", Quoted(second)));
  EXPECT_EQ(SpansOf(first).size(), 100);
  ASSERT_EQ(SpansOf(second).size(), 100);
  for (const Trace::Span& span : SpansOf(second)) {
    EXPECT_EQ(NameOf(span.enabled_by), first);
    EXPECT_EQ(trace.spans[span.enabled_by].step, span.step);
    EXPECT_LE(trace.steps[span.step].begin, span.ready);
    EXPECT_LE(span.ready, span.begin);
    EXPECT_LE(span.end, trace.steps[span.step].end);
  }
  EXPECT_TRUE(plain.session().StopTrace().spans.empty());
}

TEST_F(TraceTest, SaysWhichPutWokeATake) {
  graph.session().StartTrace();
  Start({.fetches = {a.take}});
  EXPECT_OK(a.Put(7));
  Start({.fetches = {a.take}});
  trace = graph.session().StopTrace();

  const std::vector<Trace::Span> takes = SpansOf(a.take);
  ASSERT_EQ(takes.size(), 2);
  EXPECT_TRUE(takes[0].parked && !takes[0].unfinished);
  EXPECT_EQ(NameOf(takes[0].woken_by), a.put);
  EXPECT_EQ(trace.resources.at(takes[0].resource).name, "a");
  EXPECT_TRUE(takes[1].unfinished);
  EXPECT_FALSE(trace.steps[takes[1].step].ended);
  EXPECT_EQ(History("a"), (std::vector<Labels>{{}, {}, {"7"}, {}, {}}));
  EXPECT_EQ(trace.states.back().waiting, std::vector{trace.steps.back().number});
}

TEST_F(TraceTest, ShowsAMutexsHolderAndQueue) {
  const std::string lock = graph.Op("MutexLock", {graph.Op("MutexV2", {}, {{"shared_name", "m"}})});
  const std::string unlock =
      graph.Op("ConsumeMutexLock", {lock, "^" + graph.Op("Unstage", {"^" + lock}, a.attrs)});
  graph.session().StartTrace();
  for (int i = 0; i < 3; ++i) Start({.targets = {unlock}});
  trace = graph.session().StopTrace();

  const Trace::State& last = trace.states.back();
  EXPECT_EQ(trace.resources[last.resource].kind, "mutex");
  EXPECT_EQ(last.holder, 1);
  EXPECT_EQ(last.waiting, (std::vector<int64_t>{2, 3}));
}

TEST_F(TraceTest, ShowsABarriersKeysAsTheyComplete) {
  const std::string barrier =
      graph.Op("Barrier", {},
               {{"component_types", std::vector{DType::kInt32, DType::kInt32}},
                {"shapes", std::vector{PartialShape::Of({}), PartialShape::Of({})}},
                {"shared_name", "b"}});
  const auto insert = [&](int component, const std::string& key) {
    return graph.Run(graph.Op("BarrierInsertMany",
                              {barrier, graph.Const(Tensor::Vector<std::string>({key})),
                               graph.Const(Tensor::Vector({1}))},
                              {{"component_index", component}}));
  };
  graph.session().StartTrace();
  EXPECT_OK(insert(0, "x"));
  EXPECT_OK(insert(1, std::string(30, 'y')));
  EXPECT_OK(insert(1, "x"));
  trace = graph.session().StopTrace();
  const std::string cut = std::string(24, 'y') + "...?";
  EXPECT_EQ(History("b"), (std::vector<Labels>{{}, {"x?"}, {"x?", cut}, {"x", cut}}));
}

TEST_F(TraceTest, ShowsWhatTheHostPutsAndWhatWasThereBefore) {
  const auto area = Unwrap(graph.session().resources().FindOrEmplace<StagingArea>({"host"}));
  EXPECT_OK(area->Put({Tensor::Vector({1.5F, 2.0F})}));
  graph.session().StartTrace();
  EXPECT_OK(area->Put({Tensor::Zeros(DType::kFloat, {32, 8})}));
  trace = graph.session().StopTrace();
  EXPECT_EQ(History("host"), (std::vector<Labels>{{"[1.5, 2]"}, {"[1.5, 2]", "float32[32, 8]"}}));
  EXPECT_EQ(trace.states.back().span, Trace::kNone);
}

TEST_F(TraceTest, MarksTheNodeThatFailed) {
  const std::string x = graph.Placeholder(DType::kInt32);
  const std::string quotient = graph.Op("FloorDiv", {x, x});
  graph.session().StartTrace();
  EXPECT_FALSE(graph.Fetch(quotient, {{x, Tensor::Scalar(0)}}).ok());
  trace = graph.session().StopTrace();
  EXPECT_TRUE(SpansOf(quotient).at(0).failed);
  EXPECT_EQ(trace.steps.at(0).error, "INVALID_ARGUMENT");
}

TEST_F(TraceTest, KeepsTheLatestEventsInBoundedMemory) {
  constexpr int kSteps = 5000;
  graph.session().StartTrace(/*most_bytes=*/200'000);
  for (int i = 0; i < kSteps; ++i) {
    EXPECT_OK(a.Put(i));
    EXPECT_EQ(a.Take(), i);
  }
  trace = graph.session().StopTrace();
  EXPECT_GT(trace.begin, 0);
  EXPECT_GT(trace.spans.size(), 100);
  EXPECT_LT(trace.spans.size(), 2000);
  EXPECT_EQ(trace.steps.back().number, 2 * kSteps);
  EXPECT_EQ(History("a").end()[-2], Labels{Text(kSteps - 1)});
  for (const Trace::Span& span : trace.spans)
    EXPECT_GE(span.begin, trace.steps.at(span.step).begin);
}

TEST_F(TraceTest, HasALaneForEachThreadAndMayStopWhileTheyRun) {
  TestGraph pooled;
  const StagedInts area(pooled, "area", 2);
  Session& session = pooled.session();
  session.StartTrace();
  auto producer = std::async(std::launch::async, [&] {
    while (session.Run({{area.value, Tensor::Scalar(1)}}, {}, {area.put}).ok()) {
    }
  });
  for (int round = 0; round < 20; ++round) {
    for (int i = 0; i < 50; ++i) EXPECT_OK(session.Run({}, {area.take}));
    trace = session.StopTrace();
    session.StartTrace();
    EXPECT_EQ(SpansOf(area.take).size(), 50);
    EXPECT_GE(trace.lanes.size(), 2);
  }
  session.Close();
  producer.get();
}

TEST_F(TraceTest, HasALaneForAStream) {
  TestGraph on_gpu({.gpu = {.devices = 1}, .gpu_platform = &SimulatedPlatform()});
  const std::string x = on_gpu.Placeholder(DType::kFloat);
  const std::string y = on_gpu.Op("AddV2", {x, x}, {}, "/gpu:0");
  on_gpu.session().StartTrace();
  EXPECT_TENSOR(on_gpu.Fetch(y, {{x, Tensor::Scalar(2.0F)}}), Tensor::Scalar(4.0F));
  Device& gpu = *Unwrap(on_gpu.session().FindDevice("/gpu:0"));
  std::promise<void> drained;
  gpu.Synchronize([&](absl::Status&&) { drained.set_value(); });
  drained.get_future().wait();
  trace = on_gpu.session().StopTrace();
  std::set<std::string> lanes;
  for (const Trace::Span& span : SpansOf(y)) lanes.insert(trace.lanes[span.lane].name);
  EXPECT_EQ(lanes, (std::set<std::string>{"GPU:0", "thread 1"}));
}

}  // namespace
}  // namespace millstream::testing
