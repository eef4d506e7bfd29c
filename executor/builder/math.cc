#include "millstream/executor/builder/math.h"

#include <numeric>

#include "millstream/executor/builder/state.h"

namespace millstream {
namespace {

using builder::State;

// Apply(), at the location of the first input.
Value Make(std::string_view op, const Operands& inputs, const Attrs& attrs = {}) {
  return Apply(op, inputs, attrs, inputs.front().location());
}

std::optional<size_t> RankOf(const Operand& x) {
  const PartialShape shape = State::ShapeOf(x);
  return shape.dims ? std::optional(shape.dims->size()) : std::nullopt;
}

Operand AllAxes(const Operand& x) {
  const std::optional<size_t> rank = RankOf(x);
  if (!rank) return Apply("Range", {0, Make("Rank", {x}), 1}, {}, x.location());
  Axes axes(*rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// BatchMatMul conjugates what it transposes, which this undoes beforehand.
Operand Unconjugated(const Operand& x, bool transposed) {
  const DType dtype = State::FixedType(x);
  const bool is_complex = dtype == DType::kComplex64 || dtype == DType::kComplex128;
  return transposed && is_complex ? Operand(Make("Conj", {x}), x.location()) : x;
}

}  // namespace

Value Abs(const Operand& x) { return Make("Abs", {x}); }
Value Ceil(const Operand& x) { return Make("Ceil", {x}); }
Value Cos(const Operand& x) { return Make("Cos", {x}); }
Value Exp(const Operand& x) { return Make("Exp", {x}); }
Value Floor(const Operand& x) { return Make("Floor", {x}); }
Value Identity(const Operand& x) { return Make("Identity", {x}); }
Value Log(const Operand& x) { return Make("Log", {x}); }
Value Relu(const Operand& x) { return Make("Relu", {x}); }
Value Sigmoid(const Operand& x) { return Make("Sigmoid", {x}); }
Value Sin(const Operand& x) { return Make("Sin", {x}); }
Value Softmax(const Operand& x) { return Make("Softmax", {x}); }
Value Sqrt(const Operand& x) { return Make("Sqrt", {x}); }
Value Square(const Operand& x) { return Make("Square", {x}); }
Value Tanh(const Operand& x) { return Make("Tanh", {x}); }

Value Maximum(const Operand& a, const Operand& b) { return Apply("Maximum", a, b); }
Value Minimum(const Operand& a, const Operand& b) { return Apply("Minimum", a, b); }
Value Pow(const Operand& base, const Operand& exponent) { return Apply("Pow", base, exponent); }

Value Select(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  return Make("SelectV2", {condition, if_true, if_false});
}

Value Cast(const Operand& x, DType dtype) { return Make("Cast", {x}, {{"DstT", dtype}}); }

Value MatMul(const Operand& a, const Operand& b, bool transpose_a, bool transpose_b) {
  if (RankOf(a) == 2 && RankOf(b) == 2) {
    return Make("MatMul", {a, b}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
  }
  return Make("BatchMatMulV2", {Unconjugated(a, transpose_a), Unconjugated(b, transpose_b)},
              {{"adj_x", transpose_a}, {"adj_y", transpose_b}});
}

Value Reduce(std::string_view op, const Operand& x, const Axes& axes, bool keep_dims) {
  Value result =
      Make(op, {x, axes.empty() ? AllAxes(x) : Operand(axes)}, {{"keep_dims", keep_dims}});
  if (axes.empty() && !keep_dims) State::Refine(result, PartialShape::Of({}));
  return result;
}

Value Sum(const Operand& x, const Axes& axes, bool keep_dims) {
  return Reduce("Sum", x, axes, keep_dims);
}

Value Mean(const Operand& x, const Axes& axes, bool keep_dims) {
  return Reduce("Mean", x, axes, keep_dims);
}

Value Max(const Operand& x, const Axes& axes, bool keep_dims) {
  return Reduce("Max", x, axes, keep_dims);
}

Value Min(const Operand& x, const Axes& axes, bool keep_dims) {
  return Reduce("Min", x, axes, keep_dims);
}

Value ArgMax(const Operand& x, int axis) { return Make("ArgMax", {x, axis}); }

Value ShapeOf(const Operand& x) { return Make("Shape", {x}); }
Value Reshape(const Operand& x, const Operand& shape) { return Apply("Reshape", x, shape); }
Value Transpose(const Operand& x, const Operand& order) { return Apply("Transpose", x, order); }

Value Gather(const Operand& x, const Operand& indices, int axis) {
  return Make("GatherV2", {x, indices, axis});
}

Value Concat(const Operands& parts, int axis, Location at) {
  if (parts.size() == 1) return Apply("Identity", parts, {}, at);  // TensorFlow wants two.
  Operands inputs = parts;
  inputs.emplace_back(axis);
  return Apply("ConcatV2", inputs, {}, at);
}

Value Stack(const Operands& parts, int axis, Location at) {
  return Apply("Pack", parts, {{"axis", axis}}, at);
}

}  // namespace millstream
