#include "millstream/executor/step.h"

#include "millstream/executor/job.h"

namespace millstream::executor {
namespace {

// How often a long run looks up from its work, in nanoseconds.
constexpr int64_t kLookUpEvery = TaskRunner::kWorthAThread.count();

Work::Cost CostOf(const Run& run, const Schedule& schedule) {
  const int64_t nanoseconds = run.nanoseconds.load(std::memory_order_relaxed);
  if (nanoseconds >= schedule.worth_sharing()) return Work::kExpensive;
  return nanoseconds == Run::kUnmeasured || run.loops ? Work::kUnknown : Work::kCheap;
}

// Records how long a run takes, if `enabled`.
class Stopwatch {
 public:
  Stopwatch(const Run& run, bool enabled) : run_(enabled ? &run : nullptr) {
    if (enabled) start_ = Clock::now();
  }
  ~Stopwatch() {
    if (run_ == nullptr) return;
    const std::chrono::nanoseconds elapsed = Clock::now() - start_;
    run_->nanoseconds.store(elapsed.count(), std::memory_order_relaxed);
  }

 private:
  const Run* run_;
  Clock::time_point start_;
};

[[gnu::always_inline]] inline void DropDying(const Call& call) {
  Tensor* const* dying = call.operands + call.input_count + call.output_count;
  for (uint32_t i = 0; i < call.dying_count; ++i) dying[i]->Drop();
}

// Whether this was the last of `total` arrivals. If so, the counter is ready for the next step.
bool ArriveLast(std::atomic<uint32_t>& arrivals, uint32_t total) {
  if (total == 1) return true;
  if (arrivals.fetch_add(1, std::memory_order_acq_rel) + 1 < total) return false;
  arrivals.store(0, std::memory_order_relaxed);
  return true;
}

}  // namespace

struct Step::RunState final : Work {
  void Execute() override { step->Execute(*this); }

