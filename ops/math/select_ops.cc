#include "millstream/ops/families.h"
#include "millstream/ops/math/operand_checks.h"
#include "millstream/ops/math/tiling.h"

namespace millstream::ops {
namespace {

// Plain elements are moved as bits, whatever they stand for.
template <typename T>
void Choose(Operand condition, Operand t, Operand e, void* __restrict z, int64_t count) {
  const auto* conditions = static_cast<const uint8_t*>(condition.data);
  const T* ts = static_cast<const T*>(t.data);
  const T* es = static_cast<const T*>(e.data);
  T* zs = static_cast<T*>(z);
  if (condition.repeats) {
    const Operand chosen = *conditions != 0 ? t : e;
    const T* from = static_cast<const T*>(chosen.data);
    chosen.repeats ? std::fill_n(zs, count, *from) : std::copy_n(from, count, zs);
    return;
  }
  using Held = std::conditional_t<std::is_integral_v<T>, const T, const T&>;
  Held first_t = *ts;
  Held first_e = *es;
  for (int64_t i = 0; i < count; ++i) {
    Held if_true = t.repeats ? first_t : ts[i];  // Reading both lets the loop be vectorised.
    Held if_false = e.repeats ? first_e : es[i];
    zs[i] = conditions[i] != 0 ? if_true : if_false;
  }
}

struct Selector {
  static absl::StatusOr<Selector> FromNode(const KernelSetup& setup) {
    const DType dtype = setup.outputs[0].dtype;
    Selector selector{FindVectorSelect(dtype)};
    if (selector.loop != nullptr) return selector;
    if (Visit(ObjectTypes{}, dtype, [&]<typename T>() { selector.loop = Choose<T>; })) {
      return selector;
    }
    [&]<typename... Bits>(TypeList<Bits...>) {
      ((selector.loop = sizeof(Bits) == SizeOf(dtype) ? Choose<Bits> : selector.loop), ...);
    }(TypeList<uint8_t, uint16_t, uint32_t, uint64_t, std::complex<double>>{});
    return selector;
  }

  SelectLoop loop = nullptr;
};

absl::StatusOr<Tensor> SelectBroadcasting(Device& device, const Selector& selector,
                                          const Tensor& condition, const Tensor& t,
                                          const Tensor& e) {
  if (condition.rank() == 0 && t.shape() == e.shape()) return condition.scalar<bool>() ? t : e;
  MILLSTREAM_ASSIGN_OR_RETURN(
      const Broadcast plan, Broadcast::Of(std::array{&condition.shape(), &t.shape(), &e.shape()}));
  Tensor z(t.dtype(), plan.shape);
  if (z.size() == 0) return z;
  const Tiling tiling(plan);
  tiling.ForEachRange(device.pool(), 0.25, [&](int64_t begin, int64_t end) {
    TileReader conditions(device, tiling, 0, condition);
    TileReader ts(device, tiling, 1, t);
    TileReader es(device, tiling, 2, e);
    for (int64_t index = begin; index < end; ++index) {
      const Tile tile = tiling[index];
      selector.loop(conditions.Read(tile), ts.Read(tile), es.Read(tile),
                    MutableElementAt(z, tile.first), tile.size);
    }
  });
  return z;
}

// The older op: a condition that is a vector picks whole rows.
absl::StatusOr<Tensor> Select(Device& device, const Selector& selector, const Tensor& condition,
                              const Tensor& t, const Tensor& e) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor aligned, AlignCondition(condition, t, e));
  return SelectBroadcasting(device, selector, aligned, t, e);
}

}  // namespace

void RegisterSelectOps(OpRegistry& ops) {
  ops.Define(kPure, "Select(condition: bool, t: T, e: T) -> output: T").Cpu(Select);
  ops.Define(kPure, "SelectV2(condition: bool, t: T, e: T) -> output: T").Cpu(SelectBroadcasting);
}

}  // namespace millstream::ops
