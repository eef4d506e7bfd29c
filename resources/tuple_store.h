// What staging areas, queues and barriers share: closing, undoing a take, and taking turns.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "millstream/core/device.h"
#include "millstream/resources/resource.h"

namespace millstream {

// The dtypes that a taker expects, which are checked before anything is removed. Empty: any.
using TupleTypes = absl::InlinedVector<DType, 16>;

// Containers whose memory is recycled.
template <typename T>
using BlockVector = std::vector<T, BlockAllocator<T>>;
template <typename T>
using BlockDeque = std::deque<T, BlockAllocator<T>>;

// Whether a dtype can hold a lock or a handle. Taking such an element is final.
constexpr bool IsOpaque(DType dtype) {
  return dtype == DType::kVariant || dtype == DType::kResource;
}

// A resource that holds tuples of tensors between a put and a take.
class TupleStore : public Resource {
 public:
  bool closed() const { return closed_.load(std::memory_order_acquire); }

 protected:
  // Puts that wait for room for new keys. They get it in arrival order, but a put whose keys
  // someone else has brought meanwhile needs none, and goes ahead.
  struct Admissions {
    explicit Admissions(Resource& owner, std::string_view purpose) : puts(owner, purpose) {}

    // Has the put with `ticket` retried when `key`, or a key with that hash, arrives.
    void Watch(uint64_t key, int64_t ticket);
    void Arrived(uint64_t key);

    WaitList puts;                                    // By ticket.
    std::set<std::pair<uint64_t, int64_t>> watching;  // Key and ticket. Some have left since.
    std::vector<int64_t> woken;
  };

  using Resource::Resource;

  // Makes `values` safe to keep, and moves them to the store's device.
  void MakeOwn(Tuple& values) const;

  // If any of `values` is on an accelerator, takes them and `done`, calls `put` with host copies
  // once those arrive, and returns true.
  using HostPut = absl::AnyInvocable<void(Tuple, const Wait&, Done<void>) &&>;
  template <typename Put>
  bool DownloadFirst(Tuple& values, const Wait& wait, Done<void>& done, Put put) {
    if (std::ranges::none_of(values, &Tensor::device)) return false;
    Download(std::move(values), wait, std::move(done), std::move(put));
    return true;
  }

  // INVALID_ARGUMENT unless `types` suit a store that holds `held`.
  absl::Status CheckDeclaredTypes(const TupleTypes& types, const TupleTypes& held) const;

  // `read()` under the lock, or NOT_FOUND.
  template <typename Read>
  absl::StatusOr<int64_t> Count(Read read) const ABSL_LOCKS_EXCLUDED(lock_) {
    const LockGuard guard(lock_);
    if (destroyed()) return Gone();
    return static_cast<int64_t>(read());
  }

  void MarkClosed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    closed_.store(true, std::memory_order_release);
  }
  absl::Status RefusePut() const { return Cancelled(Title(), " is closed"); }

  // Stores an Undo that calls `put_back()` under the lock, unless ForgetTakes() comes first.
  template <typename PutBack>
  void OfferUndo(Undo& undo, PutBack put_back) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    struct Record : BlockAllocated {
      std::shared_ptr<Resource> keep_alive;
      uint64_t epoch;
      PutBack put_back;
    };
    std::unique_ptr<Record> record(
        new Record{{}, weak_from_this().lock(), epoch_, std::move(put_back)});
    undo = [this, record = std::move(record)] {
      const Guard guard(*this);
      if (destroyed() || record->epoch != epoch_) return false;
      record->put_back();
      return true;
    };
  }
  void ForgetTakes() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) { ++epoch_; }

  // A call that parks with a ticket as its key has a line of its own, so it is tried as soon as it
  // arrives. It can fail or do without the resource at once, and otherwise waits for HasTurn().
  int64_t NewTicket() { return tickets_.fetch_add(1, std::memory_order_relaxed); }
  static bool HasTurn(const WaitList& list, int64_t ticket) { return ticket <= list.first_key(); }

  // Each returns whether any waiter finished.
  bool ServeFirst(Guard& guard, WaitList& list) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    return !list.empty() && Serve(guard, list, list.first_key(), list.first_key());
  }
  bool Admit(Guard& guard, Admissions& admissions) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

 private:
  void Download(Tuple values, Wait wait, Done<void> done, HostPut put);

  std::atomic<bool> closed_ = false;
  std::atomic<int64_t> tickets_ = 0;
  uint64_t epoch_ ABSL_GUARDED_BY(lock_) = 0;
};

}  // namespace millstream
