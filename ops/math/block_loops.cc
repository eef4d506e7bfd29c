// Each op here is a function of one whole block, which keeps its code tiny. One driver deals with
// repeated operands and the last few elements. Highway compiles this file once for each target.
#include "millstream/ops/math/block_loops.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "millstream/ops/math/functor_table.h"

#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "millstream/ops/math/block_loops.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128 || !HWY_HAVE_FLOAT64

namespace millstream::ops::HWY_NAMESPACE {
Loop FindBlocks(std::string_view /*name*/, DType /*dtype*/) { return nullptr; }
}  // namespace millstream::ops::HWY_NAMESPACE

#else

#include "millstream/ops/math/vector_functors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millstream::ops::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockBytes = 256;  // Of an operand.
template <typename T>
constexpr int64_t kBlock = kBlockBytes / sizeof(T);

// z may be x or y.
using Block = void (*)(const void* x, const void* y, void* z);

template <typename T>
HWY_NOINLINE void InBlocks(Block block, size_t result_bytes, Operand x, Operand y, void* z,
                           int64_t count) {
  if (count == 0) return;
  // An operand's last element also pads it, since zeros could send a block down the slow path.
  std::array<std::array<T, kBlock<T>>, 2> spreads;
  const auto spread = [count](Operand operand, std::array<T, kBlock<T>>& to) {
    const T* const from = static_cast<const T*>(operand.data);
    to.fill(from[operand.repeats ? 0 : count - 1]);
    return operand.repeats ? to.data() : from;
  };
  const T* xs = spread(x, spreads[0]);
  const T* ys = spread(y, spreads[1]);
  auto* zs = static_cast<std::byte*>(z);
  for (; count >= kBlock<T>; count -= kBlock<T>, zs += kBlock<T> * result_bytes) {
    block(xs, ys, zs);
    xs += x.repeats ? 0 : kBlock<T>;
    ys += y.repeats ? 0 : kBlock<T>;
  }
  if (count == 0) return;
  std::memmove(spreads[0].data(), xs, count * sizeof(T));
  std::memmove(spreads[1].data(), ys, count * sizeof(T));
  block(spreads[0].data(), spreads[1].data(), spreads[0].data());
  std::memcpy(zs, spreads[0].data(), count * result_bytes);
}

template <Block kFunction, typename T, typename Result, bool kUnary = false>
void BlockLoop(Operand x, Operand y, void* z, int64_t count) {
  InBlocks<T>(kFunction, sizeof(Result), x, kUnary ? x : y, z, count);
}

template <typename F, typename... Fs>
concept OneOf = (std::same_as<F, Fs> || ...);

template <typename F>
concept Ordering = OneOf<F, fn::Less, fn::LessEqual, fn::Greater, fn::GreaterEqual>;
template <typename F>
concept Equality = OneOf<F, fn::Equal, fn::NotEqual>;

// The compiler vectorises this, and sees that it need not widen the lanes.
template <typename F, typename T, typename Result>
void NarrowBlock(const void* x, const void* y, void* z) {
  std::array<Result, kBlock<T>> results;
  for (int64_t i = 0; i < kBlock<T>; ++i) {
    results[i] = static_cast<Result>(
        F{}(int32_t{static_cast<const T*>(x)[i]}, int32_t{static_cast<const T*>(y)[i]}));
  }
  std::memcpy(z, results.data(), sizeof(results));
}

template <typename V>
struct Parts {
  V re;
  V im;
};

// The textbook formulas, which hold wherever their results are finite.
template <typename F, typename D, typename V>
HWY_INLINE Parts<V> OnParts(D d, Parts<V> x, Parts<V> y) {
  if constexpr (std::same_as<F, fn::Mul>) {
    return {MulSub(x.re, y.re, x.im * y.im), MulAdd(x.re, y.im, x.im * y.re)};
  } else if constexpr (std::same_as<F, fn::Div>) {
    const V scale = Max(Abs(y.re), Abs(y.im));  // So that the squares neither overflow nor vanish.
    const V re = y.re / scale;
    const V im = y.im / scale;
    const V norm = MulAdd(re, re, im * im);
    const Parts<V> product = OnParts<fn::Mul>(d, x, Parts<V>{re / norm, Neg(im) / norm});
    return {product.re / scale, product.im / scale};
  } else if constexpr (std::same_as<F, fn::Exp>) {
    const V length = Exponential(d, x.re);
    return {length * Apply(d, fn::Cos{}, x.im), length * Apply(d, fn::Sin{}, x.im)};
  } else {
    return {Apply(d, F{}, x.re, y.re), Apply(d, F{}, x.im, y.im)};
  }
}

