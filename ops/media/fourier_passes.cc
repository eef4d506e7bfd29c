// The arithmetic of RealFourier. Highway compiles this file once for each target.
#include <array>
#include <utility>

#include "millstream/ops/media/fourier.h"

#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "millstream/ops/media/fourier_passes.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace millstream::ops::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// One complex number of each signal. In memory it is a row of real parts and one of imaginary.
template <typename D>
struct Point {
  using T = hn::TFromD<D>;
  static constexpr int64_t kLanes = MaxLanes(D{});

  static HWY_INLINE hn::Vec<D> All(double value) { return Set(D{}, static_cast<T>(value)); }
  static HWY_INLINE Point Of(std::complex<double> z) { return {All(z.real()), All(z.imag())}; }
  static HWY_INLINE hn::Vec<D> Row(const T* rows, int64_t i) {
    return LoadU(D{}, rows + (i * kLanes));
  }
  static HWY_INLINE Point At(const T* points, int64_t i) {
    return {Row(points, 2 * i), Row(points, (2 * i) + 1)};
  }
  HWY_INLINE void Put(T* points, int64_t i) const {
    StoreU(re, D{}, points + (2 * i * kLanes));
    StoreU(im, D{}, points + (((2 * i) + 1) * kLanes));
  }

  HWY_INLINE Point operator+(Point z) const { return {re + z.re, im + z.im}; }
  HWY_INLINE Point operator-(Point z) const { return {re - z.re, im - z.im}; }
  HWY_INLINE Point operator*(double factor) const { return {re * All(factor), im * All(factor)}; }
  HWY_INLINE Point operator*(Point z) const {
    return {MulSub(re, z.re, im * z.im), MulAdd(re, z.im, im * z.re)};
  }
  HWY_INLINE Point Conjugate() const { return {re, Neg(im)}; }
  HWY_INLINE Point TimesI() const { return {Neg(im), re}; }

  hn::Vec<D> re;
  hn::Vec<D> im;
};

template <typename D>
class Transformer {
 public:
  static void* Run(const FourierPlan& plan, RealFourier::Task task, void* x, void* y) {
    Transformer self(plan, static_cast<T*>(x), static_cast<T*>(y));
    const bool is_even = plan.length % 2 == 0;
    switch (task) {
      case RealFourier::Task::kForward:
        is_even ? self.ForwardEven() : self.ForwardOdd();
        break;
      case RealFourier::Task::kInverse:
        is_even ? self.InverseEven() : self.InverseOdd();
        break;
      case RealFourier::Task::kPassesOnly:
        self.Passes();
    }
    return self.x_;
  }

 private:
  using P = Point<D>;
  using T = typename P::T;

  Transformer(const FourierPlan& plan, T* x, T* y) : plan_(plan), x_(x), y_(y) {}

  // The transform of 2 or 4 points, in place.
  template <size_t kRadix>
  static HWY_INLINE void Butterfly(std::array<P, kRadix>& a) {
    if constexpr (kRadix == 2) {
      a = {a[0] + a[1], a[0] - a[1]};
    } else {
      const P even = a[0] + a[2];
      const P odd = a[1] + a[3];
      const P real = a[0] - a[2];
      const P turned = (a[1] - a[3]).TimesI();
      a = {even + odd, real - turned, even - odd, real + turned};
    }
  }

  // The same for an odd number. Points j and radix - j share a cosine and have opposite sines.
  template <size_t kMost>
  static HWY_INLINE void OddButterfly(std::array<P, kMost>& a, const std::array<P, kMost>& roots,
                                      int radix) {
    std::array<P, kMost / 2> sums;
    std::array<P, kMost / 2> differences;
    const P first = a[0];
#pragma GCC unroll 2
    for (int j = 1; 2 * j < radix; ++j) {
      sums[j - 1] = a[j] + a[radix - j];
      differences[j - 1] = a[j] - a[radix - j];
      a[0] = a[0] + sums[j - 1];
    }
#pragma GCC unroll 2
    for (int k = 1; 2 * k < radix; ++k) {
      P cosines = first;
      P sines = P::Of(0);
      int turn = 0;
#pragma GCC unroll 2
      for (int j = 0; j < radix / 2; ++j) {
        turn += turn + k < radix ? k : k - radix;
        const auto [cosine, sine] = roots[turn];
        cosines = {MulAdd(sums[j].re, cosine, cosines.re), MulAdd(sums[j].im, cosine, cosines.im)};
        sines = {MulAdd(differences[j].re, sine, sines.re),
                 MulAdd(differences[j].im, sine, sines.im)};
      }
      a[k] = cosines + sines.TimesI();
      a[radix - k] = cosines - sines.TimesI();
    }
  }

