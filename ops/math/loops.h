// The inner loops of the CPU's arithmetic. Kernels find them once, at planning.
#pragma once

#include <cstdint>
#include <string_view>

#include "millstream/core/dtype.h"

namespace millstream::ops {

// A loop's input: consecutive elements, or one element over and over.
struct Operand {
  const void* data = nullptr;
  bool repeats = false;
};

// z[i] = f(x[i], y[i]) for i < count; a unary loop ignores y. z may be x or y, or overlap neither.
using Loop = void (*)(Operand x, Operand y, void* z, int64_t count);

// Folds each of `rows` consecutive rows of `length` elements into one element of z.
using RowLoop = void (*)(const void* x, int64_t rows, int64_t length, void* z);

// z[i] = condition[i] ? t[i] : e[i] for i < count. z may be t or e, or overlap none.
using SelectLoop = void (*)(Operand condition, Operand t, Operand e, void* z, int64_t count);

// The loops of an op of functor_table.h in this processor's widest vectors, or null if there are
// none for the dtype.
Loop FindVectorLoop(std::string_view op, DType dtype);
RowLoop FindVectorRowLoop(std::string_view op, DType dtype);

// Likewise z[i] -= x[i] * y[i], for float and double: a step of gradient descent in one pass.
Loop FindVectorDescent(DType dtype);

// Likewise for plain elements of 4 bytes.
SelectLoop FindVectorSelect(DType dtype);

// Likewise a unary loop that converts consecutive elements. These are only the casts that compilers
// do not vectorise: between float and the 16-bit floats.
Loop FindVectorCast(DType from, DType to);

}  // namespace millstream::ops
