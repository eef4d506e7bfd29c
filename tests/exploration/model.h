// What each resource does when calls come one at a time. There are no locks, wait lists or
// callbacks here: a call either has an answer in a given state, or has to wait.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "millstream/tests/exploration/journal.h"

namespace millstream::exploration {

struct Element {
  bool complete() const { return parts[0] != 0 && parts[1] != 0; }
  auto operator<=>(const Element&) const = default;

  int64_t arrival = 0;
  int64_t key = 0;                    // Or its priority, or its shard.
  std::array<int64_t, 2> parts = {};  // Zero: not yet put.
  int64_t index = 0;                  // Of the barrier insert that began it.
  int words = 0;
  const Op* taker = nullptr;
};

struct State {
  auto operator<=>(const State&) const = default;

  std::vector<Element> held;  // In order of arrival.
  std::vector<Element> lent;  // Taken since the last clear, and so able to come back.
  int64_t arrivals = 0;
  int64_t inserts = 0;  // Those that brought new keys to a barrier.
  int64_t incarnation = 0;
  int64_t counter = 0;
  const Op* init = nullptr;
  const Op* close = nullptr;
  bool cancelled = false;
  bool locked = false;
};

// A call, and the two facts about waiting on which an answer can depend.
struct Request {
  const Op& op;    // Where a resource may pick any element, the model picks what this got.
  int row = 0;     // A queue takes a batch row by row.
  int demand = 0;  // How many elements the first waiting take needs room for.
  bool came_before_close = false;
};

struct Answer {
  absl::StatusCode code = absl::StatusCode::kOk;
  Values values = {};
  bool needs_turn = true;  // Otherwise it passes the calls that wait.
  bool due = true;         // Otherwise the resource may as well make the call wait.
};

// Changes `state` only if the call has an answer.
std::optional<Answer> Apply(const Place& place, State& state, const Request& request);

// Whether `later` has to wait for as long as `earlier` does.
bool HoldsUp(const Place& place, const Op& earlier, const Op& later);

// The room that a waiting op makes if it is first in line.
int Demand(const Place& place, const Op& op);

}  // namespace millstream::exploration
