// What is made from a trace: its analysis, Chrome's JSON, and the replay page in a real browser.
#include <nlohmann/json.hpp>

#include "millstream/executor/trace/analysis.h"
#include "millstream/executor/trace/output.h"
#include "millstream/tests/support/files.h"
#include "millstream/tests/support/output_checks.h"
#include "millstream/tests/support/program.h"
#include "millstream/tests/support/test_graph.h"

namespace millstream::testing {
namespace {

using Json = nlohmann::json;

// It would end a script, an attribute or a string, or be taken for a placeholder of the page's.
const std::string kHostile = "</script><!--<img src=x>\"'&amp;\\{{trace}}\xff";
const std::string kHostileAsShown = kHostile.substr(0, kHostile.size() - 1) + "\uFFFD";

// Thread 1:  take parks at 20 ................................... use 330-400
// Thread 2:       step 2: make 100-280, put 280-310, which wakes take at 300
Trace Handover(const std::string& name = "take") {
  return {
      .end = 500,
      .plans = {{"consumer " + name}, {"producer"}},
      .nodes = {{name, "Unstage", "CPU:0", 0, Trace::kNone, true},
                {"use",
                 "_Fused",
                 "CPU:0",
                 0,
                 Trace::kNone,
                 true,
                 {0},
                 {},
                 {{name, "Exp"}, {"use", "Neg"}}},
                {"make", "Neg", "CPU:0", 1, Trace::kNone, true},
                {"put", "Stage", "CPU:0", 1, Trace::kNone, true, {2}}},
      .lanes = {{"thread 1"}, {"thread 2"}},
      .resources = {{"staging area", name, "CPU:0"}},
      .steps = {{1, 0, 5, 410, true}, {2, 1, 90, 320, true}},
      .spans = {{0, 0, 0, 5, 10, 20, 300, true, false, false, Trace::kNone, 2, 0},
                {2, 1, 1, 90, 100, 280, 280},
                {.node = 3,
                 .step = 1,
                 .lane = 1,
                 .ready = 280,
                 .begin = 280,
                 .end = 310,
                 .done = 310,
                 .enabled_by = 1,
                 .resource = 0},
                {.node = 1,
                 .step = 0,
                 .lane = 0,
                 .ready = 300,
                 .begin = 330,
                 .end = 400,
                 .done = 400,
                 .enabled_by = 0}},
      .states = {
          {.resource = 0, .time = 15, .span = 0, .capacity = 2, .waiters = 1, .waiting = {1}},
          {.resource = 0, .time = 290, .span = 2, .size = 1, .capacity = 2, .items = {{name}}}}};
}

TEST(TraceAnalysisTest, TheCriticalPathLeadsThroughTheWaker) {
  const Trace trace = Handover();
  const TraceAnalysis analysis = AnalyzeTrace(trace);
  std::string path;
  for (const auto& [span, activity, begin, end] : analysis.critical_path) {
    path +=
        Text(trace.nodes[trace.spans[span].node].name,
             activity == TraceAnalysis::kRunning ? " runs " : " is ready ", begin, "-", end, "; ");
  }
  EXPECT_EQ(path,
            "make is ready 90-100; make runs 100-280; put runs 280-300; "
            "use is ready 300-330; use runs 330-400; ");
  EXPECT_EQ(SummarizeTrace(trace),
            "2 steps and 4 spans in 500 ns\n"
            "Critical path: 270 ns running, 40 ns ready, 0 ns parked, 0 ns between steps\n"
            "Time lost to waiting:\n"
            "  280 ns in 1 wait: take (Unstage) on staging area \"take\"\n");
}

TEST(TraceAnalysisTest, AWaitThatNoNodeEndedIsItselfOnThePath) {
  Trace trace = Handover();
  trace.spans[0].woken_by = Trace::kNone;
  EXPECT_EQ(AnalyzeTrace(trace).critical_time[TraceAnalysis::kParked], 280);
  EXPECT_TRUE(AnalyzeTrace(trace).stall.empty());
}

TEST(TraceAnalysisTest, TellsAStallFromAProgramThatEnds) {
  Trace trace = Handover();
  trace.spans.resize(2);
  trace.spans[0].woken_by = Trace::kNone;
  trace.spans[0].failed = true;
  trace.steps[0].error = "DEADLINE_EXCEEDED";
  EXPECT_EQ(AnalyzeTrace(trace).stall, std::vector{0});
  trace.steps[0].error = "CANCELLED";
  EXPECT_TRUE(AnalyzeTrace(trace).stall.empty());
  trace.end = trace.spans[0].done = 3'000'000'000;
  EXPECT_TRUE(Contains(SummarizeTrace(trace), "Never woken:\n  take (Unstage)"));
}

TEST(TraceAnalysisTest, ThePathOfARecordingCrossesItsStepsWithoutAGap) {
  TestGraph graph;
  const std::string x = graph.Placeholder(DType::kInt32);
  const std::string y = graph.Op("Neg", {graph.Op("Square", {x})});
  graph.session().StartTrace();
  for (int i = 0; i < 5; ++i) EXPECT_OK(graph.Fetch(y, {{x, Tensor::Scalar(i)}}));
  const Trace trace = graph.session().StopTrace();
  int64_t time = trace.spans.front().ready;
  for (const TraceAnalysis::Stretch& stretch : AnalyzeTrace(trace).critical_path) {
    EXPECT_EQ(std::exchange(time, stretch.end), stretch.begin);
  }
  EXPECT_EQ(time, trace.spans.back().done);
}

TEST(ChromeJsonTest, HasSpansArrowsAndCounters) {
  const Json file = Json::parse(TraceToJson(Handover(kHostile)));
  const auto find = [&](const char* phase, const std::string& name, int skipped = 0) {
    for (const Json& event : file["traceEvents"]) {
      if (event["ph"] == phase && event["name"] == name && skipped-- == 0) return event;
    }
    ThrowUnexpected(NotFound("no event ", phase, " ", name));
  };
  const Json use = find("X", "use");
  EXPECT_EQ(use["ts"], 0.33);
  EXPECT_EQ(use["dur"], 0.07);
  EXPECT_EQ(use["args"]["absorbed"][0], kHostileAsShown + " (Exp)");
  const Json lane = find("M", "thread_name");
  EXPECT_EQ(lane["args"]["name"], "thread 1");
  EXPECT_EQ(lane["tid"], use["tid"]);

  const Json wait = find("X", kHostileAsShown, 1);
  EXPECT_EQ(wait["dur"], 0.28);
  EXPECT_EQ(find("s", "wakes")["tid"], find("X", "put")["tid"]);
  EXPECT_EQ(find("f", "wakes")["tid"], wait["tid"]);
  EXPECT_EQ(find("f", "wakes")["id"], find("s", "wakes")["id"]);

  const std::string counter = "staging area " + kHostileAsShown + " on CPU:0";
  EXPECT_EQ(find("C", counter)["args"].dump(), R"({"occupancy":0,"waiters":1})");
  EXPECT_EQ(find("C", counter, 1)["args"].dump(), R"({"occupancy":1,"waiters":0})");
}

TEST(SaveTraceTest, GoesByTheEnding) {
  const ScratchFolder folder;
  EXPECT_OK(SaveTrace({}, folder.Path("t.JSON")));
  EXPECT_TRUE(Json::accept(folder.Read("t.JSON")));
  EXPECT_OK(SaveTrace({}, folder.Path("t.html")));
  EXPECT_TRUE(folder.Read("t.html").starts_with("<!DOCTYPE html>"));
  EXPECT_ERROR(SaveTrace({}, folder.Path("t.txt")), Code::kInvalidArgument, "must end in .html");
  EXPECT_ERROR(SaveTrace({}, folder.Path("absent/t.json")), Code::kNotFound, "absent/t.json");
}

// For the scripts below. The page draws in a microtask, so each action awaits one.
constexpr const char* kDriver = R"(
const failures = [];
addEventListener("error", (event) => failures.push(event.message));
const textOf = (id) => document.getElementById(id).innerText;
const expect = (actual, part) => String(actual).includes(part) || failures.push(`${part} is not in ${actual}`);
const press = async (key, shiftKey) =>
  document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key, shiftKey, bubbles: true}));
