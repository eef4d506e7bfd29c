// Transformations that choose and order elements without looking into them.
#include "millstream/resources/datasets/transformations.h"

namespace millstream {
namespace {

// No pipeline gets this far.
constexpr int64_t kInfinity = INT64_MAX;

int64_t OrInfinity(int64_t count) { return count < 0 ? kInfinity : count; }

// One pass over each input in turn, `rounds` times.
class ChainIterator final : public DatasetIterator {
 public:
  ChainIterator(IteratorContext& context, std::vector<Dataset> inputs, int64_t rounds)
      : DatasetIterator(context), inputs_(std::move(inputs)), rounds_left_(rounds) {}

 private:
  Pulled Pull(Tuple& out, int64_t max_rows) override {
    while (rounds_left_ > 0) {
      if (!current_) current_ = inputs_[position_].Iterate(context());
      Pulled pulled = current_->Next(out, max_rows);
      if (!pulled.ended()) {
        round_is_empty_ = round_is_empty_ && pulled.pending();
        return pulled;
      }
      current_ = nullptr;
      if (++position_ < inputs_.size()) continue;
      if (rounds_left_ == kInfinity && round_is_empty_) break;
      if (rounds_left_ != kInfinity) --rounds_left_;
      position_ = 0;
      round_is_empty_ = true;
    }
    return Pulled::kEnd;
  }

  const std::vector<Dataset> inputs_;
  int64_t rounds_left_;
  size_t position_ = 0;
  bool round_is_empty_ = true;
  std::unique_ptr<DatasetIterator> current_;
};

// Skips `first` elements, then gives up to `count`, skipping `gap` after each.
class StrideIterator final : public DatasetIterator {
 public:
  struct Stride {
    int64_t first = 0;
    int64_t gap = 0;
    int64_t count = kInfinity;
  };

  StrideIterator(IteratorContext& context, const Dataset& input, Stride stride)
      : DatasetIterator(context), input_(input.Iterate(context)), rest_(stride) {}

 private:
  Pulled Pull(Tuple& out, int64_t max_rows) override {
    if (rest_.count == 0) return Pulled::kEnd;
    while (rest_.first > 0) {
      Pulled skipped = input_->Next(out, rest_.first > 1 ? rest_.first : 0);
      if (!skipped.ready()) return skipped;
      rest_.first -= skipped.count();
      out.clear();
    }
    Pulled pulled = input_->Next(out, rest_.gap == 0 ? std::min(max_rows, rest_.count) : 0);
    rest_.count -= pulled.count();
    if (pulled.ready()) rest_.first = rest_.gap;
    return pulled;
  }

  const std::unique_ptr<DatasetIterator> input_;
  Stride rest_;
};

class ZipIterator final : public DatasetIterator {
 public:
  ZipIterator(IteratorContext& context, const std::vector<Dataset>& inputs)
      : DatasetIterator(context) {
    for (const Dataset& input : inputs) inputs_.push_back(input.Iterate(context));
  }

 private:
  // After an error the other inputs still advance, so that they stay in step.
  Pulled Pull(Tuple& out, int64_t /*max_rows*/) override {
    for (; position_ < inputs_.size(); ++position_) {
      Pulled pulled = inputs_[position_]->Next(out);
      if (pulled.pending() || (pulled.ended() && error_.ok())) return pulled;
      error_.Update(pulled.error());
      for (Tensor& component : out) joined_.push_back(std::move(component));
      out.clear();
    }
    position_ = 0;
    if (error_.ok()) {
      out.swap(joined_);
      return Pulled::kReady;
    }
    joined_.clear();
    return std::exchange(error_, absl::OkStatus());
  }

  std::vector<std::unique_ptr<DatasetIterator>> inputs_;
  size_t position_ = 0;
  Tuple joined_;
  absl::Status error_;
};

// What is true of a shape that may be either.
PartialShape Either(PartialShape a, const PartialShape& b) {
  if (!a.dims || !b.dims || a.dims->size() != b.dims->size()) return {};
  for (size_t axis = 0; axis < a.dims->size(); ++axis) {
    if ((*a.dims)[axis] != (*b.dims)[axis]) (*a.dims)[axis] = PartialShape::kUnknown;
  }
  return a;
}

absl::StatusOr<Dataset> Strided(const Dataset& input, StrideIterator::Stride stride) {
  return Dataset::Of<StrideIterator>(input.spec(), input, stride);
}

}  // namespace

absl::StatusOr<Dataset> RepeatDataset(const Dataset& input, int64_t count) {
  return Dataset::Of<ChainIterator>(input.spec(), std::vector{input}, OrInfinity(count));
}

absl::StatusOr<Dataset> TakeDataset(const Dataset& input, int64_t count) {
  return Strided(input, {.count = OrInfinity(count)});
}

absl::StatusOr<Dataset> SkipDataset(const Dataset& input, int64_t count) {
  return count < 0 ? TakeDataset(input, 0) : Strided(input, {.first = count});
}

absl::StatusOr<Dataset> ShardDataset(const Dataset& input, int64_t shards, int64_t index) {
  if (index < 0 || index >= shards) {
    return InvalidArgument("index ", index, " is not that of one of ", shards, " shards");
  }
  return Strided(input, {.first = index, .gap = shards - 1});
}

absl::StatusOr<Dataset> ConcatenateDataset(const Dataset& first, const Dataset& second) {
  ElementSpec spec = first.spec();
  if (spec.types != second.spec().types) {
    return InvalidArgument("cannot concatenate datasets of ", spec, " and of ", second.spec());
  }
  std::ranges::transform(spec.shapes, second.spec().shapes, spec.shapes.begin(), Either);
  return Dataset::Of<ChainIterator>(std::move(spec), std::vector{first, second}, int64_t{1});
}

absl::StatusOr<Dataset> ZipDataset(const std::vector<Dataset>& inputs) {
  ElementSpec spec;
  for (const Dataset& input : inputs) {
    if (spec.types.size() + input.spec().types.size() > Dataset::kMaxSize) {
      return InvalidArgument("an element may have at most ", Dataset::kMaxSize, " components");
    }
    std::ranges::copy(input.spec().types, std::back_inserter(spec.types));
    std::ranges::copy(input.spec().shapes, std::back_inserter(spec.shapes));
  }
  return Dataset::Of<ZipIterator>(std::move(spec), inputs);
}

}  // namespace millstream
