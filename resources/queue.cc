#include "millstream/resources/queue.h"

#include <absl/cleanup/cleanup.h>

#include "millstream/core/blocking.h"
#include "millstream/resources/snapshot.h"

namespace millstream {
namespace {

absl::Status CheckOptions(const QueueOptions& options) {
  const bool pads = options.kind == QueueKind::kPaddingFifo;
  if (options.types.empty()) return InvalidArgument("a queue needs at least one component type");
  if (options.shapes.size() != options.types.size() && (pads || !options.shapes.empty())) {
    return InvalidArgument("shapes ", options.shapes, " must have an entry for each of the types ",
                           options.types);
  }
  for (const PartialShape& shape : options.shapes) {
    if (pads ? !shape.dims : !shape.Full()) {
      return InvalidArgument(
          "shape ", shape,
          pads ? " must have a known rank" : " must be fully known; or use a padding queue");
    }
  }
  if (options.kind == QueueKind::kPriority &&
      (options.types[0] != DType::kInt64 ||
       (!options.shapes.empty() && !options.shapes[0].Admits({})))) {
    return InvalidArgument("the first component of a priority queue must be an int64 scalar");
  }
  const int64_t reserve = options.min_after_dequeue;
  if (options.kind == QueueKind::kRandomShuffle
          ? reserve < 0 || (options.capacity >= 0 && reserve >= options.capacity)
          : reserve != 0) {
    return InvalidArgument("min_after_dequeue is ", reserve,
                           "; only a shuffle queue has one, from 0", " to below its capacity (",
                           options.capacity, ")");
  }
  return absl::OkStatus();
}

}  // namespace

std::string ToString(const QueueOptions& options) {
  constexpr std::array kKinds = {"FIFO", "padding FIFO", "priority", "shuffle"};
  std::string text =
      Text("a ", kKinds[static_cast<size_t>(options.kind)], " queue of ", options.types,
           " with shapes ", options.shapes, ", capacity ", options.capacity);
  if (options.kind != QueueKind::kRandomShuffle) return text;
  return Text(text, ", min_after_dequeue ", options.min_after_dequeue, ", seeds ", options.seed,
              " and ", options.seed2);
}

// The two attempts also hold the tensors that are to be dropped after the lock is released.
struct Queue::Enqueuing {
  Outcome<void> operator()(Guard& /*guard*/) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return queue.TryEnqueue(*this);
  }
  std::string Progress() const {
    if (rest.first_row == QueueRun::kNotABatch) return "";
    return Text("; ", rest.first_row, " of the ", rest.first_row + rest.count, " elements went in");
  }

  Queue& queue;
  QueueRun rest;
};

struct Queue::Dequeuing {
  Outcome<Tuple> operator()(Guard& /*guard*/) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return queue.TryDequeue(*this);
  }

  Queue& queue;
  int64_t count;
  Batching batching;
  Undo* undo;
  QueueRuns removed;
};

absl::StatusOr<std::shared_ptr<Queue>> Queue::Create(QueueOptions options) {
  MILLSTREAM_RETURN_IF_ERROR(CheckOptions(options));
  return std::shared_ptr<Queue>(new Queue(std::move(options)));
}

Queue::Queue(QueueOptions options)
    : TupleStore(kKind),
      options_(std::move(options)),
      holds_opaque_(std::ranges::any_of(options_.types, IsOpaque)),
      contents_(options_.kind, options_.seed, options_.seed2) {}

void Queue::Enqueue(Tuple element, const Wait& wait, Done<void> done) {
  Put(element, /*is_batch=*/false, wait, std::move(done));
}

absl::Status Queue::Enqueue(Tuple element, const Wait& wait) {
  return Block<void>(
      wait, [&](const Wait& w, auto done) { Enqueue(std::move(element), w, std::move(done)); });
}

void Queue::EnqueueMany(Tuple batch, const Wait& wait, Done<void> done) {
  Put(batch, /*is_batch=*/true, wait, std::move(done));
}

absl::Status Queue::EnqueueMany(Tuple batch, const Wait& wait) {
  return Block<void>(
      wait, [&](const Wait& w, auto done) { EnqueueMany(std::move(batch), w, std::move(done)); });
}

