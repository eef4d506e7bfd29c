#pragma once

#include "millstream/core/tensor.h"

namespace millstream::ops {

// Uninitialised floats for part of a loop. A thread gets the same memory each time, up to a
// megabyte, where the allocator would hand it a block that is in another core's cache.
class Scratch {
 public:
  explicit Scratch(int64_t size);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  float* data() { return memory_.mutable_data<float>(); }

 private:
  Tensor memory_;
};

}  // namespace millstream::ops
