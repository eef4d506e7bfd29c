// Ops on sparse tensors, which are a matrix of coordinates, a vector of values and a dense shape.
#include <cmath>
#include <limits>

#include "millstream/devices/cpu/movers.h"
#include "millstream/ops/array/indices.h"
#include "millstream/ops/families.h"

namespace millstream::ops {
namespace {

absl::Status CheckCoordinates(const Tensor& indices, const Tensor& dense_shape) {
  if (indices.rank() == 2 && dense_shape.shape() == Shape{indices.dim(1)}) return absl::OkStatus();
  return InvalidArgument("indices ", indices, " must be a matrix with one column for each entry ",
                         "of the dense shape, which is ", dense_shape);
}

// The rows of a matrix of int64 coordinates.
class Points {
 public:
  explicit Points(const Tensor& indices) : data_(indices.data<int64_t>()), rank_(indices.dim(1)) {}
  std::span<const int64_t> operator[](int64_t row) const { return {data_ + (row * rank_), rank_}; }

 private:
  const int64_t* data_;
  size_t rank_;
};

absl::Status Outside(std::span<const int64_t> point, std::span<const int64_t> extents) {
  return InvalidArgument("index ", point, " is outside shape ", extents);
}

// to[places[i]] = from[i], or the one element of `from` if that is a scalar.
void Scatter(const Tensor& from, std::span<const int64_t> places, int64_t width, Tensor& to) {
  const size_t bytes = width * SizeOf(from.dtype());
  const size_t step = from.rank() == 0 ? 0 : bytes;
  cpu::WithMover(from.dtype(), width, [&](auto move) {
    std::byte* const target = to.mutable_data();
    for (const std::byte* source = from.data(); const int64_t place : places) {
      move(std::exchange(source, source + step), target + (place * bytes));
    }
  });
}

// Sorts the entries by row, stably, and gives each empty row one entry of `filler` at column 0.
absl::Status SparseFillEmptyRows(const Tensor& indices, const Tensor& values,
                                 const Tensor& dense_shape, const Tensor& filler, Outputs outputs) {
  MILLSTREAM_RETURN_IF_ERROR(CheckCoordinates(indices, dense_shape));
  if (values.shape() != Shape{indices.dim(0)} || dense_shape.size() == 0 || filler.rank() != 0) {
    return InvalidArgument("indices ", indices, ", values ", values, " and default_value ", filler,
                           " must be [entries,rank], [entries] and a scalar, with rank > 0");
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape rows,
                              Shape::From(dense_shape.values<int64_t>().first(1)));
  Tensor counts = Tensor::Zeros(DType::kInt64, rows);
  const std::span<int64_t> next_slot = counts.mutable_values<int64_t>();
  const Points points(indices);
  for (int64_t i = 0; i < values.size(); ++i) {
    const int64_t row = points[i][0];
    if (row < 0 || row >= rows.size()) return Outside(points[i].first(1), rows.dims());
    ++next_slot[row];
  }
  const int64_t rank = indices.dim(1);
  const int64_t entries = values.size() + std::ranges::count(next_slot, 0);
  Tensor& new_indices = outputs[0] = Tensor::Zeros(DType::kInt64, {entries, rank});
  Tensor& new_values = outputs[1] = Tensor(values.dtype(), {entries});
  Tensor& was_empty = outputs[2] = Tensor(DType::kBool, rows);
  Tensor& slot_of_entry = outputs[3] = Tensor(DType::kInt64, values.shape());
  for (int64_t row = 0, slot = 0; row < rows.size(); ++row) {
    const int64_t count = std::exchange(next_slot[row], slot);
    was_empty.mutable_data<bool>()[row] = count == 0;
    if (count == 0) {
      new_indices.mutable_data<int64_t>()[slot * rank] = row;
      CopyElements(filler, 0, new_values, slot, 1);
    }
    slot += std::max<int64_t>(count, 1);
  }
  const std::span<int64_t> slots = slot_of_entry.mutable_values<int64_t>();
  for (int64_t i = 0; i < std::ssize(slots); ++i) slots[i] = next_slot[points[i][0]]++;
  Scatter(indices, slots, rank, new_indices);
  Scatter(values, slots, 1, new_values);
  return absl::OkStatus();
}

absl::Status SparseReshape(Device& device, const Tensor& indices, const Tensor& old_shape,
                           Ints extents, Outputs outputs) {
  MILLSTREAM_RETURN_IF_ERROR(CheckCoordinates(indices, old_shape));
  const std::span<const int64_t> old = old_shape.values<int64_t>();
  if (std::ranges::any_of(old, [](int64_t extent) { return extent < 0; })) {
    return InvalidArgument("input_shape ", old, " has a negative extent");
  }
  MILLSTREAM_RETURN_IF_ERROR(InferExtent(old, extents));
  outputs[1] = Tensor::Vector<int64_t>(extents);
  const Ints result{indices.dim(0), std::ssize(extents)};
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(result));
  outputs[0] = Tensor(DType::kInt64, shape);
  if (old.empty() && extents.empty()) return absl::OkStatus();
  const Tensor positions = Ravel(device.pool(), indices, old);
  for (int64_t i = 0; const int64_t position : positions.values<int64_t>()) {
    if (position < 0) return Outside(Points(indices)[i], old);
    Unravel(position, extents, outputs[0].mutable_data<int64_t>() + (i++ * shape[1]));
  }
  return absl::OkStatus();
}

// `indices` may also be a vector or a scalar of positions in a vector, and `values` one scalar.
absl::StatusOr<Tensor> SparseToDense(Device& device, const Tensor& indices, const Ints& extents,
                                     const Tensor& values, const Tensor& filler,
                                     const Attr<bool>& must_ascend) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(extents));
  const int64_t count = indices.rank() > 0 ? indices.dim(0) : 1;
  if (indices.rank() > 2 || (indices.rank() == 2 ? indices.dim(1) : 1) != shape.rank() ||
      (values.rank() != 0 && values.shape() != Shape{count}) || filler.rank() != 0) {
    return InvalidArgument("sparse_indices ", indices, ", sparse_values ", values,
                           " and default_value ", filler, " do not describe shape ", shape);
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor wide, WideIndices(indices));
  // All entries of a scalar are the same entry, so two show whatever there is to find.
  const int64_t distinct =
      shape.rank() == 0 && values.rank() == 0 ? std::min<int64_t>(count, 2) : count;
  const Tensor matrix = wide.Reshaped({distinct, shape.rank()});
  const Points points(matrix);
  const Tensor positions = Ravel(device.pool(), matrix, extents);
  const std::span<const int64_t> places = positions.values<int64_t>();
  const bool ascends = *must_ascend;
  for (int64_t i = 0, previous = -1; i < distinct; previous = ascends ? places[i] : -1, ++i) {
    if (places[i] > previous) continue;
    if (places[i] < 0) return Outside(points[i], extents);
    return InvalidArgument("index ", points[i], " is repeated or out of order; sort the ",
                           "indices, or set validate_indices=false");
  }
  Tensor dense = Filled(device, shape, filler);
  Scatter(values, places, 1, dense);
  return dense;
}

