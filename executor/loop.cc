#include "millstream/executor/loop.h"

#include <set>

#include "millstream/executor/job.h"
#include "millstream/resources/datasets/dataset.h"

namespace millstream::executor {
namespace {

// A loop that gets this far may go on for ever, and must not keep other work waiting.
constexpr int kIterationsOfAShortLoop = 4096;

constexpr std::chrono::milliseconds kTimeBeforeMoving{5};

struct LoopPlan {
  LoopPlan(const Program& body, Schedule::Grain grain, bool moves_to_pool)
      : schedule(body, grain), variables(body.loop_variables), moves_to_pool(moves_to_pool) {
    std::set<Slot> guards;
    for (const Schedule::Output& next : std::span(schedule.results).first(variables)) {
      guards.insert(next.guards.begin(), next.guards.end());
    }
    going_on.assign(guards.begin(), guards.end());
  }

  Schedule schedule;
  size_t variables;
  bool moves_to_pool;
  std::vector<Slot> going_on;
};

// Most loop variables are scalars that a kernel has only just stored. The processor forwards such a
// store to a load of the same width at once, but makes the wider loads of a whole copy wait.
void HandOver(const Tensor& from, Tensor& to) {
  const bool scalars = from.rank() == 0 && to.rank() == 0 && to.dtype() == from.dtype() &&
                       from.buffer() == nullptr && to.buffer() == nullptr;
  if (scalars && SizeOf(from.dtype()) == sizeof(int32_t)) {
    std::memcpy(to.mutable_data(), from.data(), sizeof(int32_t));
  } else {
    to = from;
  }
}

// One job's state for one loop node.
class Loop final : public Step::Owner, Work {
 public:
  static absl::Status Run(const Call& call) {
    auto& frame = static_cast<Step::Frame&>(*call.frame);
    if (!frame.loop) frame.loop = std::make_unique<Loop>(call, frame.job);
    return static_cast<Loop&>(*frame.loop).Start();
  }

  Loop(const Call& call, Job& job)
      : call_(call), plan_(call.state<LoopPlan>()), job_(job), step_(plan_.schedule, job, *this) {
    inbox = &job.control();
    for (size_t i = 0; i < plan_.variables; ++i) {
      if (&step_.result(i) != &step_.feed(i))
        handovers_.push_back({&step_.result(i), &step_.feed(i)});
    }
    const std::set<Slot> feeds(plan_.schedule.feeds.begin(), plan_.schedule.feeds.end());
    for (const Schedule::Output& result : plan_.schedule.results) {
      if (result.value.constant != nullptr || feeds.contains(result.value.slot)) continue;
      temporaries_.push_back(&step_.result(&result - plan_.schedule.results.data()));
    }
  }

 private:
  struct Handover {
    const Tensor* from;
    Tensor* to;
  };

  absl::Status Start() {
    for (size_t i = 0; i < call_.input_count; ++i) step_.feed(i) = call_.TakeInput(i);
    if (plan_.moves_to_pool) move_at_ = Clock::now() + kTimeBeforeMoving;
    if (!plan_.schedule.sequential) {
      step_.Start(/*measure=*/true);
    } else if (plan_.moves_to_pool) {
      Execute();
    } else {
      Iterate();
      return Leave();
    }
    return absl::OkStatus();
  }

  // Runs a body that never waits. False if the loop has left this thread before its end.
  bool Iterate() {
    std::optional<ReadyQueue::Busy> busy;
    int64_t iterations = 0;
    do {
      if (MoveIfDue()) return false;
      if (++iterations == kIterationsOfAShortLoop) busy.emplace();
      step_.RunInOrder();
    } while (Advance());
    return true;
  }

  bool MoveIfDue() {
    if (move_at_ == kNever || Clock::now() < move_at_) return false;
    move_at_ = kNever;
    if (inbox->has_readers()) {
      inbox->Push(*this);
      return true;
    }
    const std::shared_ptr<IteratorContext> iterator = job_.client().iterator.lock();
    if (!iterator) return false;
    iterator->Postpone(
        [this] {
          move_at_ = Clock::now() + kTimeBeforeMoving;
          inbox->RunHere(*this);
        },
        *call_.frame->wait.timer);
    return true;
  }

  // Goes on from the start of an iteration.
  void Execute() override {
    if (!plan_.schedule.sequential) return step_.Start(/*measure=*/false);
    if (Iterate()) call_.frame->Finish(Leave());
  }

  void OnStepEnd() override {
    if (!Advance()) return call_.frame->Finish(Leave());
    if (!MoveIfDue()) Execute();
  }

  // Sets up the next iteration, if there is to be one.
  bool Advance() {
    if (job_.lookout().ShouldStop() || !step_.IsLive(plan_.going_on)) return false;
    for (const auto& [from, to] : handovers_) HandOver(*from, *to);
    for (Tensor* value : temporaries_) value->Drop();
    return true;
  }

  absl::Status Leave() {
    // The job already has its error. This one only keeps the loop's readers from running.
    absl::Status status =
        job_.verdict().failed() ? Aborted("the loop was stopped") : absl::OkStatus();
    for (size_t i = 0; i < call_.output_count && status.ok(); ++i) {
      const size_t result = plan_.variables + i;
      if (!step_.IsLive(plan_.schedule.results[result].guards)) {
        status = InvalidArgument("the loop stopped without reaching its exit");
        break;
      }
      call_.output(i) = step_.result(result);
    }
    step_.DropSurvivors();
    return status;
  }

  const Call& call_;
  const LoopPlan& plan_;
  Job& job_;
  Step step_;
  Deadline move_at_ = kNever;
  std::vector<Handover> handovers_;
  std::vector<Tensor*> temporaries_;  // Results that each iteration computes anew.
};

}  // namespace

Kernel LoopKernel(const Program& body, Schedule::Grain grain, bool moves_to_pool) {
  const auto plan =
      std::make_shared<LoopPlan>(body, grain, moves_to_pool && grain == Schedule::kCoarse);
  return {.run = Loop::Run,
          .state = plan,
          .waits = plan->moves_to_pool || !plan->schedule.sequential,
          .needs_frame = true};
}

}  // namespace millstream::executor
