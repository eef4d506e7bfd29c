// An input is a checkpoint's shard and index, with the length of the first before them. Its
// checksums are repaired, so that damage gets as far as the code behind them.
#include <cstring>
#include <map>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/reflection.h>

#include "millstream/core/formats/checksum.h"
#include "millstream/core/formats/table.h"
#include "millstream/tests/fuzz/message_mutator.h"
#include "millstream/tests/fuzz/sandbox.h"

namespace millstream::fuzz {
namespace {

namespace protobuf = google::protobuf;
using namespace std::string_literals;
using testing::Field;
using Entries = std::map<std::string, std::string>;

enum EntryField : uint8_t { kDType = 1, kShape, kShard, kOffset, kSize, kSum, kSlices };

struct Checkpoint {
  static Checkpoint Of(std::string_view input) {
    if (input.empty()) return {};
    const std::string_view shard = input.substr(1, static_cast<uint8_t>(input[0]));
    return {std::string(shard), std::string(input.substr(1 + shard.size()))};
  }
  std::string ToInput() const { return static_cast<char>(shard.size()) + shard + index; }

  std::string shard;
  std::string index;
};

protobuf::io::CodedInputStream StreamOf(std::string_view bytes) {
  return protobuf::io::CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                        bytes.size());
}

// A small table has three blocks: the data, and two whose places the footer gives. Each is followed
// by a byte that says how it is compressed, and a checksum.
void RepairBlocks(std::string& table) {
  constexpr size_t kFooterBytes = 48;
  constexpr size_t kTrailerBytes = 5;
  if (table.size() < kFooterBytes) return;
  std::array<uint64_t, 6> places{};
  auto footer = StreamOf(std::string_view(table).substr(table.size() - kFooterBytes));
  for (uint64_t& number : std::span(places).subspan(2)) footer.ReadVarint64(&number);
  places[1] = places[2] - kTrailerBytes;
  for (size_t i = 0; i < places.size(); i += 2) {
    const uint64_t start = places[i];
    const uint64_t size = places[i + 1];
    if (std::max(start, size) > table.size() || start + size + kTrailerBytes > table.size())
      continue;
    const uint32_t sum = formats::MaskedCrc32c(std::string_view(table).substr(start, size + 1));
    std::memcpy(&table[start + size + 1], &sum, sizeof(sum));
  }
}

// A tensor of strings starts with their lengths, which are summed as fixed-width numbers.
uint32_t SumOf(std::string_view bytes, uint64_t strings) {
  formats::Crc32c sum;
  auto lengths = StreamOf(bytes);
  for (uint64_t length = 0; strings-- > 0 && lengths.ReadVarint64(&length);) sum.AddLength(length);
  sum.Add(bytes.substr(lengths.CurrentPosition()));
  return sum.Masked();
}

void RepairEntry(std::string& encoded, std::string_view shard) {
  const auto entry = NewMessage("BundleEntryProto");
  if (!entry->ParseFromString(encoded)) return;
  const protobuf::Reflection& fields = *entry->GetReflection();
  const auto field = [&](int number) { return entry->GetDescriptor()->FindFieldByNumber(number); };
  uint64_t strings =
      fields.GetEnumValue(*entry, field(kDType)) == static_cast<int>(DType::kString) ? 1 : 0;
  const protobuf::Message& shape = fields.GetMessage(*entry, field(kShape));
  for (const protobuf::Message& dim : shape.GetReflection()->GetRepeatedFieldRef<protobuf::Message>(
           shape, shape.GetDescriptor()->FindFieldByName("dim"))) {
    strings *= dim.GetReflection()->GetInt64(dim, dim.GetDescriptor()->field(0));
  }
  const uint64_t offset =
      std::min<uint64_t>(fields.GetUInt64(*entry, field(kOffset)), shard.size());
  fields.SetUInt32(entry.get(), field(kSum),
                   SumOf(shard.substr(offset, fields.GetUInt64(*entry, field(kSize))), strings));
  encoded = entry->SerializeAsString();
}

// Calls `change` on the entries if the index is still a table.
void Rewrite(std::string& index, const std::function<void(Entries&)>& change) {
  RepairBlocks(index);
  absl::StatusOr<Entries> entries = formats::ParseTable(index);
  if (!entries.ok() || entries->empty()) return;
  change(*entries);
  index = formats::SerializeTable(*entries);
}

std::string Entry(DType dtype, std::initializer_list<int> dims, int offset, int size) {
  std::string shape;
  for (const int extent : dims) shape += Field(2, Field(1, extent));
  return Field(kDType, static_cast<int>(dtype)) + Field(kShape, shape) + Field(kOffset, offset) +
         Field(kSize, size);
}

std::vector<std::string> Seeds() {
  const std::string header = Field(1, 1);
  const auto row = [](int start) {
    return Field(kSlices, Field(1, Field(1, start) + Field(2, 1)) + Field(1, ""));
  };
  const std::string floats(16, '\1');
  const auto seed = [&](const std::string& shard, Entries entries) {
    entries[""] = header;
    return Checkpoint{shard, formats::SerializeTable(entries)}.ToInput();
  };
  return {seed(floats, {{"a", Entry(DType::kFloat, {2, 2}, 0, 16)}}),
          seed(floats, {{"a", Entry(DType::kBool, {2, 2}, 3, 4)}}),
          seed("\1\0\2\1sum.abcd"s, {{"a", Entry(DType::kString, {2, 2}, 0, 12)}}),
          seed(floats, {{"a", Entry(DType::kFloat, {2, 2}, 0, 0) + row(0) + row(1)},
                        {"\0a\0\1\1\2\x80\x81\x80\x7f"s, Entry(DType::kFloat, {1, 2}, 0, 8)},
                        {"\0a\0\1\1\2\x81\x81\x80\x7f"s, Entry(DType::kFloat, {1, 2}, 8, 8)}})};
}

// Reads the tensor "a", or a slice of it, as whichever of several types.
std::vector<PreparedStep> PrepareReaders(Session& session) {
  std::vector<PreparedStep> steps;
  for (const char* slice : {"", "2 2 1,1:-", "2 2 -:0,1"}) {
    for (const DType dtype : {DType::kFloat, DType::kString, DType::kBool}) {
      const std::string name = Text("restore", steps.size());
      Node restore{name, "RestoreV2", {}, {{"dtypes", std::vector{dtype}}}};
      Graph graph;
      for (const char* input : {"input", "a", slice}) {
        const std::string& constant =
            restore.inputs.emplace_back(Text(name, "/", restore.inputs.size()));
        graph.Add({constant, "Const", {}, {{"value", Tensor::Scalar<std::string>(input)}}})
            .IgnoreError();
      }
      graph.Add(std::move(restore)).IgnoreError();
      session.Extend(std::move(graph)).IgnoreError();
      steps.push_back(session.Prepare({.fetches = {name}}).value());
    }
  }
  return steps;
}

bool Run(std::string_view input) {
  static const auto session = Session::Create(Graph(), SandboxOptions()).value();
  static const std::vector<PreparedStep> readers = PrepareReaders(*session);
  Checkpoint checkpoint = Checkpoint::Of(input);
  Rewrite(checkpoint.index, [&](Entries& entries) {
    for (auto& [key, entry] : entries) {
      if (!key.empty()) RepairEntry(entry, checkpoint.shard);
    }
  });
  Folder().Write("input.index", checkpoint.index);
  Folder().Write("input.data-00000-of-00001", checkpoint.shard);
  const auto reads = [](const PreparedStep& step) { return Accepted(step.Run().status()); };
  return std::ranges::count_if(readers, reads) > 0;
}

void Mutate(std::string& input, Random& random) {
  if (input.empty()) return;
  if (random() % 2 == 0) {
    input[random() % input.size()] = static_cast<char>(random() % 2 == 0 ? random() : random() % 4);
    return;
  }
  Checkpoint checkpoint = Checkpoint::Of(input);
  Rewrite(checkpoint.index, [&](Entries& entries) {
    auto& [key, encoded] = *std::next(entries.begin(), random() % entries.size());
    const auto message = NewMessage(key.empty() ? "BundleHeaderProto" : "BundleEntryProto");
    if (!message->ParseFromString(encoded)) return;
    MutateMessage(*message, random);
    encoded = message->SerializeAsString();
  });
  input = checkpoint.ToInput();
}

}  // namespace

const Target kCheckpoint{"checkpoint", Seeds, Run, Mutate};

}  // namespace millstream::fuzz
