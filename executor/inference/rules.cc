#include "millstream/executor/inference/rules.h"

#include <absl/strings/str_split.h>

namespace millstream::inference {
namespace {

int64_t Bounded(int64_t number) { return std::clamp(number, -kLargestNumber, kLargestNumber); }

}  // namespace

int64_t Times(int64_t a, int64_t b) {
  int64_t product = 0;
  if (a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product)) return kUnknown;
  return product <= kLargestNumber ? product : kUnknown;
}

absl::StatusOr<PartialShape> Unify(const PartialShape& a, const PartialShape& b) {
  if (!a.CompatibleWith(b)) return InvalidArgument("shapes ", a, " and ", b, " must be equal");
  if (!a.dims || !b.dims) return a.dims ? a : b;
  Dims dims = *a.dims;
  for (size_t i = 0; i < dims.size(); ++i) dims[i] = std::max(dims[i], (*b.dims)[i]);
  return PartialShape{std::move(dims)};
}

absl::StatusOr<size_t> AxisOf(int64_t axis, size_t rank) {
  const int64_t position = axis < 0 ? axis + static_cast<int64_t>(rank) : axis;
  if (position >= 0 && std::cmp_less(position, rank)) return position;
  return InvalidArgument("there is no axis ", axis, " among ", rank);
}

std::optional<Dims> Site::Integers(size_t input) const {
  if (!in[input].integers) return std::nullopt;
  Dims known;
  for (const std::optional<int64_t>& element : *in[input].integers) {
    if (!element) return std::nullopt;
    known.push_back(*element);
  }
  return known;
}

std::optional<int64_t> Site::Integer(size_t input) const {
  const auto& integers = in[input].integers;
  return integers && integers->size() == 1 ? integers->front() : std::nullopt;
}

PartialShape Site::AsShape(size_t input) const {
  const Dims* length = dims(input);
  if (length == nullptr || length->size() != 1) return {};
  if (length->front() < 0 || length->front() > kMostIntegers) return {};
  Dims result(length->front(), kUnknown);
  const auto& integers = in[input].integers;
  if (integers && integers->size() == result.size()) {
    for (size_t i = 0; i < result.size(); ++i) result[i] = (*integers)[i].value_or(kUnknown);
  }
  return {std::move(result)};
}

int64_t Site::Number(std::string_view attr) const {
  return Bounded(attrs.Get<int64_t>(attr).value_or(0));
}

Dims Site::Numbers(std::string_view attr) const {
  Dims numbers = attrs.Get<Dims>(attr).value_or(Dims());
  for (int64_t& number : numbers) number = Bounded(number);
  return numbers;
}

std::string Site::Word(std::string_view attr) const {
  return attrs.Get<std::string>(attr).value_or("");
}

absl::Status Site::Gives(PartialShape result) const {
  if (!out.empty()) out[0].shape = std::move(result);
  return absl::OkStatus();
}

void Rules::Add(std::string_view ops, Rule rule) {
  for (const absl::string_view op : absl::StrSplit(std::string(ops), ' ')) {
    rules_.emplace(op, rule);
  }
}

Rule Rules::Find(std::string_view op) const {
  const auto entry = rules_.find(op);
  return entry == rules_.end() ? nullptr : entry->second;
}

}  // namespace millstream::inference
