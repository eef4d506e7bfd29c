#include "millstream/resources/client.h"

#include <algorithm>

#include "millstream/core/fork.h"
#include "millstream/core/hash_map.h"
#include "millstream/resources/mutex.h"

namespace millstream {
namespace {

Lock confirming;
const bool kFreeInAChild = forking::InEachChild([] { std::construct_at(&confirming); });

}  // namespace

// `waiter`, stalled, waits for `mutex`, which `holder` holds.
struct Client::Edge {
  Client* waiter;
  uint64_t resumptions;
  std::shared_ptr<Mutex> mutex;
  Id holder;
  bool operator==(const Edge&) const = default;
};

absl::Status DeadlockError(std::string_view cycle) {
  return Aborted("deadlock: ", cycle, ". Lock each mutex once, and in the same order everywhere");
}

Client::Id Client::TookLock() {
  took_lock_.store(true, std::memory_order_relaxed);
  return {shared_from_this(), step_.load(std::memory_order_relaxed)};
}

void Client::Parked(Resource& resource) {
  const LockGuard guard(lock_);
  const auto waits = std::ranges::find(waits_, &resource, &Waits::resource);
  if (waits == waits_.end()) {
    waits_.push_back({&resource, 1});
  } else {
    ++waits->count;
  }
}

void Client::Resumed(Resource& resource) {
  const LockGuard guard(lock_);
  Enter();
  ++resumptions_;
  const auto waits = std::ranges::find(waits_, &resource, &Waits::resource);
  if (--waits->count == 0) waits_.erase(waits);
}

std::vector<std::shared_ptr<Resource>> Client::Awaited() {
  std::vector<std::shared_ptr<Resource>> resources;
  const LockGuard guard(lock_);
  resources.reserve(waits_.size());
  for (const Waits& waits : waits_) resources.push_back(waits.resource->weak_from_this().lock());
  return resources;
}

// False if the step can still run, or waits for anything but mutexes that steps hold.
bool Client::AddEdges(uint64_t step, std::vector<Edge>& edges) {
  const size_t first = edges.size();
  {
    const LockGuard guard(lock_);
    if (step != step_.load() || !stalled() || waits_.empty()) return false;
    for (const Waits& waits : waits_) {
      if (waits.resource->kind() != Mutex::kKind) return false;
      auto mutex = std::static_pointer_cast<Mutex>(waits.resource->shared_from_this());
      edges.push_back({this, resumptions(), std::move(mutex), {}});
    }
  }
  return std::all_of(edges.begin() + static_cast<ptrdiff_t>(first), edges.end(), [](Edge& edge) {
    edge.holder = edge.mutex->holder();
    return edge.holder.client != nullptr;
  });
}

// All that this step waits for, directly or through others; empty if any of it can still move.
std::vector<Client::Edge> Client::FindDeadlock() {
  std::vector<Edge> edges;
  if (!AddEdges(step_.load(), edges)) return {};
  HashSet<Client*> seen = {this};
  for (size_t next = 0; next < edges.size(); ++next) {
    const Id holder = edges[next].holder;
    if (holder.step != holder.client->step_.load()) return {};
    const bool is_new = seen.insert(holder.client.get()).second;
    if (is_new && !holder.client->AddEdges(holder.step, edges)) return {};
  }
  return edges;
}

void Client::BreakDeadlock() {
  const std::vector<Edge> edges = FindDeadlock();
  if (edges.empty()) return;
  {
    // No lock covers the whole picture. Seeing it twice, with no wait ended in between, proves it.
    // Steps that find one deadlock together confirm it in turn, so only the first one fails.
    const LockGuard guard(confirming);
    if (FindDeadlock() != edges) return;
    Enter();
  }

  std::vector<Client*> steps = {this};
  const auto name = [&](Client* client) {
    if (std::ranges::count(steps, client) == 0) steps.push_back(client);
    const auto number = std::ranges::find(steps, client) - steps.begin();
    return number == 0 ? "this step" : Text("other step ", number);
  };
  std::string cycle;
  for (const Edge& edge : edges) {
    cycle += Text(cycle.empty() ? "" : "; ", name(edge.waiter), " waits for ", edge.mutex->Title());
    cycle += Text(", held by ", name(edge.holder.client.get()));
  }
  const absl::Status error = DeadlockError(cycle);
  for (const Edge& edge : edges) {
    if (edge.waiter == this) edge.mutex->EndWaitsOf(*this, error);
  }
  running_.fetch_sub(1);
}

}  // namespace millstream
