// Where the time of a trace went.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "millstream/executor/trace/trace.h"

namespace millstream {

struct TraceAnalysis {
  // What the critical path was doing.
  enum Activity : uint8_t {
    kRunning,
    kReady,    // The node could have run, but its thread was busy or waking.
    kParked,   // On something outside the trace: a host thread, a timeout, a device or a file.
    kOutside,  // No step: the caller had yet to start the next.
  };

  struct Stretch {
    int32_t span;  // For kOutside, the one that comes next.
    Activity activity;
    int64_t begin;
    int64_t end;
  };

  // The parked spans of one node on one resource. Concurrent waits all count in `total`.
  struct Waits {
    int32_t node;
    int32_t resource;
    int64_t count = 0;
    int64_t total = 0;
    int32_t longest = Trace::kNone;  // A span.
  };

  // The chain of causes that ends with the last step to succeed, earliest first and with no gaps.
  // Behind a node is the input that it got last, and behind the end of a wait, the node that ended
  // it. Behind a step is the last that ended before it and began on the same thread.
  std::vector<Stretch> critical_path;
  std::array<int64_t, 4> critical_time = {};  // By Activity.

  std::vector<Waits> waits;  // The greatest total first.

  // The spans that were parked together when the last wait was abandoned: it failed with no node to
  // end it, or outlasted the trace. After a deadlock or a timeout, these are the stuck nodes.
  // Empty if they were all cancelled within 200 ms of other work, as at the end of a program.
  std::vector<int32_t> stall;
};

// Requires: the trace's parts refer to each other correctly, as those from StopTrace() do.
TraceAnalysis AnalyzeTrace(const Trace& trace);

// The analysis in a few lines of valid UTF-8.
std::string SummarizeTrace(const Trace& trace);

}  // namespace millstream
