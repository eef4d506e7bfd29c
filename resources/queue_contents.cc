#include "millstream/resources/queue_contents.h"

#include <numeric>

#include "millstream/resources/snapshot.h"

namespace millstream {
namespace {

using Dims = std::span<const int64_t>;

int64_t Volume(Dims dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
}

bool LeavesLater(const QueueRun& a, const QueueRun& b) {
  return std::pair(*a.tensors[0].data<int64_t>(), a.sequence) >
         std::pair(*b.tensors[0].data<int64_t>(), b.sequence);
}

// Copies `count` consecutive boxes of extents `inner` into the corners of as many of `outer`.
void CopyPadded(const Tensor& from, int64_t from_first, Dims inner, Tensor& to, int64_t to_first,
                Dims outer, int64_t count) {
  const int64_t inner_size = Volume(inner);
  if (inner_size == 0) return;
  if (std::ranges::equal(inner, outer)) {
    return CopyElements(from, from_first, to, to_first, count * inner_size);
  }
  const int64_t outer_size = Volume(outer);
  for (int64_t box = 0; box < count; ++box) {
    CopyPadded(from, from_first + (box * inner_size), inner.subspan(1), to,
               to_first + (box * outer_size), outer.subspan(1), inner[0]);
  }
}

}  // namespace

Tuple QueueRun::Element(int64_t offset) const {
  if (first_row == kNotABatch) return tensors;
  Tuple element;
  for (const Tensor& batch : tensors) {
    Tensor& row = element.emplace_back(batch.dtype(), batch.shape().Row());
    CopyElements(batch, (first_row + offset) * row.size(), row, 0, row.size());
  }
  return element;
}

absl::StatusOr<Tensor> StackComponent(const QueueRuns& runs, int64_t count, size_t component,
                                      DType dtype, const PartialShape& declared) {
  absl::InlinedVector<int64_t, kMaxRank + 1> dims = {count};
  for (const int64_t extent : *declared.dims) dims.push_back(std::max<int64_t>(extent, 0));
  const std::span<int64_t> largest = std::span(dims).subspan(1);
  const bool may_pad = !std::ranges::equal(largest, *declared.dims);
  if (may_pad) {
    for (const QueueRun& run : runs) {
      std::ranges::transform(largest, run.ElementDims(component), largest.begin(),
                             std::ranges::max);
    }
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, Shape::From(dims));
  Tensor batch = may_pad ? Tensor::Zeros(dtype, shape) : Tensor(dtype, shape);
  const int64_t row_size = Volume(largest);
  for (int64_t row = 0; const QueueRun& run : runs) {
    const Dims element = run.ElementDims(component);
    CopyPadded(run.tensors[component], std::max<int64_t>(run.first_row, 0) * Volume(element),
               element, batch, row * row_size, largest, run.count);
    row += run.count;
  }
  return batch;
}

QueueContents::QueueContents(QueueKind kind, uint64_t seed, uint64_t seed2) : kind_(kind) {
  if (kind == QueueKind::kRandomShuffle) random_.emplace(Philox(seed, seed2));
}

void QueueContents::Add(QueueRun&& run) {
  const int64_t count = run.count;
  if (is_fifo()) {
    line_.emplace_back(std::move(run));
  } else {
    pile_.push_back(std::move(run));
    if (kind_ == QueueKind::kPriority) std::push_heap(pile_.begin(), pile_.end(), LeavesLater);
  }
  size_ += count;
}

// A run goes by its end, which stays the same when rows leave its front.
void QueueContents::PutBack(QueueRun&& run) {
  if (!is_fifo()) return Add(std::move(run));
  const int64_t count = run.count;
  const int64_t end = run.sequence + count;
  line_.PutBack(end, std::move(run));
  size_ += count;
}

void QueueContents::Remove(int64_t count, QueueRuns& removed) {
  removed.reserve(removed.size() + std::min<size_t>(count, line_.size() + pile_.size()));
  while (count > 0) {
    if (!is_fifo()) {
      if (random_) {
        std::swap(pile_[random_->Next() % pile_.size()], pile_.back());
      } else {
        std::pop_heap(pile_.begin(), pile_.end(), LeavesLater);
      }
      removed.push_back(std::move(pile_.back()));
      pile_.pop_back();
    } else if (QueueRun& oldest = line_.front(); oldest.count <= count) {
      removed.push_back(std::move(oldest));
      line_.pop_front();
    } else {
      removed.emplace_back(oldest).count = count;
      oldest.first_row += count;
      oldest.sequence += count;
      oldest.count -= count;
    }
    count -= removed.back().count;
    size_ -= removed.back().count;
  }
}

void QueueContents::Depict(Snapshot& snapshot) const {
  for (size_t position = 0; position < line_.size() + pile_.size(); ++position) {
    const QueueRun& run = is_fifo() ? line_[position] : pile_[position];
    for (int64_t i = 0; i < run.count; ++i) {
      if (!snapshot.has_room()) return;
      snapshot.items.push_back(run.first_row == QueueRun::kNotABatch
                                   ? Glimpse::OfFirst(run.tensors)
                                   : Glimpse(run.tensors[0], run.first_row + i));
    }
  }
}

std::pair<Lineup<QueueRun>, BlockDeque<QueueRun>> QueueContents::RemoveAll() {
  size_ = 0;
  return {std::exchange(line_, {}), std::exchange(pile_, {})};
}

}  // namespace millstream
