// An input is a theme and a few nodes, each of which is added to a session and run in turn. The
// registry's schemas say what attributes and inputs a node has, and draws.h gives their values.
//
// Each node has the same number of bytes, and so has each of its choices, so that one changed byte
// changes one thing.
#include <iostream>

#include "millstream/core/formats/literal.h"
#include "millstream/core/formats/model.h"
#include "millstream/ops/standard_ops.h"
#include "millstream/resources/iterator.h"
#include "millstream/tests/fuzz/draws.h"
#include "millstream/tests/fuzz/sandbox.h"
#include "millstream/tests/fuzz/target.h"

namespace millstream::fuzz {
namespace {

constexpr size_t kNodeBytes = 20 * Choices::kBytes;  // The op, its attributes, then its inputs.
constexpr size_t kMostNodes = 8;
constexpr size_t kMostPorts = 16;

const std::vector<const OpSchema*>& Schemas() {
  static const auto schemas = [] {
    std::vector<const OpSchema*> all;
    for (const auto& [name, op] : StandardOps().all()) all.push_back(&op.schema);
    return all;
  }();
  return schemas;
}

const OpSchema& OpOf(std::string_view node) {
  Choices choices(node);
  const size_t low = choices.Byte();
  return *Schemas()[(low + (choices.Byte() << 8)) % Schemas().size()];
}

std::string UsualNode(size_t op) {
  std::string node = {static_cast<char>(op), static_cast<char>(op >> 8)};
  node.resize(kNodeBytes);
  return node;
}

std::string UsualNode(std::string_view op) {
  return UsualNode(std::ranges::find(Schemas(), op, &OpSchema::name) - Schemas().begin());
}

std::set<std::string> AttributesOf(const OpSchema& op) {
  std::set<std::string> names;
  for (const OpSchema::Attribute& attribute : op.attributes) names.insert(attribute.name);
  for (const auto* arguments : {&op.inputs, &op.outputs}) {
    for (const OpSchema::Argument& argument : *arguments) {
      if (argument.fixed_type == DType::kInvalid) names.insert(argument.type_attr);
      if (!argument.count_attr.empty()) names.insert(argument.count_attr);
    }
  }
  return names;
}

// A small tensor's elements lie within it, where a sanitizer cannot see a read past them.
Tensor InExactBlock(const Tensor& tensor) {
  if (!IsPlain(tensor.dtype()) || tensor.size() == 0) return tensor;
  std::vector<std::byte> block(tensor.data(), tensor.data() + tensor.bytes());
  void* const data = block.data();
  return Tensor::Borrow(tensor.dtype(), tensor.shape(), data, [block = std::move(block)] {});
}

class Program {
 public:
  explicit Program(Theme theme) : theme_(std::move(theme)) {
    Graph graph;
    for (FunctionDef& function : SampleFunctions(theme_)) graph.AddFunction(std::move(function));
    session_ = Session::Create(std::move(graph), SandboxOptions()).value();
  }

  // Whether the node ran.
  bool Add(std::string_view bytes) {
    const OpSchema& op = OpOf(bytes);
    const auto next = [&] {
      bytes.remove_prefix(std::min(bytes.size(), Choices::kBytes));
      return Choices(bytes.substr(0, Choices::kBytes));
    };
    Node node{NewName(), op.name};
    for (const std::string& name : AttributesOf(op)) {
      if (auto value = DrawAttribute(op, name, theme_, next()))
        node.attrs.Set(name, *std::move(value));
    }
    size_t resources = 0;  // Usually each is a different one.
    for (const OpSchema::Port& port : PortsOf(op.inputs, node)) {
      node.inputs.push_back(
          AddInput(op, port, port.dtype == DType::kResource ? resources++ : 0, next()));
    }
    StepSpec step{.targets = {node.name}};
    for (size_t i = 0; i < PortsOf(op.outputs, node).size(); ++i) {
      step.fetches.push_back(Text(node.name, ":", i));
    }
    if (op.name.ends_with("Switch") && !step.fetches.empty())
      step.fetches.erase(step.fetches.begin());
    if (DeclaresVariable(node) && op.name != "VarHandleOp") {  // It has no value to fetch yet.
      values_.push_back({node.name, Tensor::Zeros(theme_.dtype, {})});
      step.fetches.clear();
    }
    Extend(std::move(node));
    if (!Run(step)) return false;
    if (op.name == "MutexLock") values_.back().tensor = Tensor::Scalar(Variant{});  // Unlocks.
    OpsNeverRun().erase(op.name);
    return true;
  }

 private:
  struct Value {
    std::string name;
    Tensor tensor;
  };

  std::string NewName() { return Text("n", names_++); }

