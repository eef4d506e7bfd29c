// Makes a kernel from a plain function or lambda. Each parameter's type says where it comes from:
//
//   const Tensor&      the schema's next input
//   Tensor             the same, moved in if this is its last reader, so its buffer can be reused
//   Inputs, Tuple      the next input list: borrowed, or Stored() for keeping
//   float, double, int64_t, bool, std::string_view
//                      the next input, which must be a scalar (int32 or int64 for int64_t)
//   Ints               the next input: an int32 or int64 scalar or vector
//   const Attr<T>&     the schema's next attribute
//   const S&           made at planning by `static StatusOr<S> S::FromNode(const KernelSetup&)`
//   Device&, Runtime&  where the node runs
//   const Wait&        the terms on which the step waits
//   Done<R>            makes the kernel one that may park; it then returns void or a Status, and an
//                      error means that it has not called the Done and never will
//
// The result R, which may be wrapped in a StatusOr, is void, a Tensor, a Tuple of all the outputs,
// one element for a scalar, or anything with `Tuple ToTuple() &&`. Specialise Parameter for more.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "millstream/core/kernel.h"

namespace millstream {

using Ints = absl::InlinedVector<int64_t, kMaxRank>;

// The elements of an int32 or int64 host tensor of any rank.
absl::StatusOr<Ints> ToInts(const Tensor& tensor);

template <typename T>
struct Attr {
  const T& operator*() const { return value; }
  const T* operator->() const { return &value; }
  T value;
};

// A list of tensors that the kernel may read until it returns.
class Inputs {
 public:
  explicit Inputs(std::span<const Tensor* const> tensors) : tensors_(tensors) {}

  class Iterator {
   public:
    explicit Iterator(const Tensor* const* at) : at_(at) {}
    const Tensor& operator*() const { return **at_; }
    void operator++() { ++at_; }
    bool operator==(const Iterator&) const = default;

   private:
    const Tensor* const* at_;
  };

  size_t size() const { return tensors_.size(); }
  bool empty() const { return tensors_.empty(); }
  const Tensor& operator[](size_t index) const { return *tensors_[index]; }
  Iterator begin() const { return Iterator(tensors_.data()); }
  Iterator end() const { return Iterator(tensors_.data() + size()); }

 private:
  std::span<const Tensor* const> tensors_;
};

// Deals out a node's inputs and attributes to a function's parameters, in order.
class Binder {
 public:
  struct Input {
    uint32_t first = 0;
    uint32_t count = 0;
    std::string name;
  };

  explicit Binder(const KernelSetup& setup) : setup_(setup) {}

  const KernelSetup& setup() const { return setup_; }
  Input NextInput(bool as_list = false);
  std::string_view NextAttribute();

  // The value, or a default one after recording the error.
  template <typename T>
  T Unwrap(absl::StatusOr<T> result) {
    status.Update(result.status());
    return result.ok() ? *std::move(result) : T{};
  }

  absl::Status status;
  Kernel kernel;

 private:
  const KernelSetup& setup_;
  size_t inputs_dealt_ = 0;
  size_t ports_dealt_ = 0;
  size_t attributes_dealt_ = 0;
};

// Supplies a parameter of type P. It is constructed from a Binder at planning; in each call,
// `Get(call, error)` returns something that converts to P, or sets `error`.
template <typename P>
class Parameter;

class InputParameter {
 public:
  explicit InputParameter(Binder& binder, bool as_list = false)
      : input_(binder.NextInput(as_list)) {}

 protected:
  // The input if it is a scalar of `dtype`, otherwise null after setting `error`.
  const Tensor* Scalar(const Call& call, DType dtype, absl::Status& error) const;

