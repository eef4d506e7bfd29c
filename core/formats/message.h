// Parses model files, which are Protocol Buffers in binary or in text.
#pragma once

#include <climits>
#include <cstdint>
#include <string_view>

#include "millstream/core/status.h"

namespace google::protobuf {
class Message;
}

namespace millstream::formats {

inline constexpr uint64_t kMaxMessageBytes = INT_MAX;  // Protobuf's own limit.

inline constexpr std::string_view kSavedModelMagic = "\x08\x01\x12";

// Tells binary from text, in UTF-8 or UTF-16, by content. An error in text gives its line. A file
// of a well-known other kind gets a message that says what to give instead. `kind` is a name such
// as "GraphDef".
absl::Status ParseMessage(std::string_view bytes, std::string_view kind,
                          google::protobuf::Message& message);

}  // namespace millstream::formats
