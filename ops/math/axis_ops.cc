// Ops that walk one axis in order: the place of the extreme, the k largest, running totals.
#include <algorithm>
#include <numeric>
#include <vector>

#include "millstream/ops/array/layout.h"
#include "millstream/ops/families.h"
#include "millstream/ops/math/cast.h"
#include "millstream/ops/math/functors.h"
#include "millstream/ops/math/reducer.h"

namespace millstream::ops {
namespace {

using OrderedTypes = TypeList<float, double, int32_t, int64_t, uint64_t>;

// `x` as one of the OrderedTypes.
absl::StatusOr<Tensor> Ordered(TaskRunner& pool, const Tensor& x) {
  const DType dtype = x.dtype() == DType::kBool ? DType::kInt32 : ComputedAs(x.dtype());
  if (!Visit(OrderedTypes{}, dtype, []<typename T>() {})) {
    return InvalidArgument(x.dtype(), " values have no order");
  }
  return Cast(pool, x, dtype);
}

absl::Status RequireIndexType(DType dtype, int64_t extent) {
  uint64_t most = 0;
  Visit(IntegerTypes{}, dtype, [&]<typename T>() { most = fn::kHighest<T>; });
  if (most > 0 && (extent == 0 || static_cast<uint64_t>(extent - 1) <= most))
    return absl::OkStatus();
  return InvalidArgument("indices into an axis of ", extent, " elements do not fit in ", dtype);
}

template <typename Beats, typename T>
constexpr T kWorst = std::same_as<Beats, fn::Greater> ? fn::kLowest<T> : fn::kHighest<T>;

// Where the extreme value first occurs. NaN never wins.
template <typename Beats, typename T>
int64_t FindExtreme(const T* x, int64_t count) {
  T best = kWorst<Beats, T>;
  int64_t where = 0;
  for (int64_t i = 0; i < count; ++i) {  // No branch, since short rows would mispredict it.
    where += (i - where) & -int64_t{Beats{}(x[i], best)};
    best = std::same_as<Beats, fn::Greater> ? std::max(best, x[i]) : std::min(best, x[i]);
  }
  return where;
}

// The same for each of `width` columns, whose rows lie `stride` apart.
template <typename Beats, typename T>
void FindExtremes(const T* x, int64_t rows, int64_t stride, int64_t width, T* __restrict best,
                  int64_t* __restrict where) {
  if (stride == 1 && rows <= 64) {
    *where = FindExtreme<Beats>(x, rows);
    return;
  }
  std::fill_n(best, width, kWorst<Beats, T>);
  std::fill_n(where, width, 0);
  for (int64_t row = 0; row < rows; ++row, x += stride) {
    for (int64_t column = 0; column < width; ++column) {
      if (Beats{}(x[column], best[column])) [[unlikely]] {
        best[column] = x[column];
        where[column] = row;
      }
    }
  }
}

template <typename Beats>
absl::StatusOr<Tensor> ArgExtreme(Device& device, const Tensor& input, int64_t dimension,
                                  const Attr<DType>& output_type) {
  MILLSTREAM_ASSIGN_OR_RETURN(const int axis, ResolveAxis(dimension, input.rank()));
  if (input.dim(axis) == 0) return InvalidArgument("axis ", axis, " of ", input, " is empty");
  MILLSTREAM_RETURN_IF_ERROR(RequireIndexType(*output_type, input.dim(axis)));
  MILLSTREAM_ASSIGN_OR_RETURN(const auto plan,
                              Reduction::Of(input.shape(), {&dimension, 1}, false));
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor x, Ordered(device.pool(), input));
  if (x.size() == 0) return Tensor(*output_type, plan.shape);

  const auto pass = Reduction::Pass::Along(x.shape(), axis);
  Tensor where(DType::kInt64, plan.shape);
  const double cost = 0.3 * static_cast<double>(pass.extent);
  device.pool().ParallelFor(where.size(), cost, [&](int64_t begin, int64_t end) {
    Visit(OrderedTypes{}, x.dtype(), [&]<typename T>() {
      std::array<T, 512> best;
      while (begin < end) {
        const int64_t column = pass.inner == 1 ? 0 : begin % pass.inner;
        const int64_t width = std::min({end - begin, pass.inner - column, std::ssize(best)});
        FindExtremes<Beats>(x.data<T>() + (begin - column) * pass.extent + column, pass.extent,
                            pass.inner, width, best.data(), where.mutable_data<int64_t>() + begin);
        begin += width;
      }
    });
  });
  return Cast(device.pool(), std::move(where), *output_type);
}

// Writes the k largest of a row in falling order. Equal values keep their order, and NaN is
// largest. Candidates gather until there are 2k, when the worse half goes and the bar for entry
// rises.
template <typename T>
void FindLargest(std::span<const T> row, int64_t k, std::vector<std::pair<T, int64_t>>& kept,
                 T* values, int64_t* indices) {
  const auto exceeds = [](T a, T b) { return !(a <= b) && !std::isnan(b); };
  const auto precedes = [&](const auto& a, const auto& b) {
    if (a.first < b.first || a.first > b.first) [[likely]]
      return a.first > b.first;
    return exceeds(a.first, b.first) || (!exceeds(b.first, a.first) && a.second < b.second);
  };
  const auto keep_best = [&] {
    std::nth_element(kept.begin(), kept.begin() + k - 1, kept.end(), precedes);
    kept.resize(k);
    return kept.back().first;
  };
  kept.clear();
  for (int64_t i = 0; i < k; ++i) kept.emplace_back(row[i], i);
  T bar = std::ranges::max_element(kept, precedes)->first;
  for (int64_t i = k; i < std::ssize(row); ++i) {
    if (!exceeds(row[i], bar)) continue;
    kept.emplace_back(row[i], i);
    if (std::ssize(kept) == 2 * k) bar = keep_best();
  }
  if (std::ssize(kept) > k) keep_best();
  std::sort(kept.begin(), kept.end(), precedes);
  for (int64_t i = 0; i < k; ++i) std::tie(values[i], indices[i]) = kept[i];
}

absl::StatusOr<Tuple> TopK(Device& device, const Tensor& input, const Tensor& k_input,
                           const Attr<DType>& index_type) {
  if (k_input.rank() != 0 || !Visit(IntegerTypes{}, k_input.dtype(), []<typename T>() {})) {
    return InvalidArgument("k must be an integer scalar, not ", k_input);
  }
  const int64_t k = Cast(device.pool(), k_input, DType::kInt64).scalar<int64_t>();
  if (input.rank() == 0 || k < 0 || k > input.dim(input.rank() - 1)) {
    return InvalidArgument("cannot take ", k, " elements from the last axis of ", input);
  }
  const int64_t length = input.dim(input.rank() - 1);
  MILLSTREAM_RETURN_IF_ERROR(RequireIndexType(*index_type, length));
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor x, Ordered(device.pool(), input));

