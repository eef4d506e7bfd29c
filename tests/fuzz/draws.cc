#include "millstream/tests/fuzz/draws.h"

#include <limits>

#include "millstream/core/formats/literal.h"
#include "millstream/tests/fuzz/target.h"

namespace millstream::fuzz {
namespace {

using Dims = std::vector<int64_t>;
using enum DType;

constexpr int64_t kMostElements = 20'000;

constexpr std::array kDTypes = {kFloat,  kInt32,  kInt64,  kBool,    kComplex64,  kString,
                                kDouble, kHalf,   kUint8,  kInt8,    kInt16,      kBFloat16,
                                kUint16, kUint32, kUint64, kVariant, kComplex128, kResource};

constexpr std::array kFunctions = {"same", "yes", "twice", "sum", "pair", "rows", "range", "fails"};

constexpr std::array kWords = {
    "",       "a",      "b",        "records", "lines", "checkpoint", "GZIP",           "2 2 0,1:-",
    "SAME",   "VALID",  "EXPLICIT", "NHWC",    "NCHW",  "REFLECT",    "SYMMETRIC",      "nearest",
    "IGNORE", "/cpu:1", "0",        "ab->ba",  "ii->i", "ab,bc->ac",  "...a,...a->...", "abc,cb->",
    "\xff"};

// Whether the space-separated `names` have `name`, or "Op.name" for the start of the op's name.
bool Lists(std::string_view names, const OpSchema& op, std::string_view name) {
  for (const auto word : std::views::split(names, ' ')) {
    const std::string_view entry(word.begin(), word.end());
    const size_t dot = entry.find('.');
    const bool for_op = dot == entry.npos || op.name.starts_with(entry.substr(0, dot));
    if (for_op && entry.substr(dot + 1) == name) return true;
  }
  return false;
}

// The inputs for which neither the theme's shape nor a scalar 1 is likely to be valid.
constexpr auto kUsualInputs = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"axis concat_dim split_dim dimension reduction_indices index start shard_num key branch_index",
     "0"},
    {"element_shape", "-1"},
    {"alpha lr beta1 beta2 beta1_power beta2_power epsilon on_value off_value constant_values "
     "default_value iou_threshold score_threshold soft_nms_sigma Fill.value sparse_values "
     "padding_values Range.limit Range.delta",
     "1"},
    {"size n num_elements max_num_elements stop", "2"},
    {"sample_rate", "16000"},
    {"indices partitions segment_ids labels box_ind InvertPermutation.x", "[0,1]"},
    {"size_splits seq_lengths scores", "[1,1]"},
    {"block_shape fft_length", "[2]"},
    {"crop_size dense_shape input_shape new_shape output_shape Resize.size", "[2,2]"},
    {"input_indices sparse_indices SparseFill.indices", "[[0,1],[1,0]]"},
    {"Map.indices OrderedMap.indices ReverseV2.axis leading_dims", "[0]"},
    {"crops SpaceToBatch.paddings", "[[0,0]]"},
    {"DepthToSpace.input", "[[[[1,2,3,4]]]]"},
    {"boxes", "[[0,0,1,1],[0,1,1,1]]"},
    {"keys", "[a,b]"},
    {"filenames", "records"},
    {"prefix", "checkpoint"},
    {"tensor_names", "a"},
});

constexpr auto kUsualWords = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"padding", "SAME"},
    {"mode", "REFLECT"},
    {"equation", "...->..."},
    {"message frame_name Stage.shared_name Unstage.shared_name Map.shared_name "
     "OrderedMap.shared_name",
     "a"},
});

constexpr auto kUsualFunctions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"f body then_branch else_branch init_func next_func finalize_func", "same"},
    {"cond predicate", "yes"},
    {"FlatMap.f Interleave.f ParallelInterleave.f", "rows"},
    {"Reduce.f", "sum"},
    {"Scan.f", "pair"},
    {"dataset_factory", "range"},
});

std::optional<std::string> Usual(const auto& table, const OpSchema& op, std::string_view name) {
  std::optional<std::string> found;  // A later entry overrides an earlier one.
  for (const auto& [names, value] : table) {
    if (Lists(names, op, name)) found = value;
  }
  return found;
}