  static std::vector<OpSchema::Port> PortsOf(const std::vector<OpSchema::Argument>& arguments,
                                             const Node& node) {
    for (const OpSchema::Argument& argument : arguments) {
      if (node.attrs.Get<int64_t>(argument.count_attr).value_or(0) > int64_t{kMostPorts}) return {};
    }
    return OpSchema::Expand(arguments, node.attrs).value_or(std::vector<OpSchema::Port>());
  }

  void Extend(Node node) {
    if (verbose) {
      std::cerr << Text(node.name, " = ", node.op, node.inputs);
      for (const auto& [name, value] : node.attrs) std::cerr << Text(" ", name, "=", value);
      std::cerr << '\n';
    }
    Graph graph;
    Require(graph.Add(std::move(node)).ok() && session_->Extend(std::move(graph)).ok(),
            "the node is added");
  }

  // The latest output of that type but `skipped`, or null.
  const Value* Earlier(DType dtype, size_t skipped) const {
    for (const Value& value : std::views::reverse(values_)) {
      if (value.tensor.dtype() == dtype && skipped-- == 0) return &value;
    }
    return nullptr;
  }

  // An input is a constant, a feed, or an earlier node's output.
  std::string AddInput(const OpSchema& op, const OpSchema::Port& port, size_t skipped,
                       Choices choices) {
    const std::string& role = op.inputs[port.argument].name;
    const bool names_state = port.dtype == DType::kResource || port.dtype == DType::kVariant ||
                             role.ends_with("handle") || role == "ref" || role == "var" ||
                             role == "flow_in";
    const uint8_t source = choices.Byte();
    const Value* earlier = names_state || source % 4 == 3
                               ? Earlier(port.dtype, (skipped + (source / 4)) % 4)
                               : nullptr;
    if (earlier != nullptr && source % 2 == source / 2 % 2) return earlier->name;

    const std::string name = NewName();
    Tensor value = earlier != nullptr ? earlier->tensor : DrawInput(op, port, theme_, choices);
    if (verbose) std::cerr << Text(name, " is ", value, " ", FormatLiteral(value, 20), "\n");
    if (source % 4 == 1 && !names_state) {
      Extend({name, "Const", {}, {{"value", std::move(value)}}});
    } else {
      Extend({name, "Placeholder", {}, {{"dtype", port.dtype}}});
      feeds_.emplace_back(name, InExactBlock(value));
    }
    return name;
  }

  bool Run(const StepSpec& step) {
    const auto results = session_->Run(feeds_, step.fetches, step.targets, Briefly());
    if (!Accepted(results.status())) return false;
    for (size_t i = 0; i < results->size(); ++i) {
      const Tensor& result = (*results)[i];
      Require(result.has_value(), "each output is set");
      const std::string printed = FormatLiteral(result, 20);  // Which reads the elements.
      if (verbose) std::cerr << Text(step.fetches[i], " is ", result, " ", printed, "\n");
      if (const absl::StatusOr<Dataset> dataset = Dataset::FromTensor(result); dataset.ok())
        Iterate(*dataset);
      values_.push_back({step.fetches[i], result});
    }
    return true;
  }

  static void Iterate(const Dataset& dataset) {
    const auto iterator = std::make_shared<Iterator>(dataset.spec());
    absl::Status status = iterator->Init(dataset);
    const Wait wait{.deadline = Briefly().deadline};
    for (int i = 0; i < 6 && Accepted(status); ++i) status = iterator->GetNext(wait).status();
  }

