// Waiting for a resource; and mutexes, variables, iterators and the heartbeat.
#include <nanobind/stl/vector.h>

#include "millstream/core/blocking.h"
#include "millstream/core/formats/convert.h"
#include "millstream/executor/builder/resource_refs.h"
#include "millstream/executor/python/arrays.h"
#include "millstream/executor/python/resource_object.h"
#include "millstream/resources/heartbeat_worker.h"
#include "millstream/resources/iterator.h"
#include "millstream/resources/multi_device_iterator.h"
#include "millstream/resources/mutex.h"
#include "millstream/resources/resource_manager.h"
#include "millstream/resources/variable.h"

namespace millstream::python {
namespace {

// What a blocked host call does besides sleeping.
class Vigil {
 public:
  Vigil(const ResourceObject& resource, const RunOptions& options)
      : session_(resource.owner.is_valid() ? nb::inst_ptr<SessionObject>(resource.owner) : nullptr),
        options_(options) {}

  // With a deadline, however far off, Block() keeps a timer on this thread.
  Wait terms() const {
    if (!options_.poll) return {.deadline = options_.deadline};
    return {interruption_.get_token(), std::min(options_.deadline, kNever - kPollInterval)};
  }

  // For a call that has parked. It keeps its place in line until a poll fails.
  void Keep(Timer* timer, const std::atomic<bool>& ended) {
    if (options_.poll) PollLater(*timer);
    // With a seed there is no other thread to run the session's steps and fetches.
    while (session_ != nullptr && session_->seeded && !ended && session_->session->Advance()) {
      if (timer != nullptr) timer->RunDue();
    }
  }

 private:
  void PollLater(Timer& timer) {
    timer.Schedule(Clock::now() + kPollInterval, [this, &timer] {
      if (options_.poll().ok()) return PollLater(timer);
      interruption_.request_stop();
    });
  }

  const SessionObject* session_;
  const RunOptions& options_;
  CancelSource interruption_;
};

template <typename T>
Result<T> BlockAndPoll(const ResourceObject& resource, const RunOptions& options,
                       absl::FunctionRef<void(const Wait&, Done<T>)> start) {
  Vigil vigil(resource, options);
  std::atomic<bool> ended = false;
  Done<T> wake;
  return Block<T>(vigil.terms(), [&](const Wait& wait, Done<T> done) {
    wake = std::move(done);
    start(wait, [&](Result<T>&& result) {
      ended = true;
      Done<T>(std::move(wake))(std::move(result));
    });
    if (!ended) vigil.Keep(wait.timer, ended);
  });
}

// Holds a mutex, for Python.
class Held {
 public:
  static Held Acquire(const Wrapped<Mutex>& mutex, Timeout timeout) {
    Held held;
    Interruptibly(timeout, [&](const RunOptions& options) -> absl::Status {
      MILLSTREAM_ASSIGN_OR_RETURN(
          held.lock_,
          BlockAndPoll<MutexLock>(mutex, options, [&](const Wait& wait, Done<MutexLock> done) {
            mutex->Lock(wait, std::move(done));
          }));
      return absl::OkStatus();
    });
    return held;
  }

  Held() = default;
  Held(Held&& other) noexcept : lock_(std::exchange(other.lock_, std::nullopt)) {}
  Held& operator=(Held&& other) noexcept {
    lock_.swap(other.lock_);
    return *this;
  }
  ~Held() { Release(); }

  // The next holder may be another thread's `with` on the same object.
  void Release() {
    std::optional<MutexLock> lock = std::exchange(lock_, std::nullopt);
    if (lock) WithoutGil([&] { lock.reset(); });
  }

