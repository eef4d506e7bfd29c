// Turns operands into the outputs of nodes: gives literals their dtypes, reads variables, and
// passes outer values into functions.
#include "millstream/core/formats/convert.h"
#include "millstream/core/hash_map.h"
#include "millstream/executor/builder/state.h"
#include "millstream/executor/inference/rules.h"

namespace millstream::builder {
namespace {

// Of the literals that must share a dtype, the widest decides.
DType Wider(DType a, DType b) {
  const auto width = [](DType dtype) {
    const auto is = [&](auto types) { return Visit(types, dtype, []<typename>() {}); };
    const int kind = is(IntegerTypes{}) ? 1 : is(RealTypes{}) ? 2 : is(NumericTypes{}) ? 3 : 0;
    return std::pair(kind, SizeOf(dtype));
  };
  return width(b) > width(a) ? b : a;
}

absl::StatusOr<Tensor> Adapt(const Tensor& literal, DType dtype) {
  if ((literal.dtype() == DType::kBool) != (dtype == DType::kBool) && literal.size() > 0) {
    return InvalidArgument("cannot convert ", literal.dtype(), " to ", dtype);
  }
  if (literal.size() == 0) return Tensor(dtype, literal.shape());
  return ConvertTensor(literal, dtype);
}

}  // namespace

State* State::Of(std::span<const Operand> operands) {
  for (const Operand& operand : operands) {
    State* state = operand.kind_ == Operand::Kind::kValue ? Of(operand.value_) : Of(operand.items_);
    if (state != nullptr) return state;
  }
  return nullptr;
}

bool State::IsTarget(const Operand& operand) {
  return operand.value_.ok() && operand.value_.record_->outputs.empty();
}

bool State::HasValues(const Operand& operand) {
  return operand.kind_ == Operand::Kind::kValue || std::ranges::any_of(operand.items_, HasValues);
}

DType State::FixedType(const Operand& operand) {
  if (operand.kind_ == Operand::Kind::kValue) return operand.value_.dtype();
  if (operand.kind_ == Operand::Kind::kTensor) return operand.tensor_.dtype();
  for (const Operand& item : operand.items_) {
    if (const DType dtype = FixedType(item); dtype != DType::kInvalid) return dtype;
  }
  return DType::kInvalid;
}

// kInvalid for an empty list.
DType State::PreferredType(const Operand& operand) {
  if (const DType fixed = FixedType(operand); fixed != DType::kInvalid) return fixed;
  DType dtype = operand.preferred_;
  for (const Operand& item : operand.items_) dtype = Wider(dtype, PreferredType(item));
  return dtype;
}

PartialShape State::ShapeOf(const Operand& operand) {
  if (operand.kind_ == Operand::Kind::kValue) return operand.value_.shape();
  if (operand.kind_ != Operand::Kind::kList) return PartialShape::Of(operand.tensor_.shape());
  PartialShape shape = operand.items_.empty() ? PartialShape::Of({}) : ShapeOf(operand.items_[0]);
  if (shape.dims) shape.dims->insert(shape.dims->begin(), std::ssize(operand.items_));
  return shape;
}

// Requires: the operand has no Values. A Tensor comes out with its own dtype.
absl::StatusOr<Tensor> State::Evaluate(const Operand& operand, DType dtype) {
  if (operand.kind_ == Operand::Kind::kLiteral) return Adapt(operand.tensor_, dtype);
  if (operand.kind_ == Operand::Kind::kTensor) {
    const Tensor& tensor = operand.tensor_;
    if (tensor.has_value() && tensor.device() == nullptr) return tensor;
    return InvalidArgument("a constant must be a tensor in host memory");
  }
  Tensor stacked(dtype, {0});
  for (int64_t i = 0; const Operand& item : operand.items_) {
    MILLSTREAM_ASSIGN_OR_RETURN(const Tensor row, Evaluate(item, dtype));
    if (i == 0) {
      MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, row.shape().Batch(std::ssize(operand.items_)));
      stacked = Tensor(row.dtype(), shape);
    }
    if (row.dtype() != stacked.dtype() || row.shape() != stacked.shape().Row()) {
      return InvalidArgument("a list has both ", stacked.dtype(), stacked.shape().Row(), " and ",
                             row);
    }
    CopyElements(row, 0, stacked, i++ * row.size(), row.size());
  }
  return stacked;
}

absl::StatusOr<Port> State::Resolve(const Operand& operand, DType dtype) {
  if (operand.kind_ == Operand::Kind::kValue) return Use(operand.value_);
  if (dtype == DType::kInvalid) dtype = PreferredType(operand);
  if (dtype == DType::kInvalid) dtype = DType::kFloat;
  if (!HasValues(operand)) {
    MILLSTREAM_ASSIGN_OR_RETURN(Tensor value, Evaluate(operand, dtype));
    return Place({.op = "Const", .attrs = {{"value", std::move(value)}}}, {}, /*is_literal=*/true);
  }
  std::vector<Port> rows;
  for (const Operand& item : operand.items_) {
    MILLSTREAM_ASSIGN_OR_RETURN(rows.emplace_back(), Resolve(item, dtype));
  }
  return Place({.op = "Pack"}, rows);
}

