// The attributes that a graph written by hand may omit, but TensorFlow may not be left without.
#include "millstream/executor/inference/rules.h"

namespace millstream::inference {
namespace {

bool Declares(const OpSchema& schema, std::string_view attr) {
  return std::ranges::count(schema.attributes, attr, &OpSchema::Attribute::name) > 0;
}

void SetIfAbsent(Attrs& attrs, const std::string& name, AttrValue value) {
  if (attrs.Find(name) == nullptr) attrs.Set(name, std::move(value));
}

TensorSpecs Rows(TensorSpecs batches) {
  for (TensorSpec& spec : batches) {
    auto& dims = spec.shape.dims;
    if (dims && !dims->empty()) dims->erase(dims->begin());
  }
  return batches;
}

TensorSpecs Batches(TensorSpecs rows, bool padded) {
  for (TensorSpec& spec : rows) {
    auto& dims = spec.shape.dims;
    if (!dims) continue;
    if (padded) std::ranges::fill(*dims, kUnknown);
    dims->insert(dims->begin(), kUnknown);
  }
  return rows;
}

// An element of the dataset that the node makes, where its inputs tell. Otherwise empty.
TensorSpecs ElementOf(const OpSchema& schema, std::span<const TensorFacts> inputs) {
  const std::string& op = schema.name;
  if (op == "RangeDataset") return {{DType::kInt64, {}}};
  if (op == "TextLineDataset" || op == "TFRecordDataset") return {{DType::kString, {}}};
  if (op == "TensorDataset") return {inputs.begin(), inputs.end()};
  if (op == "TensorSliceDataset") return Rows({inputs.begin(), inputs.end()});
  if (inputs.empty() || Declares(schema, "output_types")) return {};  // A function decides.
  TensorSpecs element = inputs[0].contents;
  if (op == "UnbatchDataset") return Rows(element);
  if (op.find("Batch") != std::string::npos) return Batches(element, op.starts_with("Padded"));
  for (const TensorFacts& other : inputs.subspan(1)) {
    if (op == "ZipDataset") {
      if (element.empty() || other.contents.empty()) return {};
      element.insert(element.end(), other.contents.begin(), other.contents.end());
    } else if (op == "ConcatenateDataset" && other.contents != element) {
      for (TensorSpec& spec : element) spec.shape = {};
    }
  }
  return element;
}

// The attribute that lists the types of an op's dataset elements.
std::string ElementTypesAttr(const OpSchema& schema) {
  const bool differs =
      std::ranges::count(schema.inputs, "Toutput_types", &OpSchema::Argument::type_attr) > 0;
  return differs ? "Toutput_types" : "output_types";
}

void DescribeElements(const OpSchema& schema, const TensorSpecs& known, Attrs& attrs) {
  const std::string types_attr = ElementTypesAttr(schema);
  if (!known.empty()) SetIfAbsent(attrs, types_attr, TypesOf(known));
  const auto types = attrs.Get<std::vector<DType>>(types_attr);
  if (!types.ok()) return;
  SetIfAbsent(
      attrs, "output_shapes",
      known.size() == types->size() ? ShapesOf(known) : std::vector<PartialShape>(types->size()));
}

}  // namespace

bool MakesDataset(const OpSchema& schema) {
  return schema.outputs.size() == 1 && schema.outputs[0].fixed_type == DType::kVariant &&
         schema.name.find("Dataset") != std::string::npos;
}

std::vector<DType> TypesOf(std::span<const TensorSpec> specs) {
  std::vector<DType> types;
  for (const TensorSpec& spec : specs) types.push_back(spec.dtype);
  return types;
}

std::vector<PartialShape> ShapesOf(std::span<const TensorSpec> specs) {
  std::vector<PartialShape> shapes;
  for (const TensorSpec& spec : specs) shapes.push_back(spec.shape);
  return shapes;
}

std::vector<size_t> CountPerArgument(const OpSchema& schema, const Attrs& attrs, size_t count) {
  std::vector<size_t> counts;
  for (std::span rest = schema.inputs; !rest.empty(); rest = rest.subspan(1)) {
    const OpSchema::Argument& argument = rest.front();
    size_t own = 1;
    const AttrValue* declared =
        attrs.Find(argument.repeats_by_type ? argument.type_attr : argument.count_attr);
    if (argument.is_list() && declared != nullptr) {
      const auto* types = std::get_if<AttrValue::List>(&declared->value());
      own = types != nullptr ? types->size() : declared->As<int64_t>().value_or(0);
    } else if (argument.is_list()) {
      const size_t singles = std::ranges::count(rest, false, &OpSchema::Argument::is_list);
      const size_t alike =
          argument.repeats_by_type
              ? 1
              : std::ranges::count(rest, argument.count_attr, &OpSchema::Argument::count_attr);
      own = (count - std::min(singles, count)) / alike;
    }
    counts.push_back(std::min(own, count));
    count -= counts.back();
  }
  return counts;
}

void InferTypeAttrs(const OpSchema& schema, std::span<const DType> inputs, Attrs& attrs) {
  const std::vector<size_t> counts = CountPerArgument(schema, attrs, inputs.size());
  for (size_t i = 0; i < counts.size(); ++i) {
    const OpSchema::Argument& argument = schema.inputs[i];
    const std::span types = inputs.first(counts[i]);
    inputs = inputs.subspan(counts[i]);
    const auto is_known = [](DType dtype) { return dtype != DType::kInvalid; };
    if (!argument.count_attr.empty()) {
      SetIfAbsent(attrs, argument.count_attr, static_cast<int64_t>(counts[i]));
    }
    if (argument.repeats_by_type) {
      if (!std::ranges::all_of(types, is_known)) continue;
      SetIfAbsent(attrs, argument.type_attr, std::vector(types.begin(), types.end()));
    } else if (const auto known = std::ranges::find_if(types, is_known);
               argument.fixed_type == DType::kInvalid && known != types.end()) {
      SetIfAbsent(attrs, argument.type_attr, *known);
    }
  }
}

bool RequiresAttr(const OpSchema& schema, std::string_view name) {
  const std::string& op = schema.name;
  const bool yields_elements = op == "ReduceDataset" || op == "MultiDeviceIteratorGetNextFromShard";
  const bool reads_files = op == "TextLineDataset" || op == "TFRecordDataset";
  if (name == "output_shapes" || name == ElementTypesAttr(schema)) {
    return yields_elements || (MakesDataset(schema) && !reads_files);
  }
  if (name == "dtype" || name == "shape") return op == "VarHandleOp";
  if (name == "serialized_options") return op == "OptionsDataset";
  if (name == "container" || name == "shared_name") {
    return op == "IteratorV2" || op == "MultiDeviceIterator";
  }
  return name == "dtypes" && Declares(schema, "memory_limit");
}

void AddRequiredAttrs(const OpSchema& schema, std::span<const TensorFacts> inputs, Attrs& attrs) {
  if (MakesDataset(schema)) {
    if (RequiresAttr(schema, "output_shapes")) {
      DescribeElements(schema, ElementOf(schema, inputs), attrs);
    }
  } else if (RequiresAttr(schema, "output_shapes") ||
             (!inputs.empty() && Declares(schema, "output_shapes"))) {
    const bool reads_iterator = !inputs.empty() && inputs[0].dtype == DType::kResource;
    DescribeElements(schema, reads_iterator ? inputs[0].contents : TensorSpecs(), attrs);
  }
  for (const char* text : {"serialized_options", "container", "shared_name"}) {
    if (RequiresAttr(schema, text)) SetIfAbsent(attrs, text, "");
  }
  if (RequiresAttr(schema, "shape")) SetIfAbsent(attrs, "shape", PartialShape());
  if (RequiresAttr(schema, "dtypes") && schema.inputs.empty() &&
      std::ranges::none_of(schema.outputs, &OpSchema::Argument::is_list)) {
    SetIfAbsent(attrs, "dtypes", AttrValue::List());  // Size and Clear, which never read it.
  }
  if (schema.name == "Const" && attrs.Find("dtype") == nullptr) {
    if (const auto value = attrs.Get<Tensor>("value"); value.ok()) {
      attrs.Set("dtype", value->dtype());
    }
  }
}

TensorSpecs DeclaredContents(const OpSchema& schema, const Attrs& attrs) {
  if (schema.name == "VarHandleOp") {
    return {{attrs.Get<DType>("dtype").value_or(DType::kInvalid),
             attrs.Get<PartialShape>("shape").value_or(PartialShape())}};
  }
  if (MakesDataset(schema) && !RequiresAttr(schema, "output_shapes")) return ElementOf(schema, {});
  if (attrs.Find("output_shapes") == nullptr) return {};
  const auto types = attrs.Get<std::vector<DType>>(ElementTypesAttr(schema));
  const auto shapes = attrs.Get<std::vector<PartialShape>>("output_shapes");
  if (!types.ok() || !shapes.ok() || types->size() != shapes->size()) return {};
  TensorSpecs contents;
  for (size_t i = 0; i < types->size(); ++i) contents.emplace_back((*types)[i], (*shapes)[i]);
  return contents;
}

}  // namespace millstream::inference
