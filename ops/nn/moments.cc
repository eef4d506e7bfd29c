// One pass sums each element's distance from the first of its channel, and the squares of those
// distances, in float64. So neither a large mean nor a large batch costs accuracy.
#include "millstream/ops/nn/moments.h"

#include <cmath>

#include "millstream/ops/nn/blocks.h"
#include "millstream/ops/nn/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "millstream/ops/nn/moments.cc"
#include <hwy/foreach_target.h>

#include "millstream/ops/nn/partial_vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millstream::ops::HWY_NAMESPACE {
namespace {

void AddDistances(const float* x, const double* origins, int64_t count, double* sums,
                  double* squares) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  constexpr int64_t kLanes = PartialVector<double>::kLanes;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto distance =
        hn::Sub(hn::PromoteTo(wide, hn::LoadU(narrow, x + i)), hn::LoadU(wide, origins + i));
    hn::StoreU(hn::Add(distance, hn::LoadU(wide, sums + i)), wide, sums + i);
    hn::StoreU(hn::MulAdd(distance, distance, hn::LoadU(wide, squares + i)), wide, squares + i);
  }
  for (; i < count; ++i) {
    const double distance = x[i] - origins[i];
    sums[i] += distance;
    squares[i] += distance * distance;
  }
}

}  // namespace
}  // namespace millstream::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millstream::ops {

HWY_EXPORT(AddDistances);

Moments MomentsOf(TaskRunner& pool, const Tensor& x, int64_t channels) {
  constexpr int64_t kLeastWidth = 128;
  constexpr int64_t kLeastBlockRows = 128;
  constexpr int64_t kMostBlocks = 64;
  constexpr double kNanosecondsEach = 0.1;
  if (x.size() == 0) {
    Tensor unknown(DType::kFloat, {channels});
    std::ranges::fill(unknown.mutable_values<float>(), std::nanf(""));
    return {unknown, unknown};
  }

  // Narrow rows are joined. The blocks do not depend on the threads, and so neither do the results.
  const int64_t width = std::min(DivideUp(kLeastWidth, channels) * channels, x.size());
  const Blocks blocks = Blocks::About(kMostBlocks, x.size(), kLeastBlockRows * width);
  const float* values = x.data<float>();
  Tensor origin_row(DType::kDouble, {width});
  double* origins = origin_row.mutable_data<double>();
  for (int64_t i = 0; i < width; ++i) {
    origins[i] = i >= channels ? origins[i - channels] : std::isfinite(values[i]) ? values[i] : 0;
  }
  Tensor totals = Tensor::Zeros(DType::kDouble, {blocks.count, 2, width});
  double* all = totals.mutable_data<double>();
  const auto add = HWY_DYNAMIC_DISPATCH(AddDistances);
  pool.ParallelFor(blocks.count, kNanosecondsEach * static_cast<double>(blocks.length),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t block = begin; block < end; ++block) {
                       double* sums = all + (2 * block * width);
                       const int64_t last = blocks.First(block) + blocks.Length(block);
                       for (int64_t at = blocks.First(block); at < last; at += width) {
                         add(values + at, origins, std::min(width, last - at), sums, sums + width);
                       }
                     }
                   });

  Moments moments{Tensor(DType::kFloat, {channels}), Tensor(DType::kFloat, {channels})};
  const double count = static_cast<double>(x.size()) / static_cast<double>(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    double sum = 0;
    double square = 0;
    for (const double* sums = all; sums < all + totals.size(); sums += 2 * width) {
      for (int64_t i = channel; i < width; i += channels) {
        sum += sums[i];
        square += sums[width + i];
      }
    }
    const double offset = sum / count;
    moments.mean.mutable_data<float>()[channel] = static_cast<float>(origins[channel] + offset);
    moments.variance.mutable_data<float>()[channel] =
        static_cast<float>(std::max((square / count) - (offset * offset), 0.0));
  }
  return moments;
}

}  // namespace millstream::ops
#endif
