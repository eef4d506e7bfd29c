#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include <absl/container/inlined_vector.h>

#include "millstream/core/lock.h"
#include "millstream/executor/session.h"

namespace millstream::executor {

// INVALID_ARGUMENT unless `request` has the form of a device name.
absl::Status CheckDeviceName(std::string_view request);

// A session's devices. Each is opened when something first asks for it. Thread-safe.
class DeviceSet {
 public:
  DeviceSet(const SessionOptions& options, std::shared_ptr<TaskRunner> pool);

  Device& first_cpu() const { return *first_cpu_; }

  // See Runtime::FindDevice().
  absl::StatusOr<Device*> Find(std::string_view request) ABSL_LOCKS_EXCLUDED(lock_);

  // Those that are open.
  absl::InlinedVector<Device*, 8> accelerators() const ABSL_LOCKS_EXCLUDED(lock_);

  // The open accelerators' own kernel for an op, or null.
  const KernelFactory* FindAcceleratorKernel(std::string_view op) const ABSL_LOCKS_EXCLUDED(lock_);

 private:
  Device* Cpu(int index) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  absl::StatusOr<Device*> Gpu(int index) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  const int cpu_count_;
  const GpuOptions gpu_options_;
  const std::shared_ptr<TaskRunner> pool_;
  const std::shared_ptr<Device> first_cpu_;
  mutable Lock lock_;
  const Platform* platform_ ABSL_GUARDED_BY(lock_);
  std::map<int, std::shared_ptr<Device>> other_cpus_ ABSL_GUARDED_BY(lock_);
  std::map<int, std::shared_ptr<Device>> gpus_ ABSL_GUARDED_BY(lock_);
};

}  // namespace millstream::executor
