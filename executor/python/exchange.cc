#include "millstream/executor/python/exchange.h"

#include "millstream/core/formats/convert.h"
#include "millstream/executor/python/arrays.h"
#include "millstream/executor/python/gil.h"

namespace millstream::python {
namespace {

absl::Status AboutFeed(std::string_view name, const absl::Status& error) {
  return InContext("feed " + Quoted(name), error);
}

}  // namespace

void Exchange::Feed(std::string_view name, nb::handle value) {
  absl::StatusOr<Tensor> tensor = ToTensor(value);
  if (!tensor.ok()) Check(AboutFeed(name, tensor.status()));
  feeds_.push_back(*std::move(tensor));
}

absl::Status Exchange::Convert(const PreparedStep& step, const StepSpec& spec,
                               Tensors& converted) const {
  const std::span<const DType> types = step.feed_types();
  for (size_t i = 0; i < feeds_.size(); ++i) {
    if (types[i] == feeds_[i].dtype() || types[i] == DType::kInvalid) continue;
    absl::StatusOr<Tensor> tensor = ConvertTensor(feeds_[i], types[i]);
    if (!tensor.ok()) return AboutFeed(spec.feeds[i], tensor.status());
    if (converted.empty()) converted = feeds_;
    converted[i] = *std::move(tensor);
  }
  return absl::OkStatus();
}

absl::Status Exchange::Run(const PreparedStep& step, const StepSpec& spec,
                           const RunOptions& options) {
  Tensors converted;
  MILLSTREAM_RETURN_IF_ERROR(Convert(step, spec, converted));
  results_.resize(spec.fetches.size());
  MILLSTREAM_RETURN_IF_ERROR(
      step.RunInto(converted.empty() ? feeds_ : converted, results_, options));
  converted.clear();  // A result may be one of them.
  for (Tensor& result : results_) MILLSTREAM_RETURN_IF_ERROR(Detach(result));
  return absl::OkStatus();
}

void Exchange::Run(Session& session, const StepSpec& spec, Timeout timeout) {
  Interruptibly(timeout, [&](const RunOptions& options) -> absl::Status {
    MILLSTREAM_ASSIGN_OR_RETURN(const PreparedStep step, session.Prepare(spec));
    return Run(step, spec, options);
  });
}

std::vector<Tensor> Exchange::KeepFeeds(const PreparedStep& step, const StepSpec& spec) const {
  Tensors converted;
  Check(Convert(step, spec, converted));
  std::vector<Tensor> kept;
  for (Tensor feed : converted.empty() ? feeds_ : converted)
    kept.push_back(std::move(feed).Stored());
  return kept;
}

ResultForm::ResultForm(nb::handle fetches, StepSpec& spec) {
  if (nb::isinstance<nb::dict>(fetches)) {
    keys_ = nb::tuple(fetches);
    spec.fetches = ToNames(nb::borrow<nb::dict>(fetches).values());
  } else {
    single_ = IsOneName(fetches);
    spec.fetches = ToNames(fetches);
  }
}

nb::any ResultForm::operator()(std::span<Tensor> results) const {
  if (single_) return nb::steal<nb::any>(ToArray(std::move(results[0])).release());
  if (!keys_.is_valid()) {
    nb::list arrays;
    for (Tensor& result : results) arrays.append(ToArray(std::move(result)));
    return nb::steal<nb::any>(arrays.release());
  }
  nb::dict arrays;
  for (size_t i = 0; i < results.size(); ++i) arrays[keys_[i]] = ToArray(std::move(results[i]));
  return nb::steal<nb::any>(arrays.release());
}

}  // namespace millstream::python
