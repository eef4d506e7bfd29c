// Compiles against oneDNN 2.6 and 3.x.
#include <map>
#include <stdexcept>
#include <string_view>

#include <oneapi/dnnl/dnnl.hpp>

#include "millstream/core/fork.h"
#include "millstream/ops/nn/onednn.h"

#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
// Declared here and linked to nothing, so that they bind to the OpenMP library that oneDNN itself
// loads, which need not be this compiler's.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int count);
#elif DNNL_CPU_THREADING_RUNTIME != DNNL_RUNTIME_SEQ
#error \
    "This oneDNN would start threads of its own. Use its OpenMP build, or -DMILLSTREAM_ONEDNN=OFF."
#endif

namespace millstream::ops {
namespace {

using Description = dnnl::memory::desc;
using Format = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;

constinit Lock cache_lock;
// Held to create a primitive. oneDNN has callers wait for one that another thread is creating, and
// a forked child would wait for ever.
constinit Lock creation_lock;
[[maybe_unused]] const bool kSurvivesFork =
    forking::HoldAcrossFork<cache_lock>() && forking::HoldAcrossFork<creation_lock>();

template <typename Primitive, typename... Arguments>
Primitive Create(const Arguments&... arguments) {
  const LockGuard guard(creation_lock);
  return Primitive(arguments...);
}

// Keeps oneDNN on this thread. OpenMP's count is per thread, and the host program may rely on it.
struct SingleThreaded {
#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
  SingleThreaded() { omp_set_num_threads(1); }
  ~SingleThreaded() { omp_set_num_threads(previous); }
  const int previous = omp_get_max_threads();
#endif
};

// oneDNN lists a filter's axes as [out, in, height, width], whatever their order in memory.
dnnl::memory::dims FilterDims(const OneDnn::Geometry& geometry) {
  return {geometry.out_channels, geometry.in_channels, geometry.height.taps, geometry.width.taps};
}

Description DescribeFilter(const OneDnn::Geometry& geometry) {
  const int64_t tap = geometry.in_channels * geometry.out_channels;
  const bool transposed = geometry.filter_transposed;
  return {
      FilterDims(geometry), kFloat,
      dnnl::memory::dims{transposed ? geometry.in_channels : 1,
                         transposed ? 1 : geometry.out_channels, geometry.width.taps * tap, tap}};
}

// Empty if oneDNN cannot run it.
dnnl::convolution_forward::primitive_desc Describe(const dnnl::engine& engine,
                                                   const OneDnn::Geometry& geometry) {
  const WindowAxis& height = geometry.height;
  const WindowAxis& width = geometry.width;
  const Description image({1, geometry.in_channels, height.input, width.input}, kFloat,
                          Format::nhwc);
  const Description filter(FilterDims(geometry), kFloat, Format::any);
  const Description out({1, geometry.out_channels, height.output, width.output}, kFloat,
                        Format::nhwc);
  const dnnl::memory::dims strides{height.stride, width.stride};
  const dnnl::memory::dims gaps{height.dilation - 1, width.dilation - 1};
  const dnnl::memory::dims padding{0, 0};
  constexpr auto kInference = dnnl::prop_kind::forward_inference;
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // Lets threads share the primitive.
#if DNNL_VERSION_MAJOR >= 3
  return {engine,  kInference, kDirect, image,   filter,     out,
          strides, gaps,       padding, padding, attributes, /*allow_empty=*/true};
#else
  return {{kInference, kDirect, image, filter, out, strides, gaps, padding, padding},
          attributes,
          engine,
          /*allow_empty=*/true};
#endif
}

Tensor AllocateFor(const Description& description) {
  // Past the inline size, so that the memory is aligned for any vector.
  const size_t bytes = std::max(description.get_size(), Tensor::kInlineBytes + 1);
  return {DType::kUint8, {static_cast<int64_t>(bytes)}};
}

class GeneratedConvolution final : public OneDnn::Convolution {
 public:
  GeneratedConvolution(const dnnl::convolution_forward::primitive_desc& description,
                       const Description& filter, int64_t layout)
      : engine_(description.get_engine()),
        primitive_(Create<dnnl::convolution_forward>(description)),
        image_(description.src_desc()),
        filter_(filter),
        packed_(description.weights_desc()),
        out_(description.dst_desc()),
        scratch_(description.scratchpad_desc()),
        layout_(layout) {}

