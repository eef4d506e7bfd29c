// An explanation in words.
#include <array>
#include <utility>

#include <absl/strings/str_join.h>

#include "millstream/core/text.h"
#include "millstream/executor/explain/explanation.h"
#include "millstream/executor/trace/wording.h"

namespace millstream {
namespace {

using executor::Count;
using executor::Printable;

constexpr size_t kMostNodes = 8;
constexpr size_t kMostChanges = 8;
constexpr size_t kMostRuns = 24;
constexpr size_t kMostPrograms = 6;
constexpr size_t kLongestLine = 160;

constexpr auto kGlossary = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"_Feed", "holds a value that the caller gives"},
    {"_Result", "keeps a value for the caller"},
    {"_If", "passes a value to one side of an If, or into or out of a While"},
    {"_Case", "passes a value to one branch of a Case"},
    {"_Branch", "reads a condition and enables the runs of one side"},
    {"_Offer", "hands a Merge one of its inputs, if that side ran"},
    {"_Loop", "runs its body once for each iteration"},
    {"_Copy", "keeps a loop variable's old value for another"},
    {"_Upload", "copies a value to an accelerator"},
    {"_Download", "copies a value to the host, and parks until it is there"},
    {"_Fence", "orders a mutex's holder after the work of the last on other devices"},
    {"_Fused", "computes several elementwise nodes, a tile at a time"},
});

class Formatter {
 public:
  explicit Formatter(bool in_full) : in_full_(in_full) {}

  std::string Format(const Explanation& explanation) && {
    List(explanation.programs, kMostPrograms, 0, "more loops and functions",
         [&](const Explanation::Program& program, size_t) { AddProgram(program); });
    AddGlossary();
    if (shortened_) text_ += "\nSome lists are cut short: --all (in_full) shows everything.\n";
    return std::move(text_);
  }

 private:
  void Line(size_t indent, std::string_view line) {
    const size_t most = in_full_ ? line.size() : kLongestLine;
    shortened_ = shortened_ || line.size() > most;
    text_.append(indent, ' ').append(Printable(line, most)).push_back('\n');
  }

  // Calls `add(item, position)` for the first `most` items.
  template <typename Item, typename Add>
  void List(const std::vector<Item>& items, size_t most, size_t indent, std::string_view more,
            Add add) {
    const size_t shown = in_full_ || items.size() <= most + 1 ? items.size() : most;
    for (size_t i = 0; i < shown; ++i) add(items[i], i);
    if (shown == items.size()) return;
    shortened_ = true;
    Line(indent, Text("... and ", items.size() - shown, " ", more));
  }

  void AddProgram(const Explanation::Program& program) {
    if (!text_.empty()) text_ += '\n';
    Line(0, Text("== ", program.title, " =="));
    std::vector<std::string> idle;
    for (const Explanation::Pass& pass : program.passes) {
      if (pass.changes.empty() && !in_full_) {
        idle.push_back(pass.name);
      } else {
        AddPass(pass);
      }
    }
    if (!idle.empty()) text_ += Text("\nThese changed nothing: ", absl::StrJoin(idle, ", "), ".\n");
    AddRuns(program);
  }

  void AddPass(const Explanation::Pass& pass) {
    text_ += Text("\n", pass.name, ": ");
    if (pass.nodes_before != pass.nodes_after) text_ += Text(pass.nodes_before, " -> ");
    text_ += Text(Count(pass.nodes_after, "node"), "\n  ", pass.purpose, "\n");
    if (pass.changes.empty()) Line(2, "It changed nothing.");
    List(pass.changes, kMostChanges, 2, "more changes", [&](const auto& change, size_t) {
      Line(2, Text(change.nodes.size(), " ", change.what, ":"));
      List(change.nodes, kMostNodes, 4, "more", [&](const auto& node, size_t) { Line(4, node); });
    });
  }

  void AddRuns(const Explanation::Program& program) {
    text_ += Text("\nRuns: ", program.runs.size(), "\n");
    Line(2, "One thread takes a run from start to end. A node that may park is a run by itself.");
    if (program.fine_runs > program.runs.size()) {
      Line(2, Text("If the work proves worth more threads, the forks are split to make ",
                   program.fine_runs, " runs."));
    }
    List(program.runs, kMostRuns, 2, "more runs", [&](const Explanation::Run& run, size_t number) {
      Line(2, Heading(run, number));
      if (run.nodes.empty()) Line(4, "nothing to compute");
      List(run.nodes, kMostNodes, 4, "more",
           [&](size_t node, size_t) { Line(4, Describe(program.nodes[node])); });
    });
  }

  static std::string Heading(const Explanation::Run& run, size_t position) {
    std::string heading = Text("run ", position + 1);
    const char* joint = ", after ";
    for (const size_t before : run.after)
      heading += Text(std::exchange(joint, " and "), before + 1);
    if (run.conditional) heading += ", if its branch is taken";
    if (run.may_park) heading += ", may park";
    return heading + ":";
  }

  static std::string Describe(const Explanation::Node& node) {
    std::string line = Text(node.name, " (", node.op, ")");
    if (!node.device.empty()) line += " on " + node.device;
    if (!node.absorbed.empty()) line += ", for " + Count(node.absorbed.size(), "node");
    if (!node.resource.empty()) line += ": " + node.resource;
    return line;
  }

  void AddGlossary() {
    std::string entries;
    for (const auto& [op, meaning] : kGlossary) {
      if (text_.find(Text("(", op, ")")) != std::string::npos) {
        entries += Text("  ", op, " ", meaning, ".\n");
      }
    }
    if (!entries.empty()) text_ += "\nThe planner's own ops:\n" + entries;
  }

  const bool in_full_;
  bool shortened_ = false;
  std::string text_;
};

}  // namespace

std::string FormatExplanation(const Explanation& explanation, bool in_full) {
  return Formatter(in_full).Format(explanation);
}

}  // namespace millstream
