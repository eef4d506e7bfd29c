#include "millstream/resources/datasets/file_stream.h"

#include <filesystem>

#include "millstream/core/memory_guard.h"

namespace millstream::datasets {
namespace {

constexpr uint64_t kChunkBytes = uint64_t{256} << 10;
constexpr int kZlibOrGzip = MAX_WBITS + 32;

}  // namespace

absl::Status FileStream::TooLong() {
  return ResourceExhausted("a record or line is longer than the limit of ", kLongestRead, " bytes");
}

absl::StatusOr<std::unique_ptr<FileStream>> FileStream::Open(const std::string& path,
                                                             Compression compression) {
  std::error_code ignored;  // Opening the file reports it.
  const std::filesystem::file_status status = std::filesystem::status(path, ignored);
  if (exists(status) && !is_regular_file(status)) {
    return FailedPrecondition(Quoted(path), " is not a regular file");
  }
  MILLSTREAM_ASSIGN_OR_RETURN(formats::File file, formats::File::Open(path));
  return std::make_unique<FileStream>(std::move(file), compression);
}

FileStream::FileStream(formats::File file, Compression compression)
    : file_(std::move(file)), compression_(compression) {
  if (compression == Compression::kNone) return;
  inflated_.resize(kChunkBytes);
  if (inflateInit2(&inflater_, kZlibOrGzip) != Z_OK) throw std::bad_alloc();
}

absl::StatusOr<std::string_view> FileStream::Peek() {
  if (unread_.empty()) {
    MILLSTREAM_ASSIGN_OR_RETURN(unread_,
                                compression_ == Compression::kNone ? ReadChunk() : InflateChunk());
  }
  return unread_;
}

absl::Status FileStream::Read(uint64_t count, std::string& bytes) {
  if (count > kLongestRead) return TooLong();
  while (count > 0) {
    MILLSTREAM_ASSIGN_OR_RETURN(std::string_view next, Peek());
    if (next.empty()) break;
    next = next.substr(0, count);
    memory::RequireToGrow(bytes, next.size());
    bytes.append(next);
    Skip(next.size());
    count -= next.size();
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> FileStream::ReadChunk() {
  chunk_.resize(std::min(kChunkBytes, file_size_ - file_offset_));
  MILLSTREAM_RETURN_IF_ERROR(file_.ReadAt(file_offset_, chunk_));
  file_offset_ += chunk_.size();
  return chunk_;
}

absl::StatusOr<std::string_view> FileStream::InflateChunk() {
  inflater_.next_out = reinterpret_cast<Bytef*>(inflated_.data());
  inflater_.avail_out = kChunkBytes;
  while (inflater_.avail_out == kChunkBytes) {
    if (inflater_.avail_in == 0) {
      MILLSTREAM_RETURN_IF_ERROR(ReadChunk().status());
      if (chunk_.empty() && inflater_.total_in == 0) break;
      inflater_.next_in = reinterpret_cast<Bytef*>(chunk_.data());
      inflater_.avail_in = chunk_.size();
    }
    const int result = inflate(&inflater_, Z_NO_FLUSH);
    if (result == Z_STREAM_END) {
      inflateReset(&inflater_);  // Joined files follow each other.
    } else if (result == Z_BUF_ERROR) {
      return DataLoss("the compressed data is truncated");
    } else if (result != Z_OK && inflater_.avail_out == kChunkBytes) {  // Good bytes come first.
      return DataLoss("cannot decompress (", zError(result),
                      "). The file is damaged, or compression_type should be \"\"");
    }
  }
  return std::string_view(inflated_).substr(0, kChunkBytes - inflater_.avail_out);
}

}  // namespace millstream::datasets
