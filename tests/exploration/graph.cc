#include "millstream/tests/exploration/graph.h"

#include <array>
#include <map>

#include "millstream/tests/exploration/spy.h"

namespace millstream::exploration {
namespace {

using enum Verb;
using Names = std::vector<std::string>;

constexpr DType kLong = DType::kInt64;

Attrs Scalars(Attrs attrs = {}) {
  attrs.Set("output_types", std::vector{kLong});
  attrs.Set("output_shapes", std::vector{PartialShape::Of({})});
  return attrs;
}

int CountComponents(const Place& place) {
  return place.is_map() || place.kind == Kind::kBarrier || place.kind == Kind::kPriorityQueue ? 2
                                                                                              : 1;
}

// The nodes of one branch, at the top level or in the body of a loop, whose counter is "turn".
class BranchWriter {
 public:
  BranchWriter(const Program& program, const Branch& branch, int64_t timeout_ms, Graph& graph)
      : program_(program),
        prefix_(Text("b", branch.actions[0], "_")),
        in_loop_(branch.turns > 1),
        timeout_ms_(timeout_ms),
        graph_(graph) {
    for (const int id : branch.actions) Write(program.actions[id]);
  }

  // Adds the branch to the graph and to a step.
  void AddTo(StepSpec& step, std::vector<int>& fetched_actions, int turns) && {
    if (in_loop_) WrapInLoop(turns);
    for (const auto& [action, output] : taken_) {
      step.fetches.push_back(Text(program_.actions[action].name(), ":", output));
      fetched_actions.push_back(action);
    }
    step.targets.push_back(previous_);
    for (Node& node : nodes_) graph_.Add(std::move(node)).IgnoreError();  // The names are unique.
  }

 private:
  std::string Add(std::string op, Names inputs, Attrs attrs = {}) {
    nodes_.push_back({Text(prefix_, ++added_), std::move(op), std::move(inputs), std::move(attrs)});
    return nodes_.back().name + ":0";
  }
  std::string Constant(Tensor value) { return Add("Const", {}, {{"value", std::move(value)}}); }
  std::string Int(int value) { return Constant(Tensor::Scalar<int32_t>(value)); }
  std::string Long(int64_t value) { return Constant(Tensor::Scalar(value)); }

  void WrapInLoop(int turns) {
    const auto define = [&](std::string_view role, const std::string& result, DType type) {
      graph_.AddFunction({Text(prefix_, role),
                          {{"turn", kLong}},
                          {{"result", type, result}},
                          std::exchange(nodes_, {})});
      return FunctionRef{Text(prefix_, role)};
    };
    const FunctionRef body =
        define("body", Add("AddV2", {"turn", Long(1), "^" + previous_}), kLong);
    const FunctionRef cond = define("cond", Add("Less", {"turn", Long(turns)}), DType::kBool);
    Add("While", {Long(0)}, {{"cond", cond}, {"body", body}});
    previous_ = nodes_.back().name;
  }

  // The attributes that name and describe a resource.
  Attrs Site(int number) const {
    const Place& place = program_.places[number];
    const bool counts_from_minus_one = place.is_queue() || place.kind == Kind::kBarrier;
    return {{"container", NameOfPlace(number)},
            {"shared_name", NameOfPlace(number)},
            {"capacity", counts_from_minus_one && place.capacity == 0 ? -1 : place.capacity},
            {"memory_limit", place.most_words * int64_t{sizeof(int64_t)}}};
  }

  // Nothing holds a handle's node back, so its resource may be reset before it is used.
  std::string Handle(int number) {
    constexpr std::array kOps = {
        "FIFOQueueV2", "PaddingFIFOQueueV2",  "PriorityQueueV2", "RandomShuffleQueueV2", "Barrier",
        "IteratorV2",  "MultiDeviceIterator", "MutexV2",         "VarHandleOp"};
    if (handles_.contains(number)) return handles_[number];
    const Place& place = program_.places[number];
    Attrs attrs = Scalars(Site(number));
    const size_t components = place.kind == Kind::kBarrier ? 2 : 1;
    const int64_t words = place.kind == Kind::kPaddingQueue ? -1 : 1;
    attrs.Set("component_types", std::vector(components, kLong));
    attrs.Set("shapes", std::vector(components, PartialShape{std::vector{words}}));
    attrs.Set("min_after_dequeue", place.reserve);
    attrs.Set("seed", 1);
    attrs.Set("devices", Names(place.shards, "/cpu:0"));
    const auto op = static_cast<size_t>(place.kind) - static_cast<size_t>(Kind::kFifoQueue);
    return handles_[number] = Add(kOps[op], {}, std::move(attrs));
  }

