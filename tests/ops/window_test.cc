// Convolutions, pooling and batch norms, against definitions written as plain loops.
#include <limits>

#include "millstream/tests/support/small_integers.h"

namespace millstream::testing {
namespace {

using List = std::vector<int64_t>;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// One axis of a sliding window, with explicit padding.
struct Slide {
  int64_t Output() const {
    return ((before + input + after - ((taps - 1) * dilation) - 1) / stride) + 1;
  }
  int64_t Position(int64_t output, int64_t tap) const {
    return (output * stride) + (tap * dilation) - before;
  }
  bool Holds(int64_t position) const { return position >= 0 && position < input; }

  int64_t input;
  int64_t taps;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
};

struct Sliding {
  Shape Image(int64_t channels) const { return {batch, down.input, across.input, channels}; }
  Shape Result(int64_t channels) const { return {batch, down.Output(), across.Output(), channels}; }

  // Calls `visit(output pixel, input pixel, tap)` for each tap that lies in the image.
  void ForEachTap(absl::FunctionRef<void(int64_t, int64_t, int64_t)> visit) const {
    for (int64_t out = 0; out < Result(1).size(); ++out) {
      const int64_t line = out / across.Output();
      for (int64_t tap = 0; tap < down.taps * across.taps; ++tap) {
        const int64_t y = down.Position(line % down.Output(), tap / across.taps);
        const int64_t x = across.Position(out % across.Output(), tap % across.taps);
        if (!down.Holds(y) || !across.Holds(x)) continue;
        visit(out, (((line / down.Output() * down.input) + y) * across.input) + x, tap);
      }
    }
  }

  Attrs ToAttrs(bool channels_first = false) const {
    const auto per_axis = [&](int64_t y, int64_t x) {
      return channels_first ? List{1, 1, y, x} : List{1, y, x, 1};
    };
    List padding{0, 0, down.before, down.after, across.before, across.after};
    padding.insert(channels_first ? padding.begin() : padding.end(), 2, 0);
    return {{"ksize", per_axis(down.taps, across.taps)},
            {"strides", per_axis(down.stride, across.stride)},
            {"dilations", per_axis(down.dilation, across.dilation)},
            {"padding", "EXPLICIT"},
            {"explicit_paddings", padding},
            {"data_format", channels_first ? "NCHW" : "NHWC"}};
  }

  int64_t batch;
  Slide down;
  Slide across;
};

// Adds the products of a convolution to `result`, or going backwards to `image`.
void Convolve(const Sliding& sliding, Tensor& image, const Tensor& filter, Tensor& result,
              bool backwards = false) {
  const int64_t channels = image.dim(3);
  const int64_t group_channels = filter.dim(2);
  const int64_t outputs = filter.dim(3);
  const int64_t group_outputs = outputs / (channels / group_channels);
  sliding.ForEachTap([&](int64_t out, int64_t in, int64_t tap) {
    for (int64_t c = 0; c < channels; ++c) {
      const int64_t first = c / group_channels * group_outputs;
      const float* weights =
          filter.data<float>() + (((tap * group_channels) + (c % group_channels)) * outputs);
      float& x = image.mutable_data<float>()[(in * channels) + c];
      float* y = result.mutable_data<float>() + (out * outputs);
      for (int64_t o = first; o < first + group_outputs; ++o) {
        backwards ? x += y[o] * weights[o] : y[o] += x * weights[o];
      }
    }
  });
}

class WindowTest : public SmallIntegersTest {
 protected:
  Slide RandomSlide(int64_t most_dilation = 2) {
    Slide slide{0, Between(1, 3), Between(1, 3), Between(1, most_dilation)};
    slide.before = Between(0, slide.taps - 1);
    slide.after = Between(0, slide.taps - 1);
    slide.input = ((slide.taps - 1) * slide.dilation) + Between(1, 12);
    return slide;
  }

