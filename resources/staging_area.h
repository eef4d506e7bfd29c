#pragma once

#include "millstream/resources/lineup.h"
#include "millstream/resources/tuple_store.h"

namespace millstream {

// Zero means no limit.
struct StagingLimits {
  int64_t capacity = 0;      // In tuples.
  int64_t memory_limit = 0;  // In bytes. A string counts 24 plus its length.
};

// What the FIFO area and the map areas share. An area holds tensors on its own device and never
// reads their elements; a put moves its values there from wherever they are.
class StagingBase : public TupleStore {
 public:
  // Drops everything, which admits waiting puts. Earlier takes can no longer be undone.
  absl::Status Clear() ABSL_LOCKS_EXCLUDED(lock_);

  // From now on puts, waiting ones too, are CANCELLED, and a take or peek that would wait is
  // OUT_OF_RANGE. Idempotent.
  absl::Status Close() ABSL_LOCKS_EXCLUDED(lock_);

 protected:
  StagingBase(std::string_view kind, StagingLimits limits) : TupleStore(kind), limits_(limits) {}

  static int64_t ChargeFor(const Tensor& value);

  // Readies the values of a put and returns their charge, unless they can never fit.
  absl::StatusOr<int64_t> Prepare(Tuple& values) const;

  bool HasRoom(size_t held, int64_t charge) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    return (limits_.capacity <= 0 || std::cmp_less(held, limits_.capacity)) &&
           (limits_.memory_limit <= 0 || charged_ + charge <= limits_.memory_limit);
  }

  absl::Status WrongType(int64_t component, const Tensor& value, DType expected) const;

  // "2 of 8 elements, 64 of 100 bytes, closed"
  std::string Usage(size_t held) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  const StagingLimits limits_;
  int64_t charged_ ABSL_GUARDED_BY(lock_) = 0;

 private:
  // Retries every waiter.
  virtual void ServeAll(Guard& guard) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) = 0;
  bool Discard(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) = 0;
};

// A first-in, first-out buffer of tuples, whose types and shapes may vary.
class StagingArea final : public StagingBase {
 public:
  static constexpr std::string_view kKind = "staging area";

  explicit StagingArea(StagingLimits limits = {}) : StagingBase(kKind, limits) {}

  // Appends a tuple. Waits for room; RESOURCE_EXHAUSTED if it exceeds the memory limit alone.
  void Put(Tuple values, const Wait& wait, Done<void> done);
  absl::Status Put(Tuple values, const Wait& wait = {});

  // Removes the oldest tuple. Waits while there is none.
  void Take(const TupleTypes& types, const Wait& wait, Done<Tuple> done);
  absl::StatusOr<Tuple> Take(const TupleTypes& types = {}, const Wait& wait = {});

  // Reads the tuple at `index`, 0 being the oldest. Waits until there is one.
  void Peek(int64_t index, const TupleTypes& types, const Wait& wait, Done<Tuple> done);
  absl::StatusOr<Tuple> Peek(int64_t index, const TupleTypes& types = {}, const Wait& wait = {});

  absl::StatusOr<int64_t> size() const;

 private:
  struct Staged {
    Tuple values;
    int64_t charge;
    uint64_t sequence;
  };

  // Whether the tuple at `index` can be read as `types`.
  Outcome<void> Inspect(size_t index, const TupleTypes& types) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  Outcome<Tuple> TryTake(const TupleTypes& types, Undo* undo) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  void ServeWaiters(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void ServeAll(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  std::string State() const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Depict(Snapshot& snapshot) const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool Discard(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  Lineup<Staged> staged_ ABSL_GUARDED_BY(lock_);
  uint64_t next_sequence_ ABSL_GUARDED_BY(lock_) = 0;
  WaitList puts_{*this, "to put into"};
  WaitList takes_{*this, "to take from"};
  WaitList peeks_{*this, "to peek into", "index"};
};

}  // namespace millstream
