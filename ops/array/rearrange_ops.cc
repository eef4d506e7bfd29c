// Ops that reorder or repeat all the elements of a tensor.
#include "millstream/ops/array/padding.h"
#include "millstream/ops/families.h"

namespace millstream::ops {
namespace {

absl::StatusOr<Tensor> Transpose(Device& device, const Tensor& x, const Ints& perm) {
  std::array<bool, kMaxRank> used{};
  Ints extents;
  Walk walk;
  for (const int64_t given : perm) {
    const int64_t axis = given < 0 ? given + x.rank() : given;
    if (axis < 0 || axis >= x.rank() || std::exchange(used[axis], true)) break;
    extents.push_back(x.dim(axis));
    walk.Loop(x.dim(axis), StrideOf(x.shape(), axis));
  }
  if (std::ssize(perm) != x.rank() || extents.size() != perm.size()) {
    return InvalidArgument("perm ", perm, " must name each axis of ", x, " once");
  }
  return walk.Read(device, x, Shape(extents));
}

absl::StatusOr<Tensor> Tile(Device& device, const Tensor& input, const Ints& multiples) {
  if (std::ssize(multiples) != input.rank() ||
      std::ranges::any_of(multiples, [](int64_t count) { return count < 0; })) {
    return InvalidArgument("multiples ", multiples, " must be a count for each axis of ", input);
  }
  Ints extents = multiples;
  for (int axis = 0; axis < input.rank(); ++axis) {
    extents[axis] = MultiplyExtents(extents[axis], input.dim(axis));
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(extents));
  if (shape.size() == 0) return device.Allocate(input.dtype(), shape);
  Walk walk;
  for (int axis = 0; axis < input.rank(); ++axis) {
    walk.Loop(multiples[axis], 0).Loop(input.dim(axis), StrideOf(input.shape(), axis));
  }
  return walk.Read(device, input, shape);
}

absl::StatusOr<Tensor> BroadcastTo(Device& device, const Tensor& input, const Ints& extents) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(extents));
  const int added = shape.rank() - input.rank();
  bool fits = added >= 0;
  Walk walk;
  for (int axis = 0; fits && axis < shape.rank(); ++axis) {
    const bool repeats = axis < added || input.dim(axis - added) == 1;
    fits = repeats || input.dim(axis - added) == shape[axis];
    walk.Loop(shape[axis], repeats ? 0 : StrideOf(input.shape(), axis - added));
  }
  if (!fits) return InvalidArgument("cannot broadcast ", input, " to shape ", shape);
  return walk.Read(device, input, shape);
}

// The square blocks of pixels that DepthToSpace makes from channels, and SpaceToDepth undoes.
struct PixelBlocks {
  static absl::StatusOr<PixelBlocks> FromNode(const KernelSetup& setup) {
    MILLSTREAM_ASSIGN_OR_RETURN(const auto side, setup.attrs.Get<int64_t>("block_size"));
    MILLSTREAM_ASSIGN_OR_RETURN(const std::string& format,
                                setup.attrs.Get<std::string>("data_format"));
    if (side < 2) return InvalidArgument("block_size is ", side, " but must be at least 2");
    if (format == "NHWC") return PixelBlocks{side, 1, 2, 3};
    if (format == "NCHW") return PixelBlocks{side, 2, 3, 1};
    return InvalidArgument("data_format is ", Quoted(format), " but must be NHWC or NCHW");
  }

  int64_t area() const { return MultiplyExtents(side, side); }
  bool channels_last() const { return channel_axis == 3; }

  int64_t side;
  int row_axis;
  int column_axis;
  int channel_axis;
};

absl::StatusOr<Tensor> DepthToSpace(Device& device, const Tensor& input,
                                    const PixelBlocks& blocks) {
  const auto [side, row_axis, column_axis, channel_axis] = blocks;
  if (input.rank() != 4 || input.dim(channel_axis) % blocks.area() != 0) {
    return InvalidArgument("the input is ", input, " but must have four axes and a multiple of ",
                           blocks.area(), " channels");
  }
  Ints extents = ExtentsOf(input.shape());
  const int64_t channels = extents[channel_axis] /= blocks.area();
  for (const int axis : {row_axis, column_axis}) {
    extents[axis] = MultiplyExtents(extents[axis], side);
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(extents));
  const int64_t channel = StrideOf(input.shape(), channel_axis);
  Walk walk;
  walk.Loop(input.dim(0), StrideOf(input.shape(), 0));
  if (!blocks.channels_last()) walk.Loop(channels, channel);
  walk.Loop(input.dim(row_axis), StrideOf(input.shape(), row_axis))
      .Loop(side, side * channels * channel)
      .Loop(input.dim(column_axis), StrideOf(input.shape(), column_axis))
      .Loop(side, channels * channel);
  if (blocks.channels_last()) walk.Loop(channels, channel);
  return walk.Read(device, input, shape);
}

