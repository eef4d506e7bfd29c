// A strided copy is cut into planes of two axes, and those into tiles that fit in the cache. Each
// tile goes to the loop that suits its strides: runs, a fill, a transpose or element by element.
#include "millstream/devices/cpu/cpu_device.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "millstream/devices/cpu/movers.h"

namespace millstream {
namespace {

constexpr int64_t kTileBytes = 32 << 10;
constexpr int64_t kTransposedTileColumns = 64;
constexpr int64_t kTinyElements = 256;  // Not worth simplifying or tiling.
constexpr int64_t kTinyPlaneCells = 32;
constexpr int64_t kShortRunBytes = 256;
constexpr size_t kVectorBytes = 16;  // Every CPU that we run on has such registers.

// Strides count bytes.
struct Axis {
  int64_t extent;
  int64_t from;
  int64_t to;
};

// Rows and columns of cells, each of which is `cell_elements` consecutive elements.
struct Plane {
  int64_t cell_bytes() const { return cell_elements * static_cast<int64_t>(SizeOf(dtype)); }
  bool transposed() const { return rows.from == cell_bytes() && columns.from != 0; }

  Plane Part(int64_t row, int64_t row_count, int64_t column, int64_t column_count) const {
    Plane part = *this;
    part.from += (row * rows.from) + (column * columns.from);
    part.to += (row * rows.to) + (column * columns.to);
    part.rows.extent = std::min(row_count, rows.extent - row);
    part.columns.extent = std::min(column_count, columns.extent - column);
    return part;
  }

