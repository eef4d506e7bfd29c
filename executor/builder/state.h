// What the builder's handles share: the nodes so far, and the open functions and scopes.
#pragma once

#include <deque>

#include "millstream/core/hash_map.h"
#include "millstream/executor/builder/graph_builder.h"

namespace millstream::builder {

struct Frame;
class KernelCheck;

inline constexpr std::string_view kInitNode = "init";

struct Record {
  Node node;
  std::vector<TensorFacts> outputs;
  const Frame* frame = nullptr;
  bool needs_feed = false;

  // For the node that stands for a variable: its handle, from which each use reads again.
  const Record* variable = nullptr;
};

// A Value without its share in the State, which must not own itself.
using Port = std::pair<const Record*, int>;

std::string NameOf(Port port);

// What one Scope sets.
struct Setting {
  std::optional<std::string> device = {};
  std::optional<std::string> prefix = {};
  std::vector<const Record*> after = {};
  bool orders = false;    // Ops that have state run in program order.
  bool detaches = false;  // Outer scopes add no control edges.
  int64_t id = 0;
};

// The graph's top level, or one function.
struct Frame {
  Frame* parent = nullptr;
  std::deque<Record> records;
  std::deque<Record> parameters;
  HashMap<std::string, int> names;  // Each with the last suffix tried after it.
  std::vector<Setting> settings;
  const Record* last_effect = nullptr;  // While a setting orders.

  std::vector<Port>* captures = nullptr;  // Ports of the parent. Sibling functions share them.
  HashMap<Port, Port> imported;           // From the parent's ports to this frame's.
};

struct Request {
  std::string_view op;
  Operands inputs = {};
  Attrs attrs = {};
  std::string_view name = {};
  std::optional<std::string> device = {};  // Overrides the scopes.
  Location at = {};
};

// The function of one Body, before the captures that its siblings add are known.
struct Draft {
  const Frame* frame;
  TensorSpecs parameters;
  std::vector<Port> results;
};

struct Section {
  Values results;
  Value last_effect;
};

class State : public std::enable_shared_from_this<State> {
 public:
  explicit State(std::shared_ptr<const OpRegistry> ops);
  ~State();

  // The builder behind a handle. For a Value or operands, null if there is none.
  static State& Of(const GraphBuilder& graph) { return *graph.state_; }
  static State* Of(const Value& value) { return value.state_.get(); }
  static State* Of(std::span<const Operand> operands);
  static const Record* RecordOf(const Value& value) { return value.record_; }
  static Value Orphan(absl::Status error);  // A failed Value of no graph.
  GraphBuilder handle() { return GraphBuilder(shared_from_this()); }

  // state.cc
  Value Add(const Request& request);
  Value ValueAt(Port port);
  Value Fail(const absl::Status& failure, Location at);
  Scope Open(Setting setting);
  void Close(int64_t scope);
  absl::StatusOr<std::vector<const Record*>> NodesOf(const Values& values) const;
  static void Refine(const Value& value, const PartialShape& shape);
  static void MarkVariable(const Value& read, const Value& handle);
  void AddInitializer(const Value& target);
  std::string FullName(std::string_view name) const;

  // operands.cc
  // `operand` as a Value of the current function. A literal gets `dtype`, unless that is kInvalid.
  absl::StatusOr<Port> Resolve(const Operand& operand, DType dtype);
  Value Constant(const Operand& operand, DType dtype, std::string_view name);
  static PartialShape ShapeOf(const Operand& operand);
  static DType FixedType(const Operand& operand);  // kInvalid if it is made of literals.

  // functions.cc
  // `wanted` has the dtypes for literal results, as far as it goes.
  absl::StatusOr<Draft> Trace(const Body& body, std::span<const TensorFacts> parameters,
                              std::span<const DType> wanted, std::vector<Port>& captures);
  FunctionRef Define(std::string_view role, const Draft& draft, std::span<const Port> captures,
                     bool returns_captures = false);
  // Builds `body` in place, after `first`.
  absl::StatusOr<Section> InOrder(const Value& first, const Body& body);

  const Frame& frame() const { return *frame_; }

  std::shared_ptr<const OpRegistry> custom_ops;
  std::deque<Frame> frames;  // The first is the top level.
  std::vector<FunctionDef> functions;
  std::vector<const Record*> initializers;
  absl::Status error;       // The first, with its location.
  absl::Status bare_error;  // The same without.

  // How much of the above the latest session has.
  struct Progress {
    size_t nodes = 0;
    size_t functions = 0;
    size_t initializers = 0;
  } sent;

 private:
  // Adds a node whose inputs are resolved. A literal's node gets no control edges.
  absl::StatusOr<Port> Place(const Request& request, std::span<const Port> inputs,
                             bool is_literal = false);
  absl::StatusOr<Port> TryAdd(const Request& request);
  absl::StatusOr<std::string> ChooseName(const Request& request);
  void AddControlEdges(Record& record, Effect effect);

  absl::StatusOr<std::vector<Port>> ResolveInputs(const OpSchema& schema, const Request& request);
  absl::StatusOr<Port> Use(const Value& value);
  absl::StatusOr<Port> Import(Port port, Frame& frame);
  static DType PreferredType(const Operand& operand);
  static bool IsTarget(const Operand& operand);  // A node without outputs.
  static bool HasValues(const Operand& operand);
  static absl::StatusOr<Tensor> Evaluate(const Operand& operand, DType dtype);

  const OpRegistry& ops() const;

  Frame* frame_;  // The innermost that is open.
  int64_t scopes_ = 0;
  std::unique_ptr<KernelCheck> kernels_;
};

}  // namespace millstream::builder
