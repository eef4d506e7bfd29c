#pragma once

#include <memory>
#include <vector>

#include "millstream/core/hash_map.h"
#include "millstream/executor/cluster/part.h"
#include "millstream/executor/cluster/part_format.h"

namespace millstream::cluster {

// This rank's parts of plans and of steps, and the messages that concern them. Thread-safe.
class PartTable {
 public:
  explicit PartTable(Exchange& exchange) : exchange_(exchange), last_started_(exchange.size()) {}

  // A kInstall for a session of `runtime`.
  Errand Install(int from, Message install, std::shared_ptr<executor::SessionRuntime> runtime)
      ABSL_LOCKS_EXCLUDED(lock_);

  // A kStart, kValue, kStop, kAbort or kSettle.
  Errand Handle(int from, Message message, bool has_time) ABSL_LOCKS_EXCLUDED(lock_);

  void Forget(Id plan) ABSL_LOCKS_EXCLUDED(lock_);
  void ForgetPlansOf(const executor::SessionRuntime& runtime) ABSL_LOCKS_EXCLUDED(lock_);

  // Call it before any rank hears of a step that has a part on its origin.
  void ExpectOwn(Id step, std::shared_ptr<Client> caller) ABSL_LOCKS_EXCLUDED(lock_);

  void AbortAll() ABSL_LOCKS_EXCLUDED(lock_);

  void Sight(Census& census) ABSL_LOCKS_EXCLUDED(lock_);

 private:
  struct Installed {
    std::shared_ptr<executor::SessionRuntime> runtime;
    std::optional<absl::StatusOr<std::shared_ptr<const PartPlan>>> plan;  // The lock guards these.
    std::vector<Task> early_starts;
  };

  Errand Start(std::shared_ptr<Part> part, Message start) ABSL_LOCKS_EXCLUDED(lock_);

  // Null if the part has finished.
  std::shared_ptr<Part> FindOrMake(Id step, bool starts) ABSL_LOCKS_EXCLUDED(lock_);
  std::shared_ptr<Part> Make(Id step, std::shared_ptr<Client> caller)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  std::vector<std::shared_ptr<Part>> Parts() ABSL_LOCKS_EXCLUDED(lock_);

  Exchange& exchange_;
  Lock lock_;
  HashMap<Id, std::shared_ptr<Installed>> plans_ ABSL_GUARDED_BY(lock_);
  HashMap<Id, std::shared_ptr<Part>> parts_ ABSL_GUARDED_BY(lock_);
  std::vector<Id> last_started_ ABSL_GUARDED_BY(lock_);  // By origin, which starts steps in order.
};

}  // namespace millstream::cluster
