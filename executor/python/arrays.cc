#include "millstream/executor/python/arrays.h"

#include <numpy/arrayobject.h>

#include "millstream/core/device.h"
#include "millstream/core/formats/convert.h"
#include "millstream/executor/python/gil.h"

namespace millstream::python {
namespace {

// Handles or variants, which Python can only pass on.
struct Opaque {
  explicit Opaque(Tensor value) : tensor(std::move(value)) {}
  Opaque(Opaque&&) = default;
  ~Opaque() {
    WithoutGil([this] { tensor.Clear(); });  // It may hold a lock for which steps wait.
  }

  Tensor tensor;
};

struct NumPyType {
  DType dtype;
  int number;
};

// Where two numbers give one dtype, the first is the one that arrays get.
constexpr auto kNumPyTypes = std::to_array<NumPyType>(
    {{DType::kFloat, NPY_FLOAT32},       {DType::kDouble, NPY_FLOAT64},
     {DType::kInt32, NPY_INT32},         {DType::kInt64, NPY_INT64},
     {DType::kBool, NPY_BOOL},           {DType::kUint8, NPY_UINT8},
     {DType::kHalf, NPY_HALF},           {DType::kInt8, NPY_INT8},
     {DType::kInt16, NPY_INT16},         {DType::kUint16, NPY_UINT16},
     {DType::kUint32, NPY_UINT32},       {DType::kUint64, NPY_UINT64},
     {DType::kComplex64, NPY_COMPLEX64}, {DType::kComplex128, NPY_COMPLEX128},
     {DType::kInt64, NPY_LONGLONG},      {DType::kUint64, NPY_ULONGLONG},
     {DType::kString, NPY_OBJECT},       {DType::kString, NPY_STRING},
     {DType::kString, NPY_UNICODE},      {DType::kString, NPY_VSTRING}});

DType DTypeOf(int number) {
  const auto* type = std::ranges::find(kNumPyTypes, number, &NumPyType::number);
  return type != kNumPyTypes.end() ? type->dtype : DType::kInvalid;
}

// On first use, so that the command line starts without NumPy.
void ImportNumPy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

nb::object Own(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

PyArrayObject* Raw(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// An aligned array in C order and native byte order: `value` itself if it is one.
nb::object AsArray(nb::handle value, int type = NPY_NOTYPE) {
  PyObject* array = nullptr;
  SleepIfEnded([&] {
    array = PyArray_CheckFromAny(
        value.ptr(), type == NPY_NOTYPE ? nullptr : PyArray_DescrFromType(type), 0, 0,
        NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED | NPY_ARRAY_FORCECAST, nullptr);
  });
  return Own(array);
}

bool IsText(nb::handle value) {
  return nb::isinstance<nb::bytes>(value) || nb::isinstance<nb::str>(value) ||
         nb::isinstance<nb::bytearray>(value);
}

bool StartsWithText(nb::handle value) {
  for (int rank = 0; rank <= kMaxRank && IsList(value) && nb::len(value) > 0; ++rank) {
    value = PySequence_Fast_GET_ITEM(value.ptr(), 0);
  }
  return IsText(value);
}

std::string ToBytes(nb::handle text) {
  const nb::bytes bytes(nb::isinstance<nb::str>(text) ? Own(PyUnicode_AsUTF8String(text.ptr()))
                                                      : nb::borrow(text));
  return {bytes.c_str(), bytes.size()};
}

Shape ShapeOf(nb::handle array) {
  const auto rank = static_cast<size_t>(PyArray_NDIM(Raw(array)));
  return Check(Shape::From({PyArray_DIMS(Raw(array)), rank}));
}

Tensor FromPlainArray(nb::handle array, DType dtype) {
  const Shape shape = ShapeOf(array);
  void* data = PyArray_DATA(Raw(array));
  if (const size_t bytes = shape.size() * SizeOf(dtype); bytes <= Tensor::kInlineBytes) {
    Tensor tensor(dtype, shape);
    std::memcpy(tensor.mutable_data(), data, bytes);
    return tensor;
  }
  return Tensor::Borrow(dtype, shape, data, [array = array.inc_ref()] {
    WithGil([&] { return array.dec_ref(), absl::OkStatus(); }).IgnoreError();
  });
}

// NumPy would round a list to floats if some of its integers fit only in a uint64.
nb::object KeepingIntegers(nb::handle list) {
  nb::object array = AsArray(list);
  if (PyArray_TYPE(Raw(array)) != NPY_FLOAT64) return array;
  const std::span numbers(static_cast<double*>(PyArray_DATA(Raw(array))), ShapeOf(array).size());
  if (std::ranges::none_of(numbers, [](double number) { return number >= 0x1p63; }) ||
      std::ranges::any_of(numbers, [](double number) { return number < 0; })) {
    return array;
  }
  const nb::object objects = AsArray(list, NPY_OBJECT);
  const std::span items(static_cast<PyObject**>(PyArray_DATA(Raw(objects))), numbers.size());
  return std::ranges::all_of(items, PyIndex_Check) ? AsArray(objects, NPY_UINT64) : array;
}

// Strings, or numbers such as those of a mixed table.
Tensor FromObjectArray(nb::handle array) {
  const Shape shape = ShapeOf(array);
  const std::span items(static_cast<PyObject**>(PyArray_DATA(Raw(array))), shape.size());
  if (std::ranges::all_of(items, IsText)) {
    Tensor tensor(DType::kString, shape);
    std::ranges::transform(items, tensor.mutable_data<std::string>(), ToBytes);
    return tensor;
  }
  const auto odd = std::ranges::find_if(items, [&](PyObject* item) {
    return IsText(items[0]) ? !IsText(item) : !PyArray_IsAnyScalar(item) || IsText(item);
  });
  if (odd != items.end()) {
    throw Failure{
        InvalidArgument("expected only numbers or only strings, in rows of equal length, "
                        "but element ",
                        odd - items.begin(), " is of type ", nb::inst_name(*odd).c_str())};
  }
  const nb::object numbers = KeepingIntegers(array.attr("tolist")());
  const DType dtype = DTypeOf(PyArray_TYPE(Raw(numbers)));
  if (dtype != DType::kInvalid && IsPlain(dtype)) return FromPlainArray(numbers, dtype);
  throw Failure{InvalidArgument("an element does not fit in a number of 64 bits")};
}

// The type that holds the values of one that tensors lack.
int Substitute(nb::handle array) {
  const int type = PyArray_TYPE(Raw(array));
  if (type == NPY_LONGDOUBLE) return NPY_FLOAT64;
  if (type == NPY_CLONGDOUBLE) return NPY_COMPLEX128;
  // Such as the bfloat16 of TensorFlow and JAX.
  if (PyTypeNum_ISUSERDEF(type) && PyArray_CanCastSafely(type, NPY_FLOAT32) != 0) {
    return NPY_FLOAT32;
  }
  throw Failure{
      InvalidArgument("no tensor holds ", nb::str(nb::handle(array.attr("dtype"))).c_str())};
}

Tensor FromAnything(nb::handle value) {
  if (nb::isinstance<Opaque>(value)) return nb::inst_ptr<Opaque>(value)->tensor;
  if (IsText(value)) return Tensor::Scalar(ToBytes(value));
  // NumPy's own string types would drop trailing zero bytes, and pad all to the longest.
  if (StartsWithText(value)) return FromObjectArray(AsArray(value, NPY_OBJECT));
  nb::object array;
  if (IsList(value)) {
    array = KeepingIntegers(value);
  } else if (!PyArray_IsAnyScalar(value.ptr()) && !nb::hasattr(value, "__array__") &&
             nb::hasattr(value, "__dlpack__")) {
    array = AsArray(nb::module_::import_("numpy").attr("from_dlpack")(value));
  } else {
    array = AsArray(value);
  }
  if (DTypeOf(PyArray_TYPE(Raw(array))) == DType::kInvalid) {
    array = AsArray(array, Substitute(array));
  }
  const DType dtype = DTypeOf(PyArray_TYPE(Raw(array)));
  return IsPlain(dtype) ? FromPlainArray(array, dtype)
                        : FromObjectArray(AsArray(value, NPY_OBJECT));
}

// With no `data` it has memory of its own.
nb::object NewArray(const Tensor& tensor, void* data = nullptr) {
  const int type = std::ranges::find(kNumPyTypes, tensor.dtype(), &NumPyType::dtype)->number;
  const int flags = tensor.writable() ? NPY_ARRAY_CARRAY : NPY_ARRAY_CARRAY_RO;
  return Own(PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(type), tensor.rank(),
                                  tensor.shape().dims().data(), nullptr, data,
                                  data != nullptr ? flags : 0, nullptr));
}

}  // namespace

absl::StatusOr<Tensor> ToTensor(nb::handle value) try {
  ImportNumPy();
  if (PyArray_CheckExact(value.ptr()) && PyArray_ISCARRAY_RO(Raw(value))) {
    const DType dtype = DTypeOf(PyArray_TYPE(Raw(value)));
    if (dtype != DType::kInvalid && IsPlain(dtype)) return FromPlainArray(value, dtype);
  }
  if (PyFloat_CheckExact(value.ptr())) return Tensor::Scalar(PyFloat_AS_DOUBLE(value.ptr()));
  if (int64_t number = 0; PyLong_CheckExact(value.ptr()) && nb::try_cast(value, number)) {
    return Tensor::Scalar(number);
  }
  return FromAnything(value);
} catch (const Failure& failure) {
  return failure.status;
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_TypeError)) throw;
  return InvalidArgument(nb::str(error.value()).c_str());
}

