// A reference is a tensor that stands for its variable: ops that update it take it as their first
// input, and any other op sees the variable's value at the time when that op runs. Here the
// reference becomes a handle, and each such other op gets a read.
#include "millstream/core/hash_map.h"
#include "millstream/executor/passes/passes.h"

namespace millstream::executor {
namespace {

struct Equivalent {
  enum Kind : uint8_t { kUpdates, kQueries, kForwards };

  std::string_view on_reference;
  std::string_view on_handle;
  Kind kind;
};

constexpr auto kEquivalents = std::to_array<Equivalent>({
    {"Assign", "AssignVariableOp", Equivalent::kUpdates},
    {"AssignAdd", "AssignAddVariableOp", Equivalent::kUpdates},
    {"AssignSub", "AssignSubVariableOp", Equivalent::kUpdates},
    {"ApplyGradientDescent", "ResourceApplyGradientDescent", Equivalent::kUpdates},
    {"IsVariableInitialized", "VarIsInitializedOp", Equivalent::kQueries},
    {"RefSwitch", "Switch", Equivalent::kForwards},
    {"RefEnter", "Enter", Equivalent::kForwards},
    {"RefIdentity", "Identity", Equivalent::kForwards},
});

class Lowerer {
 public:
  explicit Lowerer(Program& program) : program_(program) {}

  absl::Status Lower(PlanNode& node) {
    if (node.Is("Variable") || node.Is("VariableV2")) return LowerVariable(node);
    const auto* equivalent = std::ranges::find(kEquivalents, node.op, &Equivalent::on_reference);
    const bool takes_reference = equivalent != kEquivalents.end() && !node.inputs.empty();
    if (!variable_types_.empty()) AddReads(node, takes_reference ? 1 : 0);
    if (!takes_reference) return absl::OkStatus();

    const Attrs attrs = node.attrs;
    program_.Become(node, equivalent->on_handle);
    const auto variable = variable_types_.find(node.inputs[0].node);
    const bool is_variable = variable != variable_types_.end();
    const DType dtype = is_variable ? variable->second : DType::kInvalid;
    if (equivalent->kind ==
        Equivalent::kForwards) {  // A barrier's handle passes through these too.
      node.attrs = attrs;
      if (!is_variable) return absl::OkStatus();
      node.attrs.Set("T", DType::kResource);
      variable_types_[&node] = dtype;
    } else if (!is_variable) {
      return InvalidArgument(node.Title(), ": its first input is fed, or is not a variable");
    } else if (equivalent->kind == Equivalent::kUpdates) {
      LowerUpdate(node, attrs, dtype);
    }
    return absl::OkStatus();
  }

 private:
  absl::Status LowerVariable(PlanNode& node) {
    Attrs attrs = node.attrs;
    const absl::StatusOr<DType> dtype = attrs.Get<DType>("dtype");
    if (!dtype.ok()) return InContext(node.Title(), dtype.status());
    if (attrs.Get<std::string>("shared_name").value_or("").empty())
      attrs.Set("shared_name", node.name);
    attrs.Set("shape", PartialShape{});
    program_.Become(node, "VarHandleOp");
    node.attrs = std::move(attrs);
    variable_types_[&node] = *dtype;
    return absl::OkStatus();
  }

  // The update moves to a new node, and `node` passes the handle on once that has run.
  void LowerUpdate(PlanNode& node, const Attrs& attrs, DType dtype) {
    PlanNode& update = program_.Add(node.name, node.op, node.inputs, node.after);
    update.attrs = {{"dtype", dtype},
                    {"validate_shape", attrs.Get<bool>("validate_shape").value_or(true)}};
    program_.Become(node, "Identity");
    node.inputs.resize(1);
    node.after = {update.control()};
    variable_types_[&node] = dtype;
  }

  void AddReads(PlanNode& node, size_t first_input) {
    std::vector<Edge> before = node.after;
    before.insert(before.end(), node.inputs.begin(), node.inputs.end());
    PlanNode* ready = nullptr;
    for (Edge& input : std::span(node.inputs).subspan(first_input)) {
      const auto variable = variable_types_.find(input.node);
      if (variable == variable_types_.end()) continue;
      PlanNode& read = program_.Add(input.node->name, "ReadVariableOp", {input});
      read.attrs.Set("dtype", variable->second);
      input = read.output();
      if (node.Is("Merge")) continue;  // It does not wait for all of its inputs.
      if (ready == nullptr) ready = &program_.Add(node.name + "/ready", "NoOp", {}, before);
      read.after = {ready->control()};
    }
  }

  Program& program_;
  HashMap<const PlanNode*, DType> variable_types_;  // Of nodes that give references.
};

}  // namespace

absl::Status LowerReferences(Program& program) {
  Lowerer lowerer(program);
  const size_t count = program.nodes.size();
  for (size_t i = 0; i < count; ++i) MILLSTREAM_RETURN_IF_ERROR(lowerer.Lower(*program.nodes[i]));
  return absl::OkStatus();
}

}  // namespace millstream::executor
