#include "millstream/executor/passes/partition_ranks.h"

#include <map>

#include "millstream/core/hash_map.h"
#include "millstream/executor/passes/passes.h"

namespace millstream::executor {
namespace {

// A step ends only when all of its parts have, so a target that merely gathers others needs no
// message from them.
void LookThroughTargets(Program& program) {
  HashSet<const PlanNode*> seen;
  for (std::vector<PlanNode*> pending = std::exchange(program.targets, {}); !pending.empty();) {
    PlanNode& node = *pending.back();
    pending.pop_back();
    if (!seen.insert(&node).second || node.Is(kFeedOp)) continue;
    if (!IsInert(node)) program.targets.push_back(&node);
    if (IsInert(node)) node.ForEachEdge([&](const Edge& edge) { pending.push_back(edge.node); });
  }
  std::ranges::sort(program.targets, {}, &PlanNode::index);
}

class Cutter {
 public:
  Cutter(Program& program, const DeviceSet& devices)
      : program_(program), devices_(devices), ranks_(ChooseRanks(program, devices)) {
    for (const auto& node : program.nodes) {
      bool dead = false;
      node->ForEachEdge([&](const Edge& edge) { dead = dead || MayBeDead(edge); });
      may_be_dead_.push_back(dead);
      if (ranks_[node->index] != kEveryRank) PartOf(ranks_[node->index]);
    }
  }

  absl::StatusOr<std::vector<RankPart>> Cut() {
    for (const auto& node : program_.nodes) {
      if (ranks_[node->index] != kEveryRank) Connect(*node);
    }
    for (size_t i = 0; i < program_.results.size(); ++i) {
      RankPart& part = PartOf(ranks_[program_.results[i]->index]);
      part.program.results.push_back(program_.results[i]);
      part.results.push_back(i);
      program_.results[i] = &program_.AddTyped(program_.results[i]->name, kResultOp, {}, {});
    }
    for (PlanNode* target : std::exchange(program_.targets, {})) {
      const int rank = ranks_[target->index];
      if (rank != kEveryRank) PartOf(rank).program.targets.push_back(target);
    }
    for (size_t i = 0; i < ranks_.size(); ++i) {
      if (ranks_[i] == kEveryRank) continue;
      PartOf(ranks_[i]).program.nodes.push_back(std::move(program_.nodes[i]));
    }
    std::erase(program_.nodes, nullptr);

    std::vector<RankPart> parts;
    for (auto& [rank, part] : parts_) {
      SendFirst(part.program, sends_[rank]);
      MILLSTREAM_RETURN_IF_ERROR(Prune(part.program));
      parts.push_back(std::move(part));
    }
    return parts;
  }

 private:
  RankPart& PartOf(int rank) {
    const auto [entry, is_new] = parts_.try_emplace(rank);
    if (is_new) entry->second = {.rank = rank, .program = {.ops = program_.ops}};
    return entry->second;
  }

  bool MayBeDead(const Edge& edge) const {
    return edge.node->Is(kBranchOp) || may_be_dead_[edge.node->index];
  }

  // Gives the node edges from within its own part.
  void Connect(PlanNode& node) {
    const int rank = ranks_[node.index];
    const bool stays = node.device != nullptr && devices_.RankOf(node.device) == rank;
    node.device_request = stays ? node.device->name() : "";
    node.device = node.accelerator = nullptr;
    node.after = Follow(node, rank);
    for (Edge& input : node.inputs) input = ValueOn(rank, input);
    if (node.Is("MutexLock") && parts_.size() > 1) {
      holds_[&node] = &Add(rank, node, kHoldOp, {node.output()}, {DType::kVariant});
    }
  }

  // The node's `after`, with one message at most from each other rank.
  std::vector<Edge> Follow(const PlanNode& node, int rank) {
    std::vector<Edge> after;
    std::map<int, std::vector<Edge>> elsewhere;
    for (const Edge& edge : node.after) {
      const int source = ranks_[edge.node->index];
      if (source == rank || source == kEveryRank) {
        after.push_back(Within(rank, edge));
      } else if (std::ranges::count(node.inputs, edge.node, &Edge::node) == 0) {
        elsewhere[source].push_back(edge);
      }
    }
    for (const auto& [source, edges] : elsewhere) after.push_back(Signal(edges, rank));
    return after;
  }

  Edge ValueOn(int rank, Edge value) {
    const int source = ranks_[value.node->index];
    if (source == rank || source == kEveryRank) return Within(rank, value);
    if (const auto made = crossed_.find({value, rank}); made != crossed_.end()) return made->second;
    const Edge crossed =
        value.constant() != nullptr
            ? AddConstant(rank, *value.node, *value.constant(), {Signal({value}, rank)})
            : Cross(Within(source, value), source, rank, MayBeDead(value));
    return crossed_[{value, rank}] = crossed;
  }

