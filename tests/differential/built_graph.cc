// Saves a graph that uses each of the builder's helpers, runs its steps in order, and prints each
// step's name and result as a line of JSON. test_embedding.py has TensorFlow do the same.
#include <iostream>

#include "millstream/core/formats/literal.h"
#include "millstream/executor/builder/builder.h"

namespace millstream {
namespace {

using enum DType;

class Script {
 public:
  absl::Status Run(const std::string& folder) {
    Arithmetic();
    Control();
    Areas();
    Queues();
    Datasets();
    Heartbeat(g_, {.timeout_ms = 0});
    MILLSTREAM_RETURN_IF_ERROR(g_.Save(folder + "/graph.pb"));
    MILLSTREAM_RETURN_IF_ERROR(g_.Save(folder + "/graph.pbtxt"));
    MILLSTREAM_ASSIGN_OR_RETURN(const auto session, g_.CreateSession({.cpu_devices = 2}));
    for (const Values& step : steps_) {
      const bool fetches = step[0].dtype() != kInvalid;
      const std::vector<std::string> names = step;
      MILLSTREAM_ASSIGN_OR_RETURN(const auto results,
                                  fetches ? session->Run({}, names) : session->Run({}, {}, names));
      std::vector<std::string> quoted(names.size());
      std::vector<std::string> literals(results.size());
      std::ranges::transform(names, quoted.begin(), Quoted);
      for (size_t i = 0; i < results.size(); ++i) literals[i] = FormatLiteral(results[i]);
      std::cout << Text("[", quoted, ", ", literals, "]\n");
    }
    return absl::OkStatus();
  }

 private:
  void Step(const Values& values) { steps_.push_back(values); }
  void Steps(const Values& values) {
    for (const Value& value : values) Step({value});
  }

  void Arithmetic() {
    const Scope scope = g_.InScope("math");
    const Value x = g_.Constant({{1.5, 2}, {3, 0.25}});
    const Value n = g_.Constant({-7, 7});
    Step({1 - x * x / 2 + -x, n / 2, n % 2, (n < 0 && n <= 7) || !(n > 0), n >= 7, n == 7, n != 7});
    Step({Abs(n), Ceil(x), Cos(x), Exp(x), Floor(x), Log(x), Relu(x), Sigmoid(x), Sin(x),
          Softmax(x), Sqrt(x), Square(x), Tanh(x), Maximum(x, 2), Minimum(x, 2), Pow(x, 2)});
    Step({Select(n > 0, n, 0), Cast(x, kInt64), MatMul(x, x, true), MatMul(Stack({x, x}), x),
          Sum(x), Mean(x, {0}), Max(x, {1}, true), Min(x), ArgMax(x), ShapeOf(x), Reshape(x, {-1}),
          Transpose(x), x[1], Concat({n, n}), Concat(n), Identity({n[0], 1}).Named("last")});
  }

  void Control() {
    const VariableRef count(g_, "count", 1);
    Steps({count.AssignAdd(5), count.AssignSub(2), count.Read()});
    const MutexRef mutex(g_, "mutex");
    const auto locked_double = [&] {
      return mutex.CriticalSection([&] {
        count.Assign(count * 2);
        return count.Read();
      });
    };
    Step(locked_double());
    Step(g_.If(count > 100, [] { return -1; }, locked_double));
    Step(g_.If(count > 0, [&] { count.Assign(3); }, [] {}));
    Step(g_.While(
        {0, {1.0}}, [&](Value i, Value /*all*/) { return i < count; },
        [](Value i, Value all) -> Operands { return {i + 1, Concat({all, all * Sum(all) + 1})}; }));
  }

