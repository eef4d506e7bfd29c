#include "millstream/executor/cluster/launch.h"

namespace millstream::cluster {
namespace {

// A rank acknowledges a stop at once, however busy it is. A deadline should not have to wait for
// the heartbeats to notice one that does not.
constexpr std::chrono::seconds kPatience{1};

}  // namespace

Launch::Launch(LaunchTable& table, std::shared_ptr<const SplitPlan> plan, const Client& client)
    : Resource(kKind),
      table_(table),
      exchange_(table.exchange_),
      plan_(std::move(plan)),
      client_(Census::IdOf(&client)),
      progress_(plan_->shares.size(), kRunning),
      running_(plan_->shares.size()),
      results_(plan_->results) {}

void Launch::Start(const Call& call) {
  const std::vector<SplitPlan::Share>& shares = plan_->shares;
  const size_t own =
      std::ranges::find(shares, exchange_.rank(), &SplitPlan::Share::rank) - shares.begin();
  {
    const LockGuard starting(table_.starting_);
    step_ = exchange_.NewId();
    {
      const LockGuard guard(table_.lock_);
      table_.steps_[step_] = Self();
    }
    if (own < shares.size()) {
      table_.parts_.ExpectOwn(step_, call.frame->wait.client->shared_from_this());
    }
    for (size_t share = 0; share < shares.size(); ++share) {
      if (share != own) StartShare(share, call);
    }
  }
  on_cancel_.emplace(call.frame->wait.cancel, OnCancel{weak_from_this()});
  if (own < shares.size()) StartShare(own, call);
}

void Launch::StartShare(size_t share, const Call& call) {
  Message start{Message::kStart, step_, Pack(plan_->id)};
  for (const size_t feed : plan_->shares[share].feeds) start.tensors.push_back(call.input(feed));
  exchange_.Ask(plan_->shares[share].rank, std::move(start),
                [self = Self(), share](absl::StatusOr<Message>&& answer) {
                  self->OnAnswer(share, std::move(answer));
                });
}

void Launch::Await(Client& client, Done<Tuple> done) {
  Submit<Tuple>({awaiting_}, {.client = &client}, std::move(done),
                [this](Guard& guard) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) -> Outcome<Tuple> {
                  if (!concluded()) return kKeepWaiting;
                  if (!blame_) return std::move(results_);
                  guard.DropLater(std::move(results_));
                  return absl::Status(error_.code(), Text(error_.message(), details_));
                });
}

void Launch::ServeWaiters(Guard& guard) {
  if (concluded()) Serve(guard, awaiting_);
}

void Launch::OnCancel::operator()() const {
  if (const auto self = launch.lock()) static_cast<Launch&>(*self).Halt(Message::kStop);
}

std::vector<size_t> Launch::Running() const {
  std::vector<size_t> shares;
  const LockGuard guard(lock_);
  for (size_t share = 0; share < progress_.size(); ++share) {
    if (progress_[share] == kRunning) shares.push_back(share);
  }
  return shares;
}

void Launch::Halt(Message::Kind how) {
  {
    const LockGuard guard(lock_);
    if (aborted_ || running_ == 0) return;
    aborted_ = how == Message::kAbort;
    halted_ = std::min(halted_, Clock::now());
    const LockGuard table_guard(table_.lock_);
    table_.halted_[step_] = Self();
  }
  for (const size_t share : Running()) exchange_.Send(plan_->shares[share].rank, {how, step_});
}

void Launch::OnFailure(const absl::Status& error, Blame blame) {
  {
    const LockGuard guard(lock_);
    if (running_ == 0) return;
    if (!blame_) {
      blame_ = blame;
      error_ = error;
    } else if (blame == Blame::kStopped) {
      details_ += Text("\n  ", error.message());
    }
  }
  Halt(Message::kAbort);
}

void Launch::OnAnswer(size_t share, absl::StatusOr<Message> answer) {
  if (!answer.ok()) return Lose(share, answer.status(), Blame::kTransient);
  if (!answer->error.ok()) OnFailure(answer->error, Blame::kFinal);
  End(share, Unpack<bool>(answer->fields) ? kEndedHolding : kEnded, std::move(answer->tensors));
}

