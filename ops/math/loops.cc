// Highway compiles this file once for each target: AVX-512, AVX2 or NEON. Where the processor has
// none of them there are no vector loops, and the kernels use their scalar ones.
#include "millstream/ops/math/loops.h"

#include <algorithm>
#include <array>
#include <utility>

#include "millstream/ops/math/functor_table.h"

#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "millstream/ops/math/loops.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128 || !HWY_HAVE_FLOAT64

namespace millstream::ops::HWY_NAMESPACE {
Loop FindLoop(std::string_view /*name*/, DType /*dtype*/) { return nullptr; }
RowLoop FindRowLoop(std::string_view /*name*/, DType /*dtype*/) { return nullptr; }
Loop FindDescent(DType /*dtype*/) { return nullptr; }
SelectLoop FindSelect(DType /*dtype*/) { return nullptr; }
Loop FindCast(DType /*from*/, DType /*to*/) { return nullptr; }
}  // namespace millstream::ops::HWY_NAMESPACE

#else

#include "millstream/ops/math/vector_functors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millstream::ops::HWY_NAMESPACE {

using VectorTypes = TypeList<float, double, int32_t, int64_t, bool>;

template <typename T>
using LaneOf = std::conditional_t<std::same_as<T, bool>, uint8_t, T>;
template <typename T>
using Descriptor = hn::ScalableTag<LaneOf<T>>;

template <typename F, typename D>
concept Unary = requires(D d, hn::Vec<D> x) { Apply(d, F{}, x); };
template <typename F, typename D>
concept Binary = requires(D d, hn::Vec<D> x) { Apply(d, F{}, x, x); };

// Fewer elements than fill a vector; the other lanes are `padding`.
template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadFirst(D d, const T* from, size_t count, T padding) {
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<T, MaxLanes(D{})> lanes;
  StoreU(Set(d, padding), d, lanes.data());
  std::copy_n(from, count, lanes.data());
  return LoadU(d, lanes.data());
#else
  const auto wanted = FirstN(d, count);
  return IfThenElse(wanted, MaskedLoad(wanted, d, from), Set(d, padding));
#endif
}

// Stores `count` lanes, which may be all of them. A mask is stored as bools.
template <typename D, typename Result>
HWY_INLINE void Put(D d, Result result, void* array, size_t first, size_t count) {
  if constexpr (std::same_as<Result, hn::Vec<D>>) {
    auto* to = static_cast<hn::TFromD<D>*>(array) + first;
    if (count == Lanes(d)) return StoreU(result, d, to);
#if HWY_MEM_OPS_MIGHT_FAULT
    std::array<hn::TFromD<D>, MaxLanes(D{})> lanes;
    StoreU(result, d, lanes.data());
    std::copy_n(lanes.data(), count, to);
#else
    BlendedStore(result, FirstN(d, count), d, to);
#endif
  } else {
    const hn::RebindToUnsigned<D> bits;
    const hn::Rebind<uint8_t, D> bytes;
    const auto ones = IfThenElseZero(RebindMask(bits, result), Set(bits, 1));
    Put(bytes, TruncateTo(bytes, ones), array, first, count);
  }
}

// Reads an operand a vector at a time. One that repeats is read from a copy, with a step of zero,
// so that one loop serves both kinds.
template <typename D>
class Cursor {
 public:
  using T = hn::TFromD<D>;
  using Spread = std::array<T, MaxLanes(D{})>;

  HWY_INLINE Cursor(Operand operand, Spread& spread) : at_(static_cast<const T*>(operand.data)) {
    if (!operand.repeats) return;
    Store(Set(D{}, *at_), D{}, spread.data());
    at_ = spread.data();
    step_ = 0;
  }

  HWY_INLINE hn::Vec<D> Next() { return LoadU(D{}, std::exchange(at_, at_ + step_)); }
  HWY_INLINE hn::Vec<D> Last(size_t count) const { return LoadFirst(D{}, at_, count, T{1}); }

 private:
  const T* at_;
  size_t step_ = Lanes(D{});
};

