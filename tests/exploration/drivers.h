// A driver runs clients to their ends, and disturbs them on the way. When all that are left wait,
// it ends one of the waits.
#pragma once

#include <span>

#include "millstream/tests/exploration/trial.h"

namespace millstream::exploration {

// How rough a schedule is.
struct Weather {
  int skipped_steps = 0;  // In a hundred.
  int deadlines = 0;      // Likewise.
  int disturbances = 0;   // In a hundred of the driver's turns; on threads, in all.
  bool may_close_session = false;
};

// Each returns why it gave up, or nothing.
using Driver = std::string(Trial& trial, std::span<const Script> clients, const Weather& weather,
                           Dice& dice);

// For a session with a schedule_seed. Disturbances come between any two nodes.
Driver DriveSeeded;
inline constexpr int64_t kSeededTimeoutMs = 7'200'000;

// For any other. Each client has a thread, and deadlines are real.
Driver DriveOnThreads;
inline constexpr int64_t kRealTimeoutMs = 1;

}  // namespace millstream::exploration
