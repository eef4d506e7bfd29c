// The transport on MPI 3, with the standard's calls alone. It has a communicator of its own, so it
// never sees the host program's messages.
#include <array>
#include <memory>
#include <tuple>
#include <vector>

#include <mpi.h>

#include "millstream/core/log.h"
#include "millstream/devices/mpi/transport.h"

namespace millstream::mpi {
namespace {

enum Tag : uint8_t { kPacketTag, kBlockTag };

class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(bool finalizes) : finalizes_(finalizes) {
    MPI_Comm_dup(MPI_COMM_WORLD, &ranks_);
    MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(ranks_, &rank_);
    MPI_Comm_size(ranks_, &size_);
    peers_.resize(size_);
  }

  ~MpiTransport() override {
    if (!left_) {
      // Finalising would wait for the rank that is lost, and MPI may yet touch these buffers.
      std::ignore = buffers_.release();
      return;
    }
    if (requests_[0] != MPI_REQUEST_NULL) MPI_Cancel(requests_.data());
    MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
    MPI_Comm_free(&ranks_);
    if (finalizes_) MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void SendPacket(int to, std::string bytes) override {
    auto packet = std::make_unique<std::string>(std::move(bytes));
    const std::string& kept = *packet;
    peers_[to].written_to = true;
    Begin(
        to, [packet = std::move(packet)] {},
        [&](MPI_Request* request) {
          return MPI_Isend(kept.data(), Count(kept), MPI_BYTE, to, kPacketTag, ranks_, request);
        });
  }

  void SendBlock(int to, std::span<const std::byte> block, Task done) override {
    Begin(to, std::move(done), [&](MPI_Request* request) {
      return MPI_Isend(block.data(), Count(block), MPI_BYTE, to, kBlockTag, ranks_, request);
    });
  }

  void ReceiveBlock(int from, std::span<std::byte> block, Task done) override {
    Begin(from, std::move(done), [&](MPI_Request* request) {
      return MPI_Irecv(block.data(), Count(block), MPI_BYTE, from, kBlockTag, ranks_, request);
    });
  }

  std::optional<Packet> Poll() override {
    if (requests_[0] == MPI_REQUEST_NULL) {
      MPI_Irecv(buffers_->packet.data(), kLargestPacket, MPI_BYTE, MPI_ANY_SOURCE, kPacketTag,
                ranks_, requests_.data());
    }
    if (requests_.size() > 1) FinishTransfers();
    int arrived = 0;
    MPI_Status status;
    if (MPI_Test(requests_.data(), &arrived, &status) != MPI_SUCCESS || arrived == 0) {
      return std::nullopt;
    }
    int count = 0;
    MPI_Get_count(&status, MPI_BYTE, &count);
    return Packet{status.MPI_SOURCE, {buffers_->packet.data(), static_cast<size_t>(count)}};
  }

  // A synchronous send ends only once it has been received, and so have all the packets before it.
  bool Leave() override {
    for (int to = 0; to < size_; ++to) {
      if (!std::exchange(peers_[to].written_to, false)) continue;
      Begin(
          to, [] {},
          [&](MPI_Request* request) {
            return MPI_Issend(nullptr, 0, MPI_BYTE, to, kPacketTag, ranks_, request);
          });
    }
    if (left_ || requests_.size() > 1) return left_;
    if (barrier_ == MPI_REQUEST_NULL) MPI_Ibarrier(ranks_, &barrier_);
    int passed = 0;
    left_ = MPI_Test(&barrier_, &passed, MPI_STATUS_IGNORE) == MPI_SUCCESS && passed != 0;
    return left_;
  }

 private:
  struct Peer {
    bool written_to = false;
    bool failed = false;
  };
  struct Transfer {
    int peer;
    Task done;
  };
  struct Buffers {
    std::array<char, kLargestPacket> packet;
    std::vector<Transfer> transfers;  // For requests_[1] and on.
  };

  template <typename Bytes>
  static int Count(const Bytes& bytes) {
    return static_cast<int>(bytes.size());
  }

  template <typename Start>
  void Begin(int peer, Task done, Start start) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (peers_[peer].failed || !Succeeded(start(&request), peer)) return;
    requests_.push_back(request);
    buffers_->transfers.push_back({peer, std::move(done)});
  }

  // Nothing more goes to a rank that has missed something, so that its heartbeats fail too.
  bool Succeeded(int code, int peer) {
    if (code == MPI_SUCCESS) return true;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(code, text.data(), &length);
    LogWarning(Text("rank ", rank_, " has lost its connection to rank ", peer, ": ", text.data()));
    peers_[peer].failed = true;
    return false;
  }

  void FinishTransfers() {
    std::vector<Transfer>& transfers = buffers_->transfers;
    positions_.resize(transfers.size());
    statuses_.resize(transfers.size());
    int finished = 0;
    const int code = MPI_Testsome(Count(transfers), &requests_[1], &finished, positions_.data(),
                                  statuses_.data());
    if (finished <= 0) return;
    for (int i = 0; i < finished; ++i) {
      Transfer& transfer = transfers[positions_[i]];
      Task done = std::exchange(transfer.done, nullptr);
      requests_[1 + positions_[i]] = MPI_REQUEST_NULL;
      if (Succeeded(code == MPI_ERR_IN_STATUS ? statuses_[i].MPI_ERROR : code, transfer.peer)) {
        std::move(done)();
      }
    }
    requests_.erase(std::remove(requests_.begin() + 1, requests_.end(), MPI_REQUEST_NULL),
                    requests_.end());
    std::erase_if(transfers, [](const Transfer& transfer) { return !transfer.done; });
  }

  const bool finalizes_;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  std::vector<Peer> peers_;
  std::vector<MPI_Request> requests_ = {MPI_REQUEST_NULL};  // The first is for the next packet.
  std::unique_ptr<Buffers> buffers_ = std::make_unique<Buffers>();
  std::vector<int> positions_;
  std::vector<MPI_Status> statuses_;
  MPI_Request barrier_ = MPI_REQUEST_NULL;
  bool left_ = false;
};

absl::StatusOr<Transport*> Open(bool launcher) {
  int initialized = 0;
  int finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  if (initialized == 0 && !launcher) return nullptr;
  if (finalized != 0) {
    return FailedPrecondition(
        "MPI has been finalised, and cannot start again. To join more than once, initialise and "
        "finalise it in the program");
  }
  int threading = MPI_THREAD_SINGLE;
  if (initialized != 0) {
    MPI_Query_thread(&threading);
  } else if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading) != MPI_SUCCESS) {
    return Unavailable("MPI could not be initialised");
  }
  if (threading < MPI_THREAD_SERIALIZED) {
    return FailedPrecondition(
        "MPI was initialised for one thread, and a cluster calls it from several. Call "
        "MPI_Init_thread with MPI_THREAD_MULTIPLE");
  }
  return new MpiTransport(/*finalizes=*/initialized == 0);
}

}  // namespace
}  // namespace millstream::mpi

extern "C" [[gnu::visibility("default")]] millstream::Transport* millstream_mpi_transport(
    bool launcher, absl::Status& error) {
  const absl::StatusOr<millstream::Transport*> transport = millstream::mpi::Open(launcher);
  error = transport.status();
  return transport.value_or(nullptr);
}
