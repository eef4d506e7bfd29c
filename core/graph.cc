#include "millstream/core/graph.h"

#include <charconv>

#include <absl/container/flat_hash_map.h>

namespace millstream {
namespace {

// Items in the order of their arrival, with an index by name.
template <typename Item>
struct NamedItems {
  const Item* Find(std::string_view name) const {
    const auto entry = by_name.find(name);
    return entry == by_name.end() ? nullptr : entry->second;
  }

  // If an allocation fails, nothing changes.
  void Add(Item item) {
    Reserve(items.size() + 1);
    const Item& added = items.emplace_back(std::move(item));
    by_name.emplace(added.name, &added);
  }

  void Truncate(size_t size) {
    for (; items.size() > size; items.pop_back()) by_name.erase(items.back().name);
    room = 0;  // Erased entries may still take some.
  }

  // Abseil's map is left broken if it fails to grow, so it is replaced instead.
  void Reserve(size_t size) {
    if (size <= room) return;
    Index larger(2 * size);
    larger.insert(by_name.begin(), by_name.end());
    by_name.swap(larger);
    room = by_name.capacity() / 4 * 3;
  }

  using Index = absl::flat_hash_map<std::string_view, const Item*>;

  std::deque<Item> items;
  Index by_name;
  size_t room = 0;  // How many entries `by_name` holds without growing.
};

absl::Status NameTaken(const Node& node) {
  return InvalidArgument("the graph already has a node named ", Quoted(node.name));
}

}  // namespace

absl::StatusOr<Endpoint> Endpoint::Parse(std::string_view text) {
  if (text.starts_with('^')) return Endpoint{.node = text.substr(1), .index = kControl};
  const size_t first = text.find(':');
  if (first == std::string_view::npos) return Endpoint{.node = text};

  Endpoint endpoint{.node = text.substr(0, first)};
  const size_t last = text.rfind(':');
  if (last != first) endpoint.output = text.substr(first + 1, last - first - 1);
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + last + 1, end, endpoint.index);
  if (error != std::errc() || stop != end || endpoint.index < 0) {
    return InvalidArgument(Quoted(text), " is not a tensor name such as \"node\" or \"node:1\"");
  }
  return endpoint;
}

struct Graph::Contents {
  NamedItems<Node> nodes;
  NamedItems<FunctionDef> functions;
};

Graph::Graph() : contents_(std::make_unique<Contents>()) {}

Graph::Graph(const Graph& other) : Graph() {
  for (const Node& node : other.nodes()) contents_->nodes.Add(node);
  for (const FunctionDef& function : other.functions()) contents_->functions.Add(function);
}

Graph::Graph(Graph&& other) noexcept = default;

Graph& Graph::operator=(Graph other) noexcept {
  contents_ = std::move(other.contents_);
  return *this;
}

Graph::~Graph() = default;

absl::Status Graph::Add(Node node) try {
  if (node.name.empty()) return InvalidArgument("a node of op ", Quoted(node.op), " has no name");
  if (FindNode(node.name) != nullptr) return NameTaken(node);
  contents_->nodes.Add(std::move(node));
  return absl::OkStatus();
} catch (...) {
  return CurrentExceptionAsStatus();
}

void Graph::AddFunction(FunctionDef function) {
  if (FindFunction(function.name) == nullptr) contents_->functions.Add(std::move(function));
}

absl::Status Graph::Extend(Graph other) {
  for (const Node& node : other.nodes()) {
    if (FindNode(node.name) != nullptr) return NameTaken(node);
  }
  const size_t node_count = nodes().size();
  const size_t function_count = functions().size();
  try {
    contents_->nodes.Reserve(node_count + other.nodes().size());
    for (Node& node : other.contents_->nodes.items) contents_->nodes.Add(std::move(node));
    for (FunctionDef& function : other.contents_->functions.items) AddFunction(std::move(function));
  } catch (...) {
    contents_->nodes.Truncate(node_count);
    contents_->functions.Truncate(function_count);
    return CurrentExceptionAsStatus();
  }
  return absl::OkStatus();
}

const Node* Graph::FindNode(std::string_view name) const { return contents_->nodes.Find(name); }

const FunctionDef* Graph::FindFunction(std::string_view name) const {
  return contents_->functions.Find(name);
}

const std::deque<Node>& Graph::nodes() const { return contents_->nodes.items; }
const std::deque<FunctionDef>& Graph::functions() const { return contents_->functions.items; }

}  // namespace millstream
