#include "millstream/executor/open_resource.h"

#include <set>

#include "millstream/core/formats/model.h"
#include "millstream/executor/plan_cache.h"
#include "millstream/executor/session.h"
#include "millstream/resources/barrier.h"
#include "millstream/resources/iterator.h"
#include "millstream/resources/map_staging_area.h"
#include "millstream/resources/multi_device_iterator.h"
#include "millstream/resources/mutex.h"
#include "millstream/resources/queue.h"
#include "millstream/resources/resource_manager.h"
#include "millstream/resources/variable.h"

namespace millstream {
namespace {

// Empty if the node's attributes name no resource.
std::string_view KindOf(const Node& node) {
  const std::string& op = node.op;
  if (DeclaresVariable(node)) return Variable::kKind;
  if (op.starts_with("OrderedMap")) return OrderedMapStagingArea::kKind;
  if (op.starts_with("Map") && !op.starts_with("MapD") && !op.ends_with("Dataset")) {
    return MapStagingArea::kKind;
  }
  if (op.starts_with("Stage") || op == "Unstage") return StagingArea::kKind;
  if (op.ends_with("QueueV2")) return Queue::kKind;
  if (op == "Barrier") return Barrier::kKind;
  if (op == "MutexV2") return Mutex::kKind;
  if (op == "IteratorV2" || op == "OneShotIterator") return Iterator::kKind;
  return op == "MultiDeviceIterator" ? MultiDeviceIterator::kKind : "";
}

bool IsArea(std::string_view kind) { return kind.ends_with(StagingArea::kKind); }

std::string SharedNameOf(const Node& node) {
  return node.attrs.Get<std::string>("shared_name").value_or("");
}

// The name under which the node's kernel files its resource.
absl::StatusOr<ResourceName> NameOf(const Node& node, Session& session) {
  ResourceName name{SharedNameOf(node)};
  const bool bare = IsArea(KindOf(node)) || node.op.starts_with("Variable");
  if (name.name.empty()) name.name = Text(bare ? "" : "_", node.name);
  const std::string container = node.attrs.Get<std::string>("container").value_or("");
  if (!container.empty()) name.container = container;
  MILLSTREAM_ASSIGN_OR_RETURN(name.device, session.FindDevice(node.device));
  return name;
}

// A staging area has no node that only creates it.
absl::Status Create(const Node& node, const ResourceName& name, Session& session) {
  const std::string_view kind = KindOf(node);
  if (!IsArea(kind)) return session.Run({}, {}, {node.name}).status();
  const StagingLimits limits{node.attrs.Get<int64_t>("capacity").value_or(0),
                             node.attrs.Get<int64_t>("memory_limit").value_or(0)};
  const auto create = [&]() -> std::shared_ptr<Resource> {
    if (kind == StagingArea::kKind) return std::make_shared<StagingArea>(limits);
    if (kind == MapStagingArea::kKind) return std::make_shared<MapStagingArea>(limits);
    return std::make_shared<OrderedMapStagingArea>(limits);
  };
  return session.resources().FindOrCreate(kind, name, create).status();
}

// A colocation constraint may have put it on another device than its node asks for.
std::shared_ptr<Resource> FindLiving(std::string_view kind, const ResourceName& name,
                                     ResourceManager& resources) {
  if (auto exact = resources.Find(kind, name); exact.ok()) return *std::move(exact);
  for (std::shared_ptr<Resource>& resource : resources.List()) {
    if (resource->kind() == kind && resource->name().name == name.name &&
        resource->name().container == name.container) {
      return std::move(resource);
    }
  }
  return nullptr;
}

// A get from a map may name only some of the components, so the longest list is the whole.
std::vector<DType> DeclaredTypes(const Node& chosen, const std::vector<Node>& nodes) {
  if (const auto dtype = chosen.attrs.Get<DType>("dtype"); dtype.ok()) return {*dtype};
  std::vector<DType> types;
  const std::string shared_name = SharedNameOf(chosen);
  for (const Node& node : nodes) {
    if (&node != &chosen && (shared_name.empty() || SharedNameOf(node) != shared_name)) continue;
    auto stated = node.attrs.Get<std::vector<DType>>("dtypes");
    if (stated.ok() && stated->size() > types.size()) types = *std::move(stated);
  }
  return types;
}

// Null if none has the name.
absl::StatusOr<const Node*> Choose(const std::vector<Node>& nodes, std::string_view name,
                                   Session& session) {
  const auto named = std::ranges::find(nodes, name, &Node::name);
  if (named != nodes.end()) return &*named;
  const Node* chosen = nullptr;
  for (const Node& node : nodes) {
    if (name.empty() || SharedNameOf(node) != name) continue;
    if (chosen == nullptr) chosen = &node;
    MILLSTREAM_ASSIGN_OR_RETURN(const ResourceName first, NameOf(*chosen, session));
    MILLSTREAM_ASSIGN_OR_RETURN(const ResourceName other, NameOf(node, session));
    if (first.container == other.container && first.device == other.device) continue;
    return InvalidArgument("the nodes ", Quoted(chosen->name), " and ", Quoted(node.name),
                           " each have their own ", KindOf(node), " ", Quoted(name),
                           "; give a node's name instead");
  }
  return chosen;
}

absl::Status NoSuch(std::string_view kind, std::string_view name, const std::vector<Node>& nodes) {
  constexpr size_t kMostListed = 12;
  std::set<std::string> known;
  for (const Node& node : nodes) {
    if (known.size() == kMostListed) break;
    known.insert(Quoted(SharedNameOf(node).empty() ? node.name : SharedNameOf(node)));
  }
  return NotFound("the graph has no ", kind, " ", Quoted(name),
                  known.empty() ? "" : Text("; it has ", known),
                  known.size() == kMostListed ? " and perhaps more" : "");
}

}  // namespace

absl::StatusOr<OpenedResource> Session::OpenResource(std::string_view kind, std::string_view name) {
  std::vector<Node> nodes =
      plans_->FindNodes([](const Node& node) { return !KindOf(node).empty(); });
  std::erase_if(nodes, [&](const Node& node) { return KindOf(node) != kind; });
  MILLSTREAM_ASSIGN_OR_RETURN(const Node* node, Choose(nodes, name, *this));
  if (node == nullptr) {  // A function or the host may have made it.
    auto living = FindLiving(kind, {std::string(name)}, resources());
    if (living == nullptr) return NoSuch(kind, name, nodes);
    return OpenedResource{std::move(living)};
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const ResourceName filed, NameOf(*node, *this));
  MILLSTREAM_RETURN_IF_ERROR(millstream::Create(*node, filed, *this));
  auto living = FindLiving(kind, filed, resources());
  if (living == nullptr) return NotFound("the ", kind, " of ", Quoted(node->name), " is anonymous");
  return OpenedResource{std::move(living), DeclaredTypes(*node, nodes)};
}

}  // namespace millstream
