// Input pipelines in a graph that is being built. docs/datasets.md has the behaviour.
//
//   IteratorRef batches("batches", DatasetRef::Range(g, 100).Map([](Value i) { return i * i; }));
//   Value next = batches.Next()[0];
#pragma once

#include "millstream/executor/builder/resource_refs.h"

namespace millstream {

class DatasetRef : public Value {
 public:
  // For the result of any dataset op.
  explicit DatasetRef(Value dataset) : Value(std::move(dataset)) {}

  static DatasetRef Range(GraphBuilder& graph, const Operand& stop);
  static DatasetRef Range(GraphBuilder& graph, const Operand& start, const Operand& stop,
                          const Operand& step = 1);
  static DatasetRef Rows(GraphBuilder& graph, const Operands& tensors,
                         Location at = Location::current());
  static DatasetRef Single(GraphBuilder& graph, const Operands& element,
                           Location at = Location::current());
  static DatasetRef TextLines(GraphBuilder& graph, const Operand& paths);
  static DatasetRef Records(GraphBuilder& graph, const Operand& paths);  // TFRecord files.

  const TensorSpecs& components() const { return facts().contents; }

  // Each body takes the components of one element. -1 parallel calls means as many as pay.
  DatasetRef Map(const Body& body, int64_t parallel_calls = 1,
                 Location at = Location::current()) const;
  DatasetRef Filter(const Body& predicate, Location at = Location::current()) const;
  DatasetRef FlatMap(const Body& make_dataset, Location at = Location::current()) const;

  DatasetRef Batch(const Operand& size, bool drop_remainder = false) const;
  DatasetRef Unbatch(Location at = Location::current()) const;
  DatasetRef Shuffle(const Operand& buffer_size, int64_t seed = 0) const;  // 0: a random seed.
  DatasetRef Repeat(const Operand& count = -1) const;                      // -1: for ever.
  DatasetRef Take(const Operand& count) const;
  DatasetRef Skip(const Operand& count) const;
  DatasetRef Shard(const Operand& shards, const Operand& index) const;
  DatasetRef Prefetch(const Operand& count) const;
  DatasetRef Cache(Location at = Location::current()) const;
  DatasetRef Zip(const DatasetRef& other, Location at = Location::current()) const;
  DatasetRef Concatenate(const DatasetRef& other, Location at = Location::current()) const;
};

class IteratorRef : public ResourceRef {
 public:
  IteratorRef(std::string_view name, const DatasetRef& dataset, Location at = Location::current());

  Values Next(Location at = Location::current()) const;      // OUT_OF_RANGE at the end.
  const Value& initializer() const { return initializer_; }  // Starts again.

 private:
  Value initializer_;
};

// Deals a dataset's elements out in turn to one shard for each of `devices`.
class MultiDeviceIteratorRef : public ResourceRef {
 public:
  MultiDeviceIteratorRef(std::string_view name, const DatasetRef& dataset,
                         const std::vector<std::string>& devices, int64_t buffer_size = 1,
                         Location at = Location::current());

  Values Next(const Operand& shard) const;
  const Value& initializer() const { return initializer_; }

 private:
  Value incarnation_;  // A variable: which initialisation is the current one.
  Value initializer_;
};

}  // namespace millstream
