// Past a limit of docs/limits.md, the real program refuses quickly and clearly. It is given 256 MiB
// and five seconds of CPU time.
#include <filesystem>

#include <absl/base/config.h>
#include <zlib.h>

#include "millstream/tests/support/expect.h"
#include "millstream/tests/support/program.h"

namespace millstream::testing {
namespace {

using namespace std::string_literals;

#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
constexpr bool kCapped = false;  // Their shadow memory alone is far larger.
#else
constexpr bool kCapped = true;
#endif

constexpr int64_t kTrillion = 1'000'000'000'000;
constexpr const char* kInts = "output_types=list { type: DT_INT64 }";
constexpr const char* kScalars = "output_shapes=list { shape {} }";

std::string Int64s(std::string_view name, const std::vector<int64_t>& values) {
  return TextConst(name, "DT_INT64",
                   Text("tensor_shape { dim { size: ", values.size(), " } } int64_val: ", values));
}

std::string Int(std::string_view name, int64_t value, const char* dtype = "DT_INT32") {
  return TextConst(name, dtype, Text(dtype == "DT_INT32"s ? "int_val: " : "int64_val: ", value));
}

// "y" is `value` in each place of that shape.
std::string Filled(const std::vector<int64_t>& shape, const std::string& value = Int("value", 1)) {
  return Int64s("shape", shape) + value + TextNode("y", "Fill", {"shape", "value"});
}

// "y" calls f0. Each function but the last calls the next one `calls` times, and the last calls
// `last_callee`, which may also be an op.
std::string Calls(int functions, int calls, const std::string& last_callee = "Neg") {
  std::string library;
  for (int i = 0; i < functions; ++i) {
    library += Text(
        "function { signature { name: 'f", i, "' input_arg { name: 'n0' type: DT_INT32 }",
        " output_arg { name: 'y' type: DT_INT32 } } ret { key: 'y' value: 'n", calls, ":y:0' }");
    for (int call = 0; call < calls; ++call) {
      library += Text(" node_def { name: 'n", call + 1, "' input: 'n", call, call > 0 ? ":y:0" : "",
                      "' op: '", i + 1 < functions ? Text("f", i + 1) : last_callee, "' }");
    }
    library += " }\n";
  }
  return Int("x", 1) + TextNode("y", "f0", {"x"}) + "library { " + library + " }";
}

// "y" is the first element of the dataset "d<last>".
std::string FirstOf(int last, std::string_view types = kInts) {
  return TextNode("iterator", "IteratorV2", {types, kScalars}) +
         TextNode("start", "MakeIterator", {Text("d", last), "iterator"}) +
         TextNode("y", "IteratorGetNext", {"iterator", "^start", types, kScalars});
}

class LimitsTest : public ::testing::Test {
 protected:
  Finished RunFile(const std::string& model, Words options = {}) const {
    const char* shell = kCapped ? R"(ulimit -d 262144; ulimit -t 5; exec "$@")" : R"(exec "$@")";
    options.insert(options.begin(), {"/bin/sh", "-c", shell, "sh", PROGRAM, "run", model,
                                     "--threads=0", "--fetch=y"});
    return RunProgram(options, folder_);
  }
  Finished Run(const std::string& graph, const Words& options = {}) const {
    return RunFile(folder_.Write("graph", graph), options);
  }

  ::testing::AssertionResult Refuses(const std::string& graph, const Words& message) const {
    return Ended(Run(graph), 1, message);
  }
  ::testing::AssertionResult Gives(const std::string& graph, const char* value) const {
    return Ended(Run(graph), 0, {Text("= ", value, "\n")});
  }

  // It takes no room on the disk.
  std::string HugeFile(std::string_view name, std::string_view start, int64_t gibibytes) const {
    const std::string path = folder_.Write(name, start);
    std::filesystem::resize_file(path, (gibibytes << 30) + 1);
    return path;
  }

