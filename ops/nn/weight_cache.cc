#include "millstream/ops/nn/weight_cache.h"

#include <algorithm>
#include <map>

#include "millstream/core/fork.h"

namespace millstream::ops {
namespace {

constexpr size_t kMostEntries = 4;      // Inputs of different sizes may want different layouts.
constexpr int64_t kHitsThatRepay = 16;  // Of a rearrangement and a copy of the variable.
constexpr int64_t kShortestPause = 4;
constexpr int64_t kLongestPause = 1024;

constinit Lock index_lock;
[[maybe_unused]] const bool kSurvivesFork = forking::HoldAcrossFork<index_lock>();

}  // namespace

struct WeightCache::Entry {
  bool IsOf(const Tensor& tensor) const {
    return source.data() == tensor.data() && source.buffer() == tensor.buffer() &&
           source.dtype() == tensor.dtype() && source.shape() == tensor.shape();
  }

  Tensor source;
  Layout layout;
  Tensor copy;
};

// Every cache's entries, by the address of their source.
class WeightCache::Index {
 public:
  static Index& Get() {
    static Index& index = *new Index;  // Outlives every session.
    return index;
  }

  std::shared_ptr<const Entry> Find(const Tensor& weights, Layout layout) {
    Entries candidates;  // Dropped with no lock held, since one may be the last reference.
    {
      const LockGuard guard(index_lock);
      const auto [first, last] = entries_.equal_range(weights.data());
      for (auto at = first; at != last; ++at) candidates.push_back(at->second.lock());
    }
    const auto found = std::ranges::find_if(candidates, [&](const auto& entry) {
      return entry && entry->layout == layout && entry->IsOf(weights);
    });
    return found != candidates.end() ? *found : nullptr;
  }

  void Add(const std::shared_ptr<const Entry>& entry) {
    const LockGuard guard(index_lock);
    if (entries_.size() > 2 * size_after_sweep_) {
      std::erase_if(entries_, [](const auto& item) { return item.second.expired(); });
      size_after_sweep_ = entries_.size();
    }
    entries_.emplace(entry->source.data(), entry);
  }

 private:
  std::multimap<const void*, std::weak_ptr<const Entry>> entries_ ABSL_GUARDED_BY(index_lock);
  size_t size_after_sweep_ ABSL_GUARDED_BY(index_lock) = 0;
};

bool WeightCache::Admit(const Tensor& weights, Entries& stale) {
  const bool can_be_held =
      weights.buffer() != nullptr && (constant_ || !weights.buffer()->borrowed());
  if (!entries_.empty() && !(can_be_held && entries_.back()->IsOf(weights))) {
    stale.swap(entries_);
    last_pause_ =
        hits_ >= kHitsThatRepay ? 0 : std::clamp(2 * last_pause_, kShortestPause, kLongestPause);
    calls_to_skip_ = last_pause_;
    hits_ = 0;
  }
  if (calls_to_skip_ == 0) return can_be_held;
  --calls_to_skip_;
  return false;
}

Tensor WeightCache::Find(const Tensor& weights, Layout layout,
                         absl::FunctionRef<Tensor()> rearrange) {
  Entries stale;
  {
    const LockGuard guard(lock_);
    if (!Admit(weights, stale)) return {};
    for (const auto& entry : entries_) {
      if (entry->layout != layout || !entry->IsOf(weights)) continue;
      ++hits_;
      return entry->copy;
    }
  }
  std::shared_ptr<const Entry> entry = Index::Get().Find(weights, layout);
  if (!entry) {
    entry = std::make_shared<const Entry>(Entry{weights, layout, rearrange()});
    Index::Get().Add(entry);
  }
  const LockGuard guard(lock_);
  if (entries_.size() == kMostEntries) {
    stale.push_back(std::move(entries_.front()));
    entries_.erase(entries_.begin());
  }
  entries_.push_back(entry);
  return entry->copy;
}

Tensor WeightCache::FindOrMake(const Tensor& weights, Layout layout,
                               absl::FunctionRef<Tensor()> rearrange) {
  Tensor copy = Find(weights, layout, rearrange);
  return copy.has_value() ? copy : rearrange();
}

}  // namespace millstream::ops
