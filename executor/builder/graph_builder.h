// The core of the graph builder. Include builder.h, which adds the helpers.
#pragma once

#include "millstream/executor/builder/value.h"
#include "millstream/executor/session.h"

namespace millstream {

// Applies to the nodes that are added while it is open.
class [[nodiscard]] Scope {
 public:
  Scope(Scope&&) noexcept = default;
  ~Scope() { Close(); }

  void Close();  // Idempotent.

 private:
  friend class builder::State;
  Scope(std::shared_ptr<builder::State> state, int64_t id) : state_(std::move(state)), id_(id) {}

  std::shared_ptr<builder::State> state_;
  int64_t id_;
};

// A function of the graph's library. An op that calls it passes `captures` after its arguments.
struct BuiltFunction {
  FunctionRef function;
  Values captures;
  std::vector<TensorFacts> results;
};

// Builds a Graph. Copies refer to the same graph. Not thread-safe.
//
// Each call checks its op, attributes, dtypes and known shapes. The first error is kept, with the
// caller's file and line, and is what Build(), Save() and CreateSession() return.
//
// A name of your choice must be unused. Other nodes are named after their op.
class GraphBuilder {
 public:
  // Null: StandardOps().
  explicit GraphBuilder(std::shared_ptr<const OpRegistry> ops = nullptr);

  // The builder that made `value`, or a new one if none did.
  static GraphBuilder Of(const Value& value);

  Value Placeholder(std::string_view name, const TensorSpec& spec,
                    Location at = Location::current());
  Value Constant(const Operand& value, DType dtype = DType::kInvalid, std::string_view name = {});

  // A node of any registered op, and its first output. Attributes that the inputs imply or that
  // have defaults may be left out. A dtype may be given by name, and a shape as a list of extents.
  Value Op(std::string_view op, const Operands& inputs = {}, const Attrs& attrs = {},
           std::string_view name = {}, Location at = Location::current());

  // A target that runs all of `nodes`.
  Value Group(const Values& nodes, std::string_view name = {}, Location at = Location::current());

  // auto scope = g.OnDevice("/gpu:0");
  Scope OnDevice(std::string_view device, Location at = Location::current());
  Scope InScope(std::string_view prefix, Location at = Location::current());  // "prefix/name"
  Scope After(const Values& nodes, Location at = Location::current());        // Control edges.

  // Runs one of two bodies, which must give the same dtypes. Where they give nothing, the one
  // result is a target. So it is for the other calls that take a Body.
  Values If(const Operand& condition, const Body& then_body, const Body& else_body,
            Location at = Location::current());

  // Replaces `variables` with what `body` makes of them while `condition` holds of them.
  Values While(const Operands& variables, const Body& condition, const Body& body,
               Location at = Location::current());

  // For an attribute of Op().
  BuiltFunction Function(const TensorSpecs& parameters, const Body& body,
                         Location at = Location::current());

  const absl::Status& status() const;

  // Returns the first error, without its location, and forgets it. For a language binding, which
  // asks after each call and then goes on with the same builder.
  absl::Status TakeError();

  // The graph so far. If it has variables or iterators, its node "init" initialises them.
  absl::StatusOr<Graph> Build() const;

  // Writes a GraphDef, as SaveGraph() does.
  absl::Status Save(const std::string& path) const;

  // A session of the graph so far, with the builder's ops. It initialises the variables and
  // iterators in the order of their making, except those whose initialiser needs a feed.
  absl::StatusOr<std::unique_ptr<Session>> CreateSession(SessionOptions options = {});

  // Gives the latest session of CreateSession() what has been added since, likewise initialised.
  absl::Status UpdateSession(Session& session);

 private:
  friend class builder::State;
  explicit GraphBuilder(std::shared_ptr<builder::State> state) : state_(std::move(state)) {}

  std::shared_ptr<builder::State> state_;
};

}  // namespace millstream
