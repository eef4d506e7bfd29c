#pragma once

#include <algorithm>
#include <cstdint>

#include "millstream/core/tensor.h"

namespace millstream::ops {

// The bytes of a plain host tensor as another dtype. It shares the buffer if that is aligned for
// it. Requires: `shape` holds just as many bytes.
inline Tensor Reinterpreted(const Tensor& tensor, DType dtype, const Shape& shape) {
  if (tensor.buffer() != nullptr &&
      reinterpret_cast<uintptr_t>(tensor.data()) % SizeOf(dtype) == 0) {
    tensor.buffer()->Retain();
    return {dtype, shape, tensor.buffer(), const_cast<std::byte*>(tensor.data())};
  }
  Tensor copy(dtype, shape);
  std::copy_n(tensor.data(), tensor.bytes(), copy.mutable_data());
  return copy;
}

}  // namespace millstream::ops
