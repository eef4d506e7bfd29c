// Times a model on any shared library that exports TensorFlow's C API, so that Millstream and
// TensorFlow are measured by the same calls. `millstream bench` and `./dev bench` run it.
//
//   millstream_timer LIBRARY STEM [CONFIG_PROTO_AS_HEX]
//
// STEM.json is the plan:
//   graph            a binary GraphDef, by default STEM.pb; or else saved_model and tags
//   init             steps to run once, in order
//   clients          steps, each repeated by a thread of its own. All running once is a round
//   check            a step to run after 21 rounds; the sums of squares of its float32 results are
//                    printed, so that two libraries can be compared
//   alone            if true, the first client also runs by itself: its first results go to
//                    STEM.results, and its steps are timed one by one
//   seconds, limit   how long to measure each thing, and after how long to give up with SIGALRM
// A step is {"feeds": {tensor: shape}, "fetches": [tensor], "targets": [node]}. STEM.inputs, if the
// plan says "inputs", maps feeds to values. That file and STEM.results are CBOR, and a tensor in
// them is {"dtype": number, "shape": [...], "parts": [bytes]}, with a part for each string or one
// for all other elements.
//
// It prints one JSON object.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <fstream>
#include <iostream>
#include <thread>

#include <unistd.h>

#include "millstream/executor/cli/timer/library.h"

namespace millstream::timer {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Sorts `samples`.
double Quantile(std::vector<double>& samples, double share) {
  std::ranges::sort(samples);
  return samples[static_cast<size_t>(share * static_cast<double>(samples.size()))];
}

// Returns the seconds.
double RunRounds(std::vector<Step>& clients, int64_t rounds) {
  const auto start = Clock::now();
  const auto loop = [rounds](Step& step) {
    for (int64_t i = 0; i < rounds; ++i) step.Run();
  };
  {
    std::vector<std::jthread> others;
    for (size_t i = 1; i < clients.size(); ++i) others.emplace_back(loop, std::ref(clients[i]));
    loop(clients[0]);
  }
  return SecondsSince(start);
}

// The median of seven batches.
double SecondsPerRound(std::vector<Step>& clients, double seconds) {
  std::vector<double> samples(7);
  int64_t rounds = 1;
  while (RunRounds(clients, rounds) < seconds / static_cast<double>(samples.size())) rounds *= 2;
  for (double& sample : samples) sample = RunRounds(clients, rounds) / static_cast<double>(rounds);
  return Quantile(samples, 0.5);
}

// Each includes one reading of the clock.
std::vector<double> TimeEachStep(Step& step, double seconds) {
  constexpr size_t kFewest = 5;
  constexpr size_t kMost = 1'000'000;
  std::vector<double> samples;
  const auto start = Clock::now();
  for (double before = 0;
       samples.size() < kFewest || (before < seconds && samples.size() < kMost);) {
    step.Run();
    const double now = SecondsSince(start);
    samples.push_back(now - std::exchange(before, now));
  }
  return samples;
}

std::vector<double> SumsOfSquares(Step step) {
  Json results = Json::array();
  step.Run(&results);
  std::vector<double> sums;
  for (const Json& result : results) {
    const Json::binary_t& bytes = result["parts"][0].get_binary();
    double& sum = sums.emplace_back();
    for (size_t offset = 0; offset + sizeof(float) <= bytes.size(); offset += sizeof(float)) {
      float value = 0;
      std::memcpy(&value, &bytes[offset], sizeof(float));
      sum += static_cast<double>(value) * value;
    }
  }
  return sums;
}

// getrusage() would give the parent's peak if that was higher.
double PeakMegabytes() {
  const std::string status = ReadFile("/proc/self/status");
  return std::stod(status.substr(status.find("VmHWM:") + std::strlen("VmHWM:"))) / 1024;
}

std::string FromHex(const std::string& hex) {
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2) {
    bytes.push_back(static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16)));
  }
  return bytes;
}

Json Measure(const std::string& library, const std::string& stem, const std::string& config) {
  const Json plan = Json::parse(ReadFile(stem + ".json"));
  const Json inputs =
      plan.contains("inputs") ? Json::from_cbor(ReadFile(stem + ".inputs")) : Json::object();
  const std::string graph_def =
      plan.contains("saved_model") ? "" : ReadFile(plan.value("graph", stem + ".pb"));
  const double seconds = plan.value("seconds", 0.35);
  const bool alone = plan.value("alone", false);
  alarm(plan.value("limit", 0U));

  const auto start = Clock::now();
  const LoadedModel model(library, plan, graph_def, config);
  for (const Json& spec : plan["init"]) Step(model, spec, inputs).Run();
  Json figures = {{"load_ms", SecondsSince(start) * 1e3}};
  std::vector<Step> clients;
  for (const Json& spec : plan["clients"]) clients.emplace_back(model, spec, inputs);
  Json results = Json::array();
  if (alone) {
    clients[0].Run(&results);
  } else {
    RunRounds(clients, 1);
  }
  figures["first_result_ms"] = SecondsSince(start) * 1e3;

  if (plan.contains("check")) {
    RunRounds(clients, 20);
    figures["check"] = SumsOfSquares(Step(model, plan["check"], inputs));
  }
  figures["round_us"] = SecondsPerRound(clients, seconds) * 1e6;
  figures["peak_mb"] = PeakMegabytes();
  figures["version"] = LoadedModel::Version();
  if (!alone) return figures;

  std::vector<double> samples = TimeEachStep(clients[0], seconds);
  figures["steps"] = samples.size();
  figures["median_us"] = Quantile(samples, 0.5) * 1e6;
  figures["p99_us"] = Quantile(samples, 0.99) * 1e6;
  std::ofstream file(stem + ".results", std::ios::binary);
  Json::to_cbor(results, file);
  if (!file.flush()) Fail("cannot write " + stem + ".results");
  return figures;
}

}  // namespace
}  // namespace millstream::timer

int main(int argc, char** argv) try {
  using millstream::timer::Fail;
  if (argc < 3) Fail("usage: millstream_timer LIBRARY STEM [CONFIG_PROTO_AS_HEX]");
  const std::string config = millstream::timer::FromHex(argc > 3 ? argv[3] : "");
  std::cout << millstream::timer::Measure(argv[1], argv[2], config) << '\n' << std::flush;
  std::_Exit(0);  // TensorFlow's threads are still running.
} catch (const std::exception& error) {
  millstream::timer::Fail(error.what());
}
