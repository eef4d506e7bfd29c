#include "millstream/executor/explain/drawing.h"

#include <array>
#include <map>

#include <absl/strings/str_replace.h>

#include "millstream/core/hash_map.h"
#include "millstream/executor/explain/needed_nodes.h"
#include "millstream/executor/explain/resource_marks.h"
#include "millstream/executor/trace/wording.h"

namespace millstream {
namespace {

using Nodes = std::vector<Explanation::Node>;

constexpr size_t kLongestLine = 120;
constexpr size_t kMostAbsorbedShown = 6;

// Above this many nodes, Graphviz is told to settle for a rougher layout.
constexpr size_t kMostLaidOutWithCare = 400;

constexpr auto kDeviceColours =
    std::to_array<const char*>({"#dbeafe", "#dcfce7", "#fae8ff", "#ccfbf1", "#fee2e2", "#e0e7ff"});
constexpr const char* kResourceStyle = R"(shape=cylinder style=filled fillcolor="#fde68a")";

// A label attribute. Graphviz gives a meaning to backslashes and to HTML's entities.
std::string LabelOf(const std::vector<std::string>& lines) {
  std::string label;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    if (!label.empty()) label += "\\n";
    label += absl::StrReplaceAll(executor::Printable(line, kLongestLine),
                                 {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}});
  }
  return Text("label=\"", label, "\"");
}

// A long name as two lines, cut after a slash near its middle.
std::vector<std::string> WrapName(const std::string& name) {
  constexpr size_t kLongestUnwrapped = 32;
  const size_t slash = name.rfind('/', name.size() * 2 / 3);
  if (name.size() <= kLongestUnwrapped || slash == std::string::npos) return {name};
  return {name.substr(0, slash + 1), name.substr(slash + 1)};
}

// Nodes are known to Graphviz by number, so names appear only in labels.
class DotWriter {
 public:
  explicit DotWriter(size_t node_count) {
    text_ = R"(digraph millstream {
graph [fontname=Helvetica fontsize=11 fontcolor="#475569" color="#94a3b8" style=rounded labeljust=l ranksep=0.35 newrank=true]
node [fontname=Helvetica fontsize=11 shape=box style="filled,rounded" color="#64748b" fillcolor=white]
edge [color="#64748b" arrowsize=0.7]
)";
    if (node_count > kMostLaidOutWithCare) text_ += "graph [nslimit=2 mclimit=0.2 splines=line]\n";
  }

  void OpenBox(const std::string& title, std::string_view colour = "#94a3b8") {
    text_ +=
        Text("subgraph cluster_", boxes_++, " {\n", LabelOf({title}), " color=\"", colour, "\"\n");
  }
  void CloseBox() { text_ += "}\n"; }

  // For a node that does nothing but order others.
  void AddDot(size_t position) { text_ += Text("n", first_ + position, " [shape=point]\n"); }

  void AddNode(const Nodes& nodes, size_t position) {
    const Explanation::Node& node = nodes[position];
    std::vector<std::string> lines = WrapName(node.name);
    lines.push_back(node.op + (node.device.empty() ? "" : " on " + node.device));
    const size_t shown = std::min(node.absorbed.size(), kMostAbsorbedShown);
    for (size_t i = 0; i < shown; ++i) lines.push_back("+ " + node.absorbed[i]);
    if (shown < node.absorbed.size())
      lines.push_back(Text("+ ", node.absorbed.size() - shown, " more"));
    if (node.gives_handle) lines.push_back(node.resource);
    text_ += Text("n", first_ + position, " [", LabelOf(lines), " ", StyleOf(node), "]\n");
  }

  // Ends one program. Call it outside any box, since an edge would draw its nodes into that.
  void AddEdges(const Nodes& nodes) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      const std::string id = Text("n", first_ + i);
      for (const size_t from : nodes[i].inputs) text_ += Text("n", first_ + from, " -> ", id, "\n");
      for (const size_t from : nodes[i].after) {
        text_ += Text("n", first_ + from, " -> ", id, " [style=dashed]\n");
      }
      if (!nodes[i].resource.empty() && !nodes[i].gives_handle) LinkToResource(nodes[i], id);
    }
    first_ += nodes.size();
  }

  std::string Finish() && { return std::move(text_) + "}\n"; }

 private:
  std::string StyleOf(const Explanation::Node& node) {
    if (node.gives_handle) return kResourceStyle;
    if (node.op == "Const") return R"(color="#cbd5e1" fontcolor="#64748b" fontsize=9 height=0.3)";
    if (node.op.starts_with("Placeholder") || node.op == "_Feed" || node.op == "_Result") {
      return "shape=ellipse style=filled";
    }
    const size_t device = devices_.try_emplace(node.device, devices_.size()).first->second;
    return Text("fillcolor=\"", kDeviceColours[device % kDeviceColours.size()], "\"");
  }

  // Staging ops meet through a name, with no edge of the graph to show it.
  void LinkToResource(const Explanation::Node& node, const std::string& id) {
    const auto [entry, is_new] =
        resources_.try_emplace({node.resource, node.device}, Text("r", resources_.size()));
    const std::string& resource = entry->second;
    if (is_new) {
      text_ +=
          Text(resource, " [", LabelOf({node.resource, node.device}), " ", kResourceStyle, "]\n");
    }
    const bool puts = node.op.ends_with("Stage");
    text_ += Text(puts ? id : resource, " -> ", puts ? resource : id,
                  " [color=\"#d97706\" penwidth=2]\n");
  }

  std::string text_;
  size_t boxes_ = 0;
  size_t first_ = 0;  // The number of the current program's first node.
  std::map<std::string, size_t> devices_;
  std::map<std::pair<std::string, std::string>, std::string> resources_;
};

