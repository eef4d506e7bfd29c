// Vector operations that the loops in this folder share. Highway compiles this header once for each
// instruction set, so its guard toggles.
#if defined(MILLSTREAM_PARTIAL_VECTORS) == defined(HWY_TARGET_TOGGLE)
#ifdef MILLSTREAM_PARTIAL_VECTORS
#undef MILLSTREAM_PARTIAL_VECTORS
#else
#define MILLSTREAM_PARTIAL_VECTORS
#endif

#include <algorithm>
#include <array>
#include <cstdint>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace millstream::ops::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Only there are Max() and Min() known to give their second operand if either is NaN.
inline constexpr bool kIsX86Vectors = HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4;

// `a` if it is larger than `b`, and otherwise `b`, even if one is NaN.
template <typename V>
HWY_INLINE V Larger(V a, V b) {
  return kIsX86Vectors ? hn::Max(a, b) : hn::IfThenElse(hn::Gt(a, b), a, b);
}

template <typename V>
HWY_INLINE V Smaller(V a, V b) {
  return kIsX86Vectors ? hn::Min(a, b) : hn::IfThenElse(hn::Lt(a, b), a, b);
}

// Loads and stores of a vector's first lanes, which touch no memory past them.
template <typename T>
class PartialVector {
 public:
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());

  // All lanes if `count` is larger. Requires: it is positive.
  HWY_INLINE explicit PartialVector(int64_t count)
      : count_(std::min(count, kLanes)), mask_(hn::FirstN(Tag(), count_)) {}

  // The other lanes are zero.
  HWY_INLINE Vector Load(const T* from) const {
#if HWY_MEM_OPS_MIGHT_FAULT
    if (kLanes == 1 || HWY_LIKELY(count_ == kLanes)) return hn::LoadU(Tag(), from);
    std::array<T, kLanes> lanes{};
    for (int64_t i = 0; i < kLanes; ++i) {
      if (i < count_) lanes[i] = from[i];
    }
    return hn::LoadU(Tag(), lanes.data());
#else
    return hn::MaskedLoad(mask_, Tag(), from);
#endif
  }

  HWY_INLINE void Store(Vector vector, T* to) const {
    if (kLanes == 1 || HWY_LIKELY(count_ == kLanes)) return hn::StoreU(vector, Tag(), to);
#if HWY_MEM_OPS_MIGHT_FAULT
    StoreFirst(vector, count_, to);
#else
    hn::BlendedStore(vector, mask_, Tag(), to);
#endif
  }

 private:
  static HWY_NOINLINE void StoreFirst(Vector vector, int64_t count, T* to) {
    std::array<T, kLanes> lanes;
    hn::StoreU(vector, Tag(), lanes.data());
    std::copy_n(lanes.data(), count, to);
  }

  int64_t count_;
  hn::Mask<Tag> mask_;
};

}  // namespace millstream::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
