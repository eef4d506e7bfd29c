// The targets for .npy files, TFRecord files, literals and heartbeat requests.
#include <cstring>

#include <zlib.h>

#include "millstream/core/formats/convert.h"
#include "millstream/core/formats/literal.h"
#include "millstream/core/formats/npy.h"
#include "millstream/resources/datasets/files.h"
#include "millstream/resources/heartbeat_worker.h"
#include "millstream/resources/iterator.h"
#include "millstream/tests/fuzz/sandbox.h"
#include "millstream/tests/fuzz/target.h"

namespace millstream::fuzz {
namespace {

using testing::Field;

uint8_t TakeByte(std::string_view& input) {
  return input.empty() ? 0 : std::exchange(input, input.substr(1))[0];
}

std::vector<std::string> NpySeeds() {
  std::vector<std::string> seeds;
  for (const auto& [code, bytes] : {std::pair{"<f4", 4},
                                    {">f8", 8},
                                    {"<f2", 2},
                                    {">i2", 2},
                                    {"<u8", 8},
                                    {"|b1", 1},
                                    {">c8", 8},
                                    {"|S3", 3},
                                    {">U2", 8}}) {
    for (const auto& [shape, count] : {std::pair{"", 1}, {"0,", 0}, {"2, 3", 6}}) {
      seeds.push_back(testing::Npy(Text("'", code, "'"), Text("(", shape, ")"),
                                   std::string(count * bytes, '\0'), count > 1,
                                   count == 1 ? 1 : 3));
    }
  }
  return seeds;
}

// What is read must survive being written and read again.
bool RunNpy(std::string_view input) {
  const absl::StatusOr<Tensor> tensor = ParseNpy(input);
  if (!Accepted(tensor.status())) return false;
  for (const DType dtype : {DType::kFloat, DType::kInt32, DType::kHalf, DType::kUint64}) {
    Accepted(ConvertTensor(*tensor, dtype).status());
  }
  const std::string path = Folder().Path("copy.npy");
  Require(SaveNpy(path, *tensor).ok(), "what was read can be written");
  constexpr int kCompared = 1000;
  Require(FormatLiteral(LoadNpy(path).value(), kCompared) == FormatLiteral(*tensor, kCompared),
          "the copy is the same");
  return true;
}

// An input is a dtype's number, and the text.
std::vector<std::string> LiteralSeeds() {
  const auto seed = [](DType dtype, const char* text) {
    return static_cast<char>(dtype) + Text(text);
  };
  return {seed(DType::kFloat, "[[1.5, -2e3], [nan, +inf],]"),
          seed(DType::kDouble, "1e-320"),
          seed(DType::kInt64, "[-9223372036854775808, 7]"),
          seed(DType::kUint8, "[[], []]"),
          seed(DType::kBool, "[true, False]"),
          seed(DType::kHalf, "65504"),
          seed(DType::kString, R"(['a\n', "\x41\u00e9", b])"),
          seed(DType::kComplex64, "[2]")};
}

// What is printed must read back as the same.
bool RunLiteral(std::string_view input) {
  const auto dtype = static_cast<DType>(TakeByte(input));
  const absl::StatusOr<Tensor> tensor = ParseLiteral(input, dtype);
  if (!Accepted(tensor.status())) return false;
  const std::string printed = FormatLiteral(*tensor);
  const absl::StatusOr<Tensor> again = ParseLiteral(printed, dtype);
  Require(again.ok() && FormatLiteral(*again) == printed, printed + " reads back");
  return true;
}

// An input is a byte of these flags, and the file.
enum RecordFlag : uint8_t { kRepairSums = 1, kCompress = 2, kDecompress = 4, kAsLines = 8 };

std::string Compressed(std::string_view bytes) {
  std::string compressed(compressBound(bytes.size()), '\0');
  uLongf size = compressed.size();
  compress2(reinterpret_cast<Bytef*>(compressed.data()), &size,
            reinterpret_cast<const Bytef*>(bytes.data()), bytes.size(), Z_BEST_SPEED);
  return compressed.substr(0, size);
}

std::string WithRepairedSums(std::string_view file) {
  constexpr size_t kHeaderBytes = 12;
  std::string repaired;
  while (file.size() >= kHeaderBytes) {
    uint64_t length = 0;
    std::memcpy(&length, file.data(), sizeof(length));
    const std::string record = TFRecord(file.substr(kHeaderBytes, length), length);
    repaired += record.substr(0, file.size());
    file.remove_prefix(std::min(record.size(), file.size()));
  }
  return repaired.append(file);
}

std::vector<std::string> RecordSeeds() {
  const std::string records = TFRecord("one", 3) + TFRecord("", 0) + TFRecord("three", 5);
  const auto seed = [](int flags, const std::string& file) {
    return static_cast<char>(flags) + file;
  };
  return {seed(0, records), seed(kRepairSums, records),
          seed(kRepairSums | kCompress | kDecompress, records),
          seed(kDecompress, Compressed(records) + Compressed(records)),
          seed(kAsLines, "\xef\xbb\xbfone\r\n\ntwo")};
}

bool RunRecords(std::string_view input) {
  const uint8_t flags = TakeByte(input);
  std::string file = (flags & kRepairSums) != 0 ? WithRepairedSums(input) : std::string(input);
  if ((flags & kCompress) != 0) file = Compressed(file);
  const auto open = (flags & kAsLines) != 0 ? TextLineDataset : TFRecordDataset;
  const Dataset dataset =
      open({Folder().Write("input", file)}, (flags & kDecompress) != 0 ? "ZLIB" : "").value();
  const auto iterator = std::make_shared<Iterator>(dataset.spec());
  absl::Status status = iterator->Init(dataset);
  constexpr int kMostRecords = 1000;
  for (int i = 0; i < kMostRecords && status.ok(); ++i) status = iterator->GetNext().status();
  return Accepted(status) || absl::IsOutOfRange(status);
}

// An input is a series of requests, each after its length in one byte.
std::vector<std::string> HeartbeatSeeds() {
  const auto framed = [](const std::string& request) {
    return static_cast<char>(request.size()) + request;
  };
  return {framed(""), framed(Field(1, 2) + Field(2, Field(1, 60'000))) + framed(""),
          framed(Field(1, 3) + Field(2, Field(1, 1)) + Field(3, Field(1, 42)))};
}

bool RunHeartbeat(std::string_view input) {
  HeartbeatWorker worker({.timer = &Timer::Shared(), .on_expiry = [](int /*exit_code*/) {}});
  bool accepted = true;
  while (!input.empty()) {
    const size_t length = TakeByte(input);
    const std::string_view request = input.substr(0, length);
    input.remove_prefix(request.size());
    accepted = Accepted(worker.AnswerSerialized(request).status()) && accepted;
  }
  return accepted;
}

}  // namespace

const Target kNpy{"npy", NpySeeds, RunNpy};
const Target kLiteral{"literal", LiteralSeeds, RunLiteral};
const Target kTFRecord{"tfrecord", RecordSeeds, RunRecords};
const Target kHeartbeat{"heartbeat", HeartbeatSeeds, RunHeartbeat};

}  // namespace millstream::fuzz
