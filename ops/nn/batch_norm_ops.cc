#include <cmath>

#include "millstream/ops/array/layout.h"
#include "millstream/ops/families.h"
#include "millstream/ops/math/cast.h"
#include "millstream/ops/nn/batch_norm.h"
#include "millstream/ops/nn/moments.h"
#include "millstream/ops/nn/operands.h"

namespace millstream::ops {
namespace {

// Each channel of each image is a plane of its own. Small ones are done sooner by transposing.
constexpr int64_t kLeastPlane = 64;

// Requires: the channels are last, or with `plane` above 1 are followed by so many elements.
Tensor Normalized(TaskRunner& pool, Tensor x, int64_t channels, int64_t plane,
                  const Epilogue& epilogue) {
  constexpr double kNanosecondsEach = 0.1;
  Tensor y = x.writable() ? std::exchange(x, {}) : Tensor(x.dtype(), x.shape());
  const Tensor& from = x.has_value() ? x : y;
  if (plane == 1) {
    epilogue.ApplyToAll(pool, from, y, channels);
    return y;
  }
  float* to = y.mutable_data<float>();
  pool.ParallelFor(y.size() / plane, kNanosecondsEach * static_cast<double>(plane),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t i = begin; i < end; ++i) {
                       const int64_t channel = i % channels;
                       const Epilogue one{epilogue.bias + channel, epilogue.scale + channel,
                                          epilogue.shift + channel};
                       one.Apply(from.data<float>() + (i * plane), to + (i * plane), plane, 1);
                     }
                   });
  return y;
}

class BatchNorm {
 public:
  static absl::StatusOr<Kernel> Make(const KernelSetup& setup) {
    if (WorkingType(setup.inputs[0].dtype).value_or(DType::kInvalid) != DType::kFloat ||
        setup.inputs[1].dtype != DType::kFloat) {
      return Unimplemented("x must be float32, float16 or bfloat16, and the statistics float32");
    }
    BatchNorm norm(setup.device);
    const Attrs& attrs = setup.attrs;
    MILLSTREAM_ASSIGN_OR_RETURN(norm.epsilon_, attrs.Get<float>("epsilon"));
    MILLSTREAM_ASSIGN_OR_RETURN(norm.new_weight_, attrs.Get<float>("exponential_avg_factor"));
    MILLSTREAM_ASSIGN_OR_RETURN(norm.training_, attrs.Get<bool>("is_training"));
    MILLSTREAM_ASSIGN_OR_RETURN(const auto format, attrs.Get<std::string>("data_format"));
    norm.channels_first_ = format == "NCHW" || format == "NCDHW";
    if (!norm.channels_first_ && format != "NHWC" && format != "NDHWC") {
      return InvalidArgument("data_format is ", Quoted(format), "; use NHWC, NCHW, NDHWC or NCDHW");
    }
    norm.output_count_ = setup.outputs.size();
    return BindKernel(setup, norm);
  }

  absl::StatusOr<Tuple> operator()(Tensor x, const Tensor& scale, const Tensor& offset,
                                   const Tensor& mean, const Tensor& variance) const {
    if (x.rank() != 4 && x.rank() != 5)
      return InvalidArgument("x ", x.shape(), " must have 4 or 5 dimensions");
    const int64_t channels = x.dim(channels_first_ ? 1 : x.rank() - 1);
    const bool reads_running = !training_ || new_weight_ != 1;
    for (const auto& [name, vector, read] :
         {std::tuple("scale", &scale, true), std::tuple("offset", &offset, true),
          std::tuple("mean", &mean, reads_running),
          std::tuple("variance", &variance, reads_running)}) {
      if (vector->rank() == 1 && (!read || vector->size() == channels)) continue;
      return InvalidArgument(name, " is ", vector->shape(), " but x ", x.shape(), " has ", channels,
                             " channels");
    }

    const DType dtype = x.dtype();
    const bool by_planes =
        channels_first_ && !training_ && CountBetween(x.shape(), 2, x.rank()) >= kLeastPlane;
    const int64_t plane = by_planes ? CountBetween(x.shape(), 2, x.rank()) : 1;
    const bool transposes = channels_first_ && !by_planes;
    if (transposes) x = ToChannelsLast(device_, x);
    x = Cast(device_.pool(), std::move(x), DType::kFloat);
    const Moments running{mean, variance};
    const Moments used = training_ ? MomentsOf(device_.pool(), x, channels) : running;
    const Moments updated = training_ ? Updated(running, used, x.size()) : running;
    BatchNormTerms terms(scale, offset, used.mean, used.variance, epsilon_);
    Tensor y =
        Cast(device_.pool(),
             Normalized(device_.pool(), std::move(x), channels, plane, terms.epilogue()), dtype);
    Tuple outputs{transposes ? ToChannelsFirst(device_, y) : std::move(y),
                  updated.mean,
                  updated.variance,
                  used.mean,
                  used.variance,
                  Tensor::Scalar(0.0F)};
    outputs.resize(output_count_);
    return outputs;
  }

 private:
  explicit BatchNorm(Device& device) : device_(device) {}

  // The running variance estimates the population's, so it has Bessel's correction.
  Moments Updated(const Moments& running, Moments batch, int64_t elements) const {
    const std::span<float> means = batch.mean.mutable_values<float>();
    const std::span<float> variances = batch.variance.mutable_values<float>();
    for (size_t i = 0; i < means.size(); ++i) {
      const float rows = static_cast<float>(elements) / static_cast<float>(means.size());
      variances[i] *= rows / std::max(rows - 1, 1.0F);
      if (new_weight_ == 1) continue;
      means[i] = ((1 - new_weight_) * running.mean.data<float>()[i]) + (new_weight_ * means[i]);
      variances[i] =
          ((1 - new_weight_) * running.variance.data<float>()[i]) + (new_weight_ * variances[i]);
    }
    return batch;
  }

  Device& device_;
  float epsilon_ = 0;
  float new_weight_ = 1;
  bool training_ = false;
  bool channels_first_ = false;
  size_t output_count_ = 0;
};

}  // namespace

BatchNormTerms::BatchNormTerms(const Tensor& scale, const Tensor& offset, const Tensor& mean,
                               const Tensor& variance, float epsilon, const float* earlier_bias)
    : offset_(offset), terms_(DType::kFloat, {2, scale.size()}) {
  const int64_t channels = scale.size();
  float* terms = terms_.mutable_data<float>();
  for (int64_t i = 0; i < channels; ++i) {
    terms[i] = (earlier_bias != nullptr ? earlier_bias[i] : 0) - mean.data<float>()[i];
  }
  for (int64_t i = 0; i < channels; ++i) {
    terms[channels + i] = scale.data<float>()[i] / std::sqrt(variance.data<float>()[i] + epsilon);
  }
}

void RegisterBatchNormOps(OpRegistry& ops) {
  const auto define = [&](const char* name, const char* type, const char* last_output) {
    std::string schema = Text(name, "(x: T");
    for (const char* input : {"scale", "offset", "mean", "variance"})
      schema += Text(", ", input, ": ", type);
    schema +=
        ", epsilon=0.0001, exponential_avg_factor=1.0, data_format='NHWC', is_training=true) -> y: "
        "T";
    for (const char* output :
         {"batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2"}) {
      schema += Text(", ", output, ": ", type);
    }
    ops.Define(kPure, schema + last_output).Cpu(BatchNorm::Make);
  };
  define("FusedBatchNorm", "T", "");
  define("FusedBatchNormV2", "U", "");
  define("FusedBatchNormV3", "U", ", reserve_space_3: U");
}

}  // namespace millstream::ops
