#include "millstream/core/log.h"

#include <algorithm>
#include <deque>
#include <optional>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "millstream/core/fork.h"

namespace millstream {
namespace {

using Sink = std::shared_ptr<spdlog::sinks::sink>;

constinit Lock log_lock;
[[maybe_unused]] const bool kSurvivesFork = forking::HoldAcrossFork<log_lock>();

struct Log {
  std::optional<Sink> hosts_sink;
  std::deque<Warning> recent;
  uint64_t count = 0;
};

Log& TheLog() ABSL_EXCLUSIVE_LOCKS_REQUIRED(log_lock) {
  static Log& log = *new Log;  // Pool threads may log while the process exits.
  return log;
}

}  // namespace

void LogWarning(std::string_view message) {
  Sink sink;
  {
    const LockGuard guard(log_lock);
    Log& log = TheLog();
    log.recent.push_back({std::chrono::system_clock::now(), std::string(message)});
    if (log.recent.size() > WarningReader::kKept) log.recent.pop_front();
    ++log.count;
    // A shared sink would need a lock, which a forked child might find held.
    sink = log.hosts_sink ? *log.hosts_sink : std::make_shared<spdlog::sinks::stderr_sink_st>();
  }
  // Not in spdlog's registry, which belongs to the host program.
  if (sink) {
    spdlog::logger("millstream", std::move(sink))
        .log(spdlog::level::warn, spdlog::string_view_t(message));
  }
}

void SetLogSink(Sink sink) {
  const LockGuard guard(log_lock);
  TheLog().hosts_sink = std::move(sink);
}

WarningReader::WarningReader() { Read(); }

std::vector<Warning> WarningReader::Read() {
  const LockGuard guard(log_lock);
  const Log& log = TheLog();
  const auto unread = static_cast<ptrdiff_t>(std::min(log.count - read_, log.recent.size()));
  read_ = log.count;
  return {log.recent.end() - unread, log.recent.end()};
}

}  // namespace millstream
