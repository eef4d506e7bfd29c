#include "millstream/resources/map_staging_area.h"

#include "millstream/core/blocking.h"
#include "millstream/resources/snapshot.h"

namespace millstream {
namespace {

absl::Status CheckIndices(const Components& indices) {
  if (std::ranges::adjacent_find(indices, std::greater_equal()) == indices.end() &&
      (indices.empty() || indices[0] >= 0)) {
    return absl::OkStatus();
  }
  return InvalidArgument("indices ", indices, " must be strictly increasing, from 0 up");
}

absl::Status CheckSelection(const Selection& selection) {
  const auto& [indices, types] = selection;
  MILLSTREAM_RETURN_IF_ERROR(CheckIndices(indices));
  if (indices.empty() || types.empty() || indices.size() == types.size()) return absl::OkStatus();
  return {types.size() > indices.size() ? absl::StatusCode::kInternal
                                        : absl::StatusCode::kInvalidArgument,
          Text("indices ", indices, " and dtypes ", types, " differ in length")};
}

// Moves each of `values` to its place in a tuple of the whole width.
absl::Status Spread(Tuple& values, const TuplePart& part) {
  const auto& [indices, width] = part;
  if (indices.empty()) return absl::OkStatus();
  MILLSTREAM_RETURN_IF_ERROR(CheckIndices(indices));
  if (indices.size() != values.size()) {
    return InvalidArgument("indices ", indices, " and values ", values, " differ in length");
  }
  if (indices.back() >= width) {
    return InvalidArgument("index ", indices.back(), " is outside a tuple of ", width);
  }
  values.resize(width);
  for (size_t i = indices.size(); i-- > 0;) values[indices[i]] = std::move(values[i]);
  return absl::OkStatus();
}

int64_t CountPresent(const Tuple& tuple) {
  return std::ranges::count_if(tuple, &Tensor::has_value);
}

}  // namespace

Tuple MapStagingArea::Keyed::ToTuple() && {
  values.insert(values.begin(), Tensor::Scalar(key));
  return std::move(values);
}

void MapStagingArea::Put(int64_t key, Tuple values, const TuplePart& part, const Wait& wait,
                         Done<void> done) {
  const absl::StatusOr<int64_t> charge = Prepare(values);
  absl::Status status = charge.ok() ? Spread(values, part) : charge.status();
  if (!status.ok()) return std::move(done)(std::move(status));
  const int64_t ticket = NewTicket();
  Submit<void>({admissions_.puts, ticket}, wait, std::move(done),
               [this, key, values = std::move(values), charge = *charge, ticket](Guard&)
                   ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) mutable {
                     return TryPut(key, values, charge, ticket);
                   });
}

absl::Status MapStagingArea::Put(int64_t key, Tuple values, const TuplePart& part,
                                 const Wait& wait) {
  return Block<void>(wait, [&](const Wait& w, auto done) {
    Put(key, std::move(values), part, w, std::move(done));
  });
}

Outcome<void> MapStagingArea::TryPut(int64_t key, Tuple& spread, int64_t charge, int64_t ticket) {
  if (closed()) return RefusePut();
  const bool whole = CountPresent(spread) == std::ssize(spread);
  if (whole && complete_.contains(key)) return AlreadyComplete(key);
  if (const auto begun = whole ? incomplete_.end() : incomplete_.find(key);
      begun != incomplete_.end()) {
    MILLSTREAM_RETURN_IF_ERROR(Merge(begun, spread));
  } else if (!HasTurn(admissions_.puts, ticket) ||
             !HasRoom(complete_.size() + incomplete_.size(), charge)) {
    if (!whole) admissions_.Watch(key, ticket);
    return kKeepWaiting;
  } else if (whole) {
    Completed(key);
    complete_.emplace(key, std::move(spread));
  } else {
    admissions_.Arrived(key);
    incomplete_.emplace(key, std::move(spread));
  }
  charged_ += charge;
  return absl::OkStatus();
}

absl::Status MapStagingArea::Merge(Map::iterator entry, Tuple& spread) {
  auto& [key, tuple] = *entry;
  if (tuple.size() != spread.size()) {
    return InvalidArgument("key ", key, " was begun with ", tuple.size(), " components, not ",
                           spread.size());
  }
  for (size_t i = 0; i < tuple.size(); ++i) {
    if (tuple[i].has_value() && spread[i].has_value()) {
      return InvalidArgument("key ", key, " in ", Title(), " already has component ", i);
    }
  }
  const bool completes = CountPresent(tuple) + CountPresent(spread) == std::ssize(tuple);
  if (completes && complete_.contains(key)) return AlreadyComplete(key);
  if (completes) Completed(key);
  for (size_t i = 0; i < tuple.size(); ++i) {
    if (spread[i].has_value()) tuple[i] = std::move(spread[i]);
  }
  if (completes) complete_.insert(incomplete_.extract(entry));
  return absl::OkStatus();
}

void MapStagingArea::Completed(int64_t key) {
  if (!peeks_.empty(key) || !takes_.empty(key) || !any_takes_.empty()) unannounced_.push_back(key);
}

absl::Status MapStagingArea::AlreadyComplete(int64_t key) const {
  return InvalidArgument("key ", key, " is already in ", Title(),
                         "; take it before putting it again");
}

void MapStagingArea::Take(int64_t key, const Selection& selection, const Wait& wait,
                          Done<Tuple> done) {
  Get(key, selection, kTake, wait, std::move(done));
}

absl::StatusOr<Tuple> MapStagingArea::Take(int64_t key, const Selection& selection,
                                           const Wait& wait) {
  return Block<Tuple>(wait,
                      [&](const Wait& w, auto done) { Take(key, selection, w, std::move(done)); });
}

