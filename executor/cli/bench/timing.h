// Runs millstream_timer in a child process. See timer/main.cc.
#pragma once

#include <string>
#include <vector>

#include "millstream/executor/cli/bench/trial.h"

namespace millstream::cli {

struct Timing {
  std::string version;
  double load_ms = 0;          // From loading the library to a session with its variables.
  double first_result_ms = 0;  // From the same start.
  double median_us = 0;        // Of one client's steps.
  double p99_us = 0;
  double steps_per_second = 0;  // Of all clients together.
  double peak_mb = 0;
  std::vector<Tensor> first_results;  // Handles and variants have no value.
};

// The path of Millstream's own library with TensorFlow's C API.
std::string OwnCLibrary();

absl::StatusOr<Timing> TimeOn(const std::string& library, const BenchArguments& arguments,
                              const Model& model, const Trial& trial);

}  // namespace millstream::cli
