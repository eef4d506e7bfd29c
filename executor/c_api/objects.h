// What the C API's opaque types are, where more than one file must know.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "millstream/core/allocator.h"
#include "millstream/core/formats/model.h"
#include "millstream/core/lock.h"
#include "millstream/executor/c_api/c_api.h"
#include "millstream/executor/inference/facts.h"

struct TF_Status {
  // Records the status that `action` returns, or the exception that it throws.
  template <typename Action>
  void SetFrom(Action action) noexcept {
    try {
      const absl::Status result = action();
      if (!result.ok() || code != TF_OK) Set(result);
    } catch (...) {
      Set(millstream::CurrentExceptionAsStatus());
    }
  }
  void Set(const absl::Status& status);

  TF_Code code = TF_OK;
  std::string message;
};

struct TF_Tensor : millstream::BlockAllocated {
  ~TF_Tensor() { delete mirror.load(std::memory_order_relaxed); }

  // The tensor as the caller has left it.
  millstream::Tensor Current() const;

  millstream::Tensor value;

  // What TF_TensorData() shows when it cannot show `value`: a private copy if others share the
  // value, and for strings the bytes of an array of TF_TString. Set once, and owned.
  std::atomic<millstream::Tensor*> mirror = nullptr;
};

namespace millstream::c_api {
class SharedGraph;
}

// Its address and its node never change.
struct TF_Operation {
  const millstream::Node& node;
  millstream::c_api::SharedGraph& owner;
};

namespace millstream::c_api {

class SharedGraph {
 public:
  SharedGraph();

  // Null if absent.
  TF_Operation* Find(std::string_view name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock);

  GraphFacts& facts() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock);

  Lock lock;
  Graph graph ABSL_GUARDED_BY(lock);

  // What signatures state. It joins the facts when they are first asked for, if ever.
  std::vector<TensorInfo> stated ABSL_GUARDED_BY(lock);

 private:
  GraphFacts facts_ ABSL_GUARDED_BY(lock);
  std::unordered_map<const Node*, TF_Operation> operations_ ABSL_GUARDED_BY(lock);
};

inline const Node& NodeOf(const TF_Operation* operation) { return operation->node; }

// "node:1", or with Endpoint::kControl "^node". INVALID_ARGUMENT if the operation is null.
absl::StatusOr<std::string> NameOf(TF_Output output);

// A negative rank is an unknown one.
PartialShape ToPartialShape(const int64_t* dims, int rank);

template <typename T>
std::span<T> SpanOf(T* first, int count) {
  return {first, static_cast<size_t>(std::max(count, 0))};
}

inline std::string_view BytesOf(const TF_Buffer& buffer) {
  return {static_cast<const char*>(buffer.data), buffer.length};
}

// Gives an empty buffer a copy of `bytes`.
void Fill(TF_Buffer& buffer, std::string_view bytes);

}  // namespace millstream::c_api

struct TF_Graph {
  std::shared_ptr<millstream::c_api::SharedGraph> shared;  // Sessions share it.
};
