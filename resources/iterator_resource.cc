#include "millstream/resources/iterator_resource.h"

#include "millstream/resources/lineup.h"
#include "millstream/resources/snapshot.h"
#include "millstream/resources/tuple_store.h"

namespace millstream {

// One result of the dataset.
struct IteratorResource::Fetched : BlockAllocated {
  Fetched() {}  // NOLINT(modernize-use-equals-default): that would zero both tuples first.

  // A failed upload costs no element: the reader gets it on the host.
  void UploadTo(Device& device) {
    try {
      for (const Tensor& component : on_host) on_device.push_back(device.Adopt(component));
    } catch (...) {
      on_device.clear();
    }
  }

  absl::Status error;
  Tuple on_host;
  Tuple on_device;  // Empty if the shard is on the host.
  uint64_t position = 0;
  std::weak_ptr<Pass> origin;  // Set while an Undo holds this.
};

// One incarnation. The owner's lock guards it, except that whoever has set kPolling may also use
// `root`, `busy` and `fetched` without.
struct IteratorResource::Pass final : IteratorContext {
  enum Activity : uint8_t { kIdle, kPolling, kWokenWhilePolling, kParked };
  using Buffer = Lineup<std::unique_ptr<Fetched>>;

  using IteratorContext::IteratorContext;
  ~Pass() override { Cancel(); }

  void Wake() override {
    if (const std::shared_ptr<IteratorResource> living = owner.lock()) living->Resume(*this);
  }

  size_t ShardOf(uint64_t position) const { return position % buffers.size(); }

  std::weak_ptr<IteratorResource> owner;
  std::unique_ptr<DatasetIterator> root;
  std::vector<Buffer> buffers;
  size_t buffer_size = 0;
  uint64_t fetched = 0;
  Activity activity = kIdle;
  bool started = false;
  bool ended = false;
  Clock::duration busy{};  // What the fetch in progress has cost so far, not counting waits.
  CostEstimate cost;
};

// Why one thread is in Produce(), and how long it has been.
struct IteratorResource::Errand {
  const Get* about_to_take = nullptr;  // If set, the errand fetches only what this get needs.
  bool was_posted = false;
  Timer* timer = nullptr;  // One that a blocked reader runs.
  Clock::duration spent{};
};

// The rest of an errand, for the pool or a timer to run. A reader's timer may end with its get, so
// an errand that is dropped runs too.
class IteratorResource::PostedErrand {
 public:
  PostedErrand(IteratorResource& owner, Timer* timer)
      : owner_(owner.weak_from_this()), timer_(timer) {}
  PostedErrand(PostedErrand&&) = default;
  ~PostedErrand() {
    if (std::exchange(timer_, nullptr) != nullptr) (*this)();
  }

  void operator()() {
    Errand errand{.was_posted = true, .timer = timer_};
    if (const auto owner = std::exchange(owner_, {}).lock()) {
      static_cast<IteratorResource&>(*owner).Produce(errand);
    }
  }

 private:
  std::weak_ptr<Resource> owner_;
  Timer* timer_;
};

IteratorResource::IteratorResource(std::string_view kind, ElementSpec spec,
                                   const std::vector<std::shared_ptr<Device>>& devices,
                                   std::shared_ptr<TaskRunner> pool)
    : Resource(kind),
      spec_(std::move(spec)),
      devices_(devices),
      pool_(pool && pool->threads() > 0 ? std::move(pool) : nullptr) {}

absl::StatusOr<int64_t> IteratorResource::Restart(const Dataset& dataset, int64_t buffer_size,
                                                  bool only_once) {
  if (!dataset.spec().CompatibleWith(spec_)) {
    return InvalidArgument(Title(), " is for elements of ", spec_, " but the dataset has ",
                           dataset.spec());
  }
  if (devices_.empty()) return InvalidArgument(Title(), " needs at least one device");
  const auto pass = std::make_shared<Pass>(pool_);
  pass->owner = std::static_pointer_cast<IteratorResource>(shared_from_this());
  pass->buffers = std::vector<Pass::Buffer>(devices_.size());
  pass->buffer_size = buffer_size < 0 ? kDefaultBufferSize : buffer_size;
  pass->root = dataset.Iterate(*pass);

  Guard guard(*this);
  if (destroyed()) return Gone();
  if (only_once && pass_) return incarnation_;
  if (!gets_.empty()) EndWaits(guard, gets_, Cancelled(Title(), " was initialised again"));
  Discard(guard);
  pass_ = pass;
  return ++incarnation_;
}

int64_t IteratorResource::incarnation() const {
  const LockGuard guard(lock_);
  return incarnation_;
}

void IteratorResource::Take(const Get& get, const Wait& wait, Done<Tuple> done) {
  const std::shared_ptr<Resource> self = shared_from_this();  // `done` may drop the last handle.
  Errand errand{.about_to_take = &get, .timer = wait.timer};
  Produce(errand);  // Cheaper than parking first.
  Submit<Tuple>({gets_, get.shard}, wait, std::move(done),
                [this, get, undo = wait.undo,
                 timer = wait.client != nullptr ? wait.timer : nullptr](Guard& guard)
                    ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
                      Outcome<Tuple> outcome = TryTake(guard, get, undo);
                      if (!outcome) steps_timer_ = timer;
                      return outcome;
                    });
  errand.about_to_take = nullptr;
  Produce(errand);
}

