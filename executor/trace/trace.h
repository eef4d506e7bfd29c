// What a session did between Session::StartTrace() and StopTrace(), as plain data.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace millstream {

// Parts refer to each other by position, or with kNone. Times are nanoseconds since the start.
// Names and labels may hold any bytes.
struct Trace {
  static constexpr int32_t kNone = -1;

  // One kind of step, or a function that a dataset calls.
  struct Plan {
    std::string title;  // Such as 'a step to fetch "y"'.
  };

  // A node as it was planned. It follows its inputs in `nodes`.
  struct Node {
    struct Original {
      std::string name;
      std::string op;
    };

    std::string name;
    std::string op;
    std::string device;  // Such as "CPU:0". Empty for a feed or a result.
    int32_t plan = kNone;
    int32_t loop = kNone;  // The node of the loop whose body it is in.
    bool runs = false;     // If not, as for constants, feeds and NoOp, it never has a span.
    std::vector<int32_t> inputs = {};
    std::vector<int32_t> after = {};      // Control edges.
    std::vector<Original> absorbed = {};  // The graph's nodes that were fused into this one.
  };

  struct Lane {
    std::string name;  // "thread 1", or a device's name for its stream.
    bool is_stream = false;
  };

  // One call of a plan. People know it as "step N", where N is its `number`.
  struct Step {
    int64_t number = 0;
    int32_t plan = kNone;
    int64_t begin = 0;
    int64_t end = 0;
    bool ended = false;      // If not, `end` is the end of the trace.
    std::string error = {};  // The name of its status code, if it failed.
  };

  // A node's turn on a lane. Spans of one lane are disjoint or, for loops and functions, nested.
  // On a stream a span covers a whole run, and `node` is the run's last.
  struct Span {
    int32_t node = kNone;
    int32_t step = kNone;
    int32_t lane = kNone;
    int64_t ready = 0;  // When the last of what it follows was done.
    int64_t begin = 0;
    int64_t end = 0;
    int64_t done = 0;  // If it parked, when the wait ended (or the trace did). Otherwise `end`.
    bool parked = false;
    bool unfinished = false;  // Still parked at the end of the trace.
    bool failed = false;
    int32_t enabled_by = kNone;  // The span, of the same step, that was done at `ready`.
    int32_t woken_by = kNone;    // The span during which its wait ended; none for a host thread.
    int32_t resource = kNone;    // The one that it changed or waited for.
  };

  struct Resource {
    std::string kind;  // Such as "barrier" or "mutex".
    std::string name;
    std::string device;
  };

  // A resource after a change. It lasts until the resource's next one.
  struct State {
    // An element by its key or first value, or a variable's value.
    struct Item {
      std::string label;
      int shard = 0;
      int missing = 0;  // How many components have yet to arrive.
      bool operator==(const Item&) const = default;
    };

    int32_t resource = kNone;
    int64_t time = 0;
    int32_t span = kNone;  // What changed it.
    int64_t size = 0;      // Elements, complete or not. For a mutex, 1 while it is held.
    int64_t capacity = 0;  // Of each shard. Zero: no limit.
    int shards = 1;
    bool closed = false;
    std::vector<Item> items = {};  // The first few, of each shard.
    int64_t waiters = 0;

    // Step numbers. Zero is a host thread, or a step that began before the trace.
    int64_t holder = 0;                 // Of a mutex that is held.
    std::vector<int64_t> waiting = {};  // The first few waiters, in order.
  };

  int64_t begin = 0;  // Later than zero if the oldest events were dropped to bound memory.
  int64_t end = 0;
  std::vector<Plan> plans;
  std::vector<Node> nodes;
  std::vector<Lane> lanes;
  std::vector<Resource> resources;
  std::vector<Step> steps;    // By `begin`.
  std::vector<Span> spans;    // By `begin`, outer before inner.
  std::vector<State> states;  // By `time`.
};

}  // namespace millstream
