// Fourier transforms, and the audio features built on them.
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "millstream/core/lock.h"
#include "millstream/ops/array/bits.h"
#include "millstream/ops/array/layout.h"
#include "millstream/ops/families.h"
#include "millstream/ops/media/fourier.h"

namespace millstream::ops {
namespace {

constexpr int64_t kMaxWindow = int64_t{1} << 30;
constexpr int64_t kMaxMelBands = 4096;

// A node's transform, kept from step to step while the length stays the same. Thread-safe.
class FourierCache {
 public:
  static absl::StatusOr<FourierCache> FromNode(const KernelSetup& /*setup*/) {
    return FourierCache();
  }

  // Calls `body(fourier, work, first, count)` on groups that cover [0, signals). Each fits in the
  // columns of `work`.
  void ForEachGroup(
      Device& device, DType dtype, int64_t length, int64_t signals,
      absl::FunctionRef<void(const RealFourier&, Tensor&, int64_t, int64_t)> body) const {
    const std::shared_ptr<const RealFourier> fourier = Get(dtype, length);
    const int64_t columns = fourier->ColumnsFor(signals);
    const auto transform = [&](int64_t begin, int64_t end) {
      Tensor work = fourier->NewWorkspace(columns);
      for (int64_t first = begin * columns; first < end * columns; first += columns) {
        body(*fourier, work, first, std::min(columns, signals - first));
      }
    };
    device.pool().ParallelFor((signals + columns - 1) / columns, fourier->nanoseconds_per_matrix(),
                              transform);
  }

 private:
  struct State {
    Lock lock;
    std::shared_ptr<const RealFourier> last ABSL_GUARDED_BY(lock);
  };

  std::shared_ptr<const RealFourier> Get(DType dtype, int64_t length) const {
    State& state = *state_;
    const LockGuard guard(state.lock);
    if (!state.last || state.last->length() != length) {
      state.last = std::make_shared<RealFourier>(dtype, length);
    }
    return state.last;
  }

