// Random programs against a sequential model. docs/guarantees.md describes the method.
#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <gtest/gtest.h>

#include "millstream/ops/resource_binding.h"
#include "millstream/ops/standard_ops.h"
#include "millstream/resources/mutex.h"
#include "millstream/resources/staging_area.h"
#include "millstream/tests/exploration/explorer.h"

ABSL_FLAG(uint64_t, seed, 0, "Explore only this seed");
ABSL_FLAG(uint64_t, first_seed, 1, "The first seed to explore");
ABSL_FLAG(int64_t, schedules, 0, "How many schedules to explore, if not each test's usual number");

namespace millstream::exploration {
namespace {

using Code = absl::StatusCode;

// The first fault, or nothing.
std::string Explore(Explorer& explorer, int64_t usual_schedules) {
  if (absl::GetFlag(FLAGS_seed) != 0) return explorer.Explore(absl::GetFlag(FLAGS_seed));
  const int64_t asked = absl::GetFlag(FLAGS_schedules);
  std::string fault;
  for (uint64_t seed = absl::GetFlag(FLAGS_first_seed);
       fault.empty() && explorer.schedules() < (asked > 0 ? asked : usual_schedules); ++seed) {
    fault = explorer.Explore(seed);
  }
  return fault;
}

void ExpectNoFault(Mode mode, int64_t usual_schedules) {
  Explorer explorer(StandardOps(), mode);
  const std::string fault = Explore(explorer, usual_schedules);
  EXPECT_TRUE(fault.empty()) << fault;
  int64_t ops = 0;
  for (const auto& [ending, count] : explorer.endings()) ops += count;
  std::puts(Text(explorer.schedules(), " schedules, ", ops, " ops").c_str());
}

TEST(Schedules, Seeded) { ExpectNoFault(Mode::kSeeded, 10'000); }
TEST(Schedules, OnAPool) { ExpectNoFault(Mode::kPool, 1000); }
TEST(Schedules, OnTheCallersThreads) { ExpectNoFault(Mode::kNoPool, 1000); }

TEST(Explorer, ASeedRepeatsItsSchedules) {
  Explorer first(StandardOps(), Mode::kSeeded);
  Explorer second(StandardOps(), Mode::kSeeded);
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    ASSERT_EQ(first.Explore(seed), second.Explore(seed));
    ASSERT_EQ(ToString(first.journal()), ToString(second.journal()));
  }
}

TEST(Explorer, TheProgramsReachEveryWayForAnOpToEnd) {
  using enum Verb;
  Explorer explorer(StandardOps(), Mode::kSeeded);
  for (uint64_t seed = 1; seed <= 150; ++seed) explorer.Explore(seed);
  for (int verb = 0; verb <= static_cast<int>(kReset); ++verb) {
    const Code usual = static_cast<Verb>(verb) == kFail ? Code::kUnavailable : Code::kOk;
    EXPECT_TRUE(explorer.endings().contains({static_cast<Verb>(verb), usual})) << verb;
  }
  for (const Code code :
       {Code::kCancelled, Code::kDeadlineExceeded, Code::kOutOfRange, Code::kNotFound,
        Code::kInvalidArgument, Code::kFailedPrecondition, Code::kDataLoss}) {
    EXPECT_TRUE(explorer.endings().contains({kTake, code})) << code;
  }
  EXPECT_TRUE(explorer.endings().contains({kLock, Code::kAborted}));
  EXPECT_TRUE(explorer.endings().contains({kPutBack, Code::kFailedPrecondition}));
}

// The last lines of the first report that exploring finds when `kernel` stands in for `op`'s.
template <typename Callable>
std::string FaultWith(std::string_view op, Callable kernel) {
  OpRegistry ops = StandardOps();
  const OpDef real = *ops.Find(op);
  ops.Define(real.effect, real.schema.text).Cpu(kernel);
  Explorer explorer(ops, Mode::kSeeded);
  const std::string report = Explore(explorer, 5000);
  EXPECT_NE(report.find("--seed="), std::string::npos);
  return report.substr(report.rfind("\n\n") + 1);
}

// The area that a staging node names, which its faulty kernel creates as the real one would.
struct AreaOfNode {
  static absl::StatusOr<AreaOfNode> FromNode(const KernelSetup& setup) {
    const std::string name = *setup.attrs.Get<std::string>("shared_name");
    return AreaOfNode{
        setup.runtime,
        {name, name},
        {*setup.attrs.Get<int64_t>("capacity"), *setup.attrs.Get<int64_t>("memory_limit")},
        {setup.outputs[0].dtype}};
  }
  absl::StatusOr<std::shared_ptr<StagingArea>> Find(const std::string& suffix = "") const {
    return runtime.resources().FindOrEmplace<StagingArea>({name.name + suffix, name.container},
                                                          limits);
  }

  Runtime& runtime;
  ResourceName name;
  StagingLimits limits;
  TupleTypes types;
};

TEST(Explorer, CatchesALostWakeUp) {
  const std::string fault =
      FaultWith("Unstage", [](const AreaOfNode& node, const Wait& wait, Done<Tuple> done) {
        MILLSTREAM_ASSIGN_OR_RETURN(auto area, node.Find());
        if (area->size().value_or(0) == 0 && !area->closed()) {
          MILLSTREAM_ASSIGN_OR_RETURN(area, node.Find("'s decoy"));
        }
        area->Take(node.types, wait, std::move(done));
        return absl::OkStatus();
      });
  EXPECT_NE(fault.find("a lost wake-up"), std::string::npos) << fault;
}

TEST(Explorer, CatchesADroppedElement) {
  const std::string fault =
      FaultWith("Unstage", [](const AreaOfNode& node, const Wait& wait, Done<Tuple> done) {
        MILLSTREAM_ASSIGN_OR_RETURN(auto area, node.Find());
        if (area->size().value_or(0) > 1) area->Take().IgnoreError();
        area->Take(node.types, wait, std::move(done));
        return absl::OkStatus();
      });
  EXPECT_NE(fault.find("the model cannot explain"), std::string::npos) << fault;
}

TEST(Explorer, CatchesAnEarlyUnlock) {
  const std::string fault =
      FaultWith("MutexLock", [](Mutex& mutex, const Wait& wait, Done<MutexLock> done) {
        mutex.Lock(wait, [done = std::move(done)](absl::StatusOr<MutexLock>&& lock) mutable {
          std::move(done)(lock.ok() ? std::make_shared<Mutex>()->Lock() : std::move(lock));
        });
      });
  EXPECT_NE(fault.find(" lock r"), std::string::npos) << fault;
}

}  // namespace
}  // namespace millstream::exploration

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  absl::ParseCommandLine(argc, argv);
  return RUN_ALL_TESTS();
}
