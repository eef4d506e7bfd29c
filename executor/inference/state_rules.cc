// The shapes of sources, control flow and the ops on resources.
#include "millstream/executor/inference/rules.h"

namespace millstream::inference {
namespace {

absl::Status Constant(const Site& site) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor value, site.attrs.Get<Tensor>("value"));
  const bool is_int32 = value.dtype() == DType::kInt32;
  if ((is_int32 || value.dtype() == DType::kInt64) && value.size() <= kMostIntegers) {
    TensorFacts::Integers& integers = site.out[0].integers.emplace(value.size());
    for (int64_t i = 0; i < value.size(); ++i) {
      const int64_t number = is_int32 ? value.data<int32_t>()[i] : value.data<int64_t>()[i];
      if (number >= -kLargestNumber && number <= kLargestNumber) integers[i] = number;
    }
  }
  return site.Gives(PartialShape::Of(value.shape()));
}

absl::Status AsDeclared(const Site& site) {
  MILLSTREAM_ASSIGN_OR_RETURN(PartialShape shape, site.attrs.Get<PartialShape>("shape"));
  return site.Gives(std::move(shape));
}

// Old files give a variable of unknown shape the shape [].
absl::Status ReferenceVariable(const Site& site) {
  MILLSTREAM_RETURN_IF_ERROR(AsDeclared(site));
  return site.out[0].shape == PartialShape::Of({}) ? site.Gives(PartialShape()) : absl::OkStatus();
}

absl::Status EnsureShape(const Site& site) {
  MILLSTREAM_RETURN_IF_ERROR(AsDeclared(site));
  MILLSTREAM_ASSIGN_OR_RETURN(PartialShape shape, Unify(site.shape(0), site.out[0].shape));
  return site.Gives(std::move(shape));
}

void Forward(const TensorFacts& input, TensorFacts& output) {
  const DType dtype = output.dtype;  // Which the input may lack.
  output = input;
  output.dtype = dtype;
}

absl::Status PassOn(const Site& site) {
  for (size_t i = 0; i < site.out.size(); ++i) Forward(site.in[i], site.out[i]);
  return absl::OkStatus();
}

absl::Status Switch(const Site& site) {
  for (TensorFacts& output : site.out) Forward(site.in[0], output);
  return absl::OkStatus();
}

absl::Status Merge(const Site& site) {
  site.out[1].shape = PartialShape::Of({});
  if (site.in.empty() || site.dims(0) == nullptr) return Site::Unknown();
  Dims common = *site.dims(0);
  for (const TensorFacts& input : site.in) {
    if (!input.shape.dims || input.shape.dims->size() != common.size()) return Site::Unknown();
    for (size_t i = 0; i < common.size(); ++i) {
      if (common[i] != (*input.shape.dims)[i]) common[i] = kUnknown;
    }
  }
  return site.Gives(common);
}

absl::Status ReadVariable(const Site& site) {
  const TensorSpecs& contents = site.in[0].contents;
  return contents.size() == 1 ? site.Gives(contents[0].shape) : Site::Unknown();
}

absl::Status UpdateVariable(const Site& site) {
  const TensorSpecs& contents = site.in[0].contents;
  if (contents.size() != 1 || contents[0].dtype == DType::kInvalid) return absl::OkStatus();
  const TensorSpec& value = site.in[1];
  if (value.dtype == DType::kInvalid) return absl::OkStatus();
  if (contents[0].dtype == value.dtype && contents[0].shape.CompatibleWith(value.shape)) {
    return absl::OkStatus();
  }
  return InvalidArgument("the variable holds ", contents[0], " but is given ", value);
}

absl::Status OutputShapes(const Site& site) {
  const auto shapes = site.attrs.Get<std::vector<PartialShape>>("output_shapes");
  if (!shapes.ok() || shapes->size() != site.out.size()) return Site::Unknown();
  for (size_t i = 0; i < site.out.size(); ++i) site.out[i].shape = (*shapes)[i];
  return absl::OkStatus();
}

absl::Status TakeFromBarrier(const Site& site) {
  site.out[0].shape = site.out[1].shape = {Dims{kUnknown}};
  return absl::OkStatus();
}

}  // namespace

void AddStateRules(Rules& rules) {
  rules.Add("Const", Constant);
  rules.Add("Placeholder PlaceholderWithDefault", AsDeclared);
  rules.Add("Variable VariableV2", ReferenceVariable);
  rules.Add("EnsureShape", EnsureShape);
  rules.Add("Identity IdentityN RefIdentity Snapshot StopGradient PreventGradient", PassOn);
  rules.Add("Switch RefSwitch", Switch);
  rules.Add("Merge", Merge);
  rules.Add("ReadVariableOp", ReadVariable);
  rules.Add("AssignVariableOp AssignAddVariableOp AssignSubVariableOp", UpdateVariable);
  rules.Add(
      "IteratorGetNext IteratorGetNextSync MultiDeviceIteratorGetNextFromShard OptionalGetValue "
      "ReduceDataset If StatelessIf Case StatelessCase While StatelessWhile",
      OutputShapes);
  rules.Add("BarrierTakeMany", TakeFromBarrier);
  rules.Add(
      "VarHandleOp VarIsInitializedOp IsVariableInitialized MutexV2 MutexLock LoopCond "
      "FIFOQueueV2 PaddingFIFOQueueV2 PriorityQueueV2 RandomShuffleQueueV2 QueueSizeV2 "
      "QueueIsClosedV2 BarrierReadySize BarrierIncompleteSize StageSize MapSize MapIncompleteSize "
      "OrderedMapSize OrderedMapIncompleteSize MapUnstageNoKey OrderedMapUnstageNoKey IteratorV2 "
      "OneShotIterator AnonymousIteratorV3 IteratorToStringHandle MultiDeviceIterator "
      "MultiDeviceIteratorInit OptionalHasValue WorkerHeartbeat TensorArraySizeV3 TensorListLength",
      [](const Site& site) { return site.Gives(Dims()); });
}

}  // namespace millstream::inference
