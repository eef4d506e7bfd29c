// Runs Graphviz. Its input and output are files in memory, so that neither side can block on a
// full pipe, and its early exit sends this process no SIGPIPE.
#include <array>
#include <csignal>
#include <filesystem>
#include <thread>

#include <absl/strings/ascii.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "millstream/core/formats/file.h"
#include "millstream/executor/explain/drawing.h"

namespace millstream {
namespace {

class MemoryFile {
 public:
  MemoryFile() : descriptor_(memfd_create("graphviz", MFD_CLOEXEC)) {}
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  std::string path() const { return Text("/proc/self/fd/", descriptor_); }
  absl::StatusOr<std::string> Read() const { return formats::ReadFile(path(), INT32_MAX); }

 private:
  const int descriptor_;
};

// The child's standard input, output and error.
using Streams = std::array<MemoryFile, 3>;

absl::StatusOr<pid_t> StartDot(const Streams& streams) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int target = 0; const MemoryFile& stream : streams) {
    posix_spawn_file_actions_adddup2(&actions, stream.descriptor(), target++);
  }
  std::string program = "dot";
  std::string format = "-Tsvg";
  const std::array<char*, 3> words = {program.data(), format.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return child;
  if (error != ENOENT) return absl::ErrnoToStatus(error, "cannot start Graphviz's dot");
  return FailedPrecondition("SVG needs Graphviz, and there is no `dot` on the PATH. Install it ",
                            "(apt-get install graphviz), or write a .dot file instead");
}

// How the child ended, or nothing if it had to be stopped.
std::optional<int> Await(pid_t child, Deadline deadline) {
  int outcome = 0;
  while (waitpid(child, &outcome, WNOHANG) == 0) {
    if (Clock::now() >= deadline) {
      kill(child, SIGKILL);
      waitpid(child, &outcome, 0);
      return std::nullopt;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return outcome;
}

}  // namespace

absl::StatusOr<std::string> DotToSvg(std::string_view dot, std::chrono::duration<double> timeout) {
  const Streams streams;
  MILLSTREAM_RETURN_IF_ERROR(formats::WriteFile(streams[STDIN_FILENO].path(), dot));
  MILLSTREAM_ASSIGN_OR_RETURN(const pid_t child, StartDot(streams));
  const std::optional<int> outcome = Await(child, DeadlineAfter(timeout));
  if (!outcome) {
    return DeadlineExceeded("Graphviz had no layout after ", timeout.count(), " s. Draw fewer ",
                            "nodes, or write a .dot file and run `dot` on that yourself");
  }
  if (*outcome == 0) return streams[STDOUT_FILENO].Read();
  return Internal("Graphviz failed: ", streams[STDERR_FILENO].Read().value_or(""));
}

absl::Status SaveDrawing(std::string_view dot, const std::string& path) {
  const std::string ending =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  if (ending == ".dot" || ending == ".gv") return formats::WriteFile(path, dot);
  if (ending != ".svg") return InvalidArgument(Quoted(path), " must end in .svg, .dot or .gv");
  MILLSTREAM_ASSIGN_OR_RETURN(const std::string svg, DotToSvg(dot));
  return formats::WriteFile(path, svg);
}

}  // namespace millstream
