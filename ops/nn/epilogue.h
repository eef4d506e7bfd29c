#pragma once

#include <cstdint>

#include "millstream/core/task_runner.h"
#include "millstream/core/tensor.h"

namespace millstream::ops {

// What follows a float32 product or convolution, applied to the result while it is still in
// registers or in the cache: activation((x + bias) * scale + shift). Each array has one element for
// each column or channel, and may be null.
struct Epilogue {
  enum class Activation : uint8_t { kNone, kRelu, kRelu6 };

  // The maximum over windows that lie side by side. Those that the edge cuts short are dropped,
  // unless `keeps_partial`.
  struct Pooling {
    bool active() const { return height > 1 || width > 1; }

    int64_t height = 1;
    int64_t width = 1;
    bool keeps_partial = false;
  };

  // Whether Apply() changes nothing.
  bool empty() const {
    return bias == nullptr && scale == nullptr && shift == nullptr &&
           activation == Activation::kNone;
  }

  // Takes whole rows of the result from `from` to `to`, which are the same or do not overlap.
  // Requires: they are the same if this is empty.
  void Apply(const void* from, void* to, int64_t rows, int64_t columns) const;

  // The same for all the rows of a tensor, on several threads if they are many.
  void ApplyToAll(TaskRunner& pool, const Tensor& from, Tensor& to, int64_t columns) const;

  const float* bias = nullptr;
  const float* scale = nullptr;
  const float* shift = nullptr;
  Activation activation = Activation::kNone;
  Pooling pooling = {};  // Comes last, and is not part of Apply(). Only a convolution has it.
};

}  // namespace millstream::ops
