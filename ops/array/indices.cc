#include "millstream/ops/array/indices.h"

#include "millstream/devices/cpu/movers.h"

namespace millstream {

absl::StatusOr<Tensor> WideIndices(const Tensor& indices) {
  if (indices.dtype() == DType::kInt64) return indices;
  Tensor wide(DType::kInt64, indices.shape());
  const bool is_integer = Visit(IntegerTypes{}, indices.dtype(), [&]<typename T>() {
    std::copy_n(indices.data<T>(), indices.size(), wide.mutable_data<int64_t>());
  });
  if (!is_integer) return InvalidArgument("indices must be integers but are ", indices);
  return wide;
}

absl::StatusOr<Tensor> IndicesBelow(int64_t limit, std::string_view name, const Tensor& indices) {
  absl::StatusOr<Tensor> wide = WideIndices(indices);
  if (!wide.ok()) return wide;
  const std::span<const int64_t> values = wide->values<int64_t>();
  const auto bad = std::ranges::find_if(values, [limit](int64_t i) { return i < 0 || i >= limit; });
  if (bad == values.end()) return wide;
  return InvalidArgument("element ", bad - values.begin(), " of ", name, " is ", *bad,
                         ", which is not in [0, ", limit, ")");
}

}  // namespace millstream

namespace millstream::ops {

Tensor Ravel(TaskRunner& pool, const Tensor& points, std::span<const int64_t> extents) {
  Tensor positions(DType::kInt64, {points.dim(0)});
  pool.ParallelFor(positions.size(), 1.5, [&](int64_t begin, int64_t end) {
    const std::span<const int64_t> limits = extents.first(points.dim(1));
    const auto* coordinate = points.data<int64_t>() + (begin * limits.size());
    for (int64_t& result : std::span(positions.mutable_data<int64_t>() + begin, end - begin)) {
      uint64_t position = 0;  // Can wrap only for a point outside.
      bool is_inside = true;
      for (const uint64_t limit : limits) {
        is_inside &= static_cast<uint64_t>(*coordinate) < limit;
        position = (position * limit) + *coordinate++;
      }
      result = is_inside ? static_cast<int64_t>(position) : -1;
    }
  });
  return positions;
}

Tensor GatherChecked(TaskRunner& pool, const Tensor& params, std::span<const int64_t> indices,
                     const GatherGeometry& geometry) {
  Tensor result(params.dtype(), geometry.result);
  if (result.size() == 0) return result;
  const auto copy_rows = [&](int64_t begin, int64_t end, auto move) {
    const int64_t row_bytes = geometry.inner * static_cast<int64_t>(SizeOf(params.dtype()));
    std::byte* to = result.mutable_data() + (begin * row_bytes);
    int64_t first = begin % geometry.count;
    for (int64_t table = begin / geometry.count; begin < end; ++table, first = 0) {
      const std::byte* const from = params.data() + (table * geometry.limit * row_bytes);
      const int64_t batch = geometry.batch > 1 ? table / geometry.outer : 0;
      const int64_t count = std::min(geometry.count - first, end - begin);
      for (const int64_t index : indices.subspan((batch * geometry.count) + first, count)) {
        move(from + (index * row_bytes), to);
        to += row_bytes;
      }
      begin += count;
    }
  };
  pool.ParallelFor(geometry.batch * geometry.outer * geometry.count,
                   0.5 + cpu::NanosecondsToMove(params.dtype(), geometry.inner),
                   [&](int64_t begin, int64_t end) {
                     cpu::WithMover(params.dtype(), geometry.inner,
                                    [&](auto move) { copy_rows(begin, end, move); });
                   });
  return result;
}

}  // namespace millstream::ops