template <typename F, typename D>
void VectorLoop(Operand x, Operand y, void* z, int64_t count) {
  const D d;
  HWY_ALIGN typename Cursor<D>::Spread x_spread;
  HWY_ALIGN typename Cursor<D>::Spread y_spread;
  Cursor<D> xs(x, x_spread);
  Cursor<D> ys(Binary<F, D> ? y : Operand{}, y_spread);
  const size_t rest = static_cast<size_t>(count) % Lanes(d);
  const size_t whole = count - rest;
  if constexpr (Binary<F, D>) {
    for (size_t i = 0; i < whole; i += Lanes(d)) {
      Put(d, Apply(d, F{}, xs.Next(), ys.Next()), z, i, Lanes(d));
    }
    if (rest > 0) Put(d, Apply(d, F{}, xs.Last(rest), ys.Last(rest)), z, whole, rest);
  } else {
    for (size_t i = 0; i < whole; i += Lanes(d)) Put(d, Apply(d, F{}, xs.Next()), z, i, Lanes(d));
    if (rest > 0) Put(d, Apply(d, F{}, xs.Last(rest)), z, whole, rest);
  }
}

template <typename D>
void VectorDescent(Operand x, Operand y, void* z, int64_t count) {
  const D d;
  HWY_ALIGN std::array<typename Cursor<D>::Spread, 2> spreads;
  Cursor<D> xs(x, spreads[0]);
  Cursor<D> ys(y, spreads[1]);
  Cursor<D> zs({z}, spreads[0]);
  const size_t rest = static_cast<size_t>(count) % Lanes(d);
  const size_t whole = count - rest;
  for (size_t i = 0; i < whole; i += Lanes(d))
    Put(d, NegMulAdd(xs.Next(), ys.Next(), zs.Next()), z, i, Lanes(d));
  if (rest > 0) Put(d, NegMulAdd(xs.Last(rest), ys.Last(rest), zs.Last(rest)), z, whole, rest);
}

template <typename D>
void VectorSelect(Operand condition, Operand t, Operand e, void* z, int64_t count) {
  using Bytes = hn::Rebind<uint8_t, D>;
  const D d;
  HWY_ALIGN typename Cursor<Bytes>::Spread condition_spread;
  HWY_ALIGN typename Cursor<D>::Spread t_spread;
  HWY_ALIGN typename Cursor<D>::Spread e_spread;
  Cursor<Bytes> conditions(condition, condition_spread);
  Cursor<D> ts(t, t_spread);
  Cursor<D> es(e, e_spread);
  const size_t rest = static_cast<size_t>(count) % Lanes(d);
  const size_t whole = count - rest;
  for (size_t i = 0; i < whole; i += Lanes(d)) {
    Put(d, IfThenElse(PromoteTo(d, conditions.Next()) == Zero(d), es.Next(), ts.Next()), z, i,
        Lanes(d));
  }
  if (rest == 0) return;
  Put(d, IfThenElse(PromoteTo(d, conditions.Last(rest)) == Zero(d), es.Last(rest), ts.Last(rest)),
      z, whole, rest);
}

// Folds the upper half of a vector onto the lower until one lane is left.
template <typename F, typename D>
HWY_INLINE hn::TFromD<D> FoldLanes(D d, hn::Vec<D> lanes) {
  if constexpr (MaxLanes(D{}) == 1) {
    return GetLane(lanes);
  } else if constexpr (Floats<D> &&
                       (std::same_as<F, fn::Maximum> || std::same_as<F, fn::Minimum>)) {
    if (!AllFalse(d, IsNaN(lanes))) return NAN;  // One test is quicker than one at each step.
    return GetLane(std::same_as<F, fn::Maximum> ? MaxOfLanes(d, lanes) : MinOfLanes(d, lanes));
  } else {
    const hn::Half<D> half;
    return FoldLanes<F>(half, Apply(half, F{}, LowerHalf(half, lanes), UpperHalf(half, lanes)));
  }
}

