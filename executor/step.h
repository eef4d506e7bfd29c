// One execution of a schedule: the tensors, and the counters that say which run is ready.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "millstream/executor/ready_queue.h"
#include "millstream/executor/schedule.h"

namespace millstream::executor {

class Job;

// Every run is executed or, in a dead branch or after a failure, skipped. That leaves the counters
// and slots as they began, so a step is used again and again without being reset.
class Step {
 public:
  // Is told when the step has ended, and may then restart or destroy it.
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void OnStepEnd() = 0;
  };

  class Frame;

  Step(const Schedule& schedule, Job& job, Owner& owner);
  ~Step();

  const Schedule& schedule() const { return schedule_; }
  Tensor& feed(size_t index) { return slots_[schedule_.feeds[index]]; }
  Tensor& result(size_t index) { return *Address(schedule_.results[index].value); }
  bool IsLive(const std::vector<Slot>& guards) const {
    for (const Slot guard : guards) {
      if (!slots_[guard].has_value()) return false;
    }
    return true;
  }

  // Makes the first runs ready. Requires: the feeds are set, and the thread has a ReadyQueue.
  void Start(bool measure);

  // Does the whole step on this thread, and tells no one. Requires: the schedule is sequential.
  void RunInOrder();

  // Lets go of the results, after the step has ended.
  void DropSurvivors() {
    for (const Slot slot : schedule_.survivors) slots_[slot].Drop();
  }

 private:
  struct RunState;

  Tensor* Address(const Schedule::Operand& operand) {
    return operand.constant != nullptr ? operand.constant : &slots_[operand.slot];
  }

  void Execute(RunState& state);
  void Compute(const Run& run);
  const Call* CallWatchfully(const Run& run);
  const Call* CallEach(const Call* call, const Call* end);
  const Call* TraceEach(const Call* call, const Call* end);
  void Skip(const Call* call, const Call* end);
  void StartWaiting(RunState& state);
  void StopWaiting(RunState& state);
  void Finish(RunState& state);
  void MakeReady(RunState& state);
  const PlanNode& NodeOf(const Call& call) const;
  void Fail(const Call& call, const absl::Status& error, bool while_waiting = false);

  const Schedule& schedule_;
  Job& job_;
  Owner& owner_;
  bool measure_ = false;

  std::vector<Tensor> slots_;
  std::vector<std::atomic<uint32_t>> slot_readers_;  // For shared values: the runs yet to finish.
  std::vector<Tensor*> operands_;
  std::vector<Call> calls_;
  std::deque<Frame> frames_;
  std::vector<RunState> runs_;
  std::vector<RunState*> first_runs_;
  std::atomic<uint32_t> strands_ = 0;  // Runs that are ready, running or parked.
};

class Step::Frame final : public CallFrame {
 public:
  Frame(Job& job, const PlanNode& node);

  void Finish(absl::Status status) override;

  Job& job;
  const PlanNode& node;
  bool took = false;  // Whether the node has removed an element from a resource in this job.
  Undo undo;
  std::unique_ptr<Owner> loop;  // The state of a loop's body.

 private:
  friend class Step;

  // The kernel's return and its Finish() come in either order. Says whether this is the second.
  bool Meet() {
    return met_.load(std::memory_order_acquire) || met_.exchange(true, std::memory_order_acq_rel);
  }

  const std::string title_;
  RunState* run_ = nullptr;
  std::optional<std::chrono::duration<double>> timeout_;
  absl::Status status_;
  std::atomic<bool> met_ = false;
};

}  // namespace millstream::executor