  Binder::Input input_;
};

template <>
class Parameter<const Tensor&> : InputParameter {
 public:
  using InputParameter::InputParameter;
  const Tensor& Get(const Call& call, absl::Status& /*error*/) const {
    return call.input(input_.first);
  }
};

template <>
class Parameter<Tensor> : InputParameter {
 public:
  using InputParameter::InputParameter;
  Tensor Get(const Call& call, absl::Status& /*error*/) const {
    return call.TakeInput(input_.first);
  }
};

template <>
class Parameter<Inputs> : InputParameter {
 public:
  explicit Parameter(Binder& binder) : InputParameter(binder, /*as_list=*/true) {}
  Inputs Get(const Call& call, absl::Status& /*error*/) const {
    return Inputs({call.operands + input_.first, input_.count});
  }
};

template <>
class Parameter<Tuple> : InputParameter {
 public:
  explicit Parameter(Binder& binder) : InputParameter(binder, /*as_list=*/true) {}
  Tuple Get(const Call& call, absl::Status& error) const;
};

template <typename P>
  requires std::same_as<P, int64_t> || std::same_as<P, bool> || std::same_as<P, std::string_view> ||
           std::same_as<P, Ints>
class Parameter<P> : InputParameter {
 public:
  using InputParameter::InputParameter;
  P Get(const Call& call, absl::Status& error) const;
};
// clang-format off
template <> int64_t Parameter<int64_t>::Get(const Call&, absl::Status&) const;
template <> bool Parameter<bool>::Get(const Call&, absl::Status&) const;
template <> std::string_view Parameter<std::string_view>::Get(const Call&, absl::Status&) const;
template <> Ints Parameter<Ints>::Get(const Call&, absl::Status&) const;
// clang-format on

template <std::floating_point P>
class Parameter<P> : InputParameter {
 public:
  using InputParameter::InputParameter;
  P Get(const Call& call, absl::Status& error) const {
    const Tensor* input = &call.input(input_.first);
    if (input->dtype() != kDTypeOf<P> || input->rank() != 0 || input->buffer() != nullptr)
        [[unlikely]] {
      input = Scalar(call, kDTypeOf<P>, error);
    }
    return input != nullptr ? *input->data<P>() : P{};
  }
};

template <>
class Parameter<const Ints&> : public Parameter<Ints> {
 public:
  using Parameter<Ints>::Parameter;
};

template <typename T>
class Parameter<const Attr<T>&> {
 public:
  explicit Parameter(Binder& binder)
      : attr_{binder.Unwrap(binder.setup().attrs.Get<T>(binder.NextAttribute()))} {}
  const Attr<T>& Get(const Call& /*call*/, absl::Status& /*error*/) const { return attr_; }

 private:
  Attr<T> attr_;
};

template <typename S>
  requires requires(const KernelSetup& setup) { S::FromNode(setup); }
class Parameter<const S&> {
 public:
  explicit Parameter(Binder& binder) : state_(S::FromNode(binder.setup())) {
    binder.status.Update(state_.status());
  }
  const S& Get(const Call& /*call*/, absl::Status& /*error*/) const { return *state_; }

 private:
  absl::StatusOr<S> state_;
};

// Also a subclass of Device, for a kernel that is registered only on that kind.
template <std::derived_from<Device> D>
class Parameter<D&> {
 public:
  explicit Parameter(Binder& binder) : device_(static_cast<D&>(binder.setup().device)) {}
  D& Get(const Call& /*call*/, absl::Status& /*error*/) const { return device_; }

 private:
  D& device_;
};

template <>
class Parameter<Runtime&> {
 public:
  explicit Parameter(Binder& binder) : runtime_(binder.setup().runtime) {}
  Runtime& Get(const Call& /*call*/, absl::Status& /*error*/) const { return runtime_; }

 private:
  Runtime& runtime_;
};

template <>
class Parameter<const Wait&> {
 public:
  explicit Parameter(Binder& binder) { binder.kernel.needs_frame = true; }
  static const Wait& Get(const Call& call, absl::Status& /*error*/) { return call.frame->wait; }
};

// Moves a kernel's result to the call's outputs, after checking its count and dtypes.
class ResultWriter {
 public:
  explicit ResultWriter(const KernelSetup& setup);

