// The tensors of a graph that is being built, and the literals that may stand for them.
#pragma once

#include <functional>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "millstream/executor/inference/facts.h"

namespace millstream {

namespace builder {
class State;
struct Record;
}  // namespace builder

// Every call takes one by default, and its errors begin with that file and line.
using Location = std::source_location;

class Operand;
class Operands;
class Value;
class Values;

// Adds a node of any op to the graph that its operands belong to. See GraphBuilder::Op().
Value Apply(std::string_view op, const Operands& inputs, const Attrs& attrs = {},
            Location at = Location::current());
Value Apply(std::string_view op, const Operand& a, const Operand& b);

// One output of a node, or a node that has none. Cheap to copy.
//
// A call that fails returns a Value with its error. Whatever is built from that has the same error,
// so it is enough to check once, when the graph is finished.
class Value {
 public:
  Value() = default;  // No value: using it is an error.

  absl::Status status() const;
  bool ok() const { return record_ != nullptr; }

  // The dtype is kInvalid for a node without outputs.
  const TensorFacts& facts() const;
  DType dtype() const { return facts().dtype; }
  const PartialShape& shape() const { return facts().shape; }

  // "node" or "node:1". A Value converts to this, so a Session takes it as a feed, fetch or target.
  std::string name() const;
  operator std::string() const { return name(); }  // NOLINT(google-explicit-constructor)

  // All outputs of the same node.
  Values outputs() const;

  // The same tensor or effect under a name of your choice, by which a saved graph's users know it.
  Value Named(std::string_view name, Location at = Location::current()) const;

  // The rows at `index`.
  Value operator[](const Operand& index) const;

  // As in C++, integer division rounds toward zero. Both sides of && and || are computed.
  // clang-format off
  friend Value operator+(const Operand& a, const Operand& b) { return Apply("AddV2", a, b); }
  friend Value operator-(const Operand& a, const Operand& b) { return Apply("Sub", a, b); }
  friend Value operator*(const Operand& a, const Operand& b) { return Apply("Mul", a, b); }
  friend Value operator/(const Operand& a, const Operand& b) { return Apply("Div", a, b); }
  friend Value operator%(const Operand& a, const Operand& b) { return Apply("Mod", a, b); }
  friend Value operator<(const Operand& a, const Operand& b) { return Apply("Less", a, b); }
  friend Value operator<=(const Operand& a, const Operand& b) { return Apply("LessEqual", a, b); }
  friend Value operator>(const Operand& a, const Operand& b) { return Apply("Greater", a, b); }
  friend Value operator>=(const Operand& a, const Operand& b) { return Apply("GreaterEqual", a, b); }
  friend Value operator==(const Operand& a, const Operand& b) { return Apply("Equal", a, b); }
  friend Value operator!=(const Operand& a, const Operand& b) { return Apply("NotEqual", a, b); }
  friend Value operator&&(const Operand& a, const Operand& b) { return Apply("LogicalAnd", a, b); }
  friend Value operator||(const Operand& a, const Operand& b) { return Apply("LogicalOr", a, b); }
  friend Value operator-(const Operand& x) { return ApplyUnary("Neg", x); }
  friend Value operator!(const Operand& x) { return ApplyUnary("LogicalNot", x); }
  // clang-format on

 private:
  friend class builder::State;

  static Value ApplyUnary(std::string_view op, const Operand& x);

  std::shared_ptr<builder::State> state_;
  const builder::Record* record_ = nullptr;
  int index_ = 0;
  absl::Status error_;
};

// The results of one call. Indexing is safe even if the call failed.
class Values : public std::vector<Value> {
 public:
  using vector::vector;

  // Past the end, a Value whose use is an error: the call's own, if it failed.
  Value operator[](size_t index) const;

