// Turns a fuzzer's bytes into attributes and tensors. Zero always chooses what is usual, so a run
// of zeros gives a node that is likely to be valid, and each other byte spoils or varies one thing.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "millstream/core/graph.h"
#include "millstream/core/op_schema.h"

namespace millstream::fuzz {

// The bytes for one attribute or input. Zeros follow the last.
class Choices {
 public:
  static constexpr size_t kBytes = 12;

  explicit Choices(std::string_view bytes) : bytes_(bytes) {}

  uint8_t Byte() { return bytes_.empty() ? 0 : std::exchange(bytes_, bytes_.substr(1))[0]; }
  size_t Below(size_t count) { return Byte() % count; }

  template <typename Values>
  auto Among(const Values& values) {
    return values[Below(std::size(values))];
  }

 private:
  std::string_view bytes_;
};

// What the nodes of one program have in common, so that their types and shapes tend to agree.
struct Theme {
  static Theme Draw(Choices choices);

  DType dtype;
  std::vector<int64_t> dims;
};

// Nothing: the attribute is left out.
std::optional<AttrValue> DrawAttribute(const OpSchema& op, const std::string& name,
                                       const Theme& theme, Choices choices);

Tensor DrawInput(const OpSchema& op, const OpSchema::Port& port, const Theme& theme,
                 Choices choices);

// The functions that attributes may name.
std::vector<FunctionDef> SampleFunctions(const Theme& theme);

}  // namespace millstream::fuzz
