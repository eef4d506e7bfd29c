#include <algorithm>

#include "millstream/core/text.h"
#include "millstream/tests/exploration/check.h"

namespace millstream::exploration {
namespace {

using enum Verb;
using Code = absl::StatusCode;

// Whether a line of the step's error names the op's node, and then says `what`.
bool Mentions(const Run& run, const Op& op, std::string_view what) {
  const std::string_view message(run.status.message().data(), run.status.message().size());
  const std::string name = op.action.name() + "\"";
  for (size_t at = message.find(name); at != std::string::npos; at = message.find(name, at + 1)) {
    const std::string_view line = message.substr(at, message.find('\n', at) - at);
    if (line.find(what) != std::string::npos) return true;
  }
  return false;
}

bool WasInterrupted(const Op& op) { return op.stopped && absl::IsCancelled(op.status); }

// One step, with its ops.
class StepView {
 public:
  StepView(const Journal& journal, const Run& run)
      : journal_(journal), run_(run), branches_(journal.program().steps[run.step]) {
    for (const Op& op : journal.ops()) {
      if (op.run == &run) (op.undone == nullptr ? ops_ : put_backs_).push_back(&op);
    }
  }

  const Run& run() const { return run_; }
  const std::vector<const Op*>& ops() const { return ops_; }

  // Whether, at `time`, each branch has either run to its end or has an op that is waiting.
  bool IsStalled(Time time) const {
    return std::ranges::all_of(branches_, [&](const Branch& branch) {
      return std::ranges::any_of(ops_, [&](const Op* op) {
        if (&branches_[op->action.branch] != &branch) return false;
        const bool is_last = op->action.id == branch.actions.back() && op->turn == branch.turns - 1;
        return op->Contains(time) || (is_last && op->finish < time);
      });
    });
  }

  std::string Check() const {
    for (const Pause& pause : journal_.pauses) {
      if (pause.idle && run_.Contains(pause.time) && !MayIdle(pause.time)) {
        return Text("at ", pause.time, " nothing runs, yet it could go on or end");
      }
    }
    return run_.status.ok() ? CheckSuccess() : CheckFailure();
  }

 private:
  bool MayIdle(Time time) const {
    const auto waits = [&](const Op* op) { return op->Contains(time); };
    const auto has_failed = [&](const Op* op) { return op->finish < time && !op->status.ok(); };
    return IsStalled(time) && std::ranges::any_of(ops_, waits) &&
           std::ranges::none_of(ops_, has_failed) &&
           std::min(run_.cancelled, journal_.closing.start) > time;
  }

  bool InLoop(const Op& op) const { return branches_[op.action.branch].turns > 1; }

  std::string CheckSuccess() const {
    if (!IsStalled(run_.finish)) return "it succeeded without running all its ops";
    if (!put_backs_.empty()) return "it succeeded, yet put something back";
    std::vector<const Op*> by_action = ops_;
    std::ranges::sort(by_action, {}, [](const Op* op) { return op->action.id; });
    Values taken;
    for (const Op* op : by_action) {
      if (!op->status.ok()) return Text("it succeeded in spite of ", *op);
      if (!op->action.takes() || InLoop(*op)) continue;
      const int given = journal_.program().places[op->action.place].shards > 1 ? 1 : 0;
      taken.insert(taken.end(), op->values.begin() + given, op->values.end());
    }
    return taken == run_.fetched ? "" : Text("it took ", taken, " but gave ", run_.fetched);
  }

  std::string CheckFailure() const {
    const Code code = run_.status.code();
    const bool has_own_cause = std::ranges::any_of(
        ops_, [&](const Op* op) { return op->status.code() == code && !WasInterrupted(*op); });
    const bool was_cancelled = std::min(run_.cancelled, journal_.closing.start) < run_.finish;
    const bool was_stopped = code == Code::kCancelled
                                 ? was_cancelled
                                 : code == Code::kDeadlineExceeded && run_.has_deadline;
    if (!has_own_cause && !was_stopped) return "it failed for no reason";
    for (const Op* op : ops_) {
      const bool waited = WasInterrupted(*op) && op->finish < journal_.closing.start;
      if (code == Code::kDeadlineExceeded && waited &&
          !Mentions(run_, *op, NameOfPlace(op->action.place))) {
        return Text("its error does not name the wait of ", *op);
      }
      if (!op->action.takes() || !op->status.ok()) continue;
      const auto put_back = std::ranges::find(put_backs_, op, &Op::undone);
      const bool tried = put_back != put_backs_.end();
      const bool went_back = tried && (*put_back)->status.ok();
      if (went_back == Mentions(run_, *op, "not put back")) {
        return Text(went_back ? "its error wrongly lists " : "it silently lost what it got from ",
                    *op);
      }
      if (!tried && MustUndo(*op)) return Text("it should have put back what it got from ", *op);
    }
    return "";
  }

