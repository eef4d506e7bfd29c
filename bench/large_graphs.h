// Graphs that grow with one number, for bench/scale.cc and for the tests. Each computes the float32
// scalar "y" from the fed scalar "x", which is 1.
#pragma once

#include <array>
#include <stdexcept>

#include <pthread.h>

#include "millstream/executor/session.h"

namespace millstream::large_graphs {

class Builder {
 public:
  Builder() { Add("x", "Placeholder", {}, {{"dtype", DType::kFloat}}); }

  std::string Add(std::string name, std::string op, std::vector<std::string> inputs = {},
                  Attrs attrs = {}) {
    const absl::Status added =
        graph.Add({name, std::move(op), std::move(inputs), std::move(attrs)});
    if (!added.ok()) throw std::logic_error(added.ToString());
    return name;
  }
  std::string Op(std::string op, std::vector<std::string> inputs = {}, Attrs attrs = {}) {
    return Add(Text("n", graph.nodes().size()), std::move(op), std::move(inputs), std::move(attrs));
  }
  std::string Const(Tensor value) { return Op("Const", {}, {{"value", std::move(value)}}); }
  std::string Float(int value) { return Const(Tensor::Scalar<float>(value)); }
  std::string Count(const std::string& tensor) {
    return Op("Cast", {Op("Size", {tensor})}, {{"DstT", DType::kFloat}});
  }

  // Counts to `turns` from "x", and applies the op `step` to `state` on each turn.
  std::string Loop(int turns, const std::string& state, DType dtype, Node step,
                   const char* output) {
    const std::vector<FunctionDef::Value> variables = {{"i", DType::kFloat}, {"state", dtype}};
    const auto constant = [](int n) {
      return Node{"c", "Const", {}, {{"value", Tensor::Scalar<float>(n)}}};
    };
    graph.AddFunction({"more",
                       variables,
                       {{"r", DType::kBool, "less:z:0"}},
                       {constant(turns), {"less", "LessEqual", {"i", "c:output:0"}}}});
    graph.AddFunction(
        {"turn",
         variables,
         {{"i2", DType::kFloat, "next:z:0"}, {"state2", dtype, Text(step.name, ":", output, ":0")}},
         {constant(1), {"next", "AddV2", {"i", "c:output:0"}}, step}});
    return Op("While", {"x", state},
              {{"cond", FunctionRef{"more"}}, {"body", FunctionRef{"turn"}}});
  }

