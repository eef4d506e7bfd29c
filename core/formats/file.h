// Files, with errors as statuses that name the path.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "millstream/core/status.h"

namespace millstream::formats {

class File {
 public:
  static absl::StatusOr<File> Open(const std::string& path);
  static absl::StatusOr<File> Create(const std::string& path);  // Empties one that exists.

  // Zero for a pipe.
  uint64_t size() const;

  // The first few hundred bytes, which tell what kind of file it is. Empty for a pipe. The position
  // stays as it is.
  std::string Start() const;

  // The rest of the file, or RESOURCE_EXHAUSTED if that is more than `limit` bytes.
  absl::StatusOr<std::string> ReadAll(uint64_t limit);

  // Fills `bytes`, or fails with DATA_LOSS if the file ends first.
  absl::Status ReadAt(uint64_t offset, std::span<char> bytes);

  absl::Status Write(std::string_view bytes);

  // Reports any write that failed. Sync() also waits until the bytes are on the disk.
  absl::Status Flush();
  absl::Status Sync();

 private:
  struct Closer {
    void operator()(std::FILE* stream) const { std::fclose(stream); }
  };

  static absl::StatusOr<File> OpenAs(const std::string& path, const char* mode);
  absl::Status Check(bool succeeded, std::string_view action) const;

  std::string path_;
  std::unique_ptr<std::FILE, Closer> stream_;
};

absl::StatusOr<std::string> ReadFile(const std::string& path, uint64_t limit);
absl::Status WriteFile(const std::string& path, std::string_view bytes);

}  // namespace millstream::formats
