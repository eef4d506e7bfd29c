#include <cmath>
#include <numbers>

#include "millstream/tests/support/small_integers.h"
#include "millstream/tests/support/test_graph.h"

namespace millstream::testing {
namespace {

constexpr Code kInvalid = Code::kInvalidArgument;

Tensor Ints(std::initializer_list<int32_t> values) { return Tensor::Vector(values); }
Tensor Floats(const Shape& shape, std::initializer_list<float> values) {
  return Tensor::Of(shape, values);
}

TEST(ResizeTest, AlignsPixelsAsAsked) {
  const Tensor row = Floats({1, 1, 2, 1}, {0, 12});
  const auto resized = [&](const std::string& op, const Attrs& attrs) {
    return Unwrap(RunOp(op, {row, Ints({1, 4})}, attrs)).Reshaped({4});
  };
  EXPECT_TENSOR(resized("ResizeBilinear", {}), Floats({4}, {0, 6, 12, 12}));
  EXPECT_TENSOR(resized("ResizeBilinear", {{"align_corners", true}}), Floats({4}, {0, 4, 8, 12}),
                1e-6);
  EXPECT_TENSOR(resized("ResizeBilinear", {{"half_pixel_centers", true}}),
                Floats({4}, {0, 3, 9, 12}));
  EXPECT_TENSOR(resized("ResizeNearestNeighbor", {}), Floats({4}, {0, 0, 12, 12}));

  EXPECT_ERROR(RunOp("ResizeBilinear", {row, Ints({0, 4})}), kInvalid, "positive height");
  EXPECT_ERROR(RunOp("ResizeBilinear", {Floats({1, 0, 2, 1}, {}), Ints({1, 4})}), kInvalid,
               "some height");
}

TEST(CropAndResizeTest, FillsWhatLiesOutsideTheImage) {
  const Tensor image = Floats({1, 2, 2, 1}, {0, 2, 4, 6});
  const Tensor box = Floats({1, 4}, {0, 0.5, 1, 1.5});
  const Tensor size = Ints({1, 3});
  EXPECT_TENSOR(
      RunOp("CropAndResize", {image, box, Ints({0}), size}, {{"extrapolation_value", -1.0F}}),
      Floats({1, 1, 3, 1}, {3, 4, -1}));
  EXPECT_TENSOR(RunOp("CropAndResize", {image, Floats({0, 4}, {}), Ints({}), size}),
                Floats({0, 1, 3, 1}, {}));

  EXPECT_ERROR(RunOp("CropAndResize", {image, box, Ints({1}), size}), kInvalid, "box_ind is 1");
  EXPECT_ERROR(RunOp("CropAndResize", {image, box, Ints({0, 0}), size}), kInvalid, "[n,4] and [n]");
  EXPECT_ERROR(RunOp("CropAndResize", {image, Floats({1, 4}, {0, 0, NAN, 1}), Ints({0}), size}),
               kInvalid, "not finite");
}

TEST(NonMaxSuppressionTest, DropsOrDemotesOverlappingBoxes) {
  const Tensor boxes = Floats({3, 4}, {0, 0, 1, 1, 1, 1, 0, 0, 5, 5, 6, 6});
  const Tensor scores = Floats({3}, {0.8, 0.9, 0.5});
  const Tensor four = Tensor::Scalar(4);
  const Tensor half = Tensor::Scalar(0.5F);
  EXPECT_TENSOR(RunOp("NonMaxSuppressionV2", {boxes, scores, four, half}), Ints({1, 2}));
  EXPECT_TENSOR(RunOp("NonMaxSuppressionV3", {boxes, scores, four, half, half}), Ints({1}));
  const auto soft =
      Unwrap(RunOp("NonMaxSuppressionV5", {boxes, scores, four, half, Tensor::Scalar(0.0F), half},
                   {{"pad_to_max_output_size", true}}, 3));
  EXPECT_TENSOR(soft[0], Ints({1, 2, 0, 0}));
  EXPECT_TENSOR(soft[1], Floats({4}, {0.9, 0.5, 0.8F * std::exp(-1.0F), 0}), 1e-6);
  EXPECT_TENSOR(soft[2], Tensor::Scalar(3));

  EXPECT_ERROR(RunOp("NonMaxSuppressionV2", {boxes, Floats({1}, {1}), four, half}), kInvalid,
               "[n,4] and [n]");
  EXPECT_ERROR(RunOp("NonMaxSuppressionV2", {boxes, scores, four, Tensor::Scalar(2.0F)}), kInvalid,
               "iou_threshold");
}

// 100,003 is prime, and would take minutes in quadratic time.
TEST(FourierTest, FindsAToneAndInvertsAtAnyLength) {
  for (const int32_t length : {3, 4, 7, 14, 30, 512, 100'003}) {
    Tensor tone(DType::kDouble, {length});
    for (int i = 0; i < length; ++i) {
      tone.mutable_data<double>()[i] = 1 + std::sin(2 * std::numbers::pi * i / length);
    }
    Tensor spectrum = Tensor::Zeros(DType::kComplex128, {(length / 2) + 1});
    spectrum.mutable_data<std::complex<double>>()[0] = length;
    spectrum.mutable_data<std::complex<double>>()[1] = {0, -0.5 * length};

    const Tensor actual =
        Unwrap(RunOp("RFFT", {tone, Ints({length})}, {{"Tcomplex", DType::kComplex128}}));
    ASSERT_EQ(actual.shape(), spectrum.shape());
    EXPECT_TRUE(std::ranges::equal(actual.values<std::complex<double>>(),
                                   spectrum.values<std::complex<double>>(),
                                   [](auto a, auto b) { return std::abs(a - b) < 1e-8; }))
        << length;
    EXPECT_TENSOR(RunOp("IRFFT", {spectrum, Ints({length})}, {{"Treal", DType::kDouble}}), tone,
                  1e-8);
  }
}

using FourierLanesTest = SmallIntegersTest;

// The lengths take each kind of pass and the convolution. The counts leave lanes unused.
TEST_F(FourierLanesTest, MatchesTheDefinitionForAnyNumberOfSignals) {
  int round = 0;
  for (const int32_t length : {1, 2, 6, 16, 37, 45, 60, 62, 74, 77, 128}) {
    for (const int64_t signals : {2, 3, 16, 37, 70}) {
      UseTargetOf(round++);
      const Tensor x = Random({signals, length});
      const int64_t bins = (length / 2) + 1;
      const Tensor spectra = Unwrap(RunOp("RFFT", {x, Ints({length})}));
      ASSERT_EQ(spectra.shape(), (Shape{signals, bins}));
      for (int64_t at = 0; at < spectra.size(); ++at) {
        std::complex<double> error = spectra.values<std::complex<float>>()[at];
        const double step = -2 * std::numbers::pi * static_cast<double>(at % bins) / length;
        for (int i = 0; i < length; ++i) {
          error -= double{x.data<float>()[(at / bins * length) + i]} * std::polar(1.0, step * i);
        }
        ASSERT_LT(std::abs(error), 1e-4) << Text(x.shape(), " at ", at);
      }
      EXPECT_TENSOR(RunOp("IRFFT", {spectra, Ints({length})}), x, 1e-5);
    }
  }
}

TEST(FourierTest, RefusesALengthThatTheInputLacks) {
  EXPECT_ERROR(RunOp("RFFT", {Floats({2}, {1, 2}), Ints({3})}), kInvalid, "pad it");
  EXPECT_ERROR(RunOp("RFFT", {Floats({2}, {1, 2}), Ints({-1})}), kInvalid, "not negative");
}

TEST(AudioTest, TurnsSamplesIntoFeatures) {
  const Tensor steady = Floats({6, 1}, {1, 1, 1, 1, 1, 1});
  EXPECT_TENSOR(RunOp("AudioSpectrogram", {steady}, {{"window_size", 4}, {"stride", 2}}),
                Floats({1, 2, 3}, {2, 1, 0, 2, 1, 0}), 1e-6);
  const Tensor silence = Tensor::Zeros(DType::kFloat, {1, 1, 257});
  const Attrs two = {{"dct_coefficient_count", 2}};
  EXPECT_TENSOR(RunOp("Mfcc", {silence, Tensor::Scalar(16000)}, two),
                Floats({1, 1, 2}, {std::sqrt(80.0F) * std::log(1e-12F), 0}), 1e-5);

  EXPECT_ERROR(RunOp("AudioSpectrogram", {steady}, {{"window_size", 4}, {"stride", 0}}), kInvalid,
               "stride 0");
  EXPECT_ERROR(RunOp("Mfcc", {silence, Tensor::Scalar(4000)}), kInvalid, "more than half");
}

}  // namespace
}  // namespace millstream::testing
