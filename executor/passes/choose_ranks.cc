// A node runs on its device's rank, with two exceptions that save messages or make them possible.
#include <numeric>

#include "millstream/core/hash_map.h"
#include "millstream/executor/passes/partition_ranks.h"

namespace millstream::executor {
namespace {

// Each rank that needs a node of kEveryRank gets a copy of it and of all that it follows.
constexpr int kLongestCopiedChain = 8;

bool ReadsHandle(const PlanNode& node) {
  const auto is_handle = [](const Edge& input) { return input.type().dtype == DType::kResource; };
  return std::ranges::any_of(node.inputs, is_handle);
}

// Whether the node uses a resource where it is. A dataset only passes its handles on to functions.
bool IsRooted(const PlanNode& node) {
  if (node.Is(kLoopOp)) return !node.device_request.empty();
  if (node.effect >= kTakes || node.attrs.Find("shared_name") != nullptr) return true;
  return ReadsHandle(node) && node.op.find("Dataset") == std::string::npos;
}

// A list, a dataset or a lock can be used only where it was made. So the nodes that pass variants
// to each other go to the rank of the first that is rooted, or else of the first that is not
// `home`.
void GatherVariants(const Program& program, int home, std::vector<int>& ranks) {
  std::vector<size_t> leaders(ranks.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](size_t node) {
    while (leaders[node] != node) node = leaders[node] = leaders[leaders[node]];
    return node;
  };
  const auto counts = [](const PlanNode& node) { return !node.Is(kFeedOp) && !node.Is(kResultOp); };
  for (const auto& node : program.nodes) {
    for (const Edge& input : node->inputs) {
      if (input.type().dtype != DType::kVariant || !counts(*input.node) || !counts(*node)) continue;
      leaders[leader_of(node->index)] = leader_of(input.node->index);
    }
  }
  HashMap<size_t, int> chosen;
  for (const auto& node : program.nodes) {
    if (IsRooted(*node)) chosen.try_emplace(leader_of(node->index), ranks[node->index]);
  }
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] != home) chosen.try_emplace(leader_of(i), ranks[i]);
  }
  for (const auto& node : program.nodes) {
    const auto rank = chosen.find(leader_of(node->index));
    if (rank != chosen.end() && !IsRooted(*node)) ranks[node->index] = rank->second;
  }
}

// A node that costs nothing goes where its sources are, if they are all in one place.
void FollowSources(PlanNode& node, std::vector<int>& ranks, std::vector<int>& chains) {
  int common = kEveryRank;
  bool agree = true;
  int& chain = chains[node.index];
  node.ForEachEdge([&](const Edge& edge) {
    const int rank = ranks[edge.node->index];
    chain = std::max(chain, chains[edge.node->index] + 1);
    if (rank == kEveryRank) return;
    agree = agree && (common == kEveryRank || common == rank);
    common = rank;
  });
  const bool stays = common == kEveryRank ? chain > kLongestCopiedChain : !agree;
  if (!stays) ranks[node.index] = common;
}

}  // namespace

std::vector<int> ChooseRanks(const Program& program, const DeviceSet& devices) {
  std::vector<int> ranks;
  ranks.reserve(program.nodes.size());
  for (const auto& node : program.nodes) ranks.push_back(devices.RankOf(node->device));
  GatherVariants(program, devices.rank(), ranks);

  std::vector<int> chains(ranks.size());
  for (const auto& node : program.nodes) {
    int& rank = ranks[node->index];
    if (node->Is(kFeedOp)) {
      rank = kEveryRank;
    } else if (IsInert(*node) || node->Is(kBranchOp)) {
      FollowSources(*node, ranks, chains);
    } else if (node->Is(kResultOp)) {  // It travels with the news that its part has ended.
      const int source = ranks[node->inputs[0].node->index];
      rank = source != kEveryRank ? source : devices.rank();
    } else if (node->Is("Merge")) {  // It looks into the slots of its offers.
      for (const Edge& offer : node->inputs) ranks[offer.node->index] = rank;
    }
  }
  return ranks;
}

}  // namespace millstream::executor
