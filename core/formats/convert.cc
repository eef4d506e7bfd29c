#include "millstream/core/formats/convert.h"

#include <cmath>
#include <limits>
#include <utility>

#include "millstream/core/formats/literal.h"

namespace millstream {
namespace formats {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64, "a Number must hold any int64");

template <typename T>
bool StoreReal(long double value, T& element) {
  if constexpr (std::integral<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value) || value < Limits::min() || value > Limits::max()) return false;
    element = static_cast<T>(value);
    return element == value;
  } else {
    element = T(static_cast<std::conditional_t<std::same_as<T, double>, double, float>>(value));
    return std::isfinite(static_cast<double>(element)) || !std::isfinite(value);
  }
}

// False if some value does not fit. Requires: integers become integers or wide floats, and floats
// become floats.
template <typename From, typename To>
bool ConvertAll(std::span<const From> values, To* __restrict converted) {
  int misfits = 0;
  const auto convert = [&](size_t i) {
    converted[i] = static_cast<To>(values[i]);
    if constexpr (std::integral<To>) {
      misfits |= int{!std::in_range<To>(values[i])};
    } else if constexpr (!std::integral<From> && sizeof(To) <= sizeof(From)) {
      misfits |= int{std::abs(+converted[i]) == INFINITY} & int{std::abs(+values[i]) != INFINITY};
    }
  };
  constexpr size_t kBlock = 16;  // At -O2, only loops of a fixed length are vectorised.
  size_t done = 0;
  for (; done + kBlock <= values.size(); done += kBlock) {
    for (size_t i = 0; i < kBlock; ++i) convert(done + i);
  }
  for (; done < values.size(); ++done) convert(done);
  return misfits == 0;
}

// What callers commonly hold, to what graphs commonly take. False for the rest, or on a misfit.
bool ConvertQuickly(const Tensor& tensor, Tensor& converted) {
  using Common = TypeList<float, double, int32_t, int64_t, uint8_t, Half, BFloat16>;
  bool fits = false;
  Visit(Common::With<int16_t>{}, tensor.dtype(), [&]<typename From>() {
    Visit(Common{}, converted.dtype(), [&]<typename To>() {
      constexpr bool kSuits = std::integral<From> ? std::is_arithmetic_v<To> : !std::integral<To>;
      if constexpr (kSuits && !std::same_as<From, To>) {
        fits = ConvertAll(tensor.values<From>(), converted.mutable_data<To>());
      }
    });
  });
  return fits;
}

}  // namespace

Number LoadNumber(const Tensor& tensor, int64_t index) {
  Number number;
  Visit(PlainTypes{}, tensor.dtype(),
        [&]<typename T>() { number = Number(tensor.data<T>()[index]); });
  return number;
}

bool StoreNumber(Number number, Tensor& tensor, int64_t index) {
  bool fits = false;
  Visit(PlainTypes{}, tensor.dtype(), [&]<typename T>() {
    T& element = tensor.mutable_data<T>()[index];
    if constexpr (kIsComplex<T>) {
      typename T::value_type real{};
      typename T::value_type imaginary{};
      fits = StoreReal(number.real(), real) && StoreReal(number.imag(), imaginary);
      element = {real, imaginary};
    } else {
      fits = number.imag() == 0 && StoreReal(number.real(), element);
    }
  });
  return fits;
}

}  // namespace formats

absl::StatusOr<Tensor> ConvertTensor(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  if (tensor.size() == 0 && dtype == DType::kString) return Tensor(dtype, tensor.shape());
  if (!IsPlain(tensor.dtype()) || !IsPlain(dtype) || tensor.device() != nullptr) {
    return InvalidArgument("cannot convert ", tensor.dtype(), " to ", dtype);
  }
  Tensor converted(dtype, tensor.shape());
  if (formats::ConvertQuickly(tensor, converted)) return converted;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (formats::StoreNumber(formats::LoadNumber(tensor, i), converted, i)) continue;
    return InvalidArgument("element ", i, " is ", FormatLiteral(tensor.View(i, Shape())),
                           ", which does not fit in ", dtype);
  }
  return converted;
}

}  // namespace millstream
