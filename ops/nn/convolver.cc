// An image is convolved in bands of output rows. A band that touches the padding is first copied
// with its zeros, so that the loops that multiply know nothing of edges.
#include "millstream/ops/nn/convolver.h"

#include <algorithm>

#include <absl/container/inlined_vector.h>

#include "millstream/ops/array/layout.h"
#include "millstream/ops/nn/scratch.h"

namespace millstream::ops {
namespace {

constexpr int64_t kLeastBandPixels = 64;
constexpr int64_t kMostBandPixels = 512;
constexpr int64_t kBandWork = 1 << 19;  // Multiplications that dwarf the cost of starting a band.

// Storing and finishing a result costs about as much as this many multiplications.
constexpr int64_t kWorkPerResult = 16;

// With more outputs for each input channel than this, a depthwise filter fills a tile's vectors.
constexpr int64_t kMostSweptMultiplier = 4;

// Gives the input rows of one band after another, padded. For one thread.
class BandReader {
 public:
  BandReader(const Window& window, const Tensor& images) : window_(window), images_(images) {}

  // How many pixels a row of a band has.
  static int64_t Pitch(const WindowAxis& width) {
    return width.padded() ? width.Reach(width.output) : width.input;
  }

  // The result lasts until the next call.
  const std::byte* Read(int64_t image, int64_t first_output_row, int64_t output_rows) {
    const WindowAxis& height = window_.height;
    const WindowAxis& width = window_.width;
    const int64_t pixel_bytes = window_.channels * SizeOf(images_.dtype());
    const int64_t top = height.Start(first_output_row);
    const int64_t rows = height.Reach(output_rows);
    const auto source = [&](int64_t row) {
      return images_.data() + (((image * height.input) + row) * width.input * pixel_bytes);
    };
    if (!width.padded() && top >= 0 && top + rows <= height.input) return source(top);

    const int64_t pitch = Pitch(width);
    if (!copy_.has_value() || copy_.dim(0) < rows) {
      copy_ = Tensor::Zeros(images_.dtype(), {rows, pitch, window_.channels});
    }
    const int64_t left = std::min(width.padding, pitch);
    const int64_t bytes = std::min(width.input, pitch - left) * pixel_bytes;
    for (int64_t row = top; row < top + rows; ++row) {
      std::byte* to = copy_.mutable_data() + ((((row - top) * pitch) + left) * pixel_bytes);
      row >= 0 && row < height.input ? std::memcpy(to, source(row), bytes)
                                     : std::memset(to, 0, bytes);
    }
    return copy_.data();
  }

 private:
  const Window& window_;
  const Tensor& images_;
  Tensor copy_;  // Its left and right margins stay zero.
};

// Where the runs of adjacent elements that make up a window start, from its corner.
struct Runs {
  Runs(const Window& window, int64_t group_channels) : length(group_channels) {
    const int64_t line = BandReader::Pitch(window.width) * window.channels;
    int64_t down = window.height.taps;
    int64_t across = window.width.taps;
    if (window.width.dilation * window.channels == length) length *= std::exchange(across, 1);
    if (across == 1 && window.height.dilation * line == length) length *= std::exchange(down, 1);
    for (int64_t y = 0; y < down; ++y) {
      for (int64_t x = 0; x < across; ++x) {
        starts.push_back((y * window.height.dilation * line) +
                         (x * window.width.dilation * window.channels));
      }
    }
  }

  int64_t length;
  absl::InlinedVector<int64_t, 16> starts;
};

bool IsPointwise(const WindowAxis& axis) {
  return axis.taps == 1 && axis.stride == 1 && !axis.padded();
}

// The windows of `pooling` on images of shape `images`.
Window PoolingWindow(const Epilogue::Pooling& pooling, const Shape& images) {
  const auto along = [&](int64_t input, int64_t taps) {
    const int64_t output = pooling.keeps_partial ? DivideUp(input, taps) : input / taps;
    return WindowAxis{.input = input, .output = output, .taps = taps, .stride = taps};
  };
  return {images[0], along(images[1], pooling.height), along(images[2], pooling.width), images[3]};
}

Tensor Pooled(TaskRunner& pool, const Epilogue::Pooling& pooling, Tensor images) {
  if (!pooling.active()) return images;
  const Window window = PoolingWindow(pooling, images.shape());
  Tensor out(DType::kFloat, *window.OutputShape(window.channels));
  SweepImages(pool, FindRowSweep(SweepKind::kMax, DType::kFloat), window, images, nullptr, out,
              [](void* /*row*/) {});
  return out;
}

}  // namespace

struct Convolver::Job {
  struct Band {
    const std::byte* input;
    int64_t rows;
    std::byte* out;
  };

  int64_t groups() const { return window.channels / filter.dim(2); }
  int64_t depth() const { return filter.dim(0) * filter.dim(1) * filter.dim(2); }
  int64_t out_channels() const { return filter.dim(3); }
  int64_t row_size() const { return window.width.output * out_channels(); }