absl::Status Detach(Tensor& tensor) {
  if (tensor.device() != nullptr) {
    MILLSTREAM_ASSIGN_OR_RETURN(tensor, ToHost(std::move(tensor)));
  }
  if (IsPlain(tensor.dtype()) && !tensor.writable()) tensor = tensor.Clone();
  return absl::OkStatus();
}

nb::object ToArray(Tensor tensor) {
  ImportNumPy();
  if (tensor.dtype() == DType::kBFloat16) tensor = Check(ConvertTensor(tensor, DType::kFloat));
  if (tensor.dtype() == DType::kString) {
    nb::object array = NewArray(tensor);
    std::ranges::transform(tensor.values<std::string>(),
                           static_cast<PyObject**>(PyArray_DATA(Raw(array))),
                           [](const std::string& text) {
                             return nb::bytes(text.data(), text.size()).release().ptr();
                           });
    return array;
  }
  if (!IsPlain(tensor.dtype())) return nb::cast(Opaque(std::move(tensor)));
  if (tensor.buffer() == nullptr) {
    nb::object array = NewArray(tensor);
    std::memcpy(PyArray_DATA(Raw(array)), tensor.data(), tensor.bytes());
    return array;
  }
  nb::object array = NewArray(tensor, tensor.mutable_data());
  nb::capsule owner(new Tensor(std::move(tensor)),
                    [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  if (PyArray_SetBaseObject(Raw(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

nb::tuple ToArrays(std::span<Tensor> tensors) {
  auto arrays = nb::steal<nb::tuple>(Own(PyTuple_New(std::ssize(tensors))).release());
  for (size_t i = 0; i < tensors.size(); ++i) {
    PyTuple_SET_ITEM(arrays.ptr(), i, ToArray(std::move(tensors[i])).release().ptr());
  }
  return arrays;
}

DType ToDType(nb::handle type) {
  ImportNumPy();
  if (const nb::object name = nb::getattr(type, "name", type); nb::isinstance<nb::str>(name)) {
    if (const auto named = DTypeNamed(nb::cast<std::string_view>(name))) return *named;
  }
  PyArray_Descr* found = nullptr;
  // Not for other names: "float" has 64 bits to NumPy, but 32 to TensorFlow.
  if (!IsText(type) && PyArray_DescrConverter2(type.ptr(), &found) == NPY_FAIL) PyErr_Clear();
  const nb::object owner = nb::steal(reinterpret_cast<PyObject*>(found));
  if (found != nullptr && DTypeOf(found->type_num) != DType::kInvalid) {
    return DTypeOf(found->type_num);
  }
  throw Failure{InvalidArgument(nb::repr(type).c_str(), " is not a dtype such as \"float32\"")};
}

PartialShape ToShape(nb::handle shape) {
  if (shape.is_none()) return {};
  return {Each(shape, [&](nb::handle extent) {
    int64_t known = PartialShape::kUnknown;
    if (extent.is_none() || (nb::try_cast(extent, known) && known >= PartialShape::kUnknown)) {
      return known;
    }
    throw Failure{InvalidArgument(nb::repr(shape).c_str(), " is not a shape such as [None, 3]")};
  })};
}

nb::object FromShape(const PartialShape& shape) {
  if (!shape.dims) return nb::none();
  nb::list extents;
  for (const int64_t extent : *shape.dims) {
    extents.append(extent < 0 ? std::nullopt : std::optional(extent));
  }
  return nb::tuple(extents);
}

void BindOpaque(nb::module_& module) {
  nb::class_<Opaque>(module, "Opaque", "A fetched resource handle or variant, which can be fed.")
      .def("__repr__",
           [](const Opaque& self) { return Text("<millstream.Opaque ", self.tensor, ">"); });
}

}  // namespace millstream::python
