#include <bit>
#include <filesystem>
#include <set>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "millstream/core/formats/checkpoint.h"
#include "millstream/core/formats/checkpoint.pb.h"
#include "millstream/core/formats/checksum.h"
#include "millstream/core/formats/file.h"
#include "millstream/core/formats/message.h"
#include "millstream/core/formats/other_formats.h"
#include "millstream/core/formats/table.h"
#include "millstream/core/formats/tensor_proto.h"
#include "millstream/core/memory_guard.h"

namespace millstream::formats {
namespace {

absl::StatusOr<TensorSlice> ToSlice(const proto::TensorSliceProto& slice, const Shape& whole) {
  if (slice.extent_size() != whole.rank()) {
    return InvalidArgument("a slice of ", whole, " has ", slice.extent_size(), " axes");
  }
  std::vector<int64_t> starts;
  std::vector<int64_t> lengths;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const int64_t start = starts.emplace_back(slice.extent(axis).start());
    const int64_t length = lengths.emplace_back(
        slice.extent(axis).has_length() ? slice.extent(axis).length() : whole[axis]);
    if (start < 0 || length < 0 || length > whole[axis] - start) {
      return InvalidArgument("a slice of ", length, " from ", start, " lies outside ", whole);
    }
  }
  return TensorSlice{whole, std::move(starts), Shape(lengths)};
}

// A number in n big-endian bytes that start with n one bits, so that keys sort as numbers do.
// Requires: 0 <= value < 2^55.
std::string EncodeSortable(int64_t value) {
  const int bytes = (std::bit_width(static_cast<uint64_t>(value)) / 7) + 1;
  const uint64_t bits = value | (((uint64_t{1} << bytes) - 1) << (7 * bytes));
  std::string text;
  for (int i = bytes - 1; i >= 0; --i) text += static_cast<char>(bits >> (8 * i));
  return text;
}

// The key of one stored slice: a zero, the name, a terminator, the rank, and each start and length.
std::string KeyOf(const std::string& name, const proto::TensorSliceProto& slice) {
  constexpr const char* kMinusOne = "\x7f";
  std::string key = '\0' + name + '\0' + '\1';
  if (slice.extent_size() > 0) key += '\1';
  key += static_cast<char>(slice.extent_size());
  for (const auto& extent : slice.extent()) {
    key += EncodeSortable(extent.start());
    key += extent.has_length() ? EncodeSortable(extent.length()) : kMinusOne;
  }
  return key;
}

// The copy that takes what two slices share from a tensor of the first to one of the second.
StridedCopy Overlap(const TensorSlice& from, const TensorSlice& to) {
  StridedCopy copy =
      StridedCopy::Of(to.shape, StridedCopy::Dense(from.shape), StridedCopy::Dense(to.shape));
  for (int axis = 0; axis < to.shape.rank(); ++axis) {
    const int64_t start = std::max(from.starts[axis], to.starts[axis]);
    const int64_t end =
        std::min(from.starts[axis] + from.shape[axis], to.starts[axis] + to.shape[axis]);
    copy.extents[axis] = std::max<int64_t>(end - start, 0);
    copy.from.offset += (start - from.starts[axis]) * copy.from.strides[axis];
    copy.to.offset += (start - to.starts[axis]) * copy.to.strides[axis];
  }
  return copy;
}

TensorSlice WholeOf(const Shape& shape) {
  return {shape, std::vector<int64_t>(shape.rank()), shape};
}

absl::Status Verify(const Crc32c& sum, const proto::BundleEntryProto& entry) {
  if (sum.Masked() == entry.crc32c()) return absl::OkStatus();
  return DataLoss("the checksum is wrong, so the file is damaged or from another checkpoint");
}

// The lengths as varints, their checksum, and the characters.
absl::StatusOr<Tensor> DecodeStrings(std::string_view bytes, const Shape& shape,
                                     const proto::BundleEntryProto& entry) {
  const absl::StatusOr<std::vector<uint64_t>> lengths = ReadStringLengths(bytes, shape.size());
  if (!lengths.ok() || bytes.size() < sizeof(uint32_t)) return DataLoss("the strings are damaged");
  Crc32c sum;
  for (const uint64_t length : *lengths) sum.AddLength(length);
  sum.Add(bytes);
  MILLSTREAM_RETURN_IF_ERROR(Verify(sum, entry));
  return SplitStrings(bytes.substr(sizeof(uint32_t)), *lengths, shape);
}

absl::StatusOr<Tensor> ReadFromShard(File& shard, const proto::BundleEntryProto& entry) {
  const DType dtype = ToDType(entry.dtype());
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, ToShape(entry.shape()));
  if (entry.offset() > shard.size() || entry.size() > shard.size() - entry.offset()) {
    return DataLoss("the file is truncated: it has ", shard.size(), " bytes, and the tensor takes ",
                    entry.size(), " from byte ", entry.offset());
  }
  if (dtype == DType::kString) {
    memory::Require(entry.size());
    std::string bytes(entry.size(), '\0');
    MILLSTREAM_RETURN_IF_ERROR(shard.ReadAt(entry.offset(), bytes));
    return DecodeStrings(bytes, shape, entry);
  }
  if (entry.size() != shape.size() * SizeOf(dtype)) {
    return DataLoss("a ", dtype, shape, " tensor cannot have ", entry.size(), " bytes");
  }
  Tensor tensor(dtype, shape);
  MILLSTREAM_RETURN_IF_ERROR(shard.ReadAt(entry.offset(), BytesOf(tensor)));
  Crc32c sum;
  sum.Add({tensor.data<char>(), tensor.bytes()});
  MILLSTREAM_RETURN_IF_ERROR(Verify(sum, entry));
  NormalizeBools(tensor);
  return tensor;
}

}  // namespace

