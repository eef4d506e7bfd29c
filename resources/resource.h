// The base of every resource: one lock, and the wait lists on which calls park.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <absl/container/inlined_vector.h>

#include "millstream/core/lock.h"
#include "millstream/resources/wait_list.h"

namespace millstream {

class Device;
class ResourceObserver;
struct Snapshot;
struct WaitReport;

// Where a resource stands in its manager. Resources of different kinds may share one.
struct ResourceName {
  static constexpr std::string_view kDefaultContainer = "localhost";

  std::string name;
  std::string container = std::string(kDefaultContainer);
  Device* device = nullptr;  // Null: the manager's first CPU.
};

// State that outlives steps. Thread-safe.
//
// A method that takes a Done never blocks: if it cannot finish it parks, and its twin without the
// Done blocks instead. A call that fails, is cancelled or is late leaves the resource unchanged.
// Requires: a resource that no shared_ptr owns has no parked call when it dies.
class Resource : public std::enable_shared_from_this<Resource> {
 public:
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource();

  std::string_view kind() const { return kind_; }  // The subclass's kKind, such as "barrier".
  const ResourceName& name() const { return name_; }
  Device* device() const { return device_.get(); }  // Null until a manager holds the resource.

  // 'queue "input"', and the same with its state: 'queue "input" (2 of 8 elements)'.
  std::string Title() const;
  std::string Describe() const ABSL_LOCKS_EXCLUDED(lock_);

  // Adds the parked calls to `report`, until it has `most` entries.
  void ReportWaits(WaitReport& report, size_t most) const ABSL_LOCKS_EXCLUDED(lock_);

  // Ends every wait with CANCELLED and drops the contents. Later calls are NOT_FOUND.
  void Destroy() ABSL_LOCKS_EXCLUDED(lock_);
  bool destroyed() const { return destroyed_.load(std::memory_order_acquire); }

 protected:
  // Holds the lock. On leaving it serves the waiters, unlocks, and only then calls their Dones and
  // whatever was deferred, so that no code of anyone else's runs under the lock.
  class ABSL_SCOPED_LOCKABLE Guard {
   public:
    explicit Guard(Resource& resource)
        ABSL_EXCLUSIVE_LOCK_FUNCTION(resource.lock_) ABSL_NO_THREAD_SAFETY_ANALYSIS
        : resource_(resource) {
      resource_.lock_.lock();
    }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() ABSL_UNLOCK_FUNCTION();

    void Defer(Task task) { deferred_.push_back(std::move(task)); }

    // Dropping a tensor can release a mutex or destroy a resource, so it never happens under a
    // lock.
    template <typename T>
    void DropLater(T garbage) {
      Defer([garbage = std::move(garbage)] {});
    }

   private:
    Resource& resource_;
    absl::InlinedVector<Task, 4> deferred_;
  };

  explicit Resource(std::string_view kind) : kind_(kind) {}

  // Calls `attempt(guard)` under the lock, now if nobody is ahead in the same line and otherwise in
  // its turn, and again after each change until it returns a result, which goes to `done`.
  // An attempt that works piece by piece may have a `std::string Progress() const` for errors.
  template <typename T, typename Attempt>
  void Submit(WaitList::Place place, const Wait& wait, Done<T> done, Attempt attempt)
      ABSL_LOCKS_EXCLUDED(lock_) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    Waiter* waiter = nullptr;
    Outcome<T> outcome = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS -> Outcome<T> {
      Guard guard(*this);
      if (destroyed()) return Gone();
      Outcome<T> first_try = place.list.empty(place.key) ? attempt(guard) : kKeepWaiting;
      if (!first_try) {
        waiter = new ParkedCall<T, Attempt>(std::move(attempt), std::move(done));
        Park(*waiter, place, wait);
      }
      return first_try;
    }();
    if (outcome) return std::move(done)(*std::move(outcome));  // NOLINT(bugprone-use-after-move)
    Arm(*waiter, wait);
  }

