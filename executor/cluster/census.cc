#include "millstream/executor/cluster/census.h"

#include <map>
#include <set>

#include "millstream/executor/cluster/launch.h"
#include "millstream/resources/mutex.h"

namespace millstream::cluster {
namespace {

using Address = std::pair<int, uint64_t>;  // A rank, and a client on it.

// Clients that steps tie together: a caller, the parts of its step, and those of their calls.
struct Group {
  struct Wait {
    std::string mutex;
    Address holder;
  };

  bool moves = false;         // By itself, or because a message is on its way.
  bool may_be_woken = false;  // By a step outside the group.
  Id latest_step = 0;
  std::vector<Wait> waits;
  std::string fingerprint;
};

class Analysis {
 public:
  explicit Analysis(std::span<const Census> by_rank) {
    for (int rank = 0; rank < std::ssize(by_rank); ++rank) Read(rank, by_rank[rank]);
    for (const auto& [id, step] : steps_) {
      for (const Address& client : step.clients) Join(client, step.clients[0]);
    }
    for (const auto& [address, client] : stalled_) AddClient(address, *client);
    for (const auto& [id, step] : steps_) AddStep(id, step);
  }

  std::string Stuck() const {
    std::string fingerprint = "stuck";
    for (const auto& [leader, group] : groups_) {
      if (group.moves) return "";
      fingerprint += group.fingerprint;
    }
    return busy_ ? "" : fingerprint;
  }

  void FindDeadlock(Findings& findings) {
    while (Wake()) {
    }
    for (const auto& [id, step] : steps_) {
      Group* const group = &GroupOf(step.clients[0]);
      if (!group->moves && !group->may_be_woken && Explain(group, findings)) return;
    }
  }

 private:
  struct Step {
    std::vector<Address> clients;
    int parts_expected = -1;
    int parts_seen = 0;
    std::set<int> awaited;
    std::set<int> unsent;
  };

  void Read(int rank, const Census& census) {
    busy_ = busy_ || census.busy;
    for (const Census::Stalled& client : census.stalled) stalled_[{rank, client.client}] = &client;
    for (const Census::Step& seen : census.steps) {
      steps_[seen.step].clients.emplace_back(rank, seen.client);
      steps_[seen.step].parts_expected = seen.running_parts;
    }
    for (const Census::Part& part : census.parts) {
      Step& step = steps_[part.step];
      step.clients.emplace_back(rank, part.client);
      ++step.parts_seen;
      step.awaited.insert(part.awaited.begin(), part.awaited.end());
      step.unsent.insert(part.unsent.begin(), part.unsent.end());
    }
  }

  Address LeaderOf(Address client) const {
    for (auto next = leaders_.find(client); next != leaders_.end(); next = leaders_.find(client)) {
      client = next->second;
    }
    return client;
  }

  void Join(const Address& a, const Address& b) {
    if (LeaderOf(a) != LeaderOf(b)) leaders_[LeaderOf(a)] = LeaderOf(b);
  }

  Group& GroupOf(const Address& client) { return groups_[LeaderOf(client)]; }

  void AddClient(const Address& address, const Census::Stalled& client) {
    Group& group = GroupOf(address);
    group.fingerprint += Pack(address.first, client);
    group.may_be_woken = group.may_be_woken || client.waits_for_others;
    for (const auto& [mutex, holder] : client.mutexes) {
      group.waits.push_back({Text(mutex, " on rank ", address.first), {address.first, holder}});
    }
  }

  void AddStep(Id id, const Step& step) {
    Group& group = GroupOf(step.clients[0]);
    const auto is_stalled = [this](const Address& client) { return stalled_.contains(client); };
    group.latest_step = id;
    group.moves = group.moves || step.parts_seen != step.parts_expected ||
                  !std::ranges::includes(step.unsent, step.awaited) ||
                  !std::ranges::all_of(step.clients, is_stalled);
  }

