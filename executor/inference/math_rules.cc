// The shapes of arithmetic, reductions, products and layers.
#include "millstream/executor/inference/rules.h"

namespace millstream::inference {
namespace {

absl::Status LikeFirst(const Site& site) { return site.Gives(site.shape(0)); }

absl::Status Cast(const Site& site) {
  if (site.out[0].dtype == DType::kInt64) site.out[0].integers = site.in[0].integers;
  return LikeFirst(site);
}

absl::StatusOr<Dims> Broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  auto wide = result.rbegin();
  for (const int64_t extent : (a.size() >= b.size() ? b : a) | std::views::reverse) {
    if (*wide == 1 || (*wide == kUnknown && extent != 1)) {
      *wide = extent;
    } else if (extent != 1 && extent != kUnknown && extent != *wide) {
      return InvalidArgument("shapes ", PartialShape{a}, " and ", PartialShape{b},
                             " do not broadcast");
    }
    ++wide;
  }
  return result;
}

absl::Status Elementwise(const Site& site) {
  if (!site.attrs.Get<bool>("incompatible_shape_error").value_or(true)) return Site::Unknown();
  Dims result;
  for (const TensorFacts& input : site.in) {
    if (!input.shape.dims) return Site::Unknown();
    MILLSTREAM_ASSIGN_OR_RETURN(result, Broadcast(result, *input.shape.dims));
  }
  return site.Gives(result);
}

absl::Status AddN(const Site& site) {
  PartialShape shape;
  for (const TensorFacts& input : site.in) {
    MILLSTREAM_ASSIGN_OR_RETURN(shape, Unify(shape, input.shape));
  }
  return site.Gives(shape);
}

absl::Status BiasAdd(const Site& site) {
  const Dims* bias = site.dims(1);
  if (site.dims(0) == nullptr || site.dims(0)->size() < 2 || bias == nullptr || bias->size() != 1) {
    return LikeFirst(site);
  }
  Dims channels(site.dims(0)->size(), kUnknown);
  (site.Word("data_format") == "NCHW" ? channels[1] : channels.back()) = bias->front();
  const absl::StatusOr<PartialShape> shape = Unify(site.shape(0), {channels});
  if (shape.ok()) return site.Gives(*shape);
  return InvalidArgument("a bias of shape ", site.shape(1), " does not fit ", site.shape(0));
}

absl::Status ReduceOver(const Site& site, bool keep) {
  if (site.dims(0) == nullptr) return Site::Unknown();
  Dims dims = *site.dims(0);
  const std::optional<Dims> axes = site.Integers(1);
  if (!axes) return keep ? site.Gives(Dims(dims.size(), kUnknown)) : Site::Unknown();
  constexpr int64_t kGone = -2;
  for (const int64_t given : *axes) {
    MILLSTREAM_ASSIGN_OR_RETURN(const size_t axis, AxisOf(given, dims.size()));
    dims[axis] = keep ? 1 : kGone;
  }
  std::erase(dims, kGone);
  return site.Gives(dims);
}

absl::Status Multiply(const Site& site, Dims a, Dims b) {
  if (a.size() < 2 || b.size() < 2) {
    return InvalidArgument("shapes ", site.shape(0), " and ", site.shape(1), " are not matrices");
  }
  if (site.Flag("transpose_a") || site.Flag("adj_x")) std::swap(a.back(), a[a.size() - 2]);
  if (site.Flag("transpose_b") || site.Flag("adj_y")) std::swap(b.back(), b[b.size() - 2]);
  const int64_t depth = b[b.size() - 2];
  if (a.back() != depth && a.back() != kUnknown && depth != kUnknown) {
    return InvalidArgument("a ", site.shape(0), " has ", a.back(), " columns but b ", site.shape(1),
                           " has ", depth, " rows");
  }
  MILLSTREAM_ASSIGN_OR_RETURN(Dims result,
                              Broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2}));
  result.insert(result.end(), {a[a.size() - 2], b.back()});
  return site.Gives(result);
}

absl::Status MatMul(const Site& site) {
  const Dims any(2, kUnknown);
  const Dims a = site.shape(0).dims.value_or(any);
  const Dims b = site.shape(1).dims.value_or(any);
  if (a.size() <= 2 && b.size() <= 2) return Multiply(site, a, b);
  return InvalidArgument("shapes ", site.shape(0), " and ", site.shape(1),
                         " are not matrices. BatchMatMulV2 takes stacks of them");
}

absl::Status BatchMatMul(const Site& site) {
  if (site.dims(0) == nullptr || site.dims(1) == nullptr) return Site::Unknown();
  return Multiply(site, *site.dims(0), *site.dims(1));
}

// The extents of an input that must have four.
absl::StatusOr<Dims> FourOf(const Site& site, size_t input) {
  Dims dims = site.shape(input).dims.value_or(Dims(4, kUnknown));
  if (dims.size() == 4) return dims;
  return InvalidArgument("input ", input, " must have 4 axes but has shape ", site.shape(input));
}

size_t HeightAxis(const Site& site) { return site.Word("data_format") == "NCHW" ? 2 : 1; }
size_t ChannelAxis(const Site& site) { return HeightAxis(site) == 2 ? 1 : 3; }