const type = async (text) => Object.assign(byId("search"), {value: text}).dispatchEvent(new Event("input"));
const statuses = () => page.trace.nodes.map((_, n) => page.player.moment.statusOf(n)).join();
function colourOfNode(n) {
  const {left, top, scale, layout, canvas} = page.graph, {x, y} = layout.places.get(n);
  const {data} = canvas.getContext("2d").getImageData(left + (x - 53) * scale, top + (y + 24) * scale, 1, 1);
  return "#" + [...data.slice(0, 3)].map((part) => part.toString(16).padStart(2, "0")).join("");
}
)";

class ReplayPageTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!IsInstalled("chromium")) GTEST_SKIP() << "Chromium is not installed";
  }

  // Opens the page from a file, with no host name resolving, and runs `script` in it.
  void Check(const std::string& page, const std::string& script) {
    const std::string path = folder_.Write(
        "page.html",
        Text(page, "<script>", kDriver, "(async () => { await 0;", script,
             "})().catch((error) => failures.push(error.stack)).then(() => ",
             "document.documentElement.textContent = `failures: [${failures}]`)</script>"));
    const Words command = {"/usr/bin/env",
                           "timeout",
                           "200",
                           "chromium",
                           "--headless",
                           "--no-sandbox",
                           "--disable-gpu",
                           "--no-proxy-server",
                           "--disable-background-networking",
                           "--host-resolver-rules=MAP * ~NOTFOUND",
                           "--window-size=1400,900",
                           "--user-data-dir=" + folder_.Path("profile"),
                           "--dump-dom",
                           "file://" + path};
    EXPECT_TRUE(Ended(RunProgram(command, folder_), 0, {">failures: []<"}));
  }

  const ScratchFolder folder_;
};

