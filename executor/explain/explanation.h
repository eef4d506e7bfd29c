// What the planner did to one step, as plain data. Session::Explain() makes it.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace millstream {

// Names may hold any bytes. Nodes and runs refer to others of their program by position.
struct Explanation {
  // One thing that a pass did, and a line for each node that it did it to.
  struct Change {
    std::string what;  // Such as "folded into a constant".
    std::vector<std::string> nodes;
  };

  struct Pass {
    std::string name;
    std::string purpose;
    size_t nodes_before = 0;
    size_t nodes_after = 0;
    std::vector<Change> changes = {};
  };

  struct Node {
    std::string name;
    std::string op;
    std::string device = {};  // Such as "CPU:0". Empty for a feed.
    std::vector<size_t> inputs = {};
    std::vector<size_t> after = {};          // Control edges.
    std::vector<std::string> absorbed = {};  // If it is fused: "name (op)" of all that it computes.

    // The resource that its attributes name, such as 'staging area "frames"'. A node that has no
    // handle to give, as Stage has none, uses the resource itself.
    std::string resource = {};
    bool gives_handle = false;
  };

  // A straight line of nodes for one thread.
  struct Run {
    std::vector<size_t> nodes;
    std::vector<size_t> after;  // Runs.
    bool may_park = false;
    bool conditional = false;  // Skipped unless a branch goes its way.
  };

  struct Program {
    std::string title;  // "step", or such as "loop while" or "function add_one".
    std::vector<Pass> passes = {};
    std::vector<Node> nodes = {};  // After the last pass. Each follows those that it depends on.
    std::vector<Run> runs = {};
    size_t fine_runs = 0;  // How many there are once forks prove to be worth threads.
  };

  // The step, then the bodies of its loops and the functions that its datasets call.
  std::vector<Program> programs;
};

// The passes and the runs, in words. Long lists are cut short unless `in_full`. Valid UTF-8.
std::string FormatExplanation(const Explanation& explanation, bool in_full = false);

}  // namespace millstream
