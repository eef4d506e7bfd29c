// Loops that the pool's threads share.
#include "millstream/devices/cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

namespace millstream::testing {
namespace {

// Loops that claim to be long wake a helper, which then stands by for the short ones.
void ExpectEachIndexOnce(ThreadPool& pool, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    std::vector<int> visits(1 + (round % 53));
    const auto visit = [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    };
    const auto count = std::ssize(visits);
    round % 50 == 0 ? pool.ParallelFor(count, 1e5, visit)
                    : pool.ParallelForArithmetic(count, round % 10 == 1 ? 1e5 : 900, visit);
    ASSERT_EQ(std::ranges::count(visits, 1), count);
  }
}

TEST(ThreadPoolTest, LoopsOfSeveralCallersVisitEachIndexOnce) {
  ThreadPool pool;
  ExpectEachIndexOnce(pool, 5000);
  const std::jthread other([&] { ExpectEachIndexOnce(pool, 5000); });
  ExpectEachIndexOnce(pool, 5000);
}

TEST(ThreadPoolTest, LoopsMayNest) {
  ThreadPool pool;
  pool.ParallelForArithmetic(
      8, 1e5, [&](int64_t /*begin*/, int64_t /*end*/) { ExpectEachIndexOnce(pool, 200); });
}

TEST(ThreadPoolTest, TheCallerGetsAHelpersException) {
  ThreadPool pool;
  const std::thread::id caller = std::this_thread::get_id();
  for (int round = 0; round < 3; ++round) {
    std::atomic<bool> helped = false;
    const auto body = [&](int64_t /*begin*/, int64_t /*end*/) {
      if (std::this_thread::get_id() == caller) return helped.wait(false);
      helped = true;
      helped.notify_one();
      throw std::runtime_error("from the helper");
    };
    EXPECT_THROW(pool.ParallelFor(2, 1e6, body), std::runtime_error);
  }
}

TEST(ThreadPoolTest, AStreamOfShortLoopsStarvesNoTaskOfAnyPool) {
  ThreadPool busy;
  ThreadPool other;
  for (ThreadPool* pool : {&busy, &other}) {
    ExpectEachIndexOnce(busy, 200);
    std::atomic<bool> ran = false;
    pool->Post([&] { ran = true; });
    while (!ran) busy.ParallelForArithmetic(16, 3000, [](int64_t /*begin*/, int64_t /*end*/) {});
  }
}

}  // namespace
}  // namespace millstream::testing
