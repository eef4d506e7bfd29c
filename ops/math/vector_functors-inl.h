// The functors of functors.h on Highway vectors, as overloads of Apply(d, functor, operands...).
// Results are within a few ulp of the scalar ones. Highway's own functions are wrong outside a
// range and for special values, so each is clamped and patched here.
//
// Highway includes this file once for each target, hence the guard that toggles.
#if defined(MILLSTREAM_VECTOR_FUNCTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MILLSTREAM_VECTOR_FUNCTORS_INL_H
#undef MILLSTREAM_VECTOR_FUNCTORS_INL_H
#else
#define MILLSTREAM_VECTOR_FUNCTORS_INL_H
#endif

#include <array>
#include <numbers>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "millstream/ops/math/functors.h"

HWY_BEFORE_NAMESPACE();
namespace millstream::ops::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// What the lanes of a descriptor D hold.
template <typename D>
concept Floats = fn::Float<hn::TFromD<D>>;
template <typename D>
concept Singles = std::same_as<hn::TFromD<D>, float>;
template <typename D>
concept Int32s = std::same_as<hn::TFromD<D>, int32_t>;
template <typename D>
concept Int64s = std::same_as<hn::TFromD<D>, int64_t>;
template <typename D>
concept Reals = fn::Real<hn::TFromD<D>>;
template <typename D>
concept Bools = std::same_as<hn::TFromD<D>, uint8_t>;

template <typename D>
HWY_INLINE hn::Vec<D> All(D d, double value) {
  return Set(d, static_cast<hn::TFromD<D>>(value));
}

// `result`, but NaN wherever x is.
template <typename V>
HWY_INLINE V KeepNan(V x, V result) {
  return IfThenElse(IsNaN(x), x, result);
}

// The same for a `result` from Min() or Max() of x and y, which on x86 is y if either is NaN.
template <typename D, typename V>
HWY_INLINE V KeepEitherNan(D /*d*/, V x, V y, V result) {
  if constexpr (Floats<D>) {
    return KeepNan(x, HWY_ARCH_X86 ? result : KeepNan(y, result));
  } else {
    return result;
  }
}

// NaN stays NaN.
template <typename D, typename V>
HWY_INLINE V Limit(D d, V x, double lowest, double highest) {
  const V limited = Max(All(d, lowest), Min(All(d, highest), x));
  return HWY_ARCH_X86 ? limited : KeepNan(x, limited);
}

template <typename D, typename V>
HWY_INLINE hn::Mask<D> AtMost(D /*d*/, V x, V y) {
  if constexpr (Floats<D>) {
    return x <= y;
  } else {
    return Not(y < x);
  }
}

// The scalar functor, lane by lane, for the rare operands that a vector form does not cover.
template <typename D, typename F, typename... Vs>
HWY_NOINLINE hn::Vec<D> EachLane(D d, F functor, Vs... operands) {
  std::array<hn::TFromD<D>, MaxLanes(D{})> lanes{};
  for (size_t i = 0; i < Lanes(d); ++i) lanes[i] = functor(ExtractLane(operands, i)...);
  return LoadU(d, lanes.data());
}

// Highway's range reduction for sine and cosine holds only so far.
template <typename D, typename V>
HWY_INLINE bool AreModestAngles(D d, V x) {
  return AllTrue(d, Abs(x) < All(d, 39000));
}

// Just past where the exponential overflows.
template <typename D, typename V>
HWY_INLINE V CapExponent(D d, V x) {
  return Min(x, All(d, Singles<D> ? 89 : 710));
}

// `inside`, which is right for finite x above `pole`, with a logarithm's values elsewhere.
template <typename D, typename V>
HWY_INLINE V PatchLogarithm(D d, V x, double pole, V inside) {
  const V outside = IfThenElse(x == All(d, pole), Neg(Inf(d)), NaN(d));
  return IfThenElse(x > All(d, pole), IfThenElse(x == Inf(d), x, inside), outside);
}

// Coefficients come highest degree first. Those below are least-squares fits of relative error.
template <typename D, typename V, typename... Rest>
HWY_INLINE V Polynomial(D d, V x, float highest, Rest... rest) {
  V sum = Set(d, highest);
  ((sum = MulAdd(sum, x, Set(d, rest))), ...);
  return sum;
}

