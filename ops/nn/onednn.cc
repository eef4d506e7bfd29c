#include "millstream/ops/nn/onednn.h"

#include "millstream/core/log.h"
#include "millstream/core/plug_in.h"

namespace millstream::ops {

const OneDnn* OneDnn::Get() {
#ifdef MILLSTREAM_ONEDNN
  static const OneDnn* const loaded = []() -> const OneDnn* {
    const absl::StatusOr<void*> entry = FindInPlugIn("libmillstream_onednn.so", kOneDnnSymbol);
    if (entry.ok()) return reinterpret_cast<OneDnnEntry*>(*entry)();
    LogWarning(Text(
        entry.status().message(),
        "; products and convolutions run without oneDNN (on Debian: apt-get install libdnnl2)"));
    return nullptr;
  }();
  return loaded;
#else
  return nullptr;
#endif
}

}  // namespace millstream::ops
