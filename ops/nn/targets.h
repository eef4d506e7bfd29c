// Include before any Highway header. It leaves out instruction sets whose vectors cannot be put in
// arrays, and those that would only repeat another's code, as most that Highway adds do.
#pragma once

#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
