// Winograd's minimal filtering, F(2x2, 3x3): each square of 2 by 2 outputs of a 3 by 3 convolution
// takes 16 multiplications for each pair of channels, where the definition takes 36.
#pragma once

#include <optional>

#include "millstream/ops/nn/epilogue.h"
#include "millstream/ops/nn/weights.h"
#include "millstream/ops/nn/window.h"

namespace millstream::ops {

// For ungrouped float32 convolutions. Thread-safe.
class Winograd {
 public:
  // Uses the same instruction set as a TileKernel that is chosen at the same time.
  Winograd();

  // Whether the method applies, and is likely to be the fastest.
  static bool Suits(const Window& window);

  // Whether Run() can apply `pooling`.
  static bool Pools(const Epilogue::Pooling& pooling) {
    return pooling.height == 2 && pooling.width == 2;
  }

  // Writes `out`, which has been pooled if Pools(epilogue.pooling). Returns false, leaving `out`
  // undefined, if any sum was not finite: the method subtracts inputs from each other, so it may
  // give NaN where the definition gives infinity. Requires: Suits().
  bool Run(TaskRunner& pool, const Window& window, const Tensor& images, const Tensor& filter,
           const Weights& weights, const Epilogue& epilogue, Tensor& out) const;

  struct Job;
  struct Transforms {
    void (*filter)(const float* from, int64_t tap_stride, int64_t columns, float* to,
                   int64_t point_stride);
    void (*inputs)(const Job& job, int64_t first_square, int64_t squares, float* to);
    bool (*outputs)(const Job& job, int64_t first_square, int64_t squares, int64_t first_channel,
                    int64_t end_channel, const float* from);
  };

 private:
  Tensor Transformed(TaskRunner& pool, const Tensor& filter, const Blocks& panels) const;

  TileKernel kernel_;
  Transforms transforms_;
};

}  // namespace millstream::ops
