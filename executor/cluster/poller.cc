#include "millstream/executor/cluster/poller.h"

#include <algorithm>

namespace millstream::cluster {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

// A few times what a sleep would add to an exchange.
constexpr microseconds kBusyPolling{200};

// After that, each pause is this fraction of the silence so far, which bounds the share of time
// that a late answer loses.
constexpr int kSilencePerPause = 8;
constexpr milliseconds kLongestPause{4};

// How long the other threads may neglect to poll before the background thread does.
constexpr milliseconds kNeglect{1};

// A transfer of which no chunk has finished for this long is slow or stuck, and needs no haste.
constexpr milliseconds kSlowTransfer{200};

// A yield that takes this long has lost the core for a whole time slice, to a thread that computes.
// After a few of those, the shortest sleep is quicker for a while: the kernel favours a sleeper.
constexpr milliseconds kSlowYield{1};
constexpr int kCrowdingPerSlowYield = 8;
constexpr int kCrowded = 20;
constexpr milliseconds kCrowdedFor{100};
constexpr microseconds kNap{10};

}  // namespace

void Poller::Start() {
  background_ = std::thread([this] { RunInBackground(); });
}

void Poller::Stop() {
  stopped_ = true;
  background_bell_.Ring();
  if (background_.joinable()) background_.join();
}

void Poller::Attendance::Poll(absl::FunctionRef<bool()> satisfied) {
  const Deadline give_up = Clock::now() + kBusyPolling;
  while (!satisfied()) {
    poller_.polled_.store(true, std::memory_order_relaxed);
    const bool read = poller_.reader_.Read(kCaller);
    if (read && satisfied()) return;
    const Deadline now = Clock::now();
    if (now > give_up && !poller_.IsTransferring(now)) return poller_.HandOver();
    if (!read) poller_.Breathe(now);
  }
}

void Poller::Serve(absl::FunctionRef<bool()> finished) {
  const Attendance attendance(*this);
  while (!finished()) {
    polled_.store(true, std::memory_order_relaxed);
    if (!reader_.Read(kServer)) Rest(server_bell_, &server_resting_);
  }
}

void Poller::RunInBackground() {
  Deadline next_tick;
  while (!stopped_) {
    const Deadline now = Clock::now();
    if (polled_.exchange(false, std::memory_order_relaxed) || server_resting_) {
      background_bell_.Sleep(now + std::clamp<Clock::duration>(QuietFor(now), kNeglect, kTick));
    } else if (!reader_.Read(kBackground)) {
      Rest(background_bell_, nullptr);
    }
    if (now < next_tick) continue;
    next_tick = now + kTick;
    reader_.Tick();
  }
}

void Poller::Expect() {
  sent_.store(Clock::now(), std::memory_order_relaxed);
  if (attendants_ == 0) return HandOver();
  if (server_resting_) server_bell_.Ring();
}

void Poller::HandOver() {
  polled_.store(false, std::memory_order_relaxed);
  background_bell_.Ring();
}

Clock::duration Poller::QuietFor(Deadline now) const {
  return now - std::max(sent_.load(std::memory_order_relaxed), link_.last_heard());
}

bool Poller::IsTransferring(Deadline now) const {
  return link_.transferring() && QuietFor(now) < kSlowTransfer;
}

// Between two busy polls. The rank that will answer may be waiting for this core.
void Poller::Breathe(Deadline now) {
  if (now < crowded_until_.load(std::memory_order_relaxed))
    return std::this_thread::sleep_for(kNap);
  std::this_thread::yield();
  const Deadline later = Clock::now();
  const int change = later - now > kSlowYield ? kCrowdingPerSlowYield : -1;
  const int crowding = std::clamp(crowding_.load(std::memory_order_relaxed) + change, 0, kCrowded);
  crowding_.store(crowding, std::memory_order_relaxed);
  if (crowding == kCrowded) crowded_until_.store(later + kCrowdedFor, std::memory_order_relaxed);
}

void Poller::Rest(Doorbell& bell, std::atomic<bool>* resting) {
  const Deadline now = Clock::now();
  const Clock::duration quiet = QuietFor(now);
  if (quiet < kBusyPolling || IsTransferring(now)) return Breathe(now);
  if (resting != nullptr) *resting = true;
  const auto pause = std::min<Clock::duration>(quiet / kSilencePerPause, kLongestPause);
  if (pause < kSlowYield && now < crowded_until_.load(std::memory_order_relaxed)) {
    std::this_thread::sleep_for(pause);  // A doorbell would yield first.
  } else {
    bell.Sleep(now + pause);
  }
  if (resting != nullptr) *resting = false;
}

}  // namespace millstream::cluster
