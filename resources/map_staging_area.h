#pragma once

#include <map>

#include "millstream/resources/staging_area.h"

namespace millstream {

// Positions within a tuple, strictly increasing. Empty: all of them.
using Components = absl::InlinedVector<int64_t, kMaxRank>;

// Which components of a tuple a put supplies. The default is the whole tuple.
struct TuplePart {
  Components indices = {};
  int64_t width = 0;  // How many components the whole has. Unused if `indices` is empty.
};

// Which components a get wants, and as what. The default is all, as they are.
struct Selection {
  Components indices = {};
  TupleTypes types = {};
};

// Tuples by key. A tuple may arrive and leave in parts: it is incomplete, and hidden from gets,
// until its last component arrives, and it takes up room from its first put to its last take.
// Takes are never undone.
class MapStagingArea : public StagingBase {
 public:
  static constexpr std::string_view kKind = "map staging area";

  struct Keyed {
    Tuple ToTuple() &&;  // The key, then the values.

    int64_t key;
    Tuple values;
  };

  explicit MapStagingArea(StagingLimits limits = {}) : StagingBase(kKind, limits) {}

  // Waits for room, unless it adds to an incomplete tuple. INVALID_ARGUMENT if it repeats a
  // component, or would give the key a second complete tuple.
  void Put(int64_t key, Tuple values, const TuplePart& part, const Wait& wait, Done<void> done);
  absl::Status Put(int64_t key, Tuple values, const TuplePart& part = {}, const Wait& wait = {});

  // Removes the selected components. Waits until the key's tuple is complete.
  void Take(int64_t key, const Selection& selection, const Wait& wait, Done<Tuple> done);
  absl::StatusOr<Tuple> Take(int64_t key, const Selection& selection = {}, const Wait& wait = {});

  // The same without removing them.
  void Peek(int64_t key, const Selection& selection, const Wait& wait, Done<Tuple> done);
  absl::StatusOr<Tuple> Peek(int64_t key, const Selection& selection = {}, const Wait& wait = {});

  // Take() from any complete tuple.
  void TakeAny(const Selection& selection, const Wait& wait, Done<Keyed> done);
  absl::StatusOr<Keyed> TakeAny(const Selection& selection = {}, const Wait& wait = {});

  absl::StatusOr<int64_t> size() const;  // Of complete tuples.
  absl::StatusOr<int64_t> incomplete_size() const;

 protected:
  MapStagingArea(std::string_view kind, StagingLimits limits) : StagingBase(kind, limits) {}

 private:
  // A component that is not there is a Tensor without a value.
  using Map =
      std::map<int64_t, Tuple, std::less<>, BlockAllocator<std::pair<const int64_t, Tuple>>>;
  enum Access : uint8_t { kPeek, kTake };

  Outcome<void> TryPut(int64_t key, Tuple& spread, int64_t charge, int64_t ticket)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  absl::Status Merge(Map::iterator entry, Tuple& spread) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Completed(int64_t key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  absl::Status AlreadyComplete(int64_t key) const;

  void Get(int64_t key, const Selection& selection, Access access, const Wait& wait,
           Done<Tuple> done);
  absl::StatusOr<Tuple> Select(Map::iterator entry, const Selection& selection, Access access)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  void ServeWaiters(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void ServeAll(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  std::string State() const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Depict(Snapshot& snapshot) const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool Discard(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  Map complete_ ABSL_GUARDED_BY(lock_);
  Map incomplete_ ABSL_GUARDED_BY(lock_);
  std::vector<int64_t> unannounced_ ABSL_GUARDED_BY(lock_);  // Completed while gets were waiting.
  Admissions admissions_{*this, "to put into"};
  WaitList peeks_{*this, "to peek into", "key"};
  WaitList takes_{*this, "to take from", "key"};
  WaitList any_takes_{*this, "to take from"};  // By ticket.
};

// A MapStagingArea whose TakeAny() is promised to pick the smallest key. It has names of its own.
class OrderedMapStagingArea final : public MapStagingArea {
 public:
  static constexpr std::string_view kKind = "ordered map staging area";

  explicit OrderedMapStagingArea(StagingLimits limits = {}) : MapStagingArea(kKind, limits) {}
};

}  // namespace millstream
