// Waits, retries and locks, as a session's callers see them.
#include <ctime>
#include <future>
#include <thread>

#include "millstream/resources/resource_manager.h"
#include "millstream/resources/staging_area.h"
#include "millstream/tests/support/test_ops.h"

namespace millstream::testing {
namespace {

using namespace std::chrono_literals;
using Results = absl::StatusOr<std::vector<Tensor>>;

// Each test runs with a pool and without any thread.
class WaitingTest : public ::testing::TestWithParam<int> {
 protected:
  // Returns once the step has parked.
  std::future<Results> Park(const std::vector<std::string>& fetches,
                            const std::vector<std::string>& targets = {},
                            const RunOptions& options = {}) {
    Session& session = graph.session();
    auto result = std::async(std::launch::async,
                             [=, &session] { return session.Run({}, fetches, targets, options); });
    graph.AwaitParked(++parked);
    return result;
  }

  Results RunBriefly(const std::vector<std::string>& fetches,
                     const std::vector<std::string>& targets = {}) {
    const auto step = Unwrap(graph.session().Prepare({.fetches = fetches, .targets = targets}));
    return step.Run({}, RunOptions::Within(2ms));
  }

  std::string Lock(const std::string& name, const std::string& after = "") {
    std::vector<std::string> inputs = {graph.Op("MutexV2", {}, {{"shared_name", name}})};
    if (!after.empty()) inputs.push_back("^" + after);
    return graph.Op("MutexLock", inputs);
  }
  std::string Unlock(const std::string& lock, const std::string& after) {
    return graph.Op("ConsumeMutexLock", {lock, "^" + after});
  }

