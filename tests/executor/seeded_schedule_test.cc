// SessionOptions::schedule_seed, and the report of who waits for what.
#include <future>
#include <set>

#include "millstream/resources/resource_manager.h"
#include "millstream/resources/staging_area.h"
#include "millstream/tests/support/test_ops.h"

namespace millstream::testing {
namespace {

using namespace std::chrono_literals;
using Results = std::vector<Tensor>;

void Settle(Session& session) {
  while (session.Advance()) {
  }
}

// Four clients each add one to a variable, by reading and then assigning.
int32_t CountToFour(uint64_t seed, bool with_mutex) {
  TestGraph graph({.schedule_seed = seed});
  const std::string count = graph.Op("VarHandleOp", {}, {{"dtype", DType::kInt32}});
  const auto read = [&](std::vector<std::string> after) {
    after.insert(after.begin(), count);
    return graph.Op("ReadVariableOp", after, {{"dtype", DType::kInt32}});
  };
  const auto assign = [&](const std::string& value) {
    return graph.Op("AssignVariableOp", {count, value});
  };
  const auto increment = [&](const std::vector<std::string>& after) {
    return assign(graph.Op("AddV2", {read(after), graph.Const(Tensor::Scalar(1))}));
  };
  const std::string lock = graph.Op("MutexLock", {graph.Op("MutexV2")});
  const std::string target =
      with_mutex ? graph.Op("ConsumeMutexLock", {lock, "^" + increment({"^" + lock})})
                 : increment({});
  EXPECT_OK(graph.Run(assign(graph.Const(Tensor::Scalar(0)))));
  const PreparedStep step = Unwrap(graph.session().Prepare({.targets = {target}}));
  for (int client = 0; client < 4; ++client) {
    step.RunAsync({}, {}, [](absl::StatusOr<Results>&& outcome) { EXPECT_OK(outcome); });
  }
  Settle(graph.session());
  return Unwrap(graph.Fetch(read({}))).scalar<int32_t>();
}

TEST(SeededScheduleTest, ShowsARaceRepeatablyAndAMutexEndsIt) {
  std::set<int32_t> totals;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const int32_t total = CountToFour(seed, /*with_mutex=*/false);
    totals.insert(total);
    EXPECT_EQ(CountToFour(seed, /*with_mutex=*/false), total) << "seed " << seed;
    EXPECT_EQ(CountToFour(seed, /*with_mutex=*/true), 4) << "seed " << seed;
  }
  EXPECT_EQ(totals, (std::set{1, 2, 3, 4}));
}

// The names of the nodes that ran, in order, while two clients read a parallel, prefetched map.
std::vector<std::string> ReadADataset(uint64_t seed) {
  TestGraph graph({.schedule_seed = seed});
  graph.AddFunction({"negate",
                     {{"x", DType::kInt64}},
                     {{"y", DType::kInt64, "neg:y:0"}},
                     {{"neg", "Neg", {"x"}}}});
  const auto number = [&](int64_t value) { return graph.Const(Tensor::Scalar(value)); };
  Attrs spec{{"output_types", std::vector{DType::kInt64}},
             {"output_shapes", std::vector{PartialShape::Of({})}}};
  const std::string iterator = graph.Op("IteratorV2", {}, spec);
  const std::string get = graph.Op("IteratorGetNext", {iterator}, spec);
  std::string dataset = graph.Op("RangeDataset", {number(0), number(40), number(1)}, spec);
  Attrs map = spec;
  map.Set("f", FunctionRef{"negate"});
  dataset = graph.Op("ParallelMapDatasetV2", {dataset, number(3)}, map);
  dataset = graph.Op("PrefetchDataset", {dataset, number(2)}, spec);
  EXPECT_OK(graph.Run(graph.Op("MakeIterator", {dataset, iterator})));

  Session& session = graph.session();
  const PreparedStep step = Unwrap(session.Prepare({.fetches = {get}}));
  int64_t sum = 0;
  std::function<void()> read = [&] {
    step.RunAsync({}, {}, [&](absl::StatusOr<Results>&& outcome) {
      if (!outcome.ok()) return;
      sum += (*outcome)[0].scalar<int64_t>();
      read();
    });
  };
  session.StartTrace();
  read();
  read();
  Settle(session);
  EXPECT_EQ(sum, -780);
  const Trace trace = session.StopTrace();
  EXPECT_EQ(trace.lanes.size(), 1);
  std::vector<std::string> order;
  order.reserve(trace.spans.size());
  for (const Trace::Span& span : trace.spans) order.push_back(trace.nodes[span.node].name);
  return order;
}

TEST(SeededScheduleTest, PrefetchingRepeatsToo) {
  std::set<std::vector<std::string>> orders;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const std::vector<std::string> order = ReadADataset(seed);
    EXPECT_EQ(ReadADataset(seed), order) << "seed " << seed;
    orders.insert(order);
  }
  EXPECT_GT(orders.size(), 10);
}