absl::StatusOr<Tensor> SpaceToDepth(Device& device, const Tensor& input,
                                    const PixelBlocks& blocks) {
  const auto [side, row_axis, column_axis, channel_axis] = blocks;
  if (input.rank() != 4 || input.dim(row_axis) % side != 0 || input.dim(column_axis) % side != 0) {
    return InvalidArgument("the input is ", input, " but must have four axes, with a height and ",
                           "width that are multiples of ", side);
  }
  Ints extents = ExtentsOf(input.shape());
  extents[channel_axis] = MultiplyExtents(extents[channel_axis], blocks.area());
  for (const int axis : {row_axis, column_axis}) extents[axis] /= side;
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(extents));
  if (shape.size() == 0) return input.Reshaped(shape);
  const int64_t row = StrideOf(input.shape(), row_axis);
  const int64_t column = StrideOf(input.shape(), column_axis);
  Walk walk;
  const auto loop_over_blocks = [&] {
    walk.Loop(shape[blocks.row_axis], blocks.side * row)
        .Loop(shape[blocks.column_axis], blocks.side * column);
  };
  walk.Loop(input.dim(0), StrideOf(input.shape(), 0));
  if (blocks.channels_last()) loop_over_blocks();
  walk.Loop(side, row).Loop(side, column);
  walk.Loop(input.dim(channel_axis), StrideOf(input.shape(), channel_axis));
  if (!blocks.channels_last()) loop_over_blocks();
  return walk.Read(device, input, shape);
}

// The number of elements in a block that spans the axes of `input` from 1 on.
absl::StatusOr<int64_t> BlockVolume(const Tensor& input, const Ints& block) {
  if (std::ssize(block) >= input.rank() ||
      std::ranges::any_of(block, [](int64_t side) { return side < 1; })) {
    return InvalidArgument("block_shape ", block, " must be positive and have fewer entries than ",
                           input, " has axes");
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(block));
  return shape.size();
}

// Each position within the block has one part of the batch. This calls `visit` with the copy from
// each part to its place in the space, less what lies in the margins. Requires: neither is empty.
void ForEachPart(const Shape& batch, const Shape& space, const Ints& block, const Margins& margins,
                 absl::FunctionRef<void(StridedCopy&)> visit) {
  const StridedCopy whole =
      StridedCopy::Of(space, StridedCopy::Dense(batch), StridedCopy::Dense(space));
  for (int64_t part = 0; part < batch[0] / space[0]; ++part) {
    StridedCopy copy = whole;
    copy.from.offset = part * space[0] * whole.from.strides[0];
    for (int64_t axis = std::ssize(block), rest = part; axis > 0; rest /= block[--axis]) {
      const int64_t side = block[axis - 1];
      const int64_t hidden = margins.before[axis] - (rest % side);
      const int64_t first = (hidden + side - 1) / side;
      const int64_t place = (first * side) - hidden;
      copy.extents[axis] = (whole.extents[axis] - place + side - 1) / side;
      copy.from.offset += first * whole.from.strides[axis];
      copy.to.offset += place * whole.to.strides[axis];
      copy.to.strides[axis] *= side;
    }
    if (copy.size() > 0) visit(copy);
  }
}

