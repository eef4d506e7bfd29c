// Ops that resample images of shape [batch, height, width, channels].
#include <cmath>

#include "millstream/core/memory_guard.h"
#include "millstream/ops/array/indices.h"
#include "millstream/ops/families.h"

namespace millstream::ops {
namespace {

constexpr int64_t kLanes = 4;
using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

// Where one row or column of the result lies in the image: `weight` of the way between two others.
struct Tap {
  static Tap At(float position, int64_t extent) {
    const float below = std::floor(position);
    const auto clamp = [extent](float index) {
      return std::clamp<int64_t>(static_cast<int64_t>(index), 0, extent - 1);
    };
    return {clamp(below), clamp(std::ceil(position)), position - below, false};
  }

  int64_t lower = 0;
  int64_t upper = 0;
  float weight = 0;
  bool outside = true;
};

template <typename Value>
Value Blend(Value from, Value to, float weight) {
  return from + ((to - from) * weight);
}

// Resamples one row of an image. Taps outside it give any value.
template <typename T>
void Sample(const T* pixels, int64_t channels, std::span<const Tap> columns, bool blends,
            float* out) {
  for (const Tap tap : columns) {
    for (int64_t i = 0; i < channels; ++i) {
      const auto left = static_cast<float>(pixels[(tap.lower * channels) + i]);
      const auto right = static_cast<float>(pixels[(tap.upper * channels) + i]);
      *out++ = blends ? Blend(left, right, tap.weight) : left;
    }
  }
}

// The same for floats. It reads and writes up to kLanes past the end of the row.
void SampleInLanes(const float* pixels, int64_t channels, std::span<const Tap> columns,
                   float* out) {
  for (const Tap tap : columns) {
    int64_t i = 0;
    do {
      Lanes left;
      Lanes right;
      std::memcpy(&left, pixels + (tap.lower * channels) + i, sizeof(Lanes));
      std::memcpy(&right, pixels + (tap.upper * channels) + i, sizeof(Lanes));
      const Lanes blend = Blend(left, right, tap.weight);
      std::memcpy(out + i, &blend, sizeof(Lanes));
    } while ((i += kLanes) < channels);
    out += channels;
  }
}

// Computes rows of a result: first along each image row that they need, then between those.
class Resampler {
 public:
  // Taps outside the image give `filler`. Unless it `blends`, a tap is just its lower pixel.
  Resampler(const Tensor& images, int64_t width, bool blends, float filler)
      : images_(images),
        row_size_(width * images.dim(3)),
        blends_(blends),
        filler_(filler),
        scratch_(DType::kFloat, {2, row_size_ + kLanes}) {}

  // `columns` must outlive the calls of WriteRow() that follow.
  void Start(int64_t image, std::span<const Tap> columns) {
    image_ = image;
    columns_ = columns;
    rows_held_ = {-1, -1};
  }

  void WriteRow(Tap row, float* out) {
    const int64_t size = row_size_;
    if (row.outside) return static_cast<void>(std::fill_n(out, size, filler_));
    const float* const top = Sampled(row.lower);
    if (blends_) {
      const float* const bottom = Sampled(row.upper);
      for (int64_t i = 0; i < size; ++i) out[i] = Blend(top[i], bottom[i], row.weight);
    } else {
      std::copy_n(top, size, out);
    }
    if (!columns_.front().outside && !columns_.back().outside) return;
    const int64_t channels = images_.dim(3);
    for (const Tap& column : columns_) {
      if (column.outside) std::fill_n(out, channels, filler_);
      out += channels;
    }
  }

 private:
  // A tap's two rows are neighbours, so one slot for even rows and one for odd hold both.
  const float* Sampled(int64_t row) {
    float* const sampled = scratch_.mutable_data<float>() + (row % 2 * scratch_.dim(1));
    if (std::exchange(rows_held_[row % 2], row) == row) return sampled;
    const int64_t channels = images_.dim(3);
    const int64_t size = images_.dim(2) * channels;
    const int64_t first = ((image_ * images_.dim(1)) + row) * size;
    if (blends_ && images_.dtype() == DType::kFloat && first + size + kLanes <= images_.size()) {
      SampleInLanes(images_.data<float>() + first, channels, columns_, sampled);
    } else {
      Visit(RealTypes{}, images_.dtype(), [&]<typename T>() {
        Sample(images_.data<T>() + first, channels, columns_, blends_, sampled);
      });
    }
    return sampled;
  }

