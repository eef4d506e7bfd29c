// A file is a magic string, a version, the length of a header, the header, and the elements. The
// header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "millstream/core/formats/npy.h"

#include <bit>
#include <charconv>
#include <filesystem>

#include <absl/strings/str_split.h>

#include "millstream/core/formats/convert.h"
#include "millstream/core/formats/file.h"
#include "millstream/core/formats/other_formats.h"
#include "millstream/core/formats/tensor_proto.h"
#include "millstream/core/memory_guard.h"
#include "millstream/core/strided_copy.h"

namespace millstream {
namespace {

static_assert(std::endian::native == std::endian::little, "the file formats assume it");

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint64_t kMaxFileBytes = uint64_t{16} << 30;

constexpr auto kTypeCodes = std::to_array<std::pair<std::string_view, DType>>({
    {"f2", DType::kHalf},
    {"f4", DType::kFloat},
    {"f8", DType::kDouble},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUint8},
    {"u2", DType::kUint16},
    {"u4", DType::kUint32},
    {"u8", DType::kUint64},
    {"b1", DType::kBool},
    {"c8", DType::kComplex64},
    {"c16", DType::kComplex128},
});

// How one element is stored.
struct Encoding {
  DType dtype;
  size_t bytes;
  size_t word_bytes;  // The unit of byte order: a character, a number, half a complex number.
  bool big_endian;
};

std::optional<int64_t> ToCount(std::string_view text) {
  int64_t count = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), count);
  return error == std::errc() && stop == text.end() && count >= 0 ? std::optional(count)
                                                                  : std::nullopt;
}

// What follows `key` in the header, up to the first of the characters `ends`.
absl::StatusOr<std::string_view> Field(std::string_view header, std::string_view key,
                                       std::string_view ends) {
  const size_t at = header.find(key);
  const size_t start = header.find_first_not_of("'\": (", at == header.npos ? at : at + key.size());
  const size_t end = header.find_first_of(ends, start);
  if (end == header.npos) return InvalidArgument("the .npy header has no ", key);
  return header.substr(start, end - start);
}

absl::StatusOr<Encoding> ParseEncoding(std::string_view descr) {
  const bool big_endian = descr.starts_with('>');
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  for (const auto& [name, dtype] : kTypeCodes) {
    if (name != code) continue;
    return Encoding{dtype, SizeOf(dtype), SizeOf(dtype) / (code[0] == 'c' ? 2 : 1), big_endian};
  }
  if (code.starts_with('S') || code.starts_with('U')) {
    const size_t word_bytes = code[0] == 'U' ? sizeof(char32_t) : 1;
    const int64_t length = ToCount(code.substr(1)).value_or(0);
    if (length > 0 && length <= INT32_MAX) {
      return Encoding{DType::kString, length * word_bytes, word_bytes, big_endian};
    }
  }
  if (code.starts_with('O')) {
    return InvalidArgument(
        "the array holds pickled Python objects; save array.astype(str) instead");
  }
  if (code.starts_with('[')) {
    return InvalidArgument("the array holds records; save each field as an array of its own");
  }
  return InvalidArgument("no tensor has the array's type ", Quoted(descr),
                         "; convert it with astype()");
}

absl::StatusOr<Shape> ParseShape(std::string_view tuple) {
  const std::vector<std::string> items =  // Python 2 wrote "(2L, 3L)".
      absl::StrSplit(std::string(tuple), absl::ByAnyChar(", L"), absl::SkipEmpty());
  std::vector<int64_t> dims;
  for (const std::string& item : items) {
    const std::optional<int64_t> extent = ToCount(item);
    if (!extent) return InvalidArgument("the .npy header has the bad extent ", Quoted(item));
    dims.push_back(*extent);
  }
  return Shape::From(dims);
}

