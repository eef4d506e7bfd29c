#include "millstream/core/formats/graph_import.h"

#include <map>

#include "millstream/core/formats/tensor_proto.h"

namespace millstream::formats {
namespace {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

// Up to this producer version, a placeholder's empty shape means "unknown" rather than "scalar".
constexpr int kLastProducerWithoutScalarPlaceholders = 21;

// Far more than any op has. Attrs is a list, so very many would take quadratic time.
constexpr int kMaxAttributes = 1000;

// Importing is recursive and can fail in no other way, so ImportGraph() catches this.
struct TooManyAttributes {
  int count;
};

void CheckAttributeCount(int count) {
  if (count > kMaxAttributes) throw TooManyAttributes{count};
}

Attrs ImportAttrs(Repeated<proto::AttrEntry>& entries);

FunctionRef ImportFunctionRef(proto::NameAttrList& function) {
  return {function.name(), std::make_shared<Attrs>(ImportAttrs(*function.mutable_attr()))};
}

AttrValue::List ImportList(proto::AttrValue::ListValue& values) {
  AttrValue::List list;
  for (std::string& value : *values.mutable_s()) list.emplace_back(std::move(value));
  for (const int64_t value : values.i()) list.emplace_back(value);
  for (const float value : values.f()) list.emplace_back(value);
  for (const bool value : values.b()) list.emplace_back(value);
  for (const int value : values.type()) list.emplace_back(ToDType(value));
  for (const auto& value : values.shape()) list.emplace_back(ToPartialShape(value));
  for (auto& value : *values.mutable_tensor()) list.emplace_back(ToLazyTensor(value));
  for (auto& value : *values.mutable_func()) list.emplace_back(ImportFunctionRef(value));
  return list;
}

AttrValue ImportAttr(proto::AttrValue& value) {
  switch (value.value_case()) {
    case proto::AttrValue::kList:
      return ImportList(*value.mutable_list());
    case proto::AttrValue::kS:
      return std::move(*value.mutable_s());
    case proto::AttrValue::kI:
      return value.i();
    case proto::AttrValue::kF:
      return value.f();
    case proto::AttrValue::kB:
      return value.b();
    case proto::AttrValue::kType:
      return ToDType(value.type());
    case proto::AttrValue::kShape:
      return ToPartialShape(value.shape());
    case proto::AttrValue::kTensor:
      return ToLazyTensor(*value.mutable_tensor());
    case proto::AttrValue::kPlaceholder:
      return AttrPlaceholder{value.placeholder()};
    case proto::AttrValue::kFunc:
      return ImportFunctionRef(*value.mutable_func());
    case proto::AttrValue::VALUE_NOT_SET:
      break;
  }
  return AttrValue::List();  // How early versions of TensorFlow wrote an empty list.
}

Attrs ImportAttrs(Repeated<proto::AttrEntry>& entries) {
  CheckAttributeCount(entries.size());
  Attrs attrs;
  for (proto::AttrEntry& entry : entries) {
    attrs.Set(std::move(*entry.mutable_key()), ImportAttr(*entry.mutable_value()));
  }
  return attrs;
}

Node ImportNode(proto::NodeDef& node) {
  Repeated<std::string>& inputs = *node.mutable_input();
  return {.name = std::move(*node.mutable_name()),
          .op = std::move(*node.mutable_op()),
          .inputs = {std::move_iterator(inputs.begin()), std::move_iterator(inputs.end())},
          .attrs = ImportAttrs(*node.mutable_attr()),
          .device = node.device()};
}

FunctionDef::Value ImportValue(const proto::OpDef::ArgDef& argument) {
  if (argument.type_attr().empty()) return {argument.name(), ToDType(argument.type())};
  return {argument.name(), AttrPlaceholder{argument.type_attr()}};
}

FunctionDef ImportFunction(proto::FunctionDef& encoded) {
  proto::OpDef& signature = *encoded.mutable_signature();
  FunctionDef function{.name = signature.name()};
  for (const auto& argument : signature.input_arg()) {
    function.parameters.push_back(ImportValue(argument));
  }
  std::map<std::string_view, std::string_view> sources;
  for (const auto& result : encoded.ret()) sources[result.key()] = result.value();
  for (const auto& argument : signature.output_arg()) {
    function.results.emplace_back(ImportValue(argument)).source = sources[argument.name()];
  }
  CheckAttributeCount(signature.attr_size());
  for (auto& attr : *signature.mutable_attr()) {
    if (!attr.has_default_value()) continue;
    function.default_attrs.Set(attr.name(), ImportAttr(*attr.mutable_default_value()));
  }
  function.nodes.reserve(encoded.node_def_size());
  for (auto& node : *encoded.mutable_node_def()) function.nodes.push_back(ImportNode(node));
  for (const auto& result : encoded.control_ret()) {
    function.control_results.push_back(result.value());
  }
  return function;
}

void ForgetEmptyShape(Node& placeholder) {
  const absl::StatusOr<PartialShape> shape = placeholder.attrs.Get<PartialShape>("shape");
  if (shape.ok() && shape->dims && shape->dims->empty()) {
    placeholder.attrs.Set("shape", PartialShape());
  }
}

}  // namespace

absl::StatusOr<Graph> ImportGraph(proto::GraphDef& graph_def) try {
  const bool is_old = graph_def.versions().producer() <= kLastProducerWithoutScalarPlaceholders;
  Graph graph;
  for (proto::NodeDef& encoded : *graph_def.mutable_node()) {
    Node node = ImportNode(encoded);
    if (is_old && node.op == "Placeholder") ForgetEmptyShape(node);
    MILLSTREAM_RETURN_IF_ERROR(graph.Add(std::move(node)));
  }
  for (proto::FunctionDef& function : *graph_def.mutable_library()->mutable_function()) {
    graph.AddFunction(ImportFunction(function));
  }
  return graph;
} catch (const TooManyAttributes& excess) {
  return InvalidArgument("a node or function has ", excess.count, " attributes; the limit is ",
                         kMaxAttributes);
}

}  // namespace millstream::formats
