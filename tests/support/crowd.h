// Many steps that wait for one resource, for the load test, its benchmark and the soak.
#pragma once

#include <condition_variable>
#include <mutex>

#include "millstream/executor/session.h"

namespace millstream::testing {

// A way to wait. Each step is fed its "index" in the crowd, and a number that no earlier crowd has
// had: as the scalar "i" and the vectors "row" and "key".
struct Predicament {
  std::string name;
  std::vector<Node> nodes;  // "wait" waits, and each run of "serve" lets one such step finish.
  std::string carrier;      // The output of one of those two that gives an element's number.
  std::string set_up = {};  // Runs once.
  std::string supply = {};  // Runs twice for each step that will wait.
  std::string tidy = {};    // Runs before each gathering.
};

std::vector<Predicament> Predicaments();

// A session on two threads. Failures throw.
class Crowd {
 public:
  explicit Crowd(const Predicament& predicament);

  // Starts steps 0 to `count` - 1, and, unless they have a deadline, returns when all are parked.
  void Gather(int64_t count, Deadline deadline = kNever);

  // Each returns when as many steps have ended as it was given.
  void Serve(std::span<const int64_t> steps);
  void Cancel(std::span<const int64_t> steps);
  void AwaitEnds(int64_t count);

  // Of the latest gathering.
  int64_t CountEnded(absl::StatusCode code) const;
  int64_t CountDistinctElements() const;

  int64_t steps_run() const { return steps_run_; }

 private:
  struct Member {
    CancelSource canceller;
    absl::StatusCode code = absl::StatusCode::kUnknown;
    std::optional<int64_t> element;
  };

  PreparedStep Prepare(const std::string& node);
  std::vector<Tensor> Feeds(int64_t step) const;
  std::vector<Tensor> Run(const PreparedStep& step, int64_t number);

  const Predicament predicament_;
  std::vector<Member> members_;
  std::vector<int64_t> served_elements_;
  std::mutex mutex_;
  std::condition_variable all_ended_;
  int64_t ends_ = 0;  // Less those that have been awaited.
  int64_t first_number_ = 0;
  int64_t steps_run_ = 0;
  std::unique_ptr<Session> session_;
};

// 0 to `count` - 1, in a fixed random order.
std::vector<int64_t> ShuffledSteps(int64_t count);

}  // namespace millstream::testing