  int64_t layout() const override { return layout_; }

  Tensor Pack(const Tensor& filter) const override {
    [[maybe_unused]] const SingleThreaded single;
    Tensor packed = AllocateFor(packed_);
    const dnnl::memory from = Wrap(filter_, filter.data());
    const dnnl::memory to = Wrap(packed_, packed.mutable_data());
    Execute(Create<dnnl::reorder>(from, to), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
    return packed;
  }

  void Run(const float* image, const Tensor& packed_filter, float* out) const override {
    [[maybe_unused]] const SingleThreaded single;
    Tensor scratch = AllocateFor(scratch_);
    Execute(primitive_, {{DNNL_ARG_SRC, Wrap(image_, image)},
                         {DNNL_ARG_WEIGHTS, Wrap(packed_, packed_filter.data())},
                         {DNNL_ARG_DST, Wrap(out_, out)},
                         {DNNL_ARG_SCRATCHPAD, Wrap(scratch_, scratch.mutable_data())}});
  }

 private:
  dnnl::memory Wrap(const Description& description, const void* elements) const {
    return {description, engine_, const_cast<void*>(elements)};
  }

  void Execute(const dnnl::primitive& primitive,
               const std::unordered_map<int, dnnl::memory>& arguments) const {
    dnnl::stream stream(engine_);
    primitive.execute(stream, arguments);
    stream.wait();
  }

  const dnnl::engine engine_;
  const dnnl::convolution_forward primitive_;
  const Description image_;
  const Description filter_;
  const Description packed_;
  const Description out_;
  const Description scratch_;
  const int64_t layout_;
};

class Library final : public OneDnn {
 public:
  std::shared_ptr<const Convolution> Prepare(const Geometry& geometry) const override {
    {
      const LockGuard guard(cache_lock);
      const auto found = convolutions_.find(geometry);
      if (found != convolutions_.end()) return found->second;
    }
    std::shared_ptr<const Convolution> convolution = Generate(geometry);
    const LockGuard guard(cache_lock);
    if (convolutions_.size() == kMostKept) convolutions_.clear();
    return convolutions_.try_emplace(geometry, std::move(convolution)).first->second;
  }

  void Multiply(int64_t rows, int64_t depth, int64_t columns, Matrix a, Matrix b, float* out,
                int64_t out_stride) const override {
    [[maybe_unused]] const SingleThreaded single;
    dnnl::error::wrap_c_api(
        dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', rows, columns, depth, 1,
                   a.elements, a.stride, b.elements, b.stride, 0, out, out_stride),
        "oneDNN could not multiply the matrices");
  }

 private:
  static constexpr size_t kMostKept = 1024;

  std::shared_ptr<const Convolution> Generate(const Geometry& geometry) const {
    [[maybe_unused]] const SingleThreaded single;
    const auto description = [&] {
      const LockGuard guard(creation_lock);  // This looks in oneDNN's cache too.
      return Describe(engine_, geometry);
    }();
    if (!description) return nullptr;
    const std::string_view implementation = description.impl_info_str();
    if (implementation.starts_with("ref")) return nullptr;
    const Description filter = DescribeFilter(geometry);
    return std::make_shared<GeneratedConvolution>(description, filter,
                                                  NumberLayout(filter, description.weights_desc()));
  }

  // A number is never used again, even after its layout has been forgotten.
  int64_t NumberLayout(const Description& filter, const Description& packed) const {
    const LockGuard guard(cache_lock);
    const std::pair layout(filter, packed);
    auto found = std::ranges::find(layouts_, layout);
    if (found == layouts_.end()) {
      if (layouts_.size() == kMostKept) {
        first_layout_ += kMostKept;
        layouts_.clear();
      }
      found = layouts_.insert(layouts_.end(), layout);
    }
    return first_layout_ + (found - layouts_.begin());
  }

  const dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  mutable std::map<Geometry, std::shared_ptr<const Convolution>> convolutions_
      ABSL_GUARDED_BY(cache_lock);
  mutable std::vector<std::pair<Description, Description>> layouts_ ABSL_GUARDED_BY(cache_lock);
  mutable int64_t first_layout_ ABSL_GUARDED_BY(cache_lock) = 0;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] const OneDnn* MillstreamOneDnn() {
  static const Library* const library = new Library;
  return library;
}

}  // namespace millstream::ops
