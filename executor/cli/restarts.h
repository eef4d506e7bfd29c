// What lets `millstream run` be one of several ranks, stop when it is asked to, and go on later.
#pragma once

#include <memory>

#include "millstream/executor/cli/commands.h"
#include "millstream/executor/cluster.h"

namespace millstream::cli {

// Calls `coordinate` on rank 0 and serves it on the others. Returns the exit code, which is the
// same on all.
int RunOnRanks(const RunArguments& arguments, const std::function<int(Cluster&)>& coordinate);

// Whether SIGTERM lets the step in flight finish, rather than cancelling it.
bool StopsGracefully(const RunArguments& arguments, const Cluster& cluster);

// A --checkpoint has the variables and the number of steps done. This gives 0 if there is none yet.
absl::StatusOr<int64_t> Resume(Session& session, const std::string& checkpoint);
absl::Status SaveProgress(Session& session, const std::string& checkpoint, int64_t steps_done);

}  // namespace millstream::cli
