// What ranks say to each other. docs/cluster.md follows a step through these messages.
#pragma once

#include <cstdint>
#include <string>

#include "millstream/core/tensor.h"
#include "millstream/executor/cluster/packing.h"

namespace millstream::cluster {

inline constexpr int kCoordinator = 0;

// Names a session, a plan or a step throughout the job. Each rank counts its own upwards.
using Id = uint64_t;
inline constexpr int kSerialBits = 40;
inline int OriginOf(Id id) { return static_cast<int>(id >> kSerialBits); }

struct Message {
  // A question gets a kAnswer. After each kind: its subject, and what else it carries.
  enum Kind : uint8_t {
    kAnswer,

    kInstall,  // Plan, question. One rank's part of the plan.
    kForget,   // Plan.
    kClose,    // Session.

    kStart,   // Step, question. The plan and the part's feeds. The answer has the part's results.
    kValue,   // Step. A channel, and the tensor that crosses on it.
    kStop,    // Step. Ends the part's waits for resources, as a deadline does.
    kAbort,   // Step. Ends its waits for other parts too, because one has failed.
    kHeard,   // Acknowledges either of those.
    kFailed,  // Step. An error, and its Blame.
    kSettle,  // Step, perhaps a question. Whether to put back what the part took.

    kRelease,  // A loan (see References).

    kPing,
    kPong,     // The worker's heartbeat response.
    kHealth,   // A rank. The error, if it is lame.
    kDismiss,  // An exit code, and whether all ranks can leave together.

    kCensus,           // Question. The answer is the rank's Census.
    kReportWaits,      // Session, question. The most entries wanted.
    kReadVariables,    // Session, question.
    kAssignVariables,  // Session, question.
  };

  Kind kind = kAnswer;
  Id subject = 0;
  std::string fields = {};  // From Pack().
  Tuple tensors = {};       // In host memory.
  absl::Status error = {};  // Also set, in place of the tensors, if they could not be carried.
  uint64_t ticket = 0;      // Ties an answer to its question.
};

// What an error says about its step.
enum class Blame : uint8_t {
  kStopped,    // It is only the effect of a kStop or a kAbort.
  kTransient,  // A wait ended, or a rank was lost. The step's takes may go back.
  kFinal,      // The same elements could fail every retry.
};

}  // namespace millstream::cluster
