#include "millstream/ops/nn/weights.h"

#include "millstream/ops/math/cast.h"

namespace millstream::ops {
namespace {

// A matrix of up to this size is read from the cache about as fast in any order.
constexpr int64_t kSmallBytes = 96 << 10;
constexpr int64_t kRowsThatRepayPacking = 48;

bool MustPack(const Weights::Matrices& matrices) {
  return matrices.transposed && matrices.depth > 1 && matrices.columns > 1;
}

bool GainsByPacking(const Tensor& weights, const Weights::Matrices& matrices,
                    const TileKernel& kernel) {
  const auto element_bytes = static_cast<int64_t>(SizeOf(weights.dtype()));
  return matrices.columns > kernel.panel_width &&
         matrices.depth * matrices.columns * element_bytes > kSmallBytes;
}

// [matrix, panel, depth, width], where the last panel may be partly unused.
Tensor Pack(Device& device, const Tensor& weights, const Weights::Matrices& matrices,
            const TileKernel& kernel) {
  constexpr double kNanosecondsPerByte = 0.025;
  const int64_t depth = matrices.depth;
  const int64_t bytes = SizeOf(weights.dtype());
  const Blocks panels(matrices.columns, kernel.panel_width);
  const int64_t count = weights.size() / (depth * panels.total);
  Tensor packed(weights.dtype(), {count, panels.count, depth, panels.length});
  const int64_t panel_bytes = depth * panels.length * bytes;
  const auto pack = [&](const std::byte* matrix, int64_t first, int64_t columns, std::byte* to) {
    if (matrices.transposed) {
      return kernel.transpose(
          {columns, depth, matrix + (first * depth * bytes), depth, to, panels.length});
    }
    for (int64_t row = 0; row < depth; ++row, to += panels.length * bytes) {
      std::memcpy(to, matrix + (((row * panels.total) + first) * bytes), columns * bytes);
    }
  };
  device.pool().ParallelFor(
      count * panels.count, kNanosecondsPerByte * static_cast<double>(panel_bytes),
      [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          pack(weights.data() + (i / panels.count * depth * panels.total * bytes),
               panels.First(i % panels.count), panels.Length(i % panels.count),
               packed.mutable_data() + (i * panel_bytes));
        }
      });
  return packed;
}

Panels PanelsIn(Tensor packed, const Tensor& source) {
  const Shape shape = packed.shape();
  return {source, std::move(packed), shape[1] * shape[2] * shape[3], shape[2], shape[3]};
}

}  // namespace

Tensor Weights::Converted(const Tensor& weights, DType dtype) const {
  if (weights.dtype() == dtype) return weights;
  return caches_->converted.FindOrMake(weights, {WeightCache::Layout::kConverted},
                                       [&] { return Cast(device_.pool(), weights, dtype); });
}

std::optional<Panels> Weights::KeptPanels(const Tensor& weights, const Matrices& matrices,
                                          const TileKernel& kernel) const {
  if (!MustPack(matrices) && !GainsByPacking(weights, matrices, kernel)) return std::nullopt;
  if (weights.size() != matrices.depth * matrices.columns) return std::nullopt;  // Seldom weights.
  Tensor packed = caches_->packed.Find(
      weights,
      {WeightCache::Layout::kPanels, matrices.transposed ? -matrices.columns : matrices.columns},
      [&] { return Pack(device_, weights, matrices, kernel); });
  if (!packed.has_value()) return std::nullopt;
  return PanelsIn(std::move(packed), weights);
}

Panels Weights::PanelsForOneCall(const Tensor& weights, const Matrices& matrices, int64_t rows,
                                 const TileKernel& kernel) const {
  if (MustPack(matrices) ||
      (rows >= kRowsThatRepayPacking && GainsByPacking(weights, matrices, kernel))) {
    return PanelsIn(Pack(device_, weights, matrices, kernel), weights);
  }
  return InPlace(weights, matrices);
}

Panels Weights::ForTiles(const Tensor& weights, const Matrices& matrices, int64_t rows,
                         const TileKernel& kernel) const {
  std::optional<Panels> kept = KeptPanels(weights, matrices, kernel);
  return kept ? *std::move(kept) : PanelsForOneCall(weights, matrices, rows, kernel);
}

std::optional<PackedBlocks> Weights::ForOneDnn(
    const Tensor& weights, const Blocks& rows,
    absl::FunctionRef<OneDnn::Geometry(int64_t)> describe) const {
  const auto prepare = [&](int64_t block_rows) {
    PackedBlocks::Variant variant{block_rows, OneDnn::Get()->Prepare(describe(block_rows))};
    if (!variant.code) return variant;
    variant.weights =
        caches_->packed.Find(weights, {WeightCache::Layout::kOneDnn, variant.code->layout()},
                             [&] { return variant.code->Pack(weights); });
    return variant;
  };
  PackedBlocks packed{prepare(rows.length)};
  if (!packed.full.weights.has_value()) return std::nullopt;
  const int64_t last_rows = rows.Length(rows.count - 1);
  packed.last = last_rows == rows.length ? packed.full : prepare(last_rows);
  return packed.last.weights.has_value() ? std::optional(std::move(packed)) : std::nullopt;
}

}  // namespace millstream::ops
