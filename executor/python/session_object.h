// millstream.Session, and the files that each add some of its methods.
#pragma once

#include <map>
#include <memory>

#include "millstream/core/formats/model.h"
#include "millstream/executor/python/binding.h"
#include "millstream/executor/python/custom_ops.h"
#include "millstream/executor/session.h"

namespace millstream::python {

struct SessionObject {
  SessionObject(nb::tuple custom_ops, nb::object shutdown_function)
      : ops(std::move(custom_ops)), on_shutdown(std::move(shutdown_function)) {}
  ~SessionObject();

  int Traverse(visitproc visit, void* arg) const;
  void Finalize() { on_shutdown.Finalize(); }

  nb::tuple ops;
  Callback on_shutdown;
  std::unique_ptr<Session> session;
  uint64_t serial = 0;  // Positive if it was made from a Graph.
  bool seeded = false;
  std::map<std::string, Signature> signatures;
  std::vector<std::string> signature_targets;  // A concrete function's effects.
};

// The base of what keeps its session open for as long as it lives.
struct SessionPart {
  Session& session() const { return *nb::cast<SessionObject&>(owner).session; }

  int Traverse(visitproc visit, void* arg) const {
    Py_VISIT(owner.ptr());
    return 0;
  }

  nb::object owner;
};

using SessionClass = nb::class_<SessionObject>;

void BindGraph(nb::module_& module);
SessionClass BindSession(nb::module_& module);
void BindSteps(nb::module_& module, SessionClass& session);
void BindResources(nb::module_& module, SessionClass& session);
void BindInsight(nb::module_& module, SessionClass& session);

}  // namespace millstream::python
