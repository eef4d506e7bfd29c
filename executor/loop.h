#pragma once

#include "millstream/executor/schedule.h"

namespace millstream::executor {

// A kernel that runs `body`, one iteration at a time, for as long as the results for the next one
// are live. It waits if anything in the body does. Requires: the body outlives the kernel.
//
// With `moves_to_pool`, a loop that lasts parks and goes on there, or with no pool in slices that
// its iterator runs. That is for a dataset's function, which must not keep its reader's thread past
// the reader's deadline, nor be cancelled by it.
Kernel LoopKernel(const Program& body, Schedule::Grain grain, bool moves_to_pool);

}  // namespace millstream::executor