  Step* step = nullptr;
  const Run* run = nullptr;
  std::atomic<uint32_t> finished_predecessors = 0;
  bool resuming = false;
};

Step::Frame::Frame(Job& job, const PlanNode& node)
    : job(job), node(node), title_(node.kernel.waits ? node.Title() : "") {
  if (!node.kernel.waits) return;
  wait.who = title_;
  const int64_t timeout_ms = node.attrs.Get<int64_t>("timeout_ms").value_or(-1);
  if (timeout_ms >= 0) timeout_ = std::chrono::duration<double, std::milli>(timeout_ms);
}

Step::Step(const Schedule& schedule, Job& job, Owner& owner)
    : schedule_(schedule),
      job_(job),
      owner_(owner),
      slots_(schedule.sharing_counts.size()),
      slot_readers_(slots_.size()),
      runs_(schedule.runs.size()) {
  operands_.reserve(schedule.operands.size());
  for (const Schedule::Operand& operand : schedule.operands) operands_.push_back(Address(operand));

  calls_.reserve(schedule.instructions.size());
  for (const auto& [node, first_operand, dying_count, owned_inputs] : schedule.instructions) {
    const Kernel& kernel = node->kernel;
    Frame* frame = kernel.waits || kernel.needs_frame ? &frames_.emplace_back(job, *node) : nullptr;
    calls_.push_back({kernel.run, kernel.state.get(), operands_.data() + first_operand, frame,
                      static_cast<uint32_t>(node->inputs.size()),
                      static_cast<uint32_t>(node->output_ports.size()), dying_count, owned_inputs});
    if (frame != nullptr) job.Enrol(*frame, /*top_level=*/&owner == &job);
  }

  for (size_t i = 0; i < runs_.size(); ++i) {
    RunState& state = runs_[i];
    state.inbox = &job.control();
    state.step = this;
    state.run = &schedule.runs[i];
    if (state.run->waits) static_cast<Frame*>(calls_[state.run->begin].frame)->run_ = &state;
    if (schedule.sequential ? i == 0 : state.run->predecessors == 0) first_runs_.push_back(&state);
  }
}

Step::~Step() = default;

void Step::Start(bool measure) {
  measure_ = measure;
  const size_t count = first_runs_.size();
  strands_.store(count, std::memory_order_relaxed);
  for (size_t i = 1; i < count; ++i) job_.client().Enter();
  for (size_t i = 0; i < count; ++i) MakeReady(*first_runs_[i]);
}

void Step::MakeReady(RunState& state) { ReadyQueue::Add(state, CostOf(*state.run, schedule_)); }

void Step::RunInOrder() {
  for (const RunState& state : runs_) Compute(*state.run);
}

void Step::Execute(RunState& state) {
  if (schedule_.sequential) {
    RunInOrder();
    return owner_.OnStepEnd();
  }
  if (std::exchange(state.resuming, false)) return StopWaiting(state);
  const Run& run = *state.run;
  if (run.waits && !job_.verdict().failed() && IsLive(run.guards)) return StartWaiting(state);
  Compute(run);
  Finish(state);
}

inline void Step::Compute(const Run& run) {
  const Call* next = calls_.data() + run.begin;
  const Call* end = calls_.data() + run.end;
  if (!job_.verdict().failed() && IsLive(run.guards)) {
    if (measure_ || run.accelerator != nullptr) {
      next = CallWatchfully(run);
    } else {
      next = job_.tracer().on() ? TraceEach(next, end) : CallEach(next, end);
    }
  }
  if (next != end) Skip(next, end);
}

// The inner loop of the whole runtime. Returns the call that failed, or `end`.
[[gnu::always_inline]] inline const Call* Step::CallEach(const Call* call, const Call* end) {
  try {
    for (; call != end; ++call) {
      if (const absl::Status status = call->run(*call); !status.ok()) [[unlikely]] {
        Fail(*call, status);
        break;
      }
      DropDying(*call);
    }
  } catch (...) {
    Fail(*call, CurrentExceptionAsStatus());
  }
  return call;
}

// The same, with a span for each call.
const Call* Step::TraceEach(const Call* call, const Call* end) {
  const Tracer& tracer = job_.tracer();
  for (int64_t time = tracer.Now(); call != end; ++call) {
    const bool failed = CallEach(call, call + 1) == call;
    time = tracer.Computed(NodeOf(*call), time, failed);
    if (failed) break;
  }
  return call;
}

// The same for a run that is on an accelerator, or is being measured, as all long ones always are.
// It looks up from the work every so often to see whether the job should stop.
const Call* Step::CallWatchfully(const Run& run) {
  const Stopwatch stopwatch(run, measure_);
  std::optional<ReadyQueue::Busy> busy;
  if (CostOf(run, schedule_) == Work::kExpensive) busy.emplace();
  const Call* next = calls_.data() + run.begin;
  const Call* end = calls_.data() + run.end;
  const int64_t nanoseconds = run.nanoseconds.load(std::memory_order_relaxed);
  const int64_t stride =
      nanoseconds < 0 ? 1 : 1 + ((end - next) * kLookUpEvery / (nanoseconds + 1));

  if (run.accelerator != nullptr) run.accelerator->BeginRun();
  while (next != end && !job_.lookout().ShouldStopComputing()) {
    const Call* pause = next + std::min(stride, end - next);
    next = job_.tracer().on() ? TraceEach(next, pause) : CallEach(next, pause);
  }
  if (run.accelerator == nullptr) return next;
  if (const absl::Status status = run.accelerator->EndRun(); !status.ok()) {
    job_.verdict().Fail(InContext(run.accelerator->name(), status));
  }
  if (job_.tracer().on() && run.begin != run.end) job_.tracer().Submitted(NodeOf(end[-1]));
  return next;
}

void Step::Skip(const Call* call, const Call* end) {
  for (; call != end; ++call) {
    for (uint32_t i = 0; i < call->output_count; ++i) call->output(i).Clear();
    DropDying(*call);
  }
}

void Step::StartWaiting(RunState& state) {
  const Call& call = calls_[state.run->begin];
  auto& frame = static_cast<Frame&>(*call.frame);
  frame.met_.store(false, std::memory_order_relaxed);
  frame.wait.client = &job_.client();
  if (frame.timeout_) frame.wait.deadline = DeadlineAfter(*frame.timeout_);
  if (frame.wait.deadline != kNever) ++job_.control().timed_waits;
  if (frame.node.effect >= kTakes) job_.lookout().Commit();
  const int64_t begin = job_.tracer().on() ? job_.tracer().Now() : 0;
  {
    const Stopwatch stopwatch(*state.run, measure_);
    absl::Status status;
    try {
      status = call.run(call);
    } catch (...) {
      status = CurrentExceptionAsStatus();
    }
    if (!status.ok() && !frame.met_.load(std::memory_order_acquire))
      frame.Finish(std::move(status));
  }
  if (job_.tracer().on()) job_.tracer().BeganToWait(frame.node, begin);
  if (frame.Meet()) StopWaiting(state);  // Otherwise it has parked, and this thread moves on.
}

void Step::Frame::Finish(absl::Status status) {
  if (job.tracer().on()) job.tracer().WaitEnded(node, !status.ok());
  status_ = std::move(status);
  if (!Meet()) return;
  run_->resuming = true;
  ReadyQueue::Add(*run_, Work::kCheap);
}

void Step::StopWaiting(RunState& state) {
  const Call& call = calls_[state.run->begin];
  auto& frame = static_cast<Frame&>(*call.frame);
  if (frame.wait.deadline != kNever) --job_.control().timed_waits;
  if (frame.status_.ok()) {
    frame.took = true;
    DropDying(call);
  } else {
    Fail(call, frame.status_, /*while_waiting=*/true);
    Skip(&call, &call + 1);
  }
  Finish(state);
}

// Another thread may end the step as soon as this one has passed on or given up its strand, so
// that is the last thing that it does with the step.
void Step::Finish(RunState& state) {
  for (const Slot slot : state.run->shared) {
    if (ArriveLast(slot_readers_[slot], schedule_.sharing_counts[slot])) slots_[slot].Drop();
  }
  RunState* heir = nullptr;
  for (const uint32_t position : state.run->successors) {
    RunState& successor = runs_[position];
    if (!ArriveLast(successor.finished_predecessors, successor.run->predecessors)) continue;
    if (heir != nullptr) {
      strands_.fetch_add(1, std::memory_order_relaxed);
      job_.client().Enter();
      MakeReady(*heir);
    }
    heir = &successor;
  }
  if (heir != nullptr) return MakeReady(*heir);

  if (strands_.load(std::memory_order_acquire) > 1) {
    const std::shared_ptr<Client> client = job_.client().shared_from_this();
    if (strands_.fetch_sub(1, std::memory_order_acq_rel) > 1) return client->Leave();
  }
  owner_.OnStepEnd();
}

const PlanNode& Step::NodeOf(const Call& call) const {
  return *schedule_.instructions[&call - calls_.data()].node;
}

void Step::Fail(const Call& call, const absl::Status& error, bool while_waiting) {
  job_.verdict().Fail(InContext(NodeOf(call).Title(), error), while_waiting);
}

}  // namespace millstream::executor
