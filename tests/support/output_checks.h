// For tests that hand their output to a program that may not be installed.
#pragma once

#include <cstdlib>
#include <string>

#include <gtest/gtest.h>

namespace millstream::testing {

inline bool IsInstalled(const std::string& program) {
  return std::system(("command -v " + program + " >/dev/null").c_str()) == 0;
}

inline ::testing::AssertionResult Contains(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "there is no\n"
                                       << part << "\nin\n"
                                       << text.substr(0, 8000);
}

}  // namespace millstream::testing
