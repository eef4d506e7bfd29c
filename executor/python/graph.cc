// The graph builder: Graph and Value.
#include <nanobind/stl/variant.h>

#include "millstream/core/formats/convert.h"
#include "millstream/core/formats/graph_def.h"
#include "millstream/executor/builder/math.h"
#include "millstream/executor/python/custom_ops.h"
#include "millstream/executor/python/graph_object.h"
#include "millstream/executor/python/session_object.h"

namespace millstream::python {
namespace {

bool HoldsValue(nb::handle item, int depth = 0) {
  if (nb::isinstance<Value>(item)) return true;
  if (!IsList(item) || depth > kMaxRank) return false;
  for (const nb::handle inner : item) {
    if (HoldsValue(inner, depth + 1)) return true;
  }
  return false;
}

AttrValue ToAttr(nb::handle value, int depth = 0) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::int_>(value))
    return Check(ConvertTensor(Check(ToTensor(value)), DType::kInt64)).scalar<int64_t>();
  if (nb::isinstance<nb::float_>(value)) return nb::cast<float>(value);
  if (nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value)) {
    return Check(ToTensor(value)).scalar<std::string>();
  }
  if (nb::isinstance<BuiltFunction>(value)) return nb::cast<BuiltFunction&>(value).function;
  if (value.is_none()) return depth == 0 ? AttrValue(PartialShape()) : PartialShape::kUnknown;
  if (IsList(value) && depth < 2) {  // The deepest is a list of shapes.
    return Each(value, [&](nb::handle item) { return ToAttr(item, depth + 1); });
  }
  if (nb::hasattr(value, "item") && nb::hasattr(value, "dtype") && !value.is_type()) {
    if (!nb::hasattr(value, "__len__")) return ToAttr(value.attr("item")(), depth);  // np.int32(1)
    return Check(ToTensor(value)).Stored();
  }
  return ToDType(value);
}

Value AddNode(GraphObject& self, std::string_view op, const nb::args& inputs, std::string_view name,
              const nb::kwargs& keywords) {
  Attrs attrs;
  for (const auto [key, value] : keywords) attrs.Set(ToName(key), ToAttr(value));
  return Built(self, self.builder.Op(op, Each(inputs, ToOperand), attrs, name));
}

nb::bytes Serialize(GraphObject& self, bool text) {
  const std::string bytes = Check(SerializeGraph(Check(self.builder.Build()),
                                                 text ? GraphFormat::kText : GraphFormat::kBinary,
                                                 RegistryWith(self.ops).get()));
  return nb::bytes(bytes.data(), bytes.size());
}

// Python's / never truncates.
Value Divide(const Operand& a, const Operand& b) {
  const Value quotient = Apply("RealDiv", a, b);
  if (Visit(IntegerTypes{}, quotient.dtype(), []<typename>() {})) {
    Check(InvalidArgument("/ is not for ", quotient.dtype(), "; use // or cast() to a float"));
  }
  return quotient;
}

using Binary = std::function<Value(const Operand&, const Operand&)>;

void BindOperators(nb::class_<Value>& type) {
  const auto bind = [&](const std::string& name, const Binary& apply, bool reflected = false) {
    const auto call = [apply, reflected](const Value& self, const OperandLike& other) {
      return Built(self, reflected ? apply(ToOperand(other), self) : apply(self, ToOperand(other)));
    };
    type.def(Text("__", reflected ? "r" : "", name, "__").c_str(), call, nb::is_operator());
  };
  const auto op = [](const char* name) -> Binary {
    return [name](const Operand& a, const Operand& b) { return Apply(name, a, b); };
  };
  const Binary matmul = [](const Operand& a, const Operand& b) { return MatMul(a, b); };
  for (const auto& [name, apply] :
       std::initializer_list<std::pair<const char*, Binary>>{{"add", op("AddV2")},
                                                             {"sub", op("Sub")},
                                                             {"mul", op("Mul")},
                                                             {"truediv", Divide},
                                                             {"floordiv", op("FloorDiv")},
                                                             {"mod", op("FloorMod")},
                                                             {"pow", Pow},
                                                             {"matmul", matmul},
                                                             {"and", op("LogicalAnd")},
                                                             {"or", op("LogicalOr")}}) {
    bind(name, apply);
    bind(name, apply, /*reflected=*/true);
  }
  for (const auto& [name, comparison] : {std::pair{"lt", "Less"},
                                         {"le", "LessEqual"},
                                         {"gt", "Greater"},
                                         {"ge", "GreaterEqual"},
                                         {"eq", "Equal"},
                                         {"ne", "NotEqual"}}) {
    bind(name, op(comparison));
  }
  type.def("__neg__", Method(+[](const Operand& x) { return Apply("Neg", x); }))
      .def("__invert__", Method(+[](const Operand& x) { return Apply("LogicalNot", x); }))
      .def("__abs__", Method(Abs))
      .def("__getitem__", Method(&Value::operator[]), "The rows at an index.");
  // By identity, so that a Value can be the key of a feed.
  type.attr("__hash__") = nb::handle(&PyBaseObject_Type).attr("__hash__");
  type.attr("__array_ufunc__") = nb::none();  // So that array + value is ours.
  type.attr("__iter__") = nb::none();
  type.def("__bool__", [](const Value&) -> bool {
    throw nb::type_error("a Value has no truth until a step runs; use Graph.cond, & or |");
  });
}