  const Tensor& images_;
  const int64_t row_size_;
  const bool blends_;
  const float filler_;
  Tensor scratch_;
  int64_t image_ = 0;
  std::span<const Tap> columns_;
  std::array<int64_t, 2> rows_held_{};
};

absl::StatusOr<Shape> ResultShape(const Tensor& images, std::optional<int64_t> count,
                                  const Ints& size) {
  if (images.rank() != 4 || images.dim(1) == 0 || images.dim(2) == 0 ||
      !Visit(RealTypes{}, images.dtype(), []<typename T>() {})) {
    return InvalidArgument("the images are ", images, " but must be real numbers of shape ",
                           "[batch,height,width,channels], with some height and width");
  }
  if (size.size() != 2 || size[0] <= 0 || size[1] <= 0) {
    return InvalidArgument("the new size is ", size, " but must be a positive height and width");
  }
  constexpr size_t kWorkingBytesPerLine = 64;  // For a thin image, more than the result takes.
  if (count.value_or(1) > 0 && images.size() > 0)
    memory::Require((size[0] + size[1]) * kWorkingBytesPerLine);
  return Shape::From(Ints{count.value_or(images.dim(0)), size[0], size[1], images.dim(3)});
}

// How the pixels of a resized axis line up with the old ones.
struct Alignment {
  static absl::StatusOr<Alignment> FromNode(const KernelSetup& setup) {
    MILLSTREAM_ASSIGN_OR_RETURN(const bool corners, setup.attrs.Get<bool>("align_corners"));
    MILLSTREAM_ASSIGN_OR_RETURN(const bool centers, setup.attrs.Get<bool>("half_pixel_centers"));
    if (corners && centers) return InvalidArgument("align_corners excludes half_pixel_centers");
    return Alignment{corners, centers ? 0.5F : 0.0F};
  }

  // The old coordinate of new pixel `index`, still including `offset`.
  float Source(int64_t index, int64_t old_extent, int64_t extent) const {
    const int64_t shrink = corners && extent > 1 ? 1 : 0;
    const float scale =
        static_cast<float>(old_extent - shrink) / static_cast<float>(extent - shrink);
    return (static_cast<float>(index) + offset) * scale;
  }

  bool corners;
  float offset;
};

absl::StatusOr<Tensor> ResizeBilinear(Device& device, const Tensor& images, const Ints& size,
                                      const Alignment& alignment) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, ResultShape(images, std::nullopt, size));
  const bool resizes = shape != images.shape();
  if (!resizes && images.dtype() == DType::kFloat) return images;
  Tensor result(DType::kFloat, shape);
  if (result.size() == 0) return result;
  const auto tap = [&](int axis, int64_t index) {
    const float source = alignment.Source(index, images.dim(axis), shape[axis]);
    return Tap::At(source - alignment.offset, images.dim(axis));
  };
  std::vector<Tap> columns(shape[2]);
  for (int64_t x = 0; x < shape[2]; ++x) columns[x] = tap(2, x);
  const int64_t row_size = StrideOf(shape, 1);
  device.pool().ParallelFor(
      shape[0] * shape[1], static_cast<double>(row_size), [&](int64_t begin, int64_t end) {
        Resampler resampler(images, shape[2], resizes, 0);
        for (int64_t row = begin; row < end; ++row) {
          const int64_t y = row % shape[1];
          if (row == begin || y == 0) resampler.Start(row / shape[1], columns);
          resampler.WriteRow(tap(1, y), result.mutable_data<float>() + (row * row_size));
        }
      });
  return result;
}