  const Theme theme_;
  std::unique_ptr<Session> session_;
  std::vector<std::pair<std::string, Tensor>> feeds_;
  std::vector<Value> values_;
  int names_ = 0;
};

// Whether the last node ran.
bool Run(std::string_view input) {
  Program program(Theme::Draw(Choices(input.substr(0, Choices::kBytes))));
  input = input.substr(std::min(input.size(), Choices::kBytes), kMostNodes * kNodeBytes);
  bool ran = false;
  for (size_t at = 0; at < input.size(); at += kNodeBytes)
    ran = program.Add(input.substr(at, kNodeBytes));
  return ran;
}

// The nodes that make and fill what an op works on, by a part of its name. The first match counts.
constexpr auto kPreludes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"MultiDeviceIteratorFrom", "MultiDeviceIterator MultiDeviceIteratorToStringHandle"},
    {"DeleteMultiDevice", "AnonymousMultiDeviceIterator"},
    {"MultiDevice", "TensorDataset MultiDeviceIterator MultiDeviceIteratorInit"},
    {"IteratorFrom", "IteratorV2 IteratorToStringHandle"},
    {"Iterator", "TensorDataset IteratorV2 MakeIterator"},
    {"Dataset", "DummySeedGenerator TensorDataset RepeatDataset"},
    {"Optional", "OptionalFromValue"},
    {"Queue", "FIFOQueueV2 QueueEnqueueV2 QueueEnqueueV2"},
    {"Barrier", "Barrier BarrierInsertMany"},
    {"OrderedMap", "OrderedMapStage"},
    {"Map", "MapStage"},
    {"tage", "Stage"},
    {"ConsumeMutexLock", "MutexV2 MutexLock"},
    {"Mutex", "MutexV2"},
    {"TensorArrayS", "TensorArrayV3"},
    {"TensorArrayW", "TensorArrayV3"},
    {"TensorArray", "TensorArrayV3 TensorArrayScatterV3"},
    {"TensorList", "TensorListFromTensor"},
    {"Adam",
     "VarHandleOp AssignVariableOp VarHandleOp AssignVariableOp VarHandleOp AssignVariableOp"},
    {"VariableOp", "VarHandleOp AssignVariableOp"},
    {"Resource", "VarHandleOp AssignVariableOp"},
    {"VarIs", "VarHandleOp"},
    {"CopyOnRead", "VarHandleOp AssignVariableOp"},
    {"Assign", "VariableV2 Assign"},
    {"Apply", "VariableV2 Assign"},
    {"IsVariable", "VariableV2"},
});

std::string PreludeFor(const std::string& op) {
  std::string nodes;
  for (const auto& [part, ops] : kPreludes) {
    if (op.find(part) == op.npos) continue;
    for (const auto name : std::views::split(ops, ' ')) {
      nodes += UsualNode(std::string_view(name.begin(), name.end()));
    }
    break;
  }
  return nodes;
}

// One for each op: its usual node, under the first theme with which that runs.
std::vector<std::string> Seeds() {
  constexpr int kDTypesTried = 6;
  constexpr int kRanksTried = 5;
  std::vector<std::string> seeds;
  for (const OpSchema* op : Schemas()) {
    std::string& seed = seeds.emplace_back(std::string(Choices::kBytes, '\0') +
                                           PreludeFor(op->name) + UsualNode(op->name));
    for (int tried = 1; tried <= kDTypesTried * kRanksTried && !Run(seed); ++tried) {
      seed[0] = static_cast<char>(tried / kRanksTried % kDTypesTried);
      seed[1] = static_cast<char>(tried % kRanksTried);
    }
  }
  return seeds;
}

// Mostly changes the choices that the last node really uses.
void Mutate(std::string& input, Random& random) {
  const size_t nodes = std::clamp<size_t>(input.size() / kNodeBytes, 1, kMostNodes);
  input.resize(Choices::kBytes + (nodes * kNodeBytes));
  const size_t start =
      Choices::kBytes + (kNodeBytes * (random() % 3 == 0 ? random() % nodes : nodes - 1));
  const OpSchema& op = OpOf(std::string_view(input).substr(start));
  const size_t change = random() % 32;
  if (change == 0) {
    input += UsualNode(random() % Schemas().size());
  } else if (change == 1) {  // Ops of one family are neighbours.
    const size_t position = std::ranges::find(Schemas(), &op) - Schemas().begin();
    input += UsualNode(position + Schemas().size() - 5 + (random() % 11));
  } else if (change < 5) {
    input[random() % 6] = static_cast<char>(random());
  } else if (change < 8) {
    for (char& extent : std::span(input).subspan(2, 4)) extent = static_cast<char>(random());
  } else {
    const size_t attributes = AttributesOf(op).size();
    const size_t slot = 1 + (random() % (attributes + op.inputs.size() + 1));
    const size_t first =
        start + (std::min(slot, (kNodeBytes / Choices::kBytes) - 1) * Choices::kBytes);
    // An input's bytes choose its source, its elements, and two changes of its shape. Those of one
    // choice mean little apart.
    constexpr auto kChoices = std::to_array<std::pair<size_t, size_t>>(
        {{0, 1}, {1, 5}, {1, 5}, {1, 5}, {6, 3}, {6, 3}, {9, 3}});
    const auto [offset, count] = slot <= attributes
                                     ? std::pair<size_t, size_t>(0, 4 + (random() % 4))
                                     : kChoices[random() % kChoices.size()];
    for (char& byte : std::span(input).subspan(first + offset, count))
      byte = static_cast<char>(random());
  }
}

}  // namespace

std::set<std::string>& OpsNeverRun() {
  static auto& names = *[] {  // Never destroyed, so that it can be printed at exit.
    const auto all = std::views::keys(StandardOps().all());
    return new std::set<std::string>(all.begin(), all.end());
  }();
  return names;
}

const Target kOps{"ops", Seeds, Run, Mutate};

}  // namespace millstream::fuzz