template <typename F, typename D>
void VectorRowLoop(const void* x, int64_t rows, int64_t length, void* z) {
  using T = hn::TFromD<D>;
  constexpr T kIdentity = fn::Identity<F, T>();
  const D d;
  const auto lanes = static_cast<int64_t>(Lanes(d));
  for (int64_t row = 0; row < rows; ++row) {
    const T* at = static_cast<const T*>(x) + row * length;
    int64_t left = length;
    auto total = Set(d, kIdentity);
    for (; left >= 4 * lanes; left -= 4 * lanes, at += 4 * lanes) {  // One step in four waits.
      const auto first = Apply(d, F{}, LoadU(d, at), LoadU(d, at + lanes));
      const auto second = Apply(d, F{}, LoadU(d, at + 2 * lanes), LoadU(d, at + 3 * lanes));
      total = Apply(d, F{}, total, Apply(d, F{}, first, second));
    }
    for (; left >= lanes; left -= lanes, at += lanes) total = Apply(d, F{}, total, LoadU(d, at));
    if (left > 0) total = Apply(d, F{}, total, LoadFirst(d, at, left, kIdentity));
    static_cast<T*>(z)[row] = FoldLanes<F>(d, total);
  }
}

template <typename From, typename To>
void VectorCast(Operand x, Operand /*y*/, void* z, int64_t count) {
  const auto lanes = static_cast<int64_t>(Lanes(hn::ScalableTag<float>()));
  const From* from = static_cast<const From*>(x.data);
  To* to = static_cast<To*>(z);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) StoreFloats(LoadFloats(from + i), to + i);
  for (; i < count; ++i) to[i] = fn::Convert<To>(from[i]);
}

}  // namespace millstream::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace millstream::ops::HWY_NAMESPACE {

Loop FindLoop(std::string_view name, DType dtype) {
  Loop loop = nullptr;
  VisitElementwiseOp(name, [&]<typename F>(F /*functor*/, const ElementwiseOp& /*op*/) {
    Visit(VectorTypes{}, dtype, [&]<typename T>() {
      using D = Descriptor<T>;
      if constexpr (Unary<F, D> || Binary<F, D>) loop = VectorLoop<F, D>;
    });
  });
  return loop;
}

RowLoop FindRowLoop(std::string_view name, DType dtype) {
  RowLoop loop = nullptr;
  VisitElementwiseOp(name, [&]<typename F>(F /*functor*/, const ElementwiseOp& /*op*/) {
    if constexpr (fn::Reducer<F>) {
      Visit(VectorTypes{}, dtype, [&]<typename T>() {
        if constexpr (Binary<F, Descriptor<T>>) loop = VectorRowLoop<F, Descriptor<T>>;
      });
    }
  });
  return loop;
}

Loop FindDescent(DType dtype) {
  return dtype == DType::kFloat ? VectorDescent<Descriptor<float>>
                                : VectorDescent<Descriptor<double>>;
}

SelectLoop FindSelect(DType dtype) {
  return IsPlain(dtype) && SizeOf(dtype) == sizeof(uint32_t) ? VectorSelect<Descriptor<uint32_t>>
                                                             : nullptr;
}

Loop FindCast(DType from, DType to) {
  Loop loop = nullptr;
  Visit(TypeList<Half, BFloat16>{}, from == DType::kFloat ? to : from, [&]<typename Narrow>() {
    if (from == DType::kFloat) loop = VectorCast<float, Narrow>;
    if (to == DType::kFloat) loop = VectorCast<Narrow, float>;
  });
  return loop;
}

}  // namespace millstream::ops::HWY_NAMESPACE

#endif

#if HWY_ONCE
namespace millstream::ops {

HWY_EXPORT(FindLoop);
HWY_EXPORT(FindRowLoop);
HWY_EXPORT(FindDescent);
HWY_EXPORT(FindSelect);
HWY_EXPORT(FindCast);

Loop FindVectorLoop(std::string_view op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(FindLoop)(op, dtype);
}

RowLoop FindVectorRowLoop(std::string_view op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(FindRowLoop)(op, dtype);
}

Loop FindVectorDescent(DType dtype) { return HWY_DYNAMIC_DISPATCH(FindDescent)(dtype); }

SelectLoop FindVectorSelect(DType dtype) { return HWY_DYNAMIC_DISPATCH(FindSelect)(dtype); }

Loop FindVectorCast(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(FindCast)(from, to); }

}  // namespace millstream::ops
#endif
