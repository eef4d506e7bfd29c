#include "millstream/core/formats/message.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <optional>
#include <string>

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>

#include "millstream/core/formats/other_formats.h"

namespace millstream::formats {
namespace {

namespace protobuf = google::protobuf;

constexpr int kMaxNesting = 100;  // As in Protobuf's binary parser. Its text parser sets none.

// Text names what a google.protobuf.Any holds by TensorFlow's package rather than ours.
class OwnTypes final : public protobuf::TextFormat::Finder {
 public:
  const protobuf::Descriptor* FindAnyType(const protobuf::Message& /*message*/,
                                          const std::string& /*prefix*/,
                                          const std::string& name) const override {
    return protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName(
        "millstream.proto." + name.substr(name.find('.') + 1));
  }
};

class FirstError final : public protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view message) override {
#else
  void AddError(int line, int column, const std::string& message) override {
#endif
    if (status.ok()) first_line = line;
    status.Update(InvalidArgument("line ", line + 1, ", column ", column + 1, ": ", message));
  }

  absl::Status status;
  int first_line = 0;
};

// A binary message shows a control character within a few bytes: the tag of an early field.
bool IsText(std::string_view bytes) {
  return std::ranges::none_of(
      bytes, [](unsigned char byte) { return byte < '\t' || (byte > '\r' && byte < ' '); });
}

absl::Status ParseText(std::string_view text, protobuf::Message& message) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::string with_line_feeds;  // A comment ends only at one, and would otherwise swallow the rest.
  if (text.find('\n') == std::string_view::npos) {
    std::ranges::replace_copy(text, std::back_inserter(with_line_feeds), '\r', '\n');
    text = with_line_feeds;
  }
  FirstError errors;
  protobuf::TextFormat::Parser parser;
  const OwnTypes types;
  parser.SetFinder(&types);
  parser.RecordErrorsTo(&errors);
  parser.SetRecursionLimit(kMaxNesting);
  protobuf::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  if (!parser.Parse(&stream, &message)) errors.status.Update(InvalidArgument("it does not parse"));
  const bool fails_at_end =
      errors.first_line > 0 && errors.first_line == std::ranges::count(text, '\n');
  return fails_at_end ? InContext("the file may be truncated", errors.status) : errors.status;
}

// Windows PowerShell writes UTF-16 wherever output is redirected.
bool IsUtf16(std::string_view bytes) {
  return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
}

// Nothing unless `bytes` are well-formed, and free of control characters.
std::optional<std::string> Utf16ToText(std::string_view bytes) try {
  std::u16string units(bytes.size() / sizeof(char16_t), 0);
  std::memcpy(units.data(), bytes.data(), units.size() * sizeof(char16_t));
  if (bytes.starts_with('\xfe')) {
    for (char16_t& unit : units) unit = __builtin_bswap16(unit);
  }
  std::string text = std::filesystem::path(units).native();
  return IsText(text) && text.size() <= kMaxMessageBytes ? std::optional(std::move(text))
                                                         : std::nullopt;
} catch (const std::filesystem::filesystem_error&) {
  return std::nullopt;
}

absl::Status CopiedAsText(std::string_view kind, std::string_view by) {
  return InvalidArgument("this may be a binary ", kind,
                         " that was ruined by being copied as text, as ", by,
                         " does. Copy the original again");
}

}  // namespace

absl::Status ParseMessage(std::string_view bytes, std::string_view kind,
                          protobuf::Message& message) {
  if (bytes.size() > kMaxMessageBytes) {
    return ResourceExhausted("a ", kind, " may have ", kMaxMessageBytes, " bytes, and this has ",
                             bytes.size());
  }
  if (IsUtf16(bytes)) {
    const std::optional<std::string> text = Utf16ToText(bytes);
    return text ? ParseMessage(*text, kind, message) : CopiedAsText(kind, "PowerShell's >");
  }
  if (IsText(bytes)) {
    absl::Status status = ParseText(bytes, message);
    if (status.ok()) return status;
    MILLSTREAM_RETURN_IF_ERROR(RefuseOtherModels(bytes, kind));
    return InContext(Text("not a valid text ", kind), status);
  }
  if (message.ParseFromArray(bytes.data(), bytes.size())) return absl::OkStatus();
  MILLSTREAM_RETURN_IF_ERROR(RefuseOtherModels(bytes, kind));
  if (bytes.starts_with("\r\n")) return CopiedAsText(kind, "Git's autocrlf");
  return InvalidArgument("not a valid binary ", kind,
                         ": the file is truncated, damaged or of another kind, or nests more than ",
                         kMaxNesting, " deep");
}

}  // namespace millstream::formats
