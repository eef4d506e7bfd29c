// Ops that report or change shapes and move no element.
#include "millstream/ops/array/bits.h"
#include "millstream/ops/array/layout.h"
#include "millstream/ops/families.h"

namespace millstream::ops {
namespace {

absl::Status ShapesOf(Inputs inputs, const Attr<DType>& out_type, Outputs outputs) {
  for (int64_t i = 0; i < outputs.size(); ++i) {
    MILLSTREAM_ASSIGN_OR_RETURN(outputs[i], IntVector(*out_type, inputs[i].shape().dims()));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> SizeOfInput(const Tensor& input, const Attr<DType>& out_type) {
  const int64_t size = input.size();
  return IntTensor(*out_type, {}, {&size, 1});
}

int32_t RankOf(const Tensor& input) { return input.rank(); }

absl::StatusOr<Tensor> EnsureShape(Tensor input, const Attr<PartialShape>& shape) {
  if (shape->Admits(input.shape())) return input;
  return InvalidArgument("the input has shape ", input.shape(), " but must have ", *shape);
}

absl::StatusOr<Tensor> Reshape(const Tensor& tensor, Ints extents) {
  MILLSTREAM_RETURN_IF_ERROR(InferExtent(tensor.shape().dims(), extents));
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(extents));
  return tensor.Reshaped(shape);
}

absl::StatusOr<Tensor> ExpandDims(const Tensor& input, const Ints& dim) {
  MILLSTREAM_ASSIGN_OR_RETURN(const int axis, ResolveAxis(dim, input.rank() + 1));
  Ints extents = ExtentsOf(input.shape());
  extents.insert(extents.begin() + axis, 1);
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(extents));
  return input.Reshaped(shape);
}

absl::StatusOr<Tensor> Squeeze(const Tensor& input, const Attr<std::vector<int64_t>>& axes) {
  std::array<bool, kMaxRank> named{};
  for (const int64_t given : *axes) {
    MILLSTREAM_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, input.rank()));
    if (input.dim(axis) != 1) {
      return InvalidArgument("cannot squeeze axis ", axis, " of ", input, ": its extent is not 1");
    }
    named[axis] = true;
  }
  Ints extents;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axes->empty() ? input.dim(axis) != 1 : !named[axis]) extents.push_back(input.dim(axis));
  }
  return input.Reshaped(Shape(extents));
}

// A wider type takes up the last axis, and a narrower one adds an axis.
absl::StatusOr<Tensor> Bitcast(const Tensor& input, const Attr<DType>& type) {
  if (!IsPlain(input.dtype()) || !IsPlain(*type) || *type == DType::kBool) {
    return InvalidArgument("cannot read the bits of ", input.dtype(), " as ", *type);
  }
  const auto from = static_cast<int64_t>(SizeOf(input.dtype()));
  const auto to = static_cast<int64_t>(SizeOf(*type));
  Ints extents = ExtentsOf(input.shape());
  if (from > to) extents.push_back(from / to);
  if (from < to) {
    if (extents.empty() || extents.back() != to / from) {
      return InvalidArgument("to read ", input, " as ", *type, ", its last extent must be ",
                             to / from);
    }
    extents.pop_back();
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(extents));
  return Reinterpreted(input, *type, shape);
}

// Prepends ones to the shorter of two shapes, and returns the shape that both broadcast to.
absl::StatusOr<Ints> AlignAndBroadcast(Ints& a, Ints& b) {
  const size_t rank = std::max(a.size(), b.size());
  a.insert(a.begin(), rank - a.size(), 1);
  b.insert(b.begin(), rank - b.size(), 1);
  Ints result(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) {
      return InvalidArgument("shapes ", a, " and ", b, " cannot be broadcast together");
    }
    result[axis] = a[axis] == 1 ? b[axis] : a[axis];
  }
  return result;
}

absl::StatusOr<Tensor> BroadcastArgs(Ints a, Ints b, const Attr<DType>& type) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Ints result, AlignAndBroadcast(a, b));
  return IntVector(*type, result);
}

// The axes to sum a broadcast result's gradient over, to get each operand's gradient.
absl::Status BroadcastGradientArgs(Ints a, Ints b, const Attr<DType>& type, Outputs outputs) {
  const bool same = a == b;
  MILLSTREAM_RETURN_IF_ERROR(AlignAndBroadcast(a, b).status());
  for (int side = 0; side < 2; ++side) {
    const Ints& extents = side == 0 ? a : b;
    Ints axes;
    for (int64_t axis = 0; !same && axis < std::ssize(extents); ++axis) {
      if (extents[axis] == 1) axes.push_back(axis);
    }
    MILLSTREAM_ASSIGN_OR_RETURN(outputs[side], IntVector(*type, axes));
  }
  return absl::OkStatus();
}