  // For a Session.
  operator std::vector<std::string>() const;  // NOLINT(google-explicit-constructor)
};

// An input of an op: a Value, a Tensor, a literal, or a list of those in braces, which are stacked.
//
// A literal takes the dtype that the op or its other inputs call for, and it is an error if it does
// not fit. Where nothing decides, it has its C++ type, except that 1.5 is a float32. A Tensor
// always keeps its dtype.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Value value, Location at = Location::current());
  Operand(Tensor tensor, Location at = Location::current());
  Operand(std::initializer_list<Operand> items = {}, Location at = Location::current());
  Operand(const char* text, Location at = Location::current())
      : Operand(Tensor::Scalar<std::string>(text), at) {}
  Operand(double number, Location at = Location::current())
      : Operand(Untyped(Tensor::Scalar(number), at)) {}
  template <Element T>
  Operand(T element, Location at = Location::current())
      : Operand(Tensor::Scalar(std::move(element)), kDTypeOf<T>, at) {}
  template <Element T>
  Operand(const std::vector<T>& elements, Location at = Location::current())
      : Operand(Tensor(kDTypeOf<T>, {std::ssize(elements)}), kDTypeOf<T>, at) {
    std::copy(elements.begin(), elements.end(), tensor_.mutable_data<T>());
  }
  // NOLINTEND(google-explicit-constructor)

  // For the numbers of another language: a literal that, where nothing decides, is a float32, a
  // complex64, or an int32 if it fits in one.
  static Operand Untyped(Tensor numbers, Location at = Location::current());

  // What braces give, for a length known only at run time.
  static Operand List(std::vector<Operand> items, Location at = Location::current());

  Location location() const { return at_; }

 private:
  friend class builder::State;
  enum class Kind : uint8_t { kValue, kTensor, kLiteral, kList };

  Operand(Tensor literal, DType preferred, Location at);

  Kind kind_;
  Location at_;
  Value value_;
  Tensor tensor_;
  DType preferred_ = DType::kInvalid;  // Of a literal.
  std::vector<Operand> items_;
};

// Several inputs, or the components of one element: `{a, b}`, some Values, or a single operand.
// So `{1, 2}` is two scalars, and `{{1, 2}}` one vector.
class Operands : public std::vector<Operand> {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operands(std::initializer_list<Operand> items = {});
  Operands(std::vector<Operand> items);
  Operands(const std::vector<Value>& values);
  template <std::convertible_to<Operand> T>
  Operands(T only) : Operands({Operand(std::move(only))}) {}
  // NOLINTEND(google-explicit-constructor)
};

// Builds the nodes of a function, a branch, a loop or a critical section. It is a lambda that takes
// up to four Values, or any number as `const Values&`, and returns Operands or nothing. It is
// called once, at once, and may use Values from outside. Its ops that have state run in program
// order.
class Body {
 public:
  template <typename Lambda>
    requires(!std::same_as<Lambda, Body>)
  Body(Lambda lambda) {  // NOLINT(google-explicit-constructor)
    Bind(std::move(lambda), std::index_sequence<>());
  }

  // INVALID_ARGUMENT if the lambda takes another number of Values.
  absl::StatusOr<Operands> operator()(const Values& arguments) const;

 private:
  template <size_t>
  using Argument = Value;

  template <typename Lambda, typename... Arguments>
  static Operands Invoke(Lambda& lambda, const Arguments&... arguments) {
    if constexpr (std::is_void_v<decltype(lambda(arguments...))>) {
      lambda(arguments...);
      return {};
    } else {
      return lambda(arguments...);
    }
  }

  template <typename Lambda, size_t... kIndex>
  void Bind(Lambda lambda, std::index_sequence<kIndex...> /*tried*/) {
    if constexpr (std::invocable<Lambda&, const Argument<kIndex>&...>) {
      arity_ = sizeof...(kIndex);
      call_ = [lambda]([[maybe_unused]] const Values& all) mutable {
        return Invoke(lambda, all[kIndex]...);
      };
    } else if constexpr (sizeof...(kIndex) < 4) {
      Bind(std::move(lambda), std::make_index_sequence<sizeof...(kIndex) + 1>());
    } else {
      call_ = [lambda](const Values& all) mutable { return Invoke(lambda, all); };
    }
  }

  std::optional<size_t> arity_;
  std::function<Operands(const Values&)> call_;
};

}  // namespace millstream
