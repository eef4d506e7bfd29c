#include "millstream/executor/trace/analysis.h"

#include <algorithm>
#include <map>

#include "millstream/core/text.h"
#include "millstream/executor/trace/wording.h"

namespace millstream {
namespace {

using executor::Count;
using executor::Duration;
using executor::Printable;

constexpr int32_t kNone = Trace::kNone;
constexpr size_t kMostLines = 5;

int64_t TimeParked(const Trace::Span& span) { return span.done - span.end; }

// Walks from the end of the trace to its start.
class PathFinder {
 public:
  explicit PathFinder(const Trace& trace)
      : trace_(trace), steps_(trace.steps.size()), by_lane_(trace.lanes.size()) {
    for (int32_t i = 0; const Trace::Span& span : trace.spans) {
      if (span.step != kNone && !trace.lanes[span.lane].is_stream) {
        StepFacts& step = steps_[span.step];
        if (step.lane == kNone) step.lane = span.lane;
        if (step.last == kNone || span.done >= trace.spans[step.last].done) step.last = i;
      }
      ++i;
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (steps_[i].last == kNone) continue;
      const Ending ending{trace.steps[i].end, steps_[i].last};
      by_lane_[steps_[i].lane].push_back(ending);
      endings_.push_back(ending);
    }
    std::ranges::sort(endings_);
    for (std::vector<Ending>& endings : by_lane_) std::ranges::sort(endings);
  }

  std::vector<TraceAnalysis::Stretch> Find() && {
    int32_t span = Goal();
    if (span != kNone) time_ = trace_.spans[span].done;
    // A span is met at most twice: at the end of its wait, and at its start. The bound is for
    // events that a coarse clock has given one time.
    for (size_t turns = 2 * trace_.spans.size(); span != kNone && turns > 0; --turns) {
      span = CauseOf(span);
    }
    std::ranges::reverse(path_);
    return std::move(path_);
  }

 private:
  struct StepFacts {
    int32_t lane = kNone;  // Of its first span.
    int32_t last = kNone;  // The span that was done last.
  };
  using Ending = std::pair<int64_t, int32_t>;  // When a step ended, and its last span.

  int32_t Goal() const {
    const auto succeeded = [&](const Ending& ending) {
      const Trace::Step& step = trace_.steps[trace_.spans[ending.second].step];
      return step.ended && step.error.empty();
    };
    const auto last = std::find_if(endings_.rbegin(), endings_.rend(), succeeded);
    if (last != endings_.rend()) return last->second;
    return endings_.empty() ? kNone : endings_.back().second;
  }

  // Extends the path back to `time`, unless it is there already.
  void BackTo(int64_t time, int32_t span, TraceAnalysis::Activity activity) {
    time = std::max(time, trace_.begin);
    if (time >= time_) return;
    path_.push_back({span, activity, time, time_});
    time_ = time;
  }

  // Takes the path back through one span, and returns the one before it.
  int32_t CauseOf(int32_t position) {
    const Trace::Span& span = trace_.spans[position];
    if (span.parked && time_ > span.end) {
      if (span.woken_by != kNone && span.woken_by != position) {
        BackTo(std::max(trace_.spans[span.woken_by].end, span.end), position,
               TraceAnalysis::kReady);
        return span.woken_by;
      }
      BackTo(span.end, position, TraceAnalysis::kParked);
    }
    BackTo(span.begin, position, TraceAnalysis::kRunning);
    BackTo(span.ready, position, TraceAnalysis::kReady);
    const int32_t cause = span.enabled_by != kNone ? span.enabled_by : StepBefore(span);
    if (cause != kNone) {
      const bool same_step = span.enabled_by != kNone;
      BackTo(trace_.spans[cause].done, position,
             same_step ? TraceAnalysis::kReady : TraceAnalysis::kOutside);
    }
    return cause;
  }

  // The last span of the step that the caller ran before this span's. A thread's first step
  // follows whichever ended last.
  int32_t StepBefore(const Trace::Span& span) const {
    if (span.step == kNone || steps_[span.step].lane == kNone) return kNone;
    const Ending limit{std::min(trace_.steps[span.step].begin, time_), INT32_MAX};
    for (const auto* endings : {&by_lane_[steps_[span.step].lane], &endings_}) {
      const auto after = std::ranges::upper_bound(*endings, limit);
      if (after != endings->begin()) return std::prev(after)->second;
    }
    return kNone;
  }