absl::Status Queue::CheckEnqueued(const Tuple& tensors, bool is_batch) const {
  if (!std::ranges::equal(tensors, options_.types, {}, &Tensor::dtype)) {
    return InvalidArgument("got ", tensors, " but ", Title(), " holds ", options_.types);
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (is_batch && (tensors[i].rank() == 0 || tensors[i].dim(0) != tensors[0].dim(0))) {
      return InvalidArgument(
          "the components of a batch must agree in their first dimension, but are ", tensors);
    }
    const Shape element = is_batch ? tensors[i].shape().Row() : tensors[i].shape();
    if (!options_.shapes.empty() && !options_.shapes[i].Admits(element)) {
      return InvalidArgument("component ", i, " has shape ", element, " but ", Title(), " holds ",
                             options_.shapes[i]);
    }
    if (i == 0 && options_.kind == QueueKind::kPriority && element.rank() != 0) {
      return InvalidArgument("a priority must be a scalar but has shape ", element);
    }
  }
  return destroyed() ? Gone() : absl::OkStatus();
}

void Queue::Put(Tuple& tensors, bool is_batch, const Wait& wait, Done<void> done) {
  absl::Status status = CheckEnqueued(tensors, is_batch);
  const int64_t count = status.ok() && is_batch ? tensors[0].dim(0) : 1;
  if (!status.ok() || count == 0) return std::move(done)(std::move(status));
  if (DownloadFirst(tensors, wait, done, [this, is_batch](Tuple on_host, const Wait& w, auto d) {
        Put(on_host, is_batch, w, std::move(d));
      })) {
    return;
  }
  MakeOwn(tensors);
  Submit<void>({enqueues_}, wait, std::move(done),
               Enqueuing{*this, {std::move(tensors), is_batch ? 0 : QueueRun::kNotABatch, count}});
}

Outcome<void> Queue::TryEnqueue(Enqueuing& call) {
  if (closed()) return RefusePut();
  QueueRun& rest = call.rest;
  const int64_t limit =
      options_.capacity < 0 ? INT64_MAX : std::max(options_.capacity, dequeues_.first_demand());
  const int64_t count = std::min(rest.count, limit - contents_.size());
  if (count <= 0) return kKeepWaiting;
  const bool finishes = count == rest.count;

  rest.sequence = enqueued_;
  enqueued_ += count;
  if (rest.first_row == QueueRun::kNotABatch) {
    contents_.Add(std::move(rest));
    return absl::OkStatus();
  }
  if (contents_.is_fifo() && !holds_opaque_) {
    contents_.Add({rest.tensors, rest.first_row, count, rest.sequence});
  } else {  // The rows will leave at different times, and must not keep each other alive.
    BlockVector<QueueRun> rows;
    rows.reserve(count);
    for (int64_t row = 0; row < count; ++row) {
      rows.push_back({.tensors = rest.Element(row), .sequence = rest.sequence + row});
    }
    for (QueueRun& row : rows) contents_.Add(std::move(row));
  }
  rest.first_row += count;
  rest.count -= count;
  return finishes ? Outcome<void>(absl::OkStatus()) : kKeepWaiting;
}

void Queue::Dequeue(const TupleTypes& types, const Wait& wait, Done<Tuple> done) {
  Take(1, kOneElement, types, wait, std::move(done));
}

absl::StatusOr<Tuple> Queue::Dequeue(const TupleTypes& types, const Wait& wait) {
  return Block<Tuple>(wait, [&](const Wait& w, auto done) { Dequeue(types, w, std::move(done)); });
}

void Queue::DequeueMany(int64_t count, const TupleTypes& types, const Wait& wait,
                        Done<Tuple> done) {
  Take(count, kExactly, types, wait, std::move(done));
}

absl::StatusOr<Tuple> Queue::DequeueMany(int64_t count, const TupleTypes& types, const Wait& wait) {
  return Block<Tuple>(
      wait, [&](const Wait& w, auto done) { DequeueMany(count, types, w, std::move(done)); });
}

void Queue::DequeueUpTo(int64_t count, const TupleTypes& types, const Wait& wait,
                        Done<Tuple> done) {
  Take(count, kUpTo, types, wait, std::move(done));
}

