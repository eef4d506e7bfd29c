#pragma once

#include <complex>
#include <cstdint>
#include <vector>

#include "millstream/core/tensor.h"

namespace millstream::ops {

// The tables for real signals of one length. At its heart is a complex transform of `count` points.
struct FourierPlan {
  using Table = std::vector<std::complex<double>>;

  int64_t length;
  int64_t count;             // Half the length if that is even, or else all of it.
  std::vector<int> radices;  // The factors of roots.size(), one for each pass.
  Table roots;               // All roots of unity for `count` points, or for the convolution.
  Table halving;             // The roots for `length` points that join even and odd samples.

  // If `count` has a large prime factor, the transform is a convolution with this chirp, done at a
  // power of two (Bluestein's algorithm). Otherwise both are empty.
  Table chirp;
  Table filter;  // A spectrum.
};

// The discrete Fourier transform of real signals of one length, any length, in O(n log n).
// Immutable, so threads can share it.
//
// It works on the columns of a matrix, one signal in each lane of the processor's vectors, so that
// no value ever changes lanes. A spectrum takes two rows for each bin: real, then imaginary.
class RealFourier {
 public:
  // Requires: length > 0, and `dtype` is float or double.
  RealFourier(DType dtype, int64_t length);

  int64_t length() const { return plan_.length; }

  // How many columns to use for so many signals.
  int64_t ColumnsFor(int64_t signals) const { return signals < 3 ? 1 : routines_.lanes; }
  double nanoseconds_per_matrix() const;

  // A matrix of zeros for one thread to transform in. Requires: `columns` is from ColumnsFor().
  Tensor NewWorkspace(int64_t columns) const;

  // Each reads the first rows of `work`, and returns the element at which the result starts.
  int64_t Forward(Tensor& work) const { return Run(Task::kForward, work); }
  int64_t Inverse(Tensor& work) const { return Run(Task::kInverse, work); }

  enum class Task : uint8_t { kForward, kInverse, kPassesOnly };

  // Those of one instruction set. Each uses both x and y, and returns the one with the result.
  struct Routines {
    using Routine = void* (*)(const FourierPlan&, Task, void* x, void* y);
    Routine one_column;
    Routine all_lanes;
    int64_t lanes;
  };

 private:
  void PlanConvolution();
  int64_t Run(Task task, Tensor& work) const;

  DType dtype_;
  Routines routines_;
  FourierPlan plan_;
};

// The largest prime that a pass can have for its radix.
inline constexpr int kMaxRadix = 31;

RealFourier::Routines FindFourierRoutines(DType dtype);

}  // namespace millstream::ops