  void Areas() {
    Scope device = g_.OnDevice("cpu:1");
    const StagingAreaRef area(g_, "area", {kInt64, {kString, {}}}, {.capacity = 2});
    device.Close();
    Steps({area.Put({1, "a"}), area.Put({2, "b"}), area.Peek(1)[1], area.Get()[0], area.Size(),
           area.Clear(), area.Size()});
    for (const bool ordered : {false, true}) {
      const MapStagingAreaRef map(g_, Text("map", ordered), {kFloat, kInt32}, {.ordered = ordered});
      Steps({map.Put(7, {1, 2}), map.Put(3, 5, {1}), map.IncompleteSize(), map.Put(3, 4, {0}),
             map.Size(), map.Peek(3, {1})[0], map.Get(7)[1]});
      Step(map.GetAny());
      Step({map.Clear()});
    }
    const BarrierRef barrier(g_, "barrier", {{kFloat, {}}, {kInt32, {2}}});
    Steps({barrier.InsertMany(0, {"a", "b"}, {1, 2}), barrier.InsertMany(1, {"b"}, {{3, 4}}),
           barrier.ReadySize(), barrier.IncompleteSize()});
    Step(g_.If(barrier.ReadySize() > 0, [&] { return barrier.ReadySize(); }, [] { return 0; }));
    const BarrierRef::Batch batch = barrier.TakeMany(1);
    Step({batch.keys, batch.values[0], batch.values[1]});
    Step({barrier.Close(true)});
  }

  void Queues() {
    using Kind = QueueSettings::Kind;
    const QueueRef fifo(g_, "fifo", {{kInt32, {}}}, {.capacity = 8});
    Steps({fifo.Enqueue(1), fifo.EnqueueMany({{2, 3, 4}}), fifo.Size(), fifo.Dequeue()[0],
           fifo.DequeueMany(2)[0], fifo.Close(), fifo.IsClosed(), fifo.DequeueUpTo(5)[0]});
    const QueueRef padding(g_, "padding", {{kInt32, {-1}}}, {.kind = Kind::kPadding});
    Steps({padding.Enqueue({{1, 2}}), padding.Enqueue(std::vector{3}), padding.DequeueMany(2)[0]});
    const QueueRef priority(g_, "priority", {{kString, {}}}, {.kind = Kind::kPriority});
    Steps({priority.Enqueue({2, "late"}), priority.Enqueue({1, "soon"}), priority.Dequeue()[1]});
    const QueueRef shuffle(g_, "shuffle", {{kInt32, {}}}, {.kind = Kind::kShuffle, .seed = 1});
    Steps({shuffle.EnqueueMany({{1, 2, 4}}), Sum(shuffle.DequeueMany(3)[0])});
  }

  void Datasets() {
    const Value ten = g_.Constant(10, kInt64);
    const DatasetRef numbers =
        DatasetRef::Range(g_, 1, 30, 2)
            .Map([&](Value i) { return i + ten; })
            .Map([](Value i) { return i * i; }, /*parallel_calls=*/2)
            .Filter([](Value i) { return i % 3 != 0; })
            .FlatMap([&](Value i) { return DatasetRef::Single(g_, i).Repeat(2); })
            .Skip(1)
            .Shard(3, 1)
            .Batch(2)
            .Unbatch()
            .Take(3)
            .Concatenate(DatasetRef::Range(g_, 2))
            .Cache()
            .Prefetch(1);
    const DatasetRef names = DatasetRef::Rows(g_, {{"a", "b", "c", "d"}});
    const IteratorRef pairs("pairs", numbers.Zip(names).Batch(4));
    Step(pairs.Next());
    Steps({pairs.initializer(), pairs.Next()[0]});
    const DatasetRef shuffled = DatasetRef::Range(g_, 5).Shuffle(5, 1).Batch(5);
    Step({Sum(IteratorRef("shuffled", shuffled).Next()[0])});
    const DatasetRef files = DatasetRef::TextLines(g_, "").Concatenate(DatasetRef::Records(g_, ""));
    const MultiDeviceIteratorRef shards("shards", names.Concatenate(files.Take(0)),
                                        {"/device:CPU:0", "/device:CPU:1"}, 2);
    Steps({shards.Next(0)[0], shards.Next(1)[0], shards.Next(0)[0]});
  }

  GraphBuilder g_;
  std::vector<Values> steps_;
};

}  // namespace
}  // namespace millstream

int main(int argc, char** argv) {
  const absl::Status status = millstream::Script().Run(argc > 1 ? argv[1] : ".");
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