  const std::byte* from;
  std::byte* to;
  Axis rows;
  Axis columns;
  DType dtype;
  int64_t cell_elements = 1;
};

// Arguments by value, here and below: stores through a byte pointer could alias anything else.
template <typename Mover>
void MoveAlong(const std::byte* from, std::byte* to, Axis axis, Mover move) {
#pragma GCC unroll 2
  for (int64_t i = 0; i < axis.extent; ++i) move(from + (i * axis.from), to + (i * axis.to));
}

template <typename Mover>
void MoveCells(const Plane& plane, Mover move) {
  Axis outer = plane.rows;
  Axis inner = plane.columns;
  if (inner.extent < 8 && outer.extent > inner.extent) std::swap(outer, inner);
  MoveAlong(plane.from, plane.to, outer,
            [=](const std::byte* from, std::byte* to) { MoveAlong(from, to, inner, move); });
}

// Requires: each row repeats one cell into consecutive memory.
template <size_t kBytes>
void FillRows(const Plane& plane) {
  const size_t bytes = plane.columns.extent * kBytes;
  MoveAlong(plane.from, plane.to, plane.rows, [bytes](const std::byte* from, std::byte* to) {
    std::array<std::byte, 4 * kVectorBytes> pattern;
#pragma GCC unroll 16
    for (size_t at = 0; at < pattern.size(); at += kBytes) std::memcpy(&pattern[at], from, kBytes);
    if (bytes >= kShortRunBytes && std::memcmp(&pattern[0], &pattern[1], kBytes) == 0) {
      std::memset(to, static_cast<int>(pattern[0]), bytes);
      return;
    }
    size_t done = 0;
    for (; done + pattern.size() <= bytes; done += pattern.size()) {
      std::memcpy(to + done, pattern.data(), pattern.size());
    }
    cpu::ByteMover{bytes % pattern.size()}(pattern.data(), to + done);
  });
}

// Transposes a square of one vector a side. Interleaving the first half of the vectors with the
// second rotates the bits of each element's position by one, so log2(side) rounds swap its halves.
template <typename Lane, size_t... kLane>
void TransposeSquare(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                     std::index_sequence<kLane...> /*lanes*/) {
  constexpr size_t kSide = sizeof...(kLane);
  struct Line {
    Lane __attribute__((vector_size(kVectorBytes))) lanes;
  };
  std::array<Line, kSide> lines;
  (std::memcpy(&lines[kLane], from + (static_cast<int64_t>(kLane) * from_stride), kVectorBytes),
   ...);
#pragma GCC unroll 4
  for (size_t round = 1; round < kSide; round *= 2) {
    const std::array<Line, kSide> old = lines;
#pragma GCC unroll 8
    for (size_t i = 0; i < kSide / 2; ++i) {
      const auto a = old[i].lanes;
      const auto b = old[i + (kSide / 2)].lanes;
      lines[2 * i].lanes = __builtin_shufflevector(a, b, ((kLane / 2) + (kLane % 2 * kSide))...);
      lines[(2 * i) + 1].lanes =
          __builtin_shufflevector(a, b, (((kSide + kLane) / 2) + (kLane % 2 * kSide))...);
    }
  }
  (std::memcpy(to + (static_cast<int64_t>(kLane) * to_stride), &lines[kLane], kVectorBytes), ...);
}

// Requires: a cell is one Lane; columns are consecutive in the source, and rows in the target.
template <typename Lane>
void Transpose(const Plane& plane) {
  constexpr int64_t kSide = kVectorBytes / sizeof(Lane);
  const Axis rows = plane.rows;
  const Axis columns = plane.columns;
  const auto squares = [](Axis axis) {
    return Axis{axis.extent / kSide, axis.from * kSide, axis.to * kSide};
  };
  MoveAlong(plane.from, plane.to, squares(rows), [=](const std::byte* row, std::byte* target) {
    MoveAlong(row, target, squares(columns), [=](const std::byte* from, std::byte* to) {
      TransposeSquare<Lane>(from, columns.from, to, rows.to, std::make_index_sequence<kSide>());
    });
  });
  const int64_t rows_done = rows.extent / kSide * kSide;
  const int64_t columns_done = columns.extent / kSide * kSide;
  const cpu::FixedMover<sizeof(Lane)> move;
  MoveCells(plane.Part(0, rows_done, columns_done, kSide), move);
  MoveCells(plane.Part(rows_done, kSide, 0, columns.extent), move);
}

// Uses vectors if the strides allow it.
template <typename Lane>
void MoveLanes(const Plane& plane) {
  if (plane.columns.to == sizeof(Lane)) {
    if (plane.columns.from == 0 && plane.columns.extent >= 8) return FillRows<sizeof(Lane)>(plane);
    if (plane.transposed()) return Transpose<Lane>(plane);
  }
  MoveCells(plane, cpu::FixedMover<sizeof(Lane)>());
}

void CopyPlane(const Plane& plane) {
  const int64_t cell_bytes = plane.cell_bytes();
  if (plane.columns.from == cell_bytes && plane.columns.to == cell_bytes) {
    return cpu::WithMover(plane.dtype, plane.columns.extent * plane.cell_elements,
                          [&](auto move) { MoveAlong(plane.from, plane.to, plane.rows, move); });
  }
  switch (IsPlain(plane.dtype) ? cell_bytes : 0) {
    case 1:
      return MoveLanes<uint8_t>(plane);
    case 2:
      return MoveLanes<uint16_t>(plane);
    case 4:
      return MoveLanes<uint32_t>(plane);
    case 8:
      return MoveLanes<uint64_t>(plane);
    default:
      cpu::WithMover(plane.dtype, plane.cell_elements, [&](auto move) { MoveCells(plane, move); });
  }
}

// A copy as loops around a plane.
class LoopNest {
 public:
  LoopNest(const StridedCopy& copy, const Tensor& from, Tensor& to) : rank_(copy.rank) {
    const auto size = static_cast<int64_t>(SizeOf(from.dtype()));
    plane_.from = from.data() + (copy.from.offset * size);
    plane_.to = to.mutable_data() + (copy.to.offset * size);
    plane_.dtype = from.dtype();
    for (int i = 0; i < rank_; ++i) {
      loops_[i] = {copy.extents[i], copy.from.strides[i] * size, copy.to.strides[i] * size};
    }
  }

  // Requires: at most two axes.
  void RunWhole() {
    plane_.columns = PopLoop();
    plane_.rows = PopLoop();
    CopyPlane(plane_);
  }

