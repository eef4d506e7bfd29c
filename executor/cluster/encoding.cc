#include "millstream/executor/cluster/encoding.h"

namespace millstream::cluster {
namespace {

// Up to here, copying a tensor costs less than a second message would.
constexpr size_t kLargestInHead = size_t{32} << 10;

std::string_view BytesOf(const Tensor& plain) { return {plain.data<char>(), plain.bytes()}; }

Shape Length(size_t bytes) { return {static_cast<int64_t>(bytes)}; }

Tensor PackObjects(const Tensor& objects, References& references) {
  auto bytes = std::make_unique<std::string>();
  Visit(ObjectTypes{}, objects.dtype(), [&]<typename T>() {
    for (const T& element : objects.values<T>()) {
      if constexpr (std::is_same_v<T, std::string>) {
        PackInto(*bytes, element);
      } else {
        PackInto(*bytes, references.Lend(element.payload));
      }
    }
  });
  std::string& kept = *bytes;
  return Tensor::Borrow(DType::kUint8, Length(kept.size()), kept.data(),
                        [bytes = std::move(bytes)] {});
}

Tensor UnpackObjects(Unpacker bytes, Tensor objects, int from, References& references) {
  Visit(ObjectTypes{}, objects.dtype(), [&]<typename T>() {
    for (T& element : objects.mutable_values<T>()) {
      if constexpr (std::is_same_v<T, std::string>) {
        bytes.Read(element);
      } else {
        element.payload = references.Borrow(from, bytes.Next<References::Reference>());
      }
    }
  });
  return objects;
}

void AddTensor(Encoded& encoded, Tensor tensor, References& references) {
  const bool plain = IsPlain(tensor.dtype());
  PackInto(encoded.head, tensor.dtype());
  PackInto(encoded.head, tensor.shape().dims());
  if (!plain) tensor = PackObjects(tensor, references);
  PackInto(encoded.head, tensor.bytes());
  if (tensor.bytes() <= kLargestInHead) {
    encoded.head += BytesOf(tensor);
  } else {
    // A send to a frozen rank outlasts its step, so it must not read the caller's memory.
    encoded.bulk.push_back(plain ? std::move(tensor).Stored() : std::move(tensor));
  }
}

}  // namespace

Encoded Encode(Message message, References& references) {
  Encoded encoded;
  encoded.head.reserve(256);
  std::apply(
      [&](const auto&... fields) { (PackInto(encoded.head, fields), ...); },
      std::tie(message.kind, message.subject, message.ticket, message.fields, message.error));
  PackInto(encoded.head, message.tensors.size());
  try {
    for (Tensor& tensor : message.tensors) AddTensor(encoded, std::move(tensor), references);
    return encoded;
  } catch (...) {
    message.tensors.clear();
    message.error = InContext("while sending a tensor", CurrentExceptionAsStatus());
    return Encode(std::move(message), references);
  }
}

Decoder::Decoder(std::string_view head, LandingGround& ground) {
  Unpacker fields(head);
  fields.Read(message_.kind);
  fields.Read(message_.subject);
  fields.Read(message_.ticket);
  fields.Read(message_.fields);
  fields.Read(message_.error);
  for (auto count = fields.Next<size_t>(); count > 0; --count) ReadTensor(fields, ground);
}

void Decoder::ReadTensor(Unpacker& head, LandingGround& ground) {
  const auto dtype = head.Next<DType>();
  const Shape shape(head.Next<absl::InlinedVector<int64_t, kMaxRank>>());
  const auto bytes = head.Next<size_t>();
  if (!IsPlain(dtype)) objects_.push_back({message_.tensors.size(), dtype, shape});
  Tensor& tensor = message_.tensors.emplace_back();
  try {
    if (dtype != DType::kInvalid) {
      tensor = IsPlain(dtype) ? ground.Allocate(dtype, shape)
                              : ground.Allocate(DType::kUint8, Length(bytes));
    }
  } catch (...) {
    message_.error = InContext("while receiving a tensor", CurrentExceptionAsStatus());
  }
  if (bytes > kLargestInHead) return rooms_.push_back({tensor, bytes});
  head.Take(bytes).copy(tensor.mutable_data<char>(), tensor.bytes());
}

Message Decoder::Finish(int from, References& references) && {
  rooms_.clear();  // So that whoever gets a tensor may write to it.
  try {
    for (const auto& [position, dtype, shape] : objects_) {
      Tensor& tensor = message_.tensors[position];
      if (!tensor.has_value()) continue;
      tensor = UnpackObjects(Unpacker(BytesOf(tensor)), Tensor(dtype, shape), from, references);
    }
  } catch (...) {
    message_.error = InContext("while receiving a tensor", CurrentExceptionAsStatus());
  }
  if (!message_.error.ok()) message_.tensors.clear();
  return std::move(message_);
}

}  // namespace millstream::cluster
