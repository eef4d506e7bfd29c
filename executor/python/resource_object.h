// What the Python classes of all resources share.
#pragma once

#include "millstream/executor/open_resource.h"
#include "millstream/executor/python/gil.h"
#include "millstream/executor/python/session_object.h"

namespace millstream::python {

// One that stands outside any session has no owner.
struct ResourceObject : SessionPart, OpenedResource {
  static ResourceObject Open(nb::handle session, std::string_view kind, nb::handle name);

  // These call a method that parks, and block without the GIL until it ends or a signal ends it.
  void Await(Timeout timeout, absl::FunctionRef<void(const Wait&, Done<void>)> start) const;
  Arrays AwaitArrays(Timeout timeout,
                     absl::FunctionRef<void(const Wait&, Done<Tuple>)> start) const;
};

template <typename R>
struct Wrapped : ResourceObject {
  R* operator->() const { return static_cast<R*>(resource.get()); }
};

template <typename R>
using ResourceClass = nb::class_<Wrapped<R>, ResourceObject>;

inline constexpr const char* kHowToOpen =
    "Finds it by its shared_name or a node's name, and creates it if no step has yet.";

// Adds the method of Session that finds an R.
template <typename R>
void BindOpen(SessionClass& session, const char* method) {
  const auto open = [](nb::handle_t<SessionObject> self, const Name& name) {
    return Wrapped<R>{ResourceObject::Open(self, R::kKind, name)};
  };
  session.def(method, open, "name"_a, kHowToOpen);
}

// Converts each value to its entry of `types`, unless there are none.
Tuple ToTuple(const nb::tuple& values, std::span<const DType> types);

void BindContainers(nb::module_& module, SessionClass& session);

}  // namespace millstream::python
