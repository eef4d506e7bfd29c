// Turns the threads' events into a Trace.
#include <algorithm>
#include <numeric>

#include "millstream/core/hash_map.h"
#include "millstream/executor/plan.h"
#include "millstream/executor/trace/dependencies.h"
#include "millstream/executor/trace/recorder.h"

namespace millstream::executor {
namespace {

constexpr int32_t kNone = Trace::kNone;

template <typename T>
int32_t LastOf(const std::vector<T>& parts) {
  return static_cast<int32_t>(parts.size()) - 1;
}

// Sorts `parts`, and returns each one's new position by its old one.
template <typename T, typename Key>
std::vector<int32_t> SortBy(std::vector<T>& parts, Key key) {
  std::vector<int32_t> order(parts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int32_t position) { return std::pair(key(parts[position]), position); });
  std::vector<T> sorted;
  sorted.reserve(parts.size());
  std::vector<int32_t> moved_to(parts.size());
  for (const int32_t position : order) {
    sorted.push_back(std::move(parts[position]));
    moved_to[position] = LastOf(sorted);
  }
  parts = std::move(sorted);
  return moved_to;
}

bool LooksTheSame(const Trace::State& a, const Trace::State& b) {
  const auto looks = [](const Trace::State& s) {
    return std::tie(s.size, s.capacity, s.closed, s.items, s.waiters, s.holder, s.waiting);
  };
  return looks(a) == looks(b);
}

class Assembler {
 public:
  explicit Assembler(const Recording& recording)
      : trace_{.begin = recording.begin, .end = recording.end, .resources = recording.resources} {
    for (const std::shared_ptr<const Plan>& plan : recording.plans) {
      trace_.plans.push_back({plan->title()});
      plans_[plan.get()] = LastOf(trace_.plans);
      AddNodes(plan->program(), kNone);
    }
    for (const std::vector<Event>& events : recording.threads) {
      lane_ = kNone;
      unclaimed_.clear();
      for (const Event& event : events) std::visit([this](const auto& e) { Add(e); }, event);
    }
  }

  Trace Finish() && {
    for (const Trace::Span& span : trace_.spans) trace_.end = std::max(trace_.end, span.end);
    for (const Trace::State& state : trace_.states) trace_.end = std::max(trace_.end, state.time);
    for (const Wake& wake : wakes_) trace_.end = std::max(trace_.end, wake.time);
    for (const Trace::Step& step : trace_.steps)
      trace_.end = std::max({trace_.end, step.begin, step.end});
    for (Trace::Step& step : trace_.steps) step.end = step.ended ? step.end : trace_.end;
    PutInOrder();
    EndWaits();
    DropRepeatedStates();
    FindDependencies(trace_);
    return std::move(trace_);
  }

 private:
  struct Wake {
    int64_t time;
    int32_t node;
    uint32_t step;
    bool failed;
    int32_t span = kNone;
  };

  // A wake or a state of this thread's that no span has yet been found to contain.
  struct Unclaimed {
    int64_t time;
    bool is_wake;
    int32_t position;
  };

  void AddNodes(const Program& program, int32_t loop) {
    for (const auto& node : program.nodes) {
      const bool is_own = node->Is(kFeedOp) || node->Is(kResultOp);
      Trace::Node added{node->name,           node->op, is_own ? "" : ShortName(node->device),
                        LastOf(trace_.plans), loop,     node->kernel.run != nullptr};
      for (const Edge& input : node->inputs) added.inputs.push_back(nodes_.at(input.node));
      for (const Edge& edge : node->after) added.after.push_back(nodes_.at(edge.node));
      for (const auto& [name, op] : node->absorbed) added.absorbed.push_back({name, op});
      trace_.nodes.push_back(std::move(added));
      nodes_[node.get()] = LastOf(trace_.nodes);
      if (node->body) AddNodes(*node->body, LastOf(trace_.nodes));
    }
  }

  int32_t StepOf(uint32_t number) {
    const auto [entry, is_new] = steps_.try_emplace(number, std::ssize(trace_.steps));
    if (is_new) trace_.steps.push_back({number, kNone, trace_.begin, trace_.end});
    return entry->second;
  }

  int32_t ThreadLane() {
    if (lane_ != kNone) return lane_;
    trace_.lanes.push_back({Text("thread ", trace_.lanes.size() - streams_.size() + 1)});
    return lane_ = LastOf(trace_.lanes);
  }

  int32_t StreamLane(const Device& device) {
    const auto [entry, is_new] = streams_.try_emplace(&device, std::ssize(trace_.lanes));
    if (is_new) trace_.lanes.push_back({ShortName(&device), /*is_stream=*/true});
    return entry->second;
  }

  void Add(const event::StepBegan& began) {
    Trace::Step& step = trace_.steps[StepOf(began.step)];
    step.plan = plans_.at(began.plan);
    step.begin = std::max(began.time, trace_.begin);
  }

  void Add(const event::StepEnded& ended) {
    Trace::Step& step = trace_.steps[StepOf(ended.step)];
    step.end = ended.time;
    step.ended = true;
    if (ended.code != absl::StatusCode::kOk) step.error = absl::StatusCodeToString(ended.code);
  }

