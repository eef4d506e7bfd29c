// `millstream explain` and `millstream draw`. Neither runs a step, or restores a variable.
#include <iostream>

#include "millstream/executor/cli/request.h"
#include "millstream/executor/explain/drawing.h"
#include "millstream/executor/explain/needed_nodes.h"
#include "millstream/executor/graph_summary.h"

namespace millstream::cli {
namespace {

// Planning takes no values, so the placeholders that the step needs are fed without being named.
absl::StatusOr<StepSpec> ChooseStep(RunArguments arguments, const Model& model) {
  for (std::string& feed : arguments.feeds) feed += '=';  // Any value that follows goes unread.
  MILLSTREAM_ASSIGN_OR_RETURN(const Request request, Request::From(arguments, model));
  StepSpec spec{.fetches = request.fetches, .targets = arguments.targets};
  for (const Request::Feed& feed : request.feeds) {
    if (std::ranges::count(spec.feeds, feed.tensor) == 0) spec.feeds.push_back(feed.tensor);
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const auto needed, FindNeededNodes(model.graph, spec));
  for (const Node* node : needed) {
    if (node->op == "Placeholder" && std::ranges::count(spec.feeds, node->name + ":0") == 0) {
      spec.feeds.push_back(node->name);
    }
  }
  return spec;
}

enum class View : uint8_t { kWords, kAllWords, kGraph, kPlan };

// The exit code, unless something failed.
absl::StatusOr<int> TryShow(const RunArguments& arguments, View view) {
  MILLSTREAM_ASSIGN_OR_RETURN(Model model, LoadModel(arguments.model, arguments.tags));
  MILLSTREAM_ASSIGN_OR_RETURN(const StepSpec spec, ChooseStep(arguments, model));
  std::string text;
  if (view == View::kGraph) {
    MILLSTREAM_ASSIGN_OR_RETURN(text, GraphToDot(model.graph, spec));
  } else if (spec.fetches.empty() && spec.targets.empty()) {
    std::cerr << "millstream: nothing to plan. Give --fetch, --target or --signature; `millstream "
                 "inspect` lists the choices.\n";
    return kWrongCall;
  } else {
    const int cpus = arguments.cpu_devices.value_or(CountCpuDevices(model.graph));
    MILLSTREAM_ASSIGN_OR_RETURN(const auto session,
                                Session::Create(std::move(model.graph), {.cpu_devices = cpus}));
    MILLSTREAM_ASSIGN_OR_RETURN(const Explanation explanation, session->Explain(spec));
    text = view == View::kPlan ? PlanToDot(explanation)
                               : FormatExplanation(explanation, view == View::kAllWords);
  }
  if (!arguments.out.empty()) return Report(SaveDrawing(text, arguments.out));
  std::cout << text;
  return kSuccess;
}

int Show(const RunArguments& arguments, View view) {
  const absl::StatusOr<int> code = TryShow(arguments, view);
  return code.ok() ? *code : Report(code.status());
}

}  // namespace

int Explain(const RunArguments& arguments, bool list_all) {
  return Show(arguments, list_all ? View::kAllWords : View::kWords);
}

int Draw(const RunArguments& arguments, bool plan) {
  return Show(arguments, plan ? View::kPlan : View::kGraph);
}

}  // namespace millstream::cli
