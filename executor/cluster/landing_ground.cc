#include "millstream/executor/cluster/landing_ground.h"

namespace millstream::cluster {
namespace {

constexpr size_t kSmallestKept = size_t{32} << 20;
constexpr size_t kMostSpares = 4;
constexpr std::chrono::seconds kKeptFor{1};

}  // namespace

class LandingGround::Lease final : public Buffer {
 public:
  Lease(Tensor block, LandingGround& ground)
      : block_(std::move(block)), ground_(ground.weak_from_this()) {}

  Tensor As(DType dtype, const Shape& shape) { return {dtype, shape, this, block_.mutable_data()}; }

 private:
  ~Lease() override {
    if (const auto ground = ground_.lock()) ground->Keep(std::move(block_));
  }

  Tensor block_;
  const std::weak_ptr<LandingGround> ground_;
};

Tensor LandingGround::Allocate(DType dtype, const Shape& shape) {
  const size_t bytes = shape.size() * SizeOf(dtype);
  if (bytes < kSmallestKept) return {dtype, shape};
  Tensor block = TakeSpare(bytes);
  if (!block.has_value()) block = Tensor(dtype, shape);
  return (new Lease(std::move(block), *this))->As(dtype, shape);
}

// Without one that fits, it frees them all, so that spares never add to the peak of what arrives.
Tensor LandingGround::TakeSpare(size_t bytes) {
  const auto fits = [&](const Spare& spare) {
    return spare.block.bytes() >= bytes && spare.block.bytes() <= bytes + (bytes / 4);
  };
  std::vector<Spare> unfit;
  const LockGuard guard(lock_);
  const auto spare = std::ranges::find_if(spares_, fits);
  if (spare == spares_.end()) {
    unfit.swap(spares_);
    return {};
  }
  Tensor block = std::move(spare->block);
  spares_.erase(spare);
  return block;
}

void LandingGround::Keep(Tensor block) {
  const LockGuard guard(lock_);
  if (spares_.size() < kMostSpares) spares_.push_back({std::move(block), Clock::now() + kKeptFor});
}

void LandingGround::Sweep() {
  const LockGuard guard(lock_);
  std::erase_if(spares_, [](const Spare& spare) { return spare.expiry < Clock::now(); });
}

}  // namespace millstream::cluster
