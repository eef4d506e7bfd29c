#include "millstream/executor/python/custom_ops.h"

#include <set>

#include "millstream/core/formats/convert.h"
#include "millstream/executor/python/arrays.h"
#include "millstream/executor/python/gil.h"
#include "millstream/ops/standard_ops.h"

namespace millstream::python {

// Guarded by the GIL.
struct Callback::Shared {
  static std::set<Shared*>& WithUnclaimedException() {
    static auto& all = *new std::set<Shared*>;
    return all;
  }

  nb::object function;
  nb::object exception;  // The last that it raised,
  std::string message;   // and what the status said of it.
};

Callback::Callback(nb::object function) {
  caller_.shared_ = std::make_shared<Shared>(Shared{std::move(function)});
}

nb::object Callback::function() const { return caller_.shared_->function; }

int Callback::Traverse(visitproc visit, void* arg) const {
  Py_VISIT(caller_.shared_->function.ptr());
  Py_VISIT(caller_.shared_->exception.ptr());
  return 0;
}

// NOLINTNEXTLINE(readability-make-member-function-const)
void Callback::Finalize() {
  Shared::WithUnclaimedException().erase(caller_.shared_.get());
  const Shared dropped = std::move(*caller_.shared_);
}

nb::object Callback::TakeCauseOf(std::string_view message) {
  for (Shared* shared : Shared::WithUnclaimedException()) {
    if (message.find(shared->message) == std::string_view::npos) continue;
    Shared::WithUnclaimedException().erase(shared);
    return std::move(shared->exception);
  }
  return {};
}

absl::Status Callback::Caller::Use(absl::FunctionRef<void(Invoke)> use) const {
  return WithGil([&]() -> absl::Status {
    const nb::object function = shared_->function;
    if (!function.is_valid()) return Cancelled("its Python function no longer exists");
    try {
      use([&](nb::tuple arguments, nb::dict keywords) {
        PyObject* result = nullptr;
        SleepIfEnded(
            [&] { result = PyObject_Call(function.ptr(), arguments.ptr(), keywords.ptr()); });
        if (result == nullptr) throw nb::python_error();
        return nb::steal(result);
      });
      return absl::OkStatus();
    } catch (const nb::python_error& error) {
      const nb::object described =
          nb::module_::import_("millstream._errors").attr("_describe")(error.value());
      const std::string message = nb::bytes(described[1]).c_str();
      if (shared_->function.is_valid()) {
        Shared::WithUnclaimedException().insert(shared_.get());
        shared_->message = message;
        shared_->exception = nb::borrow(error.value());
      }
      return {static_cast<absl::StatusCode>(nb::cast<int>(described[0])), message};
    }
  });
}

namespace {

struct Op {
  Op(std::string_view text, nb::callable function, bool pure)
      : schema(Check(OpSchema::Parse(text))), pure(pure), callback(std::move(function)) {}

  int Traverse(visitproc visit, void* arg) const { return callback.Traverse(visit, arg); }
  void Finalize() { callback.Finalize(); }

  OpSchema schema;
  bool pure;
  Callback callback;
};

struct AttrToPython {
  nb::object operator()(const AttrValue::List& list) const {
    nb::list items;
    for (const AttrValue& item : list) items.append(std::visit(*this, item.value()));
    return items;
  }
  nb::object operator()(const std::string& text) const { return ToStr(text); }
  nb::object operator()(DType dtype) const { return ToStr(ToString(dtype)); }
  nb::object operator()(const PartialShape& shape) const { return FromShape(shape); }
  nb::object operator()(const LazyTensor& tensor) const { return ToArray(Check(tensor.Get())); }
  nb::object operator()(const FunctionRef& function) const { return ToStr(function.name); }
  nb::object operator()(const AttrPlaceholder& open) const { return ToStr(open.name); }
  nb::object operator()(auto number) const { return nb::cast(number); }
};

// One node of a Python op.
class PythonKernel {
 public:
  PythonKernel(Callback::Caller caller, const KernelSetup& setup)
      : caller_(std::move(caller)),
        schema_(setup.schema),
        attrs_(setup.attrs),
        inputs_(setup.inputs.begin(), setup.inputs.end()),
        outputs_(setup.outputs.begin(), setup.outputs.end()) {}