absl::StatusOr<TensorSlice> TensorSlice::Parse(const std::string& text) {
  std::vector<std::string> words = absl::StrSplit(text, ' ');
  const std::vector<std::string> ranges = absl::StrSplit(words.back(), ':');
  words.pop_back();
  bool parsed = true;
  const auto number = [&](const std::string& digits) {
    int64_t value = 0;
    parsed = absl::SimpleAtoi(digits, &value) && parsed;
    return value;
  };
  std::vector<int64_t> dims(words.size());
  std::ranges::transform(words, dims.begin(), number);
  proto::TensorSliceProto slice;
  for (const std::string& range : ranges) {
    proto::TensorSliceProto::Extent& extent = *slice.add_extent();
    if (range == "-") continue;
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(range, absl::MaxSplits(',', 1));
    extent.set_start(number(parts.first));
    extent.set_length(number(parts.second));
  }
  if (!parsed) return InvalidArgument(Quoted(text), " is not a slice such as \"4 6 0,2:-\"");
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape whole, Shape::From(dims));
  return ToSlice(slice, whole);
}

absl::StatusOr<std::string> FindCheckpoint(const std::filesystem::path& path) {
  std::error_code unused;  // Opening the checkpoint reports it.
  if (std::filesystem::exists(path.string() + ".index", unused)) return path.string();
  const std::string extension = path.extension();
  if (extension == ".index" || extension == ".meta" || extension.starts_with(".data-")) {
    return std::filesystem::path(path).replace_extension().string();
  }
  const bool is_list = path.filename() == "checkpoint" && is_regular_file(path, unused);
  std::set<std::string> prefixes;
  for (const auto& entry :
       std::filesystem::directory_iterator(is_list ? absolute(path).parent_path() : path, unused)) {
    std::filesystem::path file = entry.path();
    if (file.extension() == ".index") prefixes.insert(file.replace_extension());
  }
  if (prefixes.size() <= 1) return prefixes.empty() ? path.string() : *prefixes.begin();
  return InvalidArgument(path.string(), " has ", prefixes.size(),
                         " checkpoints; give one, such as ", *prefixes.rbegin());
}

absl::StatusOr<CheckpointReader> CheckpointReader::Open(const std::string& prefix) {
  const std::string path = prefix + ".index";
  MILLSTREAM_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxMessageBytes));
  absl::StatusOr<std::map<std::string, std::string>> entries = ParseTable(bytes);
  if (!entries.ok()) {
    MILLSTREAM_RETURN_IF_ERROR(InContext(path, RefuseStandIns(bytes, "checkpoint")));
    return InContext(path + " is truncated or damaged", entries.status());
  }
  proto::BundleHeaderProto header;
  const auto encoded_header = entries->extract("");
  if (encoded_header.empty() || !header.ParseFromString(encoded_header.mapped())) {
    return DataLoss(path, " is not the index of a checkpoint");
  }
  if (header.big_endian()) return Unimplemented(path, " was written on a big-endian machine");
  CheckpointReader reader;
  reader.prefix_ = prefix;
  reader.shards_ = header.num_shards();
  reader.entries_ = *std::move(entries);
  return reader;
}

