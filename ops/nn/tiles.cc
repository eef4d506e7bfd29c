// A tile is as much of the result as fits in the vector registers. Each step along the depth loads
// one row of b's panel and adds it, times one element of a, to each row of the tile.
#include "millstream/ops/nn/tiles.h"

#include <bit>
#include <complex>
#include <vector>

#include "millstream/ops/nn/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "millstream/ops/nn/tiles.cc"
#include <hwy/foreach_target.h>

#include "millstream/ops/nn/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millstream::ops::HWY_NAMESPACE {
namespace {

// Six rows of this many vectors, with b's row and a's element, fill 32 or 16 registers.
// Multiplying 64-bit integers takes registers of its own, and too long to gain from sharing loads.
template <typename T>
constexpr int kPanelVectors = std::same_as<T, uint64_t>                 ? 1
                              : (HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3) ? 2
                                                                        : 4;

template <typename V>
HWY_INLINE V MultiplyAdd(V a, V b, V sum) {
  if constexpr (std::integral<hn::TFromV<V>>) {
    return hn::Add(hn::Mul(a, b), sum);
  } else {
    return hn::MulAdd(a, b, sum);
  }
}

// Where the rows of a block's `a` start, from row `first` on.
class RowStarts {
 public:
  HWY_INLINE RowStarts(const ProductBlock& block, int64_t first) : block_(block), in_line_(first) {
    if (first < block.rows_per_line) return;
    in_line_ = first % block.rows_per_line;
    line_start_ = first / block.rows_per_line * block.line_stride;
  }

  template <int kRows, typename T>
  HWY_INLINE std::array<const T*, kRows> Next(const T* a) {
    std::array<const T*, kRows> starts;
    if (HWY_LIKELY(in_line_ + kRows <= block_.rows_per_line)) {
      a += line_start_ + (in_line_ * block_.row_stride);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) starts[row] = a + (row * block_.row_stride);
      in_line_ += kRows;
      return starts;
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      if (in_line_ == block_.rows_per_line) {
        in_line_ = 0;
        line_start_ += block_.line_stride;
      }
      starts[row] = a + line_start_ + (in_line_++ * block_.row_stride);
    }
    return starts;
  }

 private:
  const ProductBlock& block_;
  int64_t in_line_;
  int64_t line_start_ = 0;
};

template <typename T, int kRows, int kVectors>
using Sums = std::array<std::array<typename PartialVector<T>::Vector, kVectors>, kRows>;

template <typename T, int kRows, int kVectors>
HWY_INLINE void StoreTile(const ProductBlock& block, Sums<T, kRows, kVectors>& sums, T* out,
                          const PartialVector<T>& last) {
  using Part = PartialVector<T>;
  const typename Part::Tag tag;
  if constexpr (std::same_as<T, float>) {
    if (block.epilogue != nullptr) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const VectorEpilogue finish(*block.epilogue, v + 1 < kVectors ? Part(Part::kLanes) : last,
                                    block.first_column + (v * Part::kLanes));
#pragma GCC unroll 8
        for (int row = 0; row < kRows; ++row) sums[row][v] = finish(sums[row][v]);
      }
    }
  }

  const int64_t out_stride = block.out_stride;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row, out += out_stride) {
#pragma GCC unroll 4
    for (int v = 0; v + 1 < kVectors; ++v) hn::StoreU(sums[row][v], tag, out + (v * Part::kLanes));
    last.Store(sums[row][kVectors - 1], out + ((kVectors - 1) * Part::kLanes));
  }
}

template <typename T, int kRows, int kVectors>
HWY_INLINE void MultiplyTile(const ProductBlock& block, const std::array<const T*, kRows> a,
                             const T* b, T* out, const PartialVector<T>& last) {
  using Part = PartialVector<T>;
  const typename Part::Tag tag;
  Sums<T, kRows, kVectors> sums;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[row][v] = hn::Zero(tag);
  }

  const int64_t b_stride = block.b_stride;
  const int64_t depth_stride = block.depth_stride;
  for (int64_t k : block.taps) {
    for (const int64_t end = k + (block.run_length * depth_stride); k != end;
         k += depth_stride, b += b_stride) {
      std::array<typename Part::Vector, kVectors> weights;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const T* from = b + (v * Part::kLanes);
        weights[v] = v + 1 < kVectors ? hn::LoadU(tag, from) : last.Load(from);
      }
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const auto factor = hn::Set(tag, a[row][k]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          sums[row][v] = MultiplyAdd(factor, weights[v], sums[row][v]);
        }
      }
    }
  }

  StoreTile<T, kRows, kVectors>(block, sums, out, last);
}

