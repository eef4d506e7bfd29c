// Ops that read or write at positions given by a tensor.
#include "millstream/devices/cpu/movers.h"
#include "millstream/ops/array/indices.h"
#include "millstream/ops/families.h"
#include "millstream/ops/resource_binding.h"
#include "millstream/resources/variable.h"

namespace millstream::ops {
namespace {

absl::StatusOr<Tensor> GatherAlong(Device& device, const Tensor& params, const Tensor& indices,
                                   int64_t axis, int64_t batch_dims) {
  MILLSTREAM_ASSIGN_OR_RETURN(
      const auto geometry, GatherGeometry::Of(params.shape(), indices.shape(), axis, batch_dims));
  if (geometry.result.size() == 0) return Tensor(params.dtype(), geometry.result);
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor wide, IndicesBelow(geometry.limit, "indices", indices));
  return GatherChecked(device.pool(), params, wide.values<int64_t>(), geometry);
}

absl::StatusOr<Tensor> Gather(Device& device, const Tensor& params, const Tensor& indices) {
  return GatherAlong(device, params, indices, 0, 0);
}

absl::StatusOr<Tensor> GatherV2(Device& device, const Tensor& params, const Tensor& indices,
                                int64_t axis, const Attr<int64_t>& batch_dims) {
  return GatherAlong(device, params, indices, axis, *batch_dims);
}

absl::StatusOr<Tensor> ResourceGather(Device& device, Variable& variable, const Tensor& indices,
                                      const Attr<int64_t>& batch_dims, const Attr<DType>& dtype) {
  if (*batch_dims < 0) return InvalidArgument("batch_dims is negative: ", *batch_dims);
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor params, variable.Read());
  if (params.dtype() != *dtype) {
    return InvalidArgument("the variable holds ", params, " but dtype is ", *dtype);
  }
  return GatherAlong(device, device.Adopt(params), indices, *batch_dims, *batch_dims);
}

// The last axis of `indices` holds coordinates along the first axes of `params`.
absl::StatusOr<Tensor> GatherNd(Device& device, const Tensor& params, const Tensor& indices,
                                const Attr<std::string>& policy) {
  if (params.rank() == 0 || indices.rank() == 0 || indices.shape().dims().back() > params.rank()) {
    return InvalidArgument("the last axis of indices ", indices, " must hold coordinates in ",
                           params);
  }
  if (!policy->empty() && *policy != "DEFAULT" && *policy != "ERROR" && *policy != "IGNORE") {
    return InvalidArgument("bad_indices_policy ", Quoted(*policy), " is not ERROR or IGNORE");
  }
  const int depth = static_cast<int>(indices.shape().dims().back());
  Ints extents = ExtentsOf(indices.shape());
  extents.pop_back();
  const int64_t count = Shape(extents).size();
  for (const int64_t extent : params.shape().dims().subspan(depth)) extents.push_back(extent);
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(extents));
  if (count > 0 && params.size() == 0) return InvalidArgument("params ", params, " is empty");

  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor wide, WideIndices(indices));
  Tensor positions = Ravel(device.pool(), wide.Reshaped({count, depth}), params.shape().dims());
  const std::span<int64_t> rows = positions.mutable_values<int64_t>();
  std::vector<int64_t> outside;
  for (auto row = rows.begin(); (row = std::find(row, rows.end(), -1)) != rows.end(); *row = 0) {
    outside.push_back(row - rows.begin());
    if (*policy == "IGNORE") continue;
    return InvalidArgument("index ", wide.values<int64_t>().subspan(outside[0] * depth, depth),
                           " is outside ", params);
  }
  const int64_t width = CountBetween(params.shape(), depth, params.rank());
  Tensor result = TakeRows(device.pool(), params, width, rows, shape);
  if (!outside.empty()) {
    const Tensor zeros = Tensor::Zeros(params.dtype(), {width});
    for (const int64_t i : outside) CopyElements(zeros, 0, result, i * width, width);
  }
  return result;
}

absl::StatusOr<Tensor> OneHot(Device& device, const Tensor& indices, int64_t depth,
                              const Tensor& on_value, const Tensor& off_value,
                              const Attr<int64_t>& axis) {
  MILLSTREAM_ASSIGN_OR_RETURN(
      const auto geometry,
      OneHotGeometry::Of(indices.shape(), depth, on_value.shape(), off_value.shape(), *axis));
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor wide, WideIndices(indices));
  Tensor result = Filled(device, geometry.result, off_value);
  if (result.size() == 0) return result;
  cpu::WithMover(result.dtype(), 1, [&](auto move) {
    const auto* index = wide.data<int64_t>();
    for (int64_t outer = 0; outer < geometry.outer; ++outer) {
      for (int64_t inner = 0; inner < geometry.inner; ++inner, ++index) {
        if (*index < 0 || *index >= depth) continue;
        const int64_t position = (((outer * depth) + *index) * geometry.inner) + inner;
        move(on_value.data(), result.mutable_data() + (position * SizeOf(result.dtype())));
      }
    }
  });
  return result;
}