absl::StatusOr<Tensor> CheckpointReader::Read(const std::string& name, Device& host,
                                              const TensorSlice* wanted) const {
  const auto read = [&]() -> absl::StatusOr<Tensor> {
    MILLSTREAM_ASSIGN_OR_RETURN(const proto::BundleEntryProto entry, FindEntry(name));
    if (wanted == nullptr && entry.slices().empty()) return ReadEntry(entry);
    MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape, ToShape(entry.shape()));
    if (wanted != nullptr && wanted->whole != shape) {
      return InvalidArgument("its shape is ", shape, ", not ", wanted->whole);
    }
    return ReadSlices(name, entry, wanted != nullptr ? *wanted : WholeOf(shape), host);
  };
  absl::StatusOr<Tensor> tensor = read();
  if (!tensor.ok()) return InContext(Text("tensor ", Quoted(name)), tensor.status());
  return tensor;
}

absl::StatusOr<proto::BundleEntryProto> CheckpointReader::FindEntry(const std::string& key) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return NotFound("it is not in the checkpoint ", prefix_);
  proto::BundleEntryProto entry;
  if (!entry.ParseFromString(found->second)) return DataLoss(prefix_, ".index is damaged");
  const DType dtype = ToDType(entry.dtype());
  if (dtype == DType::kString || (IsPlain(dtype) && SizeOf(dtype) > 0)) return entry;
  return Unimplemented("a stored tensor cannot be of ", dtype);
}

absl::StatusOr<Tensor> CheckpointReader::ReadEntry(const proto::BundleEntryProto& entry) const {
  const std::string path = ShardPath(prefix_, entry.shard_id(), shards_);
  MILLSTREAM_ASSIGN_OR_RETURN(File shard, File::Open(path));
  absl::StatusOr<Tensor> tensor = ReadFromShard(shard, entry);
  if (tensor.ok()) return tensor;
  MILLSTREAM_RETURN_IF_ERROR(InContext(path, RefuseStandIns(shard.Start(), "checkpoint")));
  return InContext(path, tensor.status());
}

absl::StatusOr<Tensor> CheckpointReader::ReadSlices(const std::string& name,
                                                    const proto::BundleEntryProto& entry,
                                                    const TensorSlice& wanted, Device& host) const {
  const DType dtype = ToDType(entry.dtype());
  std::vector<std::pair<StridedCopy, Tensor>> pieces;
  int64_t covered = 0;
  if (entry.slices().empty()) {
    MILLSTREAM_ASSIGN_OR_RETURN(Tensor whole, ReadEntry(entry));
    pieces.emplace_back(Overlap(WholeOf(wanted.whole), wanted), std::move(whole));
    covered = wanted.shape.size();
  }
  for (const proto::TensorSliceProto& encoded : entry.slices()) {
    MILLSTREAM_ASSIGN_OR_RETURN(const TensorSlice slice, ToSlice(encoded, wanted.whole));
    const StridedCopy copy = Overlap(slice, wanted);
    if (copy.size() == 0) continue;
    MILLSTREAM_ASSIGN_OR_RETURN(const proto::BundleEntryProto stored,
                                FindEntry(KeyOf(name, encoded)));
    MILLSTREAM_ASSIGN_OR_RETURN(Tensor piece, ReadEntry(stored));
    if (piece.dtype() != dtype || piece.shape() != slice.shape) {
      return DataLoss("a slice of ", dtype, slice.shape, " is stored as ", piece);
    }
    pieces.emplace_back(copy, std::move(piece));
    covered += copy.size();
    if (covered > wanted.shape.size()) return DataLoss("its stored slices overlap");
  }
  if (covered != wanted.shape.size()) {
    return DataLoss("its stored slices hold ", covered, " of ", wanted.shape.size(), " elements");
  }
  Tensor tensor = Tensor::Zeros(dtype, wanted.shape);
  for (const auto& [copy, piece] : pieces) host.Copy(copy, piece, tensor);
  return tensor;
}

}  // namespace millstream::formats
