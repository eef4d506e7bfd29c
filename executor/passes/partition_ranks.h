// The partitioner's first cut, between ranks. Each rank then takes its own part through
// Partition().
#pragma once

#include "millstream/executor/device_set.h"
#include "millstream/executor/program.h"

namespace millstream::executor {

// The two ends of an edge between ranks. They share an attribute "channel", which is unique in the
// step, and have no kernels yet. A second input of a send, if it is not 0, says that the value is
// dead; a second output of a receive is then false.
inline constexpr std::string_view kSendOp = "_Send";  // To the rank in its attribute "rank".
inline constexpr std::string_view kReceiveOp = "_Receive";

// Passes a lock on. If the step fails, the mutex stays held until every rank has stopped.
inline constexpr std::string_view kHoldOp = "_Hold";

struct RankPart {
  int rank = 0;
  Program program;
  std::vector<size_t> feeds;  // For each of the part's: its position among the step's.
  std::vector<size_t> results;
};

// Moves the nodes into one program for each rank, in which they are to be placed again, and leaves
// only the feeds and the results, which have no inputs. If all is on this rank, changes nothing and
// returns no part.
absl::StatusOr<std::vector<RankPart>> PartitionByRank(Program& program, const DeviceSet& devices);

// For each node, the rank on which it is to run, or kEveryRank.
inline constexpr int kEveryRank = -1;  // It is known wherever the feeds are, at no cost.
std::vector<int> ChooseRanks(const Program& program, const DeviceSet& devices);

// Whether the node computes nothing, and only orders others or gives a constant.
inline bool IsInert(const PlanNode& node) { return node.Is("NoOp") || node.Is("Const"); }

}  // namespace millstream::executor
