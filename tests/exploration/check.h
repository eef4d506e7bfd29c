// Each check returns what is wrong with a finished schedule, or nothing.
#pragma once

#include <string>

#include "millstream/tests/exploration/journal.h"

namespace millstream::exploration {

// Whether one order of the ops on a resource explains them all: the model gives each op its result
// at some moment while it ran, no op passes one that stood before it in line, and at each pause the
// model would have kept every waiting op waiting.
std::string CheckResource(const Journal& journal, int place);

// Whether each step ended, for a reason, and accounted for all that it took; and whether just the
// true deadlocks were aborted.
std::string CheckSteps(const Journal& journal);

// The op that released `lock`; null if its step failed first.
const Op* FindUnlock(const Journal& journal, const Op& lock);

}  // namespace millstream::exploration
