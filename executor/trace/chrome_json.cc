// Chrome's trace event format. Its "processes" are the headings under which Perfetto groups tracks.
#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include "millstream/executor/trace/analysis.h"
#include "millstream/executor/trace/output.h"
#include "millstream/executor/trace/wording.h"

namespace millstream {
namespace {

using Json = nlohmann::json;

constexpr int32_t kNone = Trace::kNone;

// A fused node may stand for thousands, and each of its spans lists them.
constexpr size_t kMostAbsorbedListed = 64;

enum Heading : uint8_t { kLanes = 1, kSteps, kParked, kResources, kCriticalPath };

struct Track {
  Heading heading;
  int64_t id;
};

double Microseconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1000; }

class ChromeWriter {
 public:
  explicit ChromeWriter(const Trace& trace) : trace_(trace) {}

  std::string Write() && {
    text_ = R"({"displayTimeUnit":"ns","traceEvents":[)";
    NameHeadings();
    for (const Trace::Lane& lane : trace_.lanes) lanes_.push_back(AddTrack(kLanes, lane.name));
    for (const Trace::Span& span : trace_.spans) AddSpan(span);
    AddWaits();
    for (const Trace::Step& step : trace_.steps) AddStep(step);
    AddCounters();
    AddCriticalPath();
    text_.back() = '\n';  // The last comma.
    return std::move(text_) + "]}\n";
  }

 private:
  // Tracks of one name, as many as it takes to keep their slices apart.
  struct Rows {
    std::vector<Track> tracks;
    std::multimap<int64_t, size_t> by_end;  // When each is next free.
  };

  void Add(const char* phase, Track track, const std::string& name, Json event) {
    event["ph"] = phase;
    event["pid"] = track.heading;
    event["tid"] = track.id;
    event["name"] = name;
    text_.append("\n").append(executor::Dump(event)).push_back(',');
  }

  void AddSlice(Track track, const std::string& name, int64_t begin, int64_t end, Json args) {
    Json event;
    event["ts"] = Microseconds(begin);
    event["dur"] = Microseconds(end - begin);
    event["args"] = std::move(args);
    Add("X", track, name, std::move(event));
  }

  void NameHeadings() {
    for (const auto& [heading, name] : {std::pair{kLanes, "Threads and streams"},
                                        {kSteps, "Steps"},
                                        {kParked, "Parked nodes"},
                                        {kResources, "Resources"},
                                        {kCriticalPath, "Critical path"}}) {
      Add("M", {heading, heading}, "process_name", {{"args", {{"name", name}}}});
    }
  }

  Track AddTrack(Heading heading, const std::string& name) {
    const Track track{heading, next_track_++};
    Add("M", track, "thread_name", {{"args", {{"name", name}}}});
    return track;
  }

  // Requires: calls for one `rows` come in the order of `begin`.
  Track FreeTrack(Rows& rows, Heading heading, const std::string& name, int64_t begin,
                  int64_t end) {
    size_t row = rows.tracks.size();
    if (!rows.by_end.empty() && rows.by_end.begin()->first <= begin) {
      row = rows.by_end.extract(rows.by_end.begin()).mapped();
    } else {
      rows.tracks.push_back(AddTrack(heading, name));
    }
    rows.by_end.emplace(end, row);
    return rows.tracks[row];
  }

  std::string TitleOf(int32_t resource) const {
    const Trace::Resource& named = trace_.resources[resource];
    return Text(named.kind, " ", named.name, named.device.empty() ? "" : " on ", named.device);
  }

  void AddSpan(const Trace::Span& span) {
    const Trace::Node& node = trace_.nodes[span.node];
    Json args;
    args["op"] = node.op;
    args["device"] = node.device;
    args["ready_ns"] = span.begin - span.ready;
    if (span.step != kNone) args["step"] = trace_.steps[span.step].number;
    if (span.resource != kNone) args["resource"] = TitleOf(span.resource);
    if (span.parked) args["parked_ns"] = span.done - span.end;
    if (span.failed) args["failed"] = true;
    for (size_t i = 0; i < std::min(node.absorbed.size(), kMostAbsorbedListed); ++i) {
      args["absorbed"].push_back(Text(node.absorbed[i].name, " (", node.absorbed[i].op, ")"));
    }
    if (!node.absorbed.empty()) args["absorbed_count"] = node.absorbed.size();
    AddSlice(lanes_[span.lane], node.name, span.begin, span.end, std::move(args));
  }

