// All that the rest of the executor knows of clusters.
#pragma once

#include <memory>
#include <vector>

#include "millstream/executor/program.h"
#include "millstream/executor/session.h"
#include "millstream/resources/variable.h"
#include "millstream/resources/wait_report.h"

namespace millstream::executor {
class DeviceSet;
}

namespace millstream::cluster {

class Member;

// A stand-in for a variable on another rank.
struct VariableCopy {
  int rank;
  std::string device;
  ResourceName name;
  std::shared_ptr<Variable> copy;
};

// One session's side on one rank. Thread-safe.
class Site {
 public:
  enum Contents : uint8_t { kValues, kTypesOnly };

  // The runtime of a new session, with a site if `options.cluster` has several ranks.
  static absl::StatusOr<std::shared_ptr<executor::SessionRuntime>> NewRuntime(
      const SessionOptions& options);

  // Whether a session with these options can be on one of several ranks.
  static absl::Status Check(const SessionOptions& options);

  Site(std::shared_ptr<Member> member, uint64_t session, int cpu_devices)
      : member_(std::move(member)), session_(session), cpu_devices_(cpu_devices) {}

  int rank() const;
  int size() const;

  // A worker has one for all its sessions. Null on the coordinator.
  HeartbeatWorker* heartbeat() const;

  // If the program has nodes on other ranks, replaces all of it with one node that runs its parts.
  // Those of a step are sent now, and this waits for their ranks to plan them. A function may have
  // been planned just in case, so its parts are sent at its first call.
  absl::Status Distribute(executor::Program& program, const Graph& graph,
                          const executor::DeviceSet& devices, std::string title,
                          bool is_function) const;

  // Whether something on another rank, or on its way here, may yet wake a step.
  bool CanWakeSteps() const;

  // Blocks until each worker that is not lame has said who waits there.
  void AddWaitsElsewhere(WaitReport& report, size_t most_entries) const;

  // The named variables of the workers; and to give them the values of such copies. Both block.
  absl::StatusOr<std::vector<VariableCopy>> CopyVariables(Contents contents) const;
  absl::Status WriteBack(const std::vector<VariableCopy>& copies) const;

  // On the coordinator, closes the session on every rank.
  void Close() const;

 private:
  const std::shared_ptr<Member> member_;
  const uint64_t session_;
  const int cpu_devices_;
};

}  // namespace millstream::cluster
