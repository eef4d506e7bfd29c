// Graphs that are cut between ranks compute what they do in one process.
#include <numeric>
#include <random>

#include <dlfcn.h>

#include "millstream/ops/standard_ops.h"
#include "millstream/tests/support/files.h"
#include "millstream/tests/support/test_cluster.h"

namespace millstream::testing {
namespace {

const TensorSpec kInt = {DType::kInt32, {}};

Tensor Int(int32_t value) { return Tensor::Scalar(value); }

// It is not bypassed, as an Identity would be, and so takes a value of any type to a rank.
ClusterOptions WithRelay(ClusterOptions options = TestCluster::Quiet()) {
  const auto ops = std::make_shared<OpRegistry>(StandardOps());
  ops->Define(kWrites, "Relay(x: T) -> y: T").Cpu([](Tensor x) { return x; });
  ops->Define(kReads, "DeviceName() -> name: string").Cpu([](Device& device) {
    return device.name();
  });
  options.worker.ops = ops;
  return options;
}

Value Relay(TestCluster& job, int rank, const Value& value) {
  return job.On(rank, [&] { return job.graph.Op("Relay", {value}); });
}

TEST(ClusterTest, OneProcessIsAClusterOfOneRankThatLoadsNoMpi) {
  const auto cluster = Unwrap(Cluster::Join());
  EXPECT_EQ(cluster->size(), 1);
  GraphBuilder graph;
  const Scope absent = graph.OnDevice(TaskName(3));
  const Value sum = graph.Placeholder("x", kInt) + 1;
  const auto session = Unwrap(graph.CreateSession({.cluster = cluster.get()}));
  EXPECT_TENSOR(Unwrap(session->Run({{"x", Int(1)}}, {sum}))[0], Int(2));
  EXPECT_EQ(dlsym(RTLD_DEFAULT, "MPI_Init"), nullptr);
  EXPECT_EQ(dlopen("libmillstream_mpi.so", RTLD_NOW | RTLD_NOLOAD), nullptr);
}

TEST(ClusterTest, NodesRunOnTheRankAndDeviceThatTheyAskFor) {
  TestCluster job(3, WithRelay());
  const auto where = [&](const std::string& device) {
    const Scope scope = job.graph.OnDevice(device);
    return job.Fetch(job.graph.Op("DeviceName"));
  };
  const auto name = [](int rank, int cpu) {
    return Tensor::Scalar(Text("/job:worker/replica:0/task:", rank, "/device:CPU:", cpu));
  };
  EXPECT_TENSOR(where("/cpu:1"), name(0, 1));
  EXPECT_TENSOR(where("/job:localhost/replica:0/task:0/device:CPU:0"), name(0, 0));
  EXPECT_TENSOR(where("/job:worker/task:2/cpu:1"), name(2, 1));
  EXPECT_TENSOR(where("/task:1/cpu:7"), name(1, 0));
  EXPECT_ERROR(where(TaskName(3)), Code::kInvalidArgument, "are /job:worker/task:0 to 2");
  EXPECT_ERROR(where("/job:ps/task:0"), Code::kInvalidArgument, "no rank is \"/job:ps/task:0\"");
}

TEST(ClusterTest, ASimpleStepIsOneRoundTripAndAChainOneMessageMoreForEachEdge) {
  TestCluster job(3);
  const Value x = job.graph.Placeholder("x", kInt);
  const Value y = job.On(1, [&] { return (x * 2) + 1; });
  const Value z = job.On(2, [&] { return y * y; });
  const auto packets = [&](const Value& value) {
    int64_t fewest = INT64_MAX;  // The first step sends the parts, and a slow one has a census.
    for (int i = 0; i < 5; ++i) {
      const int64_t before = job.packets();
      EXPECT_OK(job.Fetch(value, {{x, Int(3)}}));
      fewest = std::min(fewest, job.packets() - before);
    }
    return fewest;
  };
  EXPECT_EQ(packets(y), 2);
  EXPECT_EQ(packets(z), 5);
  EXPECT_TENSOR(job.Fetch(z, {{x, Int(3)}}), Int(49));
}

TEST(ClusterTest, EveryDtypeCrossesAtEverySizeInChunks) {
  TestCluster job(3, WithRelay(TestCluster::Quiet({.chunk_bytes = 10'007})));
  std::mt19937 random(1);
  for (int number = 0; number < UINT8_MAX; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (SizeOf(dtype) == 0 || dtype == DType::kResource || dtype == DType::kVariant) continue;
    const Value x = job.graph.Op("Placeholder", {}, {{"dtype", dtype}});
    const Value back = Relay(job, 2, Relay(job, 1, x));
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{7, 11}, Shape{3, 11'111}}) {
      Tensor value(dtype, shape);
      if (dtype == DType::kString) {
        for (auto& text : value.mutable_values<std::string>()) text.assign(random() % 9, random());
      } else {
        std::generate_n(value.mutable_data<char>(), value.bytes(), [&] { return random() % 2; });
      }
      EXPECT_TENSOR(job.Fetch(back, {{x, value}}), value) << Text(dtype, shape);
    }
  }
}

TEST(ClusterTest, MemoryForLargeTensorsIsReusedOnlyOnceTheyHaveDied) {
  TestCluster job(2, WithRelay());
  const Value x = job.graph.Placeholder("x", {DType::kUint8, {-1}});
  const Value back = Relay(job, 1, x);
  const auto echo = [&](uint8_t fill) {
    Tensor value(DType::kUint8, {33 << 20});
    std::memset(value.mutable_data(), fill, value.bytes());
    return Unwrap(job.Fetch(back, {{x, value}}));
  };
  const Tensor kept = echo(1);
  EXPECT_EQ(echo(2).values<uint8_t>().back(), 2);
  EXPECT_EQ(echo(3).values<uint8_t>().back(), 3);
  EXPECT_EQ(kept.values<uint8_t>().back(), 1);
  EXPECT_TRUE(kept.writable());
}

TEST(ClusterTest, LargeConstantsAndManySmallOnesTravelWithTheirPart) {
  TestCluster job(2);
  const Value x = job.graph.Placeholder("x", kInt);
  const Value sum = job.On(1, [&] {
    Value total = Sum(x * std::vector<int32_t>(100'000, 1));
    for (int i = 0; i < 100; ++i) total = total + Sum(x * std::vector<int32_t>(1000, 1));
    return total;
  });
  EXPECT_TENSOR(job.Fetch(sum, {{x, Int(2)}}), Int(400'000));
}

TEST(ClusterTest, HandlesAndLocksCrossByReference) {
  TestCluster job(3, WithRelay());
  const VariableRef count = job.On(1, [&] { return VariableRef(job.graph, "count", 7); });
  const MutexRef mutex = job.On(1, [&] { return MutexRef(job.graph, "m"); });
  const Value fed = job.graph.Op("Placeholder", {}, {{"dtype", DType::kResource}});
  const auto read_on = [&](int rank) {
    return job.On(
        rank, [&] { return job.graph.Op("ReadVariableOp", {fed}, {{"dtype", DType::kInt32}}); });
  };
  const Value stack = job.On(2, [&] { return Stack({count.handle()}); });
  const Tensor handle = Unwrap(job.Fetch(count.handle()));
  EXPECT_TENSOR(job.Fetch(read_on(1), {{fed, handle}}), Int(7));
  EXPECT_TENSOR(job.Fetch(read_on(1), {{fed, Unwrap(job.Fetch(stack))}}), Int(7));
  EXPECT_ERROR(job.Fetch(read_on(2), {{fed, handle}}), Code::kInvalidArgument,
               "a handle to variable \"count\" on rank 1, which only ops on that rank can use");

  const Value lock = mutex.Lock();
  std::optional<Tensor> held = Unwrap(job.Fetch(lock));
  std::future<Fetched> next = job.Start({}, {mutex.Unlock(mutex.Lock())});
  job.AwaitParked(1);
  held.reset();
  EXPECT_OK(next.get());
}

TEST(ClusterTest, ADeadBranchCrossesAndRunsNothing) {
  TestCluster job(3);
  const VariableRef taken = job.On(2, [&] { return VariableRef(job.graph, "taken", 0); });
  const Value x = job.graph.Placeholder("x", kInt);
  const Values sides = job.On(1, [&] { return job.graph.Op("Switch", {x + 1, x > 0}).outputs(); });
  const Value doubled = job.On(2, [&] { return sides[1] * 2; });
  const Value count = taken.AssignAdd(doubled);
  const Value merged = job.graph.Op("Merge", {sides[0], doubled});

  EXPECT_TENSOR(Unwrap(job.Run({merged}, {count}, {{x, Int(-5)}}))[0], Int(-4));
  EXPECT_TENSOR(Unwrap(job.Run({merged}, {count}, {{x, Int(2)}}))[0], Int(6));
  EXPECT_TENSOR(job.Fetch(taken.Read()), Int(6));
  EXPECT_ERROR(job.Fetch(doubled, {{x, Int(0)}}), Code::kInvalidArgument,
               "branch that was not taken");
}

// Arithmetic, control edges and nested branches, each node on a rank of its own choosing.
class RandomGraph {
 public:
  RandomGraph(GraphBuilder graph, int seed) : graph_(std::move(graph)), random_(seed) {}

  Value Grow(Values values, int nodes, int depth) {
    for (int i = 0; i < nodes; ++i) {
      const Value a = values[random_() % values.size()];
      const Value b = values[random_() % values.size()];
      const Scope rank = graph_.OnDevice(TaskName(static_cast<int>(random_() % 3)));
      const Scope order =
          graph_.After(i > 0 && random_() % 3 == 0 ? Values{values.back()} : Values{});
      const auto side = [&] { return Grow(values, 3, depth - 1); };
      switch (random_() % (depth > 0 ? 6 : 4)) {
        case 0:
          values.push_back(graph_.Constant(static_cast<int32_t>(random_() % 9)));
          break;
        case 1:
          values.push_back(Identity(a));
          break;
        case 2:
        case 3:
          values.push_back(((a * 3) + b + i) % 101);
          break;
        default:
          values.push_back(graph_.If(a < b, side, side)[0]);
      }
    }
    return values[values.size() - 1] + values[values.size() - 2];
  }

 private:
  GraphBuilder graph_;
  std::mt19937 random_;
};

TEST(ClusterTest, RandomGraphsGiveWhatTheyGiveInOneProcess) {
  TestCluster job(3);
  const Values inputs = {job.graph.Placeholder("x", kInt), job.graph.Placeholder("y", kInt)};
  Values outputs;
  for (int seed = 0; seed < 60; ++seed)
    outputs.push_back(RandomGraph(job.graph, seed).Grow(inputs, 12, 2));
  const auto alone = Unwrap(job.graph.CreateSession());
  for (const Value& output : outputs) {
    for (int i = 0; i < 4; ++i) {
      const Feeds feeds = {{"x", Int(i * 17)}, {"y", Int(30 - (i * 5))}};
      EXPECT_TENSOR(job.Fetch(output, feeds), Unwrap(alone->Run(feeds, {output}))[0])
          << output.name();
    }
  }
}

TEST(ClusterTest, ALoopRunsOnOneRankAndIsRefusedOnSeveral) {
  TestCluster job(3);
  const VariableRef total = job.On(1, [&] { return VariableRef(job.graph, "total", 0); });
  const auto loop = [&](std::optional<int> rank) {
    const auto body = [&](Value i) {
      total.AssignAdd(i);
      return rank ? job.On(*rank, [&] { return i + 1; }) : i + 1;
    };
    return job.graph.While({0}, [](Value i) { return i < 5; }, body)[0];
  };
  EXPECT_TENSOR(job.Fetch(loop(std::nullopt)), Int(5));
  EXPECT_TENSOR(job.Fetch(loop(1)), Int(5));
  const absl::Status refusal = job.Fetch(loop(2)).status();
  EXPECT_ERROR(refusal, Code::kUnimplemented, "a loop cannot span ranks");
  EXPECT_ERROR(refusal, Code::kUnimplemented, "\"total\" on rank 1 and");
  EXPECT_TENSOR(job.Fetch(total.Read()), Int(20));
}

TEST(ClusterTest, ManyStepsAreInFlightAtOnce) {
  TestCluster job(3);
  const QueueRef queue = job.On(1, [&] { return QueueRef(job.graph, "q", {kInt}); });
  const Value doubled = job.On(2, [&] { return queue.Dequeue()[0] * 2; });
  std::vector<int32_t> elements(300);
  std::iota(elements.begin(), elements.end(), 1);
  std::vector<std::future<Fetched>> steps(elements.size());
  for (auto& step : steps) step = job.Start({doubled});
  job.AwaitParked(300);
  ASSERT_OK(job.Do(queue.EnqueueMany(elements)));
  int sum = 0;
  for (auto& step : steps) sum += Unwrap(step.get())[0].scalar<int32_t>();
  EXPECT_EQ(sum, 300 * 301);
}

TEST(ClusterTest, BarriersAndStagingAreasServeOtherRanks) {
  TestCluster job(3);
  const BarrierRef barrier = job.On(1, [&] { return BarrierRef(job.graph, "b", {kInt, kInt}); });
  const StagingAreaRef area = job.On(2, [&] { return StagingAreaRef(job.graph, "s", {kInt}); });
  const Value x = job.graph.Placeholder("x", kInt);
  const auto insert = [&](int rank, int component) {
    return job.On(rank, [&] { return barrier.InsertMany(component, {"key"}, {x * (rank + 1)}); });
  };
  const Values joined = barrier.TakeMany(1).values;
  const Value put = area.Put(Sum(joined[0] + joined[1]));
  EXPECT_TENSOR(Unwrap(job.Run(area.Get(), {put, insert(0, 0), insert(2, 1)}, {{x, Int(5)}}))[0],
                Int(20));
}

TEST(ClusterTest, AMultiDeviceIteratorDealsShardsToRanks) {
  TestCluster job(3);
  const DatasetRef squares = DatasetRef::Range(job.graph, 6).Map([](Value i) { return i * i; });
  const MultiDeviceIteratorRef shards = job.On(
      1, [&] { return MultiDeviceIteratorRef("shards", squares, {TaskName(1), TaskName(2)}); });
  const Values next = {job.On(1, [&] { return shards.Next(0)[0] + 100; }),
                       job.On(2, [&] { return shards.Next(1)[0] + 200; })};
  for (int64_t i = 0; i < 6; i += 2) {
    const std::vector<Tensor> got = Unwrap(job.Run(next));
    EXPECT_TENSOR(got[0], Tensor::Scalar((i * i) + 100));
    EXPECT_TENSOR(got[1], Tensor::Scalar(((i + 1) * (i + 1)) + 200));
  }
  EXPECT_ERROR(job.Run(next), Code::kOutOfRange, "end of sequence");
}

// This is how TensorFlow's Python reads the shards of a multi-device iterator.
TEST(ClusterTest, AWorkersDatasetCallsFunctionsOnOtherRanks) {
  TestCluster job(3, WithRelay());
  const BuiltFunction where = job.graph.Function({}, [&] { return job.graph.Op("DeviceName"); });
  const auto call = [&](Value target) {
    return job.graph.Op("RemoteCall", {target},
                        {{"f", where.function}, {"Tout", std::vector{DType::kString}}});
  };
  const std::vector<std::string> targets = {"/job:worker/replica:0/task:2/device:CPU:1",
                                            "/job:worker/replica:0/task:0/device:CPU:0",
                                            "/job:worker/replica:0/task:1/device:CPU:0"};
  const DatasetRef names = DatasetRef::Rows(job.graph, targets).Map(call);
  const Value next = job.On(1, [&] { return IteratorRef("names", names).Next()[0]; });
  for (const std::string& target : targets) EXPECT_TENSOR(job.Fetch(next), Tensor::Scalar(target));
}

TEST(ClusterTest, AWorkerPlansItsPartOnceAndDropsItWithThePlan) {
  std::atomic<int> made = 0;
  const auto alive = std::make_shared<int>();
  const auto ops = std::make_shared<OpRegistry>(StandardOps());
  ops->Define(kReads, "Counted() -> y: int32").Cpu([&](const KernelSetup& setup) {
    ++made;
    return BindKernel(setup, [alive] { return 1; });
  });
  TestCluster job(2, TestCluster::Quiet({.worker = {.ops = ops}}));
  const Value counted = job.On(1, [&] { return job.graph.Op("Counted"); });
  Values others;
  for (int i = 0; i < 1024; ++i) others.push_back(job.graph.Constant(i));
  job.session();
  made = 0;
  for (int i = 0; i < 3; ++i) EXPECT_TENSOR(job.Fetch(counted), Int(1));
  EXPECT_EQ(made, 1);
  EXPECT_GT(alive.use_count(), 1);
  for (const Value& other : others) ASSERT_OK(job.Fetch(other));
  AwaitThat([&] { return alive.use_count() == 1; });
}

TEST(ClusterTest, AnOpThatAWorkerLacksFailsThePlan) {
  TestCluster job(2);
  GraphBuilder graph(WithRelay().worker.ops);
  const Scope scope = graph.OnDevice(TaskName(1));
  const Value name = graph.Op("DeviceName");
  const auto session = Unwrap(graph.CreateSession({.cluster = &job.rank(0)}));
  EXPECT_ERROR(session->Prepare({.fetches = {name}}), Code::kUnimplemented,
               "rank 1: node \"DeviceName");
  EXPECT_ERROR(Session::Create({}, {.cluster = &job.rank(1)}), Code::kFailedPrecondition,
               "only rank 0");
  EXPECT_ERROR(Session::Create({}, {.threads = 0, .cluster = &job.rank(0)}),
               Code::kFailedPrecondition, "need threads");
  EXPECT_ERROR(Cluster::Join({.watchdog = std::chrono::seconds(1)}), Code::kInvalidArgument,
               "between heartbeats");
}

TEST(ClusterTest, ACheckpointHasTheVariablesOfAllRanks) {
  const ScratchFolder folder;
  TestCluster job(3);
  std::vector<VariableRef> variables;
  Values reads;
  for (int rank = 0; rank < 3; ++rank) {
    variables.push_back(job.On(rank, [&] { return VariableRef(job.graph, Text("v", rank), 0); }));
    reads.push_back(variables[rank].Read());
    ASSERT_OK(job.Do(variables[rank].Assign(rank + 10)));
  }
  ASSERT_OK(job.session().Save(folder.Path("all")));

  // Each session has resources of its own, and a checkpoint does not mind where they are.
  for (Cluster* cluster : {&job.rank(0), static_cast<Cluster*>(nullptr)}) {
    const auto other = Unwrap(job.graph.CreateSession({.cluster = cluster}));
    EXPECT_TENSOR(Unwrap(other->Run({}, reads))[2], Int(0));
    ASSERT_OK(other->Restore(folder.Path("all")));
    for (int rank = 0; rank < 3; ++rank)
      EXPECT_TENSOR(Unwrap(other->Run({}, reads))[rank], Int(rank + 10));
  }
}

}  // namespace
}  // namespace millstream::testing