  // One component of what `put` carries.
  std::string Payload(const Action& put, int part = 0) {
    Tensor rows(kLong, put.verb == kPutMany ? Shape{put.count, put.words} : Shape{put.words});
    for (int i = 0; int64_t& word : rows.mutable_values<int64_t>()) {
      word = put.Value(0, i++ / put.words) + (part * Action::kValuesPerPart);
    }
    const std::string first = Constant(std::move(rows));
    return in_loop_ ? Add("AddV2", {first, Add("Mul", {"turn", Long(Action::kValuesPerTurn)})})
                    : first;
  }

  template <typename T, typename Convert>
  std::string Keys(const Action& put, Convert convert) {
    Tensor keys(kDTypeOf<T>, put.verb == kPutMany ? Shape{put.count} : Shape{});
    for (int row = 0; T & key : keys.mutable_values<T>()) key = convert(put.Key(row++));
    return Constant(std::move(keys));
  }

  void Write(const Action& action) {
    Node node = action.verb == kFail ? Node{.op = "Fail"} : NodeFor(action);
    node.name = action.name();
    node.attrs.Set(std::string(kActionAttribute), action.id);
    if (action.times_out) node.attrs.Set("timeout_ms", timeout_ms_);
    if (!previous_.empty()) node.inputs.push_back("^" + previous_);
    previous_ = node.name;
    nodes_.push_back(std::move(node));
  }

  Node NodeFor(const Action& action) {
    const Place& place = program_.places[action.place];
    const std::vector<DType> types(CountComponents(place), action.mistyped ? DType::kFloat : kLong);
    if (action.takes() && !in_loop_) {
      const int extra = place.kind == Kind::kBarrier ? 2 : (action.verb == kTakeAny ? 1 : 0);
      for (size_t i = 0; i < types.size() + extra; ++i) taken_.emplace_back(action.id, i);
    }
    if (place.is_iterator()) return ForIterator(action, place);
    if (place.kind >= Kind::kMutex) return ForSection(action);
    if (place.kind <= Kind::kOrderedMap) {
      Node node = place.is_map() ? ForMap(action) : ForStagingArea(action);
      if (place.kind == Kind::kOrderedMap) node.op.insert(0, "Ordered");
      node.attrs = Site(action.place);
      node.attrs.Set("dtypes", types);
      return node;
    }
    Node node = place.is_queue() ? ForQueue(action, place) : ForBarrier(action);
    node.inputs.insert(node.inputs.begin(), Handle(action.place));
    node.attrs.Set("component_types", types);
    node.attrs.Set("cancel_pending_enqueues", action.verb == kCloseAndCancel);
    return node;
  }

  Node ForStagingArea(const Action& action) {
    switch (action.verb) {
      case kPut:
        return {.op = "Stage", .inputs = {Payload(action)}};
      case kTake:
        return {.op = "Unstage"};
      case kPeek:
        return {.op = "StagePeek", .inputs = {Int(action.key)}};
      case kSize:
        return {.op = "StageSize"};
      case kClear:
        return {.op = "StageClear"};
      default:
        return {.op = "StageClose"};
    }
  }

  Node ForMap(const Action& action) {
    const auto both = [this] { return Constant(Tensor::Vector({0, 1})); };
    switch (action.verb) {
      case kPut:
        if (action.part == Action::kNone) {
          return {"", "MapStage", {Long(action.key), both(), Payload(action), Payload(action, 1)}};
        }
        return {"",
                "MapStage",
                {Long(action.key), Constant(Tensor::Vector({action.part})),
                 Payload(action, action.part)}};
      case kTake:
        return {.op = "MapUnstage", .inputs = {Long(action.key), both()}};
      case kPeek:
        return {.op = "MapPeek", .inputs = {Long(action.key), both()}};
      case kTakeAny:
        return {.op = "MapUnstageNoKey", .inputs = {both()}};
      case kSize:
        return {.op = "MapSize"};
      case kIncompleteSize:
        return {.op = "MapIncompleteSize"};
      case kClear:
        return {.op = "MapClear"};
      default:
        return {.op = "MapStageClose"};
    }
  }

