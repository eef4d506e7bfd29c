#pragma once

#include <memory>

#include "millstream/core/tensor.h"
#include "millstream/resources/client.h"
#include "millstream/resources/resource.h"

namespace millstream {

class Mutex;

// Holds a mutex until it is destroyed, on any thread.
class MutexLock {
 public:
  explicit MutexLock(std::shared_ptr<Mutex> mutex) : mutex_(std::move(mutex)) {}
  MutexLock(MutexLock&&) = default;
  MutexLock& operator=(MutexLock&& other) noexcept {
    mutex_.swap(other.mutex_);
    return *this;
  }
  ~MutexLock();

  // The lock as a graph passes it around: a variant scalar, which holds it until its last copy
  // dies.
  Tuple ToTuple() &&;

  // Whether `tensor` came from ToTuple().
  static bool IsIn(const Tensor& tensor);

 private:
  class InVariant;

  std::shared_ptr<Mutex> mutex_;
};

// Mutual exclusion between steps, and host threads. Lockers are served in arrival order. It is not
// re-entrant. Always owned by a shared_ptr.
//
// Destroying a held mutex ends the waits for it, but it goes on excluding others.
class Mutex final : public Resource {
 public:
  static constexpr std::string_view kKind = "mutex";
  static constexpr bool kCreatedOnUse = true;

  Mutex() : Resource(kKind) {}

  void Lock(const Wait& wait, Done<MutexLock> done);
  absl::StatusOr<MutexLock> Lock(const Wait& wait = {});

  // The step that will release the mutex. Nobody, if it is free, or if a host thread or a resource
  // has the lock.
  Client::Id holder() const ABSL_LOCKS_EXCLUDED(lock_);

  void EndWaitsOf(const Client& client, const absl::Status& error) ABSL_LOCKS_EXCLUDED(lock_);

 private:
  friend class MutexLock;

  void Unlock() ABSL_LOCKS_EXCLUDED(lock_);
  void ForgetHolder() ABSL_LOCKS_EXCLUDED(lock_);

  void ServeWaiters(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  std::string State() const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Depict(Snapshot& snapshot) const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool Discard(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  bool held_ ABSL_GUARDED_BY(lock_) = false;
  Client::Id holder_ ABSL_GUARDED_BY(lock_);
  WaitList lockers_{*this, "to lock"};
};

}  // namespace millstream
