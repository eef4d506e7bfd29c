// A part of a plan as it is sent to its rank.
#pragma once

#include "millstream/executor/cluster/message.h"
#include "millstream/executor/program.h"

namespace millstream::cluster {

// What a part must know of the whole.
struct PartTerms {
  static auto Fields(auto& self) {
    return std::tie(self.session, self.cpu_devices, self.title, self.takes, self.writes);
  }

  Id session = 0;
  int cpu_devices = 1;
  std::string title;
  bool takes = false;  // Whether any node on any rank does.
  bool writes = false;
};

// The fields and tensors of a kInstall, with the functions of `graph` that the part refers to. The
// fields begin with `terms`. Constants go as tensors, and so may have any size.
absl::StatusOr<Message> WritePart(const PartTerms& terms, const executor::Program& part,
                                  const Graph& graph);

struct ReceivedPart {
  executor::Program program;  // Without devices or kernels.
  Graph library;
};

// UNIMPLEMENTED if the part has an op that its sender knew and `ops` lacks.
absl::StatusOr<ReceivedPart> ReadPart(const Message& install, const OpRegistry& ops);

}  // namespace millstream::cluster