  double Nanoseconds(const TileKernel& kernel, int64_t rows) const {
    const int64_t lanes = DivideUp(out_channels(), kernel.lanes) * kernel.lanes;
    return static_cast<double>(rows * window.width.output * lanes) *
           static_cast<double>(depth() + kWorkPerResult) * kernel.nanoseconds_each;
  }

  // The result, from a call of `convolve(band, part)` for each of `parts` parts of each band.
  Tensor ByBands(TaskRunner& pool, const TileKernel& kernel, Blocks rows, int64_t parts,
                 absl::FunctionRef<void(const Band&, int64_t part)> convolve) const {
    if (epilogue.pooling.active() && parts == 1) return ByPooledBands(pool, kernel, rows, convolve);
    Tensor out(images.dtype(), shape);
    const int64_t row_bytes = row_size() * SizeOf(out.dtype());
    const double cost = Nanoseconds(kernel, rows.length) / static_cast<double>(parts);
    pool.ParallelForArithmetic(
        window.batch * rows.count * parts, cost, [&](int64_t begin, int64_t end) {
          BandReader reader(window, images);
          for (int64_t i = begin; i < end;) {
            const int64_t image = i / parts / rows.count;
            const int64_t index = i / parts % rows.count;
            const Band band{
                reader.Read(image, rows.First(index), rows.Length(index)), rows.Length(index),
                out.mutable_data() + (((image * rows.total) + rows.First(index)) * row_bytes)};
            for (int64_t part = i % parts; part < parts && i < end; ++part, ++i)
              convolve(band, part);
          }
        });
    return Pooled(pool, epilogue.pooling, std::move(out));
  }

  // Pools each band at once, so that the larger result never leaves the thread's cache.
  Tensor ByPooledBands(TaskRunner& pool, const TileKernel& kernel, Blocks rows,
                       absl::FunctionRef<void(const Band&, int64_t part)> convolve) const {
    const Window whole = PoolingWindow(epilogue.pooling, shape);
    const RowSweep sweep = FindRowSweep(SweepKind::kMax, DType::kFloat);
    Tensor out(DType::kFloat, *whole.OutputShape(out_channels()));
    const int64_t pooled_row_size = whole.width.output * out_channels();
    pool.ParallelForArithmetic(
        window.batch * rows.count, Nanoseconds(kernel, rows.length),
        [&](int64_t begin, int64_t end) {
          BandReader reader(window, images);
          Scratch unpooled(rows.length * row_size());
          for (int64_t i = begin; i < end; ++i) {
            const int64_t image = i / rows.count;
            const int64_t first = rows.First(i % rows.count);
            const int64_t count = rows.Length(i % rows.count);
            convolve({reader.Read(image, first, count), count,
                      reinterpret_cast<std::byte*>(unpooled.data())},
                     0);
            const Window band = PoolingWindow(epilogue.pooling, {1, count, shape[2], shape[3]});
            const int64_t first_pooled =
                (image * whole.height.output) + (first / epilogue.pooling.height);
            for (int64_t row = 0; row < band.height.output; ++row) {
              sweep(band, unpooled.data(), nullptr, row,
                    out.mutable_data<float>() + ((first_pooled + row) * pooled_row_size));
            }
          }
        });
    return out;
  }

  Window window;
  const Tensor& images;
  const Tensor& filter;
  const Epilogue& epilogue;
  const Shape& shape;  // Of the result, before any pooling.
};

absl::StatusOr<Tensor> Convolver::operator()(const Window& window, const Tensor& images,
                                             const Tensor& filter, const Epilogue& epilogue) const {
  const int64_t out_channels = filter.dim(3);
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, window.OutputShape(out_channels));
  if (shape.size() == 0) return Pooled(pool_, epilogue.pooling, Tensor(images.dtype(), shape));
  if (IsPointwise(window.height) && IsPointwise(window.width) && filter.dim(2) == window.channels) {
    MILLSTREAM_ASSIGN_OR_RETURN(
        Tensor product, multiply_({.batching = ProductAttrs::Batching::kBroadcast}, images,
                                  filter.Reshaped({window.channels, out_channels}), epilogue));
    return Pooled(pool_, epilogue.pooling, std::move(product));
  }
  Job job{window, images, filter, epilogue, shape};
  if (depthwise_ != nullptr && filter.dim(2) == 1 &&
      out_channels <= kMostSweptMultiplier * window.channels) {
    return Pooled(pool_, epilogue.pooling, RunDepthwise(job));
  }

  const std::array padded{window.height.Reach(window.height.output),
                          window.width.Reach(window.width.output), window.channels};
  if (!Shape::From(padded).ok()) {
    return InvalidArgument("the padded image ", padded, " is too large");
  }
  if (window.height.input == 1 && IsPointwise(window.height) &&
      window.width.output > kMostBandPixels && !epilogue.pooling.active()) {
    std::swap(job.window.height, job.window.width);  // A long signal is cut into bands too.
  }
  std::optional<Tensor> out = TryWinograd(job);
  if (!out) out = TryOneDnn(job);
  return out ? *std::move(out) : RunAsTiles(job);
}

