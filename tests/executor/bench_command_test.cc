// `millstream bench`. Millstream's own C library stands in for the peer.
#include "millstream/executor/builder/builder.h"
#include "millstream/tests/support/expect.h"
#include "millstream/tests/support/program.h"

namespace millstream::testing {
namespace {

class BenchCommandTest : public ::testing::Test {
 protected:
  Finished Bench(const Words& options, const std::string& file = "a model.pb") {
    EXPECT_OK(g.Save(folder.Path(file)));
    Words words = {PROGRAM, "bench", folder.Path(file), "--time", "2ms"};
    words.insert(words.end(), options.begin(), options.end());
    return RunProgram(words, folder);
  }

  ScratchFolder folder;
  GraphBuilder g;
  const Value x = g.Placeholder("x", {DType::kFloat, {-1, 4}});
};

TEST_F(BenchCommandTest, FindsTheOutputAndGeneratesTheInput) {
  Sum(MatMul(x, g.Constant(Tensor::Zeros(DType::kFloat, {4, 8})))).Named("y");
  EXPECT_TRUE(Ended(Bench({"--batch", "3", "--clients", "2"}), 0,
                    {"input  x: float32[3,4], generated", "output y: float32[]", "Median latency",
                     "99th percentile", "2 clients", "Load time", "Peak memory", "MatMul"}));
  EXPECT_TRUE(Ended(Bench({"--shape", "x=5,4", "--threads", "0"}), 0, {"x: float32[5,4], gen"}));
  EXPECT_TRUE(Ended(Bench({"--feed", "x=[[1,2,3,4]]"}, "text.pbtxt"), 0, {"x: float32[1,4]\n"}));
}

TEST_F(BenchCommandTest, ComparesEachKindOfOutputWithThePeers) {
  const VariableRef scale(g, "scale", 2.0);
  (x * scale).Named("floats");
  g.Placeholder("words", {DType::kString, {2}}).Named("strings");
  (g.Placeholder("n", {DType::kInt64, {3}}) + 1).Named("integers");
  EXPECT_TRUE(Ended(Bench({"--init", "init", "--fetch", "floats", "--fetch", "strings", "--fetch",
                           "integers", "--feed", R"(words=["a", "bc"])", "--against", C_LIBRARY}),
                    0, {"ratio", "output strings: string[2]", "The outputs are equal"}));
}

TEST_F(BenchCommandTest, FailsIfTheOutputsDiffer) {
  g.Op("RandomUniform", {Operand{8}}, {{"dtype", DType::kFloat}}, "noise");
  EXPECT_TRUE(
      Ended(Bench({"--fetch", "noise", "--against", C_LIBRARY}), 1, {"differ", "noise is"}));
}

TEST_F(BenchCommandTest, NamesTheCauseOfAFailure) {
  EXPECT_TRUE(Ended(Bench({}), 1, {"nothing to time"}));
  Reshape(x, {3}).Named("y");
  StagingAreaRef(g, "empty", {DType::kFloat}).Get()[0].Named("never");
  EXPECT_TRUE(Ended(Bench({"--fetch", "y"}), 1, {"Reshape", "--shape"}));
  EXPECT_TRUE(Ended(Bench({"--fetch", "never"}), 1, {"nothing can wake", "\"empty\""}));
  EXPECT_TRUE(Ended(Bench({"--fetch", "x", "--shape", "z=1"}), 1, {"names no generated input"}));
  EXPECT_TRUE(Ended(Bench({"--fetch", "x", "--against", folder.Path("a model.pb")}), 1,
                    {"a model.pb", "ELF"}));
  EXPECT_EQ(Bench({"--against", "absent.so"}).exit_code, 2);
}

}  // namespace
}  // namespace millstream::testing
