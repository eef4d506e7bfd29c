#include "millstream/resources/datasets/files.h"

#include <bit>
#include <cstring>

#include "millstream/core/formats/checksum.h"
#include "millstream/core/memory_guard.h"
#include "millstream/resources/datasets/file_stream.h"

namespace millstream {
namespace {

using datasets::Compression;
using datasets::FileStream;

// Returns false at the end of the file.
using RecordReader = absl::StatusOr<bool> (*)(FileStream& file, std::string& record);

bool LooksGzipped(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

template <typename T>
T Load(std::string_view bytes, size_t offset) {
  static_assert(std::endian::native == std::endian::little);
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

// A record is its length, that length's checksum, its bytes and their checksum.
absl::StatusOr<bool> ReadTFRecord(FileStream& file, std::string& record) {
  constexpr size_t kLengthBytes = sizeof(uint64_t);
  constexpr size_t kSumBytes = sizeof(uint32_t);
  const uint64_t start = file.position();
  const auto truncated = [&] { return DataLoss("the record at byte ", start, " is truncated"); };

  std::string header;
  MILLSTREAM_RETURN_IF_ERROR(file.Read(kLengthBytes + kSumBytes, header));
  if (header.empty()) return false;
  if (header.size() < kLengthBytes + kSumBytes) return truncated();
  if (formats::MaskedCrc32c({header.data(), kLengthBytes}) !=
      Load<uint32_t>(header, kLengthBytes)) {
    const char* advice = start > 0 ? ""
                         : LooksGzipped(header)
                             ? ". Set compression_type to \"GZIP\""
                             : ". Is this a TFRecord file, and compression_type right?";
    return DataLoss("the length of the record at byte ", start, " fails its checksum", advice);
  }

  std::string sum;
  MILLSTREAM_RETURN_IF_ERROR(file.Read(Load<uint64_t>(header, 0), record));
  MILLSTREAM_RETURN_IF_ERROR(file.Read(kSumBytes, sum));
  if (sum.size() < kSumBytes) return truncated();
  if (formats::MaskedCrc32c(record) != Load<uint32_t>(sum, 0)) {
    return DataLoss("the record at byte ", start, " fails its checksum");
  }
  return true;
}

absl::Status SkipByteOrderMark(FileStream& file) {
  constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
  MILLSTREAM_ASSIGN_OR_RETURN(const std::string_view bytes, file.Peek());
  if (LooksGzipped(bytes)) {
    return InvalidArgument("the file is compressed. Set compression_type to \"GZIP\"");
  }
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    return InvalidArgument("the file is UTF-16 text. Save it as UTF-8");
  }
  if (bytes.starts_with(kUtf8Mark)) file.Skip(kUtf8Mark.size());
  return absl::OkStatus();
}

absl::StatusOr<bool> ReadLine(FileStream& file, std::string& line) {
  if (file.position() == 0) MILLSTREAM_RETURN_IF_ERROR(SkipByteOrderMark(file));
  bool complete = false;
  while (!complete) {
    MILLSTREAM_ASSIGN_OR_RETURN(const std::string_view bytes, file.Peek());
    if (bytes.empty()) break;
    const size_t end = bytes.find('\n');
    complete = end != std::string_view::npos;
    memory::RequireToGrow(line, std::min(end, bytes.size()));
    line.append(bytes.substr(0, end));
    file.Skip(complete ? end + 1 : bytes.size());
    if (line.size() > FileStream::kLongestRead) return FileStream::TooLong();
  }
  std::erase(line, '\r');
  return complete || !line.empty();
}

class FileIterator final : public DatasetIterator {
 public:
  FileIterator(IteratorContext& context, std::vector<std::string> paths, Compression compression,
               RecordReader read)
      : DatasetIterator(context),
        paths_(std::move(paths)),
        compression_(compression),
        read_(read) {}

 private:
  Pulled Pull(Tuple& out, int64_t /*max_rows*/) override {
    while (file_ || opened_ < paths_.size()) {
      if (!file_) {
        MILLSTREAM_ASSIGN_OR_RETURN(file_, FileStream::Open(paths_[opened_++], compression_));
      }
      std::string record;
      const absl::StatusOr<bool> found = read_(*file_, record);
      if (found.value_or(false)) {
        out.push_back(Tensor::Scalar(std::move(record)));
        return Pulled::kReady;
      }
      file_ = nullptr;
      if (!found.ok()) return InContext(Quoted(paths_[opened_ - 1]), found.status());
    }
    return Pulled::kEnd;
  }

  const std::vector<std::string> paths_;
  const Compression compression_;
  const RecordReader read_;
  size_t opened_ = 0;
  std::unique_ptr<FileStream> file_;
};

absl::StatusOr<Dataset> FileDataset(const std::vector<std::string>& paths, std::string_view name,
                                    RecordReader read) {
  if (!name.empty() && name != "GZIP" && name != "ZLIB") {
    return InvalidArgument("compression_type is ", Quoted(name), R"(, not "", "GZIP" or "ZLIB")");
  }
  return Dataset::Of<FileIterator>({{DType::kString}, {PartialShape::Of({})}}, paths,
                                   name.empty() ? Compression::kNone : Compression::kDeflate, read);
}

}  // namespace

absl::StatusOr<Dataset> TFRecordDataset(const std::vector<std::string>& paths,
                                        std::string_view compression) {
  return FileDataset(paths, compression, ReadTFRecord);
}

absl::StatusOr<Dataset> TextLineDataset(const std::vector<std::string>& paths,
                                        std::string_view compression) {
  return FileDataset(paths, compression, ReadLine);
}

}  // namespace millstream