// The positions of a window of `taps` along `axis` of an image.
int64_t Positions(const Site& site, size_t axis, int64_t extent, int64_t taps) {
  const Dims strides = site.Numbers("strides");
  const Dims dilations = site.Numbers("dilations");
  const Dims margins = site.Numbers("explicit_paddings");
  if (extent == kUnknown || strides.size() != 4 || strides[axis] < 1) return kUnknown;
  if (site.Word("padding") == "SAME") return (extent + strides[axis] - 1) / strides[axis];
  if (margins.size() == 8) extent += margins[2 * axis] + margins[(2 * axis) + 1];
  const int64_t reach = Times(taps - 1, dilations.size() == 4 ? dilations[axis] : 1);
  if (reach == kUnknown || reach >= extent) return kUnknown;
  return ((extent - reach - 1) / strides[axis]) + 1;
}

absl::Status Slide(const Site& site, int64_t height, int64_t width, int64_t channels) {
  MILLSTREAM_ASSIGN_OR_RETURN(Dims dims, FourOf(site, 0));
  const size_t axis = HeightAxis(site);
  dims[axis] = Positions(site, axis, dims[axis], height);
  dims[axis + 1] = Positions(site, axis + 1, dims[axis + 1], width);
  dims[ChannelAxis(site)] = channels;
  return site.Gives(dims);
}

absl::Status Convolve(const Site& site) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Dims filter, FourOf(site, 1));
  return Slide(site, filter[0], filter[1], filter[3]);
}

absl::Status ConvolveDepthwise(const Site& site) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Dims filter, FourOf(site, 1));
  return Slide(site, filter[0], filter[1], Times(filter[2], filter[3]));
}

absl::Status Pool(const Site& site) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Dims image, FourOf(site, 0));
  const Dims taps = site.Numbers("ksize");
  if (taps.size() != 4) return Site::Unknown();
  const size_t depth = ChannelAxis(site);
  return Slide(site, taps[HeightAxis(site)], taps[HeightAxis(site) + 1],
               Positions(site, depth, image[depth], taps[depth]));
}

absl::Status BatchNorm(const Site& site) {
  for (TensorFacts& statistic : site.out.subspan(1, 4)) statistic.shape = site.shape(1);
  return LikeFirst(site);
}

// Input `kInput` has the new height and width.
template <size_t kInput>
absl::Status Resize(const Site& site) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Dims image, FourOf(site, 0));
  Dims size = site.AsShape(kInput).dims.value_or(Dims());
  size.resize(2, kUnknown);
  const Dims* boxes = site.dims(1);
  const int64_t box_count = boxes != nullptr && !boxes->empty() ? boxes->front() : kUnknown;
  return site.Gives(Dims{kInput == 1 ? image[0] : box_count, size[0], size[1], image[3]});
}

absl::Status TopK(const Site& site) {
  if (site.dims(0) == nullptr || site.dims(0)->empty()) return Site::Unknown();
  Dims dims = *site.dims(0);
  dims.back() = site.Integer(1).value_or(kUnknown);
  site.out[1].shape = {dims};
  return site.Gives(dims);
}

absl::Status CrossEntropy(const Site& site) {
  site.out[1].shape = site.shape(0);
  return site.Gives(site.shape(1));
}

}  // namespace

void AddMathRules(Rules& rules) {
  rules.Add(
      "Abs Angle AsString Ceil CheckNumerics ClipByValue ComplexAbs Conj Cos Cumprod Cumsum Elu "
      "Enter Erf Erfc Exit Exp Expm1 Floor Imag InvertPermutation IsFinite IsInf IsNan LeakyRelu "
      "Log Log1p LogSoftmax LogicalNot MatrixBandPart Neg NextIteration OnesLike Real Reciprocal "
      "RefEnter Relu Relu6 ReluGrad ReverseSequence ReverseV2 Round Rsqrt Selu Sigmoid SigmoidGrad "
      "Sign Sin Softmax Softplus Softsign Sqrt Square Tan Tanh TanhGrad ZerosLike AssignAdd "
      "AssignSub ApplyGradientDescent",
      LikeFirst);
  rules.Add("Cast", Cast);
  rules.Add("Assign Select", [](const Site& site) { return site.Gives(site.shape(1)); });
  rules.Add(
      "Add AddV2 Atan2 Complex Div DivNoNan Equal FloorDiv FloorMod Greater GreaterEqual Less "
      "LessEqual LogicalAnd LogicalOr Maximum Minimum Mod Mul NotEqual Pow RealDiv SelectV2 "
      "SquaredDifference Sub TruncateDiv",
      Elementwise);
  rules.Add("AddN", AddN);
  rules.Add("BiasAdd", BiasAdd);
  rules.Add("All Any ArgMax ArgMin Max Mean Min Prod Sum",
            [](const Site& site) { return ReduceOver(site, site.Flag("keep_dims")); });
  rules.Add("MatMul", MatMul);
  rules.Add("BatchMatMul BatchMatMulV2 BatchMatMulV3", BatchMatMul);
  rules.Add("Conv2D", Convolve);
  rules.Add("DepthwiseConv2dNative", ConvolveDepthwise);
  rules.Add("AvgPool MaxPool", Pool);
  rules.Add("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", BatchNorm);
  rules.Add("ResizeBilinear ResizeNearestNeighbor", Resize<1>);
  rules.Add("CropAndResize", Resize<3>);
  rules.Add("TopKV2", TopK);
  rules.Add("SparseSoftmaxCrossEntropyWithLogits", CrossEntropy);
  rules.Add(
      "NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5 Unique",
      [](const Site& site) { return site.Gives(Dims{kUnknown}); });
}

}  // namespace millstream::inference