  // Marks the groups that wait for a holder which may yet let go. False if there is no new one.
  bool Wake() {
    const auto may_end = [this](const Group::Wait& wait) {
      if (!stalled_.contains(wait.holder)) return true;
      const Group& holder = GroupOf(wait.holder);
      return holder.moves || holder.may_be_woken;
    };
    bool woke = false;
    for (auto& [leader, group] : groups_) {
      if (group.may_be_woken || std::ranges::none_of(group.waits, may_end)) continue;
      woke = group.may_be_woken = true;
    }
    return woke;
  }

  // Follows the waits from a group that can never move to the cycle that holds it up.
  bool Explain(Group* group, Findings& findings) {
    std::vector<Group*> cycle;
    for (; std::ranges::count(cycle, group) == 0; group = &GroupOf(group->waits[0].holder)) {
      if (group->waits.empty()) return false;
      cycle.push_back(group);
    }
    cycle.erase(cycle.begin(), std::ranges::find(cycle, group));
    std::ranges::rotate(cycle, std::ranges::max_element(cycle, {}, &Group::latest_step));
    if (cycle[0]->latest_step == 0) return false;  // Its own rank breaks it.

    const auto name = [&](size_t i) {
      return i % cycle.size() == 0 ? "this step" : Text("other step ", i);
    };
    std::string text;
    for (size_t i = 0; i < cycle.size(); ++i) {
      text += Text(i == 0 ? "" : "; ", name(i), " waits for ", cycle[i]->waits[0].mutex,
                   ", held by ", name(i + 1));
    }
    findings.victim = cycle[0]->latest_step;
    findings.error = DeadlockError(text);
    findings.deadlock = FingerprintFrom(cycle[0]);
    return true;
  }

  // That of all that the group waits for, directly or through others.
  std::string FingerprintFrom(const Group* first) {
    std::string fingerprint;
    std::set<const Group*> seen = {first};
    for (std::vector<const Group*> pending = {first}; !pending.empty();) {
      const Group& group = *pending.back();
      pending.pop_back();
      fingerprint += group.fingerprint;
      for (const Group::Wait& wait : group.waits) {
        const Group* holder = &GroupOf(wait.holder);
        if (seen.insert(holder).second) pending.push_back(holder);
      }
    }
    return fingerprint;
  }

  bool busy_ = false;
  std::map<Address, const Census::Stalled*> stalled_;
  std::map<Id, Step> steps_;
  std::map<Address, Address> leaders_;
  std::map<Address, Group> groups_;  // By leader.
};

void AddWait(Census::Stalled& client, const Resource* resource) {
  const std::string_view kind = resource != nullptr ? resource->kind() : "";
  if (kind == Mutex::kKind) {
    const Client::Id holder = static_cast<const Mutex&>(*resource).holder();
    const bool holds_still = holder.client && holder.client->step() == holder.step;
    client.mutexes.push_back(
        {resource->Title(), holds_still ? Census::IdOf(holder.client.get()) : 0});
  } else if (kind != Part::kKind && kind != Launch::kKind) {
    client.waits_for_others = true;
  }
}

}  // namespace

void Census::AddClientsOf(const executor::SessionRuntime& runtime) {
  busy = busy || !runtime.PoolIsIdle();
  for (const auto& job : runtime.Jobs()) {
    busy = busy || job->timed_waits > 0 || job->attended();
    if (!job->active) continue;
    Client& client = *job->client;
    Stalled seen{IdOf(&client), client.step(), client.resumptions()};
    for (const auto& resource : client.Awaited()) AddWait(seen, resource.get());
    if (client.stalled() && client.resumptions() == seen.resumptions) {
      stalled.push_back(std::move(seen));
    } else {
      busy = true;
    }
  }
}

Findings Findings::Of(std::span<const Census> by_rank) {
  Analysis analysis(by_rank);
  Findings findings{.stuck = analysis.Stuck()};
  analysis.FindDeadlock(findings);
  return findings;
}

}  // namespace millstream::cluster