  // Something on `rank` that follows `edges`, which are all on one other rank, and dies with any.
  Edge Signal(std::vector<Edge> edges, int rank) {
    Edge& signal = signals_[{edges, rank}];
    if (signal.node != nullptr) return signal;
    const int source = ranks_[edges[0].node->index];
    const bool dead = std::ranges::any_of(edges, [this](Edge edge) { return MayBeDead(edge); });
    const PlanNode& first = *edges[0].node;
    for (Edge& edge : edges) edge = Within(source, edge);
    const Edge token = AddConstant(source, first, Tensor::Scalar(true), std::move(edges));
    return signal = Cross(token, source, rank, dead).node->control();
  }

  // A skipped send would tell nobody. So a value that may be dead is merged with a stand-in, and
  // the other side branches on which of the two was sent.
  Edge Cross(Edge value, int from, int to, bool may_be_dead) {
    const PlanNode& like = *value.node;
    const DType dtype = value.type().dtype;
    std::vector<Edge> sent = {value};
    if (may_be_dead) {
      const Edge offer = Add(from, like, kOfferOp, {value}, {dtype}).output();
      const Edge stand_in = AddConstant(from, like, Tensor::Scalar(false), {});
      PlanNode& merge = Add(from, like, "Merge", {offer, stand_in}, {dtype, DType::kInt32});
      sent = {merge.output(0), merge.output(1)};
    }
    PlanNode& send = Add(from, like, kSendOp, std::move(sent), {});
    send.attrs = {{"channel", channels_}, {"rank", to}};
    sends_[from].push_back(&send);
    PlanNode& receive = Add(to, like, kReceiveOp, {}, {dtype, DType::kBool});
    receive.attrs = {{"channel", channels_++}};
    if (!may_be_dead) return receive.output(0);

    PlanNode& branch = Add(to, like, kBranchOp, {receive.output(1)}, {DType::kBool, DType::kBool});
    branch.attrs = {{"chooser", "Switch"}};
    PlanNode& live = Add(to, like, kOfferOp, {receive.output(0)}, {dtype});
    live.after = {branch.output(1)};
    return live.output();
  }

  // `edge` for a reader on `rank`, where its node is or can be copied to.
  Edge Within(int rank, Edge edge) {
    if (const auto hold = holds_.find(edge.node); hold != holds_.end()) {
      return {hold->second, edge.port};
    }
    if (ranks_[edge.node->index] != kEveryRank) return edge;
    if (!copies_.contains({edge.node, rank})) {
      PlanNode* const copy = Copy(*edge.node, rank);
      copies_[{edge.node, rank}] = copy;
    }
    return {copies_[{edge.node, rank}], edge.port};
  }

  PlanNode* Copy(const PlanNode& node, int rank) {
    RankPart& part = PartOf(rank);
    PlanNode& copy = part.program.AddTyped(node.name, node.op, {}, {});
    if (node.Is(kBranchOp)) copy.attrs = node.attrs;
    copy.input_ports = node.input_ports;
    copy.output_ports = node.output_ports;
    copy.constants = node.constants;
    for (const Edge& input : node.inputs) copy.inputs.push_back(Within(rank, input));
    for (const Edge& edge : node.after) copy.after.push_back(Within(rank, edge));
    if (node.Is(kFeedOp)) {
      part.program.feeds.push_back(&copy);
      part.feeds.push_back(node.index);  // Prune() puts the feeds first.
    }
    return &copy;
  }

  PlanNode& Add(int rank, const PlanNode& like, std::string_view op, std::vector<Edge> inputs,
                const std::vector<DType>& outputs) {
    return PartOf(rank).program.AddTyped(like.name, op, std::move(inputs), outputs);
  }

  Edge AddConstant(int rank, const PlanNode& like, const Tensor& value, std::vector<Edge> after) {
    PlanNode& constant = Add(rank, like, "Const", {}, {value.dtype()});
    constant.constants = {value};
    constant.after = std::move(after);
    return constant.output();
  }

  // Nodes run in the order in which Prune() finds them, and other ranks wait for the sends.
  static void SendFirst(Program& part, const std::vector<PlanNode*>& sends) {
    part.targets.insert(part.targets.begin(), sends.begin(), sends.end());
    if (part.results.empty()) return;
    for (PlanNode* send : sends) part.results[0]->after.push_back(send->control());
  }

  Program& program_;
  const DeviceSet& devices_;
  const std::vector<int> ranks_;  // These two are by the index that a node had in `program_`.
  std::vector<bool> may_be_dead_;
  std::map<int, RankPart> parts_;
  std::map<int, std::vector<PlanNode*>> sends_;
  HashMap<std::pair<Edge, int>, Edge> crossed_;
  HashMap<std::pair<std::vector<Edge>, int>, Edge> signals_;
  HashMap<std::pair<const PlanNode*, int>, PlanNode*> copies_;
  HashMap<const PlanNode*, PlanNode*> holds_;
  int channels_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<RankPart>> PartitionByRank(Program& program, const DeviceSet& devices) {
  const auto is_here = [&](const auto& node) {
    return IsInert(*node) || devices.RankOf(node->device) == devices.rank();
  };
  if (std::ranges::all_of(program.nodes, is_here)) return std::vector<RankPart>();
  LookThroughTargets(program);
  MILLSTREAM_RETURN_IF_ERROR(Prune(program));
  return Cutter(program, devices).Cut();
}

}  // namespace millstream::executor
