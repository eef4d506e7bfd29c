#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "millstream/executor/cluster/census.h"
#include "millstream/executor/cluster/exchange.h"
#include "millstream/executor/plan.h"
#include "millstream/executor/verdict.h"
#include "millstream/resources/resource.h"

namespace millstream::cluster {

// One rank's part of a plan, ready to run.
struct PartPlan {
  // Gives kernels to the nodes that the partitioner has added, and returns the channels of its
  // sends.
  static std::vector<int> Bind(executor::Program& part);

  std::shared_ptr<const executor::Plan> plan;
  std::vector<int> channels_out;
  bool step_takes = false;
};

// One rank's part of one step: an ordinary job, and the values that other parts send to it. It
// reports to the step's origin, which alone can tell how the whole has ended, and so keeps what it
// took and, after a failure, its locks until that has settled the step. Thread-safe.
//
// Messages for a part may come before its start, and in any order.
class Part final : public Resource, public executor::Overseer {
 public:
  static constexpr std::string_view kKind = "part of a step";

  // `on_finished` is called once nothing is left to do. `caller` is the step's own client, if this
  // is the step's origin: the part then counts as a strand of it.
  Part(Exchange& exchange, Id step, Task on_finished, std::shared_ptr<Client> caller = nullptr);

  // Works on the part for as long as it can, and answers `start` when it has ended.
  void Start(absl::StatusOr<std::shared_ptr<const PartPlan>> plan, Message start);

  // With `has_time`, this thread also does the expensive work that the value makes ready.
  void Deliver(Message value, bool has_time) ABSL_LOCKS_EXCLUDED(lock_);

  // See Message.
  void Stop() ABSL_LOCKS_EXCLUDED(lock_);
  void Abort() ABSL_LOCKS_EXCLUDED(lock_);

  // Puts back what was taken, or lets it go, and releases the locks: now or, if the part is still
  // running, when it ends. Returns the nodes whose elements are known to stay taken.
  std::vector<std::string> Settle(bool undo) ABSL_LOCKS_EXCLUDED(lock_);

  // Nothing unless it is running.
  std::optional<Census::Part> Sight() const ABSL_LOCKS_EXCLUDED(lock_);

 private:
  friend struct PartPlan;
  class HeldLock;

  struct Channel {
    enum State : uint8_t { kUnused, kAwaited, kArrived, kSent };

    State state = kUnused;
    Tensor value;  // None if it is dead.
  };
  struct Take {
    const executor::PlanNode* node;
    Undo undo;
  };

  static Part& Of(const Call& call);
  static absl::Status Send(const Call& call);
  static absl::Status Receive(const Call& call);
  static absl::Status Hold(const Call& call);

  void OnStart(executor::Job& job) override ABSL_LOCKS_EXCLUDED(lock_);
  void OnFailure(const absl::Status& error, bool while_waiting, bool can_retry) override;
  void OnTake(const executor::PlanNode& node, Undo undo) override ABSL_LOCKS_EXCLUDED(lock_);
  void OnEnd(uint64_t ticket, absl::StatusOr<Tuple> results) ABSL_LOCKS_EXCLUDED(lock_);

  Channel& ChannelAt(int channel) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  std::string State() const override { return "running"; }
  bool Discard(Guard& /*guard*/) override { return true; }

  Exchange& exchange_;
  const Id step_;
  const std::shared_ptr<Client> caller_;
  Task on_finished_;
  std::shared_ptr<const PartPlan> plan_;
  CancelSource stop_;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> aborted_ = false;
  std::atomic<const executor::Inbox*> inbox_ = nullptr;  // The job's. It is only compared.

  const Client* client_ ABSL_GUARDED_BY(lock_) = nullptr;  // While the job runs.
  bool stopped_ ABSL_GUARDED_BY(lock_) = false;
  bool ended_ ABSL_GUARDED_BY(lock_) = false;
  std::optional<bool> undo_ ABSL_GUARDED_BY(lock_);  // Once the step is settled.
  std::vector<Channel> channels_ ABSL_GUARDED_BY(lock_);
  std::vector<Take> takes_ ABSL_GUARDED_BY(lock_);
  std::vector<Tensor> locks_ ABSL_GUARDED_BY(lock_);
  WaitList receives_{*this, "for a value for"};  // Keyed by channel.
};

}  // namespace millstream::cluster
