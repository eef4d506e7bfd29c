// What can be known of a graph's tensors without running it. The graph builder, the GraphDef writer
// and the C API ask; the planner needs only the types.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "millstream/core/graph.h"
#include "millstream/core/op_schema.h"

namespace millstream {

class OpRegistry;
struct OpDef;

// `DType::kFloat` is any float32 tensor, `{DType::kFloat, {}}` a scalar, and
// `{DType::kFloat, {-1, 3}}` a matrix of three columns.
struct TensorSpec {
  // NOLINTNEXTLINE(google-explicit-constructor)
  TensorSpec(DType dtype = DType::kInvalid, PartialShape shape = {})
      : dtype(dtype), shape(std::move(shape)) {}
  TensorSpec(DType dtype, std::initializer_list<int64_t> dims)
      : dtype(dtype), shape{std::vector(dims)} {}

  bool operator==(const TensorSpec&) const = default;

  DType dtype;
  PartialShape shape;
};
using TensorSpecs = std::vector<TensorSpec>;

std::string ToString(const TensorSpec& spec);  // "float32[?,3]"

struct TensorFacts : TensorSpec {
  using Integers = std::vector<std::optional<int64_t>>;

  std::optional<Integers> integers = {};  // The elements of a short integer tensor, where known.
  TensorSpecs contents = {};  // A variable's value, or an element of a dataset or an iterator.
};

// Adds to `attrs` the types and counts that the inputs imply, and whatever else TensorFlow requires
// of this op, and returns the outputs. An input of dtype kInvalid is one of which nothing is known.
// INVALID_ARGUMENT if the inputs' number, types or shapes cannot be right.
absl::StatusOr<std::vector<TensorFacts>> InferNode(const OpDef& op, Attrs& attrs,
                                                   std::span<const TensorFacts> inputs);

struct NodeFacts {
  absl::Status status;  // What InferNode() said. Outputs may still have their types.
  Attrs attrs;          // As completed.
  std::vector<TensorFacts> outputs;
  std::vector<int> output_arguments;  // For each output, its position in the op's schema.
};

// InferNode() for any node of a graph or a function, on demand. It also believes `_output_shapes`
// attributes. The arguments must outlive it. Not thread-safe.
class GraphFacts {
 public:
  GraphFacts(const Graph& graph, const OpRegistry& ops);
  GraphFacts(const Graph& graph, const OpRegistry& ops, const FunctionDef& body);
  ~GraphFacts();

  // Valid until the next Refine().
  const NodeFacts& Of(const Node& node);

  // Null if absent.
  const Node* Find(std::string_view name) const;

  // Adds to what is known of one output, and so of the nodes after it. INVALID_ARGUMENT if there is
  // no such output or the shapes disagree.
  absl::Status Refine(const Node& node, int output, const PartialShape& shape);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace millstream