  // Retries the first waiter of each line whose key is in [first_key, last_key], and the next
  // whenever one finishes. Returns whether any did.
  bool Serve(Guard& guard, WaitList& list, int64_t first_key = INT64_MIN,
             int64_t last_key = INT64_MAX) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  // Ends the list's waits with `error`: those of `client`, or all if it is null.
  void EndWaits(Guard& guard, WaitList& list, const absl::Status& error,
                const Client* client = nullptr) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  // Shows the present state to a trace, if one is being recorded. A Guard does this by itself.
  void Publish() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    if (observer_ != nullptr) [[unlikely]] {
      SendSnapshot();
    }
  }

  // NOT_FOUND, for a call on a destroyed resource.
  absl::Status Gone() const;

  // On a cache line of its own, so that using a handle reads nothing that other threads write.
  alignas(kCacheLine) mutable Lock lock_;

 private:
  friend class ResourceManager;
  friend class WaitList;
  friend class Waiter;

  template <typename T, typename Attempt>
  class ParkedCall;

  // Calls Serve() on whichever lists may now move, until none does. Runs whenever a Guard ends
  // while anything is parked.
  virtual void ServeWaiters(Guard& /*guard*/) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {}

  // A few words for messages: "2 of 8 elements, closed".
  virtual std::string State() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) = 0;

  // What a trace should show. Not called once the resource is destroyed.
  virtual void Depict(Snapshot& /*snapshot*/) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {}

  // Gives the contents to Guard::DropLater(). Returns false to outlive the Destroy() for now.
  virtual bool Discard(Guard& guard) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) = 0;

  void Park(Waiter& waiter, WaitList::Place place, const Wait& wait)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  static void Arm(Waiter& waiter, const Wait& wait);
  void Interrupt(Waiter& waiter, absl::StatusCode code) ABSL_LOCKS_EXCLUDED(lock_);
  bool Retry(Guard& guard, Waiter& waiter) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Unpark(Guard& guard, Waiter& waiter) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  std::string Reason(const Waiter& waiter) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  void SetObserver(std::shared_ptr<ResourceObserver> observer) ABSL_LOCKS_EXCLUDED(lock_);
  void SendSnapshot() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  size_t parked_ ABSL_GUARDED_BY(lock_) = 0;
  uint64_t arrivals_ ABSL_GUARDED_BY(lock_) = 0;
  alignas(kCacheLine) const std::string_view kind_;
  std::shared_ptr<Device> device_;
  std::atomic<bool> destroyed_ = false;
  uint32_t observed_as_ ABSL_GUARDED_BY(lock_) = 0;
  std::shared_ptr<ResourceObserver> observer_ ABSL_GUARDED_BY(lock_);
  ResourceName name_;
  absl::InlinedVector<WaitList*, 3> lists_;
};

// A parked call, without its types.
class Waiter : public BlockAllocated {
 public:
  virtual ~Waiter();

 private:
  friend class Resource;
  friend class WaitList;

  struct OnCancel {
    void operator()() const;
    Waiter* waiter;
  };

  virtual bool Attempt(Resource::Guard& guard) = 0;
  virtual void Fail(absl::Status error) = 0;
  virtual std::string Progress() const = 0;
  virtual void Deliver() = 0;

  // Called once when the wait has ended and once when Arm() has. The later call delivers.
  void Release();

  Resource* resource_ = nullptr;
  std::shared_ptr<Resource> keep_alive_;
  WaitList* list_ = nullptr;  // Null once the wait has ended.
  WaitList::Ticket ticket_{};
  int64_t demand_ = 0;
  Client* client_ = nullptr;
  std::string_view who_;
  std::optional<std::stop_callback<OnCancel>> on_cancel_;
  Timer* timer_ = nullptr;
  Timer::Id alarm_;
  std::atomic<int> holds_ = 2;
};

template <typename T, typename AttemptFunction>
class Resource::ParkedCall final : public Waiter {
 public:
  ParkedCall(AttemptFunction&& attempt, Done<T>&& done)
      : attempt_(std::move(attempt)), done_(std::move(done)) {}

 private:
  bool Attempt(Guard& guard) override ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return (outcome_ = (*attempt_)(guard)).has_value();
  }
  void Fail(absl::Status error) override { outcome_.emplace(std::move(error)); }
  std::string Progress() const override {
    if constexpr (requires { attempt_->Progress(); }) return attempt_->Progress();
    return "";
  }
  void Deliver() override {
    attempt_.reset();  // What a failed put carried is gone before its caller hears of it.
    std::move(done_)(*std::move(outcome_));
  }

  std::optional<AttemptFunction> attempt_;
  Done<T> done_;
  Outcome<T> outcome_;
};

}  // namespace millstream