double EdgeReal(uint8_t choice) {
  using Limits = std::numeric_limits<float>;
  static constexpr auto kEdges =
      std::to_array<double>({0.5, -0.0, Limits::quiet_NaN(), Limits::infinity(),
                             -Limits::infinity(), Limits::max(), 1e-40});
  return choice % 2 == 0 ? EdgeInteger(choice + (choice / 2 % 2)) : kEdges[choice % kEdges.size()];
}

// Changes, adds or removes one number, or changes them all.
void Vary(Dims& numbers, Choices& choices) {
  const size_t change = choices.Below(6);
  const size_t at = choices.Below(std::max<size_t>(numbers.size(), 1));
  const int64_t number = EdgeInteger(choices.Byte() + 1);
  if (change == 1 && !numbers.empty()) numbers[at] = number;
  if (change == 2) numbers.insert(numbers.begin() + at, number);
  if (change == 3 && !numbers.empty()) numbers.erase(numbers.begin() + at);
  if (change == 4) std::ranges::fill(numbers, number);
  if (change == 5) numbers.assign(at + (number & 7), 1);
}

Dims Varied(Dims numbers, Choices& choices) {
  Vary(numbers, choices);
  Vary(numbers, choices);
  return numbers;
}

DType DrawDType(DType usual, Choices& choices) {
  const uint8_t choice = choices.Byte();
  return choice == 0 ? usual : kDTypes[choice % kDTypes.size()];
}

PartialShape DrawShape(const Theme& theme, Choices& choices) {
  return choices.Below(4) == 1 ? PartialShape() : PartialShape{Varied(theme.dims, choices)};
}

void SetElement(Tensor& tensor, int64_t index, uint8_t choice) {
  Visit(PlainTypes::With<std::string>{}, tensor.dtype(), [&]<typename T>() {
    T& element = tensor.mutable_data<T>()[index];
    if constexpr (std::same_as<T, std::string>) {
      element = kWords[choice % kWords.size()];
    } else if constexpr (std::integral<T>) {
      element = static_cast<T>(EdgeInteger(choice));
    } else {
      element = T(static_cast<float>(EdgeReal(choice)));
    }
  });
}

// `usual`, repeated to fill a shape that may differ from `dims`, and with some elements changed.
Tensor Varied(const Tensor& usual, const Dims& dims, Choices& choices) {
  const size_t changes = choices.Below(4);
  const std::array positions = {choices.Byte(), choices.Byte()};
  const std::array values = {choices.Byte(), choices.Byte()};
  const absl::StatusOr<Shape> shape = Shape::From(Varied(dims, choices));
  if (!shape.ok() || shape->size() > kMostElements) return usual;
  Tensor tensor(usual.dtype(), *shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    CopyElements(usual, i % usual.size(), tensor, i, 1);
    if (changes == 3) SetElement(tensor, i, values[0] + (i * positions[0]));
  }
  for (size_t i = 0; i < changes % 3 && tensor.size() > 0; ++i) {
    SetElement(tensor, positions[i] % tensor.size(), values[i]);
  }
  return tensor;
}

Tensor One(DType dtype) {
  return ParseLiteral(dtype == kString ? "" : "1", dtype).value_or(Tensor::Zeros(dtype, {}));
}

// The literal for an input whose usual value follows from the theme's shape. Nothing for any other.
std::optional<std::string> UsualForTheme(const OpSchema& op, std::string_view name,
                                         const Dims& dims) {
  const auto is = [&](std::string_view names) { return Lists(names, op, name); };
  if (dims.empty()) return std::nullopt;
  if (is("shape dims end s0 s1 padded_shapes input_sizes Slice.size")) return Text(dims);
  if (is("begin")) return Text(Dims(dims.size(), 0));
  if (is("strides")) return Text(Dims(dims.size(), 1));
  if (is("multiples")) return Text(Dims(dims.size(), 2));
  if (is("Pad.paddings MirrorPad.paddings")) return Text(std::vector(dims.size(), Dims{0, 1}));
  if (is("perm"))
    return Text(std::views::iota(0, static_cast<int>(dims.size())) | std::views::reverse);
  return std::nullopt;
}

