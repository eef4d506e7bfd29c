#include "millstream/core/formats/graph_export.h"

#include <map>
#include <set>

#include <google/protobuf/text_format.h>

#include "millstream/core/formats/graph.pb.h"
#include "millstream/core/formats/message.h"

namespace millstream::formats {
namespace {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

// That of TensorFlow 2.19, whose behaviour the ops follow. Readers interpret some attributes by it.
constexpr int kProducer = 2129;

proto::DataType Encode(DType dtype) { return static_cast<proto::DataType>(dtype); }

void Encode(const PartialShape& shape, proto::TensorShapeProto& encoded) {
  if (!shape.dims) return encoded.set_unknown_rank(true);
  for (const int64_t extent : *shape.dims) encoded.add_dim()->set_size(extent);
}

// Numbers that people read in a text file go into lists. Anything else is copied as bytes.
bool EncodeAsList(const Tensor& tensor, proto::TensorProto& encoded) {
  constexpr int64_t kMostListed = 64;
  const auto list = [&]<typename T>(auto* field) {
    for (const T& element : tensor.values<T>()) *field->Add() = element;
    return true;
  };
  if (tensor.dtype() == DType::kString) {
    return list.operator()<std::string>(encoded.mutable_string_val());
  }
  if (tensor.size() > kMostListed) return false;
  switch (tensor.dtype()) {
    case DType::kFloat:
      return list.operator()<float>(encoded.mutable_float_val());
    case DType::kDouble:
      return list.operator()<double>(encoded.mutable_double_val());
    case DType::kInt32:
      return list.operator()<int32_t>(encoded.mutable_int_val());
    case DType::kInt64:
      return list.operator()<int64_t>(encoded.mutable_int64_val());
    case DType::kBool:
      return list.operator()<bool>(encoded.mutable_bool_val());
    default:
      return false;
  }
}

absl::Status Encode(const LazyTensor& lazy, proto::TensorProto& encoded) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor tensor, lazy.Get());
  const bool is_data = IsPlain(tensor.dtype()) || tensor.dtype() == DType::kString;
  if (!tensor.has_value() || !is_data || tensor.device() != nullptr) {
    return InvalidArgument("a file holds numbers and strings from host memory, not ", tensor);
  }
  encoded.set_dtype(Encode(tensor.dtype()));
  Encode(PartialShape::Of(tensor.shape()), *encoded.mutable_tensor_shape());
  if (!EncodeAsList(tensor, encoded))
    encoded.set_tensor_content(tensor.data<char>(), tensor.bytes());
  return absl::OkStatus();
}

absl::Status Encode(const Attrs& attrs, Repeated<proto::AttrEntry>& entries);

absl::Status Encode(const FunctionRef& function, proto::NameAttrList& encoded) {
  encoded.set_name(function.name);
  return function.attrs ? Encode(*function.attrs, *encoded.mutable_attr()) : absl::OkStatus();
}

absl::Status Append(const AttrValue::Value& element, proto::AttrValue::ListValue& list) {
  if (const auto* tensor = std::get_if<LazyTensor>(&element)) {
    return Encode(*tensor, *list.add_tensor());
  }
  if (const auto* function = std::get_if<FunctionRef>(&element)) {
    return Encode(*function, *list.add_func());
  }
  if (const auto* text = std::get_if<std::string>(&element)) {
    list.add_s(*text);
  } else if (const auto* integer = std::get_if<int64_t>(&element)) {
    list.add_i(*integer);
  } else if (const auto* real = std::get_if<float>(&element)) {
    list.add_f(*real);
  } else if (const auto* flag = std::get_if<bool>(&element)) {
    list.add_b(*flag);
  } else if (const auto* dtype = std::get_if<DType>(&element)) {
    list.add_type(Encode(*dtype));
  } else if (const auto* shape = std::get_if<PartialShape>(&element)) {
    Encode(*shape, *list.add_shape());
  } else {
    return InvalidArgument("a list in a file cannot hold a list or a placeholder");
  }
  return absl::OkStatus();
}

absl::Status Encode(const AttrValue::List& list, proto::AttrValue::ListValue& encoded) {
  for (const AttrValue& element : list) {
    if (element.value().index() != list[0].value().index()) {
      return InvalidArgument("the list mixes ", list[0], " with ", element);
    }
    MILLSTREAM_RETURN_IF_ERROR(Append(element.value(), encoded));
  }
  return absl::OkStatus();
}

absl::Status Encode(const AttrValue::Value& value, proto::AttrValue& encoded) {
  if (const auto* list = std::get_if<AttrValue::List>(&value)) {
    return Encode(*list, *encoded.mutable_list());
  }
  if (const auto* tensor = std::get_if<LazyTensor>(&value)) {
    return Encode(*tensor, *encoded.mutable_tensor());
  }
  if (const auto* function = std::get_if<FunctionRef>(&value)) {
    return Encode(*function, *encoded.mutable_func());
  }
  if (const auto* text = std::get_if<std::string>(&value)) encoded.set_s(*text);
  if (const auto* integer = std::get_if<int64_t>(&value)) encoded.set_i(*integer);
  if (const auto* real = std::get_if<float>(&value)) encoded.set_f(*real);
  if (const auto* flag = std::get_if<bool>(&value)) encoded.set_b(*flag);
  if (const auto* dtype = std::get_if<DType>(&value)) encoded.set_type(Encode(*dtype));
  if (const auto* shape = std::get_if<PartialShape>(&value))
    Encode(*shape, *encoded.mutable_shape());
  if (const auto* open = std::get_if<AttrPlaceholder>(&value)) encoded.set_placeholder(open->name);
  return absl::OkStatus();
}

