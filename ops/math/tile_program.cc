#include "millstream/ops/math/tile_program.h"

#include <algorithm>
#include <numeric>

#include "millstream/core/kernel_binding.h"

namespace millstream::ops {
namespace {

// Up to this size it is cheaper to repeat a smaller node's work than to run it apart.
constexpr int64_t kTinyResult = 256;

bool IsSelection(std::string_view op) { return op == "Select" || op == "SelectV2"; }

// The op of functor_table.h that a node applies, from left to right, to its operands.
std::string_view FunctorOf(std::string_view op) {
  if (op == "AddN" || op == "BiasAdd" || op == "Sum" || op == "Mean" || IsSelection(op))
    return "Add";
  if (op == "Max") return "Maximum";
  return op == "Min" ? "Minimum" : op;
}

// Nothing if the node would fail.
std::optional<Shape> ShapeOf(const Formula::Node& node, const Elementwise& op,
                             const std::vector<Shape>& shapes) {
  const Shape& x = shapes[node.operands.front()];
  const Shape& y = shapes[node.operands.back()];
  if (node.op == "BiasAdd") {
    return x.rank() >= 2 && y == Shape{x[x.rank() - 1]} ? std::optional(x) : std::nullopt;
  }
  if (std::ranges::all_of(node.operands, [&](size_t value) { return shapes[value] == x; }))
    return x;
  if (node.op == "AddN" || node.op == "Select" || !op.broadcasts()) return std::nullopt;
  const absl::StatusOr<Broadcast> plan =
      IsSelection(node.op) ? Broadcast::Of(std::array{&x, &shapes[node.operands[1]], &y})
                           : Broadcast::Of(x, y);
  return plan.ok() ? std::optional(plan->shape) : std::nullopt;
}

// The formula's reduction of `shape`, if that folds consecutive elements.
std::optional<Reduction> FindRowReduction(const ResolvedFormula& formula, const Shape& shape,
                                          bool keep_dims) {
  const Tensor& given =
      formula.constants[formula.nodes.back().operands[1] - formula.first_constant()];
  const absl::StatusOr<Ints> axes = ToInts(given);
  if (!axes.ok() || given.rank() > 1) return std::nullopt;
  absl::StatusOr<Reduction> plan = Reduction::Of(shape, *axes, keep_dims);
  if (!plan.ok() || plan->passes.size() != 1 || plan->passes[0].inner != 1) return std::nullopt;
  return *std::move(plan);
}

// Gives each value a register, which is free again after the value's last reader.
void Assemble(const ResolvedFormula& formula, const std::vector<size_t>& tiled_nodes,
              bool is_scalar, TileProgram& program) {
  constexpr uint32_t kUnset = UINT32_MAX;
  constexpr uint32_t kComputed = kUnset - 1;
  std::vector<uint32_t> registers(formula.last_reader.size(), kUnset);
  for (const size_t node : tiled_nodes) {
    for (const size_t value : formula.nodes[node].operands) {
      if (registers[value] != kUnset) continue;
      registers[value] = program.register_count++;
      program.operands.push_back(value);
    }
    registers[formula.NodeValue(node)] = kComputed;
  }

  std::vector<uint32_t> unused;
  for (const size_t node : tiled_nodes) {
    const Elementwise& op = formula.ops[node];
    const std::vector<size_t>& operands = formula.nodes[node].operands;
    if (unused.empty()) unused.push_back(program.register_count++);
    const uint32_t z = registers[formula.NodeValue(node)] = unused.back();
    unused.pop_back();
    uint32_t x = registers[operands[0]];
    if (IsSelection(formula.nodes[node].op)) {
      program.instructions.push_back(
          {nullptr, registers[operands[1]], registers[operands[2]], z, x});
      program.nanoseconds += op.nanoseconds();
    } else {
      for (size_t k = operands.size() > 1 ? 1 : 0; k < operands.size(); ++k, x = z) {
        program.instructions.push_back(
            {is_scalar ? op.scalar_loop() : op.loop(), x, registers[operands[k]], z});
        program.nanoseconds += op.nanoseconds();
      }
    }
    for (const size_t value : operands) {
      const uint32_t held = registers[value];
      if (formula.last_reader[value] != node || held < program.operands.size() || held == kUnset)
        continue;
      unused.push_back(std::exchange(registers[value], kUnset));
    }
  }
}

}  // namespace

Formula::Role Formula::RoleOf(std::string_view op, const Attrs& attrs) {
  if (op == "Sum" || op == "Mean" || op == "Max" || op == "Min") return kReduction;
  if (op == "Less" || op == "LessEqual" || op == "Greater" || op == "GreaterEqual")
    return kComparison;
  if (IsSelection(op)) return FindVectorSelect(DType::kFloat) != nullptr ? kSelection : kNone;
  if (op == "BiasAdd" && attrs.Get<std::string>("data_format").value_or("") != "NHWC") return kNone;
  if (op == "AddN" && attrs.Get<int64_t>("N").value_or(0) < 2) return kNone;
  return Elementwise::Find(FunctorOf(op), DType::kFloat).ok() ? kElementwise : kNone;
}

ResolvedFormula::ResolvedFormula(Formula formula) : Formula(std::move(formula)) {
  for (Node& node : nodes) {
    if (node.op == "LeakyRelu") {
      node.operands.push_back(AddConstant(Tensor::Scalar(*node.attrs.Get<float>("alpha"))));
    }
    if (&node == &nodes.back() && RoleOf(node.op, node.attrs) == kReduction) {
      reducer = *Reducer::Find(FunctorOf(node.op), DType::kFloat);
    } else {
      ops.push_back(*Elementwise::Find(FunctorOf(node.op), DType::kFloat));
    }
  }
  last_reader.resize(first_constant() + constants.size());
  for (size_t node = 0; node < nodes.size(); ++node) {
    for (const size_t value : nodes[node].operands) last_reader[value] = node;
  }
}

TileProgram::TileProgram(const ResolvedFormula& formula, std::vector<Shape> shapes_of_inputs)
    : input_shapes(std::move(shapes_of_inputs)) {
  std::vector<Shape> shapes = input_shapes;
  shapes.resize(formula.first_constant());
  for (const Tensor& constant : formula.constants) shapes.push_back(constant.shape());
  for (size_t node = 0; node < formula.ops.size(); ++node) {
    const std::optional<Shape> shape = ShapeOf(formula.nodes[node], formula.ops[node], shapes);
    if (!shape || shape->size() == 0) {
      lone_nodes.resize(formula.ops.size());
      std::iota(lone_nodes.begin(), lone_nodes.end(), 0);
      return;
    }
    shapes[formula.NodeValue(node)] = *shape;
  }

  const Shape& full = shapes[formula.NodeValue(formula.ops.size() - 1)];
  std::vector<size_t> tiled_nodes;
  for (size_t node = 0; node < formula.ops.size(); ++node) {
    const bool is_full = shapes[formula.NodeValue(node)].size() == full.size();
    (is_full || full.size() <= kTinyResult ? tiled_nodes : lone_nodes).push_back(node);
  }
  Assemble(formula, tiled_nodes, full.size() == 1, *this);

  std::vector<const Shape*> operand_shapes;
  operand_shapes.reserve(operands.size() + 1);
  for (const size_t value : operands) operand_shapes.push_back(&shapes[value]);
  // An operand that nothing reads, with one element a row, keeps rows from merging into one axis.
  const std::optional<Reduction> rows =
      formula.reducer ? FindRowReduction(formula, full, /*keep_dims=*/true) : std::nullopt;
  if (rows) {
    operand_shapes.push_back(&rows->shape);
    row_reduction =
        FindRowReduction(formula, full, *formula.nodes.back().attrs.Get<bool>("keep_dims"));
  }
  broadcast = *Broadcast::Of(operand_shapes);
}

}  // namespace millstream::ops