// Networks spend their time in these two, so floats have forms twice as fast as Highway's.

// exp(x) = 2^n exp(r) with 0 <= r < log 2, which makes n the result's exponent. At the limits that
// is the exponent of zero or of infinity, so subnormal results are flushed, as in TensorFlow.
template <typename D, typename V>
HWY_INLINE V Exponential(D d, V x) {
  if constexpr (Singles<D>) {
    const V rounder = All(d, 0x1.8p23 + 127);  // Adding it leaves n + 127 in the lowest bits.
    x = Limit(d, x, -88, 89);
    const V biased = MulAdd(x, All(d, std::numbers::log2e), All(d, -0.499995)) + rounder;
    const V n = biased - rounder;
    constexpr double kShortLog2 = 0.693359375;  // Its product with n is exact.
    const V r =
        NegMulAdd(n, All(d, std::numbers::ln2 - kShortLog2), NegMulAdd(n, All(d, kShortLog2), x));
    const V power = BitCast(d, hn::ShiftLeft<23>(BitCast(hn::RebindToUnsigned<D>(), biased)));
    return power * Polynomial(d, r, 0.00191461213F, 0.00786430482F, 0.0418578647F, 0.166631058F,
                              0.500002384F, 1.F, 1.F);
  } else {
    return KeepNan(x, hn::Exp(d, CapExponent(d, x)));
  }
}

// x P(x²) / Q(x²), as far as where the result rounds to 1.
template <typename D, typename V>
HWY_INLINE V HyperbolicTangent(D d, V x) {
  if constexpr (Singles<D>) {
    x = Limit(d, x, -10, 10);
    const V p =
        Polynomial(d, x * x, 1.32428939e-08F, 2.0534113e-05F, 0.00349129154F, 0.133775011F, 1.F);
    const V q =
        Polynomial(d, x * x, 7.73247621e-07F, 0.000327842281F, 0.0258609187F, 0.46710822F, 1.F);
    return Limit(d, x * p / q, -1, 1);
  } else {
    return KeepNan(x, hn::Tanh(d, x));
  }
}

