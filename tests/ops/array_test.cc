#include <limits>
#include <numeric>

#include "millstream/tests/support/test_graph.h"

namespace millstream::testing {
namespace {

constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
constexpr Code kInvalid = Code::kInvalidArgument;

Tensor Ints(std::initializer_list<int32_t> values) { return Tensor::Vector(values); }
Tensor Ints(const Shape& shape, std::initializer_list<int32_t> values) {
  return Tensor::Of(shape, values);
}
Tensor Longs(std::initializer_list<int64_t> values) { return Tensor::Vector(values); }
Tensor Longs(const Shape& shape, std::initializer_list<int64_t> values) {
  return Tensor::Of(shape, values);
}
Tensor Int(int32_t value) { return Tensor::Scalar(value); }
Tensor Strings(std::initializer_list<std::string> values) { return Tensor::Vector(values); }

// 0, 1, 2 and so on.
Tensor Counting(const Shape& shape) {
  Tensor tensor(DType::kInt32, shape);
  std::iota(tensor.mutable_data<int32_t>(), tensor.mutable_data<int32_t>() + shape.size(), 0);
  return tensor;
}

TEST(ShapeOpsTest, BitcastSharesItsInputOnlyIfThatIsAligned) {
  const Tensor all = Counting({101});
  for (const int64_t first : {0, 1}) {
    const Tensor pairs = all.View(first, {50, 2});
    const Tensor wide = Unwrap(RunOp("Bitcast", {pairs}, {{"type", DType::kInt64}}));
    EXPECT_EQ(wide.data() == pairs.data(), first == 0);
    EXPECT_TENSOR(RunOp("Bitcast", {wide}, {{"type", DType::kInt32}}), pairs);
  }
}

TEST(SelectionOpsTest, WhereFindsElementsAcrossBlocks) {
  Tensor mask = Tensor::Zeros(DType::kBool, {100});
  for (const int i : {31, 32, 33, 99}) mask.mutable_data<bool>()[i] = true;
  EXPECT_TENSOR(RunOp("Where", {mask}), Longs({4, 1}, {31, 32, 33, 99}));
  EXPECT_TENSOR(RunOp("Where", {mask.View(0, {96})}), Longs({3, 1}, {31, 32, 33}));
}

TEST(ShapeOpsTest, ReportAndChangeShapes) {
  const Tensor x = Counting({2, 1, 3});
  EXPECT_TENSOR(RunOp("Shape", {x}, {{"out_type", DType::kInt64}}), Longs({2, 1, 3}));
  EXPECT_TENSOR(RunOp("Size", {x}), Int(6));
  EXPECT_TENSOR(RunOp("Rank", {x}), Int(3));
  EXPECT_TENSOR(RunOp("Reshape", {x, Ints({-1, 2})}), Counting({3, 2}));
  EXPECT_TENSOR(RunOp("Reshape", {Counting({0, 6}), Ints({0, 2, -1})}), Counting({0, 2, 3}));
  EXPECT_TENSOR(RunOp("ExpandDims", {x, Int(-1)}), Counting({2, 1, 3, 1}));
  EXPECT_TENSOR(RunOp("Squeeze", {x}), Counting({2, 3}));
  EXPECT_TENSOR(RunOp("InvertPermutation", {Ints({2, 0, 1})}), Ints({1, 2, 0}));
  EXPECT_TENSOR(RunOp("Bitcast", {Tensor::Scalar(1.0F)}, {{"type", DType::kInt32}}),
                Int(0x3f800000));
  const auto axes = Unwrap(RunOp("BroadcastGradientArgs", {Ints({2, 1, 3}), Ints({4, 1})}, {}, 2));
  EXPECT_TENSOR(axes[0], Ints({1}));
  EXPECT_TENSOR(axes[1], Ints({0, 2}));
}

TEST(ShapeOpsTest, RefuseShapesThatDoNotFit) {
  const Tensor x = Counting({2, 3});
  EXPECT_ERROR(RunOp("Reshape", {x, Ints({4, -1})}), kInvalid, "do not fill shape [4, -1]");
  EXPECT_ERROR(RunOp("Reshape", {x, Ints({0, -1})}), kInvalid, "do not fill");
  EXPECT_ERROR(RunOp("Reshape", {x, Ints({-1, -1})}), kInvalid, "one -1");
  EXPECT_ERROR(RunOp("Reshape", {x, Longs({kHuge, kHuge, -1})}), kInvalid, "do not fill");
  EXPECT_ERROR(RunOp("Reshape", {x, Ints({6, 1, 1, 1, 1, 1, 1, 1, 1})}), kInvalid, "limit is 8");
  EXPECT_ERROR(RunOp("ExpandDims", {x, Int(3)}), kInvalid, "axis 3 is not in [-3, 3)");
  EXPECT_ERROR(RunOp("Squeeze", {x}, {{"squeeze_dims", std::vector{1}}}), kInvalid, "is not 1");
  EXPECT_ERROR(RunOp("EnsureShape", {x}, {{"shape", PartialShape::Of({3, 2})}}), kInvalid, "[3,2]");
  EXPECT_ERROR(RunOp("Shape", {Counting({0, int64_t{1} << 40})}), kInvalid, "set out_type");
  EXPECT_ERROR(RunOp("InvertPermutation", {Ints({1, 1})}), kInvalid, "repeated");
}

TEST(JoinOpsTest, JoinAndSplitAlongAnyAxis) {
  const Tensor x = Counting({2, 2});
  const Tensor column = Ints({2, 1}, {8, 9});
  EXPECT_TENSOR(RunOp("ConcatV2", {x, Counting({2, 0}), column, Int(-1)}),
                Ints({2, 3}, {0, 1, 8, 2, 3, 9}));
  EXPECT_TENSOR(RunOp("Concat", {Int(0), Strings({"a"}), Strings({"b", "c"})}),
                Strings({"a", "b", "c"}));
  EXPECT_TENSOR(RunOp("Pack", {Ints({0, 2}), Ints({1, 3})}, {{"axis", 1}}), x);
  EXPECT_TENSOR(Unwrap(RunOp("Unpack", {x}, {{"num", 2}, {"axis", 1}}, 2))[1], Ints({1, 3}));
  EXPECT_TENSOR(Unwrap(RunOp("Split", {Int(0), x}, {{"num_split", 2}}, 2))[1],
                Ints({1, 2}, {2, 3}));
  EXPECT_TENSOR(
      Unwrap(RunOp("SplitV", {Counting({5}), Ints({2, -1}), Int(0)}, {{"num_split", 2}}, 2))[1],
      Ints({2, 3, 4}));
}

TEST(JoinOpsTest, RefusePartsThatDoNotMatch) {
  const Tensor x = Counting({2, 3});
  const Attrs two = {{"num_split", 2}};
  EXPECT_ERROR(RunOp("ConcatV2", {x, Counting({3, 2}), Int(0)}), kInvalid, "only on axis 0");
  EXPECT_ERROR(RunOp("ConcatV2", {x, Counting({2}), Int(0)}), kInvalid, "values[1] is int32[2]");
  EXPECT_ERROR(RunOp("Pack", {x, Counting({3, 2})}), kInvalid, "one shape");
  EXPECT_ERROR(RunOp("Split", {Int(1), x}, two), kInvalid, "2 equal parts");
  EXPECT_ERROR(RunOp("SplitV", {x, Longs({kHuge, kHuge}), Int(1)}, two), kInvalid, "add up to 3");
  EXPECT_ERROR(RunOp("Unpack", {x}, {{"num", 3}}), kInvalid, "num is 3");
}

TEST(SliceOpsTest, FollowNumPyIndexing) {
  const Tensor x = Counting({2, 3});
  EXPECT_TENSOR(RunOp("Slice", {x, Ints({0, 1}), Ints({-1, 2})}), Ints({2, 2}, {1, 2, 4, 5}));
  EXPECT_TENSOR(RunOp("ReverseV2", {x, Ints({-1})}), Ints({2, 3}, {2, 1, 0, 5, 4, 3}));
  // x[..., None, ::-2]
  EXPECT_TENSOR(
      RunOp("StridedSlice", {x, Ints({0, 0, 0}), Ints({0, 0, 0}), Ints({1, 1, -2})},
            {{"ellipsis_mask", 1}, {"new_axis_mask", 2}, {"begin_mask", 4}, {"end_mask", 4}}),
      Ints({2, 1, 2}, {2, 0, 5, 3}));
  EXPECT_TENSOR(
      RunOp("StridedSlice", {x, Ints({-1}), Ints({0}), Ints({1})}, {{"shrink_axis_mask", 1}}),
      Ints({3, 4, 5}));
  EXPECT_TENSOR(
      RunOp("StridedSlice", {x, Longs({kHuge}), Longs({-kHuge - 1}), Longs({-kHuge - 1})}),
      Ints({1, 3}, {3, 4, 5}));
  EXPECT_TENSOR(
      RunOp("StridedSliceGrad", {Ints({4}), Ints({3}), Ints({0}), Ints({-2}), Ints({7, 8})}),
      Ints({0, 8, 0, 7}));
}

TEST(SliceOpsTest, RefuseIndicesOutsideTheInput) {
  const Tensor x = Counting({3});
  const Tensor one = Ints({1});
  const Tensor ones = Ints({1, 1});
  EXPECT_ERROR(RunOp("Slice", {x, Longs({1}), Longs({kHuge})}), kInvalid, "reach outside");
  EXPECT_ERROR(RunOp("Slice", {x, ones, one}), kInvalid, "one entry for each axis");
  EXPECT_ERROR(RunOp("StridedSlice", {x, one, one, Ints({0})}), kInvalid, "stride is zero");
  EXPECT_ERROR(RunOp("StridedSlice", {x, ones, ones, ones}), kInvalid, "indexes 2 axes");
  EXPECT_ERROR(RunOp("StridedSlice", {x, Ints({3}), one, one}, {{"shrink_axis_mask", 1}}), kInvalid,
               "slice index 3");
  EXPECT_ERROR(RunOp("ReverseV2", {x, Ints({0, -1})}), kInvalid, "repeats axis 0");
}

TEST(SliceOpsTest, WritingToASliceInPlaceLeavesItsSourceAlone) {
  TestGraph graph;
  const std::string x = graph.Placeholder(DType::kInt32);
  const std::string source = graph.Op("Neg", {x});
  const std::string slice =
      graph.Op("Slice", {source, graph.Const(Ints({0})), graph.Const(Ints({100}))});
  const std::string both =
      graph.Op("ConcatV2", {graph.Op("Neg", {slice}), source, graph.Const(Int(0))});

  const Tensor result = Unwrap(graph.Fetch(both, {{x, Counting({200})}}));
  EXPECT_EQ(result.values<int32_t>()[99], 99);
  EXPECT_EQ(result.values<int32_t>()[199], -99);
}

TEST(RearrangeOpsTest, ReorderAndRepeat) {
  EXPECT_TENSOR(RunOp("Transpose", {Counting({2, 3}), Ints({1, 0})}),
                Ints({3, 2}, {0, 3, 1, 4, 2, 5}));
  EXPECT_TENSOR(RunOp("Tile", {Strings({"a", "b"}), Ints({2})}), Strings({"a", "b", "a", "b"}));
  EXPECT_TENSOR(RunOp("BroadcastTo", {Counting({2, 1}), Ints({1, 2, 2})}),
                Ints({1, 2, 2}, {0, 0, 1, 1}));
  const Tensor deep = Counting({1, 1, 2, 4});
  const Tensor wide = Ints({1, 2, 4, 1}, {0, 1, 4, 5, 2, 3, 6, 7});
  EXPECT_TENSOR(RunOp("DepthToSpace", {deep}, {{"block_size", 2}}), wide);
  EXPECT_TENSOR(RunOp("SpaceToDepth", {wide}, {{"block_size", 2}}), deep);
  const Tensor margins = Ints({1, 2}, {1, 0});
  const Tensor batched = Ints({2, 2}, {0, 8, 7, 9});
  EXPECT_TENSOR(RunOp("SpaceToBatchND", {Ints({1, 3}, {7, 8, 9}), Ints({2}), margins}), batched);
  EXPECT_TENSOR(RunOp("BatchToSpaceND", {batched, Ints({2}), margins}), Ints({1, 3}, {7, 8, 9}));
}

TEST(RearrangeOpsTest, TransposesManyTinyMatrices) {
  const Tensor turned = Unwrap(RunOp("Transpose", {Counting({5000, 3, 2}), Ints({0, 2, 1})}));
  for (int32_t i = 0; i < turned.size(); ++i) {
    ASSERT_EQ(turned.values<int32_t>()[i], (i / 6 * 6) + (i % 3 * 2) + (i % 6 / 3));
  }
}

TEST(RearrangeOpsTest, BlocksWithMarginsAreBlocksOfThePaddedSpace) {
  const Tensor x = Counting({2, 3, 4, 2});
  const Tensor block = Ints({2, 3});
  const Tensor margins = Ints({2, 2}, {3, 0, 1, 4});
  const Tensor padded = Unwrap(RunOp("Pad", {x, Ints({4, 2}, {0, 0, 3, 0, 1, 4, 0, 0})}));
  const Tensor batch = Unwrap(RunOp("SpaceToBatchND", {padded, block, Ints({2, 2}, {0, 0, 0, 0})}));
  EXPECT_TENSOR(RunOp("SpaceToBatchND", {x, block, margins}), batch);
  EXPECT_TENSOR(RunOp("BatchToSpaceND", {batch, block, margins}), x);
}

TEST(RearrangeOpsTest, TilingEveryAxisOfTheHighestRankWorks) {
  const Tensor tiled =
      Unwrap(RunOp("Tile", {Counting({2, 2, 2, 2, 2, 2, 2, 2}), Ints({2, 2, 2, 2, 2, 2, 2, 2})}));
  ASSERT_EQ(tiled.size(), 65536);
  EXPECT_EQ(tiled.values<int32_t>()[6], 2);
  EXPECT_EQ(tiled.values<int32_t>().back(), 255);
}

TEST(RearrangeOpsTest, RefuseImpossibleLayouts) {
  const Tensor x = Counting({2, 3});
  EXPECT_ERROR(RunOp("Transpose", {x, Ints({1, 1})}), kInvalid, "each axis");
  EXPECT_ERROR(RunOp("Transpose", {x, Ints({1, 0, 2})}), kInvalid, "each axis");
  EXPECT_ERROR(RunOp("Tile", {x, Longs({kHuge, 1})}), kInvalid, "too many elements");
  EXPECT_ERROR(RunOp("Tile", {x, Ints({1 << 24, 1 << 24})}), Code::kResourceExhausted, "allocate");
  EXPECT_ERROR(RunOp("BroadcastTo", {x, Ints({3})}), kInvalid, "cannot broadcast");
  EXPECT_ERROR(RunOp("DepthToSpace", {x}, {{"block_size", 2}}), kInvalid, "four axes");
  EXPECT_ERROR(RunOp("DepthToSpace", {Counting({1, 1, 1, 0})}, {{"block_size", kHuge}}), kInvalid,
               "too many");
  EXPECT_ERROR(RunOp("SpaceToBatchND", {x, Ints({2}), Ints({1, 2}, {0, 0})}), kInvalid, "divide");
  EXPECT_ERROR(RunOp("BatchToSpaceND", {x, Ints({2}), Ints({1, 2}, {4, 4})}), kInvalid, "exceed");
}

TEST(FillOpsTest, MakeConstantsAndRanges) {
  EXPECT_TENSOR(RunOp("Fill", {Ints({2}), Tensor::Scalar<std::string>("a")}), Strings({"a", "a"}));
  EXPECT_TENSOR(RunOp("ZerosLike", {Strings({"a"})}), Strings({""}));
  EXPECT_TENSOR(RunOp("OnesLike", {Longs({5, 6})}), Longs({1, 1}));
  EXPECT_TENSOR(RunOp("Range", {Int(5), Int(0), Int(-2)}), Ints({5, 3, 1}));
  EXPECT_TENSOR(RunOp("Range", {Int(0), Int(400'001), Int(1)}), Counting({400'001}));
  const Tensor most = Tensor::Scalar(kHuge);
  EXPECT_TENSOR(RunOp("Range", {Tensor::Scalar(-kHuge - 1), most, most}),
                Longs({-kHuge - 1, -1, kHuge - 1}));

  const Tensor zero = Tensor::Scalar(0.0F);
  EXPECT_ERROR(RunOp("Range", {Int(0), Int(5), Int(0)}), kInvalid, "do not lead");
  EXPECT_ERROR(RunOp("Range", {zero, Tensor::Scalar(1e30F), Tensor::Scalar(1.0F)}), kInvalid,
               "too many");
  EXPECT_ERROR(RunOp("Fill", {Ints({-1}), zero}), kInvalid, "negative");
  EXPECT_ERROR(RunOp("Fill", {Ints({2}), Ints({})}), kInvalid, "must be a scalar");
}

TEST(PadOpsTest, PadWithAValueOrAMirrorImage) {
  const Tensor x = Ints({1, 2, 3});
  const Tensor margins = Ints({1, 2}, {2, 1});
  EXPECT_TENSOR(RunOp("Pad", {x, margins}), Ints({0, 0, 1, 2, 3, 0}));
  EXPECT_TENSOR(RunOp("PadV2", {Ints({}), margins, Int(9)}), Ints({9, 9, 9}));
  EXPECT_TENSOR(RunOp("MirrorPad", {x, margins}, {{"mode", "REFLECT"}}), Ints({3, 2, 1, 2, 3, 2}));
  EXPECT_TENSOR(RunOp("MirrorPad", {x, margins}, {{"mode", "SYMMETRIC"}}),
                Ints({2, 1, 1, 2, 3, 3}));

  EXPECT_ERROR(RunOp("Pad", {x, Ints({1, 1})}), kInvalid, "shape [1,2]");
  EXPECT_ERROR(RunOp("Pad", {x, Ints({1, 2}, {-1, 0})}), kInvalid, "negative");
  EXPECT_ERROR(RunOp("Pad", {x, Longs({1, 2}, {kHuge, kHuge})}), kInvalid, "too many");
  EXPECT_ERROR(RunOp("MirrorPad", {Ints({1, 2}), margins}, {{"mode", "REFLECT"}}), kInvalid,
               "too short");
}

TEST(PadOpsTest, ALargeResultHasEveryMarginFilled) {
  const Tensor padded =
      Unwrap(RunOp("PadV2", {Counting({100, 100}), Ints({2, 2}, {1, 2, 3, 4}), Int(-1)}));
  EXPECT_EQ(std::ranges::count(padded.values<int32_t>(), -1), (103 * 107) - (100 * 100));
  EXPECT_TENSOR(RunOp("Slice", {padded, Ints({1, 3}), Ints({100, 100})}), Counting({100, 100}));
}

TEST(GatherOpsTest, ReadAndWriteAtIndices) {
  const Tensor x = Counting({2, 3});
  EXPECT_TENSOR(RunOp("Gather", {Strings({"a", "b"}), Longs({1, 1, 0})}), Strings({"b", "b", "a"}));
  EXPECT_TENSOR(RunOp("GatherV2", {x, Ints({2, 0}), Int(1)}), Ints({2, 2}, {2, 0, 5, 3}));
  EXPECT_TENSOR(RunOp("GatherV2", {x, Ints({2, 0}), Int(1)}, {{"batch_dims", 1}}), Ints({2, 3}));
  EXPECT_TENSOR(RunOp("GatherNd", {x, Ints({2, 2}, {1, 2, 0, 1})}), Ints({5, 1}));
  EXPECT_TENSOR(RunOp("OneHot", {Ints({1, -1}), Int(2), Int(7), Int(0)}),
                Ints({2, 2}, {0, 7, 0, 0}));
  EXPECT_TENSOR(RunOp("DynamicStitch", {Ints({0, 3}), Int(0), Ints({5, 6}), Int(7)}, {{"N", 2}}),
                Ints({7, 0, 0, 6}));
  EXPECT_TENSOR(
      RunOp("DynamicPartition", {Ints({5, 6, 7}), Ints({0, 1, 0})}, {{"num_partitions", 2}}),
      Ints({5, 7}));
}

TEST(GatherOpsTest, RefuseIndicesOutOfRange) {
  const Tensor x = Counting({2, 3});
  EXPECT_ERROR(RunOp("Gather", {x, Ints({0, 2})}), kInvalid, "element 1 of indices is 2");
  EXPECT_ERROR(RunOp("Gather", {x, Ints({-1})}), kInvalid, "not in [0, 2)");
  EXPECT_ERROR(RunOp("Gather", {x, Tensor::Scalar(1.0F)}), kInvalid, "must be integers");
  EXPECT_ERROR(RunOp("GatherV2", {x, Ints({0}), Int(1)}, {{"batch_dims", 1}}), kInvalid,
               "batch_dims");
  EXPECT_ERROR(RunOp("GatherNd", {x, Ints({1, 3})}), kInvalid, "index [1, 3] is outside");
  EXPECT_ERROR(RunOp("OneHot", {x, Int(-1), Int(1), Int(0)}), kInvalid, "negative");
  EXPECT_ERROR(RunOp("DynamicStitch", {Ints({-1}), Ints({5})}, {{"N", 1}}), kInvalid, "negative");
  EXPECT_ERROR(RunOp("DynamicStitch", {Ints({0, 1}), Ints({5})}, {{"N", 1}}), kInvalid,
               "start with");
}

TEST(SelectionOpsTest, SelectByValueAndPosition) {
  EXPECT_TENSOR(RunOp("Where", {Ints({2, 2}, {0, 5, 6, 0})}, {{"T", DType::kInt32}}),
                Longs({2, 2}, {0, 1, 1, 0}));
  const auto unique = Unwrap(RunOp("Unique", {Strings({"b", "a", "b"})}, {}, 2));
  EXPECT_TENSOR(unique[0], Strings({"b", "a"}));
  EXPECT_TENSOR(unique[1], Ints({0, 1, 0}));
  EXPECT_TENSOR(RunOp("MatrixBandPart", {Ints({2, 2}, {1, 2, 3, 4}), Int(-1), Int(0)}),
                Ints({2, 2}, {1, 0, 3, 4}));
  const Attrs by_row = {{"seq_dim", 1}};
  EXPECT_TENSOR(RunOp("ReverseSequence", {Counting({2, 3}), Ints({2, 0})}, by_row),
                Ints({2, 3}, {1, 0, 2, 3, 4, 5}));
  EXPECT_ERROR(RunOp("ReverseSequence", {Counting({2, 3}), Ints({4, 0})}, by_row), kInvalid,
               "seq_lengths is 4");
}

TEST(SparseOpsTest, FillReshapeAndReduce) {
  const Tensor points = Longs({2, 2}, {2, 1, 0, 3});
  const auto filled =
      Unwrap(RunOp("SparseFillEmptyRows", {points, Ints({5, 6}), Longs({3, 4}), Int(9)}, {}, 4));
  EXPECT_TENSOR(filled[0], Longs({3, 2}, {0, 3, 1, 0, 2, 1}));
  EXPECT_TENSOR(filled[1], Ints({6, 9, 5}));
  EXPECT_TENSOR(filled[2], Tensor::Vector({false, true, false}));
  EXPECT_TENSOR(filled[3], Longs({2, 0}));
  EXPECT_TENSOR(RunOp("SparseReshape", {points, Longs({3, 4}), Longs({-1})}),
                Longs({2, 1}, {9, 3}));
  EXPECT_TENSOR(RunOp("SparseToDense", {Ints({0, 2}), Ints({3}), Int(1), Int(7)}), Ints({1, 7, 1}));
  const Tensor data = Tensor::Vector({1.0F, 2.0F});
  EXPECT_TENSOR(RunOp("SparseSegmentMean", {data, Ints({0, 1, 1}), Ints({0, 0, 2})}),
                Tensor::Vector({1.5F, 0.0F, 2.0F}));

  EXPECT_ERROR(RunOp("SparseFillEmptyRows", {points, Ints({5, 6}), Longs({2, 4}), Int(9)}),
               kInvalid, "outside");
  EXPECT_ERROR(RunOp("SparseReshape", {points, Longs({0, 4}), Longs({0})}), kInvalid, "outside");
  EXPECT_ERROR(RunOp("SparseToDense", {Ints({2, 0}), Ints({3}), Int(1), Int(7)}), kInvalid,
               "out of order");
  EXPECT_ERROR(RunOp("SparseSegmentMean", {data, Ints({0, 1}), Ints({1, 0})}), kInvalid, "sorted");
  EXPECT_ERROR(RunOp("SparseSegmentMean", {data, Ints({2}), Ints({0})}), kInvalid, "indices is 2");
}

TEST(TextOpsTest, WriteElementsAndFailures) {
  EXPECT_TENSOR(RunOp("AsString", {Ints({-7})}, {{"width", 4}, {"fill", "0"}}), Strings({"-007"}));
  EXPECT_TENSOR(RunOp("AsString", {Tensor::Vector({0.126})}, {{"precision", 2}}),
                Strings({"0.13"}));
  EXPECT_ERROR(RunOp("AsString", {Int(1)}, {{"fill", "n"}}), kInvalid, "fill");
  EXPECT_ERROR(RunOp("AsString", {Int(1)}, {{"width", kHuge}}), kInvalid, "exceeds");

  EXPECT_OK(RunOp("Assert", {Tensor::Scalar(true), Int(1)}, {}, 0));
  EXPECT_ERROR(RunOp("Assert", {Tensor::Scalar(false), Strings({"x is"}), Counting({5})}, {}, 0),
               kInvalid, "assertion failed: [x is] [0 1 2...]");
  EXPECT_ERROR(
      RunOp("CheckNumerics", {Tensor::Vector({1.0F, std::numeric_limits<float>::infinity()})},
            {{"message", "loss"}}),
      kInvalid, "loss: element 1 of float32[2] is inf");
}

}  // namespace
}  // namespace millstream::testing
