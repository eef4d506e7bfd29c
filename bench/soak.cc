// Parks steps on every resource, and cancels, times out or serves them, over and over in the same
// sessions. Prints the memory in use twenty times.
//
//   soak [SECONDS]
#include <cinttypes>
#include <cstdio>
#include <deque>
#include <fstream>

#include <malloc.h>
#include <unistd.h>

#include "millstream/tests/support/crowd.h"

namespace millstream::testing {
namespace {

constexpr int64_t kCrowdSize = 200;
constexpr int kReports = 20;

size_t ResidentBytes() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

// Whether each step ended as it should.
bool Exercise(Crowd& crowd, std::span<const int64_t> order) {
  crowd.Gather(kCrowdSize);
  crowd.Cancel(order);
  if (crowd.CountEnded(absl::StatusCode::kCancelled) != kCrowdSize) return false;
  crowd.Gather(kCrowdSize, DeadlineAfter(std::chrono::milliseconds(5)));
  crowd.AwaitEnds(kCrowdSize);
  if (crowd.CountEnded(absl::StatusCode::kDeadlineExceeded) != kCrowdSize) return false;
  crowd.Gather(kCrowdSize);
  crowd.Serve(order);
  return crowd.CountEnded(absl::StatusCode::kOk) == kCrowdSize;
}

int Soak(double seconds) {
  std::deque<Crowd> crowds;
  for (const Predicament& predicament : Predicaments()) crowds.emplace_back(predicament);
  const std::vector<int64_t> order = ShuffledSteps(kCrowdSize);
  std::puts(" seconds        steps  resident KiB  heap KiB");
  const Clock::time_point start = Clock::now();
  const auto elapsed = [&] { return std::chrono::duration<double>(Clock::now() - start).count(); };
  for (int report = 1; report <= kReports; ++report) {
    int64_t steps = 0;
    do {
      steps = 0;
      for (Crowd& crowd : crowds) {
        if (!Exercise(crowd, order)) return std::puts("a step ended wrongly"), EXIT_FAILURE;
        steps += crowd.steps_run();
      }
    } while (elapsed() < seconds * report / kReports);
    std::printf("%8.0f %12" PRId64 " %13zu %9zu\n", elapsed(), steps, ResidentBytes() >> 10,
                mallinfo2().uordblks >> 10);
    std::fflush(stdout);
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace millstream::testing

int main(int argc, char** argv) {
  return millstream::testing::Soak(argc > 1 ? std::stod(argv[1]) : 600);
}
