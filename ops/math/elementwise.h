#pragma once

#include <string_view>

#include "millstream/core/kernel.h"
#include "millstream/ops/math/loops.h"

namespace millstream::ops {

// A host tensor to read.
struct Source {
  static Source Input(const Call& call, size_t index) {
    return {call.input(index), call.owns_input(index)};
  }

  // Whether a result of `dtype` and `shape` may go in this tensor's buffer.
  bool CanHold(DType dtype, const Shape& shape) const {
    return spare && tensor.dtype() == dtype && tensor.size() == shape.size() && tensor.writable();
  }

  const Tensor& tensor;
  bool spare = false;  // Nothing needs its value afterwards.
};

// Memory for a result: that of `x` or `y` if it can be spared. Inline elements are never shared, so
// write to the result and go on reading the sources.
Tensor ResultFor(DType dtype, const Shape& shape, Source x, Source y);

// One op of functor_table.h on one dtype, on the CPU. Immutable.
class Elementwise {
 public:
  // INVALID_ARGUMENT if the op is not defined on `dtype`.
  static absl::StatusOr<Elementwise> Find(std::string_view op, DType dtype);

  // Sets z, which is neither source. A unary op takes x twice.
  absl::Status Apply(Device& device, Source x, Source y, Tensor& z) const;
  absl::StatusOr<Tensor> Apply(Device& device, Source x, Source y) const;

  // The kernel of a node whose inputs are the op's operands.
  Kernel ToKernel(Device& device) const;

  // The bare loop, which works on ComputedAs(dtype) and checks nothing.
  Loop loop() const { return loop_; }
  Loop scalar_loop() const { return scalar_loop_; }    // The same, but quicker for one element.
  double nanoseconds() const { return nanoseconds_; }  // For one element, roughly.
  bool broadcasts() const { return broadcasts_; }

 private:
  friend struct ElementwiseKernel;

  template <typename F, typename T>
  void Compile();
  absl::Status ApplyWidened(Device& device, Source x, Source y, Tensor& z) const;
  absl::Status ApplyLoop(Device& device, Loop loop, DType result, Source x, Source y,
                         Tensor& z) const;

  Loop loop_ = nullptr;
  Loop scalar_loop_ = nullptr;
  Loop own_type_loop_ = nullptr;  // If there is one, Apply() need not widen.
  absl::Status (*check_y_)(const Tensor&) = nullptr;
  absl::Status (*run_scalars_)(const Call&) = nullptr;
  double nanoseconds_ = 4;
  DType dtype_ = DType::kInvalid;
  DType computed_ = DType::kInvalid;
  DType computed_result_ = DType::kInvalid;
  bool is_predicate_ = false;
  bool broadcasts_ = true;
};

// A string literal as a template argument.
template <size_t kSize>
struct OpName {
  // NOLINTNEXTLINE(google-explicit-constructor,modernize-avoid-c-arrays)
  constexpr OpName(const char (&literal)[kSize]) : text(std::to_array(literal)) {}
  std::array<char, kSize> text;
};

// A kernel parameter, such as `const Op<"Add">&`: that op on the dtype of the node's first output,
// or of its last input if it has no output.
template <OpName kName, typename Code = Elementwise>
struct Op : Code {
  static absl::StatusOr<Op> FromNode(const KernelSetup& setup) {
    const DType dtype = (setup.outputs.empty() ? setup.inputs.back() : setup.outputs[0]).dtype;
    MILLSTREAM_ASSIGN_OR_RETURN(Code code, Code::Find(kName.text.data(), dtype));
    return Op{std::move(code)};
  }
};

}  // namespace millstream::ops
