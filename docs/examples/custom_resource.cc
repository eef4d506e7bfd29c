// A resource of one's own, an op that parks on it, and a host thread that feeds it its own memory.
#include <iostream>
#include <thread>

#include "millstream/executor/builder/builder.h"
#include "millstream/ops/resource_binding.h"
#include "millstream/ops/standard_ops.h"

namespace ms = millstream;

// Holds only the newest frame. Arrival order, deadlines and cancellation come with Submit().
class Mailbox final : public ms::Resource {
 public:
  static constexpr std::string_view kKind = "mailbox";

  Mailbox() : Resource(kKind) {}

  void Post(ms::Tensor frame) {
    Guard guard(*this);  // Its end serves the waiters.
    guard.DropLater(std::exchange(frame_, std::move(frame)));
  }

  void Take(const ms::Wait& wait, ms::Done<ms::Tensor> done) {
    Submit<ms::Tensor>({takes_}, wait, std::move(done), [this](Guard&) -> ms::Outcome<ms::Tensor> {
      if (!frame_.has_value()) return ms::kKeepWaiting;
      return std::move(frame_);
    });
  }

 private:
  void ServeWaiters(Guard& guard) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    Serve(guard, takes_);
  }
  std::string State() const override { return frame_.has_value() ? "full" : "empty"; }
  bool Discard(Guard& guard) override {
    guard.DropLater(std::move(frame_));
    return true;
  }

  ms::Tensor frame_;
  ms::WaitList takes_{*this, "to take from"};
};

absl::Status RunExample() {
  const auto ops = std::make_shared<ms::OpRegistry>(ms::StandardOps());
  ops->Define(ms::kReads, "Mailbox(container='', shared_name='') -> handle: resource")
      .Cpu([](const ms::ResourceSite& site, ms::Memo memo) {
        return site.Handle(memo, Mailbox::kKind, [] { return std::make_shared<Mailbox>(); });
      });
  // The Done makes it an op that parks. It is kWrites because a failed step cannot undo this take.
  ops->Define(ms::kWrites, "TakeFrame(mailbox: resource) -> frame: float32")
      .Cpu([](Mailbox& mailbox, const ms::Wait& wait, ms::Done<ms::Tensor> done) {
        mailbox.Take(wait, std::move(done));
      });

  ms::GraphBuilder g(ops);
  const ms::Value frame = g.Op("TakeFrame", g.Op("Mailbox", {}, {{"shared_name", "camera"}}));
  std::vector<float> pixels(1000, 0.5F);  // It must outlive the tensors that borrow it.
  MILLSTREAM_ASSIGN_OR_RETURN(const auto session, g.CreateSession());

  const auto soon = ms::RunOptions::Within(std::chrono::milliseconds(1));
  std::cout << session->Run({}, {frame}, {}, soon).status() << '\n';  // Names the empty mailbox.

  MILLSTREAM_ASSIGN_OR_RETURN(const auto mailbox,
                              session->resources().FindOrEmplace<Mailbox>({"camera"}));
  const std::jthread camera(
      [&] { mailbox->Post(ms::Tensor::Borrow(ms::DType::kFloat, {1000}, pixels.data())); });
  const ms::Value brightness = Mean(frame);
  MILLSTREAM_RETURN_IF_ERROR(g.UpdateSession(*session));
  MILLSTREAM_ASSIGN_OR_RETURN(const auto results, session->Run({}, {brightness}));
  return results[0].scalar<float>() == 0.5F ? absl::OkStatus() : ms::Internal("wrong brightness");
}

int main() {
  const absl::Status status = RunExample();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
