// The guarantees about waiting and losing nothing hold across ranks, also when one is lost.
#include <thread>

#include "millstream/core/log.h"
#include "millstream/ops/standard_ops.h"
#include "millstream/resources/wait_report.h"
#include "millstream/tests/support/test_cluster.h"

namespace millstream::testing {
namespace {

using namespace std::chrono_literals;
using Health = HeartbeatWorker::Health;

const TensorSpec kInt = {DType::kInt32, {}};

Tensor Int(int32_t value) { return Tensor::Scalar(value); }

// An op that computes until the test lets it finish.
struct Gate {
  ClusterOptions AddTo(ClusterOptions options = TestCluster::Quiet()) {
    const auto ops = std::make_shared<OpRegistry>(StandardOps());
    ops->Define(kReads, "Gate(x: int32) -> y: int32").Cpu([this](Tensor x) {
      entered = true;
      AwaitThat([this] { return open.load(); });
      return x;
    });
    options.worker.ops = ops;
    return options;
  }

  void AwaitEntry() const {
    AwaitThat([this] { return entered.load(); });
  }

  std::atomic<bool> entered = false;
  std::atomic<bool> open = false;
};

// Three ranks, with a queue on each worker.
struct Queues : TestCluster {
  explicit Queues(const ClusterOptions& options = Quiet()) : TestCluster(3, options) {}

  int32_t Size(const QueueRef& queue) { return Unwrap(Fetch(queue.Size())).scalar<int32_t>(); }
  MutexRef Mutex(int rank, const char* name) {
    return On(rank, [&] { return MutexRef(graph, name); });
  }