absl::Status IteratorResource::Check(const Get& get) const {
  if (!pass_) return FailedPrecondition(Title(), " has no dataset. Run its initializer first");
  if (get.shard < 0 || get.shard >= std::ssize(devices_)) {
    return InvalidArgument("there is no shard ", get.shard, ": ", Title(), " has ",
                           devices_.size());
  }
  if (get.incarnation.value_or(incarnation_) != incarnation_) {
    return InvalidArgument("incarnation_id is ", *get.incarnation,
                           " but the last initialisation of ", Title(), " returned ", incarnation_);
  }
  return absl::OkStatus();
}

Outcome<Tuple> IteratorResource::TryTake(Guard& guard, const Get& get, Undo* undo) {
  MILLSTREAM_RETURN_IF_ERROR(Check(get));
  Pass::Buffer& buffer = pass_->buffers[get.shard];
  if (buffer.empty()) {
    if (pass_->ended) return OutOfRange("end of sequence");
    return kKeepWaiting;
  }
  std::unique_ptr<Fetched> fetched = std::move(buffer.front());
  buffer.pop_front();
  if (!fetched->error.ok()) return fetched->error;

  Tuple& element =
      get.on_host || fetched->on_device.empty() ? fetched->on_host : fetched->on_device;
  const bool undoable = undo != nullptr && std::ranges::none_of(element, IsOpaque, &Tensor::dtype);
  Outcome<Tuple> outcome(std::in_place, absl::in_place);
  for (Tensor& component : element) {
    (*outcome)->push_back(undoable ? Tensor(component) : std::move(component));
  }
  if (undoable) {
    fetched->origin = pass_;
    *undo = [fetched = std::move(fetched)]() mutable {
      const std::shared_ptr<Pass> origin = fetched->origin.lock();
      const std::shared_ptr<IteratorResource> owner = origin ? origin->owner.lock() : nullptr;
      return owner && owner->PutBack(std::move(fetched));
    };
  } else if (!fetched->on_device.empty()) {
    guard.DropLater(std::move(fetched));
  }
  return outcome;
}

bool IteratorResource::PutBack(std::unique_ptr<Fetched> fetched) {
  const std::shared_ptr<Pass> origin = fetched->origin.lock();
  const Guard guard(*this);
  if (origin != pass_) return false;
  const uint64_t position = fetched->position;
  pass_->buffers[pass_->ShardOf(position)].PutBack(position, std::move(fetched));
  return true;
}

// Gets are served between polls, when any thread may claim the next, so a slow Done holds up
// nobody.
void IteratorResource::Produce(Errand& errand) {
  while (const std::shared_ptr<Pass> pass = Claim(errand)) Poll(*pass, errand);
}

// The pass, if it should be polled now and by this thread. If it should be by another, posts that.
std::shared_ptr<IteratorResource::Pass> IteratorResource::Claim(Errand& errand) {
  Guard guard(*this);
  const bool was_posted = std::exchange(errand.was_posted, false);
  if (was_posted) posted_ = false;
  const Get* const get = errand.about_to_take;
  if (!pass_ || (get != nullptr && !Check(*get).ok())) return nullptr;
  Pass& pass = *pass_;
  pass.started = pass.started || get != nullptr;
  // A new reader polls even a parked pass, since it may find parallel calls to help with.
  const bool may_help =
      pass.activity == Pass::kParked && get != nullptr && errand.spent.count() == 0;
  if (!pass.started || pass.ended || (pass.activity != Pass::kIdle && !may_help)) return nullptr;

  const auto turn = static_cast<int64_t>(pass.ShardOf(pass.fetched));
  const bool has_begun = pass.busy.count() > 0;  // Perhaps for a get that has since given up.
  const bool has_room = has_begun || pass.buffers[turn].size() < pass.buffer_size;
  const bool needed = get != nullptr
                          ? pass.buffers[get->shard].empty() && (has_room || turn == get->shard)
                          : !gets_.empty(turn) || (has_room && !gets_.empty());
  if (!needed && (get != nullptr || !has_room || !pool_)) return nullptr;

  // Someone who needs the element would only sleep, but should stay able to meet a deadline.
  const Clock::duration budget = needed ? Pass::kTimeSlice : TaskRunner::kWorthAThread;
  const bool fits_budget = errand.spent + std::max(pass.cost.get(), pass.busy) < budget;
  const bool can_post = pool_ || (errand.timer != nullptr && errand.spent >= Pass::kTimeSlice);
  if (fits_budget || was_posted || (get == nullptr && !can_post)) {
    pass.activity = Pass::kPolling;
    return pass_;
  }
  if (get == nullptr) Post(guard, errand);
  return nullptr;
}

