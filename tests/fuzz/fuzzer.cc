// Runs one target under libFuzzer.
//
//   fuzzer                           lists the targets
//   fuzzer TARGET FOLDER [FLAG]...   adds the seeds to the corpus in FOLDER, and fuzzes
//   fuzzer TARGET FILE               runs and explains one input
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "millstream/core/text.h"
#include "millstream/tests/fuzz/target.h"
#include "millstream/tests/support/memory_cap.h"

namespace fuzz = millstream::fuzz;

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace {

const fuzz::Target* target = nullptr;

void AddSeeds(const std::filesystem::path& corpus) {
  std::filesystem::create_directories(corpus);
  for (int count = 0; const std::string& seed : target->seeds()) {
    std::ofstream(corpus / millstream::Text("seed", count++), std::ios::binary) << seed;
  }
}

void ReportOps() { std::cerr << millstream::Text("Ops never run: ", fuzz::OpsNeverRun(), "\n"); }

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  if (target->mutate == nullptr || seed % 8 == 0) return LLVMFuzzerMutate(data, size, capacity);
  const millstream::testing::MemoryCap cap(fuzz::kLargestAllocation);  // Mutators parse too.
  std::string input(data, data + size);
  fuzz::Random random(seed);
  target->mutate(input, random);
  if (input.size() > capacity) return size;
  std::ranges::copy(input, data);
  return input.size();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const millstream::testing::MemoryCap cap(fuzz::kLargestAllocation);
  target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  char** const arguments = *argv;
  for (const fuzz::Target* candidate : fuzz::kTargets) {
    if (*argc == 1) std::cout << candidate->name << '\n';
    if (*argc >= 3 && candidate->name == arguments[1]) target = candidate;
  }
  if (*argc == 1) std::exit(0);
  if (target == nullptr) {
    std::cerr << "Usage: fuzzer TARGET FOLDER|FILE. With no arguments, it lists the targets.\n";
    std::exit(2);
  }
  fuzz::verbose = std::filesystem::is_regular_file(arguments[2]);
  if (!fuzz::verbose) AddSeeds(arguments[2]);
  if (!fuzz::verbose && target == &fuzz::kOps) std::atexit(ReportOps);
  arguments[1] = arguments[0];  // libFuzzer gets the rest.
  --*argc;
  ++*argv;
  return 0;
}