  const Trace& trace_;
  std::vector<StepFacts> steps_;
  std::vector<Ending> endings_;
  std::vector<std::vector<Ending>> by_lane_;
  std::vector<TraceAnalysis::Stretch> path_;
  int64_t time_ = 0;  // How far back the path reaches.
};

std::vector<TraceAnalysis::Waits> SumWaits(const Trace& trace) {
  std::map<std::pair<int32_t, int32_t>, size_t> positions;
  std::vector<TraceAnalysis::Waits> all;
  for (size_t i = 0; i < trace.spans.size(); ++i) {
    const Trace::Span& span = trace.spans[i];
    if (!span.parked) continue;
    const auto [entry, is_new] = positions.try_emplace({span.node, span.resource}, all.size());
    if (is_new) all.push_back({span.node, span.resource});
    TraceAnalysis::Waits& waits = all[entry->second];
    ++waits.count;
    waits.total += TimeParked(span);
    if (is_new || TimeParked(span) > TimeParked(trace.spans[waits.longest])) {
      waits.longest = static_cast<int32_t>(i);
    }
  }
  std::ranges::sort(all, {},
                    [](const auto& waits) { return std::pair(-waits.total, waits.longest); });
  return all;
}

// Whether these waits were cancelled just after other work, as a program's background clients are
// when it has finished. Someone who interrupts a hang takes longer.
bool IsWindingDown(const Trace& trace, const std::vector<int32_t>& abandoned) {
  constexpr int64_t kShortestHang = 200'000'000;
  int64_t cancelled_at = trace.end;
  for (const int32_t position : abandoned) {
    const Trace::Span& span = trace.spans[position];
    if (span.step == kNone || trace.steps[span.step].error != "CANCELLED") return false;
    cancelled_at = std::min(cancelled_at, span.done);
  }
  return std::ranges::any_of(trace.spans, [&](const Trace::Span& span) {
    return span.begin < cancelled_at && cancelled_at - span.end < kShortestHang;
  });
}

std::vector<int32_t> FindStall(const Trace& trace) {
  std::vector<int32_t> abandoned;
  int64_t last_parked = 0;
  for (size_t i = 0; i < trace.spans.size(); ++i) {
    const Trace::Span& span = trace.spans[i];
    const bool gave_up = span.parked && span.failed && span.woken_by == kNone;
    if (!gave_up && !span.unfinished) continue;
    abandoned.push_back(static_cast<int32_t>(i));
    last_parked = std::max(last_parked, span.end);
  }
  std::erase_if(abandoned, [&](int32_t span) { return trace.spans[span].done < last_parked; });
  return IsWindingDown(trace, abandoned) ? std::vector<int32_t>() : abandoned;
}

std::string DescribeWait(const Trace& trace, int32_t node, int32_t resource) {
  std::string text = Text(trace.nodes[node].name, " (", trace.nodes[node].op, ")");
  if (resource != kNone) {
    text +=
        Text(" on ", trace.resources[resource].kind, " \"", trace.resources[resource].name, "\"");
  }
  return Printable(text);
}

// A heading and the first of `count` lines.
template <typename Line>
std::string Section(std::string_view heading, size_t count, Line line) {
  std::string text = count == 0 ? "" : Text(heading, "\n");
  for (size_t i = 0; i < std::min(count, kMostLines); ++i) text += Text("  ", line(i), "\n");
  if (count > kMostLines) text += Text("  ... and ", count - kMostLines, " more\n");
  return text;
}

}  // namespace

TraceAnalysis AnalyzeTrace(const Trace& trace) {
  TraceAnalysis analysis{.critical_path = PathFinder(trace).Find(),
                         .waits = SumWaits(trace),
                         .stall = FindStall(trace)};
  for (const TraceAnalysis::Stretch& stretch : analysis.critical_path) {
    analysis.critical_time[stretch.activity] += stretch.end - stretch.begin;
  }
  return analysis;
}

std::string SummarizeTrace(const Trace& trace) {
  const TraceAnalysis analysis = AnalyzeTrace(trace);
  const auto [running, ready, parked, outside] = analysis.critical_time;
  std::string text =
      Text(Count(trace.steps.size(), "step"), " and ", Count(trace.spans.size(), "span"), " in ",
           Duration(trace.end - trace.begin));
  if (trace.begin > 0) text += Text("; the first ", Duration(trace.begin), " were dropped");
  text += Text("\nCritical path: ", Duration(running), " running, ", Duration(ready), " ready, ",
               Duration(parked), " parked, ", Duration(outside), " between steps\n");
  text += Section("Time lost to waiting:", analysis.waits.size(), [&](size_t i) {
    const TraceAnalysis::Waits& waits = analysis.waits[i];
    return Text(Duration(waits.total), " in ", Count(waits.count, "wait"), ": ",
                DescribeWait(trace, waits.node, waits.resource));
  });
  return text + Section("Never woken:", analysis.stall.size(), [&](size_t i) {
           const Trace::Span& span = trace.spans[analysis.stall[i]];
           return Text(DescribeWait(trace, span.node, span.resource), ", for ",
                       Duration(TimeParked(span)));
         });
}

}  // namespace millstream
