// Large graphs on a small stack, the plan cache, and allocations that fail. bench/scale.cc times
// the same graphs at full size.
#include "millstream/bench/large_graphs.h"
#include "millstream/core/formats/graph_def.h"
#include "millstream/executor/c_api/c_api.h"
#include "millstream/ops/standard_ops.h"
#include "millstream/tests/support/expect.h"
#include "millstream/tests/support/memory_cap.h"

namespace millstream::large_graphs {

void PrintTo(const Family& family, std::ostream* out) { *out << family.name; }

namespace {

using testing::Code;
using testing::MemoryCap;
using testing::Unwrap;

absl::StatusOr<Tensor> RunY(Session& session) {
  MILLSTREAM_ASSIGN_OR_RETURN(const auto results,
                              session.Run({{"x", Tensor::Scalar(1.0F)}}, {"y"}));
  return results[0];
}

// Calls `attempt` with its first large allocation failing, then its second, and so on. Each call
// must fail with RESOURCE_EXHAUSTED or do without.
void FailEachAllocation(const std::function<absl::Status()>& attempt) {
  constexpr size_t kLarge = 2000;
  for (int spared = 0;; ++spared) {
    absl::Status status;
    {
      const MemoryCap cap(kLarge, spared);
      status = attempt();
    }
    ASSERT_TRUE(status.ok() || absl::IsResourceExhausted(status)) << status;
    if (MemoryCap::has_refused()) continue;
    EXPECT_OK(status);
    return;
  }
}

class ScaleTest : public ::testing::TestWithParam<Family> {};

TEST_P(ScaleTest, PlansRunsAndIsFreedOnASmallStack) {
  constexpr int kSize = 10'000;
  OnSmallStack([] {
    const auto session = Unwrap(Session::Create(GetParam().Build(kSize)));
    EXPECT_TENSOR(RunY(*session), Tensor::Scalar<float>(kSize));
  });
}

TEST_P(ScaleTest, AFailedAllocationIsAnError) {
  constexpr int kSize = 70;
  const Graph graph = GetParam().Build(kSize);
  StandardOps();
  FailEachAllocation([&]() -> absl::Status {
    MILLSTREAM_ASSIGN_OR_RETURN(const auto session, Session::Create(Graph(), {.threads = 0}));
    MILLSTREAM_RETURN_IF_ERROR(session->Extend(MemoryCap::Without([&] { return Graph(graph); })));
    MILLSTREAM_ASSIGN_OR_RETURN(const Tensor y, RunY(*session));
    EXPECT_TENSOR(y, Tensor::Scalar<float>(kSize));
    return absl::OkStatus();
  });
}

INSTANTIATE_TEST_SUITE_P(Each, ScaleTest, ::testing::ValuesIn(kFamilies),
                         [](const auto& info) { return info.param.name; });

TEST(DeepPipelineTest, TheDeepestFitsOnASmallStack) {
  Builder b;
  std::string dataset = b.Op("TensorDataset", {"x"});
  const std::string one = b.Const(Tensor::Scalar<int64_t>(1));
  for (int i = 1; i < 500; ++i)
    dataset = b.Op(i % 2 == 0 ? "TakeDataset" : "RepeatDataset", {dataset, one});
  const Attrs spec = {{"output_types", std::vector{DType::kFloat}},
                      {"output_shapes", std::vector{PartialShape()}}};
  const std::string iterator = b.Op("IteratorV2", {}, spec);
  b.Add("y", "IteratorGetNext", {iterator, "^" + b.Op("MakeIterator", {dataset, iterator})}, spec);
  OnSmallStack([&] {
    EXPECT_TENSOR(RunY(*Unwrap(Session::Create(std::move(b.graph), {.threads = 0}))),
                  Tensor::Scalar(1.0F));
  });
}

TEST(ExtendTest, AFailedAllocationAddsNothing) {
  const Graph graph = kFamilies[0].Build(300);
  FailEachAllocation([&] {
    const auto session =
        MemoryCap::Without([] { return Unwrap(Session::Create(Graph(), {.threads = 0})); });
    absl::Status status = session->Extend(MemoryCap::Without([&] { return Graph(graph); }));
    MemoryCap::Without([&] {
      EXPECT_EQ(session->Extend(graph).ok(), !status.ok());
      EXPECT_TENSOR(RunY(*session), Tensor::Scalar(300.0F));
    });
    return status;
  });
}

TEST(PlanCacheTest, KeepsTheMostRecent1024) {
  int planned = 0;
  const auto ops = std::make_shared<OpRegistry>(StandardOps());
  ops->Define(kReads, "Counted()").Cpu(KernelFactory([&](const KernelSetup& /*setup*/) {
    ++planned;
    return Kernel{[](const Call& /*call*/) { return absl::OkStatus(); }};
  }));
  Builder b;
  for (int i = 0; i <= 1024; ++i) b.Add(Text(i), "Counted");
  const auto session = Unwrap(Session::Create(std::move(b.graph), {.ops = ops}));
  const auto is_cached = [&](int node) {
    const int before = planned;
    EXPECT_OK(session->Run({}, {}, {Text(node)}));
    return planned == before;
  };
  const PreparedStep held = Unwrap(session->Prepare({.targets = {"1"}}));
  for (int i = 0; i < 1024; ++i) is_cached(i);
  EXPECT_TRUE(is_cached(0));
  EXPECT_FALSE(is_cached(1024));
  EXPECT_TRUE(is_cached(0));
  EXPECT_OK(held.Run());
  EXPECT_FALSE(is_cached(1));
}

TEST(CApiMemoryTest, AFailedAllocationIsAStatusFromLoadingToRunning) {
  for (const GraphFormat format : {GraphFormat::kBinary, GraphFormat::kText}) {
    const std::string bytes = Unwrap(SerializeGraph(Family{"", OutputFan}.Build(300), format));
    EXPECT_OK(ParseGraph(bytes));  // Protobuf sets itself up once, and cannot fail at that.
    FailEachAllocation([&] {
      const std::unique_ptr<TF_Status, void (*)(TF_Status*)> status(TF_NewStatus(),
                                                                    TF_DeleteStatus);
      const std::unique_ptr<TF_Graph, void (*)(TF_Graph*)> graph(TF_NewGraph(), TF_DeleteGraph);
      const auto outcome = [&] {
        return absl::Status(static_cast<Code>(TF_GetCode(status.get())), TF_Message(status.get()));
      };
      const TF_Buffer buffer{bytes.data(), bytes.size()};
      TF_GraphImportGraphDef(graph.get(), &buffer, nullptr, status.get());
      MILLSTREAM_RETURN_IF_ERROR(outcome());
      const TF_Output rows{TF_GraphOperationByName(graph.get(), "n3"), 299};
      TF_OperationNumOutputs(rows.oper);
      TF_OperationOutputType(rows);
      TF_GraphGetTensorNumDims(graph.get(), rows, status.get());
      MILLSTREAM_RETURN_IF_ERROR(outcome());
      TF_Session* session = TF_NewSession(graph.get(), nullptr, status.get());
      MILLSTREAM_RETURN_IF_ERROR(outcome());
      const TF_Output x{TF_GraphOperationByName(graph.get(), "x"), 0};
      const TF_Output y{TF_GraphOperationByName(graph.get(), "y"), 0};
      TF_Tensor* one = TF_AllocateTensor(TF_FLOAT, nullptr, 0, sizeof(float));
      TF_Tensor* result = nullptr;
      TF_SessionRun(session, nullptr, &x, &one, 1, &y, &result, 1, nullptr, 0, nullptr,
                    status.get());
      absl::Status ran = outcome();
      TF_DeleteTensor(one);
      TF_DeleteTensor(result);
      TF_DeleteSession(session, status.get());
      return ran;
    });
  }
}

TEST(CApiMemoryTest, WhatHasNoStatusReturnsNull) {
  const int64_t trillion = 1'000'000'000'000;
  for (const TF_DataType type : {TF_FLOAT, TF_STRING}) {
    EXPECT_EQ(TF_AllocateTensor(type, &trillion, 1, trillion * (type == TF_FLOAT ? 4 : 24)),
              nullptr);
  }
  const std::string bytes(10'000, 'x');
  const MemoryCap cap(1000);
  EXPECT_EQ(TF_NewBufferFromString(bytes.data(), bytes.size()), nullptr);
}

}  // namespace
}  // namespace millstream::large_graphs