  void RunInTiles(TaskRunner& pool) {
    ChoosePlane();
    const int64_t cells = std::max<int64_t>(kTileBytes / plane_.cell_bytes() / layers_.extent, 1);
    const int64_t widest =
        plane_.transposed() ? std::max(kTransposedTileColumns, cells / plane_.rows.extent) : cells;
    const int64_t width = std::min(plane_.columns.extent, widest);
    const int64_t height = std::clamp<int64_t>(cells / width, 1, plane_.rows.extent);
    // Tile positions are two more loops. They move no pointer, since Plane::Part() does that.
    loops_[rank_++] = {(plane_.rows.extent + height - 1) / height, 0, 0};
    loops_[rank_++] = {(plane_.columns.extent + width - 1) / width, 0, 0};
    int64_t tiles = 1;
    for (int i = 0; i < rank_; ++i) tiles *= loops_[i].extent;
    const int64_t runs = plane_.columns.from == plane_.cell_bytes() ? height : height * width;
    const double each =
        static_cast<double>(runs * layers_.extent) *
        cpu::NanosecondsToMove(plane_.dtype, height * width / runs * plane_.cell_elements);
    pool.ParallelFor(tiles, each,
                     [&](int64_t begin, int64_t end) { CopyTiles(begin, end, height, width); });
  }

 private:
  Axis PopLoop() { return rank_ > 0 ? loops_[--rank_] : Axis{1, 0, 0}; }

  void ChoosePlane() {
    Axis last = PopLoop();
    const int64_t size = plane_.cell_bytes();
    if (last.from == size && last.to == size && last.extent * size <= kShortRunBytes) {
      plane_.cell_elements = last.extent;
      last = PopLoop();
    }
    plane_.columns = last;
    // Rows run along the source's memory, if the columns do not, so that a tile uses whole cache
    // lines on both sides.
    Axis* const end = loops_.data() + rank_;
    Axis* const along = std::ranges::find(loops_.data(), end, plane_.cell_bytes(), &Axis::from);
    if (along != end) std::rotate(along, along + 1, end);
    plane_.rows = PopLoop();
    // Starting on a tiny plane costs more than copying it, so rows then run across many of them.
    if (rank_ > 0 && plane_.rows.extent * plane_.columns.extent < kTinyPlaneCells &&
        loops_[rank_ - 1].extent > plane_.rows.extent) {
      layers_ = std::exchange(plane_.rows, PopLoop());
    }
  }

  void CopyTiles(int64_t begin, int64_t end, int64_t height, int64_t width) const {
    std::array<int64_t, kMaxLoops> index;
    Plane plane = plane_;
    const auto advance = [&](int loop, int64_t steps) {
      index[loop] += steps;
      plane.from += steps * loops_[loop].from;
      plane.to += steps * loops_[loop].to;
    };
    int64_t rest = begin;
    for (int loop = rank_ - 1; loop >= 0; --loop) {
      index[loop] = 0;
      if (rest == 0) continue;
      advance(loop, rest % loops_[loop].extent);
      rest /= loops_[loop].extent;
    }
    for (int64_t tile = begin; tile < end; ++tile) {
      Plane part = plane.Part(index[rank_ - 2] * height, height, index[rank_ - 1] * width, width);
      MoveAlong(part.from, part.to, layers_, [&](const std::byte* from, std::byte* to) {
        part.from = from;
        part.to = to;
        CopyPlane(part);
      });
      int loop = rank_ - 1;
      for (; loop >= 0 && index[loop] + 1 == loops_[loop].extent; --loop) {
        advance(loop, -index[loop]);
      }
      if (loop >= 0) advance(loop, 1);
    }
  }

  static constexpr int kMaxLoops = StridedCopy::kMaxAxes;  // Tile loops replace the plane's axes.

  std::array<Axis, kMaxLoops> loops_;
  int rank_;
  Plane plane_;
  Axis layers_{1, 0, 0};  // A short loop within each tile.
};

// A few long strings that are repeated many times are refused at once, not when memory runs out.
void RequireCharacters(const Tensor& strings, int64_t copies) {
  size_t bytes = 0;
  for (const std::string& element : strings.values<std::string>()) bytes += element.size();
  memory::Require(std::min<__uint128_t>(__uint128_t{bytes} * copies, SIZE_MAX));
}

}  // namespace

void CopyOnHost(TaskRunner& pool, const StridedCopy& copy, const Tensor& from, Tensor& to) {
  const int64_t size = copy.size();
  if (size == 0) return;
  if (from.dtype() == DType::kString && size > from.size())
    RequireCharacters(from, size / from.size());
  if (copy.rank <= 2 && size <= kTinyElements) return LoopNest(copy, from, to).RunWhole();
  LoopNest(copy.Simplified(), from, to).RunInTiles(pool);
}

void CpuDevice::Copy(const StridedCopy& copy, const Tensor& from, Tensor& to) {
  CopyOnHost(pool(), copy, from, to);
}

}  // namespace millstream
