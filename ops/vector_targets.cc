// Highway is all headers but for two functions, which tell its dispatch what the processor has.
// Merely loading libhwy.so 1.0 takes 3 ms, since it calibrates a timer, and that would nearly
// double the time to a first result. So with 1.0 on x86-64 the library has private
// versions of the two. Later releases keep their own, and 1.4 does no such work as it loads.
#include "millstream/ops/vector_targets.h"

#include <atomic>

#include <hwy/highway.h>

#if HWY_ARCH_X86_64 && HWY_MAJOR == 1 && HWY_MINOR == 0 && __has_include(<sys/platform/x86.h>)

#define _Bool bool  // The header uses it, and Clang lacks it in C++.
#include <sys/platform/x86.h>

namespace {
constinit hwy::ChosenTarget chosen_target;
constinit std::atomic<int64_t> limit = 0;
}  // namespace

hwy::ChosenTarget& hwy::GetChosenTarget() { return chosen_target; }

int64_t hwy::SupportedTargets() {
  // The C library has asked the processor already, which is slow in a virtual machine.
  const bool sse4 =
      CPU_FEATURE_ACTIVE(SSE4_2) && CPU_FEATURE_ACTIVE(PCLMULQDQ) && CPU_FEATURE_ACTIVE(AES);
  const bool avx2 = sse4 && CPU_FEATURE_ACTIVE(AVX2) && CPU_FEATURE_ACTIVE(FMA) &&
                    CPU_FEATURE_ACTIVE(F16C) && CPU_FEATURE_ACTIVE(BMI1) &&
                    CPU_FEATURE_ACTIVE(BMI2);
  const bool avx3 = avx2 && CPU_FEATURE_ACTIVE(AVX512F) && CPU_FEATURE_ACTIVE(AVX512VL) &&
                    CPU_FEATURE_ACTIVE(AVX512DQ) && CPU_FEATURE_ACTIVE(AVX512BW);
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