// Requires: `end - first` is a multiple of kRows.
template <typename T, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(const ProductBlock& block, int64_t first, int64_t end) {
  const PartialVector<T> last(block.columns - ((kVectors - 1) * PartialVector<T>::kLanes));
  const RowStarts first_starts(block, first);
  for (int64_t i = 0; i < block.batch.count; ++i) {
    const T* a = static_cast<const T*>(block.a) + (i * block.batch.a_stride);
    const T* b = static_cast<const T*>(block.b) + (i * block.batch.b_stride);
    T* out = static_cast<T*>(block.out) + (i * block.batch.out_stride);
    RowStarts starts = first_starts;
    for (int64_t row = first; row < end; row += kRows) {
      MultiplyTile<T, kRows, kVectors>(block, starts.Next<kRows>(a), b,
                                       out + (row * block.out_stride), last);
    }
  }
}

// Covers the rows from `first` on with the tallest tiles that fit.
template <typename T, int kRows, int kVectors>
HWY_INLINE void MultiplyRows(const ProductBlock& block, int64_t first) {
  int64_t end = block.rows - ((block.rows - first) % kRows);
  if (kRows == 6 && end > first && block.rows - end == 2) end -= kRows;  // 4 and 4 beat 6 and 2.
  if (end > first) MultiplyTiles<T, kRows, kVectors>(block, first, end);
  if constexpr (kRows > 1) MultiplyRows<T, (kRows > 4 ? 4 : kRows / 2), kVectors>(block, end);
}

template <typename T, int kVectors = kPanelVectors<T>>
void Multiply(const ProductBlock& block) {
  if constexpr (kVectors > 1) {
    if (block.columns <= (kVectors - 1) * PartialVector<T>::kLanes) {
      return Multiply<T, kVectors - 1>(block);
    }
  }
  MultiplyRows<T, (kVectors == kPanelVectors<T> ? 6 : 8), kVectors>(block, 0);
}

template <typename T>
void Dot(const void* a_elements, const void* b_elements, int64_t length, void* out) {
  using Part = PartialVector<T>;
  constexpr int kChains = 4;  // Independent sums hide the latency of an addition.
  const typename Part::Tag tag;
  const T* a = static_cast<const T*>(a_elements);
  const T* b = static_cast<const T*>(b_elements);
  std::array sums{hn::Zero(tag), hn::Zero(tag), hn::Zero(tag), hn::Zero(tag)};
  int64_t i = 0;
  while (i + (kChains * Part::kLanes) <= length) {
#pragma GCC unroll 4
    for (int chain = 0; chain < kChains; ++chain, i += Part::kLanes) {
      sums[chain] = MultiplyAdd(hn::LoadU(tag, a + i), hn::LoadU(tag, b + i), sums[chain]);
    }
  }
  auto sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  for (; i < length; i += Part::kLanes) {
    const Part part(length - i);
    sum = MultiplyAdd(part.Load(a + i), part.Load(b + i), sum);
  }
  *static_cast<T*>(out) = hn::GetLane(hn::SumOfLanes(tag, sum));
}

// Transposes a square of up to one vector a side. Dealing the lanes out into even and odd ones
// rotates the bits of each element's position by one, so log2(side) rounds swap its halves.
template <typename T>
HWY_INLINE void TransposeSquare(const Transposition& block, const T* from, T* to, int64_t rows,
                                int64_t columns) {
  using Part = PartialVector<T>;
  constexpr int kSide = Part::kLanes;
  const typename Part::Tag tag;
  const Part in(columns);
  const Part out(rows);
  const int64_t to_stride = block.to_stride;
  std::array<typename Part::Vector, kSide> lines;
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    lines[i] = i < rows ? in.Load(from + (i * block.from_stride)) : hn::Zero(tag);
  }
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int round = 0; round < std::countr_zero(unsigned{kSide}); ++round) {
    std::array<typename Part::Vector, kSide> dealt;
#pragma GCC unroll 8
    for (size_t i = 0; i < kSide / 2; ++i) {
      dealt[i] = hn::ConcatEven(tag, lines[(2 * i) + 1], lines[2 * i]);
      dealt[i + (kSide / 2)] = hn::ConcatOdd(tag, lines[(2 * i) + 1], lines[2 * i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) lines[i] = dealt[i];
  }
#endif
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    if (i < columns) out.Store(lines[i], to + (i * to_stride));
  }
}

