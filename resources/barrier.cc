#include "millstream/resources/barrier.h"

#include "millstream/core/blocking.h"
#include "millstream/resources/barrier_table.h"
#include "millstream/resources/snapshot.h"

namespace millstream {

Tuple BarrierBatch::ToTuple() && {
  Tuple tuple;
  tuple.reserve(2 + values.size());
  tuple.push_back(std::move(indices));
  tuple.push_back(std::move(keys));
  for (Tensor& value : values) tuple.push_back(std::move(value));
  return tuple;
}

absl::StatusOr<std::shared_ptr<Barrier>> Barrier::Create(BarrierOptions options) {
  if (options.types.empty() || options.types.size() != options.shapes.size()) {
    return InvalidArgument("a barrier needs at least one component, and a shape for each, but has ",
                           "types ", options.types, " and shapes ", options.shapes);
  }
  for (const Shape& shape : options.shapes) MILLSTREAM_RETURN_IF_ERROR(shape.Batch(1).status());
  return std::shared_ptr<Barrier>(new Barrier(std::move(options)));
}

Barrier::Barrier(BarrierOptions options)
    : TupleStore(kKind),
      options_(std::move(options)),
      table_(std::make_unique<BarrierTable>(options_)) {}

Barrier::~Barrier() = default;

absl::Status Barrier::CheckInsert(int64_t component, const Tensor& keys,
                                  const Tensor& values) const {
  if (component < 0 || component >= std::ssize(options_.types)) {
    return InvalidArgument("component_index is ", component, " but ", Title(), " has ",
                           options_.types.size(), " components");
  }
  if (keys.dtype() != DType::kString || keys.rank() != 1) {
    return InvalidArgument("keys must be a vector of strings but is ", keys);
  }
  if (values.rank() == 0 || values.dim(0) != keys.size()) {
    return InvalidArgument("values is ", values, " but must have a row for each of the ",
                           keys.size(), " keys");
  }
  const DType dtype = options_.types[component];
  const Shape& shape = options_.shapes[component];
  if (values.dtype() != dtype || (keys.size() > 0 && values.shape().Row() != shape)) {
    return InvalidArgument("values is ", values, " but component ", component, " of ", Title(),
                           " has rows of ", dtype, shape);
  }
  if (keys.size() > 0 && values.size() == 0) {
    return InvalidArgument("values is ", values, ", and a barrier cannot hold empty tensors");
  }
  return absl::OkStatus();
}

void Barrier::InsertMany(int64_t component, Tensor keys, Tensor values, const Wait& wait,
                         Done<void> done) {
  absl::Status status = CheckInsert(component, keys, values);
  if (!status.ok()) return std::move(done)(std::move(status));
  Tuple inputs = {std::move(keys), std::move(values)};
  if (DownloadFirst(inputs, wait, done, [this, component](Tuple on_host, const Wait& w, auto d) {
        InsertMany(component, std::move(on_host[0]), std::move(on_host[1]), w, std::move(d));
      })) {
    return;
  }
  // The table copies plain rows, so they need keeping only if the insert can park. It swaps others.
  if (options_.capacity >= 0 || !IsPlain(inputs[1].dtype())) MakeOwn(inputs);
  if (!IsPlain(inputs[1].dtype()) && !inputs[1].writable()) inputs[1] = inputs[1].Clone();
  const int64_t ticket = NewTicket();
  Submit<void>({admissions_.puts, ticket}, wait, std::move(done),
               [this, component, inputs = std::move(inputs), ticket](Guard&)
                   ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) mutable {
                     return TryInsert(component, inputs[0], inputs[1], ticket);
                   });
}

absl::Status Barrier::InsertMany(int64_t component, Tensor keys, Tensor values, const Wait& wait) {
  return Block<void>(wait, [&](const Wait& w, auto done) {
    InsertMany(component, std::move(keys), std::move(values), w, std::move(done));
  });
}

Outcome<void> Barrier::TryInsert(int64_t component, const Tensor& keys, Tensor& values,
                                 int64_t ticket) {
  if (cancelled_) return RefusePut();
  const int64_t held = table_->ready() + table_->incomplete();
  BarrierTable::Insertion insertion(*table_, component);  // Rolls back unless committed.
  for (const std::string& key : keys.values<std::string>()) {
    if (!insertion.Add(key)) {
      return InvalidArgument("key ", Quoted(key), " already has component ", component, " in ",
                             Title());
    }
  }
  if (const int64_t added = insertion.new_keys(); added > 0) {
    if (closed()) {
      return Cancelled(Title(), " is closed, and key ", Quoted(insertion.FirstNewKey()), " is new");
    }
    const int64_t capacity = options_.capacity;
    if (capacity >= 0 && added > capacity) {
      return InvalidArgument(added, " new keys exceed the capacity of ", Title(), ", which is ",
                             capacity, "; insert fewer at a time");
    }
    if (capacity >= 0 && (!HasTurn(admissions_.puts, ticket) ||
                          held + added > std::max(capacity, takes_.first_demand()))) {
      admissions_.Watch(BarrierTable::Hash(insertion.FirstNewKey()), ticket);
      return kKeepWaiting;
    }
    if (!admissions_.puts.empty()) {
      for (const std::string& key : keys.values<std::string>()) {
        admissions_.Arrived(BarrierTable::Hash(key));
      }
    }
  }
  insertion.Commit(values);
  return absl::OkStatus();
}

