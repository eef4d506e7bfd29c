#include "millstream/ops/nn/multiplier.h"

#include <algorithm>
#include <cmath>

namespace millstream::ops {
namespace {

constexpr int64_t kTileBlockRows = 48;  // A multiple of every tile's height.
constexpr int64_t kOneDnnBlockRows = 128;
constexpr int64_t kLeastDotDepth = 32;
constexpr int64_t kMostDotRows = 4;
constexpr int64_t kMostBatchedRows = 8;  // Of products so small that a call for each would show.

// Reading a row of b costs about as much as multiplying it by this many elements of a.
constexpr int64_t kRowsPerRead = 4;
constexpr double kNanosecondsPerPiece = 10;

// Threads that share a short product spend much of what they gain on fetching its operands from
// each other, so it counts for only this part of its time.
constexpr double kGainOfShortProduct = 1.0 / 3;

}  // namespace

struct Multiplier::Job {
  // One block of one product's result.
  struct Piece {
    int64_t b_matrix;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
    const std::byte* a;
    std::byte* out;
  };

  int64_t a_row_stride() const { return attrs.transpose_a ? 1 : shape.depth; }
  int64_t a_depth_stride() const { return attrs.transpose_a ? shape.rows : 1; }
  Weights::Matrices b_matrices() const { return {shape.depth, shape.columns, attrs.transpose_b}; }
  bool has_one_b() const { return b.size() == shape.depth * shape.columns; }

  // For loops that do not apply the epilogue themselves.
  void Finish(TaskRunner& pool) const {
    if (!epilogue.empty()) epilogue.ApplyToAll(pool, out, out, shape.columns);
  }

  Piece PieceAt(int64_t product, int64_t row, int64_t rows, int64_t column, int64_t columns) const {
    const auto matrix_of = [&](const Tensor& operand, int64_t matrix_size) {
      const bool broadcasts = product > 0 && operand.size() != shape.count * matrix_size;
      return broadcasts ? shape.MatrixIndex(operand.shape(), product) : product;
    };
    const int64_t bytes = SizeOf(a.dtype());
    const int64_t a_size = shape.rows * shape.depth;
    return {.b_matrix = matrix_of(b, shape.depth * shape.columns),
            .rows = rows,
            .first_column = column,
            .columns = columns,
            .a = a.data() + (((matrix_of(a, a_size) * a_size) + (row * a_row_stride())) * bytes),
            .out = out.mutable_data() +
                   (((((product * shape.rows) + row) * shape.columns) + column) * bytes)};
  }

  double Nanoseconds(const TileKernel& kernel, int64_t rows, int64_t columns) const {
    const double work = static_cast<double>(rows + kRowsPerRead) *
                        static_cast<double>(std::max(columns, kernel.lanes) * shape.depth);
    return kNanosecondsPerPiece + (work * kernel.nanoseconds_each);
  }

  // Calls `multiply` on every block. Neighbours share their columns of b.
  template <typename Multiply>
  void ForEachPiece(TaskRunner& pool, const TileKernel& kernel, Blocks rows, Blocks columns,
                    Multiply multiply) const {
    const auto run = [&](int64_t product, int64_t column_block, int64_t row_block) {
      multiply(PieceAt(product, rows.First(row_block), rows.Length(row_block),
                       columns.First(column_block), columns.Length(column_block)));
    };
    const int64_t pieces = shape.count * columns.count * rows.count;
    if (pieces == 1) return run(0, 0, 0);
    double cost = Nanoseconds(kernel, rows.length, columns.length);
    if (cost * static_cast<double>(pieces) <= 2.0 * TaskRunner::kWorthAThread.count()) {
      cost *= kGainOfShortProduct;
    }
    pool.ParallelForArithmetic(pieces, cost, [&](int64_t begin, int64_t end) {
      int64_t row_block = begin % rows.count;
      int64_t column_block = begin / rows.count % columns.count;
      int64_t product = begin / rows.count / columns.count;
      for (int64_t i = begin; i < end; ++i) {
        run(product, column_block, row_block);
        if (++row_block < rows.count) continue;
        row_block = 0;
        if (++column_block < columns.count) continue;
        column_block = 0;
        ++product;
      }
    });
  }

