#include "millstream/executor/cluster/link.h"

namespace millstream::cluster {
namespace {

// Two keep the line busy. Any more would only stand between a heartbeat and its reader.
constexpr int kMostChunksRequested = 2;

// Precedes each head in the stream.
struct Frame {
  static auto Fields(auto& self) { return std::tie(self.head_bytes, self.chunk_bytes); }

  size_t head_bytes;
  size_t chunk_bytes;
};

}  // namespace

Link::Link(std::unique_ptr<Transport> transport, size_t chunk_bytes)
    : chunk_bytes_(chunk_bytes), peers_(transport->size()), transport_(std::move(transport)) {}

void Link::Send(int to, Encoded message, Haste haste) {
  const LockGuard guard(lock_);
  if (leaving_) return;
  std::string& unsent = peers_[to].unsent;
  unsent.reserve(unsent.size() + sizeof(Frame) + message.head.size());
  PackInto(unsent, Frame{message.head.size(), chunk_bytes_});
  unsent += message.head;
  if (haste == kNow || !message.bulk.empty()) Flush(to);

  for (const Tensor& tensor : message.bulk) {
    for (size_t offset = 0; offset < tensor.bytes(); offset += chunk_bytes_) {
      ++unfinished_chunks_;
      transport_->SendBlock(
          to, {tensor.data() + offset, std::min(chunk_bytes_, tensor.bytes() - offset)},
          [this, to, tensor] {
            --unfinished_chunks_;
            Hear(to);
          });
    }
  }
}

void Link::Tidy() {
  ground_->Sweep();
  const LockGuard guard(lock_);
  for (int to = 0; to < std::ssize(peers_) && !leaving_; ++to) Flush(to);
}

void Link::Flush(int to) {
  std::string bytes = std::exchange(peers_[to].unsent, {});
  if (bytes.empty()) return;
  if (bytes.size() <= Transport::kLargestPacket)
    return transport_->SendPacket(to, std::move(bytes));
  for (size_t offset = 0; offset < bytes.size(); offset += Transport::kLargestPacket) {
    transport_->SendPacket(to, bytes.substr(offset, Transport::kLargestPacket));
  }
}

std::optional<Link::Arrival> Link::Poll() {
  const LockGuard guard(lock_);
  if (arrived_.empty() && transport_) {
    const std::optional<Transport::Packet> packet = transport_->Poll();
    for (const int from : advanced_) Advance(from);
    advanced_.clear();
    if (packet) Read(*packet);
  }
  if (arrived_.empty()) return std::nullopt;
  std::optional<Arrival> arrival = std::move(arrived_.front());
  arrived_.pop_front();
  return arrival;
}

void Link::Read(const Transport::Packet& packet) {
  Hear(packet.from);
  std::string& unread = peers_[packet.from].unread;
  unread += packet.bytes;
  std::string_view rest = unread;
  while (rest.size() >= sizeof(Frame)) {
    const auto frame = Unpack<Frame>(rest);
    if (rest.size() < sizeof(Frame) + frame.head_bytes) break;
    Accept(packet.from, Decoder(rest.substr(sizeof(Frame), frame.head_bytes), *ground_),
           frame.chunk_bytes);
    rest.remove_prefix(sizeof(Frame) + frame.head_bytes);
  }
  unread.erase(0, unread.size() - rest.size());
  if (unread.empty() && unread.capacity() > 2 * Transport::kLargestPacket) unread.shrink_to_fit();
}

void Link::Accept(int from, Decoder message, size_t chunk_bytes) {
  Peer& peer = peers_[from];
  const bool overtakes = message.kind() == Message::kPing || message.kind() == Message::kPong;
  if (overtakes || (peer.arriving.empty() && message.rooms().empty())) {
    return arrived_.push_back({from, std::move(message)});
  }
  peer.arriving.push_back({std::move(message)});
  Incoming& incoming = peer.arriving.back();
  for (const auto& [memory, bytes] : incoming.message.rooms()) {
    for (size_t offset = 0; offset < bytes; offset += chunk_bytes) {
      peer.unrequested.push_back(
          {memory, offset, std::min(chunk_bytes, bytes - offset), &incoming});
      ++incoming.chunks_to_come;
      ++unfinished_chunks_;
    }
  }
  Advance(from);
}

// Requests the next chunks, and lets through the messages that are whole.
void Link::Advance(int from) {
  Peer& peer = peers_[from];
  for (; peer.requested < kMostChunksRequested && !peer.unrequested.empty(); ++peer.requested) {
    Chunk chunk = std::move(peer.unrequested.front());
    peer.unrequested.pop_front();
    if (!chunk.memory.has_value()) {  // The tensor is too large, but it must still be read.
      chunk.memory = Tensor(
          DType::kUint8, {static_cast<int64_t>(std::max(chunk.bytes, Tensor::kInlineBytes + 1))});
      chunk.offset = 0;
    }
    const std::span block(chunk.memory.mutable_data() + chunk.offset, chunk.bytes);
    transport_->ReceiveBlock(from, block, [this, from, chunk = std::move(chunk)] {
      --chunk.of->chunks_to_come;
      --peers_[from].requested;
      --unfinished_chunks_;
      advanced_.push_back(from);
      Hear(from);
    });
  }
  while (!peer.arriving.empty() && peer.arriving.front().chunks_to_come == 0) {
    arrived_.push_back({from, std::move(peer.arriving.front().message)});
    peer.arriving.pop_front();
  }
}

void Link::Hear(int from) {
  const Deadline now = Clock::now();
  peers_[from].heard.store(now, std::memory_order_relaxed);
  heard_.store(now, std::memory_order_relaxed);
}

bool Link::Leave() {
  const LockGuard guard(lock_);
  leaving_ = true;
  return transport_ && transport_->Leave();
}

void Link::Close() {
  const LockGuard guard(lock_);
  leaving_ = true;
  transport_.reset();
}

}  // namespace millstream::cluster
