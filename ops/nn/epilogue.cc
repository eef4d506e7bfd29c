#include "millstream/ops/nn/epilogue.h"

#include <array>
#include <utility>

#include "millstream/ops/nn/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "millstream/ops/nn/epilogue.cc"
#include <hwy/foreach_target.h>

#include "millstream/ops/nn/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millstream::ops::HWY_NAMESPACE {
namespace {

using Part = PartialVector<float>;

constexpr int64_t kStripRows = 12;  // Few enough to share a set of the first-level cache.

// Goes down one vector's width of columns at a time, whose terms stay in registers.
void ApplyInStrips(const Epilogue& epilogue, const float* from, float* to, int64_t rows,
                   int64_t columns) {
  for (int64_t top = 0; top < rows; top += kStripRows) {
    const int64_t height = std::min(kStripRows, rows - top);
    for (int64_t column = 0; column < columns; column += Part::kLanes) {
      const Part part(columns - column);
      const VectorEpilogue finish(epilogue, part, column);
      const int64_t first = (top * columns) + column;
      // Partial vectors overlap, and a load would wait for the store of the row before it.
      std::array<Part::Vector, kStripRows> loaded;
#pragma GCC unroll 4
      for (int64_t i = 0; i < height; ++i) loaded[i] = part.Load(from + first + (i * columns));
#pragma GCC unroll 4
      for (int64_t i = 0; i < height; ++i)
        part.Store(finish(loaded[i]), to + first + (i * columns));
    }
  }
}

// Narrow rows are joined, as many at a time as a vector has lanes, so that they fill whole vectors.
void ApplyEpilogue(const Epilogue& epilogue, const float* from, float* to, int64_t rows,
                   int64_t columns) {
  constexpr int64_t kWidestJoined = Part::kLanes / 2;
  const int64_t joined_rows = columns <= kWidestJoined ? rows / Part::kLanes : 0;
  const int64_t joined_columns = columns * Part::kLanes;
  if (joined_rows > 0) {
    Epilogue joined = epilogue;
    std::array<float, 3 * kWidestJoined * Part::kLanes> repeated;
    float* next = repeated.data();
    for (const float** term : {&joined.bias, &joined.scale, &joined.shift}) {
      if (*term == nullptr) continue;
      for (int64_t i = 0; i < joined_columns; ++i) {
        next[i] = i < columns ? (*term)[i] : next[i - columns];
      }
      *term = std::exchange(next, next + joined_columns);
    }
    ApplyInStrips(joined, from, to, joined_rows, joined_columns);
  }
  const int64_t done = joined_rows * joined_columns;
  ApplyInStrips(epilogue, from + done, to + done, rows - (joined_rows * Part::kLanes), columns);
}

}  // namespace
}  // namespace millstream::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millstream::ops {

HWY_EXPORT(ApplyEpilogue);

void Epilogue::Apply(const void* from, void* to, int64_t rows, int64_t columns) const {
  if (empty()) return;
  const auto apply = HWY_DYNAMIC_DISPATCH(ApplyEpilogue);
  apply(*this, static_cast<const float*>(from), static_cast<float*>(to), rows, columns);
}

void Epilogue::ApplyToAll(TaskRunner& pool, const Tensor& from, Tensor& to, int64_t columns) const {
  constexpr double kNanosecondsEach = 0.1;
  if (from.size() == 0) return;
  float* results = to.mutable_data<float>();
  pool.ParallelFor(from.size() / columns, kNanosecondsEach * static_cast<double>(columns),
                   [&](int64_t begin, int64_t end) {
                     Apply(from.data<float>() + (begin * columns), results + (begin * columns),
                           end - begin, columns);
                   });
}

}  // namespace millstream::ops
#endif