  // A wait holds no thread, so it is a slice on a track of its node's. An arrow leads to its end
  // from the span that ended it.
  void AddWaits() {
    std::vector<const Trace::Span*> parked;
    for (const Trace::Span& span : trace_.spans) {
      if (span.parked) parked.push_back(&span);
    }
    std::ranges::sort(parked, {}, [](const auto* span) { return std::pair(span->end, span); });
    std::map<int32_t, Rows> rows;
    for (int64_t arrow = 0; const Trace::Span* span : parked) {
      const std::string& name = trace_.nodes[span->node].name;
      const Track track = FreeTrack(rows[span->node], kParked, name, span->end, span->done);
      Json args = Json::object();
      if (span->resource != kNone) args["resource"] = TitleOf(span->resource);
      if (span->step != kNone) args["step"] = trace_.steps[span->step].number;
      args["outcome"] = span->unfinished ? "still parked" : span->failed ? "failed" : "woken";
      AddSlice(track, name, span->end, span->done, std::move(args));
      if (span->woken_by == kNone) continue;
      const Trace::Span& waker = trace_.spans[span->woken_by];
      AddArrowEnd("s", ++arrow, lanes_[waker.lane], span->done, waker.begin, waker.end);
      AddArrowEnd("f", arrow, track, span->done, span->end, span->done);
    }
  }

  // An end belongs to the slice that encloses its time, so it is kept off the slice's far edge.
  void AddArrowEnd(const char* phase, int64_t id, Track track, int64_t time, int64_t begin,
                   int64_t end) {
    const int64_t inside = std::max(begin, std::min(time, end) - 1);
    Add(phase, track, "wakes",
        {{"cat", "wake"}, {"id", id}, {"bp", "e"}, {"ts", Microseconds(inside)}});
  }

  void AddStep(const Trace::Step& step) {
    const std::string title = step.plan == kNone ? "steps" : trace_.plans[step.plan].title;
    const Track track = FreeTrack(step_rows_[step.plan], kSteps, title, step.begin, step.end);
    const std::string outcome = !step.ended ? "not ended" : step.error.empty() ? "OK" : step.error;
    AddSlice(track, Text("step ", step.number), step.begin, step.end, {{"outcome", outcome}});
  }

  void AddCounters() {
    // Perfetto knows a counter by its name, which anonymous resources can share.
    std::vector<std::string> names;
    std::map<std::string, int> uses;
    for (size_t i = 0; i < trace_.resources.size(); ++i) {
      const std::string title = executor::Printable(TitleOf(static_cast<int32_t>(i)));
      const int use = ++uses[title];
      names.push_back(use == 1 ? title : Text(title, " #", use));
    }
    for (const Trace::State& state : trace_.states) {
      Json event;
      event["ts"] = Microseconds(state.time);
      event["args"]["occupancy"] = state.size;
      event["args"]["waiters"] = state.waiters;
      Add("C", {kResources, kResources}, names[state.resource], std::move(event));
    }
  }

  void AddCriticalPath() {
    constexpr std::array kActivities = {"running", "ready", "parked", "between steps"};
    const Track track = AddTrack(kCriticalPath, "critical path");
    for (const TraceAnalysis::Stretch& stretch : AnalyzeTrace(trace_).critical_path) {
      Json args;
      args["node"] = trace_.nodes[trace_.spans[stretch.span].node].name;
      AddSlice(track, kActivities[stretch.activity], stretch.begin, stretch.end, std::move(args));
    }
  }

  const Trace& trace_;
  std::string text_;
  int64_t next_track_ = 100;  // Apart from the headings, since an equal id marks a main thread.
  std::vector<Track> lanes_;
  std::map<int32_t, Rows> step_rows_;  // By plan.
};

}  // namespace

std::string TraceToJson(const Trace& trace) { return ChromeWriter(trace).Write(); }

}  // namespace millstream