  Graph graph;
};

// Each of these adds nodes whose result is `n`, and returns its name.

inline std::string Chain(Builder& b, int n) {
  std::string last = "x";
  for (int i = 1; i < n; ++i) last = b.Op("AddV2", {last, "x"});
  return last;
}

// Nothing here can be fused, folded or bypassed.
inline std::string IntegerChain(Builder& b, int n) {
  const std::string one = b.Op("Cast", {"x"}, {{"DstT", DType::kInt32}});
  std::string last = one;
  for (int i = 1; i < n; ++i) last = b.Op("AddV2", {last, one});
  return b.Op("Cast", {last}, {{"DstT", DType::kFloat}});
}

// A handle passes through a chain of identities, and is read after each.
inline std::string HandleChain(Builder& b, int n) {
  std::string handle = b.Op("VarHandleOp");
  handle = b.Op("Identity", {handle, "^" + b.Op("AssignVariableOp", {handle, "x"})});
  std::vector<std::string> reads;
  for (int i = 0; i < n; ++i) {
    handle = b.Op("Identity", {handle});
    reads.push_back(b.Op("ReadVariableOp", {handle}, {{"dtype", DType::kFloat}}));
  }
  return b.Op("AddN", reads);
}

// "x" fans out to `n` nodes, and they fan in to one.
inline std::string DataFan(Builder& b, int n) {
  std::vector<std::string> branches(n);
  for (std::string& branch : branches) branch = b.Op("Square", {"x"});
  return b.Op("AddN", branches);
}

inline std::string ControlFan(Builder& b, int n) {
  const std::string sum = b.Op("VarHandleOp");
  const std::string start = "^" + b.Op("AssignVariableOp", {sum, b.Float(0)});
  std::vector<std::string> inputs = {sum};
  for (int i = 0; i < n; ++i)
    inputs.push_back("^" + b.Op("AssignAddVariableOp", {sum, "x", start}));
  return b.Op("ReadVariableOp", inputs, {{"dtype", DType::kFloat}});
}

// One node has `n` outputs.
inline std::string OutputFan(Builder& b, int n) {
  const std::string rows =
      b.Op("Unpack", {b.Op("Fill", {b.Const(Tensor::Vector({n})), "x"})}, {{"num", n}});
  std::vector<std::string> outputs(n);
  for (int i = 0; i < n; ++i) outputs[i] = Text(rows, ":", i);
  return b.Count(b.Op("Pack", outputs));
}

// `n` takes wait at once, each for its own put.
inline std::string WaitingFan(Builder& b, int n) {
  const Attrs types = {{"component_types", std::vector{DType::kFloat}}};
  const std::string queue = b.Op("FIFOQueueV2", {}, types);
  std::vector<std::string> inputs(2 * n);
  for (int i = 0; i < n; ++i) inputs[i] = b.Op("QueueDequeueV2", {queue}, types);
  for (int i = 0; i < n; ++i) inputs[n + i] = "^" + b.Op("QueueEnqueueV2", {queue, "x"});
  return b.Op("AddN", inputs);
}

// `n` critical sections of one mutex, in any order.
inline std::string LockFan(Builder& b, int n) {
  const std::string mutex = b.Op("MutexV2");
  std::vector<std::string> values;
  for (int i = 0; i < n; ++i) {
    const std::string lock = b.Op("MutexLock", {mutex});
    const std::string inside = b.Op("Square", {"x", "^" + lock});
    values.push_back(
        b.Op("Identity", {inside, "^" + b.Op("ConsumeMutexLock", {lock, "^" + inside})}));
  }
  return b.Op("AddN", values);
}

inline std::string BranchChain(Builder& b, int n) {
  std::string last = "x";
  for (int i = 1; i < n; ++i) {
    const std::string fork = b.Op("Switch", {last, b.Op("GreaterEqual", {last, "x"})});
    last = b.Op("Merge", {fork, b.Op("AddV2", {fork + ":1", "x"})});
  }
  return last;
}

inline std::string CallChain(Builder& b, int n) {
  b.graph.AddFunction({"add",
                       {{"a", DType::kFloat}, {"b", DType::kFloat}},
                       {{"r", DType::kFloat, "sum:z:0"}},
                       {{"sum", "AddV2", {"a", "b"}}}});
  std::string last = "x";
  for (int i = 1; i < n; ++i)
    last = b.Op("PartitionedCall", {last, "x"}, {{"f", FunctionRef{"add"}}});
  return last;
}

// A loop with `n` variables, each of which takes the next one's value.
inline std::string WideLoop(Builder& b, int n) {
  FunctionDef more{"more", {{"go", DType::kBool}}, {{"r", DType::kBool, "go"}}};
  FunctionDef turn{"turn", {}, {{"r", DType::kBool, "not:y:0"}}, {{"not", "LogicalNot", {"go"}}}};
  std::vector<std::string> inputs = {b.Op("Equal", {"x", "x"})};
  for (int i = 0; i < n; ++i) {
    inputs.emplace_back("x");
    more.parameters.push_back({Text("v", i), DType::kFloat});
    turn.results.push_back({Text("r", i), DType::kFloat, Text("v", (i + 1) % n)});
  }
  turn.parameters = more.parameters;
  b.graph.AddFunction(std::move(more));
  b.graph.AddFunction(std::move(turn));
  const std::string loop =
      b.Op("While", inputs, {{"cond", FunctionRef{"more"}}, {"body", FunctionRef{"turn"}}});
  inputs.clear();
  for (int i = 1; i <= n; ++i) inputs.push_back(Text(loop, ":", i));
  return b.Op("AddN", inputs);
}

inline std::string BarrierKeys(Builder& b, int n) {
  const Attrs types = {{"component_types", std::vector(2, DType::kFloat)},
                       {"shapes", std::vector(2, PartialShape::Of({}))}};
  const std::string count = b.Const(Tensor::Scalar(n));
  const std::string numbers =
      b.Op("Range", {b.Float(0), b.Float(n), "x"}, {{"Tidx", DType::kFloat}});
  const std::string keys = b.Op("AsString", {b.Op("Cast", {numbers}, {{"DstT", DType::kInt32}})});
  const std::string barrier = b.Op("Barrier", {}, types);
  std::vector<std::string> inputs = {barrier, count};
  for (const int component : {0, 1}) {
    inputs.push_back("^" + b.Op("BarrierInsertMany", {barrier, keys, numbers},
                                {{"component_index", component}}));
  }
  return b.Count(b.Op("BarrierTakeMany", inputs, types));
}

inline std::string LoopTurns(Builder& b, int n) {
  return b.Loop(n, b.Float(0), DType::kFloat, {"step", "AddV2", {"state", "c:output:0"}}, "z") +
         ":1";
}

// An optional that holds an optional, and so on `n` deep.
inline std::string NestedVariants(Builder& b, int n) {
  const std::string loop = b.Loop(n, b.Op("OptionalNone"), DType::kVariant,
                                  {"step", "OptionalFromValue", {"state"}}, "optional");
  return b.Op("Sub", {loop, "x", "^" + b.Op("OptionalHasValue", {loop + ":1"})});
}

struct Family {
  Graph Build(int size) const {
    Builder builder;
    builder.Add("y", "Identity", {add_nodes(builder, size)});
    return std::move(builder.graph);
  }

  const char* name;
  std::string (*add_nodes)(Builder&, int);
  int full_size;
};

inline constexpr auto kFamilies = std::to_array<Family>({
    {"chain", Chain, 1'000'000},
    {"integer_chain", IntegerChain, 1'000'000},
    {"handle_chain", HandleChain, 100'000},
    {"branch_chain", BranchChain, 100'000},
    {"call_chain", CallChain, 100'000},
    {"data_fan", DataFan, 100'000},
    {"control_fan", ControlFan, 100'000},
    {"output_fan", OutputFan, 100'000},
    {"waiting_fan", WaitingFan, 100'000},
    {"lock_fan", LockFan, 100'000},
    {"wide_loop", WideLoop, 100'000},
    {"barrier_keys", BarrierKeys, 1'000'000},
    {"loop_turns", LoopTurns, 1'000'000},
    {"nested_variants", NestedVariants, 1'000'000},
});

// Calls `work` on a thread with a stack of 256 KiB, where any recursion over a large graph crashes.
inline void OnSmallStack(std::function<void()> work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{256} << 10);
  const auto call = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, call, &work);
  pthread_attr_destroy(&attributes);
  if (error != 0) throw std::runtime_error("cannot start a thread");
  pthread_join(thread, nullptr);
}

}  // namespace millstream::large_graphs
