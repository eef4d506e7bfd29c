// The commands of the `millstream` program. main.cc fills in their arguments.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "millstream/core/formats/model.h"

namespace millstream::cli {

enum ExitCode : uint8_t { kSuccess = 0, kFailedRun = 1, kWrongCall = 2 };

struct RunArguments {
  std::string model;
  Tags tags;
  std::string signature;
  std::vector<std::string> feeds;  // NAME=VALUE
  std::vector<std::string> fetches;
  std::vector<std::string> targets;
  std::vector<std::string> init;
  std::vector<std::string> background;
  int64_t steps = 1;
  std::optional<std::chrono::duration<double>> timeout;
  std::optional<int> threads;
  std::optional<int> cpu_devices;
  std::optional<uint64_t> schedule_seed;
  std::string out;
  std::string trace;
  std::string restore;  // Prefixes of checkpoints.
  std::string save;
  std::string checkpoint;
  int stop_code = 75;  // EX_TEMPFAIL: try again later.
  std::optional<std::chrono::duration<double>> heartbeat_timeout;
  std::optional<std::chrono::duration<double>> watchdog;
};

struct BenchArguments {
  RunArguments run;
  int clients = 1;
  std::chrono::duration<double> time{1};  // For each measurement.
  int64_t batch = 1;
  std::vector<std::string> shapes;  // NAME=2,3
  std::string against;              // A library with TensorFlow's C API.
};

// Each returns the exit code.
int Run(const RunArguments& arguments);
int Inspect(const std::string& path, const Tags& tags, bool list_all);
int Explain(const RunArguments& arguments, bool list_all);
int Draw(const RunArguments& arguments, bool plan);
int Bench(const BenchArguments& arguments);
int ListOps();

// Prints the error, if it is one, and returns the exit code.
int Report(const absl::Status& status);

// "a, b, c" for the keys of a map.
template <typename Map>
std::string KeysOf(const Map& map) {
  std::string text;
  for (const auto& [key, value] : map) text += Text(text.empty() ? "" : ", ", key);
  return text.empty() ? "none" : text;
}

}  // namespace millstream::cli
