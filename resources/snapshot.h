// What a resource holds at one moment, in a form cheap enough to take at every change.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <absl/container/inlined_vector.h>

#include "millstream/core/tensor.h"

namespace millstream {

class Resource;

// A few bytes that stand for one element. They become text only when someone reads them.
class Glimpse {
 public:
  explicit Glimpse(std::string_view key);
  explicit Glimpse(int64_t key);

  // The value, or one row of it: its elements if they are few and on the host, or else its shape.
  explicit Glimpse(const Tensor& value, std::optional<int64_t> row = std::nullopt);
  static Glimpse OfFirst(const Tuple& values);

  std::string Label() const;

  uint16_t shard = 0;
  uint16_t missing = 0;  // How many components have yet to arrive.

 private:
  enum Form : uint8_t { kText, kCutText, kScalar, kVector, kShape };

  void SetText(std::string_view text);

  Form form_ = kText;
  DType dtype_ = DType::kInvalid;
  uint8_t count_ = 0;  // Of characters, elements or dimensions.
  std::array<char, 24> bytes_{};
};

struct Snapshot {
  static constexpr size_t kMostItems = 16;
  static constexpr size_t kMostWaiting = 7;

  bool has_room() const { return items.size() < kMostItems; }

  int64_t size = 0;
  int64_t capacity = 0;  // Of each shard. Zero or less: no limit.
  int shards = 1;
  bool closed = false;
  absl::InlinedVector<Glimpse, kMostItems> items;  // The first few elements.

  // Steps appear as Client::number(), and host threads as zero. Resource fills in the waiters.
  uint32_t holder = 0;
  size_t waiters = 0;
  absl::InlinedVector<uint32_t, kMostWaiting> waiting;
};

// Is told of every change to the resources that it accepts. Calls come under the resource's lock.
class ResourceObserver {
 public:
  // The number by which the observer will know the resource, if it wants to.
  virtual std::optional<uint32_t> Accept(const Resource& resource) = 0;
  virtual void OnChange(uint32_t resource, const Snapshot& snapshot) = 0;

 protected:
  ~ResourceObserver() = default;
};

}  // namespace millstream
