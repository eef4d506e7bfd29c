// A program cut into runs, with a slot for each value. This is all that a step reads.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <vector>

#include "millstream/executor/program.h"

namespace millstream::executor {

using Slot = uint32_t;  // A position among a step's tensors.

// A straight line of instructions for one thread. A node that may wait is a run by itself.
struct Run {
  static constexpr int64_t kUnmeasured = -1;

  uint32_t begin = 0;  // In Schedule::instructions.
  uint32_t end = 0;
  bool waits = false;
  bool loops = false;  // If so, what it cost last time says little about the next.
  Device* accelerator = nullptr;

  uint32_t predecessors = 0;
  std::vector<uint32_t> successors;

  std::vector<Slot> guards;  // The run is skipped unless each of these has a value.
  std::vector<Slot> shared;  // Values that other runs read too. The last to finish drops them.

  // The one part of a plan that changes: steps measure it now and then.
  mutable std::atomic<int64_t> nanoseconds = kUnmeasured;
};

// Requires: the program outlives the schedule.
struct Schedule {
  enum Grain : uint8_t {
    kCoarse,  // As few runs as waits, branches and devices allow.
    kFine,    // Also a run for each side of every fork, so that they can go to different threads.
    kSingle,  // A run for each node, so that a seeded schedule can switch between any two.
  };
  static constexpr size_t kGrains = 3;

  struct Operand {
    Tensor* constant = nullptr;  // If null, the value is in `slot`.
    Slot slot = 0;
  };

  // A node's operands are its inputs, its outputs, and the values of which it is the last reader.
  struct Instruction {
    const PlanNode* node;
    uint32_t first_operand;
    uint32_t dying_count;
    uint32_t owned_inputs;  // See Call.
  };

  struct Output {
    Operand value;
    std::vector<Slot> guards;
  };

  Schedule(const Program& program, Grain grain);

  // A run that takes this many nanoseconds goes to another thread if its own has other work. A fine
  // schedule is used only while it keeps threads busy, so there a hand-over need not wake one.
  int64_t worth_sharing() const {
    return grain == kFine ? 2000 : TaskRunner::kWorthAThread.count();
  }

  const Grain grain;

  // Coarse, and nothing waits: one thread can take the runs in order, and needs no counters.
  bool sequential = false;

  std::deque<Run> runs;  // At least one, and each after its predecessors.
  std::vector<Instruction> instructions;
  std::vector<Operand> operands;

  std::vector<Slot> feeds;
  std::vector<Output> results;
  std::vector<Slot> survivors;           // Values that no instruction drops.
  std::vector<uint32_t> sharing_counts;  // For each slot: how many runs list it as shared.
};

}  // namespace millstream::executor
