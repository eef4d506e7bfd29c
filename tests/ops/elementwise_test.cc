#include <cmath>
#include <random>

#include <hwy/targets.h>

#include "millstream/ops/math/broadcast.h"
#include "millstream/ops/math/functor_table.h"
#include "millstream/ops/vector_targets.h"
#include "millstream/tests/support/test_graph.h"

namespace millstream::testing {
namespace {

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr int32_t kIntMin = std::numeric_limits<int32_t>::min();
constexpr int32_t kIntMax = std::numeric_limits<int32_t>::max();

Tensor Floats(std::initializer_list<float> values) { return Tensor::Vector<float>(values); }
Tensor Int32s(std::initializer_list<int32_t> values) { return Tensor::Vector<int32_t>(values); }
Tensor Bools(std::initializer_list<bool> values) { return Tensor::Vector<bool>(values); }

Tensor As(DType dtype, const Tensor& x) { return Unwrap(RunOp("Cast", {x}, {{"DstT", dtype}})); }

Tensor Counting(const Shape& shape, int32_t step = 1) {
  Tensor x(DType::kInt32, shape);
  for (int32_t i = 0; int32_t& value : x.mutable_values<int32_t>()) value = step * i++;
  return x;
}

// Special values, the edges of each function's range, and magnitudes from tiny to huge.
template <typename T>
Tensor Samples(unsigned seed) {
  std::vector<T> values;
  std::mt19937 random(seed);
  if constexpr (std::floating_point<T>) {
    for (const double edge :
         {0.0,  0.5,  1.0,   1.5,   2.0,   2.5, 3.0,   6.0,  9.0,          20.0,        87.0,
          88.7, 89.0, 200.0, 709.7, 711.0, 1e5, 1e-30, 1e30, double{kInf}, double{kNan}}) {
      values.insert(values.end(), {static_cast<T>(edge), static_cast<T>(-edge)});
    }
    std::ranges::shuffle(values, random);
    std::normal_distribution<T> normal;
    while (values.size() < 700) values.push_back(3 * normal(random));
    while (values.size() < 900) values.push_back(std::abs(normal(random)));
    while (values.size() < 1205) values.push_back(normal(random) * std::exp(6 * normal(random)));
  } else {
    values = {fn::kLowest<T>, fn::kHighest<T>, 1, 1};
    while (values.size() < 101) values.push_back(static_cast<T>(1 + random() % 9));
    while (values.size() < 201) values.push_back(static_cast<T>(random() | 1));
    std::ranges::shuffle(values, random);
  }
  return Tensor::Vector<T>(values);
}

// Within 5 ulp. Results too small to be normal may be lost.
template <typename T>
bool IsClose(T actual, T expected) {
  if constexpr (std::floating_point<T>) {
    if (!std::isfinite(expected))
      return std::isnan(expected) ? std::isnan(actual) : actual == expected;
    const T allowed = 5 * std::numeric_limits<T>::epsilon() * std::abs(expected);
    return std::abs(actual - expected) <= allowed + std::numeric_limits<T>::min();
  }
  return actual == expected;
}

// Floats are checked against the functor in a wider type, unless the op rounds on the way.
template <typename F, typename T>
void ExpectMatchesFunctor(const ElementwiseOp& op) {
  constexpr bool kUnary = std::is_invocable_v<F, T>;
  constexpr bool kRounds = std::derived_from<F, fn::Division> || std::same_as<F, fn::SigmoidGrad> ||
                           std::same_as<F, fn::TanhGrad>;
  using Wide = std::conditional_t<std::floating_point<T> && !kRounds, long double, T>;
  const Tensor x = Samples<T>(1);
  const Tensor y = kUnary ? x : Samples<T>(2);
  const std::string name(op.name);
  const Tensor z = Unwrap(kUnary ? RunOp(name, {x}) : RunOp(name, {x, y}));
  for (int64_t i = 0; i < x.size(); ++i) {
    const Wide a = x.values<T>()[i];
    const Wide b = y.values<T>()[i];
    const auto expected = [&] {
      if constexpr (kUnary) {
        return F{}(a);
      } else {
        return F{}(a, b);
      }
    }();
    using Result = std::conditional_t<std::same_as<decltype(expected), const bool>, bool, T>;
    if (!IsClose(z.values<Result>()[i], static_cast<Result>(expected))) {
      FAIL() << Text(name, " of ", x.dtype(), " ", T(a), ", ", T(b), " gave ",
                     z.values<Result>()[i], ", not ", static_cast<Result>(expected));
    }
  }
}

void ForEachInstructionSet(absl::FunctionRef<void()> check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    LimitVectorTargets(target);
    check();
  }
  LimitVectorTargets(0);
}

TEST(ElementwiseTest, EveryInstructionSetAgreesWithTheFunctors) {
  const auto check = []<typename F>(F /*functor*/, const ElementwiseOp& op) {
    if (op.name == "LeakyRelu") return;
    [&]<typename... Ts>(TypeList<Ts...>) {
      const auto check_type = [&]<typename T>() {
        constexpr bool kDefined = std::is_invocable_v<F, T> || std::is_invocable_v<F, T, T>;
        if constexpr (kDefined && !(std::same_as<F, fn::Pow> && std::integral<T>)) {
          ExpectMatchesFunctor<F, T>(op);
        }
      };
      (check_type.template operator()<Ts>(), ...);
    }(TypeList<float, double, int32_t, int64_t>{});
  };
  ForEachInstructionSet([&] {
    ForEachUnaryOp(check);
    ForEachBinaryOp(check);
  });
}

TEST(ElementwiseTest, NarrowIntegersActAsInt32sThatWrap) {
  ForEachInstructionSet([] {
    for (const DType dtype : {DType::kInt8, DType::kUint8, DType::kInt16, DType::kUint16}) {
      const Tensor x = As(dtype, Counting({3, 201}, 7919));
      for (const Shape& shape : {Shape{3, 201}, Shape{3, 1}, Shape()}) {
        const Tensor y = As(dtype, Unwrap(RunOp("Sub", {Counting(shape, 31), Int32s({77})})));
        for (const std::string op : {"Add", "Sub", "Mul", "Maximum", "Minimum", "Equal", "NotEqual",
                                     "Less", "LessEqual", "Greater", "GreaterEqual"}) {
          const Tensor wide = Unwrap(RunOp(op, {As(DType::kInt32, y), As(DType::kInt32, x)}));
          EXPECT_TENSOR(RunOp(op, {y, x}), wide.dtype() == DType::kBool ? wide : As(dtype, wide));
        }
      }
    }
  });
}

TEST(ElementwiseTest, IntegersOfAnySizeDivideAndRaiseExactly) {
  constexpr int64_t kExact = int64_t{1} << 53;  // Doubles hold the integers below this.
  const auto longs = [](int64_t value) {
    return Unwrap(RunOp("Fill", {Int32s({19}), Tensor::Scalar(value)}));
  };
  ForEachInstructionSet([&] {
    for (const int64_t x : {kExact - 1, 1 - kExact, kExact + 1, int64_t{-7}}) {
      for (const int64_t y : {int64_t{1}, int64_t{-3}, kExact - 2}) {
        EXPECT_TENSOR(RunOp("FloorMod", {longs(x), longs(y)}), longs(fn::FloorMod{}(x, y)));
        EXPECT_TENSOR(RunOp("Div", {longs(x), longs(y)}), longs(x / y));
      }
    }
    EXPECT_TENSOR(RunOp("Pow", {longs(-3), longs(39)}), longs(-4052555153018976267));
    EXPECT_TENSOR(RunOp("Pow", {Int32s({2, 2, 0, -1, 7}), Int32s({31, 32, 0, kIntMax, 2})}),
                  Int32s({kIntMin, 0, 1, -1, 49}));
  });
}

template <typename F>
void ExpectComplexMatchesFunctor(const std::string& op) {
  using Wide = std::complex<double>;
  const Tensor x = Unwrap(RunOp("Complex", {Samples<float>(1), Samples<float>(2)}));
  const Tensor y = Unwrap(RunOp("Complex", {Samples<float>(3), Samples<float>(4)}));
  constexpr bool kUnary = std::is_invocable_v<F, Wide>;
  const Tensor z = Unwrap(kUnary ? RunOp(op, {x}) : RunOp(op, {x, y}));
  for (int64_t i = 0; i < z.size(); ++i) {
    const auto at = [i](const Tensor& tensor) { return tensor.values<std::complex<float>>()[i]; };
    std::complex<float> expected;
    if constexpr (kUnary) {
      expected = F{}(Wide(at(x)));
    } else {
      expected = F{}(Wide(at(x)), Wide(at(y)));
    }
    const bool is_close =
        std::isfinite(std::abs(expected))
            ? std::abs(at(z) - expected) <= (1e-6 * std::abs(expected)) + 1e-37
            : IsClose(at(z).real(), expected.real()) && IsClose(at(z).imag(), expected.imag());
    ASSERT_TRUE(is_close) << op << " of " << at(x) << ", " << at(y) << " gave " << at(z);
  }
}

TEST(ElementwiseTest, ComplexNumbersAgreeWithTheFunctorsUpToInfinity) {
  ForEachInstructionSet([] {
    ExpectComplexMatchesFunctor<fn::Sub>("Sub");
    ExpectComplexMatchesFunctor<fn::Mul>("Mul");
    ExpectComplexMatchesFunctor<fn::Div>("RealDiv");
    ExpectComplexMatchesFunctor<fn::Exp>("Exp");
  });
}

TEST(ElementwiseTest, SpecialValuesAreTensorFlows) {
  EXPECT_TENSOR(RunOp("Maximum", {Floats({kNan, 1, 2}), Floats({0, kNan, 1})}),
                Floats({kNan, kNan, 2}));
  EXPECT_TENSOR(RunOp("Minimum", {Floats({kNan, 1, 2}), Floats({0, kNan, 1})}),
                Floats({kNan, kNan, 1}));
  EXPECT_TENSOR(RunOp("Relu6", {Floats({kNan, -kInf, 3, kInf})}), Floats({kNan, 0, 3, 6}));
  EXPECT_TENSOR(RunOp("Sigmoid", {Floats({kNan, -200, 0, 200})}), Floats({kNan, 0, 0.5, 1}));
  EXPECT_TENSOR(RunOp("Tanh", {Floats({kNan, -kInf, 0, 10})}), Floats({kNan, -1, 0, 1}));
  EXPECT_TENSOR(RunOp("Erf", {Floats({kNan, -kInf, 0, 5})}), Floats({kNan, -1, 0, 1}));
  EXPECT_TENSOR(RunOp("Exp", {Floats({kNan, -kInf, 0, 200})}), Floats({kNan, 0, 1, kInf}));
  EXPECT_TENSOR(RunOp("Log", {Floats({0, -1, 1, kInf})}), Floats({-kInf, kNan, 0, kInf}));
  EXPECT_TENSOR(RunOp("Round", {Floats({0.5, 1.5, 2.5, -0.5, 0.49999997F})}),
                Floats({0, 2, 2, 0, 0}));
  EXPECT_TENSOR(RunOp("Sign", {Floats({kNan, -3, 0, kInf})}), Floats({kNan, -1, 0, 1}));
  EXPECT_TENSOR(RunOp("DivNoNan", {Floats({1, kNan, 6}), Floats({0, 0, 3})}), Floats({0, 0, 2}));
  EXPECT_TENSOR(RunOp("FloorMod", {Floats({-7, 7, 1}), Floats({2, -2, 0})}), Floats({1, -1, kNan}));
  EXPECT_TENSOR(RunOp("LeakyRelu", {Floats({-4, 4, kNan})}, {{"alpha", 0.5F}}),
                Floats({-2, 4, kNan}));
  EXPECT_TENSOR(RunOp("Pow", {Floats({-2, 0, 4, -8}), Floats({3, 0, -0.5, 0.5})}),
                Floats({-8, 1, 0.5, kNan}));
}

TEST(ElementwiseTest, IntegersDivideEachWayAndWrapAround) {
  const Tensor x = Int32s({7, -7, 7, -7, kIntMin});
  const Tensor y = Int32s({2, 2, -2, -2, -1});
  EXPECT_TENSOR(RunOp("Div", {x, y}), Int32s({3, -3, -3, 3, kIntMin}));
  EXPECT_TENSOR(RunOp("Mod", {x, y}), Int32s({1, -1, 1, -1, 0}));
  EXPECT_TENSOR(RunOp("FloorDiv", {x, y}), Int32s({3, -4, -4, 3, kIntMin}));
  EXPECT_TENSOR(RunOp("FloorMod", {x, y}), Int32s({1, 1, -1, -1, 0}));
  EXPECT_TENSOR(RunOp("Add", {Tensor::Scalar(kIntMax), Tensor::Scalar(1)}),
                Tensor::Scalar(kIntMin));
  EXPECT_TENSOR(RunOp("Pow", {Int32s({-3, 2, 0}), Int32s({3, 32, 0})}), Int32s({-27, 0, 1}));
}

TEST(ElementwiseTest, IntegerOperandsWithNoResultAreErrors) {
  for (const char* op : {"Div", "Mod", "FloorDiv", "FloorMod", "TruncateDiv"}) {
    EXPECT_ERROR(RunOp(op, {Tensor::Scalar(1), Tensor::Scalar(0)}), Code::kInvalidArgument,
                 "by zero");
    EXPECT_ERROR(RunOp(op, {Int32s({1, 2}), Int32s({1, 0})}), Code::kInvalidArgument, "by zero");
  }
  const Tensor zero = Tensor::Scalar<uint8_t>(0);
  EXPECT_ERROR(RunOp("Div", {zero, zero}), Code::kInvalidArgument, "by zero");
  EXPECT_ERROR(RunOp("Pow", {Int32s({2}), Int32s({-1})}), Code::kInvalidArgument, "negative power");
}

TEST(ElementwiseTest, OtherTypesGoThroughAWiderOne) {
  for (const DType dtype : {DType::kHalf, DType::kBFloat16, DType::kInt8, DType::kUint16,
                            DType::kUint32, DType::kUint64, DType::kComplex64}) {
    const Tensor x = As(dtype, Int32s({2, 3}));
    EXPECT_TENSOR(RunOp("Mul", {x, As(dtype, Int32s({5}))}), As(dtype, Int32s({10, 15})));
    EXPECT_TENSOR(RunOp("Square", {x}), As(dtype, Int32s({4, 9})));
    EXPECT_TENSOR(RunOp("AddN", {x, x, x}), As(dtype, Int32s({6, 9})));
    EXPECT_TENSOR(RunOp("Equal", {x, As(dtype, Int32s({3}))}), Bools({false, true}));
  }
  const Tensor bytes = As(DType::kUint8, Counting({300, 1001}));
  EXPECT_TENSOR(RunOp("Add", {bytes, bytes}), As(DType::kUint8, Counting(bytes.shape(), 2)));
  EXPECT_TENSOR(RunOp("Mul", {bytes, Tensor::Scalar<uint8_t>(7)}),
                As(DType::kUint8, Counting(bytes.shape(), 7)));
  EXPECT_TENSOR(RunOp("Greater", {bytes, Tensor::Scalar<uint8_t>(0)}), As(DType::kBool, bytes));
  EXPECT_TENSOR(RunOp("Sub", {Tensor::Scalar<uint8_t>(1), Tensor::Scalar<uint8_t>(2)}),
                Tensor::Scalar<uint8_t>(255));
}

TEST(ElementwiseTest, StringsJoinAndCompareAndBoolsCombine) {
  const Tensor words = Tensor::Of<std::string>({2, 1}, {"a", "b"});
  const Tensor more = Tensor::Vector<std::string>({"b", "c"});
  EXPECT_TENSOR(RunOp("Add", {words, more}),
                Tensor::Of<std::string>({2, 2}, {"ab", "ac", "bb", "bc"}));
  EXPECT_TENSOR(RunOp("Equal", {words, more}),
                Tensor::Of<bool>({2, 2}, {false, false, true, false}));
  const Tensor p = Bools({false, false, true, true});
  const Tensor q = Bools({false, true, false, true});
  EXPECT_TENSOR(RunOp("LogicalAnd", {p, q}), Bools({false, false, false, true}));
  EXPECT_TENSOR(RunOp("LogicalOr", {p, q}), Bools({false, true, true, true}));
  EXPECT_TENSOR(RunOp("LogicalNot", {p}), Bools({true, true, false, false}));
  EXPECT_ERROR(RunOp("Tanh", {words}), Code::kInvalidArgument, "not defined on string");
}

// `x` expanded to `shape` by the definition of broadcasting.
Tensor Expanded(const Tensor& x, const Shape& shape) {
  Tensor z(x.dtype(), shape);
  for (int64_t i = 0; i < z.size(); ++i) {
    int64_t source = 0;
    int64_t stride = 1;
    int64_t rest = i;
    for (int back = 1; back <= x.rank(); ++back) {
      const int64_t extent = shape[shape.rank() - back];
      source += rest % extent % x.dim(x.rank() - back) * stride;
      stride *= x.dim(x.rank() - back);
      rest /= extent;
    }
    CopyElements(x, source, z, i, 1);
  }
  return z;
}

TEST(ElementwiseTest, BroadcastingEqualsExpandingFirst) {
  std::mt19937 random(7);
  constexpr std::array<int64_t, 9> kExtents = {0, 1, 2, 3, 5, 17, 70, 600, 5000};
  for (int round = 0; round < 150; ++round) {
    std::vector<int64_t> full;
    for (int64_t size = 1, tries = random() % 6; tries > 0; --tries) {
      const int64_t extent = kExtents[random() % kExtents.size()];
      if (size * extent > 40000 || (extent == 0 && round % 8 != 0)) continue;
      full.push_back(extent);
      size *= std::max<int64_t>(extent, 1);
    }
    const auto part = [&](int32_t step) {
      std::vector<int64_t> dims(full.begin() + (random() % 3 == 0 && !full.empty() ? 1 : 0),
                                full.end());
      for (int64_t& extent : dims) extent = random() % 3 == 0 ? 1 : extent;
      return Counting(Shape(dims), step);
    };
    const Tensor x = part(1);
    const Tensor y = part(50021);
    const Tensor condition = As(DType::kBool, Unwrap(RunOp("Mod", {part(1), Tensor::Scalar(3)})));
    SCOPED_TRACE(Text(x, y, condition));
    const Shape shape = Unwrap(Broadcast::Of(x.shape(), y.shape())).shape;
    EXPECT_TENSOR(RunOp("Sub", {x, y}),
                  Unwrap(RunOp("Sub", {Expanded(x, shape), Expanded(y, shape)})));

    const Shape all = Unwrap(Broadcast::Of(shape, condition.shape())).shape;
    const Tensor picks = Expanded(condition, all);
    const Tensor otherwise = Expanded(y, all);
    Tensor chosen = Expanded(x, all);
    for (int64_t i = 0; i < all.size(); ++i) {
      if (!picks.values<bool>()[i]) CopyElements(otherwise, i, chosen, i, 1);
    }
    EXPECT_TENSOR(RunOp("SelectV2", {condition, x, y}), chosen);
  }
}

TEST(ElementwiseTest, ShapesThatDoNotFitAreErrors) {
  const Tensor a = Counting({2, 3});
  const Tensor b = Counting({2});
  EXPECT_ERROR(RunOp("Add", {a, b}), Code::kInvalidArgument, "[2,3] and [2] do not broadcast");
  EXPECT_ERROR(RunOp("Add", {Counting({0}), b}), Code::kInvalidArgument, "do not broadcast");
  EXPECT_ERROR(RunOp("AddN", {a, Counting({3})}), Code::kInvalidArgument, "one shape");
  EXPECT_ERROR(RunOp("AddN", {}, {{"N", 0}, {"T", DType::kFloat}}), Code::kInvalidArgument,
               "at least one");
  EXPECT_ERROR(RunOp("ReluGrad", {b, Tensor::Scalar(1)}), Code::kInvalidArgument, "one shape");
  EXPECT_ERROR(RunOp("BiasAdd", {a, b}), Code::kInvalidArgument, "3 channels");
  EXPECT_ERROR(RunOp("BiasAdd", {b, b}), Code::kInvalidArgument, "at least 2 axes");
  EXPECT_ERROR(RunOp("ClipByValue", {a, b, a}), Code::kInvalidArgument, "must be a scalar or");
  EXPECT_ERROR(RunOp("Select", {Bools({true, true, true}), a, a}), Code::kInvalidArgument,
               "each row");
  EXPECT_TENSOR(RunOp("NotEqual", {a, b}, {{"incompatible_shape_error", false}}),
                Tensor::Scalar(true));
  EXPECT_EQ(Unwrap(RunOp("Add", {Counting({3}), Counting({1, 3})})).shape(), Shape({1, 3}));
  EXPECT_EQ(Unwrap(RunOp("Add", {Counting({3, 1}), Counting({1, 3})})).shape(), Shape({3, 3}));
}

TEST(ElementwiseTest, ReusingBuffersChangesNoValueThatIsStillNeeded) {
  TestGraph graph;
  const Tensor fed = Counting({700, 1000});
  const std::string x = graph.Placeholder(DType::kInt32);
  const std::string twice = graph.Op("Add", {x, x});
  const std::string negated = graph.Op("Neg", {twice});
  const std::string thrice =
      graph.Op("AddN", {twice, graph.Op("Abs", {negated}), graph.Op("Neg", {x})});
  EXPECT_TENSOR(graph.Fetch(thrice, {{x, fed}}), Counting(fed.shape(), 3));
  EXPECT_TENSOR(fed, Counting(fed.shape()));
}

TEST(ElementwiseTest, SelectionsCoverWholeVectorsAndTails) {
  for (const int64_t size : {5, 16, 77}) {
    const Tensor x = Counting({size});
    const Tensor middle = Tensor::Scalar(static_cast<int32_t>(size / 2));
    const Tensor is_high = Unwrap(RunOp("Greater", {x, middle}));
    EXPECT_TENSOR(RunOp("SelectV2", {is_high, x, middle}), Unwrap(RunOp("Maximum", {x, middle})));
    EXPECT_TENSOR(RunOp("SelectV2", {is_high, middle, x}), Unwrap(RunOp("Minimum", {x, middle})));
    EXPECT_TENSOR(RunOp("SelectV2", {Bools({true}), x, middle}), x);
  }
}

TEST(ElementwiseTest, BiasesSelectionsAndClips) {
  const Tensor x = Counting({1, 2, 2});
  EXPECT_TENSOR(RunOp("BiasAdd", {x, Int32s({10, 20})}),
                Tensor::Of<int32_t>({1, 2, 2}, {10, 21, 12, 23}));
  EXPECT_TENSOR(RunOp("BiasAdd", {x, Int32s({10, 20})}, {{"data_format", "NCHW"}}),
                Tensor::Of<int32_t>({1, 2, 2}, {10, 11, 22, 23}));
  EXPECT_TENSOR(RunOp("Select", {Bools({true, false}), Counting({2, 2}), Counting({2, 2}, -1)}),
                Tensor::Of<int32_t>({2, 2}, {0, 1, -2, -3}));
  EXPECT_TENSOR(RunOp("SelectV2", {Bools({true, false}), Tensor::Scalar<std::string>("yes"),
                                   Tensor::Vector<std::string>({"a", "b"})}),
                Tensor::Vector<std::string>({"yes", "b"}));
  EXPECT_TENSOR(
      RunOp("ClipByValue", {Floats({-5, 0.5, 5, kNan}), Tensor::Scalar(0.F), Tensor::Scalar(1.F)}),
      Floats({0, 0.5, 1, kNan}));
}

TEST(CastTest, TruncatesTowardsZeroAndDefinesWhatIsOutOfRange) {
  EXPECT_TENSOR(As(DType::kInt32, Floats({1.9F, -1.9F, kNan, 3e9F})),
                Int32s({1, -1, kIntMin, kIntMin}));
  EXPECT_TENSOR(As(DType::kUint8, Int32s({257, -1})), Tensor::Vector<uint8_t>({1, 255}));
  EXPECT_TENSOR(As(DType::kBool, Floats({0, 0.25, kNan})), Bools({false, true, true}));
  EXPECT_TENSOR(As(DType::kUint64, Floats({0x1p63F})), Tensor::Vector<uint64_t>({1ULL << 63}));
  const Tensor almost_two = Floats({1.999F});
  EXPECT_TENSOR(As(DType::kFloat, As(DType::kBFloat16, almost_two)), Floats({2}));
  const Tensor cut =
      Unwrap(RunOp("Cast", {almost_two}, {{"DstT", DType::kBFloat16}, {"Truncate", true}}));
  EXPECT_TENSOR(As(DType::kFloat, cut), Floats({1.9921875F}));
  EXPECT_ERROR(RunOp("Cast", {almost_two}, {{"DstT", DType::kString}}), Code::kUnimplemented,
               "cannot cast");
}

TEST(CastTest, VectorsRoundToSixteenBitsAsScalarsDo) {
  const Tensor x = Samples<float>(3);
  const auto check = [&]<typename Narrow>(Narrow /*type*/) {
    Tensor rounded = x;
    for (float& value : rounded.mutable_values<float>()) value = Narrow(value);
    EXPECT_TENSOR(As(DType::kFloat, As(kDTypeOf<Narrow>, x)), rounded);
  };
  check(Half());
  check(BFloat16());
}

TEST(ComplexTest, PartsMakeANumberAndComeBack) {
  const Tensor z = Unwrap(RunOp("Complex", {Floats({3, 0}), Tensor::Scalar(4.F)}));
  EXPECT_TENSOR(z, Tensor::Vector<std::complex<float>>({{3, 4}, {0, 4}}));
  EXPECT_TENSOR(RunOp("Real", {z}), Floats({3, 0}));
  EXPECT_TENSOR(RunOp("Imag", {Unwrap(RunOp("Conj", {z}))}), Floats({-4, -4}));
  EXPECT_TENSOR(RunOp("ComplexAbs", {z}), Floats({5, 4}));
  EXPECT_TENSOR(RunOp("Angle", {z}), Floats({0.9272952F, 1.5707964F}), 1e-6);
  EXPECT_ERROR(RunOp("Real", {z}, {{"Tout", DType::kDouble}}), Code::kInvalidArgument,
               "cannot make");
}

}  // namespace
}  // namespace millstream::testing
