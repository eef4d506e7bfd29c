// One call of a plan, from its feeds to its results or its error.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "millstream/executor/lookout.h"
#include "millstream/executor/step.h"
#include "millstream/executor/trace/tracer.h"
#include "millstream/executor/verdict.h"

namespace millstream::executor {

// A job that succeeds goes back to its plan for the next call. One that fails is destroyed, and
// with it every value and lock that it held.
class Job final : public Step::Owner {
 public:
  explicit Job(const Plan& plan);

  bool reusable() const { return !control_->stopped(); }

  // Works on the job, and sleeps when it cannot, until the job has ended.
  absl::Status Run(std::span<const Tensor> feeds, std::span<Tensor> results,
                   const RunOptions& options);

  // Works on the job for as long as it can, and returns. `done` is called when the job has ended,
  // after it has gone back to its plan.
  static void Start(std::unique_ptr<Job> job, std::span<const Tensor> feeds, const Wait& wait,
                    Done<Tuple> done);

  // The rest is for steps, on any thread.

  JobControl& control() const { return *control_; }
  Client& client() const { return *client_; }
  Verdict& verdict() { return verdict_; }
  Lookout& lookout() { return lookout_; }
  const Tracer& tracer() const { return tracer_; }

  // Gives a frame the terms on which it waits.
  void Enrol(Step::Frame& frame, bool top_level);

 private:
  absl::Status Begin(std::span<const Tensor> feeds, const CancelToken& cancel);
  void Await(ReadyQueue& queue);
  void OnStepEnd() override;
  absl::Status End(std::span<Tensor> results);

  const Plan& plan_;
  const std::shared_ptr<JobControl> control_;
  std::array<std::unique_ptr<Step>, Schedule::kGrains> steps_;  // Each made on first use.
  uint32_t calls_ = 0;
  Verdict verdict_;
  Lookout lookout_;
  Tracer tracer_;

  // About the current call.
  Step* step_ = nullptr;
  Client* client_ = nullptr;
  bool measured_ = false;
  Clock::time_point began_;                    // If it is measured.
  const ReadyQueue* callers_queue_ = nullptr;  // If a caller blocks...
  std::atomic<bool> ended_ = false;
  std::shared_ptr<const Plan> keep_plan_;  // ...and if none does.
  Done<Tuple> done_;
};

}  // namespace millstream::executor
