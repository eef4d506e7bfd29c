#pragma once

#include "millstream/resources/queue_contents.h"

namespace millstream {

struct QueueOptions {
  QueueKind kind = QueueKind::kFifo;

  // One for each component. For a priority queue the first is the priority, an int64 scalar.
  TupleTypes types = {};

  // One for each component, or none, which allows any shapes but no batched dequeue. A padding
  // queue needs them, and is the only kind that allows unknown extents.
  std::vector<PartialShape> shapes = {};

  int64_t capacity = -1;  // Negative: unbounded.

  // For a shuffle queue. Until it is closed, dequeues wait rather than leave fewer elements.
  int64_t min_after_dequeue = 0;
  int64_t seed = 0;  // Two zeros ask for an unpredictable order.
  int64_t seed2 = 0;

  bool operator==(const QueueOptions&) const = default;
};

std::string ToString(const QueueOptions& options);

// A queue of tuples of fixed types, in host memory. Enqueues accept tensors from any device.
//
// A batched dequeue removes nothing until it can finish. While it is first in line, the queue grows
// past its capacity if that is what it takes.
class Queue final : public TupleStore {
 public:
  static constexpr std::string_view kKind = "queue";

  // INVALID_ARGUMENT if the options contradict each other.
  static absl::StatusOr<std::shared_ptr<Queue>> Create(QueueOptions options);

  const QueueOptions& options() const { return options_; }

  // Waits for room. CANCELLED once the queue is closed.
  void Enqueue(Tuple element, const Wait& wait, Done<void> done);
  absl::Status Enqueue(Tuple element, const Wait& wait = {});

  // Enqueues the rows of `batch`, piece by piece if they do not all fit. If the wait then fails,
  // the rows that went in stay, and the error says how many.
  void EnqueueMany(Tuple batch, const Wait& wait, Done<void> done);
  absl::Status EnqueueMany(Tuple batch, const Wait& wait = {});

  // Waits for an element. OUT_OF_RANGE once the queue is closed and empty.
  void Dequeue(const TupleTypes& types, const Wait& wait, Done<Tuple> done);
  absl::StatusOr<Tuple> Dequeue(const TupleTypes& types = {}, const Wait& wait = {});

  // Waits for `count` elements and stacks them. OUT_OF_RANGE if a closed queue has fewer.
  void DequeueMany(int64_t count, const TupleTypes& types, const Wait& wait, Done<Tuple> done);
  absl::StatusOr<Tuple> DequeueMany(int64_t count, const TupleTypes& types = {},
                                    const Wait& wait = {});

  // The same, but a closed queue gives what it has left, if anything.
  void DequeueUpTo(int64_t count, const TupleTypes& types, const Wait& wait, Done<Tuple> done);
  absl::StatusOr<Tuple> DequeueUpTo(int64_t count, const TupleTypes& types = {},
                                    const Wait& wait = {});

  // Closes the queue after the enqueues that are already waiting. CANCELLED if it is closed.
  void Close(const Wait& wait, Done<void> done);
  absl::Status Close(const Wait& wait = {});

  // Closes the queue at once, and ends waiting enqueues with CANCELLED. Idempotent.
  absl::Status CloseAndCancel() ABSL_LOCKS_EXCLUDED(lock_);

  absl::StatusOr<int64_t> size() const;

 private:
  enum Batching : uint8_t { kOneElement, kExactly, kUpTo };
  struct Enqueuing;
  struct Dequeuing;

  explicit Queue(QueueOptions options);

  absl::Status CheckEnqueued(const Tuple& tensors, bool is_batch) const;
  void Put(Tuple& tensors, bool is_batch, const Wait& wait, Done<void> done);
  Outcome<void> TryEnqueue(Enqueuing& call) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  absl::Status CheckDequeue(int64_t count, Batching batching, const TupleTypes& types) const;
  void Take(int64_t count, Batching batching, const TupleTypes& types, const Wait& wait,
            Done<Tuple> done);
  Outcome<Tuple> TryDequeue(Dequeuing& call) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  absl::StatusOr<Tuple> Stack(const QueueRuns& runs, int64_t count) const;
  void PutBack(QueueRuns& runs) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  void ServeWaiters(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  std::string State() const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Depict(Snapshot& snapshot) const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool Discard(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  const QueueOptions options_;
  const bool holds_opaque_;
  QueueContents contents_ ABSL_GUARDED_BY(lock_);
  int64_t enqueued_ ABSL_GUARDED_BY(lock_) = 0;
  WaitList enqueues_{*this, "to enqueue to"};    // And plain closes.
  WaitList dequeues_{*this, "to dequeue from"};  // The demand is the size that a batch needs.
};

}  // namespace millstream
