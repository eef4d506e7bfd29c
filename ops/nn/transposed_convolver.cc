// Each pixel of the gradient, times the filter, is a patch of the result, and patches overlap. With
// strides of 1 their sum is an ordinary convolution, with the filter flipped.
#include "millstream/ops/nn/transposed_convolver.h"

#include "millstream/ops/array/layout.h"
#include "millstream/ops/math/elementwise.h"

namespace millstream::ops {
namespace {

// A convolution fills its vectors with channels, and a product for patches with all the taps too.
constexpr int64_t kLeastFlippedChannels = 8;

constexpr double kNanosecondsPerMultiplication = 0.02;
constexpr double kNanosecondsPerAddition = 0.15;

// The axis of the convolution that goes the other way, if there is a good one.
std::optional<WindowAxis> Flipped(WindowAxis axis) {
  const int64_t most_padding = axis.Reach(1) - 1;
  const int64_t after = axis.Reach(axis.output) - axis.padding - axis.input;
  if (axis.stride != 1 || std::max(axis.padding, after) > most_padding) return std::nullopt;
  if (most_padding > 2 * axis.input) return std::nullopt;  // It would read mostly padding.
  std::swap(axis.input, axis.output);
  axis.padding = most_padding - axis.padding;
  return axis;
}

}  // namespace

TransposedConvolver::TransposedConvolver(Device& device, DType dtype, bool filter_is_constant)
    : device_(device),
      add_(Elementwise::Find("Add", dtype)->loop()),
      multiply_(device, dtype, filter_is_constant),
      convolve_(device, dtype, filter_is_constant) {}

absl::StatusOr<Tensor> TransposedConvolver::operator()(const Window& window, const Tensor& gradient,
                                                       const Tensor& given_filter) const {
  const Shape shape{window.batch, window.height.input, window.width.input, window.channels};
  if (shape.size() == 0 || gradient.size() == 0) return Tensor::Zeros(gradient.dtype(), shape);
  const Tensor filter = multiply_.weights().Converted(given_filter, gradient.dtype());
  const std::optional<WindowAxis> height = Flipped(window.height);
  const std::optional<WindowAxis> width = Flipped(window.width);
  if (height && width && filter.dim(2) == window.channels &&
      window.channels >= kLeastFlippedChannels) {
    return RunFlipped({window.batch, *height, *width, filter.dim(3)}, gradient, filter);
  }
  Tensor result(gradient.dtype(), shape);
  MILLSTREAM_RETURN_IF_ERROR(RunAsPatches(window, gradient, filter, result));
  return result;
}

absl::StatusOr<Tensor> TransposedConvolver::RunFlipped(const Window& window, const Tensor& gradient,
                                                       const Tensor& filter) const {
  const int64_t tap_size = filter.dim(2) * filter.dim(3);
  const Tensor flipped = multiply_.weights().Packed(filter, {WeightCache::Layout::kFlipped}, [&] {
    return Walk()
        .Skip(filter.size() - tap_size)
        .Loop(filter.size() / tap_size, -tap_size)
        .Loop(filter.dim(3), 1)
        .Loop(filter.dim(2), filter.dim(3))
        .Read(device_, filter, {filter.dim(0), filter.dim(1), filter.dim(3), filter.dim(2)});
  });
  return convolve_(window, gradient, flipped, {});
}

absl::Status TransposedConvolver::RunAsPatches(const Window& window, const Tensor& gradient,
                                               const Tensor& filter, Tensor& result) const {
  constexpr ProductAttrs kProduct{.batching = ProductAttrs::Batching::kEqual, .transpose_b = true};
  const int64_t groups = window.channels / filter.dim(2);
  const int64_t outputs = filter.dim(3) / groups;
  const auto by_group = [&](const Tensor& tensor, int64_t first_row, int64_t rows) {
    return Walk()
        .Skip(first_row * filter.dim(3))
        .Loop(groups, outputs)
        .Loop(rows, filter.dim(3))
        .Loop(outputs, 1)
        .Read(device_, tensor, {groups, rows, outputs});
  };
  const Tensor weights = by_group(filter, 0, filter.size() / filter.dim(3));
  const int64_t pixels = window.height.output * window.width.output;
  MILLSTREAM_RETURN_IF_ERROR(kProduct.Check({groups, pixels, outputs}, weights.shape()).status());

  const int64_t rows = window.height.input;
  const int64_t row_bytes = window.width.input * window.channels * SizeOf(result.dtype());
  std::byte* const out = result.mutable_data();
  const auto spread = [&](int64_t image) {
    const Tensor patches =
        *multiply_(kProduct, by_group(gradient, image * pixels, pixels), weights);
    const double additions = static_cast<double>(patches.size()) / static_cast<double>(rows);
    device_.pool().ParallelFor(
        rows, kNanosecondsPerAddition * additions, [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            SumPatches(window, patches, row, out + (((image * rows) + row) * row_bytes));
          }
        });
  };
  const double multiplications = static_cast<double>(pixels) * static_cast<double>(filter.size());
  device_.pool().ParallelFor(window.batch, kNanosecondsPerMultiplication * multiplications,
                             [&](int64_t begin, int64_t end) {
                               for (int64_t image = begin; image < end; ++image) spread(image);
                             });
  return absl::OkStatus();
}

// Writes one row of an image. `patches` are [group, pixel, tap down, tap across, group's channel].
void TransposedConvolver::SumPatches(const Window& window, const Tensor& patches, int64_t row,
                                     std::byte* out) const {
  const WindowAxis& height = window.height;
  const WindowAxis& width = window.width;
  const int64_t groups = patches.dim(0);
  const int64_t bytes = SizeOf(patches.dtype());
  const int64_t group_channels = window.channels / groups;
  const int64_t longest_run = groups == 1 && width.dilation == 1 ? width.taps : 1;  // Of taps.
  const auto add_line = [&](int64_t first, int64_t group, int64_t column) {
    for (int64_t tap = 0; tap < width.taps; tap += longest_run) {
      const int64_t start = width.Start(column) + (tap * width.dilation);
      const int64_t left = std::max<int64_t>(start, 0);
      const int64_t right = std::min(start + longest_run, width.input);
      if (left >= right) continue;
      std::byte* to = out + (((left * groups) + group) * group_channels * bytes);
      add_({to}, {patches.data() + ((first + ((tap + left - start) * group_channels)) * bytes)}, to,
           (right - left) * group_channels);
    }
  };

  std::memset(out, 0, width.input * window.channels * bytes);
  for (int64_t tap = 0; tap < height.taps; ++tap) {
    const int64_t offset = row + height.padding - (tap * height.dilation);
    if (offset < 0 || offset % height.stride != 0 || offset / height.stride >= height.output)
      continue;
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t first_pixel =
          ((group * height.output) + (offset / height.stride)) * width.output;
      for (int64_t column = 0; column < width.output; ++column) {
        add_line(((first_pixel + column) * patches.dim(2)) + (tap * width.taps * group_channels),
                 group, column);
      }
    }
  }
}

}  // namespace millstream::ops
