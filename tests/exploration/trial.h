#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "millstream/executor/session.h"
#include "millstream/tests/exploration/journal.h"

namespace millstream::exploration {

// A program in a session, and all that a driver can do to it. Each deed goes into the journal.
// One thread calls the methods, but any may start or run a step.
class Trial {
 public:
  // `options.ops` must write to `journal`. Throws if the program cannot be planned.
  Trial(const Program& program, Journal& journal, const SessionOptions& options,
        int64_t timeout_ms);

  const Program& program() const { return program_; }
  Session& session() { return *session_; }
  bool has_pool() const { return has_pool_; }

  // Empties the resources and the journal for the next schedule. The plans and their jobs stay.
  void Begin();

  void Start(int step, Deadline deadline, std::function<void()> then);
  void Run(int step, Deadline deadline);

  void Cancel(int step);
  void Reset(int place);
  void CloseSession();
  void NotePause(bool idle);

  // What is wrong with the schedule, or nothing.
  std::string Check() const;

 private:
  RunOptions NoteStart(int step, Deadline deadline);
  void NoteFinish(int step, const absl::StatusOr<std::vector<Tensor>>& results);

  const Program& program_;
  Journal& journal_;
  const bool has_pool_;
  std::unique_ptr<Session> session_;
  std::vector<PreparedStep> steps_;
  std::vector<std::vector<int>> fetched_actions_;  // By step and fetch.
  std::vector<CancelSource> cancellers_;           // By step.
};

}  // namespace millstream::exploration
