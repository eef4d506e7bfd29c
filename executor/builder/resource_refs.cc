#include "millstream/executor/builder/resource_refs.h"

#include <numeric>

#include "millstream/executor/builder/state.h"
#include "millstream/executor/inference/rules.h"

namespace millstream {
namespace {

using builder::State;
using inference::ShapesOf;
using inference::TypesOf;

// The node that makes or finds a resource. It waits for nothing, whatever scopes are open.
Value Declare(State& state, std::string_view op, std::string_view name, Attrs attrs, Location at) {
  if (name.empty()) return state.Fail(InvalidArgument(op, ": a resource needs a name"), at);
  if (state.frame().parent != nullptr) {
    return state.Fail(
        InvalidArgument("make ", Quoted(name), " outside the function, and use it here"), at);
  }
  if (op != "NoOp") attrs.Set("shared_name", state.FullName(name));
  const Scope scope = state.Open({.detaches = true});
  return state.Add({op, {}, attrs, name, {}, at});
}

// A node on the device of `handle`, or the handle's error.
Value Beside(const Value& handle, std::string_view op, const Operands& inputs, const Attrs& attrs,
             Location at) {
  if (!handle.ok()) return handle;
  return State::Of(handle)->Add({op, inputs, attrs, {}, State::RecordOf(handle)->node.device, at});
}

TensorSpecs Batched(TensorSpecs specs) {
  for (TensorSpec& spec : specs) {
    if (spec.shape.dims) spec.shape.dims->insert(spec.shape.dims->begin(), PartialShape::kUnknown);
  }
  return specs;
}

// Queues and barriers take whole shapes or none.
std::vector<PartialShape> FullShapes(const TensorSpecs& specs) {
  const auto is_full = [](const TensorSpec& spec) { return spec.shape.Full().has_value(); };
  return std::ranges::all_of(specs, is_full) ? ShapesOf(specs) : std::vector<PartialShape>();
}

Attrs AreaAttrs(const TensorSpecs& components, const AreaSettings& settings) {
  return {{"dtypes", TypesOf(components)},
          {"capacity", settings.capacity},
          {"memory_limit", settings.memory_limit}};
}

const char* QueueOp(QueueSettings::Kind kind) {
  constexpr std::array kOps = {"FIFOQueueV2", "PaddingFIFOQueueV2", "PriorityQueueV2",
                               "RandomShuffleQueueV2"};
  return kOps[static_cast<size_t>(kind)];
}

Attrs QueueAttrs(const TensorSpecs& components, const QueueSettings& settings) {
  const bool pads = settings.kind == QueueSettings::Kind::kPadding;
  Attrs attrs = {{"component_types", TypesOf(components)},
                 {"shapes", pads ? ShapesOf(components) : FullShapes(components)},
                 {"capacity", settings.capacity}};
  if (settings.kind == QueueSettings::Kind::kShuffle) {
    attrs.Set("min_after_dequeue", settings.min_after_dequeue);
    attrs.Set("seed", settings.seed);
  }
  return attrs;
}

TensorSpecs QueueElement(TensorSpecs components, const QueueSettings& settings) {
  if (settings.kind == QueueSettings::Kind::kPriority) {
    components.insert(components.begin(), TensorSpec(DType::kInt64, {}));
  }
  return components;
}

}  // namespace

VariableRef::VariableRef(GraphBuilder& graph, std::string_view name, const Operand& initial,
                         DType dtype, Location at) {
  State& state = State::Of(graph);
  const Scope scope = state.Open({.detaches = true});
  const absl::StatusOr<builder::Port> port = state.Resolve(initial, dtype);
  const Value value = port.ok() ? state.ValueAt(*port) : state.Fail(port.status(), at);
  if (dtype == DType::kInvalid) dtype = value.dtype();
  const Attrs attrs = {{"dtype", dtype}, {"shape", value.shape()}};
  handle_ = value.ok() ? Declare(state, "VarHandleOp", name, attrs, at) : value;
  initializer_ = Update("AssignVariableOp", Operand(value, at));
  state.AddInitializer(initializer_);
  Value::operator=(Read(at));
  State::MarkVariable(*this, handle_);
}

Value VariableRef::Read(Location at) const {
  if (!handle_.ok()) return handle_;
  return Beside(handle_, "ReadVariableOp", handle_, {{"dtype", handle_.facts().contents[0].dtype}},
                at);
}

Value VariableRef::Update(std::string_view op, const Operand& value) const {
  if (!handle_.ok()) return handle_;
  return Beside(handle_, op, {handle_, value}, {{"dtype", handle_.facts().contents[0].dtype}},
                value.location());
}

ResourceRef::ResourceRef(GraphBuilder graph, std::string_view op, std::string_view name,
                         TensorSpecs components, Attrs attrs, Location at)
    : name_(State::Of(graph).FullName(name)), components_(std::move(components)) {
  State& state = State::Of(graph);
  if (op == "NoOp") {
    shared_ = std::exchange(attrs, {});
    shared_.Set("shared_name", name_);
  }
  handle_ = components_.empty() && op != "MutexV2"
                ? state.Fail(InvalidArgument(Quoted(name), " needs at least one component"), at)
                : Declare(state, op, name, std::move(attrs), at);
}

Value ResourceRef::Emit(std::string_view op, const Operands& inputs, Attrs attrs,
                        Location at) const {
  for (const auto& [name, value] : shared_) {
    if (attrs.Find(name) == nullptr) attrs.Set(name, value);
  }
  return Beside(handle_, op, inputs, attrs, at);
}

Values ResourceRef::Results(const Value& node, const TensorSpecs& specs) {
  if (!node.ok()) return Values(std::max<size_t>(specs.size(), 1), node);
  Values outputs = node.outputs();
  for (size_t i = 0; i < specs.size(); ++i) {
    State::Refine(outputs[outputs.size() - specs.size() + i], specs[i].shape);
  }
  return outputs;
}

Operands ResourceRef::Checked(Operands front, const Operands& values, const TensorSpecs& specs,
                              Location at) const {
  State& state = *State::Of(handle_);
  absl::Status status;
  if (values.size() != specs.size()) {
    status = InvalidArgument(Quoted(name_), " takes ", specs.size(),
                             " components here but is given ", values.size());
  }
  for (size_t i = 0; status.ok() && i < values.size(); ++i) {
    const TensorSpec given(State::FixedType(values[i]), State::ShapeOf(values[i]));
    const bool differs = given.dtype != DType::kInvalid && given.dtype != specs[i].dtype;
    if (!differs && given.shape.CompatibleWith(specs[i].shape)) continue;
    status = InvalidArgument(Quoted(name_), " takes ", specs[i], " but is given ",
                             differs ? given.dtype : specs[i].dtype, given.shape);
  }
  if (!status.ok()) return {state.Fail(status, at)};
  front.insert(front.end(), values.begin(), values.end());
  return front;
}

TensorSpecs ResourceRef::Pick(const std::vector<int32_t>& indices, Location at) const {
  TensorSpecs picked;
  for (const int32_t index : indices) {
    const bool exists = index >= 0 && index < std::ssize(components_);
    picked.push_back(exists ? components_[index] : TensorSpec());
    if (exists) continue;
    State::Of(handle_)->Fail(InvalidArgument(Quoted(name_), " has no component ", index), at);
  }
  return indices.empty() ? components_ : picked;
}

MutexRef::MutexRef(GraphBuilder& graph, std::string_view name, Location at)
    : ResourceRef(graph, "MutexV2", name, {}, {}, at) {}

Value MutexRef::Lock(Location at) const { return Emit("MutexLock", handle(), {}, at); }

Value MutexRef::Unlock(const Value& lock, Location at) const {
  return Emit("ConsumeMutexLock", lock, {}, at);
}

Values MutexRef::CriticalSection(const Body& body, Location at) const {
  State& state = *State::Of(handle());
  const Value lock = Lock(at);
  const absl::StatusOr<builder::Section> section = state.InOrder(lock, body);
  if (!section.ok()) return {state.Fail(section.status(), at)};
  GraphBuilder graph = state.handle();
  const Scope after_effects = graph.After({section->last_effect}, at);
  Scope after_results = graph.After(section->results, at);
  const Value release = Unlock(lock, at);
  after_results.Close();
  const Scope after_release = graph.After({release}, at);
  Values results;
  for (const Value& result : section->results) results.push_back(Apply("Identity", result, {}, at));
  return results.empty() ? Values{release} : results;
}

StagingAreaRef::StagingAreaRef(GraphBuilder& graph, std::string_view name,
                               const TensorSpecs& components, const AreaSettings& settings,
                               Location at)
    : ResourceRef(graph, "NoOp", name, components, AreaAttrs(components, settings), at) {}

Value StagingAreaRef::Put(const Operands& element, Location at) const {
  return Emit("Stage", Checked({}, element, components(), at), {}, at);
}

Values StagingAreaRef::Get(Location at) const {
  return Results(Emit("Unstage", {}, {}, at), components());
}

Values StagingAreaRef::Peek(const Operand& index) const {
  return Results(Emit("StagePeek", {index}, {}, index.location()), components());
}

Value StagingAreaRef::Size(Location at) const { return Emit("StageSize", {}, {}, at); }
Value StagingAreaRef::Clear(Location at) const { return Emit("StageClear", {}, {}, at); }
Value StagingAreaRef::Close(Location at) const { return Emit("StageClose", {}, {}, at); }

MapStagingAreaRef::MapStagingAreaRef(GraphBuilder& graph, std::string_view name,
                                     const TensorSpecs& components, const AreaSettings& settings,
                                     Location at)
    : ResourceRef(graph, "NoOp", name, components, AreaAttrs(components, settings), at),
      family_(settings.ordered ? "OrderedMap" : "Map") {}

Operand MapStagingAreaRef::Chosen(const Indices& indices) const {
  Indices all(components().size());
  std::iota(all.begin(), all.end(), 0);
  return indices.empty() ? all : indices;
}

Value MapStagingAreaRef::Put(const Operand& key, const Operands& values,
                             const Indices& indices) const {
  const Location at = key.location();
  const TensorSpecs specs = Pick(indices, at);
  return Emit(family_ + "Stage", Checked({key, Chosen(indices)}, values, specs, at),
              {{"fake_dtypes", TypesOf(specs)}}, at);
}

Values MapStagingAreaRef::Fetch(std::string_view op, Operands key, const Indices& indices,
                                Location at) const {
  const TensorSpecs specs = Pick(indices, at);
  key.push_back(Chosen(indices));
  return Results(Emit(Text(family_, op), key, {{"dtypes", TypesOf(specs)}}, at), specs);
}

Values MapStagingAreaRef::Get(const Operand& key, const Indices& indices) const {
  return Fetch("Unstage", {key}, indices, key.location());
}

Values MapStagingAreaRef::Peek(const Operand& key, const Indices& indices) const {
  return Fetch("Peek", {key}, indices, key.location());
}

Values MapStagingAreaRef::GetAny(const Indices& indices, Location at) const {
  return Fetch("UnstageNoKey", {}, indices, at);
}

Value MapStagingAreaRef::Size(Location at) const { return Emit(family_ + "Size", {}, {}, at); }

Value MapStagingAreaRef::IncompleteSize(Location at) const {
  return Emit(family_ + "IncompleteSize", {}, {}, at);
}

Value MapStagingAreaRef::Clear(Location at) const { return Emit(family_ + "Clear", {}, {}, at); }

Value MapStagingAreaRef::Close(Location at) const {
  return Emit(family_ + "StageClose", {}, {}, at);
}

QueueRef::QueueRef(GraphBuilder& graph, std::string_view name, const TensorSpecs& components,
                   const QueueSettings& settings, Location at)
    : ResourceRef(graph, QueueOp(settings.kind), name, QueueElement(components, settings),
                  QueueAttrs(components, settings), at) {}

Value QueueRef::Enqueue(const Operands& element, Location at) const {
  return Emit("QueueEnqueueV2", Checked(handle(), element, components(), at),
              {{"Tcomponents", TypesOf(components())}}, at);
}

Value QueueRef::EnqueueMany(const Operands& batch, Location at) const {
  return Emit("QueueEnqueueManyV2", Checked(handle(), batch, Batched(components()), at),
              {{"Tcomponents", TypesOf(components())}}, at);
}

Values QueueRef::Take(std::string_view op, const Operands& inputs, Location at) const {
  return Results(Emit(op, inputs, {{"component_types", TypesOf(components())}}, at),
                 inputs.size() > 1 ? Batched(components()) : components());
}

Values QueueRef::Dequeue(Location at) const { return Take("QueueDequeueV2", handle(), at); }

Values QueueRef::DequeueMany(const Operand& count) const {
  return Take("QueueDequeueManyV2", {handle(), count}, count.location());
}

Values QueueRef::DequeueUpTo(const Operand& count) const {
  return Take("QueueDequeueUpToV2", {handle(), count}, count.location());
}

Value QueueRef::Size(Location at) const { return Emit("QueueSizeV2", handle(), {}, at); }
Value QueueRef::IsClosed(Location at) const { return Emit("QueueIsClosedV2", handle(), {}, at); }

Value QueueRef::Close(bool cancel_pending, Location at) const {
  return Emit("QueueCloseV2", handle(), {{"cancel_pending_enqueues", cancel_pending}}, at);
}

BarrierRef::BarrierRef(GraphBuilder& graph, std::string_view name, const TensorSpecs& components,
                       int64_t capacity, Location at)
    : ResourceRef(graph, "Barrier", name, components,
                  {{"component_types", TypesOf(components)},
                   {"shapes", FullShapes(components)},
                   {"capacity", capacity}},
                  at) {}

Value BarrierRef::InsertMany(int component, const Operand& keys, const Operand& values) const {
  const Location at = keys.location();
  const TensorSpecs specs = Batched(Pick({component}, at));
  return Emit("BarrierInsertMany", Checked({handle(), keys}, {values}, specs, at),
              {{"T", specs[0].dtype}, {"component_index", component}}, at);
}

BarrierRef::Batch BarrierRef::TakeMany(const Operand& count, bool allow_small_batch,
                                       bool wait_for_incomplete) const {
  const Attrs attrs = {{"component_types", TypesOf(components())},
                       {"allow_small_batch", allow_small_batch},
                       {"wait_for_incomplete", wait_for_incomplete}};
  const Values all = Results(Emit("BarrierTakeMany", {handle(), count}, attrs, count.location()),
                             Batched(components()));
  return {all[0], all[1], {all.end() - std::max<int>(std::ssize(components()), 1), all.end()}};
}

Value BarrierRef::ReadySize(Location at) const {
  return Emit("BarrierReadySize", handle(), {}, at);
}

Value BarrierRef::IncompleteSize(Location at) const {
  return Emit("BarrierIncompleteSize", handle(), {}, at);
}

Value BarrierRef::Close(bool cancel_pending, Location at) const {
  return Emit("BarrierClose", handle(), {{"cancel_pending_enqueues", cancel_pending}}, at);
}

}  // namespace millstream
