#include "millstream/core/formats/other_formats.h"

#include <array>
#include <span>

namespace millstream::formats {
namespace {

// A kind of file, and the bytes that give it away.
struct Format {
  bool Matches(std::string_view bytes) const {
    if (bytes.size() < magic.size()) return false;
    if (magic.starts_with('<'))
      bytes.remove_prefix(std::min(bytes.find_first_not_of(" \r\n"), bytes.size()));
    const size_t at = offset >= 0 ? offset : bytes.size() - magic.size();
    return at <= bytes.size() && bytes.substr(at).starts_with(magic);
  }

  int offset;  // Negative: at the end.
  std::string_view magic;
  std::string_view name;
  std::string_view advice = {};
};

constexpr std::string_view kWebPage = "a web page. Download the raw file instead";
constexpr std::string_view kOriginal = "Give the SavedModel that it was converted from";

constexpr auto kStandIns = std::to_array<Format>({
    {0, "version https://git-lfs", "a Git LFS pointer. Run `git lfs pull` to get the file itself"},
    {0, "<!", kWebPage},
    {0, "<html", kWebPage},
    {0, "<?xml", kWebPage},
    {0, "\x1f\x8b", "a gzip archive. Unpack it first"},
    {257, "ustar", "a tar archive. Unpack it first"},
});

constexpr auto kOtherModels = std::to_array<Format>({
    {0, "\x89HDF", "a Keras HDF5 file. ", kKerasAdvice},
    {0, "PK\x03\x04", "a zip archive, which needs unpacking, or a .keras file. ", kKerasAdvice},
    {4, "TFL3", "a TensorFlow Lite model. ", kOriginal},
    {0, "{", "JSON, such as TensorFlow.js writes. ", kOriginal},
    {-1, "\x57\xfb\x80\x8b\x24\x75\x47\xdb", "the index of ", kCheckpointAdvice},
    {0, "\x93NUMPY", "a NumPy array"},
});

absl::Status Refuse(std::span<const Format> formats, std::string_view bytes,
                    std::string_view wanted) {
  for (const Format& format : formats) {
    if (!format.Matches(bytes)) continue;
    return InvalidArgument("this is not a ", wanted, " but ", format.name, format.advice);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RefuseStandIns(std::string_view bytes, std::string_view wanted) {
  return Refuse(kStandIns, bytes, wanted);
}

absl::Status RefuseOtherModels(std::string_view bytes, std::string_view wanted) {
  MILLSTREAM_RETURN_IF_ERROR(RefuseStandIns(bytes, wanted));
  return Refuse(kOtherModels, bytes, wanted);
}

}  // namespace millstream::formats
