#include <cmath>

#include <sys/mman.h>
#include <unistd.h>

#include "millstream/core/formats/config.h"
#include "millstream/core/formats/convert.h"
#include "millstream/core/formats/graph_def.h"
#include "millstream/core/formats/literal.h"
#include "millstream/core/formats/npy.h"
#include "millstream/tests/support/expect.h"
#include "millstream/tests/support/files.h"

namespace millstream::testing {
namespace {

using namespace std::string_literals;

constexpr Code kInvalid = Code::kInvalidArgument;

absl::StatusOr<Tensor> Constant(std::string_view dtype, std::string_view fields) {
  const Graph graph = Unwrap(ParseGraph(TextConst("c", dtype, fields)));
  return graph.FindNode("c")->attrs.Get<Tensor>("value");
}

std::string BinaryGraph() {
  const std::string attr = Field(1, "T") + Field(2, Field(6, /*DT_FLOAT_REF*/ 101));
  return Field(1, Field(1, "y") + Field(2, "Neg") + Field(3, "x:1") + Field(4, "/cpu:1") +
                      Field(5, attr) + Field(99, "a field from the future"));
}

TEST(GraphDefTest, ReadsBinaryAndStripsReferenceTypes) {
  const Graph graph = Unwrap(ParseGraph(BinaryGraph()));
  const Node& node = *graph.FindNode("y");
  EXPECT_EQ(node.op, "Neg");
  EXPECT_EQ(node.inputs, std::vector<std::string>{"x:1"});
  EXPECT_EQ(node.device, "/cpu:1");
  EXPECT_EQ(Unwrap(node.attrs.Get<DType>("T")), DType::kFloat);
}

TEST(GraphDefTest, ReadsTextAsEditorsSaveIt) {
  const Graph graph = Unwrap(ParseGraph(
      "\xef\xbb\xbf# Größe\r\nnode {\r\n\tname: 'größe' op: 'NoOp' input: []\r\n"
      "  attr { key: 'sizes' value { list { i: [1, 2] } } }\r\n"
      "  experimental_type { type_id: TFT_PRODUCT args { type_id: TFT_DATASET } }\r\n}"));
  EXPECT_EQ(Unwrap(graph.FindNode("größe")->attrs.Get<std::vector<int64_t>>("sizes")),
            (std::vector<int64_t>{1, 2}));
  EXPECT_EQ(Unwrap(ParseGraph("node { name: 'a' } # One\rnode { name: 'b' }")).nodes().size(), 2);
}

TEST(GraphDefTest, ATypoIsAnErrorWithItsLine) {
  EXPECT_ERROR(ParseGraph("node {\n name: 'a'\n inptu: 'b' }"), kInvalid, "line 3");
  EXPECT_ERROR(ParseGraph(TextNode("a", "A", {"T=type: DT_FLAOT"})), kInvalid, "DT_FLAOT");
  EXPECT_ERROR(ParseGraph(TextNode("a", "A") + TextNode("a", "B")), kInvalid, "named \"a\"");
}

TEST(GraphDefTest, DeepNestingIsRefused) {
  for (const char* level : {"attr { value { func { ", "experimental_type { "}) {
    std::string text = "node { ";
    for (int i = 0; i < 100'000; ++i) text += level;
    EXPECT_ERROR(ParseGraph(text), kInvalid, "too deep");
  }
  EXPECT_ERROR(ParseGraph("debug_info: " + std::string(1'000'000, '[')), kInvalid, "too deep");
}

TEST(GraphDefTest, ReadsFunctions) {
  const Graph graph = Unwrap(ParseGraph(R"(library { function {
    signature { name: 'f' input_arg { name: 'x' type_attr: 'T' } is_stateful: true
                output_arg { name: 'a' type: DT_INT32 } output_arg { name: 'b' type: DT_BOOL }
                attr { name: 'T' type: 'type' default_value { type: DT_HALF } } }
    node_def { name: 'n' op: 'Op' input: 'x' attr { key: 'T' value { placeholder: 'T' } } }
    ret { key: 'b' value: 'n:z:1' } ret { key: 'a' value: 'n:z:0' }
    control_ret { key: 'effect' value: 'n' } } })"));
  const FunctionDef& function = *graph.FindFunction("f");
  EXPECT_EQ(ToString(function.parameters[0].type), "$T");
  EXPECT_EQ(function.results[0].source, "n:z:0");
  EXPECT_EQ(function.results[1].source, "n:z:1");
  EXPECT_EQ(function.control_results, std::vector<std::string>{"n"});
  EXPECT_EQ(Unwrap(function.default_attrs.Get<DType>("T")), DType::kHalf);
}

TEST(GraphDefTest, AnEmptyPlaceholderShapeIsUnknownOnlyInOldFiles) {
  const auto shape = [](int producer) {
    const Graph graph = Unwrap(ParseGraph(Text(TextNode("x", "Placeholder", {"shape=shape {}"}),
                                               "versions { producer: ", producer, " }")));
    return ToString(*graph.FindNode("x")->attrs.Find("shape"));
  };
  EXPECT_EQ(shape(21), "[...]");
  EXPECT_EQ(shape(22), "[]");
}

TEST(GraphDefTest, DecodesEachFormOfConstant) {
  const std::string three = "tensor_shape { dim { size: 3 } } ";
  EXPECT_TENSOR(Constant("DT_INT8", three + "int_val: [1, -2]"),
                Tensor::Vector<int8_t>({1, -2, -2}));
  EXPECT_TENSOR(Constant("DT_FLOAT", three), Tensor::Vector<float>({0, 0, 0}));
  EXPECT_TENSOR(Constant("DT_HALF", "half_val: 15360"), Tensor::Scalar(Half(1)));
  EXPECT_TENSOR(Constant("DT_COMPLEX64", "scomplex_val: [1, 2]"),
                Tensor::Scalar(std::complex<float>(1, 2)));
  EXPECT_TENSOR(Constant("DT_BOOL", three + R"(tensor_content: '\0\1\7')"),
                Tensor::Vector({false, true, true}));
  EXPECT_TENSOR(Constant("DT_STRING", three + R"(tensor_content: '\1\0\2abc')"),
                Tensor::Vector({"a"s, ""s, "bc"s}));
}

TEST(GraphDefTest, ABadConstantFailsOnlyWhenItIsNeeded) {
  const std::string trillion = "tensor_shape { dim { size: 1000000000000 } } ";
  EXPECT_ERROR(Constant("DT_FLOAT", trillion + "float_val: 1"), Code::kResourceExhausted, "limit");
  EXPECT_ERROR(Constant("DT_FLOAT", trillion + "tensor_content: 'abcd'"), kInvalid, "but has 4");
  EXPECT_ERROR(Constant("DT_STRING", trillion + "tensor_content: 'abcd'"), kInvalid, "lengths");
  EXPECT_ERROR(Constant("DT_STRING", R"(tensor_content: '\5ab')"), kInvalid, "runs past");
  EXPECT_ERROR(Constant("DT_FLOAT", "tensor_shape { dim { size: -1 } }"), kInvalid, "negative");
  EXPECT_ERROR(Constant("DT_FLOAT", "float_val: [1, 2]"), kInvalid, "lists 2 values");
  EXPECT_ERROR(Constant("DT_INT64", "int_val: 1"), kInvalid, "another type");
  EXPECT_ERROR(Constant("DT_QINT8", "int_val: 1"), Code::kUnimplemented, "unsupported type");
}

TEST(GraphDefTest, AFileOfAnotherKindIsNamed) {
  const ScratchFolder folder;
  const auto load = [&](std::string_view bytes) { return LoadGraph(folder.Write("model", bytes)); };
  EXPECT_OK(load(BinaryGraph()));
  EXPECT_ERROR(load(BinaryGraph().substr(0, 20)), kInvalid, "truncated");
  EXPECT_ERROR(load(""), kInvalid, "is empty");
  EXPECT_ERROR(load("# Nothing yet."), kInvalid, "no nodes");
  EXPECT_ERROR(load("\x89HDF\r\n\x1a\n"), kInvalid, "model.export");
  EXPECT_ERROR(load("PK\3\4\x14\0"s), kInvalid, ".keras");
  EXPECT_ERROR(load("\x1c\0\0\0TFL3"s), kInvalid, "TensorFlow Lite");
  EXPECT_ERROR(load("version https://git-lfs.example/spec/v1\n"), kInvalid, "git lfs pull");
  EXPECT_ERROR(LoadGraph(folder.Path("absent")), Code::kNotFound, "absent");
}

TEST(ConfigTest, ReadsDevicesThreadsAndTimeout) {
  const auto count = [](const char* kind, int n) { return Field(1, Field(1, kind) + Field(2, n)); };
  const SessionConfig config =
      Unwrap(ParseConfigProto(count("CPU", 2) + count("GPU", 0) + Field(2, 3) + Field(11, 50)));
  EXPECT_EQ(config.cpu_devices, 2);
  EXPECT_EQ(config.gpu_devices, 0);
  EXPECT_EQ(config.threads, 3);
  EXPECT_EQ(config.timeout, std::chrono::milliseconds(50));
  EXPECT_EQ(Unwrap(ParseConfigProto("")).threads, std::nullopt);
  EXPECT_EQ(Unwrap(ParseConfigProto(Field(5, -1))).threads, 0);
  EXPECT_ERROR(ParseConfigProto("\x0a\x7f"), kInvalid, "ConfigProto");
}

TEST(NpyTest, ReadsEveryLayout) {
  const Tensor matrix = Tensor::Of<int8_t>({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_TENSOR(ParseNpy(Npy("'|i1'", "(2, 3)", "\1\2\3\4\5\6", false, 2)), matrix);
  EXPECT_TENSOR(ParseNpy(Npy("'|i1'", "(2L, 3L)", "\1\4\2\5\3\6", true, 3)), matrix);
  EXPECT_TENSOR(ParseNpy(Npy("'>i2'", "()", "\1\2")), Tensor::Scalar<int16_t>(0x102));
  EXPECT_TENSOR(ParseNpy(Npy("'>c8'", "()", "\x3f\x80\0\0\x40\0\0\0"s)),
                Tensor::Scalar(std::complex<float>(1, 2)));
  EXPECT_TENSOR(ParseNpy(Npy("'|S2'", "(2,)", "a\0bc"s)), Tensor::Vector({"a"s, "bc"s}));
  EXPECT_TENSOR(ParseNpy(Npy("'<U2'", "()", "\xe9\0\0\0\0\0\0\0"s)), Tensor::Scalar("é"s));
  EXPECT_TENSOR(ParseNpy(Npy("'<f4'", "(0, 3)", "", true)), Tensor(DType::kFloat, {0, 3}));
}

TEST(NpyTest, NamesWhatItCannotRead) {
  EXPECT_ERROR(ParseNpy(Npy("'|O'", "(1,)", "")), kInvalid, "astype(str)");
  EXPECT_ERROR(ParseNpy(Npy("[('a', '<f4')]", "(1,)", "")), kInvalid, "records");
  EXPECT_ERROR(ParseNpy(Npy("'<M8[s]'", "(1,)", "")), kInvalid, "M8[s]");
  EXPECT_ERROR(ParseNpy(Npy("'<U1'", "()", "\xff\xff\xff\xff")), kInvalid, "Unicode");
  EXPECT_ERROR(ParseNpy(Npy("'<f4'", "(1000000000000,)", "abcd")), kInvalid, "truncated");
  EXPECT_ERROR(ParseNpy("PK\3\4"), kInvalid, ".npz");
  const std::string whole = Npy("'<i2'", "(1,)", "ab");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_ERROR(ParseNpy(whole.substr(0, size)), kInvalid, "");
  }
}

TEST(NpyTest, ReadsBackWhatItWrites) {
  const ScratchFolder folder;
  const std::string path = folder.Path("x.npy");
  for (const Tensor& tensor : {Tensor::Scalar(1.5), Tensor::Of<bool>({2, 1}, {true, false}),
                               Tensor::Vector({"a\0b"s, ""s}), Tensor(DType::kInt64, {0})}) {
    ASSERT_OK(SaveNpy(path, tensor));
    EXPECT_TENSOR(LoadNpy(path), tensor);
  }
  ASSERT_OK(SaveNpy(path, Tensor::Scalar(BFloat16(2))));
  EXPECT_TENSOR(LoadNpy(path), Tensor::Scalar(2.0F));
  EXPECT_ERROR(SaveNpy(path, Tensor::Scalar("a\0"s)), kInvalid, "zero byte");
  EXPECT_ERROR(SaveNpy(path, Tensor::Scalar(Handle())), kInvalid, "resource");
}

TEST(ConvertTest, KeepsValuesOrRefuses) {
  EXPECT_TENSOR(ConvertTensor(Tensor::Vector({0.1, -HUGE_VAL}), DType::kFloat),
                Tensor::Vector({0.1F, -HUGE_VALF}));
  EXPECT_TENSOR(ConvertTensor(Tensor::Scalar(-3.0), DType::kInt32), Tensor::Scalar(-3));
  EXPECT_ERROR(ConvertTensor(Tensor::Vector<int64_t>({1, 1L << 31}), DType::kInt32), kInvalid,
               "element 1 is 2147483648");
  EXPECT_ERROR(ConvertTensor(Tensor::Scalar(0x1p63), DType::kInt64), kInvalid, "does not fit");
  EXPECT_ERROR(ConvertTensor(Tensor::Scalar(1e300), DType::kFloat), kInvalid, "does not fit");
  EXPECT_TENSOR(ConvertTensor(Tensor::Scalar(BFloat16(-1.5)), DType::kFloat),
                Tensor::Scalar(-1.5F));
  EXPECT_TENSOR(ConvertTensor(Tensor::Scalar(65504.0), DType::kHalf), Tensor::Scalar(Half(65504)));
  EXPECT_ERROR(ConvertTensor(Tensor::Scalar(7e4F), DType::kHalf), kInvalid, "does not fit");
  EXPECT_ERROR(ConvertTensor(Tensor::Scalar(NAN), DType::kInt32), kInvalid, "does not fit");
  EXPECT_ERROR(ConvertTensor(Tensor::Scalar(2), DType::kBool), kInvalid, "does not fit");
  EXPECT_ERROR(ConvertTensor(Tensor::Scalar("1"s), DType::kInt32), kInvalid, "string to int32");
}

TEST(LiteralTest, ReadsWhatPeopleType) {
  EXPECT_TENSOR(ParseLiteral(" [[1, +2.], [-.5,1e3,],]\n", DType::kFloat),
                Tensor::Of<float>({2, 2}, {1, 2, -0.5, 1000}));
  EXPECT_TENSOR(ParseLiteral("[nan, -inf]", DType::kFloat), Tensor::Vector({NAN, -HUGE_VALF}));
  EXPECT_TENSOR(ParseLiteral("9223372036854775807", DType::kInt64), Tensor::Scalar(INT64_MAX));
  EXPECT_TENSOR(ParseLiteral("[True,false,1]", DType::kBool), Tensor::Vector({true, false, true}));
  EXPECT_TENSOR(ParseLiteral("[[],[]]", DType::kInt32), Tensor(DType::kInt32, {2, 0}));
  EXPECT_TENSOR(ParseLiteral("a, b", DType::kString), Tensor::Scalar("a, b"s));
  EXPECT_TENSOR(ParseLiteral(R"([a, 'b,]', "\"\n"])", DType::kString),
                Tensor::Vector({"a"s, "b,]"s, "\"\n"s}));
}

TEST(LiteralTest, ReadsComplexNumbersAsItPrintsThem) {
  const Tensor numbers = Tensor::Vector<std::complex<float>>({{1, -2.5}, {0, 3}, {4, 0}});
  EXPECT_TENSOR(ParseLiteral("[1-2.5j, 3j, 4]", DType::kComplex64), numbers);
  EXPECT_TENSOR(ParseLiteral(FormatLiteral(numbers), DType::kComplex64), numbers);
  EXPECT_ERROR(ParseLiteral("1+2j", DType::kFloat), kInvalid, "does not fit");
  EXPECT_ERROR(ParseLiteral("1+j", DType::kComplex64), kInvalid, "not a number");
}

TEST(LiteralTest, ReadsNothingPastItsText) {
  const size_t page = getpagesize();
  auto* const start = static_cast<char*>(
      mmap(nullptr, 2 * page, PROT_WRITE | PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(start + page, page, PROT_NONE), 0);
  start[page - 1] = '7';
  EXPECT_TENSOR(ParseLiteral({start + page - 1, 1}, DType::kFloat), Tensor::Scalar(7.0F));
  munmap(start, 2 * page);
}

TEST(LiteralTest, NamesWhatIsWrong) {
  const auto parse = [](std::string_view text) { return ParseLiteral(text, DType::kInt32); };
  EXPECT_ERROR(parse("1,5"), kInvalid, "brackets");
  EXPECT_ERROR(parse("[1 2]"), kInvalid, "character 4, expected a comma");
  EXPECT_ERROR(parse("[1,"), kInvalid, "expected a value");
  EXPECT_ERROR(parse(""), kInvalid, "expected a value");
  EXPECT_ERROR(parse("[[1],2]"), kInvalid, "ragged");
  EXPECT_ERROR(parse("1.5"), kInvalid, "1.5 does not fit in int32");
  EXPECT_ERROR(parse("1x"), kInvalid, "not a number");
  EXPECT_ERROR(parse(std::string(100'000, '[')), kInvalid, "8 deep");
  EXPECT_ERROR(ParseLiteral("'a\\", DType::kString), kInvalid, "closing quote");
}

TEST(LiteralTest, PrintsWhatItReadsAndAbbreviates) {
  const Tensor matrix = Tensor::Of<float>({2, 2}, {0.1F, 2, 3, 4});
  EXPECT_EQ(FormatLiteral(matrix), "[[0.1, 2], [3, 4]]");
  EXPECT_EQ(FormatLiteral(matrix, 1), "[[0.1, ...], ...]");
  EXPECT_EQ(FormatLiteral(Tensor(DType::kInt8, {1'000'000'000, 0}), 2), "[[], [], ...]");
}

}  // namespace
}  // namespace millstream::testing