  bool MustUndo(const Op& take) const {
    const Program& program = journal_.program();
    if (InLoop(take) || program.places[take.action.place].is_map() ||
        journal_.closing.start < run_.finish) {
      return false;
    }
    for (const Branch& branch : branches_) {
      const auto writes = [&](int id) { return program.actions[id].writes(); };
      if (std::ranges::any_of(branch.actions, writes)) return false;
    }
    const Code code = run_.status.code();
    if (code != Code::kCancelled && code != Code::kDeadlineExceeded)
      return code == Code::kOutOfRange;
    return std::ranges::any_of(
        ops_, [&](const Op* op) { return op->status.code() == code || WasInterrupted(*op); });
  }

  const Journal& journal_;
  const Run& run_;
  const Step& branches_;
  std::vector<const Op*> ops_;
  std::vector<const Op*> put_backs_;
};

// The largest set of steps that, at `time`, wait only for mutexes that are held within the set.
std::vector<const StepView*> FindDeadlocked(const Journal& journal, std::span<const StepView> steps,
                                            Time time) {
  std::vector<const StepView*> set;
  for (const StepView& step : steps) {
    const auto waits = [&](const Op* op) { return op->action.verb == kLock && op->Contains(time); };
    if (std::ranges::any_of(step.ops(), waits) && step.IsStalled(time)) set.push_back(&step);
  }
  const auto is_held_within = [&](int place) {
    return std::ranges::any_of(set, [&](const StepView* step) {
      return std::ranges::any_of(step->ops(), [&](const Op* op) {
        if (op->action.verb != kLock || op->action.place != place || !op->status.ok()) return false;
        const Op* unlock = FindUnlock(journal, *op);
        return Span{op->finish, unlock != nullptr ? unlock->start : kNotYet}.Contains(time);
      });
    });
  };
  const auto has_hope = [&](const StepView* step) {
    return std::ranges::any_of(step->ops(), [&](const Op* op) {
      return op->Contains(time) && !is_held_within(op->action.place);
    });
  };
  for (auto free = std::ranges::find_if(set, has_hope); free != set.end();
       free = std::ranges::find_if(set, has_hope)) {
    set.erase(free);
  }
  return set;
}

std::string CheckDeadlocks(const Journal& journal, std::span<const StepView> steps) {
  for (const Pause& pause : journal.pauses) {
    if (pause.idle && !FindDeadlocked(journal, steps, pause.time).empty()) {
      return Text("at ", pause.time, " there is a deadlock that nobody breaks");
    }
  }
  for (const StepView& step : steps) {
    for (const Op* op : step.ops()) {
      if (!absl::IsAborted(op->status)) continue;
      bool justified = false;
      for (Time time = op->finish - 1; time > op->start && !justified; --time) {
        justified = std::ranges::count(FindDeadlocked(journal, steps, time), &step) > 0;
      }
      if (!justified) return Text("there was no deadlock to justify ", *op);
    }
  }
  return "";
}

}  // namespace

const Op* FindUnlock(const Journal& journal, const Op& lock) {
  int depth = 0;
  for (const Op& op : journal.ops().subspan(&lock - journal.ops().data())) {
    if (op.run != lock.run || op.action.branch != lock.action.branch) continue;
    if (op.action.verb == kLock) ++depth;
    if (op.action.verb == kUnlock && --depth == 0) return &op;
  }
  return nullptr;
}

std::string CheckSteps(const Journal& journal) {
  std::vector<StepView> steps;
  for (const Run& run : journal.runs) {
    if (run.start == kNotYet) continue;
    if (run.finish == kNotYet) return Text("step ", run.step, " never ended");
    const std::string fault = steps.emplace_back(journal, run).Check();
    if (!fault.empty()) return Text("step ", run.step, ": ", fault);
  }
  return CheckDeadlocks(journal, steps);
}

}  // namespace millstream::exploration
