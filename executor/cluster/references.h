#pragma once

#include <functional>
#include <memory>

#include "millstream/core/hash_map.h"
#include "millstream/core/lock.h"
#include "millstream/executor/cluster/message.h"

namespace millstream::cluster {

// A handle or a variant points into the memory of the rank that made it, its home, and so crosses
// by reference. The sender lends the payload and keeps it alive until the last copy of the
// reference has died. A reference that comes home is the payload again. Thread-safe.
class References {
 public:
  struct Reference {
    static auto Fields(auto& self) {
      return std::tie(self.loan, self.home, self.loan_at_home, self.description);
    }

    uint64_t loan = 0;  // The sender's. Zero for a null payload.
    int home = 0;
    uint64_t loan_at_home = 0;
    std::string description;
  };

  // `give_back` has the lender call Release(). Any thread may call it, even after this has died.
  References(int rank, std::function<void(int lender, uint64_t loan)> give_back)
      : rank_(rank), give_back_(std::move(give_back)) {}

  Reference Lend(const std::shared_ptr<const Payload>& payload) ABSL_LOCKS_EXCLUDED(lock_);
  std::shared_ptr<const Payload> Borrow(int lender, Reference reference) ABSL_LOCKS_EXCLUDED(lock_);
  void Release(uint64_t loan) ABSL_LOCKS_EXCLUDED(lock_);

 private:
  const int rank_;
  const std::function<void(int, uint64_t)> give_back_;
  Lock lock_;
  HashMap<uint64_t, std::shared_ptr<const Payload>> loans_ ABSL_GUARDED_BY(lock_);
  uint64_t last_loan_ ABSL_GUARDED_BY(lock_) = 0;
};

}  // namespace millstream::cluster