void MapStagingArea::Peek(int64_t key, const Selection& selection, const Wait& wait,
                          Done<Tuple> done) {
  Get(key, selection, kPeek, wait, std::move(done));
}

absl::StatusOr<Tuple> MapStagingArea::Peek(int64_t key, const Selection& selection,
                                           const Wait& wait) {
  return Block<Tuple>(wait,
                      [&](const Wait& w, auto done) { Peek(key, selection, w, std::move(done)); });
}

void MapStagingArea::Get(int64_t key, const Selection& selection, Access access, const Wait& wait,
                         Done<Tuple> done) {
  if (absl::Status bad = CheckSelection(selection); !bad.ok()) return std::move(done)(bad);
  Submit<Tuple>({access == kTake ? takes_ : peeks_, key}, wait, std::move(done),
                [this, key, selection, access, ticket = NewTicket()](Guard&)
                    ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) -> Outcome<Tuple> {
                      const auto entry = complete_.find(key);
                      if (entry == complete_.end()) {
                        if (!closed()) return kKeepWaiting;
                        return OutOfRange(Title(), " is closed and has no complete key ", key);
                      }
                      if (access == kTake && !HasTurn(any_takes_, ticket)) return kKeepWaiting;
                      return Select(entry, selection, access);
                    });
}

void MapStagingArea::TakeAny(const Selection& selection, const Wait& wait, Done<Keyed> done) {
  if (absl::Status bad = CheckSelection(selection); !bad.ok()) return std::move(done)(bad);
  Submit<Keyed>({any_takes_, NewTicket()}, wait, std::move(done),
                [this, selection](Guard&) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) -> Outcome<Keyed> {
                  if (complete_.empty()) {
                    if (!closed()) return kKeepWaiting;
                    return OutOfRange(Title(), " is closed and has no complete key left");
                  }
                  const int64_t key = complete_.begin()->first;
                  MILLSTREAM_ASSIGN_OR_RETURN(Tuple values,
                                              Select(complete_.begin(), selection, kTake));
                  return Keyed{key, std::move(values)};
                });
}

absl::StatusOr<MapStagingArea::Keyed> MapStagingArea::TakeAny(const Selection& selection,
                                                              const Wait& wait) {
  return Block<Keyed>(wait,
                      [&](const Wait& w, auto done) { TakeAny(selection, w, std::move(done)); });
}

absl::StatusOr<Tuple> MapStagingArea::Select(Map::iterator entry, const Selection& selection,
                                             Access access) {
  auto& [key, tuple] = *entry;
  const size_t count = selection.indices.empty() ? tuple.size() : selection.indices.size();
  const auto position = [&](size_t i) -> size_t {
    return selection.indices.empty() ? i : selection.indices[i];
  };
  const TupleTypes& types = selection.types;
  if (!types.empty() && types.size() != count) {
    return InvalidArgument("expected ", types, " but key ", key, " has ", count, " components");
  }
  Tuple values;
  values.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t at = position(i);
    if (at >= tuple.size()) {
      return InvalidArgument("index ", at, " is outside the tuple of ", tuple.size(), " at key ",
                             key);
    }
    if (!tuple[at].has_value()) {
      return InvalidArgument("component ", at, " of key ", key, " has already been taken");
    }
    if (!types.empty() && tuple[at].dtype() != types[i]) return WrongType(at, tuple[at], types[i]);
  }
  for (size_t i = 0; i < count; ++i) {
    Tensor& value = tuple[position(i)];
    if (access == kTake) charged_ -= ChargeFor(value);
    values.push_back(access == kTake ? std::move(value) : Tensor(value));
  }
  if (CountPresent(tuple) == 0) complete_.erase(entry);
  return values;
}

absl::StatusOr<int64_t> MapStagingArea::size() const {
  return Count([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) { return complete_.size(); });
}

absl::StatusOr<int64_t> MapStagingArea::incomplete_size() const {
  return Count([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) { return incomplete_.size(); });
}

// A take by key gives way to a take of any key that came before it, so those two lists alternate.
void MapStagingArea::ServeWaiters(Guard& guard) {
  do {
    for (const int64_t key : unannounced_) Serve(guard, peeks_, key, key);
    do {
      for (const int64_t key : unannounced_) Serve(guard, takes_, key, key);
    } while (!complete_.empty() && ServeFirst(guard, any_takes_));
    unannounced_.clear();
  } while (Admit(guard, admissions_));
}

void MapStagingArea::ServeAll(Guard& guard) {
  for (WaitList* list : {&admissions_.puts, &peeks_, &takes_, &any_takes_}) Serve(guard, *list);
}

std::string MapStagingArea::State() const {
  return Text(Usage(complete_.size() + incomplete_.size()), ", ", incomplete_.size(),
              " incomplete");
}

void MapStagingArea::Depict(Snapshot& snapshot) const {
  snapshot.size = std::ssize(complete_) + std::ssize(incomplete_);
  snapshot.capacity = limits_.capacity;
  snapshot.closed = closed();
  for (const Map* map : {&complete_, &incomplete_}) {
    for (const auto& [key, values] : *map) {
      if (!snapshot.has_room()) return;
      snapshot.items.emplace_back(key).missing =
          map == &complete_ ? 0 : std::ranges::count(values, false, &Tensor::has_value);
    }
  }
}

bool MapStagingArea::Discard(Guard& guard) {
  guard.DropLater(std::exchange(complete_, {}));
  guard.DropLater(std::exchange(incomplete_, {}));
  return true;
}

}  // namespace millstream
