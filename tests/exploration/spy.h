#pragma once

#include <memory>
#include <string_view>

#include "millstream/core/op_registry.h"
#include "millstream/tests/exploration/journal.h"

namespace millstream::exploration {

// The attribute that says which action a node is.
inline constexpr std::string_view kActionAttribute = "action";

// `ops`, with the real kernel of each action's node wrapped so that it writes to `journal`, and
// with the few ops that only these programs use.
std::shared_ptr<const OpRegistry> Spy(const OpRegistry& ops, Journal& journal);

// What the journal keeps of one output of `action`.
void AppendValues(const Action& action, const Tensor& output, Values& values);

}  // namespace millstream::exploration
