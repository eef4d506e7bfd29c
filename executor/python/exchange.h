// A step's values on their way in and out.
#pragma once

#include "millstream/core/tensor.h"
#include "millstream/executor/python/binding.h"
#include "millstream/executor/session.h"

namespace millstream::python {

using Fetches = Typed<"millstream._types.Fetches">;

class Exchange {
 public:
  using Tensors = absl::InlinedVector<Tensor, 4>;

  void Feed(std::string_view name, nb::handle value);

  // These give the feeds the step's dtypes and run it. The first needs no GIL.
  absl::Status Run(const PreparedStep& step, const StepSpec& spec, const RunOptions& options);
  void Run(Session& session, const StepSpec& spec, Timeout timeout);

  // Copies of the feeds in the step's dtypes, for a step that outlasts the call.
  std::vector<Tensor> KeepFeeds(const PreparedStep& step, const StepSpec& spec) const;

  std::span<Tensor> results() { return results_; }

 private:
  // Leaves `converted` empty if the feeds are right as they are.
  absl::Status Convert(const PreparedStep& step, const StepSpec& spec, Tensors& converted) const;

  Tensors feeds_;  // They stay until the GIL is back, since they may refer to arrays.
  Tensors results_;
};

// Gives results the form that the fetches had: one array, a list or a dict.
class ResultForm {
 public:
  // Sets the fetches of `spec`.
  ResultForm(nb::handle fetches, StepSpec& spec);

  nb::any operator()(std::span<Tensor> results) const;

 private:
  bool single_ = false;
  nb::object keys_;  // Of a dict.
};

}  // namespace millstream::python
