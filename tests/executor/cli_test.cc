// Runs the real program.
#include <csignal>

#include <fcntl.h>
#include <unistd.h>

#include "millstream/core/formats/npy.h"
#include "millstream/tests/support/expect.h"
#include "millstream/tests/support/program.h"

namespace millstream::testing {
namespace {

constexpr const char* kInts = "dtypes=list { type: DT_INT32 }";
constexpr const char* kString = "dtype=type: DT_STRING";

std::string Area(const char* name, const char* op, const char* area) {
  const std::string shared_name = Text("shared_name=s: '", area, "'");
  return op == std::string("Stage")
             ? TextNode(name, op, {"seven", kInts, shared_name, "capacity=i: 1"})
             : TextNode(name, op, {kInts, shared_name, "capacity=i: 1"});
}

std::string SampleGraph() {
  return TextNode("x", "Placeholder",
                  {"dtype=type: DT_FLOAT", "shape=shape { dim { size: -1 } }"}) +
         TextNode("y", "Neg", {"x"}) + TextNode("n", "Placeholder", {"dtype=type: DT_INT32"}) +
         TextNode("odd", "NotAnOp", {"x"}) + TextConst("seven", "DT_INT32", "int_val: 7") +
         TextNode("v", "VarHandleOp", {"dtype=type: DT_INT32", "shape=shape {}"}) +
         TextNode("set", "AssignVariableOp", {"v", "n"}) +
         TextNode("add", "AssignAddVariableOp", {"v", "seven"}) +
         TextNode("read", "ReadVariableOp", {"v", "^add", "dtype=type: DT_INT32"}) +
         Area("put_a", "Stage", "a") + Area("get_a", "Unstage", "a") + Area("put_b", "Stage", "b") +
         TextNode("request", "Placeholder", {kString}) +
         TextNode("beat", "WorkerHeartbeat", {"request"});
}

class CliTest : public ::testing::Test {
 protected:
  pid_t Start(Words words, const std::string& errors_path = "") {
    words.insert(words.begin(), PROGRAM);
    return StartProgram(words, folder_, errors_path);
  }

  Finished Await(pid_t child) { return AwaitProgram(child, folder_); }

  Finished Call(const Words& words) { return Await(Start(words)); }

  Finished Run(Words options) {
    options.insert(options.begin(), {"run", model_});
    return Call(options);
  }

  // Starts a long run on a terminal, and signals it once its progress line shows.
  Finished Signal(int signal, Words options) {
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    unlockpt(terminal);
    options.insert(options.begin(), {"run", model_});
    const pid_t child = Start(options, ptsname(terminal));
    std::string shown;
    std::array<char, 256> chunk{};
    for (ssize_t count = 0; (count = read(terminal, chunk.data(), chunk.size())) > 0;) {
      if (shown.empty()) kill(child, signal);
      shown.append(chunk.data(), count);
    }
    close(terminal);
    Finished outcome = Await(child);
    outcome.errors = shown;
    return outcome;
  }

