// Watching a session: plans, pictures, traces, waits, and the seeded schedule.
#include <nanobind/stl/vector.h>

#include "millstream/executor/explain/drawing.h"
#include "millstream/executor/explain/explanation.h"
#include "millstream/executor/python/gil.h"
#include "millstream/executor/python/session_object.h"
#include "millstream/executor/trace/analysis.h"
#include "millstream/executor/trace/output.h"

namespace millstream::python {
namespace {

StepSpec ToSpec(const Names& fetches, const Names& feeds, const Names& targets) {
  return {.feeds = ToNames(feeds), .fetches = ToNames(fetches), .targets = ToNames(targets)};
}

std::string Explain(SessionObject& self, const Names& fetches, const Names& feeds,
                    const Names& targets, bool in_full) {
  const StepSpec spec = ToSpec(fetches, feeds, targets);
  return WithoutGil([&] { return FormatExplanation(Check(self.session->Explain(spec)), in_full); });
}

struct Drawing {
  static Drawing Of(SessionObject& self, const Names& fetches, const Names& feeds,
                    const Names& targets, bool plan) {
    const StepSpec spec = ToSpec(fetches, feeds, targets);
    return {WithoutGil([&] {
      return plan ? PlanToDot(Check(self.session->Explain(spec)))
                  : GraphToDot(self.session->CopyGraph(), spec);
    })};
  }

  std::string Svg() const {
    return WithoutGil([this] { return DotToSvg(dot); });
  }
  void Save(const Path& path) const {
    WithoutGil([this, file = ToPath(path)] { return SaveDrawing(dot, file); });
  }

  std::string dot;
};

// Has its session until it is stopped, and its trace from then on.
struct Recording : SessionPart {
  static Recording Start(nb::handle_t<SessionObject> owner, size_t most_bytes) {
    Recording recording{{nb::borrow(owner)}};
    WithoutGil([&, &session = recording.session()] { session.StartTrace(most_bytes); });
    return recording;
  }

  void Stop() {
    const SessionPart stopped{std::move(owner)};
    if (!stopped.owner.is_valid()) return;
    trace = WithoutGil([&session = stopped.session()] { return session.StopTrace(); });
  }

  const Trace& Get() const {
    if (!trace) Check(FailedPrecondition("the trace is still recording; stop() it first"));
    return *trace;
  }

  void Save(const Path& path) const {
    WithoutGil([&stopped = Get(), file = ToPath(path)] { return SaveTrace(stopped, file); });
  }

  std::optional<Trace> trace = std::nullopt;
};

void BindTrace(nb::module_& module, SessionClass& session) {
  nb::class_<Recording> type(module, "Trace", Traversable<Recording>(),
                             "What a session did until stop() or the end of a `with`.");
  type.def("stop", &Recording::Stop)
      .def("save", &Recording::Save, "path"_a, "Writes .json for Perfetto, or .html to replay.")
      .def("__enter__", [](nb::handle_t<Recording> self) { return self; })
      .def("__exit__", [](Recording& self, const nb::args&) { self.Stop(); });
  for (const auto& [name, format] : {std::pair{"json", &TraceToJson},
                                     {"html", TraceToHtml},
                                     {"summary", SummarizeTrace},
                                     {"_repr_html_", TraceToNotebookHtml}}) {
    type.def(name, [format](const Recording& self) {
      return WithoutGil([&stopped = self.Get(), format] { return format(stopped); });
    });
  }
  session.def("trace", &Recording::Start, "most_bytes"_a = Session::kDefaultTraceBytes,
              "Starts to record, in place of any earlier trace. Old events make way for new.");
}

void BindWaits(nb::module_& module, SessionClass& session) {
  using Entry = WaitReport::Entry;
  nb::class_<Entry> entry(module, "Wait", "`count` waits that are alike.");
  entry.def_ro("count", &Entry::count);
  for (const auto& [name, member] : {std::pair{"step", &Entry::step},
                                     {"node", &Entry::node},
                                     {"resource", &Entry::resource},
                                     {"reason", &Entry::reason}}) {
    entry.def_prop_ro(name, [member](const Entry& self) { return ToStr(self.*member); });
  }
  nb::class_<WaitReport>(module, "WaitReport",
                         "False if nothing waits. Prints a line for each wait.")
      .def_ro("entries", &WaitReport::entries)
      .def_ro("left_out", &WaitReport::left_out)
      .def("__bool__", [](const WaitReport& self) { return !self.empty(); })
      .def("__repr__", [](const WaitReport& self) { return ToStr(ToString(self)); });
  const auto waits = [](SessionObject& self) {
    return WithoutGil([&] { return self.session->Waits(); });
  };
  session.def("waits", waits, "Who waits for what at this moment.");
}

template <bool (Session::*kMethod)()>
bool MoveOn(SessionObject& self) {
  return WithoutGil([&] { return (*self.session.*kMethod)(); });
}

}  // namespace

void BindInsight(nb::module_& module, SessionClass& session) {
  nb::class_<Drawing>(module, "Drawing", "A picture. SVG needs Graphviz.")
      .def_ro("dot", &Drawing::dot)
      .def("svg", &Drawing::Svg)
      .def("save", &Drawing::Save, "path"_a, "Writes .dot or .svg.")
      .def("_repr_svg_", &Drawing::Svg);
  const auto fetches = "fetches"_a = nb::tuple();
  const auto feeds = "feeds"_a = nb::tuple();
  const auto targets = "targets"_a = nb::tuple();
  session
      .def("explain", Explain, fetches, feeds, targets, nb::kw_only(), "in_full"_a = false,
           "What each pass of the planner does to the step, and the runs that result.")
      .def("draw", &Drawing::Of, fetches, feeds, targets, nb::kw_only(), "plan"_a = false,
           "The graph, or the part that a step needs, or the step's plan.")
      .def("advance", MoveOn<&Session::Advance>,
           "With a schedule_seed: runs one node of a started step. False if none is ready.")
      .def("expire_next_deadline", MoveOn<&Session::ExpireNextDeadline>,
           "With a schedule_seed: lets the soonest deadline pass. False if there is none.");
  BindTrace(module, session);
  BindWaits(module, session);
}

}  // namespace millstream::python
