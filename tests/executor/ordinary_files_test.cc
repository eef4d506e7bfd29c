// Files as people really save, download and name them, through the real program. Each gives what a
// clean one gives, or a message that names the cause. Every path here has a space in it.
#include <filesystem>

#include "millstream/core/formats/graph_def.h"
#include "millstream/core/formats/npy.h"
#include "millstream/tests/support/expect.h"
#include "millstream/tests/support/program.h"

namespace millstream::testing {
namespace {

using namespace std::string_literals;

constexpr const char* kLfsPointer =
    "version https://git-lfs.example/spec/v1\noid sha256:00\nsize 9\n";
constexpr const char* kWebPage = "\n\n<!DOCTYPE html>\n<html>Not found</html>";

// "y" is minus "x". "w" is a variable that "set" assigns and "restore" reads from a checkpoint.
std::string TextGraph() {
  const std::string one = "tensor_shape { dim { size: 1 } }";
  return TextNode("x", "Placeholder", {"dtype=type: DT_FLOAT"}) + TextNode("y", "Neg", {"x"}) +
         TextNode("n", "Placeholder", {"dtype=type: DT_INT32"}) +
         TextNode("s", "Placeholder", {"dtype=type: DT_STRING"}) +
         TextNode("größe/尺寸", "Neg", {"x"}) +
         TextNode("w", "VariableV2", {"dtype=type: DT_FLOAT", "shape=shape {}"}) +
         TextNode("set", "Assign", {"w", "x"}) +
         TextConst("names", "DT_STRING", one + "string_val: 'w'") +
         TextConst("slices", "DT_STRING", one) +
         TextNode("stored", "RestoreV2",
                  {"s", "names", "slices", "dtypes=list { type: DT_FLOAT }"}) +
         TextNode("restore", "Assign", {"w", "stored"});
}

std::string BinaryGraph() {
  return Unwrap(SerializeGraph(Unwrap(ParseGraph(TextGraph())), GraphFormat::kBinary));
}

std::string BinaryMetaGraph() {
  return Field(1, Field(4, "serve")) + Field(2, BinaryGraph()) +
         Field(3, Field(1, "s:0") + Field(3, "restore"));
}

std::string BinarySavedModel() { return Field(1, 1) + Field(2, BinaryMetaGraph()); }

std::string Replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != text.npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string Utf16(const std::string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u'\ufeff' + std::filesystem::path(text).u16string()) {
    bytes += {static_cast<char>(unit >> (big_endian ? 8 : 0)),
              static_cast<char>(unit >> (big_endian ? 0 : 8))};
  }
  return bytes;
}

class OrdinaryFilesTest : public ::testing::Test {
 protected:
  Finished Run(const std::string& model, Words options) const {
    options.insert(options.begin(), {PROGRAM, "run", model});
    return RunProgram(options, folder_);
  }

  Finished Negate(const std::string& model) const {
    return Run(model, {"--feed", "x=2", "--fetch", "y"});
  }
  ::testing::AssertionResult Works(std::string_view name, std::string_view bytes) const {
    return Ended(Negate(folder_.Write(name, bytes)), 0, {"y: float32[] = -2\n"});
  }
  ::testing::AssertionResult Says(std::string_view name, std::string_view bytes,
                                  const char* cause) const {
    return Ended(Negate(folder_.Write(name, bytes)), 1, {std::string(name), cause});
  }

  Finished Feed(const std::string& name, std::string_view file) const {
    return Run(graph_,
               {"--feed", Text(name, "=", folder_.Write("my data.npy", file)), "--fetch", name});
  }

  // Of w = 7.
  void SaveCheckpoint(std::string_view prefix) const {
    ASSERT_TRUE(Ended(
        Run(graph_, {"--feed", "x=7", "--target", "set", "--save", folder_.Path(prefix)}), 0, {}));
  }
  Finished ReadW(std::string_view model) const {
    return Run(folder_.Path(model), {"--fetch", "w"});
  }

