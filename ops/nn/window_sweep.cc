#include "millstream/ops/nn/window_sweep.h"

#include <limits>
#include <utility>

#include "millstream/ops/nn/blocks.h"
#include "millstream/ops/nn/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "millstream/ops/nn/window_sweep.cc"
#include <hwy/foreach_target.h>

#include "millstream/ops/nn/partial_vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millstream::ops::HWY_NAMESPACE {
namespace {

// The taps of one output that lie in the input.
struct Taps {
  Taps(const WindowAxis& axis, int64_t index) : end(axis.taps) {
    const int64_t start = axis.Start(index);
    if (start < 0) first = DivideUp(-start, axis.dilation);
    if (start + axis.Reach(1) > axis.input) {
      end = DivideUp(std::max<int64_t>(axis.input - start, 0), axis.dilation);
    }
  }

  int64_t first = 0;
  int64_t end;
};

// Neighbouring outputs of one row that have the same taps.
template <typename T>
struct Outputs {
  const Window& window;
  const T* image;
  const T* filter;
  int64_t row;
  int64_t column;
  Taps down;
  Taps across;
  T* out;
};

template <SweepKind kKind, typename V>
HWY_INLINE V Take(V result, V value, V weight) {
  if constexpr (kKind == SweepKind::kMax) {
    return Larger(value, result);
  } else if constexpr (kKind == SweepKind::kMean) {
    return hn::Add(result, value);
  } else {
    return hn::MulAdd(value, weight, result);
  }
}

// A vector that holds some of the channels of one pixel.
template <typename T>
struct OnePixel : PartialVector<T> {
  HWY_INLINE explicit OnePixel(int64_t channels) : PartialVector<T>(channels) {}
  static constexpr int64_t pixels() { return 1; }
  HWY_INLINE auto LoadWeights(const T* from) const { return this->Load(from); }
};

// A vector that holds all the channels of several pixels. It is loaded from the input as it lies,
// and the lanes of pixels that the stride steps over are dropped when it is stored.
class SeveralPixels {
 public:
  using Part = PartialVector<float>;

  static int64_t CountFor(const Window& window) {
    return 1 + ((Part::kLanes - window.channels) / (window.width.stride * window.channels));
  }

  // Requires: CountFor(window) > 1.
  HWY_INLINE explicit SeveralPixels(const Window& window)
      : pixels_(CountFor(window)),
        in_((((pixels_ - 1) * window.width.stride) + 1) * window.channels),
        weights_(window.channels),
        out_(pixels_ * window.channels),
        repeat_(Picking(window.channels, 0, Part::kLanes)),
        keep_(Picking(window.channels, window.width.stride, pixels_ * window.channels)) {}

  int64_t pixels() const { return pixels_; }
  HWY_INLINE Part::Vector Load(const float* from) const { return in_.Load(from); }
  HWY_INLINE Part::Vector LoadWeights(const float* from) const {
    return hn::TableLookupLanes(weights_.Load(from), repeat_);
  }
  HWY_INLINE void Store(Part::Vector vector, float* to) const {
    out_.Store(hn::TableLookupLanes(vector, keep_), to);
  }

 private:
  using Indices = decltype(hn::SetTableIndices(Part::Tag(), std::declval<const int32_t*>()));

  // Fills the first `lanes` lanes with every `stride`th pixel.
  static HWY_INLINE Indices Picking(int64_t channels, int64_t stride, int64_t lanes) {
    std::array<int32_t, Part::kLanes> indices{};
    for (int64_t i = 0; i < lanes; ++i) {
      indices[i] =
          static_cast<int32_t>(i < channels ? i : indices[i - channels] + (stride * channels));
    }
    return hn::SetTableIndices(Part::Tag(), indices.data());
  }