void BindMath(nb::class_<Value>& type) {
  for (const auto& [name, function] : {std::pair{"ceil", &Ceil},
                                       {"cos", Cos},
                                       {"exp", Exp},
                                       {"floor", Floor},
                                       {"identity", Identity},
                                       {"log", Log},
                                       {"relu", Relu},
                                       {"sigmoid", Sigmoid},
                                       {"sin", Sin},
                                       {"softmax", Softmax},
                                       {"sqrt", Sqrt},
                                       {"square", Square},
                                       {"tanh", Tanh},
                                       {"dynamic_shape", ShapeOf}}) {
    type.def(name, Method(function));
  }
  using Axis = std::variant<int32_t, Axes>;
  for (const auto& [name, op] : {std::pair{"sum", "Sum"},
                                 {"mean", "Mean"},
                                 {"max", "Max"},
                                 {"min", "Min"},
                                 {"prod", "Prod"},
                                 {"all", "All"},
                                 {"any", "Any"}}) {
    const auto reduce = [op](const Value& self, const Axis& axis, bool keep_dims) {
      const Axes axes = axis.index() == 0 ? Axes{std::get<0>(axis)} : std::get<1>(axis);
      return Built(self, Reduce(op, self, axes, keep_dims));
    };
    type.def(name, reduce, "axis"_a = nb::tuple(), "keep_dims"_a = false);
  }
  type.def("maximum", Method(Maximum), "other"_a)
      .def("minimum", Method(Minimum), "other"_a)
      .def("select", Method(Select), "if_true"_a, "if_false"_a)
      .def("cast", Method(Cast), "dtype"_a)
      .def("argmax", Method(ArgMax), "axis"_a = -1)
      .def("reshape", Method(Reshape), "shape"_a)
      .def("transpose", Method(Transpose), "order"_a = nb::make_tuple(1, 0))
      .def("gather", Method(Gather), "indices"_a, "axis"_a = 0);
}

void BindValue(nb::module_& module) {
  nb::class_<Value> type(module, "Value", "A tensor of a Graph, or a node that has none.");
  type.def_prop_ro("name", &Value::name)
      .def_prop_ro("dtype", [](const Value& self) { return ToString(self.dtype()); })
      .def_prop_ro("shape", [](const Value& self) { return ShapeLike(FromShape(self.shape())); })
      .def_prop_ro("outputs", Method(&Value::outputs), "All outputs of the same node.")
      .def("named", Method(&Value::Named), "name"_a, "The same under a name of your choice.")
      .def("__repr__", [](const Value& self) {
        const bool is_tensor = self.dtype() != DType::kInvalid;
        return Text("<Value ", self.name(), is_tensor ? Text(" ", self.dtype(), self.shape()) : "",
                    ">");
      });
  BindOperators(type);
  BindMath(type);
}

void BindControlFlow(nb::module_& module, GraphClass& graph) {
  nb::class_<Scope>(module, "Scope", "Applies to the nodes that are added within its `with`.")
      .def("__enter__", [](const Scope&) {})
      .def("__exit__", [](Scope& self, const nb::args&) { self.Close(); });
  nb::class_<BuiltFunction>(module, "Function", "For an attribute. Pass `captures` as inputs too.")
      .def_prop_ro("captures", [](const BuiltFunction& self) { return FromValues(self.captures); });
  const auto cond = [](GraphObject& self, const OperandLike& condition, const nb::callable& then,
                       const nb::callable& otherwise) {
    const Values results = self.builder.If(ToOperand(condition), ToBody(then), ToBody(otherwise));
    return Built(self, FromBodyResults(results));
  };
  const auto loop = [](GraphObject& self, const nb::callable& condition, const nb::callable& body,
                       const nb::args& initial) {
    const Values results =
        self.builder.While(Each(initial, ToOperand), ToBody(condition), ToBody(body));
    return Built(self, FromBodyResults(results));
  };
  const auto function = [](GraphObject& self, const Components& parameters,
                           const nb::callable& body) {
    return Built(self, self.builder.Function(ToSpecs(parameters), ToBody(body)));
  };
  graph.def("device", Method(&GraphBuilder::OnDevice), "device"_a)
      .def("scope", Method(&GraphBuilder::InScope), "prefix"_a)
      .def("after", Method(&GraphBuilder::After), "nodes"_a, "Control edges.")
      .def("group", Method(&GraphBuilder::Group), "nodes"_a, "name"_a = "",
           "A target that runs all of the nodes.")
      .def("cond", cond, "condition"_a, "then"_a, "otherwise"_a)
      .def("while_loop", loop, "condition"_a, "body"_a, "initial"_a)
      .def("function", function, "parameters"_a, "body"_a);
}

}  // namespace

