// Transformations that call a function for each element.
#include <deque>
#include <thread>

#include "millstream/resources/datasets/transformations.h"

namespace millstream {
namespace {

// An iterator that pulls one element, calls the function, and only then pulls the next.
class CallingIterator : public DatasetIterator {
 public:
  CallingIterator(IteratorContext& context, const Dataset& input, Closure function)
      : DatasetIterator(context),
        input_(input.Iterate(context)),
        function_(std::move(function)),
        result_(context) {}

 protected:
  // The function's results for the next element. `prepare` may change the arguments first.
  template <typename Prepare>
  Pulled NextResults(Tuple& results, Prepare prepare) {
    if (!result_.expected()) {
      Tuple arguments;
      if (Pulled pulled = input_->Next(arguments); !pulled.ready()) return pulled;
      prepare(arguments);
      result_.Call(function_, std::move(arguments));
    }
    return result_.Poll(results);
  }
  Pulled NextResults(Tuple& results) {
    return NextResults(results, [](Tuple& /*arguments*/) {});
  }

 private:
  const std::unique_ptr<DatasetIterator> input_;
  const Closure function_;
  PendingResult result_;
};

Pulled Mapped(Pulled pulled, bool preserve_cardinality) {
  if (!absl::IsOutOfRange(pulled.error())) return pulled;
  if (!preserve_cardinality) return Pulled::kEnd;
  return InvalidArgument("the function failed with OUT_OF_RANGE: ", pulled.error().message());
}

class MapIterator final : public CallingIterator {
 public:
  MapIterator(IteratorContext& context, const Dataset& input, const Closure& function,
              MapOptions options)
      : CallingIterator(context, input, function), options_(options) {}

 private:
  Pulled Pull(Tuple& out, int64_t /*max_rows*/) override {
    return Mapped(NextResults(out), options_.preserve_cardinality);
  }

  const MapOptions options_;
};

// Keeps a window of calls under way. The pool works through it, and so does a reader who would
// otherwise sleep.
class ParallelMapIterator final : public DatasetIterator {
 public:
  ParallelMapIterator(IteratorContext& context, const Dataset& input, const Closure& function,
                      MapOptions options)
      : DatasetIterator(context),
        input_(input.Iterate(context)),
        callee_(std::make_shared<Callee>()),
        options_(options) {
    callee_->pool = context.pool();
    callee_->closure = function;
    callee_->wait = context.wait();
    if (!context.pool()) {
      options_.parallelism = 1;
    } else if (options.parallelism == kAutotune) {
      options_.parallelism = kCallsPerThread * (context.pool()->threads() + 1);
    }
  }

 private:
  static constexpr int64_t kCallsPerThread = 2;  // So that none idles while the window moves on.

  struct Callee {
    Clock::time_point Now() const { return pool ? pool->Now() : Clock::now(); }

    std::shared_ptr<TaskRunner> pool;
    Closure closure;
    Wait wait;
    CostEstimate cost;
  };

  // Run by whichever thread gets to it first.
  struct Job {
    void Run() {
      if (claimed.exchange(true) || callee->wait.cancel.stop_requested()) return;
      const Clock::time_point start = callee->Now();
      try {
        callee->closure.Call(std::move(arguments), callee->wait, std::move(done));
      } catch (...) {  // NOLINT(bugprone-empty-catch): dropping the Done has reported it.
      }
      callee->cost.Add(callee->Now() - start);
    }

    std::shared_ptr<Callee> callee;
    Tuple arguments;
    Done<Tuple> done;
    std::atomic<bool> claimed = false;
  };

  struct Call {
    PendingResult result;
    std::shared_ptr<Job> job;
  };

  Pulled Pull(Tuple& out, int64_t /*max_rows*/) override {
    bool input_ended = false;
    while (std::ssize(window_) < options_.parallelism) {
      Tuple arguments;
      const Pulled pulled = input_->Next(arguments);
      input_ended = pulled.ended();
      if (pulled.ended() || pulled.pending()) break;
      Start(pulled, std::move(arguments));
    }
    if (window_.empty()) return input_ended ? Pulled::kEnd : Pulled::kPending;

    PendingResult& first = window_.front().result;
    for (Call& call : window_) {
      if (first.arrived() || !context().on_readers_thread()) break;
      if (call.job) std::exchange(call.job, nullptr)->Run();
    }
    Pulled pulled = first.Poll(out);
    if (!pulled.pending()) window_.pop_front();
    return Mapped(std::move(pulled), options_.preserve_cardinality);
  }