  int64_t pixels_;
  Part in_;
  Part weights_;
  Part out_;
  Indices repeat_;
  Indices keep_;
};

// Several results at once hide each other's latency, and pixels share each load of the filter.
template <SweepKind kKind, int kPixels, int kVectors, typename T, typename Holder>
HWY_INLINE void SweepTile(const Outputs<T>& tile, int64_t channel, const Holder& part) {
  using Part = PartialVector<T>;
  constexpr int kResults = kPixels * kVectors;
  const typename Part::Tag tag;
  const auto& [window, image, filter, row, column, down, across, out] = tile;
  const int64_t channels = window.channels;
  const int64_t pixel_stride = part.pixels() * window.width.stride * channels;
  const int64_t left = window.width.Start(column) + (across.first * window.width.dilation);

  std::array<typename Part::Vector, kResults> results;
#pragma GCC unroll 16
  for (int i = 0; i < kResults; ++i) {
    results[i] = hn::Set(tag, kKind == SweepKind::kMax ? std::numeric_limits<T>::lowest() : T{0});
  }
  for (int64_t y = down.first; y < down.end; ++y) {
    const int64_t line = window.height.Start(row) + (y * window.height.dilation);
    int64_t at = (((line * window.width.input) + left) * channels) + channel;
    int64_t tap = (((y * window.width.taps) + across.first) * channels) + channel;
    for (int64_t x = across.first; x < across.end;
         ++x, at += window.width.dilation * channels, tap += channels) {
#pragma GCC unroll 16
      for (int i = 0; i < kResults; ++i) {
        const int64_t lane = i / kPixels * Part::kLanes;
        const auto value = part.Load(image + at + (i % kPixels * pixel_stride) + lane);
        results[i] = Take<kKind>(
            results[i], value,
            kKind == SweepKind::kWeightedSum ? part.LoadWeights(filter + tap + lane) : value);
      }
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kResults; ++i) {
    if constexpr (kKind == SweepKind::kMean) {
      const int64_t count = (down.end - down.first) * (across.end - across.first);
      results[i] = hn::Div(results[i], hn::Set(tag, static_cast<T>(count)));
    }
    part.Store(results[i], out + ((column + (i % kPixels * part.pixels())) * channels) + channel +
                               (i / kPixels * Part::kLanes));
  }
}

template <SweepKind kKind, int kPixels, typename T>
HWY_INLINE void SweepPixels(const Outputs<T>& outputs, int64_t channel, int64_t end) {
  using Part = OnePixel<T>;
  if constexpr (std::same_as<T, float>) {
    constexpr int kVectors = kPixels == 1 ? 4 : 2;
    for (; channel + (kVectors * Part::kLanes) <= end; channel += kVectors * Part::kLanes) {
      SweepTile<kKind, kPixels, kVectors>(outputs, channel, Part(Part::kLanes));
    }
  }
  for (; channel < end; channel += Part::kLanes) {
    SweepTile<kKind, kPixels, 1>(outputs, channel, Part(end - channel));
  }
}

constexpr int kTogether = 4;

// Sweeps from `outputs.column` up to the first window that the right edge cuts short, if that fills
// a vector. Returns the column that comes next. Requires: the first window is whole.
template <SweepKind kKind>
HWY_NOINLINE int64_t SweepNarrowPixels(Outputs<float> outputs) {
  const WindowAxis& width = outputs.window.width;
  const int64_t end =
      std::min(width.output, 1 + ((width.input + width.padding - width.Reach(1)) / width.stride));
  const int64_t pixels = SeveralPixels::CountFor(outputs.window);
  if (end - outputs.column < pixels) return outputs.column;
  const SeveralPixels part(outputs.window);
  for (; outputs.column + (kTogether * pixels) <= end; outputs.column += kTogether * pixels) {
    SweepTile<kKind, kTogether, 1>(outputs, 0, part);
  }
  for (; outputs.column < end; outputs.column += pixels) {
    outputs.column = std::min(outputs.column, end - pixels);  // The last vector may overlap.
    SweepTile<kKind, 1, 1>(outputs, 0, part);
  }
  return end;
}

template <SweepKind kKind, typename T>
void SweepRow(const Window& shared, const void* image_elements, const void* filter_elements,
              int64_t row, void* out_elements) {
  constexpr int64_t kStripChannels = 128;
  const Window window = shared;  // Stores to the output cannot alias a copy.
  const T* image = static_cast<const T*>(image_elements);
  const T* filter = static_cast<const T*>(filter_elements);
  T* out = static_cast<T*>(out_elements);
  const WindowAxis& width = window.width;
  const Taps down(window.height, row);
  [[maybe_unused]] bool narrow = SeveralPixels::CountFor(window) > 1;  // And not yet swept so.
  // A strip of channels at a time, so that overlapping windows find their input in the cache.
  const int64_t strip = window.channels < 2 * kStripChannels ? window.channels : kStripChannels;
  for (int64_t first = 0; first < window.channels; first += strip) {
    const int64_t end = std::min(first + strip, window.channels);
    for (int64_t column = 0; column < width.output;) {
      const Outputs<T> outputs{window, image, filter, row, column, down, {width, column}, out};
      const int64_t start = width.Start(column);
      if (column + kTogether <= width.output && start >= 0 &&
          start + width.Reach(kTogether) <= width.input) {
        if constexpr (std::same_as<T, float>) {
          if (std::exchange(narrow, false)) {
            column = SweepNarrowPixels<kKind>(
                {shared, image, filter, row, column, down, outputs.across, out});
            continue;
          }
        }
        SweepPixels<kKind, kTogether>(outputs, first, end);
        column += kTogether;
      } else {
        SweepPixels<kKind, 1>(outputs, first, end);
        ++column;
      }
    }
  }
}

template <typename T>
RowSweep RowSweepOf(SweepKind kind) {
  if (kind == SweepKind::kMax) return SweepRow<SweepKind::kMax, T>;
  if constexpr (std::floating_point<T>) {
    return kind == SweepKind::kMean ? SweepRow<SweepKind::kMean, T>
                                    : SweepRow<SweepKind::kWeightedSum, T>;
  }
  return nullptr;
}

RowSweep ChooseRowSweep(SweepKind kind, DType dtype) {
  switch (dtype) {
    case DType::kFloat:
      return RowSweepOf<float>(kind);
    case DType::kDouble:
      return RowSweepOf<double>(kind);
    case DType::kInt32:
      return RowSweepOf<int32_t>(kind);
    case DType::kInt64:
      return RowSweepOf<int64_t>(kind);
    default:
      return nullptr;
  }
}

}  // namespace
}  // namespace millstream::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millstream::ops {

