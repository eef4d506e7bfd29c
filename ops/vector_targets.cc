// Highway is all headers but for two functions, which tell its dispatch what the processor has.
// Merely loading libhwy.so 1.0 takes 3 ms, since it calibrates a timer, and that would nearly
// double the time to a first result. So with 1.0 on x86-64 the library has private
// versions of the two. Later releases keep their own, and 1.4 does no such work as it loads.
#include "millstream/ops/vector_targets.h"

#include <atomic>

#include <hwy/highway.h>

#if HWY_ARCH_X86_64 && HWY_MAJOR == 1 && HWY_MINOR == 0

namespace {
constinit hwy::ChosenTarget chosen_target;
constinit std::atomic<int64_t> limit = 0;
}  // namespace

hwy::ChosenTarget& hwy::GetChosenTarget() { return chosen_target; }

int64_t hwy::SupportedTargets() {
  // NOLINTBEGIN(readability-implicit-bool-conversion): the builtin's type varies by compiler.
  const bool sse4 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("pclmul") &&
                    __builtin_cpu_supports("aes");
  const bool avx2 = sse4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx3 = avx2 && __builtin_cpu_supports("avx512f") &&
                    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512bw");
  // NOLINTEND(readability-implicit-bool-conversion)
  const int64_t targets =
      HWY_STATIC_TARGET | (sse4 ? HWY_SSE4 : 0) | (avx2 ? HWY_AVX2 : 0) | (avx3 ? HWY_AVX3 : 0);
  return limit != 0 ? targets & limit : targets;
}

void millstream::LimitVectorTargets(int64_t targets) {
  limit = targets;
  chosen_target.DeInit();
}

#else

void millstream::LimitVectorTargets(int64_t targets) { hwy::SetSupportedTargetsForTest(targets); }

#endif