  QueueRef a = On(1, [this] { return QueueRef(graph, "a", {kInt}, {.capacity = 8}); });
  QueueRef b = On(2, [this] { return QueueRef(graph, "b", {kInt}, {.capacity = 8}); });
  Value from_a = a.Dequeue()[0];
  Value from_b = b.Dequeue()[0];
};

TEST(ClusterWaitingTest, ADeadlineNamesEachRemoteWaiterAndItsResource) {
  Queues job;
  const PreparedStep step = Unwrap(job.session().Prepare({.fetches = {job.from_a, job.from_b}}));
  const absl::Status late = step.Run({}, RunOptions::Within(20ms)).status();
  EXPECT_ERROR(late, Code::kDeadlineExceeded, "the step's deadline passed");
  EXPECT_ERROR(late, Code::kDeadlineExceeded,
               "rank 1 CPU:0): was waiting to dequeue from queue \"a\" (0 of 8 elements)");
  EXPECT_ERROR(late, Code::kDeadlineExceeded,
               "rank 2 CPU:0): was waiting to dequeue from queue \"b\"");
}

TEST(ClusterWaitingTest, TheReportOfWaitsCoversAllRanksAndClosingEndsThem) {
  Queues job;
  std::future<Fetched> step = job.Start({job.from_a + job.from_b});
  job.AwaitParked(1);
  const WaitReport report = job.session().Waits();
  ASSERT_EQ(report.entries.size(), 2);
  EXPECT_EQ(report.entries[1].resource, "queue \"b\"");
  EXPECT_TRUE(report.entries[1].step.starts_with("a step to fetch")) << report.entries[1].step;
  job.session().Close();
  EXPECT_ERROR(step.get(), Code::kCancelled, "the session was closed");
}

TEST(ClusterWaitingTest, AFailureOnOneRankEndsTheWaitsOnAnother) {
  Queues job;
  const Value zero = job.graph.Placeholder("zero", kInt);
  const Value bad = job.On(2, [&] { return 1 / zero; });
  const absl::Status error = job.Run({job.from_a + bad}, {}, {{zero, Int(0)}}).status();
  EXPECT_ERROR(error, Code::kInvalidArgument, "(op Div, rank 2 CPU:0)");
  EXPECT_EQ(error.message().substr(0, 9), "node \"Div") << error;
  EXPECT_TRUE(job.session().Waits().empty());
}

TEST(ClusterWaitingTest, ADeadlineStopsAnEndlessLoopOnAWorker) {
  TestCluster job(2);
  const Value endless = job.On(1, [&] {
    return job.graph.While(
        {0}, [](Value i) { return i >= 0; }, [](Value i) { return (i + 1) % 9; })[0];
  });
  EXPECT_ERROR(job.session().Run({}, {endless}, {}, RunOptions::Within(20ms)),
               Code::kDeadlineExceeded, "rank 1 was computing");
}

TEST(ClusterLosingNothingTest, ATakeGoesBackWhenTheStepEndsAtAWaitOnAnotherRank) {
  Queues job;
  const Value sum = job.from_a + job.from_b;
  ASSERT_OK(job.Do(job.a.EnqueueMany({{1, 2}})));
  CancelSource cancel;
  std::future<Fetched> step = job.Start({sum}, {}, cancel.get_token());
  job.AwaitParked(1);
  EXPECT_EQ(job.Size(job.a), 1);
  cancel.request_stop();
  EXPECT_ERROR(step.get(), Code::kCancelled, "queue \"b\"");
  EXPECT_EQ(job.Size(job.a), 2);

  ASSERT_OK(job.Do(job.b.Close()));
  EXPECT_ERROR(job.Fetch(sum), Code::kOutOfRange, "queue \"b\"");
  EXPECT_TENSOR(job.Fetch(job.from_a), Int(1));
}

TEST(ClusterLosingNothingTest, TakesThatAreFinalAreNamed) {
  Queues job;
  ASSERT_OK(job.Do(job.a.EnqueueMany({{0, 1}})));
  EXPECT_ERROR(job.Fetch(job.On(2, [&] { return 1 / job.from_a; })), Code::kInvalidArgument,
               "rank 1 CPU:0): what it took was not put back");

  const VariableRef total(job.graph, "total", 0);
  CancelSource cancel;
  std::future<Fetched> writes =
      job.Start({}, {total.AssignAdd(job.from_a + job.from_b)}, cancel.get_token());
  job.AwaitParked(1);
  cancel.request_stop();
  EXPECT_ERROR(writes.get(), Code::kCancelled, "rank 1 CPU:0): what it took was not put back");
  EXPECT_EQ(job.Size(job.a), 0);
}

TEST(ClusterLosingNothingTest, AnElementOnItsWayBetweenRanksOutlivesACancellation) {
  Gate gate;
  Queues job(gate.AddTo());
  ASSERT_OK(job.Do(job.a.Enqueue(5)));
  const Value move = job.b.Enqueue(job.On(1, [&] { return job.graph.Op("Gate", {job.from_a}); }));
  CancelSource cancel;
  std::future<Fetched> step = job.Start({}, {move}, cancel.get_token());
  gate.AwaitEntry();
  cancel.request_stop();
  EXPECT_EQ(job.Size(job.b), 0);  // Rank 2 has now read the stop.
  gate.open = true;
  EXPECT_OK(step.get());
  EXPECT_TENSOR(job.Fetch(job.from_b), Int(5));
}

TEST(ClusterLosingNothingTest, DeadlinesThatRaceWithTakesLoseAndRepeatNothing) {
  Queues job;
  constexpr int kCount = 200;
  const Value x = job.graph.Placeholder("x", kInt);
  const auto prepare = [&](const StepSpec& spec) { return Unwrap(job.session().Prepare(spec)); };
  const PreparedStep put_a = prepare({.feeds = {x}, .targets = {job.a.Enqueue(x)}});
  const PreparedStep put_b = prepare({.feeds = {x}, .targets = {job.b.Enqueue(x)}});
  const PreparedStep take = prepare({.fetches = {job.from_a - 0, job.from_b}});
  const std::jthread producer([&] {
    for (int i = 0; i < 2 * kCount; ++i)
      EXPECT_OK((i % 2 == 0 ? put_a : put_b).Run({{Int(i / 2)}}));
  });
  for (int next = 0, attempt = 0; next < kCount; ++attempt) {
    const Fetched got = take.Run({}, RunOptions::Within(1us * (attempt * 37 % 300)));
    if (absl::IsDeadlineExceeded(got.status())) continue;
    EXPECT_TENSOR(Unwrap(got)[0], Int(next));
    EXPECT_TENSOR(Unwrap(got)[1], Int(next++));
  }
}

TEST(ClusterMutexTest, AMutexOnOneRankGuardsAVariableOnAnother) {
  Queues job;
  const VariableRef count = job.On(2, [&] { return VariableRef(job.graph, "count", 0); });
  const Values add = job.Mutex(1, "m").CriticalSection([&] { count.Assign(count + 1); });
  std::vector<std::future<Fetched>> steps(200);
  for (auto& step : steps) step = job.Start({}, add);
  for (auto& step : steps) EXPECT_OK(step.get());
  EXPECT_TENSOR(job.Fetch(count.Read()), Int(200));
}

TEST(ClusterMutexTest, AFailedStepReleasesItsLockOnlyOnceEveryRankHasStopped) {
  Gate gate;
  Queues job(gate.AddTo());
  const MutexRef mutex = job.Mutex(1, "m");
  const Value lock = mutex.Lock();
  Scope inside = job.graph.After({lock});
  const Value slow = job.On(2, [&] { return job.graph.Op("Gate", {1}); });
  inside.Close();
  const Value unlock = [&] {
    const Scope last = job.graph.After({slow, job.from_a});
    return mutex.Unlock(lock);
  }();
  const Value close = job.a.Close();
  const Value relock = mutex.Unlock(mutex.Lock());
  std::future<Fetched> failing = job.Start({}, {unlock});
  gate.AwaitEntry();
  ASSERT_OK(job.Do(close));
  EXPECT_ERROR(job.session().Run({}, {}, {relock}, RunOptions::Within(50ms)),
               Code::kDeadlineExceeded, "mutex \"m\" (held");
  gate.open = true;
  EXPECT_ERROR(failing.get(), Code::kOutOfRange, "queue \"a\"");
  EXPECT_OK(job.Do(relock));
}

TEST(ClusterMutexTest, ADeadlockAcrossRanksFailsOneStep) {
  for (const int other_rank : {0, 2}) {
    Queues job;
    const MutexRef first = job.Mutex(1, "first");
    const MutexRef second = job.Mutex(other_rank, "second");
    const auto nested = [&](const MutexRef& outer, const MutexRef& inner) {
      return outer.CriticalSection([&] {
        const Value element = job.a.Dequeue()[0];
        return inner.CriticalSection([&] { return element + 1; });
      });
    };
    std::future<Fetched> older = job.Start(nested(first, second));
    job.AwaitParked(1);
    std::future<Fetched> newer = job.Start(nested(second, first));
    job.AwaitParked(2);
    ASSERT_OK(job.Do(job.a.EnqueueMany({{1, 2}})));
    EXPECT_ERROR(
        newer.get(), Code::kAborted,
        Text("deadlock: this step waits for mutex \"first\" on rank 1, held by other step 1; "
             "other step 1 waits for mutex \"second\" on rank ",
             other_rank, ", held by this step"));
    EXPECT_TENSOR(Unwrap(older.get())[0], Int(2));
  }
}

TEST(ClusterMutexTest, WaitingForAnotherRankWithALockIsNoDeadlock) {
  Queues job;
  const MutexRef mutex = job.Mutex(1, "m");
  const auto section = [&] { return mutex.CriticalSection([&] { return job.b.Dequeue(); })[0]; };
  std::future<Fetched> step = job.Start({section() + section()});
  job.AwaitParked(1);
  ASSERT_OK(job.Do(job.b.EnqueueMany({{1, 2}})));
  EXPECT_TENSOR(Unwrap(step.get())[0], Int(3));
}

ClusterOptions Watchful() { return {.heartbeat_interval = 20ms, .heartbeat_timeout = 1s}; }

TEST(ClusterHeartbeatTest, AFrozenWorkerIsLameUntilItAnswersAgain) {
  Queues job(Watchful());
  ASSERT_OK(job.Do(job.a.Enqueue(1)));
  std::future<Fetched> step = job.Start({job.from_a + job.from_b});
  job.AwaitParked(1);
  job.Freeze(2);
  const std::string lame = Text("rank 2 on host ", job.rank(0).workers()[1].host, " is lame");
  const absl::Status error = step.get().status();
  EXPECT_ERROR(error, Code::kUnavailable, lame);
  EXPECT_ERROR(error, Code::kUnavailable, "on rank 2: it may have taken something");
  EXPECT_ERROR(job.Fetch(job.from_b), Code::kUnavailable, lame);
  EXPECT_ERROR(job.session().Save("never written"), Code::kUnavailable, lame);
  EXPECT_OK(job.rank(0).workers()[0].silence);
  EXPECT_ERROR(job.rank(0).workers()[1].silence, Code::kUnavailable, lame);
  EXPECT_EQ(job.Size(job.a), 1);

  job.Freeze(2, false);
  AwaitThat([&] { return job.rank(0).workers()[1].silence.ok(); });
  ASSERT_OK(job.Do(job.b.Enqueue(2)));
  EXPECT_TENSOR(job.Fetch(job.from_a + job.from_b), Int(3));
}

TEST(ClusterHeartbeatTest, ADeadlineDoesNotWaitForAFrozenWorkerWhichLaterPutsItsTakeBack) {
  Queues job;
  ASSERT_OK(job.Do(job.a.Enqueue(1)));
  const PreparedStep take = Unwrap(job.session().Prepare({.fetches = {job.from_a}}));
  job.Freeze(1);
  EXPECT_ERROR(take.Run({}, RunOptions::Within(1ms)), Code::kDeadlineExceeded,
               "rank 1 did not answer");
  job.Freeze(1, false);
  EXPECT_TENSOR(job.Fetch(job.from_a), Int(1));
}

TEST(ClusterHeartbeatTest, AWorkerThatComputesAtLengthStillAnswers) {
  Gate gate;
  TestCluster job(2, gate.AddTo(Watchful()));
  std::future<Fetched> step = job.Start({job.On(1, [&] { return job.graph.Op("Gate", {1}); })});
  gate.AwaitEntry();
  LogWarning("still here");
  AwaitThat([&] { return job.rank(0).workers()[0].last_warning == "still here"; });
  gate.open = true;
  EXPECT_OK(step.get());
}

TEST(ClusterHeartbeatTest, AWorkerStopsServingWhenItsCoordinatorIsSilent) {
  ClusterOptions options = Watchful();
  options.watchdog = 1s;
  std::atomic<int> told = -1;
  options.worker.on_shutdown = [&](int exit_code) { told = exit_code; };
  TestCluster job(2, options);
  job.Freeze(0);
  EXPECT_EQ(job.ExitCode(1), HeartbeatWorker::kWatchdogExitCode);
  EXPECT_EQ(told, HeartbeatWorker::kWatchdogExitCode);
}

TEST(ClusterHeartbeatTest, AShutdownNamesTheRankThatDoesNotLeave) {
  ClusterOptions options = TestCluster::Quiet();
  options.heartbeat_timeout = 1s;
  TestCluster job(2, options);
  job.Freeze(1);
  const absl::Status left = job.rank(0).Shutdown();
  EXPECT_TRUE(HasCode(left, Code::kUnavailable, "ranks [1]") ||
              HasCode(left, Code::kUnavailable, "rank 1 on host"))
      << left;
}

TEST(ClusterHeartbeatTest, ASignalledWorkerServesUntilItIsShutDown) {
  Queues job;
  EXPECT_FALSE(job.rank(0).stop_requested());
  job.rank(2).OnTerminationSignal();
  AwaitThat([&] { return job.rank(0).stop_requested(); });
  EXPECT_EQ(job.rank(0).workers()[0].health, Health::kOk);
  EXPECT_EQ(job.rank(0).workers()[1].health, Health::kReceivedShutdownSignal);
  const Value beat = job.On(2, [&] { return Heartbeat(job.graph); });
  EXPECT_EQ(Unwrap(ParseHeartbeat(Unwrap(job.Fetch(beat)))).health,
            Health::kReceivedShutdownSignal);

  std::future<Fetched> parked = job.Start({job.from_b});
  job.AwaitParked(1);
  EXPECT_OK(job.rank(0).Shutdown(42));
  EXPECT_FALSE(parked.get().ok());
  EXPECT_EQ(job.ExitCode(1), 42);
  EXPECT_EQ(job.ExitCode(2), 42);
}

}  // namespace
}  // namespace millstream::testing