  TestGraph graph{WithOps(
      [](OpRegistry& ops) {
        ops.Define(kReads, "Fail()").Cpu([] { return DataLoss("on purpose"); });
      },
      {.threads = GetParam()})};
  StagedInts a{graph, "a"};
  StagedInts b{graph, "b"};
  int parked = 0;
};

INSTANTIATE_TEST_SUITE_P(Threads, WaitingTest, ::testing::Values(0, 2));

TEST_P(WaitingTest, AStepThatFeedsItsOwnTakeFinishesInEitherOrder) {
  const std::string relay = graph.Op("Stage", {a.take}, b.attrs);
  for (const auto& targets : {std::vector{relay, a.put}, std::vector{a.put, relay}}) {
    EXPECT_TENSOR(Unwrap(graph.session().Run({{a.value, Tensor::Scalar(7)}}, {b.take}, targets))[0],
                  Tensor::Scalar(7));
  }
}

TEST_P(WaitingTest, MoreStepsWaitThanThereAreThreadsAndAreServedInOrder) {
  std::vector<std::future<Results>> takers(8);
  for (auto& taker : takers) taker = Park({a.take});
  for (int i = 0; i < 8; ++i) ASSERT_OK(a.Put(i));
  for (int i = 0; i < 8; ++i) EXPECT_TENSOR(Unwrap(takers[i].get())[0], Tensor::Scalar(i));
}

TEST_P(WaitingTest, AHostThreadWakesAStep) {
  auto taker = Park({graph.Op("Neg", {a.take})});
  ASSERT_OK(Unwrap(graph.session().resources().Find<StagingArea>({"a"}))->Put({Tensor::Scalar(4)}));
  EXPECT_TENSOR(Unwrap(taker.get())[0], Tensor::Scalar(-4));
}

// An iterator's get, say, parks first and then fetches its own element.
TEST_P(WaitingTest, AParkedStepIsNotStalledWhileItsThreadStillWorks) {
  Session* session = nullptr;
  const auto park_and_count = [&session](const Wait& wait, Done<Tuple> done) {
    const auto area = std::make_shared<StagingArea>();
    area->Take({}, wait, std::move(done));
    area->Put({Tensor::Scalar(session->CountStalledSteps())}).IgnoreError();
  };
  TestGraph own(WithOps(
      [&](OpRegistry& ops) { ops.Define(kReads, "Count() -> n: int32").Cpu(park_and_count); },
      {.threads = GetParam()}));
  session = &own.session();
  EXPECT_TENSOR(own.Fetch(own.Op("Count")), Tensor::Scalar(0));
}

TEST_P(WaitingTest, AWaitingCallerUsesNoCpu) {
  const PreparedStep take = Unwrap(graph.session().Prepare({.fetches = {a.take}}));
  const std::clock_t before = std::clock();
  EXPECT_ERROR(take.Run({}, RunOptions::Within(200ms)), Code::kDeadlineExceeded, "");
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);
}

TEST_P(WaitingTest, ADeadlineErrorNamesEachWaitingNodeItsResourceAndItsState) {
  ASSERT_OK(b.Put(1));
  const std::string peek = graph.Op("StagePeek", {graph.Const(Tensor::Scalar(1))}, b.attrs);
  const Results late = RunBriefly({a.take, peek});
  for (const std::string& part :
       {a.take, peek, std::string(R"("a" (0 )"), std::string(R"("b" (1 )")}) {
    EXPECT_ERROR(late, Code::kDeadlineExceeded, part);
  }
}

TEST_P(WaitingTest, AWaitEndsOnCancellation) {
  CancelSource source;
  auto taker = Park({a.take}, {}, {.cancel = source.get_token()});
  source.request_stop();
  EXPECT_ERROR(taker.get(), Code::kCancelled, a.take);
  ASSERT_OK(a.Put(1));
  EXPECT_ERROR(graph.session().Run({}, {a.take}, {}, {.cancel = source.get_token()}),
               Code::kCancelled, "");
  EXPECT_EQ(a.Take(), 1);
}

TEST_P(WaitingTest, AWaitEndsOnAnErrorFromThePollHook) {
  const RunOptions options = {.poll = [] { return Aborted("Ctrl-C"); }};
  EXPECT_ERROR(graph.session().Run({}, {a.take}, {}, options), Code::kAborted, "Ctrl-C");
}

TEST_P(WaitingTest, AWaitEndsOnAFailureElsewhereInItsStep) {
  auto step = Park({a.take}, {graph.Op("Fail", {"^" + b.take})});
  ASSERT_OK(b.Put(1));
  EXPECT_ERROR(step.get(), Code::kDataLoss, "on purpose");
}

TEST_P(WaitingTest, AWaitEndsWhenTheSessionCloses) {
  const PreparedStep size = Unwrap(graph.session().Prepare({.fetches = {a.size}}));
  auto taker = Park({a.take});
  graph.session().Close();
  graph.session().Close();
  EXPECT_ERROR(taker.get(), Code::kCancelled, "closed");
  EXPECT_ERROR(size.Run(), Code::kCancelled, "closed");
}

TEST_P(WaitingTest, AWaitEndsWhenItsContainerIsResetAndTheResourceComesBack) {
  auto taker = Park({a.take});
  graph.session().resources().Reset(std::vector<std::string>{"another"});
  graph.AwaitParked(1);
  graph.session().resources().Reset();
  EXPECT_ERROR(taker.get(), Code::kCancelled, "destroyed");
  ASSERT_OK(a.Put(3));
  EXPECT_EQ(a.Take(), 3);
}

TEST_P(WaitingTest, AnOpsOwnTimeoutWorks) {
  const Attrs types = {{"component_types", std::vector{DType::kInt32}}, {"timeout_ms", 2}};
  const std::string dequeue =
      graph.Op("QueueDequeueV2", {graph.Op("FIFOQueueV2", {}, types)}, types);
  EXPECT_ERROR(graph.session().Run({}, {dequeue, a.take}), Code::kDeadlineExceeded, dequeue);
}

TEST_P(WaitingTest, TheGraphGrowsWhileAStepWaits) {
  auto taker = Park({a.take});
  ASSERT_OK(graph.Run(graph.Op("Stage", {graph.Const(Tensor::Scalar(5))}, a.attrs)));
  EXPECT_TENSOR(Unwrap(taker.get())[0], Tensor::Scalar(5));
}

TEST_P(WaitingTest, AStepThatOnlyTakesPutsEverythingBackWhenItIsLateOrAtTheEnd) {
  ASSERT_OK(a.Put(1));
  ASSERT_OK(a.Put(2));
  EXPECT_ERROR(RunBriefly({a.take, b.take}), Code::kDeadlineExceeded, b.take);
  ASSERT_OK(graph.Run(graph.Op("StageClose", {}, b.attrs)));
  EXPECT_ERROR(graph.session().Run({}, {a.take, b.take}), Code::kOutOfRange, b.take);
  EXPECT_EQ(a.Take(), 1);
  EXPECT_EQ(a.Take(), 2);
}

TEST_P(WaitingTest, OtherTakesAreFinalAndTheErrorListsThem) {
  const std::string listed =
      Text(Quoted(a.take), " (op Unstage, CPU:0): what it took was not put back");
  ASSERT_OK(a.Put(1));
  EXPECT_ERROR(graph.Run(graph.Op("Fail", {"^" + a.take})), Code::kDataLoss, listed);

  ASSERT_OK(a.Put(2));
  const std::string writes = graph.Op("Stage", {b.take}, a.attrs);
  EXPECT_ERROR(RunBriefly({a.take}, {writes}), Code::kDeadlineExceeded, listed);

  ASSERT_OK(a.Put(3));
  CancelSource source;
  auto step = Park({a.take, b.take}, {}, {.cancel = source.get_token()});
  ASSERT_OK(graph.Run(graph.Op("StageClear", {}, a.attrs)));
  source.request_stop();
  EXPECT_ERROR(step.get(), Code::kCancelled, listed);
  EXPECT_EQ(a.Size(), 0);
}

TEST_P(WaitingTest, DeadlinesThatRaceWithPutsLoseNothing) {
  constexpr int kElements = 1000;
  const PreparedStep put_a =
      Unwrap(graph.session().Prepare({.feeds = {a.value}, .targets = {a.put}}));
  const PreparedStep put_b =
      Unwrap(graph.session().Prepare({.feeds = {b.value}, .targets = {b.put}}));
  const PreparedStep take = Unwrap(graph.session().Prepare({.fetches = {a.take, b.take}}));
  const std::jthread producer([&] {
    for (int i = 0; i < kElements; ++i) {
      const Tensor value = Tensor::Scalar(i);
      EXPECT_OK(put_a.Run({&value, 1}));
      std::this_thread::yield();
      EXPECT_OK(put_b.Run({&value, 1}));
    }
  });
  for (int next = 0, attempt = 0; next < kElements; ++attempt) {
    const Results pair = take.Run({}, RunOptions::Within(1us * (attempt % 20)));
    if (absl::IsDeadlineExceeded(pair.status())) continue;
    ASSERT_EQ(Unwrap(pair)[0].scalar<int32_t>(), next);
    ASSERT_EQ(Unwrap(pair)[1].scalar<int32_t>(), next++);
  }
}

TEST_P(WaitingTest, AFailedStepReleasesItsLocks) {
  const std::string lock = Lock("m");
  EXPECT_ERROR(graph.Run(Unlock(lock, graph.Op("Fail", {"^" + lock}))), Code::kDataLoss, "");
  EXPECT_ERROR(RunBriefly({}, {Unlock(lock, graph.Op("Unstage", {"^" + lock}, a.attrs))}),
               Code::kDeadlineExceeded, "");
  EXPECT_OK(graph.Run(Unlock(lock, lock)));
}

TEST_P(WaitingTest, ALockIsHeldUntilItsConsumerRunsAndNoLonger) {
  const std::string lock = Lock("m");
  const std::string release = Unlock(lock, graph.Op("Unstage", {"^" + lock}, a.attrs));
  auto holder = Park({graph.Op("Unstage", {"^" + release}, b.attrs)});
  EXPECT_ERROR(RunBriefly({}, {lock}), Code::kDeadlineExceeded, R"(mutex "m" (held)");
  ASSERT_OK(a.Put(1));
  EXPECT_OK(graph.Run(lock));
  ASSERT_OK(b.Put(2));
  EXPECT_OK(holder.get());
}

TEST_P(WaitingTest, UnnamedMutexesAreDistinct) {
  const std::string outer = Lock("");
  const std::string inner = Lock("", outer);
  EXPECT_OK(graph.Run(Unlock(outer, Unlock(inner, inner))));
}

TEST_P(WaitingTest, LockingAMutexTwiceIsAborted) {
  const std::string outer = Lock("m");
  const std::string inner = Lock("m", outer);
  EXPECT_ERROR(graph.Run(Unlock(outer, Unlock(inner, inner))), Code::kAborted,
               R"(this step waits for mutex "m", held by this step)");
  EXPECT_OK(graph.Run(outer));
}

TEST_P(WaitingTest, TheLastStepToCloseACycleOfMutexesIsAborted) {
  const auto lock_both = [&](const char* first, const StagedInts& gate, const char* second) {
    const std::string outer = Lock(first);
    const std::string inner = Lock(second, graph.Op("Unstage", {"^" + outer}, gate.attrs));
    return Park({}, {Unlock(outer, Unlock(inner, inner))});
  };
  auto earlier = lock_both("left", a, "right");
  auto later = lock_both("right", b, "left");
  ASSERT_OK(a.Put(1));
  graph.AwaitParked(2);
  ASSERT_OK(b.Put(1));
  EXPECT_ERROR(later.get(), Code::kAborted,
               R"(this step waits for mutex "left", held by other step 1; other step 1 waits for)");
  EXPECT_OK(earlier.get());
}

TEST_P(WaitingTest, AHundredBranchesMayLockOneMutex) {
  std::vector<std::string> branches(100);
  for (std::string& branch : branches) {
    const std::string lock = Lock("m");
    branch = "^" +
             Unlock(lock, graph.Op("Stage", {graph.Const(Tensor::Scalar(1)), "^" + lock}, a.attrs));
  }
  ASSERT_OK(graph.Run(graph.Op("NoOp", branches)));
  EXPECT_EQ(a.Size(), 100);
}

TEST_P(WaitingTest, AStoredLockStaysHeldAndWaitingForItIsNoDeadlock) {
  const Attrs shelf = {{"dtypes", std::vector{DType::kVariant}}, {"shared_name", "shelf"}};
  const std::string release = graph.Op("ConsumeMutexLock", {graph.Op("Unstage", {}, shelf)});
  auto step = Park({}, {Lock("m", graph.Op("Stage", {Lock("m")}, shelf))});
  ASSERT_OK(graph.Run(release));
  EXPECT_OK(step.get());
}

TEST_P(WaitingTest, ConsumeMutexLockMustBeItsLocksOnlyConsumer) {
  const std::string lock = Lock("m");
  const std::string copy = graph.Op("Identity", {lock});
  const std::string consume = graph.Op("ConsumeMutexLock", {copy});
  const auto run = [&](const std::vector<std::string>& fetches, const std::string& other) {
    return graph.session().Run({}, fetches, {consume, other});
  };
  EXPECT_ERROR(run({}, graph.Op("ConsumeMutexLock", {lock})), Code::kInvalidArgument,
               "only consumer");
  EXPECT_ERROR(run({}, graph.Op("Pack", {copy})), Code::kInvalidArgument, "(op Pack");
  EXPECT_ERROR(run({lock}, consume), Code::kInvalidArgument, "fetches it");
  EXPECT_OK(run({}, graph.Op("NoOp", {"^" + lock, "^" + copy})));
  const std::string packed = graph.Op("Pack", {lock, lock});
  EXPECT_ERROR(graph.Run(graph.Op("ConsumeMutexLock", {packed})), Code::kInvalidArgument,
               "not one mutex lock");
}

TEST_P(WaitingTest, AMutexMakesReadModifyWriteAtomicAcrossClients) {
  constexpr int kClients = 4;
  constexpr int kRounds = 3000;
  const Attrs type = {{"dtype", DType::kInt32}, {"shape", PartialShape{}}};
  const std::string counter = graph.Op("VarHandleOp", {}, type);
  const std::string lock = Lock("m");
  const std::string more = graph.Op("Add", {graph.Op("ReadVariableOp", {counter, "^" + lock}, type),
                                            graph.Const(Tensor::Scalar(1))});
  const std::string release = Unlock(lock, graph.Op("AssignVariableOp", {counter, more}));
  ASSERT_OK(graph.Run(graph.Op("AssignVariableOp", {counter, graph.Const(Tensor::Scalar(0))})));
  const PreparedStep step = Unwrap(graph.session().Prepare({.targets = {release}}));
  {
    std::vector<std::jthread> clients(kClients);
    for (std::jthread& client : clients) {
      client = std::jthread([&] {
        for (int i = 0; i < kRounds; ++i) ASSERT_OK(step.Run());
      });
    }
  }
  EXPECT_TENSOR(graph.Fetch(graph.Op("ReadVariableOp", {counter}, type)),
                Tensor::Scalar(kClients * kRounds));
}

// The graph is that of tf.CriticalSection().execute(lambda: counter.assign_add(1)).
TEST_P(WaitingTest, ASectionThatReturnsAnUpdateGivesTheValueThatItLeft) {
  const Attrs type = {{"dtype", DType::kInt32}, {"shape", PartialShape{}}};
  const std::string counter = graph.Op("VarHandleOp", {}, type);
  const std::string one = graph.Const(Tensor::Scalar(1));
  const std::string lock = Lock("m");
  const std::string add = graph.Op("AssignAddVariableOp", {counter, one, "^" + lock});
  const std::string inner = graph.Op("ReadVariableOp", {counter, "^" + add}, type);
  const std::string trailing =
      graph.Op("ReadVariableOp", {counter, "^" + graph.Op("NoOp", {"^" + inner})}, type);
  // Stands for another client, which gets in as soon as the mutex is free.
  const std::string intruder =
      graph.Op("AssignAddVariableOp", {counter, one, "^" + Unlock(lock, inner)});
  ASSERT_OK(graph.Run(graph.Op("AssignVariableOp", {counter, one})));
  EXPECT_TENSOR(graph.Fetch(graph.Op("Identity", {trailing, "^" + intruder})), Tensor::Scalar(2));
}

}  // namespace
}  // namespace millstream::testing
