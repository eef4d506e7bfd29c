#pragma once

#include <vector>

#include "millstream/executor/cluster/census.h"
#include "millstream/executor/cluster/exchange.h"

namespace millstream::cluster {

// Takes a census of all ranks now and then while a step lasts long, and fails a step to break each
// deadlock that two in a row show. Short steps cost it nothing. Thread-safe.
class CensusTaker {
 public:
  explicit CensusTaker(Exchange& exchange) : exchange_(exchange) {}

  // `oldest` is when the oldest step in flight began, or kNever.
  void Tick(Deadline oldest) ABSL_LOCKS_EXCLUDED(lock_);

  // Whether it is proven that no step can move, and this rank has sent nothing to change that.
  bool stuck() const ABSL_LOCKS_EXCLUDED(lock_);

 private:
  void OnAnswer(int rank, const absl::StatusOr<Message>& answer) ABSL_LOCKS_EXCLUDED(lock_);

  Exchange& exchange_;
  mutable Lock lock_;
  Deadline last_taken_ ABSL_GUARDED_BY(lock_);
  std::vector<Census> answers_ ABSL_GUARDED_BY(lock_);
  int unanswered_ ABSL_GUARDED_BY(lock_) = 0;
  uint64_t sent_before_ ABSL_GUARDED_BY(lock_) = 0;  // Exchange::work_sent() as the census began.
  Findings last_ ABSL_GUARDED_BY(lock_);
  bool needs_proof_ ABSL_GUARDED_BY(lock_) = false;
  std::optional<uint64_t> stuck_at_ ABSL_GUARDED_BY(lock_);
};

}  // namespace millstream::cluster
