// A depth-first search for the order, in the manner of a linearizability checker.
#include <algorithm>
#include <deque>
#include <set>

#include "millstream/core/text.h"
#include "millstream/tests/exploration/check.h"
#include "millstream/tests/exploration/model.h"

namespace millstream::exploration {
namespace {

using enum Verb;

// Something that takes effect at one moment of its span.
struct Event : Span {
  const Op* op = nullptr;  // Null for a pause.
  int row = 0;
  bool last_row = true;
  bool excused = false;  // Its wait was rightly cut short, so it has no effect.
};

bool EndsWaits(const Action& action) { return action.verb == kReset || action.verb == kInit; }

// How many rows of a batched enqueue went in before the one that ended it.
int CountEarlierRows(const Op& op) {
  if (op.status.ok()) return op.action.count - 1;
  const auto message = op.status.message();
  const size_t end = message.rfind(Text(" of the ", op.action.count, " elements went in"));
  return end == std::string::npos ? 0 : message[end - 1] - '0';
}

class Search {
 public:
  Search(const Journal& journal, int place)
      : journal_(journal), place_(journal.program().places[place]) {
    for (const Op& op : journal.ops()) {
      if (op.action.place == place && op.action.verb != kUnlock) ops_.push_back(&op);
    }
    for (const Op* op : ops_) AddEvents(*op);
    AddPauses();
    std::ranges::sort(events_, {},
                      [](const Event& event) { return std::pair(event.finish, event.row); });
    done_.assign(events_.size(), 0);
  }

  // If no order works, the event that even the best attempt could not get past.
  std::string Run() {
    if (Extend(State(), 0)) return "";
    const Event& stuck = events_[furthest_];
    if (stuck.op != nullptr) return Text("the model cannot explain ", *stuck.op);
    return Text("a lost wake-up: at ", stuck.start,
                " an op is still waiting that could have ended");
  }

 private:
  void AddEvents(const Op& op) {
    const int earlier_rows =
        place_.is_queue() && op.action.verb == kPutMany ? CountEarlierRows(op) : 0;
    for (int row = 0; row < earlier_rows; ++row) events_.push_back({op, &op, row, false});
    events_.push_back({op, &op, earlier_rows, true, IsExcused(op)});
    if (op.action.verb != kLock || !op.status.ok()) return;

    // A failed step may release its lock at any time after the last op that it ran under it.
    Op& release =
        releases_.emplace_back(Op{{op.finish, op.run->finish}, {kUnlock, op.action.place}});
    if (const Op* unlock = FindUnlock(journal_, op)) {
      release.start = unlock->start;
      for (const Pause& pause : journal_.pauses) {
        if (pause.time > unlock->finish) release.finish = std::min(release.finish, pause.time - 1);
      }
    } else {
      for (const Op& inside : journal_.ops()) {
        if (inside.run == op.run && inside.action.branch == op.action.branch &&
            inside.undone == nullptr) {
          release.start = std::max(release.start, inside.finish);
        }
      }
    }
    events_.push_back({release, &release});
  }

  bool IsExcused(const Op& op) const {
    const auto during = [&](Span span, bool (*matches)(const Action&)) {
      return std::ranges::any_of(ops_, [&](const Op* other) {
        return other != &op && matches(other->action) && other->Overlaps(span);
      });
    };
    switch (op.status.code()) {
      case absl::StatusCode::kCancelled:
        return op.stopped || journal_.closing.start < op.finish || during(op, EndsWaits);
      case absl::StatusCode::kNotFound:  // Its handle may be as old as its step.
        return during({op.run->start, op.finish}, [](const Action& a) { return a.verb == kReset; });
      case absl::StatusCode::kDeadlineExceeded:
        return op.action.times_out;
      case absl::StatusCode::kAborted:
        return op.action.verb == kLock;  // See CheckSteps().
      default:
        return false;
    }
  }

  // An op that waits at a pause has not yet had its effect. An iterator may be fetching for it
  // unless the session is idle.
  void AddPauses() {
    const size_t count = events_.size();
    Time previous = -1;
    for (const Pause& pause : journal_.pauses) {
      if (place_.is_iterator() && !pause.idle) continue;
      const auto waits = [&](const Op* op) { return op->Contains(pause.time); };
      const auto is_news = [&](const Event& event) {
        return event.op != nullptr && (Span{previous, pause.time}.Contains(event.op->start) ||
                                       Span{previous, pause.time + 1}.Contains(event.op->finish));
      };
      if (std::ranges::none_of(ops_, waits) || std::ranges::none_of(events_, is_news)) continue;
      for (Event& event : std::span(events_).first(count)) {
        if (event.last_row && event.op->run != nullptr && waits(event.op)) event.start = pause.time;
      }
      events_.push_back({{pause.time, pause.time}});
      previous = pause.time;
    }
  }

