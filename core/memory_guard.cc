#include "millstream/core/memory_guard.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <utility>

#include "millstream/core/allocator.h"
#include "millstream/core/text.h"

namespace millstream::memory {
namespace {

// Asking the kernel takes far less time than touching this much new memory.
constexpr size_t kBytesBetweenChecks = size_t{32} << 20;

constexpr size_t kReserveBytes = size_t{1} << 20;  // Never touched, so only address space.
constinit std::atomic<void*> reserve = nullptr;

constinit thread_local size_t unchecked_bytes = 0;
constinit thread_local size_t ceiling = SIZE_MAX;

// From a line such as "MemAvailable:  1024 kB".
size_t ReadBytes(const char* path, std::string_view key, size_t if_absent) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return std::stoull(line.substr(key.size())) << 10;
  }
  return if_absent;
}

// The lowest limit of the process's control group and those above it, in either version of them.
size_t ReadGroupLimit() {
  size_t lowest = SIZE_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_version_2 = line.starts_with("0::");
    if (!is_version_2 && line.find(":memory:") == std::string::npos) continue;
    std::filesystem::path folder = is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (const auto& part : std::filesystem::path(line.substr(line.find(":/") + 1))) {
      folder /= part.relative_path();
      std::ifstream file(folder / (is_version_2 ? "memory.max" : "memory.limit_in_bytes"));
      if (size_t limit = 0; file >> limit) lowest = std::min(lowest, limit);
    }
  }
  return lowest;
}

size_t AvailableBytes() {
  static const size_t group_limit = ReadGroupLimit();
  // A group's own count of its use includes cached files, which would make way.
  const size_t used = ReadBytes("/proc/self/status", "RssAnon:", 0);
  return std::min(group_limit - std::min(used, group_limit),
                  ReadBytes("/proc/meminfo", "MemAvailable:", SIZE_MAX / 2) +
                      ReadBytes("/proc/meminfo", "SwapFree:", 0));
}

}  // namespace

void ReleaseReserve() { std::free(reserve.exchange(nullptr)); }

void Require(size_t bytes) {
  if (reserve.load(std::memory_order_relaxed) == nullptr) {
    std::free(reserve.exchange(std::malloc(kReserveBytes)));
  }
  if (bytes > ceiling) throw OutOfMemory(Text(bytes, " bytes are more than ", ceiling));
  if (bytes < kBytesBetweenChecks - unchecked_bytes) {
    unchecked_bytes += bytes;
    return;
  }
  unchecked_bytes = 0;
  const size_t available = AvailableBytes();
  if (std::max(bytes, kBytesBetweenChecks) <= available) return;
  throw OutOfMemory(Text("cannot allocate ", bytes, " bytes on the host, which has ", available,
                         " left for this process"));
}

Ceiling::Ceiling(size_t bytes) : outer_(std::exchange(ceiling, bytes)) {}
Ceiling::~Ceiling() { ceiling = outer_; }

}  // namespace millstream::memory
