#include "millstream/executor/cluster/references.h"

namespace millstream::cluster {
namespace {

struct Borrowed final : Payload {
  ~Borrowed() override { give_back(lender, reference.loan); }

  std::string Describe() const override {
    return Text(reference.description, " on rank ", reference.home,
                ", which only ops on that rank can use");
  }

  int lender = 0;
  References::Reference reference;
  std::function<void(int, uint64_t)> give_back;
};

}  // namespace

References::Reference References::Lend(const std::shared_ptr<const Payload>& payload) {
  if (!payload) return {};
  payload->OnStored();
  const auto* borrowed = dynamic_cast<const Borrowed*>(payload.get());
  Reference reference = borrowed != nullptr
                            ? borrowed->reference
                            : Reference{.home = rank_, .description = payload->Describe()};
  const LockGuard guard(lock_);
  reference.loan = ++last_loan_;
  if (borrowed == nullptr) reference.loan_at_home = reference.loan;
  loans_[reference.loan] = payload;
  return reference;
}

std::shared_ptr<const Payload> References::Borrow(int lender, Reference reference) {
  if (reference.loan == 0) return nullptr;
  const auto borrowed = std::make_shared<Borrowed>();
  borrowed->lender = lender;
  borrowed->reference = std::move(reference);
  borrowed->give_back = give_back_;
  if (borrowed->reference.home != rank_) return borrowed;
  const LockGuard guard(lock_);
  return loans_.at(borrowed->reference.loan_at_home);
}

void References::Release(uint64_t loan) {
  std::shared_ptr<const Payload> payload;  // It may be a lock, which must not die under this one.
  const LockGuard guard(lock_);
  if (auto entry = loans_.extract(loan)) payload = std::move(entry.mapped());
}

}  // namespace millstream::cluster
