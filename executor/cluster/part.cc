#include "millstream/executor/cluster/part.h"

#include "millstream/executor/job.h"
#include "millstream/executor/passes/partition_ranks.h"
#include "millstream/ops/control_flow_ops.h"

namespace millstream::cluster {
namespace {

struct Route {
  int channel;
  int to;
};

absl::Status Abandoned() {
  return Aborted("the step was given up while it waited for another rank");
}

}  // namespace

// Lends a lock to the nodes that read it. When a failure makes them let go, ops on other ranks may
// still be in the critical section, so the lock goes to the part instead.
class Part::HeldLock final : public Buffer {
 public:
  HeldLock(Tensor lock, Part& part) : lock_(std::move(lock)), part_(part.weak_from_this()) {}

  Tensor ToTensor() { return {lock_.dtype(), lock_.shape(), this, lock_.mutable_data()}; }

 private:
  ~HeldLock() override {
    const auto part = std::static_pointer_cast<Part>(part_.lock());
    if (!part || !part->failed_) return;
    const LockGuard guard(part->lock_);
    if (!part->ended_) part->locks_.push_back(std::move(lock_));
  }

  Tensor lock_;
  const std::weak_ptr<Resource> part_;
};

std::vector<int> PartPlan::Bind(executor::Program& part) {
  std::vector<int> channels_out;
  for (const auto& node : part.nodes) {
    const auto route = [&] {
      return std::make_shared<Route>(
          Route{static_cast<int>(*node->attrs.Get<int64_t>("channel")),
                static_cast<int>(node->attrs.Get<int64_t>("rank").value_or(0))});
    };
    if (node->Is(executor::kSendOp)) {
      node->kernel = {.run = Part::Send, .state = route(), .needs_frame = true};
      channels_out.push_back(route()->channel);
    } else if (node->Is(executor::kReceiveOp)) {
      node->kernel = {.run = Part::Receive, .state = route(), .waits = true};
    } else if (node->Is(executor::kHoldOp)) {
      node->kernel = {.run = Part::Hold, .needs_frame = true};
    } else if (node->Is(executor::kOfferOp)) {
      node->kernel = executor::IdentityKernel();
    } else if (node->Is(executor::kBranchOp)) {
      node->kernel = ops::BranchKernel(*node->attrs.Get<std::string>("chooser"));
    }
  }
  return channels_out;
}

Part::Part(Exchange& exchange, Id step, Task on_finished, std::shared_ptr<Client> caller)
    : Resource(kKind),
      exchange_(exchange),
      step_(step),
      caller_(std::move(caller)),
      on_finished_(std::move(on_finished)) {}

void Part::Start(absl::StatusOr<std::shared_ptr<const PartPlan>> plan, Message start) {
  if (caller_) caller_->Enter();
  start.error.Update(plan.status());
  if (!start.error.ok())
    return OnEnd(start.ticket, InContext(Text("rank ", exchange_.rank()), start.error));
  plan_ = *std::move(plan);
  plan_->plan->Start(
      {start.tensors.data(), start.tensors.size()},
      {.cancel = stop_.get_token(), .client = caller_.get()},
      [self = shared_from_this(), this, ticket = start.ticket](absl::StatusOr<Tuple>&& results) {
        OnEnd(ticket, std::move(results));
      },
      this);
}

// Another rank may have taken an element already, which would be lost if this part gave up anywhere
// but at a wait. So a stop that came early takes effect only now.
void Part::OnStart(executor::Job& job) {
  if (plan_->step_takes) job.lookout().Commit();
  inbox_ = &job.control();
  bool stopped = false;
  {
    const LockGuard guard(lock_);
    client_ = &job.client();
    stopped = stopped_;
  }
  if (stopped) stop_.request_stop();
}

void Part::Stop() {
  bool running = false;
  {
    const LockGuard guard(lock_);
    stopped_ = true;
    running = client_ != nullptr;
  }
  if (running) stop_.request_stop();
}

void Part::Abort() {
  aborted_ = true;
  executor::ReadyQueue::Deferring([this] {
    Stop();
    Guard guard(*this);
    EndWaits(guard, receives_, Abandoned());
  });
}

void Part::OnFailure(const absl::Status& error, bool while_waiting, bool can_retry) {
  const bool failed_before = failed_.exchange(true);
  const bool stopped = failed_before || stop_.stop_requested();
  const bool interrupted = stopped && absl::IsCancelled(error);
  if (interrupted && while_waiting) {
    exchange_.Send(OriginOf(step_), {Message::kFailed, step_, Pack(Blame::kStopped), {}, error});
  } else if (interrupted && !failed_before) {
    exchange_.Send(OriginOf(step_), {Message::kFailed,
                                     step_,
                                     Pack(Blame::kStopped),
                                     {},
                                     Cancelled("rank ", exchange_.rank(), " was computing")});
  } else if (!failed_before && !aborted_) {
    const Blame blame = can_retry ? Blame::kTransient : Blame::kFinal;
    exchange_.Send(OriginOf(step_), {Message::kFailed, step_, Pack(blame), {}, error});
  }
  if (!failed_before) Abort();
}

void Part::OnTake(const executor::PlanNode& node, Undo undo) {
  const LockGuard guard(lock_);
  takes_.push_back({&node, std::move(undo)});
}

void Part::OnEnd(uint64_t ticket, absl::StatusOr<Tuple> results) {
  std::optional<bool> undo;
  bool holds = false;
  {
    const LockGuard guard(lock_);
    ended_ = true;
    client_ = nullptr;
    holds = !takes_.empty() || !locks_.empty();
    undo = holds ? std::exchange(undo_, std::nullopt) : false;
  }
  if (undo) Settle(*undo);
  if (caller_) caller_->Leave();
  Message answer{.fields = Pack(holds), .error = results.status()};
  if (results.ok()) answer.tensors = *std::move(results);
  exchange_.Answer(OriginOf(step_), ticket, std::move(answer));
}

std::vector<std::string> Part::Settle(bool undo) {
  std::vector<Take> takes;
  std::vector<Tensor> locks;
  Task on_finished;
  {
    const LockGuard guard(lock_);
    undo_ = undo;
    if (!ended_) return {};
    takes.swap(takes_);
    locks.swap(locks_);
    on_finished = std::exchange(on_finished_, nullptr);
  }
  std::vector<std::string> kept;
  for (Take& take : takes) {
    if (!undo || !take.undo || !std::move(take.undo)()) kept.push_back(take.node->Title());
  }
  if (on_finished) std::move(on_finished)();
  return kept;
}

Part::Channel& Part::ChannelAt(int channel) {
  if (std::cmp_greater_equal(channel, channels_.size())) channels_.resize(channel + 1);
  return channels_[channel];
}

Part& Part::Of(const Call& call) {
  return static_cast<Part&>(
      *static_cast<executor::Step::Frame&>(*call.frame).job.verdict().overseer);
}

absl::Status Part::Send(const Call& call) {
  Part& part = Of(call);
  const auto [channel, to] = call.state<Route>();
  Message message{Message::kValue, part.step_, Pack(channel)};
  const bool dead = call.input_count > 1 && call.input(1).scalar<int32_t>() != 0;
  if (!dead) message.tensors.push_back(call.TakeInput(0));
  {
    const LockGuard guard(part.lock_);
    part.ChannelAt(channel).state = Channel::kSent;
  }
  part.exchange_.Send(to, std::move(message));
  return absl::OkStatus();
}

// A deadline does not end this wait: in one process the value would simply be on its way.
absl::Status Part::Receive(const Call& call) {
  Part& part = Of(call);
  const int channel = call.state<Route>().channel;
  part.Submit<Tensor>(
      {part.receives_, channel}, {.client = call.frame->wait.client},
      [&call](absl::StatusOr<Tensor>&& value) {
        if (!value.ok()) return call.frame->Finish(value.status());
        call.output(1) = Tensor::Scalar(value->has_value());
        call.output(0) = *std::move(value);
        call.frame->Finish(absl::OkStatus());
      },
      [&part, channel](Guard&) ABSL_NO_THREAD_SAFETY_ANALYSIS -> Outcome<Tensor> {
        if (part.aborted_) return Abandoned();
        Channel& slot = part.ChannelAt(channel);
        if (slot.state == Channel::kArrived) return std::move(slot.value);
        slot.state = Channel::kAwaited;
        return kKeepWaiting;
      });
  return absl::OkStatus();
}

void Part::Deliver(Message value, bool has_time) {
  if (!value.error.ok()) {
    return OnFailure(InContext(Text("rank ", exchange_.rank()), value.error), false, false);
  }
  std::optional<executor::ReadyQueue> queue;
  if (has_time) queue.emplace(inbox_);
  {
    const int channel = Unpack<int>(value.fields);
    Guard guard(*this);
    ChannelAt(channel) = {Channel::kArrived,
                          value.tensors.empty() ? Tensor() : std::move(value.tensors[0])};
    Serve(guard, receives_, channel, channel);
  }
  if (queue) queue->Drain();
}

absl::Status Part::Hold(const Call& call) {
  call.output(0) = (new HeldLock(call.TakeInput(0), Of(call)))->ToTensor();
  return absl::OkStatus();
}

std::optional<Census::Part> Part::Sight() const {
  const LockGuard guard(lock_);
  if (client_ == nullptr) return std::nullopt;
  Census::Part part{.step = step_, .client = Census::IdOf(client_)};
  for (int channel = 0; std::cmp_less(channel, channels_.size()); ++channel) {
    if (channels_[channel].state == Channel::kAwaited) part.awaited.push_back(channel);
  }
  for (const int channel : plan_->channels_out) {
    const bool sent =
        std::cmp_less(channel, channels_.size()) && channels_[channel].state == Channel::kSent;
    if (!sent) part.unsent.push_back(channel);
  }
  return part;
}

}  // namespace millstream::cluster
