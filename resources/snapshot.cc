#include "millstream/resources/snapshot.h"

#include <algorithm>
#include <cstring>

#include "millstream/core/formats/literal.h"

namespace millstream {
namespace {

constexpr size_t kMostDims = 6;
using ShortDims = std::array<int32_t, kMostDims>;

}  // namespace

Glimpse::Glimpse(std::string_view key) { SetText(key); }

Glimpse::Glimpse(int64_t key) : form_(kScalar), dtype_(DType::kInt64), count_(1) {
  std::memcpy(bytes_.data(), &key, sizeof(key));
}

Glimpse::Glimpse(const Tensor& value, std::optional<int64_t> row) : dtype_(value.dtype()) {
  const std::span<const int64_t> dims = value.shape().dims().subspan(row ? 1 : 0);
  const int64_t count = dims.empty() ? 1 : dims[0];
  const int64_t first = row.value_or(0) * count;
  const size_t bytes = count * SizeOf(dtype_);
  if (dims.empty() && dtype_ == DType::kString) {
    SetText(value.data<std::string>()[first]);
  } else if (dims.size() < 2 && IsPlain(dtype_) && value.device() == nullptr &&
             bytes <= bytes_.size()) {
    form_ = dims.empty() ? kScalar : kVector;
    count_ = count;
    std::copy_n(value.data<char>() + (first * SizeOf(dtype_)), bytes, bytes_.data());
  } else {
    form_ = kShape;
    count_ = dims.size();
    ShortDims shown{};
    for (size_t i = 0; i < std::min(dims.size(), kMostDims); ++i) {
      shown[i] = static_cast<int32_t>(std::min<int64_t>(dims[i], INT32_MAX));
    }
    bytes_ = std::bit_cast<decltype(bytes_)>(shown);
  }
}

Glimpse Glimpse::OfFirst(const Tuple& values) {
  return values.empty() ? Glimpse("()") : Glimpse(values[0]);
}

void Glimpse::SetText(std::string_view text) {
  form_ = text.size() > bytes_.size() ? kCutText : kText;
  count_ = text.copy(bytes_.data(), bytes_.size());
}

std::string Glimpse::Label() const {
  if (form_ == kText || form_ == kCutText) {
    return std::string(bytes_.data(), count_) + (form_ == kCutText ? "..." : "");
  }
  if (form_ == kShape) {
    const auto dims = std::bit_cast<ShortDims>(bytes_);
    return Text(dtype_, std::span(dims).first(std::min<size_t>(count_, kMostDims)),
                count_ > kMostDims ? "..." : "");
  }
  Tensor value(dtype_, form_ == kScalar ? Shape() : Shape({count_}));
  std::copy_n(bytes_.data(), value.bytes(), value.mutable_data<char>());
  return FormatLiteral(value);
}

}  // namespace millstream
