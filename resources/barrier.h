#pragma once

#include "millstream/resources/tuple_store.h"

namespace millstream {

class BarrierTable;

struct BarrierOptions {
  TupleTypes types = {};           // One for each component.
  std::vector<Shape> shapes = {};  // Likewise.
  int64_t capacity = -1;  // Of ready and incomplete elements together. Negative: unbounded.
};

// Elements of a barrier, with a row for each.
struct BarrierBatch {
  Tuple ToTuple() &&;  // The three members in order.

  Tensor indices;  // int64. From -2^63, one more for each insert that brought new keys.
  Tensor keys;
  Tuple values;
};

// What a take from a barrier wants.
struct BarrierTake {
  int64_t count = 1;
  TupleTypes types = {};

  // A closed barrier gives the elements that are ready, even if they are fewer.
  bool allow_small_batch = false;

  // Before such a small batch, waits for the incomplete keys. A take that was already waiting when
  // the barrier closed always does.
  bool wait_for_incomplete = false;
};

// Joins values by string key. An element is incomplete until each of its components has been
// inserted, and then ready; its key is then free for a new element. Elements leave in the order in
// which their keys first arrived. They are kept in host memory, but may come from any device.
class Barrier final : public TupleStore {
 public:
  static constexpr std::string_view kKind = "barrier";

  static absl::StatusOr<std::shared_ptr<Barrier>> Create(BarrierOptions options);
  ~Barrier() override;

  const BarrierOptions& options() const { return options_; }

  // Sets `component` of each of `keys`, a string vector, to that row of `values`: all, or none.
  // Only an insert that brings new keys can wait for room, and it is CANCELLED after a close.
  void InsertMany(int64_t component, Tensor keys, Tensor values, const Wait& wait, Done<void> done);
  absl::Status InsertMany(int64_t component, Tensor keys, Tensor values, const Wait& wait = {});

  // Waits until enough elements are ready. OUT_OF_RANGE when a closed barrier never will have them.
  // While the take is first in line, the barrier admits that many even past its capacity.
  void TakeMany(const BarrierTake& take, const Wait& wait, Done<BarrierBatch> done);
  absl::StatusOr<BarrierBatch> TakeMany(const BarrierTake& take, const Wait& wait = {});

  // Refuses new keys from now on. CANCELLED if the barrier is closed.
  absl::Status Close() ABSL_LOCKS_EXCLUDED(lock_);

  // Refuses all inserts and drops the incomplete elements. CANCELLED the second time.
  absl::Status CloseAndCancel() ABSL_LOCKS_EXCLUDED(lock_);

  absl::StatusOr<int64_t> ready_size() const;
  absl::StatusOr<int64_t> incomplete_size() const;

 private:
  explicit Barrier(BarrierOptions options);

  absl::Status CheckInsert(int64_t component, const Tensor& keys, const Tensor& values) const;
  Outcome<void> TryInsert(int64_t component, const Tensor& keys, Tensor& values, int64_t ticket)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  // How many elements the take can have now.
  Outcome<int64_t> Allowance(const BarrierTake& take) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  Outcome<BarrierBatch> TryTake(const BarrierTake& take, int64_t ticket, Undo* undo,
                                Tensor& garbage) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  void Shut(Guard& guard) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void ServeWaiters(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  std::string State() const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Depict(Snapshot& snapshot) const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool Discard(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  const BarrierOptions options_;
  std::unique_ptr<BarrierTable> table_ ABSL_GUARDED_BY(lock_);  // Null once destroyed.
  bool cancelled_ ABSL_GUARDED_BY(lock_) = false;
  Admissions admissions_{*this, "to insert into"};
  WaitList takes_{*this, "to take from"};  // By ticket. The demand is the count.
};

}  // namespace millstream