  const ScratchFolder folder_;
};

TEST_F(LimitsTest, FileSize) {
  EXPECT_TRUE(Ended(RunFile(HugeFile("huge.pb", "\n", 2)), 1,
                    {"RESOURCE_EXHAUSTED", "limit of 2147483647 bytes"}));
  const auto feed = [&](const std::string& path) { return Run(Int("y", 1), {"--feed=y=" + path}); };
  EXPECT_TRUE(Ended(feed(HugeFile("huge.npy", "\x93NUMPY", 16)), 1,
                    {"RESOURCE_EXHAUSTED", "limit of 17179869184 bytes"}));
  EXPECT_TRUE(Ended(feed(HugeFile("film.npy", "RIFF", 15)), 1, {"not a .npy file"}));
  EXPECT_TRUE(
      Ended(feed(folder_.Write("claims.npy", Npy("'<i4'", Text("(", kTrillion, ",)"), "abcd"))), 1,
            {"promises 1000000000000 elements"}));
}

TEST_F(LimitsTest, AFileWithinTheLimitThatDoesNotFitInMemory) {
  if (!kCapped) GTEST_SKIP() << "It would fit.";
  EXPECT_TRUE(Ended(RunFile(HugeFile("large.pb", "\n", 1)), 1, {"RESOURCE_EXHAUSTED", "large.pb"}));
  EXPECT_TRUE(Ended(RunFile("/dev/zero"), 1, {"RESOURCE_EXHAUSTED"}));
}

TEST_F(LimitsTest, NestingOfMessages) {
  std::string text = "node { ";
  std::string binary;
  for (int i = 0; i < 1000; ++i) {
    text += "attr { value { func { ";
    binary = Field(2, Field(2, Field(10, binary)));
  }
  EXPECT_TRUE(Refuses(text, {"too deep"}));
  EXPECT_TRUE(Refuses(Field(1, Field(1, "y") + Field(5, Field(2, Field(10, binary)))),
                      {"nests more than 100 deep"}));
}

TEST_F(LimitsTest, AttributesOfANode) {
  std::string node = Field(1, "y") + Field(2, "NoOp");
  for (int i = 0; i < 200'000; ++i) node += Field(5, Field(1, Text(i)));
  EXPECT_TRUE(Refuses(Field(1, node), {"200000 attributes; the limit is 1000"}));
}

TEST_F(LimitsTest, DepthAndExpansionOfCalls) {
  EXPECT_TRUE(Gives(Calls(100, 1), "-1"));
  EXPECT_TRUE(Gives(Calls(10, 2), "1"));
  for (const std::string& graph : {Calls(101, 1), Calls(20'000, 1), Calls(40, 2), Calls(4, 100),
                                   Calls(1, 2, "f0"), Calls(3, 3, "f0")}) {
    EXPECT_TRUE(Refuses(graph, {"node \"y\"", "nest 100 deep and expand to 2000000 nodes"}));
  }
}

TEST_F(LimitsTest, NestingOfLoops) {
  std::string graph = Int("e0", 1) + TextNode("y", "Exit", {"e1000"});
  for (int i = 0; i < 1000; ++i)
    graph += TextNode(Text("e", i + 1), "Enter", {Text("e", i), "frame_name=s: 'f'"});
  EXPECT_TRUE(Refuses(graph, {"loops nest over 100 deep"}));
}

TEST_F(LimitsTest, NestingOfBranches) {
  const auto nested = [](int depth) {
    std::string graph =
        Int("x", 1) + TextNode("s0", "Switch", {"x", "p0"}) + TextNode("p0", "Equal", {"x", "x"});
    for (int i = 1; i < depth; ++i) {
      graph += TextNode(Text("p", i), "Equal", {Text("s", i - 1, ":1"), "x"}) +
               TextNode(Text("s", i), "Switch", {"x", Text("p", i)});
    }
    return graph + TextNode("y", "Neg", {Text("s", depth - 1, ":1")});
  };
  EXPECT_TRUE(Gives(nested(300), "-1"));
  EXPECT_TRUE(Refuses(nested(10'000), {"branches nest too deep"}));
}

TEST_F(LimitsTest, AConstantThatClaimsATrillionElements) {
  const std::string shape = Text("tensor_shape { dim { size: ", kTrillion, " } } ");
  EXPECT_TRUE(Refuses(TextConst("y", "DT_FLOAT", shape + "float_val: 1"),
                      {"RESOURCE_EXHAUSTED", "[1000000000000]", "limit"}));
  EXPECT_TRUE(Refuses(TextConst("y", "DT_FLOAT", shape + "tensor_content: 'abcd'"),
                      {"needs 4000000000000 bytes but has 4"}));
  EXPECT_TRUE(Refuses(TextConst("y", "DT_STRING", shape + "tensor_content: 'abcd'"),
                      {"lengths of 1000000000000 strings"}));
}

TEST_F(LimitsTest, ShapesThatOverflowOrHaveTooManyAxes) {
  EXPECT_TRUE(Refuses(Filled({kTrillion, kTrillion}), {"INVALID_ARGUMENT", "too many elements"}));
  EXPECT_TRUE(
      Refuses(Filled({0, kTrillion, kTrillion}), {"INVALID_ARGUMENT", "too many elements"}));
  EXPECT_TRUE(Refuses(Filled(std::vector<int64_t>(9, 1)), {"9 dimensions; the limit is 8"}));
  EXPECT_TRUE(
      Refuses(TextConst("y", "DT_FLOAT",
                        "tensor_shape { dim { size: 4294967296 } dim { size: 4294967296 } }"),
              {"too many elements"}));
}

TEST_F(LimitsTest, ATensorLargerThanMemory) {
  const Words refusal = {"RESOURCE_EXHAUSTED", "node \"y\"", "left for this process"};
  EXPECT_TRUE(Refuses(Filled({kTrillion}), refusal));
  const std::string long_string =
      TextConst("value", "DT_STRING", "string_val: '" + std::string(2'000'000, 'x') + "'");
  EXPECT_TRUE(Refuses(Filled({1'000'000}, long_string), refusal));
}

TEST_F(LimitsTest, WorkingMemoryFarLargerThanTheResult) {
  if (!kCapped) GTEST_SKIP() << "On a large machine it would fit.";
  const auto ones = [](const std::vector<int64_t>& shape) {
    return Int64s("shape", shape) + Int("one", 1) + TextNode("x", "Fill", {"shape", "one"});
  };
  const std::string size =
      TextConst("size", "DT_INT32", "tensor_shape { dim { size: 2 } } int_val: [1, 2147483647]");
  EXPECT_TRUE(Refuses(ones({1, 1, 1, 1}) + size + TextNode("y", "ResizeBilinear", {"x", "size"}),
                      {"RESOURCE_EXHAUSTED"}));
  EXPECT_TRUE(Refuses(ones({2'000'000}) + TextNode("y", "AsString", {"x", "width=i: 10000"}),
                      {"RESOURCE_EXHAUSTED"}));
}

TEST_F(LimitsTest, MemoryThatRunsOutInSmallPieces) {
  if (!kCapped) GTEST_SKIP() << "It would take all that the machine has.";
  const std::string_view frame = "frame_name=s: 'endless'";
  EXPECT_TRUE(Refuses(
      TextNode("none", "OptionalNone") + TextNode("enter", "Enter", {"none", frame}) +
          TextNode("merge", "Merge", {"enter", "next"}) +
          TextNode("wrapped", "OptionalFromValue", {"merge"}) +
          TextNode("has", "OptionalHasValue", {"wrapped"}) +
          TextNode("switch", "Switch", {"wrapped", "has"}) +
          TextNode("next", "NextIteration", {"switch:1"}) + TextNode("y", "Exit", {"switch"}),
      {"RESOURCE_EXHAUSTED"}));
}

TEST_F(LimitsTest, FoldingConstantsTakesBoundedMemory) {
  std::string graph =
      Int64s("shape", {2'000'000}) + Int("one", 1) + TextNode("n0", "Fill", {"shape", "one"});
  for (int i = 0; i < 60; ++i)
    graph += TextNode(Text("n", i + 1), "AddV2", {Text("n", i), "one"});  // 8 MB each.
  EXPECT_TRUE(Gives(graph + Int("axis", 0) + TextNode("y", "Max", {"n60", "axis"}), "61"));
}

TEST_F(LimitsTest, CountAttributes) {
  const std::string x = Int("zero", 0) + Int64s("x", {});
  const auto split = [](const std::string& name, int64_t count) {
    return TextNode(name, "Split", {"zero", "x", Text("num_split=i: ", count)});
  };
  EXPECT_TRUE(Refuses(x + split("y", kTrillion),
                      {"num_split is 1000000000000; it must be from 0 to 1000000"}));
  EXPECT_TRUE(Refuses(x + split("y", -1), {"num_split is -1"}));
  EXPECT_TRUE(Refuses(x + TextNode("y", "AddN", {"x", "N=i: 2000000000"}), {"N is 2000000000"}));
  std::string many = x;
  std::string inputs;
  for (int i = 0; i < 1000; ++i) {
    many += split(Text("s", i), 1'000'000);
    inputs += Text(" input: 's", i, "'");
  }
  EXPECT_TRUE(Refuses(many + "node { name: 'y' op: 'AddN'" + inputs + " }",
                      {"more outputs than the limit of 10000000"}));
}

TEST_F(LimitsTest, DepthAndSizeOfPipelines) {
  const auto pipeline = [](int depth, const char* op, bool twice) {
    std::string graph = Int("one", 1, "DT_INT64") + TextNode("d0", "TensorDataset", {"one"});
    for (int i = 1; i < depth; ++i)
      graph += TextNode(Text("d", i), op, {Text("d", i - 1), twice ? Text("d", i - 1) : "one"});
    return graph + FirstOf(depth - 1);
  };
  EXPECT_TRUE(Gives(pipeline(500, "TakeDataset", false), "1"));
  EXPECT_TRUE(Refuses(pipeline(501, "TakeDataset", false), {"at most 500 transformations deep"}));
  EXPECT_TRUE(Refuses(pipeline(60, "ZipDataset", true), {"at most 100000 transformations"}));
}

TEST_F(LimitsTest, ComponentsOfAZippedElement) {
  std::string graph = Int("one", 1, "DT_INT64") + "node { name: 'd0' op: 'TensorDataset' ";
  for (int i = 0; i < 1000; ++i) graph += "input: 'one' ";
  graph += "}";
  for (int i = 0; i < 15; ++i)
    graph += TextNode(Text("d", i + 1), "ZipDataset", {Text("d", i), Text("d", i)});
  EXPECT_TRUE(Refuses(graph + FirstOf(15), {"at most 100000 components"}));
}

TEST_F(LimitsTest, ADatasetFunctionThatRecurses) {
  const std::string graph =
      Int("one", 1, "DT_INT64") + TextNode("t", "TensorDataset", {"one"}) +
      TextNode("d0", "FlatMapDataset", {"t", "f=func { name: 'f' }", kInts, kScalars}) + FirstOf(0);
  const std::string inner =
      TextNode("d", "FlatMapDataset", {"t:handle:0", "f=func { name: 'f' }", kInts, kScalars});
  const std::string library = R"(library { function { ret { key: 'y' value: 'd:handle:0' }
    signature { name: 'f' input_arg { name: 'x' type: DT_INT64 } output_arg { name: 'y' type: DT_VARIANT } }
    node_def { name: 't' op: 'TensorDataset' input: 'x' } node_def )" +
                              inner.substr(inner.find('{')) + "} }";
  EXPECT_TRUE(Refuses(graph + library, {"functions may nest 32 deep"}));
}

TEST_F(LimitsTest, PipelinesWithinPipelines) {
  std::string graph = Int("one", 1, "DT_INT64") + TextNode("d0", "TensorDataset", {"one"}) + R"(
    library { function { ret { key: 'y' value: 'x' } signature {
      name: 'same' input_arg { name: 'x' type: DT_VARIANT } output_arg { name: 'y' type: DT_VARIANT } } } })";
  for (int i = 0; i < 5000; ++i) {
    graph += TextNode(Text("t", i), "TensorDataset", {Text("d", i)}) +
             TextNode(Text("d", i + 1), "FlatMapDataset",
                      {Text("t", i), "f=func { name: 'same' }", kInts, kScalars});
  }
  EXPECT_TRUE(Gives(graph + FirstOf(50), "1"));
  EXPECT_TRUE(Refuses(graph + FirstOf(5000), {"at most 1000 transformations deep in all"}));
}

TEST_F(LimitsTest, ExpansionOfACheckpointsIndex) {
  const std::string block = "\xff\xff\xff\xff\x0f"s + "\1" + "sum.";  // 4 GiB, it says, by Snappy.
  std::string footer = "\0\5\0\5"s;  // Where the two index blocks are.
  footer.resize(40);
  const std::string index =
      folder_.Write("bomb.index", block + footer + "\x57\xfb\x80\x8b\x24\x75\x47\xdb");
  EXPECT_TRUE(Ended(Run(Int("y", 1), {"--restore", index}), 1,
                    {"DATA_LOSS", "limit of 256 times its size"}));
}

TEST_F(LimitsTest, Decompression) {
  const auto read = [&](const char* op, const char* compression, const std::string& file) {
    return TextConst("path", "DT_STRING", Text("string_val: '", folder_.Write("data", file), "'")) +
           TextConst("compression", "DT_STRING", Text("string_val: '", compression, "'")) +
           Int("buffer", 0, "DT_INT64") + TextNode("d0", op, {"path", "compression", "buffer"}) +
           FirstOf(0, "output_types=list { type: DT_STRING }");
  };
  const std::string terabyte_record =
      "\0\0\0\0\0\1\0\0\xaa\x3d\x6b\xe4"s;  // Its length and that checksum.
  EXPECT_TRUE(Refuses(read("TFRecordDataset", "", terabyte_record),
                      {"RESOURCE_EXHAUSTED", "limit of 2147483648 bytes"}));

  if (!kCapped) return;
  const std::string mebibyte(1 << 20, 'x');
  std::string packed(2000, '\0');
  uLongf size = packed.size();
  ASSERT_EQ(compress(reinterpret_cast<Bytef*>(packed.data()), &size,
                     reinterpret_cast<const Bytef*>(mebibyte.data()), mebibyte.size()),
            Z_OK);
  std::string endless_line;
  for (int i = 0; i < 4096; ++i) endless_line.append(packed, 0, size);
  EXPECT_TRUE(Refuses(read("TextLineDataset", "ZLIB", endless_line), {"RESOURCE_EXHAUSTED"}));
}

}  // namespace
}  // namespace millstream::testing
