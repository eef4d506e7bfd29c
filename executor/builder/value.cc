#include "millstream/executor/builder/value.h"

#include "millstream/core/formats/convert.h"
#include "millstream/executor/builder/math.h"
#include "millstream/executor/builder/state.h"

namespace millstream {

using builder::State;

Value Apply(std::string_view op, const Operands& inputs, const Attrs& attrs, Location at) {
  if (State* state = State::Of(inputs)) return state->Add({op, inputs, attrs, {}, {}, at});
  return State::Orphan(InvalidArgument(
      op, " at ", at.file_name(), ":", at.line(),
      " has no Value among its operands, and so no graph. Make one with GraphBuilder::Constant()"));
}

Value Apply(std::string_view op, const Operand& a, const Operand& b) {
  return Apply(op, {a, b}, {}, a.location());
}

Value Value::ApplyUnary(std::string_view op, const Operand& x) {
  return Apply(op, {x}, {}, x.location());
}

absl::Status Value::status() const {
  if (ok() || !error_.ok()) return error_;
  return InvalidArgument("a Value is used before anything has been assigned to it");
}

const TensorFacts& Value::facts() const {
  static const TensorFacts& nothing = *new TensorFacts;
  return ok() && !record_->outputs.empty() ? record_->outputs[index_] : nothing;
}

std::string Value::name() const { return ok() ? builder::NameOf({record_, index_}) : ""; }

Values Value::outputs() const {
  if (!ok()) return {*this};
  Values all;
  for (int i = 0; i < std::ssize(record_->outputs); ++i)
    all.push_back(state_->ValueAt({record_, i}));
  return all;
}

Value Value::Named(std::string_view name, Location at) const {
  if (!ok()) return *this;
  if (record_->outputs.empty()) return state_->handle().Group({*this}, name, at);
  return state_->Add({.op = "Identity", .inputs = *this, .name = name, .at = at});
}

Value Value::operator[](const Operand& index) const {
  return Gather(Operand(*this, index.location()), index);
}

Value Values::operator[](size_t index) const {
  if (index < size()) return at(index);
  if (!empty() && !front().ok()) return front();
  return State::Orphan(InvalidArgument("there is no result ", index, " among ", size()));
}

Values::operator std::vector<std::string>() const {
  std::vector<std::string> names;
  for (const Value& value : *this) names.push_back(value.name());
  return names;
}

Operand::Operand(Value value, Location at)
    : kind_(Kind::kValue), at_(at), value_(std::move(value)) {}

Operand::Operand(Tensor tensor, Location at)
    : kind_(Kind::kTensor), at_(at), tensor_(std::move(tensor)) {}

Operand::Operand(std::initializer_list<Operand> items, Location at)
    : kind_(Kind::kList), at_(at), items_(items) {}

Operand::Operand(Tensor literal, DType preferred, Location at)
    : kind_(Kind::kLiteral), at_(at), tensor_(std::move(literal)), preferred_(preferred) {}

Operand Operand::Untyped(Tensor numbers, Location at) {
  DType preferred = numbers.dtype();
  if (preferred == DType::kDouble) preferred = DType::kFloat;
  if (preferred == DType::kComplex128) preferred = DType::kComplex64;
  if (preferred == DType::kInt64 && ConvertTensor(numbers, DType::kInt32).ok()) {
    preferred = DType::kInt32;
  }
  return {std::move(numbers), preferred, at};
}

Operand Operand::List(std::vector<Operand> items, Location at) {
  Operand list(std::initializer_list<Operand>(), at);
  list.items_ = std::move(items);
  return list;
}

Operands::Operands(std::initializer_list<Operand> items) : vector(items) {}
Operands::Operands(std::vector<Operand> items) : vector(std::move(items)) {}
Operands::Operands(const std::vector<Value>& values) : vector(values.begin(), values.end()) {}

absl::StatusOr<Operands> Body::operator()(const Values& arguments) const {
  if (arity_.value_or(arguments.size()) == arguments.size()) return call_(arguments);
  return InvalidArgument("the lambda takes ", *arity_, " Values but is given ", arguments.size());
}

}  // namespace millstream
