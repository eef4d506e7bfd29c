#pragma once

#include "millstream/core/attr.h"
#include "millstream/executor/explain/explanation.h"

namespace millstream::executor {

// Sets `resource` and `gives_handle` if the node's op and attributes name a resource.
void MarkResource(const Attrs& attrs, Explanation::Node& node);

}  // namespace millstream::executor
