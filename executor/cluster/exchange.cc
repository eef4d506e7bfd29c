#include "millstream/executor/cluster/exchange.h"

#include <absl/cleanup/cleanup.h>

#include "millstream/executor/ready_queue.h"

namespace millstream::cluster {
namespace {

using executor::ReadyQueue;

// A longer gap between ticks means that this process was itself stopped, and could not have heard.
constexpr std::chrono::milliseconds kBlackout{500};

}  // namespace

Exchange::Exchange(std::unique_ptr<Transport> transport, size_t chunk_bytes, Handler& handler)
    : rank_(transport->rank()),
      size_(transport->size()),
      handler_(handler),
      link_(std::move(transport), chunk_bytes),
      health_(size_) {}

void Exchange::Start() {
  references_.emplace(rank_, [exchange = weak_from_this()](int lender, uint64_t loan) {
    if (const auto self = exchange.lock()) self->Send(lender, {Message::kRelease, loan});
  });
  poller_.Start();
}

bool Exchange::Leave(Deadline deadline) {
  poller_.Stop();
  left_ = true;
  for (int rank = 0; rank < size_; ++rank) {
    if (rank != rank_) SetHealth(rank, Unavailable("the cluster has been shut down"));
  }
  bool together = false;
  while (Clock::now() < deadline && !(together = link_.Leave())) {
    if (!link_.Poll() && !link_.transferring()) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }
  link_.Close();
  return together;
}

void Exchange::Send(int to, Message message, Link::Haste haste) {
  if (to == rank_) {
    Errand errand = Dispatch(rank_, std::move(message), /*has_time=*/false);
    if (errand.task) std::move(errand.task)();
    return;
  }
  if (message.kind != Message::kPing && message.kind != Message::kCensus) ++work_sent_;
  link_.Send(to, Encode(std::move(message), *references_), haste);
  if (haste == Link::kNow) poller_.Expect();
}

void Exchange::Ask(int to, Message question, Done<Message> done) {
  absl::Status health;
  {
    const LockGuard guard(lock_);
    health = health_[to];
    if (health.ok()) {
      question.ticket = ++last_ticket_;
      questions_[question.ticket] = {to, std::move(done)};
    }
  }
  Send(to, std::move(question));  // Even to a lame rank, which may recover and must then clean up.
  if (!health.ok()) std::move(done)(health);  // NOLINT(bugprone-use-after-move)
}

void Exchange::Answer(int to, uint64_t ticket, Message answer) {
  answer.ticket = ticket;
  if (ticket != 0) Send(to, std::move(answer));
}

absl::StatusOr<std::vector<Message>> Exchange::AskAll(
    std::vector<std::pair<int, Message>> questions) {
  for (const auto& [to, question] : questions) MILLSTREAM_RETURN_IF_ERROR(health(to));
  std::vector<Message> answers(questions.size());
  std::atomic<size_t> unanswered = questions.size();
  Doorbell bell;
  for (size_t i = questions.size(); i-- > 0;) {  // Rank 0 answers itself on this thread, so last.
    Ask(questions[i].first, std::move(questions[i].second), [&, i](absl::StatusOr<Message>&& got) {
      answers[i] = got.ok() ? *std::move(got) : Message{.error = got.status()};
      if (--unanswered == 0) bell.Ring();
    });
  }
  if (!questions.empty()) bell.Sleep();
  for (const Message& answer : answers) MILLSTREAM_RETURN_IF_ERROR(answer.error);
  return answers;
}

absl::Status Exchange::health(int rank) const {
  const LockGuard guard(lock_);
  return health_[rank];
}

void Exchange::SetHealth(int rank, const absl::Status& health) {
  std::vector<Done<Message>> hopeless;
  {
    const LockGuard guard(lock_);
    health_[rank] = health;
    for (auto next = questions_.begin(); next != questions_.end() && !health.ok();) {
      const auto question = next++;
      if (question->second.to != rank) continue;
      hopeless.push_back(std::move(question->second.done));
      questions_.erase(question);
    }
  }
  for (Done<Message>& done : hopeless) std::move(done)(health);
}

Clock::duration Exchange::Silence(int rank, Deadline since) const {
  return last_tick_.load() - std::max({since, link_.last_heard(rank), awake_since_.load()});
}

bool Exchange::Read(Poller::Role role) {
  if (left_ || reading_.exchange(true, std::memory_order_acquire)) return false;
  std::optional<Link::Arrival> arrival = link_.Poll();
  if (!arrival) {
    reading_.store(false, std::memory_order_release);
    return false;
  }
  ReadyQueue queue(nullptr);
  std::optional<ReadyQueue::Busy> leave_work_to_others;
  if (role == Poller::kBackground) leave_work_to_others.emplace();
  const bool has_time = role == Poller::kServer;
  Errand errand;
  {
    const absl::Cleanup next = [this] { reading_.store(false, std::memory_order_release); };
    Message message = std::move(arrival->message).Finish(arrival->from, *references_);
    errand = Dispatch(arrival->from, std::move(message), has_time);
  }
  queue.Drain();
  if (errand.task && !has_time) errand.pool->Post(std::move(errand.task));
  if (errand.task && has_time) std::exchange(errand.task, nullptr)();
  queue.Drain();
  return true;
}

Errand Exchange::Dispatch(int from, Message message, bool has_time) {
  if (message.kind == Message::kRelease) {
    references_->Release(message.subject);
    return {};
  }
  if (message.kind != Message::kAnswer) return handler_.Handle(from, std::move(message), has_time);
  Done<Message> done;
  {
    const LockGuard guard(lock_);
    if (auto question = questions_.extract(message.ticket))
      done = std::move(question.mapped().done);
  }
  if (done) std::move(done)(std::move(message));
  return {};
}

void Exchange::Tick() {
  const Deadline now = Clock::now();
  if (now - last_tick_.exchange(now) > kBlackout) awake_since_ = now;
  ReadyQueue queue(nullptr);
  {
    const ReadyQueue::Busy leave_work_to_others;
    link_.Tidy();
    handler_.Tick();
  }
  queue.Drain();
}

}  // namespace millstream::cluster