template <typename T>
void Transpose(const Transposition& block) {
  constexpr int64_t kSide = PartialVector<T>::kLanes;
  for (int64_t column = 0; column < block.columns; column += kSide) {
    for (int64_t row = 0; row < block.rows; row += kSide) {
      const T* from = static_cast<const T*>(block.from) + (row * block.from_stride) + column;
      T* to = static_cast<T*>(block.to) + (column * block.to_stride) + row;
      row + kSide <= block.rows&& column + kSide <= block.columns
          ? TransposeSquare(block, from, to, kSide, kSide)
          : TransposeSquare(block, from, to, block.rows - row, block.columns - column);
    }
  }
}

template <typename T>
TileKernel KernelOf() {
  constexpr int64_t kLanes = PartialVector<T>::kLanes;
  return {kLanes, kPanelVectors<T> * kLanes, 0.25 / kLanes, Multiply<T>, Dot<T>, Transpose<T>};
}

// A complex product is two real ones: of a's real parts, and of its imaginary parts, with b's pairs
// taken as twice as many columns. Like TensorFlow's, it does not try to recover infinities.
template <typename T>
void MultiplyComplex(const ProductBlock& block) {
  std::vector<int64_t> taps(block.taps.begin(), block.taps.end());
  for (int64_t& tap : taps) tap *= 2;
  ProductBlock real = block;
  real.taps = taps;
  for (int64_t* count :
       {&real.columns, &real.row_stride, &real.line_stride, &real.depth_stride, &real.b_stride,
        &real.out_stride, &real.batch.a_stride, &real.batch.b_stride, &real.batch.out_stride}) {
    *count *= 2;
  }
  Multiply<T>(real);

  Tensor of_imaginary(kDTypeOf<T>, {real.batch.count, real.rows, real.columns});
  ProductBlock imaginary = real;
  imaginary.a = static_cast<const T*>(block.a) + 1;
  imaginary.out = of_imaginary.mutable_data();
  imaginary.out_stride = real.columns;
  imaginary.batch.out_stride = real.rows * real.columns;
  Multiply<T>(imaginary);

  const T* from = of_imaginary.data<T>();
  for (int64_t row = 0; row < real.batch.count * real.rows; ++row, from += real.columns) {
    T* out = static_cast<T*>(block.out) + (row / real.rows * real.batch.out_stride) +
             (row % real.rows * real.out_stride);
    for (int64_t i = 0; i < real.columns; i += 2) {
      out[i] -= from[i + 1];
      out[i + 1] += from[i];
    }
  }
}

template <typename T>
void DotComplex(const void* a, const void* b, int64_t length, void* out) {
  std::complex<T> sum;
  for (int64_t i = 0; i < length; ++i) {
    const std::complex<T> x = static_cast<const std::complex<T>*>(a)[i];
    const std::complex<T> y = static_cast<const std::complex<T>*>(b)[i];
    sum += (x.real() * y) + (x.imag() * std::complex(-y.imag(), y.real()));
  }
  *static_cast<std::complex<T>*>(out) = sum;
}

template <typename T>
void TransposeComplex(const Transposition& block) {
  for (int64_t column = 0; column < block.columns; ++column) {
    for (int64_t row = 0; row < block.rows; ++row) {
      static_cast<std::complex<T>*>(block.to)[(column * block.to_stride) + row] =
          static_cast<const std::complex<T>*>(block.from)[(row * block.from_stride) + column];
    }
  }
}

template <typename T>
TileKernel ComplexKernelOf() {
  const TileKernel real = KernelOf<T>();
  return {std::max<int64_t>(real.lanes / 2, 1),
          real.panel_width / 2,
          4 * real.nanoseconds_each,
          MultiplyComplex<T>,
          DotComplex<T>,
          TransposeComplex<T>};
}

TileKernel ChooseTileKernel(DType dtype) {
  switch (dtype) {
    case DType::kInt32:
      return KernelOf<uint32_t>();  // Unsigned, so that overflow is defined.
    case DType::kInt64:
      return KernelOf<uint64_t>();
    case DType::kComplex64:
      return ComplexKernelOf<float>();
    case DType::kComplex128:
      return ComplexKernelOf<double>();
    default:
      return dtype == DType::kFloat ? KernelOf<float>() : KernelOf<double>();
  }
}

}  // namespace
}  // namespace millstream::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millstream::ops {

HWY_EXPORT(ChooseTileKernel);

TileKernel TileKernel::For(DType dtype) { return HWY_DYNAMIC_DISPATCH(ChooseTileKernel)(dtype); }

}  // namespace millstream::ops
#endif