absl::StatusOr<Tuple> Queue::DequeueUpTo(int64_t count, const TupleTypes& types, const Wait& wait) {
  return Block<Tuple>(
      wait, [&](const Wait& w, auto done) { DequeueUpTo(count, types, w, std::move(done)); });
}

absl::Status Queue::CheckDequeue(int64_t count, Batching batching, const TupleTypes& types) const {
  if (count < 0) return InvalidArgument("cannot dequeue ", count, " elements");
  if (batching != kOneElement && options_.shapes.empty()) {
    return InvalidArgument("a batched dequeue needs shapes, and ", Title(), " was given none");
  }
  return destroyed() ? Gone() : CheckDeclaredTypes(types, options_.types);
}

void Queue::Take(int64_t count, Batching batching, const TupleTypes& types, const Wait& wait,
                 Done<Tuple> done) {
  if (absl::Status bad = CheckDequeue(count, batching, types); !bad.ok())
    return std::move(done)(bad);
  if (count == 0) return std::move(done)(Stack({}, 0));
  const int64_t reserve = std::min(options_.min_after_dequeue, INT64_MAX - count);
  Submit<Tuple>({.list = dequeues_, .demand = batching == kOneElement ? 0 : count + reserve}, wait,
                std::move(done), Dequeuing{*this, count, batching, wait.undo, {}});
}

Outcome<Tuple> Queue::TryDequeue(Dequeuing& call) {
  const int64_t held = contents_.size();
  if (!closed() && held - options_.min_after_dequeue < call.count) return kKeepWaiting;
  if (held < (call.batching == kUpTo ? 1 : call.count)) {
    return OutOfRange(Title(), " is closed and has ", held, " elements left; ", call.count,
                      " wanted");
  }
  const int64_t count = std::min(call.count, held);
  absl::Cleanup on_failure = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { PutBack(call.removed); };
  contents_.Remove(count, call.removed);
  Outcome<Tuple> result = call.batching == kOneElement ? Outcome<Tuple>(call.removed[0].Element(0))
                                                       : Stack(call.removed, count);
  if (!result->ok()) return result;
  if (call.undo != nullptr && !holds_opaque_) {
    OfferUndo(*call.undo, [this, removed = call.removed]()
                              ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) mutable { PutBack(removed); });
  }
  std::move(on_failure).Cancel();
  return result;
}

absl::StatusOr<Tuple> Queue::Stack(const QueueRuns& runs, int64_t count) const {
  Tuple batch(options_.types.size());
  for (size_t i = 0; i < batch.size(); ++i) {
    MILLSTREAM_ASSIGN_OR_RETURN(
        batch[i], StackComponent(runs, count, i, options_.types[i], options_.shapes[i]));
  }
  return batch;
}

void Queue::PutBack(QueueRuns& runs) {
  for (QueueRun& run : runs) contents_.PutBack(std::move(run));
}

void Queue::Close(const Wait& wait, Done<void> done) {
  Submit<void>({enqueues_}, wait, std::move(done),
               [this](Guard&) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) -> Outcome<void> {
                 if (closed()) return Cancelled(Title(), " is already closed");
                 MarkClosed();
                 return absl::OkStatus();
               });
}

absl::Status Queue::Close(const Wait& wait) {
  return Block<void>(wait, [this](const Wait& w, auto done) { Close(w, std::move(done)); });
}

absl::Status Queue::CloseAndCancel() {
  Guard guard(*this);
  if (destroyed()) return Gone();
  MarkClosed();
  EndWaits(guard, enqueues_, RefusePut());
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Queue::size() const {
  return Count([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) { return contents_.size(); });
}

// An enqueue can add elements without finishing, so only a dequeue shows that more may move.
void Queue::ServeWaiters(Guard& guard) {
  do {
    Serve(guard, enqueues_);
  } while (Serve(guard, dequeues_));
}

std::string Queue::State() const {
  return Text(contents_.size(), options_.capacity >= 0 ? Text(" of ", options_.capacity) : "",
              " elements", closed() ? ", closed" : "");
}

void Queue::Depict(Snapshot& snapshot) const {
  snapshot.size = contents_.size();
  snapshot.capacity = options_.capacity;
  snapshot.closed = closed();
  contents_.Depict(snapshot);
}

bool Queue::Discard(Guard& guard) {
  guard.DropLater(contents_.RemoveAll());
  return true;
}

}  // namespace millstream
