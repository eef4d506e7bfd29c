// An Epilogue on values that are still in registers. Highway compiles this header once for each
// instruction set, so its guard toggles.
#if defined(MILLSTREAM_VECTOR_EPILOGUE) == defined(HWY_TARGET_TOGGLE)
#ifdef MILLSTREAM_VECTOR_EPILOGUE
#undef MILLSTREAM_VECTOR_EPILOGUE
#else
#define MILLSTREAM_VECTOR_EPILOGUE
#endif

#include <limits>

#include "millstream/ops/nn/epilogue.h"
#include "millstream/ops/nn/partial_vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millstream::ops::HWY_NAMESPACE {

// For the columns that `part` covers, from `column` on. An absent stage changes nothing.
class VectorEpilogue {
 public:
  using Part = PartialVector<float>;
  using Vector = Part::Vector;

  HWY_INLINE VectorEpilogue(const Epilogue& epilogue, const Part& part, int64_t column)
      : bias_(epilogue.bias != nullptr ? part.Load(epilogue.bias + column) : All(kNothing)),
        scale_(epilogue.scale != nullptr ? part.Load(epilogue.scale + column) : All(1)),
        shift_(epilogue.shift != nullptr ? part.Load(epilogue.shift + column) : All(kNothing)),
        low_(All(epilogue.activation == Epilogue::Activation::kNone ? -kInfinity : 0)),
        high_(All(epilogue.activation == Epilogue::Activation::kRelu6 ? 6 : kInfinity)) {}

  HWY_INLINE Vector operator()(Vector x) const {
    return Smaller(high_, Larger(low_, hn::MulAdd(hn::Add(x, bias_), scale_, shift_)));
  }

 private:
  static constexpr float kNothing = -0.0F;  // Adding it changes not even the sign of a zero.
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  static HWY_INLINE Vector All(float value) { return hn::Set(Part::Tag(), value); }

  Vector bias_;
  Vector scale_;
  Vector shift_;
  Vector low_;
  Vector high_;
};

}  // namespace millstream::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
