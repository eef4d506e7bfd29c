#include "millstream/resources/staging_area.h"

#include "millstream/core/blocking.h"
#include "millstream/resources/snapshot.h"

namespace millstream {

absl::Status StagingBase::Clear() {
  Guard guard(*this);
  if (destroyed()) return Gone();
  Discard(guard);
  charged_ = 0;
  ForgetTakes();
  return absl::OkStatus();
}

absl::Status StagingBase::Close() {
  Guard guard(*this);
  if (destroyed()) return Gone();
  MarkClosed();
  ServeAll(guard);
  return absl::OkStatus();
}

int64_t StagingBase::ChargeFor(const Tensor& value) {
  constexpr size_t kStringOverhead = 24;  // As in TensorFlow, so that a limit admits the same.
  if (value.dtype() != DType::kString) return value.bytes();
  size_t bytes = 0;
  for (const std::string& text : value.values<std::string>())
    bytes += kStringOverhead + text.size();
  return bytes;
}

absl::StatusOr<int64_t> StagingBase::Prepare(Tuple& values) const {
  if (values.empty() || !std::ranges::all_of(values, &Tensor::has_value)) {
    return InvalidArgument("a put needs at least one tensor, each with a value, but got ", values);
  }
  int64_t charge = 0;
  for (const Tensor& value : values) charge += ChargeFor(value);
  if (limits_.memory_limit > 0 && charge > limits_.memory_limit) {
    return ResourceExhausted(values, " takes ", charge, " bytes, but the memory_limit of ", Title(),
                             " is ", limits_.memory_limit);
  }
  MakeOwn(values);
  return charge;
}

absl::Status StagingBase::WrongType(int64_t component, const Tensor& value, DType expected) const {
  return Internal("expected ", expected, " but component ", component, " in ", Title(), " is ",
                  value, "; the element is still there");
}

std::string StagingBase::Usage(size_t held) const {
  return Text(
      held, limits_.capacity > 0 ? Text(" of ", limits_.capacity) : "", " elements",
      limits_.memory_limit > 0 ? Text(", ", charged_, " of ", limits_.memory_limit, " bytes") : "",
      closed() ? ", closed" : "");
}

void StagingArea::Put(Tuple values, const Wait& wait, Done<void> done) {
  absl::StatusOr<int64_t> charge = Prepare(values);
  if (!charge.ok()) return std::move(done)(std::move(charge).status());
  Submit<void>({puts_}, wait, std::move(done),
               [this, values = std::move(values), charge = *charge](Guard&)
                   ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) mutable -> Outcome<void> {
                     if (closed()) return RefusePut();
                     if (!HasRoom(staged_.size(), charge)) return kKeepWaiting;
                     staged_.emplace_back(std::move(values), charge, next_sequence_++);
                     charged_ += charge;
                     return absl::OkStatus();
                   });
}

absl::Status StagingArea::Put(Tuple values, const Wait& wait) {
  return Block<void>(wait,
                     [&](const Wait& w, auto done) { Put(std::move(values), w, std::move(done)); });
}

void StagingArea::Take(const TupleTypes& types, const Wait& wait, Done<Tuple> done) {
  Submit<Tuple>({takes_}, wait, std::move(done),
                [this, types, undo = wait.undo](Guard&)
                    ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) { return TryTake(types, undo); });
}

absl::StatusOr<Tuple> StagingArea::Take(const TupleTypes& types, const Wait& wait) {
  return Block<Tuple>(wait, [&](const Wait& w, auto done) { Take(types, w, std::move(done)); });
}

void StagingArea::Peek(int64_t index, const TupleTypes& types, const Wait& wait, Done<Tuple> done) {
  if (index < 0) return std::move(done)(InvalidArgument("index ", index, " is negative"));
  if (limits_.capacity > 0 && index >= limits_.capacity) {
    return std::move(done)(InvalidArgument("index ", index,
                                           " would never be filled: the capacity of ", Title(),
                                           " is ", limits_.capacity));
  }
  Submit<Tuple>({peeks_, index}, wait, std::move(done),
                [this, index, types](Guard&)
                    ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) -> Outcome<Tuple> {
                      Outcome<void> readable = Inspect(index, types);
                      if (!readable || !readable->ok()) return readable;
                      return staged_[index].values;
                    });
}

absl::StatusOr<Tuple> StagingArea::Peek(int64_t index, const TupleTypes& types, const Wait& wait) {
  return Block<Tuple>(wait,
                      [&](const Wait& w, auto done) { Peek(index, types, w, std::move(done)); });
}

absl::StatusOr<int64_t> StagingArea::size() const {
  return Count([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) { return staged_.size(); });
}

Outcome<void> StagingArea::Inspect(size_t index, const TupleTypes& types) const {
  if (index >= staged_.size()) {
    if (!closed()) return kKeepWaiting;
    return OutOfRange(Title(), " is closed and has ", staged_.size(), " elements left");
  }
  const Tuple& values = staged_[index].values;
  if (!types.empty() && types.size() != values.size()) {
    return InvalidArgument("expected ", types, " but the element in ", Title(), " is ", values);
  }
  for (size_t i = 0; i < types.size(); ++i) {
    if (values[i].dtype() != types[i]) return WrongType(i, values[i], types[i]);
  }
  return absl::OkStatus();
}

Outcome<Tuple> StagingArea::TryTake(const TupleTypes& types, Undo* undo) {
  Outcome<void> readable = Inspect(0, types);
  if (!readable || !readable->ok()) return readable;
  Staged& oldest = staged_.front();
  if (undo != nullptr && std::ranges::none_of(oldest.values, IsOpaque, &Tensor::dtype)) {
    OfferUndo(*undo, [this, taken = oldest]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
      staged_.PutBack(taken.sequence, taken);
      charged_ += taken.charge;
    });
  }
  Outcome<Tuple> values(std::move(oldest.values));
  charged_ -= oldest.charge;
  staged_.pop_front();
  return values;
}

// Peeks come first, so that they see an element that a waiting take is about to remove.
void StagingArea::ServeWaiters(Guard& guard) {
  do {
    if (staged_.empty()) continue;
    Serve(guard, peeks_, 0, std::ssize(staged_) - 1);
    Serve(guard, takes_);
  } while (Serve(guard, puts_));
}

void StagingArea::ServeAll(Guard& guard) {
  for (WaitList* list : {&puts_, &peeks_, &takes_}) Serve(guard, *list);
}

std::string StagingArea::State() const { return Usage(staged_.size()); }

void StagingArea::Depict(Snapshot& snapshot) const {
  snapshot.size = std::ssize(staged_);
  snapshot.capacity = limits_.capacity;
  snapshot.closed = closed();
  for (size_t i = 0; i < staged_.size() && snapshot.has_room(); ++i) {
    snapshot.items.push_back(Glimpse::OfFirst(staged_[i].values));
  }
}

bool StagingArea::Discard(Guard& guard) {
  guard.DropLater(std::exchange(staged_, {}));
  return true;
}

}  // namespace millstream
