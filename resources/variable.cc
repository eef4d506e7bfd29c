#include "millstream/resources/variable.h"

#include <algorithm>
#include <mutex>

#include "millstream/resources/snapshot.h"

namespace millstream {
namespace {

constexpr size_t kUsualCount = 3;  // Adam updates a weight and two moments.

bool IsAccelerator(const Device* device) { return device != nullptr && !device->is_host(); }

}  // namespace

bool Variable::initialized() const {
  const LockGuard guard(lock_);
  return value_.has_value();
}

absl::StatusOr<Tensor> Variable::Read() const {
  const LockGuard guard(lock_);
  if (!value_.has_value()) return WhyEmpty();
  return value_;
}

absl::Status Variable::Assign(Tensor value, bool keep_shape) {
  if (!value.has_value()) return InvalidArgument("cannot assign an empty Tensor to ", Title());
  Tensor stored = std::move(value).Stored();
  if (IsAccelerator(device()) || (stored.device() != nullptr && device() != nullptr)) {
    stored = device()->Adopt(std::move(stored));
  }
  const LockGuard guard(lock_);
  if (destroyed()) return Gone();
  if (value_.has_value() &&
      (stored.dtype() != value_.dtype() || (keep_shape && stored.shape() != value_.shape()))) {
    return InvalidArgument("cannot assign ", stored, " to ", Title(), ", which holds ", value_);
  }
  std::swap(value_, stored);  // The old value dies after the lock is released.
  ++changes_;
  Publish();
  return absl::OkStatus();
}

absl::Status Variable::Update(Device& device, absl::FunctionRef<absl::Status(Tensor&)> change) {
  {
    const LockGuard guard(lock_);
    const bool in_place =
        value_.has_value() && value_.writable() &&
        (device.is_host() ? !IsAccelerator(this->device()) && value_.device() == nullptr
                          : value_.device() == &device);
    if (in_place) {
      ++changes_;
      absl::Status status = change(value_);
      Publish();
      return status;
    }
  }
  Variable* const self = this;
  return UpdateAll(device, {&self, 1},
                   [&](std::span<Tensor* const> values) { return change(*values[0]); });
}

absl::Status Variable::UpdateAll(Device& device, std::span<Variable* const> variables,
                                 absl::FunctionRef<absl::Status(std::span<Tensor* const>)> change)
    ABSL_NO_THREAD_SAFETY_ANALYSIS {
  absl::InlinedVector<Variable*, kUsualCount> in_lock_order(variables.begin(), variables.end());
  std::ranges::sort(in_lock_order);
  if (auto* twice = std::ranges::adjacent_find(in_lock_order); twice != in_lock_order.end()) {
    return InvalidArgument((*twice)->Title(), " is updated twice by one op");
  }

  Tuple garbage;
  absl::InlinedVector<std::unique_lock<Lock>, kUsualCount> locks;
  const auto needs_download = [&](const Variable* variable) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return variable->value_.device() != nullptr && device.is_host();
  };
  while (true) {
    for (Variable* variable : in_lock_order) locks.emplace_back(variable->lock_);
    if (std::ranges::none_of(variables, needs_download)) break;
    locks.clear();
    for (Variable* variable : variables) variable->MoveTo(device);
  }

  absl::InlinedVector<Tensor*, kUsualCount> values;
  for (Variable* variable : variables) {
    if (!variable->value_.has_value()) return variable->WhyEmpty();
    variable->MakeWritable(device, garbage);
    ++variable->changes_;
    values.push_back(&variable->value_);
  }
  absl::Status status = change({values.data(), values.size()});
  for (const Variable* variable : variables) variable->Publish();
  locks.clear();

  for (Variable* variable : variables) {
    if (device.is_host() && IsAccelerator(variable->device()))
      variable->MoveTo(*variable->device());
  }
  return status;
}

absl::Status Variable::WhyEmpty() const {
  if (destroyed()) return Gone();
  return FailedPrecondition(Title(), " has no value. Run its initializer or restore it first");
}

void Variable::MakeWritable(Device& device, Tuple& garbage) {
  if (!device.is_host()) value_ = device.Adopt(Tensor(value_));
  if (value_.writable()) return;
  Tensor copy;
  if (StaysOnHost(value_.dtype())) {
    copy = value_.Clone();
  } else {
    copy = device.Allocate(value_.dtype(), value_.shape());
    const StridedCopy::Side dense = StridedCopy::Dense(value_.shape());
    device.Copy(StridedCopy::Of(value_.shape(), dense, dense).Simplified(), value_, copy);
  }
  garbage.push_back(std::exchange(value_, std::move(copy)));
}

// Does nothing if the value changes meanwhile.
void Variable::MoveTo(Device& device) {
  Tensor value;
  uint64_t changes = 0;
  {
    const LockGuard guard(lock_);
    if (!value_.has_value()) return;
    value = value_;
    changes = changes_;
  }
  value = device.Adopt(std::move(value));
  const LockGuard guard(lock_);
  if (changes == changes_) std::swap(value_, value);
}

std::string Variable::State() const {
  return value_.has_value() ? ToString(value_) : "uninitialised";
}

void Variable::Depict(Snapshot& snapshot) const {
  if (!value_.has_value()) return;
  snapshot.size = 1;
  snapshot.items.emplace_back(value_);
}

bool Variable::Discard(Guard& guard) {
  guard.DropLater(std::exchange(value_, {}));
  ++changes_;
  return true;
}

}  // namespace millstream