Value State::Constant(const Operand& operand, DType dtype, std::string_view name) {
  if (dtype == DType::kInvalid) dtype = PreferredType(operand);
  if (dtype == DType::kInvalid) dtype = DType::kFloat;
  absl::StatusOr<Tensor> value = InvalidArgument("it cannot be made of Values");
  if (SizeOf(dtype) == 0) {
    value = Unimplemented("there is no ", dtype);
  } else if (!HasValues(operand)) {
    value = Evaluate(operand, dtype);
  }
  if (value.ok()) value = Adapt(*value, dtype);
  if (!value.ok()) return Fail(InContext("Const", value.status()), operand.at_);
  return Add({.op = "Const", .attrs = {{"value", *value}}, .name = name, .at = operand.at_});
}

absl::StatusOr<std::vector<Port>> State::ResolveInputs(const OpSchema& schema,
                                                       const Request& request) {
  // Each input's dtype is fixed, is in the attributes, or is shared through an open attribute.
  struct Slot {
    const OpSchema::Argument* argument;
    DType dtype;
  };
  const Operands& inputs = request.inputs;
  std::vector<Slot> slots;
  const std::vector<size_t> counts =
      inference::CountPerArgument(schema, request.attrs, inputs.size());
  for (size_t i = 0; i < counts.size(); ++i) {
    const auto ports = OpSchema::Expand({schema.inputs[i]}, request.attrs);
    for (size_t k = 0; k < counts[i]; ++k) {
      const bool is_given = ports.ok() && k < ports->size();
      slots.push_back(
          {&schema.inputs[i], is_given ? (*ports)[k].dtype : schema.inputs[i].fixed_type});
    }
  }
  HashMap<std::string_view, std::pair<DType, DType>> shared;  // Fixed, and preferred.
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].argument->repeats_by_type) continue;
    auto& [fixed, preferred] = shared[slots[i].argument->type_attr];
    if (fixed == DType::kInvalid) fixed = FixedType(inputs[i]);
    preferred = Wider(preferred, PreferredType(inputs[i]));
  }
  Attrs defaults;
  schema.FillDefaults(defaults);

  std::vector<Port> ports;
  for (size_t i = 0; i < inputs.size(); ++i) {
    DType dtype = DType::kInvalid;
    if (i < slots.size()) {
      const std::string& attr = slots[i].argument->type_attr;
      for (const DType choice : {slots[i].dtype, shared[attr].first, shared[attr].second}) {
        if (dtype == DType::kInvalid) dtype = choice;
      }
      if (dtype == DType::kInvalid) dtype = defaults.Get<DType>(attr).value_or(dtype);
    }
    const absl::StatusOr<Port> port = Resolve(inputs[i], dtype);
    if (!port.ok() && !HasValues(inputs[i])) return InContext(Text("input ", i), port.status());
    MILLSTREAM_ASSIGN_OR_RETURN(ports.emplace_back(), port);
  }
  return ports;
}

absl::StatusOr<Port> State::Use(const Value& value) {
  MILLSTREAM_RETURN_IF_ERROR(value.status());
  if (value.state_.get() != this) {
    return InvalidArgument(Quoted(value.name()), " belongs to another GraphBuilder");
  }
  const Record& record = *value.record_;
  if (record.outputs.empty()) {
    return InvalidArgument(Quoted(value.name()), " has no output. To wait for it, use After()");
  }
  if (record.variable == nullptr) return Import({&record, value.index_}, *frame_);
  MILLSTREAM_ASSIGN_OR_RETURN(const Port handle, Import({record.variable, 0}, *frame_));
  return Place({.op = "ReadVariableOp", .attrs = record.node.attrs, .device = record.node.device},
               {&handle, 1});
}

absl::StatusOr<Port> State::Import(Port port, Frame& frame) {
  const Record& record = *port.first;
  if (record.frame == &frame) return port;
  if (frame.parent == nullptr) {
    return InvalidArgument(Quoted(NameOf(port)), " was made in a function, a branch or a loop, ",
                           "and can leave it only as a result");
  }
  if (const auto known = frame.imported.find(port); known != frame.imported.end()) {
    return known->second;
  }
  Record copy{.outputs = {record.outputs[port.second]}, .frame = &frame};
  // TensorFlow cannot pass a barrier's handle to a function, which finds it by name instead.
  if (record.node.op == "Barrier") {
    copy.node = record.node;
    copy.node.name = Text("barrier", frame.imported.size());
    frame.names.emplace(copy.node.name, 0);
    return frame.imported[port] = {&frame.records.emplace_back(std::move(copy)), 0};
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Port outer, Import(port, *frame.parent));
  std::vector<Port>& captures = *frame.captures;
  const size_t position = std::ranges::find(captures, outer) - captures.begin();
  if (position == captures.size()) captures.push_back(outer);
  copy.node.name = Text("captured", position);
  frame.names.emplace(copy.node.name, 0);
  return frame.imported[port] = {&frame.parameters.emplace_back(std::move(copy)), 0};
}

}  // namespace millstream::builder
