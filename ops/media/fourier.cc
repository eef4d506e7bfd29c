#include "millstream/ops/media/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include <unsupported/Eigen/FFT>

#include "millstream/core/memory_guard.h"

namespace millstream::ops {
namespace {

using Complex = RealFourier::Complex;
constexpr Complex kI(0, 1);

// exp(-2 pi i * numerator / denominator)
Complex Turn(uint64_t numerator, uint64_t denominator) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(numerator % denominator) /
                             static_cast<double>(denominator));
}

bool HasOnlySmallFactors(size_t length) {
  for (const size_t factor : {2, 3, 5}) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

}  // namespace

// For a prime factor above 5, Eigen's FFT takes quadratic time and is not thread-safe. Such lengths
// become a convolution with a chirp, done at a power of two (Bluestein's algorithm).
class RealFourier::ComplexFourier {
 public:
  explicit ComplexFourier(size_t length)
      : length_(length),
        padded_(HasOnlySmallFactors(length) ? 0 : std::bit_ceil((2 * length) - 1)) {
    if (length == 1) return;
    constexpr size_t kArrays = 8;  // Those here, in Eigen's plan and in one workspace.
    memory::Require(kArrays * std::max(length, padded_) * sizeof(Complex));
    std::vector<Complex> filter(std::max(length, padded_));
    for (size_t i = 0; padded_ != 0 && i < length; ++i) {
      chirp_.push_back(Turn(i * i, 2 * length));
      filter[i] = filter[(padded_ - i) % padded_] =
          std::conj(chirp_[i]) / static_cast<double>(padded_);
    }
    std::vector<Complex> spectrum(filter.size());
    Run(filter.data(), spectrum.data());  // Also without a filter, since the first call plans.
    if (padded_ != 0) filter_spectrum_ = std::move(spectrum);
  }

  size_t length() const { return length_; }
  size_t scratch_size() const { return 2 * std::max(length_, padded_); }

  // Transforms the first length() values of `scratch`, and returns where in it the result lies.
  const Complex* Transform(std::span<Complex> scratch) const {
    Complex* const in = scratch.data();
    Complex* const out = in + (scratch.size() / 2);
    if (length_ == 1) return in;
    if (padded_ == 0) {
      Run(in, out);
      return out;
    }
    for (size_t i = 0; i < padded_; ++i) in[i] = i < length_ ? in[i] * chirp_[i] : 0;
    Run(in, out);
    for (size_t i = 0; i < padded_; ++i) in[i] = std::conj(out[i] * filter_spectrum_[i]);
    Run(in, out);  // Between conjugations, this is the inverse.
    for (size_t i = 0; i < length_; ++i) out[i] = std::conj(out[i]) * chirp_[i];
    return out;
  }

 private:
  void Run(const Complex* in, Complex* out) const {
    fft_.fwd(out, in, static_cast<Eigen::Index>(std::max(length_, padded_)));
  }

  size_t length_;
  size_t padded_;                   // Zero unless there is a convolution.
  mutable Eigen::FFT<double> fft_;  // Only read once it has planned.
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_spectrum_;
};

RealFourier::RealFourier(int64_t length)
    : length_(length),
      complex_(std::make_unique<ComplexFourier>(length % 2 == 0 ? length / 2 : length)) {
  for (int64_t k = 0; length % 2 == 0 && k <= length / 2; ++k) twiddles_.push_back(Turn(k, length));
}

RealFourier::~RealFourier() = default;

double RealFourier::nanoseconds_each() const {
  return 5 * static_cast<double>(complex_->scratch_size());
}

std::span<Complex> RealFourier::PrepareScratch(Workspace& work) const {
  work.scratch.resize(complex_->scratch_size());
  return work.scratch;
}

// An even length is transformed as complex numbers made of two samples each. The spectra of the
// even and the odd samples are then the symmetric and the antisymmetric part of the result.
void RealFourier::Forward(Workspace& work) const {
  const std::span<Complex> in = PrepareScratch(work);
  if (twiddles_.empty()) {
    std::ranges::copy(work.signal, in.begin());
    std::copy_n(complex_->Transform(in), work.spectrum.size(), work.spectrum.begin());
    work.spectrum[0].imag(0);
    return;
  }
  const size_t half = complex_->length();
  for (size_t i = 0; i < half; ++i) in[i] = {work.signal[2 * i], work.signal[(2 * i) + 1]};
  const Complex* const out = complex_->Transform(in);
  work.spectrum[0] = out[0].real() + out[0].imag();
  work.spectrum[half] = out[0].real() - out[0].imag();
  for (size_t k = 1; k < half; ++k) {
    const Complex mirror = std::conj(out[half - k]);
    work.spectrum[k] = 0.5 * (out[k] + mirror - (kI * twiddles_[k] * (out[k] - mirror)));
  }
}

// The inverse of a transform is the transform between two conjugations, divided by the length.
void RealFourier::Inverse(Workspace& work) const {
  const std::span<Complex> in = PrepareScratch(work);
  std::vector<Complex>& spectrum = work.spectrum;
  const size_t count = complex_->length();
  const double scale = 1 / static_cast<double>(length_);
  spectrum[0].imag(0);
  if (twiddles_.empty()) {
    for (size_t k = 0; k < count; ++k) {
      in[k] = k < spectrum.size() ? std::conj(spectrum[k]) : spectrum[count - k];
    }
    const Complex* const out = complex_->Transform(in);
    for (size_t i = 0; i < count; ++i) work.signal[i] = out[i].real() * scale;
    return;
  }
  spectrum[count].imag(0);
  for (size_t k = 0; k < count; ++k) {
    const Complex bin = std::conj(spectrum[k]);
    in[k] = bin + spectrum[count - k] - (kI * twiddles_[k] * (bin - spectrum[count - k]));
  }
  const Complex* const out = complex_->Transform(in);
  for (size_t i = 0; i < count; ++i) {
    work.signal[2 * i] = out[i].real() * scale;
    work.signal[(2 * i) + 1] = -out[i].imag() * scale;
  }
}

}  // namespace millstream::ops
