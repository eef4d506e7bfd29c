// Turns the names and values on a command line into those of a graph.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "millstream/executor/cli/commands.h"
#include "millstream/executor/session.h"

namespace millstream::cli {

struct Request {
  struct Feed {
    std::string label;  // As the user wrote it.
    std::string tensor;
    std::string value;
    bool is_placeholder;
  };

  static absl::StatusOr<Request> From(const RunArguments& arguments, const Model& model);

  const Signature* signature = nullptr;  // The model's, if one applies.
  std::vector<Feed> feeds;               // Two of a signature's inputs may be one tensor.
  std::vector<std::string> fetch_labels;
  std::vector<std::string> fetches;
  std::string advice;  // Worth adding to an error, if not empty.
};

// Reads a .npy file or a literal.
absl::StatusOr<Tensor> ReadValue(const std::string& value, DType dtype);

bool IsPlaceholder(const std::string& tensor, const Graph& graph);

// "x:0" for "x".
std::string WithOutputIndex(const std::string& tensor);

}  // namespace millstream::cli
