// How a queue keeps its elements in order, and turns them into batches.
#pragma once

#include <optional>

#include "millstream/resources/lineup.h"
#include "millstream/resources/philox.h"
#include "millstream/resources/tuple_store.h"

namespace millstream {

enum class QueueKind : uint8_t {
  kFifo,
  kPaddingFifo,    // Pads each component of a batch to its largest element.
  kPriority,       // Lowest first component first; equals in arrival order.
  kRandomShuffle,  // Any element, uniformly.
};

// One element, or consecutive rows of an enqueued batch, which can then be copied in one go.
struct QueueRun {
  static constexpr int64_t kNotABatch = -1;

  std::span<const int64_t> ElementDims(size_t component) const {
    return tensors[component].shape().dims().subspan(first_row == kNotABatch ? 0 : 1);
  }

  // The element at `offset`. A row is copied, so that it does not keep its whole batch alive.
  Tuple Element(int64_t offset) const;

  Tuple tensors;
  int64_t first_row = kNotABatch;
  int64_t count = 1;
  int64_t sequence = 0;  // Of its first element, among all that the queue has had.
};
using QueueRuns = absl::InlinedVector<QueueRun, 1, BlockAllocator<QueueRun>>;

// One component of the `count` elements of `runs`, stacked and padded. `declared` has a known rank.
absl::StatusOr<Tensor> StackComponent(const QueueRuns& runs, int64_t count, size_t component,
                                      DType dtype, const PartialShape& declared);

// Not thread-safe. It never drops a tensor, other than by being destroyed.
class QueueContents {
 public:
  QueueContents(QueueKind kind, uint64_t seed, uint64_t seed2);

  int64_t size() const { return size_; }
  bool is_fifo() const { return kind_ == QueueKind::kFifo || kind_ == QueueKind::kPaddingFifo; }

  // Requires: is_fifo(), or the run is no batch.
  void Add(QueueRun&& run);
  void PutBack(QueueRun&& run);

  // Appends the next `count` elements to `removed`. Requires: there are that many.
  void Remove(int64_t count, QueueRuns& removed);

  std::pair<Lineup<QueueRun>, BlockDeque<QueueRun>> RemoveAll();

  // Adds the first few elements.
  void Depict(Snapshot& snapshot) const;

 private:
  const QueueKind kind_;
  std::optional<PhiloxReader> random_;
  Lineup<QueueRun> line_;      // If is_fifo().
  BlockDeque<QueueRun> pile_;  // Otherwise. A heap for priorities.
  int64_t size_ = 0;
};

}  // namespace millstream
