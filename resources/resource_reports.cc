// How a resource describes itself: in errors, in a WaitReport, and to a trace.
#include "millstream/resources/client.h"
#include "millstream/resources/resource.h"
#include "millstream/resources/snapshot.h"
#include "millstream/resources/wait_report.h"

namespace millstream {

std::string Resource::Title() const {
  if (device_ == nullptr && name_.name.empty()) return Text("the ", kind_);
  const bool default_container = name_.container == ResourceName::kDefaultContainer;
  return Text(kind_, " ",
              Quoted(default_container ? name_.name : name_.container + "/" + name_.name));
}

std::string Resource::Describe() const {
  const LockGuard guard(lock_);
  return Text(Title(), " (", destroyed() ? "destroyed" : State(), ")");
}

std::string Resource::Reason(const Waiter& waiter) const {
  const WaitList& list = *waiter.list_;
  return Text(list.purpose_, " ", Title(), " (", State(), ")",
              list.key_name_.empty() ? "" : Text(" at ", list.key_name_, " ", waiter.ticket_.first),
              waiter.Progress());
}

void Resource::ReportWaits(WaitReport& report, size_t most) const {
  const LockGuard guard(lock_);
  size_t unseen = parked_;
  for (const WaitList* list : lists_) {
    for (const auto& [ticket, waiter] : list->waiters_) {
      if (parked_ - unseen == most || report.entries.size() == most) break;
      --unseen;
      WaitReport::Entry entry{waiter->client_ != nullptr ? waiter->client_->title() : "the host",
                              std::string(waiter->who_), Title(), Reason(*waiter)};
      WaitReport::Entry* const last = report.entries.empty() ? nullptr : &report.entries.back();
      if (last != nullptr && last->step == entry.step && last->node == entry.node &&
          last->reason == entry.reason) {
        ++last->count;
      } else {
        report.entries.push_back(std::move(entry));
      }
    }
  }
  report.left_out += unseen;
}

void Resource::SetObserver(std::shared_ptr<ResourceObserver> observer) {
  const LockGuard guard(lock_);
  if (observer == observer_) return;
  const std::optional<uint32_t> number = observer ? observer->Accept(*this) : std::nullopt;
  observed_as_ = number.value_or(0);
  observer_ = number ? std::move(observer) : nullptr;
  Publish();
}

void Resource::SendSnapshot() const {
  Snapshot snapshot;
  snapshot.closed = destroyed();
  if (!destroyed()) Depict(snapshot);
  snapshot.waiters = parked_;
  for (const WaitList* list : lists_) {
    for (const auto& [ticket, waiter] : list->waiters_) {
      if (snapshot.waiting.size() == Snapshot::kMostWaiting) break;
      snapshot.waiting.push_back(waiter->client_ != nullptr ? waiter->client_->number() : 0);
    }
  }
  observer_->OnChange(observed_as_, snapshot);
}

}  // namespace millstream
