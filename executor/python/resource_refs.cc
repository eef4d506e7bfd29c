// The graph builder's resources and datasets. Each method adds a node.
#include "millstream/executor/builder/dataset_refs.h"
#include "millstream/executor/python/graph_object.h"

namespace millstream::python {
namespace {

template <typename Ref>
using RefClass = nb::class_<Ref, ResourceRef>;

void BindVariableAndMutex(nb::module_& module, GraphClass& graph) {
  nb::class_<VariableRef, Value>(module, "VariableRef", "Is read anew wherever it is an operand.")
      .def("read", Method(&VariableRef::Read))
      .def("assign", Method(&VariableRef::Assign), "value"_a)
      .def("assign_add", Method(&VariableRef::AssignAdd), "value"_a)
      .def("assign_sub", Method(&VariableRef::AssignSub), "value"_a)
      .def_prop_ro("handle", &VariableRef::handle, nb::rv_policy::copy)
      .def_prop_ro("initializer", &VariableRef::initializer, nb::rv_policy::copy);
  const auto variable = [](GraphObject& self, std::string_view name, const OperandLike& initial,
                           const std::optional<TypeLike>& dtype) {
    const DType type = dtype ? ToDType(*dtype) : DType::kInvalid;
    return Built(self, VariableRef(self.builder, name, ToOperand(initial), type));
  };
  const auto section = [](const MutexRef& self, const nb::callable& body) {
    return Built(self, FromBodyResults(self.CriticalSection(ToBody(body))));
  };
  RefClass<MutexRef>(module, "MutexRef")
      .def("critical_section", section, "body"_a, "Runs what `body` builds with the mutex held.")
      .def("lock", Method(&MutexRef::Lock))
      .def("unlock", Method(&MutexRef::Unlock), "lock"_a);
  const auto mutex = [](GraphObject& self, std::string_view name) {
    return Built(self, MutexRef(self.builder, name));
  };
  graph.def("variable", variable, "name"_a, "initial"_a, "dtype"_a = nb::none())
      .def("mutex", mutex, "name"_a);
}

void BindAreas(nb::module_& module, GraphClass& graph) {
  using Fifo = StagingAreaRef;
  RefClass<Fifo>(module, "StagingAreaRef")
      .def("put", Method(&Fifo::Put), "values"_a)
      .def("take", Method(&Fifo::Get))
      .def("peek", Method(&Fifo::Peek), "index"_a = 0)
      .def("size", Method(&Fifo::Size))
      .def("clear", Method(&Fifo::Clear))
      .def("close", Method(&Fifo::Close));
  using Map = MapStagingAreaRef;
  const auto indices = "indices"_a = nb::tuple();
  RefClass<Map>(module, "MapStagingAreaRef")
      .def("put", Method(&Map::Put), "key"_a, "values"_a, indices)
      .def("take", Method(&Map::Get), "key"_a, indices)
      .def("peek", Method(&Map::Peek), "key"_a, indices)
      .def("take_any", Method(&Map::GetAny), indices, "Returns the key, then the values.")
      .def("size", Method(&Map::Size))
      .def("incomplete_size", Method(&Map::IncompleteSize))
      .def("clear", Method(&Map::Clear))
      .def("close", Method(&Map::Close));
  const auto fifo = [](GraphObject& self, std::string_view name, const Components& components,
                       int64_t capacity, int64_t memory_limit) {
    return Built(self, Fifo(self.builder, name, ToSpecs(components), {capacity, memory_limit}));
  };
  const auto map = [](GraphObject& self, std::string_view name, const Components& components,
                      int64_t capacity, int64_t memory_limit, bool ordered) {
    return Built(self,
                 Map(self.builder, name, ToSpecs(components), {capacity, memory_limit, ordered}));
  };
  graph.def("staging_area", fifo, "name"_a, "components"_a, "capacity"_a = 0, "memory_limit"_a = 0)
      .def("map_staging_area", map, "name"_a, "components"_a, "capacity"_a = 0,
           "memory_limit"_a = 0, "ordered"_a = false);
}

void BindQueueAndBarrier(nb::module_& module, GraphClass& graph) {
  RefClass<QueueRef>(module, "QueueRef")
      .def("enqueue", Method(&QueueRef::Enqueue), "values"_a)
      .def("enqueue_many", Method(&QueueRef::EnqueueMany), "values"_a)
      .def("dequeue", Method(&QueueRef::Dequeue))
      .def("dequeue_many", Method(&QueueRef::DequeueMany), "count"_a)
      .def("dequeue_up_to", Method(&QueueRef::DequeueUpTo), "count"_a)
      .def("size", Method(&QueueRef::Size))
      .def("is_closed", Method(&QueueRef::IsClosed))
      .def("close", Method(&QueueRef::Close), "cancel_pending"_a = false);
  const auto queue = [](GraphObject& self, std::string_view name, const Components& components,
                        int64_t capacity, std::string_view kind, int64_t min_after_dequeue,
                        int64_t seed) {
    const QueueSettings settings{capacity, static_cast<QueueSettings::Kind>(ToQueueKind(kind)),
                                 min_after_dequeue, seed};
    return Built(self, QueueRef(self.builder, name, ToSpecs(components), settings));
  };
  const auto take = [](const BarrierRef& self, const OperandLike& count, bool allow_small_batch,
                       bool wait_for_incomplete) {
    BarrierRef::Batch batch =
        self.TakeMany(ToOperand(count), allow_small_batch, wait_for_incomplete);
    batch.values.insert(batch.values.begin(), {batch.indices, batch.keys});
    return Built(self, batch.values);
  };
  RefClass<BarrierRef>(module, "BarrierRef")
      .def("insert_many", Method(&BarrierRef::InsertMany), "component"_a, "keys"_a, "values"_a)
      .def("take_many", take, "count"_a, nb::kw_only(), "allow_small_batch"_a = false,
           "wait_for_incomplete"_a = false,
           "Returns the indices, the keys, and then each component.")
      .def("ready_size", Method(&BarrierRef::ReadySize))
      .def("incomplete_size", Method(&BarrierRef::IncompleteSize))
      .def("close", Method(&BarrierRef::Close), "cancel_pending"_a = false);
  const auto barrier = [](GraphObject& self, std::string_view name, const Components& components,
                          int64_t capacity) {
    return Built(self, BarrierRef(self.builder, name, ToSpecs(components), capacity));
  };
  graph
      .def("queue", queue, "name"_a, "components"_a, "capacity"_a = -1, nb::kw_only(),
           "kind"_a = "fifo", "min_after_dequeue"_a = 0, "seed"_a = 0,
           "`kind` is fifo, padding, priority or shuffle.")
      .def("barrier", barrier, "name"_a, "components"_a, "capacity"_a = -1);
}

void BindDatasets(nb::module_& module, GraphClass& graph) {
  using Shards = MultiDeviceIteratorRef;
  RefClass<IteratorRef>(module, "IteratorRef")
      .def("get", Method(&IteratorRef::Next))
      .def_prop_ro("initializer", &IteratorRef::initializer, nb::rv_policy::copy);
  RefClass<Shards>(module, "MultiDeviceIteratorRef")
      .def("get", Method(&Shards::Next), "shard"_a)
      .def_prop_ro("initializer", &Shards::initializer, nb::rv_policy::copy);
  const auto iterator = [](const DatasetRef& self, std::string_view name) {
    return Built(self, IteratorRef(name, self));
  };
  const auto shards = [](const DatasetRef& self, std::string_view name, const Names& devices,
                         int64_t buffer_size) {
    return Built(self, Shards(name, self, ToNames(devices), buffer_size));
  };
  nb::class_<DatasetRef, Value>(module, "Dataset", "A recipe for a sequence of elements.")
      .def(nb::init<Value>(), "dataset"_a, "For the result of any dataset op.")
      .def("map", Method(&DatasetRef::Map), "body"_a, "parallel_calls"_a = 1)
      .def("filter", Method(&DatasetRef::Filter), "predicate"_a)
      .def("flat_map", Method(&DatasetRef::FlatMap), "make_dataset"_a)
      .def("batch", Method(&DatasetRef::Batch), "size"_a, "drop_remainder"_a = false)
      .def("unbatch", Method(&DatasetRef::Unbatch))
      .def("shuffle", Method(&DatasetRef::Shuffle), "buffer_size"_a, "seed"_a = 0)
      .def("repeat", Method(&DatasetRef::Repeat), "count"_a = -1)
      .def("take", Method(&DatasetRef::Take), "count"_a)
      .def("skip", Method(&DatasetRef::Skip), "count"_a)
      .def("shard", Method(&DatasetRef::Shard), "shards"_a, "index"_a)
      .def("prefetch", Method(&DatasetRef::Prefetch), "count"_a)
      .def("cache", Method(&DatasetRef::Cache))
      .def("zip", Method(&DatasetRef::Zip), "other"_a)
      .def("concatenate", Method(&DatasetRef::Concatenate), "other"_a)
      .def("iterator", iterator, "name"_a)
      .def("multi_device_iterator", shards, "name"_a, "devices"_a, "buffer_size"_a = 1);
  using Range = DatasetRef (*)(GraphBuilder&, const Operand&, const Operand&, const Operand&);
  using RangeTo = DatasetRef (*)(GraphBuilder&, const Operand&);
  graph.def("range", Method(static_cast<RangeTo>(DatasetRef::Range)), "stop"_a)
      .def("range", Method(static_cast<Range>(DatasetRef::Range)), "start"_a, "stop"_a,
           "step"_a = 1)
      .def("rows", Method(DatasetRef::Rows), "tensors"_a, "A dataset of the tensors' rows.")
      .def("single", Method(DatasetRef::Single), "values"_a, "A dataset of one element.")
      .def("text_lines", Method(DatasetRef::TextLines), "paths"_a)
      .def("records", Method(DatasetRef::Records), "paths"_a, "From TFRecord files.");
}

}  // namespace

void BindResourceRefs(nb::module_& module, GraphClass& graph) {
  nb::class_<ResourceRef>(module, "ResourceRef", "A resource of a Graph. Each method adds a node.")
      .def_prop_ro("name", &ResourceRef::name)
      .def_prop_ro("handle", &ResourceRef::handle, nb::rv_policy::copy);
  BindVariableAndMutex(module, graph);
  BindAreas(module, graph);
  BindQueueAndBarrier(module, graph);
  BindDatasets(module, graph);
  const auto heartbeat = [](GraphObject& self, std::optional<std::string_view> mode,
                            std::optional<int64_t> timeout_ms, std::optional<int> exit_code) {
    const auto chosen = static_cast<HeartbeatWorker::Mode>(ToHeartbeatMode(mode));
    return Built(self, Heartbeat(self.builder, {chosen, timeout_ms, exit_code}));
  };
  graph.def("heartbeat", heartbeat, "mode"_a = nb::none(), "timeout_ms"_a = nb::none(),
            "exit_code"_a = nb::none(), "Its result is for HeartbeatResponse.parse().");
}

}  // namespace millstream::python
