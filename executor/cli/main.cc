#include <iostream>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <absl/time/time.h>

#include "millstream/executor/cli/commands.h"

namespace millstream::cli {
namespace {

constexpr const char* kRunExamples = R"(
Examples:
  millstream run model.pb --feed x=[1,2] --fetch y
  millstream run exported/ --feed image=cat.npy --out results/
  millstream run pipeline.pbtxt --init start --background produce --steps 100 --fetch total
  mpirun -n 3 millstream run train.pb --target train --steps 1000 --checkpoint run/progress

Exit status: 0, 1 for a failed run, 2 for a wrong call, or the code that a heartbeat requests.)";

constexpr const char* kBenchExamples = R"(
Examples:
  millstream bench exported/ --batch 32 --clients 4
  millstream bench model.pb --shape image=1,224,224,3 --against /usr/local/lib/libtensorflow.so)";

std::chrono::duration<double> ParseTime(const char* option, const std::string& text) {
  absl::Duration timeout;
  const bool parsed =
      absl::ParseDuration(text, &timeout) || absl::ParseDuration(text + "s", &timeout);
  if (!parsed || timeout <= absl::ZeroDuration()) {
    throw CLI::ValidationError(option, text + " is not a time such as 500ms, 2s or 1m30s");
  }
  return std::chrono::duration<double>(absl::ToDoubleSeconds(timeout));
}

std::string CheckFeed(const std::string& feed) {
  const size_t equals = feed.find('=');
  return equals == 0 || equals == std::string::npos ? feed + " is not NAME=VALUE" : "";
}

// An option that takes one value each time it is given.
CLI::Option* AddList(CLI::App& command, const char* name, std::vector<std::string>& values,
                     const char* value_name, const char* help) {
  return command.add_option(name, values, help)->type_name(value_name)->allow_extra_args(false);
}

void AddModel(CLI::App& command, std::string& path, Tags& tags) {
  command.add_option("MODEL", path, "A .pb, a .pbtxt or a SavedModel folder")
      ->type_name("")
      ->required();
  AddList(command, "--tags", tags, "A,B", "Which of a SavedModel's graphs (default: serve)")
      ->delimiter(',');
}

template <typename Count>
void AddCount(CLI::App& command, const char* name, Count& count, int least, const char* help) {
  constexpr int kMost = 4096;
  command.add_option_function<int>(
             name, [&count](int value) { count = value; }, help)
      ->type_name("N")
      ->check(CLI::Range(least, kMost).description(""));
}

template <typename Time>
void AddTime(CLI::App& command, const char* name, Time& time, const char* help) {
  command
      .add_option_function<std::string>(
          name, [name, &time](const std::string& text) { time = ParseTime(name, text); }, help)
      ->type_name("TIME");
}

// The options that say what a step does. Returns --feed.
CLI::Option* AddStep(CLI::App& command, RunArguments& arguments, const char* feed_form,
                     const char* feed_help) {
  AddModel(command, arguments.model, arguments.tags);
  command
      .add_option("--signature", arguments.signature,
                  "Use this signature's names (default: serving_default)")
      ->type_name("NAME");
  CLI::Option* feed = AddList(command, "--feed", arguments.feeds, feed_form, feed_help);
  AddList(command, "--fetch", arguments.fetches, "NAME", "A tensor to compute");
  AddList(command, "--target", arguments.targets, "NODE", "A node to run for its effects");
  AddCount(command, "--cpu-devices", arguments.cpu_devices, 1,
           "How many CPU devices (default: as the graph needs)");
  return feed;
}

// A command that looks at a step without running it.
CLI::App& AddStepViewer(CLI::App& app, const char* name, const char* help,
                        RunArguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, help);
  AddStep(command, arguments, "NAME", "A tensor that is fed, beside the placeholders");
  return command;
}

// The options of a command that runs a step.
void AddRunningStep(CLI::App& run, RunArguments& arguments) {
  AddStep(run, arguments, "NAME=VALUE", "A .npy file, or a literal such as [1,2]")
      ->check(CheckFeed);
  AddList(run, "--init", arguments.init, "NODE", "Runs once, in order, before the first step");
  AddTime(run, "--timeout", arguments.timeout, "The most that a step may take, such as 2s");
  AddCount(run, "--threads", arguments.threads, 0, "The most pool threads (default: cores - 1)");
}

void AddBenchOptions(CLI::App& bench, BenchArguments& arguments) {
  AddRunningStep(bench, arguments.run);
  bench
      .add_option("--batch", arguments.batch,
                  "A generated input's first extent, if that is free (default: 1)")
      ->type_name("N")
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
  AddList(bench, "--shape", arguments.shapes, "NAME=2,3", "A generated input's whole shape")
      ->check(CheckFeed);
  AddCount(bench, "--clients", arguments.clients, 1,
           "How many threads run steps at once (default: 1)");
  AddTime(bench, "--time", arguments.time, "How long each measurement lasts (default: 1s)");
  bench.add_option("--against", arguments.against, "Compare with this libtensorflow.so")
      ->type_name("PATH")
      ->check(CLI::Validator(CLI::ExistingFile).description(""));
  bench.footer(kBenchExamples);
}

