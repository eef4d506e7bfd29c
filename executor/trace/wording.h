// Pieces of the text that is written about plans and traces.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace millstream::executor {

// Compact JSON. Bytes that are not UTF-8 become U+FFFD.
std::string Dump(const nlohmann::json& value);

// `bytes` as one line of valid UTF-8 that is safe for a terminal and for XML: control characters
// become escapes such as \x0a. After `most` bytes, "..." stands for the rest.
std::string Printable(std::string_view bytes, size_t most = SIZE_MAX);

// "1 node", "2 nodes".
std::string Count(size_t count, std::string_view noun);

// "850 ns", "1.25 ms".
std::string Duration(int64_t nanoseconds);

}  // namespace millstream::executor