// The result's batch index is (position within the block, old batch index).
absl::StatusOr<Tensor> SpaceToBatch(Device& device, const Tensor& input, const Ints& block,
                                    const Tensor& paddings) {
  MILLSTREAM_ASSIGN_OR_RETURN(const int64_t volume, BlockVolume(input, block));
  const int axes = static_cast<int>(block.size());
  MILLSTREAM_ASSIGN_OR_RETURN(const Margins margins, Margins::From(paddings, 1, axes));
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape padded, margins.Around(input.shape()));
  Ints extents = ExtentsOf(padded);
  extents[0] = MultiplyExtents(extents[0], volume);
  for (int i = 0; i < axes; ++i) {
    if (extents[i + 1] % block[i] != 0) {
      return InvalidArgument("the padded shape ", padded, " does not divide into blocks of ",
                             block);
    }
    extents[i + 1] /= block[i];
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(extents));
  if (input.size() == 0) return Filled(device, shape, ZeroOf(input.dtype()));
  if (shape.size() > input.size()) {
    Tensor result = Filled(device, shape, ZeroOf(input.dtype()));
    ForEachPart(shape, input.shape(), block, margins, [&](StridedCopy& copy) {
      std::swap(copy.from, copy.to);
      device.Copy(copy, input, result);
    });
    return result;
  }
  Walk walk;
  for (int i = 0; i < axes; ++i) walk.Loop(block[i], StrideOf(padded, i + 1));
  for (int axis = 0; axis < padded.rank(); ++axis) {
    const int64_t step = axis >= 1 && axis <= axes ? block[axis - 1] : 1;
    walk.Loop(padded[axis] / step, step * StrideOf(padded, axis));
  }
  return walk.Read(device, input, shape);
}

absl::StatusOr<Tensor> BatchToSpace(Device& device, const Tensor& input, const Ints& block,
                                    const Tensor& crops) {
  MILLSTREAM_ASSIGN_OR_RETURN(const int64_t volume, BlockVolume(input, block));
  const int axes = static_cast<int>(block.size());
  MILLSTREAM_ASSIGN_OR_RETURN(const Margins margins, Margins::From(crops, 1, axes));
  if (input.dim(0) % volume != 0) {
    return InvalidArgument("the batch of ", input, " does not divide into blocks of ", block);
  }
  Ints extents = ExtentsOf(input.shape());
  extents[0] /= volume;
  for (int axis = 1; axis <= axes; ++axis) {
    const int64_t uncropped = MultiplyExtents(extents[axis], block[axis - 1]);
    extents[axis] = uncropped - AddExtents(margins.before[axis], margins.after[axis]);
    if (extents[axis] < 0) {
      return InvalidArgument("the crops exceed the ", uncropped, " elements of axis ", axis);
    }
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(extents));
  if (shape.size() == 0) return device.Allocate(input.dtype(), shape);
  if (shape.size() < input.size()) {
    Tensor result = device.Allocate(input.dtype(), shape);
    ForEachPart(input.shape(), shape, block, margins,
                [&](StridedCopy& copy) { device.Copy(copy, input, result); });
    return result;
  }
  Walk walk;
  walk.Loop(shape[0], StrideOf(input.shape(), 0));
  int64_t block_stride = input.size();
  for (int axis = 1; axis < input.rank(); ++axis) {
    walk.Loop(input.dim(axis), StrideOf(input.shape(), axis));
    if (axis <= axes) walk.Loop(block[axis - 1], block_stride /= block[axis - 1]);
  }
  return walk.Read(device, input, shape);
}

}  // namespace

void RegisterRearrangeOps(OpRegistry& ops) {
  ops.Define(kPure, "Transpose(x: T, perm: host Tperm, Tperm=int32) -> y: T").AnyDevice(Transpose);
  ops.Define(kPure, "Tile(input: T, multiples: host Tmultiples, Tmultiples=int32) -> output: T")
      .AnyDevice(Tile);
  ops.Define(kPure, "BroadcastTo(input: T, shape: host Tidx, Tidx=int32) -> output: T")
      .AnyDevice(BroadcastTo);
  ops.Define(kPure, "DepthToSpace(input: T, block_size, data_format='NHWC') -> output: T")
      .AnyDevice(DepthToSpace);
  ops.Define(kPure, "SpaceToDepth(input: T, block_size, data_format='NHWC') -> output: T")
      .AnyDevice(SpaceToDepth);
  ops.Define(kPure,
             "SpaceToBatchND(input: T, block_shape: host Tblock_shape, paddings: host Tpaddings, "
             "Tblock_shape=int32, Tpaddings=int32) -> output: T")
      .AnyDevice(SpaceToBatch);
  ops.Define(kPure,
             "BatchToSpaceND(input: T, block_shape: host Tblock_shape, crops: host Tcrops, "
             "Tblock_shape=int32, Tcrops=int32) -> output: T")
      .AnyDevice(BatchToSpace);
}

}  // namespace millstream::ops
