#include <filesystem>
#include <iostream>

#include <unistd.h>

#include "millstream/core/formats/literal.h"
#include "millstream/core/formats/npy.h"
#include "millstream/executor/cli/clients.h"
#include "millstream/executor/cli/request.h"
#include "millstream/executor/cli/restarts.h"
#include "millstream/executor/graph_summary.h"
#include "millstream/executor/trace/analysis.h"
#include "millstream/executor/trace/output.h"
#include "millstream/resources/heartbeat_worker.h"

namespace millstream::cli {
namespace {

constexpr int64_t kMostElementsOnTerminal = 200;

// Everything is planned before anything runs, so that a wrong name does not surface late.
struct Jobs {
  Job main;
  std::vector<Job> init = {};
  std::vector<Job> background = {};
};

absl::StatusOr<Job> PrepareMain(Session& session, const Request& request,
                                const std::vector<std::string>& targets, StepSpec& spec) {
  spec = {.fetches = request.fetches, .targets = targets};
  for (const Request::Feed& feed : request.feeds) {
    if (std::ranges::count(spec.feeds, feed.tensor) == 0) spec.feeds.push_back(feed.tensor);
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const PreparedStep step, session.Prepare(spec));
  std::vector<Tensor> values(spec.feeds.size());
  for (const Request::Feed& feed : request.feeds) {
    const size_t index = std::ranges::find(spec.feeds, feed.tensor) - spec.feeds.begin();
    const absl::StatusOr<Tensor> value = ReadValue(feed.value, step.feed_types()[index]);
    if (!value.ok()) return InContext("--feed " + feed.label, value.status());
    if (values[index].has_value() && FormatLiteral(values[index]) != FormatLiteral(*value)) {
      return InvalidArgument("--feed ", feed.label, ": ", feed.tensor,
                             " already has another value");
    }
    values[index] = *value;
  }
  return Job{"", step, std::move(values)};
}

absl::StatusOr<Jobs> PrepareJobs(Session& session, const Request& request,
                                 const RunArguments& arguments) {
  StepSpec main_spec;
  MILLSTREAM_ASSIGN_OR_RETURN(Job main,
                              PrepareMain(session, request, arguments.targets, main_spec));
  Jobs jobs{std::move(main)};

  // The other clients get only placeholders: a feed of a variable would cut off its initialiser.
  StepSpec spec;
  std::vector<Tensor> values;
  for (size_t i = 0; i < main_spec.feeds.size(); ++i) {
    if (std::ranges::find(request.feeds, main_spec.feeds[i], &Request::Feed::tensor)
            ->is_placeholder) {
      spec.feeds.push_back(main_spec.feeds[i]);
      values.push_back(jobs.main.feeds[i]);
    }
  }
  const auto prepare = [&](std::string_view option, const std::vector<std::string>& nodes,
                           std::vector<Job>& list) {
    for (const std::string& node : nodes) {
      spec.targets = {node};
      const std::string label = Text(option, " ", node);
      const absl::StatusOr<PreparedStep> step = session.Prepare(spec);
      if (!step.ok()) return InContext(label, step.status());
      list.push_back({label, *step, values});
    }
    return absl::OkStatus();
  };
  MILLSTREAM_RETURN_IF_ERROR(prepare("--init", arguments.init, jobs.init));
  MILLSTREAM_RETURN_IF_ERROR(prepare("--background", arguments.background, jobs.background));
  return jobs;
}

struct Progress {
  int64_t resumed_at = 0;
  int64_t done = 0;
  std::vector<Tensor> results = {};  // Of the last step.
};

absl::StatusOr<Progress> RunJobs(Session& session, Clients& clients, const Jobs& jobs,
                                 const RunArguments& arguments) {
  for (const Job& job : jobs.init) {
    int64_t done = 0;
    MILLSTREAM_RETURN_IF_ERROR(clients.Run(job, done, 1).status());
  }
  if (!arguments.restore.empty()) MILLSTREAM_RETURN_IF_ERROR(session.Restore(arguments.restore));
  MILLSTREAM_ASSIGN_OR_RETURN(const int64_t resumed_at, Resume(session, arguments.checkpoint));
  int64_t done = resumed_at;
  for (const Job& job : jobs.background) {
    arguments.schedule_seed ? clients.StartInterleaved(job) : clients.StartBackground(job);
  }
  absl::StatusOr<std::vector<Tensor>> results = clients.Run(jobs.main, done, arguments.steps);
  const absl::Status background = clients.Finish();
  // A cancelled main step is the effect of a background failure, so the cause goes first.
  MILLSTREAM_RETURN_IF_ERROR(absl::IsCancelled(results.status())
                                 ? Both(background, results.status())
                                 : Both(results.status(), background));
  MILLSTREAM_RETURN_IF_ERROR(SaveProgress(session, arguments.checkpoint, done));
  if (!arguments.save.empty()) MILLSTREAM_RETURN_IF_ERROR(session.Save(arguments.save));
  return Progress{resumed_at, done, *std::move(results)};
}

absl::Status MakeFolder(const std::string& path) {
  std::error_code error;
  if (!path.empty()) std::filesystem::create_directories(path, error);
  return absl::ErrnoToStatus(error.value(), "cannot make the folder " + path);
}

absl::Status Deliver(const std::vector<Tensor>& results, const std::vector<std::string>& labels,
                     const std::filesystem::path& folder) {
  const int64_t most = isatty(STDOUT_FILENO) != 0 ? kMostElementsOnTerminal : INT64_MAX;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string heading = Text(labels[i], ": ", results[i]);
    if (folder.empty()) {
      std::cout << heading << " = " << FormatLiteral(results[i], most) << "\n";
    } else {
      const std::string path = folder / Text(i, ".npy");
      MILLSTREAM_RETURN_IF_ERROR(SaveNpy(path, results[i]));
      std::cout << heading << " in " << path << "\n";
    }
  }
  std::cout.flush();
  return absl::OkStatus();
}

// Delivers the results, or says why there are none. Returns the exit code.
int Conclude(const Progress& progress, const Request& request, const RunArguments& arguments) {
  if (progress.done < arguments.steps) {
    std::cerr << Text("millstream: stopped after step ", progress.done, " of ", arguments.steps,
                      arguments.checkpoint.empty() ? ". With --checkpoint, it could resume\n"
                                                   : ". Run the same command to resume\n");
    return arguments.stop_code;
  }
  if (progress.done > progress.resumed_at)
    return Report(Deliver(progress.results, request.fetch_labels, arguments.out));
  std::cerr << Text("millstream: nothing is left to run: ", arguments.checkpoint,
                    " is from after step ", progress.done, "\n");
  return kSuccess;
}

// An empty trace is saved first, so that a wrong path is not found out after a long run.
absl::Status StartTrace(Session& session, const std::string& path) {
  if (path.empty()) return absl::OkStatus();
  MILLSTREAM_RETURN_IF_ERROR(SaveTrace({}, path));
  session.StartTrace();
  return absl::OkStatus();
}

absl::Status FinishTrace(Session& session, const std::string& path) {
  if (path.empty()) return absl::OkStatus();
  const Trace trace = session.StopTrace();
  MILLSTREAM_RETURN_IF_ERROR(SaveTrace(trace, path));
  std::cerr << path << ": " << SummarizeTrace(trace);
  return absl::OkStatus();
}

absl::Status WithAdvice(const absl::Status& status, const Request& request) {
  if (!absl::IsInvalidArgument(status) || request.advice.empty()) return status;
  return Both(status, InvalidArgument(request.advice));
}

// The exit code, unless the run could not start.
absl::StatusOr<int> TryRun(const RunArguments& arguments, Cluster& cluster) {
  MILLSTREAM_ASSIGN_OR_RETURN(Model model, LoadModel(arguments.model, arguments.tags));
  MILLSTREAM_ASSIGN_OR_RETURN(const Request request, Request::From(arguments, model));
  if (request.fetches.empty() && arguments.targets.empty() && arguments.init.empty()) {
    std::cerr << "millstream: nothing to run. Give --fetch, --target or --signature; `millstream "
                 "inspect` lists the choices.\n";
    return kWrongCall;
  }
  MILLSTREAM_RETURN_IF_ERROR(MakeFolder(arguments.out));
  MILLSTREAM_RETURN_IF_ERROR(MakeFolder(std::filesystem::path(arguments.checkpoint).parent_path()));

  std::atomic<std::optional<int>> shutdown_code;
  const SessionOptions options{
      .cpu_devices = arguments.cpu_devices.value_or(CountCpuDevices(model.graph)),
      .threads = arguments.threads,
      .schedule_seed = arguments.schedule_seed,
      .on_shutdown = [&](int exit_code) { shutdown_code = exit_code; },
      .cluster = &cluster};
  MILLSTREAM_ASSIGN_OR_RETURN(const auto session, Session::Load(std::move(model), options));
  const absl::StatusOr<Jobs> jobs = PrepareJobs(*session, request, arguments);
  if (!jobs.ok()) return WithAdvice(jobs.status(), request);
  MILLSTREAM_RETURN_IF_ERROR(StartTrace(*session, arguments.trace));

  Clients clients(*session, shutdown_code, arguments.timeout,
                  StopsGracefully(arguments, cluster) ? &cluster : nullptr);
  const absl::StatusOr<Progress> progress = RunJobs(*session, clients, *jobs, arguments);
  int code = progress.ok() ? Conclude(*progress, request, arguments)
                           : Report(WithAdvice(progress.status(), request));
  code = std::max(code, Report(FinishTrace(*session, arguments.trace)));
  if (code == kSuccess) clients.AwaitShutdown();
  clients.DieIfSignalled();
  session->heartbeat().Stop();  // A shutdown that has cancelled a step has now given its code too.
  return shutdown_code.load().value_or(code);
}

}  // namespace

int Run(const RunArguments& arguments) {
  return RunOnRanks(arguments, [&](Cluster& cluster) {
    const absl::StatusOr<int> code = TryRun(arguments, cluster);
    return code.ok() ? *code : Report(code.status());
  });
}

}  // namespace millstream::cli