absl::StatusOr<Tensor> ResizeNearestNeighbor(Device& device, Tensor images, const Ints& size,
                                             const Alignment& alignment) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, ResultShape(images, std::nullopt, size));
  if (shape.size() == 0) return Tensor(images.dtype(), shape);
  // Rows are cheaper to pick than columns, so columns are picked where there are fewer rows.
  const bool rows_first = shape[1] < images.dim(1);
  for (const int axis : {rows_first ? 1 : 2, rows_first ? 2 : 1}) {
    if (shape[axis] == images.dim(axis)) continue;
    Tensor nearest(DType::kInt64, {shape[axis]});
    for (int64_t i = 0; i < shape[axis]; ++i) {
      const float source = alignment.Source(i, images.dim(axis), shape[axis]);
      nearest.mutable_data<int64_t>()[i] =
          Tap::At(alignment.corners ? std::round(source) : source, images.dim(axis)).lower;
    }
    MILLSTREAM_ASSIGN_OR_RETURN(const auto geometry,
                                GatherGeometry::Of(images.shape(), nearest.shape(), axis, 0));
    images = GatherChecked(device.pool(), images, nearest.values<int64_t>(), geometry);
  }
  return images;
}

// Spreads `taps` evenly between two fractions of an axis.
void SpreadTaps(float start, float stop, int64_t extent, bool blends, std::span<Tap> taps) {
  const auto last = static_cast<float>(extent - 1);
  const auto gaps = static_cast<float>(taps.size() - 1);
  const float first = gaps > 0 ? start * last : 0.5F * (start + stop) * last;
  const float step = gaps > 0 ? (stop - start) * last / gaps : 0;
  for (size_t i = 0; i < taps.size(); ++i) {
    const float at = first + (static_cast<float>(i) * step);
    taps[i] = at >= 0 && at <= last ? Tap::At(blends ? at : std::round(at), extent) : Tap();
  }
}

// A box is (top, left, bottom, right) in fractions of the image that `box_ind` names.
absl::StatusOr<Tensor> CropAndResize(Device& device, const Tensor& images, const Tensor& boxes,
                                     const Tensor& box_ind, const Ints& size,
                                     const Attr<std::string>& method, const Attr<float>& filler) {
  const bool blends = *method == "bilinear";
  if (!blends && *method != "nearest") {
    return InvalidArgument("method is ", Quoted(*method), " but must be bilinear or nearest");
  }
  const int64_t count = box_ind.size();
  if ((count > 0 || boxes.size() > 0) &&
      (box_ind.rank() != 1 || boxes.shape() != Shape{count, 4})) {
    return InvalidArgument("boxes ", boxes, " and box_ind ", box_ind, " must be [n,4] and [n]");
  }
  if (!std::ranges::all_of(boxes.values<float>(), [](float x) { return std::isfinite(x); })) {
    return InvalidArgument("boxes has a coordinate that is not finite");
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, ResultShape(images, count, size));
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor owners, IndicesBelow(images.dim(0), "box_ind", box_ind));
  Tensor result(DType::kFloat, shape);
  if (result.size() == 0) return result;
  const int64_t crop_size = StrideOf(shape, 0);
  device.pool().ParallelFor(count, static_cast<double>(crop_size), [&](int64_t begin, int64_t end) {
    Resampler resampler(images, shape[2], blends, *filler);
    std::vector<Tap> rows(shape[1]);
    std::vector<Tap> columns(shape[2]);
    float* out = result.mutable_data<float>() + (begin * crop_size);
    for (int64_t i = begin; i < end; ++i) {
      const float* const box = boxes.data<float>() + (4 * i);
      SpreadTaps(box[0], box[2], images.dim(1), blends, rows);
      SpreadTaps(box[1], box[3], images.dim(2), blends, columns);
      resampler.Start(owners.data<int64_t>()[i], columns);
      for (const Tap& row : rows) {
        resampler.WriteRow(row, std::exchange(out, out + StrideOf(shape, 1)));
      }
    }
  });
  return result;
}

}  // namespace

void RegisterResizeOps(OpRegistry& ops) {
  constexpr std::string_view kResize =
      "(images: T, size: int32, align_corners=false, half_pixel_centers=false) -> resized_images: ";
  ops.Define(kPure, Text("ResizeBilinear", kResize, "float32")).Cpu(ResizeBilinear);
  ops.Define(kPure, Text("ResizeNearestNeighbor", kResize, "T")).Cpu(ResizeNearestNeighbor);
  ops.Define(kPure,
             "CropAndResize(image: T, boxes: float32, box_ind: int32, crop_size: int32, "
             "method='bilinear', extrapolation_value=0.0) -> crops: float32")
      .Cpu(CropAndResize);
}

}  // namespace millstream::ops
