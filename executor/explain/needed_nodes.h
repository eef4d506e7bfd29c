#pragma once

#include <vector>

#include "millstream/executor/session.h"

namespace millstream {

// The nodes that the fetches and targets depend on, short of the feeds, found without planning.
// NOT_FOUND if a fetch or target is not in the graph; inputs that are not are passed over.
absl::StatusOr<std::vector<const Node*>> FindNeededNodes(const Graph& graph, const StepSpec& spec);

}  // namespace millstream
