// The 4 by 4 inputs of a square, and the filter, are each transformed into 16 points. At each point
// the sum over channels is a matrix product, with a row for each square. A third transform takes
// the 16 sums to the 4 outputs. Each transform is one step applied down, and then across.
#include "millstream/ops/nn/winograd.h"

#include <atomic>

#include "millstream/ops/nn/scratch.h"
#include "millstream/ops/nn/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "millstream/ops/nn/winograd.cc"
#include <hwy/foreach_target.h>

#include "millstream/ops/nn/epilogue-inl.h"

#ifndef MILLSTREAM_WINOGRAD_JOB
#define MILLSTREAM_WINOGRAD_JOB
namespace millstream::ops {

constexpr int64_t kPoints = 16;

struct Winograd::Job {
  // How a block of transformed squares lies in memory: [square, point, channel].
  struct Layout {
    Layout(int64_t channels, int64_t lanes)
        : point_stride(DivideUp(channels, lanes) * lanes),
          square_stride((kPoints * point_stride) + lanes) {}

    int64_t point_stride;
    int64_t square_stride;  // Not a power of two, so that squares fall in different cache sets.
  };

  // Squares are numbered along each row of each image.
  struct Square {
    Square(const Job& job, int64_t index)
        : image(index / job.across / job.down),
          row(index / job.across % job.down),
          column(index % job.across) {}

    void Advance(const Job& job) {
      if (++column < job.across) return;
      column = 0;
      if (++row < job.down) return;
      row = 0;
      ++image;
    }

    int64_t image;
    int64_t row;
    int64_t column;
  };

  Window window;
  int64_t out_channels;
  bool pools;
  int64_t down;  // Squares in an image.
  int64_t across;
  Layout inputs;
  Layout sums;
  const float* images;
  Epilogue epilogue;
  float* out;
};

}  // namespace millstream::ops
#endif

