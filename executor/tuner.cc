#include "millstream/executor/tuner.h"

namespace millstream::executor {
namespace {

constexpr int64_t kWorthAThread = TaskRunner::kWorthAThread.count();

// Measuring a run that takes this long adds about one percent.
constexpr int64_t kNegligibleToMeasure = 5000;

// Only measured runs notice cancellation between their nodes, so a step this long always is.
constexpr int64_t kAlwaysWatched = 10'000'000;

// One slow step may only have met a busy machine.
constexpr int kMostSlowFineSteps = 4;

// So may several. The memory of them fades by this fraction at each review, until another try.
constexpr int64_t kFading = 128;

int64_t CostOf(const Run& run) {
  return std::max<int64_t>(run.nanoseconds.load(std::memory_order_relaxed), 0);
}

// The time that enough threads would save: all the runs worth sharing, less the longest chain of
// them.
int64_t Overlap(const Schedule& schedule) {
  std::vector<int64_t> earliest_start(schedule.runs.size());
  int64_t total = 0;
  int64_t longest = 0;
  for (size_t i = 0; i < schedule.runs.size(); ++i) {
    const Run& run = schedule.runs[i];
    const int64_t cost = CostOf(run) >= schedule.worth_sharing() ? CostOf(run) : 0;
    total += cost;
    longest = std::max(longest, earliest_start[i] + cost);
    for (const uint32_t next : run.successors) {
      earliest_start[next] = std::max(earliest_start[next], earliest_start[i] + cost);
    }
  }
  return total - longest;
}

}  // namespace

// An accelerator's runs stay whole, so that it can replay them.
Tuner::Tuner(const Program& program, Schedule::Grain grain, bool may_use_threads)
    : program_(program),
      may_go_fine_(
          grain == Schedule::kCoarse && may_use_threads &&
          std::ranges::none_of(program.nodes, [](const auto& n) { return n->accelerator; })),
      usual_(program, grain) {}

void Tuner::Review(const Schedule& schedule, std::chrono::nanoseconds elapsed) try {
  if (schedule.grain == Schedule::kSingle) return;
  int64_t total = 0;
  for (const Run& run : schedule.runs) total += CostOf(run);
  const auto runs = static_cast<int64_t>(schedule.runs.size());
  const bool watchful = total > std::min(runs * kNegligibleToMeasure, kAlwaysWatched);
  if (watchful != watchful_.load(std::memory_order_relaxed)) watchful_ = watchful;

  if (schedule.grain == Schedule::kFine) {
    if (!FinePays(total, elapsed.count())) use_fine_ = false;
  } else if (may_go_fine_ && total > 4 * kWorthAThread) {
    const int64_t tried_at = std::min(total, tried_fine_at_.load());
    tried_fine_at_ = tried_at - (slow_fine_steps_ >= kMostSlowFineSteps ? tried_at / kFading : 0);
    if (total > 2 * tried_at) TryFine(total);
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the present schedule will do.
}

bool Tuner::FinePays(int64_t total, int64_t elapsed) {
  if (Overlap(*fine_) < std::max(2 * kWorthAThread, total / 10)) return false;
  // If nothing waits, the clock has the last word: moving values between cores has a price.
  const bool slow =
      usual_.sequential && elapsed > std::min(tried_fine_at_.load(), total - (total / 10));
  slow_fine_steps_ = slow ? slow_fine_steps_ + 1 : 0;
  return slow_fine_steps_ < kMostSlowFineSteps;
}

void Tuner::TryFine(int64_t coarse_nanoseconds) {
  std::call_once(fine_made_, [&] { fine_.emplace(program_, Schedule::kFine); });
  // Until it has been measured, assume that all nodes cost the same.
  const auto nodes = static_cast<int64_t>(std::max<size_t>(fine_->instructions.size(), 1));
  for (const Run& run : fine_->runs)
    run.nanoseconds = coarse_nanoseconds / nodes * (run.end - run.begin);
  tried_fine_at_ = coarse_nanoseconds;
  slow_fine_steps_ = 0;
  watchful_ = true;
  use_fine_ = true;
}

}  // namespace millstream::executor
