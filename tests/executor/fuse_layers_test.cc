// A fused layer must act as its nodes do one by one. Fetching every node keeps them apart.
#include <random>

#include "millstream/ops/standard_ops.h"
#include "millstream/tests/support/test_graph.h"

namespace millstream::testing {
namespace {

using List = std::vector<int64_t>;

class FuseLayersTest : public ::testing::Test {
 protected:
  Tensor Random(const Shape& shape, float low = -2) {
    Tensor tensor(DType::kFloat, shape);
    for (float& value : tensor.mutable_values<float>())
      value = std::uniform_real_distribution<float>(low, 2)(random_);
    return tensor;
  }

  std::string Constant(const Shape& shape, float low = -2) {
    return graph_.Const(Random(shape, low));
  }

  // Returns a node that reads it.
  std::string Assign(const std::string& variable, const Tensor& value) {
    const std::string handle =
        graph_.Op("VarHandleOp", {},
                  {{"dtype", DType::kFloat}, {"shape", PartialShape{}}, {"shared_name", variable}});
    EXPECT_OK(graph_.Run(graph_.Op("AssignVariableOp", {handle, graph_.Const(value)})));
    return graph_.Op("ReadVariableOp", {handle}, {{"dtype", DType::kFloat}});
  }

  // Adds a node that reads the one before.
  void Then(const std::string& op, std::vector<std::string> others = {}, Attrs attrs = {}) {
    others.insert(others.begin(), chain_.back());
    chain_.push_back(graph_.Op(op, std::move(others), std::move(attrs)));
  }

  void ThenConvolve(const std::string& op, const Shape& filter) {
    Then(op, {Constant(filter)}, {{"strides", List{1, 1, 1, 1}}, {"padding", "SAME"}});
  }

  void ExpectSameAsApart(const Tensor& x) {
    const auto apart = Unwrap(graph_.session().Run({{chain_[0], x}}, chain_));
    for (size_t end = 1; end < chain_.size(); ++end) {
      EXPECT_TENSOR(graph_.Fetch(chain_[end], {{chain_[0], x}}), apart[end], 1e-4) << chain_[end];
    }
  }

  TestGraph graph_;
  std::vector<std::string> chain_{graph_.Placeholder(DType::kFloat)};

