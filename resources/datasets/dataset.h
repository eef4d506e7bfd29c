// A dataset is a recipe for a sequence of elements, and an iterator follows it once.
//
// Iterators form a tree that is polled from the root. One that has to wait answers kPending,
// remembers how far it got, and sees to it that IteratorContext::Wake() is called; the root then
// asks again. So nothing blocks, and a ready element costs no callback, lock or allocation.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include <absl/cleanup/cleanup.h>

#include "millstream/core/allocator.h"
#include "millstream/core/lock.h"
#include "millstream/core/task_runner.h"
#include "millstream/core/tensor.h"
#include "millstream/core/wait.h"

namespace millstream {

// What is known of every element: a dtype and a shape for each of its components.
struct ElementSpec {
  static ElementSpec Of(const Tuple& element);

  bool Admits(const Tuple& element) const;
  bool CompatibleWith(const ElementSpec& other) const;

  std::vector<DType> types;
  std::vector<PartialShape> shapes;
};

std::string ToString(const ElementSpec& spec);  // "[float32[?,64], int64[]]"

// An iterator's answer.
class [[nodiscard]] Pulled {
 public:
  enum State : uint8_t { kReady, kPending, kEnd, kFailed };

  // NOLINTBEGIN(google-explicit-constructor): iterators return states and errors as they are.
  Pulled(State state) : state_(state) {}
  Pulled(absl::Status error) : state_(kFailed), error_(std::move(error)) {}
  // NOLINTEND(google-explicit-constructor)

  // `rows` elements at once, stacked along a new first axis.
  static Pulled Stacked(int64_t rows) {
    Pulled pulled(kReady);
    pulled.rows_ = rows;
    return pulled;
  }

  bool ready() const { return state_ == kReady; }
  bool pending() const { return state_ == kPending; }
  bool ended() const { return state_ == kEnd; }
  bool failed() const { return state_ == kFailed; }
  const absl::Status& error() const { return error_; }

  bool stacked() const { return rows_ > 0; }
  int64_t count() const { return stacked() ? rows_ : int64_t{ready()}; }

 private:
  State state_;
  int64_t rows_ = 0;
  absl::Status error_;
};

class DatasetIterator;

// What the iterators of one tree share. Always owned by a shared_ptr.
class IteratorContext : public std::enable_shared_from_this<IteratorContext> {
 public:
  // How long one poll may keep its thread. Deadlines are noticed between polls.
  static constexpr std::chrono::milliseconds kTimeSlice{10};

  explicit IteratorContext(std::shared_ptr<TaskRunner> pool) : pool_(std::move(pool)) {}
  virtual ~IteratorContext() = default;

  // Null if no thread may be used.
  const std::shared_ptr<TaskRunner>& pool() const { return pool_; }

  // The clock for costs and slices.
  Clock::time_point Now() const { return pool_ ? pool_->Now() : Clock::now(); }

  // For calls that iterators make. They belong to the tree, not to whoever asked for an element.
  const Wait& wait() const { return wait_; }
  void Cancel();

  // Asks the root of the tree for an element.
  Pulled Poll(DatasetIterator& root, Tuple& out);

  // The context that this thread is polling, if it has no pool.
  static std::weak_ptr<IteratorContext> Current();

  // With no pool, a function that computes at length stops now and then, and leaves the `rest` of
  // its work here. That runs at the next poll, on Cancel(), or when `timer` is next run.
  void Postpone(Task rest, Timer& timer) ABSL_LOCKS_EXCLUDED(lock_);

  // Asks for another poll. Any thread may call it, with no lock held.
  virtual void Wake() = 0;

  // Whether the polling thread would only go to sleep if the answer were kPending.
  bool on_readers_thread() const { return on_readers_thread_; }

  void BeginSlice(Clock::time_point now, bool on_readers_thread) {
    static constinit thread_local int threads_depth = 0;
    depth_ = &threads_depth;
    on_readers_thread_ = on_readers_thread;
    slice_end_ = now + kTimeSlice;
    pulls_left_ = kPullsPerClockReading;
  }
  bool ContinueSlice() {
    if (slice_over()) return false;
    --pulls_left_;
    if (slice_over() && Now() < slice_end_) pulls_left_ = kPullsPerClockReading;
    return !slice_over();
  }
  bool slice_over() const { return pulls_left_ == 0; }

  // How many pulls are on the polling thread's stack, those of other trees included.
  int& depth() { return *depth_; }

 private:
  static constexpr int kPullsPerClockReading = 32;