// The functor knows the rules for infinities.
template <typename F, typename T>
HWY_NOINLINE void Exactly(const std::complex<T>* x, const std::complex<T>* y, std::complex<T>* z,
                          size_t count) {
  using Wide = std::complex<double>;
  for (size_t i = 0; i < count; ++i) {
    if constexpr (std::is_invocable_v<F, Wide>) {
      z[i] = std::complex<T>(F{}(Wide(x[i])));
    } else {
      z[i] = std::complex<T>(F{}(Wide(x[i]), Wide(y[i])));
    }
  }
}

template <typename F, typename T>
void ComplexBlock(const void* x, const void* y, void* z) {
  using Number = std::complex<T>;
  const hn::ScalableTag<T> d;
  const auto* const xs = static_cast<const Number*>(x);
  const auto* const ys = static_cast<const Number*>(y);
  auto* const zs = static_cast<Number*>(z);
  for (size_t i = 0; i < kBlock<Number>; i += Lanes(d)) {
    Parts<decltype(Zero(d))> a;
    Parts<decltype(Zero(d))> b;
    LoadInterleaved2(d, reinterpret_cast<const T*>(xs + i), a.re, a.im);
    LoadInterleaved2(d, reinterpret_cast<const T*>(ys + i), b.re, b.im);
    const auto [re, im] = OnParts<F>(d, a, b);
    if (AllTrue(d, And(IsFinite(re), IsFinite(im)))) {
      StoreInterleaved2(re, im, d, reinterpret_cast<T*>(zs + i));
    } else {
      Exactly<F>(xs + i, ys + i, zs + i, Lanes(d));
    }
  }
}

}  // namespace
}  // namespace millstream::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace millstream::ops::HWY_NAMESPACE {

Loop FindBlocks(std::string_view name, DType dtype) {
  Loop loop = nullptr;
  VisitElementwiseOp(name, [&]<typename F>(F /*functor*/, const ElementwiseOp& /*op*/) {
    constexpr bool kCompares = Ordering<F> || Equality<F>;
    if constexpr (kCompares || OneOf<F, fn::Add, fn::Sub, fn::Mul, fn::Maximum, fn::Minimum>) {
      Visit(TypeList<int8_t, uint8_t, int16_t, uint16_t>{}, dtype, [&]<typename T>() {
        // Where the sign makes no difference, two types share their code.
        constexpr bool kSigned = Ordering<F> || OneOf<F, fn::Maximum, fn::Minimum>;
        using Bits = std::make_unsigned_t<T>;
        using Lane = std::conditional_t<kSigned, T, Bits>;
        using Result = std::conditional_t<kCompares, uint8_t, Bits>;
        loop = BlockLoop<NarrowBlock<F, Lane, Result>, Bits, Result>;
      });
    }
    if constexpr (OneOf<F, fn::Add, fn::Sub, fn::Mul, fn::Div, fn::Exp>) {
      Visit(TypeList<std::complex<float>, std::complex<double>>{}, dtype, [&]<typename T>() {
        loop = BlockLoop<ComplexBlock<F, typename T::value_type>, T, T, std::same_as<F, fn::Exp>>;
      });
    }
  });
  return loop;
}

}  // namespace millstream::ops::HWY_NAMESPACE

#endif

#if HWY_ONCE
namespace millstream::ops {

HWY_EXPORT(FindBlocks);

Loop FindBlockLoop(std::string_view op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(FindBlocks)(op, dtype);
}

}  // namespace millstream::ops
#endif
