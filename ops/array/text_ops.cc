// Ops that turn elements into text, or into an error.
#include <cmath>

#include <absl/strings/str_format.h>

#include "millstream/core/memory_guard.h"
#include "millstream/ops/families.h"

namespace millstream::ops {
namespace {

constexpr int64_t kMaxDigits = 10'000;

template <typename T>
constexpr bool kIsComplex = requires(T value) { value.imag(); };

// How to write the elements of one dtype, as printf would.
class ElementFormat {
 public:
  // For messages.
  explicit ElementFormat(DType dtype) : pattern_(Text("%", Conversion(dtype, "g"))) {}

  static absl::StatusOr<ElementFormat> FromNode(const KernelSetup& setup) {
    MILLSTREAM_ASSIGN_OR_RETURN(const auto precision, setup.attrs.Get<int64_t>("precision"));
    MILLSTREAM_ASSIGN_OR_RETURN(const auto width, setup.attrs.Get<int64_t>("width"));
    MILLSTREAM_ASSIGN_OR_RETURN(const bool scientific, setup.attrs.Get<bool>("scientific"));
    MILLSTREAM_ASSIGN_OR_RETURN(const bool shortest, setup.attrs.Get<bool>("shortest"));
    MILLSTREAM_ASSIGN_OR_RETURN(const std::string& fill, setup.attrs.Get<std::string>("fill"));
    const DType dtype = setup.inputs[0].dtype;
    const std::string_view style = scientific ? "e" : shortest ? "g" : "f";
    const std::string_view conversion = Conversion(dtype, style);
    if (conversion != style && (scientific || shortest || precision >= 0)) {
      return InvalidArgument("scientific, shortest and precision do not apply to ", dtype);
    }
    if (scientific && shortest) return InvalidArgument("scientific and shortest are both set");
    if (fill.size() > 1 || fill.find_first_not_of(" +-0#") != std::string::npos) {
      return InvalidArgument("fill is ", Quoted(fill), " but must be one of \" +-0#\", or empty");
    }
    if (width > kMaxDigits || precision > kMaxDigits) {
      return InvalidArgument("width ", width, " or precision ", precision, " exceeds ", kMaxDigits);
    }
    ElementFormat format(dtype);
    format.pattern_ = Text("%", fill, width > 0 ? Text(width) : "",
                           precision >= 0 ? Text(".", precision) : "", conversion);
    format.least_length_ = std::max<int64_t>({width, precision, 0});
    return format;
  }

  size_t least_length() const { return least_length_; }

  // `scratch` keeps its memory for the next call.
  std::string Write(const Tensor& tensor, int64_t position, std::string& scratch) const {
    std::string text = "?";
    Visit(PlainTypes::With<std::string>{}, tensor.dtype(), [&]<typename T>() {
      const T& value = tensor.data<T>()[position];
      if constexpr (std::is_same_v<T, bool>) {
        text = value ? "true" : "false";
      } else if constexpr (kIsComplex<T>) {
        text = Text("(", Print(value.real(), scratch), ",", Print(value.imag(), scratch), ")");
      } else if constexpr (std::is_same_v<T, std::string>) {
        text = Print(value, scratch);
      } else {
        text = Print(+value, scratch);  // Promotes 8-bit integers and 16-bit floats.
      }
    });
    return text;
  }

 private:
  static std::string_view Conversion(DType dtype, std::string_view for_floats) {
    if (dtype == DType::kString || dtype == DType::kBool) return "s";
    bool is_signed = false;
    const bool is_integer =
        Visit(IntegerTypes{}, dtype, [&]<typename T>() { is_signed = std::is_signed_v<T>; });
    return !is_integer ? for_floats : is_signed ? "d" : "u";
  }

  template <typename T>
  std::string Print(const T& value, std::string& text) const {
    // Abseil appends from a destructor, where a failed allocation would end the process.
    constexpr size_t kLongestNumber = 400;
    text.clear();
    size_t longest = kLongestNumber;
    if constexpr (std::is_same_v<T, std::string>) longest = value.size();
    text.reserve(least_length_ + longest);
    // Cannot fail: the pattern was made for this dtype.
    std::ignore =
        absl::FormatUntyped(&text, absl::UntypedFormatSpec(pattern_), {absl::FormatArg(value)});
    return text;  // A copy, without the spare room.
  }

  std::string pattern_;
  size_t least_length_ = 0;
};

absl::StatusOr<Tensor> AsString(Device& device, const Tensor& input, const ElementFormat& format) {
  if (input.dtype() == DType::kResource || input.dtype() == DType::kVariant) {
    return Unimplemented("there is no kernel for ", input.dtype());
  }
  Tensor result(DType::kString, input.shape());
  memory::Require(input.size() * format.least_length());
  device.pool().ParallelFor(input.size(), 40, [&](int64_t begin, int64_t end) {
    std::string scratch;
    for (int64_t i = begin; i < end; ++i) {
      result.mutable_data<std::string>()[i] = format.Write(input, i, scratch);
    }
  });
  return result;
}

// The message shows the first `summarize` elements of each tensor, or all if that is negative.
absl::Status Assert(bool condition, Inputs data, const Attr<int64_t>& summarize) {
  if (condition) return absl::OkStatus();
  std::string message = "assertion failed:";
  std::string scratch;
  for (const Tensor& tensor : data) {
    const ElementFormat format(tensor.dtype());
    const int64_t shown = *summarize < 0 ? tensor.size() : std::min(*summarize, tensor.size());
    message += " [";
    for (int64_t i = 0; i < shown; ++i)
      message += Text(i > 0 ? " " : "", format.Write(tensor, i, scratch));
    message += shown < tensor.size() ? "...]" : "]";
  }
  return InvalidArgument(message);
}

absl::StatusOr<Tensor> CheckNumerics(Tensor tensor, const Attr<std::string>& message) {
  int64_t position = tensor.size();
  Visit(TypeList<float, double, Half, BFloat16>{}, tensor.dtype(), [&]<typename T>() {
    const std::span<const T> values = tensor.values<T>();
    position =
        std::ranges::find_if(values, [](T x) { return !std::isfinite(+x); }) - values.begin();
  });
  if (position == tensor.size()) return tensor;
  std::string scratch;
  return InvalidArgument(*message, ": element ", position, " of ", tensor, " is ",
                         ElementFormat(tensor.dtype()).Write(tensor, position, scratch));
}

}  // namespace

void RegisterTextOps(OpRegistry& ops) {
  ops.Define(kPure,
             "AsString(input: T, precision=-1, scientific=false, shortest=false, width=-1, "
             "fill='') -> output: string")
      .Cpu(AsString);
  ops.Define(kReads, "Assert(condition: bool, data: T..., summarize=3)").Cpu(Assert);
  ops.Define(kPure, "CheckNumerics(tensor: T, message) -> output: T").Cpu(CheckNumerics);
}

}  // namespace millstream::ops
