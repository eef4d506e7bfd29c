// Reading an operation's attributes, and adding an operation.
#include "millstream/executor/c_api/objects.h"
#include "millstream/ops/standard_ops.h"

using millstream::AttrValue;
using millstream::DType;
using millstream::LockGuard;
using millstream::PartialShape;
using millstream::c_api::SpanOf;

struct TF_OperationDescription {
  millstream::c_api::SharedGraph& owner;
  millstream::Node node;
  std::vector<TF_Output> inputs = {};
};

namespace {

// Also one that has its default, or that the inputs imply.
absl::StatusOr<AttrValue> FindAttr(TF_Operation& operation, const char* name) {
  const LockGuard guard(operation.owner.lock);
  millstream::Attrs attrs = operation.owner.facts().Of(operation.node).attrs;
  const millstream::OpDef* op = millstream::StandardOpsOnDemand().Find(operation.node.op);
  if (op != nullptr) op->schema.FillDefaults(attrs);
  if (const AttrValue* value = attrs.Find(name)) return *value;
  return millstream::InvalidArgument("node ", operation.node.name, " has no attribute ", name);
}

template <typename T, typename Store>
void ReadAttr(TF_Operation* operation, const char* name, TF_Status* status, Store store) {
  status->SetFrom([&]() -> absl::Status {
    MILLSTREAM_ASSIGN_OR_RETURN(const AttrValue value, FindAttr(*operation, name));
    MILLSTREAM_ASSIGN_OR_RETURN(const T typed, value.As<T>());
    store(typed);
    return absl::OkStatus();
  });
}

template <typename T>
void CopySome(const auto& from, std::span<T> to) {
  for (size_t i = 0; i < std::min(from.size(), to.size()); ++i) to[i] = static_cast<T>(from[i]);
}

TF_AttrMetadata MetadataOf(const AttrValue& value) {
  // In the order of AttrValue::Value.
  constexpr std::array kTypes = {TF_ATTR_INT,    TF_ATTR_INT,        TF_ATTR_FLOAT, TF_ATTR_BOOL,
                                 TF_ATTR_STRING, TF_ATTR_TYPE,       TF_ATTR_SHAPE, TF_ATTR_TENSOR,
                                 TF_ATTR_FUNC,   TF_ATTR_PLACEHOLDER};
  static_assert(kTypes.size() == std::variant_size_v<AttrValue::Value>);
  TF_AttrMetadata metadata = {0, -1, kTypes[value.value().index()], -1};
  if (const auto* text = std::get_if<std::string>(&value.value()))
    metadata.total_size = text->size();
  const auto* shape = std::get_if<PartialShape>(&value.value());
  if (shape != nullptr && shape->dims) metadata.total_size = shape->dims->size();
  if (const auto* list = std::get_if<AttrValue::List>(&value.value())) {
    metadata.is_list = 1;
    metadata.list_size = list->size();
    for (const AttrValue& element : *list) {
      const TF_AttrMetadata one = MetadataOf(element);
      metadata.type = one.type;
      if (one.type != TF_ATTR_STRING && one.type != TF_ATTR_SHAPE) continue;
      metadata.total_size =
          std::max<int64_t>(metadata.total_size, 0) + std::max<int64_t>(one.total_size, 0);
    }
  }
  return metadata;
}

absl::StatusOr<TF_Operation*> Finish(TF_OperationDescription& description) {
  millstream::Node& node = description.node;
  const millstream::OpDef* op = millstream::StandardOpsOnDemand().Find(node.op);
  if (op == nullptr) return millstream::InvalidArgument("there is no op named ", node.op);
  millstream::c_api::SharedGraph& owner = description.owner;
  const LockGuard guard(owner.lock);
  std::vector<millstream::TensorFacts> inputs;
  for (const TF_Output& input : description.inputs) {
    MILLSTREAM_ASSIGN_OR_RETURN(node.inputs.emplace_back(), millstream::c_api::NameOf(input));
    if (input.index == millstream::Endpoint::kControl) continue;
    const auto& outputs = owner.facts().Of(input.oper->node).outputs;
    if (input.index < 0 || input.index >= std::ssize(outputs)) {
      return millstream::OutOfRange("there is no output ", node.inputs.back());
    }
    inputs.push_back(outputs[input.index]);
  }
  const absl::Status status = InferNode(*op, node.attrs, inputs).status();
  if (!status.ok()) return millstream::InContext("node " + node.name, status);
  MILLSTREAM_RETURN_IF_ERROR(owner.graph.Add(node));
  return owner.Find(node.name);
}

}  // namespace

TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* operation, const char* name,
                                            TF_Status* status) {
  TF_AttrMetadata metadata = {};
  status->SetFrom([&] {
    const absl::StatusOr<AttrValue> value = FindAttr(*operation, name);
    if (value.ok()) metadata = MetadataOf(*value);
    return value.status();
  });
  return metadata;
}

void TF_OperationGetAttrString(TF_Operation* operation, const char* name, void* bytes, size_t room,
                               TF_Status* status) {
  ReadAttr<std::string>(operation, name, status, [&](const std::string& text) {
    text.copy(static_cast<char*>(bytes), room);
  });
}

