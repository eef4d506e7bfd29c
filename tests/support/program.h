// Runs a program as a user would.
#pragma once

#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <sys/types.h>

#include "millstream/tests/support/files.h"

namespace millstream::testing {

using Words = std::vector<std::string>;

struct Finished {
  int exit_code;  // Negative: the signal that ended it.
  std::string out;
  std::string errors;
};

// The first word is the program's path. Its output goes to files in `folder`, or its errors to
// `errors_path` if there is one.
pid_t StartProgram(Words words, const ScratchFolder& folder, const std::string& errors_path = "");
Finished AwaitProgram(pid_t child, const ScratchFolder& folder);
Finished RunProgram(const Words& words, const ScratchFolder& folder);

// Whether it has that code, and all `parts` in its output or, if it failed, in its errors.
::testing::AssertionResult Ended(const Finished& finished, int exit_code, const Words& parts);

}  // namespace millstream::testing
