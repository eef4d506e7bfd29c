// Several ranks in one process, over a transport that a test can freeze and count the packets of.
#pragma once

#include <future>
#include <memory>
#include <vector>

#include "millstream/executor/builder/builder.h"
#include "millstream/executor/cluster.h"
#include "millstream/tests/support/expect.h"

namespace millstream::testing {

class LocalNetwork;

using Feeds = std::vector<std::pair<std::string, Tensor>>;
using Fetched = absl::StatusOr<std::vector<Tensor>>;

inline std::string TaskName(int rank) { return Text("/job:worker/task:", rank); }

class TestCluster {
 public:
  // Heartbeats are so rare that they never interfere, unless `options` says otherwise.
  static ClusterOptions Quiet(ClusterOptions options = {});

  explicit TestCluster(int ranks, const ClusterOptions& options = Quiet());
  ~TestCluster();

  // What `build` returns, with the nodes that it adds on that rank.
  template <typename Build>
  auto On(int rank, Build build) {
    const Scope scope = graph.OnDevice(TaskName(rank));
    return build();
  }

  Cluster& rank(int rank) { return *ranks_[rank]; }
  Session& session();  // With all that has been built so far.

  // These fail rather than hang.
  Fetched Run(const Values& fetches, const Values& targets = {}, const Feeds& feeds = {});
  absl::StatusOr<Tensor> Fetch(const Value& value, const Feeds& feeds = {});
  absl::Status Do(const Value& target, const Feeds& feeds = {});

  std::future<Fetched> Start(const Values& fetches, const Values& targets = {},
                             const CancelToken& cancel = {});

  // Returns once `count` steps are parked and nothing runs on any rank.
  void AwaitParked(int count);

  // A frozen rank sends and receives nothing, but loses nothing either.
  void Freeze(int rank, bool frozen = true);
  int64_t packets() const;

  // Waits for the rank's Serve() to return.
  int ExitCode(int rank) { return exit_codes_[rank].get(); }

  GraphBuilder graph;

 private:
  std::shared_ptr<LocalNetwork> network_;
  std::vector<std::unique_ptr<Cluster>> ranks_;
  std::vector<std::shared_future<int>> exit_codes_;
  std::unique_ptr<Session> session_;
};

// Returns once `condition()` holds. Throws if that takes a minute.
void AwaitThat(const std::function<bool()>& condition);

}  // namespace millstream::testing
