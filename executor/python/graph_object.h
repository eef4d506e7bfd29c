// millstream.Graph, and what turns a method of the C++ builder into one of Python's.
#pragma once

#include <tuple>
#include <type_traits>

#include <nanobind/stl/vector.h>

#include "millstream/executor/builder/resource_refs.h"
#include "millstream/executor/python/arrays.h"

namespace millstream::python {

struct GraphObject {
  int Traverse(visitproc visit, void* arg) const {
    Py_VISIT(ops.ptr());
    return 0;
  }

  nb::tuple ops;
  GraphBuilder builder;
  uint64_t latest_session = 0;  // The serial number of the one that UpdateSession() is for.
};

using GraphClass = nb::class_<GraphObject>;

void BindResourceRefs(nb::module_& module, GraphClass& graph);

using OperandLike = Typed<"millstream._types.Operand">;
using Components = Typed<"millstream._types.Components">;
using ValueTuple = Typed<"tuple[millstream._core.Value, ...]">;

Operand ToOperand(nb::handle operand);
Values ToValues(nb::handle values);
TensorSpecs ToSpecs(nb::handle components);
Body ToBody(nb::handle function);
ValueTuple FromValues(const Values& values);

// The results of a call that takes a Body: a Value if there is one, and otherwise a tuple.
nb::any FromBodyResults(const Values& values);

// How a parameter of the builder's is passed from Python.
template <typename P>
struct Argument {
  using Python = P;
  static P From(P value) { return value; }
};
template <>
struct Argument<Operand> {
  using Python = const OperandLike&;
  static Operand From(Python operand) { return ToOperand(operand); }
};
template <>
struct Argument<Operands> {
  using Python = const nb::args&;
  static Operands From(Python operands) { return Each(operands, ToOperand); }
};
template <>
struct Argument<Values> {
  using Python = const nb::args&;
  static Values From(Python values) { return ToValues(values); }
};
template <>
struct Argument<Body> {
  using Python = const nb::callable&;
  static Body From(Python function) { return ToBody(function); }
};
template <>
struct Argument<DType> {
  using Python = const TypeLike&;
  static DType From(Python type) { return ToDType(type); }
};

inline GraphBuilder BuilderOf(const GraphObject& graph) { return graph.builder; }
inline GraphBuilder BuilderOf(const Value& value) { return GraphBuilder::Of(value); }
inline GraphBuilder BuilderOf(const ResourceRef& ref) { return GraphBuilder::Of(ref.handle()); }

// Raises the error of the call that made `result`. The graph stays usable.
template <typename Self, typename R>
auto Built(const Self& self, R result) {
  Check(BuilderOf(self).TakeError());
  // With only literals for operands, the error belongs to no graph.
  if constexpr (std::derived_from<R, Value>) Check(result.status());
  if constexpr (std::same_as<R, Values>) {
    return FromValues(result);
  } else {
    return result;
  }
}

// A callable of (Self, Arguments...) for `call(self, parameters...)`. Python's traceback tells
// where an error is, so a last parameter that is a Location is left out.
template <typename Self, typename... Ps, typename Call>
auto Adapt(Call call) {
  using All = std::tuple<std::remove_cvref_t<Ps>...>;
  constexpr size_t kLocations = (size_t{std::same_as<Ps, Location>} + ... + 0);
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return [call](Self& self,
                  typename Argument<std::tuple_element_t<kIndex, All>>::Python... given) {
      if constexpr (kLocations == 0) {
        return Built(self, call(self, Argument<std::tuple_element_t<kIndex, All>>::From(given)...));
      } else {
        return Built(self, call(self, Argument<std::tuple_element_t<kIndex, All>>::From(given)...,
                                Location()));
      }
    };
  }(std::make_index_sequence<sizeof...(Ps) - kLocations>());
}

template <typename Self, typename R, typename... Ps>
auto Method(R (Self::*method)(Ps...) const) {
  return Adapt<const Self, Ps...>(std::mem_fn(method));
}

template <typename R, typename... Ps>
auto Method(R (GraphBuilder::*method)(Ps...)) {
  return Adapt<GraphObject, Ps...>(
      [method](GraphObject& self, Ps... given) { return (self.builder.*method)(given...); });
}

template <typename R, typename... Ps>
auto Method(R (*function)(GraphBuilder&, Ps...)) {
  return Adapt<GraphObject, Ps...>(
      [function](GraphObject& self, Ps... given) { return function(self.builder, given...); });
}

// A function such as Sum() as a method of Value.
template <typename... Ps>
auto Method(Value (*function)(const Operand&, Ps...)) {
  return Adapt<const Value, Ps...>(function);
}

}  // namespace millstream::python
