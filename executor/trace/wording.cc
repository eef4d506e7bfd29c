#include "millstream/executor/trace/wording.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>

#include "millstream/core/text.h"

namespace millstream::executor {

std::string Dump(const nlohmann::json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
}

std::string Printable(std::string_view bytes, size_t most) {
  std::string line;
  for (const unsigned char byte : bytes.substr(0, most)) {
    if (absl::ascii_iscntrl(byte)) {
      absl::StrAppendFormat(&line, "\\x%02x", byte);
    } else {
      line += static_cast<char>(byte);
    }
  }
  if (bytes.size() > most) line += "...";
  const std::string valid = nlohmann::json::parse(Dump(line));
  return absl::StrReplaceAll(valid, {{"\uFFFE", "\uFFFD"}, {"\uFFFF", "\uFFFD"}});  // Not XML.
}

std::string Count(size_t count, std::string_view noun) {
  return Text(count, " ", noun, count == 1 ? "" : "s");
}

std::string Duration(int64_t nanoseconds) {
  auto amount = static_cast<double>(nanoseconds);
  for (const char* unit : {"ns", "us", "ms"}) {
    if (amount < 999.5) return absl::StrFormat("%.3g %s", amount, unit);
    amount /= 1000;
  }
  return absl::StrFormat("%.2f s", amount);
}

}  // namespace millstream::executor
