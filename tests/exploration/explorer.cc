#include "millstream/tests/exploration/explorer.h"

#include "millstream/tests/exploration/drivers.h"
#include "millstream/tests/exploration/spy.h"

namespace millstream::exploration {

Explorer::Explorer(const OpRegistry& ops, Mode mode) : mode_(mode), ops_(Spy(ops, journal_)) {}

std::string Explorer::Explore(uint64_t seed) {
  Dice dice(seed);
  program_ = GenerateProgram(dice);
  const bool seeded = mode_ == Mode::kSeeded;
  SessionOptions options{.ops = ops_};
  if (seeded) {
    options.schedule_seed = seed;
  } else {
    options.threads = mode_ == Mode::kPool ? 4 : 0;
  }
  Trial trial(program_, journal_, options, seeded ? kSeededTimeoutMs : kRealTimeoutMs);
  Driver* const drive = seeded ? DriveSeeded : DriveOnThreads;

  for (int schedule = 1; schedule <= kSchedulesPerSeed; ++schedule) {
    const Weather weather = {.skipped_steps = dice.Pick({0, 10, 30}),
                             .deadlines = dice.Pick({0, 10, 40}),
                             .disturbances = dice.Pick({0, 1, 3, 10}),
                             .may_close_session = schedule == kSchedulesPerSeed};
    ++schedules_;
    trial.Begin();
    std::string fault = drive(trial, {&program_.prologue, 1}, {}, dice);
    if (fault.empty()) fault = drive(trial, program_.clients, weather, dice);
    if (fault.empty()) fault = drive(trial, {&program_.epilogue, 1}, {}, dice);
    if (fault.empty()) fault = trial.Check();
    if (!fault.empty()) {
      return Text(program_, "\n", journal_, "\n", fault, "\nin schedule ", schedule,
                  " of --seed=", seed);
    }
    for (const Op& op : journal_.ops()) ++endings_[{op.action.verb, op.status.code()}];
  }
  return "";
}

}  // namespace millstream::exploration
