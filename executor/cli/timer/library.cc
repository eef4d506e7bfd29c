#include "millstream/executor/cli/timer/library.h"

#include <cmath>
#include <cstring>
#include <fstream>
#include <iostream>
#include <numeric>
#include <sstream>

#include <dlfcn.h>

namespace millstream::timer {
namespace {

void* library = nullptr;

void* Symbol(const char* name) {
  void* address = dlsym(library, name);
  if (address == nullptr) Fail(std::string("the library has no function ") + name);
  return address;
}

// The library's function of that name. The look-up happens once for each place that calls it.
#define API(name)                                                                     \
  ([] {                                                                               \
    static auto* const function = reinterpret_cast<decltype(&(name))>(Symbol(#name)); \
    return function;                                                                  \
  }())

void Check(const TF_Status* status) {
  if (API(TF_GetCode)(status) != TF_OK) Fail(API(TF_Message)(status));
}

TF_Output Find(TF_Graph* graph, const std::string& name) {
  const size_t colon = name.find(':');
  const std::string node = name.substr(0, colon);
  TF_Operation* operation = API(TF_GraphOperationByName)(graph, node.c_str());
  if (operation == nullptr) Fail("there is no node " + node);
  return {operation, colon == std::string::npos ? 0 : std::stoi(name.substr(colon + 1))};
}

TF_Tensor* Allocate(TF_DataType dtype, const std::vector<int64_t>& shape, size_t bytes) {
  TF_Tensor* tensor =
      API(TF_AllocateTensor)(dtype, shape.data(), static_cast<int>(shape.size()), bytes);
  if (tensor == nullptr) Fail("cannot allocate an input");
  return tensor;
}

TF_Tensor* MakeUp(const std::vector<int64_t>& shape) {
  const size_t count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  TF_Tensor* tensor = Allocate(TF_FLOAT, shape, count * sizeof(float));
  auto* data = static_cast<float*>(API(TF_TensorData)(tensor));
  for (size_t i = 0; i < count; ++i) {
    data[i] = std::sin(0.7F + (0.37F * static_cast<float>(i % 10007)));
  }
  return tensor;
}

TF_Tensor* FromJson(const Json& value) {
  const auto dtype = value["dtype"].get<TF_DataType>();
  const Json& parts = value["parts"];
  if (dtype != TF_STRING) {
    const Json::binary_t& bytes = parts[0].get_binary();
    TF_Tensor* tensor = Allocate(dtype, value["shape"], bytes.size());
    std::ranges::copy(bytes, static_cast<uint8_t*>(API(TF_TensorData)(tensor)));
    return tensor;
  }
  TF_Tensor* tensor = Allocate(dtype, value["shape"], parts.size() * sizeof(TF_TString));
  for (auto* string = static_cast<TF_TString*>(API(TF_TensorData)(tensor));
       const Json& part : parts) {
    const Json::binary_t& bytes = part.get_binary();
    API(TF_StringInit)(string);
    API(TF_StringCopy)(string++, reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return tensor;
}

Json ToJson(const TF_Tensor* tensor) {
  const TF_DataType dtype = API(TF_TensorType)(tensor);
  Json value = {{"dtype", dtype}, {"shape", Json::array()}, {"parts", Json::array()}};
  for (int axis = 0; axis < API(TF_NumDims)(tensor); ++axis) {
    value["shape"].push_back(API(TF_Dim)(tensor, axis));
  }
  const auto add = [&](const void* data, size_t size) {
    const auto* bytes = static_cast<const uint8_t*>(data);
    value["parts"].push_back(Json::binary(std::vector(bytes, bytes + size)));
  };
  const void* data = API(TF_TensorData)(tensor);
  if (dtype == TF_STRING) {
    const auto* strings = static_cast<const TF_TString*>(data);
    for (int64_t i = 0; i < API(TF_TensorElementCount)(tensor); ++i) {
      add(API(TF_StringGetDataPointer)(strings + i), API(TF_StringGetSize)(strings + i));
    }
  } else if (dtype != TF_RESOURCE && dtype != TF_VARIANT) {
    add(data, API(TF_TensorByteSize)(tensor));
  }
  return value;
}

}  // namespace

void Fail(const std::string& message) {
  std::cerr << message << "\n";
  std::_Exit(1);
}

std::string ReadFile(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) Fail("cannot read " + path);
  return (std::ostringstream() << file.rdbuf()).str();
}

LoadedModel::LoadedModel(const std::string& path, const Json& plan, const std::string& graph_def,
                         const std::string& config) {
  library = dlopen(path.c_str(), RTLD_LAZY);
  if (library == nullptr) Fail(dlerror());
  TF_Status* status = API(TF_NewStatus)();
  graph = API(TF_NewGraph)();
  TF_SessionOptions* options = API(TF_NewSessionOptions)();
  API(TF_SetConfig)(options, config.data(), config.size(), status);
  Check(status);
  if (plan.contains("saved_model")) {
    std::vector<const char*> tags;
    for (const Json& tag : plan["tags"]) tags.push_back(tag.get_ref<const std::string&>().c_str());
    session = API(TF_LoadSessionFromSavedModel)(
        options, nullptr, plan["saved_model"].get<std::string>().c_str(), tags.data(),
        static_cast<int>(tags.size()), graph, nullptr, status);
  } else {
    const TF_Buffer buffer{graph_def.data(), graph_def.size(), nullptr};
    API(TF_GraphImportGraphDef)(graph, &buffer, API(TF_NewImportGraphDefOptions)(), status);
    Check(status);
    session = API(TF_NewSession)(graph, options, status);
  }
  Check(status);
}

std::string LoadedModel::Version() { return API(TF_Version)(); }

Step::Step(const LoadedModel& model, const Json& spec, const Json& inputs)
    : session_(model.session), status_(API(TF_NewStatus)()) {
  for (const auto& [name, shape] : spec["feeds"].items()) {
    feeds_.push_back(Find(model.graph, name));
    values_.push_back(inputs.contains(name) ? FromJson(inputs[name]) : MakeUp(shape));
  }
  for (const Json& name : spec["fetches"]) fetches_.push_back(Find(model.graph, name));
  for (const Json& name : spec["targets"]) targets_.push_back(Find(model.graph, name).oper);
  results_.resize(fetches_.size());
}

void Step::Run(Json* kept) {
  API(TF_SessionRun)(session_, nullptr, feeds_.data(), values_.data(),
                     static_cast<int>(feeds_.size()), fetches_.data(), results_.data(),
                     static_cast<int>(fetches_.size()), targets_.data(),
                     static_cast<int>(targets_.size()), nullptr, status_);
  Check(status_);
  for (TF_Tensor* result : results_) {
    if (kept != nullptr) kept->push_back(ToJson(result));
    API(TF_DeleteTensor)(result);
  }
}

}  // namespace millstream::timer
