#include "millstream/tests/exploration/spy.h"

namespace millstream::exploration {
namespace {

constexpr int64_t kDamaged = -999;

struct Spied {
  Kernel kernel;
  Journal& journal;
  const Action& action;
};

Op& NoteStart(const Spied& spied, const Call& call) {
  Op& op = spied.journal.Start(spied.action);
  const bool names_incarnation = spied.action.verb == Verb::kTake &&
                                 spied.journal.program().places[spied.action.place].shards > 1;
  if (names_incarnation || spied.action.verb == Verb::kIncrement) {
    op.values.push_back(call.input(call.input_count - 1).scalar<int64_t>());
  }
  return op;
}

void NoteFinish(Journal& journal, Op& op, const Call& call, const absl::Status& status) {
  op.status = status;
  for (uint32_t i = 0; status.ok() && i < call.output_count; ++i) {
    AppendValues(op.action, call.output(i), op.values);
  }
  if (op.action.verb == Verb::kInit && !op.values.empty()) {
    journal.incarnation(op.action.place).store(op.values[0], std::memory_order_relaxed);
  }
  op.finish = journal.Now();
}

absl::Status RunAtOnce(const Call& call) {
  const auto& spied = call.state<Spied>();
  Call real = call;
  real.kernel_state = spied.kernel.state.get();
  Op& op = NoteStart(spied, call);
  absl::Status status = spied.kernel.run(real);
  NoteFinish(spied.journal, op, call, status);
  op.returned = op.finish;
  return status;
}

// Stands between a kernel that waits and the executor's frame.
class Eavesdropper final : public CallFrame {
 public:
  static absl::Status Run(const Call& call) {
    const auto& spied = call.state<Spied>();
    const auto frame = std::make_shared<Eavesdropper>(spied, call);
    frame->until_finished_ = frame;
    const absl::Status refusal = spied.kernel.run(frame->call_);
    frame->op_.returned = spied.journal.Now();
    call.frame->memo = std::move(frame->memo);
    if (!refusal.ok()) frame->Finish(refusal);
    return absl::OkStatus();
  }

  Eavesdropper(const Spied& spied, const Call& call)
      : journal_(spied.journal), op_(NoteStart(spied, call)), executors_(*call.frame), call_(call) {
    wait = executors_.wait;
    memo = std::move(executors_.memo);
    call_.kernel_state = spied.kernel.state.get();
    call_.frame = this;
  }

  void Finish(absl::Status status) override {
    const std::shared_ptr<Eavesdropper> self = std::move(until_finished_);
    op_.stopped = wait.cancel.stop_requested();
    if (wait.undo != nullptr && *wait.undo) *wait.undo = Watch(std::move(*wait.undo));
    NoteFinish(journal_, op_, call_, status);
    executors_.Finish(std::move(status));
  }

 private:
  Undo Watch(Undo undo) const {
    return [&journal = journal_, &take = op_, undo = std::move(undo)]() mutable {
      Action put_back = take.action;
      put_back.verb = Verb::kPutBack;
      Op& op = journal.Start(put_back, &take);
      const bool went_back = std::move(undo)();
      if (!went_back) op.status = FailedPrecondition("too late");
      op.returned = op.finish = journal.Now();
      return went_back;
    };
  }

  Journal& journal_;
  Op& op_;
  CallFrame& executors_;
  Call call_;
  std::shared_ptr<Eavesdropper> until_finished_;
};

KernelFactory Wrap(KernelFactory factory, Journal& journal) {
  return [factory = std::move(factory),
          &journal](const KernelSetup& setup) -> absl::StatusOr<Kernel> {
    MILLSTREAM_ASSIGN_OR_RETURN(Kernel kernel, factory(setup));
    if (setup.attrs.Find(kActionAttribute) == nullptr) return kernel;
    const Action& action = journal.program().actions[*setup.attrs.Get<int64_t>(kActionAttribute)];
    kernel.state = std::make_shared<Spied>(Spied{kernel, journal, action});
    kernel.run = kernel.waits ? Eavesdropper::Run : RunAtOnce;
    return kernel;
  };
}

// Parks, and is woken by a task of the pool.
void Dawdle(int64_t value, const Attr<int64_t>& poison, Device& device, Done<int64_t> done) {
  Task answer = [value, poison = *poison, done = std::move(done)]() mutable {
    if (value == poison) return std::move(done)(DataLoss("a poisoned element"));
    std::move(done)(value);
  };
  if (device.pool().threads() == 0) return std::move(answer)();
  device.pool().Post(std::move(answer));
}

}  // namespace

std::shared_ptr<const OpRegistry> Spy(const OpRegistry& ops, Journal& journal) {
  OpRegistry extended = ops;
  extended.Define(kReads, "Fail()").Cpu([] { return Unavailable("on purpose"); });
  extended.Define(kReads, "Dawdle(x: int64, poison) -> y: int64").Cpu(Dawdle);
  extended.Define(kReads, "Incarnation(place) -> id: int64")
      .Cpu([&journal](const Attr<int64_t>& place) {
        return journal.incarnation(static_cast<int>(*place)).load(std::memory_order_relaxed);
      });
  const auto spied = std::make_shared<OpRegistry>();
  for (const auto& [name, original] : extended.all()) {
    OpDef& copy = spied->Define(original.effect, original.schema.text) = original;
    if (copy.factory) copy.factory = Wrap(original.factory, journal);
  }
  return spied;
}

void AppendValues(const Action& action, const Tensor& output, Values& values) {
  if (output.dtype() == DType::kInt32) values.push_back(output.scalar<int32_t>());
  if (output.dtype() == DType::kString) {
    for (const std::string& key : output.values<std::string>()) values.push_back(std::stoll(key));
  }
  if (output.dtype() != DType::kInt64) return;
  const bool batched = action.verb == Verb::kTakeMany || action.verb == Verb::kTakeUpTo;
  const int64_t rows = batched ? output.dim(0) : 1;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t length = output.size() / rows;
    const std::span<const int64_t> words = output.values<int64_t>().subspan(row * length, length);
    const auto intact = [&](int64_t word) { return word == words[0] || word == 0; };  // Or padding.
    values.push_back(std::ranges::all_of(words, intact) ? words[0] : kDamaged);
  }
}

}  // namespace millstream::exploration