Dims UsualDims(const OpSchema& op, const OpSchema::Argument& input, Dims dims) {
  const auto is = [&](std::string_view names) { return Lists(names, op, input.name); };
  const bool is_data = !input.on_host && (input.fixed_type == kInvalid ||
                                          input.fixed_type == kFloat || is("input x y"));
  if (!is_data || dims.empty()) return {};
  const int64_t channels = dims.back();
  if (is("filter")) return {3, 3, channels, op.name.starts_with("Depthwise") ? 1 : channels};
  if (is("bias scale offset mean variance")) return {channels};
  if (is("MatMul.b BatchMatMul.y") && dims.size() > 1) std::swap(dims.back(), dims.rbegin()[1]);
  if (is("QueueEnqueueMany.components BarrierInsert.values TensorArrayScatter.value "
         "TensorListScatter.tensor TensorListFrom.tensor")) {
    dims.insert(dims.begin(), 2);
  }
  return dims;
}

// The input or output whose type or count is the attribute `name`, or null.
const OpSchema::Argument* ArgumentUsing(const OpSchema& op, const std::string& name) {
  for (const auto* arguments : {&op.inputs, &op.outputs}) {
    for (const OpSchema::Argument& argument : *arguments) {
      if (argument.type_attr == name || argument.count_attr == name) return &argument;
    }
  }
  return nullptr;
}

// A value of the kind that the attribute's name suggests. Integers, if it suggests none.
AttrValue UsualAttribute(const OpSchema& op, const std::string& name, const Theme& theme) {
  const OpSchema::Argument* argument = ArgumentUsing(op, name);
  const auto is = [&](std::string_view names) { return Lists(names, op, name); };
  if (const auto word = Usual(kUsualWords, op, name)) return *word;
  if (const auto function = Usual(kUsualFunctions, op, name)) return FunctionRef{*function};
  if (is("branches")) return std::vector{FunctionRef{"same"}, FunctionRef{"twice"}};
  if (is("devices")) return std::vector<std::string>{"/cpu:0", "/cpu:1"};
  if (is("value")) return Tensor::Zeros(theme.dtype, {2});
  if (is("shape")) return PartialShape{theme.dims};
  if (is("ksize")) return Dims{1, 2, 2, 1};
  if (is("strides")) return Dims{1, 1, 1, 1};
  if (is("ways block_size window_size num num_split num_partitions")) return 2;
  if (is("component_index")) return 0;
  if (is("Targuments Tnext_func_args Tfinalize_func_args")) return AttrValue::List();
  if (name.ends_with("shapes")) return std::vector{PartialShape{theme.dims}};
  if (name.ends_with("types") || (argument != nullptr && argument->repeats_by_type)) {
    return std::vector{theme.dtype};
  }
  if (argument == nullptr) return name.ends_with("type") ? AttrValue(theme.dtype) : AttrValue(1);
  if (argument->count_attr == name) return 1;
  return argument->on_host || is("Tindices") ? kInt32 : theme.dtype;
}

// Requires: `choices` are not all zero.
struct AttributeVarier {
  AttrValue operator()(int64_t /*usual*/) const { return EdgeInteger(choices.Byte()); }
  AttrValue operator()(float /*usual*/) const {
    return static_cast<float>(EdgeReal(choices.Byte()));
  }
  AttrValue operator()(bool usual) const { return !usual; }
  AttrValue operator()(const std::string& /*usual*/) const { return choices.Among(kWords); }
  AttrValue operator()(DType usual) const { return DrawDType(usual, choices); }
  AttrValue operator()(const PartialShape& /*usual*/) const { return DrawShape(theme, choices); }
  AttrValue operator()(const FunctionRef& /*usual*/) const {
    return FunctionRef{choices.Among(kFunctions)};
  }
  AttrValue operator()(const AttrPlaceholder& usual) const { return usual; }
  AttrValue operator()(const LazyTensor& usual) const {
    return Varied(*usual.Get(), theme.dims, choices);
  }
  AttrValue operator()(AttrValue::List list) const {
    if (const auto numbers = AttrValue(list).As<Dims>(); numbers.ok()) {
      return Varied(list.empty() && choices.Below(2) == 1 ? Dims(8) : *numbers, choices);
    }
    const AttrValue changed = std::visit(*this, list[0].value());
    list.resize((choices.Byte() + 1) % 4, AttrValue(list[0]));
    if (!list.empty()) list.back() = changed;
    return list;
  }