// The shape of what each element of `indices` stands for in `data`.
absl::StatusOr<Shape> RowShape(const Tensor& indices, const Tensor& data) {
  const std::span<const int64_t> extents = data.shape().dims();
  if (data.rank() < indices.rank() ||
      !std::ranges::equal(extents.first(indices.rank()), indices.shape().dims())) {
    return InvalidArgument("the shape of data ", data, " must start with that of indices ",
                           indices);
  }
  return Shape(extents.subspan(indices.rank()));
}

// merged[indices[m][i]] = data[m][i]. The last write wins, and rows never written are zero.
absl::StatusOr<Tensor> DynamicStitch(Inputs indices, Inputs data) {
  if (data.empty()) return InvalidArgument("there is nothing to stitch");
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape row, RowShape(indices[0], data[0]));
  int64_t rows = 0;
  for (size_t m = 0; m < data.size(); ++m) {
    MILLSTREAM_ASSIGN_OR_RETURN(const Shape other, RowShape(indices[m], data[m]));
    if (other != row) {
      return InvalidArgument("data[0] has rows of ", row, " but data[", m, "] has rows of ", other);
    }
    for (const int64_t index : indices[m].values<int32_t>()) {
      if (index < 0) return InvalidArgument("indices[", m, "] holds the negative index ", index);
      rows = std::max(rows, index + 1);
    }
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, row.Batch(rows));
  Tensor merged = Tensor::Zeros(data[0].dtype(), shape);
  const size_t row_bytes = row.size() * SizeOf(merged.dtype());
  cpu::WithMover(merged.dtype(), row.size(), [&](auto move) {
    for (size_t m = 0; m < data.size(); ++m) {
      for (const std::byte* from = data[m].data(); const int32_t i : indices[m].values<int32_t>()) {
        move(std::exchange(from, from + row_bytes), merged.mutable_data() + (i * row_bytes));
      }
    }
  });
  return merged;
}

// Output p holds, in order, the rows of `data` whose partition is p.
absl::Status DynamicPartition(const Tensor& data, const Tensor& partitions, Outputs outputs) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape row, RowShape(partitions, data));
  const std::span<const int32_t> chosen = partitions.values<int32_t>();
  std::vector<int64_t> counts(outputs.size());
  for (const int32_t p : chosen) {
    if (p < 0 || p >= outputs.size()) {
      return IndicesBelow(outputs.size(), "partitions", partitions).status();
    }
    ++counts[p];
  }
  std::vector<std::byte*> ends(outputs.size());
  for (int64_t p = 0; p < outputs.size(); ++p) {
    MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, row.Batch(counts[p]));
    outputs[p] = Tensor(data.dtype(), shape);
    ends[p] = outputs[p].mutable_data();
  }
  cpu::WithMover(data.dtype(), row.size(), [&](auto move) {
    const size_t row_bytes = row.size() * SizeOf(data.dtype());
    std::byte** const end_of = ends.data();
    for (const std::byte* from = data.data(); const int32_t p : chosen) {
      move(std::exchange(from, from + row_bytes), std::exchange(end_of[p], end_of[p] + row_bytes));
    }
  });
  return absl::OkStatus();
}

}  // namespace

void RegisterGatherOps(OpRegistry& ops) {
  ops.Define(kPure, "Gather(params: Tparams, indices: host Tindices) -> output: Tparams")
      .Cpu(Gather);
  ops.Define(kPure,
             "GatherV2(params: Tparams, indices: host Tindices, axis: host Taxis, batch_dims=0) "
             "-> output: Tparams")
      .Cpu(GatherV2);
  ops.Define(kReads,
             "ResourceGather(resource: resource, indices: host Tindices, batch_dims=0, dtype) "
             "-> output: dtype")
      .Cpu(ResourceGather);
  ops.Define(kPure,
             "GatherNd(params: Tparams, indices: Tindices, bad_indices_policy='') "
             "-> output: Tparams")
      .Cpu(GatherNd);
  ops.Define(kPure,
             "OneHot(indices: host TI, depth: int32, on_value: T, off_value: T, axis=-1, TI=int64) "
             "-> output: T")
      .Cpu(OneHot);
  ops.Define(kPure, "DynamicStitch(indices: N * int32, data: N * T) -> merged: T")
      .Cpu(DynamicStitch);
  ops.Define(kPure, "DynamicPartition(data: T, partitions: int32) -> outputs: num_partitions * T")
      .Cpu(DynamicPartition);
}

}  // namespace millstream::ops