void AddRunOptions(CLI::App& run, RunArguments& arguments) {
  AddRunningStep(run, arguments);
  AddList(run, "--background", arguments.background, "NODE",
          "Runs in a loop as a client of its own");
  run.add_option("--steps", arguments.steps, "How many steps to run (default: 1)")
      ->type_name("N")
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
  run.add_option_function<uint64_t>(
         "--schedule-seed", [&](uint64_t seed) { arguments.schedule_seed = seed; },
         "Run all clients on one thread, in a repeatable order")
      ->type_name("N")
      ->check(CLI::NonNegativeNumber.description(""))
      ->excludes("--threads");
  run.add_option("--out", arguments.out, "Write the results there as 0.npy, 1.npy, ...")
      ->type_name("DIR");
  run.add_option("--restore", arguments.restore,
                 "Set the variables from a checkpoint, after --init")
      ->type_name("PREFIX");
  run.add_option("--save", arguments.save, "Write a checkpoint after the last step")
      ->type_name("PREFIX");
  run.add_option("--checkpoint", arguments.checkpoint,
                 "Resume from it, and write it at the end or on SIGTERM")
      ->type_name("PREFIX");
  run.add_option("--stop-code", arguments.stop_code,
                 "The exit status after such a stop (default: 75)")
      ->type_name("N")
      ->check(CLI::Range(0, 255).description(""));
  AddTime(run, "--heartbeat-timeout", arguments.heartbeat_timeout,
          "Under mpirun: when a silent worker is lame (default: 10s)");
  AddTime(run, "--watchdog", arguments.watchdog,
          "Under mpirun: when workers give up on rank 0 (default: 60s)");
  run.add_option("--trace", arguments.trace,
                 "Record the run: .html to replay it, .json for Perfetto")
      ->type_name("FILE");
  run.footer(kRunExamples);
}

int Main(int argc, char** argv) {
  CLI::App app("Runs TensorFlow graph files without TensorFlow.", "millstream");
  app.set_version_flag("--version", "millstream " MILLSTREAM_VERSION);
  app.require_subcommand(0, 1);

  RunArguments arguments;
  CLI::App& run = *app.add_subcommand("run", "Run steps of a model");
  AddRunOptions(run, arguments);

  bool list_all = false;
  CLI::App& inspect =
      *app.add_subcommand("inspect", "Show a model's inputs and outputs, and whether it can run");
  AddModel(inspect, arguments.model, arguments.tags);
  inspect.add_flag("--all", list_all, "Do not shorten long lists");

  CLI::App& explain =
      AddStepViewer(app, "explain", "Tell what each pass of the planner does to a step", arguments);
  explain.add_flag("--all", list_all, "Do not shorten long lists");

  bool draw_plan = false;
  CLI::App& draw = AddStepViewer(app, "draw", "Draw a graph or a plan, as DOT or SVG", arguments);
  draw.add_flag("--plan", draw_plan, "Draw the step as it is planned, with its runs");
  draw.add_option("--out", arguments.out, "A .svg or .dot file (default: print DOT)")
      ->type_name("FILE");

  BenchArguments bench_arguments;
  CLI::App& bench = *app.add_subcommand("bench", "Time a model, alone or beside TensorFlow");
  AddBenchOptions(bench, bench_arguments);

  const CLI::App& ops = *app.add_subcommand("ops", "List the supported ops");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kWrongCall;
  }
  if (run.parsed()) return Run(arguments);
  if (inspect.parsed()) return Inspect(arguments.model, arguments.tags, list_all);
  if (explain.parsed()) return Explain(arguments, list_all);
  if (draw.parsed()) return Draw(arguments, draw_plan);
  if (bench.parsed()) return Bench(bench_arguments);
  if (ops.parsed()) return ListOps();
  std::cerr << app.help();
  return kWrongCall;
}

}  // namespace

int Report(const absl::Status& status) {
  if (status.ok()) return kSuccess;
  std::cerr << "millstream: " << status << "\n";
  return kFailedRun;
}

}  // namespace millstream::cli

int main(int argc, char** argv) try {
  const int code = millstream::cli::Main(argc, argv);
  if (std::cout.flush()) return code;
  return millstream::cli::Report(millstream::DataLoss("cannot write to standard output"));
} catch (...) {
  return millstream::cli::Report(millstream::CurrentExceptionAsStatus());
}
