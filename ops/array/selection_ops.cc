// Ops that pick elements by their values or their coordinates.
#include <bit>
#include <cmath>

#include <absl/container/flat_hash_map.h>

#include "millstream/ops/array/indices.h"
#include "millstream/ops/families.h"

namespace millstream::ops {
namespace {

// The flat positions of the elements that are not zero.
template <typename T>
Tensor NonzeroPositions(const Tensor& input) {
  const std::span<const T> values = input.values<T>();
  constexpr int64_t kBlock = 32;  // At -O2, only loops of a fixed length are vectorised.
  const auto count_block = [values](int64_t first) {
    const auto is_set = [](const T& value) {
      // Compilers vectorise loads of bytes, but not of bools.
      if constexpr (std::same_as<T, bool>) return reinterpret_cast<const uint8_t&>(value) != 0;
      return value != T{};
    };
    if (first + kBlock > std::ssize(values)) {
      return static_cast<uint8_t>(std::ranges::count_if(values.subspan(first), is_set));
    }
    uint8_t count = 0;
    for (int64_t i = 0; i < kBlock; ++i) count += is_set(values[first + i]);
    return count;
  };
  int64_t count = 0;
  for (int64_t first = 0; first < std::ssize(values); first += kBlock) count += count_block(first);
  Tensor positions(DType::kInt64, {count});
  auto* const out = positions.mutable_data<int64_t>();
  for (int64_t first = 0, found = 0; found < count; first += kBlock) {
    const int64_t enough = found + count_block(first);
    for (int64_t i = first; found < enough; ++i) {  // Has no branch on the values.
      out[found] = i;
      found += static_cast<int64_t>(values[i] != T{});
    }
  }
  return positions;
}

absl::StatusOr<Tensor> Where(const Tensor& input) {
  Tensor positions;
  if (!Visit(PlainTypes{}, input.dtype(),
             [&]<typename T>() { positions = NonzeroPositions<T>(input); })) {
    return InvalidArgument("the input must be bool or numeric but is ", input);
  }
  const Shape shape{positions.size(), input.rank()};
  if (input.rank() <= 1) return positions.View(0, shape);
  Tensor result(DType::kInt64, shape);
  auto* point = result.mutable_data<int64_t>();
  for (const int64_t position : positions.values<int64_t>()) {
    Unravel(position, input.shape().dims(), point);
    point += input.rank();
  }
  return result;
}

// Numbers the distinct values in order of appearance.
struct Groups {
  // `key_of(i)` has no value for an element that equals nothing, not even itself.
  template <typename Key>
  static Groups Find(int64_t count, absl::FunctionRef<std::optional<Key>(int64_t)> key_of) {
    Groups groups{.of_element = std::vector<int64_t>(count)};
    // Growing hashes every key again, which for strings is most of the work.
    constexpr int64_t kMostReserved = 1 << 16;
    absl::flat_hash_map<Key, int64_t> known(std::min(count, kMostReserved));
    for (int64_t i = 0; i < count; ++i) {
      const int64_t next = std::ssize(groups.first_element);
      const std::optional<Key> key = key_of(i);
      groups.of_element[i] = key ? known.try_emplace(*key, next).first->second : next;
      if (groups.of_element[i] == next) groups.first_element.push_back(i);
    }
    return groups;
  }

  std::vector<int64_t> of_element;
  std::vector<int64_t> first_element;
};

template <typename T>
std::optional<int64_t> KeyOf(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<int64_t>(value);
  } else {
    const double number = static_cast<double>(value) + 0.0;  // The sum turns -0 into 0.
    return std::isnan(number) ? std::nullopt : std::optional(std::bit_cast<int64_t>(number));
  }
}

absl::Status Unique(Device& device, const Tensor& x, const Attr<DType>& out_idx, Outputs outputs) {
  if (x.rank() != 1) return InvalidArgument("x must be a vector but is ", x);
  Groups groups;
  if (x.dtype() == DType::kString) {
    groups = Groups::Find<std::string_view>(
        x.size(), [&](int64_t i) -> std::string_view { return x.data<std::string>()[i]; });
  } else if (!Visit(RealTypes::With<bool>{}, x.dtype(), [&]<typename T>() {
               groups = Groups::Find<int64_t>(x.size(),
                                              [&](int64_t i) { return KeyOf(x.data<T>()[i]); });
             })) {
    return Unimplemented("there is no kernel for ", x.dtype());
  }
  outputs[0] =
      TakeRows(device.pool(), x, 1, groups.first_element, {std::ssize(groups.first_element)});
  MILLSTREAM_ASSIGN_OR_RETURN(outputs[1], IntVector(*out_idx, groups.of_element));
  return absl::OkStatus();
}

// Reverses the first `lengths[b]` steps of each sequence b.
absl::StatusOr<Tensor> ReverseSequence(Device& device, const Tensor& input, const Tensor& lengths,
                                       const Attr<int64_t>& seq_dim,
                                       const Attr<int64_t>& batch_dim) {
  MILLSTREAM_ASSIGN_OR_RETURN(const int time, ResolveAxis(*seq_dim, input.rank()));
  MILLSTREAM_ASSIGN_OR_RETURN(const int batch, ResolveAxis(*batch_dim, input.rank()));
  if (time == batch) return InvalidArgument("seq_dim and batch_dim are both ", time);
  if (lengths.shape() != Shape{input.dim(batch)}) {
    return InvalidArgument("seq_lengths is ", lengths, " but the batch is ", input.dim(batch));
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor wide,
                              IndicesBelow(input.dim(time) + 1, "seq_lengths", lengths));
  Tensor result = input.Clone();
  const StridedCopy::Side dense = StridedCopy::Dense(input.shape());
  StridedCopy copy = StridedCopy::Of(input.shape(), dense, dense);
  copy.extents[batch] = 1;
  copy.from.strides[time] *= -1;
  for (const int64_t length : wide.values<int64_t>()) {
    copy.extents[time] = length;
    copy.from.offset = copy.to.offset + ((length - 1) * dense.strides[time]);
    device.Copy(copy, input, result);
    copy.to.offset += dense.strides[batch];
  }
  return result;
}

}  // namespace

void RegisterSelectionOps(OpRegistry& ops) {
  ops.Define(kPure, "Where(input: T, T=bool) -> index: int64").Cpu(Where);
  ops.Define(kPure, "Unique(x: T, out_idx=int32) -> y: T, idx: out_idx").Cpu(Unique);
  ops.Define(kPure,
             "ReverseSequence(input: T, seq_lengths: host Tlen, seq_dim, batch_dim=0, Tlen=int64) "
             "-> output: T")
      .Cpu(ReverseSequence);
}

}  // namespace millstream::ops
