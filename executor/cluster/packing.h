// Turns values into bytes and back. All the ranks of a job run one build on one kind of processor,
// so the bytes carry no field names, versions or byte order.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "millstream/core/status.h"

namespace millstream::cluster {

// A value is a number, an enum, a status, a string, a vector of values, or a struct with
//   static auto Fields(auto& self) { return std::tie(self.a, self.b); }
template <typename T>
void PackInto(std::string& bytes, const T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
  } else if constexpr (std::is_same_v<T, absl::Status>) {
    PackInto(bytes, value.code());
    PackInto(bytes, std::string_view(value.message().data(), value.message().size()));
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    PackInto(bytes, value.size());
    bytes.append(value);
  } else if constexpr (std::ranges::range<T>) {
    PackInto(bytes, value.size());
    for (const auto& element : value) PackInto(bytes, element);
  } else {
    std::apply([&](const auto&... fields) { (PackInto(bytes, fields), ...); }, T::Fields(value));
  }
}

template <typename... Ts>
std::string Pack(const Ts&... values) {
  std::string bytes;
  (PackInto(bytes, values), ...);
  return bytes;
}

// Reads values in the order in which they were packed. Throws if the bytes run out.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  // A std::string_view points into the bytes.
  template <typename T>
  T Next() {
    T value{};
    Read(value);
    return value;
  }

  template <typename T>
  void Read(T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      Take(sizeof(value)).copy(reinterpret_cast<char*>(&value), sizeof(value));
    } else if constexpr (std::is_same_v<T, absl::Status>) {
      const auto code = Next<absl::StatusCode>();
      value = {code, Next<std::string>()};
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      value = Take(Next<size_t>());
    } else if constexpr (std::ranges::range<T>) {
      for (auto count = Next<size_t>(); count > 0; --count) Read(value.emplace_back());
    } else {
      std::apply([this](auto&... fields) { (this->Read(fields), ...); }, T::Fields(value));
    }
  }

  std::string_view Take(size_t count) {
    if (count > rest_.size()) throw std::length_error("a message from another rank is cut short");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

 private:
  std::string_view rest_;
};

template <typename T>
T Unpack(std::string_view bytes) {
  return Unpacker(bytes).Next<T>();
}

}  // namespace millstream::cluster
