// The shapes of the ops that rearrange, join and cut tensors. Graphs compute shapes with these too,
// so they also follow the elements of short integer vectors.
#include <bit>
#include <numeric>

#include "millstream/executor/inference/rules.h"

namespace millstream::inference {
namespace {

int64_t Plus(int64_t a, int64_t b) {
  return a < 0 || b < 0 || a + b > kLargestNumber ? kUnknown : a + b;
}

int64_t CountOf(const Dims& dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, Times);
}

absl::Status OfSameRank(const Site& site) {
  if (site.dims(0) == nullptr) return Site::Unknown();
  return site.Gives(Dims(site.dims(0)->size(), kUnknown));
}

absl::Status ShapeOf(const Site& site) {
  for (size_t i = 0; i < site.out.size(); ++i) {
    const Dims* dims = site.dims(i);
    site.out[i].shape = {Dims{dims != nullptr ? std::ssize(*dims) : kUnknown}};
    if (dims == nullptr) continue;
    TensorFacts::Integers& integers = site.out[i].integers.emplace(dims->begin(), dims->end());
    std::ranges::replace(integers, std::optional(kUnknown), std::optional<int64_t>());
  }
  return absl::OkStatus();
}

absl::Status Rank(const Site& site) {
  if (site.dims(0) != nullptr) site.out[0].integers.emplace(1, std::ssize(*site.dims(0)));
  return site.Gives(Dims());
}

absl::Status Reshape(const Site& site) {
  PartialShape shape = site.AsShape(1);
  const int64_t count = site.dims(0) != nullptr ? CountOf(*site.dims(0)) : kUnknown;
  if (!shape.dims || count == kUnknown) return site.Gives(shape);
  Dims given = *shape.dims;
  const size_t open = std::erase(given, kUnknown);
  const int64_t fixed = CountOf(given);
  if (fixed <= 0 || open > 1) return site.Gives(shape);
  if (open == 0 ? count != fixed : count % fixed != 0) {
    return InvalidArgument("the ", count, " elements of ", site.shape(0), " do not fill ", shape);
  }
  std::ranges::replace(*shape.dims, kUnknown, count / fixed);
  site.out[0].integers = site.in[0].integers;
  return site.Gives(shape);
}

absl::Status InsertAxis(const Site& site, Dims dims, int64_t given, int64_t extent) {
  MILLSTREAM_ASSIGN_OR_RETURN(const size_t axis, AxisOf(given, dims.size() + 1));
  dims.insert(dims.begin() + axis, extent);
  return site.Gives(dims);
}

absl::Status ExpandDims(const Site& site) {
  if (site.dims(0) == nullptr || !site.Integer(1)) return Site::Unknown();
  site.out[0].integers = site.in[0].integers;
  return InsertAxis(site, *site.dims(0), *site.Integer(1), 1);
}

absl::Status OneHot(const Site& site) {
  if (site.dims(0) == nullptr) return Site::Unknown();
  return InsertAxis(site, *site.dims(0), site.Number("axis"), site.Integer(1).value_or(kUnknown));
}

absl::Status Squeeze(const Site& site) {
  if (site.dims(0) == nullptr) return Site::Unknown();
  Dims dims = *site.dims(0);
  const Dims axes = site.Numbers("squeeze_dims");
  if (axes.empty() && std::ranges::count(dims, kUnknown) > 0) return Site::Unknown();
  constexpr int64_t kGone = -2;
  for (const int64_t given : axes) {
    MILLSTREAM_ASSIGN_OR_RETURN(const size_t axis, AxisOf(given, dims.size()));
    dims[axis] = kGone;
  }
  std::erase(dims, axes.empty() ? 1 : kGone);
  return site.Gives(dims);
}

absl::Status Transpose(const Site& site) {
  const std::optional<Dims> order = site.Integers(1);
  if (!order) return OfSameRank(site);
  const Dims dims = site.shape(0).dims.value_or(Dims(order->size(), kUnknown));
  if (dims.size() != order->size()) {
    return InvalidArgument(*order, " is not an order of the axes of ", site.shape(0));
  }
  Dims result;
  for (const int64_t given : *order) {
    MILLSTREAM_ASSIGN_OR_RETURN(const size_t axis, AxisOf(given, dims.size()));
    result.push_back(dims[axis]);
  }
  return site.Gives(result);
}

// The elements of `parts` in a row, if those are integer scalars or vectors of known lengths.
std::optional<TensorFacts::Integers> JoinIntegers(std::span<const TensorFacts> parts, size_t rank) {
  TensorFacts::Integers all;
  for (const TensorFacts& part : parts) {
    const bool is_integer = part.dtype == DType::kInt32 || part.dtype == DType::kInt64;
    if (!is_integer || !part.shape.dims || part.shape.dims->size() != rank) return std::nullopt;
    const int64_t count = CountOf(*part.shape.dims);
    if (count == kUnknown || count + std::ssize(all) > kMostIntegers) return std::nullopt;
    const auto own = part.integers.value_or(TensorFacts::Integers(count));
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

absl::Status Pack(const Site& site) {
  PartialShape shape;
  for (const TensorFacts& input : site.in) {
    MILLSTREAM_ASSIGN_OR_RETURN(shape, Unify(shape, input.shape));
  }
  if (!shape.dims) return Site::Unknown();
  site.out[0].integers = JoinIntegers(site.in, 0);
  return InsertAxis(site, *shape.dims, site.Number("axis"), std::ssize(site.in));
}

absl::Status Unpack(const Site& site) {
  if (site.dims(0) == nullptr) return Site::Unknown();
  Dims dims = *site.dims(0);
  MILLSTREAM_ASSIGN_OR_RETURN(const size_t axis, AxisOf(site.Number("axis"), dims.size()));
  dims.erase(dims.begin() + axis);
  const auto& integers = site.in[0].integers;
  const bool follows = dims.empty() && integers && integers->size() == site.out.size();
  for (size_t i = 0; i < site.out.size(); ++i) {
    site.out[i].shape = {dims};
    if (follows) site.out[i].integers.emplace(1, (*integers)[i]);
  }
  return absl::OkStatus();
}

absl::Status Join(const Site& site, std::span<const TensorFacts> parts,
                  std::optional<int64_t> given) {
  const auto ranked = std::ranges::find_if(
      parts, [](const TensorFacts& part) { return part.shape.dims && !part.shape.dims->empty(); });
  if (ranked == parts.end()) return Site::Unknown();
  const Dims any(ranked->shape.dims->size(), kUnknown);
  if (!given) return site.Gives(any);
  MILLSTREAM_ASSIGN_OR_RETURN(const size_t axis, AxisOf(*given, any.size()));
  PartialShape shape{any};
  int64_t total = 0;
  for (const TensorFacts& part : parts) {
    Dims dims = part.shape.dims.value_or(any);
    if (axis < dims.size()) total = Plus(total, std::exchange(dims[axis], kUnknown));
    if (!shape.CompatibleWith({dims})) {
      return InvalidArgument("shapes ", ranked->shape, " and ", part.shape,
                             " may differ only along axis ", axis);
    }
    shape = *Unify(shape, {dims});
  }
  (*shape.dims)[axis] = total;
  site.out[0].integers = JoinIntegers(parts, 1);
  return site.Gives(shape);
}

// `extents` has one for each output, or is empty for equal parts.
absl::Status Cut(const Site& site, size_t input, std::optional<int64_t> given,
                 const Dims& extents) {
  if (site.dims(input) == nullptr || !given) return Site::Unknown();
  Dims dims = *site.dims(input);
  MILLSTREAM_ASSIGN_OR_RETURN(const size_t axis, AxisOf(*given, dims.size()));
  const int64_t whole = dims[axis];
  for (size_t i = 0; i < site.out.size(); ++i) {
    const bool equal = extents.empty() && whole != kUnknown;
    dims[axis] = equal ? whole / std::ssize(site.out) : i < extents.size() ? extents[i] : kUnknown;
    site.out[i].shape = {dims};
  }
  return absl::OkStatus();
}

// Changes each extent by `kEach` of the second input's elements.
template <size_t kEach>
absl::Status Grow(const Site& site, int64_t (*grow)(int64_t, int64_t)) {
  if (site.dims(0) == nullptr) return Site::Unknown();
  Dims dims = *site.dims(0);
  const std::optional<Dims> amounts = site.Integers(1);
  if (!amounts || amounts->size() != kEach * dims.size()) return OfSameRank(site);
  for (size_t i = 0; i < amounts->size(); ++i) {
    dims[i / kEach] = grow(dims[i / kEach], (*amounts)[i]);
  }
  return site.Gives(dims);
}

absl::Status MoveBlocks(const Site& site, bool to_depth) {
  const int64_t side = site.Number("block_size");
  const int64_t area = Times(side, side);
  if (site.dims(0) == nullptr || site.dims(0)->size() != 4 || area < 1) return OfSameRank(site);
  Dims dims = *site.dims(0);
  const size_t depth = site.Word("data_format") == "NCHW" ? 1 : 3;
  for (size_t axis = 1; axis < 4; ++axis) {
    if (dims[axis] == kUnknown) continue;
    const int64_t factor = axis == depth ? area : side;
    dims[axis] = (axis == depth) == to_depth ? Times(dims[axis], factor) : dims[axis] / factor;
  }
  return site.Gives(dims);
}

absl::Status Slice(const Site& site) {
  const std::optional<Dims> begin = site.Integers(1);
  std::optional<Dims> size = site.Integers(2);
  if (!size) return OfSameRank(site);
  const Dims* dims = site.dims(0);
  if (dims != nullptr && begin && begin->size() == dims->size() && size->size() == dims->size()) {
    for (size_t i = 0; i < size->size(); ++i) {
      if ((*size)[i] == -1 && (*dims)[i] != kUnknown) (*size)[i] = (*dims)[i] - (*begin)[i];
    }
  }
  return site.Gives(*size);
}

// One entry of a StridedSlice. Its bounds are as given, or absent if open.
struct Range {
  // Makes `begin` the first position, and returns how many there are.
  int64_t Resolve(int64_t extent) {
    const int64_t low = step > 0 ? 0 : -1;
    const auto place = [&](std::optional<int64_t> bound, bool at_front) {
      if (!bound) return at_front ? low : extent + low;
      return std::clamp(*bound < 0 ? *bound + extent : *bound, low, extent + low);
    };
    begin = place(begin, step > 0);
    const int64_t distance = (place(end, step < 0) - *begin) * (step > 0 ? 1 : -1);
    return distance <= 0 ? 0 : 1 + ((distance - 1) / std::abs(step));
  }

  std::optional<int64_t> begin;
  std::optional<int64_t> end;
  int64_t step;
};

// The extent that entry `i` leaves of one of `extent`. Also follows a vector's elements.
int64_t SliceAxis(const Site& site, size_t i, int64_t extent, bool single) {
  const auto bound = [&](size_t input, const char* mask, std::optional<int64_t>& value) {
    if (!single && (site.Number(mask) >> i & 1) != 0) return true;
    const auto& integers = site.in[input].integers;
    if (integers && i < integers->size()) value = (*integers)[i];
    return value.has_value();
  };
  Range range{.step = (*site.Integers(3))[i]};
  const bool known = bound(1, "begin_mask", range.begin) && bound(2, "end_mask", range.end);
  if (!known || extent == kUnknown || range.step == 0) return kUnknown;
  if (single) range = {range.begin, std::nullopt, 1};
  const int64_t count = std::min(range.Resolve(extent), single ? 1 : extent);
  const auto& elements = site.in[0].integers;
  if (elements && site.dims(0)->size() == 1 && std::ssize(*elements) == extent && count > 0) {
    TensorFacts::Integers& kept = site.out[0].integers.emplace();
    for (int64_t k = 0; k < count; ++k)
      kept.push_back((*elements)[*range.begin + (k * range.step)]);
  }
  return count;
}

absl::Status StridedSlice(const Site& site) {
  const std::optional<Dims> steps = site.Integers(3);
  if (site.dims(0) == nullptr || !steps || steps->size() >= 32) return Site::Unknown();
  const Dims& dims = *site.dims(0);
  const auto ellipsis = static_cast<uint32_t>(site.Number("ellipsis_mask"));
  const auto new_axis = static_cast<uint32_t>(site.Number("new_axis_mask"));
  const size_t indexed = std::popcount(((1U << steps->size()) - 1) & ~(ellipsis | new_axis));
  if (indexed > dims.size() || std::popcount(ellipsis) > 1) return Site::Unknown();
  Dims result;
  auto next = dims.begin();
  for (size_t i = 0; i < steps->size(); ++i) {
    if ((ellipsis >> i & 1) != 0) {
      for (size_t k = indexed; k < dims.size(); ++k) result.push_back(*next++);
    } else if ((new_axis >> i & 1) != 0) {
      result.push_back(1);
    } else {
      const bool single = (site.Number("shrink_axis_mask") >> i & 1) != 0;
      const int64_t extent = SliceAxis(site, i, *next++, single);
      if (!single) result.push_back(extent);
    }
  }
  result.insert(result.end(), next, dims.end());
  return site.Gives(result);
}

absl::Status GatherFrom(const Site& site, const PartialShape& source,
                        std::optional<int64_t> given) {
  const int64_t batch = site.Number("batch_dims");
  const Dims* indices = site.dims(1);
  if (!source.dims || indices == nullptr || !given || batch < 0 || batch > std::ssize(*indices)) {
    return Site::Unknown();
  }
  Dims dims = *source.dims;
  MILLSTREAM_ASSIGN_OR_RETURN(const size_t axis, AxisOf(*given, dims.size()));
  dims.insert(dims.erase(dims.begin() + axis), indices->begin() + batch, indices->end());
  return site.Gives(dims);
}

absl::Status ResourceGather(const Site& site) {
  const TensorSpecs& contents = site.in[0].contents;
  if (contents.size() != 1) return Site::Unknown();
  return GatherFrom(site, contents[0].shape, site.Number("batch_dims"));
}

absl::Status Count(const Site& site) {
  const auto start = site.Integer(0);
  const auto limit = site.Integer(1);
  const auto step = site.Integer(2);
  if (!start || !limit || step.value_or(0) <= 0) return site.Gives(Dims{kUnknown});
  const int64_t count = std::max<int64_t>(0, (*limit - *start + *step - 1) / *step);
  if (count <= kMostIntegers) {
    TensorFacts::Integers& integers = site.out[0].integers.emplace();
    for (int64_t i = 0; i < count; ++i) integers.emplace_back(*start + (i * *step));
  }
  return site.Gives(Dims{count});
}

}  // namespace

void AddArrayRules(Rules& rules) {
  rules.Add("Shape ShapeN", ShapeOf);
  rules.Add("Rank", Rank);
  rules.Add("Size", [](const Site& site) { return site.Gives(Dims()); });
  rules.Add("Reshape", Reshape);
  rules.Add("ExpandDims", ExpandDims);
  rules.Add("OneHot", OneHot);
  rules.Add("Squeeze", Squeeze);
  rules.Add("Transpose", Transpose);
  rules.Add("Pack", Pack);
  rules.Add("Unpack", Unpack);
  rules.Add("Concat",
            [](const Site& site) { return Join(site, site.in.subspan(1), site.Integer(0)); });
  rules.Add("ConcatV2", [](const Site& site) {
    return Join(site, site.in.first(site.in.size() - 1), site.Integer(site.in.size() - 1));
  });
  rules.Add("Split", [](const Site& site) { return Cut(site, 1, site.Integer(0), {}); });
  rules.Add("SplitV", [](const Site& site) {
    return Cut(site, 0, site.Integer(2), site.Integers(1).value_or(Dims{kUnknown}));
  });
  rules.Add("Tile", [](const Site& site) { return Grow<1>(site, Times); });
  rules.Add("Pad PadV2 MirrorPad", [](const Site& site) { return Grow<2>(site, Plus); });
  rules.Add("Slice", Slice);
  rules.Add("StridedSlice", StridedSlice);
  rules.Add("Gather", [](const Site& site) { return GatherFrom(site, site.shape(0), 0); });
  rules.Add("GatherV2",
            [](const Site& site) { return GatherFrom(site, site.shape(0), site.Integer(2)); });
  rules.Add("ResourceGather", ResourceGather);
  rules.Add("Range", Count);
  rules.Add("Fill RandomUniform RandomStandardNormal TruncatedNormal Conv2DBackpropInput",
            [](const Site& site) { return site.Gives(site.AsShape(0)); });
  rules.Add("BroadcastTo SparseToDense",
            [](const Site& site) { return site.Gives(site.AsShape(1)); });
  rules.Add("SpaceToBatchND BatchToSpaceND", OfSameRank);
  rules.Add("SpaceToDepth", [](const Site& site) { return MoveBlocks(site, /*to_depth=*/true); });
  rules.Add("DepthToSpace", [](const Site& site) { return MoveBlocks(site, /*to_depth=*/false); });
  rules.Add("Where", [](const Site& site) {
    return site.Gives(
        Dims{kUnknown, site.dims(0) != nullptr ? std::ssize(*site.dims(0)) : kUnknown});
  });
}

}  // namespace millstream::inference
