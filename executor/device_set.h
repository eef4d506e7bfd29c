#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <absl/container/inlined_vector.h>

#include "millstream/core/lock.h"
#include "millstream/executor/session.h"

namespace millstream::executor {

// INVALID_ARGUMENT unless `request` has the form of a device name.
absl::Status CheckDeviceName(std::string_view request);

// The rank in the name of a device of a cluster. Nothing in a single process.
std::optional<int> RankInName(const Device& device);

// A request in a function's body, with the job and task of its `call` unless it has its own.
std::string InheritTask(const std::string& request, const std::string& call);

// A session's devices. Each is opened when something first asks for it. Thread-safe.
class DeviceSet {
 public:
  DeviceSet(const SessionOptions& options, std::shared_ptr<TaskRunner> pool, int rank, int ranks);

  // This process's rank, and a device's. Null is here.
  int rank() const { return rank_; }
  int RankOf(const Device* device) const {
    return ranks_ > 1 && device != nullptr ? *RankInName(*device) : rank_;
  }

  // The rank that a request insists on, if it does. Nothing in a single process.
  absl::StatusOr<std::optional<int>> RankNamedBy(std::string_view request) const;

  Device& first_cpu() const { return *first_cpu_; }

  // See Runtime::FindDevice(). A device of another rank is a stand-in, on which nothing runs.
  absl::StatusOr<Device*> Find(std::string_view request) ABSL_LOCKS_EXCLUDED(lock_);

  // Those that are open.
  absl::InlinedVector<Device*, 8> accelerators() const ABSL_LOCKS_EXCLUDED(lock_);

  // The open accelerators' own kernel for an op, or null.
  const KernelFactory* FindAcceleratorKernel(std::string_view op) const ABSL_LOCKS_EXCLUDED(lock_);

 private:
  std::string FullName(int rank, std::string_view type, int index) const;
  Device* Cpu(int index) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  absl::StatusOr<Device*> Gpu(int index) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  const int rank_;
  const int ranks_;
  const int cpu_count_;
  const GpuOptions gpu_options_;
  const std::shared_ptr<TaskRunner> pool_;
  const std::shared_ptr<Device> first_cpu_;
  mutable Lock lock_;
  const Platform* platform_ ABSL_GUARDED_BY(lock_);
  std::map<int, std::shared_ptr<Device>> other_cpus_ ABSL_GUARDED_BY(lock_);
  std::map<int, std::shared_ptr<Device>> gpus_ ABSL_GUARDED_BY(lock_);
  std::map<std::string, std::shared_ptr<Device>> stand_ins_ ABSL_GUARDED_BY(lock_);
};

}  // namespace millstream::executor