absl::Status CheckMagic(std::string_view start) {
  if (start.starts_with(kMagic)) return absl::OkStatus();
  if (start.empty()) return InvalidArgument("the file is empty");
  if (start.starts_with("PK")) {
    return InvalidArgument("this is an .npz archive; save one array with numpy.save() instead");
  }
  MILLSTREAM_RETURN_IF_ERROR(formats::RefuseStandIns(start, ".npy file"));
  return InvalidArgument("this is not a .npy file; write one with numpy.save()");
}

// Removes everything before the elements from `bytes`.
absl::StatusOr<std::string_view> TakeHeader(std::string_view& bytes) {
  MILLSTREAM_RETURN_IF_ERROR(CheckMagic(bytes));
  constexpr size_t kLengthOffset = kMagic.size() + 2;
  uint32_t length = 0;
  if (bytes.size() < kLengthOffset + sizeof(length))
    return InvalidArgument("the file is truncated");
  const int version = static_cast<unsigned char>(bytes[kMagic.size()]);
  if (version < 1 || version > 3) return InvalidArgument("unknown .npy format ", version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  std::memcpy(&length, &bytes[kLengthOffset], length_bytes);
  bytes.remove_prefix(kLengthOffset + length_bytes);
  if (length > bytes.size()) return InvalidArgument("the file is truncated within its header");
  const std::string_view header = bytes.substr(0, length);
  bytes.remove_prefix(length);
  return header;
}

std::string Utf32ToUtf8(std::string_view bytes) {
  std::u32string text(bytes.size() / sizeof(char32_t), 0);
  std::memcpy(text.data(), bytes.data(), bytes.size());
  return std::filesystem::path(text).native();  // The standard's one converter not deprecated.
}

std::string DecodeString(std::string_view padded, size_t word_bytes) {
  std::string text = word_bytes == 1 ? std::string(padded) : Utf32ToUtf8(padded);
  text.resize(text.find_last_not_of('\0') + 1);
  return text;
}

Tensor DecodeElements(std::string_view bytes, const Encoding& encoding, const Shape& shape) {
  std::string swapped;
  if (encoding.big_endian) {
    memory::Require(bytes.size());
    swapped = bytes;
    for (auto word = swapped.begin(); word != swapped.end(); word += encoding.word_bytes) {
      std::reverse(word, word + encoding.word_bytes);
    }
    bytes = swapped;
  }
  Tensor tensor(encoding.dtype, shape);
  if (encoding.dtype == DType::kString) {
    for (std::string& element : tensor.mutable_values<std::string>()) {
      element = DecodeString(bytes.substr(0, encoding.bytes), encoding.word_bytes);
      bytes.remove_prefix(encoding.bytes);
    }
  } else {
    std::ranges::copy(bytes, formats::BytesOf(tensor).begin());
    formats::NormalizeBools(tensor);
  }
  return tensor;
}

// `stored` has the right shape, but its first axis varies fastest.
Tensor FromFortranOrder(const Tensor& stored) {
  const StridedCopy::Axes strides = StridedCopy::Dense(stored.shape()).strides;
  Tensor tensor(stored.dtype(), stored.shape());
  for (int64_t from = 0; from < stored.size(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (int axis = 0; axis < stored.rank(); rest /= stored.dim(axis++)) {
      to += rest % stored.dim(axis) * strides[axis];
    }
    CopyElements(stored, from, tensor, to, 1);
  }
  return tensor;
}

absl::Status Write(const std::string& path, std::string_view code, const Shape& shape,
                   std::string_view elements) {
  constexpr size_t kAlignment = 64;
  std::string header = Text("{'descr': '<", code, "', 'fortran_order': False, 'shape': (");
  for (const int64_t extent : shape.dims()) header += Text(extent, ",");
  header += "), }";
  std::string start = Text(kMagic, std::string_view("\1\0", 2));
  header.append(kAlignment - 1 - ((start.size() + 2 + header.size()) % kAlignment), ' ') += '\n';
  start += {static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};

  MILLSTREAM_ASSIGN_OR_RETURN(formats::File file, formats::File::Create(path));
  MILLSTREAM_RETURN_IF_ERROR(file.Write(start + header));
  MILLSTREAM_RETURN_IF_ERROR(file.Write(elements));
  return file.Flush();
}

absl::Status WriteStrings(const std::string& path, const Tensor& tensor) {
  size_t width = 1;
  for (const std::string& element : tensor.values<std::string>()) {
    if (element.ends_with('\0')) {
      return InvalidArgument(path, ": a .npy file cannot hold a string that ends in a zero byte");
    }
    width = std::max(width, element.size());
  }
  memory::Require(width * tensor.size());
  std::string padded;
  padded.reserve(width * tensor.size());
  for (const std::string& element : tensor.values<std::string>()) {
    padded.append(element).append(width - element.size(), '\0');
  }
  return Write(path, Text("S", width), tensor.shape(), padded);
}

}  // namespace

absl::StatusOr<Tensor> ParseNpy(std::string_view bytes) try {
  MILLSTREAM_ASSIGN_OR_RETURN(const std::string_view header, TakeHeader(bytes));
  MILLSTREAM_ASSIGN_OR_RETURN(const std::string_view descr, Field(header, "descr", "'\""));
  MILLSTREAM_ASSIGN_OR_RETURN(const Encoding encoding, ParseEncoding(descr));
  MILLSTREAM_ASSIGN_OR_RETURN(const std::string_view order, Field(header, "fortran_order", " ,}"));
  if (order != "True" && order != "False") {
    return InvalidArgument("the .npy header has the bad fortran_order ", Quoted(order));
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const std::string_view tuple, Field(header, "shape", ")"));
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, ParseShape(tuple));
  if (bytes.size() % encoding.bytes != 0 ||
      std::cmp_not_equal(bytes.size() / encoding.bytes, shape.size())) {
    return InvalidArgument("the header promises ", shape.size(), " elements of ", encoding.bytes,
                           " bytes, but ", bytes.size(), " bytes follow: the file is truncated, ",
                           "damaged, or holds more than one array");
  }
  const Tensor tensor = DecodeElements(bytes, encoding, shape);
  return order == "True" ? FromFortranOrder(tensor) : tensor;
} catch (const std::filesystem::filesystem_error&) {
  return InvalidArgument("the array holds text that is not Unicode");
} catch (...) {
  return CurrentExceptionAsStatus();
}

