// For kernels that are driven by a tensor of indices.
#pragma once

#include <span>
#include <string_view>

#include "millstream/ops/array/gather_geometry.h"
#include "millstream/ops/array/layout.h"

namespace millstream {

// A tensor of any integer dtype as int64, so that each loop over indices is compiled once.
absl::StatusOr<Tensor> WideIndices(const Tensor& indices);

// The same, after checking that all are in [0, limit). `name` is for the message.
absl::StatusOr<Tensor> IndicesBelow(int64_t limit, std::string_view name, const Tensor& indices);

}  // namespace millstream

namespace millstream::ops {

// For each row of a matrix of int64 coordinates, its flat position among the first axes of
// `extents`, or -1 if it lies outside.
Tensor Ravel(TaskRunner& pool, const Tensor& points, std::span<const int64_t> extents);

// The reverse, for one point. Requires: `position` lies within `extents`.
inline void Unravel(int64_t position, std::span<const int64_t> extents, int64_t* point) {
  for (int64_t axis = std::ssize(extents) - 1; axis > 0; position /= extents[axis--]) {
    point[axis] = position % extents[axis];
  }
  if (!extents.empty()) point[0] = position;
}

// Requires: every index is in [0, geometry.limit).
Tensor GatherChecked(TaskRunner& pool, const Tensor& params, std::span<const int64_t> indices,
                     const GatherGeometry& geometry);

// The rows of `width` elements at `indices`, as a tensor of `shape`. Requires: they exist.
inline Tensor TakeRows(TaskRunner& pool, const Tensor& rows, int64_t width,
                       std::span<const int64_t> indices, const Shape& shape) {
  return GatherChecked(
      pool, rows, indices,
      {.result = shape, .batch = 1, .outer = 1, .count = std::ssize(indices), .inner = width});
}

}  // namespace millstream::ops