  void Start(const Pulled& pulled, Tuple arguments) {
    Call& call = window_.emplace_back(Call{PendingResult(context()), nullptr});
    Done<Tuple> done = call.result.Expect(callee_->closure.function);
    if (pulled.failed()) return std::move(done)(pulled.error());
    call.job = std::allocate_shared<Job>(BlockAllocator<Job>());
    call.job->callee = callee_;
    call.job->arguments = std::move(arguments);
    call.job->done = std::move(done);
    const Clock::duration cost = callee_->cost.get();
    if (context().pool() && (cost.count() == 0 || cost >= TaskRunner::kWorthAThread)) {
      context().pool()->Post([job = call.job] { job->Run(); });
    } else {
      std::exchange(call.job, nullptr)->Run();
    }
  }

  const std::unique_ptr<DatasetIterator> input_;
  const std::shared_ptr<Callee> callee_;
  MapOptions options_;
  std::deque<Call, BlockAllocator<Call>> window_;
};

class FilterIterator final : public CallingIterator {
 public:
  FilterIterator(IteratorContext& context, const Dataset& input, const Closure& predicate,
                 bool ends_when_false)
      : CallingIterator(context, input, predicate), ends_when_false_(ends_when_false) {}

 private:
  Pulled Pull(Tuple& out, int64_t /*max_rows*/) override {
    while (true) {
      Tuple verdict;
      Pulled pulled = NextResults(verdict, [this](const Tuple& element) { candidate_ = element; });
      if (!pulled.ready()) return pulled;
      if (verdict[0].size() != 1) {
        return InvalidArgument("the predicate must return one bool but returned ", verdict[0]);
      }
      if (verdict[0].scalar<bool>()) break;
      if (ends_when_false_) return Pulled::kEnd;
    }
    out.swap(candidate_);
    return Pulled::kReady;
  }

  const bool ends_when_false_;
  Tuple candidate_;
};

// Threads a state through the calls. A scan gives the rest of each call's results, and a reduction
// gives only the last state.
class FoldIterator final : public CallingIterator {
 public:
  FoldIterator(IteratorContext& context, const Dataset& input, const Closure& function, Tuple state,
               bool reduces)
      : CallingIterator(context, input, function), state_(std::move(state)), reduces_(reduces) {}

 private:
  Pulled Pull(Tuple& out, int64_t /*max_rows*/) override {
    while (!reduced_) {
      Pulled pulled = NextResults(out, [this](Tuple& arguments) {
        arguments.insert(arguments.begin(), state_.begin(), state_.end());
      });
      if (pulled.ended() && reduces_) {
        reduced_ = true;
        out.swap(state_);
        return Pulled::kReady;
      }
      if (!pulled.ready()) return reduces_ ? pulled : Mapped(pulled, /*preserve_cardinality=*/true);
      auto* const rest = out.begin() + state_.size();
      std::move(out.begin(), rest, state_.begin());
      out.erase(out.begin(), rest);
      if (!reduces_) return Pulled::kReady;
    }
    return Pulled::kEnd;
  }

  Tuple state_;
  const bool reduces_;
  bool reduced_ = false;
};

class InterleaveIterator final : public CallingIterator {
 public:
  InterleaveIterator(IteratorContext& context, const Dataset& input, const Closure& function,
                     std::vector<DType> types, InterleaveOptions options)
      : CallingIterator(context, input, function), types_(std::move(types)), options_(options) {}

 private:
  Pulled Pull(Tuple& out, int64_t max_rows) override {
    while (!input_ended_ || open_ > 0) {
      if (turn_ == cycle_.size()) cycle_.emplace_back();
      if (!cycle_[turn_] && !input_ended_) {
        Pulled opened = Open();
        if (opened.ended()) input_ended_ = true;
        if (opened.pending() || opened.failed()) return opened;
      }
      if (cycle_[turn_]) {
        const int64_t rows = cycle_length() == 1 ? max_rows : std::min(max_rows, block_left_);
        Pulled pulled = cycle_[turn_]->Next(out, rows);
        block_left_ -= pulled.count();
        if (block_left_ <= 0) NextTurn();
        if (!pulled.ended()) return pulled;
        cycle_[turn_] = nullptr;
        --open_;
      }
      NextTurn();
    }
    return Pulled::kEnd;
  }

