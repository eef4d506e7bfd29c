// Recognises the files that people give by mistake. Ask only about one that has failed to parse,
// since a real one may hold any bytes anywhere.
#pragma once

#include <string_view>

#include "millstream/core/status.h"

namespace millstream::formats {

inline constexpr std::string_view kKerasAdvice =
    "Load it in Keras, call model.export(\"folder\"), and give that folder";
inline constexpr std::string_view kCheckpointAdvice =
    "a checkpoint. Restore it in TensorFlow, call tf.saved_model.save(model, \"folder\"), and give "
    "that folder";

// INVALID_ARGUMENT, with the remedy, if `bytes` start what stands in for a file after a download:
// a Git LFS pointer, a web page or an archive. `wanted` is a name such as "GraphDef".
absl::Status RefuseStandIns(std::string_view bytes, std::string_view wanted);

// The same, and also for another framework's model, a checkpoint or an array.
absl::Status RefuseOtherModels(std::string_view bytes, std::string_view wanted);

}  // namespace millstream::formats