  const ScratchFolder folder_;
  const std::string graph_ = folder_.Write("my graph.pbtxt", TextGraph());
};

TEST_F(OrdinaryFilesTest, TextGraphsAsEditorsAndShellsSaveThem) {
  const std::string commented = "# Größe, in UTF-8\n" + TextGraph() + "# No line end follows.";
  const std::string windows = Replaced(commented, "\n", "\r\n");
  EXPECT_TRUE(Works("comments.pbtxt", commented));
  EXPECT_TRUE(Works("latin1.pbtxt", "# Gr\xf6\xdf\n" + TextGraph()));
  EXPECT_TRUE(Works("crlf.pbtxt", windows));
  EXPECT_TRUE(Works("cr.pbtxt", Replaced(commented, "\n", "\r")));
  EXPECT_TRUE(Works("tabs.pbtxt", Replaced(commented, " ", "\t")));
  EXPECT_TRUE(Works("notepad.pbtxt", "\xef\xbb\xbf" + windows));
  EXPECT_TRUE(Works("powershell.pbtxt", Utf16(windows, /*big_endian=*/false)));
  EXPECT_TRUE(Works("big endian.pbtxt", Utf16(windows, /*big_endian=*/true)));
  EXPECT_TRUE(Says("typo.pbtxt", Replaced(windows, "op: 'Neg'", "po: 'Neg'"), "line 3"));
  EXPECT_TRUE(Says("pasted.pbtxt", Replaced(TextGraph(), "'Neg'", "“Neg”"), "non ascii"));
}

TEST_F(OrdinaryFilesTest, NamesMayBeInAnyLanguageAndWithOrWithoutTheirOutput) {
  for (const std::string& model : {graph_, folder_.Write("utf16.pbtxt", Utf16(TextGraph(), false)),
                                   folder_.Write("g.pb", BinaryGraph())}) {
    EXPECT_EQ(
        Run(model, {"--feed", "x:0=2", "--fetch", "größe/尺寸", "--fetch", "größe/尺寸:0"}).out,
        "größe/尺寸: float32[] = -2\ngröße/尺寸:0: float32[] = -2\n");
  }
  EXPECT_TRUE(Ended(Run(graph_, {"--fetch", "grüße"}), 1, {"no node named \"grüße\""}));
  EXPECT_TRUE(Ended(Run(graph_, {"--feed", "x=2", "--fetch", "y:1"}), 1, {"no output 1"}));
  EXPECT_TRUE(Ended(Run(graph_, {"--feed", "x=2", "--target", "set:0"}), 0, {}));
}

TEST_F(OrdinaryFilesTest, TheContentDecidesAndNotTheName) {
  const std::string text_meta_graph = "graph_def { " + TextGraph() + " }";
  EXPECT_TRUE(Works("text.pb", TextGraph()));
  EXPECT_TRUE(Works("binary.pbtxt", BinaryGraph()));
  EXPECT_TRUE(Works("no extension", BinaryGraph()));
  EXPECT_TRUE(Works("graph.meta", BinaryGraph()));
  EXPECT_TRUE(Works("frozen/saved_model.pb", BinaryGraph()));
  EXPECT_TRUE(Works("renamed.pb", BinarySavedModel()));
  EXPECT_TRUE(Works("renamed.txt", "meta_graphs { " + text_meta_graph + " }"));
  EXPECT_TRUE(Works("meta graph.pb", BinaryMetaGraph()));
  EXPECT_TRUE(Works("meta graph.pbtxt", text_meta_graph));
}

TEST_F(OrdinaryFilesTest, AGraphMayComeThroughAPipe) {
  EXPECT_TRUE(
      Ended(RunProgram({"/bin/sh", "-c", R"(cat "$1" | "$0" run /dev/stdin --feed x=2 --fetch y)",
                        PROGRAM, graph_},
                       folder_),
            0, {"= -2\n"}));
}

TEST_F(OrdinaryFilesTest, ABadDownloadIsNamed) {
  EXPECT_TRUE(Says("empty.pb", "", "is empty"));
  EXPECT_TRUE(Says("pointer.pb", kLfsPointer, "git lfs pull"));
  EXPECT_TRUE(Says("pointer/saved_model.pb", kLfsPointer, "git lfs pull"));
  EXPECT_TRUE(Says("page.pb", kWebPage, "a web page"));
  EXPECT_TRUE(Says("model.pb.gz", "\x1f\x8b\x08\0"s, "Unpack it first"));
  EXPECT_TRUE(Says("model.tar", std::string(257, '\0') + "ustar", "a tar archive"));
  EXPECT_TRUE(Says("cut.pb", BinaryGraph().substr(0, 100), "truncated"));
  EXPECT_TRUE(Says("cut.pbtxt", TextGraph().substr(0, 150), "truncated"));
  EXPECT_TRUE(Says("cut/saved_model.pb", BinarySavedModel().substr(0, 100), "truncated"));
  EXPECT_TRUE(Says("autocrlf.pb", Replaced(BinaryGraph(), "\n", "\r\n"), "copied as text"));
  EXPECT_TRUE(Says("redirected.pb", Utf16("\r\n\x05\x12", false), "PowerShell"));
}

TEST_F(OrdinaryFilesTest, AModelOfAnotherKindSaysWhatToGiveInstead) {
  EXPECT_TRUE(Says("model.h5", "\x89HDF\r\n\x1a\n", "model.export"));
  EXPECT_TRUE(Says("model.keras", "PK\3\4\x14\0"s, "model.export"));
  EXPECT_TRUE(Says("model.tflite", "\x1c\0\0\0TFL3"s, "TensorFlow Lite"));
  EXPECT_TRUE(Says("model.onnx", Field(1, 8) + Field(2, "pytorch"), "ONNX"));
  EXPECT_TRUE(Says("model.json", R"({"format": "graph-model"})", "TensorFlow.js"));
  EXPECT_TRUE(Says("x.npy", Npy("'|i1'", "()", "\1"), "a NumPy array"));
}

TEST_F(OrdinaryFilesTest, ASavedModelLoadsByItsFolderOrItsFile) {
  SaveCheckpoint("my model/1/variables/variables");
  folder_.Write("my model/1/saved_model.pb", BinarySavedModel());
  std::filesystem::create_directory_symlink("my model/1", folder_.Path("latest"));
  for (const char* path : {"my model/1", "my model/1/", "my model//1//", "my model/1/.", "latest",
                           "my model/1/saved_model.pb"}) {
    EXPECT_TRUE(Ended(ReadW(path), 0, {"w: float32[] = 7\n"})) << path;
  }
  EXPECT_TRUE(Ended(RunProgram({"/bin/sh", "-c", R"(cd "$1" && "$0" run saved_model.pb --fetch w)",
                                PROGRAM, folder_.Path("latest")},
                               folder_),
                    0, {"= 7\n"}));

  folder_.Write("my model/1/fingerprint.pb", Field(1, 12345));
  EXPECT_TRUE(Ended(ReadW("my model"), 1, {"my model/1 has; give that folder"}));
  EXPECT_TRUE(Ended(ReadW("my model/1/fingerprint.pb"), 1, {"the SavedModel beside it"}));
  EXPECT_TRUE(Ended(ReadW("my model/1/variables/"), 1, {"the SavedModel beside it"}));
  EXPECT_TRUE(Ended(ReadW("my model/2"), 1, {"my model/2", "No such file"}));
}

TEST_F(OrdinaryFilesTest, ASavedModelWhoseVariablesDidNotArriveSaysSo) {
  SaveCheckpoint("model/variables/variables");
  folder_.Write("model/saved_model.pb", BinarySavedModel());
  const char* shard = "model/variables/variables.data-00000-of-00001";
  folder_.Write(shard, kLfsPointer);
  EXPECT_TRUE(Ended(ReadW("model"), 1, {shard, "git lfs pull"}));
  folder_.Write(shard, "ab");
  EXPECT_TRUE(Ended(ReadW("model"), 1, {shard, "truncated"}));
  folder_.Write("model/variables/variables.index", kLfsPointer);
  EXPECT_TRUE(Ended(ReadW("model"), 1, {"variables.index", "git lfs pull"}));
  std::filesystem::remove_all(folder_.Path("model/variables"));
  EXPECT_TRUE(Ended(ReadW("model"), 1, {"variables.index is missing"}));
}

TEST_F(OrdinaryFilesTest, ACheckpointIsFoundByAnyOfItsFiles) {
  SaveCheckpoint("run/model.ckpt-9");
  folder_.Write("run/checkpoint", "model_checkpoint_path: \"model.ckpt-9\"\n");
  const Words paths = {"run/model.ckpt-9",
                       "run/model.ckpt-9.index",
                       "run/model.ckpt-9.data-00000-of-00001",
                       "run/checkpoint",
                       "run",
                       "run/"};
  const auto restore = [&](const std::string& path) {
    return Run(graph_, {"--restore", folder_.Path(path), "--fetch", "w"});
  };
  for (const std::string& path : paths) {
    EXPECT_TRUE(Ended(restore(path), 0, {"= 7\n"})) << path;
    EXPECT_TRUE(Ended(ReadW(path), 1, {"not a model but a checkpoint"})) << path;
  }

  folder_.Write("run/model.ckpt-9.meta", BinaryMetaGraph());  // Now it is a whole model.
  EXPECT_TRUE(Ended(ReadW("run/model.ckpt-9.meta"), 0, {"= 7\n"}));
  for (const std::string& path : paths) EXPECT_TRUE(Ended(ReadW(path), 0, {"= 7\n"})) << path;

  SaveCheckpoint("run/model.ckpt-10");
  EXPECT_TRUE(Ended(restore("run"), 1, {"has 2 checkpoints; give one"}));
}

TEST_F(OrdinaryFilesTest, ArraysInAnyLayout) {
  const std::string matrix = "n: int32[2,3] = [[1, 2, 3], [4, 5, 6]]\n";
  for (const int format : {1, 2, 3}) {
    EXPECT_EQ(Feed("n", Npy("'|i1'", "(2, 3)", "\1\2\3\4\5\6", false, format)).out, matrix);
  }
  EXPECT_EQ(Feed("n", Npy("'|i1'", "(2, 3)", "\1\4\2\5\3\6", /*fortran=*/true)).out, matrix);
  EXPECT_EQ(Feed("n", Npy("'>i4'", "(2,)", "\0\0\0\1\0\0\1\0"s)).out, "n: int32[2] = [1, 256]\n");
  EXPECT_EQ(Feed("x", Npy("'>f4'", "()", "\x3f\xc0\0\0"s)).out, "x: float32[] = 1.5\n");
  EXPECT_EQ(Feed("x", Npy("'<f4'", "(0, 3)", "")).out, "x: float32[0,3] = []\n");
  EXPECT_EQ(Feed("s", Npy("'|S2'", "(2,)", "a\0bc"s)).out, "s: string[2] = [\"a\", \"bc\"]\n");
  EXPECT_EQ(Feed("s", Npy("'<U2'", "()", "\xe9\0\0\0\0\0\0\0"s)).out, "s: string[] = \"é\"\n");
}

TEST_F(OrdinaryFilesTest, WideNumbersAreConvertedIfTheyFit) {
  const auto feed = [&](const char* name, const Tensor& tensor) {
    EXPECT_OK(SaveNpy(folder_.Path("wide.npy"), tensor));
    return Feed(name, folder_.Read("wide.npy"));
  };
  EXPECT_EQ(feed("x", Tensor::Vector({0.1, -2.0})).out, "x: float32[2] = [0.1, -2]\n");
  EXPECT_EQ(feed("x", Tensor::Vector<int64_t>({3})).out, "x: float32[1] = [3]\n");
  EXPECT_EQ(feed("n", Tensor::Vector<int64_t>({INT32_MIN})).out, "n: int32[1] = [-2147483648]\n");
  EXPECT_EQ(feed("n", Tensor::Vector({3.0})).out, "n: int32[1] = [3]\n");
  EXPECT_TRUE(
      Ended(feed("x", Tensor::Vector({0.0, 1e300})), 1, {"element 1 is 1e+300", "float32"}));
  EXPECT_TRUE(Ended(feed("n", Tensor::Vector({int64_t{1} << 31})), 1,
                    {"2147483648, which does not fit in int32"}));
  EXPECT_TRUE(Ended(feed("n", Tensor::Vector({0.5})), 1, {"0.5, which does not fit in int32"}));
  EXPECT_TRUE(Ended(feed("x", Tensor::Vector({"1"s})), 1, {"cannot convert string to float32"}));
}

TEST_F(OrdinaryFilesTest, WhatIsNotOneArrayIsNamed) {
  const auto says = [&](const std::string& file, const char* cause) {
    return Ended(Feed("x", file), 1, {"--feed x", "my data.npy", cause});
  };
  EXPECT_TRUE(says("", "is empty"));
  EXPECT_TRUE(says("1,2\n3,4\n", "numpy.save()"));
  EXPECT_TRUE(says(kLfsPointer, "git lfs pull"));
  EXPECT_TRUE(says(kWebPage, "a web page"));
  EXPECT_TRUE(says(Npy("'<f4'", "(2,)", "abcd"), "truncated"));
  EXPECT_TRUE(says(Npy("'|O'", "(2,)", "\x80\x04"), "astype(str)"));
  EXPECT_TRUE(says(Npy("'<f16'", "()", ""), "astype()"));
  EXPECT_TRUE(
      Ended(Run(graph_, {"--feed", "x=" + folder_.Write("x.npz", "PK\3\4"), "--fetch", "y"}), 1,
            {"an .npz archive"}));
  EXPECT_TRUE(Ended(Run(graph_, {"--feed", "x=absent.npy", "--fetch", "y"}), 1,
                    {"absent.npy", "No such file"}));
}

}  // namespace
}  // namespace millstream::testing