  std::unique_ptr<State> state_ = std::make_unique<State>();
};

// Transforms the last axis, of which it reads only as much as it needs.
template <bool kForward>
absl::StatusOr<Tensor> Transform(Device& device, const Tensor& input, const Ints& fft_length,
                                 const Attr<DType>& real, const Attr<DType>& complex,
                                 const FourierCache& cache) {
  const bool is_single = *real == DType::kFloat && *complex == DType::kComplex64;
  if (!is_single && (*real != DType::kDouble || *complex != DType::kComplex128)) {
    return InvalidArgument("cannot transform between ", *real, " and ", *complex);
  }
  if (input.rank() == 0 || fft_length.size() != 1 || fft_length[0] < 0) {
    return InvalidArgument("cannot transform ", input, " with fft_length ", fft_length,
                           ": it takes one length, which is not negative, and at least one axis");
  }
  const int64_t length = fft_length[0];
  const int64_t bins = length == 0 ? 0 : (length / 2) + 1;
  Ints extents = ExtentsOf(input.shape());
  const int64_t given = std::exchange(extents.back(), kForward ? bins : length);
  if (given != 0 && given < (kForward ? length : bins)) {
    return InvalidArgument("fft_length ", length, " needs ", kForward ? length : bins,
                           " values on the last axis of ", input, "; pad it with zeros");
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(extents));
  const DType dtype = kForward ? *complex : *real;
  if (input.size() == 0 || length == 0) return Tensor::Zeros(dtype, shape);

  // From here on, a complex number is two real ones.
  const int64_t signals = input.size() / given;
  const int64_t stride = kForward ? given : 2 * given;
  const int64_t read = kForward ? length : 2 * bins;
  const int64_t written = kForward ? 2 * bins : length;
  const Tensor from = Reinterpreted(input, *real, {signals, stride});
  Tensor to(*real, {signals, written});
  cache.ForEachGroup(device, *real, length, signals,
                     [&](const RealFourier& fourier, Tensor& work, int64_t first, int64_t count) {
                       const int64_t columns = work.dim(1);
                       device.Copy(StridedCopy::Of({read, count}, {first * stride, {1, stride}},
                                                   {0, {columns, 1}}),
                                   from, work);
                       const int64_t at = kForward ? fourier.Forward(work) : fourier.Inverse(work);
                       device.Copy(StridedCopy::Of({count, written}, {at, {1, columns}},
                                                   {first * written, {written, 1}}),
                                   work, to);
                     });
  return Reinterpreted(to, dtype, shape);
}

// [samples, channels] to [channels, frames, bins]. Each frame gets a periodic Hann window, and is
// padded to a power of two. Doubles keep quiet bins accurate enough to take logarithms of.
absl::StatusOr<Tensor> AudioSpectrogram(Device& device, const Tensor& input,
                                        const Attr<int64_t>& window_size,
                                        const Attr<int64_t>& stride, const Attr<bool>& squared,
                                        const FourierCache& cache) {
  const int64_t size = *window_size;
  if (input.rank() != 2 || size < 2 || size > kMaxWindow || *stride < 1) {
    return InvalidArgument("the input ", input, " must be [samples,channels], window_size ", size,
                           " in [2, ", kMaxWindow, "] and stride ", *stride, " positive");
  }
  const auto length = static_cast<int64_t>(std::bit_ceil<uint64_t>(size));
  const int64_t channels = input.dim(1);
  const int64_t frames = input.dim(0) < size ? 0 : 1 + ((input.dim(0) - size) / *stride);
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape,
                              Shape::From(Ints{channels, frames, (length / 2) + 1}));
  Tensor result(DType::kFloat, shape);
  if (result.size() == 0) return result;
  std::vector<double> window(size);
  for (int64_t i = 0; i < size; ++i)
    window[i] = 0.5 - (0.5 * std::cos(2 * std::numbers::pi * i / size));
  const int64_t bins = shape[2];
  const auto analyse = [&](const RealFourier& fourier, Tensor& work, int64_t first, int64_t count) {
    const int64_t columns = work.dim(1);
    double* const signals = work.mutable_data<double>();
    std::fill(signals + (size * columns), signals + (length * columns), 0);
    for (int64_t column = 0, row = first; column < count; ++column, ++row) {
      const float* const from =
          input.data<float>() + (row % frames * *stride * channels) + (row / frames);
      for (int64_t i = 0; i < size; ++i) {
        signals[(i * columns) + column] = from[i * channels] * window[i];
      }
    }
    const double* const spectra = signals + fourier.Forward(work);
    float* to = result.mutable_data<float>() + (first * bins);
    for (int64_t column = 0; column < count; ++column) {
      const double* bin = spectra + column;
      for (int64_t i = 0; i < bins; ++i, bin += 2 * columns) {
        const auto power = static_cast<float>((bin[0] * bin[0]) + (bin[columns] * bin[columns]));
        *to++ = *squared ? power : std::sqrt(power);
      }
    }
  };
  cache.ForEachGroup(device, DType::kDouble, length, channels * frames, analyse);
  return result;
}

// Turns a power spectrum into mel-frequency cepstral coefficients: triangular bands, evenly spaced
// in mels, then a logarithm and a cosine transform.
class MelCepstrum {
 public:
  static absl::StatusOr<MelCepstrum> FromNode(const KernelSetup& setup) {
    const Attrs& attrs = setup.attrs;
    MelCepstrum mel;
    MILLSTREAM_ASSIGN_OR_RETURN(mel.low_hertz_, attrs.Get<float>("lower_frequency_limit"));
    MILLSTREAM_ASSIGN_OR_RETURN(mel.high_hertz_, attrs.Get<float>("upper_frequency_limit"));
    MILLSTREAM_ASSIGN_OR_RETURN(mel.bands_, attrs.Get<int64_t>("filterbank_channel_count"));
    MILLSTREAM_ASSIGN_OR_RETURN(mel.coefficients_, attrs.Get<int64_t>("dct_coefficient_count"));
    const bool limits_rise = mel.low_hertz_ >= 0 && mel.low_hertz_ < mel.high_hertz_;
    if (!limits_rise) {
      return InvalidArgument("the frequency limits ", mel.low_hertz_, " and ", mel.high_hertz_,
                             " must rise from zero or above");
    }
    if (mel.coefficients_ < 1 || mel.coefficients_ > mel.bands_ || mel.bands_ > kMaxMelBands) {
      return InvalidArgument("dct_coefficient_count ", mel.coefficients_, " must be from 1 to ",
                             "filterbank_channel_count ", mel.bands_, ", and that at most ",
                             kMaxMelBands);
    }
    const auto bands = static_cast<double>(mel.bands_);
    for (int i = 0; i < mel.coefficients_; ++i) {
      for (int band = 0; band < mel.bands_; ++band) {
        mel.cosines_.push_back(std::sqrt(2 / bands) *
                               std::cos(std::numbers::pi * i * (band + 0.5) / bands));
      }
    }
    return mel;
  }

