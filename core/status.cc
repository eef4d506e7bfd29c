#include "millstream/core/status.h"

#include <exception>
#include <new>

#include "millstream/core/memory_guard.h"

namespace millstream {

absl::Status InContext(std::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), Text(context, ": ", status.message())};
}

absl::Status CurrentExceptionAsStatus() {
  try {
    throw;
  } catch (const std::bad_alloc& error) {
    memory::ReleaseReserve();
    return ResourceExhausted("out of memory: ", error.what());
  } catch (const std::exception& error) {
    return Internal("exception: ", error.what());
  } catch (...) {
    return Internal("exception of an unknown type");
  }
}

}  // namespace millstream
