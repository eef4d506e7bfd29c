#include "millstream/tests/support/crowd.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <stdexcept>
#include <thread>

namespace millstream::testing {
namespace {

constexpr DType kLong = DType::kInt64;

template <typename T>
T Require(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// Enough for any of the ops here. Elements are int64 scalars.
Attrs Describe(const std::string& name, std::optional<int> capacity = std::nullopt) {
  const std::vector types = {kLong};
  const std::vector shapes = {PartialShape::Of({})};
  Attrs attrs = {{"shared_name", name},
                 {"dtypes", types},
                 {"component_types", types},
                 {"output_types", types},
                 {"shapes", shapes},
                 {"output_shapes", shapes},
                 {"component_index", 0},
                 {"f", FunctionRef{"gate"}},
                 {"devices", std::vector<std::string>{"/cpu:0"}}};
  if (capacity) attrs.Set("capacity", *capacity);
  return attrs;
}

Graph CommonNodes() {
  Graph graph;
  const auto add = [&](Node node) { graph.Add(std::move(node)).IgnoreError(); };
  add({"i", "Placeholder", {}, {{"dtype", kLong}}});
  add({"row", "Placeholder", {}, {{"dtype", kLong}}});
  add({"key", "Placeholder", {}, {{"dtype", DType::kString}}});
  add({"index", "Placeholder", {}, {{"dtype", DType::kInt32}}});
  add({"zero", "Const", {}, {{"value", Tensor::Scalar(0)}}});
  add({"one", "Const", {}, {{"value", Tensor::Scalar(1)}}});
  add({"whole", "Const", {}, {{"value", Tensor::Vector({0})}}});
  add({"1", "Const", {}, {{"value", Tensor::Scalar<int64_t>(1)}}});
  add({"lots", "Const", {}, {{"value", Tensor::Scalar<int64_t>(INT64_MAX)}}});
  add({"range", "RangeDataset", {"1", "lots", "1"}, Describe("")});
  add({"gated", "MapDataset", {"range"}, Describe("")});
  graph.AddFunction({"gate",
                     {{"x", kLong}},
                     {{"y", kLong, "take:values:0"}},
                     {{"take", "Unstage", {}, Describe("gate")}}});
  return graph;
}

// One predicament for takes from an empty resource, and one for puts into a full one.
void AddBoth(std::vector<Predicament>& all, const std::string& name, const std::string& constructor,
             Node put, Node take, int output = 0) {
  for (const bool full : {false, true}) {
    put.name = full ? "wait" : "serve";
    take.name = full ? "serve" : "wait";
    put.attrs = take.attrs = Describe("it", full ? std::optional(1) : std::nullopt);
    all.push_back({name + (full ? "Put" : "Take"),
                   {put, take, {"it", constructor, {}, put.attrs}},
                   Text(take.name, ":", output),
                   full ? "wait" : ""});
  }
}

}  // namespace

std::vector<Predicament> Predicaments() {
  std::vector<Predicament> all;
  const Attrs it = Describe("it");
  const Node open_gate = {"serve", "Stage", {"i"}, Describe("gate")};
  const Node map_put = {"serve", "MapStage", {"i", "whole", "i"}, it};
  const Node enqueue = {"supply", "QueueEnqueueV2", {"it", "i"}, it};
  const Node dequeue = {"first", "QueueDequeueV2", {"it"}, it};
  AddBoth(all, "Stage", "NoOp", {"", "Stage", {"i"}}, {"", "Unstage"});
  AddBoth(all, "Map", "NoOp", map_put, {"", "MapUnstageNoKey", {"whole"}}, 1);
  AddBoth(all, "Fifo", "FIFOQueueV2", enqueue, dequeue);
  AddBoth(all, "Padding", "PaddingFIFOQueueV2", enqueue, dequeue);
  AddBoth(all, "Shuffle", "RandomShuffleQueueV2", enqueue, dequeue);
  AddBoth(all, "Priority", "PriorityQueueV2", {"", "QueueEnqueueV2", {"it", "i", "i"}}, dequeue, 1);
  for (Predicament& priority : std::span(all).last(2)) {
    priority.nodes[1].attrs.Set("component_types", std::vector{kLong, kLong});
  }
  AddBoth(all, "Barrier", "Barrier", {"", "BarrierInsertMany", {"it", "key", "row"}},
          {"", "BarrierTakeMany", {"it", "one"}}, 2);
  all.push_back({"MapKey", {map_put, {"wait", "MapUnstage", {"i", "whole"}, it}}, "wait:0"});
  all.push_back({.name = "StagePeek",
                 .nodes = {{"serve", "Stage", {"i"}, it},
                           {"wait", "StagePeek", {"index"}, it},
                           {"tidy", "StageClear", {}, it}},
                 .carrier = "wait:0",
                 .tidy = "tidy"});
  all.push_back({"Mutex",
                 {open_gate,
                  {"it", "MutexV2"},
                  {"lock", "MutexLock", {"it"}},
                  {"take", "Unstage", {"^lock"}, Describe("gate")},
                  {"unlock", "ConsumeMutexLock", {"lock", "^take"}},
                  {"wait", "Identity", {"take", "^unlock"}}},
                 "wait:0"});
  all.push_back({"Iterator",
                 {open_gate,
                  {"it", "IteratorV2", {}, it},
                  {"init", "MakeIterator", {"gated", "it"}},
                  {"wait", "IteratorGetNext", {"it"}, it}},
                 "wait:0",
                 "init"});
  all.push_back({"Shard",
                 {open_gate,
                  {"it", "MultiDeviceIterator", {}, it},
                  {"init", "MultiDeviceIteratorInit", {"gated", "it", "1"}},
                  {"wait", "MultiDeviceIteratorGetNextFromShard", {"it", "zero", "1"}, it}},
                 "wait:0",
                 "init"});

  // Each step has taken an element, which it puts back if it is cancelled.
  const Node second = {"wait", "Unstage", {"^first"}, Describe("gate")};
  all.push_back({"StagePutBack",
                 {open_gate,
                  second,
                  {"first", "Unstage", {}, it},
                  {"supply", "Stage", {"i"}, it},
                  {"tidy", "StageClear", {}, it}},
                 "wait:0",
                 "",
                 "supply",
                 "tidy"});
  all.push_back({"FifoPutBack",
                 {open_gate,
                  second,
                  dequeue,
                  enqueue,
                  {"it", "FIFOQueueV2", {}, it},
                  {"tidy", "DestroyResourceOp", {"it"}}},
                 "wait:0",
                 "",
                 "supply",
                 "tidy"});
  all.push_back({"IteratorPutBack",
                 {open_gate,
                  second,
                  {"it", "IteratorV2", {}, it},
                  {"first", "IteratorGetNext", {"it"}, it},
                  {"tidy", "MakeIterator", {"range", "it"}}},
                 "wait:0",
                 "",
                 "",
                 "tidy"});
  return all;
}

Crowd::Crowd(const Predicament& predicament) : predicament_(predicament) {
  Graph graph = CommonNodes();
  for (const Node& node : predicament.nodes) graph.Add(node).IgnoreError();
  session_ = Require(Session::Create(std::move(graph), {.threads = 2}));
  if (!predicament.set_up.empty()) Run(Prepare(predicament.set_up), -1);
}

PreparedStep Crowd::Prepare(const std::string& node) {
  StepSpec spec = {.feeds = {"i", "row", "key", "index"}, .targets = {node}};
  if (predicament_.carrier.starts_with(node + ":")) spec.fetches = {predicament_.carrier};
  return Require(session_->Prepare(spec));
}

std::vector<Tensor> Crowd::Feeds(int64_t step) const {
  const int64_t number = first_number_ + step;
  return {Tensor::Scalar(number), Tensor::Vector({number}), Tensor::Vector({Text(number)}),
          Tensor::Scalar(static_cast<int32_t>(step))};
}

std::vector<Tensor> Crowd::Run(const PreparedStep& step, int64_t number) {
  ++steps_run_;
  return Require(step.Run(Feeds(number)));
}

void Crowd::Gather(int64_t count, Deadline deadline) {
  if (!predicament_.tidy.empty()) Run(Prepare(predicament_.tidy), -1);
  if (!predicament_.supply.empty()) {
    const PreparedStep supply = Prepare(predicament_.supply);
    for (int64_t i = 0; i < 2 * count; ++i) Run(supply, i);
  }
  first_number_ += std::ssize(members_);
  members_ = std::vector<Member>(count);
  served_elements_.clear();
  steps_run_ += count;
  const PreparedStep wait = Prepare("wait");
  for (int64_t number = 0; Member & member : members_) {
    wait.RunAsync(Feeds(number++), {deadline, member.canceller.get_token()},
                  [this, &member](absl::StatusOr<std::vector<Tensor>>&& results) {
                    member.code = results.status().code();
                    if (results.ok() && !results->empty())
                      member.element = results->front().scalar<int64_t>();
                    const std::lock_guard lock(mutex_);
                    if (++ends_ == 0) all_ended_.notify_one();
                  });
  }
  while (deadline == kNever && session_->CountStalledSteps() != count) {
    std::this_thread::sleep_for(std::chrono::microseconds(count));  // Counting takes time too.
    const std::lock_guard lock(mutex_);
    if (ends_ > 0) throw std::runtime_error(predicament_.name + ": a step ended without waiting");
  }
}

void Crowd::Serve(std::span<const int64_t> steps) {
  const PreparedStep serve = Prepare("serve");
  for (const int64_t number : steps) {
    for (const Tensor& element : Run(serve, number))
      served_elements_.push_back(element.scalar<int64_t>());
  }
  AwaitEnds(std::ssize(steps));
}

void Crowd::Cancel(std::span<const int64_t> steps) {
  for (const int64_t number : steps) members_[number].canceller.request_stop();
  AwaitEnds(std::ssize(steps));
}

void Crowd::AwaitEnds(int64_t count) {
  std::unique_lock lock(mutex_);
  ends_ -= count;
  all_ended_.wait(lock, [this] { return ends_ >= 0; });
}

int64_t Crowd::CountEnded(absl::StatusCode code) const {
  return std::ranges::count(members_, code, &Member::code);
}

int64_t Crowd::CountDistinctElements() const {
  std::vector<int64_t> elements = served_elements_;
  for (const Member& member : members_) {
    if (member.element) elements.push_back(*member.element);
  }
  std::ranges::sort(elements);
  return std::unique(elements.begin(), elements.end()) - elements.begin();
}

std::vector<int64_t> ShuffledSteps(int64_t count) {
  std::vector<int64_t> steps(count);
  std::iota(steps.begin(), steps.end(), 0);
  std::shuffle(steps.begin(), steps.end(), std::minstd_rand(count));
  return steps;
}

}  // namespace millstream::testing