  // Whether the events that are not done can follow, in some order. Those before `first` are done.
  bool Extend(const State& state, size_t first) {
    while (first < events_.size() && done_[first] != 0) ++first;
    if (first == events_.size()) return true;
    furthest_ = std::max(furthest_, first);
    if (!dead_ends_.empty() && dead_ends_.contains({done_, state})) return false;
    for (size_t next = first; next < events_.size(); ++next) {
      const bool in_time = next == first || events_[next].start < events_[first].finish;
      if (!in_time || !IsOpen(next)) continue;
      const std::optional<State> after = Try(state, events_[next]);
      if (!after) continue;
      done_[next] = 1;
      if (Extend(*after, first)) return true;
      done_[next] = 0;
    }
    dead_ends_.emplace(done_, state);
    return false;
  }

  // Whether the event is the first of its op that is not done.
  bool IsOpen(size_t index) const {
    return done_[index] == 0 && (events_[index].row == 0 || done_[index - 1] != 0);
  }

  template <typename Predicate>
  bool AnyOpen(Predicate predicate) const {
    for (size_t i = 0; i < events_.size(); ++i) {
      if (events_[i].op != nullptr && IsOpen(i) && predicate(events_[i])) return true;
    }
    return false;
  }

  // With threads, which of two ops came first is known only if their kernels did not overlap.
  bool IsHeldUp(const Op& op) const {
    return AnyOpen([&](const Event& other) {
      return other.op->returned < op.start && HoldsUp(place_, *other.op, op);
    });
  }

  // Whether the model's answer passes `test` in any of the circumstances that there may have been
  // at some moment up to `now`. If so, returns the state after it.
  template <typename Test>
  std::optional<State> Consult(const State& state, const Event& event, Time now, Test test) const {
    const Op& op = *event.op;
    std::optional<State> after;
    const auto ask = [&](int demand, bool came_before_close) {
      after = state;
      if (!test(Apply(place_, *after, {op, event.row, demand, came_before_close}))) after.reset();
      return after.has_value();
    };
    if (op.action.puts()) {
      bool asked = false;
      AnyOpen([&](const Event& other) {
        const Op& take = *other.op;
        if (!take.action.takes() || take.start > now || IsHeldUp(take)) return false;
        asked = true;
        return ask(Demand(place_, take), false);
      });
      if (!asked) ask(0, false);
    } else if (state.close == nullptr) {
      ask(0, true);
    } else if (op.start > state.close->finish || !ask(0, true)) {
      if (op.returned > state.close->start) ask(0, false);
    }
    return after;
  }

  std::optional<State> Try(const State& state, const Event& event) const {
    if (event.op == nullptr) {
      const auto could_end = [&](const Event& other) {
        return IsOverdue(state, other, event.start);
      };
      return AnyOpen(could_end) ? std::nullopt : std::optional(state);
    }
    if (event.excused) return state;
    const Op& op = *event.op;
    const auto outlasts = [&](const Event& other) {
      return other.op->run != nullptr && other.op->returned < op.start;
    };
    if (EndsWaits(op.action) && AnyOpen(outlasts)) return std::nullopt;
    const absl::StatusCode code = event.last_row ? op.status.code() : absl::StatusCode::kOk;
    return Consult(state, event, op.finish, [&](const std::optional<Answer>& answer) {
      if (!answer || answer->code != code) return false;
      if (code != absl::StatusCode::kOk) return true;
      return answer->values == op.values && !(answer->needs_turn && IsHeldUp(op));
    });
  }

  // Whether the op waits at the pause `now`, although the model would answer it.
  bool IsOverdue(const State& state, const Event& event, Time now) const {
    const Op& op = *event.op;
    if (op.run == nullptr || !op.Contains(now)) return false;
    const bool may_be_behind = AnyOpen([&](const Event& other) {
      const Op& ahead = *other.op;
      return &ahead != &op && ahead.Contains(now) && ahead.start < op.returned &&
             HoldsUp(place_, ahead, op);
    });
    return !Consult(state, event, now, [&](const std::optional<Answer>& answer) {
      return !answer || !answer->due || (may_be_behind && answer->needs_turn);
    });
  }

  const Journal& journal_;
  const Place& place_;
  std::vector<const Op*> ops_;
  std::deque<Op> releases_;
  std::vector<Event> events_;  // By the ends of their spans.
  std::vector<uint8_t> done_;
  std::set<std::pair<std::vector<uint8_t>, State>> dead_ends_;
  size_t furthest_ = 0;
};

}  // namespace

std::string CheckResource(const Journal& journal, int place) {
  const std::string fault = Search(journal, place).Run();
  return fault.empty() ? "" : Text(NameOfPlace(place), ": ", fault);
}

}  // namespace millstream::exploration
