#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "millstream/executor/cluster/part_table.h"

namespace millstream::cluster {

// A plan that has been cut into parts, as its origin knows it.
struct SplitPlan {
  struct Share {
    int rank;
    std::vector<size_t> feeds;  // Positions among the step's.
    std::vector<size_t> results;
    std::vector<std::string> takes;  // The names of the nodes that do.
  };

  Id id = 0;
  std::vector<Share> shares;
  size_t results = 0;
};

class LaunchTable;

// One step of a split plan, at its origin: it starts the parts, passes on a stop, gathers their
// results or errors, and has them all put back what they took, or none. Thread-safe.
class Launch final : public Resource {
 public:
  static constexpr std::string_view kKind = "step across ranks";

  Launch(LaunchTable& table, std::shared_ptr<const SplitPlan> plan, const Client& client);

  // Starts the parts on other ranks, and then works on this rank's for as long as it can.
  void Start(const Call& call) ABSL_LOCKS_EXCLUDED(lock_);

  bool concluded() const { return concluded_.load(std::memory_order_acquire); }

  // `done` is called when the step has ended on every rank that still answers.
  void Await(Client& client, Done<Tuple> done) ABSL_LOCKS_EXCLUDED(lock_);

 private:
  friend class LaunchTable;

  enum Progress : uint8_t { kRunning, kEnded, kEndedHolding, kLost };

  struct OnCancel {
    void operator()() const;
    std::weak_ptr<Resource> launch;
  };

  std::shared_ptr<Launch> Self() { return std::static_pointer_cast<Launch>(shared_from_this()); }
  void StartShare(size_t share, const Call& call);
  void Halt(Message::Kind how) ABSL_LOCKS_EXCLUDED(lock_);
  void OnFailure(const absl::Status& error, Blame blame) ABSL_LOCKS_EXCLUDED(lock_);
  void OnAnswer(size_t share, absl::StatusOr<Message> answer) ABSL_LOCKS_EXCLUDED(lock_);
  void GiveUpOnSilentRanks() ABSL_LOCKS_EXCLUDED(lock_);
  void Lose(size_t share, const absl::Status& why, Blame blame) ABSL_LOCKS_EXCLUDED(lock_);
  void End(size_t share, Progress progress, Tuple results = {}) ABSL_LOCKS_EXCLUDED(lock_);
  void Settle() ABSL_LOCKS_EXCLUDED(lock_);
  void OnSettled(std::vector<std::string> lines) ABSL_LOCKS_EXCLUDED(lock_);
  std::vector<size_t> Running() const ABSL_LOCKS_EXCLUDED(lock_);

  void ServeWaiters(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  std::string State() const override { return "running"; }
  bool Discard(Guard& /*guard*/) override { return true; }

  LaunchTable& table_;
  Exchange& exchange_;
  const std::shared_ptr<const SplitPlan> plan_;
  const uint64_t client_;
  const Deadline started_ = Clock::now();
  Id step_ = 0;
  std::optional<std::stop_callback<OnCancel>> on_cancel_;
  std::atomic<bool> concluded_ = false;

  absl::InlinedVector<Progress, 16> progress_ ABSL_GUARDED_BY(lock_);  // By share.
  size_t running_ ABSL_GUARDED_BY(lock_);
  size_t unsettled_ ABSL_GUARDED_BY(lock_) = 1;
  Tuple results_ ABSL_GUARDED_BY(lock_);
  Deadline halted_ ABSL_GUARDED_BY(lock_) = kNever;
  bool aborted_ ABSL_GUARDED_BY(lock_) = false;
  std::optional<Blame> blame_ ABSL_GUARDED_BY(lock_);  // That of the first failure.
  absl::Status error_ ABSL_GUARDED_BY(lock_);
  std::string details_ ABSL_GUARDED_BY(lock_);  // Further lines for the error.
  WaitList awaiting_{*this, "for"};
};

// The steps of which this rank is the origin. Thread-safe.
class LaunchTable {
 public:
  LaunchTable(Exchange& exchange, PartTable& parts) : exchange_(exchange), parts_(parts) {}

  void OnFailed(const Message& failed) ABSL_LOCKS_EXCLUDED(lock_);

  // Ends the stopped steps that wait for a rank which does not acknowledge the stop.
  void Tick() ABSL_LOCKS_EXCLUDED(lock_);

  // When the oldest step began, or kNever.
  Deadline oldest() const ABSL_LOCKS_EXCLUDED(lock_);

  void Sight(Census& census) ABSL_LOCKS_EXCLUDED(lock_);

 private:
  friend class Launch;

  using Steps = std::map<Id, std::shared_ptr<Launch>>;

  Steps Copy(const Steps& steps) const ABSL_LOCKS_EXCLUDED(lock_);

  Exchange& exchange_;
  PartTable& parts_;
  Lock starting_;  // Sends the starts in the order of their steps' ids.
  mutable Lock lock_;
  Steps steps_;   // The lock guards both.
  Steps halted_;  // Those that have been stopped or aborted.
};

}  // namespace millstream::cluster