HWY_EXPORT(ChooseRowSweep);

RowSweep FindRowSweep(SweepKind kind, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ChooseRowSweep)(kind, dtype);
}

void SweepImages(TaskRunner& pool, RowSweep sweep, const Window& window, const Tensor& images,
                 const void* filter, Tensor& out, absl::FunctionRef<void(void*)> finish) {
  constexpr double kNanosecondsPerTap = 0.5;  // For up to kChannelsPerTap channels.
  constexpr int64_t kChannelsPerTap = 16;
  if (out.size() == 0) return;
  const int64_t bytes = SizeOf(images.dtype());
  const int64_t image_bytes = window.height.input * window.width.input * window.channels * bytes;
  const int64_t row_bytes = window.width.output * window.channels * bytes;
  const double taps_per_row =
      static_cast<double>(window.height.taps * window.width.taps) *
      static_cast<double>(window.width.output * DivideUp(window.channels, kChannelsPerTap));
  pool.ParallelFor(window.batch * window.height.output, taps_per_row * kNanosecondsPerTap,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t i = begin; i < end; ++i) {
                       std::byte* row = out.mutable_data() + (i * row_bytes);
                       sweep(window, images.data() + (i / window.height.output * image_bytes),
                             filter, i % window.height.output, row);
                       finish(row);
                     }
                   });
}

}  // namespace millstream::ops
#endif