void Launch::GiveUpOnSilentRanks() {
  const Deadline halted = [this] {
    const LockGuard guard(lock_);
    return halted_;
  }();
  for (const size_t share : Running()) {
    const int rank = plan_->shares[share].rank;
    if (rank == exchange_.rank() || exchange_.HeardFrom(rank, halted)) continue;
    if (exchange_.Silence(rank, halted) < kPatience) continue;
    Lose(share, Cancelled("rank ", rank, " did not answer within ", kPatience.count(), " s"),
         Blame::kStopped);
  }
}

void Launch::Lose(size_t share, const absl::Status& why, Blame blame) {
  if (std::ranges::count(Running(), share) == 0) return;
  OnFailure(why, blame);
  End(share, kLost);
}

void Launch::End(size_t share, Progress progress, Tuple results) {
  {
    const LockGuard guard(lock_);
    if (progress_[share] != kRunning) return;
    progress_[share] = progress;
    for (size_t i = 0; i < results.size(); ++i) {
      results_[plan_->shares[share].results[i]] = std::move(results[i]);
    }
    if (--running_ > 0) return;
  }
  Settle();
}

// Nothing runs any more. A step that has succeeded need not wait for the parts to hear of it.
void Launch::Settle() {
  decltype(progress_) progress;
  std::optional<Blame> blame;
  {
    const LockGuard guard(lock_);
    progress = progress_;
    blame = blame_;
    if (blame) unsettled_ += std::ranges::count(progress, kEndedHolding);
  }
  const bool undo = blame.value_or(Blame::kFinal) != Blame::kFinal;
  std::vector<std::string> lines;
  for (size_t share = 0; share < progress.size(); ++share) {
    if (progress[share] == kEnded) continue;
    const SplitPlan::Share& part = plan_->shares[share];
    const auto in_doubt = [self = Self(), &part] {
      std::vector<std::string> doubts;
      doubts.reserve(part.takes.size());
      for (const std::string& node : part.takes) {
        doubts.push_back(Text("node ", Quoted(node), " on rank ", part.rank,
                              ": it may have taken something that was not put back"));
      }
      return doubts;
    };
    Message settle{Message::kSettle, step_, Pack(undo)};
    if (progress[share] == kLost || !blame) {
      if (blame) std::ranges::move(in_doubt(), std::back_inserter(lines));
      exchange_.Send(part.rank, std::move(settle), blame ? Link::kNow : Link::kWithTheNext);
      continue;
    }
    exchange_.Ask(part.rank, std::move(settle), [this, in_doubt](absl::StatusOr<Message>&& answer) {
      if (!answer.ok()) return OnSettled(in_doubt());
      auto kept = Unpack<std::vector<std::string>>(answer->fields);
      for (std::string& node : kept) node += ": what it took was not put back";
      OnSettled(std::move(kept));
    });
  }
  OnSettled(std::move(lines));
}

void Launch::OnSettled(std::vector<std::string> lines) {
  const Guard guard(*this);
  for (const std::string& line : lines) details_ += "\n  " + line;
  if (--unsettled_ > 0) return;
  concluded_.store(true, std::memory_order_release);
  const LockGuard table_guard(table_.lock_);
  table_.steps_.erase(step_);
  table_.halted_.erase(step_);
}

void LaunchTable::OnFailed(const Message& failed) {
  std::shared_ptr<Launch> launch;
  {
    const LockGuard guard(lock_);
    if (const auto entry = steps_.find(failed.subject); entry != steps_.end())
      launch = entry->second;
  }
  if (launch) launch->OnFailure(failed.error, Unpack<Blame>(failed.fields));
}

LaunchTable::Steps LaunchTable::Copy(const Steps& steps) const {
  const LockGuard guard(lock_);
  return steps;
}

void LaunchTable::Tick() {
  for (const auto& [step, launch] : Copy(halted_)) launch->GiveUpOnSilentRanks();
}

Deadline LaunchTable::oldest() const {
  const LockGuard guard(lock_);
  return steps_.empty() ? kNever : steps_.begin()->second->started_;
}

void LaunchTable::Sight(Census& census) {
  for (const auto& [step, launch] : Copy(steps_)) {
    const LockGuard guard(launch->lock_);
    const bool steady = launch->halted_ == kNever && launch->running_ > 0;
    census.steps.push_back(
        {step, launch->client_, steady ? static_cast<int>(launch->running_) : -1});
  }
}

}  // namespace millstream::cluster
