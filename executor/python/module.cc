// The module's entry point, its errors, and how it reads names.
#include "millstream/executor/python/arrays.h"
#include "millstream/executor/python/gil.h"
#include "millstream/executor/python/session_object.h"

namespace millstream::python {
namespace {

void Raise(const absl::Status& status) {
  const std::string message(status.message());
  const nb::object cause = Callback::TakeCauseOf(message);
  const nb::object error =
      nb::module_::import_("millstream._errors")
          .attr("_from_status")(static_cast<int>(status.code()), ToStr(message),
                                cause.is_valid() ? cause : nb::none());
  PyErr_SetObject(error.type().ptr(), error.ptr());
}

void Translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Failure& failure) {
    Raise(failure.status);
  } catch (const OutOfMemory&) {
    Raise(CurrentExceptionAsStatus());
  }
}

size_t Choose(std::string_view word, std::initializer_list<std::string_view> words) {
  const auto* found = std::ranges::find(words, word);
  if (found == words.end()) Check(InvalidArgument(Quoted(word), " is none of ", words));
  return found - words.begin();
}

}  // namespace

nb::str ToStr(std::string_view text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed.
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

std::string ToPath(nb::handle path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&encoded)) == 0)
    throw nb::python_error();
  return nb::steal<nb::bytes>(encoded).c_str();
}

std::string ToName(nb::handle name) {
  std::string_view text;
  if (nb::try_cast(name, text)) return std::string(text);
  const nb::object attribute = nb::getattr(name, "name", nb::none());
  if (nb::try_cast(attribute, text)) return std::string(text);
  throw Failure{InvalidArgument("expected a name but got ", nb::repr(name).c_str())};
}

bool IsOneName(nb::handle names) {
  if (nb::isinstance<nb::str>(names) || nb::isinstance<nb::bytes>(names)) return true;
  if (IsList(names)) return false;
  return !names.is_none() && (nb::hasattr(names, "name") || !nb::isinstance<nb::iterable>(names));
}

std::vector<std::string> ToNames(nb::handle names) {
  if (names.is_none()) return {};
  if (IsOneName(names)) return {ToName(names)};
  const nb::object sequence = nb::steal(PySequence_Fast(names.ptr(), "expected names"));
  if (!sequence.is_valid()) throw nb::python_error();
  std::vector<std::string> all;
  all.reserve(PySequence_Fast_GET_SIZE(sequence.ptr()));
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(sequence.ptr()); ++i) {
    all.push_back(ToName(nb::borrow(PySequence_Fast_GET_ITEM(sequence.ptr(), i))));
  }
  return all;
}

size_t ToQueueKind(std::string_view word) {
  return Choose(word, {"fifo", "padding", "priority", "shuffle"});
}

size_t ToHeartbeatMode(std::optional<std::string_view> word) {
  return Choose(word.value_or("default"),
                {"default", "not_configured", "wait_for_coordinator", "shutdown_after_timeout"});
}

}  // namespace millstream::python

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_core, module) {
  namespace python = millstream::python;
  // Objects that daemon threads still hold at the exit are no fault.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(python::Translate);
  python::WatchInterpreter();
  module.attr("__version__") = MILLSTREAM_VERSION;
  python::BindOpaque(module);
  python::BindCustomOps(module);
  python::BindGraph(module);
  python::SessionClass session = python::BindSession(module);
  python::BindSteps(module, session);
  python::BindResources(module, session);
  python::BindInsight(module, session);
}