 private:
  std::minstd_rand random_{3};
};

TEST_F(FuseLayersTest, DenseLayersKeepNanAndInfinity) {
  Then("MatMul", {Constant({5, 83})});
  Then("BiasAdd", {Constant({83})});
  Then("Relu");
  Tensor x = Random({60, 5});
  x.mutable_values<float>()[0] = std::numeric_limits<float>::quiet_NaN();
  x.mutable_values<float>()[5] = std::numeric_limits<float>::infinity();
  ExpectSameAsApart(x);
}

TEST_F(FuseLayersTest, LargeAndEmptyProductsGetTheirEpilogue) {
  Then("BatchMatMulV2", {Assign("w", Random({230, 200}))}, {{"adj_y", true}});
  Then("AddV2", {Constant({1, 230})});
  Then("Relu6");
  ExpectSameAsApart(Random({2, 101, 200}));
  ExpectSameAsApart(Random({1, 200}));
  Assign("w", Random({230, 0}));
  ExpectSameAsApart(Random({3, 0}));
}

TEST_F(FuseLayersTest, ConvolutionsTakeBatchNormsInEitherForm) {
  ThenConvolve("Conv2D", {3, 3, 3, 70});
  Then("BiasAdd", {Constant({70})});
  Then("FusedBatchNormV3", {Constant({70}), Constant({70}), Constant({70}), Constant({70}, 0.5)},
       {{"is_training", false}});
  Then("Relu6");
  ThenConvolve("DepthwiseConv2dNative", {3, 3, 70, 1});
  Then("Mul", {Constant({1, 1, 1, 70})});
  Then("AddV2", {Constant({70})});
  Then("Relu");
  Then("Mul", {Constant({70})});
  ThenConvolve("Conv2D", {1, 1, 35, 6});
  Then("BiasAdd", {Constant({6})});
  Then("FusedBatchNorm", {Constant({6}), Constant({6}), Constant({6}), Constant({6})});
  ExpectSameAsApart(Random({2, 9, 11, 3}));
}

TEST_F(FuseLayersTest, ConvolutionsTakeMaxPooling) {
  const auto then_pool = [&](const List& window, const char* padding) {
    Then("MaxPool", {}, {{"ksize", window}, {"strides", window}, {"padding", padding}});
  };
  ThenConvolve("Conv2D", {3, 3, 3, 16});
  Then("Relu");
  then_pool({1, 2, 2, 1}, "SAME");
  ThenConvolve("Conv2D", {3, 3, 16, 70});
  then_pool({1, 3, 2, 1}, "VALID");
  ThenConvolve("Conv2D", {1, 1, 70, 2});
  then_pool({1, 1, 2, 1}, "SAME");
  ThenConvolve("Conv2D", {2, 2, 2, 2});
  then_pool({1, 3, 3, 1}, "SAME");
  for (const Shape& image :
       {Shape{2, 55, 45, 3}, Shape{1, 9, 9, 3}, Shape{1, 3, 1, 3}, Shape{0, 9, 9, 3}}) {
    ExpectSameAsApart(Random(image));
  }
}

TEST_F(FuseLayersTest, ConvolutionsOfManyChannelsTakeEveryStage) {
  const auto then_pool = [&](const char* padding) {
    const List window{1, 2, 2, 1};
    Then("MaxPool", {}, {{"ksize", window}, {"strides", window}, {"padding", padding}});
  };
  Then("Conv2D", {Assign("w", Random({3, 3, 9, 21}))},
       {{"strides", List{1, 1, 1, 1}}, {"padding", "VALID"}});
  Then("BiasAdd", {Constant({21})});
  Then("Mul", {Constant({21})});
  Then("AddV2", {Constant({21})});
  Then("Relu6");
  then_pool("SAME");
  ThenConvolve("Conv2D", {3, 3, 21, 3});
  then_pool("VALID");
  ThenConvolve("DepthwiseConv2dNative", {3, 3, 3, 1});
  Then("BiasAdd", {Constant({3})});
  Then("Mul", {Constant({3})});
  ExpectSameAsApart(Random({2, 19, 75, 9}));
  Assign("w", Random({3, 3, 9, 21}));
  Tensor x = Random({1, 22, 22, 9});
  ExpectSameAsApart(x);
  x.mutable_values<float>()[1000] = std::numeric_limits<float>::infinity();
  ExpectSameAsApart(x);
}

TEST_F(FuseLayersTest, TrainedWeightsMayBeTransposed) {
  Then("MatMul", {Assign("w", Random({90, 70}))}, {{"transpose_b", true}});
  Then("BiasAdd", {Constant({90})});
  for (int step = 0; step < 3; ++step) {
    Assign("w", Random({90, 70}));
    ExpectSameAsApart(Random({7, 70}));
  }
}

TEST_F(FuseLayersTest, VariablesMayChangeInValueAndShape) {
  Then("MatMul", {Constant({4, 4})});
  Then("Mul", {Assign("scale", Random({4}))});
  Then("AddV2", {Assign("shift", Random({4}))});
  Then("Relu");
  for (const char* variable : {"shift", "scale"}) {
    for (const Shape& shape :
         {Shape{4}, Shape{}, Shape{4, 1}, Shape{1, 1, 4}, Shape{4, 4}, Shape{4}}) {
      Assign(variable, Random(shape));
      ExpectSameAsApart(Random({4, 4}));
    }
  }
}

TEST_F(FuseLayersTest, ErrorsNameTheNodeAtFault) {
  Then("MatMul", {Constant({4, 3})});
  Then("BiasAdd", {Constant({5})});
  Then("Relu");
  const auto run = [&](const Shape& x) {
    return graph_.Fetch(chain_.back(), {{chain_[0], Random(x)}});
  };
  EXPECT_ERROR(run({2, 2}), Code::kInvalidArgument, Quoted(chain_[1]) + " (op MatMul");
  EXPECT_ERROR(run({2, 4}), Code::kInvalidArgument,
               "its reader, node " + Quoted(chain_[2]) + " (op BiasAdd");
}

TEST_F(FuseLayersTest, ControlEdgesSurvive) {
  Then("MatMul", {Constant({4, 3})});
  const std::string fails = graph_.Op("MatMul", {chain_[0], Constant({9, 9})});
  Then("BiasAdd", {Constant({3}), "^" + fails});
  Then("Relu");
  EXPECT_ERROR(graph_.Fetch(chain_.back(), {{chain_[0], Random({2, 4})}}), Code::kInvalidArgument,
               Quoted(fails));
}

TEST(FuseLayers, LeavesARedefinedOpAlone) {
  auto ops = std::make_shared<OpRegistry>(StandardOps());
  ops->Define(kPure, "Relu(features: T) -> activations: T").Cpu([](const Tensor& /*x*/) {
    return 7.0F;
  });
  TestGraph graph({.ops = ops});
  const std::string x = graph.Placeholder(DType::kFloat);
  EXPECT_TENSOR(graph.Fetch(graph.Op("Relu", {graph.Op("MatMul", {x, x})}),
                            {{x, Tensor::Of({1, 1}, {1.0F})}}),
                Tensor::Scalar(7.0F));
}

}  // namespace
}  // namespace millstream::testing