HWY_BEFORE_NAMESPACE();
namespace millstream::ops::HWY_NAMESPACE {
namespace {

using Part = PartialVector<float>;
using Vector = Part::Vector;
using Job = Winograd::Job;
template <size_t kSize>
using Line = std::array<Vector, kSize>;

HWY_INLINE Line<4> FilterStep(Vector a, Vector b, Vector c) {
  const Vector half = hn::Set(Part::Tag(), 0.5F);
  const Vector ends = hn::Add(a, c);
  return {a, hn::Mul(hn::Add(ends, b), half), hn::Mul(hn::Sub(ends, b), half), c};
}

HWY_INLINE Line<4> InputStep(Vector a, Vector b, Vector c, Vector d) {
  return {hn::Sub(a, c), hn::Add(b, c), hn::Sub(c, b), hn::Sub(b, d)};
}

HWY_INLINE Line<2> OutputStep(Vector a, Vector b, Vector c, Vector d) {
  return {hn::Add(hn::Add(a, b), c), hn::Sub(hn::Sub(b, c), d)};
}

// Stores whole vectors, as row `y` of the points.
HWY_INLINE void StorePoints(const Line<4>& line, int y, float* to, int64_t point_stride) {
#pragma GCC unroll 4
  for (int x = 0; x < 4; ++x) hn::StoreU(line[x], Part::Tag(), to + (((4 * y) + x) * point_stride));
}

// For one input channel.
void TransformFilter(const float* from, int64_t tap_stride, int64_t columns, float* to,
                     int64_t point_stride) {
  for (int64_t column = 0; column < columns; column += Part::kLanes) {
    const Part part(columns - column);
    std::array<Line<4>, 3> down;
    for (int x = 0; x < 3; ++x) {
      const float* top = from + (x * tap_stride) + column;
      down[x] = FilterStep(part.Load(top), part.Load(top + (3 * tap_stride)),
                           part.Load(top + (6 * tap_stride)));
    }
    for (int y = 0; y < 4; ++y) {
      StorePoints(FilterStep(down[0][y], down[1][y], down[2][y]), y, to + column, point_stride);
    }
  }
}

// Only a square at the edge has inputs in the padding.
template <bool kAtEdge>
HWY_INLINE void TransformInput(const Window& window, const float* image, int64_t top, int64_t left,
                               float* to, int64_t point_stride) {
  const int64_t channels = window.channels;
  const int64_t height = window.height.input;
  const int64_t width = window.width.input;
  for (int64_t channel = 0; channel < channels; channel += Part::kLanes) {
    const Part part(channels - channel);
    std::array<Line<4>, 4> down;
#pragma GCC unroll 4
    for (int x = 0; x < 4; ++x) {
      Line<4> inputs;
#pragma GCC unroll 4
      for (int y = 0; y < 4; ++y) {
        const bool inside =
            !kAtEdge || (top + y >= 0 && top + y < height && left + x >= 0 && left + x < width);
        const int64_t pixel = ((top + y) * width) + left + x;
        inputs[y] =
            inside ? part.Load(image + (pixel * channels) + channel) : hn::Zero(Part::Tag());
      }
      down[x] = InputStep(inputs[0], inputs[1], inputs[2], inputs[3]);
    }
#pragma GCC unroll 4
    for (int y = 0; y < 4; ++y) {
      StorePoints(InputStep(down[0][y], down[1][y], down[2][y], down[3][y]), y, to + channel,
                  point_stride);
    }
  }
}

void TransformInputs(const Job& shared, int64_t first_square, int64_t squares, float* to) {
  const Job job = shared;  // Stores cannot alias a copy.
  const Window& window = job.window;
  const int64_t image_size = window.height.input * window.width.input * window.channels;
  Job::Square square(job, first_square);
  for (int64_t i = 0; i < squares; ++i, square.Advance(job), to += job.inputs.square_stride) {
    const float* image = job.images + (square.image * image_size);
    const int64_t top = window.height.Start(2 * square.row);
    const int64_t left = window.width.Start(2 * square.column);
    top >= 0 && top + 4 <= window.height.input&& left >= 0 && left + 4 <= window.width.input
        ? TransformInput<false>(window, image, top, left, to, job.inputs.point_stride)
        : TransformInput<true>(window, image, top, left, to, job.inputs.point_stride);
  }
}

// The four outputs of a square, row by row.
HWY_INLINE Line<4> OutputsOf(const Part& part, const float* sums, int64_t point_stride) {
  std::array<Line<2>, 4> down;
#pragma GCC unroll 4
  for (int x = 0; x < 4; ++x) {
    const float* top = sums + (x * point_stride);
    down[x] = OutputStep(part.Load(top), part.Load(top + (4 * point_stride)),
                         part.Load(top + (8 * point_stride)), part.Load(top + (12 * point_stride)));
  }
  const Line<2> upper = OutputStep(down[0][0], down[1][0], down[2][0], down[3][0]);
  const Line<2> lower = OutputStep(down[0][1], down[1][1], down[2][1], down[3][1]);
  return {upper[0], upper[1], lower[0], lower[1]};
}

bool TransformOutputs(const Job& shared, int64_t first_square, int64_t squares,
                      int64_t first_channel, int64_t end_channel, const float* from) {
  const Job job = shared;
  const Part::Tag tag;
  const int64_t channels = job.out_channels;
  const int64_t height = job.window.height.output;
  const int64_t width = job.window.width.output;
  Vector zeros = hn::Zero(tag);  // Zero times each output, which is NaN unless that is finite.
  for (int64_t channel = first_channel; channel < end_channel;
       channel += Part::kLanes, from += Part::kLanes) {
    const Part part(end_channel - channel);
    const VectorEpilogue finish(job.epilogue, part, channel);
    Job::Square square(job, first_square);
    for (int64_t i = 0; i < squares; ++i, square.Advance(job)) {
      const Line<4> outputs =
          OutputsOf(part, from + (i * job.sums.square_stride), job.sums.point_stride);
      const Vector total =
          hn::Add(hn::Add(outputs[0], outputs[1]), hn::Add(outputs[2], outputs[3]));
      zeros = hn::MulAdd(total, hn::Zero(tag), zeros);
      Vector largest = hn::Set(tag, std::numeric_limits<float>::lowest());
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k) {
        const int64_t y = (2 * square.row) + (k / 2);
        const int64_t x = (2 * square.column) + (k % 2);
        if (y >= height || x >= width) continue;
        const int64_t pixel = (((square.image * height) + y) * width) + x;
        if (job.pools) {
          largest = Larger(finish(outputs[k]), largest);
        } else {
          part.Store(finish(outputs[k]), job.out + (pixel * channels) + channel);
        }
      }
      if (job.pools) part.Store(largest, job.out + ((first_square + i) * channels) + channel);
    }
  }
  return hn::AllTrue(tag, hn::Eq(zeros, hn::Zero(tag)));
}

Winograd::Transforms ChooseTransforms() {
  return {TransformFilter, TransformInputs, TransformOutputs};
}

}  // namespace
}  // namespace millstream::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millstream::ops {

HWY_EXPORT(ChooseTransforms);

Winograd::Winograd()
    : kernel_(TileKernel::For(DType::kFloat)),
      transforms_(HWY_DYNAMIC_DISPATCH(ChooseTransforms)()) {}

