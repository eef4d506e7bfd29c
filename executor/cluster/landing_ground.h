#pragma once

#include <memory>
#include <vector>

#include "millstream/core/lock.h"
#include "millstream/core/tensor.h"
#include "millstream/core/timer.h"

namespace millstream::cluster {

// Memory for the tensors that arrive. The allocator gives its largest blocks back to the system,
// and faulting a fresh one in takes longer than filling it from the network. So this keeps a few
// such blocks for a moment after their use. Thread-safe, and always owned by a shared_ptr.
class LandingGround : public std::enable_shared_from_this<LandingGround> {
 public:
  // Requires: `dtype` is plain.
  Tensor Allocate(DType dtype, const Shape& shape) ABSL_LOCKS_EXCLUDED(lock_);

  // Frees the blocks that have lain unused for long.
  void Sweep() ABSL_LOCKS_EXCLUDED(lock_);

 private:
  class Lease;

  struct Spare {
    Tensor block;
    Deadline expiry;
  };

  Tensor TakeSpare(size_t bytes) ABSL_LOCKS_EXCLUDED(lock_);
  void Keep(Tensor block) ABSL_LOCKS_EXCLUDED(lock_);

  Lock lock_;
  std::vector<Spare> spares_ ABSL_GUARDED_BY(lock_);
};

}  // namespace millstream::cluster
