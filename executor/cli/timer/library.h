// A session on any shared library that exports TensorFlow's C API. Errors end the process.
#pragma once

#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "millstream/executor/c_api/c_api.h"

namespace millstream::timer {

using Json = nlohmann::json;

[[noreturn]] void Fail(const std::string& message);
std::string ReadFile(const std::string& path);

struct LoadedModel {
  // Loads the library at `path`, once in a process, and then the model that `plan` names.
  LoadedModel(const std::string& path, const Json& plan, const std::string& graph_def,
              const std::string& config);

  static std::string Version();

  TF_Graph* graph = nullptr;
  TF_Session* session = nullptr;
};

// One client's step, with its feeds ready.
class Step {
 public:
  // A feed takes its value from `inputs` if that has its name. Otherwise it is made up, in float32.
  Step(const LoadedModel& model, const Json& spec, const Json& inputs);

  // Adds the results to `kept`, unless that is null.
  void Run(Json* kept = nullptr);

 private:
  TF_Session* session_;
  TF_Status* status_;
  std::vector<TF_Output> feeds_;
  std::vector<TF_Tensor*> values_;
  std::vector<TF_Output> fetches_;
  std::vector<TF_Tensor*> results_;
  std::vector<TF_Operation*> targets_;
};

}  // namespace millstream::timer
