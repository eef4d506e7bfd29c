// Ten thousand steps wait at once on two threads. bench/load_bench.cc times the same.
#include <gtest/gtest.h>

#include "millstream/tests/support/crowd.h"

namespace millstream::testing {
namespace {

using Code = absl::StatusCode;

constexpr int64_t kSteps = 10'000;

class LoadTest : public ::testing::TestWithParam<Predicament> {
 protected:
  void ExpectToServe(int64_t count) {
    crowd.Gather(count);
    crowd.Serve(ShuffledSteps(count));
    EXPECT_EQ(crowd.CountEnded(Code::kOk), count);
    EXPECT_EQ(crowd.CountDistinctElements(), count);
  }

  Crowd crowd{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Each, LoadTest, ::testing::ValuesIn(Predicaments()),
                         [](const auto& test) { return test.param.name; });

TEST_P(LoadTest, AllAreServedWithAnElementEach) { ExpectToServe(kSteps); }

TEST_P(LoadTest, AllAreCancelledAndOthersThenServed) {
  crowd.Gather(kSteps);
  crowd.Cancel(ShuffledSteps(kSteps));
  EXPECT_EQ(crowd.CountEnded(Code::kCancelled), kSteps);
  ExpectToServe(10);
}

TEST_P(LoadTest, AllMeetOneDeadline) {
  crowd.Gather(kSteps / 10, DeadlineAfter(std::chrono::milliseconds(20)));
  crowd.AwaitEnds(kSteps / 10);
  EXPECT_EQ(crowd.CountEnded(Code::kDeadlineExceeded), kSteps / 10);
  ExpectToServe(10);
}

}  // namespace

// So that the tests' names hold no addresses.
void PrintTo(const Predicament& predicament, std::ostream* out) { *out << predicament.name; }

}  // namespace millstream::testing
