// Gives each value a slot, and decides who drops it.
#include "millstream/executor/schedule.h"

#include "millstream/executor/passes/group_runs.h"

namespace millstream::executor {
namespace {

constexpr uint32_t kNoRun = UINT32_MAX;

struct Lifetime {
  uint32_t producer = kNoRun;           // Feeds have none.
  std::vector<uint32_t> other_readers;  // Runs besides the producer.
  const PlanNode* last_user = nullptr;  // The last reader, or else the node that made it.
  bool survives = false;
  Slot slot = 0;
};

class Builder {
 public:
  Builder(Schedule& schedule, const Program& program, const Grouping& grouping)
      : schedule_(schedule), program_(program), grouping_(grouping) {
    for (const auto& node : program.nodes) {
      first_value_.push_back(values_.size());
      values_.resize(values_.size() + node->output_ports.size());
    }
  }

  void Build() {
    FindLifetimes();
    for (PlanNode* feed : program_.feeds) {
      Lifetime& value = Of(feed->output());
      value.survives = value.survives || value.last_user == nullptr;
      schedule_.feeds.push_back(Assign(value));
    }
    for (const Grouping::Group& group : grouping_.groups) AddRun(group);
    for (const Lifetime& value : values_) {
      if (!IsShared(value)) continue;
      schedule_.sharing_counts[value.slot] = value.other_readers.size();
      for (const uint32_t run : value.other_readers)
        schedule_.runs[run].shared.push_back(value.slot);
    }
    for (size_t i = 0; i < program_.results.size(); ++i) {
      schedule_.results.push_back(
          {OperandFor(program_.results[i]->inputs[0]), SlotsOf(grouping_.result_guards[i])});
    }
  }

 private:
  Lifetime& Of(const Edge& edge) { return values_[first_value_[edge.node->index] + edge.port]; }

  void FindLifetimes() {
    for (uint32_t run = 0; const Grouping::Group& group : grouping_.groups) {
      for (PlanNode* node : group.nodes) NoteUses(*node, run);
      for (const Edge& guard : group.guards) Of(guard).survives = true;
      ++run;
    }
    for (const PlanNode* result : program_.results) Of(result->inputs[0]).survives = true;
    for (const Guards& guards : grouping_.result_guards) {
      for (const Edge& guard : guards) Of(guard).survives = true;
    }
    if (program_.loop_variables == 0) return;
    for (PlanNode* invariant : std::span(program_.feeds).subspan(program_.loop_variables)) {
      Of(invariant->output()).survives = true;
    }
  }

  void NoteUses(PlanNode& node, uint32_t run) {
    for (const Edge& input : node.inputs) {
      if (input.constant() != nullptr) continue;
      Lifetime& value = Of(input);
      value.last_user = &node;
      const bool listed = !value.other_readers.empty() && value.other_readers.back() == run;
      if (run != value.producer && !listed) value.other_readers.push_back(run);
    }
    for (int port = 0; std::cmp_less(port, node.output_ports.size()); ++port) {
      Of(node.output(port)).producer = run;
      Of(node.output(port)).last_user = &node;
    }
  }

  // Whether runs that may overlap read the value, so that its last reader is not known in advance.
  bool IsShared(const Lifetime& value) const {
    return !schedule_.sequential && !value.survives && value.other_readers.size() > 1;
  }

  void AddRun(const Grouping::Group& group) {
    const uint32_t position = schedule_.runs.size();
    Run& run = schedule_.runs.emplace_back();
    run.waits = group.waits;
    run.loops = std::ranges::any_of(group.nodes, [](const PlanNode* n) { return n->Is(kLoopOp); });
    run.accelerator = group.accelerator;
    run.guards = SlotsOf(group.guards);
    run.predecessors = group.predecessors.size();
    for (const uint32_t before : group.predecessors) {
      schedule_.runs[before].successors.push_back(position);
    }
    if (!schedule_.sequential) free_slots_.clear();
    run.begin = schedule_.instructions.size();
    for (PlanNode* node : group.nodes) AddInstruction(*node, position);
    run.end = schedule_.instructions.size();
  }

  void AddInstruction(PlanNode& node, uint32_t run) {
    std::vector<Schedule::Operand>& operands = schedule_.operands;
    Schedule::Instruction instruction{&node, static_cast<uint32_t>(operands.size()), 0, 0};
    std::vector<Edge> used = node.inputs;
    for (int port = 0; std::cmp_less(port, node.output_ports.size()); ++port) {
      Assign(Of(used.emplace_back(node.output(port))));
    }
    for (const Edge& edge : used) operands.push_back(OperandFor(edge));

    for (size_t i = 0; i < used.size(); ++i) {
      Lifetime& value = Of(used[i]);
      if (value.last_user != &node || value.survives || IsShared(value)) continue;
      value.last_user = nullptr;  // Drops it once, even if it is two of the inputs.
      operands.push_back({.slot = value.slot});
      ++instruction.dying_count;
      if (i < 32 && std::ranges::count(node.inputs, used[i]) == 1)
        instruction.owned_inputs |= 1U << i;
      if (schedule_.sequential ? value.producer != kNoRun : value.producer == run) {
        free_slots_.push_back(value.slot);
      }
    }
    schedule_.instructions.push_back(instruction);
  }

  // The most recently freed slot is the likeliest to be in the cache.
  Slot Assign(Lifetime& value) {
    if (free_slots_.empty()) {
      value.slot = schedule_.sharing_counts.size();
      schedule_.sharing_counts.push_back(0);
    } else {
      value.slot = free_slots_.back();
      free_slots_.pop_back();
    }
    if (value.survives) schedule_.survivors.push_back(value.slot);
    return value.slot;
  }

  Schedule::Operand OperandFor(const Edge& edge) {
    if (edge.constant() != nullptr) return {.constant = &edge.node->constants[edge.port]};
    return {.slot = Of(edge).slot};
  }

  std::vector<Slot> SlotsOf(const Guards& guards) {
    std::vector<Slot> slots;
    for (const Edge& guard : guards) slots.push_back(Of(guard).slot);
    return slots;
  }

  Schedule& schedule_;
  const Program& program_;
  const Grouping& grouping_;
  std::vector<size_t> first_value_;  // By node.
  std::vector<Lifetime> values_;
  std::vector<Slot> free_slots_;
};

}  // namespace

Schedule::Schedule(const Program& program, Grain grain) : grain(grain) {
  const Grouping grouping = GroupRuns(program, grain);
  sequential = grain == kCoarse && std::ranges::none_of(grouping.groups, &Grouping::Group::waits);
  Builder(*this, program, grouping).Build();
}

}  // namespace millstream::executor
