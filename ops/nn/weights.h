#pragma once

#include <memory>
#include <optional>

#include "millstream/core/device.h"
#include "millstream/ops/nn/blocks.h"
#include "millstream/ops/nn/onednn.h"
#include "millstream/ops/nn/tiles.h"
#include "millstream/ops/nn/weight_cache.h"

namespace millstream::ops {

// The right-hand matrices of products, as a TileKernel reads them. Strides count elements.
struct Panels {
  const Tensor& source;
  std::optional<Tensor> packed;  // Read in place of `source`.
  int64_t matrix_stride;
  int64_t column_stride;  // Holds for the first column of a panel.
  int64_t row_stride;

  const std::byte* At(int64_t matrix, int64_t column) const {
    return (packed ? *packed : source).data() +
           (((matrix * matrix_stride) + (column * column_stride)) * SizeOf(source.dtype()));
  }
};

// oneDNN's code and packed weights for the blocks of rows of one result.
struct PackedBlocks {
  struct Variant {
    int64_t rows;
    std::shared_ptr<const OneDnn::Convolution> code;
    Tensor weights;
  };

  void Run(int64_t rows, const void* input, void* out) const {
    const Variant& variant = rows == full.rows ? full : last;
    variant.code->Run(static_cast<const float*>(input), variant.weights, static_cast<float*>(out));
  }

  Variant full;
  Variant last;
};

// Prepares one node's right-hand operand or filter, and remembers the result while the operand
// stays the same. Thread-safe; copies share what is remembered.
class Weights {
 public:
  struct Matrices {
    int64_t depth;
    int64_t columns;
    bool transposed = false;
  };

  // `constant`: the operand is known never to change.
  Weights(Device& device, bool constant)
      : device_(device), caches_(std::make_shared<Caches>(constant)) {}

  Tensor Converted(const Tensor& weights, DType dtype) const;

  // What `pack` makes of `weights`, remembered unless they keep changing.
  Tensor Packed(const Tensor& weights, WeightCache::Layout layout,
                absl::FunctionRef<Tensor()> pack) const {
    return caches_->packed.FindOrMake(weights, layout, pack);
  }

  // Nothing if packing gains nothing, or the weights keep changing.
  std::optional<Panels> KeptPanels(const Tensor& weights, const Matrices& matrices,
                                   const TileKernel& kernel) const;

  // Reads `weights` in place, unless packing is needed or repays itself over `rows` rows.
  Panels PanelsForOneCall(const Tensor& weights, const Matrices& matrices, int64_t rows,
                          const TileKernel& kernel) const;

  // The first of those two that gives panels.
  Panels ForTiles(const Tensor& weights, const Matrices& matrices, int64_t rows,
                  const TileKernel& kernel) const;

  // Requires: `matrices` are not transposed, or are vectors.
  static Panels InPlace(const Tensor& weights, const Matrices& matrices) {
    return {weights, std::nullopt, matrices.depth * matrices.columns, 1, matrices.columns};
  }

  // Nothing if the weights keep changing, or oneDNN has no fast code. Requires: it is loaded.
  std::optional<PackedBlocks> ForOneDnn(
      const Tensor& weights, const Blocks& rows,
      absl::FunctionRef<OneDnn::Geometry(int64_t block_rows)> describe) const;

 private:
  struct Caches {
    explicit Caches(bool constant) : converted(constant), packed(constant) {}
    WeightCache converted;
    WeightCache packed;
  };

  Device& device_;
  std::shared_ptr<Caches> caches_;
};

}  // namespace millstream::ops
