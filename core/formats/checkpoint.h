// TensorFlow's checkpoints, format V2. PREFIX.index is a LevelDB table that says, for each name,
// where in the shards PREFIX.data-0000i-of-0000n the tensor's bytes lie, and gives their checksum.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "millstream/core/device.h"

namespace millstream::proto {
class BundleEntryProto;
}

namespace millstream::formats {

// A box within a tensor: one piece of a partitioned variable.
struct TensorSlice {
  // Reads RestoreV2's notation: "4 6 0,2:-" is rows 0 and 1 of a 4 by 6 matrix.
  static absl::StatusOr<TensorSlice> Parse(const std::string& text);

  Shape whole;
  std::vector<int64_t> starts;
  Shape shape;
};

// The prefix of the checkpoint that `path` stands for: the prefix itself, any one of its files, or
// a folder that has no other. If it stands for none, `path`.
absl::StatusOr<std::string> FindCheckpoint(const std::filesystem::path& path);

// Any damage is DATA_LOSS.
class CheckpointReader {
 public:
  static absl::StatusOr<CheckpointReader> Open(const std::string& prefix);

  int shards() const { return shards_; }
  bool Has(const std::string& name) const { return entries_.contains(name); }

  // The whole tensor, or a slice of it, however it was partitioned when it was saved.
  absl::StatusOr<Tensor> Read(const std::string& name, Device& host,
                              const TensorSlice* wanted = nullptr) const;

 private:
  absl::StatusOr<proto::BundleEntryProto> FindEntry(const std::string& key) const;
  absl::StatusOr<Tensor> ReadEntry(const proto::BundleEntryProto& entry) const;
  absl::StatusOr<Tensor> ReadSlices(const std::string& name, const proto::BundleEntryProto& entry,
                                    const TensorSlice& wanted, Device& host) const;

  std::string prefix_;
  int shards_ = 0;
  std::map<std::string, std::string> entries_;
};

// Writes host tensors. If the process dies or the disk fills, what was at `prefix` stays whole.
absl::Status WriteCheckpoint(const std::string& prefix,
                             const std::map<std::string, Tensor>& tensors);

std::string ShardPath(const std::string& prefix, int shard, int shards);

}  // namespace millstream::formats
