// All that a cluster needs of a network. libmillstream_mpi.so provides it; tests bring their own.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "millstream/core/status.h"
#include "millstream/core/timer.h"

namespace millstream {

// Carries bytes between ranks in two lanes: packets, which come unannounced, and blocks, for which
// the receiver provides the memory. Within a lane, what one rank sends to another arrives in order.
// What is sent to a rank that has failed never arrives, and nothing says so.
//
// No call waits for another rank, and nothing moves unless Poll() is called. Not thread-safe.
class Transport {
 public:
  static constexpr size_t kLargestPacket = size_t{60} << 10;
  static constexpr size_t kLargestBlock = size_t{1} << 30;

  struct Packet {
    int from;
    std::string_view bytes;  // Valid until the next Poll().
  };

  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  virtual void SendPacket(int to, std::string bytes) = 0;

  // The memory is in use until Poll() calls `done`, which must not call the transport.
  virtual void SendBlock(int to, std::span<const std::byte> block, Task done) = 0;
  virtual void ReceiveBlock(int from, std::span<std::byte> block, Task done) = 0;

  // The next packet, if one has come. It may be empty.
  virtual std::optional<Packet> Poll() = 0;

  // Call it between polls, after the last send, until it returns true: every rank has then called
  // it, and no packet is on its way. A transport that is destroyed before that has failed its job.
  virtual bool Leave() = 0;
};

// What the plug-in exports under the name kTransportSymbol. Without a `launcher`, it joins only a
// job that the program has initialised MPI for, and otherwise returns null. The caller owns the
// result.
using TransportEntry = Transport*(bool launcher, absl::Status& error);
inline constexpr const char* kTransportSymbol = "millstream_mpi_transport";

}  // namespace millstream
