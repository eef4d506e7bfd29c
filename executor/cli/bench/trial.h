// The step that `millstream bench` times, with a value for each of its inputs.
#pragma once

#include <string>
#include <vector>

#include "millstream/executor/cli/commands.h"
#include "millstream/executor/session.h"

namespace millstream::cli {

struct Trial {
  // Fetches what `run` would, or else the outputs that nothing reads. An input that the step needs
  // and the user has not fed gets a generated value.
  static absl::StatusOr<Trial> From(const BenchArguments& arguments, const Model& model,
                                    Session& session);

  StepSpec spec;
  std::vector<Tensor> values;  // By feed, as are the next two.
  std::vector<std::string> feed_labels;
  std::vector<bool> generated;
  std::vector<std::string> fetch_labels;
};

}  // namespace millstream::cli
