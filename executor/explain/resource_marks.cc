#include "millstream/executor/explain/resource_marks.h"

#include <array>

#include "millstream/ops/standard_ops.h"

namespace millstream::executor {
namespace {

struct Family {
  std::string_view op_part;  // The first that an op's name contains decides.
  std::string_view kind;
  bool gives_handle = true;
};

constexpr auto kFamilies = std::to_array<Family>({
    {"Queue", "queue"},
    {"Barrier", "barrier"},
    {"Mutex", "mutex"},
    {"Var", "variable"},
    {"Iterator", "iterator"},
    {"OrderedMap", "ordered map staging area", false},
    {"Map", "map staging area", false},
    {"Stage", "staging area", false},
    {"Unstage", "staging area", false},
    {"", "resource"},
});

bool TakesSharedName(std::string_view op) {
  const OpDef* def = StandardOpsOnDemand().Find(op);
  return def != nullptr && std::ranges::any_of(def->schema.attributes, [](const auto& attribute) {
           return attribute.name == "shared_name";
         });
}

}  // namespace

void MarkResource(const Attrs& attrs, Explanation::Node& node) {
  if (attrs.Find("shared_name") == nullptr && !TakesSharedName(node.op) && node.op != "Variable" &&
      node.op != "VariableV2") {
    return;
  }
  const Family& family = *std::ranges::find_if(kFamilies, [&](const Family& candidate) {
    return node.op.find(candidate.op_part) != std::string::npos;
  });
  const std::string container = attrs.Get<std::string>("container").value_or("");
  const std::string shared_name = attrs.Get<std::string>("shared_name").value_or("");
  node.resource = Text(family.kind, " \"", container, container.empty() ? "" : "/",
                       shared_name.empty() ? node.name : shared_name, "\"");
  node.gives_handle = family.gives_handle;
}

}  // namespace millstream::executor
