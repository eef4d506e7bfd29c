#include "millstream/core/op_registry.h"

namespace millstream {

OpDef& OpRegistry::Define(Effect effect, std::string_view schema) {
  absl::StatusOr<OpSchema> parsed = OpSchema::Parse(schema);
  OpDef& op = ops_[std::string(schema.substr(0, schema.find('(')))];
  op = {.status = parsed.status(), .effect = effect, .replaces_another = !op.schema.name.empty()};
  if (parsed.ok()) op.schema = *std::move(parsed);
  return op;
}

const OpDef* OpRegistry::Find(std::string_view name) const {
  const auto entry = ops_.find(name);
  if (entry != ops_.end()) return &entry->second;
  return fallback_ != nullptr ? fallback_(name) : nullptr;
}

}  // namespace millstream
