#pragma once

#include <memory>
#include <vector>

#include "millstream/core/device.h"
#include "millstream/resources/datasets/dataset.h"
#include "millstream/resources/resource.h"

namespace millstream {

// Polls one pass over a dataset, and deals its results out to shards: result k goes to shard k
// modulo their number. An error is a result too. Always owned by a shared_ptr.
//
// From the first get on, it fetches for the shard whose turn it is while that shard has room or a
// waiter, so a full shard stalls the others. Fetches belong to the iterator: a get that gives up
// loses nothing. They are timed, and run on the caller's thread unless they are worth another.
class IteratorResource : public Resource {
 public:
  static constexpr int64_t kDefaultBufferSize = 4;

  const ElementSpec& spec() const { return spec_; }

 protected:
  struct Get {
    int64_t shard = 0;
    std::optional<int64_t> incarnation = std::nullopt;  // If given, it must be the current one.
    bool on_host = false;                               // Rather than on the shard's device.
  };

  // `devices` has an entry for each shard; null means the host. Without a `pool` that has threads,
  // nothing is fetched until a get needs it.
  IteratorResource(std::string_view kind, ElementSpec spec,
                   const std::vector<std::shared_ptr<Device>>& devices,
                   std::shared_ptr<TaskRunner> pool);

  // Starts a new pass and returns its incarnation, counting from 1. Discards the buffers, and
  // cancels the fetch in progress and the waiting gets; but with `only_once` it leaves an earlier
  // pass alone. Each shard buffers up to `buffer_size` results, or a default number if negative.
  absl::StatusOr<int64_t> Restart(const Dataset& dataset, int64_t buffer_size,
                                  bool only_once = false) ABSL_LOCKS_EXCLUDED(lock_);

  // Takes the shard's next result. OUT_OF_RANGE at the end.
  void Take(const Get& get, const Wait& wait, Done<Tuple> done) ABSL_LOCKS_EXCLUDED(lock_);

  int64_t incarnation() const ABSL_LOCKS_EXCLUDED(lock_);

 private:
  struct Pass;
  struct Fetched;
  struct Errand;
  class PostedErrand;

  absl::Status Check(const Get& get) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  Outcome<Tuple> TryTake(Guard& guard, const Get& get, Undo* undo)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool PutBack(std::unique_ptr<Fetched> fetched) ABSL_LOCKS_EXCLUDED(lock_);

  void Produce(Errand& errand) ABSL_LOCKS_EXCLUDED(lock_);
  std::shared_ptr<Pass> Claim(Errand& errand) ABSL_LOCKS_EXCLUDED(lock_);
  void Poll(Pass& pass, Errand& errand) ABSL_LOCKS_EXCLUDED(lock_);
  void Post(Guard& guard, const Errand& errand) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Resume(Pass& pass) ABSL_LOCKS_EXCLUDED(lock_);

  void ServeWaiters(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  std::string State() const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Depict(Snapshot& snapshot) const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool Discard(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  const ElementSpec spec_;
  const std::vector<std::shared_ptr<Device>> devices_;
  const std::shared_ptr<TaskRunner> pool_;  // Null if it would have no threads.
  std::shared_ptr<Pass> pass_ ABSL_GUARDED_BY(lock_);
  int64_t incarnation_ ABSL_GUARDED_BY(lock_) = 0;
  bool posted_ ABSL_GUARDED_BY(lock_) = false;           // Whether a PostedErrand has yet to start.
  Timer* steps_timer_ ABSL_GUARDED_BY(lock_) = nullptr;  // Of a waiting get, if it is a step's.
  WaitList gets_{*this, "for an element of", "shard"};
};

}  // namespace millstream