Tensor Convolver::RunDepthwise(const Job& job) const {
  // Repeats each channel as often as it has outputs.
  Window window = job.window;
  const int64_t multiplier = job.out_channels() / window.channels;
  const Tensor repeated = Walk()
                              .Loop(job.images.size(), 1)
                              .Loop(multiplier, 0)
                              .Read(device_, job.images, {job.images.size(), multiplier});
  window.channels = job.out_channels();
  Tensor out(job.images.dtype(), job.shape);
  SweepImages(pool_, depthwise_, window, repeated, job.filter.data(), out, [&](void* row) {
    job.epilogue.Apply(row, row, window.width.output, window.channels);
  });
  return out;
}

Tensor Convolver::RunAsTiles(const Job& job) const {
  const Window& window = job.window;
  const int64_t bytes = SizeOf(job.images.dtype());
  const int64_t group_channels = job.filter.dim(2);
  const int64_t group_outputs = job.out_channels() / job.groups();
  const Blocks columns(group_outputs, kernel_.panel_width);
  const int64_t pixels =
      std::clamp(kBandWork / (job.depth() * columns.length), kLeastBandPixels, kMostBandPixels);
  const Blocks rows = Blocks::Even(window.height.output, DivideUp(pixels, window.width.output),
                                   job.epilogue.pooling.height);
  const Runs runs(window, group_channels);
  const Weights::Matrices matrix{job.depth(), job.out_channels()};
  const Panels panels =
      job.groups() > 1
          ? Weights::InPlace(job.filter, matrix)
          : weights().ForTiles(job.filter, matrix, job.shape.size() / job.out_channels(), kernel_);
  const int64_t line_stride =
      window.height.stride * BandReader::Pitch(window.width) * window.channels;

  return job.ByBands(
      pool_, kernel_, rows, job.groups() * columns.count, [&](const Job::Band& band, int64_t part) {
        const int64_t group = part / columns.count;
        const int64_t column = (group * group_outputs) + columns.First(part % columns.count);
        const ProductBlock block{.rows = band.rows * window.width.output,
                                 .columns = columns.Length(part % columns.count),
                                 .a = band.input + (group * group_channels * bytes),
                                 .row_stride = window.width.stride * window.channels,
                                 .rows_per_line = window.width.output,
                                 .line_stride = line_stride,
                                 .taps = {runs.starts.data(), runs.starts.size()},
                                 .run_length = runs.length,
                                 .b = panels.At(0, column),
                                 .b_stride = panels.row_stride,
                                 .out = band.out + (column * bytes),
                                 .out_stride = job.out_channels(),
                                 .epilogue = job.epilogue.empty() ? nullptr : &job.epilogue,
                                 .first_column = column};
        kernel_.multiply(block);
      });
}

std::optional<Tensor> Convolver::TryWinograd(const Job& job) const {
  if (job.images.dtype() != DType::kFloat || job.groups() > 1 || !Winograd::Suits(job.window)) {
    return std::nullopt;
  }
  const Epilogue::Pooling& pooling = job.epilogue.pooling;
  const bool pools = Winograd::Pools(pooling);
  Tensor out(DType::kFloat, pools
                                ? *PoolingWindow(pooling, job.shape).OutputShape(job.out_channels())
                                : job.shape);
  if (!winograd_.Run(pool_, job.window, job.images, job.filter, weights(), job.epilogue, out)) {
    return std::nullopt;
  }
  return pools ? std::move(out) : Pooled(pool_, pooling, std::move(out));
}

std::optional<Tensor> Convolver::TryOneDnn(const Job& job) const {
  const Window& window = job.window;
  const double work = static_cast<double>(job.shape.size()) * static_cast<double>(job.depth());
  if (job.images.dtype() != DType::kFloat || job.groups() > 1 || work < OneDnn::kLeastWork) {
    return std::nullopt;
  }
  const int64_t threads_per_image = DivideUp(pool_.threads() + 1, window.batch);
  const int64_t bands =
      DivideUp(window.height.output * window.width.output, kMostBandPixels * threads_per_image) *
      threads_per_image;
  const Blocks rows = Blocks::About(bands, window.height.output, job.epilogue.pooling.height);
  if (!OneDnn::SuitsOneCall(rows.length * window.width.output, job.filter.size()) ||
      OneDnn::Get() == nullptr) {
    return std::nullopt;
  }

  const auto packed = weights().ForOneDnn(job.filter, rows, [&](int64_t band_rows) {
    OneDnn::Geometry band{window.height, window.width, window.channels, job.out_channels()};
    band.height.input = window.height.Reach(band_rows);
    band.height.output = band_rows;
    band.width.input = BandReader::Pitch(window.width);
    band.height.padding = band.width.padding = 0;
    return band;
  });
  if (!packed) return std::nullopt;
  return job.ByBands(pool_, kernel_, rows, 1, [&](const Job::Band& band, int64_t /*part*/) {
    packed->Run(band.rows, band.input, band.out);
    job.epilogue.Apply(band.out, band.out, band.rows * window.width.output, job.out_channels());
  });
}

}  // namespace millstream::ops
