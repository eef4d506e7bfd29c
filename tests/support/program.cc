#include "millstream/tests/support/program.h"

#include <algorithm>
#include <stdexcept>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace millstream::testing {

pid_t StartProgram(Words words, const ScratchFolder& folder, const std::string& errors_path) {
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  const auto redirect = [&](int descriptor, const std::string& path) {
    posix_spawn_file_actions_addopen(&files, descriptor, path.c_str(),
                                     O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY, 0600);
  };
  redirect(STDOUT_FILENO, folder.Path("out"));
  redirect(STDERR_FILENO, errors_path.empty() ? folder.Path("errors") : errors_path);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &files, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::runtime_error("cannot start " + words[0]);
  return child;
}

Finished AwaitProgram(pid_t child, const ScratchFolder& folder) {
  int status = 0;
  waitpid(child, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), folder.Read("out"),
          folder.Read("errors")};
}

Finished RunProgram(const Words& words, const ScratchFolder& folder) {
  return AwaitProgram(StartProgram(words, folder), folder);
}

::testing::AssertionResult Ended(const Finished& finished, int exit_code, const Words& parts) {
  const std::string text = exit_code == 0 ? finished.out : finished.errors;
  const auto has = [&](const std::string& part) { return text.find(part) != std::string::npos; };
  if (finished.exit_code == exit_code && std::ranges::all_of(parts, has)) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "exit " << finished.exit_code << "\n"
                                       << finished.out << finished.errors;
}

}  // namespace millstream::testing
