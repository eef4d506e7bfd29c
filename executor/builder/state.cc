// Adding a node: its checks, its name, its device and its control edges.
#include "millstream/executor/builder/state.h"

#include <cctype>

#include "millstream/executor/builder/checks.h"
#include "millstream/ops/standard_ops.h"

namespace millstream::builder {
namespace {

// Marks the status of a Value, which has its location already. It holds the text without.
constexpr const char* kBareMessage = "millstream/builder";

bool IsNodeName(std::string_view name) {
  const auto is_first = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.'; };
  return is_first(name[0]) && std::ranges::all_of(name, [&](unsigned char c) {
           return is_first(c) || c == '_' || c == '-' || c == '/' || c == '>';
         });
}

absl::Status UnknownOp(std::string_view name, const OpRegistry& ops) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  std::vector<std::string> similar;
  for (const auto& [known, op] : ops.all()) {
    const std::string_view start = std::string_view(known).substr(0, name.size());
    if (similar.size() < 5 && std::ranges::equal(start, name, {}, lower, lower)) {
      similar.push_back(known);
    }
  }
  return NotFound("there is no op of this name. ",
                  similar.empty() ? "`millstream ops` lists them" : Text("There are ", similar));
}

}  // namespace

std::string NameOf(Port port) {
  const auto& [record, index] = port;
  return index == 0 ? record->node.name : Text(record->node.name, ":", index);
}

State::State(std::shared_ptr<const OpRegistry> ops)
    : custom_ops(std::move(ops)),
      frame_(&frames.emplace_back()),
      kernels_(std::make_unique<KernelCheck>()) {}

State::~State() = default;

const OpRegistry& State::ops() const { return custom_ops ? *custom_ops : StandardOps(); }

Value State::ValueAt(Port port) {
  Value value;
  value.state_ = shared_from_this();
  std::tie(value.record_, value.index_) = port;
  return value;
}

Value State::Orphan(absl::Status error) {
  Value value;
  value.error_ = std::move(error);
  return value;
}

Value State::Fail(const absl::Status& failure, Location at) {
  absl::Status located = failure;
  if (!failure.GetPayload(kBareMessage)) {
    located = InContext(Text(at.file_name(), ":", at.line()), failure);
    located.SetPayload(kBareMessage, absl::Cord(failure.message()));
  }
  if (error.ok()) {
    error = {located.code(), located.message()};
    bare_error = {located.code(), std::string(*located.GetPayload(kBareMessage))};
  }
  Value value = Orphan(std::move(located));
  value.state_ = shared_from_this();
  return value;
}

Value State::Add(const Request& request) {
  absl::StatusOr<Port> port;
  try {
    port = TryAdd(request);
  } catch (...) {
    port = CurrentExceptionAsStatus();
  }
  if (port.ok()) return ValueAt(*port);
  const bool is_inherited = port.status().GetPayload(kBareMessage).has_value();
  return Fail(is_inherited ? port.status() : InContext(request.op, port.status()), request.at);
}

absl::StatusOr<Port> State::TryAdd(const Request& request) {
  const OpDef* op = ops().Find(request.op);
  if (op == nullptr || request.op.starts_with('_')) return UnknownOp(request.op, ops());
  MILLSTREAM_RETURN_IF_ERROR(op->status);
  Request read = request;
  MILLSTREAM_ASSIGN_OR_RETURN(read.attrs, ReadAttrs(op->schema, request.attrs));
  MILLSTREAM_ASSIGN_OR_RETURN(const std::vector<Port> inputs, ResolveInputs(op->schema, read));
  return Place(read, inputs);
}

