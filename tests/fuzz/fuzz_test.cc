// Runs each fuzz target on its seeds and on a few mutations of them, so that it keeps working.
#include <gtest/gtest.h>

#include "millstream/ops/standard_ops.h"
#include "millstream/tests/fuzz/target.h"
#include "millstream/tests/support/memory_cap.h"

namespace millstream::fuzz {
namespace {

constexpr size_t kMutations = 1500;

void Mutate(const Target& target, std::string& input, Random& random) {
  if (target.mutate != nullptr) return target.mutate(input, random);
  input.replace(random() % (input.size() + 1), random() % 3, random() % 3,
                static_cast<char>(random()));
}

class FuzzTest : public ::testing::TestWithParam<const Target*> {
  const testing::MemoryCap cap_{kLargestAllocation};
};

TEST_P(FuzzTest, AcceptsItsSeedsAndSurvivesTheirMutations) {
  const Target& target = *GetParam();
  const std::vector<std::string> seeds = target.seeds();
  if (&target == &kOps) {
    // An op that needs particular inputs gets them from the tables in draws.cc and op_target.cc.
    EXPECT_LT(OpsNeverRun().size(), StandardOps().all().size() / 10) << Text(OpsNeverRun());
  } else {
    for (const std::string& seed : seeds) EXPECT_TRUE(target.run(seed)) << Quoted(seed);
  }

  Random random(1);
  size_t accepted = 0;
  for (size_t i = 0; i < kMutations; ++i) {
    std::string input = seeds[i % seeds.size()];
    for (int change = 0; change < 2; ++change) Mutate(target, input, random);
    accepted += target.run(input) ? 1 : 0;
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, kMutations);
}

INSTANTIATE_TEST_SUITE_P(Each, FuzzTest, ::testing::ValuesIn(kTargets),
                         [](const auto& info) { return std::string(info.param->name); });

}  // namespace

// Keeps an address out of the tests' names.
void PrintTo(const Target* target, std::ostream* out) { *out << target->name; }

}  // namespace millstream::fuzz
