// The graph of one step while it is being planned. Passes rewrite it; a Schedule then orders it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "millstream/core/op_registry.h"

namespace millstream::executor {

struct PlanNode;
struct Program;

// An output of a node or, with kControl, the node as a whole.
struct Edge {
  static constexpr int kControl = Endpoint::kControl;

  const OpSchema::Port& type() const;
  const Tensor* constant() const;  // Null unless the value is known at planning.

  bool operator==(const Edge&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Edge& edge) {
    return H::combine(std::move(state), edge.node, edge.port);
  }

  PlanNode* node = nullptr;
  int port = 0;
};

// Ops that only the planner makes.
inline constexpr std::string_view kFeedOp = "_Feed";
inline constexpr std::string_view kResultOp = "_Result";  // Keeps its one input for the caller.
inline constexpr std::string_view kBranchOp = "_Branch";  // Only its chosen output has a value.
inline constexpr std::string_view kOfferOp =
    "_Offer";  // Copies one input of a Merge, if it is live.
inline constexpr std::string_view kLoopOp = "_Loop";

// Set on a feed, or on an op that declares it, whose outputs may be in any device's memory.
inline constexpr std::string_view kAnywhere = "_anywhere";

// One of the nodes that a fused node stands for.
struct Absorbed {
  std::string name;
  std::string op;
};

struct PlanNode {
  bool Is(std::string_view op_name) const { return op == op_name; }
  bool passes_inputs_on() const { return def != nullptr && def->passes_inputs_on; }
  Edge output(int port = 0) { return {this, port}; }
  Edge control() { return {this, Edge::kControl}; }

  // Calls `visit(Edge&)` on `inputs` and `after`.
  template <typename Visit>
  void ForEachEdge(Visit visit) {
    for (Edge& edge : inputs) visit(edge);
    for (Edge& edge : after) visit(edge);
  }

  // 'node "x" (op Add, CPU:0)'
  std::string Title() const;

  std::string name;
  std::string op;
  const OpDef* def = nullptr;  // Null if the op is unknown or the planner's own.
  Effect effect = kReads;
  Attrs attrs;
  std::string device_request;

  std::vector<Edge> inputs;
  std::vector<Edge> after;  // Not read, but the node follows them, and is skipped if they are.

  bool typed = false;  // Whether the ports are set.
  std::vector<OpSchema::Port> input_ports;
  std::vector<OpSchema::Port> output_ports;

  Device* device = nullptr;
  Device* accelerator = nullptr;  // Whose BeginRun() and EndRun() bracket the node, if anyone's.

  Kernel kernel;                   // A node without one does nothing, but still orders others.
  std::vector<Tensor> constants;   // The outputs, if they are known at planning.
  std::unique_ptr<Program> body;   // Of a loop.
  std::vector<Absorbed> absorbed;  // If fused: all that it computes, in order, its namesake too.

  size_t index = 0;  // In Program::nodes, as of the last Prune().
};

struct Program {
  // Adds a node of a registered op, to be typed by InferTypes(), or of the planner's own.
  PlanNode& Add(std::string name, std::string_view op, std::vector<Edge> inputs = {},
                std::vector<Edge> after = {});

  // Adds a typed node of the planner's own.
  PlanNode& AddTyped(std::string name, std::string_view op, std::vector<Edge> inputs,
                     const std::vector<DType>& outputs, Kernel kernel = {});

  // Changes a node's op and forgets its attributes and types. Its name and edges stay.
  void Become(PlanNode& node, std::string_view op) const;

  const OpRegistry* ops = nullptr;
  std::vector<std::unique_ptr<PlanNode>> nodes;  // Prune() puts each after those it depends on.
  std::vector<PlanNode*> feeds;
  std::vector<PlanNode*> results;
  std::vector<PlanNode*> targets;

  // In a loop's body, this many first results become the first feeds of the next iteration. The
  // other results are the loop's outputs.
  size_t loop_variables = 0;

  // In one rank's part of a step: Plan::can_undo(), which depends on the whole.
  std::optional<bool> can_undo = std::nullopt;
};

inline const OpSchema::Port& Edge::type() const { return node->output_ports[port]; }

inline const Tensor* Edge::constant() const {
  return node->constants.empty() ? nullptr : &node->constants[port];
}

// Whether `reader` gets its input from `source` only in the next iteration of a loop.
inline bool IsBackEdge(const PlanNode& source, const PlanNode& reader) {
  return source.Is("NextIteration") && reader.Is("Merge");
}

// `edge`, traced back through Identity and its like.
Edge Origin(Edge edge);

// "CPU:0", or "" for null.
std::string ShortName(const Device* device);

// A kernel whose output i is its input i.
Kernel IdentityKernel();

}  // namespace millstream::executor