// erfc(|x|) = exp(-x²) t P(t - 1/2) with t = 2 / (2 + |x|). P holds up to where erfc underflows.
template <Singles D, typename V>
HWY_INLINE V ErfcOfMagnitude(D d, V x) {
  const V a = Min(Abs(x), All(d, 10.25));
  const V t = All(d, 2) / (All(d, 2) + a);
  const V p = t * Polynomial(d, t - All(d, 0.5), -0.0601331703F, 0.0490298048F, 0.0954726338F,
                             -0.103145875F, -0.171870828F, 0.145749599F, 0.558939159F, 0.68716085F,
                             0.510791361F);
  const V square = a * a;
  const V rounding = MulSub(a, a, square);  // The exponential would magnify it.
  return Exponential(d, Neg(square)) * NegMulAdd(rounding, p, p);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MILLSTREAM_UNARY(Name, Concept, ...)                   \
  template <Concept D, typename V>                             \
  HWY_INLINE auto Apply([[maybe_unused]] D d, fn::Name, V x) { \
    return __VA_ARGS__;                                        \
  }
#define MILLSTREAM_BINARY(Name, Concept, ...)                       \
  template <Concept D, typename V>                                  \
  HWY_INLINE auto Apply([[maybe_unused]] D d, fn::Name, V x, V y) { \
    return __VA_ARGS__;                                             \
  }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
MILLSTREAM_BINARY(Add, Reals, x + y)
MILLSTREAM_BINARY(Sub, Reals, x - y)
MILLSTREAM_BINARY(Mul, Reals, (x * y))
MILLSTREAM_BINARY(Div, Floats, x / y)
MILLSTREAM_BINARY(DivNoNan, Floats, IfThenZeroElse(y == Zero(d), x / y))
MILLSTREAM_BINARY(FloorDiv, Floats, Floor(x / y))
MILLSTREAM_BINARY(TruncateDiv, Floats, Trunc(x / y))
MILLSTREAM_BINARY(SquaredDifference, Reals, (x - y) * (x - y))
MILLSTREAM_BINARY(Maximum, Reals, KeepEitherNan(d, x, y, Max(x, y)))
MILLSTREAM_BINARY(Minimum, Reals, KeepEitherNan(d, x, y, Min(x, y)))
MILLSTREAM_UNARY(Neg, Reals, Neg(x))
MILLSTREAM_UNARY(Abs, Reals, Abs(x))
MILLSTREAM_UNARY(Sign, Reals,
                 IfThenElse(x > Zero(d), All(d, 1), IfThenElse(x < Zero(d), All(d, -1), x)))
MILLSTREAM_UNARY(Square, Reals, (x * x))
MILLSTREAM_UNARY(Reciprocal, Floats, All(d, 1) / x)
MILLSTREAM_UNARY(Floor, Floats, Floor(x))
MILLSTREAM_UNARY(Ceil, Floats, Ceil(x))
MILLSTREAM_UNARY(Round, Floats, Round(x))

MILLSTREAM_UNARY(Sqrt, Floats, Sqrt(x))
MILLSTREAM_UNARY(Rsqrt, Floats, All(d, 1) / Sqrt(x))
MILLSTREAM_UNARY(Exp, Floats, Exponential(d, x))
MILLSTREAM_UNARY(Expm1, Floats, KeepNan(x, CopySign(hn::Expm1(d, CapExponent(d, x)), x)))
MILLSTREAM_UNARY(Log, Floats, PatchLogarithm(d, x, 0, hn::Log(d, x)))
MILLSTREAM_UNARY(Log1p, Floats, PatchLogarithm(d, x, -1, hn::Log1p(d, x)))
MILLSTREAM_UNARY(Sin, Floats, AreModestAngles(d, x) ? hn::Sin(d, x) : EachLane(d, fn::Sin{}, x))
MILLSTREAM_UNARY(Cos, Floats, AreModestAngles(d, x) ? hn::Cos(d, x) : EachLane(d, fn::Cos{}, x))
MILLSTREAM_UNARY(Tan, Floats, Apply(d, fn::Sin{}, x) / Apply(d, fn::Cos{}, x))
MILLSTREAM_UNARY(Tanh, Floats, HyperbolicTangent(d, x))
MILLSTREAM_UNARY(Sigmoid, Floats, All(d, 1) / (All(d, 1) + Exponential(d, Neg(x))))

MILLSTREAM_UNARY(Relu, Reals, IfThenZeroElse(x < Zero(d), x))
MILLSTREAM_UNARY(Relu6, Reals, IfThenElse(x > All(d, 6), All(d, 6), Apply(d, fn::Relu{}, x)))
MILLSTREAM_UNARY(Elu, Floats, IfThenElse(x < Zero(d), hn::Expm1(d, Min(x, Zero(d))), x))
MILLSTREAM_UNARY(Selu, Floats,
                 Apply(d, fn::Elu{}, x) * IfThenElse(x < Zero(d),
                                                     All(d, fn::kSeluScale * fn::kSeluAlpha),
                                                     All(d, fn::kSeluScale)))
MILLSTREAM_UNARY(Softplus, Floats, Apply(d, fn::Relu{}, x) + hn::Log1p(d, Exponential(d, Neg(Abs(x)))))
MILLSTREAM_UNARY(Softsign, Floats, x / (Abs(x) + All(d, 1)))
MILLSTREAM_BINARY(LeakyRelu, Floats, IfThenElse(x > Zero(d), x, (x * y)))
MILLSTREAM_BINARY(ReluGrad, Floats, IfThenElseZero(y > Zero(d), All(d, 1)) * x)
MILLSTREAM_BINARY(TanhGrad, Floats, (All(d, 1) - x) * (All(d, 1) + x) * y)
MILLSTREAM_BINARY(SigmoidGrad, Floats, (All(d, 1) - x) * x * y)

// Predicates give masks. Bools are bytes that hold 0 or 1.
MILLSTREAM_BINARY(Equal, Reals, x == y)
MILLSTREAM_BINARY(NotEqual, Reals, Not(x == y))
MILLSTREAM_BINARY(Less, Reals, x < y)
MILLSTREAM_BINARY(LessEqual, Reals, AtMost(d, x, y))
MILLSTREAM_BINARY(Greater, Reals, x > y)
MILLSTREAM_BINARY(GreaterEqual, Reals, AtMost(d, y, x))
MILLSTREAM_UNARY(IsNan, Floats, IsNaN(x))
MILLSTREAM_UNARY(IsInf, Floats, IsInf(x))
MILLSTREAM_UNARY(IsFinite, Floats, IsFinite(x))
MILLSTREAM_BINARY(LogicalAnd, Bools, And(x, y))
MILLSTREAM_BINARY(LogicalOr, Bools, Or(x, y))
MILLSTREAM_UNARY(LogicalNot, Bools, Xor(x, All(d, 1)))
// clang-format on

#undef MILLSTREAM_UNARY
#undef MILLSTREAM_BINARY

template <Singles D, typename V>
HWY_INLINE V Apply(D d, fn::Erfc /*functor*/, V x) {
  const V tail = ErfcOfMagnitude(d, x);
  return KeepNan(x, IfThenElse(x < Zero(d), All(d, 2) - tail, tail));
}

// x P(x²) / Q(x²), like the hyperbolic tangent.
template <Singles D, typename V>
HWY_INLINE V Apply(D d, fn::Erf /*functor*/, V x) {
  x = Limit(d, x, -4.25, 4.25);
  const V p =
      Polynomial(d, x * x, 0.000230382895F, 0.0035811956F, 0.051498767F, 0.189720497F, 1.12837911F);
  const V q = Polynomial(d, x * x, -1.12209825e-07F, 2.31595805e-05F, 0.00105382968F, 0.0144267501F,
                         0.112800308F, 0.501467824F, 1.F);
  return Limit(d, x * p / q, -1, 1);
}

// The angle of the point (y, x), as the op's operands come.
template <Floats D, typename V>
HWY_INLINE V Apply(D d, fn::Atan2 functor, V x, V y) {
  const V slope = x / y;
  if (!AllTrue(d, IsFinite(slope))) return EachLane(d, functor, x, y);
  return hn::Atan(d, slope) + IfThenElseZero(y < Zero(d), CopySign(All(d, std::numbers::pi), x));
}

// Processors do not divide vectors of integers, but a double holds any int32 quotient closely
// enough to round it either way.
template <bool kFloors, Int32s D, typename V>
HWY_INLINE V Quotient(D d, V x, V y) {
  const hn::Half<D> half;
  const hn::Rebind<double, hn::Half<D>> wide;
  const auto low = PromoteTo(wide, LowerHalf(half, x)) / PromoteTo(wide, LowerHalf(half, y));
  const auto high = PromoteTo(wide, UpperHalf(half, x)) / PromoteTo(wide, UpperHalf(half, y));
  const V quotient = Combine(d, DemoteTo(half, kFloors ? Floor(high) : high),
                             DemoteTo(half, kFloors ? Floor(low) : low));
  return IfThenElse(y == All(d, -1), Neg(x), quotient);  // Wraps where the conversion saturates.
}

// Requires: both are below 2^53 in magnitude, for which the same holds.
template <bool kFloors, Int64s D, typename V>
HWY_INLINE V Quotient(D d, V x, V y) {
  const hn::RebindToFloat<D> wide;
  const auto quotient = ConvertTo(wide, x) / ConvertTo(wide, y);
  return ConvertTo(d, kFloors ? Floor(quotient) : quotient);
}

template <typename D, std::derived_from<fn::Division> F, typename V>
  requires Int32s<D> || Int64s<D>
HWY_INLINE V Apply(D d, F functor, V x, V y) {
  if constexpr (Int64s<D>) {
    const V high_bits = hn::ShiftRight<53>(Or(Abs(x), Abs(y)));
    if (!AllTrue(d, high_bits == Zero(d))) return EachLane(d, functor, x, y);
  }
  constexpr bool kFloors = std::same_as<F, fn::FloorDiv> || std::same_as<F, fn::FloorMod>;
  const V quotient = Quotient<kFloors>(d, x, y);
  return std::same_as<F, fn::Mod> || std::same_as<F, fn::FloorMod> ? x - quotient * y : quotient;
}

// A small quotient is right or rounds up to the next integer. Either way a fused product gives an
// exact remainder, which in the second case is negative.
template <Floats D, typename V>
HWY_INLINE V Apply(D d, fn::Mod functor, V x, V y) {
  const V divisor = Abs(y);
  const V quotient = Floor(Abs(x) / divisor);
  if (!AllTrue(d, And(quotient < All(d, Singles<D> ? 0x1p22 : 0x1p51), IsFinite(y)))) {
    return EachLane(d, functor, x, y);
  }
  const V rest = NegMulAdd(quotient, divisor, Abs(x));
  return CopySign(IfThenElse(rest < Zero(d), rest + divisor, rest), x);
}

template <Floats D, typename V>
HWY_INLINE V Apply(D d, fn::FloorMod /*functor*/, V x, V y) {
  const V rest = Apply(d, fn::Mod{}, x, y);
  return IfThenElse(AndNot(rest == Zero(d), Xor(rest < Zero(d), y < Zero(d))), rest + y, rest);
}

template <typename D, typename V>
  requires Int32s<D> || Int64s<D>
HWY_INLINE V Apply(D d, fn::Pow /*functor*/, V x, V y) {
  const V one = All(d, 1);
  V power = one;
  for (; !AllFalse(d, y > Zero(d)); y = hn::ShiftRight<1>(y), x = x * x) {
    power = IfThenElse(TestBit(y, one), power * x, power);
  }
  return power;
}

// exp(y log x) in double precision, which leaves the float result all its bits.
template <typename D, typename V>
HWY_INLINE V PowerThroughDouble(D d, V x, V y) {
  const hn::Rebind<double, D> wide;
  const auto exponent = PromoteTo(wide, y) * hn::Log(wide, PromoteTo(wide, x));
  return DemoteTo(d, Exponential(wide, exponent));
}

template <Floats D, typename V>
HWY_INLINE V Apply(D d, fn::Pow functor, V x, V y) {
  if (AllTrue(d, y == All(d, 2))) return x * x;
  if (AllTrue(d, y == All(d, 3))) return x * x * x;
  if constexpr (Singles<D>) {
    if (AllTrue(d, And(x > Zero(d), And(IsFinite(x), IsFinite(y))))) {
      const hn::Half<D> half;
      return Combine(d, PowerThroughDouble(half, UpperHalf(half, x), UpperHalf(half, y)),
                     PowerThroughDouble(half, LowerHalf(half, x), LowerHalf(half, y)));
    }
  }
  return EachLane(d, functor, x, y);
}

// A whole vector of floats from, or to, elements of any of the three formats.
template <typename T>
HWY_INLINE auto LoadFloats(const T* from) {
  const hn::ScalableTag<float> d;
  if constexpr (std::same_as<T, float>) {
    return LoadU(d, from);
  } else {
    using Narrow = std::conditional_t<std::same_as<T, Half>, hwy::float16_t, hwy::bfloat16_t>;
    const auto bits = LoadU(hn::Rebind<uint16_t, decltype(d)>(), &from->bits);
    return PromoteTo(d, BitCast(hn::Rebind<Narrow, decltype(d)>(), bits));
  }
}

template <typename V, typename T>
HWY_INLINE void StoreFloats(V x, T* to) {
  const hn::ScalableTag<float> d;
  const hn::Rebind<uint16_t, decltype(d)> narrow;
  if constexpr (std::same_as<T, float>) {
    StoreU(x, d, to);
  } else if constexpr (std::same_as<T, Half>) {
    StoreU(BitCast(narrow, DemoteTo(hn::Rebind<hwy::float16_t, decltype(d)>(), x)), narrow,
           &to->bits);
  } else {  // Highway's own conversion truncates.
    const hn::RebindToUnsigned<decltype(d)> wide;
    const auto bits = BitCast(wide, IfThenElse(IsNaN(x), Set(d, NAN), x));
    const auto rounded = bits + Set(wide, 0x7FFF) + And(hn::ShiftRight<16>(bits), Set(wide, 1));
    StoreU(TruncateTo(narrow, hn::ShiftRight<16>(rounded)), narrow, &to->bits);
  }
}

}  // namespace millstream::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
