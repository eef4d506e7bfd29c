// What the fuzzers attack. libFuzzer drives these targets through fuzzer.cc, and the ordinary suite
// through fuzz_test.cc.
#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace millstream::fuzz {

using Random = std::minstd_rand;

// Drivers refuse larger ones, which keeps runs short and tests what follows a failed allocation.
inline constexpr size_t kLargestAllocation = size_t{4} << 20;

struct Target {
  std::string_view name;

  // Valid inputs to start from.
  std::vector<std::string> (*seeds)();

  // Whether the input was accepted. On a fault it crashes, hangs or throws.
  bool (*run)(std::string_view input);

  // Changes an input in a way that keeps its structure. May be null.
  void (*mutate)(std::string& input, Random& random) = nullptr;
};

extern const Target kCheckpoint;
extern const Target kGraph;
extern const Target kHeartbeat;
extern const Target kLiteral;
extern const Target kNpy;
extern const Target kOps;
extern const Target kTFRecord;

inline constexpr std::array kTargets = {&kGraph,    &kOps,     &kNpy,      &kCheckpoint,
                                        &kTFRecord, &kLiteral, &kHeartbeat};

// The ops that kOps has yet to run with success in this process.
std::set<std::string>& OpsNeverRun();

// Whether targets print what they make of an input, to explain a find.
inline bool verbose = false;

// An integer that is small, or lies at the edge of a type.
int64_t EdgeInteger(uint8_t choice);

}  // namespace millstream::fuzz
