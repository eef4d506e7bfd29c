// What threads write while a trace is being recorded: small, fixed in size, and free of text.
#pragma once

#include <array>
#include <cstdint>
#include <variant>

#include "millstream/resources/snapshot.h"

namespace millstream::executor {

class Plan;
struct PlanNode;

// Times are nanoseconds since the trace began, and steps are known by their numbers.
namespace event {

struct StepBegan {
  int64_t time;
  uint32_t step;
  const Plan* plan;
};

struct StepEnded {
  int64_t time;
  uint32_t step;
  absl::StatusCode code;
};

// Written when the kernel returns, so after all that happened inside it.
struct Ran {
  enum How : uint8_t { kComputed, kFailed, kBeganToWait, kOnStream };

  int64_t begin;
  int64_t end;
  const PlanNode* node;
  uint32_t step;
  How how;
};

struct WaitEnded {
  int64_t time;
  const PlanNode* node;
  uint32_t step;
  bool failed;
};

// Its Waiting, if it has waiters, and its Glimpses come next.
struct Changed {
  int64_t time;
  uint32_t resource;
  uint32_t size;
  uint32_t capacity;
  uint32_t waiters;
  uint32_t holder;
  uint16_t shards;
  bool closed;
};

struct Waiting {
  uint32_t count;
  std::array<uint32_t, Snapshot::kMostWaiting> steps;
};

}  // namespace event

using Event = std::variant<event::Ran, event::StepBegan, event::StepEnded, event::WaitEnded,
                           event::Changed, event::Waiting, Glimpse>;

}  // namespace millstream::executor
