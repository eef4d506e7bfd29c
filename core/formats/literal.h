// Tensors as people type and read them: 2.5, 1-2j, true, "text", [[1, 2], [3, 4]].
#pragma once

#include <string>
#include <string_view>

#include "millstream/core/tensor.h"

namespace millstream {

// INVALID_ARGUMENT if the text is malformed or ragged, or a value does not fit in `dtype`. Strings
// take either kind of quotes and C's escapes; a scalar string needs no quotes.
absl::StatusOr<Tensor> ParseLiteral(std::string_view text, DType dtype);

// Numbers have as many digits as it takes to read them back. Past `max_elements`, "..." stands for
// the rest. Requires: the tensor is on the host.
std::string FormatLiteral(const Tensor& tensor, int64_t max_elements = INT64_MAX);

}  // namespace millstream
