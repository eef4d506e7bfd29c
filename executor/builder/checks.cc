#include "millstream/executor/builder/checks.h"

#include "millstream/devices/cpu/cpu_device.h"
#include "millstream/devices/cpu/thread_pool.h"
#include "millstream/executor/inference/rules.h"

namespace millstream::builder {
namespace {

// A value of the kind that the attribute takes. An empty list stands for any list.
std::optional<AttrValue> ExampleOf(const OpSchema& schema, const std::string& name) {
  AttrValue types = AttrValue::List{DType::kFloat};
  for (const auto* arguments : {&schema.inputs, &schema.outputs}) {
    for (const OpSchema::Argument& argument : *arguments) {
      if (argument.count_attr == name) return 0;
      if (argument.type_attr != name || argument.fixed_type != DType::kInvalid) continue;
      return argument.repeats_by_type ? types : DType::kFloat;
    }
  }
  const auto declared = std::ranges::find(schema.attributes, name, &OpSchema::Attribute::name);
  const bool has_default = declared != schema.attributes.end() && declared->default_value;
  if (has_default && !std::holds_alternative<AttrValue::List>(declared->default_value->value())) {
    return declared->default_value;
  }
  // Schemas give no kinds, but TensorFlow's names do.
  if (name == "dtype" || name == "element_dtype") return DType::kFloat;
  if (name == "dtypes" || name.ends_with("_types")) return types;
  if (name == "shape") return PartialShape();
  if (name == "shapes" || name == "output_shapes") return AttrValue::List{PartialShape()};
  return has_default ? declared->default_value : std::nullopt;
}

absl::StatusOr<AttrValue> Like(const AttrValue& example, const AttrValue& value) {
  const auto* examples = std::get_if<AttrValue::List>(&example.value());
  const auto* list = std::get_if<AttrValue::List>(&value.value());
  if (examples != nullptr && list != nullptr && !examples->empty()) {
    AttrValue::List converted;
    for (const AttrValue& element : *list) {
      MILLSTREAM_ASSIGN_OR_RETURN(converted.emplace_back(), Like(examples->front(), element));
    }
    return AttrValue(std::move(converted));
  }
  if (example.value().index() == value.value().index()) return value;
  if (example.As<DType>().ok()) {
    if (const auto dtype = DTypeNamed(value.As<std::string>().value_or(""))) return *dtype;
    return InvalidArgument(value, " is not a dtype");
  }
  if (example.As<PartialShape>().ok()) {
    if (const auto dims = value.As<inference::Dims>(); dims.ok()) return PartialShape{*dims};
    return InvalidArgument(value, " is not a shape");
  }
  if (example.As<float>().ok() && value.As<int64_t>().ok()) {
    return static_cast<float>(*value.As<int64_t>());
  }
  return InvalidArgument(value, " is not of the same kind as ", example);
}

bool Takes(const OpSchema& schema, const std::string& name) {
  const auto mentions = [&](const OpSchema::Argument& argument) {
    return argument.count_attr == name ||
           (argument.type_attr == name && argument.fixed_type == DType::kInvalid);
  };
  // If, Case and While may say what they give. Planning has no use for it, but TensorFlow has.
  const bool is_hint =
      name.starts_with('_') ||
      (name == "output_shapes" && schema.outputs.size() == 1 && schema.outputs[0].repeats_by_type);
  return is_hint || std::ranges::count(schema.attributes, name, &OpSchema::Attribute::name) > 0 ||
         std::ranges::any_of(schema.inputs, mentions) ||
         std::ranges::any_of(schema.outputs, mentions) || inference::RequiresAttr(schema, name);
}

}  // namespace

absl::StatusOr<Attrs> ReadAttrs(const OpSchema& schema, const Attrs& given) {
  Attrs attrs;
  for (const auto& [name, value] : given) {
    if (!Takes(schema, name)) {
      return InvalidArgument("there is no attribute ", Quoted(name), " in ", schema.text);
    }
    const std::optional<AttrValue> example = ExampleOf(schema, name);
    absl::StatusOr<AttrValue> converted = example ? Like(*example, value) : value;
    if (!converted.ok()) return InContext(Text("attribute ", name), converted.status());
    attrs.Set(name, *std::move(converted));
  }
  return attrs;
}

KernelCheck::KernelCheck()
    : cpu_(std::make_shared<CpuDevice>("/device:CPU:0", std::make_shared<ThreadPool>(0))) {}

absl::StatusOr<std::shared_ptr<const Function>> KernelCheck::Plan(const FunctionRef& function,
                                                                  Device& /*device*/) {
  wants_function_ = true;
  return Unavailable("function ", function.name, " is not planned yet");
}

absl::Status KernelCheck::Check(const OpDef& op, const Node& node) try {
  Attrs attrs = node.attrs;
  op.schema.FillDefaults(attrs);
  for (const OpSchema::Attribute& attribute : op.schema.attributes) {
    if (attrs.Find(attribute.name) != nullptr) continue;
    return InvalidArgument("attribute ", attribute.name, " is missing");
  }
  if (!op.factory) return absl::OkStatus();
  MILLSTREAM_ASSIGN_OR_RETURN(const auto inputs, OpSchema::Expand(op.schema.inputs, attrs));
  MILLSTREAM_ASSIGN_OR_RETURN(const auto outputs, OpSchema::Expand(op.schema.outputs, attrs));
  const std::vector<const Tensor*> constants(inputs.size());
  wants_function_ = false;
  const absl::StatusOr<Kernel> kernel =
      op.factory({node.name, attrs, op.schema, inputs, outputs, constants, *cpu_, *this, *this});
  return wants_function_ ? absl::OkStatus() : kernel.status();
} catch (...) {
  return CurrentExceptionAsStatus();
}

}  // namespace millstream::builder
