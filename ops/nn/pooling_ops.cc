#include <algorithm>
#include <limits>

#include "millstream/ops/families.h"
#include "millstream/ops/nn/operands.h"
#include "millstream/ops/nn/window_sweep.h"

namespace millstream::ops {
namespace {

class Pooler {
 public:
  static absl::StatusOr<Pooler> Create(const KernelSetup& setup, SweepKind kind) {
    Pooler pooler(setup.device);
    const DType dtype = setup.inputs[0].dtype;
    MILLSTREAM_ASSIGN_OR_RETURN(pooler.working_, WorkingType(dtype));
    pooler.sweep_ = FindRowSweep(kind, pooler.working_);
    if (pooler.sweep_ == nullptr || dtype == DType::kUint32 || dtype == DType::kUint64) {
      return Unimplemented("the op does not take ", dtype);
    }
    if (dtype == DType::kHalf) pooler.narrow_lowest_ = -0x1.FFCp15F;
    if (dtype == DType::kBFloat16) pooler.narrow_lowest_ = -0x1.FEp127F;
    MILLSTREAM_ASSIGN_OR_RETURN(pooler.attrs_, WindowAttrs::FromNode(setup));
    MILLSTREAM_ASSIGN_OR_RETURN(pooler.taps_, pooler.attrs_.ReadPerAxis(setup, "ksize"));
    MILLSTREAM_RETURN_IF_ERROR(pooler.CheckWindow(kind));
    return pooler;
  }

  absl::StatusOr<Tensor> operator()(const Tensor& input) const {
    MILLSTREAM_ASSIGN_OR_RETURN(const Shape image, attrs_.ImageShape("the input", input.shape()));
    MILLSTREAM_ASSIGN_OR_RETURN(Window window, attrs_.Slide(image, taps_[1], taps_[2]));
    const int64_t group = taps_[3];
    if (window.channels % group != 0) {
      return Unimplemented("the input's ", window.channels,
                           " channels do not divide into windows of ", group);
    }
    MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, window.OutputShape(window.channels / group));
    if (group > 1) {  // The channels of a row of pixels become a row of an image with one channel.
      window = {.batch = image[0] * image[1],
                .width = {.input = image[2] * image[3],
                          .output = shape[2] * shape[3],
                          .taps = group,
                          .stride = group},
                .channels = 1};
    }
    Tensor out(working_, shape);
    SweepImages(device_.pool(), sweep_, window, attrs_.In(device_, input, working_), nullptr, out,
                [](void* /*row*/) {});
    if (narrow_lowest_ < 0) {
      std::ranges::replace(out.mutable_values<float>(), std::numeric_limits<float>::lowest(),
                           narrow_lowest_);
    }
    return attrs_.Out(device_, std::move(out), input.dtype());
  }

 private:
  explicit Pooler(Device& device) : device_(device) {}

  absl::Status CheckWindow(SweepKind kind) const {
    const WindowAttrs::PerAxis& strides = attrs_.strides();
    if (taps_[0] != 1) return Unimplemented("ksize must be 1 along the batch, not ", taps_[0]);
    if (attrs_.MostPadding(1) >= taps_[1] || attrs_.MostPadding(2) >= taps_[2]) {
      return InvalidArgument("explicit_paddings must be smaller than the ", taps_[1], " by ",
                             taps_[2], " window");
    }
    if (taps_[3] == 1 && strides[3] == 1) return absl::OkStatus();
    const WindowAttrs::PerAxis only_channels{1, 1, 1, taps_[3]};
    if (kind == SweepKind::kMax && taps_ == only_channels && strides == only_channels) {
      return absl::OkStatus();
    }
    return Unimplemented(
        "only MaxPool pools across channels, and only with strides equal to ksize "
        "and 1 along the other axes");
  }

  Device& device_;
  DType working_ = DType::kInvalid;
  float narrow_lowest_ = 0;  // Where the maximum of 16-bit floats starts.
  RowSweep sweep_ = nullptr;
  WindowAttrs attrs_;
  WindowAttrs::PerAxis taps_{};
};

KernelFactory MakePooling(SweepKind kind) {
  return [kind](const KernelSetup& setup) -> absl::StatusOr<Kernel> {
    MILLSTREAM_ASSIGN_OR_RETURN(const Pooler pooler, Pooler::Create(setup, kind));
    return BindKernel(setup, pooler);
  };
}

}  // namespace

void RegisterPoolingOps(OpRegistry& ops) {
  ops.Define(kPure,
             "MaxPool(input: T, ksize, strides, padding, explicit_paddings=[], data_format='NHWC', "
             "T=float32) -> output: T")
      .Cpu(MakePooling(SweepKind::kMax));
  ops.Define(kPure, "AvgPool(value: T, ksize, strides, padding, data_format='NHWC') -> output: T")
      .Cpu(MakePooling(SweepKind::kMean));
}

}  // namespace millstream::ops
