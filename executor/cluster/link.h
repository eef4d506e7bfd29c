#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "millstream/devices/mpi/transport.h"
#include "millstream/executor/cluster/encoding.h"

namespace millstream::cluster {

// Carries messages of any size over a transport. One rank's messages to another arrive in order,
// except that heartbeats overtake large tensors. Thread-safe, and never waits for another rank.
//
// The heads of messages form a stream of bytes, cut into packets. The bulk goes from the sender's
// tensor straight into the receiver's, in chunks.
class Link {
 public:
  enum Haste : uint8_t { kNow, kWithTheNext };

  struct Arrival {
    int from;
    Decoder message;
  };

  Link(std::unique_ptr<Transport> transport, size_t chunk_bytes);

  void Send(int to, Encoded message, Haste haste) ABSL_LOCKS_EXCLUDED(lock_);

  // Sends what has been waiting for a next message, and frees spare memory.
  void Tidy() ABSL_LOCKS_EXCLUDED(lock_);

  // Moves things on, and returns a message if one is whole.
  std::optional<Arrival> Poll() ABSL_LOCKS_EXCLUDED(lock_);

  // Whether bulk is on its way, which moves only as fast as Poll() is called.
  bool transferring() const { return unfinished_chunks_.load(std::memory_order_relaxed) > 0; }

  // When a packet or a chunk last went between this rank and another; and any other.
  Deadline last_heard(int rank) const { return peers_[rank].heard.load(std::memory_order_relaxed); }
  Deadline last_heard() const { return heard_.load(std::memory_order_relaxed); }

  // See Transport::Leave(). From the first call on, nothing more is sent.
  bool Leave() ABSL_LOCKS_EXCLUDED(lock_);

  // Destroys the transport. Afterwards nothing is sent or received.
  void Close() ABSL_LOCKS_EXCLUDED(lock_);

 private:
  struct Incoming {
    Decoder message;
    size_t chunks_to_come = 0;
  };
  struct Chunk {
    Tensor memory;
    size_t offset;
    size_t bytes;
    Incoming* of;
  };
  struct Peer {
    std::string unsent;
    std::string unread;             // The start of a head that goes on in the next packet.
    std::deque<Incoming> arriving;  // Those that wait for bulk, or behind one that does.
    std::deque<Chunk> unrequested;
    int requested = 0;
    std::atomic<Deadline> heard = Deadline();
  };

  void Flush(int to) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Read(const Transport::Packet& packet) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Accept(int from, Decoder message, size_t chunk_bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Advance(int from) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Hear(int from);

  const size_t chunk_bytes_;
  const std::shared_ptr<LandingGround> ground_ = std::make_shared<LandingGround>();
  std::vector<Peer> peers_;  // The lock guards all but `heard`.
  std::atomic<Deadline> heard_ = Clock::now();
  std::atomic<size_t> unfinished_chunks_ = 0;
  Lock lock_;
  std::unique_ptr<Transport> transport_ ABSL_GUARDED_BY(lock_);
  std::deque<Arrival> arrived_ ABSL_GUARDED_BY(lock_);
  std::vector<int> advanced_;  // The ranks from which a chunk has come in this poll.
  bool leaving_ ABSL_GUARDED_BY(lock_) = false;
};

}  // namespace millstream::cluster
