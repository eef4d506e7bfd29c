// Plans, runs and frees each of the large graphs at a tenth of its full size and at the whole, on a
// small stack and in a process of its own. Prints CPU time and peak memory as a Markdown table.
//
//   millstream_scale [FAMILY|all [SIZE]]
#include <cstdio>
#include <ctime>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "millstream/bench/large_graphs.h"

namespace millstream::large_graphs {
namespace {

// Since the last call.
double Milliseconds() {
  static std::clock_t last = 0;
  const std::clock_t now = std::clock();
  return 1e3 * static_cast<double>(now - std::exchange(last, now)) / CLOCKS_PER_SEC;
}

void Measure(const Family& family, int size) {
  auto session = Session::Create(family.Build(size)).value();
  Milliseconds();
  std::optional step = session->Prepare({.feeds = {"x"}, .fetches = {"y"}}).value();
  const double plan = Milliseconds();
  const float result = step->Run({{Tensor::Scalar(1.0F)}}).value()[0].scalar<float>();
  const double run = Milliseconds();
  if (result != static_cast<float>(size)) throw std::logic_error(Text("the result is ", result));
  step.reset();
  session.reset();
  const double free = Milliseconds();
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::printf("| %s | %d | %.1f | %.1f | %.1f | %ld |\n", family.name, size, plan, run, free,
              usage.ru_maxrss >> 10);
}

bool MeasureApart(const Family& family, int size) {
  std::fflush(stdout);
  if (fork() == 0) {
    OnSmallStack([&] { Measure(family, size); });
    std::exit(0);
  }
  int status = 0;
  wait(&status);
  if (status != 0) std::printf("| %s | %d | failed |\n", family.name, size);
  return status == 0;
}

}  // namespace
}  // namespace millstream::large_graphs

int main(int argc, char** argv) {
  using namespace millstream::large_graphs;  // NOLINT(google-build-using-namespace)
  std::puts("| Graph | Size | Plan, ms | First run, ms | Free, ms | Peak, MiB |");
  std::puts("| --- | --- | --- | --- | --- | --- |");
  bool passed = true;
  for (const Family& family : kFamilies) {
    if (argc > 1 && std::string_view(argv[1]) != "all" && std::string_view(argv[1]) != family.name)
      continue;
    const int size = argc > 2 ? std::stoi(argv[2]) : family.full_size;
    passed = MeasureApart(family, size / 10) && MeasureApart(family, size) && passed;
  }
  return passed ? 0 : 1;
}