  absl::Status Write(const Call& call, Tensor&& result) const {
    return WriteAll(call, {&result, 1});
  }
  absl::Status Write(const Call& call, Tuple&& results) const {
    return WriteAll(call, {results.data(), results.size()});
  }
  static absl::Status Write(const Call& /*call*/, absl::Status&& status) {
    return std::move(status);
  }
  template <typename R>
  absl::Status Write(const Call& call, absl::StatusOr<R>&& result) const {
    return result.ok() ? Write(call, *std::move(result)) : std::move(result).status();
  }
  template <Element T>
  absl::Status Write(const Call& call, T&& result) const {
    if constexpr (IsPlain(kDTypeOf<T>)) {
      if (types_.size() == 1 && types_[0] == kDTypeOf<T>) [[likely]] {
        call.output(0).ResetInline(kDTypeOf<T>, Shape());
        *call.output(0).mutable_data<T>() = result;
        return absl::OkStatus();
      }
    }
    return Write(call, Tensor::Scalar<T>(std::forward<T>(result)));
  }
  template <typename R>
    requires requires(R result) { std::move(result).ToTuple(); }
  absl::Status Write(const Call& call, R&& result) const {
    return Write(call, std::forward<R>(result).ToTuple());
  }

 private:
  absl::Status WriteAll(const Call& call, std::span<Tensor> results) const;

  absl::InlinedVector<DType, 8> types_;
};

template <typename Outcome>
class Parameter<absl::AnyInvocable<void(Outcome&&) &&>> {
 public:
  explicit Parameter(Binder& binder) : writer_(binder.setup()) { binder.kernel.waits = true; }
  auto Get(const Call& call, absl::Status& /*error*/) const {
    return [this, &call](Outcome&& outcome) {
      call.frame->Finish(writer_.Write(call, std::move(outcome)));
    };
  }

 private:
  ResultWriter writer_;
};

// A function with a supplier for each of its parameters.
template <typename Callable, typename Signature = decltype(std::function(std::declval<Callable>()))>
class BoundFunction;

template <typename Callable, typename R, typename... Ps>
class BoundFunction<Callable, std::function<R(Ps...)>> {
 public:
  // Braces, here and below, evaluate from left to right.
  BoundFunction(Callable function, Binder& binder)
      : function_(std::move(function)),
        parameters_{Parameter<Ps>(binder)...},
        writer_(binder.setup()) {}

  static absl::Status Run(const Call& call) {
    return call.state<BoundFunction>().Invoke(call, std::index_sequence_for<Ps...>());
  }

 private:
  // Holds one argument in place, where a std::tuple would move it.
  template <size_t kIndex, typename T>
  struct Held {
    T value;
  };
  template <typename... Bases>
  struct Arguments : Bases... {};

  template <size_t kIndex>
  using Argument = decltype(std::get<kIndex>(std::declval<const std::tuple<Parameter<Ps>...>&>())
                                .Get(std::declval<const Call&>(), std::declval<absl::Status&>()));

  template <size_t... kIndex>
  absl::Status Invoke(const Call& call, std::index_sequence<kIndex...> /*indices*/) const {
    absl::Status error;
    [[maybe_unused]] Arguments<Held<kIndex, Argument<kIndex>>...> arguments{
        {std::get<kIndex>(parameters_).Get(call, error)}...};
    if (!error.ok()) return error;
    const auto invoke = [&] {
      return function_(std::forward<Argument<kIndex>>(
          static_cast<Held<kIndex, Argument<kIndex>>&>(arguments).value)...);
    };
    if constexpr (std::is_void_v<R>) {
      invoke();
      return absl::OkStatus();
    } else {
      return writer_.Write(call, invoke());
    }
  }

  Callable function_;
  std::tuple<Parameter<Ps>...> parameters_;
  ResultWriter writer_;
};

// For a factory that picks or builds the function at planning.
template <typename Callable>
absl::StatusOr<Kernel> BindKernel(const KernelSetup& setup, Callable function) {
  Binder binder(setup);
  binder.kernel.run = &BoundFunction<Callable>::Run;
  binder.kernel.state = std::make_shared<BoundFunction<Callable>>(std::move(function), binder);
  if (!binder.status.ok()) return binder.status;
  return std::move(binder.kernel);
}

// Accepts either a factory or a function for BindKernel().
template <typename Callable>
KernelFactory ToKernelFactory(Callable callable) {
  if constexpr (std::is_invocable_r_v<absl::StatusOr<Kernel>, Callable, const KernelSetup&>) {
    return callable;
  } else {
    return [callable](const KernelSetup& setup) { return BindKernel(setup, callable); };
  }
}

}  // namespace millstream