bool Winograd::Suits(const Window& window) {
  constexpr int64_t kLeastChannels = 8;  // With fewer, the transforms cost more than is saved.
  constexpr int64_t kLeastSide = 4;      // An odd side wastes part of its last squares.
  constexpr int64_t kLeastSquares = 16;  // To repay reading a filter that is 16/9 as large.
  const auto fits = [&](const WindowAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output >= kLeastSide;
  };
  if (!fits(window.height) || !fits(window.width) || window.channels < kLeastChannels) return false;
  const int64_t squares =
      window.batch * DivideUp(window.height.output, 2) * DivideUp(window.width.output, 2);
  return squares >= kLeastSquares;
}

// [panel, point, input channel, column of the panel], with rows of whole vectors.
Tensor Winograd::Transformed(TaskRunner& pool, const Tensor& filter, const Blocks& panels) const {
  constexpr double kNanosecondsPerColumn = 2;
  const int64_t channels = filter.dim(2);
  const int64_t width = DivideUp(panels.length, kernel_.lanes) * kernel_.lanes;
  Tensor points(DType::kFloat, {panels.count, kPoints, channels, width});
  float* to = points.mutable_data<float>();
  pool.ParallelFor(
      panels.count * channels, kNanosecondsPerColumn * static_cast<double>(width),
      [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t panel = i / channels;
          const int64_t first = (i % channels * panels.total) + panels.First(panel);
          transforms_.filter(
              filter.data<float>() + first, channels * panels.total, panels.Length(panel),
              to + (((panel * kPoints * channels) + (i % channels)) * width), channels * width);
        }
      });
  return points;
}

bool Winograd::Run(TaskRunner& pool, const Window& window, const Tensor& images,
                   const Tensor& filter, const Weights& weights, const Epilogue& epilogue,
                   Tensor& out) const {
  constexpr int64_t kWorkPerTransform = 4;  // As multiplications, for each point and channel.
  constexpr size_t kLargeFilterBytes = 512 << 10;
  const int64_t channels = window.channels;
  const bool pools = Pools(epilogue.pooling);
  const Blocks panels(filter.dim(3), kernel_.panel_width);
  const Job job{.window = window,
                .out_channels = filter.dim(3),
                .pools = pools,
                .down = pools ? out.dim(1) : DivideUp(out.dim(1), 2),
                .across = pools ? out.dim(2) : DivideUp(out.dim(2), 2),
                .inputs = {channels, kernel_.lanes},
                .sums = {panels.length, kernel_.lanes},
                .images = images.data<float>(),
                .epilogue = epilogue,
                .out = out.mutable_data<float>()};
  const Tensor points = weights.Packed(filter, {WeightCache::Layout::kWinograd, kernel_.lanes},
                                       [&] { return Transformed(pool, filter, panels); });
  const int64_t width = points.dim(3);

  // A block should stay in the first-level cache, but each one reads the whole filter. So a large
  // filter has longer blocks, and threads share out its panels too.
  const bool is_large = points.bytes() > kLargeFilterBytes;
  const Blocks blocks = Blocks::Even(window.batch * job.down * job.across, is_large ? 56 : 16, 8);
  const Blocks parts(panels.count, is_large ? 1 : panels.count);
  const int64_t work = (parts.length * width * (channels + kWorkPerTransform)) +
                       (kWorkPerTransform * job.inputs.point_stride);
  const double cost =
      static_cast<double>(blocks.length * kPoints * work) * kernel_.nanoseconds_each;
  std::atomic<bool> finite = true;
  pool.ParallelForArithmetic(blocks.count * parts.count, cost, [&](int64_t begin, int64_t end) {
    Scratch scratch(blocks.length * (job.inputs.square_stride + job.sums.square_stride));
    float* const inputs = scratch.data();
    float* const sums = inputs + (blocks.length * job.inputs.square_stride);
    for (int64_t i = begin * parts.length; i < end * parts.length; ++i) {
      const int64_t first = blocks.First(i / panels.count);
      const int64_t squares = blocks.Length(i / panels.count);
      const int64_t panel = i % panels.count;
      if (panel == 0 || i == begin * parts.length) {
        transforms_.inputs(job, first, squares, inputs);
      }
      kernel_.multiply({.rows = squares,
                        .columns = DivideUp(panels.Length(panel), kernel_.lanes) * kernel_.lanes,
                        .a = inputs,
                        .row_stride = job.inputs.square_stride,
                        .run_length = channels,
                        .b = points.data<float>() + (panel * kPoints * channels * width),
                        .b_stride = width,
                        .out = sums,
                        .out_stride = job.sums.square_stride,
                        .batch = {kPoints, job.inputs.point_stride, channels * width, width}});
      const int64_t channel = panels.First(panel);
      if (!transforms_.outputs(job, first, squares, channel, channel + panels.Length(panel),
                               sums)) {
        finite = false;
      }
    }
  });
  return finite;
}

}  // namespace millstream::ops
#endif
