// Runs random programs under many schedules, and checks each against the model.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "millstream/core/op_registry.h"
#include "millstream/tests/exploration/journal.h"

namespace millstream::exploration {

enum class Mode : uint8_t { kSeeded, kPool, kNoPool };

class Explorer {
 public:
  // Planning costs more than running, so a seed stands for a program and this many schedules.
  static constexpr int kSchedulesPerSeed = 25;

  Explorer(const OpRegistry& ops, Mode mode);

  // The first fault, with the seed, the program and the journal; or nothing.
  std::string Explore(uint64_t seed);

  int64_t schedules() const { return schedules_; }
  const Journal& journal() const { return journal_; }  // Of the latest schedule.

  // How often each verb has ended with each code.
  const std::map<std::pair<Verb, absl::StatusCode>, int64_t>& endings() const { return endings_; }

 private:
  const Mode mode_;
  Program program_;
  Journal journal_;
  const std::shared_ptr<const OpRegistry> ops_;
  int64_t schedules_ = 0;
  std::map<std::pair<Verb, absl::StatusCode>, int64_t> endings_;
};

}  // namespace millstream::exploration
