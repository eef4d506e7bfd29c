#include "millstream/executor/builder/graph_builder.h"

#include "millstream/core/formats/graph_def.h"
#include "millstream/executor/builder/state.h"
#include "millstream/executor/device_set.h"

namespace millstream {
namespace {

using builder::Record;
using builder::State;

// What has been added since `start`.
absl::StatusOr<Graph> GraphSince(const State& state, const State::Progress& start) {
  MILLSTREAM_RETURN_IF_ERROR(state.error);
  Graph graph;
  for (const Record& record : state.frames[0].records | std::views::drop(start.nodes)) {
    MILLSTREAM_RETURN_IF_ERROR(graph.Add(record.node));
  }
  for (const FunctionDef& function : std::span(state.functions).subspan(start.functions)) {
    graph.AddFunction(function);
  }
  return graph;
}

// Notes that `session` has the whole graph, and runs the initialisers from `first` on.
absl::Status Initialize(State& state, size_t first, Session& session) {
  state.sent = {state.frames[0].records.size(), state.functions.size(), state.initializers.size()};
  for (const Record* target : std::span(state.initializers).subspan(first)) {
    if (target->needs_feed) continue;
    MILLSTREAM_RETURN_IF_ERROR(session.Run({}, {}, {target->node.name}).status());
  }
  return absl::OkStatus();
}

}  // namespace

void Scope::Close() {
  if (state_) std::exchange(state_, nullptr)->Close(id_);
}

GraphBuilder::GraphBuilder(std::shared_ptr<const OpRegistry> ops)
    : state_(std::make_shared<State>(std::move(ops))) {}

GraphBuilder GraphBuilder::Of(const Value& value) {
  State* state = State::Of(value);
  return state != nullptr ? state->handle() : GraphBuilder();
}

Value GraphBuilder::Placeholder(std::string_view name, const TensorSpec& spec, Location at) {
  return Op("Placeholder", {}, {{"dtype", spec.dtype}, {"shape", spec.shape}}, name, at);
}

Value GraphBuilder::Constant(const Operand& value, DType dtype, std::string_view name) {
  return state_->Constant(value, dtype, name);
}

Value GraphBuilder::Op(std::string_view op, const Operands& inputs, const Attrs& attrs,
                       std::string_view name, Location at) {
  return state_->Add({op, inputs, attrs, name, {}, at});
}

Value GraphBuilder::Group(const Values& nodes, std::string_view name, Location at) {
  auto after = state_->NodesOf(nodes);
  if (!after.ok()) return state_->Fail(after.status(), at);
  const Scope scope = state_->Open({.after = *std::move(after)});
  return Op("NoOp", {}, {}, name, at);
}

Scope GraphBuilder::OnDevice(std::string_view device, Location at) {
  const absl::Status status = executor::CheckDeviceName(device);
  if (!status.ok()) state_->Fail(status, at);
  return state_->Open({.device = std::string(device)});
}

Scope GraphBuilder::InScope(std::string_view prefix, Location at) {
  if (prefix.empty()) state_->Fail(InvalidArgument("a name scope needs a name"), at);
  return state_->Open({.prefix = std::string(prefix)});
}

Scope GraphBuilder::After(const Values& nodes, Location at) {
  auto after = state_->NodesOf(nodes);
  if (!after.ok()) state_->Fail(after.status(), at);
  return state_->Open({.after = after.value_or(std::vector<const Record*>())});
}

const absl::Status& GraphBuilder::status() const { return state_->error; }

absl::Status GraphBuilder::TakeError() {
  state_->error = absl::OkStatus();
  return std::exchange(state_->bare_error, absl::OkStatus());
}

absl::StatusOr<Graph> GraphBuilder::Build() const {
  MILLSTREAM_ASSIGN_OR_RETURN(Graph graph, GraphSince(*state_, {}));
  if (state_->initializers.empty()) return graph;
  Node init{std::string(builder::kInitNode), "NoOp"};
  for (const Record* target : state_->initializers) init.inputs.push_back("^" + target->node.name);
  MILLSTREAM_RETURN_IF_ERROR(graph.Add(std::move(init)));
  return graph;
}

absl::Status GraphBuilder::Save(const std::string& path) const {
  MILLSTREAM_ASSIGN_OR_RETURN(const Graph graph, Build());
  return SaveGraph(graph, path, state_->custom_ops.get());
}

absl::StatusOr<std::unique_ptr<Session>> GraphBuilder::CreateSession(SessionOptions options) {
  MILLSTREAM_ASSIGN_OR_RETURN(Graph graph, Build());
  if (!options.ops) options.ops = state_->custom_ops;
  MILLSTREAM_ASSIGN_OR_RETURN(auto session, Session::Create(std::move(graph), options));
  MILLSTREAM_RETURN_IF_ERROR(Initialize(*state_, 0, *session));
  return session;
}

absl::Status GraphBuilder::UpdateSession(Session& session) {
  MILLSTREAM_ASSIGN_OR_RETURN(Graph more, GraphSince(*state_, state_->sent));
  if (more.nodes().empty()) return absl::OkStatus();
  MILLSTREAM_RETURN_IF_ERROR(session.Extend(std::move(more)));
  return Initialize(*state_, state_->sent.initializers, session);
}

}  // namespace millstream
