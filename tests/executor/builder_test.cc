#include "millstream/executor/builder/builder.h"

#include <thread>

#include "millstream/ops/standard_ops.h"
#include "millstream/resources/queue.h"
#include "millstream/tests/support/expect.h"

namespace millstream::testing {
namespace {

using enum DType;
using Feeds = std::vector<std::pair<std::string, Tensor>>;

class BuilderTest : public ::testing::Test {
 protected:
  Session& session() {
    if (!session_) session_ = Unwrap(g.CreateSession({.cpu_devices = 2}));
    EXPECT_OK(g.UpdateSession(*session_));
    return *session_;
  }

  absl::StatusOr<Tensor> Fetch(const Value& value, const Feeds& feeds = {}) {
    MILLSTREAM_ASSIGN_OR_RETURN(auto results, session().Run(feeds, {value}, {}, Soon()));
    return results[0];
  }

  absl::Status Run(const Value& target, const Feeds& feeds = {}) {
    return session().Run(feeds, {}, {target}, Soon()).status();
  }

  Node NodeOf(const Value& value) { return *Unwrap(g.Build()).FindNode(value.name()); }

  static RunOptions Soon() { return RunOptions::Within(std::chrono::seconds(20)); }

  GraphBuilder g;

 private:
  std::unique_ptr<Session> session_;
};

// The call must fail with `text`, and name the line that it is on.
#define EXPECT_REFUSED(call, text)                                   \
  do {                                                               \
    static_cast<void>(call);                                         \
    EXPECT_ERROR(g.status(), g.status().code(), text);               \
    EXPECT_ERROR(g.status(), g.status().code(), "builder_test.cc:"); \
    EXPECT_FALSE(g.TakeError().ok());                                \
  } while (false)

TEST_F(BuilderTest, LiteralsTakeTheOtherOperandsType) {
  const Value x = g.Placeholder("x", {kDouble, {2}});
  const Feeds feeds = {{x, Tensor::Vector({1.0, 2.0})}};
  EXPECT_TENSOR(Fetch(1 - x * 0.1, feeds), Tensor::Vector({1 - 0.1, 1 - 0.2}));
  EXPECT_TENSOR(Fetch(-x / std::vector{2, 4}, feeds), Tensor::Vector({-0.5, -0.5}));
  EXPECT_TENSOR(Fetch(x > 1 && !(x == 3), feeds), Tensor::Vector({false, true}));
  EXPECT_TENSOR(Fetch(Maximum(x, {0, 5}), feeds), Tensor::Vector({1.0, 5.0}));
  EXPECT_TENSOR(Fetch(Identity({x[1], 7}), feeds), Tensor::Vector({2.0, 7.0}));
  EXPECT_TENSOR(Fetch(g.Constant(-7) / 2), Tensor::Scalar(-3));
  EXPECT_TENSOR(Fetch(g.Constant(-7) % 2), Tensor::Scalar(-1));
}

TEST_F(BuilderTest, LiteralsOnTheirOwnHaveTheUsualTypes) {
  EXPECT_TENSOR(Fetch(g.Constant({{1, 2.5}, {3, 4}})), Tensor::Of<float>({2, 2}, {1, 2.5, 3, 4}));
  EXPECT_TENSOR(Fetch(g.Constant({"a", "b"})), Tensor::Vector<std::string>({"a", "b"}));
  EXPECT_TENSOR(Fetch(g.Constant(3, kUint8)), Tensor::Scalar<uint8_t>(3));
  EXPECT_TENSOR(Fetch(g.Op("Range", {0, 1, 0.5})), Tensor::Vector({0.0F, 0.5F}));
  EXPECT_TENSOR(Fetch(Reshape(g.Constant({5}), {})), Tensor::Scalar(5));
  EXPECT_EQ(g.Constant(Operand::Untyped(Tensor::Scalar<int64_t>(1))).dtype(), kInt32);
  EXPECT_EQ(g.Constant(Operand::Untyped(Tensor::Scalar(int64_t{1} << 40))).dtype(), kInt64);
}

TEST_F(BuilderTest, KnowsShapes) {
  const Value x = g.Placeholder("x", {kFloat, {-1, 3}});
  const Value y = Relu(MatMul(x, {{1, 0}, {0, 1}, {1, -9}}) + 1);
  EXPECT_EQ(Text(y.facts()), "float32[?,2]");
  EXPECT_EQ(Text(Concat({x, y}, 1).shape()), "[?,5]");
  EXPECT_EQ(Text(Mean(Transpose(y), {1}).shape()), "[2]");
  const Value image = g.Op("DepthToSpace", Reshape(x, {-1, 1, 3, 4}), {{"block_size", 2}});
  EXPECT_EQ(Text(image.shape()), "[?,2,6,1]");
  EXPECT_EQ(Text(g.Op("SpaceToDepth", image, {{"block_size", 2}}).shape()), "[?,1,3,4]");
  EXPECT_TENSOR(Fetch(Sum(y), {{x, Tensor::Of<float>({1, 3}, {1, 2, 3})}}), Tensor::Scalar(5.0F));

  const Value any = g.Placeholder("any", kComplex64);
  const Tensor i = Tensor::Of<std::complex<float>>({1, 1}, {{0, 1}});
  EXPECT_TENSOR(Fetch(Sum(MatMul(any, any, true)), {{any, i}}),
                Tensor::Scalar(std::complex<float>(-1)));
}

TEST_F(BuilderTest, AnErrorNamesTheCallThatCausedIt) {
  const Value x = g.Placeholder("x", {kInt32, {2, 3}});
  const int line = __LINE__ + 1;
  const Value bad = x + 0.5;
  const Value later = Sum(bad * 2);
  const std::string expected = Text("builder_test.cc:", line, ": AddV2: input 1: element 0 is 0.5");
  EXPECT_ERROR(later.status(), Code::kInvalidArgument, expected);
  EXPECT_ERROR(g.CreateSession(), Code::kInvalidArgument, expected);
  EXPECT_TRUE(std::string(g.TakeError().message()).starts_with("AddV2: "));
  EXPECT_OK(g.Build());
}

TEST_F(BuilderTest, RefusesWhatCannotRun) {
  const Value x = g.Placeholder("x", {kFloat, {2, 3}});
  EXPECT_REFUSED(g.Op("matmul", {x, x}), "There are [MatMul]");
  EXPECT_REFUSED(g.Op("Relu", {x, x}), "takes 1 inputs but is given 2");
  EXPECT_REFUSED(g.Op("AddV2"), "takes 2 inputs but is given 0");
  EXPECT_REFUSED(x + g.Constant(1), "input 1 (y) must be float32 but is int32");
  EXPECT_REFUSED(x + Tensor::Scalar(1.0), "must be float32 but is float64");
  EXPECT_REFUSED(x + true, "cannot convert bool");
  EXPECT_REFUSED(Sqrt(g.Constant("a")), "string");
  EXPECT_REFUSED(x * std::vector<float>(2), "[2,3] and [2] do not broadcast");
  EXPECT_REFUSED(MatMul(x, x), "has 3 columns but b [2,3] has 2 rows");
  EXPECT_REFUSED(Sum(x, {2}), "no axis 2");
  EXPECT_REFUSED(Reshape(x, {4, -1}), "6 elements");
  EXPECT_REFUSED(g.Constant({{1, 2}, {3}}), "both int32[2] and int32[1]");
  EXPECT_REFUSED(g.Op("Sum", {x, 0}, {{"keepdims", true}}), "no attribute \"keepdims\"");
  EXPECT_REFUSED(g.Op("Sum", {x, 0}, {{"keep_dims", "yes"}}), "attribute keep_dims");
  EXPECT_REFUSED(g.Op("BiasAdd", {x, {1, 2, 3}}, {{"data_format", "XYZ"}}), "XYZ");
  EXPECT_REFUSED(g.Op("Cast", x), "DstT is missing");
  EXPECT_REFUSED(g.Placeholder("x", kFloat), "\"x\" is taken");
  EXPECT_REFUSED(x.Named("a b"), "must match");
  EXPECT_REFUSED(g.OnDevice("gpu0"), "not a device name");
  EXPECT_REFUSED(x + Value(), "before anything has been assigned");
  EXPECT_REFUSED(x + x.outputs()[1], "no result 1");
  EXPECT_REFUSED(x + GraphBuilder().Constant(1.0), "another GraphBuilder");
  EXPECT_REFUSED(x + g.Group({x}), "has no output");
  EXPECT_REFUSED(x + Exp(1.0), "no graph");
}

TEST_F(BuilderTest, AttributesMayBeSpelledLoosely) {
  const Value x = g.Op("Placeholder", {}, {{"dtype", "float32"}, {"shape", std::vector{-1, 2}}});
  EXPECT_EQ(Text(x.facts()), "float32[?,2]");
  const Value y = g.Op("LeakyRelu", x, {{"alpha", 2}});
  const Values columns = g.Op("Unpack", y, {{"num", 2}, {"axis", 1}}).outputs();
  EXPECT_TENSOR(Fetch(columns[1], {{x, Tensor::Of<float>({1, 2}, {1, -1})}}),
                Tensor::Vector({-2.0F}));
}

TEST_F(BuilderTest, ScopesNestAndEnd) {
  const Value first = g.Constant(1);
  Scope outer = g.InScope("a");
  Value inner;
  {
    const Scope name = g.InScope("b");
    const Scope device = g.OnDevice("/cpu:1");
    const Scope order = g.After({first});
    inner = g.Constant(2);
  }
  EXPECT_EQ(inner.name(), "a/b/Const");
  EXPECT_EQ(NodeOf(inner).device, "/cpu:1");
  EXPECT_EQ(NodeOf(inner).inputs, std::vector<std::string>{"^Const"});
  outer.Close();
  const Node last = NodeOf(g.Constant(3));
  EXPECT_EQ(last.name + last.device + Text(last.inputs), "Const_1[]");
}

TEST_F(BuilderTest, BranchesAndLoopsUseOuterValues) {
  const Value n = g.Placeholder("n", {kInt64, {}});
  const VariableRef odd(g, "odd", 0);
  const Values collatz = g.While(
      {n, 0}, [](Value value, Value /*steps*/) { return value != 1; },
      [&](Value value, Value steps) -> Operands {
        const auto up = [&] {
          odd.AssignAdd(1);
          return 3 * value + n / n;
        };
        return {g.If(value % 2 == 0, [&] { return value / 2; }, up)[0], steps + 1};
      });
  EXPECT_TENSOR(Fetch(collatz[1], {{n, Tensor::Scalar<int64_t>(27)}}), Tensor::Scalar(111));
  EXPECT_TENSOR(Fetch(odd), Tensor::Scalar(41));

  const Value reset = g.If(n > 0, [&] { return odd.Assign(0); }, [] {})[0];
  EXPECT_OK(Run(reset, {{n, Tensor::Scalar<int64_t>(1)}}));
  EXPECT_TENSOR(Fetch(odd), Tensor::Scalar(0));
}

TEST_F(BuilderTest, RefusesBodiesThatDoNotFit) {
  const Value x = g.Placeholder("x", kFloat);
  const auto same = [](Value value) { return value; };
  Value escaped;
  const auto leak = [&] { return escaped = x + 1; };
  EXPECT_REFUSED(g.If(x > 0, leak, [] {}), "one branch gives [float32] and the other []");
  EXPECT_REFUSED(escaped * 2, "can leave it only as a result");
  EXPECT_REFUSED(g.While(x, same, same), "one bool");
  EXPECT_REFUSED(g.While({x, x}, same, same), "takes 1 Values but is given 2");
  EXPECT_REFUSED(g.Function({}, [&] { MutexRef(g, "m"); }), "outside the function");
  EXPECT_THROW(g.Function({}, [] { throw std::runtime_error(""); }), std::runtime_error);
  EXPECT_OK(g.Placeholder("back_at_the_top", kFloat).status());
}

TEST_F(BuilderTest, ACriticalSectionLosesNoUpdate) {
  const VariableRef count(g, "count", 0);
  const Values aliases = {count};  // A copy must still read anew.
  const Values after = MutexRef(g, "mutex").CriticalSection([&] {
    count.Assign(aliases[0] + 1);
    return aliases[0];
  });
  const PreparedStep step = Unwrap(session().Prepare({.fetches = after}));
  std::atomic<int> sum = 0;
  {
    std::vector<std::jthread> clients(4);
    for (std::jthread& client : clients) {
      client = std::jthread([&] {
        for (int i = 0; i < 250; ++i) sum += Unwrap(step.Run())[0].scalar<int32_t>();
      });
    }
  }
  EXPECT_EQ(sum, 1000 * 1001 / 2);
}

TEST_F(BuilderTest, ResourcesKeepTheirDeviceAndTheirName) {
  Scope device = g.OnDevice("/cpu:1");
  const StagingAreaRef area(g, "area", {kInt64, kString});
  device.Close();
  const QueueRef queue(g, "jobs", {{kFloat, {}}});
  ASSERT_OK(Run(g.Group({area.Put({1, "one"}), queue.EnqueueMany({{1, 2, 3}})})));
  EXPECT_EQ(NodeOf(area.Size()).device, "/cpu:1");
  EXPECT_TENSOR(Fetch(area.Get()[0]), Tensor::Scalar<int64_t>(1));
  EXPECT_EQ(Unwrap(Unwrap(session().resources().Find<Queue>({"jobs"}))->size()), 3);
  ASSERT_OK(Run(area.Close()));
  EXPECT_ERROR(Fetch(area.Get()[0]), Code::kOutOfRange, "");

  EXPECT_REFUSED(area.Put(1), "takes 2 components here but is given 1");
  EXPECT_REFUSED(queue.Enqueue({{1, 2}}), "takes float32[] but is given float32[2]");
  EXPECT_REFUSED(QueueRef(g, "jobs", {kFloat}), "is taken");
  EXPECT_REFUSED(BarrierRef(g, "b", {kFloat}).InsertMany(1, {"k"}, {1}), "no component 1");
  EXPECT_REFUSED(BarrierRef(g, "none", {}).TakeMany(1).values[0], "at least one component");
  EXPECT_REFUSED(MapStagingAreaRef(g, "m", {kFloat}).Get(1, {4}), "no component 4");
  EXPECT_REFUSED(VariableRef(g, "v", {1, 2}).Assign(3), "holds int32[2] but is given int32[]");
}

TEST_F(BuilderTest, IteratorsStartByThemselvesUnlessTheyNeedAFeed) {
  const Value limit = g.Placeholder("limit", {kInt64, {}});
  const VariableRef scale(g, "scale", 10, kInt64);
  const auto scaled = [&](Value i) { return i * scale; };
  const IteratorRef fixed("fixed", DatasetRef::Range(g, 5).Map(scaled).Batch(3));
  const IteratorRef fed("fed", DatasetRef::Range(g, limit));
  EXPECT_EQ(Text(fixed.components()), "[int64[?]]");
  EXPECT_TENSOR(Fetch(fixed.Next()[0]), Tensor::Vector<int64_t>({0, 10, 20}));
  EXPECT_ERROR(Fetch(fed.Next()[0]), Code::kFailedPrecondition, "");
  ASSERT_OK(Run(fed.initializer(), {{limit, Tensor::Scalar<int64_t>(1)}}));
  EXPECT_TENSOR(Fetch(fed.Next()[0]), Tensor::Scalar<int64_t>(0));

  const DatasetRef range = DatasetRef::Range(g, 5);
  EXPECT_REFUSED(IteratorRef("i", range.Filter(scaled)).Next(), "one bool scalar");
  EXPECT_REFUSED(range.Map([](Value i) { return i + 0.5; }).Batch(2), "does not fit in int64");
}

TEST_F(BuilderTest, AHeartbeatIsAnswered) {
  const Value wait = Heartbeat(g, {.mode = HeartbeatWorker::Mode::kWaitForCoordinator});
  const auto response = Unwrap(ParseHeartbeat(Unwrap(Fetch(wait))));
  EXPECT_EQ(response.health, HeartbeatWorker::Health::kOk);
  EXPECT_FALSE(response.hostname.empty());
  EXPECT_TRUE(session().heartbeat().OnTerminationSignal());
  EXPECT_EQ(Unwrap(ParseHeartbeat(Unwrap(Fetch(Heartbeat(g))))).health,
            HeartbeatWorker::Health::kReceivedShutdownSignal);
}

TEST_F(BuilderTest, CustomOpsAreCheckedAndRun) {
  auto ops = std::make_shared<OpRegistry>(StandardOps());
  ops->Define(kPure, "Length(text: string) -> n: int64").Cpu([](std::string_view text) {
    return static_cast<int64_t>(text.size());
  });
  g = GraphBuilder(ops);
  EXPECT_TENSOR(Fetch(g.Op("Length", "four") + 1), Tensor::Scalar<int64_t>(5));
  EXPECT_REFUSED(g.Op("Length", 4), "cannot convert int32 to string");
}

}  // namespace
}  // namespace millstream::testing
