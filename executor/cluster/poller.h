#pragma once

#include <atomic>
#include <thread>

#include <absl/functional/function_ref.h>

#include "millstream/core/blocking.h"
#include "millstream/executor/cluster/link.h"

namespace millstream::cluster {

// Decides which thread looks for messages, and how often. MPI cannot sleep until one comes, so a
// rank polls without a pause while traffic is recent, and ever more rarely when it is not.
//
// A thread that wants a message polls for it itself, which saves waking it: a blocked caller for a
// moment, a worker's main thread for good. When none does, a background thread takes over. That one
// never computes, so heartbeats are answered however busy the rank is.
class Poller {
 public:
  enum Role : uint8_t { kCaller, kServer, kBackground };

  class Reader {
   public:
    // Handles one message, if there is one. Any number of threads may call it at once.
    virtual bool Read(Role role) = 0;

    // Called on the background thread every kTick or so.
    virtual void Tick() = 0;

   protected:
    ~Reader() = default;
  };

  // While one of these exists, its thread is about to poll, so nobody need be woken for that.
  class Attendance {
   public:
    explicit Attendance(Poller& poller) : poller_(poller) { ++poller_.attendants_; }
    Attendance(const Attendance&) = delete;
    Attendance& operator=(const Attendance&) = delete;
    ~Attendance() { --poller_.attendants_; }

    // Polls until `satisfied()`, or until that is unlikely to be soon.
    void Poll(absl::FunctionRef<bool()> satisfied);

   private:
    Poller& poller_;
  };

  static constexpr std::chrono::milliseconds kTick{20};

  Poller(const Link& link, Reader& reader) : link_(link), reader_(reader) {}

  void Start();
  void Stop();  // Joins the background thread.

  // Polls until `finished()`, and runs what the messages ask for.
  void Serve(absl::FunctionRef<bool()> finished);

  // A message has been sent, so an answer may be near.
  void Expect();

 private:
  void RunInBackground();
  void HandOver();
  bool IsTransferring(Deadline now) const;
  Clock::duration QuietFor(Deadline now) const;
  void Breathe(Deadline now);
  void Rest(Doorbell& bell, std::atomic<bool>* resting);

  const Link& link_;
  Reader& reader_;
  std::atomic<Deadline> sent_ = Clock::now();
  std::atomic<int> attendants_ = 0;
  std::atomic<bool> polled_ = false;  // By another thread, since the background thread last looked.
  std::atomic<bool> server_resting_ = false;
  std::atomic<int> crowding_ = 0;  // Rises with each slow yield, and falls with each quick one.
  std::atomic<Deadline> crowded_until_ = Deadline();
  std::atomic<bool> stopped_ = false;
  Doorbell server_bell_;
  Doorbell background_bell_;
  std::thread background_;
};

}  // namespace millstream::cluster
