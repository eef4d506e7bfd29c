#include "millstream/executor/trace/recorder.h"

#include "millstream/executor/plan.h"

namespace millstream::executor {
namespace {

constexpr size_t kEventsPerPage = 1024;

// Unlike an address, a serial is never used twice.
std::atomic<uint64_t> last_serial = 0;

uint32_t Clamp(int64_t count) { return std::clamp<int64_t>(count, 0, UINT32_MAX); }

}  // namespace

struct Recorder::Page {
  std::span<const Event> written() const {
    return std::span(events).first(size.load(std::memory_order_acquire));
  }

  size_t writer = 0;
  int64_t filled_at = 0;
  std::atomic<size_t> size = 0;
  std::array<Event, kEventsPerPage> events;
};

Recorder::Recorder(size_t most_bytes)
    : serial_(++last_serial), most_pages_(std::max<size_t>(most_bytes / sizeof(Page), 2)) {}

Recorder::~Recorder() = default;

uint32_t Recorder::BeginStep(const Plan& plan) {
  uint32_t step = 0;
  {
    const LockGuard guard(lock_);
    if (stopped_) return 0;
    if (!known_plans_.contains(&plan)) {
      if (plans_.size() == kMostPlans) return 0;
      plans_.push_back(plan.shared_from_this());
      known_plans_.insert(&plan);
    }
    step = ++steps_;
  }
  if (step != 0) Write(event::StepBegan{Now(), step, &plan});
  return step;
}

void Recorder::Write(std::span<const Event> events) {
  static constinit thread_local std::pair<uint64_t, Page*> current{0, nullptr};
  auto& [serial, page] = current;
  if (serial != serial_ ||
      page->size.load(std::memory_order_relaxed) + events.size() > kEventsPerPage) [[unlikely]] {
    try {
      current = {serial_, &TurnPage(events.size())};
    } catch (const std::bad_alloc&) {  // A gap in the trace is better than a failed step.
      serial = 0;
      return;
    }
  }
  const size_t size = page->size.load(std::memory_order_relaxed);
  for (size_t i = 0; i < events.size(); ++i) page->events[size + i] = events[i];
  page->size.store(size + events.size(), std::memory_order_release);
}

// This thread's page, with room for `needed` events.
Recorder::Page& Recorder::TurnPage(size_t needed) {
  const LockGuard guard(lock_);
  Writer& writer =
      writers_.try_emplace(std::this_thread::get_id(), Writer{writers_.size(), {}}).first->second;
  if (writer.page) {
    if (writer.page->size + needed <= kEventsPerPage) return *writer.page;
    writer.page->filled_at = Now();
    full_pages_.push_back(std::move(writer.page));
  }
  if (!full_pages_.empty() && (stopped_ || full_pages_.size() + writers_.size() > most_pages_)) {
    writer.page = std::move(full_pages_.front());
    full_pages_.pop_front();
    dropped_until_ = writer.page->filled_at;
    writer.page->size = 0;
  } else {
    writer.page = std::make_unique<Page>();
  }
  writer.page->writer = writer.number;
  return *writer.page;
}

std::optional<uint32_t> Recorder::Accept(const Resource& resource) {
  const LockGuard guard(lock_);
  if (stopped_ || resources_.size() == kMostResources) return std::nullopt;
  resources_.push_back(
      {std::string(resource.kind()), resource.name().name, ShortName(resource.device())});
  return resources_.size() - 1;
}

void Recorder::OnChange(uint32_t resource, const Snapshot& snapshot) {
  absl::InlinedVector<Event, 2 + Snapshot::kMostItems> events;
  events.emplace_back(event::Changed{Now(), resource, Clamp(snapshot.size),
                                     Clamp(snapshot.capacity),
                                     static_cast<uint32_t>(snapshot.waiters), snapshot.holder,
                                     static_cast<uint16_t>(snapshot.shards), snapshot.closed});
  if (!snapshot.waiting.empty()) {
    event::Waiting waiting{static_cast<uint32_t>(snapshot.waiting.size()), {}};
    std::ranges::copy(snapshot.waiting, waiting.steps.begin());
    events.emplace_back(waiting);
  }
  for (size_t i = 0; i < std::min(snapshot.items.size(), Snapshot::kMostItems); ++i) {
    events.emplace_back(snapshot.items[i]);
  }
  Write({events.data(), events.size()});
}

Recording Recorder::Stop() {
  const LockGuard guard(lock_);
  stopped_ = true;
  Recording recording{.begin = dropped_until_,
                      .end = Now(),
                      .plans = std::move(plans_),
                      .resources = std::move(resources_),
                      .threads = std::vector<std::vector<Event>>(writers_.size())};
  const auto collect = [&](const Page& page) {
    const std::span<const Event> written = page.written();
    std::vector<Event>& events = recording.threads[page.writer];
    events.insert(events.end(), written.begin(), written.end());
  };
  for (; !full_pages_.empty(); full_pages_.pop_front()) collect(*full_pages_.front());
  for (const auto& [thread, writer] : writers_) {
    if (writer.page) collect(*writer.page);
  }
  return recording;
}

}  // namespace millstream::executor
