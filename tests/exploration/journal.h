// What happened in one schedule: when each step and each op began and ended, and with what result.
#pragma once

#include <atomic>
#include <climits>
#include <span>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "millstream/tests/exploration/program.h"

namespace millstream::exploration {

// The number of an event. They are even, so that there is a moment between any two.
using Time = int;
inline constexpr Time kNotYet = INT_MAX;

// An op's outputs one after another, with a number for each element.
using Values = std::vector<int64_t>;

struct Span {
  bool Contains(Time time) const { return start < time && time < finish; }
  bool Overlaps(const Span& other) const { return start < other.finish && other.start < finish; }

  Time start = kNotYet;
  Time finish = kNotYet;
};

// One step, from its client's point of view.
struct Run : Span {
  int step = 0;
  bool has_deadline = false;
  Time cancelled = kNotYet;
  absl::Status status;
  Values fetched;
};

// One execution of an action.
struct Op : Span {
  Action action{};
  const Run* run = nullptr;  // Null for a reset.
  int turn = 0;
  Time returned = kNotYet;  // When its kernel did. By then it has finished or stands in line.
  absl::Status status;
  Values values;               // For an increment or a sharded get, what it was given comes first.
  bool stopped = false;        // Whether its step had been told to stop when it finished.
  const Op* undone = nullptr;  // The take that a put-back is for.
};

// A moment when no call into a resource was under way.
struct Pause {
  Time time;
  bool idle;  // Whether nothing was ready to run either.
};

// Every atomic access is relaxed, and each field has one writer, so that keeping the journal orders
// no threads and hides no race from ThreadSanitizer. Read it only after the steps have ended.
class Journal {
 public:
  // Forgets the last schedule.
  void Begin(const Program& program);

  Time Now() { return clock_.fetch_add(2, std::memory_order_relaxed); }
  bool HasMovedSince(Time time) const { return clock_.load(std::memory_order_relaxed) > time + 2; }

  Op& Start(const Action& action, const Op* undone = nullptr);
  std::span<const Op> ops() const {
    return std::span(ops_).first(used_.load(std::memory_order_relaxed));
  }

  // The incarnation that the latest initialisation of a sharded iterator returned.
  std::atomic<int64_t>& incarnation(int place) { return incarnations_[place]; }

  const Program& program() const { return *program_; }

  std::vector<Run> runs;  // By step, since each runs at most once.
  std::vector<Pause> pauses;
  Span closing;  // Of the session.

 private:
  static constexpr size_t kMostOps = 4096;

  const Program* program_ = nullptr;
  std::atomic<Time> clock_ = 0;
  std::atomic<size_t> used_ = 0;
  std::vector<Op> ops_ = std::vector<Op>(kMostOps);
  std::vector<int> turns_;  // By action.
  std::vector<std::atomic<int64_t>> incarnations_;
};

std::string ToString(const Op& op);
std::string ToString(const Journal& journal);

}  // namespace millstream::exploration
