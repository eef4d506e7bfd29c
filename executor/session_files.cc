// The methods of Session that read and write files.
#include <map>
#include <set>

#include "millstream/core/formats/checkpoint.h"
#include "millstream/core/formats/model.h"
#include "millstream/executor/cluster/site.h"
#include "millstream/executor/plan_cache.h"
#include "millstream/executor/session.h"
#include "millstream/executor/session_runtime.h"
#include "millstream/resources/resource_manager.h"
#include "millstream/resources/variable.h"

namespace millstream {
namespace {

using Variables = std::map<std::string, std::shared_ptr<Variable>>;

std::string KeyOf(std::string_view container, const std::string& name) {
  const bool is_default = container.empty() || container == ResourceName::kDefaultContainer;
  return is_default ? name : Text(container, "/", name);
}

std::string SharedNameOf(const Node& declaration) {
  return declaration.attrs.Get<std::string>("shared_name").value_or("");
}

std::string KeyOf(const Node& declaration) {
  const std::string name = SharedNameOf(declaration);
  return KeyOf(declaration.attrs.Get<std::string>("container").value_or(""),
               name.empty() ? declaration.name : name);
}

using Copies = std::vector<cluster::VariableCopy>;

absl::StatusOr<Copies> CopyFromOtherRanks(const cluster::Site* site,
                                          cluster::Site::Contents contents) {
  return site != nullptr ? site->CopyVariables(contents) : Copies();
}

// By their keys in a checkpoint.
absl::StatusOr<Variables> ListVariables(ResourceManager& resources, const Copies& elsewhere,
                                        const std::vector<Node>& declarations) {
  std::set<std::string> private_names;  // A node with no shared_name has the variable "_<node>".
  for (const Node& node : declarations) {
    if (SharedNameOf(node).empty()) private_names.insert('_' + node.name);
  }
  Variables variables;
  std::vector<std::pair<ResourceName, std::shared_ptr<Resource>>> named;
  for (const auto& resource : resources.List()) named.emplace_back(resource->name(), resource);
  for (const auto& variable : elsewhere) named.emplace_back(variable.name, variable.copy);
  for (const auto& [name, resource] : named) {
    if (resource->kind() != Variable::kKind) continue;
    if (name.container == ResourceManager::kAnonymousContainer) continue;
    const std::string key =
        KeyOf(name.container, name.name.substr(private_names.contains(name.name) ? 1 : 0));
    if (!variables.emplace(key, std::static_pointer_cast<Variable>(resource)).second) {
      return InvalidArgument("two variables are named ", Quoted(key), "; give one another name");
    }
  }
  return variables;
}

absl::Status CheckAgainst(const Node& declaration, const Tensor& value) {
  const DType dtype = declaration.attrs.Get<DType>("dtype").value_or(value.dtype());
  const auto shape = declaration.attrs.Get<PartialShape>("shape").value_or(PartialShape());
  const bool may_mean_unknown = declaration.op == "Variable" && shape == PartialShape::Of(Shape());
  if (dtype == value.dtype() && (shape.Admits(value.shape()) || may_mean_unknown)) {
    return absl::OkStatus();
  }
  return InvalidArgument("variable ", Quoted(KeyOf(declaration)), " is ", dtype, shape,
                         ", but the checkpoint has ", value);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> Session::Load(Model model, const SessionOptions& options,
                                                       const RunOptions& setup_options) {
  MILLSTREAM_ASSIGN_OR_RETURN(auto session, Create(std::move(model.graph), options));
  for (const std::string& target : model.setup_targets) {
    const absl::Status status =
        session->Run(model.setup_feeds, {}, {target}, setup_options).status();
    if (!status.ok()) return InContext("while loading the model", status);
  }
  return session;
}

absl::Status Session::Save(const std::string& prefix) try {
  MILLSTREAM_ASSIGN_OR_RETURN(const Copies elsewhere,
                              CopyFromOtherRanks(runtime_->site(), cluster::Site::kValues));
  MILLSTREAM_ASSIGN_OR_RETURN(
      const Variables variables,
      ListVariables(resources(), elsewhere, plans_->FindNodes(DeclaresVariable)));
  std::map<std::string, Tensor> values;
  for (const auto& [key, variable] : variables) {
    if (!variable->initialized()) continue;
    MILLSTREAM_ASSIGN_OR_RETURN(Tensor value, variable->Read());
    MILLSTREAM_ASSIGN_OR_RETURN(values[key], ToHost(std::move(value)));
  }
  if (values.empty()) return FailedPrecondition("no variable has a value to save");
  return formats::WriteCheckpoint(prefix, values);
} catch (...) {
  return CurrentExceptionAsStatus();
}

absl::Status Session::Restore(const std::string& prefix) try {
  MILLSTREAM_ASSIGN_OR_RETURN(const std::string found, formats::FindCheckpoint(prefix));
  MILLSTREAM_ASSIGN_OR_RETURN(const auto checkpoint, formats::CheckpointReader::Open(found));
  MILLSTREAM_ASSIGN_OR_RETURN(Device* const host, FindDevice(""));

  // A variable exists, on the right device, once its node has run.
  const std::vector<Node> declarations = plans_->FindNodes(DeclaresVariable);
  std::vector<std::string> names(declarations.size());
  std::ranges::transform(declarations, names.begin(), &Node::name);
  MILLSTREAM_RETURN_IF_ERROR(Run({}, {}, names).status());
  MILLSTREAM_ASSIGN_OR_RETURN(Copies elsewhere,
                              CopyFromOtherRanks(runtime_->site(), cluster::Site::kTypesOnly));
  MILLSTREAM_ASSIGN_OR_RETURN(const Variables variables,
                              ListVariables(resources(), elsewhere, declarations));

  std::map<std::string, Tensor> values;
  for (const auto& [key, variable] : variables) {
    const absl::StatusOr<Tensor> present = variable->Read();
    if (!present.ok() && !checkpoint.Has(key)) continue;
    MILLSTREAM_ASSIGN_OR_RETURN(values[key], checkpoint.Read(key, *host));
    if (present.ok() && present->dtype() != values[key].dtype()) {
      return InvalidArgument("variable ", Quoted(key), " is ", present->dtype(),
                             ", but the checkpoint has ", values[key]);
    }
  }
  if (values.empty()) return NotFound(prefix, " has none of this session's variables");
  for (const Node& declaration : declarations) {
    const auto value = values.find(KeyOf(declaration));
    if (value != values.end()) MILLSTREAM_RETURN_IF_ERROR(CheckAgainst(declaration, value->second));
  }
  for (auto& [key, value] : values) {
    MILLSTREAM_RETURN_IF_ERROR(variables.at(key)->Assign(std::move(value)));
  }
  std::erase_if(elsewhere, [](const auto& variable) { return !variable.copy->initialized(); });
  return elsewhere.empty() ? absl::OkStatus() : runtime_->site()->WriteBack(elsewhere);
} catch (...) {
  return CurrentExceptionAsStatus();
}

}  // namespace millstream
