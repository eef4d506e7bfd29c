#include "millstream/executor/c_api/c_api.h"

static_assert(__cplusplus == 201402L, "only code that uses the C++ library moves to C++20");
