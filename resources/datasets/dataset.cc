#include "millstream/resources/datasets/dataset.h"

namespace millstream {

ElementSpec ElementSpec::Of(const Tuple& element) {
  ElementSpec spec;
  for (const Tensor& component : element) {
    spec.types.push_back(component.dtype());
    spec.shapes.push_back(PartialShape::Of(component.shape()));
  }
  return spec;
}

bool ElementSpec::Admits(const Tuple& element) const {
  return std::ranges::equal(types, element, {}, {}, &Tensor::dtype) &&
         std::ranges::equal(shapes, element, &PartialShape::Admits, {}, &Tensor::shape);
}

bool ElementSpec::CompatibleWith(const ElementSpec& other) const {
  return types == other.types &&
         std::ranges::equal(shapes, other.shapes, &PartialShape::CompatibleWith);
}

std::string ToString(const ElementSpec& spec) {
  std::vector<std::string> components;
  components.reserve(spec.types.size());
  for (size_t i = 0; i < spec.types.size(); ++i) {
    components.push_back(Text(spec.types[i], i < spec.shapes.size() ? Text(spec.shapes[i]) : ""));
  }
  return Text(components);
}

Pulled DatasetIterator::TooDeep() {
  return InvalidArgument("pipelines within pipelines may be at most ", kMaxPullDepth,
                         " transformations deep in all");
}

struct Dataset::Recipe final : Payload {
  std::string Describe() const override { return Text("a dataset of ", spec); }

  ElementSpec spec;
  Extent extent;
  Factory factory;
};

absl::StatusOr<Dataset> Dataset::Create(ElementSpec spec, Extent inputs, Factory factory) {
  if (spec.types.empty() || spec.types.size() != spec.shapes.size()) {
    return InvalidArgument("a dataset needs at least one component and a shape for each, but has ",
                           "the types ", spec.types, " and the shapes ", spec.shapes);
  }
  if (inputs.depth >= kMaxDepth) {
    return InvalidArgument("a pipeline may be at most ", kMaxDepth, " transformations deep");
  }
  if (inputs.size >= kMaxSize) {
    return InvalidArgument("a pipeline may have at most ", kMaxSize, " transformations");
  }
  auto recipe = std::make_shared<Recipe>();
  recipe->spec = std::move(spec);
  recipe->extent = {inputs.depth + 1, inputs.size + 1};
  recipe->factory = std::move(factory);
  Dataset dataset;
  dataset.recipe_ = std::move(recipe);
  return dataset;
}

absl::StatusOr<Dataset> Dataset::FromTensor(const Tensor& tensor) {
  if (tensor.dtype() != DType::kVariant || tensor.rank() != 0) {
    return InvalidArgument("expected a dataset but got ", tensor);
  }
  const auto& variant = tensor.scalar<Variant>();
  if (variant.As<Recipe>() == nullptr) {
    return InvalidArgument("expected a dataset but got ",
                           variant.payload ? variant.payload->Describe() : "an empty variant");
  }
  Dataset dataset;
  dataset.recipe_ = std::static_pointer_cast<const Recipe>(variant.payload);
  return dataset;
}

Tuple Dataset::ToTuple() && { return {Tensor::Scalar(Variant{std::move(recipe_)})}; }

const ElementSpec& Dataset::spec() const { return recipe_->spec; }

std::unique_ptr<DatasetIterator> Dataset::Iterate(IteratorContext& context) const {
  return recipe_->factory(context);
}

void Dataset::Extent::Add(const Dataset& input) {
  depth = std::max(depth, input.recipe_->extent.depth);
  size += input.recipe_->extent.size;
}

void Dataset::Extent::Add(const std::vector<Dataset>& inputs) {
  for (const Dataset& input : inputs) Add(input);
}

}  // namespace millstream
