// Between Python's values and tensors. All of these but Detach() need the GIL.
#pragma once

#include "millstream/core/tensor.h"
#include "millstream/executor/python/binding.h"

namespace millstream::python {

// Reads a number, a string, nested lists of those, an array of NumPy's or of any library that
// speaks DLPack, or an Opaque. The dtype is the value's own. A large array in C order is borrowed,
// so the runtime never writes to it and copies what it keeps; dropping the tensor may take the GIL.
absl::StatusOr<Tensor> ToTensor(nb::handle value);

// Makes `tensor` a host tensor that shares its memory with nothing, copying only if it must.
absl::Status Detach(Tensor& tensor);

// An array over the tensor's memory: writable if that is detached, and otherwise read-only.
// Strings become an array of bytes objects, bfloat16 float32, and handles and variants an Opaque.
nb::object ToArray(Tensor tensor);
nb::tuple ToArrays(std::span<Tensor> tensors);

// From a name such as "float32", or a type of Python's, NumPy's or TensorFlow's.
DType ToDType(nb::handle type);

// Shapes are sequences in which None or -1 is an unknown extent. None is an unknown rank.
PartialShape ToShape(nb::handle shape);
nb::object FromShape(const PartialShape& shape);

// `convert` applied to each item of an iterable.
template <typename Convert>
auto Each(nb::handle items, Convert convert) {
  std::vector<std::invoke_result_t<Convert, nb::handle>> converted;
  for (const nb::handle item : items) converted.push_back(convert(item));
  return converted;
}

// The same for a list or a tuple, or else for the one item that stands for a list.
template <typename Convert>
auto EachOrOnly(nb::handle items, Convert convert) {
  return Each(IsList(items) ? nb::tuple(items) : nb::make_tuple(items), convert);
}

void BindOpaque(nb::module_& module);

}  // namespace millstream::python
