#pragma once

#include "millstream/ops/nn/multiplier.h"
#include "millstream/ops/nn/window_sweep.h"
#include "millstream/ops/nn/winograd.h"

namespace millstream::ops {

// Runs one node's convolutions on the CPU. Thread-safe.
class Convolver {
 public:
  // Requires: `dtype` is a WorkingType().
  Convolver(Device& device, DType dtype, bool filter_is_constant)
      : pool_(device.pool()),
        device_(device),
        kernel_(TileKernel::For(dtype)),
        depthwise_(FindRowSweep(SweepKind::kWeightedSum, dtype)),
        multiply_(device, dtype, filter_is_constant) {}

  // `images` have their channels last. `filter` is [height taps, width taps, channels of a group,
  // output channels]. Requires: both have this object's dtype and agree with `window`, and the
  // number of groups divides the output channels.
  absl::StatusOr<Tensor> operator()(const Window& window, const Tensor& images,
                                    const Tensor& filter, const Epilogue& epilogue) const;

  const Weights& weights() const { return multiply_.weights(); }

 private:
  struct Job;

  Tensor RunDepthwise(const Job& job) const;
  Tensor RunAsTiles(const Job& job) const;
  std::optional<Tensor> TryWinograd(const Job& job) const;
  std::optional<Tensor> TryOneDnn(const Job& job) const;

  TaskRunner& pool_;
  Device& device_;
  TileKernel kernel_;
  RowSweep depthwise_;  // May be null.
  Winograd winograd_;
  Multiplier multiply_;
};

}  // namespace millstream::ops
