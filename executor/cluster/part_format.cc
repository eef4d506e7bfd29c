// Names, attributes and functions go as a GraphDef. What planning has added goes beside it.
#include "millstream/executor/cluster/part_format.h"

#include "millstream/core/formats/graph_export.h"

namespace millstream::cluster {
namespace {

using executor::Edge;
using executor::PlanNode;
using executor::Program;

struct EdgeRecord {
  static auto Fields(auto& self) { return std::tie(self.node, self.port); }

  size_t node;
  int port;
};

struct PortRecord {
  static auto Fields(auto& self) { return std::tie(self.dtype, self.on_host, self.argument); }

  DType dtype;
  bool on_host;
  int argument;
};

struct NodeRecord {
  static auto Fields(auto& self) {
    return std::tie(self.name, self.registered, self.effect, self.inputs, self.after,
                    self.input_ports, self.output_ports, self.constants, self.has_body);
  }

  std::string name;
  bool registered;
  Effect effect;
  std::vector<EdgeRecord> inputs = {};
  std::vector<EdgeRecord> after = {};
  std::vector<PortRecord> input_ports = {};
  std::vector<PortRecord> output_ports = {};
  size_t constants;
  bool has_body;
};

class PartWriter {
 public:
  explicit PartWriter(const Graph& source) : source_(source) {}

  absl::StatusOr<Message> Write(const PartTerms& terms, const Program& part) && {
    MILLSTREAM_RETURN_IF_ERROR(WriteProgram(part));
    for (size_t i = 0; i < graph_.functions().size(); ++i) {  // NOLINT(modernize-loop-convert)
      for (const Node& node : graph_.functions()[i].nodes) AddFunctionsOf(node);  // It grows.
    }
    MILLSTREAM_ASSIGN_OR_RETURN(const std::string graph_def,
                                formats::ExportGraph(graph_, GraphFormat::kBinary));
    return Message{.fields = Pack(terms, graph_def) + records_, .tensors = std::move(constants_)};
  }

 private:
  absl::Status WriteProgram(const Program& program) {
    PackInto(records_, program.nodes.size());
    for (const auto& node : program.nodes) MILLSTREAM_RETURN_IF_ERROR(WriteNode(*node));
    for (const auto* list : {&program.feeds, &program.results, &program.targets}) {
      PackInto(records_, list->size());
      for (const PlanNode* node : *list) PackInto(records_, node->index);
    }
    PackInto(records_, program.loop_variables);
    return absl::OkStatus();
  }

  absl::Status WriteNode(const PlanNode& node) {
    NodeRecord record{.name = node.name,
                      .registered = node.def != nullptr,
                      .effect = node.effect,
                      .constants = node.constants.size(),
                      .has_body = node.body != nullptr};
    for (const Edge& edge : node.inputs) record.inputs.push_back({edge.node->index, edge.port});
    for (const Edge& edge : node.after) record.after.push_back({edge.node->index, edge.port});
    for (const auto& [dtype, on_host, argument] : node.input_ports) {
      record.input_ports.push_back({dtype, on_host, argument});
    }
    for (const auto& [dtype, on_host, argument] : node.output_ports) {
      record.output_ports.push_back({dtype, on_host, argument});
    }
    PackInto(records_, record);
    constants_.insert(constants_.end(), node.constants.begin(), node.constants.end());

    Node described{.name = Text(graph_.nodes().size()),
                   .op = node.def != nullptr ? node.def->schema.name : node.op,
                   .attrs = node.constants.empty() ? node.attrs : Attrs(),
                   .device = node.device_request};
    AddFunctionsOf(described);
    MILLSTREAM_RETURN_IF_ERROR(graph_.Add(std::move(described)));
    return node.body ? WriteProgram(*node.body) : absl::OkStatus();
  }

  void AddFunctionsOf(const Node& node) {
    AddFunction(node.op);
    for (const auto& [name, value] : node.attrs) AddFunctionsOf(value);
  }

  void AddFunctionsOf(const AttrValue& value) {
    if (const auto* list = std::get_if<AttrValue::List>(&value.value())) {
      for (const AttrValue& element : *list) AddFunctionsOf(element);
    } else if (const auto* function = std::get_if<FunctionRef>(&value.value())) {
      AddFunctionsOf(
          Node{.op = function->name, .attrs = function->attrs ? *function->attrs : Attrs()});
    }
  }

  void AddFunction(const std::string& name) {
    const FunctionDef* function = source_.FindFunction(name);
    if (function != nullptr && graph_.FindFunction(name) == nullptr) graph_.AddFunction(*function);
  }

  const Graph& source_;
  Graph graph_;
  std::string records_;
  Tuple constants_;
};

class PartReader {
 public:
  PartReader(Unpacker records, const Graph& graph, const Tuple& constants, const OpRegistry& ops)
      : records_(records),
        next_node_(graph.nodes().begin()),
        next_constant_(constants.begin()),
        ops_(ops) {}

  absl::Status ReadProgram(Program& program) {
    program.ops = &ops_;
    for (auto count = records_.Next<size_t>(); count > 0; --count) {
      MILLSTREAM_RETURN_IF_ERROR(ReadNode(program));
    }
    for (auto* list : {&program.feeds, &program.results, &program.targets}) {
      for (const size_t index : records_.Next<std::vector<size_t>>()) {
        list->push_back(program.nodes.at(index).get());
      }
    }
    records_.Read(program.loop_variables);
    return absl::OkStatus();
  }

 private:
  absl::Status ReadNode(Program& program) {
    const auto record = records_.Next<NodeRecord>();
    const Node& described = *next_node_++;
    PlanNode& node = program.AddTyped(record.name, described.op, {}, {});
    if (record.registered && node.def == nullptr) {
      return Unimplemented(node.Title(), ": the op is unknown here. Give every rank the same ops");
    }
    node.effect = record.effect;
    node.attrs = described.attrs;
    node.device_request = described.device;
    for (const auto [at, port] : record.inputs)
      node.inputs.push_back(program.nodes.at(at)->output(port));
    for (const auto [at, port] : record.after)
      node.after.push_back(program.nodes.at(at)->output(port));
    for (const auto [dtype, on_host, argument] : record.input_ports) {
      node.input_ports.push_back({dtype, on_host, argument});
    }
    for (const auto [dtype, on_host, argument] : record.output_ports) {
      node.output_ports.push_back({dtype, on_host, argument});
    }
    while (node.constants.size() < record.constants) node.constants.push_back(*next_constant_++);
    if (!record.has_body) return absl::OkStatus();
    node.body = std::make_unique<Program>();
    return ReadProgram(*node.body);
  }

  Unpacker records_;
  std::deque<Node>::const_iterator next_node_;
  Tuple::const_iterator next_constant_;
  const OpRegistry& ops_;
};

}  // namespace

absl::StatusOr<Message> WritePart(const PartTerms& terms, const Program& part, const Graph& graph) {
  return PartWriter(graph).Write(terms, part);
}

absl::StatusOr<ReceivedPart> ReadPart(const Message& install, const OpRegistry& ops) {
  MILLSTREAM_RETURN_IF_ERROR(install.error);
  Unpacker fields(install.fields);
  fields.Next<PartTerms>();
  ReceivedPart part;
  MILLSTREAM_ASSIGN_OR_RETURN(part.library, ParseGraph(fields.Next<std::string_view>()));
  MILLSTREAM_RETURN_IF_ERROR(
      PartReader(fields, part.library, install.tensors, ops).ReadProgram(part.program));
  return part;
}

}  // namespace millstream::cluster
