// A barrier's elements. Each has a numbered slot, and each component one slab with a row per slot,
// so a key costs no tensor and, once the table has grown to its working size, no allocation.
#pragma once

#include <string>
#include <string_view>

#include <absl/container/flat_hash_set.h>

#include "millstream/resources/barrier.h"

namespace millstream {

// Not thread-safe. A call that throws changes nothing, and none drops a lock or a handle.
class BarrierTable {
 public:
  // Adds one component to several keys, and is rolled back unless committed. Meanwhile the table
  // may not be used otherwise.
  class Insertion {
   public:
    Insertion(BarrierTable& table, size_t component) : table_(table), component_(component) {}
    Insertion(const Insertion&) = delete;
    Insertion& operator=(const Insertion&) = delete;
    ~Insertion();

    // False if the key already has the component.
    bool Add(std::string_view key);

    int64_t new_keys() const { return new_keys_; }
    std::string_view FirstNewKey() const;  // Requires: there is one.

    // Stores a row of `values` for each key. Requires: it is plain or writable().
    void Commit(Tensor& values);

   private:
    BarrierTable& table_;
    const size_t component_;
    int64_t new_keys_ = 0;
  };

  explicit BarrierTable(const BarrierOptions& options);

  static size_t Hash(std::string_view key) { return absl::Hash<std::string_view>()(key); }

  int64_t ready() const { return std::ssize(ready_); }
  int64_t incomplete() const { return std::ssize(incomplete_); }

  // Removes the `count` oldest ready elements, and notes their places in `sequences` unless that is
  // empty. `garbage` may receive a tensor to drop. Requires: there are that many.
  BarrierBatch Take(int64_t count, Tensor& garbage, std::span<uint64_t> sequences = {});
  void PutBack(BarrierBatch& batch, std::span<const uint64_t> sequences);

  // Returns their values, for dropping.
  Tuple RemoveIncomplete();

  // Adds a few keys, ready and incomplete, oldest first.
  void Depict(Snapshot& snapshot) const;

 private:
  using SlotId = uint32_t;

  struct Slot {
    std::string key;  // Keeps its memory when the slot is free.
    size_t hash = 0;
    uint64_t sequence = 0;  // Its place among all the keys that have arrived.
    int64_t index = 0;
    size_t present = 0;  // How many components it has.
  };

  struct Ready {
    uint64_t sequence;
    SlotId slot;
  };

  // Hashes and compares slots by their keys.
  struct Lookup {
    std::string_view key;
    size_t hash;
  };
  struct ByKey {
    using is_transparent = void;
    size_t operator()(SlotId slot) const { return table->slots_[slot].hash; }
    size_t operator()(const Lookup& lookup) const { return lookup.hash; }
    bool operator()(SlotId a, SlotId b) const { return a == b; }
    bool operator()(SlotId slot, const Lookup& lookup) const {
      return table->slots_[slot].key == lookup.key;
    }
    const BarrierTable* table;
  };

  enum Direction : uint8_t { kIntoSlab, kOutOfSlab };

  size_t width() const { return slabs_.size(); }
  uint8_t& Has(SlotId slot, size_t component) { return has_[(slot * width()) + component]; }

  void ReserveSlots(size_t count);
  void FitSlab(size_t component);
  void MarkReady(SlotId slot);
  void ChooseOldest(int64_t count);
  Tuple AllocateValues(int64_t count) const;

  // Moves the rows of `batch` to or from the slots in `chosen_`.
  void MoveRows(size_t component, Tensor& batch, Direction direction);

  // Moves the values of the slots in `chosen_` to `values`, and frees the slots.
  void Vacate(Tuple& values);

  const std::vector<Shape> shapes_;
  Tuple slabs_;
  std::vector<Slot> slots_;
  std::vector<uint8_t> has_;  // By slot and component.
  std::vector<SlotId> free_;
  std::vector<SlotId> chosen_;  // The slots of the call in progress, row by row.
  std::vector<Ready> ready_;    // A heap, oldest first.
  absl::flat_hash_set<SlotId, ByKey, ByKey, BlockAllocator<SlotId>> incomplete_;
  Tensor last_keys_;  // The latest take's. Once its reader is done, the next reuses its strings.
  uint64_t next_sequence_ = 0;
  int64_t next_index_ = INT64_MIN;
};

}  // namespace millstream
