// Ops that make a tensor from a few numbers.
#include <cmath>
#include <limits>

#include "millstream/ops/array/layout.h"
#include "millstream/ops/families.h"

namespace millstream::ops {
namespace {

// Old graphs write a scalar as a vector of one element.
absl::Status RequireScalar(std::string_view name, const Tensor& tensor) {
  if (tensor.rank() <= 1 && tensor.size() == 1) return absl::OkStatus();
  return InvalidArgument(name, " must be a scalar but is ", tensor);
}

absl::StatusOr<Tensor> Fill(Device& device, const Ints& dims, const Tensor& value) {
  MILLSTREAM_RETURN_IF_ERROR(RequireScalar("value", value));
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(dims));
  return Filled(device, shape, value);
}

absl::StatusOr<Kernel> MakeFillLike(const KernelSetup& setup, Tensor value) {
  if (!value.has_value()) return Unimplemented("there is no kernel for ", setup.inputs[0].dtype);
  return BindKernel(setup, [value = std::move(value)](Device& device, const Tensor& x) {
    return Filled(device, x.shape(), value);
  });
}

absl::StatusOr<Kernel> MakeZerosLike(const KernelSetup& setup) {
  const DType dtype = setup.inputs[0].dtype;
  return MakeFillLike(setup, IsPlain(dtype) || dtype == DType::kString ? ZeroOf(dtype) : Tensor());
}

absl::StatusOr<Kernel> MakeOnesLike(const KernelSetup& setup) {
  Tensor one;
  Visit(PlainTypes{}, setup.inputs[0].dtype,
        [&]<typename T>() { one = Tensor::Scalar(static_cast<T>(1)); });
  return MakeFillLike(setup, std::move(one));
}

// How many steps of `delta` start before `limit`. Requires: `delta` leads there.
template <typename T>
int64_t CountSteps(T start, T limit, T delta) {
  constexpr int64_t kTooMany = std::numeric_limits<int64_t>::max();
  if constexpr (std::is_integral_v<T>) {
    const auto gap = [](T a, T b) {
      return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
    };
    if (start == limit) return 0;
    return std::min<uint64_t>(1 + ((gap(start, limit) - 1) / gap(delta, 0)), kTooMany);
  } else {
    const T steps = std::ceil(std::abs((limit - start) / delta));
    return steps < static_cast<T>(kTooMany) ? static_cast<int64_t>(steps) : kTooMany;
  }
}

template <typename T>
absl::StatusOr<Tensor> RangeOf(TaskRunner& pool, T start, T limit, T delta) {
  if (!(delta > 0 ? start <= limit : delta < 0 && start >= limit)) {
    return InvalidArgument("steps of ", delta, " do not lead from ", start, " to ", limit);
  }
  const int64_t count = CountSteps(start, limit, delta);
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From({&count, 1}));
  Tensor result(kDTypeOf<T>, shape);
  T* const out = result.mutable_data<T>();
  // The product may overflow a signed type even though every element fits.
  using Sum = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                          std::type_identity<T>>::type;
  pool.ParallelFor(count, 0.2, [=](int64_t begin, int64_t end) {
    // Locals, which no store can alias, let these loops vectorise.
    const auto base = static_cast<Sum>(start);
    const auto stride = static_cast<Sum>(delta);
    if constexpr (std::is_integral_v<T>) {
      Sum value = base + (static_cast<Sum>(begin) * stride);
      for (int64_t i = begin; i < end; ++i, value += stride) out[i] = static_cast<T>(value);
    } else {  // A running sum would gather rounding errors.
      for (int64_t i = begin; i < end; ++i) out[i] = base + (static_cast<T>(i) * stride);
    }
  });
  if (count > 0) out[0] = start;  // Even if it is -0, or `delta` is infinite.
  return result;
}

absl::StatusOr<Tensor> Range(Device& device, const Tensor& start, const Tensor& limit,
                             const Tensor& delta) {
  MILLSTREAM_RETURN_IF_ERROR(RequireScalar("start", start));
  MILLSTREAM_RETURN_IF_ERROR(RequireScalar("limit", limit));
  MILLSTREAM_RETURN_IF_ERROR(RequireScalar("delta", delta));
  absl::StatusOr<Tensor> result;
  const bool known =
      Visit(TypeList<int32_t, int64_t, float, double>{}, start.dtype(), [&]<typename T>() {
        result = RangeOf(device.pool(), start.scalar<T>(), limit.scalar<T>(), delta.scalar<T>());
      });
  if (!known) return Unimplemented("there is no kernel for ", start.dtype(), "; cast the result");
  return result;
}

}  // namespace

void RegisterFillOps(OpRegistry& ops) {
  ops.Define(kPure, "Fill(dims: host index_type, value: T, index_type=int32) -> output: T")
      .AnyDevice(Fill);
  ops.Define(kPure, "ZerosLike(x: T) -> y: T").AnyDevice(MakeZerosLike);
  ops.Define(kPure, "OnesLike(x: T) -> y: T").AnyDevice(MakeOnesLike);
  ops.Define(kPure,
             "Range(start: host Tidx, limit: host Tidx, delta: host Tidx, Tidx=int32) "
             "-> output: host Tidx")
      .AnyDevice(Range);
}

}  // namespace millstream::ops