absl::StatusOr<Port> State::Place(const Request& request, std::span<const Port> inputs,
                                  bool is_literal) {
  const OpDef* op = ops().Find(request.op);
  if (op == nullptr) return NotFound("the builder's ops lack ", request.op);
  Record record{.node = {.op = std::string(request.op), .attrs = request.attrs},
                .frame = frame_,
                .needs_feed = request.op == "Placeholder"};
  if (record.needs_feed && frame_->parent != nullptr) {
    return InvalidArgument(
        "a function cannot have a placeholder. Make it outside, and use it here");
  }
  MILLSTREAM_ASSIGN_OR_RETURN(record.node.name, ChooseName(request));
  std::vector<TensorFacts> facts;
  for (const Port& input : inputs) {
    record.node.inputs.push_back(NameOf(input));
    record.needs_feed = record.needs_feed || input.first->needs_feed;
    facts.push_back(input.first->outputs[input.second]);
  }
  MILLSTREAM_ASSIGN_OR_RETURN(record.outputs, InferNode(*op, record.node.attrs, facts));
  MILLSTREAM_RETURN_IF_ERROR(kernels_->Check(*op, record.node));

  for (const Setting& setting : frame_->settings) {
    record.node.device = setting.device.value_or(record.node.device);
  }
  record.node.device = request.device.value_or(record.node.device);
  frame_->names.emplace(record.node.name, 0);
  Record& added = frame_->records.emplace_back(std::move(record));
  if (!is_literal && request.op != "Placeholder") AddControlEdges(added, op->effect);
  return Port{&added, 0};
}

std::string State::FullName(std::string_view name) const {
  std::string full;
  for (const Setting& setting : frame_->settings) {
    if (setting.prefix) full += *setting.prefix + "/";
  }
  return full.append(name);
}

absl::StatusOr<std::string> State::ChooseName(const Request& request) {
  std::string wanted = FullName(request.name.empty() ? request.op : request.name);
  if (!IsNodeName(wanted)) {
    return InvalidArgument("the name ", Quoted(wanted),
                           " must match [A-Za-z0-9.][A-Za-z0-9_./>-]*");
  }
  if (wanted == kInitNode) {
    return InvalidArgument("the name \"init\" is kept for the node that initialises the graph");
  }
  const auto taken = frame_->names.find(wanted);
  if (taken == frame_->names.end()) return wanted;
  if (!request.name.empty()) return InvalidArgument("the name ", Quoted(wanted), " is taken");
  std::string name = wanted;
  while (frame_->names.contains(name)) name = Text(wanted, "_", ++taken->second);
  return name;
}

void State::AddControlEdges(Record& record, Effect effect) {
  std::vector<const Record*> after;
  bool orders = false;
  for (const Setting& setting : frame_->settings) {
    if (setting.detaches) after.clear();
    orders = setting.orders || (orders && !setting.detaches);
    after.insert(after.end(), setting.after.begin(), setting.after.end());
  }
  if (orders && effect != kPure) {
    const Record* last = std::exchange(frame_->last_effect, &record);
    if (last != nullptr && std::ranges::count(after, last) == 0) after.push_back(last);
  }
  for (const Record* node : after) {
    record.node.inputs.push_back("^" + node->node.name);
    record.needs_feed = record.needs_feed || node->needs_feed;
  }
}

absl::StatusOr<std::vector<const Record*>> State::NodesOf(const Values& values) const {
  std::vector<const Record*> nodes;
  for (const Value& value : values) {
    MILLSTREAM_RETURN_IF_ERROR(value.status());
    if (value.record_->frame != frame_) {
      return InvalidArgument("a node can wait only for one of its own graph or function, and ",
                             Quoted(value.name()), " is of another");
    }
    nodes.push_back(value.record_);
  }
  return nodes;
}

Scope State::Open(Setting setting) {
  setting.id = ++scopes_;
  frame_->settings.push_back(std::move(setting));
  return {shared_from_this(), scopes_};
}

void State::Close(int64_t scope) {
  for (Frame* frame = frame_; frame != nullptr; frame = frame->parent) {
    std::erase_if(frame->settings, [&](const Setting& setting) { return setting.id == scope; });
  }
}

// The builder owns its records, and lends them out as const only so that Values cannot change them.
void State::Refine(const Value& value, const PartialShape& shape) {
  if (value.ok()) const_cast<Record*>(value.record_)->outputs[value.index_].shape = shape;
}

void State::MarkVariable(const Value& read, const Value& handle) {
  if (read.ok()) const_cast<Record*>(read.record_)->variable = handle.record_;
}

void State::AddInitializer(const Value& target) {
  if (target.ok()) initializers.push_back(target.record_);
}

}  // namespace millstream::builder
