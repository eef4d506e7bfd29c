#include "millstream/executor/cli/restarts.h"

#include <csignal>
#include <filesystem>

#include <absl/cleanup/cleanup.h>

#include "millstream/resources/resource_manager.h"
#include "millstream/resources/variable.h"

namespace millstream::cli {
namespace {

constexpr const char* kStepsDone = "millstream/steps_done";

std::atomic<bool> terminated = false;
std::atomic<Cluster*> listener = nullptr;

void OnTermination(int /*signal*/) {
  terminated = true;
  if (Cluster* cluster = listener) cluster->OnTerminationSignal();
}

ClusterOptions OptionsFor(const RunArguments& arguments) {
  ClusterOptions options{.worker = {.threads = arguments.threads}};
  options.heartbeat_timeout = arguments.heartbeat_timeout.value_or(options.heartbeat_timeout);
  options.watchdog = arguments.watchdog.value_or(options.watchdog);
  options.heartbeat_interval =
      std::min({options.heartbeat_interval, options.heartbeat_timeout / 4, options.watchdog / 4});
  return options;
}

}  // namespace

int RunOnRanks(const RunArguments& arguments, const std::function<int(Cluster&)>& coordinate) {
  const auto usual = std::signal(SIGTERM, OnTermination);  // It may come while the ranks meet.
  const absl::StatusOr<std::unique_ptr<Cluster>> joined = Cluster::Join(OptionsFor(arguments));
  if (!joined.ok()) return Report(joined.status());
  Cluster& cluster = **joined;
  listener = &cluster;
  const absl::Cleanup stop_listening = [] { listener = nullptr; };
  if (!StopsGracefully(arguments, cluster)) std::signal(SIGTERM, usual);
  if (terminated) std::raise(SIGTERM);

  if (cluster.rank() != 0) return cluster.Serve();
  const int code = coordinate(cluster);
  const absl::Status left = cluster.Shutdown(code);
  return code == kSuccess ? Report(left) : code;
}

bool StopsGracefully(const RunArguments& arguments, const Cluster& cluster) {
  return cluster.size() > 1 || !arguments.checkpoint.empty();
}

absl::StatusOr<int64_t> Resume(Session& session, const std::string& checkpoint) {
  if (checkpoint.empty() || !std::filesystem::exists(checkpoint + ".index")) return 0;
  MILLSTREAM_ASSIGN_OR_RETURN(const auto count,
                              session.resources().FindOrEmplace<Variable>({kStepsDone}));
  MILLSTREAM_RETURN_IF_ERROR(session.Restore(checkpoint));
  const Tensor steps = count->Read().value_or(Tensor::Scalar<int64_t>(0));  // --save writes none.
  if (steps.dtype() == DType::kInt64 && steps.size() == 1)
    return std::max<int64_t>(steps.scalar<int64_t>(), 0);
  return DataLoss(checkpoint, " has ", steps, " for ", kStepsDone, ", which is not a count");
}

absl::Status SaveProgress(Session& session, const std::string& checkpoint, int64_t steps_done) {
  if (checkpoint.empty()) return absl::OkStatus();
  MILLSTREAM_ASSIGN_OR_RETURN(const auto count,
                              session.resources().FindOrEmplace<Variable>({kStepsDone}));
  MILLSTREAM_RETURN_IF_ERROR(count->Assign(Tensor::Scalar(steps_done)));
  return session.Save(checkpoint);
}

}  // namespace millstream::cli