class WaitsTest : public ::testing::Test {
 protected:
  void Start(const StepSpec& spec, Recorded<Results>& outcome, const RunOptions& options = {}) {
    Unwrap(graph.session().Prepare(spec)).RunAsync({}, options, outcome.done());
    Settle(graph.session());
  }

  std::array<Recorded<Results>, 4> outcomes;
  TestGraph graph{{.schedule_seed = 7}};
  StagedInts a{graph, "a", 2};
  StagedInts b{graph, "b"};
};

TEST_F(WaitsTest, ADeadlineCanPassWithoutTheClock) {
  Start({.fetches = {a.take}}, outcomes[0], RunOptions::Within(1h));
  EXPECT_TRUE(graph.session().ExpireNextDeadline());
  Settle(graph.session());
  EXPECT_ERROR(outcomes[0].result(), Code::kDeadlineExceeded, "staging area \"a\"");
  EXPECT_FALSE(graph.session().ExpireNextDeadline());
}

TEST_F(WaitsTest, ClosingEndsStepsThatNobodyAdvances) {
  const PreparedStep take = Unwrap(graph.session().Prepare({.fetches = {a.take}}));
  Start({.fetches = {a.take}}, outcomes[0]);
  take.RunAsync({}, {}, outcomes[1].done());
  graph.session().Close();
  take.RunAsync({}, {}, outcomes[2].done());
  for (int i = 0; i < 3; ++i) EXPECT_ERROR(outcomes[i].result(), Code::kCancelled, "closed");
}

TEST_F(WaitsTest, AHostThreadWakesABlockedCallerAndIsReported) {
  Session& session = graph.session();
  const auto area = Unwrap(session.resources().FindOrEmplace<StagingArea>({"b"}));
  auto taken = std::async(std::launch::async, [&] { return session.Run({}, {b.take}); });
  graph.AwaitParked(1);
  EXPECT_OK(area->Put({Tensor::Scalar(5)}));
  EXPECT_TENSOR(Unwrap(taken.get())[0], Tensor::Scalar(5));

  Recorded<Tuple> peeked;
  area->Peek(3, {}, {}, peeked.done());
  EXPECT_EQ(ToString(session.Waits()),
            "  the host: is waiting to peek into staging area \"b\" (0 elements) at index 3");
  session.Close();
}

TEST_F(WaitsTest, NamesEachWaiterItsResourceAndTheHolderOfAMutex) {
  EXPECT_EQ(ToString(graph.session().Waits()), "nothing is waiting");
  graph.Add({"lock", "MutexLock", {graph.Op("MutexV2", {}, {{"shared_name", "m"}})}});
  graph.Add({"take", "Unstage", {"^lock"}, a.attrs});
  graph.Add({"unlock", "ConsumeMutexLock", {"lock", "^take"}});
  for (int i = 0; i < 3; ++i) Start({.targets = {"unlock"}}, outcomes[i]);
  const std::string report =
      R"(  node "lock" (op MutexLock, CPU:0), in a step to run "unlock": is waiting to lock )"
      R"(mutex "m" (held by a step to run "unlock", 2 waiting) [2 times])"
      "\n"
      R"(  node "take" (op Unstage, CPU:0), in a step to run "unlock": is waiting to take from )"
      R"(staging area "a" (0 of 2 elements))";
  EXPECT_EQ(ToString(graph.session().Waits()), report);
  EXPECT_EQ(graph.session().Waits(/*most_entries=*/1).left_out, 2);

  // A deadline error has the same report, for the stall may lie with someone else.
  EXPECT_ERROR(graph.session().Run({}, {b.take}, {}, RunOptions::Within(1ms)),
               Code::kDeadlineExceeded, "Still waiting:\n" + report);
}

}  // namespace
}  // namespace millstream::testing
