// The innermost loops of matrix products and convolutions, on one thread.
#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include "millstream/core/dtype.h"
#include "millstream/ops/nn/epilogue.h"

namespace millstream::ops {

// out = a * b, for one panel of b's columns. Strides count elements.
//
// `a` need not be a matrix in memory, which lets a convolution read its image in place: a row is an
// output pixel, and the depth is made of one run of elements for each tap of the filter.
struct ProductBlock {
  static constexpr int64_t kOneTap = 0;

  int64_t rows;
  int64_t columns;  // At most TileKernel::panel_width.

  const void* a;
  int64_t row_stride;
  int64_t rows_per_line = std::numeric_limits<int64_t>::max();
  int64_t line_stride = 0;
  std::span<const int64_t> taps = {&kOneTap, 1};  // Where each run starts, from its row's start.
  int64_t run_length;
  int64_t depth_stride = 1;

  const void* b;  // taps.size() * run_length rows of adjacent columns.
  int64_t b_stride;

  void* out;
  int64_t out_stride;

  const Epilogue* epilogue = nullptr;  // Applied before the result is stored.
  int64_t first_column = 0;            // Among the epilogue's.

  // Small products of one shape cost less in one call. The strides lead from each to the next.
  struct Batch {
    int64_t count = 1;
    int64_t a_stride = 0;
    int64_t b_stride = 0;
    int64_t out_stride = 0;
  } batch = {};
};

// to[j * to_stride + i] = from[i * from_stride + j], for each row i and column j.
struct Transposition {
  int64_t rows;
  int64_t columns;
  const void* from;
  int64_t from_stride;
  void* to;
  int64_t to_stride;
};

// The loops for one element type on this processor.
struct TileKernel {
  // Requires: `dtype` is a WorkingType().
  static TileKernel For(DType dtype);

  int64_t lanes;            // Fewer columns than this take just as long.
  int64_t panel_width;      // A multiple of `lanes`.
  double nanoseconds_each;  // Roughly, for one multiplication and addition.
  void (*multiply)(const ProductBlock& block);
  void (*dot)(const void* a, const void* b, int64_t length, void* out);
  void (*transpose)(const Transposition& block);
};

}  // namespace millstream::ops
