// The files that are made from a trace. Each is valid UTF-8, whatever the names and keys contain.
// All require that the trace's parts refer to each other correctly, as those from StopTrace() do.
#pragma once

#include <string>

#include "millstream/core/status.h"
#include "millstream/executor/trace/trace.h"

namespace millstream {

// Chrome's trace event format, which Perfetto opens.
std::string TraceToJson(const Trace& trace);

// The replay page: one file, which loads nothing else.
std::string TraceToHtml(const Trace& trace);

// The same within an <iframe>, to put in another page such as a notebook.
std::string TraceToNotebookHtml(const Trace& trace);

// Writes JSON if `path` ends in .json, and the page if in .html or .htm.
absl::Status SaveTrace(const Trace& trace, const std::string& path);

}  // namespace millstream
