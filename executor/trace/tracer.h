#pragma once

#include <memory>

#include "millstream/executor/program.h"

namespace millstream::executor {

class Plan;
class Recorder;

// What one job tells a trace. Between Begin() and End(), any thread may use the const methods.
class Tracer {
 public:
  bool on() const { return recorder_ != nullptr; }

  // Turns the tracer on, if the plan's session is being traced.
  void Begin(const Plan& plan, Client& client);

  // The rest requires on().

  void End(const absl::Status& status, Client& client);
  int64_t Now() const;

  // The node's kernel, called at `begin`, has returned. Gives the time, which begins the next.
  int64_t Computed(const PlanNode& node, int64_t begin, bool failed) const;
  void BeganToWait(const PlanNode& node, int64_t begin) const;

  // On the thread that ends the wait, perhaps before the kernel has returned.
  void WaitEnded(const PlanNode& node, bool failed) const;

  // The run that ends with `last` has gone to its accelerator. Its span ends when that says so.
  void Submitted(const PlanNode& last) const;

 private:
  std::shared_ptr<Recorder> recorder_;
  uint32_t step_ = 0;
};

}  // namespace millstream::executor
