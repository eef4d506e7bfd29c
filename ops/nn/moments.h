#pragma once

#include "millstream/core/task_runner.h"
#include "millstream/core/tensor.h"

namespace millstream::ops {

struct Moments {
  Tensor mean;
  Tensor variance;
};

// Of each channel, and NaN if `x` is empty. Requires: `x` is float32, with its channels last.
Moments MomentsOf(TaskRunner& pool, const Tensor& x, int64_t channels);

}  // namespace millstream::ops
