// Bodies: those that become functions of the library, and critical sections, which stay in place.
#include <cctype>

#include <absl/cleanup/cleanup.h>

#include "millstream/executor/builder/state.h"
#include "millstream/executor/inference/rules.h"

namespace millstream {
namespace builder {
namespace {

const TensorFacts& FactsOf(Port port) { return port.first->outputs[port.second]; }

std::vector<DType> TypesOf(std::span<const Port> ports) {
  std::vector<DType> types;
  for (const Port& port : ports) types.push_back(FactsOf(port).dtype);
  return types;
}

void Append(Operands& inputs, std::span<const Port> ports, State& state) {
  for (const Port& port : ports) inputs.emplace_back(state.ValueAt(port));
}

// The first `count` outputs of `node`, or the node itself if that is none or it has failed.
Values FirstOutputs(const Value& node, size_t count) {
  if (!node.ok() || count == 0) return Values(std::max<size_t>(count, 1), node);
  Values outputs = node.outputs();
  outputs.resize(count);
  return outputs;
}

std::string StatefulOrNot(std::string_view op, const Draft& a, const Draft& b) {
  const bool has_state = a.frame->last_effect != nullptr || b.frame->last_effect != nullptr;
  return Text(has_state ? "" : "Stateless", op);
}

absl::StatusOr<Values> TryIf(State& state, const Operand& condition, const Body& then_body,
                             const Body& else_body, Location at) {
  std::vector<Port> captures;
  MILLSTREAM_ASSIGN_OR_RETURN(const Draft yes, state.Trace(then_body, {}, {}, captures));
  const std::vector<DType> types = TypesOf(yes.results);
  MILLSTREAM_ASSIGN_OR_RETURN(const Draft no, state.Trace(else_body, {}, types, captures));
  if (TypesOf(no.results) != types) {
    return InvalidArgument("If: one branch gives ", types, " and the other ", TypesOf(no.results));
  }
  std::vector<PartialShape> shapes;
  for (size_t i = 0; i < types.size(); ++i) {
    const PartialShape& shape = FactsOf(yes.results[i]).shape;
    shapes.push_back(shape == FactsOf(no.results[i]).shape ? shape : PartialShape());
  }
  Operands inputs = {condition};
  Append(inputs, captures, state);
  const Attrs attrs = {{"then_branch", state.Define("then", yes, captures)},
                       {"else_branch", state.Define("else", no, captures)},
                       {"Tout", types},
                       {"output_shapes", shapes}};
  const std::string op = StatefulOrNot("If", yes, no);
  return FirstOutputs(state.Add({op, inputs, attrs, {}, {}, at}), types.size());
}

absl::StatusOr<Values> TryWhile(State& state, const Operands& variables, const Body& condition,
                                const Body& body, Location at) {
  if (variables.empty()) return InvalidArgument("While: a loop needs at least one variable");
  std::vector<Port> initial;
  std::vector<TensorFacts> parameters;  // Without shapes, which an iteration may change.
  for (const Operand& variable : variables) {
    MILLSTREAM_ASSIGN_OR_RETURN(initial.emplace_back(), state.Resolve(variable, DType::kInvalid));
    parameters.push_back({{FactsOf(initial.back()).dtype}});
  }
  const std::vector<DType> types = TypesOf(initial);
  const std::vector truth = {DType::kBool};
  std::vector<Port> captures;
  MILLSTREAM_ASSIGN_OR_RETURN(const Draft test,
                              state.Trace(condition, parameters, truth, captures));
  if (TypesOf(test.results) != truth) {
    return InvalidArgument("While: the condition must give one bool, not ", TypesOf(test.results));
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Draft step, state.Trace(body, parameters, types, captures));
  if (TypesOf(step.results) != types) {
    return InvalidArgument("While: the variables are ", types, " but the body gives ",
                           TypesOf(step.results));
  }
  Operands inputs;
  Append(inputs, initial, state);
  Append(inputs, captures, state);
  const Attrs attrs = {{"cond", state.Define("cond", test, captures)},
                       {"body", state.Define("body", step, captures, /*returns_captures=*/true)},
                       {"output_shapes", std::vector<PartialShape>(inputs.size())}};
  const std::string op = StatefulOrNot("While", test, step);
  return FirstOutputs(state.Add({op, inputs, attrs, {}, {}, at}), types.size());
}

}  // namespace

absl::StatusOr<Draft> State::Trace(const Body& body, std::span<const TensorFacts> parameters,
                                   std::span<const DType> wanted, std::vector<Port>& captures) {
  Frame& frame = frames.emplace_back();
  frame.parent = std::exchange(frame_, &frame);
  frame.captures = &captures;
  frame.settings = {{.orders = true}};
  const absl::Cleanup leave = [&] { frame_ = frame.parent; };  // Also if the body throws.

  Draft draft{&frame, {parameters.begin(), parameters.end()}};
  Values arguments;
  for (const TensorFacts& facts : parameters) {
    const std::string name = Text("arg", arguments.size());
    frame.names.emplace(name, 0);
    frame.parameters.push_back({.node = {name}, .outputs = {facts}, .frame = &frame});
    arguments.push_back(ValueAt({&frame.parameters.back(), 0}));
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Operands results, body(arguments));
  for (const Operand& result : results) {
    if (IsTarget(result)) continue;  // Effects run whether or not they are returned.
    const size_t position = draft.results.size();
    const DType dtype = position < wanted.size() ? wanted[position] : DType::kInvalid;
    MILLSTREAM_ASSIGN_OR_RETURN(const Port port, Resolve(result, dtype));
    draft.results.push_back(port);
  }
  return draft;
}

FunctionRef State::Define(std::string_view role, const Draft& draft, std::span<const Port> captures,
                          bool returns_captures) {
  // With the name scope, so that graphs whose nodes' names differ can join one session.
  FunctionDef function{.name = Text(role, "_", FullName(""), functions.size())};
  std::ranges::replace_if(function.name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  const auto add_result = [&](DType dtype, std::string source) {
    function.results.push_back({Text("result", function.results.size()), dtype, std::move(source)});
  };
  for (const TensorSpec& spec : draft.parameters) {
    function.parameters.push_back({Text("arg", function.parameters.size()), spec.dtype});
  }
  for (const Port& result : draft.results) add_result(FactsOf(result).dtype, NameOf(result));
  for (size_t i = 0; i < captures.size(); ++i) {
    function.parameters.push_back({Text("captured", i), FactsOf(captures[i]).dtype});
    if (returns_captures) add_result(FactsOf(captures[i]).dtype, function.parameters.back().name);
  }
  for (const Record& record : draft.frame->records) function.nodes.push_back(record.node);
  if (const Record* last = draft.frame->last_effect) function.control_results = {last->node.name};
  return {functions.emplace_back(std::move(function)).name};
}

absl::StatusOr<Section> State::InOrder(const Value& first, const Body& body) {
  MILLSTREAM_ASSIGN_OR_RETURN(auto after, NodesOf({first}));
  frame_->last_effect = first.record_;
  const Scope scope = Open({.after = std::move(after), .orders = true});
  MILLSTREAM_ASSIGN_OR_RETURN(const Operands results, body({}));
  Section section;
  for (const Operand& result : results) {
    if (IsTarget(result)) continue;  // Effects run whether or not they are returned.
    MILLSTREAM_ASSIGN_OR_RETURN(const Port port, Resolve(result, DType::kInvalid));
    section.results.push_back(ValueAt(port));
  }
  section.last_effect = ValueAt({frame_->last_effect, 0});
  return section;
}

}  // namespace builder

Values GraphBuilder::If(const Operand& condition, const Body& then_body, const Body& else_body,
                        Location at) {
  absl::StatusOr<Values> results = builder::TryIf(*state_, condition, then_body, else_body, at);
  return results.ok() ? *std::move(results) : Values{state_->Fail(results.status(), at)};
}

Values GraphBuilder::While(const Operands& variables, const Body& condition, const Body& body,
                           Location at) {
  absl::StatusOr<Values> results = builder::TryWhile(*state_, variables, condition, body, at);
  return results.ok() ? *std::move(results) : Values{state_->Fail(results.status(), at)};
}

BuiltFunction GraphBuilder::Function(const TensorSpecs& parameters, const Body& body, Location at) {
  std::vector<TensorFacts> facts;
  for (const TensorSpec& spec : parameters) facts.push_back({spec});
  std::vector<builder::Port> captures;
  const absl::StatusOr<builder::Draft> draft = state_->Trace(body, facts, {}, captures);
  if (!draft.ok()) return {.captures = {state_->Fail(draft.status(), at)}};
  BuiltFunction built{.function = state_->Define("function", *draft, captures)};
  for (const builder::Port& port : captures) built.captures.push_back(state_->ValueAt(port));
  for (const builder::Port& port : draft->results) built.results.push_back(builder::FactsOf(port));
  return built;
}

}  // namespace millstream
