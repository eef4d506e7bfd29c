#pragma once

#include <span>

#include <absl/functional/function_ref.h>

#include "millstream/core/device.h"
#include "millstream/resources/resource.h"

namespace millstream {

// A tensor that steps read and replace. Its first value fixes its dtype. On an accelerator the
// value lies in device memory. No call parks.
//
// A kernel on an accelerator takes a variable's lock in the middle of a run, which a download may
// have to wait for. So values move between devices only while the lock is free.
class Variable final : public Resource {
 public:
  static constexpr std::string_view kKind = "variable";
  static constexpr bool kCreatedOnUse = true;

  Variable() : Resource(kKind) {}

  bool initialized() const ABSL_LOCKS_EXCLUDED(lock_);

  // The value, which later changes do not affect. FAILED_PRECONDITION if there is none yet.
  absl::StatusOr<Tensor> Read() const ABSL_LOCKS_EXCLUDED(lock_);

  // INVALID_ARGUMENT if the dtype would change or, with `keep_shape`, the shape.
  absl::Status Assign(Tensor value, bool keep_shape = false) ABSL_LOCKS_EXCLUDED(lock_);

  // Calls `change` once, under the lock, with the value in the memory of `device` and safe to write
  // in place. `change` checks before it writes, keeps the dtype, and uses no other variable.
  // Requires: if `device` is an accelerator, the caller is between its BeginRun() and EndRun().
  absl::Status Update(Device& device, absl::FunctionRef<absl::Status(Tensor& value)> change);

  // The same for several variables at once. INVALID_ARGUMENT if one is listed twice.
  static absl::Status UpdateAll(Device& device, std::span<Variable* const> variables,
                                absl::FunctionRef<absl::Status(std::span<Tensor* const>)> change);

 private:
  absl::Status WhyEmpty() const;
  void MakeWritable(Device& device, Tuple& garbage) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void MoveTo(Device& device) ABSL_LOCKS_EXCLUDED(lock_);

  std::string State() const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Depict(Snapshot& snapshot) const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool Discard(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  Tensor value_ ABSL_GUARDED_BY(lock_);
  uint64_t changes_ ABSL_GUARDED_BY(lock_) = 0;
};

}  // namespace millstream