  const ProductAttrs& attrs;
  const ProductShape& shape;
  const Tensor& a;
  const Tensor& b;
  const Epilogue& epilogue;
  Tensor& out;
};

absl::StatusOr<Tensor> Multiplier::operator()(const ProductAttrs& attrs, const Tensor& a,
                                              const Tensor& b, const Epilogue& epilogue) const {
  absl::StatusOr<ProductShape> checked = attrs.Check(a.shape(), b.shape());
  if (!checked.ok()) return std::move(checked).status();
  ProductShape& shape = *checked;
  Tensor out(a.dtype(), shape.result);
  if (out.size() == 0) return out;
  const Job job{attrs, shape, a, b, epilogue, out};
  if (job.has_one_b() && !attrs.transpose_a) {  // The batch is one tall matrix.
    shape.rows *= std::exchange(shape.count, 1);
  }

  const bool depth_is_adjacent =
      job.a_depth_stride() == 1 && (attrs.transpose_b || shape.columns == 1);
  const double work =
      static_cast<double>(shape.rows) * static_cast<double>(shape.depth * shape.columns);
  if (shape.depth == 0) {
    std::memset(out.mutable_data(), 0, out.bytes());
    job.Finish(device_.pool());
  } else if (depth_is_adjacent && shape.depth >= kLeastDotDepth &&
             std::min(shape.rows, shape.columns) <= kMostDotRows) {
    RunAsDots(job);
  } else if (attrs.transpose_b && shape.count == 1 && shape.rows <= kernel_.panel_width &&
             2 * shape.rows * (shape.depth + shape.columns) <= shape.depth * shape.columns) {
    const std::optional<Panels> kept = weights_.KeptPanels(b, job.b_matrices(), kernel_);
    kept ? RunAsTiles(job, *kept) : RunTransposed(job);
  } else if (attrs.transpose_a && shape.count == 1 && 2 * shape.columns <= kernel_.lanes &&
             shape.rows >= kernel_.lanes && shape.depth >= kLeastDotDepth) {
    RunTransposed(job);
  } else if (a.dtype() != DType::kFloat || work < OneDnn::kLeastWork || !TryOneDnn(job)) {
    RunAsTiles(job);
  }
  return out;
}

// A product with a vector would use one lane of a tile, or spend its time transposing b.
void Multiplier::RunAsDots(const Job& job) const {
  const ProductShape& shape = job.shape;
  const int64_t bytes = SizeOf(job.a.dtype());
  const int64_t row_bytes = shape.depth * bytes;
  job.ForEachPiece(
      device_.pool(), kernel_, {shape.rows, kTileBlockRows}, {shape.columns, kernel_.panel_width},
      [&](const Job::Piece& piece) {
        const std::byte* b =
            job.b.data() + (((piece.b_matrix * shape.columns) + piece.first_column) * row_bytes);
        for (int64_t row = 0; row < piece.rows; ++row) {
          for (int64_t column = 0; column < piece.columns; ++column) {
            kernel_.dot(piece.a + (row * row_bytes), b + (column * row_bytes), shape.depth,
                        piece.out + (((row * shape.columns) + column) * bytes));
          }
        }
      });
  job.Finish(device_.pool());
}

// Multiplies the transposes in the other order. Transposing a few rows of a and of the result costs
// less than transposing all of b; and a result with few columns fills vectors with its rows.
void Multiplier::RunTransposed(const Job& job) const {
  const ProductShape& shape = job.shape;
  Tensor transposed(job.out.dtype(), {shape.columns, shape.rows});
  const ProductAttrs attrs{.transpose_a = !job.attrs.transpose_b,
                           .transpose_b = !job.attrs.transpose_a};
  const ProductShape swapped_shape{transposed.shape(), 1, shape.columns, shape.depth, shape.rows};
  const Epilogue none;
  const Job swapped{attrs, swapped_shape, job.b, job.a, none, transposed};
  RunAsTiles(swapped,
             weights_.PanelsForOneCall(job.a, swapped.b_matrices(), shape.columns, kernel_));
  kernel_.transpose({shape.columns, shape.rows, transposed.data(), shape.rows,
                     job.out.mutable_data(), shape.columns});
  job.Finish(device_.pool());
}

void Multiplier::RunAsTiles(const Job& job) const {
  RunAsTiles(job, weights_.ForTiles(job.b, job.b_matrices(), job.shape.rows, kernel_));
}

void Multiplier::RunAsTiles(const Job& job, const Panels& panels) const {
  const ProductShape& shape = job.shape;
  const auto multiply = [&](const Job::Piece& piece, ProductBlock::Batch batch = {}) {
    kernel_.multiply({.rows = piece.rows,
                      .columns = piece.columns,
                      .a = piece.a,
                      .row_stride = job.a_row_stride(),
                      .run_length = shape.depth,
                      .depth_stride = job.a_depth_stride(),
                      .b = panels.At(piece.b_matrix, piece.first_column),
                      .b_stride = panels.row_stride,
                      .out = piece.out,
                      .out_stride = shape.columns,
                      .epilogue = job.epilogue.empty() ? nullptr : &job.epilogue,
                      .first_column = piece.first_column,
                      .batch = batch});
  };
  const int64_t a_size = shape.rows * shape.depth;
  if (shape.count == 1 || shape.rows > kMostBatchedRows || shape.columns > kernel_.panel_width ||
      job.a.size() != shape.count * a_size ||
      job.b.size() != shape.count * shape.depth * shape.columns) {
    return job.ForEachPiece(device_.pool(), kernel_, {shape.rows, kTileBlockRows},
                            {shape.columns, kernel_.panel_width}, multiply);
  }
  device_.pool().ParallelFor(
      shape.count, job.Nanoseconds(kernel_, shape.rows, shape.columns),
      [&](int64_t begin, int64_t end) {
        multiply(job.PieceAt(begin, 0, shape.rows, 0, shape.columns),
                 {end - begin, a_size, panels.matrix_stride, shape.rows * shape.columns});
      });
}

bool Multiplier::TryOneDnn(const Job& job) const {
  const ProductShape& shape = job.shape;
  const int64_t threads = DivideUp(device_.pool().threads() + 1, shape.count);
  const Blocks rows = Blocks::About(DivideUp(shape.rows, kOneDnnBlockRows * threads) * threads,
                                    shape.rows, /*unit=*/4);
  if (!OneDnn::SuitsOneCall(rows.length, shape.depth * shape.columns) || OneDnn::Get() == nullptr)
    return false;
  if (shape.count > 1 || job.attrs.transpose_a || !TryPackedOnOneDnn(job, rows))
    RunUnpackedOnOneDnn(job);
  return true;
}

bool Multiplier::TryPackedOnOneDnn(const Job& job, const Blocks& rows) const {
  const ProductShape& shape = job.shape;
  const auto packed = weights_.ForOneDnn(job.b, rows, [&](int64_t block_rows) {
    return OneDnn::Geometry{.width = {.input = block_rows, .output = block_rows},
                            .in_channels = shape.depth,
                            .out_channels = shape.columns,
                            .filter_transposed = job.attrs.transpose_b};
  });
  if (!packed) return false;
  job.ForEachPiece(device_.pool(), kernel_, rows, {shape.columns, shape.columns},
                   [&](const Job::Piece& piece) {
                     packed->Run(piece.rows, piece.a, piece.out);
                     job.epilogue.Apply(piece.out, piece.out, piece.rows, shape.columns);
                   });
  return true;
}

// Each call packs its parts of both operands, so the blocks are as few and as square as can be.
void Multiplier::RunUnpackedOnOneDnn(const Job& job) const {
  const ProductShape& shape = job.shape;
  const bool transpose_a = job.attrs.transpose_a;
  const bool transpose_b = job.attrs.transpose_b;
  const int64_t wanted = DivideUp(device_.pool().threads() + 1, shape.count);
  int64_t down = std::clamp<int64_t>(
      std::llround(std::sqrt(static_cast<double>(wanted * shape.rows) / shape.columns)), 1, wanted);
  while (wanted % down != 0) --down;
  job.ForEachPiece(
      device_.pool(), kernel_, Blocks::About(down, shape.rows, /*unit=*/8),
      Blocks::About(wanted / down, shape.columns, /*unit=*/16), [&](const Job::Piece& piece) {
        const float* b = job.b.data<float>() + (piece.b_matrix * shape.depth * shape.columns) +
                         (piece.first_column * (transpose_b ? shape.depth : 1));
        OneDnn::Get()->Multiply(piece.rows, shape.depth, piece.columns,
                                {reinterpret_cast<const float*>(piece.a),
                                 transpose_a ? shape.rows : shape.depth, transpose_a},
                                {b, transpose_b ? shape.depth : shape.columns, transpose_b},
                                reinterpret_cast<float*>(piece.out), shape.columns);
      });
  job.Finish(device_.pool());
}

}  // namespace millstream::ops