void Barrier::TakeMany(const BarrierTake& take, const Wait& wait, Done<BarrierBatch> done) {
  const absl::Status status = take.count < 0
                                  ? InvalidArgument("cannot take ", take.count, " elements")
                                  : CheckDeclaredTypes(take.types, options_.types);
  if (!status.ok()) return std::move(done)(status);
  BarrierTake terms = take;
  terms.wait_for_incomplete = take.wait_for_incomplete || !closed();
  const int64_t ticket = NewTicket();
  Submit<BarrierBatch>({takes_, ticket, take.count}, wait, std::move(done),
                       [this, terms = std::move(terms), ticket, undo = wait.undo,
                        garbage = Tensor()](Guard&) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) mutable {
                         return TryTake(terms, ticket, undo, garbage);
                       });
}

absl::StatusOr<BarrierBatch> Barrier::TakeMany(const BarrierTake& take, const Wait& wait) {
  return Block<BarrierBatch>(wait,
                             [&](const Wait& w, auto done) { TakeMany(take, w, std::move(done)); });
}

Outcome<int64_t> Barrier::Allowance(const BarrierTake& take) const {
  const int64_t ready = table_->ready();
  const int64_t incomplete = table_->incomplete();
  int64_t count = take.count;
  if (closed()) {
    const bool waits = !take.allow_small_batch || take.wait_for_incomplete;
    const int64_t reachable = ready + (waits ? incomplete : 0);
    if (take.allow_small_batch) count = std::min(count, reachable);
    if (reachable < std::max<int64_t>(count, 1)) {
      return OutOfRange(Title(), " is closed with ", ready, " ready and ", incomplete,
                        " incomplete elements; ", take.count, " wanted");
    }
  }
  if (ready < count) return kKeepWaiting;
  return count;
}

Outcome<BarrierBatch> Barrier::TryTake(const BarrierTake& take, int64_t ticket, Undo* undo,
                                       Tensor& garbage) {
  const Outcome<int64_t> count = Allowance(take);
  if (count && !count->ok()) return count->status();
  if (!count || (**count > 0 && !HasTurn(takes_, ticket))) return kKeepWaiting;
  if (undo == nullptr || std::ranges::any_of(options_.types, IsOpaque)) {
    return table_->Take(**count, garbage);
  }
  BlockVector<uint64_t> sequences(**count);
  BarrierBatch batch = table_->Take(**count, garbage, sequences);
  OfferUndo(*undo, [this, batch, sequences = std::move(sequences)]()
                       ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) mutable {
                         table_->PutBack(batch, sequences);
                       });
  return batch;
}

absl::Status Barrier::Close() {
  Guard guard(*this);
  if (destroyed()) return Gone();
  if (closed()) return Cancelled(Title(), " is already closed");
  Shut(guard);
  return absl::OkStatus();
}

absl::Status Barrier::CloseAndCancel() {
  Guard guard(*this);
  if (destroyed()) return Gone();
  if (cancelled_) return Cancelled(Title(), " is already closed");
  guard.DropLater(table_->RemoveIncomplete());
  cancelled_ = true;
  Shut(guard);
  return absl::OkStatus();
}

// Ends the waits that have become hopeless, wherever they stand in line.
void Barrier::Shut(Guard& guard) {
  MarkClosed();
  Serve(guard, admissions_.puts);
  Serve(guard, takes_);
}

absl::StatusOr<int64_t> Barrier::ready_size() const {
  return Count([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) { return table_->ready(); });
}

absl::StatusOr<int64_t> Barrier::incomplete_size() const {
  return Count([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) { return table_->incomplete(); });
}

void Barrier::ServeWaiters(Guard& guard) {
  while (ServeFirst(guard, takes_) || Admit(guard, admissions_)) {
  }
}

std::string Barrier::State() const {
  return Text(table_->ready(), " ready, ", table_->incomplete(), " incomplete",
              options_.capacity >= 0 ? Text(", capacity ", options_.capacity) : "",
              closed() ? ", closed" : "");
}

void Barrier::Depict(Snapshot& snapshot) const {
  snapshot.size = table_->ready() + table_->incomplete();
  snapshot.capacity = options_.capacity;
  snapshot.closed = closed();
  table_->Depict(snapshot);
}

bool Barrier::Discard(Guard& guard) {
  guard.DropLater(std::move(table_));
  return true;
}

}  // namespace millstream
