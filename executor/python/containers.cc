// Staging areas, queues and barriers. An element is a tuple of arrays.
#include <nanobind/stl/vector.h>

#include "millstream/executor/python/arrays.h"
#include "millstream/executor/python/resource_object.h"
#include "millstream/resources/barrier.h"
#include "millstream/resources/map_staging_area.h"
#include "millstream/resources/queue.h"

namespace millstream::python {
namespace {

using Types = Typed<"collections.abc.Sequence[millstream._types.TypeLike]">;
using Shapes = Typed<"collections.abc.Sequence[millstream._types.ShapeLike]">;
using Indices = std::vector<int64_t>;

auto TimeoutArgument() { return "timeout"_a = nb::none(); }

TupleTypes ToTupleTypes(const Types& dtypes) {
  const std::vector<DType> types = EachOrOnly(dtypes, ToDType);
  return {types.begin(), types.end()};
}

// For a method whose result is not yet a plain tuple.
template <typename T>
Done<T> AsTuple(Done<Tuple> done) {
  return [done = std::move(done)](absl::StatusOr<T>&& result) mutable {
    if (!result.ok()) return std::move(done)(std::move(result).status());
    std::move(done)((*std::move(result)).ToTuple());
  };
}

template <typename R, auto kMethod>
auto Call(const Wrapped<R>& self) {
  return WithoutGil([&] { return (self.operator->()->*kMethod)(); });
}

// A class with what every container has.
template <typename R>
ResourceClass<R> BindContainer(nb::module_& module, const char* name, const char* summary) {
  ResourceClass<R> type(module, name, summary);
  type.def_prop_ro("closed", [](const Wrapped<R>& self) { return self->closed(); });
  return type;
}

template <typename R>
void BindAreaMethods(ResourceClass<R>& type) {
  type.def("size", Call<R, &R::size>)
      .def("clear", Call<R, &R::Clear>)
      .def("close", Call<R, &R::Close>, "Refuses puts. Takes drain it, then raise OutOfRangeError.")
      .def(
          "__init__",
          [](Wrapped<R>* self, const Types& dtypes, int64_t capacity, int64_t memory_limit) {
            if (capacity < 0 || memory_limit < 0) {
              Check(InvalidArgument("a limit may not be negative; 0 is no limit"));
            }
            const auto area = std::make_shared<R>(StagingLimits{capacity, memory_limit});
            new (self) Wrapped<R>{{{}, {area, EachOrOnly(dtypes, ToDType)}}};
          },
          "dtypes"_a = nb::tuple(), "capacity"_a = 0, "memory_limit"_a = 0);
}

void BindStagingArea(nb::module_& module, SessionClass& session) {
  using Self = const Wrapped<StagingArea>&;
  const auto put = [](Self self, const nb::args& values, Timeout timeout) {
    const Tuple tuple = ToTuple(values, self.types);
    self.Await(timeout,
               [&](const Wait& wait, auto done) { self->Put(tuple, wait, std::move(done)); });
  };
  const auto take = [](Self self, Timeout timeout) {
    return self.AwaitArrays(
        timeout, [&](const Wait& wait, auto done) { self->Take({}, wait, std::move(done)); });
  };
  const auto peek = [](Self self, int64_t index, Timeout timeout) {
    return self.AwaitArrays(timeout, [&](const Wait& wait, auto done) {
      self->Peek(index, {}, wait, std::move(done));
    });
  };
  auto type = BindContainer<StagingArea>(module, "StagingArea", "A first-in, first-out buffer.");
  BindAreaMethods(type);
  type.def("put", put, "values"_a, TimeoutArgument())
      .def("take", take, TimeoutArgument())
      .def("peek", peek, "index"_a = 0, TimeoutArgument());
  BindOpen<StagingArea>(session, "staging_area");
}

using Map = Wrapped<MapStagingArea>;

void PutIntoMap(const Map& self, int64_t key, const nb::args& values, const Indices& indices,
                Timeout timeout) {
  const TuplePart part{{indices.begin(), indices.end()}, std::ssize(self.types)};
  std::vector<DType> types = indices.empty() ? self.types : std::vector<DType>();
  for (const int64_t index : indices) {
    if (index < 0 || index >= part.width) {
      Check(InvalidArgument("there is no component ", index, " among the dtypes ", self.types));
    }
    types.push_back(self.types[index]);
  }
  const Tuple tuple = ToTuple(values, types);
  self.Await(timeout, [&](const Wait& wait, auto done) {
    self->Put(key, tuple, part, wait, std::move(done));
  });
}

template <void (MapStagingArea::*kGet)(int64_t, const Selection&, const Wait&, Done<Tuple>)>
Arrays GetFromMap(const Map& self, int64_t key, const Indices& indices, Timeout timeout) {
  return self.AwaitArrays(timeout, [&](const Wait& wait, auto done) {
    (self.operator->()->*kGet)(key, {{indices.begin(), indices.end()}}, wait, std::move(done));
  });
}

void BindMap(nb::module_& module, SessionClass& session) {
  using Area = MapStagingArea;
  const auto take_any = [](const Map& self, const Indices& indices, Timeout timeout) {
    return self.AwaitArrays(timeout, [&](const Wait& wait, auto done) {
      self->TakeAny({{indices.begin(), indices.end()}}, wait,
                    AsTuple<Area::Keyed>(std::move(done)));
    });
  };
  const auto open = [](nb::handle_t<SessionObject> self, const Name& name, bool ordered) {
    return Map{
        ResourceObject::Open(self, ordered ? OrderedMapStagingArea::kKind : Area::kKind, name)};
  };
  const auto indices = "indices"_a = nb::tuple();
  auto type = BindContainer<Area>(module, "MapStagingArea",
                                  "Elements by integer key. `indices` name some components.");
  BindAreaMethods(type);
  type.def("put", PutIntoMap, "key"_a, "values"_a, indices, TimeoutArgument())
      .def("take", GetFromMap<&Area::Take>, "key"_a, indices, TimeoutArgument())
      .def("peek", GetFromMap<&Area::Peek>, "key"_a, indices, TimeoutArgument())
      .def("take_any", take_any, indices, TimeoutArgument(), "Returns the key, then the values.")
      .def("incomplete_size", Call<Area, &Area::incomplete_size>);
  session.def("map_staging_area", open, "name"_a, "ordered"_a = false, kHowToOpen);
}

using QueueObject = Wrapped<Queue>;

void ConstructQueue(QueueObject* self, const Types& dtypes, const Shapes& shapes, int64_t capacity,
                    std::string_view kind, int64_t min_after_dequeue, int64_t seed) {
  const auto queue = Check(Queue::Create({.kind = static_cast<QueueKind>(ToQueueKind(kind)),
                                          .types = ToTupleTypes(dtypes),
                                          .shapes = Each(shapes, ToShape),
                                          .capacity = capacity,
                                          .min_after_dequeue = min_after_dequeue,
                                          .seed = seed}));
  new (self) QueueObject{{{}, {queue}}};
}

template <void (Queue::*kEnqueue)(Tuple, const Wait&, Done<void>)>
void Enqueue(const QueueObject& self, const nb::args& values, Timeout timeout) {
  const Tuple tuple = ToTuple(values, self->options().types);
  self.Await(timeout, [&](const Wait& wait, auto done) {
    (self.operator->()->*kEnqueue)(tuple, wait, std::move(done));
  });
}

template <void (Queue::*kDequeue)(int64_t, const TupleTypes&, const Wait&, Done<Tuple>)>
Arrays DequeueBatch(const QueueObject& self, int64_t count, Timeout timeout) {
  return self.AwaitArrays(timeout, [&](const Wait& wait, auto done) {
    (self.operator->()->*kDequeue)(count, {}, wait, std::move(done));
  });
}

void BindQueue(nb::module_& module, SessionClass& session) {
  const auto dequeue = [](const QueueObject& self, Timeout timeout) {
    return self.AwaitArrays(
        timeout, [&](const Wait& wait, auto done) { self->Dequeue({}, wait, std::move(done)); });
  };
  const auto close = [](const QueueObject& self, bool cancel_pending, Timeout timeout) {
    if (cancel_pending) return Call<Queue, &Queue::CloseAndCancel>(self);
    self.Await(timeout, [&](const Wait& wait, auto done) { self->Close(wait, std::move(done)); });
  };
  BindContainer<Queue>(module, "Queue", "A queue of elements of fixed types.")
      .def("__init__", ConstructQueue, "dtypes"_a, "shapes"_a = nb::tuple(), "capacity"_a = -1,
           nb::kw_only(), "kind"_a = "fifo", "min_after_dequeue"_a = 0, "seed"_a = 0,
           "`kind` is fifo, padding, priority or shuffle.")
      .def("enqueue", Enqueue<&Queue::Enqueue>, "values"_a, TimeoutArgument())
      .def("enqueue_many", Enqueue<&Queue::EnqueueMany>, "values"_a, TimeoutArgument())
      .def("dequeue", dequeue, TimeoutArgument())
      .def("dequeue_many", DequeueBatch<&Queue::DequeueMany>, "count"_a, TimeoutArgument())
      .def("dequeue_up_to", DequeueBatch<&Queue::DequeueUpTo>, "count"_a, TimeoutArgument())
      .def("close", close, "cancel_pending"_a = false, TimeoutArgument(),
           "Closes it behind the enqueues that are waiting, or cancels those.")
      .def("size", Call<Queue, &Queue::size>);
  BindOpen<Queue>(session, "queue");
}

using BarrierObject = Wrapped<Barrier>;

void ConstructBarrier(BarrierObject* self, const Types& dtypes, const Shapes& shapes,
                      int64_t capacity) {
  const auto to_full_shape = [](nb::handle shape) {
    if (const std::optional<Shape> full = ToShape(shape).Full()) return *full;
    throw Failure{InvalidArgument("a barrier needs known shapes, not ", ToShape(shape))};
  };
  const auto barrier =
      Check(Barrier::Create({ToTupleTypes(dtypes), Each(shapes, to_full_shape), capacity}));
  new (self) BarrierObject{{{}, {barrier}}};
}

void Insert(const BarrierObject& self, int64_t component, const Data& keys, const Data& values,
            Timeout timeout) {
  const TupleTypes& types = self->options().types;
  const bool exists = component >= 0 && component < std::ssize(types);  // If not, it will say so.
  const std::array<DType, 2> wanted = {DType::kString, types[exists ? component : 0]};
  const Tuple tuple = ToTuple(nb::make_tuple(keys, values), {wanted.data(), exists ? 2U : 0U});
  self.Await(timeout, [&](const Wait& wait, auto done) {
    self->InsertMany(component, tuple[0], tuple[1], wait, std::move(done));
  });
}

void BindBarrier(nb::module_& module, SessionClass& session) {
  const auto take = [](const BarrierObject& self, int64_t count, bool allow_small_batch,
                       bool wait_for_incomplete, Timeout timeout) {
    return self.AwaitArrays(timeout, [&](const Wait& wait, auto done) {
      self->TakeMany({count, {}, allow_small_batch, wait_for_incomplete}, wait,
                     AsTuple<BarrierBatch>(std::move(done)));
    });
  };
  const auto close = [](const BarrierObject& self, bool cancel_pending) {
    WithoutGil([&] { return cancel_pending ? self->CloseAndCancel() : self->Close(); });
  };
  BindContainer<Barrier>(module, "Barrier", "Joins values by string key.")
      .def("__init__", ConstructBarrier, "dtypes"_a, "shapes"_a, "capacity"_a = -1)
      .def("insert_many", Insert, "component"_a, "keys"_a, "values"_a, TimeoutArgument())
      .def("take_many", take, "count"_a, nb::kw_only(), "allow_small_batch"_a = false,
           "wait_for_incomplete"_a = false, TimeoutArgument(),
           "Returns the indices, the keys, and then each component.")
      .def("close", close, "cancel_pending"_a = false,
           "Refuses new keys; or all inserts, and drops what is incomplete.")
      .def("ready_size", Call<Barrier, &Barrier::ready_size>)
      .def("incomplete_size", Call<Barrier, &Barrier::incomplete_size>);
  BindOpen<Barrier>(session, "barrier");
}

}  // namespace

void BindContainers(nb::module_& module, SessionClass& session) {
  BindStagingArea(module, session);
  BindMap(module, session);
  BindQueue(module, session);
  BindBarrier(module, session);
}

}  // namespace millstream::python
