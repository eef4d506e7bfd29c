// The coordinator's side of a heartbeat. resources/heartbeat_worker.cc has the worker's.
#include "millstream/core/formats/heartbeat.pb.h"
#include "millstream/executor/builder/resource_refs.h"

namespace millstream {

Value Heartbeat(GraphBuilder& graph, const HeartbeatWorker::Request& request, Location at) {
  proto::WorkerHeartbeatRequest message;
  message.set_shutdown_mode(static_cast<proto::WorkerShutdownMode>(request.mode));
  if (request.timeout_ms) message.mutable_watchdog_config()->set_timeout_ms(*request.timeout_ms);
  if (request.exit_code) message.mutable_exit_code()->set_exit_code(*request.exit_code);
  return graph.Op("WorkerHeartbeat", message.SerializeAsString(), {}, {}, at);
}

absl::StatusOr<HeartbeatWorker::Response> ParseHeartbeat(const Tensor& response) {
  proto::WorkerHeartbeatResponse message;
  if (response.dtype() != DType::kString || response.size() != 1 ||
      !message.ParseFromString(response.scalar<std::string>())) {
    return InvalidArgument("this ", response, " is not the result of a heartbeat");
  }
  HeartbeatWorker::Response parsed{
      .health = static_cast<HeartbeatWorker::Health>(message.health_status()),
      .hostname = message.hostname()};
  for (const proto::Event& event : message.worker_log()) {
    using Clock = std::chrono::system_clock;
    const std::chrono::duration<double> since_epoch(event.wall_time());
    parsed.log.push_back({Clock::time_point(std::chrono::round<Clock::duration>(since_epoch)),
                          event.log_message().message()});
  }
  return parsed;
}

}  // namespace millstream
