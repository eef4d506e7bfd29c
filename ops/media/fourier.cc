#include "millstream/ops/media/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include "millstream/core/memory_guard.h"

namespace millstream::ops {
namespace {

// exp(-2 pi i * numerator / denominator)
std::complex<double> Turn(uint64_t numerator, uint64_t denominator) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(numerator % denominator) /
                             static_cast<double>(denominator));
}

FourierPlan::Table FirstTurns(int64_t count, int64_t denominator) {
  FourierPlan::Table table(count);
  for (int64_t k = 0; k < count; ++k) table[k] = Turn(k, denominator);
  return table;
}

// Divides `count` by its small factors, fours before twos, and lists them.
std::vector<int> TakeRadices(int64_t& count) {
  std::vector<int> radices;
  for (; count % 4 == 0; count /= 4) radices.push_back(4);
  for (int radix = 2; radix <= kMaxRadix; ++radix) {
    for (; count % radix == 0; count /= radix) radices.push_back(radix);
  }
  return radices;
}

}  // namespace

RealFourier::RealFourier(DType dtype, int64_t length)
    : dtype_(dtype),
      routines_(FindFourierRoutines(dtype)),
      plan_{.length = length, .count = length % 2 == 0 ? length / 2 : length} {
  int64_t rest = plan_.count;
  plan_.radices = TakeRadices(rest);
  const bool convolves = rest > 1;
  const auto points = convolves
                          ? static_cast<int64_t>(std::bit_ceil<uint64_t>((2 * plan_.count) - 1))
                          : plan_.count;
  constexpr size_t kTables = 4;
  memory::Require(kTables * points * sizeof(std::complex<double>));
  plan_.roots = FirstTurns(points, points);
  if (length % 2 == 0) plan_.halving = FirstTurns(plan_.count, length);
  if (convolves) PlanConvolution();
}

void RealFourier::PlanConvolution() {
  const size_t points = plan_.roots.size();
  int64_t rest = std::ssize(plan_.roots);
  plan_.radices = TakeRadices(rest);
  FourierPlan::Table x(points);
  FourierPlan::Table y(points);
  const auto count = static_cast<uint64_t>(plan_.count);
  for (uint64_t i = 0; i < count; ++i) {
    plan_.chirp.push_back(Turn(i * i, 2 * count));
    x[i] = x[(points - i) % points] = std::conj(plan_.chirp[i]) / static_cast<double>(points);
  }
  const void* const result =
      FindFourierRoutines(DType::kDouble).one_column(plan_, Task::kPassesOnly, x.data(), y.data());
  plan_.filter = std::move(result == x.data() ? x : y);
}

double RealFourier::nanoseconds_per_matrix() const {
  return (plan_.chirp.empty() ? 20 : 30) * static_cast<double>(plan_.roots.size());
}

Tensor RealFourier::NewWorkspace(int64_t columns) const {
  const int64_t bins = std::ssize(plan_.roots) + 1;
  return Tensor::Zeros(dtype_, {4 * bins, columns});  // The halves are x and y.
}

int64_t RealFourier::Run(Task task, Tensor& work) const {
  std::byte* const x = work.mutable_data();
  const Routines::Routine routine = work.dim(1) == 1 ? routines_.one_column : routines_.all_lanes;
  return routine(plan_, task, x, x + (work.bytes() / 2)) == x ? 0 : work.size() / 2;
}

}  // namespace millstream::ops