Operand ToOperand(nb::handle operand) {
  if (nb::isinstance<Value>(operand)) return nb::cast<Value>(operand);
  if (HoldsValue(operand)) return Operand::List(Each(operand, ToOperand));
  Tensor tensor = Check(ToTensor(operand)).Stored();
  const bool has_dtype = nb::hasattr(operand, "dtype") || !IsPlain(tensor.dtype());
  return has_dtype ? Operand(std::move(tensor)) : Operand::Untyped(std::move(tensor));
}

Values ToValues(nb::handle values) {
  Values all;
  for (const nb::handle item : values) {
    for (const nb::handle value : IsList(item) ? nb::tuple(item) : nb::make_tuple(item)) {
      if (!nb::try_cast(value, all.emplace_back())) {
        Check(InvalidArgument("expected a Value but got ", nb::repr(value).c_str()));
      }
    }
  }
  return all;
}

TensorSpecs ToSpecs(nb::handle components) {
  return EachOrOnly(components, [](nb::handle component) {
    if (!IsList(component) || nb::len(component) != 2) return TensorSpec(ToDType(component));
    return TensorSpec(ToDType(component[0]), ToShape(component[1]));
  });
}

Body ToBody(nb::handle function) {
  return [function](const Values& arguments) -> Operands {
    const nb::object results = function(*FromValues(arguments));
    if (results.is_none()) return {};
    return EachOrOnly(results, ToOperand);
  };
}

ValueTuple FromValues(const Values& values) {
  nb::list all;
  for (const Value& value : values) all.append(nb::cast(value, nb::rv_policy::copy));
  return nb::object(nb::tuple(all));
}

nb::any FromBodyResults(const Values& values) {
  const ValueTuple all = FromValues(values);
  return nb::borrow<nb::any>(values.size() == 1 ? nb::object(all[0]) : nb::object(all));
}

void BindGraph(nb::module_& module) {
  BindValue(module);
  const auto construct = [](GraphObject* self, const OpList& ops) {
    const nb::tuple all(ops);
    new (self) GraphObject{all, GraphBuilder(RegistryWith(all))};
  };
  const auto placeholder = [](GraphObject& self, std::string_view name, const TypeLike& dtype,
                              const ShapeLike& shape) {
    return Built(self, self.builder.Placeholder(name, {ToDType(dtype), ToShape(shape)}));
  };
  const auto constant = [](GraphObject& self, const OperandLike& value,
                           const std::optional<TypeLike>& dtype, std::string_view name) {
    const DType type = dtype ? ToDType(*dtype) : DType::kInvalid;
    return Built(self, self.builder.Constant(ToOperand(value), type, name));
  };
  GraphClass graph(module, "Graph", Traversable<GraphObject>(),
                   "Builds a graph. A wrong call raises at once. For one thread at a time.");
  graph.def("__init__", construct, "ops"_a = nb::tuple())
      .def("placeholder", placeholder, "name"_a, "dtype"_a = "float32", "shape"_a = nb::none())
      .def("constant", constant, "value"_a, "dtype"_a = nb::none(), "name"_a = "")
      .def("op", AddNode, "op"_a, "inputs"_a, "name"_a = "", "attrs"_a,
           "Adds a node of any op, and returns its first output. Keywords are its attributes.")
      .def("serialize", Serialize, "text"_a = false, "A GraphDef, which TensorFlow also loads.")
      .def(
          "save",
          [](GraphObject& self, const Path& path) { Check(self.builder.Save(ToPath(path))); },
          "path"_a, "Writes the GraphDef, as text if the name ends in .pbtxt.");
  for (const auto& [name, join] : {std::pair{"concat", &Concat}, {"stack", Stack}}) {
    const auto call = [join](GraphObject& self, const nb::args& parts, int axis) {
      return Built(self, join(Each(parts, ToOperand), axis, Location()));
    };
    graph.def(name, call, "parts"_a, "axis"_a = 0);
  }
  BindControlFlow(module, graph);
  BindResourceRefs(module, graph);
}

}  // namespace millstream::python
