#pragma once

#include "millstream/core/op_registry.h"

namespace millstream {

// Every op that Millstream comes with.
const OpRegistry& StandardOps();

// Finds the same ops, but defines each family only when a search reaches it: defining them all
// would add a tenth to a process's time to its first result. Its all() is empty.
const OpRegistry& StandardOpsOnDemand();

}  // namespace millstream
