#include "millstream/core/formats/message.h"

#include <algorithm>
#include <array>
#include <string>

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>

namespace millstream::formats {
namespace {

namespace protobuf = google::protobuf;

constexpr int kMaxNesting = 100;  // As in Protobuf's binary parser. Its text parser sets none.

// A kind of file that people mistake for a model, and the bytes that give it away.
struct OtherFormat {
  bool Matches(std::string_view bytes) const {
    if (bytes.size() < magic.size()) return false;
    const size_t at = offset >= 0 ? offset : bytes.size() - magic.size();
    return at <= bytes.size() && bytes.substr(at).starts_with(magic);
  }

  int offset;  // Negative: at the end.
  std::string_view magic;
  std::string_view name;
  std::string_view advice = {};
};

constexpr auto kOtherFormats = std::to_array<OtherFormat>({
    {0, "\x89HDF", "a Keras HDF5 file. ", kKerasAdvice},
    {0, "PK\x03\x04", "a zip archive, which needs unpacking, or a .keras file. ", kKerasAdvice},
    {4, "TFL3", "a TensorFlow Lite model. Give the SavedModel that it was converted from"},
    {-1, "\x57\xfb\x80\x8b\x24\x75\x47\xdb", "the index of ", kCheckpointAdvice},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x1f\x8b", "a gzip archive. Unpack it first"},
    {0, "\xff\xfe", "UTF-16 text. Save it as UTF-8"},
    {0, "\xfe\xff", "UTF-16 text. Save it as UTF-8"},
    {0, "version https://git-lfs", "a Git LFS pointer. Run `git lfs pull` to get the file itself"},
});

// Only for a file that has failed to parse: a real graph may hold any bytes anywhere.
absl::Status RefuseOtherFormats(std::string_view bytes, std::string_view kind) {
  for (const OtherFormat& format : kOtherFormats) {
    if (!format.Matches(bytes)) continue;
    return InvalidArgument("this is not a ", kind, " but ", format.name, format.advice);
  }
  return absl::OkStatus();
}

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
    status.Update(InvalidArgument("line ", line + 1, ", column ", column + 1, ": ", message));
  }

  absl::Status status;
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
  return errors.status;
}

}  // namespace

absl::Status ParseMessage(std::string_view bytes, std::string_view kind,
                          protobuf::Message& message) {
  if (bytes.size() > kMaxMessageBytes) {
    return ResourceExhausted("a ", kind, " may have ", kMaxMessageBytes, " bytes, and this has ",
                             bytes.size());
  }
  if (IsText(bytes)) {
    absl::Status status = ParseText(bytes, message);
    if (status.ok()) return status;
    MILLSTREAM_RETURN_IF_ERROR(RefuseOtherFormats(bytes, kind));
    return InContext(Text("not a valid text ", kind), status);
  }
  if (message.ParseFromArray(bytes.data(), bytes.size())) return absl::OkStatus();
  MILLSTREAM_RETURN_IF_ERROR(RefuseOtherFormats(bytes, kind));
  return InvalidArgument("not a valid binary ", kind,
                         ": the file is truncated, damaged, or of another kind");
}

}  // namespace millstream::formats
