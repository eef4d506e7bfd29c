// Resources in a graph that is being built. Each method adds a node, on the device on which the
// resource was made. A method without a result gives a target. docs/resources.md has the behaviour.
//
// A resource's name is also what the host finds it by: session.resources().Find<Queue>({"jobs"}).
#pragma once

#include "millstream/executor/builder/graph_builder.h"
#include "millstream/resources/heartbeat_worker.h"

namespace millstream {

// Reads the variable anew wherever it is an operand.
class VariableRef : public Value {
 public:
  VariableRef(GraphBuilder& graph, std::string_view name, const Operand& initial,
              DType dtype = DType::kInvalid, Location at = Location::current());

  Value Read(Location at = Location::current()) const;
  Value Assign(const Operand& value) const { return Update("AssignVariableOp", value); }
  Value AssignAdd(const Operand& value) const { return Update("AssignAddVariableOp", value); }
  Value AssignSub(const Operand& value) const { return Update("AssignSubVariableOp", value); }

  const Value& handle() const { return handle_; }
  const Value& initializer() const { return initializer_; }

 private:
  Value Update(std::string_view op, const Operand& value) const;

  Value handle_;
  Value initializer_;
};

class ResourceRef {
 public:
  const std::string& name() const { return name_; }
  const TensorSpecs& components() const { return components_; }  // Of one element.

  // For a staging area, which has no handle, a node that does nothing.
  const Value& handle() const { return handle_; }

 protected:
  // Adds the node of `op`, named `name`. "NoOp" makes the ops share `attrs` instead of a handle.
  ResourceRef(GraphBuilder graph, std::string_view op, std::string_view name,
              TensorSpecs components, Attrs attrs, Location at);

  Value Emit(std::string_view op, const Operands& inputs, Attrs attrs, Location at) const;

  // The outputs of `node`, the last of which are of `specs`.
  static Values Results(const Value& node, const TensorSpecs& specs);

  // `front` followed by `values`, which are checked against `specs`.
  Operands Checked(Operands front, const Operands& values, const TensorSpecs& specs,
                   Location at) const;

  // The components at `indices`, or without any all of them.
  TensorSpecs Pick(const std::vector<int32_t>& indices, Location at) const;

 private:
  std::string name_;
  TensorSpecs components_;
  Attrs shared_;
  Value handle_;
};

class MutexRef : public ResourceRef {
 public:
  MutexRef(GraphBuilder& graph, std::string_view name, Location at = Location::current());

  // Runs `body` with the mutex held. Its results exist only once the mutex has been released.
  Values CriticalSection(const Body& body, Location at = Location::current()) const;

  // The two halves. The mutex is held until the nodes that Unlock() comes After() have run.
  Value Lock(Location at = Location::current()) const;
  Value Unlock(const Value& lock, Location at = Location::current()) const;
};

struct AreaSettings {
  int64_t capacity = 0;      // In elements. 0 is no limit.
  int64_t memory_limit = 0;  // In bytes. 0 is no limit.
  bool ordered = false;      // For a map: GetAny() takes the smallest key.
};

class StagingAreaRef : public ResourceRef {
 public:
  StagingAreaRef(GraphBuilder& graph, std::string_view name, const TensorSpecs& components,
                 const AreaSettings& settings = {}, Location at = Location::current());

  Value Put(const Operands& element, Location at = Location::current()) const;
  Values Get(Location at = Location::current()) const;
  Values Peek(const Operand& index) const;
  Value Size(Location at = Location::current()) const;
  Value Clear(Location at = Location::current()) const;
  Value Close(Location at = Location::current()) const;  // TensorFlow lacks this op.
};

// `indices` choose some of the components. Without any, a call has all of them.
class MapStagingAreaRef : public ResourceRef {
 public:
  using Indices = std::vector<int32_t>;

  MapStagingAreaRef(GraphBuilder& graph, std::string_view name, const TensorSpecs& components,
                    const AreaSettings& settings = {}, Location at = Location::current());

  Value Put(const Operand& key, const Operands& values, const Indices& indices = {}) const;
  Values Get(const Operand& key, const Indices& indices = {}) const;
  Values Peek(const Operand& key, const Indices& indices = {}) const;
  Values GetAny(const Indices& indices = {},
                Location at = Location::current()) const;  // Key first.
  Value Size(Location at = Location::current()) const;
  Value IncompleteSize(Location at = Location::current()) const;
  Value Clear(Location at = Location::current()) const;
  Value Close(Location at = Location::current()) const;  // TensorFlow lacks this op.

 private:
  Operand Chosen(const Indices& indices) const;
  Values Fetch(std::string_view op, Operands key, const Indices& indices, Location at) const;

  std::string family_;
};

struct QueueSettings {
  // A priority queue puts an int64 before the given components, and serves the smallest first.
  enum class Kind : uint8_t { kFifo, kPadding, kPriority, kShuffle };

  int64_t capacity = -1;  // No limit.
  Kind kind = Kind::kFifo;
  int64_t min_after_dequeue = 0;  // These two are for kShuffle. A seed of 0 is a random one.
  int64_t seed = 0;
};

// The calls for many elements need the components' shapes.
class QueueRef : public ResourceRef {
 public:
  QueueRef(GraphBuilder& graph, std::string_view name, const TensorSpecs& components,
           const QueueSettings& settings = {}, Location at = Location::current());

  Value Enqueue(const Operands& element, Location at = Location::current()) const;
  Value EnqueueMany(const Operands& batch, Location at = Location::current()) const;
  Values Dequeue(Location at = Location::current()) const;
  Values DequeueMany(const Operand& count) const;
  Values DequeueUpTo(const Operand& count) const;  // Fewer once the queue is closed.
  Value Size(Location at = Location::current()) const;
  Value IsClosed(Location at = Location::current()) const;
  Value Close(bool cancel_pending = false, Location at = Location::current()) const;

 private:
  Values Take(std::string_view op, const Operands& inputs, Location at) const;
};

class BarrierRef : public ResourceRef {
 public:
  struct Batch {
    Value indices;
    Value keys;
    Values values;
  };

  BarrierRef(GraphBuilder& graph, std::string_view name, const TensorSpecs& components,
             int64_t capacity = -1, Location at = Location::current());

  // Sets one component of each of `keys`, a string vector, to that row of `values`.
  Value InsertMany(int component, const Operand& keys, const Operand& values) const;
  Batch TakeMany(const Operand& count, bool allow_small_batch = false,
                 bool wait_for_incomplete = false) const;
  Value ReadySize(Location at = Location::current()) const;
  Value IncompleteSize(Location at = Location::current()) const;
  Value Close(bool cancel_pending = false, Location at = Location::current()) const;
};

// Sends `request` to the session's heartbeat worker. The result is a string for ParseHeartbeat().
Value Heartbeat(GraphBuilder& graph, const HeartbeatWorker::Request& request = {},
                Location at = Location::current());
absl::StatusOr<HeartbeatWorker::Response> ParseHeartbeat(const Tensor& response);

}  // namespace millstream
