#include "millstream/ops/nn/scratch.h"

#include <utility>

namespace millstream::ops {
namespace {

constexpr size_t kMostKeptBytes = 1 << 20;

// Destructors that run after Kept's may still run steps.
constinit thread_local bool thread_is_ending = false;

struct Kept {
  ~Kept() { thread_is_ending = true; }
  Tensor memory;
};
thread_local Kept kept;

}  // namespace

Scratch::Scratch(int64_t size) {
  const bool reuses = !thread_is_ending && kept.memory.has_value() && kept.memory.size() >= size;
  memory_ = reuses ? std::exchange(kept.memory, {}) : Tensor(DType::kFloat, {size});
}

Scratch::~Scratch() {
  if (!thread_is_ending && memory_.bytes() <= kMostKeptBytes) kept.memory = std::move(memory_);
}

}  // namespace millstream::ops