  Node ForQueue(const Action& action, const Place& place) {
    if (action.puts()) {
      Node node{.op = action.verb == kPut ? "QueueEnqueueV2" : "QueueEnqueueManyV2"};
      if (place.kind == Kind::kPriorityQueue)
        node.inputs = {Keys<int64_t>(action, std::identity())};
      node.inputs.push_back(Payload(action));
      return node;
    }
    switch (action.verb) {
      case kTake:
        return {.op = "QueueDequeueV2"};
      case kTakeMany:
        return {.op = "QueueDequeueManyV2", .inputs = {Int(action.count)}};
      case kTakeUpTo:
        return {.op = "QueueDequeueUpToV2", .inputs = {Int(action.count)}};
      case kSize:
        return {.op = "QueueSizeV2"};
      default:
        return {.op = "QueueCloseV2"};
    }
  }

  Node ForBarrier(const Action& action) {
    if (action.puts()) {
      const std::string keys = Keys<std::string>(action, [](int64_t key) { return Text(key); });
      return {"",
              "BarrierInsertMany",
              {keys, Payload(action, action.part)},
              {{"component_index", action.part}}};
    }
    if (action.takes()) {
      return {"",
              "BarrierTakeMany",
              {Int(action.count)},
              {{"allow_small_batch", action.verb == kTakeUpTo},
               {"wait_for_incomplete", action.patient}}};
    }
    if (action.writes()) return {.op = "BarrierClose"};
    return {.op = action.verb == kSize ? "BarrierReadySize" : "BarrierIncompleteSize"};
  }

  Node ForIterator(const Action& action, const Place& place) {
    const std::string handle = Handle(action.place);
    if (action.verb == kInit) {
      if (place.shards == 1) return {"", "MakeIterator", {Pipeline(action), handle}};
      return {"", "MultiDeviceIteratorInit", {Pipeline(action), handle, Long(action.buffer)}};
    }
    if (place.shards == 1) return {"", "IteratorGetNext", {handle}, Scalars()};
    const std::string incarnation = Add("Incarnation", {}, {{"place", action.place}});
    return {"",
            "MultiDeviceIteratorGetNextFromShard",
            {handle, Int(action.key), incarnation},
            Scalars()};
  }

  std::string Pipeline(const Action& init) {
    std::string dataset =
        Add("RangeDataset", {Long(init.Value(0, 0)), Long(init.Value(0, init.count)), Long(1)},
            Scalars());
    if (init.map_calls > 0) {
      const Node dawdle = {"dawdle", "Dawdle", {"x"}, {{"poison", init.Value(0, init.poisoned)}}};
      graph_.AddFunction({init.name(), {{"x", kLong}}, {{"y", kLong, "dawdle:y:0"}}, {dawdle}});
      dataset = Add("ParallelMapDatasetV2", {dataset, Long(init.map_calls)},
                    Scalars({{"f", FunctionRef{init.name()}}}));
    }
    return init.prefetch == 0 ? dataset : Add("PrefetchDataset", {dataset, Long(init.prefetch)});
  }

  Node ForSection(const Action& action) {
    if (action.verb == kUnlock) {
      const std::string lock = locks_.back();
      locks_.pop_back();
      return {"", "ConsumeMutexLock", {lock}};
    }
    const std::string handle = Handle(action.place);
    switch (action.verb) {
      case kLock:
        locks_.push_back(action.name() + ":0");
        return {"", "MutexLock", {handle}};
      case kRead:
        return {"", "ReadVariableOp", {handle}, {{"dtype", kLong}}};
      case kInit:
        return {"", "AssignVariableOp", {handle, Long(0)}};
      default:
        return {"", "AssignVariableOp", {handle, Add("AddV2", {previous_ + ":0", Long(1)})}};
    }
  }

  const Program& program_;
  const std::string prefix_;
  const bool in_loop_;
  const int64_t timeout_ms_;
  Graph& graph_;
  std::vector<Node> nodes_;
  int added_ = 0;
  std::map<int, std::string> handles_;
  std::string previous_;  // The latest action's node.
  Names locks_;
  std::vector<std::pair<int, size_t>> taken_;  // Action and output.
};

}  // namespace

Translation Translate(const Program& program, int64_t timeout_ms) {
  Translation translation;
  for (const Step& step : program.steps) {
    StepSpec& spec = translation.steps.emplace_back();
    std::vector<int>& fetched = translation.fetched_actions.emplace_back();
    for (const Branch& branch : step) {
      BranchWriter(program, branch, timeout_ms, translation.graph)
          .AddTo(spec, fetched, branch.turns);
    }
  }
  return translation;
}

}  // namespace millstream::exploration