  void ExpectConvolution(const Sliding& sliding, int64_t groups, int64_t group_channels,
                         int64_t group_outputs, DType dtype = DType::kFloat) {
    Tensor image = Random(sliding.Image(groups * group_channels));
    const Tensor filter =
        Random({sliding.down.taps, sliding.across.taps, group_channels, groups * group_outputs});
    Tensor expected = Tensor::Zeros(DType::kFloat, sliding.Result(filter.dim(3)));
    Convolve(sliding, image, filter, expected);
    SCOPED_TRACE(Text(image, " with ", filter));
    EXPECT_TENSOR(RunOp("Conv2D", {As(dtype, image), As(dtype, filter)}, sliding.ToAttrs()),
                  As(dtype, expected));
    if (group_channels > 1) return;
    const Tensor depthwise = filter.Reshaped({filter.dim(0), filter.dim(1), groups, group_outputs});
    EXPECT_TENSOR(RunOp("DepthwiseConv2dNative", {Transposed(image, {0, 3, 1, 2}), depthwise},
                        sliding.ToAttrs(/*channels_first=*/true)),
                  Transposed(expected, {0, 3, 1, 2}));
  }
};

TEST_F(WindowTest, ConvolutionsMatchTheirDefinition) {
  constexpr std::array kTypes{DType::kFloat, DType::kFloat, DType::kDouble,   DType::kInt32,
                              DType::kHalf,  DType::kInt64, DType::kComplex64};
  for (int round = 0; round < 120; ++round) {
    UseTargetOf(round);
    const Sliding sliding{Between(1, 2), RandomSlide(), RandomSlide()};
    const DType dtype = kTypes[round % kTypes.size()];
    if (round % 3 == 0) ExpectConvolution(sliding, 1, Between(1, 5), Between(1, 70), dtype);
    if (round % 3 == 1)
      ExpectConvolution(sliding, Between(2, 3), Between(1, 3), Between(1, 9), dtype);
    if (round % 3 == 2) ExpectConvolution(sliding, Between(2, 90), 1, Between(1, 2), dtype);
  }
}

TEST_F(WindowTest, LargeConvolutionsAreRight) {
  ExpectConvolution({1, {29, 3, 1, 1, 1, 1}, {30, 3, 1, 1, 1, 1}}, 1, 17, 70);
  ExpectConvolution({2, {41, 3, 2, 2, 2, 0}, {40, 2, 2, 1}}, 1, 60, 70);
  ExpectConvolution({1, {50, 1, 2}, {50, 1, 2}}, 1, 130, 140);
  ExpectConvolution({1, {1, 1}, {2100, 5, 1, 1, 2, 2}}, 1, 44, 50);
  ExpectConvolution({1, {1, 1}, {1500, 7, 2, 1, 3, 3}}, 1, 1, 5);
  ExpectConvolution({1, {4, 3, 1, 1, 1, 1}, {9, 3, 1, 1, 1, 1}}, 300, 1, 1);
}

TEST_F(WindowTest, ThreeByThreeConvolutionsOfManyChannelsAreRight) {
  for (int round = 0; round < 32; ++round) {
    UseTargetOf(round);
    const auto slide = [&] { return Slide{Between(6, 13), 3, 1, 1, Between(0, 3), Between(0, 3)}; };
    ExpectConvolution({Between(1, 3), slide(), slide()}, 1, Between(8, 35), Between(1, 70));
  }
  UseTargetOf(0);
  ExpectConvolution({1, {19, 3}, {16, 3}}, 1, 100, 130);
}

TEST_F(WindowTest, AnInfiniteInputReachesOnlyItsOwnWindows) {
  const Sliding sliding{1, {12, 3}, {12, 3}};
  Tensor image = Random(sliding.Image(8));
  image.mutable_data<float>()[((5 * 12) + 5) * 8] = kInfinity;
  Tensor filter(DType::kFloat, {3, 3, 8, 5});
  std::ranges::fill(filter.mutable_values<float>(), 1);
  Tensor expected = Tensor::Zeros(DType::kFloat, sliding.Result(5));
  Convolve(sliding, image, filter, expected);
  ASSERT_EQ(std::ranges::count(expected.values<float>(), kInfinity), 9 * 5);
  EXPECT_TENSOR(RunOp("Conv2D", {image, filter}, sliding.ToAttrs()), expected);
}

TEST_F(WindowTest, WideImagesOfFewChannelsAreFilteredRight) {
  for (int round = 0; round < 90; ++round) {
    UseTargetOf(round);
    Sliding sliding{1, RandomSlide(), RandomSlide()};
    sliding.across.input += Between(0, 150);
    ExpectConvolution(sliding, 1 + (round % 9), 1, Between(1, 2));
  }
}

TEST_F(WindowTest, BackpropInputIsTheTransposedConvolution) {
  for (int round = 0; round < 90; ++round) {
    UseTargetOf(round / 3);
    Sliding sliding{Between(0, 3), RandomSlide(), RandomSlide()};
    if (round % 3 == 0) sliding.down.stride = sliding.across.stride = 1;
    if (round % 9 == 0) (Coin() ? sliding.across.before : sliding.across.after) += 4;
    const int64_t groups = round % 3 == 1 ? 2 : 1;
    const int64_t most_channels = round % 2 == 0 ? 40 : 4;
    const Tensor filter = Random({sliding.down.taps, sliding.across.taps, Between(1, most_channels),
                                  groups * Between(1, most_channels)});
    Tensor gradient = Random(sliding.Result(filter.dim(3)));
    Tensor expected = Tensor::Zeros(DType::kFloat, sliding.Image(groups * filter.dim(2)));
    Convolve(sliding, expected, filter, gradient, /*backwards=*/true);
    const std::vector<int32_t> sizes(expected.shape().dims().begin(),
                                     expected.shape().dims().end());
    const DType dtype = std::array{DType::kFloat, DType::kFloat, DType::kDouble, DType::kInt32,
                                   DType::kHalf}[round % 5];
    EXPECT_TENSOR(RunOp("Conv2DBackpropInput",
                        {Tensor::Vector<int32_t>(sizes), As(dtype, filter), As(dtype, gradient)},
                        sliding.ToAttrs()),
                  As(dtype, expected));
  }
}

TEST_F(WindowTest, MaxPoolMatchesItsDefinition) {
  for (int round = 0; round < 120; ++round) {
    UseTargetOf(round / 4);
    const bool narrow = round >= 48;
    Sliding sliding{Between(1, 2), RandomSlide(1), RandomSlide(1)};
    if (narrow) sliding.across.input += Between(0, 150);
    const int64_t channels = Between(1, narrow ? 6 : 90);
    const Tensor image = Random(sliding.Image(channels));
    Tensor expected(DType::kFloat, sliding.Result(channels));
    std::ranges::fill(expected.mutable_values<float>(), -9);
    sliding.ForEachTap([&](int64_t out, int64_t in, int64_t /*tap*/) {
      for (int64_t c = 0; c < channels; ++c) {
        float& most = expected.mutable_data<float>()[(out * channels) + c];
        most = std::max(most, image.data<float>()[(in * channels) + c]);
      }
    });
    const DType dtype = std::array{DType::kFloat, DType::kDouble, DType::kInt8,
                                   DType::kInt64}[narrow ? 0 : round % 4];
    Attrs attrs = sliding.ToAttrs();
    attrs.Set("T", dtype);
    EXPECT_TENSOR(RunOp("MaxPool", {As(dtype, image)}, attrs), As(dtype, expected));
  }
}

Attrs Pooling(const List& ksize, const List& strides, const char* padding = "VALID") {
  return {{"ksize", ksize}, {"strides", strides}, {"padding", padding}};
}

TEST_F(WindowTest, SamePaddingPutsTheOddElementLast) {
  const Tensor row = Tensor::Of<float>({1, 1, 5, 1}, {1, 2, 3, 4, 8});
  const Attrs attrs = Pooling({1, 1, 2, 1}, {1, 1, 2, 1}, "SAME");
  EXPECT_TENSOR(RunOp("AvgPool", {row}, attrs), Tensor::Of<float>({1, 1, 3, 1}, {1.5, 3.5, 8}));
  EXPECT_TENSOR(RunOp("Conv2D", {row, Tensor::Of<float>({1, 2, 1, 1}, {1, 10})}, attrs),
                Tensor::Of<float>({1, 1, 3, 1}, {21, 43, 8}));
}

TEST_F(WindowTest, AveragesOfFewChannelsMatchAUniformFilter) {
  for (int round = 0; round < 32; ++round) {
    UseTargetOf(round);
    const int64_t channels = Between(1, 6);
    const Tensor image = Random({1, 3, Between(4, 150), channels});
    Tensor filter(DType::kFloat, {2, 4, channels, 1});
    std::ranges::fill(filter.mutable_values<float>(), 0.125F);
    const Attrs attrs = Pooling({1, 2, 4, 1}, {1, 1, Between(1, 4), 1});
    EXPECT_TENSOR(RunOp("AvgPool", {image}, attrs),
                  Unwrap(RunOp("DepthwiseConv2dNative", {image, filter}, attrs)));
  }
}

TEST_F(WindowTest, BackpropInputIgnoresTapsFarOutsideTheImage) {
  const Tensor gradient = Random({1, 4, 4, 2});
  const Tensor filter = Random({3, 3, 8, 2});
  const auto backprop = [&](const Tensor& weights, int64_t dilation) {
    Attrs attrs = Pooling({}, {1, 1, 1, 1}, "SAME");
    attrs.Set("dilations", List{1, dilation, dilation, 1});
    return RunOp("Conv2DBackpropInput", {Tensor::Vector({1, 4, 4, 8}), weights, gradient}, attrs);
  };
  const Tensor middle_tap = filter.View(filter.size() / 9 * 4, {1, 1, 8, 2});
  EXPECT_TENSOR(backprop(filter, 1 << 30), Unwrap(backprop(middle_tap, 1)));
}

TEST_F(WindowTest, MaxPoolPassesOverNanAndCanPoolChannels) {
  const Tensor values =
      Tensor::Of<float>({1, 1, 1, 8}, {kNan, 1, 2, kNan, kNan, kNan, -kInfinity, -kInfinity});
  const float lowest = std::numeric_limits<float>::lowest();
  EXPECT_TENSOR(RunOp("MaxPool", {values}, Pooling({1, 1, 1, 2}, {1, 1, 1, 2})),
                Tensor::Of<float>({1, 1, 1, 4}, {1, 2, lowest, lowest}));
}

TEST_F(WindowTest, EmptyImagesFlowThrough) {
  const Attrs attrs = Pooling({1, 3, 3, 1}, {1, 1, 1, 1});
  const Tensor filter = Random({3, 3, 2, 4});
  EXPECT_TENSOR(RunOp("Conv2D", {Random({0, 5, 5, 2}), filter}, attrs), Random({0, 3, 3, 4}));
  EXPECT_TENSOR(RunOp("Conv2D", {Random({1, 2, 5, 2}), filter}, attrs), Random({1, 0, 3, 4}));
  EXPECT_TENSOR(RunOp("MaxPool", {Random({0, 5, 5, 2})}, attrs), Random({0, 3, 3, 2}));
  EXPECT_TENSOR(RunOp("AvgPool", {Random({1, 5, 5, 0})}, attrs), Random({1, 3, 3, 0}));
  ExpectConvolution({1, {0, 1, 1, 1, 1, 1}, {0, 2, 1, 1, 3, 0}}, 2, 1, 1);
  ExpectConvolution({1, {0, 1, 1, 1, 1, 1}, {0, 2, 1, 1, 3, 0}}, 1, 2, 1);
}

TEST_F(WindowTest, BadWindowsAreRefused) {
  const Tensor image = Random({1, 4, 4, 4});
  const auto convolve = [&](const Shape& filter, const Attrs& changes = {},
                            const char* op = "Conv2D") {
    Attrs attrs = Pooling({}, {1, 1, 1, 1});
    for (const auto& [name, value] : changes) attrs.Set(name, value);
    return RunOp(op, {image, Random(filter)}, attrs);
  };
  constexpr Code kInvalid = Code::kInvalidArgument;
  const Shape fine{2, 2, 4, 1};
  EXPECT_ERROR(convolve({2, 4, 1}), kInvalid, "the filter [2,4,1] must be");
  EXPECT_ERROR(convolve({0, 2, 4, 1}), kInvalid, "above zero");
  EXPECT_ERROR(convolve({2, 2, 3, 1}), kInvalid, "has 4 channels but");
  EXPECT_ERROR(convolve({2, 2, 2, 1}, {}, "DepthwiseConv2dNative"), kInvalid, "has 4 channels but");
  EXPECT_ERROR(convolve({2, 2, 2, 3}), kInvalid, "2 groups");
  EXPECT_ERROR(convolve({7, 2, 4, 1}), kInvalid, "spans 7 rows but the input has 4");
  EXPECT_ERROR(convolve(fine, {{"strides", List{1, 0, 1, 1}}}), kInvalid,
               "strides is [1, 0, 1, 1]");
  EXPECT_ERROR(convolve(fine, {{"strides", List{1, 1}}}), kInvalid, "4 numbers");
  EXPECT_ERROR(convolve(fine, {{"strides", List{2, 1, 1, 1}}}), Code::kUnimplemented, "batch");
  EXPECT_ERROR(convolve(fine, {{"padding", "FULL"}}), kInvalid, "use SAME");
  EXPECT_ERROR(convolve(fine, {{"padding", "EXPLICIT"}}), kInvalid, "8 numbers");
  EXPECT_ERROR(convolve(fine, {{"data_format", "HWNC"}}), kInvalid, "use NHWC");
  EXPECT_ERROR(convolve(fine, {{"padding", "SAME"}, {"dilations", List{1, 1 << 30, 1 << 30, 1}}}),
               kInvalid, "too large");
  EXPECT_ERROR(RunOp("MaxPool", {Random({4, 4})}, Pooling({1, 2, 2, 1}, {1, 1, 1, 1})), kInvalid,
               "4 dimensions");
  EXPECT_ERROR(RunOp("MaxPool", {image}, Sliding{1, {4, 2, 1, 1, 2}, {4, 2}}.ToAttrs()), kInvalid,
               "smaller than");
  EXPECT_ERROR(RunOp("AvgPool", {image}, Pooling({1, 1, 1, 2}, {1, 1, 1, 2})), Code::kUnimplemented,
               "only MaxPool");
  EXPECT_ERROR(
      RunOp("Conv2DBackpropInput", {Tensor::Vector({1, 9, 9, 4}), Random({2, 2, 4, 4}), image},
            Pooling({}, {1, 1, 1, 1})),
      kInvalid, "gives [1,8,8,4]");
}

TEST_F(WindowTest, BatchNormUsesTheGivenStatistics) {
  const Tensor x = Tensor::Of<float>({1, 2, 1, 2}, {1, 2, 5, 8});
  const Tensor mean = Tensor::Vector<float>({1, 2});
  const std::vector<Tensor> inputs{x, Tensor::Vector<float>({2, 3}),
                                   Tensor::Vector<float>({10, 20}), mean,
                                   Tensor::Vector<float>({3, 8})};
  Attrs attrs{{"is_training", false}, {"epsilon", 1.0F}};
  const auto outputs = Unwrap(RunOp("FusedBatchNorm", inputs, attrs, 5));
  EXPECT_TENSOR(outputs[0], Tensor::Of<float>(x.shape(), {10, 20, 14, 26}));
  EXPECT_TENSOR(outputs[1], mean);
  attrs.Set("data_format", "NCHW");
  EXPECT_TENSOR(RunOp("FusedBatchNormV3", inputs, attrs),
                Tensor::Of<float>(x.shape(), {10, 11, 23, 26}));
  EXPECT_ERROR(RunOp("FusedBatchNormV2", {x, mean, mean, Random({3}), mean}, attrs),
               Code::kInvalidArgument, "mean is [3] but x [1,2,1,2] has 2 channels");
}

TEST_F(WindowTest, BatchNormInTrainingMeasuresTheBatch) {
  const Tensor x = Tensor::Of<float>({2, 1, 1, 1}, {1e6F - 2, 1e6F + 2});
  const Tensor one = Tensor::Vector<float>({1});
  const auto outputs = Unwrap(
      RunOp("FusedBatchNormV3", {x, one, one, Random({0}), Random({0})}, {{"epsilon", 0.0F}}, 6));
  EXPECT_TENSOR(outputs[0], Tensor::Of<float>(x.shape(), {0, 2}));
  EXPECT_TENSOR(outputs[1], Tensor::Vector<float>({1e6}));
  EXPECT_TENSOR(outputs[2], Tensor::Vector<float>({8}));
  EXPECT_TENSOR(outputs[4], Tensor::Vector<float>({4}));
  EXPECT_TENSOR(Unwrap(RunOp("FusedBatchNormV3", {x, one, one, one, one},
                             {{"exponential_avg_factor", 0.25F}}, 3))[2],
                Tensor::Vector<float>({2.75}));
  EXPECT_TENSOR(
      Unwrap(RunOp("FusedBatchNormV3", {Random({0, 1, 1, 1}), one, one, one, one}, {}, 2))[1],
      Tensor::Vector({kNan}));
}

TEST_F(WindowTest, BatchNormMeasuresEachChannelOfAnyBatch) {
  for (int round = 0; round < 24; ++round) {
    UseTargetOf(round);
    const int64_t channels = Between(1, round % 3 == 0 ? 150 : 9);
    const int64_t rows = Between(1, 100'000 / channels);
    // Half the rows lie above each channel's mean, and half as far below it.
    const Tensor mean = Random({channels});
    Tensor variance(DType::kFloat, {channels});
    Tensor x(DType::kFloat, {2, rows, 1, channels});
    Tensor expected(DType::kFloat, x.shape());
    for (int64_t i = 0; i < x.size(); ++i) {
      const auto deviation = static_cast<float>(1 << (i % channels % 3));
      const float sign = i < x.size() / 2 ? 1 : -1;
      x.mutable_data<float>()[i] = mean.data<float>()[i % channels] + (sign * deviation);
      variance.mutable_data<float>()[i % channels] = deviation * deviation;
      expected.mutable_data<float>()[i] = (sign + 1) * mean.data<float>()[i % channels];
    }
    const auto outputs =
        Unwrap(RunOp("FusedBatchNormV3", {x, mean, mean, mean, mean}, {{"epsilon", 0.0F}}, 5));
    EXPECT_TENSOR(outputs[0], expected);
    EXPECT_TENSOR(outputs[3], mean);
    EXPECT_TENSOR(outputs[4], variance);
    EXPECT_TENSOR(
        RunOp("FusedBatchNormV3", {Transposed(x, {0, 3, 1, 2}), mean, mean, mean, variance},
              {{"epsilon", 0.0F}, {"is_training", false}, {"data_format", "NCHW"}}),
        Transposed(expected, {0, 3, 1, 2}));
  }
}

}  // namespace
}  // namespace millstream::testing