  Ints dims(x.shape().dims().begin(), x.shape().dims().end());
  dims.back() = k;
  Tensor values(x.dtype(), Shape(dims));
  Tensor indices(DType::kInt64, values.shape());
  const auto cost = static_cast<double>(length + 100 * k);
  device.pool().ParallelFor(k > 0 ? values.size() / k : 0, cost, [&](int64_t begin, int64_t end) {
    Visit(OrderedTypes{}, x.dtype(), [&]<typename T>() {
      std::vector<std::pair<T, int64_t>> kept;
      for (int64_t row = begin; row < end; ++row) {
        FindLargest(x.values<T>().subspan(row * length, length), k, kept,
                    values.mutable_data<T>() + row * k, indices.mutable_data<int64_t>() + row * k);
      }
    });
  });
  return Tuple{Cast(device.pool(), std::move(values), input.dtype()),
               Cast(device.pool(), std::move(indices), *index_type)};
}

// Running totals down `rows` rows of `width` elements, each `step` elements after the one before.
template <typename F, typename T>
void Scan(const T* x, T* z, int64_t rows, int64_t step, int64_t width, bool exclusive) {
  for (int64_t column = 0; column < width; ++column) {
    z[column] = exclusive ? fn::Identity<F, T>() : x[column];
  }
  if (!exclusive) x += rows > 1 ? step : 0;
  if (width == 1) {  // The total can stay in a register.
    T total = *z;
    for (int64_t row = 1; row < rows; ++row)
      z[row * step] = total = F{}(total, x[(row - 1) * step]);
    return;
  }
  for (int64_t row = 1; row < rows; ++row) {
    const T* __restrict terms = x + (row - 1) * step;
    const T* __restrict before = z + (row - 1) * step;
    T* __restrict after = z + row * step;
    for (int64_t column = 0; column < width; ++column)
      after[column] = F{}(before[column], terms[column]);
  }
}

template <typename F>
absl::StatusOr<Tensor> Cumulate(Device& device, const Tensor& input, int64_t dimension,
                                const Attr<bool>& exclusive, const Attr<bool>& reverse) {
  using Types = OrderedTypes::With<std::complex<double>>;
  MILLSTREAM_ASSIGN_OR_RETURN(const int axis, ResolveAxis(dimension, input.rank()));
  if (!Visit(Types{}, ComputedAs(input.dtype()), []<typename T>() {})) {
    return InvalidArgument("expected numbers but got ", input);
  }
  if (input.size() == 0) return input;
  const Tensor x = Cast(device.pool(), input, ComputedAs(input.dtype()));
  const auto pass = Reduction::Pass::Along(x.shape(), axis);
  const int64_t slab = pass.extent * pass.inner;
  Tensor z(x.dtype(), x.shape());
  device.pool().ParallelFor(
      pass.outer, 0.5 * static_cast<double>(slab), [&](int64_t begin, int64_t end) {
        Visit(Types{}, x.dtype(), [&]<typename T>() {
          for (int64_t outer = begin; outer < end; ++outer) {
            const int64_t first = outer * slab + (*reverse ? slab - pass.inner : 0);
            Scan<F>(x.data<T>() + first, z.mutable_data<T>() + first, pass.extent,
                    *reverse ? -pass.inner : pass.inner, pass.inner, *exclusive);
          }
        });
      });
  return Cast(device.pool(), std::move(z), input.dtype());
}

}  // namespace

void RegisterAxisOps(OpRegistry& ops) {
  constexpr std::string_view kArg =
      "(input: T, dimension: host Tidx, output_type=int64, Tidx=int32) -> output: output_type";
  constexpr std::string_view kScan =
      "(x: T, axis: host Tidx, exclusive=false, reverse=false, Tidx=int32) -> out: T";
  ops.Define(kPure, Text("ArgMax", kArg)).Cpu(ArgExtreme<fn::Greater>);
  ops.Define(kPure, Text("ArgMin", kArg)).Cpu(ArgExtreme<fn::Less>);
  ops.Define(kPure, Text("Cumsum", kScan)).Cpu(Cumulate<fn::Add>);
  ops.Define(kPure, Text("Cumprod", kScan)).Cpu(Cumulate<fn::Mul>);
  ops.Define(kPure,
             "TopKV2(input: T, k: host Tk, index_type=int32, Tk=int32)"
             " -> values: T, indices: index_type")
      .Cpu(TopK);
}

}  // namespace millstream::ops
