// A worker's answers to the questions that Site asks about its resources.
#pragma once

#include "millstream/executor/cluster/message.h"
#include "millstream/executor/session_runtime.h"

namespace millstream::cluster {

// For a kReportWaits.
Message AnswerAboutWaits(executor::SessionRuntime& runtime, const Message& question);

// For a kReadVariables or a kAssignVariables. It may block.
Message AnswerAboutVariables(executor::SessionRuntime& runtime, const Message& question);

}  // namespace millstream::cluster
