#include "millstream/executor/builder/dataset_refs.h"

#include "millstream/executor/builder/state.h"
#include "millstream/executor/inference/rules.h"

namespace millstream {
namespace {

using builder::State;

Attrs Yielding(std::span<const TensorSpec> element, Attrs attrs = {}) {
  attrs.Set("output_types", inference::TypesOf(element));
  attrs.Set("output_shapes", inference::ShapesOf(element));
  return attrs;
}

// `op` of a dataset and further inputs, at the location of the first of those.
DatasetRef Then(std::string_view op, const Operands& inputs) {
  return DatasetRef(Apply(op, inputs, {}, inputs[1].location()));
}

Operands WithCaptures(const DatasetRef& dataset, const BuiltFunction& function) {
  Operands inputs = {dataset};
  inputs.insert(inputs.end(), function.captures.begin(), function.captures.end());
  return inputs;
}

bool HasFailed(const BuiltFunction& function) { return function.function.name.empty(); }

// The error for a body that has failed, or that gives what `op` has no use for.
DatasetRef Refuse(const DatasetRef& dataset, const BuiltFunction& function, std::string_view op,
                  std::string_view wanted, Location at) {
  if (HasFailed(function)) return DatasetRef(function.captures[0]);
  const TensorSpecs given(function.results.begin(), function.results.end());
  return DatasetRef(State::Of(dataset)->Fail(
      InvalidArgument(op, ": the body must give ", wanted, " but gives ", given), at));
}

// A resource cannot be made of a dataset that has failed, but the error to report is that one.
TensorSpecs ComponentsOf(const DatasetRef& dataset) {
  return dataset.ok() ? dataset.components() : TensorSpecs{DType::kInt64};
}

}  // namespace

DatasetRef DatasetRef::Range(GraphBuilder& graph, const Operand& stop) {
  return Range(graph, Operand(0, stop.location()), stop);
}

DatasetRef DatasetRef::Range(GraphBuilder& graph, const Operand& start, const Operand& stop,
                             const Operand& step) {
  return DatasetRef(graph.Op("RangeDataset", {start, stop, step}, {}, {}, start.location()));
}

DatasetRef DatasetRef::Rows(GraphBuilder& graph, const Operands& tensors, Location at) {
  return DatasetRef(graph.Op("TensorSliceDataset", tensors, {}, {}, at));
}

DatasetRef DatasetRef::Single(GraphBuilder& graph, const Operands& element, Location at) {
  return DatasetRef(graph.Op("TensorDataset", element, {}, {}, at));
}

DatasetRef DatasetRef::TextLines(GraphBuilder& graph, const Operand& paths) {
  return DatasetRef(graph.Op("TextLineDataset", {paths, "", 0}, {}, {}, paths.location()));
}

DatasetRef DatasetRef::Records(GraphBuilder& graph, const Operand& paths) {
  return DatasetRef(graph.Op("TFRecordDataset", {paths, "", 0}, {}, {}, paths.location()));
}

DatasetRef DatasetRef::Map(const Body& body, int64_t parallel_calls, Location at) const {
  if (!ok()) return *this;
  const BuiltFunction map = GraphBuilder::Of(*this).Function(components(), body, at);
  if (map.results.empty()) return Refuse(*this, map, "Map", "at least one tensor", at);
  Operands inputs = WithCaptures(*this, map);
  if (parallel_calls != 1) inputs.emplace_back(parallel_calls);
  const Attrs attrs = Yielding(TensorSpecs(map.results.begin(), map.results.end()),
                               {{"f", map.function}, {"preserve_cardinality", true}});
  return DatasetRef(
      Apply(parallel_calls != 1 ? "ParallelMapDatasetV2" : "MapDataset", inputs, attrs, at));
}

DatasetRef DatasetRef::Filter(const Body& predicate, Location at) const {
  if (!ok()) return *this;
  const BuiltFunction test = GraphBuilder::Of(*this).Function(components(), predicate, at);
  if (test.results.size() != 1 || test.results[0].dtype != DType::kBool ||
      !test.results[0].shape.Admits({})) {
    return Refuse(*this, test, "Filter", "one bool scalar", at);
  }
  return DatasetRef(
      Apply("FilterDataset", WithCaptures(*this, test), {{"predicate", test.function}}, at));
}

DatasetRef DatasetRef::FlatMap(const Body& make_dataset, Location at) const {
  if (!ok()) return *this;
  const BuiltFunction make = GraphBuilder::Of(*this).Function(components(), make_dataset, at);
  if (make.results.size() != 1 || make.results[0].contents.empty()) {
    return Refuse(*this, make, "FlatMap", "one dataset", at);
  }
  return DatasetRef(Apply("FlatMapDataset", WithCaptures(*this, make),
                          Yielding(make.results[0].contents, {{"f", make.function}}), at));
}

DatasetRef DatasetRef::Batch(const Operand& size, bool drop_remainder) const {
  return Then("BatchDatasetV2", {*this, size, drop_remainder});
}

DatasetRef DatasetRef::Unbatch(Location at) const {
  return DatasetRef(Apply("UnbatchDataset", *this, {}, at));
}

DatasetRef DatasetRef::Shuffle(const Operand& buffer_size, int64_t seed) const {
  return Then("ShuffleDataset", {*this, buffer_size, seed, 0});
}

DatasetRef DatasetRef::Repeat(const Operand& count) const {
  return Then("RepeatDataset", {*this, count});
}

DatasetRef DatasetRef::Take(const Operand& count) const {
  return Then("TakeDataset", {*this, count});
}

DatasetRef DatasetRef::Skip(const Operand& count) const {
  return Then("SkipDataset", {*this, count});
}

DatasetRef DatasetRef::Shard(const Operand& shards, const Operand& index) const {
  return Then("ShardDataset", {*this, shards, index});
}

DatasetRef DatasetRef::Prefetch(const Operand& count) const {
  return Then("PrefetchDataset", {*this, count});
}

DatasetRef DatasetRef::Cache(Location at) const {
  return Then("CacheDataset", {*this, Operand("", at)});
}

DatasetRef DatasetRef::Zip(const DatasetRef& other, Location at) const {
  return Then("ZipDataset", {*this, Operand(other, at)});
}

DatasetRef DatasetRef::Concatenate(const DatasetRef& other, Location at) const {
  const std::vector<DType> first = inference::TypesOf(components());
  const std::vector<DType> second = inference::TypesOf(other.components());
  if (!ok() || !other.ok() || first == second) {
    return Then("ConcatenateDataset", {*this, Operand(other, at)});
  }
  return DatasetRef(State::Of(*this)->Fail(
      InvalidArgument("Concatenate: one dataset has ", first, " and the other ", second), at));
}

IteratorRef::IteratorRef(std::string_view name, const DatasetRef& dataset, Location at)
    : ResourceRef(GraphBuilder::Of(dataset), "IteratorV2", name, ComponentsOf(dataset),
                  Yielding(ComponentsOf(dataset)), at) {
  State& state = *State::Of(handle());
  const Scope scope = state.Open({.detaches = true});
  initializer_ = Emit("MakeIterator", {dataset, handle()}, {}, at);
  state.AddInitializer(initializer_);
}

Values IteratorRef::Next(Location at) const {
  if (!initializer_.ok()) return {initializer_};
  return Results(Emit("IteratorGetNext", handle(), Yielding(components()), at), components());
}

MultiDeviceIteratorRef::MultiDeviceIteratorRef(std::string_view name, const DatasetRef& dataset,
                                               const std::vector<std::string>& devices,
                                               int64_t buffer_size, Location at)
    : ResourceRef(GraphBuilder::Of(dataset), "MultiDeviceIterator", name, ComponentsOf(dataset),
                  Yielding(ComponentsOf(dataset), {{"devices", devices}}), at) {
  GraphBuilder graph = GraphBuilder::Of(handle());
  const Scope scope = State::Of(graph).Open({.detaches = true});
  const VariableRef incarnation(
      graph, Text(name, "/incarnation"),
      Emit("MultiDeviceIteratorInit", {dataset, handle(), buffer_size}, {}, at), DType::kInt64, at);
  incarnation_ = incarnation;
  initializer_ = incarnation.initializer();
}

Values MultiDeviceIteratorRef::Next(const Operand& shard) const {
  return Results(Emit("MultiDeviceIteratorGetNextFromShard", {handle(), shard, incarnation_},
                      Yielding(components()), shard.location()),
                 components());
}

}  // namespace millstream
