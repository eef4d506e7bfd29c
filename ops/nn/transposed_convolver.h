#pragma once

#include "millstream/ops/math/loops.h"
#include "millstream/ops/nn/convolver.h"

namespace millstream::ops {

// Runs one node's transposed convolutions on the CPU: the gradient of a convolution with respect to
// its images. Thread-safe.
class TransposedConvolver {
 public:
  // Requires: `dtype` is a WorkingType().
  TransposedConvolver(Device& device, DType dtype, bool filter_is_constant);

  // `window` and `filter` are those of the convolution, and `gradient` has the shape of its result
  // and this object's dtype.
  absl::StatusOr<Tensor> operator()(const Window& window, const Tensor& gradient,
                                    const Tensor& filter) const;

 private:
  absl::StatusOr<Tensor> RunFlipped(const Window& window, const Tensor& gradient,
                                    const Tensor& filter) const;
  absl::Status RunAsPatches(const Window& window, const Tensor& gradient, const Tensor& filter,
                            Tensor& result) const;
  void SumPatches(const Window& window, const Tensor& patches, int64_t row, std::byte* out) const;

  Device& device_;
  Loop add_;
  Multiplier multiply_;
  Convolver convolve_;
};

}  // namespace millstream::ops
