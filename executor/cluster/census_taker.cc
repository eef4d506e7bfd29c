#include "millstream/executor/cluster/census_taker.h"

namespace millstream::cluster {
namespace {

// The period grows with the age of the oldest step, from the one to the other.
constexpr std::chrono::milliseconds kShortestPeriod{50};
constexpr std::chrono::seconds kLongestPeriod{1};

}  // namespace

void CensusTaker::Tick(Deadline oldest) {
  const Deadline now = Clock::now();
  if (oldest > now - kShortestPeriod) return;
  {
    const LockGuard guard(lock_);
    const auto period =
        std::clamp<Clock::duration>((now - oldest) / 4, kShortestPeriod, kLongestPeriod);
    if (unanswered_ > 0 || (!needs_proof_ && now - last_taken_ < period)) return;
    last_taken_ = now;
    sent_before_ = exchange_.work_sent();
    unanswered_ = exchange_.size();
    answers_.assign(unanswered_, {.busy = true});  // What a lame rank counts as.
  }
  for (int rank = 0; rank < exchange_.size(); ++rank) {
    if (const absl::Status health = exchange_.health(rank); !health.ok()) {
      OnAnswer(rank, health);
    } else {
      exchange_.Ask(rank, {Message::kCensus},
                    [this, rank](absl::StatusOr<Message>&& answer) { OnAnswer(rank, answer); });
    }
  }
}

void CensusTaker::OnAnswer(int rank, const absl::StatusOr<Message>& answer) {
  Findings findings;
  {
    const LockGuard guard(lock_);
    if (answer.ok()) answers_[rank] = Unpack<Census>(answer->fields);
    if (--unanswered_ > 0) return;
    findings = Findings::Of(answers_);
    const Findings before = std::exchange(last_, findings);
    const bool stuck = !findings.stuck.empty() && findings.stuck == before.stuck;
    const bool deadlocked = !findings.deadlock.empty() && findings.deadlock == before.deadlock;
    stuck_at_ = stuck && findings.deadlock.empty() ? std::optional(sent_before_) : std::nullopt;
    needs_proof_ = !findings.deadlock.empty() || (!findings.stuck.empty() && !stuck);
    if (!deadlocked) return;
  }
  exchange_.Send(OriginOf(findings.victim),
                 {Message::kFailed, findings.victim, Pack(Blame::kFinal), {}, findings.error});
}

bool CensusTaker::stuck() const {
  const LockGuard guard(lock_);
  return stuck_at_ == exchange_.work_sent();
}

}  // namespace millstream::cluster