void TF_OperationGetAttrInt(TF_Operation* operation, const char* name, int64_t* value,
                            TF_Status* status) {
  ReadAttr<int64_t>(operation, name, status, [&](int64_t read) { *value = read; });
}

void TF_OperationGetAttrFloat(TF_Operation* operation, const char* name, float* value,
                              TF_Status* status) {
  ReadAttr<float>(operation, name, status, [&](float read) { *value = read; });
}

void TF_OperationGetAttrBool(TF_Operation* operation, const char* name, unsigned char* value,
                             TF_Status* status) {
  ReadAttr<bool>(operation, name, status, [&](bool read) { *value = read ? 1 : 0; });
}

void TF_OperationGetAttrType(TF_Operation* operation, const char* name, TF_DataType* value,
                             TF_Status* status) {
  ReadAttr<DType>(operation, name, status,
                  [&](DType read) { *value = static_cast<TF_DataType>(read); });
}

void TF_OperationGetAttrShape(TF_Operation* operation, const char* name, int64_t* dims, int room,
                              TF_Status* status) {
  ReadAttr<PartialShape>(operation, name, status, [&](const PartialShape& shape) {
    if (shape.dims) CopySome(*shape.dims, SpanOf(dims, room));
  });
}

void TF_OperationGetAttrIntList(TF_Operation* operation, const char* name, int64_t* values,
                                int room, TF_Status* status) {
  ReadAttr<std::vector<int64_t>>(operation, name, status,
                                 [&](const auto& list) { CopySome(list, SpanOf(values, room)); });
}

void TF_OperationGetAttrTypeList(TF_Operation* operation, const char* name, TF_DataType* values,
                                 int room, TF_Status* status) {
  ReadAttr<std::vector<DType>>(operation, name, status,
                               [&](const auto& list) { CopySome(list, SpanOf(values, room)); });
}

void TF_OperationGetAttrTensor(TF_Operation* operation, const char* name, TF_Tensor** value,
                               TF_Status* status) {
  *value = nullptr;
  ReadAttr<millstream::Tensor>(operation, name, status, [&](const millstream::Tensor& tensor) {
    *value = new TF_Tensor{.value = tensor};
  });
}

TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op, const char* name) {
  return new TF_OperationDescription{*graph->shared, {name, op}};
}

void TF_SetDevice(TF_OperationDescription* description, const char* device) {
  description->node.device = device;
}

void TF_AddInput(TF_OperationDescription* description, TF_Output input) {
  description->inputs.push_back(input);
}

void TF_AddInputList(TF_OperationDescription* description, const TF_Output* inputs, int count) {
  for (const TF_Output& input : SpanOf(inputs, count)) TF_AddInput(description, input);
}

void TF_AddControlInput(TF_OperationDescription* description, TF_Operation* input) {
  TF_AddInput(description, {input, millstream::Endpoint::kControl});
}

void TF_SetAttrString(TF_OperationDescription* description, const char* name, const void* bytes,
                      size_t length) {
  const std::string_view text(static_cast<const char*>(bytes), length);
  description->node.attrs.Set(name, std::string(text));
}

void TF_SetAttrInt(TF_OperationDescription* description, const char* name, int64_t value) {
  description->node.attrs.Set(name, value);
}

void TF_SetAttrFloat(TF_OperationDescription* description, const char* name, float value) {
  description->node.attrs.Set(name, value);
}

void TF_SetAttrBool(TF_OperationDescription* description, const char* name, unsigned char value) {
  description->node.attrs.Set(name, value != 0);
}

void TF_SetAttrType(TF_OperationDescription* description, const char* name, TF_DataType value) {
  description->node.attrs.Set(name, static_cast<DType>(value));
}

void TF_SetAttrShape(TF_OperationDescription* description, const char* name, const int64_t* dims,
                     int rank) {
  description->node.attrs.Set(name, millstream::c_api::ToPartialShape(dims, rank));
}

void TF_SetAttrIntList(TF_OperationDescription* description, const char* name,
                       const int64_t* values, int count) {
  const std::span given = SpanOf(values, count);
  description->node.attrs.Set(name, AttrValue::List(given.begin(), given.end()));
}

void TF_SetAttrTypeList(TF_OperationDescription* description, const char* name,
                        const TF_DataType* values, int count) {
  AttrValue::List types;
  for (const TF_DataType type : SpanOf(values, count)) types.emplace_back(static_cast<DType>(type));
  description->node.attrs.Set(name, std::move(types));
}

void TF_SetAttrTensor(TF_OperationDescription* description, const char* name, TF_Tensor* value,
                      TF_Status* status) {
  status->SetFrom([&] {
    description->node.attrs.Set(name, value->Current());
    return absl::OkStatus();
  });
}

TF_Operation* TF_FinishOperation(TF_OperationDescription* description, TF_Status* status) {
  const std::unique_ptr<TF_OperationDescription> owned(description);
  TF_Operation* operation = nullptr;
  status->SetFrom([&]() -> absl::Status {
    MILLSTREAM_ASSIGN_OR_RETURN(operation, Finish(*owned));
    return absl::OkStatus();
  });
  return operation;
}