TEST_F(ReplayPageTest, StepsThroughAHandover) {
  Check(TraceToHtml(Handover()), R"js(
    expect(textOf("narration"), "2 steps ran 4 nodes in 500 ns");
    expect(textOf("losses"), "running 87%");
    expect(textOf("losses"), "take on staging area “take”");
    await press("ArrowRight");
    expect(statuses(), "ready,waiting,waiting,waiting");
    await press("ArrowRight");
    expect(textOf("narration"), "take (Unstage, step 1) starts on thread 1");
    expect(colourOfNode(0), new Palette().running);
    await press("ArrowRight", true);
    await press("ArrowRight", true);
    expect(textOf("narration"), "parks on staging area “take”");
    expect(colourOfNode(0), new Palette().parked);
    expect(textOf("resources"), "step 1: take");
    await press("ArrowRight", true);
    expect(textOf("resources"), "1 of 2");
    expect(document.querySelectorAll(".slot.free").length, 1);
    await press("ArrowRight", true);
    expect(textOf("narration"), "put (Stage, step 2) wakes take, which was parked for 280 ns");
    expect(statuses(), "done,ready,done,running");
    await press("Home");
    await press("w");
    expect(statuses(), "parked,waiting,done,running");
    await press(" ");
    expect(textOf("play"), "Pause");
    Object.assign(byId("scrub"), {value: 1000}).dispatchEvent(new Event("input"));
    expect(statuses(), "done,done,done,done");
  )js");
}

TEST_F(ReplayPageTest, NamesAndKeysStayText) {
  const Trace trace = Handover(kHostile);
  Check(TraceToHtml(trace) + TraceToNotebookHtml(trace), R"js(
    const name = "<" + "/script><" + "!--<img src=x>\"'&amp;\\{{trace}}\ufffd";
    await press("ArrowRight");
    await press("ArrowRight");
    expect(textOf("narration"), name);
    expect(textOf("losses"), name);
    await type("<img");
    expect(textOf("matches"), "3 found");
    for (let i = 0; i < 3; ++i) await press("Enter");
    expect(document.querySelector(".slot.element").textContent, name);
    showTooltip(page.timeline.rows[1].describe(0), {clientX: 0, clientY: 0});
    expect(textOf("tooltip"), name);
    expect(document.images.length, 0);
    const framed = new DOMParser().parseFromString(document.querySelector("iframe").srcdoc, "text/html");
    expect(framed.getElementById("trace").textContent, byId("trace").textContent);
  )js");
}

