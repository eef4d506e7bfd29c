// Where generated graphs run: no thread, no GPU, little time, and the files of one folder.
#pragma once

#include <memory>
#include <string>

#include "millstream/executor/session.h"
#include "millstream/tests/support/files.h"

namespace millstream::fuzz {

// Lasts as long as the process. It starts with the files "records" and "lines", and the checkpoint
// "checkpoint", whose variable "a" is a float32[2,2].
const testing::ScratchFolder& Folder();

// The standard ops, but that each path that one is given names a file in Folder().
SessionOptions SandboxOptions();

// Ends a step that waits or loops.
RunOptions Briefly();

// Whether `status` is OK. Throws if it reports an exception, which means that a check is missing.
bool Accepted(const absl::Status& status);

// Throws unless `holds`.
void Require(bool holds, std::string_view claim);

// One record of a TFRecord file. `length` is what its header claims.
std::string TFRecord(std::string_view bytes, uint64_t length);

}  // namespace millstream::fuzz