// Where each of the shapes starts in their concatenation.
absl::Status ConcatOffset(int64_t concat_dim, Inputs shapes, Outputs outputs) {
  int64_t offset = 0;
  for (int64_t i = 0; i < outputs.size(); ++i) {
    if (shapes[i].rank() != 1 || shapes[i].size() != shapes[0].size()) {
      return InvalidArgument("the shapes must be vectors of one length, but one is ", shapes[i]);
    }
    MILLSTREAM_ASSIGN_OR_RETURN(const Ints extents, ToInts(shapes[i]));
    MILLSTREAM_RETURN_IF_ERROR(Shape::From(extents).status());
    MILLSTREAM_ASSIGN_OR_RETURN(const int axis, ResolveAxis(concat_dim, std::ssize(extents)));
    Ints start(extents.size());
    start[axis] = std::exchange(offset, AddExtents(offset, extents[axis]));
    MILLSTREAM_ASSIGN_OR_RETURN(outputs[i], IntVector(shapes[i].dtype(), start));
  }
  return absl::OkStatus();
}

template <typename T>
absl::StatusOr<Tensor> InverseOf(std::span<const T> x) {
  const int64_t count = std::ssize(x);
  Tensor result(kDTypeOf<T>, {count});
  T* const inverse = result.mutable_data<T>();
  std::fill_n(inverse, count, -1);
  for (int64_t i = 0; i < count; ++i) {
    if (x[i] < 0 || x[i] >= count || inverse[x[i]] >= 0) {
      return InvalidArgument("x[", i, "] = ", x[i], " is repeated or not in [0, ", count, ")");
    }
    inverse[x[i]] = static_cast<T>(i);
  }
  return result;
}

absl::StatusOr<Tensor> InvertPermutation(const Tensor& x) {
  if (x.rank() <= 1 && x.dtype() == DType::kInt32) return InverseOf(x.values<int32_t>());
  if (x.rank() <= 1 && x.dtype() == DType::kInt64) return InverseOf(x.values<int64_t>());
  return InvalidArgument("x must be a vector of int32 or int64 but is ", x);
}

}  // namespace

void RegisterShapeOps(OpRegistry& ops) {
  ops.Define(kPure, "Shape(input: T, out_type=int32) -> output: host out_type").AnyDevice(ShapesOf);
  ops.Define(kPure, "ShapeN(input: N * T, out_type=int32) -> output: host N * out_type")
      .AnyDevice(ShapesOf);
  ops.Define(kPure, "Size(input: T, out_type=int32) -> output: host out_type")
      .AnyDevice(SizeOfInput);
  ops.Define(kPure, "Rank(input: T) -> output: int32").AnyDevice(RankOf);
  ops.Define(kPure, "EnsureShape(input: T, shape) -> output: T").AnyDevice(EnsureShape);
  ops.Define(kPure, "Reshape(tensor: T, shape: host Tshape, Tshape=int32) -> output: T")
      .AnyDevice(Reshape);
  ops.Define(kPure, "ExpandDims(input: T, dim: host Tdim, Tdim=int32) -> output: T")
      .AnyDevice(ExpandDims);
  ops.Define(kPure, "Squeeze(input: T, squeeze_dims=[]) -> output: T").AnyDevice(Squeeze);
  ops.Define(kPure, "Bitcast(input: T, type) -> output: type").Cpu(Bitcast);
  ops.Define(kPure, "BroadcastArgs(s0: host T, s1: host T, T=int32) -> r0: host T")
      .AnyDevice(BroadcastArgs);
  ops.Define(kPure,
             "BroadcastGradientArgs(s0: host T, s1: host T, T=int32) -> r0: host T, r1: host T")
      .AnyDevice(BroadcastGradientArgs);
  ops.Define(kPure,
             "ConcatOffset(concat_dim: int32, shape: host N * shape_type, shape_type=int32) "
             "-> offset: host N * shape_type")
      .AnyDevice(ConcatOffset);
  ops.Define(kPure, "InvertPermutation(x: host T, T=int32) -> y: host T")
      .AnyDevice(InvertPermutation);
}

}  // namespace millstream::ops
