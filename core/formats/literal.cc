#include "millstream/core/formats/literal.h"

#include <charconv>
#include <cmath>

#include <absl/strings/escaping.h>

#include "millstream/core/formats/convert.h"

namespace millstream {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kQuotes = "\"'";

bool IsQuoted(std::string_view text) { return text.find_first_of(kQuotes) == 0; }

// Finds the shape of a literal and the text of each of its elements.
class LiteralScanner {
 public:
  explicit LiteralScanner(std::string_view text) : text_(text) {}

  absl::StatusOr<Shape> Scan() {
    MILLSTREAM_ASSIGN_OR_RETURN(const std::vector<int64_t> dims, ScanValue(0));
    SkipSpace();
    if (at_ < text_.size()) return Expected("the end; a list goes in brackets, as in [1,2]");
    return Shape::From(dims);
  }

  const std::vector<std::string_view>& elements() const { return elements_; }

 private:
  absl::StatusOr<std::vector<int64_t>> ScanValue(int depth) {
    if (!Take('[')) {
      MILLSTREAM_RETURN_IF_ERROR(ScanElement());
      return std::vector<int64_t>();
    }
    if (depth == kMaxRank) return InvalidArgument("lists may nest only ", kMaxRank, " deep");
    std::vector<int64_t> dims;
    int64_t rows = 0;
    for (bool more = true; !Take(']'); more = Take(',')) {
      if (!more) return Expected("a comma or ]");
      MILLSTREAM_ASSIGN_OR_RETURN(const std::vector<int64_t> row, ScanValue(depth + 1));
      if (rows++ > 0 && row != dims) {
        return InvalidArgument("the list is ragged: it has items of shapes ", dims, " and ", row);
      }
      dims = row;
    }
    dims.insert(dims.begin(), rows);
    return dims;
  }

  absl::Status ScanElement() {
    const size_t start = at_;
    if (IsQuoted(text_.substr(start))) {
      for (++at_; at_ < text_.size() && text_[at_] != text_[start];) {
        at_ += text_[at_] == '\\' ? 2 : 1;
      }
      if (at_++ >= text_.size()) return InvalidArgument("a string lacks its closing quote");
    } else {
      at_ = std::min(text_.find_first_of(",[] \t\r\n", start), text_.size());
      if (at_ == start) return Expected("a value");
    }
    elements_.push_back(text_.substr(start, at_ - start));
    return absl::OkStatus();
  }

  void SkipSpace() { at_ = std::min(text_.find_first_not_of(kSpace, at_), text_.size()); }

  bool Take(char wanted) {
    SkipSpace();
    const bool found = text_.substr(at_).starts_with(wanted);
    if (found) ++at_;
    return found;
  }

  absl::Status Expected(std::string_view what) const {
    return InvalidArgument("at character ", at_ + 1, ", expected ", what);
  }

  const std::string_view text_;
  size_t at_ = 0;
  std::vector<std::string_view> elements_;
};

absl::Status ParseString(std::string_view text, std::string& element) {
  std::string error;
  if (!IsQuoted(text)) {
    element = text;
  } else if (!absl::CUnescape({text.data() + 1, text.size() - 2}, &element, &error)) {
    return InvalidArgument(text, ": ", error);
  }
  return absl::OkStatus();
}

// Takes a real number off the front of `text`, as precisely as `dtype` needs it.
std::errc TakeReal(std::string_view& text, DType dtype, long double& value) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto parse = [&](auto number) {
    const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
    text = {stop, text.end()};
    value = number;
    return error;
  };
  // Only a long double holds every int64, but a double would be rounded twice on the way.
  return dtype == DType::kDouble || dtype == DType::kComplex128 ? parse(0.0) : parse(0.0L);
}

// A bool, or a number as Python writes it: 2.5, 3j, 1-2j.
absl::Status ParseNumber(std::string_view text, Tensor& tensor, int64_t index) {
  const std::string terminated(text);  // libstdc++ 12 calls strlen() to parse a long double.
  std::string_view rest = terminated;
  if (text == "true" || text == "True") rest = "1";
  if (text == "false" || text == "False") rest = "0";
  long double real = 0;
  long double imaginary = 0;
  std::errc error = TakeReal(rest, tensor.dtype(), real);
  if (error == std::errc() && rest.ends_with('j')) {
    rest.remove_suffix(1);
    if (rest.empty()) std::swap(real, imaginary);
    if (rest.find_first_of("+-") == 0) error = TakeReal(rest, tensor.dtype(), imaginary);
  }
  if (error == std::errc::invalid_argument || !rest.empty()) {
    return InvalidArgument(Quoted(text), " is not a number");
  }
  if (error != std::errc() || !formats::StoreNumber({real, imaginary}, tensor, index)) {
    return InvalidArgument(text, " does not fit in ", tensor.dtype());
  }
  return absl::OkStatus();
}

std::string FormatElement(const Tensor& tensor, int64_t index) {
  std::string text;
  Visit(AllTypes{}, tensor.dtype(), [&]<typename T>() {
    const T& element = tensor.data<T>()[index];
    if constexpr (std::same_as<T, std::string>) {
      text = Quoted(element);
    } else if constexpr (!IsPlain(kDTypeOf<T>)) {
      text = Text("<", element.payload ? element.payload->Describe() : "nothing", ">");
    } else if constexpr (formats::kIsComplex<T>) {
      text = Text(element.real(), std::signbit(element.imag()) ? "" : "+", element.imag(), "j");
    } else if constexpr (std::is_arithmetic_v<T>) {
      text = Text(element);
    } else {
      text = Text(static_cast<float>(element));
    }
  });
  return text;
}

struct LiteralWriter {
  void Write(int axis) {
    if (axis == tensor.rank() || tensor.dim(axis) == 0) {
      text += axis == tensor.rank() ? FormatElement(tensor, written) : "[]";
      ++written;
      return;
    }
    text += '[';
    for (int64_t i = 0; i < tensor.dim(axis); ++i) {
      if (i > 0) text += ", ";
      if (written >= limit) {
        text += "...";
        break;
      }
      Write(axis + 1);
    }
    text += ']';
  }

  const Tensor& tensor;
  const int64_t limit;
  int64_t written = 0;
  std::string text = {};
};

}  // namespace

absl::StatusOr<Tensor> ParseLiteral(std::string_view text, DType dtype) try {
  if (dtype == DType::kString && !text.starts_with('[') && !IsQuoted(text)) {
    return Tensor::Scalar(std::string(text));
  }
  if (!IsPlain(dtype) && dtype != DType::kString) {
    return InvalidArgument("a ", dtype, " cannot be written as a literal");
  }
  LiteralScanner scanner(text);
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, scanner.Scan());
  Tensor tensor(dtype, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const std::string_view element = scanner.elements()[i];
    MILLSTREAM_RETURN_IF_ERROR(dtype == DType::kString
                                   ? ParseString(element, tensor.mutable_data<std::string>()[i])
                                   : ParseNumber(element, tensor, i));
  }
  return tensor;
} catch (...) {
  return CurrentExceptionAsStatus();
}

std::string FormatLiteral(const Tensor& tensor, int64_t max_elements) {
  LiteralWriter writer{tensor, max_elements};
  writer.Write(0);
  return std::move(writer.text);
}

}  // namespace millstream
