#pragma once

#include <array>
#include <cstdint>
#include <random>

namespace millstream {

// The Philox4x32-10 generator (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"),
// seeded as TensorFlow seeds it. Any part of the stream can be computed without the rest.
class Philox {
 public:
  using Block = std::array<uint32_t, 4>;

  // Two zeros ask for an unpredictable stream.
  Philox(uint64_t seed, uint64_t seed2) : key_(seed), stream_(seed2) {
    if (seed != 0 || seed2 != 0) return;
    std::random_device entropy;
    std::uniform_int_distribution<uint64_t> any;
    key_ = any(entropy);
    stream_ = any(entropy);
  }

  // The four numbers at `position`.
  Block operator[](uint64_t position) const {
    Block x = {Low(position), High(position), Low(stream_), High(stream_)};
#pragma GCC unroll 10
    for (uint32_t round = 0; round < 10; ++round) {
      const uint64_t left = uint64_t{0xD2511F53} * x[0];
      const uint64_t right = uint64_t{0xCD9E8D57} * x[2];
      x = {High(right) ^ x[1] ^ (Low(key_) + (round * 0x9E3779B9)), Low(right),
           High(left) ^ x[3] ^ (High(key_) + (round * 0xBB67AE85)), Low(left)};
    }
    return x;
  }

 private:
  static uint32_t Low(uint64_t bits) { return static_cast<uint32_t>(bits); }
  static uint32_t High(uint64_t bits) { return static_cast<uint32_t>(bits >> 32); }

  uint64_t key_;
  uint64_t stream_;
};

// Reads a Philox stream one number at a time, from the block at `position` on.
class PhiloxReader {
 public:
  explicit PhiloxReader(Philox philox, uint64_t position = 0)
      : philox_(philox), position_(position) {}

  // Requires: first == philox[position]. Blocks are quicker to compute many at a time.
  PhiloxReader(Philox philox, uint64_t position, const Philox::Block& first)
      : philox_(philox), position_(position + 1), block_(first), used_(0) {}

  uint32_t Next() {
    if (used_ == block_.size()) {
      block_ = philox_[position_++];
      used_ = 0;
    }
    return block_[used_++];
  }

 private:
  Philox philox_;
  uint64_t position_;
  Philox::Block block_{};
  size_t used_ = block_.size();
};

}  // namespace millstream
