// Matrix products and Einsum, against definitions written as plain loops.
#include <filesystem>
#include <thread>

#include "millstream/tests/support/small_integers.h"

namespace millstream::testing {
namespace {

using ProductTest = SmallIntegersTest;

Tensor Product(const Tensor& a, const Tensor& b) {
  const int64_t depth = a.dim(1);
  const int64_t columns = b.dim(1);
  Tensor product = Tensor::Zeros(DType::kFloat, {a.dim(0), columns});
  for (int64_t i = 0; i < a.size(); ++i) {
    const float factor = a.data<float>()[i];
    const float* from = b.data<float>() + (i % depth * columns);
    float* to = product.mutable_data<float>() + (i / depth * columns);
    for (int64_t j = 0; j < columns; ++j) to[j] += factor * from[j];
  }
  return product;
}

void ExpectProductEveryWay(const Tensor& a, const Tensor& b, DType dtype = DType::kFloat) {
  const Tensor expected = As(dtype, Product(a, b));
  for (const bool transpose_a : {false, true}) {
    for (const bool transpose_b : {false, true}) {
      EXPECT_TENSOR(RunOp("MatMul",
                          {As(dtype, transpose_a ? Transposed(a, {1, 0}) : a),
                           As(dtype, transpose_b ? Transposed(b, {1, 0}) : b)},
                          {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}}),
                    expected)
          << Text(a, " x ", b, ", transposed: ", transpose_a, ", ", transpose_b);
    }
  }
}

TEST_F(ProductTest, MatMulCoversEveryTileShape) {
  for (int round = 0; round < 120; ++round) {
    UseTargetOf(round / 2);
    const int64_t depth = Between(0, 70);
    ExpectProductEveryWay(Random({Between(0, round % 2 == 0 ? 5 : 60), depth}),
                          Random({depth, Between(0, round % 3 == 0 ? 5 : 140)}),
                          round % 5 == 0 ? DType::kDouble : DType::kFloat);
  }
}

TEST_F(ProductTest, MatMulTakesEveryNumericType) {
  int round = 0;
  for (const DType dtype :
       {DType::kInt32, DType::kInt64, DType::kUint8, DType::kInt16, DType::kUint64, DType::kHalf,
        DType::kBFloat16, DType::kComplex64, DType::kComplex128}) {
    UseTargetOf(round++);
    ExpectProductEveryWay(Random({7, 9}), Random({9, 37}), dtype);
    ExpectProductEveryWay(Random({2, 40}), Random({40, 3}), dtype);
  }
}

TEST_F(ProductTest, ComplexProductsMixRealAndImaginaryParts) {
  const auto complex = [](const Tensor& real, const Tensor& imaginary) {
    return Unwrap(RunOp("Complex", {real, imaginary}));
  };
  for (int round = 0; round < 24; ++round) {
    UseTargetOf(round);
    const Shape left{round % 2 == 0 ? 1 : 3, Between(1, 12), Between(1, 40)};
    const Shape right{left[0], left[2], Between(1, round % 3 == 0 ? 3 : 40)};
    const std::array parts{Random(left), Random(left), Random(right), Random(right)};
    const auto times = [&](int i, int j) {
      return Unwrap(RunOp("BatchMatMul", {parts[i], parts[j]}));
    };
    EXPECT_TENSOR(RunOp("BatchMatMul", {complex(parts[0], parts[1]), complex(parts[2], parts[3])}),
                  complex(Unwrap(RunOp("Sub", {times(0, 2), times(1, 3)})),
                          Unwrap(RunOp("Add", {times(0, 3), times(1, 2)}))));
  }
}

TEST_F(ProductTest, BatchesOfSmallProductsAreRight) {
  for (int round = 0; round < 24; ++round) {
    UseTargetOf(round);
    const Shape left{Between(1, 10), Between(1, 20)};
    const Shape right{left[1], Between(1, 20)};
    const int64_t count = round == 0 ? 5000 : Between(2, 5);
    const Tensor x = Random({count, left[0], left[1]});
    const Tensor y = Random({count, right[0], right[1]});
    const Tensor result = Unwrap(RunOp("BatchMatMul", {x, y}));
    for (int64_t i = 0; i < count; ++i) {
      EXPECT_TENSOR(result.View(i * left[0] * right[1], {left[0], right[1]}),
                    Product(x.View(i * left.size(), left), y.View(i * right.size(), right)));
    }
    EXPECT_TENSOR(RunOp("BatchMatMul", {Transposed(x, {0, 2, 1}), Transposed(y, {0, 2, 1})},
                        {{"adj_x", true}, {"adj_y", true}}),
                  result);
  }
}

TEST_F(ProductTest, LargeProductsAreRight) {
  ExpectProductEveryWay(Random({333, 400}), Random({400, 3}));
  ExpectProductEveryWay(Random({203, 190}), Random({190, 259}));
  ExpectProductEveryWay(Random({5, 300}), Random({300, 333}));
  ExpectProductEveryWay(Random({30, 600}), Random({600, 500}));
}

TEST_F(ProductTest, LargeProductsStartNoThreadUnlessAllowed) {
  const auto count_threads = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  const auto before = count_threads();
  TestGraph graph({.threads = 0});
  const std::string x = graph.Placeholder(DType::kFloat);
  for (const bool transpose : {false, true}) {
    EXPECT_OK(graph.Fetch(graph.Op("MatMul", {x, x}, {{"transpose_a", transpose}}),
                          {{x, Random({256, 256})}}));
  }
  EXPECT_LE(count_threads(), before);
}

TEST_F(ProductTest, BatchMatMulBroadcastsTheBatch) {
  const Tensor x = Random({2, 1, 3, 4});
  const Tensor y = Random({3, 4, 5});
  const Tensor result = Unwrap(RunOp("BatchMatMulV2", {x, y}));
  ASSERT_EQ(result.shape(), Shape({2, 3, 3, 5}));
  for (int i = 0; i < 6; ++i) {
    EXPECT_TENSOR(result.View(i * 15, {3, 5}),
                  Product(x.View(i / 3 * 12, {3, 4}), y.View(i % 3 * 20, {4, 5})));
  }
  EXPECT_TENSOR(RunOp("BatchMatMulV2", {x, Transposed(y, {0, 2, 1})}, {{"adj_y", true}}), result);
  EXPECT_TENSOR(
      RunOp("BatchMatMulV3", {As(DType::kInt8, x), As(DType::kInt8, y)}, {{"Tout", DType::kInt32}}),
      As(DType::kInt32, result));
}

TEST_F(ProductTest, OnlyBatchedProductsConjugate) {
  using Complex = std::complex<float>;
  const Tensor i = Tensor::Of<Complex>({1, 1}, {{0, 1}});
  EXPECT_TENSOR(RunOp("MatMul", {i, i}, {{"transpose_a", true}}),
                Tensor::Of<Complex>({1, 1}, {-1}));
  EXPECT_TENSOR(RunOp("BatchMatMul", {i, i}, {{"adj_x", true}}), Tensor::Of<Complex>({1, 1}, {1}));
}

TEST_F(ProductTest, ProductsRefuseBadOperands) {
  EXPECT_ERROR(RunOp("MatMul", {Random({32, 128}), Random({64, 128})}), Code::kInvalidArgument,
               "a [32,128] has 128 columns but b [64,128] has 64 rows. If b is stored transposed");
  EXPECT_ERROR(RunOp("MatMul", {Random({1, 2, 2}), Random({2, 2})}), Code::kInvalidArgument,
               "matrices");
  EXPECT_ERROR(RunOp("BatchMatMulV2", {Random({2}), Random({2, 2})}), Code::kInvalidArgument,
               "at least 2");
  EXPECT_ERROR(RunOp("BatchMatMul", {Random({1, 2, 2}), Random({3, 2, 2})}), Code::kInvalidArgument,
               "different batch");
  EXPECT_ERROR(RunOp("BatchMatMulV2", {Random({2, 2, 2}), Random({3, 2, 2})}),
               Code::kInvalidArgument, "do not broadcast");
  EXPECT_ERROR(RunOp("MatMul", {Random({int64_t{1} << 40, 0}), Random({0, int64_t{1} << 40})}),
               Code::kInvalidArgument, "too many elements");
  const Tensor flags = Tensor::Of({1, 1}, {true});
  EXPECT_ERROR(RunOp("MatMul", {flags, flags}), Code::kUnimplemented, "bool");
}

// x times a variable that is large enough to be packed.
class VariableWeightsTest : public ProductTest {
 protected:
  const Shape shape_{256, 256};
  TestGraph graph_;
  const std::string handle_ =
      graph_.Op("VarHandleOp", {},
                {{"dtype", DType::kFloat}, {"shape", PartialShape{}}, {"shared_name", "w"}});
  const std::string x_ = graph_.Placeholder(DType::kFloat);
  const std::string assign_ = graph_.Op("AssignVariableOp", {handle_, x_});
  const std::string add_ = graph_.Op("AssignAddVariableOp", {handle_, x_});
  const std::string read_ = graph_.Op("ReadVariableOp", {handle_}, {{"dtype", DType::kFloat}});
  const std::string product_ = graph_.Op("MatMul", {x_, read_});
};

TEST_F(VariableWeightsTest, ProductsSeeEveryAssignment) {
  ASSERT_OK(graph_.Run(assign_, {{x_, Random(shape_)}}));
  for (const int64_t rows : {3, 220, 3, 220}) {
    const Tensor x = Random({rows, 256});
    const Tensor expected = Product(x, Unwrap(graph_.Fetch(read_)));
    for (int repeat = 0; repeat < 20; ++repeat) {
      const Tensor product = Unwrap(graph_.Fetch(product_, {{x_, x}}));
      if (repeat % 19 == 0) {
        EXPECT_TENSOR(product, expected);
      }
    }
    ASSERT_OK(graph_.Run(add_, {{x_, Random(shape_)}}));
  }
}

TEST_F(VariableWeightsTest, TrainingSeldomCopiesTheVariable) {
  const Tensor x = Random({3, 256});
  const Tensor step = Random(shape_);
  ASSERT_OK(graph_.Run(assign_, {{x_, step}}));
  int moves = 0;
  const void* address = nullptr;
  for (int i = 0; i < 200; ++i) {
    ASSERT_OK(graph_.Fetch(product_, {{x_, x}}));
    ASSERT_OK(graph_.Run(add_, {{x_, step}}));
    const void* now = Unwrap(graph_.Fetch(read_)).data();
    moves += static_cast<int>(std::exchange(address, now) != now);
  }
  EXPECT_LT(moves, 10);
}

TEST_F(VariableWeightsTest, ConcurrentStepsMayDifferInShape) {
  const Tensor weights = Random(shape_);
  ASSERT_OK(graph_.Run(assign_, {{x_, weights}}));
  const PreparedStep step = Unwrap(graph_.session().Prepare({{x_}, {product_}}));
  std::vector<std::jthread> clients;
  for (const int64_t rows : {1, 50, 211, 230}) {
    clients.emplace_back([&, x = Random({rows, 256})] {
      const Tensor expected = Product(x, weights);
      for (int i = 0; i < 4; ++i) EXPECT_TENSOR(Unwrap(step.Run({&x, 1}))[0], expected);
    });
  }
}

TEST_F(ProductTest, FewRowsTimesChangingTransposedWeights) {
  const Tensor a = Random({7, 70});
  const Tensor b = Random({70, 90});
  Tensor stored = Transposed(b, {1, 0});
  const Tensor fed = Tensor::Borrow(DType::kFloat, stored.shape(), stored.mutable_data());
  EXPECT_TENSOR(RunOp("MatMul", {a, fed}, {{"transpose_b", true}}), Product(a, b));
  EXPECT_TENSOR(
      RunOp("MatMul", {Transposed(a, {1, 0}), fed}, {{"transpose_a", true}, {"transpose_b", true}}),
      Product(a, b));
}

TEST_F(ProductTest, BorrowedWeightsAreReadAfresh) {
  TestGraph graph;
  const std::string w = graph.Placeholder(DType::kFloat);
  const Tensor x = Random({3, 256});
  const std::string product = graph.Op("MatMul", {graph.Const(x), w});
  Tensor memory = Random({256, 256});
  const Tensor fed = Tensor::Borrow(DType::kFloat, memory.shape(), memory.mutable_data());
  for (int i = 0; i < 3; ++i) {
    CopyElements(Random(memory.shape()), 0, memory, 0, memory.size());
    EXPECT_TENSOR(graph.Fetch(product, {{w, fed}}), Product(x, memory));
  }
}

absl::StatusOr<Tensor> Einsum(const char* equation, const std::vector<Tensor>& operands) {
  return RunOp("Einsum", operands, {{"equation", equation}});
}

TEST_F(ProductTest, EinsumOfOneOperandMovesAndSums) {
  const Tensor square = Tensor::Of<int32_t>({2, 2}, {1, 2, 3, 4});
  EXPECT_TENSOR(Einsum("ij->ji", {square}), Tensor::Of({2, 2}, {1, 3, 2, 4}));
  EXPECT_TENSOR(Einsum("ii->", {square}), Tensor::Scalar(5));
  EXPECT_TENSOR(Einsum("i...->...", {square}), Tensor::Vector({4, 6}));
  EXPECT_TENSOR(Einsum("ij->ii", {square}), Tensor::Of({2, 2}, {3, 0, 0, 7}));
  EXPECT_TENSOR(Einsum("ij->i", {Random({2, 0})}), Tensor::Vector<float>({0, 0}));
}

TEST_F(ProductTest, EinsumOfTwoOperandsIsABatchedProduct) {
  const Tensor x = Random({2, 1, 3, 4});
  const Tensor y = Random({3, 4, 5});
  const Tensor product = Unwrap(RunOp("BatchMatMulV2", {x, y}));
  EXPECT_TENSOR(Einsum("...ij,...jk->...ik", {x, y}), product);
  EXPECT_TENSOR(Einsum("azij,bkj->kbia", {x, Transposed(y, {0, 2, 1})}),
                Transposed(product, {3, 1, 2, 0}));
  EXPECT_TENSOR(Einsum("bji,bjk->bik", {y, y}),
                Unwrap(RunOp("BatchMatMul", {y, y}, {{"adj_x", true}})));
  EXPECT_TENSOR(Einsum("i,j->j", {Tensor::Vector({1, 2}), Tensor::Vector({3, 4})}),
                Tensor::Vector({9, 12}));
}

TEST_F(ProductTest, BandPartKeepsTheBand) {
  const Tensor x = Tensor::Of({3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  const auto band = [](const Tensor& input, int64_t lower, int64_t upper) {
    return RunOp("MatrixBandPart", {input, Tensor::Scalar(lower), Tensor::Scalar(upper)});
  };
  EXPECT_TENSOR(band(x, -1, 0), Tensor::Of({3, 3}, {1, 0, 0, 4, 5, 0, 7, 8, 9}));
  EXPECT_TENSOR(band(x, 0, 1), Tensor::Of({3, 3}, {1, 2, 0, 0, 5, 6, 0, 0, 9}));
  EXPECT_ERROR(band(x, 4, 0), Code::kInvalidArgument, "must not exceed the 3 rows");
  EXPECT_ERROR(band(Random({3}), 0, 0), Code::kInvalidArgument, "at least 2");
}

TEST_F(ProductTest, EinsumRefusesBadEquations) {
  const Tensor x = Random({2, 3});
  for (const auto& [equation, message] : {std::pair{"ij", "one \"->\""},
                                          {"ij,jk->ik", "names 2 operands"},
                                          {"i.j->i", "only letters"},
                                          {"...i...->i", "only letters"},
                                          {"ij->k", "k in its output"},
                                          {"ijk->i", "names 3 of its axes"},
                                          {"ii->i", "extents 3 and 2"},
                                          {"...j->j", "needs it too"},
                                          {"ij->iiiiijjjjj", "the limit is 8"}}) {
    EXPECT_ERROR(Einsum(equation, {x}), Code::kInvalidArgument, message) << equation;
  }
  EXPECT_ERROR(Einsum("ij,jk->ik", {x, x}), Code::kInvalidArgument, "axis j has extents 3 and 2");
}

}  // namespace
}  // namespace millstream::testing