  Pulled Open() {
    Tuple results;
    if (Pulled pulled = NextResults(results); !pulled.ready()) return pulled;
    MILLSTREAM_ASSIGN_OR_RETURN(Dataset dataset, Dataset::FromTensor(results[0]));
    if (dataset.spec().types != types_) {
      return InvalidArgument("the function returned a dataset of ", dataset.spec(), ", not of ",
                             types_);
    }
    if (options_.prefetch != 0) {
      MILLSTREAM_ASSIGN_OR_RETURN(dataset, PrefetchDataset(dataset, options_.prefetch));
    }
    cycle_[turn_] = dataset.Iterate(context());
    ++open_;
    return Pulled::kReady;
  }

  // The cycle grows only as far as the input lets it.
  size_t cycle_length() const { return input_ended_ ? cycle_.size() : options_.cycle_length; }

  void NextTurn() {
    turn_ = (turn_ + 1) % cycle_length();
    block_left_ = options_.block_length;
  }

  const std::vector<DType> types_;
  const InterleaveOptions options_;
  std::vector<std::unique_ptr<DatasetIterator>> cycle_;  // Null where none is open.
  size_t turn_ = 0;
  size_t open_ = 0;
  int64_t block_left_ = options_.block_length;
  bool input_ended_ = false;
};

absl::StatusOr<Dataset> Filtered(const Dataset& input, const Closure& predicate,
                                 bool ends_when_false) {
  MILLSTREAM_RETURN_IF_ERROR(predicate.Check(input.spec().types, std::array{DType::kBool}));
  return Dataset::Of<FilterIterator>(input.spec(), input, predicate, ends_when_false);
}

absl::StatusOr<Dataset> Folded(const Dataset& input, const Tuple& state, const Closure& function,
                               ElementSpec spec, bool reduces) {
  std::vector<DType> arguments = ElementSpec::Of(state).types;
  std::vector<DType> results = arguments;
  std::ranges::copy(input.spec().types, std::back_inserter(arguments));
  if (!reduces) std::ranges::copy(spec.types, std::back_inserter(results));
  MILLSTREAM_RETURN_IF_ERROR(function.Check(std::move(arguments), results));
  return Dataset::Of<FoldIterator>(std::move(spec), input, function, state, reduces);
}

}  // namespace

absl::StatusOr<Dataset> MapDataset(const Dataset& input, const Closure& function, ElementSpec spec,
                                   MapOptions options) {
  MILLSTREAM_RETURN_IF_ERROR(function.Check(input.spec().types, spec.types));
  if (options.parallelism <= 0 && options.parallelism != kAutotune) {
    return InvalidArgument("num_parallel_calls must be positive or -1, not ", options.parallelism);
  }
  constexpr int64_t kWidestWindow = 1024;
  options.parallelism = std::min(options.parallelism, kWidestWindow);
  return options.parallelism == 1
             ? Dataset::Of<MapIterator>(std::move(spec), input, function, options)
             : Dataset::Of<ParallelMapIterator>(std::move(spec), input, function, options);
}

absl::StatusOr<Dataset> FilterDataset(const Dataset& input, const Closure& predicate) {
  return Filtered(input, predicate, /*ends_when_false=*/false);
}

absl::StatusOr<Dataset> TakeWhileDataset(const Dataset& input, const Closure& predicate) {
  return Filtered(input, predicate, /*ends_when_false=*/true);
}

absl::StatusOr<Dataset> InterleaveDataset(const Dataset& input, const Closure& function,
                                          ElementSpec spec, InterleaveOptions options) {
  MILLSTREAM_RETURN_IF_ERROR(function.Check(input.spec().types, std::array{DType::kVariant}));
  if (options.cycle_length == kAutotune) {
    options.cycle_length = std::max(std::thread::hardware_concurrency(), 1U);
  }
  if (options.cycle_length <= 0 || options.block_length <= 0) {
    return InvalidArgument("cycle_length and block_length must be positive but are ",
                           options.cycle_length, " and ", options.block_length);
  }
  const std::vector<DType> types = spec.types;
  return Dataset::Of<InterleaveIterator>(std::move(spec), input, function, types, options);
}

absl::StatusOr<Dataset> ScanDataset(const Dataset& input, const Tuple& state,
                                    const Closure& function, ElementSpec spec) {
  return Folded(input, state, function, std::move(spec), /*reduces=*/false);
}

absl::StatusOr<Dataset> ReduceDataset(const Dataset& input, const Tuple& state,
                                      const Closure& function) {
  ElementSpec spec = ElementSpec::Of(state);
  std::ranges::fill(spec.shapes, PartialShape{});
  return Folded(input, state, function, std::move(spec), /*reduces=*/true);
}

}  // namespace millstream
