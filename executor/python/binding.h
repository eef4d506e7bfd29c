// What the files of the extension module millstream._core share.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "millstream/core/status.h"

namespace millstream::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

template <size_t kSize>
struct Annotation {
  // NOLINTBEGIN(google-explicit-constructor,modernize-avoid-c-arrays): it stands for a literal.
  constexpr Annotation(const char (&literal)[kSize]) { std::copy_n(literal, kSize, text); }
  char text[kSize]{};
  // NOLINTEND(google-explicit-constructor,modernize-avoid-c-arrays)
};

// Any object. `kType` is what signatures and the generated stubs call it.
template <Annotation kType>
class Typed : public nb::object {
 public:
  static constexpr auto Name = nb::detail::const_name(kType.text);

  using nb::object::object;
  Typed(nb::object value) : nb::object(std::move(value)) {}  // NOLINT(google-explicit-constructor)
};

// The aliases are defined in millstream/_types.py.
using Array = Typed<"millstream._types.Array">;
using Arrays = Typed<"tuple[millstream._types.Array, ...]">;
using Data = Typed<"millstream._types.Data">;
using Name = Typed<"millstream._types.Name">;
using Names = Typed<"millstream._types.Names">;
using TypeLike = Typed<"millstream._types.TypeLike">;
using ShapeLike = Typed<"millstream._types.ShapeLike">;
using Path = Typed<"millstream._types.Path">;
using Timeout = std::optional<double>;  // In seconds.

// Reaches Python as the subclass of millstream.Error that has its code.
struct Failure {
  absl::Status status;
};

// These throw a Failure, for which they do not need the GIL.
inline void Check(absl::Status status) {
  if (!status.ok()) throw Failure{std::move(status)};
}
template <typename T>
T Check(absl::StatusOr<T> result) {
  if (!result.ok()) throw Failure{std::move(result).status()};
  return *std::move(result);
}

// Messages and reports quote users' bytes, which need not be UTF-8.
nb::str ToStr(std::string_view text);

std::string ToPath(nb::handle path);

// A string, or the `name` of anything else, such as a tensor of TensorFlow's or of a Graph.
std::string ToName(nb::handle name);

// One name or several, or None.
std::vector<std::string> ToNames(nb::handle names);
bool IsOneName(nb::handle names);

inline bool IsList(nb::handle value) {
  return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value);
}

// These give the number of the enumerator that Python calls `word`.
size_t ToQueueKind(std::string_view word);
size_t ToHeartbeatMode(std::optional<std::string_view> word);

// Shows the garbage collector what `T::Traverse(visit, arg)` visits. A custom op's function may
// well refer to the session that runs it, or to one of its resources.
template <typename T>
nb::type_slots Traversable() {
  static constexpr traverseproc kTraverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    return nb::inst_ready(self) ? nb::inst_ptr<T>(self)->Traverse(visit, arg) : 0;
  };
  // Runs before any member of a cycle is taken apart.
  static constexpr destructor kFinalize = []([[maybe_unused]] PyObject* self) {
    if constexpr (requires(T object) { object.Finalize(); }) {
      if (nb::inst_ready(self)) nb::inst_ptr<T>(self)->Finalize();
    }
  };
  static const std::array<PyType_Slot, 3> slots = {
      {{Py_tp_traverse, reinterpret_cast<void*>(kTraverse)},
       {Py_tp_finalize, reinterpret_cast<void*>(kFinalize)}}};
  return {slots.data()};
}

}  // namespace millstream::python
