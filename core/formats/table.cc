#include "millstream/core/formats/table.h"

#include <memory>

#include <google/protobuf/io/coded_stream.h>
#include <leveldb/env.h>
#include <leveldb/table.h>
#include <leveldb/table_builder.h>

namespace millstream::formats {
namespace {

// Keys share their starts, and blocks may be compressed. Real tables expand less than twentyfold.
constexpr size_t kMaxExpansion = 256;

std::string TooExpansive() {
  return Text("it expands to more than the limit of ", kMaxExpansion, " times its size");
}

// Snappy's output starts with it.
uint64_t ClaimedSize(std::string_view block) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(block.data()),
                                                block.size());
  uint64_t size = 0;
  return stream.ReadVarint64(&size) ? size : 0;
}

class MemorySource final : public leveldb::RandomAccessFile {
 public:
  explicit MemorySource(std::string_view bytes) : bytes_(bytes) {}

  leveldb::Status Read(uint64_t offset, size_t size, leveldb::Slice* result,
                       char* /*scratch*/) const override {
    // LevelDB adds a trailer to a block's stated size unchecked, so a tiny read is an overflow.
    constexpr size_t kTrailerBytes = 5;
    if (size < kTrailerBytes || offset > bytes_.size() || size > bytes_.size() - offset) {
      return leveldb::Status::Corruption("a block lies outside the file");
    }
    // It also allocates whatever a compressed block claims, and leaks if that fails.
    const std::string_view block = bytes_.substr(offset, size);
    if (block[size - kTrailerBytes] == leveldb::kSnappyCompression &&
        ClaimedSize(block) / kMaxExpansion > size) {
      return leveldb::Status::Corruption(TooExpansive());
    }
    *result = {block.data(), block.size()};
    return leveldb::Status::OK();
  }

 private:
  std::string_view bytes_;
};

class MemorySink final : public leveldb::WritableFile {
 public:
  leveldb::Status Append(const leveldb::Slice& data) override {
    bytes.append(data.data(), data.size());
    return leveldb::Status::OK();
  }
  leveldb::Status Close() override { return leveldb::Status::OK(); }
  leveldb::Status Flush() override { return leveldb::Status::OK(); }
  leveldb::Status Sync() override { return leveldb::Status::OK(); }

  std::string bytes;
};

}  // namespace

absl::StatusOr<std::map<std::string, std::string>> ParseTable(std::string_view bytes) try {
  MemorySource source(bytes);
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* opened = nullptr;
  const leveldb::Status status = leveldb::Table::Open(options, &source, bytes.size(), &opened);
  if (!status.ok()) return DataLoss(status.ToString());
  const std::unique_ptr<leveldb::Table> table(opened);

  leveldb::ReadOptions checked;
  checked.verify_checksums = true;
  const std::unique_ptr<leveldb::Iterator> entry(table->NewIterator(checked));
  std::map<std::string, std::string> entries;
  entry->SeekToFirst();
  for (size_t decoded = 0; entry->Valid(); entry->Next()) {
    decoded += entry->key().size() + entry->value().size();
    if (decoded / kMaxExpansion > bytes.size()) return DataLoss(TooExpansive());
    if (!entries.emplace(entry->key().ToString(), entry->value().ToString()).second) {
      return DataLoss("a key appears twice");
    }
  }
  if (!entry->status().ok()) return DataLoss(entry->status().ToString());
  return entries;
} catch (const std::bad_alloc&) {
  return DataLoss("a block claims to be larger than memory");
}

std::string SerializeTable(const std::map<std::string, std::string>& entries) {
  leveldb::Options options;
  options.compression = leveldb::kNoCompression;
  MemorySink sink;
  leveldb::TableBuilder builder(options, &sink);
  for (const auto& [key, value] : entries) builder.Add(key, value);
  builder.Finish();
  return std::move(sink.bytes);
}

}  // namespace millstream::formats
