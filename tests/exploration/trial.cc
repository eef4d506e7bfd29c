#include "millstream/tests/exploration/trial.h"

#include <stdexcept>

#include "millstream/resources/resource_manager.h"
#include "millstream/tests/exploration/check.h"
#include "millstream/tests/exploration/graph.h"
#include "millstream/tests/exploration/spy.h"

namespace millstream::exploration {
namespace {

template <typename T>
T Require(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

}  // namespace

Trial::Trial(const Program& program, Journal& journal, const SessionOptions& options,
             int64_t timeout_ms)
    : program_(program), journal_(journal), has_pool_(options.threads != 0) {
  journal.Begin(program);
  Translation translation = Translate(program, timeout_ms);
  session_ = Require(Session::Create(std::move(translation.graph), options));
  for (const StepSpec& spec : translation.steps) steps_.push_back(Require(session_->Prepare(spec)));
  fetched_actions_ = std::move(translation.fetched_actions);
}

void Trial::Begin() {
  std::vector<std::string> containers(program_.places.size());
  for (int place = 0; std::string & container : containers) container = NameOfPlace(place++);
  session_->resources().Reset(containers);
  cancellers_ = std::vector<CancelSource>(steps_.size());
  journal_.Begin(program_);
}

RunOptions Trial::NoteStart(int step, Deadline deadline) {
  journal_.runs[step].has_deadline = deadline != kNever;
  journal_.runs[step].start = journal_.Now();
  return {.deadline = deadline, .cancel = cancellers_[step].get_token()};
}

void Trial::NoteFinish(int step, const absl::StatusOr<std::vector<Tensor>>& results) {
  exploration::Run& run = journal_.runs[step];
  run.finish = journal_.Now();
  run.status = results.status();
  for (size_t i = 0; results.ok() && i < results->size(); ++i) {
    AppendValues(program_.actions[fetched_actions_[step][i]], (*results)[i], run.fetched);
  }
}

void Trial::Start(int step, Deadline deadline, std::function<void()> then) {
  steps_[step].RunAsync(
      {}, NoteStart(step, deadline),
      [this, step, then = std::move(then)](absl::StatusOr<std::vector<Tensor>>&& results) {
        NoteFinish(step, results);
        then();
      });
}

void Trial::Run(int step, Deadline deadline) {
  NoteFinish(step, steps_[step].Run({}, NoteStart(step, deadline)));
}

void Trial::Cancel(int step) {
  Time& cancelled = journal_.runs[step].cancelled;
  cancelled = std::min(cancelled, journal_.Now());
  cancellers_[step].request_stop();
}

void Trial::Reset(int place) {
  Op& reset = journal_.Start({Verb::kReset, place});
  session_->resources().Reset(std::vector{NameOfPlace(place)});
  reset.returned = reset.finish = journal_.Now();
}

void Trial::CloseSession() {
  if (journal_.closing.start != kNotYet) return;
  std::vector<Op*> resets(program_.places.size());
  journal_.closing.start = journal_.Now();
  for (int place = 0; Op * &reset : resets) reset = &journal_.Start({Verb::kReset, place++});
  session_->Close();
  for (Op* reset : resets) reset->returned = reset->finish = journal_.Now();
  journal_.closing.finish = journal_.Now();
}

void Trial::NotePause(bool idle) {
  std::vector<Pause>& pauses = journal_.pauses;
  if (idle || pauses.empty() || journal_.HasMovedSince(pauses.back().time)) {
    pauses.push_back({journal_.Now(), idle});
  }
}

std::string Trial::Check() const {
  std::string fault = CheckSteps(journal_);
  for (int place = 0; fault.empty() && place < std::ssize(program_.places); ++place) {
    fault = CheckResource(journal_, place);
  }
  return fault;
}

}  // namespace millstream::exploration
