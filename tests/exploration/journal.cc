#include "millstream/tests/exploration/journal.h"

#include <algorithm>
#include <map>

#include "millstream/core/text.h"

namespace millstream::exploration {
namespace {

std::string Describe(const Span& span) {
  return Text(span.start, "-", span.finish == kNotYet ? "" : Text(span.finish));
}

}  // namespace

void Journal::Begin(const Program& program) {
  program_ = &program;
  std::fill_n(ops_.begin(), used_.exchange(0), Op());
  clock_ = 0;
  runs.assign(program.steps.size(), Run());
  for (int step = 0; Run & run : runs) run.step = step++;
  pauses.clear();
  closing = {};
  turns_.assign(program.actions.size(), 0);
  incarnations_ = std::vector<std::atomic<int64_t>>(program.places.size());
}

Op& Journal::Start(const Action& action, const Op* undone) {
  Op& op = ops_.at(used_.fetch_add(1, std::memory_order_relaxed));
  op.action = action;
  op.undone = undone;
  if (action.step != Action::kNone) op.run = &runs[action.step];
  if (action.id != Action::kNone && undone == nullptr) op.turn = turns_[action.id]++;
  op.start = Now();
  return op;
}

std::string ToString(const Op& op) {
  return Text(Describe(op), " ", op.action, op.turn > 0 ? Text(" turn=", op.turn) : "", " -> ",
              op.status.ok() ? Text(op.values) : op.status.ToString());
}

std::string ToString(const Journal& journal) {
  std::map<Time, std::string> lines;
  for (const Op& op : journal.ops()) lines[op.start] = Text("  ", op);
  for (const Run& run : journal.runs) {
    lines[run.start] =
        Text(Describe(run), " step ", run.step, run.has_deadline ? " with a deadline" : "", " -> ",
             run.status.ToString());
    lines[run.cancelled] = Text(run.cancelled, " cancel step ", run.step);
  }
  for (const Pause& pause : journal.pauses) {
    if (pause.idle) lines[pause.time] = Text(pause.time, " idle");
  }
  lines[journal.closing.start] = Text(Describe(journal.closing), " close the session");
  lines.erase(kNotYet);
  std::string text;
  for (const auto& [time, line] : lines) text += line + "\n";
  return text;
}

}  // namespace millstream::exploration