absl::Status Encode(const Attrs& attrs, Repeated<proto::AttrEntry>& entries) {
  for (const auto& [name, value] : attrs) {
    proto::AttrEntry& entry = *entries.Add();
    entry.set_key(name);
    const absl::Status status = Encode(value.value(), *entry.mutable_value());
    if (!status.ok()) return InContext(Text("attribute ", name), status);
  }
  return absl::OkStatus();
}

absl::Status Encode(const Node& node, proto::NodeDef& encoded) {
  encoded.set_name(node.name);
  encoded.set_op(node.op);
  encoded.set_device(node.device);
  for (const bool control : {false, true}) {  // TensorFlow insists on this order.
    for (const std::string& input : node.inputs) {
      if (input.starts_with('^') == control) encoded.add_input(input);
    }
  }
  const absl::Status status = Encode(node.attrs, *encoded.mutable_attr());
  return status.ok() ? status : InContext(Text("node ", Quoted(node.name)), status);
}

// TensorFlow's name for the kind of an attribute. An open one is taken to be a type.
std::string KindOf(const AttrValue& value) {
  constexpr std::array kKinds = {"list", "int",   "float",  "bool", "string",
                                 "type", "shape", "tensor", "func", "type"};
  static_assert(kKinds.size() == std::variant_size_v<AttrValue::Value>);
  const auto* list = std::get_if<AttrValue::List>(&value.value());
  if (list == nullptr) return kKinds[value.value().index()];
  return Text("list(", list->empty() ? "int" : KindOf(list->front()), ")");
}

// A signature declares each attribute that the function leaves open.
absl::Status DeclareAttrs(const FunctionDef& function, proto::OpDef& signature) {
  std::map<std::string, AttrValue> open(function.default_attrs.begin(),
                                        function.default_attrs.end());
  const auto note = [&](const AttrValue& value) {
    const auto* placeholder = std::get_if<AttrPlaceholder>(&value.value());
    if (placeholder != nullptr) open.try_emplace(placeholder->name, value);
  };
  for (const FunctionDef::Value& value : function.parameters) note(value.type);
  for (const FunctionDef::Value& value : function.results) note(value.type);
  for (const Node& node : function.nodes) {
    for (const auto& [name, value] : node.attrs) note(value);
  }
  for (const auto& [name, value] : open) {
    proto::OpDef::AttrDef& attr = *signature.add_attr();
    attr.set_name(name);
    attr.set_type(KindOf(value));
    if (function.default_attrs.Find(name) == nullptr) continue;
    MILLSTREAM_RETURN_IF_ERROR(Encode(value.value(), *attr.mutable_default_value()));
  }
  return absl::OkStatus();
}

void Encode(const FunctionDef::Value& value, proto::OpDef::ArgDef& encoded) {
  encoded.set_name(value.name);
  if (const auto* open = std::get_if<AttrPlaceholder>(&value.type.value())) {
    encoded.set_type_attr(open->name);
  } else {
    encoded.set_type(Encode(value.type.As<DType>().value_or(DType::kInvalid)));
  }
}

absl::Status Encode(const FunctionDef& function, proto::FunctionDef& encoded) {
  proto::OpDef& signature = *encoded.mutable_signature();
  signature.set_name(function.name);
  signature.set_is_stateful(true);  // Which only stops TensorFlow from merging and dropping calls.
  for (const FunctionDef::Value& value : function.parameters) {
    Encode(value, *signature.add_input_arg());
  }
  for (const FunctionDef::Value& value : function.results) {
    Encode(value, *signature.add_output_arg());
    proto::FunctionDef::Result& result = *encoded.add_ret();
    result.set_key(value.name);
    result.set_value(value.source);
  }
  for (const std::string& node :
       std::set(function.control_results.begin(), function.control_results.end())) {
    signature.add_control_output(node);
    proto::FunctionDef::Result& result = *encoded.add_control_ret();
    result.set_key(node);
    result.set_value(node);
  }
  for (const Node& node : function.nodes) {
    MILLSTREAM_RETURN_IF_ERROR(Encode(node, *encoded.add_node_def()));
  }
  return DeclareAttrs(function, signature);
}

}  // namespace

absl::StatusOr<std::string> ExportGraph(const Graph& graph, GraphFormat format) {
  google::protobuf::Arena arena;
  auto& graph_def = *google::protobuf::Arena::Create<proto::GraphDef>(&arena);
  graph_def.mutable_versions()->set_producer(kProducer);
  for (const Node& node : graph.nodes()) {
    MILLSTREAM_RETURN_IF_ERROR(Encode(node, *graph_def.add_node()));
  }
  for (const FunctionDef& function : graph.functions()) {
    const absl::Status status = Encode(function, *graph_def.mutable_library()->add_function());
    if (!status.ok()) return InContext(Text("function ", function.name), status);
  }
  std::string bytes;
  if (graph_def.ByteSizeLong() <= kMaxMessageBytes) {
    const bool written = format == GraphFormat::kText
                             ? google::protobuf::TextFormat::PrintToString(graph_def, &bytes)
                             : graph_def.SerializeToString(&bytes);
    if (written && bytes.size() <= kMaxMessageBytes) return bytes;
  }
  return ResourceExhausted("the graph needs more than the ", kMaxMessageBytes,
                           " bytes that a GraphDef may have. Keep large values in variables");
}

}  // namespace millstream::formats
