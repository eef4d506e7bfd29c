// The replay page: the files in page/, with the trace and its analysis as JSON in their midst.
#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>

#include "millstream/core/formats/file.h"
#include "millstream/executor/trace/analysis.h"
#include "millstream/executor/trace/output.h"
#include "millstream/executor/trace/wording.h"

namespace millstream {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kPage =
#include "millstream/executor/trace/page.inc"
    ;  // Made by page/embed.cmake.

// Long tables are written a column at a time, which keeps their field names out of the file.
template <typename Row, typename Field>
Json Column(const std::vector<Row>& rows, Field field) {
  Json::array_t column;
  column.reserve(rows.size());
  for (const Row& row : rows) column.emplace_back(std::invoke(field, row));
  return column;
}

// Rising times, as the differences between them.
template <typename Row>
Json Differences(const std::vector<Row>& rows, int64_t Row::* time) {
  int64_t previous = 0;
  return Column(rows,
                [&](const Row& row) { return row.*time - std::exchange(previous, row.*time); });
}

Json DescribeNode(const Trace::Node& node) {
  using Original = Trace::Node::Original;
  return {{"name", node.name},
          {"op", node.op},
          {"device", node.device},
          {"plan", node.plan},
          {"loop", node.loop},
          {"runs", node.runs},
          {"inputs", node.inputs},
          {"after", node.after},
          {"absorbed", Column(node.absorbed, [](const Original& part) {
             return Text(part.name, " (", part.op, ")");
           })}};
}

Json DescribeSteps(const std::vector<Trace::Step>& steps) {
  using Step = Trace::Step;
  Json table;
  table["number"] = Column(steps, &Step::number);
  table["plan"] = Column(steps, &Step::plan);
  table["begin"] = Differences(steps, &Step::begin);
  table["length"] = Column(steps, [](const Step& step) { return step.end - step.begin; });
  table["ended"] = Column(steps, [](const Step& step) { return step.ended ? 1 : 0; });
  table["error"] = Column(steps, &Step::error);
  return table;
}

Json DescribeSpans(const std::vector<Trace::Span>& spans) {
  using Span = Trace::Span;
  Json table;
  table["node"] = Column(spans, &Span::node);
  table["step"] = Column(spans, &Span::step);
  table["lane"] = Column(spans, &Span::lane);
  table["resource"] = Column(spans, &Span::resource);
  table["wokenBy"] = Column(spans, &Span::woken_by);
  table["begin"] = Differences(spans, &Span::begin);
  table["readyFor"] = Column(spans, [](const Span& span) { return span.begin - span.ready; });
  table["ranFor"] = Column(spans, [](const Span& span) { return span.end - span.begin; });
  table["parkedFor"] = Column(spans, [](const Span& span) { return span.done - span.end; });
  table["flags"] = Column(spans, [](const Span& span) {
    return (span.parked ? 1 : 0) | (span.unfinished ? 2 : 0) | (span.failed ? 4 : 0);
  });
  return table;
}

Json DescribeStates(const std::vector<Trace::State>& states) {
  using State = Trace::State;
  Json table;
  table["resource"] = Column(states, &State::resource);
  table["time"] = Differences(states, &State::time);
  table["span"] = Column(states, &State::span);
  table["size"] = Column(states, &State::size);
  table["capacity"] = Column(states, &State::capacity);
  table["shards"] = Column(states, &State::shards);
  table["closed"] = Column(states, [](const State& state) { return state.closed ? 1 : 0; });
  table["waiters"] = Column(states, &State::waiters);
  table["holder"] = Column(states, &State::holder);
  table["waiting"] = Column(states, &State::waiting);
  table["items"] = Column(states, [](const State& state) {
    return Column(state.items, [](const State::Item& item) {
      const bool is_plain = item.shard == 0 && item.missing == 0;
      return is_plain ? Json(item.label) : Json::array({item.label, item.shard, item.missing});
    });
  });
  return table;
}

Json DescribeAnalysis(const TraceAnalysis& analysis) {
  using Stretch = TraceAnalysis::Stretch;
  const std::vector<Stretch>& path = analysis.critical_path;
  Json described;
  described["path"]["span"] = Column(path, &Stretch::span);
  described["path"]["activity"] = Column(path, &Stretch::activity);
  described["path"]["begin"] = Differences(path, &Stretch::begin);
  described["pathTime"] = analysis.critical_time;
  described["stall"] = analysis.stall;
  described["waits"] = Column(analysis.waits, [](const TraceAnalysis::Waits& waits) {
    return Json{{"node", waits.node},
                {"resource", waits.resource},
                {"count", waits.count},
                {"total", waits.total},
                {"longest", waits.longest}};
  });
  return described;
}

// page/trace.js reads this.
Json DescribeTrace(const Trace& trace) {
  Json data = DescribeAnalysis(AnalyzeTrace(trace));
  data["begin"] = trace.begin;
  data["end"] = trace.end;
  data["plans"] = Column(trace.plans, &Trace::Plan::title);
  data["nodes"] = Column(trace.nodes, DescribeNode);
  data["lanes"] = Column(trace.lanes, &Trace::Lane::name);
  data["resources"] = Column(trace.resources, [](const Trace::Resource& resource) {
    return Json{{"kind", resource.kind}, {"name", resource.name}, {"device", resource.device}};
  });
  data["steps"] = DescribeSteps(trace.steps);
  data["spans"] = DescribeSpans(trace.spans);
  data["states"] = DescribeStates(trace.states);
  return data;
}

}  // namespace

std::string TraceToHtml(const Trace& trace) {
  // With no "<" in it, nothing in the data can end its <script> element or open a comment.
  const std::string data =
      absl::StrReplaceAll(executor::Dump(DescribeTrace(trace)), {{"<", "\\u003c"}});
  return absl::StrReplaceAll({kPage.data(), kPage.size()}, {{"{{trace}}", data}});
}

std::string TraceToNotebookHtml(const Trace& trace) {
  return Text(R"(<iframe title="Millstream replay" sandbox="allow-scripts" )",
              R"(style="width:100%;height:760px;border:0" srcdoc=")",
              absl::StrReplaceAll(TraceToHtml(trace), {{"&", "&amp;"}, {"\"", "&quot;"}}),
              R"("></iframe>)");
}

absl::Status SaveTrace(const Trace& trace, const std::string& path) {
  const std::string ending =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  if (ending == ".json") return formats::WriteFile(path, TraceToJson(trace));
  if (ending == ".html" || ending == ".htm") return formats::WriteFile(path, TraceToHtml(trace));
  return InvalidArgument(Quoted(path),
                         " must end in .html for the replay page, or .json for Perfetto");
}

}  // namespace millstream
