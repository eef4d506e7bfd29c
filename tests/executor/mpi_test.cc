// Real ranks under Open MPI's mpirun, over shared memory and over loopback TCP.
#include <csignal>
#include <filesystem>
#include <regex>

#include "millstream/tests/support/program.h"
#include "millstream/tests/support/test_cluster.h"

namespace millstream::testing {
namespace {

class MpiTest : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (std::string_view(MPIRUN).empty()) GTEST_SKIP() << "this build has no Open MPI";
    GraphBuilder graph;
    const Value x = graph.Placeholder("x", {DType::kFloat, {-1}});
    Values updates;
    Values counts;
    Value z = x;
    for (int rank = 0; rank < 3; ++rank) {
      const Scope scope = graph.OnDevice(TaskName(rank));
      z = z * 2;
      const VariableRef count(graph, Text("count", rank), 0);
      updates.push_back(count.AssignAdd(1));
      const Scope after = graph.After({updates.back()});
      counts.push_back(count.Read());
      QueueRef(graph, Text("queue", rank), {{DType::kFloat, {}}})
          .Dequeue()[0]
          .Named(Text("take", rank));
    }
    z.Named("z");
    Stack(counts).Named("counts");
    ASSERT_OK(graph.Save(folder.Path("graph.pbtxt")));
  }

  // Each rank first writes its process id to a file.
  pid_t Start(const Words& program, const Words& mpi_options = {}) {
    Words words = {MPIRUN, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n",
                   "3"};
    for (const auto& [name, value] : std::initializer_list<std::pair<const char*, std::string>>{
             {"pml", "ob1"},
             {"btl", Text("self,", GetParam())},
             {"btl_tcp_if_include", "lo"},
             {"oob_tcp_if_include", "lo"},
             {"odls_base_sigkill_timeout", "0"}}) {
      words.insert(words.end(), {"--mca", name, value});
    }
    words.insert(words.end(), mpi_options.begin(), mpi_options.end());
    words.insert(words.end(),
                 {"/bin/sh", "-c", R"(echo $$ > "$0$OMPI_COMM_WORLD_RANK" && exec "$@")",
                  folder.Path("pid")});
    words.insert(words.end(), program.begin(), program.end());
    return StartProgram(words, folder);
  }

  Words Command(const Words& options) const {
    Words words = {PROGRAM, "run", folder.Path("graph.pbtxt"), "--init", "init"};
    words.insert(words.end(), options.begin(), options.end());
    return words;
  }

  Finished Run(const Words& options) { return AwaitProgram(Start(Command(options)), folder); }

  // Runs steps until `signal` to that rank ends them. The trace file appears once all have planned.
  Finished Interrupt(int rank, int signal, Words options, const Words& mpi_options = {}) {
    options.insert(options.end(), {"--fetch", "counts", "--steps", "1000000000", "--trace",
                                   folder.Path("trace.json")});
    const pid_t job = Start(Command(options), mpi_options);
    AwaitThat([this] { return std::filesystem::exists(folder.Path("trace.json")); });
    Signal(rank, signal);
    return AwaitProgram(job, folder);
  }

  void Signal(int rank, int signal) const {
    kill(std::stoi(folder.Read(Text("pid", rank))), signal);
  }

  static int64_t NumberAfter(const std::string& words, const std::string& text) {
    std::smatch match;
    if (std::regex_search(text, match, std::regex(words + " (\\d+)"))) return std::stoll(match[1]);
    ThrowUnexpected(NotFound(words, " in ", text));
  }

  ScratchFolder folder;
};

TEST_P(MpiTest, TheCommandLineRunsAGraphOnThreeRanks) {
  const Finished run = Run({"--feed", "x=[1,2]", "--fetch", "z"});
  EXPECT_TRUE(Ended(run, 0, {}));
  EXPECT_EQ(run.out, "z: float32[2] = [8, 16]\n");
}

TEST_P(MpiTest, AStuckJobSaysWhoWaitsOnWhichRank) {
  EXPECT_TRUE(Ended(Run({"--fetch", "take1", "--background", "take2"}), 1,
                    {"nothing can wake one", "rank 1 CPU:0", "\"queue1\"", "rank 2 CPU:0"}));
}

TEST_P(MpiTest, AFrozenWorkerIsNamed) {
  EXPECT_TRUE(Ended(Interrupt(2, SIGSTOP, {"--heartbeat-timeout", "2s"}), 1,
                    {"UNAVAILABLE", "rank 2 on host", "is lame"}));
}

TEST_P(MpiTest, AKilledWorkerEndsTheJob) {
  EXPECT_TRUE(Ended(Interrupt(1, SIGKILL, {}), 128 + SIGKILL, {"rank 1 with PID"}));
}

TEST_P(MpiTest, WorkersExitWhenTheCoordinatorIsSilent) {
  EXPECT_TRUE(Ended(Interrupt(0, SIGSTOP, {"--watchdog", "2s"}), 1,
                    {"the watchdog expired", "stops serving", "the coordinator, rank 0"}));
}

TEST_P(MpiTest, ATerminatedWorkerStopsTheJobWithACheckpointFromWhichItResumes) {
  const std::string checkpoint = folder.Path("progress");
  const Finished stopped = Interrupt(1, SIGTERM, {"--checkpoint", checkpoint, "--stop-code", "42"});
  ASSERT_TRUE(Ended(stopped, 42, {"rank 1 on host", "termination signal"}));
  const int64_t total = NumberAfter("stopped after step", stopped.errors) + 3;
  EXPECT_TRUE(Ended(Run({"--fetch", "counts", "--checkpoint", checkpoint, "--steps", Text(total)}),
                    0, {Text("= [", total, ", ", total, ", ", total, "]")}));
}

TEST_P(MpiTest, TheExampleTrainsWithACustomOpAndStopsAndResumes) {
  const pid_t job = Start({EXAMPLE, folder.Path("progress"), "1000000000"});
  AwaitThat([this] { return folder.Read("out").starts_with("starting"); });
  Signal(2, SIGTERM);
  const Finished stopped = AwaitProgram(job, folder);
  ASSERT_TRUE(Ended(stopped, 75, {"rank 2 on host"}));
  const int64_t steps = NumberAfter("\nafter step", stopped.out);
  const Finished resumed =
      AwaitProgram(Start({EXAMPLE, folder.Path("progress"), Text(steps + 200)}), folder);
  EXPECT_TRUE(Ended(resumed, 0, {Text("starting after step ", steps, "\n"), "the weight is 3\n"}));
}

TEST_P(MpiTest, AProgramThatUsesMpiItselfJoinsTwiceAndSendsInChunks) {
  EXPECT_TRUE(
      Ended(AwaitProgram(Start({HOST_PROGRAM}), folder), 0, {"round 1: the codes add up to 14"}));
}

INSTANTIATE_TEST_SUITE_P(Over, MpiTest, ::testing::Values("vader", "tcp"),
                         [](const auto& test) { return test.index == 0 ? "SharedMemory" : "Tcp"; });

}  // namespace
}  // namespace millstream::testing
