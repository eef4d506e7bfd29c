#include "millstream/ops/families.h"
#include "millstream/ops/nn/convolver.h"
#include "millstream/ops/nn/linear_kernel.h"
#include "millstream/ops/nn/operands.h"
#include "millstream/ops/nn/transposed_convolver.h"

namespace millstream::ops {
namespace {

absl::StatusOr<WindowAttrs> ReadConvolutionAttrs(const KernelSetup& setup) {
  MILLSTREAM_ASSIGN_OR_RETURN(const WindowAttrs attrs, WindowAttrs::FromNode(setup));
  if (attrs.strides()[3] != 1) return Unimplemented("the stride along the channels must be 1");
  return attrs;
}

// A depthwise filter is a grouped one, with a group for each channel.
absl::StatusOr<Shape> GroupedFilterShape(const Shape& filter, int64_t channels, bool depthwise) {
  if (filter.rank() != 4 || filter[0] * filter[1] * filter[2] == 0) {
    return InvalidArgument("the filter ", filter, " must be [height, width, input channels, ",
                           depthwise ? "multiplier" : "output channels",
                           "], with the first three above zero");
  }
  if (channels == 0 || channels % filter[2] != 0 || (depthwise && channels != filter[2])) {
    return InvalidArgument("the input has ", channels, " channels but the filter ", filter,
                           " takes ", filter[2], ". Check data_format.");
  }
  if (depthwise) return Shape{filter[0], filter[1], 1, filter[2] * filter[3]};
  if (const int64_t groups = channels / filter[2]; filter[3] % groups != 0) {
    return InvalidArgument("the filter ", filter, " splits the input's ", channels,
                           " channels into ", groups, " groups, which does not divide its ",
                           filter[3], " outputs");
  }
  return filter;
}

class Convolution final : public LinearKernel {
 public:
  Convolution(const KernelSetup& setup, const WindowAttrs& attrs, DType working)
      : device_(setup.device),
        attrs_(attrs),
        depthwise_(setup.schema.name != "Conv2D"),
        takes_epilogue_(setup.outputs[0].dtype == DType::kFloat && !attrs.channels_first()),
        working_(working),
        convolve_(setup.device, working, setup.constant_inputs[1] != nullptr) {}

  int64_t Channels(const Shape& filter) const override {
    if (!takes_epilogue_ || filter.rank() != 4) return -1;
    return depthwise_ ? filter[2] * filter[3] : filter[3];
  }

  absl::StatusOr<Tensor> Run(const Tensor& input, const Tensor& filter,
                             const Epilogue& epilogue) const override {
    MILLSTREAM_ASSIGN_OR_RETURN(const Shape image, attrs_.ImageShape("the input", input.shape()));
    MILLSTREAM_ASSIGN_OR_RETURN(const Shape grouped,
                                GroupedFilterShape(filter.shape(), image[3], depthwise_));
    MILLSTREAM_ASSIGN_OR_RETURN(const Window window, attrs_.Slide(image, grouped[0], grouped[1]));
    MILLSTREAM_ASSIGN_OR_RETURN(
        Tensor out,
        convolve_(window, attrs_.In(device_, input, working_),
                  convolve_.weights().Converted(filter, working_).Reshaped(grouped), epilogue));
    return attrs_.Out(device_, std::move(out), input.dtype());
  }

 private:
  Device& device_;
  WindowAttrs attrs_;
  bool depthwise_;
  bool takes_epilogue_;
  DType working_;
  Convolver convolve_;
};

absl::StatusOr<Kernel> MakeConvolution(const KernelSetup& setup) {
  MILLSTREAM_ASSIGN_OR_RETURN(const WindowAttrs attrs, ReadConvolutionAttrs(setup));
  MILLSTREAM_ASSIGN_OR_RETURN(const DType working, WorkingType(setup.outputs[0].dtype));
  return LinearKernel::ToKernel(std::make_shared<Convolution>(setup, attrs, working));
}

class InputGradient {
 public:
  InputGradient(const KernelSetup& setup, const WindowAttrs& attrs, DType working)
      : device_(setup.device),
        attrs_(attrs),
        working_(working),
        convolve_(setup.device, working, setup.constant_inputs[1] != nullptr) {}

  absl::StatusOr<Tensor> operator()(const Ints& sizes, const Tensor& filter,
                                    const Tensor& gradient) const {
    MILLSTREAM_ASSIGN_OR_RETURN(const Shape given,
                                attrs_.ImageShape("out_backprop", gradient.shape()));
    MILLSTREAM_ASSIGN_OR_RETURN(const Shape image, ResultShape(sizes, filter.shape(), given[0]));
    MILLSTREAM_RETURN_IF_ERROR(GroupedFilterShape(filter.shape(), image[3], false).status());
    MILLSTREAM_ASSIGN_OR_RETURN(const Window window,
                                attrs_.Slide(image, filter.dim(0), filter.dim(1)));
    MILLSTREAM_ASSIGN_OR_RETURN(const Shape expected, window.OutputShape(filter.dim(3)));
    if (given != expected) {
      return InvalidArgument("with its channels last, out_backprop is ", given, ", but convolving ",
                             image, " with the filter ", filter.shape(), " gives ", expected);
    }
    MILLSTREAM_ASSIGN_OR_RETURN(Tensor result,
                                convolve_(window, attrs_.In(device_, gradient, working_), filter));
    return attrs_.Out(device_, std::move(result), gradient.dtype());
  }

 private:
  absl::StatusOr<Shape> ResultShape(const Ints& sizes, const Shape& filter, int64_t batch) const {
    if (sizes.size() == 2 && filter.rank() == 4) {  // Only the height and width.
      return Shape::From(std::array{batch, sizes[0], sizes[1], filter[2]});
    }
    MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From({sizes.data(), sizes.size()}));
    return attrs_.ImageShape("input_sizes", shape);
  }

  Device& device_;
  WindowAttrs attrs_;
  DType working_;
  TransposedConvolver convolve_;
};

absl::StatusOr<Kernel> MakeInputGradient(const KernelSetup& setup) {
  MILLSTREAM_ASSIGN_OR_RETURN(const WindowAttrs attrs, ReadConvolutionAttrs(setup));
  MILLSTREAM_ASSIGN_OR_RETURN(const DType working, WorkingType(setup.outputs[0].dtype));
  if (working != DType::kFloat && working != DType::kDouble && working != DType::kInt32) {
    return Unimplemented("the op does not take ", setup.outputs[0].dtype);
  }
  return BindKernel(setup, InputGradient(setup, attrs, working));
}

}  // namespace

void RegisterConvolutionOps(OpRegistry& ops) {
  constexpr const char* kRest =
      "strides, padding, explicit_paddings=[], data_format='NHWC', dilations=[1, 1, 1, 1]) -> "
      "output: T";
  ops.Define(kPure, Text("Conv2D(input: T, filter: T, ", kRest)).Cpu(MakeConvolution);
  ops.Define(kPure, Text("DepthwiseConv2dNative(input: T, filter: T, ", kRest))
      .Cpu(MakeConvolution);
  ops.Define(
         kPure,
         Text("Conv2DBackpropInput(input_sizes: host int32, filter: T, out_backprop: T, ", kRest))
      .Cpu(MakeInputGradient);
}

}  // namespace millstream::ops