 private:
  std::optional<MutexLock> lock_;
};

struct MutexObject : Wrapped<Mutex> {
  Held entered;
};

void BindMutex(nb::module_& module, SessionClass& session) {
  nb::class_<Held>(module, "MutexLock", "Holds a mutex until release() or the end of a `with`.")
      .def("release", &Held::Release)
      .def("__enter__", [](nb::handle_t<Held> self) { return self; })
      .def("__exit__", [](Held& self, const nb::args&) { self.Release(); });
  nb::class_<MutexObject, ResourceObject>(module, "Mutex", "Excludes steps and threads alike.")
      .def("__init__",
           [](MutexObject* self) { new (self) MutexObject{{{{}, {std::make_shared<Mutex>()}}}}; })
      .def(
          "lock",
          [](const MutexObject& self, Timeout timeout) { return Held::Acquire(self, timeout); },
          "timeout"_a = nb::none())
      .def("__enter__", [](MutexObject& self) { self.entered = Held::Acquire(self, std::nullopt); })
      .def("__exit__", [](MutexObject& self, const nb::args&) { self.entered.Release(); });
  session.def(
      "mutex",
      [](nb::handle_t<SessionObject> self, const Name& name) {
        return MutexObject{{ResourceObject::Open(self, Mutex::kKind, name)}};
      },
      "name"_a, kHowToOpen);
}

void BindVariable(nb::module_& module, SessionClass& session) {
  using Self = const Wrapped<Variable>&;
  const auto read = [](Self self) -> Array {
    return ToArray(WithoutGil([&]() -> absl::StatusOr<Tensor> {
      MILLSTREAM_ASSIGN_OR_RETURN(Tensor value, self->Read());
      MILLSTREAM_RETURN_IF_ERROR(Detach(value));
      return value;
    }));
  };
  const auto assign = [](Self self, const Data& value) {
    const Tuple tuple = ToTuple(nb::make_tuple(value), self.types);
    WithoutGil([&] { return self->Assign(tuple[0]); });
  };
  ResourceClass<Variable>(module, "Variable")
      .def("read", read, "A copy of the value.")
      .def("assign", assign, "value"_a)
      .def_prop_ro("initialized", [](Self self) { return self->initialized(); });
  BindOpen<Variable>(session, "variable");
}

void BindIterators(nb::module_& module, SessionClass& session) {
  const auto get = [](const Wrapped<Iterator>& self, Timeout timeout) {
    return self.AwaitArrays(
        timeout, [&](const Wait& wait, auto done) { self->GetNext(wait, std::move(done)); });
  };
  const auto next = [get](const Wrapped<Iterator>& self) {
    try {
      return get(self, std::nullopt);
    } catch (const Failure& failure) {
      if (absl::IsOutOfRange(failure.status)) throw nb::stop_iteration();
      throw;
    }
  };
  ResourceClass<Iterator>(module, "Iterator", "One pass over a dataset. A step initialises it.")
      .def("get", get, "timeout"_a = nb::none(), "The next element. OutOfRangeError at the end.")
      .def("__iter__", [](nb::handle_t<Wrapped<Iterator>> self) { return self; })
      .def("__next__", next);
  BindOpen<Iterator>(session, "iterator");

  const auto get_from = [](const Wrapped<MultiDeviceIterator>& self, int64_t shard,
                           Timeout timeout) {
    return self.AwaitArrays(timeout, [&](const Wait& wait, auto done) {
      self->GetNext({.shard = shard, .on_host = true}, wait, std::move(done));
    });
  };
  ResourceClass<MultiDeviceIterator>(module, "MultiDeviceIterator",
                                     "A dataset dealt out to shards.")
      .def("get", get_from, "shard"_a, "timeout"_a = nb::none());
  BindOpen<MultiDeviceIterator>(session, "multi_device_iterator");
}

struct HeartbeatObject : SessionPart {
  using Worker = HeartbeatWorker;

  Worker& worker() const { return session().heartbeat(); }

