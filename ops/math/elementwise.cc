#include "millstream/ops/math/elementwise.h"

#include <algorithm>

#include "millstream/ops/math/block_loops.h"
#include "millstream/ops/math/cast.h"
#include "millstream/ops/math/functor_table.h"
#include "millstream/ops/math/tiling.h"

namespace millstream::ops {
namespace {

template <typename F, typename T>
auto Evaluate(const T& x, const T& y) {
  if constexpr (std::is_invocable_v<F, T>) {
    return F{}(x);
  } else {
    return F{}(x, y);
  }
}

template <typename F, typename T>
concept Rejecting = requires(T y) { F::Rejects(y); };

template <typename F, typename T>
absl::Status CheckY(const Tensor& y) {
  const bool rejected =
      std::ranges::any_of(y.values<T>(), [](T value) { return F::Rejects(value); });
  return rejected ? InvalidArgument(F::kRejection) : absl::OkStatus();
}

template <typename F, typename T>
void ScalarLoop(Operand x, Operand y, void* z, int64_t count) {
  if constexpr (std::is_invocable_v<F, T>) y = x;
  const T* xs = static_cast<const T*>(x.data);
  const T* ys = static_cast<const T*>(y.data);
  auto* zs = static_cast<decltype(Evaluate<F>(*xs, *ys))*>(z);
  for (int64_t i = 0; i < count; ++i, xs += x.repeats ? 0 : 1, ys += y.repeats ? 0 : 1) {
    zs[i] = Evaluate<F>(*xs, *ys);
  }
}

// Whether broadcasting `small` against `large` gives `large`'s shape and needs no index arithmetic.
bool Covers(const Shape& large, const Shape& small) {
  if (small.rank() > large.rank()) return false;
  if (small.size() == 1) return true;
  return small.size() == large.size() &&
         std::ranges::equal(small.dims(), large.dims().last(small.rank()));
}

Operand FlatOperand(const Tensor& tensor, int64_t first) {
  const bool repeats = tensor.size() == 1;
  return {ElementAt(tensor, repeats ? 0 : first), repeats};
}

}  // namespace

// Three entries, each of which handles the commonest operands that reach it and passes on the rest.
// A graph of small tensors spends its time here, so none of them calls anything that it need not.
struct ElementwiseKernel {
  template <typename F, typename T>
  static absl::Status RunScalars(const Call& call) {
    constexpr size_t kLast = std::is_invocable_v<F, T> ? 0 : 1;
    const Tensor& x = call.input(0);
    const Tensor& y = call.input(kLast);
    if ((x.rank() | y.rank()) != 0) return RunInline(call);
    if constexpr (Rejecting<F, T>) {
      if (F::Rejects(*y.data<T>())) return RunAny(call);
    }
    auto result = Evaluate<F>(*x.data<T>(), *y.data<T>());
    Tensor& z = *call.operands[kLast + 1];
    if (z.rank() != 0 || z.dtype() != kDTypeOf<decltype(result)>) {
      z.ResetInline(kDTypeOf<decltype(result)>, Shape());
    }
    *z.mutable_data<decltype(result)>() = result;
    return absl::OkStatus();
  }

  [[gnu::noinline]] static absl::Status RunInline(const Call& call) {
    const auto& self = call.state<ElementwiseKernel>();
    const Tensor& x = call.input(0);
    const Tensor& y = call.input(call.input_count - 1);
    const bool y_repeats = y.rank() == 0 && self.op.broadcasts_;
    if (x.size() > self.inline_size || !(y_repeats || x.shape() == y.shape())) return RunAny(call);
    Tensor& z = call.output(0);
    z.ResetInline(self.op.computed_result_, x.shape());
    self.op.loop_({x.data()}, {y.data(), y_repeats}, z.mutable_data(), x.size());
    return absl::OkStatus();
  }

  [[gnu::noinline]] static absl::Status RunAny(const Call& call) {
    const auto& self = call.state<ElementwiseKernel>();
    return self.op.Apply(self.device, Source::Input(call, 0),
                         Source::Input(call, call.input_count - 1), call.output(0));
  }

