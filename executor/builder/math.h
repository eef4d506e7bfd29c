// The commonest ops as functions. Apply() and GraphBuilder::Op() reach all others. At least one
// operand must be a Value, which says what graph is meant.
#pragma once

#include "millstream/executor/builder/value.h"

namespace millstream {

Value Abs(const Operand& x);
Value Ceil(const Operand& x);
Value Cos(const Operand& x);
Value Exp(const Operand& x);
Value Floor(const Operand& x);
Value Identity(const Operand& x);
Value Log(const Operand& x);
Value Relu(const Operand& x);
Value Sigmoid(const Operand& x);
Value Sin(const Operand& x);
Value Softmax(const Operand& x);
Value Sqrt(const Operand& x);
Value Square(const Operand& x);
Value Tanh(const Operand& x);

Value Maximum(const Operand& a, const Operand& b);
Value Minimum(const Operand& a, const Operand& b);
Value Pow(const Operand& base, const Operand& exponent);
Value Select(const Operand& condition, const Operand& if_true, const Operand& if_false);
Value Cast(const Operand& x, DType dtype);

// Of two matrices, or of stacks of them.
Value MatMul(const Operand& a, const Operand& b, bool transpose_a = false,
             bool transpose_b = false);

// A reduction op such as "Prod" over `axes`, or with none given over all.
using Axes = std::vector<int32_t>;
Value Reduce(std::string_view op, const Operand& x, const Axes& axes = {}, bool keep_dims = false);
Value Sum(const Operand& x, const Axes& axes = {}, bool keep_dims = false);
Value Mean(const Operand& x, const Axes& axes = {}, bool keep_dims = false);
Value Max(const Operand& x, const Axes& axes = {}, bool keep_dims = false);
Value Min(const Operand& x, const Axes& axes = {}, bool keep_dims = false);
Value ArgMax(const Operand& x, int axis = -1);

Value ShapeOf(const Operand& x);
Value Reshape(const Operand& x, const Operand& shape);
Value Transpose(const Operand& x, const Operand& order = {1, 0});
Value Gather(const Operand& x, const Operand& indices, int axis = 0);
Value Concat(const Operands& parts, int axis = 0, Location at = Location::current());
Value Stack(const Operands& parts, int axis = 0, Location at = Location::current());

}  // namespace millstream
