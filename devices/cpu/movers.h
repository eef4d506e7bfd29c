// Functors that copy one run of elements, for the inner loops of kernels that only move data.
// Choosing one by size rather than by dtype keeps such loops to a few instantiations.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "millstream/core/dtype.h"
#include "millstream/core/memory_guard.h"

namespace millstream::cpu {

template <size_t kBytes>
struct FixedMover {
  void operator()(const std::byte* from, std::byte* to) const { std::memcpy(to, from, kBytes); }
};

// A short run is two moves that may overlap each other, which is faster than calling memcpy.
struct ByteMover {
  void operator()(const std::byte* from, std::byte* to) const {
    if (bytes > 64) {
      std::memcpy(to, from, bytes);
    } else if (bytes >= 16) {
      bytes >= 32 ? MoveEnds<32>(from, to) : MoveEnds<16>(from, to);
    } else if (bytes >= 4) {
      bytes >= 8 ? MoveEnds<8>(from, to) : MoveEnds<4>(from, to);
    } else if (bytes >= 1) {
      bytes >= 2 ? MoveEnds<2>(from, to) : MoveEnds<1>(from, to);
    }
  }

  template <size_t kBytes>
  void MoveEnds(const std::byte* from, std::byte* to) const {
    std::memcpy(to, from, kBytes);
    std::memcpy(to + bytes - kBytes, from + bytes - kBytes, kBytes);
  }

  size_t bytes;
};

struct ObjectMover {
  void operator()(const std::byte* from, std::byte* to) const {
    Visit(ObjectTypes{}, dtype, [&]<typename T>() {
      memory::CopyObjects(reinterpret_cast<const T*>(from), count, reinterpret_cast<T*>(to));
    });
  }

  DType dtype;
  int64_t count;
};

// Calls `visit(move)`, where `move(from, to)` copies `count` consecutive elements of `dtype`.
template <typename Visitor>
void WithMover(DType dtype, int64_t count, Visitor visit) {
  if (!IsPlain(dtype)) return visit(ObjectMover{dtype, count});
  switch (const size_t bytes = count * SizeOf(dtype)) {
    case 1:
      return visit(FixedMover<1>());
    case 2:
      return visit(FixedMover<2>());
    case 4:
      return visit(FixedMover<4>());
    case 8:
      return visit(FixedMover<8>());
    case 16:
      return visit(FixedMover<16>());
    default:
      return visit(ByteMover{bytes});
  }
}

// A rough time for one move, for TaskRunner::ParallelFor().
inline double NanosecondsToMove(DType dtype, int64_t count) {
  const auto elements = static_cast<double>(count);
  return IsPlain(dtype) ? 0.3 + (0.02 * elements * static_cast<double>(SizeOf(dtype)))
                        : 10 * elements;
}

}  // namespace millstream::cpu
