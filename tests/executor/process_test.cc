// What many sessions leave behind in a process, and what a forked child can do.
#include <filesystem>
#include <future>
#include <thread>

#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include "millstream/core/blocking.h"
#include "millstream/core/log.h"
#include "millstream/tests/support/test_ops.h"

namespace millstream::testing {
namespace {

using namespace std::chrono_literals;

ptrdiff_t CountEntries(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

// Zero under a sanitizer, which looks for leaks itself.
int64_t HeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

void Compute(TestGraph& graph) {
  const std::string x = graph.Placeholder(DType::kFloat);
  EXPECT_TENSOR(graph.Fetch(graph.Op("Neg", {x}), {{x, Tensor::Scalar(2.0F)}}),
                Tensor::Scalar(-2.0F));
}

// Leaves an element staged, a variable set and an iterator part read.
void FillResources(TestGraph& graph) {
  const StagedInts area(graph, "area");
  const std::string large = graph.Const(Tensor::Zeros(DType::kFloat, {256}));
  const std::string variable = graph.Op("VarHandleOp", {}, {{"dtype", DType::kFloat}});
  const std::string lock = graph.Op("MutexLock", {graph.Op("MutexV2")});
  const std::string assign = graph.Op("AssignVariableOp", {variable, large, "^" + lock});
  const Attrs types = {{"output_types", std::vector{DType::kInt64}},
                       {"output_shapes", std::vector{PartialShape{}}}};
  const std::string two = graph.Const(Tensor::Scalar(int64_t{2}));
  const std::string range =
      graph.Op("RangeDataset", {two, graph.Const(Tensor::Scalar(int64_t{100})), two}, types);
  const std::string iterator = graph.Op("IteratorV2", {}, types);
  const std::string start =
      graph.Op("MakeIterator", {graph.Op("PrefetchDataset", {range, two}, types), iterator});
  const std::string next = graph.Op("IteratorGetNext", {iterator, "^" + start}, types);
  const std::string unlock = graph.Op("ConsumeMutexLock", {lock, "^" + assign});
  EXPECT_TENSOR(graph.Fetch(graph.Op("Identity", {next, "^" + unlock, "^" + area.put}),
                            {{area.value, Tensor::Scalar(1)}}),
                Tensor::Scalar(int64_t{2}));
}

// Closes the session under a step that started on the pool, and has a deadline on the timer.
void CloseWhileWaiting(TestGraph& graph) {
  const StagedInts area(graph, "empty");
  std::promise<absl::Status> ended;
  std::future<absl::Status> outcome = ended.get_future();
  Unwrap(graph.session().Prepare({.fetches = {area.take}}))
      .RunAsync({}, RunOptions::Within(1h), [ended = std::move(ended)](auto&& result) mutable {
        ended.set_value(result.status());
      });
  graph.session().Close();
  EXPECT_ERROR(outcome.get(), Code::kCancelled, "");
}

void ExpectNothingLeaks(const SessionOptions& options, void (*use)(TestGraph&)) {
  const auto cycle = [&](int sessions) {
    for (int i = 0; i < sessions && !::testing::Test::HasFailure(); ++i) {
      TestGraph graph(options);
      use(graph);
    }
  };
  const ptrdiff_t threads = CountEntries("/proc/self/task");
  cycle(2'000);  // Fills the bounded caches.
  const int64_t bytes = HeapBytes();
  const ptrdiff_t files = CountEntries("/proc/self/fd");
  constexpr int kSessions = 10'000;
  cycle(kSessions);

  // Less than the smallest block, for each session. A worker may not have dropped the last few yet.
  const Deadline limit = DeadlineAfter(10s);
  while (HeapBytes() - bytes >= 24 * kSessions && Clock::now() < limit) std::this_thread::yield();
  EXPECT_LT(HeapBytes() - bytes, 24 * kSessions);
  EXPECT_EQ(CountEntries("/proc/self/fd"), files);
  // Sessions share the process's workers, one for each other core, and its timer thread.
  const auto shared = std::max<ptrdiff_t>(std::thread::hardware_concurrency(), 2);
  EXPECT_LE(CountEntries("/proc/self/task"), threads + (options.threads == 0 ? 0 : shared));
}

TEST(ProcessTest, TenThousandPlainSessionsLeakNothing) { ExpectNothingLeaks({}, Compute); }

TEST(ProcessTest, TenThousandSessionsWithResourcesAndNoThreadsLeakNothing) {
  ExpectNothingLeaks({.threads = 0}, FillResources);
}

TEST(ProcessTest, TenThousandSessionsWithResourcesPoolsAndTimersLeakNothing) {
  ExpectNothingLeaks({}, [](TestGraph& graph) {
    FillResources(graph);
    CloseWhileWaiting(graph);
  });
}

// A later family must not change an earlier one's op, nor define a name that starts with "_".
TEST(ProcessTest, TheStandardOpsCanBeDefinedOnDemand) {
  std::vector<std::string> planners_ops;
  for (const auto& [name, op] : StandardOps().all()) {
    EXPECT_FALSE(op.replaces_another) << name;
    if (name.starts_with('_')) planners_ops.push_back(name);
  }
  EXPECT_EQ(Text(planners_ops), "[_Case, _If]") << "see kFamiliesWithPlannersOps";
}

// Whether `work` passes in a child, which a hang kills.
bool PassesInChild(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    work();
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

// Takes each lock that belongs to the whole process: the allocator's, the log's and the weights'.
void UseSharedState(const SessionOptions& options) {
  TestGraph graph(options);
  FillResources(graph);
  const std::string x = graph.Placeholder(DType::kFloat);
  const Tensor zeros = Tensor::Zeros(DType::kFloat, {128, 128});
  EXPECT_TENSOR(graph.Fetch(graph.Op("MatMul", {x, graph.Const(zeros)}), {{x, zeros}}), zeros);
  const StagedInts empty(graph, "empty");
  EXPECT_ERROR(graph.session().Run({}, {empty.take}, {}, RunOptions::Within(1ms)),
               Code::kDeadlineExceeded, "");
}

// Forks again and again while other threads are in the middle of everything that a child will use.
class ForkTest : public ::testing::Test {
 protected:
  void SetUp() override {
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
    GTEST_SKIP() << "a sanitizer's own locks do not all survive a fork";
#endif
    UseSharedState({});
    Repeat([] { FreeBlock(AllocateBlock(1 << 20), 1 << 20); });
    Repeat([] { WarningReader().Read(); });
    Repeat([] { Timer::Shared().Cancel(Timer::Shared().Schedule(DeadlineAfter(1h), [] {})); });
    Repeat([] { UseSharedState({}); });
  }

  void ExpectChildrenPass(const std::function<void()>& work) {
    for (int i = 0; i < 40; ++i) ASSERT_TRUE(PassesInChild(work)) << "child " << i;
  }

 private:
  void Repeat(void (*work)()) {
    busy_.emplace_back([work](const std::stop_token& stop) {
      while (!stop.stop_requested()) work();
    });
  }

  std::vector<std::jthread> busy_;
};

TEST_F(ForkTest, ANewSessionWithoutThreadsWorksInAChild) {
  ExpectChildrenPass([] {
    UseSharedState({.threads = 0});
    EXPECT_EQ(CountEntries("/proc/self/task"), 1);
  });
}

TEST_F(ForkTest, AChildInheritsAnIdleSessionWithoutThreads) {
  TestGraph graph({.threads = 0});
  const StagedInts area(graph, "area");
  ASSERT_OK(area.Put(7));
  ExpectChildrenPass([&] { EXPECT_EQ(area.Take(), 7); });
  EXPECT_EQ(area.Size(), 1);
}

TEST_F(ForkTest, ADefaultSessionInAChildDoesNotWaitForTheParentsWorkers) {
  ExpectChildrenPass([] { UseSharedState({}); });
}

TEST_F(ForkTest, TheSharedTimerRunsInAChild) {
  ExpectChildrenPass([] {
    Doorbell bell;
    Timer::Shared().Schedule(DeadlineAfter(1ms), [&] { bell.Ring(); });
    EXPECT_TRUE(bell.Sleep());
  });
}

}  // namespace
}  // namespace millstream::testing