  // A pass of Stockham's algorithm, which needs no reordering afterwards: it turns `ways`
  // interleaved transforms into `radix` times as many shorter ones.
  template <size_t kMost>
  HWY_NOINLINE void Pass(int any_radix, int64_t ways) {
    const int radix = kMost == kMaxRadix ? any_radix : kMost;
    const int64_t apart = std::ssize(plan_.roots) / radix;
    const std::complex<double>* const table = plan_.roots.data();
    const T* const from = x_;
    T* const to = y_;
    std::array<P, kMost> roots;
    std::array<P, kMost> twiddles;
    std::array<P, kMost> a;
    for (int k = 0; kMost % 2 == 1 && k < radix; ++k) roots[k] = P::Of(table[k * apart]);
    for (int64_t first = 0; first < apart; first += ways) {
#pragma GCC unroll 5
      for (int k = 1; k < radix; ++k) twiddles[k] = P::Of(table[k * first]);
      for (int64_t way = 0; way < ways; ++way) {
#pragma GCC unroll 5
        for (int j = 0; j < radix; ++j) a[j] = P::At(from, first + way + (j * apart));
        if constexpr (kMost % 2 == 0) {
          Butterfly(a);
        } else {
          OddButterfly(a, roots, radix);
        }
        const int64_t place = (first * radix) + way;
        a[0].Put(to, place);
#pragma GCC unroll 5
        for (int k = 1; k < radix; ++k) (a[k] * twiddles[k]).Put(to, place + (k * ways));
      }
    }
    std::swap(x_, y_);
  }

  HWY_NOINLINE void Passes() {
    int64_t ways = 1;
    for (const int radix : plan_.radices) {
      const auto pass = radix == 4   ? &Transformer::Pass<4>
                        : radix == 2 ? &Transformer::Pass<2>
                        : radix == 3 ? &Transformer::Pass<3>
                        : radix == 5 ? &Transformer::Pass<5>
                                     : &Transformer::Pass<kMaxRadix>;
      (this->*pass)(radix, ways);
      ways *= radix;
    }
  }

  // The complex transform of the first `count` points.
  HWY_NOINLINE void Transform() {
    if (plan_.chirp.empty()) return Passes();
    const int64_t points = std::ssize(plan_.roots);
    for (int64_t i = 0; i < points; ++i) {
      (i < plan_.count ? At(i) * P::Of(plan_.chirp[i]) : P::Of(0)).Put(x_, i);
    }
    Passes();
    for (int64_t i = 0; i < points; ++i) (At(i) * P::Of(plan_.filter[i])).Conjugate().Put(x_, i);
    Passes();  // Between conjugations, this is the inverse.
    for (int64_t i = 0; i < plan_.count; ++i) {
      (At(i).Conjugate() * P::Of(plan_.chirp[i])).Put(x_, i);
    }
  }

  // Two samples make one complex number. The spectra of the even and the odd samples are then the
  // symmetric and the antisymmetric part of the result.
  void ForwardEven() {
    Transform();
    const int64_t count = plan_.count;
    const auto [even, odd] = At(0);
    P{even + odd, P::All(0)}.Put(y_, 0);
    P{even - odd, P::All(0)}.Put(y_, count);
    for (int64_t k = 1; k < count; ++k) (Mix(At(k), At(count - k).Conjugate(), k) * 0.5).Put(y_, k);
    std::swap(x_, y_);
  }

  void ForwardOdd() {
    for (int64_t i = 0; i < plan_.count; ++i) P{P::Row(x_, i), P::All(0)}.Put(y_, i);
    std::swap(x_, y_);
    Transform();
    MakeReal(0);
  }

  // The inverse of a transform is the transform between two conjugations, divided by the length.
  void InverseEven() {
    const int64_t count = plan_.count;
    MakeReal(0);
    MakeReal(count);
    for (int64_t k = 0; k < count; ++k) Mix(At(k).Conjugate(), At(count - k), k).Put(y_, k);
    std::swap(x_, y_);
    Transform();
    const double scale = 1 / static_cast<double>(plan_.length);
    for (int64_t i = 0; i < count; ++i) (At(i).Conjugate() * scale).Put(x_, i);
  }

  void InverseOdd() {
    const int64_t count = plan_.count;
    MakeReal(0);
    for (int64_t k = 0; k < count; ++k) {
      (2 * k < count ? At(k).Conjugate() : At(count - k)).Put(y_, k);
    }
    std::swap(x_, y_);
    Transform();
    const double scale = 1 / static_cast<double>(count);
    for (int64_t i = 0; i < count; ++i) StoreU((At(i) * scale).re, D{}, x_ + (i * P::kLanes));
  }

  HWY_INLINE P At(int64_t i) const { return P::At(x_, i); }
  HWY_INLINE void MakeReal(int64_t i) { P{At(i).re, P::All(0)}.Put(x_, i); }
  HWY_INLINE P Mix(P bin, P mirror, int64_t k) const {
    return bin + mirror - ((bin - mirror) * P::Of(plan_.halving[k])).TimesI();
  }

  const FourierPlan& plan_;
  T* x_;  // What the next step reads.
  T* y_;  // Free for it to write.
};

template <typename T>
RealFourier::Routines RoutinesOf() {
  using Wide = hn::ScalableTag<T>;
  return {Transformer<hn::CappedTag<T, 1>>::Run, Transformer<Wide>::Run, Point<Wide>::kLanes};
}

}  // namespace

RealFourier::Routines FindRoutines(DType dtype) {
  return dtype == DType::kFloat ? RoutinesOf<float>() : RoutinesOf<double>();
}

}  // namespace millstream::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millstream::ops {

HWY_EXPORT(FindRoutines);

RealFourier::Routines FindFourierRoutines(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(FindRoutines)(dtype);
}

}  // namespace millstream::ops
#endif
