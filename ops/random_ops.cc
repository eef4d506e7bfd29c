// Each distribution turns Philox blocks into numbers as TensorFlow's CPU kernels do, so a seeded
// node gives TensorFlow's sequence, step after step, however the work is split between threads.
#include <bit>
#include <cmath>
#include <numbers>

#include "millstream/ops/families.h"
#include "millstream/ops/resource_binding.h"
#include "millstream/resources/philox.h"

namespace millstream::ops {
namespace {

// The stream has this many blocks for each number of a tensor, since a rejection sampler cannot say
// how many it will use.
constexpr uint64_t kBlocksPerNumber = 256;

// How far one node has read its stream. All the plans of a session that hold the node share it.
class RandomStream final : public Resource {
 public:
  static constexpr std::string_view kKind = "random stream";

  RandomStream(int64_t seed, int64_t seed2) : Resource(kKind), philox_(seed, seed2) {}

  const Philox& philox() const { return philox_; }

  // The first block for a tensor of `count` numbers.
  uint64_t Reserve(int64_t count) { return position_.fetch_add(count * kBlocksPerNumber); }

 private:
  std::string State() const override { return Text(position_ / kBlocksPerNumber, " drawn"); }
  bool Discard(Guard& /*guard*/) override { return true; }

  const Philox philox_;
  std::atomic<uint64_t> position_ = 0;
};

// In [0, 1): random mantissa bits under the exponent of 1, less 1.
template <typename T>
T Unit(PhiloxReader& bits) {
  const uint32_t x = bits.Next();
  if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>((uint64_t{0x3FF00000 | (x & 0xFFFFF)} << 32) | bits.Next()) - 1;
  } else if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(0x3F800000 | (x & 0x7FFFFF)) - 1;
  } else {
    constexpr uint32_t kSteps = std::is_same_v<T, Half> ? 1024 : 128;
    return T(static_cast<float>(x % kSteps) / kSteps);
  }
}

// Two independent standard normal numbers, by the Box-Muller transform.
template <typename T>
auto NormalPair(PhiloxReader& bits) {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
  const Real radius = std::sqrt(-2 * std::log(std::max<Real>(Unit<Real>(bits), 1e-7)));
  const Real angle = 2 * std::numbers::pi * Unit<Real>(bits);
  return std::array{radius * std::sin(angle), radius * std::cos(angle)};
}

enum Distribution : uint8_t { kUniform, kNormal, kTruncatedNormal };

// Fills one group: as many numbers as one block has bits for.
template <typename T, size_t kSize>
void DrawGroup(Distribution distribution, PhiloxReader bits, std::array<T, kSize>& group) {
  if (distribution == kUniform) {
    for (T& number : group) number = Unit<T>(bits);
    return;
  }
  for (size_t filled = 0; filled < kSize;) {
    for (const auto number : NormalPair<T>(bits)) {
      if (filled < kSize && (distribution == kNormal || std::abs(number) < 2)) {
        group[filled++] = T(number);
      }
    }
  }
}

template <typename T>
void Fill(Distribution distribution, RandomStream& stream, TaskRunner& pool, Tensor& output) {
  constexpr int64_t kGroup = std::is_same_v<T, double> ? 2 : 4;
  const uint64_t blocks_per_group =
      distribution == kTruncatedNormal ? kGroup * kBlocksPerNumber / Philox::Block().size() : 1;
  const int64_t count = output.size();
  const uint64_t first_block = stream.Reserve(count);
  T* const numbers = output.mutable_data<T>();
  const double nanoseconds = distribution == kUniform ? 10 : 40;
  pool.ParallelFor((count + kGroup - 1) / kGroup, nanoseconds, [&](int64_t begin, int64_t end) {
    std::array<T, kGroup> group{};
    const Philox philox = stream.philox();
    const auto position = [=](int64_t i) { return first_block + (i * blocks_per_group); };
    std::array<Philox::Block, 32> blocks;
    for (int64_t i = begin; i < end; ++i) {
      const size_t slot = static_cast<size_t>(i - begin) % blocks.size();
      for (int64_t k = 0; slot == 0 && k < std::min(std::ssize(blocks), end - i); ++k) {
        blocks[k] = philox[position(i + k)];
      }
      DrawGroup(distribution, PhiloxReader(philox, position(i), blocks[slot]), group);
      for (int64_t k = 0; k < kGroup; ++k) {
        if ((i * kGroup) + k < count) numbers[(i * kGroup) + k] = group[k];
      }
    }
  });
}

// A resource that is private to the node. Function bodies may repeat a node's name, so the seeds
// are part of the resource's.
absl::StatusOr<ResourceSite> StreamSite(const KernelSetup& setup, int64_t seed, int64_t seed2) {
  const Attrs unnamed = {{"container", ""}, {"shared_name", ""}};
  return ResourceSite::FromNode({setup.node_name,
                                 unnamed,
                                 setup.schema,
                                 {},
                                 {},
                                 {},
                                 setup.device,
                                 setup.runtime,
                                 setup.functions},
                                Text("_", setup.node_name, "/", seed, "/", seed2));
}

absl::StatusOr<Kernel> MakeRandom(Distribution distribution, const KernelSetup& setup) {
  const DType dtype = setup.outputs[0].dtype;
  decltype(&Fill<float>) fill = nullptr;
  Visit(TypeList<float, double, Half, BFloat16>{}, dtype, [&]<typename T>() { fill = &Fill<T>; });
  if (fill == nullptr) return InvalidArgument("dtype must be a floating-point type, not ", dtype);
  MILLSTREAM_ASSIGN_OR_RETURN(const int64_t seed, setup.attrs.Get<int64_t>("seed"));
  MILLSTREAM_ASSIGN_OR_RETURN(const int64_t seed2, setup.attrs.Get<int64_t>("seed2"));
  MILLSTREAM_ASSIGN_OR_RETURN(const ResourceSite site, StreamSite(setup, seed, seed2));
  return BindKernel(
      setup, [=](Device& device, const Ints& dims, Memo memo) -> absl::StatusOr<Tensor> {
        const auto create = [&] { return std::make_shared<RandomStream>(seed, seed2); };
        MILLSTREAM_ASSIGN_OR_RETURN(Resource * stream, site.Get(memo, RandomStream::kKind, create));
        MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(dims));
        Tensor output(dtype, shape);
        fill(distribution, static_cast<RandomStream&>(*stream), device.pool(), output);
        return output;
      });
}

}  // namespace

void RegisterRandomOps(OpRegistry& ops) {
  const auto define = [&ops](std::string_view name, Distribution distribution) {
    ops.Define(kReads, Text(name, "(shape: host T, seed=0, seed2=0) -> output: dtype"))
        .Cpu(KernelFactory(std::bind_front(MakeRandom, distribution)));
  };
  define("RandomUniform", kUniform);
  define("RandomStandardNormal", kNormal);
  define("TruncatedNormal", kTruncatedNormal);
}

}  // namespace millstream::ops