  const ScratchFolder folder_;
  const std::string model_ = folder_.Write("model.pbtxt", SampleGraph());
};

TEST_F(CliTest, TheDemoGivesItsSum) {
  Words words = {"run",
                 Text(EXAMPLES, "/five_families.pbtxt"),
                 "--init=start",
                 "--steps=50",
                 "--target=heartbeat",
                 "--fetch=total"};
  for (const char* client : {"odd/stage", "odd/insert", "even/stage", "even/insert"}) {
    words.push_back(Text("--background=", client));
  }
  EXPECT_TRUE(Ended(Call(words), 0, {"total: int64[] = 169150\n"}));
}

TEST_F(CliTest, PrintsResultsInFetchOrder) {
  EXPECT_EQ(Run({"--feed", "x=[1, 2.5]", "--fetch", "y:0", "--fetch=seven"}).out,
            "y:0: float32[2] = [-1, -2.5]\nseven: int32[] = 7\n");
}

TEST_F(CliTest, ConvertsNpyFeedsAndWritesNpyResults) {
  const std::string input = folder_.Path("in.npy");
  ASSERT_OK(SaveNpy(input, Tensor::Vector({0.5, 1e10})));
  EXPECT_TRUE(Ended(Run({"--feed", "x:0=" + input, "--fetch", "seven", "--fetch", "y", "--out",
                         folder_.Path("new/folder")}),
                    0, {"1.npy"}));
  EXPECT_TENSOR(LoadNpy(folder_.Path("new/folder/1.npy")), Tensor::Vector({-0.5F, -1e10F}));
  EXPECT_TRUE(Ended(Run({"--feed", "n=" + input, "--fetch", "n"}), 1,
                    {"--feed n", "0.5, which does not fit in int32"}));
}

TEST_F(CliTest, InitRunsOnceWithThePlaceholdersFed) {
  EXPECT_TRUE(Ended(Run({"--feed", "n=100", "--init", "set", "--steps", "3", "--fetch", "read"}), 0,
                    {"= 121\n"}));
}

TEST_F(CliTest, ARunResumesFromTheCheckpointOfAnother) {
  const std::string prefix = folder_.Path("runs/last");
  EXPECT_EQ(
      Run({"--feed", "n=100", "--init", "set", "--target", "add", "--save", prefix}).exit_code, 0);
  EXPECT_TRUE(Ended(Run({"--restore", prefix, "--fetch", "read"}), 0, {"= 114\n"}));
}

TEST_F(CliTest, AWrongCallExitsWithTwo) {
  EXPECT_TRUE(Ended(Call({}), 2, {"[OPTIONS]", "inspect"}));
  EXPECT_TRUE(Ended(Call({"run"}), 2, {"MODEL"}));
  EXPECT_TRUE(Ended(Run({}), 2, {"nothing to run"}));
  EXPECT_TRUE(Ended(Run({"--fetch", "y", "--feed", "x"}), 2, {"NAME=VALUE"}));
  EXPECT_TRUE(Ended(Run({"--fetch", "y", "--timeout", "soon"}), 2, {"500ms"}));
  EXPECT_TRUE(Ended(Run({"--fetch", "y", "--steps", "0"}), 2, {"--steps"}));
  EXPECT_TRUE(Ended(Run({"--fetch", "y", "--fecth", "y"}), 2, {"--fecth"}));
  EXPECT_TRUE(Ended(Call({"run", "--help"}), 0, {"--background", "Examples"}));
}

TEST_F(CliTest, AFailedRunExitsWithOneAndNamesTheCause) {
  EXPECT_TRUE(Ended(Call({"run", "absent.pb", "--fetch", "y"}), 1, {"absent.pb"}));
  EXPECT_TRUE(Ended(Run({"--fetch", "y"}), 1, {"\"x\""}));
  EXPECT_TRUE(Ended(Run({"--fetch", "z"}), 1, {"\"z\""}));
  EXPECT_TRUE(Ended(Run({"--fetch", "odd", "--feed", "x=[1]"}), 1, {"NotAnOp"}));
  EXPECT_TRUE(
      Ended(Run({"--fetch", "y", "--feed", "x=[1]", "--feed", "x:0=[2]"}), 1, {"another value"}));
  EXPECT_TRUE(Ended(Run({"--fetch", "y", "--feed", "x=" + model_}), 1, {"not a .npy file"}));
}

TEST_F(CliTest, BackgroundClientsFeedTheStepsAndEndWithThem) {
  EXPECT_TRUE(
      Ended(Run({"--background", "put_a", "--steps", "1000", "--fetch", "get_a"}), 0, {"= 7"}));
  EXPECT_TRUE(Ended(Run({"--background", "add", "--fetch", "get_a"}), 1,
                    {"FAILED_PRECONDITION: --background add"}));
}

TEST_F(CliTest, AScheduleSeedMakesARaceRepeat) {
  const auto total = [&](const std::string& seed) {
    const Finished outcome = Run({"--feed", "n=0", "--init", "set", "--background", "add",
                                  "--steps", "200", "--fetch", "read", "--schedule-seed", seed});
    EXPECT_TRUE(Ended(outcome, 0, {"read: int32"}));
    return outcome.out;
  };
  EXPECT_EQ(total("1"), total("1"));
  EXPECT_NE(total("1"), total("2"));
  EXPECT_EQ(Run({"--fetch", "seven", "--schedule-seed", "-1"}).exit_code, 2);
}

TEST_F(CliTest, ReportsWhoWaitsForWhatWhenAllAreStuck) {
  for (const char* option : {"--threads=0", "--threads=1", "--schedule-seed=1"}) {
    EXPECT_TRUE(Ended(Run({"--background", "put_b", "--fetch", "get_a", option}), 1,
                      {"every client is waiting", "\"get_a\"", "\"a\"", "\"put_b\"", "\"b\""}));
  }
  EXPECT_TRUE(
      Ended(Run({"--fetch", "get_a", "--timeout", "1ms"}), 1, {"DEADLINE_EXCEEDED", "get_a"}));
}

TEST_F(CliTest, ExitsWithTheCodeThatAHeartbeatRequests) {
  const std::string shut_down = R"(request='\x08\x03\x12\x02\x08\x14\x1a\x02\x08\x2a')";
  EXPECT_EQ(Run({"--feed", shut_down, "--target", "beat"}).exit_code, 42);
  EXPECT_EQ(Run({"--feed", shut_down, "--init", "beat", "--fetch", "get_a"}).exit_code, 42);
  EXPECT_EQ(
      Run({"--feed", shut_down, "--init", "beat", "--fetch", "seven", "--steps", "9000000000000"})
          .exit_code,
      42);
}

TEST_F(CliTest, ShowsProgressAndStopsOnCtrlC) {
  EXPECT_TRUE(Ended(Signal(SIGINT, {"--fetch", "seven", "--steps", "9000000000000"}), -SIGINT,
                    {" of 9000000000000, ", "interrupted"}));
}

TEST_F(CliTest, SigtermEndsTheRunUnlessACoordinatorIsInCharge) {
  const Words wait = {"--init", "beat", "--fetch", "get_a", "--feed"};
  const auto with_request = [&](const char* request) {
    Words words = wait;
    words.push_back(Text("request='", request, "'"));
    return Signal(SIGTERM, words);
  };
  // A watchdog of 60 s; then WAIT_FOR_COORDINATOR with one of 2 s and exit code 42.
  EXPECT_TRUE(
      Ended(with_request(R"(\x12\x04\x08\xe0\xd4\x03)"), -SIGTERM, {"terminated", "get_a"}));
  EXPECT_TRUE(
      Ended(with_request(R"(\x08\x02\x12\x03\x08\xd0\x0f\x1a\x02\x08\x2a)"), 42, {"get_a"}));
}

TEST_F(CliTest, InspectSaysWhatCanRun) {
  EXPECT_TRUE(Ended(Call({"inspect", model_}), 0,
                    {"float32[?]", "from Neg, can run", "from NotAnOp, cannot run", "put_a",
                     "VarHandleOp, int32[]", "Unsupported ops"}));
  EXPECT_TRUE(Ended(Call({"ops"}), 0, {"\nMutexLock(mutex: resource) -> mutex_lock: variant\n"}));
}

TEST_F(CliTest, ASignatureGivesTheNames) {
  folder_.Write(
      "saved/saved_model.pbtxt",
      "meta_graphs { meta_info_def { tags: ['serve', 'gpu'] } graph_def { " + SampleGraph() + R"(}
    signature_def { key: 'serving_default' value {
      inputs { key: 'in' value { name: 'x:0' dtype: DT_FLOAT } }
      inputs { key: 'alias' value { name: 'x:0' dtype: DT_FLOAT } }
      outputs { key: 'out' value { name: 'y:0' dtype: DT_FLOAT } } } }
    signature_def { key: 'other' value { outputs { key: 'out' value { name: 'seven:0' } } } } })");
  const auto run = [&](Words words) {
    words.insert(words.begin(), {"run", folder_.Path("saved")});
    return Call(words);
  };
  EXPECT_TRUE(
      Ended(run({"--feed", "in=[1]", "--feed", "alias=[1]"}), 0, {"out: float32[1] = [-1]"}));
  EXPECT_TRUE(Ended(run({"--signature", "other", "--tags", "gpu,serve"}), 0, {"out: int32[] = 7"}));
  EXPECT_TRUE(Ended(run({}), 1, {"no --feed: alias, in"}));
  EXPECT_TRUE(Ended(run({"--signature", "predict"}), 1, {"other, serving_default"}));
  EXPECT_TRUE(Ended(run({"--fetch", "result"}), 1, {"no output \"result\"; it has: out"}));
  EXPECT_TRUE(Ended(Call({"inspect", folder_.Path("saved")}), 0,
                    {"Tags [gpu, serve]", "Signature serving_default can run", "output out"}));
}

TEST_F(CliTest, ExplainsAndDrawsWithNoValues) {
  EXPECT_TRUE(Ended(Call({"explain", model_, "--fetch", "y"}), 0,
                    {"1 fed:\n    x (_Feed)", "run 1:\n    y (Neg) on CPU:0", "cut short"}));
  EXPECT_TRUE(Ended(Call({"explain", model_, "--feed", "seven", "--target", "put_a", "--all"}), 0,
                    {"seven:0 (_Feed)", "beat (WorkerHeartbeat)"}));
  EXPECT_TRUE(Ended(Call({"explain", model_}), 2, {"Give --fetch"}));
  EXPECT_TRUE(Ended(Call({"draw", model_}), 0, {"digraph", "NotAnOp"}));
  EXPECT_TRUE(Ended(
      Call({"draw", model_, "--plan", "--fetch", "get_a", "--out", folder_.Path("p.dot")}), 0, {}));
  EXPECT_NE(folder_.Read("p.dot").find("run 1, may park"), std::string::npos);
}

TEST_F(CliTest, TracesARunAlsoIfItIsStuck) {
  const std::string page = folder_.Path("t.html");
  EXPECT_TRUE(Ended(Run({"--background", "put_b", "--fetch", "get_a", "--trace", page}), 1,
                    {"ABORTED", "Never woken:", "get_a (Unstage) on staging area \"a\", for"}));
  EXPECT_NE(folder_.Read("t.html").find(R"("name":"get_a")"), std::string::npos);
  EXPECT_TRUE(Ended(Run({"--feed", "x=[1]", "--fetch", "y", "--trace", folder_.Path("t.json")}), 0,
                    {"[-1]"}));
  EXPECT_NE(folder_.Read("t.json").find(R"("name":"y")"), std::string::npos);
  // This step would be stuck, so the path is checked first.
  EXPECT_TRUE(Ended(Run({"--fetch", "get_a", "--trace", "t.txt"}), 1, {"must end in .html"}));
}

}  // namespace
}  // namespace millstream::testing
