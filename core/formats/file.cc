#include "millstream/core/formats/file.h"

#include <algorithm>
#include <cerrno>

#include <sys/stat.h>
#include <unistd.h>

#include "millstream/core/memory_guard.h"

namespace millstream::formats {

absl::StatusOr<File> File::Open(const std::string& path) { return OpenAs(path, "rbe"); }
absl::StatusOr<File> File::Create(const std::string& path) { return OpenAs(path, "wbe"); }

absl::StatusOr<File> File::OpenAs(const std::string& path, const char* mode) {
  File file;
  file.path_ = path;
  file.stream_.reset(std::fopen(path.c_str(), mode));
  MILLSTREAM_RETURN_IF_ERROR(file.Check(file.stream_ != nullptr, "open"));
  return file;
}

absl::Status File::Check(bool succeeded, std::string_view action) const {
  if (succeeded) return absl::OkStatus();
  const int error = errno;
  return absl::ErrnoToStatus(error, Text("cannot ", action, " ", path_));
}

uint64_t File::size() const {
  struct stat facts{};
  return fstat(fileno(stream_.get()), &facts) == 0 && S_ISREG(facts.st_mode) ? facts.st_size : 0;
}

std::string File::Start() const {
  std::string bytes(512, '\0');
  bytes.resize(std::max<ssize_t>(pread(fileno(stream_.get()), bytes.data(), bytes.size(), 0), 0));
  return bytes;
}

absl::StatusOr<std::string> File::ReadAll(uint64_t limit) try {
  constexpr uint64_t kPipeChunk = 1 << 16;
  std::string bytes;
  // Asking for one byte more than the size finds the end in the same read.
  for (uint64_t chunk = size() + 1; std::max<uint64_t>(size(), bytes.size()) <= limit;
       chunk = kPipeChunk) {
    const size_t start = bytes.size();
    memory::RequireToGrow(bytes, chunk);
    bytes.resize(start + chunk);
    const size_t count = std::fread(bytes.data() + start, 1, chunk, stream_.get());
    if (count == chunk) continue;
    MILLSTREAM_RETURN_IF_ERROR(Check(std::ferror(stream_.get()) == 0, "read"));
    bytes.resize(start + count);
    return bytes;
  }
  return ResourceExhausted(path_, " is larger than the limit of ", limit, " bytes");
} catch (...) {
  return InContext(path_, CurrentExceptionAsStatus());
}

absl::Status File::ReadAt(uint64_t offset, std::span<char> bytes) {
  MILLSTREAM_RETURN_IF_ERROR(Check(fseeko(stream_.get(), offset, SEEK_SET) == 0, "read"));
  if (std::fread(bytes.data(), 1, bytes.size(), stream_.get()) == bytes.size()) {
    return absl::OkStatus();
  }
  MILLSTREAM_RETURN_IF_ERROR(Check(std::ferror(stream_.get()) == 0, "read"));
  return DataLoss(path_, " is truncated: it ends before byte ", offset + bytes.size());
}

absl::Status File::Write(std::string_view bytes) {
  return Check(std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) == bytes.size(), "write");
}

absl::Status File::Flush() { return Check(std::fflush(stream_.get()) == 0, "write"); }

absl::Status File::Sync() {
  MILLSTREAM_RETURN_IF_ERROR(Flush());
  return Check(fsync(fileno(stream_.get())) == 0, "write");
}

absl::StatusOr<std::string> ReadFile(const std::string& path, uint64_t limit) {
  MILLSTREAM_ASSIGN_OR_RETURN(File file, File::Open(path));
  return file.ReadAll(limit);
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  MILLSTREAM_ASSIGN_OR_RETURN(File file, File::Create(path));
  MILLSTREAM_RETURN_IF_ERROR(file.Write(bytes));
  return file.Flush();
}

}  // namespace millstream::formats
