#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "millstream/executor/job_pool.h"
#include "millstream/executor/session_runtime.h"
#include "millstream/executor/tuner.h"

namespace millstream::executor {

class Overseer;

// A program with its kernels and schedules, which any number of jobs run at once. Thread-safe.
class Plan final : public Function, public std::enable_shared_from_this<Plan> {
 public:
  Plan(std::shared_ptr<SessionRuntime> runtime, Program program, std::string title,
       bool is_function);

  absl::Status Run(std::span<const Tensor> feeds, std::span<Tensor> results,
                   const RunOptions& options) const;
  void Start(std::span<const Tensor> feeds, const Wait& wait, Done<Tuple> done,
             Overseer* overseer = nullptr) const;

  std::span<const DType> parameter_types() const override { return feed_types_; }
  std::span<const DType> result_types() const override { return result_types_; }
  void Call(Tuple arguments, const Wait& wait, Done<Tuple> done) const override;

  // The rest is for jobs.

  SessionRuntime& runtime() const { return *runtime_; }
  Tuner& tuner() const { return tuner_; }
  bool is_function() const { return is_function_; }
  const std::string& title() const { return title_; }  // 'a step to fetch "y"'
  const Program& program() const { return program_; }
  bool takes_device_feed(size_t index) const;
  absl::Status CheckFeeds(std::span<const Tensor> feeds) const;

  // Whether a failed job should put back what it took: it can, because the plan writes to no
  // resource, and it may have to, because more than one node can wait.
  bool can_undo() const { return can_undo_; }

  void Recycle(std::unique_ptr<Job> job) const;

 private:
  std::unique_ptr<Job> Acquire() const;

  const std::shared_ptr<SessionRuntime> runtime_;
  const Program program_;
  const std::string title_;
  const bool is_function_;
  std::vector<DType> feed_types_;
  std::vector<PartialShape> feed_shapes_;
  std::vector<DType> result_types_;
  bool can_undo_ = false;

  mutable Tuner tuner_;
  mutable JobPool jobs_;
};

}  // namespace millstream::executor