absl::StatusOr<Tensor> LoadNpy(const std::string& path) {
  MILLSTREAM_ASSIGN_OR_RETURN(formats::File file, formats::File::Open(path));
  if (file.size() > 0) {  // A large file of another kind is not worth reading.
    MILLSTREAM_RETURN_IF_ERROR(InContext(path, CheckMagic(file.Start())));
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const std::string bytes, file.ReadAll(kMaxFileBytes));
  absl::StatusOr<Tensor> tensor = ParseNpy(bytes);
  if (!tensor.ok()) return InContext(path, tensor.status());
  return tensor;
}

absl::Status SaveNpy(const std::string& path, const Tensor& tensor) try {
  if (tensor.device() != nullptr) return InvalidArgument(path, ": bring the tensor to the host");
  if (tensor.dtype() == DType::kString) return WriteStrings(path, tensor);
  if (tensor.dtype() == DType::kBFloat16)
    return SaveNpy(path, *ConvertTensor(tensor, DType::kFloat));
  for (const auto& [code, dtype] : kTypeCodes) {
    if (dtype != tensor.dtype()) continue;
    return Write(path, code, tensor.shape(), {tensor.data<char>(), tensor.bytes()});
  }
  return InvalidArgument(path, ": a .npy file cannot hold a ", tensor.dtype(), " tensor");
} catch (...) {
  return CurrentExceptionAsStatus();
}

}  // namespace millstream
