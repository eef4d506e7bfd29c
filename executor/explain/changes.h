// Finds what a pass did by comparing its program before and after, so that no pass has to report.
#pragma once

#include <optional>

#include "millstream/core/hash_map.h"
#include "millstream/executor/explain/explanation.h"
#include "millstream/executor/program.h"

namespace millstream::executor {

class ChangeFinder {
 public:
  explicit ChangeFinder(const Program& program) { Remember(program); }

  // Adds to `pass` what has changed since the last call. Nodes are known by their addresses, so
  // call it both before and after Prune() frees some.
  void Compare(const Program& program, Explanation::Pass& pass);

  // Forgets which nodes the latest pass has accounted for.
  void EndPass() { accounted_for_.clear(); }

 private:
  struct Facts {
    std::string name;
    std::string op;
    std::string functions;  // Those that it names.
    const Device* device;
    size_t position;
    size_t control_edges;
    bool passes_inputs_on;
    bool waits;
    bool fused;
  };

  struct Finding {
    std::string what;
    std::string detail = {};
  };

  void Remember(const Program& program);
  static std::optional<Finding> Classify(const Facts& old, const PlanNode& node);
  void ReportMissing(const Program& program, Explanation::Pass& pass);

  HashMap<const PlanNode*, Facts> facts_;
  HashSet<std::string> accounted_for_;  // By Label(): need no word when pruned.
};

// "name (op)"
std::string Label(std::string_view name, std::string_view op);

// Appends a line to the pass's change of that name.
void AddChange(Explanation::Pass& pass, const std::string& what, std::string line);

}  // namespace millstream::executor
