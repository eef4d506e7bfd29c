#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "millstream/core/hash_map.h"
#include "millstream/core/task_runner.h"
#include "millstream/executor/cluster/poller.h"

namespace millstream::cluster {

// What is left to do for a message, if that may take long.
struct Errand {
  Task task = nullptr;
  TaskRunner* pool = nullptr;  // Runs it, unless the thread that read the message has time.
};

// Sends messages to any rank, this one included, and gives those that arrive to a handler.
// Thread-safe, and always owned by a shared_ptr.
class Exchange final : public std::enable_shared_from_this<Exchange>, Poller::Reader {
 public:
  class Handler {
   public:
    // Gets each other rank's messages in order, and must not block or compute. This rank's own come
    // at once, on the thread that sends them. `has_time` tells whether it will run the errand.
    virtual Errand Handle(int from, Message message, bool has_time) = 0;

    // Called on the background thread every Poller::kTick or so.
    virtual void Tick() = 0;

   protected:
    ~Handler() = default;
  };

  Exchange(std::unique_ptr<Transport> transport, size_t chunk_bytes, Handler& handler);

  int rank() const { return rank_; }
  int size() const { return size_; }
  Poller& poller() { return poller_; }

  Id NewId() { return (static_cast<Id>(rank_) << kSerialBits) | ++last_serial_; }

  void Start();

  // Stops polling, fails the open questions, and then leaves the job, if all ranks do by
  // `deadline`. Returns whether they did. Afterwards nothing is sent.
  bool Leave(Deadline deadline);

  // Call these three with no lock held that a handler or `done` takes.

  void Send(int to, Message message, Link::Haste haste = Link::kNow);

  // `done` gets the answer, which may hold an error; or UNAVAILABLE once the rank is lame.
  void Ask(int to, Message question, Done<Message> done) ABSL_LOCKS_EXCLUDED(lock_);

  // Does nothing if `ticket` is zero, as it is in a message that was merely sent.
  void Answer(int to, uint64_t ticket, Message answer);

  // Asks each rank, and blocks until all have answered. Fails with the first error.
  absl::StatusOr<std::vector<Message>> AskAll(std::vector<std::pair<int, Message>> questions);

  // UNAVAILABLE while the rank is lame, and after Leave().
  absl::Status health(int rank) const ABSL_LOCKS_EXCLUDED(lock_);
  void SetHealth(int rank, const absl::Status& health) ABSL_LOCKS_EXCLUDED(lock_);

  // Grows whenever this rank sends another something that could wake a step.
  uint64_t work_sent() const { return work_sent_.load(std::memory_order_relaxed); }

  // How long the rank has shown no sign of life, counting from `since` at the earliest.
  Clock::duration Silence(int rank, Deadline since) const;
  bool HeardFrom(int rank, Deadline since) const { return link_.last_heard(rank) > since; }

 private:
  struct Question {
    int to;
    Done<Message> done;
  };

  bool Read(Poller::Role role) override;
  void Tick() override;
  Errand Dispatch(int from, Message message, bool has_time) ABSL_LOCKS_EXCLUDED(lock_);

  const int rank_;
  const int size_;
  Handler& handler_;
  Link link_;
  Poller poller_{link_, *this};
  std::optional<References> references_;
  std::atomic<bool> reading_ = false;  // Keeps messages in order from the link to the handler.
  std::atomic<bool> left_ = false;
  std::atomic<uint64_t> last_serial_ = 0;
  std::atomic<uint64_t> work_sent_ = 0;
  std::atomic<Deadline> last_tick_ = Clock::now();
  std::atomic<Deadline> awake_since_ = Clock::now();

  mutable Lock lock_;
  std::vector<absl::Status> health_ ABSL_GUARDED_BY(lock_);
  HashMap<uint64_t, Question> questions_ ABSL_GUARDED_BY(lock_);
  uint64_t last_ticket_ ABSL_GUARDED_BY(lock_) = 0;
};

}  // namespace millstream::cluster
