// A fetched node is never fused into its readers, so fetching them all gives the unfused result.
#include <random>

#include "millstream/tests/support/test_graph.h"

namespace millstream::testing {
namespace {

using Feeds = std::vector<std::pair<std::string, Tensor>>;

class RandomFormula {
 public:
  explicit RandomFormula(unsigned seed) : random_(seed) {
    for (int i = 0; i < 3; ++i) inputs_.push_back(graph_.Placeholder(DType::kFloat));
    nodes_ = inputs_;
    nodes_.push_back(graph_.Const(Values({})));
    for (int count = 2 + Below(12); count > 0; --count) nodes_.push_back(NewNode());
    if (Below(2) == 0) {
      const std::array<std::vector<int32_t>, 4> axes = {{{-1}, {-1, -2}, {0}, {0, 1, 2}}};
      nodes_.push_back(
          graph_.Op(Pick<const char*>({"Sum", "Mean", "Max", "Min"}),
                    {nodes_.back(), graph_.Const(Tensor::Vector<int32_t>(axes[Below(4)]))},
                    {{"keep_dims", Below(2) == 0}}));
    }
  }

  // Draws new shapes each time. They always broadcast, but do not suit every op.
  void ExpectFusingChangesNothing() {
    const std::vector<int64_t> full = {Pick<int64_t>({1, 1, 3, 0}), Pick<int64_t>({1, 2, 7, 40}),
                                       Pick<int64_t>({1, 3, 16, 70, 600, 2500})};
    const bool uniform = Below(2) == 0;
    Feeds feeds;
    for (const std::string& input : inputs_) {
      std::vector<int64_t> dims(full.begin() + (uniform ? 0 : Below(4)), full.end());
      for (int64_t& extent : dims) extent = !uniform && Below(3) == 0 ? 1 : extent;
      feeds.emplace_back(input, Values(Shape(dims)));
    }
    SCOPED_TRACE(Text(feeds[0].second, feeds[1].second, feeds[2].second));
    std::vector<std::string> all = conditions_;
    all.insert(all.end(), nodes_.begin(), nodes_.end());
    const auto unfused = graph_.session().Run(feeds, all, {});
    for (int repeat = 0; repeat < 2 && unfused.ok(); ++repeat) {
      EXPECT_TENSOR(graph_.Fetch(nodes_.back(), feeds), unfused->back(), 1e-4);
    }
    if (!unfused.ok() || conditions_.empty()) return;
    const auto with_condition =
        Unwrap(graph_.session().Run(feeds, {conditions_[0], nodes_.back()}, {}));
    EXPECT_TENSOR(with_condition[1], unfused->back(), 1e-4);
  }

 private:
  int Below(size_t limit) { return static_cast<int>(random_() % limit); }
  template <typename T>
  T Pick(const std::vector<T>& options) {
    return options[Below(options.size())];
  }

  Tensor Values(const Shape& shape) {
    Tensor x(DType::kFloat, shape);
    for (float& value : x.mutable_values<float>())
      value = static_cast<float>(Below(2000)) / 1500 - 0.3F;
    return x;
  }

  std::string NewNode() {
    const std::string recent = Below(4) == 0 ? Pick(nodes_) : nodes_.back();
    if (Below(3) == 0)
      return graph_.Op(Pick<const char*>({"Tanh", "Abs", "LeakyRelu", "Sigmoid"}), {recent});
    if (Below(5) == 0) {
      if (conditions_.empty() || Below(3) > 0) {
        conditions_.push_back(
            graph_.Op(Pick<const char*>({"Less", "LessEqual", "Greater", "GreaterEqual"}),
                      {Pick(nodes_), Pick(inputs_)}));
      }
      return graph_.Op(Below(4) == 0 ? "Select" : "SelectV2",
                       {conditions_.back(), Pick(nodes_), recent});
    }
    if (Below(12) == 0) return graph_.Op("AddN", {recent, graph_.Op("Square", {recent}), recent});
    return graph_.Op(Pick<const char*>({"Add", "Mul", "Maximum", "Minimum"}),
                     {Pick(nodes_), recent});
  }

  std::mt19937 random_;
  TestGraph graph_;
  std::vector<std::string> inputs_;
  std::vector<std::string> nodes_;
  std::vector<std::string> conditions_;
};

TEST(FusionTest, RandomFormulasOnChangingShapesGiveTheUnfusedResult) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    RandomFormula formula(seed);
    for (int round = 0; round < 4; ++round) formula.ExpectFusingChangesNothing();
  }
}

TEST(FusionTest, AnErrorNamesTheOriginalNodeAndLeavesThePlanUsable) {
  TestGraph graph;
  const std::string x = graph.Placeholder(DType::kFloat);
  const std::string bias = graph.Const(Tensor::Vector<float>({1, -5}));
  const std::string y =
      graph.Op("Relu", {graph.Add({"shift", "BiasAdd", {graph.Op("Neg", {x}), bias}})});
  for (const Shape& bad : {Shape{2, 3}, Shape{2, 1}, Shape{2}}) {
    const auto result = graph.Fetch(y, {{x, Tensor::Zeros(DType::kFloat, bad)}});
    EXPECT_ERROR(result, Code::kInvalidArgument, R"(node "shift" (op BiasAdd)");
    EXPECT_ERROR(result, Code::kInvalidArgument, "_Fused");
  }
  EXPECT_TENSOR(graph.Fetch(y, {{x, Tensor::Zeros(DType::kFloat, {1, 2})}}),
                Tensor::Of<float>({1, 2}, {1, 0}));
}

TEST(FusionTest, AnErrorIsNotPutOffUntilAnUnrelatedWaitEnds) {
  TestGraph graph;
  const std::string x = graph.Placeholder(DType::kFloat);
  const std::string bad = graph.Op("Add", {x, graph.Const(Tensor::Vector<float>({1, 2}))});
  const std::string never = graph.Op("Unstage", {}, {{"dtypes", std::vector{DType::kFloat}}});
  EXPECT_ERROR(graph.Fetch(graph.Op("Mul", {bad, never}), {{x, Tensor::Zeros(DType::kFloat, {3})}}),
               Code::kInvalidArgument, "do not broadcast");
}

TEST(FusionTest, ControlInputsOfFusedNodesStillRun) {
  TestGraph graph;
  const std::string x = graph.Placeholder(DType::kFloat);
  const std::string variable = graph.Op("VarHandleOp");
  const std::string assign = graph.Op("AssignVariableOp", {variable, x});
  const std::string y = graph.Op("Square", {graph.Op("Neg", {x, "^" + assign})});
  EXPECT_TENSOR(graph.Fetch(y, {{x, Tensor::Scalar(3.F)}}), Tensor::Scalar(9.F));
  EXPECT_TENSOR(graph.Fetch(graph.Op("ReadVariableOp", {variable}, {{"dtype", DType::kFloat}})),
                Tensor::Scalar(3.F));
}

}  // namespace
}  // namespace millstream::testing
