#include "millstream/resources/barrier_table.h"

#include <ranges>

#include "millstream/resources/snapshot.h"

namespace millstream {
namespace {

constexpr auto kYounger = [](const auto& a, const auto& b) { return a.sequence > b.sequence; };

// Copies plain elements and swaps others, which neither allocates nor destroys anything.
void MoveElements(Tensor& from, int64_t from_first, Tensor& to, int64_t to_first, int64_t count) {
  if (IsPlain(from.dtype())) {
    const size_t size = SizeOf(from.dtype());
    std::memcpy(to.mutable_data() + (to_first * size), from.data() + (from_first * size),
                count * size);
    return;
  }
  Visit(ObjectTypes{}, from.dtype(), [&]<typename T>() {
    T* const first = from.mutable_data<T>() + from_first;
    std::swap_ranges(first, first + count, to.mutable_data<T>() + to_first);
  });
}

Tensor AllocateRows(DType dtype, const Shape& row, int64_t count) {
  const absl::StatusOr<Shape> shape = row.Batch(count);
  if (!shape.ok()) throw OutOfMemory(std::string(shape.status().message()));
  return {dtype, *shape};
}

}  // namespace

bool BarrierTable::Insertion::Add(std::string_view key) {
  BarrierTable& t = table_;
  t.ReserveSlots(1);
  const Lookup lookup{key, Hash(key)};
  auto entry = t.incomplete_.find(lookup);
  if (entry == t.incomplete_.end()) {
    Slot& fresh = t.slots_[t.free_.back()];
    fresh.key = key;
    fresh.hash = lookup.hash;
    fresh.sequence = t.next_sequence_ + new_keys_;
    fresh.index = t.next_index_;
    entry = t.incomplete_.insert(t.free_.back()).first;
    t.free_.pop_back();
    ++new_keys_;
  }
  const SlotId slot = *entry;
  if (std::exchange(t.Has(slot, component_), 1) != 0) return false;
  t.chosen_.push_back(slot);
  if (++t.slots_[slot].present == t.width()) t.incomplete_.erase(entry);
  return true;
}

std::string_view BarrierTable::Insertion::FirstNewKey() const {
  const auto is_new = [this](SlotId slot) { return table_.slots_[slot].present == 1; };
  return table_.slots_[*std::ranges::find_if(table_.chosen_, is_new)].key;
}

void BarrierTable::Insertion::Commit(Tensor& values) {
  BarrierTable& t = table_;
  t.FitSlab(component_);
  t.MoveRows(component_, values, kIntoSlab);
  for (const SlotId slot : t.chosen_) {
    if (t.slots_[slot].present == t.width()) t.MarkReady(slot);
  }
  t.chosen_.clear();
  t.next_sequence_ += new_keys_;
  if (new_keys_ > 0) ++t.next_index_;
}

BarrierTable::Insertion::~Insertion() {
  BarrierTable& t = table_;
  for (const SlotId slot : std::views::reverse(t.chosen_)) {
    t.Has(slot, component_) = 0;
    if (--t.slots_[slot].present > 0) {
      t.incomplete_.insert(slot);
    } else {
      t.incomplete_.erase(slot);
      t.free_.push_back(slot);
    }
  }
  t.chosen_.clear();
}

BarrierTable::BarrierTable(const BarrierOptions& options)
    : shapes_(options.shapes), incomplete_(0, ByKey{this}, ByKey{this}) {
  for (const DType dtype : options.types) slabs_.emplace_back(dtype, Shape{0});
}

// Leaves every list of slots room for all of them, so that nothing later has to allocate.
void BarrierTable::ReserveSlots(size_t count) {
  if (free_.size() >= count) return;
  const size_t before = slots_.size();
  const size_t after = before + std::max(count, before);
  if (after > UINT32_MAX) throw OutOfMemory(Text("a barrier cannot hold ", after, " keys"));
  free_.reserve(after);
  chosen_.reserve(after);
  ready_.reserve(after);
  // Abseil's set is left corrupt if it fails to grow. One of this size never has to.
  decltype(incomplete_) roomier((2 * after) + 32, ByKey{this}, ByKey{this});
  roomier.insert(incomplete_.begin(), incomplete_.end());
  incomplete_.swap(roomier);
  has_.resize(after * width());
  slots_.resize(after);
  for (size_t slot = after; slot-- > before;) free_.push_back(slot);
}

void BarrierTable::FitSlab(size_t component) {
  Tensor& slab = slabs_[component];
  if (slab.dim(0) == std::ssize(slots_)) return;
  Tensor larger = AllocateRows(slab.dtype(), shapes_[component], std::ssize(slots_));
  MoveElements(slab, 0, larger, 0, slab.size());
  slab = std::move(larger);
}

void BarrierTable::MarkReady(SlotId slot) {
  ready_.push_back({slots_[slot].sequence, slot});
  std::push_heap(ready_.begin(), ready_.end(), kYounger);
}

void BarrierTable::ChooseOldest(int64_t count) {
  if (count < ready() / 4) {
    for (; count > 0; --count, ready_.pop_back()) {
      std::pop_heap(ready_.begin(), ready_.end(), kYounger);
      chosen_.push_back(ready_.back().slot);
    }
    return;
  }
  // Sorting beats many pops, and what it leaves is still a heap.
  std::ranges::sort(ready_, {}, &Ready::sequence);
  for (const Ready& element : std::span(ready_).first(count)) chosen_.push_back(element.slot);
  ready_.erase(ready_.begin(), ready_.begin() + count);
}

Tuple BarrierTable::AllocateValues(int64_t count) const {
  Tuple values;
  for (size_t i = 0; i < width(); ++i) {
    values.push_back(AllocateRows(slabs_[i].dtype(), shapes_[i], count));
  }
  return values;
}

void BarrierTable::MoveRows(size_t component, Tensor& batch, Direction direction) {
  Tensor& slab = slabs_[component];
  const int64_t size = shapes_[component].size();
  for (size_t row = 0, end = 0; row < chosen_.size(); row = end) {
    end = row + 1;
    while (end < chosen_.size() && chosen_[end] == chosen_[end - 1] + 1) ++end;
    if (direction == kIntoSlab) {
      MoveElements(batch, row * size, slab, chosen_[row] * size, (end - row) * size);
    } else {
      MoveElements(slab, chosen_[row] * size, batch, row * size, (end - row) * size);
    }
  }
}

void BarrierTable::Vacate(Tuple& values) {
  for (size_t i = 0; i < width(); ++i) {
    MoveRows(i, values[i], kOutOfSlab);
    for (const SlotId slot : chosen_) Has(slot, i) = 0;
  }
  for (const SlotId slot : chosen_) slots_[slot].present = 0;
  free_.insert(free_.end(), chosen_.rbegin(), chosen_.rend());  // To be reused in the same order.
  chosen_.clear();
}

BarrierBatch BarrierTable::Take(int64_t count, Tensor& garbage, std::span<uint64_t> sequences) {
  BarrierBatch batch{.indices = Tensor(DType::kInt64, {count}), .values = AllocateValues(count)};
  if (!last_keys_.has_value() || last_keys_.size() != count || !last_keys_.writable()) {
    garbage = std::exchange(last_keys_, Tensor(DType::kString, {count}));
  }
  ChooseOldest(count);
  auto* const indices = batch.indices.mutable_data<int64_t>();
  auto* const keys = last_keys_.mutable_data<std::string>();
  for (int64_t row = 0; row < count; ++row) {
    Slot& slot = slots_[chosen_[row]];
    indices[row] = slot.index;
    keys[row].swap(slot.key);
    if (!sequences.empty()) sequences[row] = slot.sequence;
  }
  batch.keys = last_keys_;
  Vacate(batch.values);
  return batch;
}

void BarrierTable::PutBack(BarrierBatch& batch, std::span<const uint64_t> sequences) {
  const size_t count = sequences.size();
  ReserveSlots(count);
  Tuple values;
  for (size_t i = 0; i < width(); ++i) {
    FitSlab(i);
    values.push_back(batch.values[i].Clone());
  }
  for (size_t row = 0; row < count; ++row) {
    slots_[free_[free_.size() - 1 - row]].key = batch.keys.data<std::string>()[row];
  }
  for (size_t row = 0; row < count; ++row, free_.pop_back()) {
    const SlotId slot = chosen_.emplace_back(free_.back());
    slots_[slot].sequence = sequences[row];
    slots_[slot].index = batch.indices.data<int64_t>()[row];
    MarkReady(slot);
  }
  for (size_t i = 0; i < width(); ++i) MoveRows(i, values[i], kIntoSlab);
  chosen_.clear();
}

void BarrierTable::Depict(Snapshot& snapshot) const {
  constexpr size_t kMost = Snapshot::kMostItems;
  absl::InlinedVector<const Slot*, kMost> shown;
  const size_t most_ready = kMost - std::min(incomplete_.size(), kMost / 2);
  for (const Ready& ready : std::span(ready_).first(std::min(ready_.size(), most_ready))) {
    shown.push_back(&slots_[ready.slot]);
  }
  for (const SlotId slot : incomplete_) {
    if (shown.size() == kMost) break;
    shown.push_back(&slots_[slot]);
  }
  std::ranges::sort(shown, {}, &Slot::sequence);
  for (const Slot* slot : shown) {
    snapshot.items.emplace_back(slot->key).missing = width() - slot->present;
  }
}

Tuple BarrierTable::RemoveIncomplete() {
  for (size_t i = 0; i < width(); ++i) FitSlab(i);
  Tuple values = AllocateValues(incomplete());
  chosen_.assign(incomplete_.begin(), incomplete_.end());
  incomplete_.clear();
  Vacate(values);
  return values;
}

}  // namespace millstream