  static absl::Status Run(const Call& call) {
    const auto& self = call.state<PythonKernel>();
    return self.caller_.Use([&](Callback::Caller::Invoke invoke) {
      self.WriteResults(invoke(self.Arguments(call), self.Keywords()), call);
    });
  }

 private:
  // An array for each input, or a list of arrays.
  nb::tuple Arguments(const Call& call) const {
    nb::list arguments;
    for (const OpSchema::Argument& input : schema_.inputs) {
      arguments.append(input.is_list() ? nb::object(nb::list()) : nb::none());
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const int position = inputs_[i].argument;
      nb::object array = ToArray(call.input(i));
      // Whether or not it is a copy, so that an op that works on small tensors works on large ones.
      if (nb::hasattr(array, "setflags")) array.attr("setflags")(false);
      if (schema_.inputs[position].is_list()) {
        arguments[position].attr("append")(array);
      } else {
        arguments[position] = array;
      }
    }
    return nb::tuple(arguments);
  }

  nb::dict Keywords() const {
    nb::dict keywords;
    for (const OpSchema::Attribute& attribute : schema_.attributes) {
      const AttrValue* value = attrs_.Find(attribute.name);
      if (value == nullptr) Check(InvalidArgument("attribute ", attribute.name, " is missing"));
      keywords[ToStr(attribute.name)] = std::visit(AttrToPython(), value->value());
    }
    return keywords;
  }

  static nb::tuple Unpack(nb::handle result, size_t count, std::string_view what) {
    const bool is_list = IsList(result);
    if (is_list && nb::len(result) == count) return nb::tuple(result);
    throw Failure{InvalidArgument(
        "the function must return ", count, " values for ", what, ", but returned ",
        is_list ? Text(nb::len(result)) : Text("a ", nb::inst_name(result).c_str()))};
  }

  void WriteResults(const nb::object& result, const Call& call) const {
    const size_t count = schema_.outputs.size();
    if (count == 0) return;
    const nb::tuple results =
        count == 1 ? nb::make_tuple(result) : Unpack(result, count, "its outputs");
    size_t port = 0;
    for (size_t i = 0; i < count; ++i) {
      const OpSchema::Argument& output = schema_.outputs[i];
      const size_t length = std::ranges::count(outputs_, i, &OpSchema::Port::argument);
      for (const nb::handle value : output.is_list() ? Unpack(results[i], length, output.name)
                                                     : nb::make_tuple(results[i])) {
        absl::StatusOr<Tensor> tensor = ToTensor(value);
        if (tensor.ok()) tensor = ConvertTensor(*tensor, outputs_[port].dtype);
        if (!tensor.ok()) Check(InContext("output " + output.name, tensor.status()));
        call.output(port++) = (*std::move(tensor)).Stored();  // The function may reuse its array.
      }
    }
  }

  const Callback::Caller caller_;
  const OpSchema schema_;
  const Attrs attrs_;
  const std::vector<OpSchema::Port> inputs_;
  const std::vector<OpSchema::Port> outputs_;
};

}  // namespace

std::shared_ptr<const OpRegistry> RegistryWith(const nb::tuple& ops) {
  if (ops.empty()) return nullptr;
  auto registry = std::make_shared<OpRegistry>(StandardOps());
  for (const nb::handle item : ops) {
    if (!nb::isinstance<Op>(item)) throw nb::type_error("ops must be made with @millstream.op");
    const Op& op = *nb::inst_ptr<Op>(item);
    registry->Define(op.pure ? kPure : kWrites, op.schema.text).factory =
        [caller = op.callback.caller()](const KernelSetup& setup) {
          return Kernel{PythonKernel::Run, std::make_shared<PythonKernel>(caller, setup)};
        };
  }
  return registry;
}

void BindCustomOps(nb::module_& module) {
  nb::class_<Op>(module, "Op", Traversable<Op>(), "A custom op. See millstream.op.")
      .def(nb::init<std::string_view, nb::callable, bool>(), "schema"_a, "function"_a,
           nb::kw_only(), "pure"_a = false)
      .def_prop_ro("name", [](const Op& self) { return self.schema.name; })
      .def_prop_ro(
          "function",
          [](const Op& self) { return nb::borrow<nb::callable>(self.callback.function()); })
      .def("__repr__",
           [](const Op& self) { return Text("<millstream.Op ", self.schema.text, ">"); });
}

}  // namespace millstream::python