enum class Divisor : uint8_t { kOne, kCount, kRootOfCount };

template <typename T>
void ReduceSegments(const Tensor& data, std::span<const int64_t> rows,
                    std::span<const int64_t> segments, Divisor divisor, Tensor& result) {
  using Sum = std::conditional_t<sizeof(T) == 2, float, T>;
  const int64_t width = StrideOf(data.shape(), 0);
  absl::InlinedVector<Sum, 64> sums(width);
  for (size_t first = 0, end = 0; first < rows.size(); first = end) {
    Sum* const sum = sums.data();
    std::fill_n(sum, width, 0);
    for (; end < rows.size() && segments[end] == segments[first]; ++end) {
      const T* const row = data.data<T>() + (rows[end] * width);
      for (int64_t i = 0; i < width; ++i) sum[i] += row[i];
    }
    const auto count = static_cast<Sum>(divisor == Divisor::kOne ? 1 : end - first);
    const Sum by = divisor == Divisor::kRootOfCount ? std::sqrt(count) : count;
    T* const out = result.mutable_data<T>() + (segments[first] * width);
    for (int64_t i = 0; i < width; ++i) out[i] = static_cast<T>(sum[i] / by);
  }
}

// Row s of the result combines the rows `indices[i]` of `data` for which `segment_ids[i]` is s.
absl::StatusOr<Tensor> SparseSegment(Divisor divisor, const Tensor& data, const Tensor& indices,
                                     const Tensor& segment_ids) {
  if (data.rank() == 0 || indices.rank() != 1 || segment_ids.shape() != indices.shape()) {
    return InvalidArgument("data ", data, " must have rows, and indices ", indices,
                           " and segment_ids ", segment_ids, " must be vectors of one length");
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor rows, IndicesBelow(data.dim(0), "indices", indices));
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor wide, IndicesBelow(std::numeric_limits<int64_t>::max(),
                                                              "segment_ids", segment_ids));
  const std::span<const int64_t> segments = wide.values<int64_t>();
  if (const auto drop = std::ranges::is_sorted_until(segments); drop != segments.end()) {
    return InvalidArgument("segment_ids must be sorted, but ", *drop, " follows ", drop[-1]);
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape,
                              data.shape().Row().Batch(segments.empty() ? 0 : segments.back() + 1));
  Tensor result = Tensor::Zeros(data.dtype(), shape);
  const bool known =
      Visit(TypeList<float, double, Half, BFloat16>{}, data.dtype(), [&]<typename T>() {
        if (shape.size() > 0)
          ReduceSegments<T>(data, rows.values<int64_t>(), segments, divisor, result);
      });
  if (!known) return Unimplemented("there is no kernel for ", data.dtype(), "; cast to float32");
  return result;
}

}  // namespace

void RegisterSparseOps(OpRegistry& ops) {
  ops.Define(kPure,
             "SparseFillEmptyRows(indices: int64, values: T, dense_shape: int64, default_value: T) "
             "-> output_indices: int64, output_values: T, empty_row_indicator: bool, "
             "reverse_index_map: int64")
      .Cpu(SparseFillEmptyRows);
  ops.Define(kPure,
             "SparseReshape(input_indices: int64, input_shape: int64, new_shape: int64) "
             "-> output_indices: int64, output_shape: int64")
      .Cpu(SparseReshape);
  ops.Define(kPure,
             "SparseToDense(sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, "
             "default_value: T, validate_indices=true) -> dense: T")
      .Cpu(SparseToDense);
  for (const auto& variant : {std::pair("Sum", Divisor::kOne), std::pair("Mean", Divisor::kCount),
                              std::pair("SqrtN", Divisor::kRootOfCount)}) {
    ops.Define(kPure, Text("SparseSegment", variant.first,
                           "(data: T, indices: Tidx, segment_ids: Tsegmentids, Tidx=int32, "
                           "Tsegmentids=int32) -> output: T"))
        .Cpu([divisor = variant.second](const Tensor& data, const Tensor& indices,
                                        const Tensor& segment_ids) {
          return SparseSegment(divisor, data, indices, segment_ids);
        });
  }
}

}  // namespace millstream::ops