TEST_F(ReplayPageTest, ShowsEachKindOfResourceAndOpensAtAStall) {
  Trace trace = Handover();
  trace.spans[0] = {0, 0, 0, 5, 10, 20, 500, true, true, false, Trace::kNone, Trace::kNone, 1};
  trace.spans.pop_back();
  trace.resources = {{"barrier", "pairs"}, {"mutex", "sum"}, {"multi-device iterator", "input"}};
  trace.states = {
      {.resource = 0, .time = 1, .size = 9, .items = {{"whole"}, {"half", 0, 1}}},
      {.resource = 1, .time = 2, .size = 1, .waiters = 2, .holder = 2, .waiting = {1, 0}},
      {.resource = 2, .time = 3, .size = 1, .capacity = 2, .shards = 2, .items = {{"42", 1}}}};
  Check(TraceToHtml(trace), R"js(
    expect(textOf("narration"), "Nothing ever wakes take on mutex “sum”");
    const cards = [...byId("resources").children].map((card) => card.innerText.replace(/\s+/g, " "));
    expect(cards[0], "whole half +7 more");
    expect(document.querySelector(".slot.partial").textContent, "half");
    expect(cards[1], "held by step 2 waiters step 1: take the host");
    expect(cards[2], "1 of 4 shard 0 shard 1 42");
  )js");
}

TEST_F(ReplayPageTest, ARecordedStallIsShownBeforeItsWaiterLeaves) {
  TestGraph graph;
  graph.Add(
      {"take", "Unstage", {}, {{"dtypes", std::vector{DType::kInt32}}, {"shared_name", "a"}}});
  const PreparedStep take = Unwrap(graph.session().Prepare({.fetches = {"take"}}));
  graph.session().StartTrace();
  EXPECT_ERROR(take.Run({}, {.poll = [] { return Aborted("stuck"); }}), Code::kAborted, "stuck");
  Check(TraceToHtml(graph.session().StopTrace()), R"js(
    expect(textOf("narration"), "Nothing ever wakes take on staging area “a”");
    expect(textOf("resources"), "step 1: take");
    await press("End");
    expect(textOf("narration"), "ends with ABORTED");
  )js");
}

TEST_F(ReplayPageTest, LaysOutThousandsOfRecordedNodes) {
  TestGraph graph;
  const std::string x = graph.Placeholder(DType::kInt32);
  std::vector<std::string> ends = {x};
  for (int i = 0; i < 1000; ++i) ends[0] = graph.Op("Neg", {ends[0]});
  for (int i = 0; i < 1000; ++i) ends.push_back(graph.Add({Text("leaf", i), "Neg", {x}}));
  const std::string sum = graph.Op("AddN", ends);
  graph.session().StartTrace();
  for (int i = 0; i < 20; ++i) EXPECT_OK(graph.Fetch(sum, {{x, Tensor::Scalar(i)}}));
  Check(TraceToHtml(graph.session().StopTrace()), R"js(
    expect(textOf("narration"), "20 steps ran 40,020 nodes");
    const {places, width, height} = page.graph.layout;
    expect(new Set([...places.values()].map(({x, y}) => [x, y].join())).size, 2003);
    expect(width < 3 * height && height < 3 * width, true);
    await type("leaf777");
    await press("Enter");
    await press(".");
    expect(textOf("narration"), "leaf777 (Neg");
    expect(colourOfNode(page.selected), new Palette().running);
  )js");
}

TEST_F(ReplayPageTest, AnEmptyTraceSaysSo) {
  Check(TraceToHtml({}), R"js(
    for (const key of ["End", "ArrowLeft", " ", "w", "+", "]", "Enter", "0"]) await press(key);
    expect(textOf("narration"), "No node ran");
  )js");
}

}  // namespace
}  // namespace millstream::testing