  void RunPostponed() ABSL_LOCKS_EXCLUDED(lock_);

  const std::shared_ptr<TaskRunner> pool_;
  CancelSource cancel_;
  const Wait wait_{.cancel = cancel_.get_token()};
  bool on_readers_thread_ = false;
  Deadline slice_end_;
  int pulls_left_ = kPullsPerClockReading;
  int* depth_ = nullptr;  // Set by BeginSlice().
  Lock lock_;
  std::vector<Task> postponed_ ABSL_GUARDED_BY(lock_);
  std::atomic<bool> any_postponed_ = false;
  std::atomic<bool> on_timer_ = false;
};

// Polled by one thread at a time.
class DatasetIterator : public BlockAllocated {
 public:
  explicit DatasetIterator(IteratorContext& context) : context_(context) {}
  DatasetIterator(const DatasetIterator&) = delete;
  DatasetIterator& operator=(const DatasetIterator&) = delete;
  virtual ~DatasetIterator() = default;

  // Puts the next element in `out`, which must be empty and stays so unless the answer is ready.
  // An iterator that has several at hand may stack up to `max_rows` of them, which lets a batch be
  // a view of its source. An error takes the place of one element; the end is final. May throw.
  Pulled Next(Tuple& out, int64_t max_rows = 0) {
    if (ended_) return Pulled::kEnd;
    if (!context_.ContinueSlice()) return Pulled::kPending;  // Every loop over elements gets here.
    int& depth = context_.depth();
    if (depth == kMaxPullDepth) [[unlikely]]
      return TooDeep();
    ++depth;
    const absl::Cleanup leave = [&depth] { --depth; };
    Pulled pulled = Pull(out, max_rows);
    ended_ = pulled.ended();
    return pulled;
  }

 protected:
  IteratorContext& context() const { return context_; }

 private:
  // Dataset::kMaxDepth does not count the pipelines that functions make and read.
  static constexpr int kMaxPullDepth = 1000;
  static Pulled TooDeep();

  virtual Pulled Pull(Tuple& out, int64_t max_rows) = 0;

  IteratorContext& context_;
  bool ended_ = false;
};

// Immutable, and cheap to copy. Elements are on the host.
class Dataset {
 public:
  // Polling recurses once for each transformation.
  static constexpr int kMaxDepth = 500;

  // Of transformations, counting one that is used twice as two, and of an element's components.
  static constexpr int64_t kMaxSize = 100'000;

  // No dataset: only for assigning to.
  Dataset() = default;

  // The dataset whose iterators are `Iterator(context, arguments...)`.
  template <typename Iterator, typename... Arguments>
  static absl::StatusOr<Dataset> Of(ElementSpec spec, const Arguments&... arguments) {
    Extent inputs;
    (inputs.Add(arguments), ...);
    return Create(std::move(spec), inputs,
                  [arguments...](IteratorContext& context) -> std::unique_ptr<DatasetIterator> {
                    return std::make_unique<Iterator>(context, arguments...);
                  });
  }

  // Graphs pass a dataset around as a variant scalar.
  static absl::StatusOr<Dataset> FromTensor(const Tensor& tensor);
  Tuple ToTuple() &&;

  const ElementSpec& spec() const;

  // The iterator must not outlive `context`.
  std::unique_ptr<DatasetIterator> Iterate(IteratorContext& context) const;

 private:
  using Factory = std::function<std::unique_ptr<DatasetIterator>(IteratorContext&)>;
  struct Recipe;

  // Of the datasets among some arguments.
  struct Extent {
    void Add(const Dataset& input);
    void Add(const std::vector<Dataset>& inputs);
    template <typename Other>
    void Add(const Other& /*argument*/) {}

    int depth = 0;
    int64_t size = 0;
  };

  static absl::StatusOr<Dataset> Create(ElementSpec spec, Extent inputs, Factory factory);

  std::shared_ptr<const Recipe> recipe_;
};

// A running average of how long some work takes; zero until measured.
class CostEstimate {
 public:
  Clock::duration get() const { return Clock::duration(ticks_.load(std::memory_order_relaxed)); }

  // Samples that race may be lost.
  void Add(Clock::duration sample) {
    const Clock::duration old = get();
    const Clock::duration cost = old.count() == 0 ? sample : (3 * old + sample) / 4;
    ticks_.store(cost.count(), std::memory_order_relaxed);
  }

 private:
  std::atomic<Clock::rep> ticks_ = 0;
};

}  // namespace millstream