  Worker::Response Answer(std::optional<std::string_view> mode, std::optional<int64_t> timeout_ms,
                          std::optional<int> exit_code) const {
    const Worker::Request request{static_cast<Worker::Mode>(ToHeartbeatMode(mode)), timeout_ms,
                                  exit_code};
    return WithoutGil([&, &worker = worker()] { return worker.Answer(request); });
  }
};

void BindHeartbeat(nb::module_& module, SessionClass& session) {
  using Response = HeartbeatWorker::Response;
  static constexpr std::array kHealths = {"ok", "received_shutdown_signal", "internal_error",
                                          "shutting_down"};
  const auto log = [](const Response& self) {
    std::vector<nb::str> messages;
    messages.reserve(self.log.size());
    for (const Warning& warning : self.log) messages.push_back(ToStr(warning.message));
    return messages;
  };
  nb::class_<Response>(module, "HeartbeatResponse")
      .def_prop_ro("health",
                   [](const Response& self) { return kHealths.at(static_cast<int>(self.health)); })
      .def_static(
          "parse",
          [](const Data& response) { return Check(ParseHeartbeat(Check(ToTensor(response)))); },
          "response"_a, "Reads the result of a heartbeat node.")
      .def_prop_ro("log", log)
      .def_ro("hostname", &Response::hostname);
  nb::class_<HeartbeatObject>(module, "Heartbeat", Traversable<HeartbeatObject>(),
                              "The session's watchdog.")
      .def("answer", &HeartbeatObject::Answer, "mode"_a = nb::none(), "timeout_ms"_a = nb::none(),
           "exit_code"_a = nb::none(),
           "Answers a coordinator's request. With no arguments, a ping.")
      .def(
          "on_termination_signal",
          [](const HeartbeatObject& self) { return self.worker().OnTerminationSignal(); },
          "For a SIGTERM handler: whether to stay up, so that responses can report the signal.")
      .def_prop_ro("armed", [](const HeartbeatObject& self) { return self.worker().armed(); });
  session.def_prop_ro("heartbeat", [](nb::handle_t<SessionObject> self) {
    return HeartbeatObject{{nb::borrow(self)}};
  });
}

}  // namespace

ResourceObject ResourceObject::Open(nb::handle session, std::string_view kind, nb::handle name) {
  const SessionPart part{nb::borrow(session)};
  // A variable of a Graph's or of TensorFlow's will do too, and so will a tensor's name.
  std::string text = ToName(nb::getattr(name, "handle", name));
  if (text.ends_with(":0")) text.resize(text.rfind(':'));
  Session& opened = part.session();
  return {part, WithoutGil([&] { return opened.OpenResource(kind, text); })};
}

void ResourceObject::Await(Timeout timeout,
                           absl::FunctionRef<void(const Wait&, Done<void>)> start) const {
  Interruptibly(timeout, [&](const RunOptions& options) {
    return BlockAndPoll<void>(*this, options, start);
  });
}

Arrays ResourceObject::AwaitArrays(Timeout timeout,
                                   absl::FunctionRef<void(const Wait&, Done<Tuple>)> start) const {
  Tuple tuple;
  Interruptibly(timeout, [&](const RunOptions& options) -> absl::Status {
    MILLSTREAM_ASSIGN_OR_RETURN(tuple, BlockAndPoll<Tuple>(*this, options, start));
    for (Tensor& tensor : tuple) MILLSTREAM_RETURN_IF_ERROR(Detach(tensor));
    return absl::OkStatus();
  });
  return nb::object(ToArrays({tuple.data(), tuple.size()}));
}

Tuple ToTuple(const nb::tuple& values, std::span<const DType> types) {
  if (!types.empty() && types.size() != values.size()) {
    Check(InvalidArgument("expected a value for each of ", types, " but got ", values.size()));
  }
  Tuple tuple;
  for (size_t i = 0; i < values.size(); ++i) {
    absl::StatusOr<Tensor> tensor = ToTensor(values[i]);
    if (tensor.ok() && !types.empty()) tensor = ConvertTensor(*tensor, types[i]);
    if (!tensor.ok()) Check(InContext(Text("value ", i), tensor.status()));
    tuple.push_back(*std::move(tensor));
  }
  return tuple;
}

void BindResources(nb::module_& module, SessionClass& session) {
  using Self = const ResourceObject&;
  nb::class_<ResourceObject>(module, "Resource", Traversable<ResourceObject>(),
                             "State that outlives steps. Any thread may use it.")
      .def_prop_ro("kind", [](Self self) { return self.resource->kind(); })
      .def_prop_ro("name", [](Self self) { return ToStr(self.resource->name().name); })
      .def(
          "destroy", [](Self self) { WithoutGil([&] { self.resource->Destroy(); }); },
          "Cancels its waits and drops its contents. The next step that uses it makes a new one.")
      .def("__repr__", [](Self self) { return ToStr(Text("<", self.resource->Describe(), ">")); });
  BindContainers(module, session);
  BindMutex(module, session);
  BindVariable(module, session);
  BindIterators(module, session);
  BindHeartbeat(module, session);
  const auto reset = [](SessionObject& self, const Names& containers) {
    const std::vector<std::string> names = ToNames(containers);
    WithoutGil([&] { self.session->resources().Reset(names); });
  };
  session.def("reset", reset, "containers"_a = nb::tuple(),
              "Destroys the resources of these containers, or else of the default one.");
}

}  // namespace millstream::python
