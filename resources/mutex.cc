#include "millstream/resources/mutex.h"

#include "millstream/core/blocking.h"
#include "millstream/resources/snapshot.h"

namespace millstream {

class MutexLock::InVariant final : public Payload {
 public:
  explicit InVariant(MutexLock lock) : lock_(std::move(lock)) {}

  std::string Describe() const override { return Text("a lock on ", lock_.mutex_->Title()); }

  // Any step may now take the lock out and release it, so waiting for it is no deadlock.
  void OnStored() const override { lock_.mutex_->ForgetHolder(); }

 private:
  MutexLock lock_;
};

MutexLock::~MutexLock() {
  if (mutex_) mutex_->Unlock();
}

Tuple MutexLock::ToTuple() && {
  Tuple tuple;
  tuple.push_back(Tensor::Scalar(
      Variant{std::allocate_shared<InVariant>(BlockAllocator<InVariant>(), std::move(*this))}));
  return tuple;
}

bool MutexLock::IsIn(const Tensor& tensor) {
  return tensor.dtype() == DType::kVariant && tensor.rank() == 0 &&
         tensor.scalar<Variant>().As<InVariant>() != nullptr;
}

void Mutex::Lock(const Wait& wait, Done<MutexLock> done) {
  Submit<MutexLock>({lockers_}, wait, std::move(done),
                    [this, client = wait.client](Guard&)
                        ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) -> Outcome<MutexLock> {
                          if (held_) return kKeepWaiting;
                          MutexLock lock(std::static_pointer_cast<Mutex>(shared_from_this()));
                          held_ = true;
                          if (client != nullptr) holder_ = client->TookLock();
                          return lock;
                        });
}

absl::StatusOr<MutexLock> Mutex::Lock(const Wait& wait) {
  return Block<MutexLock>(wait, [this](const Wait& w, auto done) { Lock(w, std::move(done)); });
}

Client::Id Mutex::holder() const {
  const LockGuard guard(lock_);
  return holder_;
}

void Mutex::EndWaitsOf(const Client& client, const absl::Status& error) {
  Guard guard(*this);
  EndWaits(guard, lockers_, error, &client);
}

void Mutex::Unlock() {
  const Guard guard(*this);
  held_ = false;
  holder_ = {};
}

void Mutex::ForgetHolder() {
  const LockGuard guard(lock_);
  holder_ = {};
}

void Mutex::ServeWaiters(Guard& guard) {
  if (!held_) Serve(guard, lockers_);
}

std::string Mutex::State() const {
  if (!held_) return "free";
  return Text("held", holder_.client != nullptr ? " by " + holder_.client->title() : "", ", ",
              lockers_.size(), " waiting");
}

void Mutex::Depict(Snapshot& snapshot) const {
  snapshot.size = held_ ? 1 : 0;
  snapshot.capacity = 1;
  if (holder_.client != nullptr) snapshot.holder = holder_.client->number();
}

bool Mutex::Discard(Guard& /*guard*/) { return !held_; }

}  // namespace millstream