// `chosen` with their edges, and the nodes at the other ends of those. One that the graph lacks is
// drawn too, since that is worth seeing.
Nodes Describe(const Graph& graph, const std::vector<const Node*>& chosen) {
  Nodes nodes;
  HashMap<std::string_view, size_t> positions;
  const auto find_or_add = [&](std::string_view name) {
    const auto [entry, is_new] = positions.try_emplace(name, nodes.size());
    if (!is_new) return entry->second;
    Explanation::Node& node = nodes.emplace_back(Explanation::Node{std::string(name), "missing"});
    if (const Node* source = graph.FindNode(name)) {
      node.op = source->op;
      node.device = source->device;
      executor::MarkResource(source->attrs, node);
    }
    return entry->second;
  };
  for (const Node* source : chosen) {
    const size_t reader = find_or_add(source->name);
    for (const std::string& input : source->inputs) {
      const Endpoint endpoint = Endpoint::Parse(input).value_or(Endpoint{.node = input});
      const size_t from = find_or_add(endpoint.node);
      (input.starts_with('^') ? nodes[reader].after : nodes[reader].inputs).push_back(from);
    }
  }
  return nodes;
}

void AddProgram(const Explanation::Program& program, DotWriter& writer) {
  std::vector<bool> in_run(program.nodes.size());
  for (size_t number = 1; const Explanation::Run& run : program.runs) {
    writer.OpenBox(Text("run ", number++, run.conditional ? ", if taken" : "",
                        run.may_park ? ", may park" : ""),
                   run.may_park ? "#d97706" : "#94a3b8");
    for (const size_t node : run.nodes) {
      writer.AddNode(program.nodes, node);
      in_run[node] = true;
    }
    writer.CloseBox();
  }
  for (size_t node = 0; node < in_run.size(); ++node) {
    if (in_run[node]) continue;
    program.nodes[node].op == "NoOp" ? writer.AddDot(node) : writer.AddNode(program.nodes, node);
  }
}

}  // namespace

absl::StatusOr<std::string> GraphToDot(const Graph& graph, const StepSpec& only) {
  MILLSTREAM_ASSIGN_OR_RETURN(std::vector<const Node*> chosen, FindNeededNodes(graph, only));
  if (only.fetches.empty() && only.targets.empty()) {
    for (const Node& node : graph.nodes()) chosen.push_back(&node);
  }
  const Nodes nodes = Describe(graph, chosen);
  std::map<std::string, std::vector<size_t>> by_device;
  for (size_t i = 0; i < nodes.size(); ++i) by_device[nodes[i].device].push_back(i);
  DotWriter writer(nodes.size());
  for (const auto& [device, members] : by_device) {
    if (!device.empty()) writer.OpenBox(device);
    for (const size_t node : members) writer.AddNode(nodes, node);
    if (!device.empty()) writer.CloseBox();
  }
  writer.AddEdges(nodes);
  return std::move(writer).Finish();
}

std::string PlanToDot(const Explanation& explanation) {
  size_t node_count = 0;
  for (const auto& program : explanation.programs) node_count += program.nodes.size();
  const bool several = explanation.programs.size() > 1;
  DotWriter writer(node_count);
  for (const Explanation::Program& program : explanation.programs) {
    if (several) writer.OpenBox(program.title);
    AddProgram(program, writer);
    if (several) writer.CloseBox();
    writer.AddEdges(program.nodes);
  }
  return std::move(writer).Finish();
}

}  // namespace millstream
