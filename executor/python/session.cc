// Opening, extending and closing a session.
#include <absl/cleanup/cleanup.h>

#include "millstream/core/formats/convert.h"
#include "millstream/core/formats/graph_def.h"
#include "millstream/core/log.h"
#include "millstream/executor/python/arrays.h"
#include "millstream/executor/python/gil.h"
#include "millstream/executor/python/graph_object.h"
#include "millstream/executor/python/session_object.h"

namespace millstream::python {
namespace {

using ModelLike = Typed<"millstream._types.Model">;
using ShutdownFunction = nb::typed<nb::callable, nb::object(int)>;

bool IsPath(nb::handle model) {
  return nb::isinstance<nb::str>(model) || nb::hasattr(model, "__fspath__");
}

Graph ParseBytes(nb::handle graph_def) {
  const nb::bytes bytes(graph_def);
  return WithoutGil([&] { return ParseGraph({bytes.c_str(), bytes.size()}); });
}

std::map<std::string, TensorInfo> ToTensorInfos(nb::handle tensors) {
  std::map<std::string, TensorInfo> infos;
  for (const auto [key, tensor] : nb::borrow<nb::dict>(tensors)) {
    infos[ToName(key)] = {ToName(tensor), ToDType(tensor.attr("dtype")),
                          ToShape(tensor.attr("shape"))};
  }
  return infos;
}

// From one of TensorFlow's objects.
Model ReadExport(nb::handle source, std::vector<std::string>& signature_targets) {
  const nb::object exported = nb::module_::import_("millstream._tensorflow").attr("export")(source);
  Model model{.graph = ParseBytes(exported.attr("graph_def")),
              .setup_targets = ToNames(exported.attr("setup_targets"))};
  for (const auto [name, value] : nb::borrow<nb::dict>(exported.attr("setup_feeds"))) {
    // The dtype is stated because NumPy's array of a bfloat16 variable reads as float32.
    const DType dtype = Check(model.graph.FindNode(ToName(name))->attrs.Get<DType>("dtype"));
    model.setup_feeds.emplace_back(ToName(name),
                                   Check(ConvertTensor(Check(ToTensor(value)), dtype)));
  }
  if (!exported.attr("inputs").is_none()) {
    model.signatures["serving_default"] = {ToTensorInfos(exported.attr("inputs")),
                                           ToTensorInfos(exported.attr("outputs"))};
    signature_targets = ToNames(exported.attr("targets"));
  }
  return model;
}

Model ReadModel(nb::handle model, const Tags& tags, std::vector<std::string>& signature_targets) {
  if (model.is_none()) return {};
  if (nb::isinstance<GraphObject>(model))
    return {Check(nb::cast<GraphObject&>(model).builder.Build())};
  if (PyObject_CheckBuffer(model.ptr()) != 0) return {ParseBytes(model)};
  if (!IsPath(model)) return ReadExport(model, signature_targets);
  const std::string path = ToPath(model);
  return WithoutGil([&] { return LoadModel(path, tags); });
}

void Open(SessionObject& self, nb::handle source, const Tags& tags, SessionOptions options) {
  options.ops = RegistryWith(self.ops);
  if (!self.on_shutdown.function().is_none()) {
    options.on_shutdown = [caller = self.on_shutdown.caller()](int exit_code) {
      const absl::Status status = caller.Use(
          [&](Callback::Caller::Invoke invoke) { invoke(nb::make_tuple(exit_code), nb::dict()); });
      if (!status.ok()) LogWarning(Text("on_shutdown failed: ", status.message()));
    };
  }
  self.seeded = options.schedule_seed.has_value();
  if (GraphObject* graph = nullptr; !source.is_none() && nb::try_cast(source, graph)) {
    static uint64_t serials = 0;
    self.session = WithoutGil([&] { return graph->builder.CreateSession(options); });
    graph->latest_session = self.serial = ++serials;
    return;
  }
  Model model = ReadModel(source, tags, self.signature_targets);
  self.signatures = model.signatures;
  Interruptibly(std::nullopt, [&](const RunOptions& setup) -> absl::Status {
    MILLSTREAM_ASSIGN_OR_RETURN(self.session, Session::Load(std::move(model), options, setup));
    return absl::OkStatus();
  });
}

void Construct(SessionObject* self, const std::optional<ModelLike>& model, int cpu_devices,
               std::optional<int> threads, const Names& tags, const OpList& ops,
               std::optional<int> gpu_devices, std::optional<uint64_t> schedule_seed,
               const std::optional<ShutdownFunction>& on_shutdown) {
  const nb::object source = model.value_or(nb::object(nb::none()));
  nb::object all_ops = nb::tuple(ops);
  if (nb::isinstance<GraphObject>(source)) all_ops = nb::cast<GraphObject&>(source).ops + all_ops;
  new (self) SessionObject(nb::tuple(all_ops),
                           on_shutdown ? nb::object(*on_shutdown) : nb::object(nb::none()));
  absl::Cleanup undo = [self] { self->~SessionObject(); };
  Open(*self, source, ToNames(tags),
       {.cpu_devices = cpu_devices,
        .threads = threads,
        .schedule_seed = schedule_seed,
        .gpu = {.devices = gpu_devices.value_or(-1)}});
  std::move(undo).Cancel();
}

void Extend(SessionObject& self, const ModelLike& graph_def) {
  GraphObject* graph = nullptr;
  if (nb::try_cast(graph_def, graph) && self.serial > 0 && graph->latest_session == self.serial) {
    return WithoutGil([&] { return graph->builder.UpdateSession(*self.session); });
  }
  std::vector<std::string> unused;
  Model more = ReadModel(graph_def, {}, unused);
  if (!more.setup_targets.empty()) {
    Check(InvalidArgument("a model that brings its variables' values needs a Session of its own"));
  }
  WithoutGil([&] { return self.session->Extend(std::move(more.graph)); });
}

void Close(SessionObject& self) {
  WithoutGil([&] { self.session->Close(); });
}

template <absl::Status (Session::*kMethod)(const std::string&)>
void WithCheckpoint(SessionObject& self, const Path& prefix) {
  const std::string path = ToPath(prefix);
  WithoutGil([&] { return (*self.session.*kMethod)(path); });
}

}  // namespace

SessionObject::~SessionObject() {
  Finalize();
  // Closing would wait for an on_shutdown that the exiting interpreter has put to sleep.
  if (Py_IsInitialized() == 0) std::ignore = session.release();
  WithoutGil([this] { session.reset(); });
}

int SessionObject::Traverse(visitproc visit, void* arg) const {
  Py_VISIT(ops.ptr());
  return on_shutdown.Traverse(visit, arg);
}

SessionClass BindSession(nb::module_& module) {
  SessionClass session(module, "Session", Traversable<SessionObject>(), nb::is_weak_referenceable(),
                       "A graph with its devices and resources. Any thread may use it.");
  session
      .def("__init__", Construct, "model"_a = nb::none(), "cpu_devices"_a = 1,
           "threads"_a = nb::none(), nb::kw_only(), "tags"_a = nb::tuple(), "ops"_a = nb::tuple(),
           "gpu_devices"_a = nb::none(), "schedule_seed"_a = nb::none(),
           "on_shutdown"_a = nb::none(),
           "`model` is the path of a GraphDef or a SavedModel, the bytes of a GraphDef, a Graph,\n"
           "or TensorFlow's Graph, GraphDef or concrete function.")
      .def("extend", Extend, "graph_def"_a,
           "Adds nodes and functions, also while steps run. Resources survive.")
      .def("close", Close, "Cancels the running steps and destroys the resources. Idempotent.")
      .def("save", WithCheckpoint<&Session::Save>, "prefix"_a,
           "Writes the variables as a checkpoint that TensorFlow also reads.")
      .def("restore", WithCheckpoint<&Session::Restore>, "prefix"_a,
           "Sets the variables from a checkpoint, or on error none.")
      .def("__enter__", [](nb::handle_t<SessionObject> self) { return self; })
      .def("__exit__", [](SessionObject& self, const nb::args&) { Close(self); });
  return session;
}

}  // namespace millstream::python