void IteratorResource::Poll(Pass& pass, Errand& errand) {
  const Clock::time_point start = pass.Now();
  pass.BeginSlice(start, /*on_readers_thread=*/errand.about_to_take != nullptr);
  std::unique_ptr<Fetched> fetched;
  Pulled pulled = Pulled::kPending;
  try {
    fetched = std::make_unique<Fetched>();
    pulled = pass.Poll(*pass.root, fetched->on_host);
  } catch (...) {
    pulled = CurrentExceptionAsStatus();
    fetched = std::make_unique<Fetched>();
  }
  Device* const device = devices_[pass.ShardOf(pass.fetched)].get();
  if (pulled.ready() && device != nullptr && !device->is_host()) fetched->UploadTo(*device);
  if (pulled.ended()) pass.root = nullptr;  // Closes files, and frees what was buffered.
  const Clock::duration elapsed = pass.Now() - start;
  errand.spent += elapsed;
  pass.busy += elapsed;

  Guard guard(*this);
  if (&pass != pass_.get()) return;
  const bool parks = pulled.pending() && pass.activity == Pass::kPolling && !pass.slice_over();
  pass.activity = parks ? Pass::kParked : Pass::kIdle;
  pass.ended = pulled.ended();
  if (pulled.pending() || pulled.ended()) return;
  pass.cost.Add(std::exchange(pass.busy, {}));
  fetched->error = pulled.error();
  fetched->position = pass.fetched++;
  pass.buffers[pass.ShardOf(fetched->position)].emplace_back(std::move(fetched));
  // Before the waiters are served, so that reading ahead overlaps whatever they go on to do.
  if (pool_ && pass.buffer_size > 0 && !gets_.empty() &&
      pass.cost.get() >= TaskRunner::kWorthAThread) {
    Post(guard, errand);
  }
}

// With no pool, a long fetch goes by way of its reader's timer, and so past the reader's clock.
void IteratorResource::Post(Guard& guard, const Errand& errand) {
  if (std::exchange(posted_, true)) return;
  guard.Defer([this, timer = errand.timer] {
    if (pool_) return pool_->Post(PostedErrand(*this, nullptr));
    timer->Schedule(Clock::now(), PostedErrand(*this, timer));
  });
}

void IteratorResource::Resume(Pass& pass) {
  Errand errand;
  {
    const LockGuard guard(lock_);
    if (pass.activity == Pass::kPolling) pass.activity = Pass::kWokenWhilePolling;
    if (pass.activity != Pass::kParked) return;
    pass.activity = Pass::kIdle;
    if (!gets_.empty()) errand.timer = steps_timer_;
  }
  Produce(errand);
}

void IteratorResource::ServeWaiters(Guard& guard) { Serve(guard, gets_); }

std::string IteratorResource::State() const {
  if (!pass_) return "uninitialised";
  std::string state = Text(pass_->fetched, " fetched");
  const size_t turn = pass_->ShardOf(pass_->fetched);
  if (pass_->ended) return state + ", at its end";
  if (pass_->activity == Pass::kParked) return state + ", its dataset is waiting";
  if (devices_.size() > 1 && pass_->buffers[turn].size() >= pass_->buffer_size &&
      gets_.empty(static_cast<int64_t>(turn))) {
    return Text(state, ", stalled until shard ", turn, " is read");
  }
  return state;
}

void IteratorResource::Depict(Snapshot& snapshot) const {
  snapshot.shards = static_cast<int>(devices_.size());
  if (!pass_) return;
  snapshot.capacity = static_cast<int64_t>(pass_->buffer_size);
  snapshot.closed = pass_->ended;
  const size_t most_each = std::max<size_t>(Snapshot::kMostItems / devices_.size(), 1);
  for (uint16_t shard = 0; const Pass::Buffer& buffer : pass_->buffers) {
    snapshot.size += std::ssize(buffer);
    for (size_t i = 0; i < std::min(buffer.size(), most_each) && snapshot.has_room(); ++i) {
      const Fetched& fetched = *buffer[i];
      snapshot.items
          .emplace_back(fetched.error.ok() ? Glimpse::OfFirst(fetched.on_host) : Glimpse("error"))
          .shard = shard;
    }
    ++shard;
  }
}

bool IteratorResource::Discard(Guard& guard) {
  if (pass_) guard.Defer([pass = std::move(pass_)] { pass->Cancel(); });
  return true;
}

}  // namespace millstream
