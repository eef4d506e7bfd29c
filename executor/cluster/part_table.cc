#include "millstream/executor/cluster/part_table.h"

#include "millstream/executor/planner.h"

namespace millstream::cluster {
namespace {

absl::StatusOr<std::shared_ptr<const PartPlan>> Compile(
    const Message& install, const std::shared_ptr<executor::SessionRuntime>& runtime) try {
  MILLSTREAM_ASSIGN_OR_RETURN(ReceivedPart received, ReadPart(install, runtime->ops()));
  const auto terms = Unpack<PartTerms>(install.fields);
  auto part = std::make_shared<PartPlan>();
  part->channels_out = PartPlan::Bind(received.program);
  part->step_takes = terms.takes;
  received.program.can_undo = !terms.writes;
  MILLSTREAM_ASSIGN_OR_RETURN(part->plan, executor::Planner(runtime, received.library)
                                              .PlanPart(std::move(received.program), terms.title));
  return part;
} catch (...) {
  return CurrentExceptionAsStatus();
}

}  // namespace

Errand PartTable::Install(int from, Message install,
                          std::shared_ptr<executor::SessionRuntime> runtime) {
  const auto installed = std::make_shared<Installed>(Installed{std::move(runtime)});
  {
    const LockGuard guard(lock_);
    plans_[install.subject] = installed;
  }
  auto compile = [this, from, installed, install = std::move(install)] {
    const auto plan = Compile(install, installed->runtime);
    std::vector<Task> early_starts;
    {
      const LockGuard guard(lock_);
      installed->plan = plan;
      early_starts.swap(installed->early_starts);
    }
    exchange_.Answer(from, install.ticket,
                     {.error = InContext(Text("rank ", exchange_.rank()), plan.status())});
    for (Task& start : early_starts) installed->runtime->pool().Post(std::move(start));
  };
  return {std::move(compile), &installed->runtime->pool()};
}

void PartTable::Forget(Id plan) {
  decltype(plans_)::node_type forgotten;  // Its functions have plans of their own to forget.
  const LockGuard guard(lock_);
  forgotten = plans_.extract(plan);
}

void PartTable::ForgetPlansOf(const executor::SessionRuntime& runtime) {
  std::vector<Id> plans;
  {
    const LockGuard guard(lock_);
    for (const auto& [id, installed] : plans_) {
      if (installed->runtime.get() == &runtime) plans.push_back(id);
    }
  }
  for (const Id plan : plans) Forget(plan);
}

Errand PartTable::Handle(int from, Message message, bool has_time) {
  const std::shared_ptr<Part> part = FindOrMake(message.subject, message.kind == Message::kStart);
  if (message.kind == Message::kStart) return Start(part, std::move(message));
  if (message.kind == Message::kValue) {
    if (part && has_time) {
      return {
          [part, value = std::move(message)]() mutable { part->Deliver(std::move(value), true); }};
    }
    if (part) part->Deliver(std::move(message), /*has_time=*/false);
  } else if (message.kind == Message::kSettle) {
    const auto kept =
        part ? part->Settle(Unpack<bool>(message.fields)) : std::vector<std::string>();
    exchange_.Answer(from, message.ticket, {.fields = Pack(kept)});
  } else {
    if (part) message.kind == Message::kStop ? part->Stop() : part->Abort();
    exchange_.Send(from, {Message::kHeard});
  }
  return {};
}

Errand PartTable::Start(std::shared_ptr<Part> part, Message start) {
  {
    const LockGuard guard(lock_);
    if (const auto entry = plans_.find(Unpack<Id>(start.fields)); entry != plans_.end()) {
      const std::shared_ptr<Installed>& installed = entry->second;
      Task task = [installed, part = std::move(part), start = std::move(start)]() mutable {
        part->Start(*installed->plan, std::move(start));
      };
      if (installed->plan) return {std::move(task), &installed->runtime->pool()};
      installed->early_starts.push_back(std::move(task));
      return {};
    }
  }
  part->Start(Cancelled("the session is closed"), std::move(start));  // NOLINT(*-use-after-move)
  return {};
}

void PartTable::ExpectOwn(Id step, std::shared_ptr<Client> caller) {
  const LockGuard guard(lock_);
  Make(step, std::move(caller));
}

std::shared_ptr<Part> PartTable::FindOrMake(Id step, bool starts) {
  const int origin = OriginOf(step);
  const LockGuard guard(lock_);
  const bool is_to_come = origin != exchange_.rank() && step > last_started_[origin];
  if (starts) last_started_[origin] = step;
  if (const auto part = parts_.find(step); part != parts_.end()) return part->second;
  return is_to_come || starts ? Make(step, nullptr) : nullptr;
}

std::shared_ptr<Part> PartTable::Make(Id step, std::shared_ptr<Client> caller) {
  const auto erase = [this, step] {
    const LockGuard guard(lock_);
    parts_.erase(step);  // Whoever has finished the part still holds it.
  };
  return parts_[step] = std::make_shared<Part>(exchange_, step, erase, std::move(caller));
}

std::vector<std::shared_ptr<Part>> PartTable::Parts() {
  std::vector<std::shared_ptr<Part>> parts;
  const LockGuard guard(lock_);
  parts.reserve(parts_.size());
  for (const auto& [step, part] : parts_) parts.push_back(part);
  return parts;
}

void PartTable::AbortAll() {
  for (const auto& part : Parts()) {
    part->Abort();
    part->Settle(/*undo=*/false);
  }
}

void PartTable::Sight(Census& census) {
  for (const auto& part : Parts()) {
    if (auto sighting = part->Sight()) census.parts.push_back(*std::move(sighting));
  }
}

}  // namespace millstream::cluster
