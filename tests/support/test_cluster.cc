#include "millstream/tests/support/test_cluster.h"

#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "millstream/devices/mpi/transport.h"

namespace millstream::testing {
namespace {

constexpr std::chrono::seconds kPatience{60};

}  // namespace

// As in MPI, a block moves only once both sides have named their memory.
class LocalNetwork {
 public:
  struct Block {
    std::span<std::byte> memory;
    Task done;
  };
  struct Line {
    std::deque<std::string> packets;
    std::deque<Block> sends;
    std::deque<Block> receives;
  };
  struct Rank {
    bool frozen = false;
    bool leaving = false;
    std::vector<Task> finished;
    std::map<int, Line> lines_in;
  };

  explicit LocalNetwork(int size) : ranks(size) {}

  std::mutex mutex;
  std::vector<Rank> ranks;
  int64_t packets = 0;
};

namespace {

class LocalTransport final : public Transport {
 public:
  LocalTransport(std::shared_ptr<LocalNetwork> network, int rank)
      : network_(std::move(network)), ranks_(network_->ranks), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(ranks_.size()); }

  void SendPacket(int to, std::string bytes) override {
    EXPECT_LE(bytes.size(), kLargestPacket);
    const std::lock_guard lock(network_->mutex);
    ++network_->packets;
    ranks_[to].lines_in[rank_].packets.push_back(std::move(bytes));
  }

  void SendBlock(int to, std::span<const std::byte> block, Task done) override {
    const std::lock_guard lock(network_->mutex);
    ranks_[to].lines_in[rank_].sends.push_back(
        {{const_cast<std::byte*>(block.data()), block.size()}, std::move(done)});
  }

  void ReceiveBlock(int from, std::span<std::byte> block, Task done) override {
    const std::lock_guard lock(network_->mutex);
    ranks_[rank_].lines_in[from].receives.push_back({block, std::move(done)});
  }

  std::optional<Packet> Poll() override {
    const std::lock_guard lock(network_->mutex);
    LocalNetwork::Rank& self = ranks_[rank_];
    if (self.frozen) return std::nullopt;
    for (Task& done : std::exchange(self.finished, {})) std::move(done)();
    for (int turn = 0; turn < size(); ++turn) {
      from_ = (from_ + 1) % size();
      if (ranks_[from_].frozen) continue;
      LocalNetwork::Line& line = self.lines_in[from_];
      if (!line.sends.empty() && !line.receives.empty()) MoveBlock(line);
      if (line.packets.empty()) continue;
      packet_ = std::move(line.packets.front());
      line.packets.pop_front();
      return Packet{from_, packet_};
    }
    return std::nullopt;
  }

  bool Leave() override {
    const std::lock_guard lock(network_->mutex);
    ranks_[rank_].leaving = true;
    return std::ranges::all_of(ranks_, &LocalNetwork::Rank::leaving);
  }

 private:
  void MoveBlock(LocalNetwork::Line& line) {
    LocalNetwork::Block& send = line.sends.front();
    LocalNetwork::Block& receive = line.receives.front();
    ASSERT_EQ(send.memory.size(), receive.memory.size());
    std::memcpy(receive.memory.data(), send.memory.data(), send.memory.size());
    ranks_[from_].finished.push_back(std::move(send.done));
    ranks_[rank_].finished.push_back(std::move(receive.done));
    line.sends.pop_front();
    line.receives.pop_front();
  }

  const std::shared_ptr<LocalNetwork> network_;
  std::vector<LocalNetwork::Rank>& ranks_;
  const int rank_;
  int from_ = 0;
  std::string packet_;
};

}  // namespace

ClusterOptions TestCluster::Quiet(ClusterOptions options) {
  options.heartbeat_interval = options.heartbeat_timeout = kPatience;
  options.watchdog = 2 * kPatience;
  return options;
}

TestCluster::TestCluster(int ranks, const ClusterOptions& options)
    : graph(options.worker.ops),
      network_(std::make_shared<LocalNetwork>(ranks)),
      exit_codes_(ranks) {
  for (int rank = 0; rank < ranks; ++rank) {
    ranks_.push_back(
        Unwrap(Cluster::Join(std::make_unique<LocalTransport>(network_, rank), options)));
    if (rank > 0)
      exit_codes_[rank] = std::async(std::launch::async, &Cluster::Serve, ranks_[rank].get());
  }
  AwaitThat([this] {
    return std::ranges::none_of(rank(0).workers(),
                                [](const auto& one) { return one.host.empty(); });
  });
}

TestCluster::~TestCluster() {
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) Freeze(rank, false);
  session_.reset();
  ranks_[0]->Shutdown().IgnoreError();
  exit_codes_.clear();
}

Session& TestCluster::session() {
  if (!session_) session_ = Unwrap(graph.CreateSession({.cpu_devices = 2, .cluster = &rank(0)}));
  if (const absl::Status status = graph.UpdateSession(*session_); !status.ok())
    ThrowUnexpected(status);
  return *session_;
}

Fetched TestCluster::Run(const Values& fetches, const Values& targets, const Feeds& feeds) {
  return session().Run(feeds, fetches, targets, RunOptions::Within(kPatience));
}

absl::StatusOr<Tensor> TestCluster::Fetch(const Value& value, const Feeds& feeds) {
  MILLSTREAM_ASSIGN_OR_RETURN(auto results, Run({value}, {}, feeds));
  return std::move(results[0]);
}

absl::Status TestCluster::Do(const Value& target, const Feeds& feeds) {
  return Run({}, {target}, feeds).status();
}

std::future<Fetched> TestCluster::Start(const Values& fetches, const Values& targets,
                                        const CancelToken& cancel) {
  std::promise<Fetched> promise;
  std::future<Fetched> future = promise.get_future();
  Unwrap(session().Prepare({.fetches = fetches, .targets = targets}))
      .RunAsync({}, {.deadline = DeadlineAfter(kPatience), .cancel = cancel},
                [promise = std::move(promise)](Fetched&& fetched) mutable {
                  promise.set_value(std::move(fetched));
                });
  return future;
}

void TestCluster::AwaitParked(int count) {
  AwaitThat([&] { return session_->CountStalledSteps() == count; });
}

void TestCluster::Freeze(int rank, bool frozen) {
  const std::lock_guard lock(network_->mutex);
  network_->ranks[rank].frozen = frozen;
}

int64_t TestCluster::packets() const {
  const std::lock_guard lock(network_->mutex);
  return network_->packets;
}

void AwaitThat(const std::function<bool()>& condition) {
  const Deadline deadline = DeadlineAfter(kPatience);
  while (!condition()) {
    if (Clock::now() > deadline) ThrowUnexpected(DeadlineExceeded("the condition never held"));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace millstream::testing
