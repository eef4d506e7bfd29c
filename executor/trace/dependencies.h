#pragma once

#include "millstream/executor/trace/trace.h"

namespace millstream::executor {

// Sets each span's `ready` and `enabled_by`. They follow from the graph, so steps need not spend
// time on recording them. Requires: the spans are in order.
void FindDependencies(Trace& trace);

}  // namespace millstream::executor