  void Add(const event::Ran& ran) {
    const bool on_stream = ran.how == event::Ran::kOnStream;
    if (ran.end < trace_.begin) return;
    Trace::Span span{.node = nodes_.at(ran.node),
                     .step = StepOf(ran.step),
                     .lane = on_stream ? StreamLane(*ran.node->accelerator) : ThreadLane(),
                     .begin = std::max(ran.begin, trace_.begin),
                     .end = ran.end,
                     .done = ran.end,
                     .unfinished = ran.how == event::Ran::kBeganToWait,
                     .failed = ran.how == event::Ran::kFailed};
    if (on_stream) {  // The run was submitted at `begin`, but had to wait for the one before.
      int64_t& free_at = streams_free_at_[span.lane];
      span.begin = std::clamp(std::exchange(free_at, span.end), span.begin, span.end);
    }
    trace_.steps[span.step].plan = trace_.nodes[span.node].plan;
    const auto position = static_cast<int32_t>(trace_.spans.size());
    for (; !on_stream && !unclaimed_.empty() && unclaimed_.back().time >= ran.begin;
         unclaimed_.pop_back()) {
      const Unclaimed& inside = unclaimed_.back();
      (inside.is_wake ? wakes_[inside.position].span : trace_.states[inside.position].span) =
          position;
      if (!inside.is_wake) span.resource = trace_.states[inside.position].resource;
    }
    trace_.spans.push_back(span);
  }

  void Add(const event::WaitEnded& ended) {
    wakes_.push_back({ended.time, nodes_.at(ended.node), ended.step, ended.failed});
    unclaimed_.push_back({ended.time, /*is_wake=*/true, LastOf(wakes_)});
  }

  void Add(const event::Changed& changed) {
    trace_.states.push_back({.resource = static_cast<int32_t>(changed.resource),
                             .time = changed.time,
                             .size = changed.size,
                             .capacity = changed.capacity,
                             .shards = changed.shards,
                             .closed = changed.closed,
                             .waiters = changed.waiters,
                             .holder = changed.holder});
    unclaimed_.push_back({changed.time, /*is_wake=*/false, LastOf(trace_.states)});
  }

  void Add(const event::Waiting& waiting) {
    trace_.states.back().waiting.assign(waiting.steps.begin(),
                                        waiting.steps.begin() + waiting.count);
  }

  void Add(const Glimpse& item) {
    trace_.states.back().items.push_back({item.Label(), item.shard, item.missing});
  }

  // Steps of which too little is left go too.
  void PutInOrder() {
    const auto is_lost = [&](const Trace::Step& step) {
      return step.plan == kNone || step.end < trace_.begin;
    };
    const std::vector<int32_t> step_at =
        SortBy(trace_.steps, [&](const Trace::Step& s) { return std::pair(is_lost(s), s.begin); });
    std::erase_if(trace_.steps, is_lost);
    const std::vector<int32_t> span_at =
        SortBy(trace_.spans, [](const Trace::Span& s) { return std::pair(s.begin, -s.end); });
    const auto move = [&](int32_t& span) { span = span == kNone ? kNone : span_at[span]; };
    for (Trace::Span& span : trace_.spans) span.step = step_at[span.step];
    for (Wake& wake : wakes_) move(wake.span);
    for (Trace::State& state : trace_.states) move(state.span);
    std::ranges::sort(wakes_, {}, &Wake::time);
    SortBy(trace_.states, [](const Trace::State& state) { return state.time; });
  }

  // A wake ends the latest wait that its node began in its step.
  void EndWaits() {
    HashMap<std::pair<int64_t, int32_t>, Trace::Span*> waiting;
    auto next = trace_.spans.begin();
    for (const Wake& wake : wakes_) {
      for (; next != trace_.spans.end() && next->begin <= wake.time; ++next) {
        if (next->unfinished) waiting[{trace_.steps[next->step].number, next->node}] = &*next;
      }
      const auto entry = waiting.extract({wake.step, wake.node});
      if (!entry) continue;
      Trace::Span& span = *entry.mapped();
      span.unfinished = false;
      span.failed = wake.failed;
      if (wake.time <= span.end) continue;
      span.parked = true;
      span.done = wake.time;
      span.woken_by = wake.span;
    }
    for (Trace::Span& span : trace_.spans) {
      if (!span.unfinished) continue;
      span.parked = true;
      span.done = trace_.end;
    }
  }

  // A resource reports whenever it may have changed.
  void DropRepeatedStates() {
    std::vector<Trace::State> kept;
    std::vector<int32_t> latest(trace_.resources.size(), kNone);
    for (Trace::State& state : trace_.states) {
      int32_t& previous = latest[state.resource];
      if (state.time < trace_.begin) continue;
      if (previous != kNone && LooksTheSame(kept[previous], state)) continue;
      kept.push_back(std::move(state));
      previous = LastOf(kept);
    }
    trace_.states = std::move(kept);
  }

  Trace trace_;
  HashMap<const Plan*, int32_t> plans_;
  HashMap<const PlanNode*, int32_t> nodes_;
  HashMap<uint32_t, int32_t> steps_;
  HashMap<const Device*, int32_t> streams_;
  HashMap<int32_t, int64_t> streams_free_at_;
  std::vector<Wake> wakes_;

  // About the thread whose events are being read.
  int32_t lane_ = kNone;
  std::vector<Unclaimed> unclaimed_;
};

}  // namespace

Trace Assemble(const Recording& recording) { return Assembler(recording).Finish(); }

}  // namespace millstream::executor
