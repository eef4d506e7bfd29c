// Finds steps that wait only for each other, when no one rank can see all of them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "millstream/executor/cluster/message.h"

namespace millstream::executor {
class SessionRuntime;
}

namespace millstream::cluster {

// Who waits for what on one rank. It is not taken at one instant, so what it shows is proven only
// when a later one shows the same.
struct Census {
  struct MutexWait {
    static auto Fields(auto& self) { return std::tie(self.mutex, self.holder); }

    std::string mutex;
    uint64_t holder;  // A client.
  };

  // A Client that has nothing running. One that is not listed can move.
  struct Stalled {
    static auto Fields(auto& self) {
      return std::tie(self.client, self.serial, self.resumptions, self.mutexes,
                      self.waits_for_others);
    }

    uint64_t client;
    uint64_t serial;  // These two change whenever it moves.
    uint64_t resumptions;
    std::vector<MutexWait> mutexes = {};
    bool waits_for_others =
        false;  // For something that any step might provide, such as an element.
  };

  struct Part {
    static auto Fields(auto& self) {
      return std::tie(self.step, self.client, self.awaited, self.unsent);
    }

    Id step;
    uint64_t client;
    std::vector<int> awaited = {};  // Channels.
    std::vector<int> unsent = {};
  };

  // A step of which the rank is the origin.
  struct Step {
    static auto Fields(auto& self) { return std::tie(self.step, self.client, self.running_parts); }

    Id step;
    uint64_t client;
    int running_parts;  // -1 if it is ending.
  };

  static auto Fields(auto& self) {
    return std::tie(self.busy, self.stalled, self.parts, self.steps);
  }
  static uint64_t IdOf(const void* client) { return reinterpret_cast<uintptr_t>(client); }

  void AddClientsOf(const executor::SessionRuntime& runtime);

  bool busy = false;  // Whether anything runs, or will by itself.
  std::vector<Stalled> stalled;
  std::vector<Part> parts;
  std::vector<Step> steps;
};

// What the censuses of all ranks suggest. Each text is empty, or a fingerprint of the evidence.
struct Findings {
  static Findings Of(std::span<const Census> by_rank);

  std::string stuck;  // No step can move until the host does something.

  std::string deadlock;  // Some steps wait only for each other's mutexes.
  Id victim = 0;         // The latest of them.
  absl::Status error;
};

}  // namespace millstream::cluster
