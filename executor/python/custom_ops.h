// Python functions that the runtime calls, on any of its threads.
#pragma once

#include <memory>

#include <absl/functional/function_ref.h>

#include "millstream/core/op_registry.h"
#include "millstream/executor/python/binding.h"

namespace millstream::python {

// A member of the Python object that owns a function. The runtime has only Callers, which hold no
// reference of their own: so the collector sees every cycle, and no pool thread has to drop one.
class Callback {
  struct Shared;

 public:
  class Caller {
   public:
    using Invoke = absl::FunctionRef<nb::object(nb::tuple arguments, nb::dict keywords)>;

    // Takes the GIL and calls `use` with the means to call the function. An exception becomes a
    // status. CANCELLED if the owner or the interpreter is gone.
    absl::Status Use(absl::FunctionRef<void(Invoke)> use) const;

   private:
    friend class Callback;
    std::shared_ptr<Shared> shared_;
  };

  explicit Callback(nb::object function);
  Callback(const Callback&) = delete;
  ~Callback() { Finalize(); }

  const Caller& caller() const { return caller_; }
  nb::object function() const;

  int Traverse(visitproc visit, void* arg) const;
  void Finalize();

  // The exception that some function raised lately, if `message` tells of it. Otherwise invalid.
  static nb::object TakeCauseOf(std::string_view message);

 private:
  Caller caller_;
};

using OpList = Typed<"collections.abc.Iterable[millstream._core.Op]">;

// The standard ops and these, whose objects must outlive their use. Null if there are none.
std::shared_ptr<const OpRegistry> RegistryWith(const nb::tuple& ops);

void BindCustomOps(nb::module_& module);

}  // namespace millstream::python