  absl::StatusOr<Tensor> Of(TaskRunner& pool, const Tensor& spectrogram,
                            int64_t sample_rate) const {
    if (spectrogram.rank() != 3 || spectrogram.dim(2) < 2 || sample_rate <= 0) {
      return InvalidArgument("the spectrogram ", spectrogram,
                             " must be [channels,frames,bins] with ",
                             "2 bins or more, and sample_rate ", sample_rate, " positive");
    }
    const int64_t bins = spectrogram.dim(2);
    const double bin_hertz = 0.5 * static_cast<double>(sample_rate) / static_cast<double>(bins - 1);
    if (high_hertz_ / bin_hertz >= static_cast<double>(bins)) {
      return InvalidArgument("upper_frequency_limit ", high_hertz_,
                             " is more than half of sample_rate ", sample_rate);
    }
    MILLSTREAM_ASSIGN_OR_RETURN(
        const Shape shape,
        Shape::From(Ints{spectrogram.dim(0), spectrogram.dim(1), coefficients_}));
    Tensor result(DType::kFloat, shape);
    if (result.size() == 0) return result;
    const std::vector<Share> shares = ShareOutBins(bin_hertz);
    const auto each = static_cast<double>((12 * shares.size()) + cosines_.size()) / 4;
    pool.ParallelFor(shape[0] * shape[1], each, [&](int64_t begin, int64_t end) {
      std::vector<double> energies(bands_ + 2);
      for (int64_t frame = begin; frame < end; ++frame) {
        Analyse(spectrogram.data<float>() + (frame * bins), shares, energies,
                result.mutable_data<float>() + (frame * coefficients_));
      }
    });
    return result;
  }

 private:
  // A bin lies between two points of the mel grid. The bands are centred on all but its two ends.
  struct Share {
    int64_t bin;
    int64_t point_below;
    double fraction_above;
  };

  static double Mels(double hertz) { return 1127 * std::log1p(hertz / 700); }

  std::vector<Share> ShareOutBins(double bin_hertz) const {
    const double low = Mels(low_hertz_);
    const double spacing = (Mels(high_hertz_) - low) / static_cast<double>(bands_ + 1);
    std::vector<Share> shares;
    const auto last = static_cast<int64_t>(high_hertz_ / bin_hertz);
    for (auto bin = static_cast<int64_t>(1.5 + (low_hertz_ / bin_hertz)); bin <= last; ++bin) {
      const double point = (Mels(static_cast<double>(bin) * bin_hertz) - low) / spacing;
      const int64_t below = std::clamp<int64_t>(static_cast<int64_t>(point), 0, bands_);
      shares.push_back({bin, below, point - static_cast<double>(below)});
    }
    return shares;
  }

  void Analyse(const float* powers, std::span<const Share> shares, std::span<double> energies,
               float* out) const {
    constexpr double kSilence = 1e-12;
    std::ranges::fill(energies, 0);
    for (const Share& share : shares) {
      const double magnitude = std::sqrt(double{powers[share.bin]});
      energies[share.point_below] += magnitude * (1 - share.fraction_above);
      energies[share.point_below + 1] += magnitude * share.fraction_above;
    }
    const std::span<double> bands = energies.subspan(1, bands_);
    for (double& energy : bands) energy = std::log(std::max(energy, kSilence));
    for (int64_t i = 0; i < coefficients_; ++i) {
      out[i] = static_cast<float>(
          std::transform_reduce(bands.begin(), bands.end(), &cosines_[i * bands_], 0.0));
    }
  }

  double low_hertz_ = 0;
  double high_hertz_ = 0;
  int64_t bands_ = 0;
  int64_t coefficients_ = 0;
  std::vector<double> cosines_;  // [coefficients, bands]
};

absl::StatusOr<Tensor> Mfcc(Device& device, const Tensor& spectrogram, int64_t sample_rate,
                            const MelCepstrum& cepstrum) {
  return cepstrum.Of(device.pool(), spectrogram, sample_rate);
}

}  // namespace

void RegisterSignalOps(OpRegistry& ops) {
  constexpr std::string_view kRest = "fft_length: int32, Treal=float32, Tcomplex=complex64)";
  ops.Define(kPure, Text("RFFT(input: Treal, ", kRest, " -> output: Tcomplex"))
      .Cpu(Transform<true>);
  ops.Define(kPure, Text("IRFFT(input: Tcomplex, ", kRest, " -> output: Treal"))
      .Cpu(Transform<false>);
  ops.Define(kPure,
             "AudioSpectrogram(input: float32, window_size, stride, magnitude_squared=false) "
             "-> spectrogram: float32")
      .Cpu(AudioSpectrogram);
  ops.Define(kPure,
             "Mfcc(spectrogram: float32, sample_rate: int32, upper_frequency_limit=4000.0, "
             "lower_frequency_limit=20.0, filterbank_channel_count=40, dct_coefficient_count=13) "
             "-> output: float32")
      .Cpu(Mfcc);
}

}  // namespace millstream::ops