  const Theme& theme;
  Choices& choices;
};

}  // namespace

Theme Theme::Draw(Choices choices) {
  static constexpr auto kExtents =
      std::to_array<int64_t>({2, 1, 3, 0, 4, 5, 7, 8, 9, 16, 17, 33, 70, int64_t{1} << 31});
  Theme theme{choices.Among(kDTypes), Dims(choices.Among(std::array{2, 4, 1, 3, 0, 5, 8}))};
  for (int64_t& extent : theme.dims) extent = choices.Among(kExtents);
  return theme;
}

std::optional<AttrValue> DrawAttribute(const OpSchema& op, const std::string& name,
                                       const Theme& theme, Choices choices) {
  const auto declared = std::ranges::find(op.attributes, name, &OpSchema::Attribute::name);
  const bool has_default = declared != op.attributes.end() && declared->default_value &&
                           !Usual(kUsualWords, op, name) &&
                           !Lists("shapes output_shapes component_types output_types", op, name);
  AttrValue usual = has_default ? *declared->default_value : UsualAttribute(op, name, theme);
  const uint8_t choice = choices.Byte();
  if (choice == 0) return usual;
  if (choice == UINT8_MAX) return std::nullopt;
  if (choice == UINT8_MAX - 1) return AttrPlaceholder{name};  // Of the wrong kind.
  return std::visit(AttributeVarier{theme, choices}, usual.value());
}

Tensor DrawInput(const OpSchema& op, const OpSchema::Port& port, const Theme& theme,
                 Choices choices) {
  const OpSchema::Argument& argument = op.inputs[port.argument];
  std::optional<std::string> literal = UsualForTheme(op, argument.name, theme.dims);
  if (!literal) literal = Usual(kUsualInputs, op, argument.name);
  if (literal) {
    if (const absl::StatusOr<Tensor> usual = ParseLiteral(*literal, port.dtype); usual.ok()) {
      return Varied(*usual, *PartialShape::Of(usual->shape()).dims, choices);
    }
  }
  return Varied(One(port.dtype), UsualDims(op, argument, theme.dims), choices);
}

std::vector<FunctionDef> SampleFunctions(const Theme& theme) {
  const FunctionDef::Value x{"x", theme.dtype};
  const FunctionDef::Value y{"y", theme.dtype};
  const auto gives = [](DType dtype, const char* source) {
    return FunctionDef::Value{source, dtype, source};
  };
  const auto constant = [](Tensor value) {
    return Node{"c", "Const", {}, {{"value", std::move(value)}}};
  };
  const FunctionDef::Value sum = gives(theme.dtype, "n:z:0");
  const FunctionDef::Value dataset = gives(kVariant, "n:handle:0");
  return {
      {"same", {x}, {gives(theme.dtype, "x")}, {}},
      {"yes", {x}, {gives(kBool, "c:output:0")}, {constant(Tensor::Scalar(true))}},
      {"twice", {x}, {sum}, {{"n", "AddV2", {"x", "x"}}}},
      {"sum", {x, y}, {sum}, {{"n", "AddV2", {"x", "y"}}}},
      {"pair", {x, y}, {gives(theme.dtype, "y"), gives(theme.dtype, "x")}, {}},
      {"rows", {x}, {dataset}, {{"n", "TensorDataset", {"x"}}}},
      {"range",
       {},
       {dataset},
       {constant(Tensor::Zeros(theme.dtype, {2, 2, 2})),
        {"n", "TensorSliceDataset", {"c:output:0"}}}},
      {"fails",
       {x},
       {gives(theme.dtype, "n:output:0")},
       {constant(Tensor::Scalar(99)), {"n", "ExpandDims", {"x", "c:output:0"}}}},
  };
}

}  // namespace millstream::fuzz