  Elementwise op;
  Device& device;
  int64_t inline_size;  // The most elements that RunInline() takes.
};

Tensor ResultFor(DType dtype, const Shape& shape, Source x, Source y) {
  if (x.CanHold(dtype, shape)) return x.tensor.Reshaped(shape);
  if (y.CanHold(dtype, shape)) return y.tensor.Reshaped(shape);
  return {dtype, shape};
}

template <typename F, typename T>
void Elementwise::Compile() {
  using Result = decltype(Evaluate<F>(T(), T()));
  loop_ = scalar_loop_ = ScalarLoop<F, T>;
  computed_result_ = kDTypeOf<Result>;
  is_predicate_ = std::same_as<Result, bool>;
  if constexpr (Rejecting<F, T>) check_y_ = CheckY<F, T>;
  if constexpr (std::is_signed_v<T> || fn::Bool<T>) {
    run_scalars_ = ElementwiseKernel::RunScalars<F, T>;
  }
}

absl::StatusOr<Elementwise> Elementwise::Find(std::string_view op, DType dtype) {
  Elementwise found;
  found.dtype_ = dtype;
  found.computed_ = ComputedAs(dtype);
  VisitElementwiseOp(op, [&]<typename F>(F /*functor*/, const ElementwiseOp& entry) {
    found.broadcasts_ = entry.broadcasts;
    Visit(ComputedTypes{}, found.computed_, [&]<typename T>() {
      if constexpr (std::is_invocable_v<F, T> || std::is_invocable_v<F, T, T>) {
        found.Compile<F, T>();
      }
    });
  });
  if (found.loop_ == nullptr) return InvalidArgument(op, " is not defined on ", dtype);
  if (const Loop vectorised = FindVectorLoop(op, found.computed_); vectorised != nullptr) {
    found.loop_ = vectorised;
    found.nanoseconds_ = 0.04 * static_cast<double>(SizeOf(found.computed_));
  }
  found.own_type_loop_ = dtype == found.computed_ ? found.loop_ : nullptr;
  if (const Loop blocks = FindBlockLoop(op, dtype); blocks != nullptr) {
    found.own_type_loop_ = blocks;
    found.nanoseconds_ = 0.04 * static_cast<double>(SizeOf(dtype));
  }
  return found;
}

Kernel Elementwise::ToKernel(Device& device) const {
  const bool is_direct = dtype_ == computed_ && run_scalars_ != nullptr;
  const int64_t inline_size = check_y_ == nullptr ? Tensor::kInlineBytes / SizeOf(dtype_) : 0;
  return {is_direct ? run_scalars_ : ElementwiseKernel::RunAny,
          std::make_shared<ElementwiseKernel>(ElementwiseKernel{*this, device, inline_size})};
}

absl::Status Elementwise::Apply(Device& device, Source x, Source y, Tensor& z) const {
  if (!broadcasts_ && x.tensor.shape() != y.tensor.shape()) {
    return InvalidArgument("the inputs must have one shape, but they are ", x.tensor, " and ",
                           y.tensor);
  }
  const DType result = is_predicate_ ? DType::kBool : dtype_;
  if (own_type_loop_ != nullptr) return ApplyLoop(device, own_type_loop_, result, x, y, z);

  // Where shapes allow, widen a block at a time, so that the wide copies stay in cache.
  constexpr int64_t kBlock = 4096;
  const int64_t size = x.tensor.size();
  if (size <= kBlock || check_y_ != nullptr || !Covers(x.tensor.shape(), y.tensor.shape())) {
    return ApplyWidened(device, x, y, z);
  }
  z = ResultFor(result, x.tensor.shape(), x, y);
  device.pool().ParallelFor(size, 2 * nanoseconds_, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kBlock) {
      const Shape block{std::min(kBlock, end - first)};
      const Tensor xs = x.tensor.View(first, block);
      const Tensor ys = y.tensor.size() == 1 ? y.tensor : y.tensor.View(first, block);
      Tensor zs;
      ApplyWidened(device, {xs}, {&x.tensor == &y.tensor ? xs : ys}, zs).IgnoreError();  // Checked.
      CopyElements(zs, 0, z, first, block.size());
    }
  });
  return absl::OkStatus();
}

absl::Status Elementwise::ApplyWidened(Device& device, Source x, Source y, Tensor& z) const {
  const bool are_one = &x.tensor == &y.tensor;
  const Tensor wide_x = Cast(device.pool(), x.tensor, computed_);
  const Tensor wide_y = are_one ? Tensor() : Cast(device.pool(), y.tensor, computed_);
  MILLSTREAM_RETURN_IF_ERROR(ApplyLoop(device, loop_, computed_result_, {wide_x, true},
                                       {are_one ? wide_x : wide_y, true}, z));
  if (!is_predicate_) z = Cast(device.pool(), std::move(z), dtype_);
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Elementwise::Apply(Device& device, Source x, Source y) const {
  Tensor z;
  MILLSTREAM_RETURN_IF_ERROR(Apply(device, x, y, z));
  return z;
}

absl::Status Elementwise::ApplyLoop(Device& device, Loop loop, DType result, Source x, Source y,
                                    Tensor& z) const {
  if (check_y_ != nullptr && x.tensor.size() > 0) MILLSTREAM_RETURN_IF_ERROR(check_y_(y.tensor));

  const bool x_covers = Covers(x.tensor.shape(), y.tensor.shape());
  if (x_covers || Covers(y.tensor.shape(), x.tensor.shape())) {
    z = ResultFor(result, (x_covers ? x : y).tensor.shape(), x, y);
    device.pool().ParallelFor(z.size(), nanoseconds_, [&](int64_t begin, int64_t end) {
      loop(FlatOperand(x.tensor, begin), FlatOperand(y.tensor, begin), MutableElementAt(z, begin),
           end - begin);
    });
    return absl::OkStatus();
  }

  MILLSTREAM_ASSIGN_OR_RETURN(const Broadcast plan,
                              Broadcast::Of(x.tensor.shape(), y.tensor.shape()));
  z = ResultFor(result, plan.shape, x, y);
  MapBroadcast(device, loop, nanoseconds_, plan, x.tensor, y.tensor, z);
  return absl::OkStatus();
}

}  // namespace millstream::ops
