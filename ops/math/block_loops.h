// Loops for the types that loops.h leaves out: complex numbers and narrow integers.
#pragma once

#include "millstream/ops/math/loops.h"

namespace millstream::ops {

// A loop of an op of functor_table.h on elements of `dtype` itself, not of ComputedAs(dtype). Only
// the commonest ops have one; for the rest this is null.
Loop FindBlockLoop(std::string_view op, DType dtype);

}  // namespace millstream::ops
