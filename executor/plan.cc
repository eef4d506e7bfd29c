#include "millstream/executor/plan.h"

#include "millstream/executor/job.h"

namespace millstream::executor {

Plan::Plan(std::shared_ptr<SessionRuntime> runtime, Program program, std::string title,
           bool is_function)
    : runtime_(std::move(runtime)),
      program_(std::move(program)),
      title_(std::move(title)),
      is_function_(is_function),
      tuner_(program_, runtime_->grain(), runtime_->pool().threads() > 0) {
  for (const PlanNode* feed : program_.feeds) {
    feed_types_.push_back(feed->output_ports[0].dtype);
    feed_shapes_.push_back(feed->attrs.Get<PartialShape>("shape").value_or(PartialShape()));
  }
  for (const PlanNode* result : program_.results) {
    result_types_.push_back(result->inputs[0].type().dtype);
  }
  const auto waits = [](const auto& node) { return node->kernel.waits; };
  const auto writes = [](const auto& node) { return node->effect == kWrites; };
  can_undo_ = program_.can_undo.value_or(std::ranges::count_if(program_.nodes, waits) > 1 &&
                                         std::ranges::none_of(program_.nodes, writes));
}

absl::Status Plan::CheckFeeds(std::span<const Tensor> feeds) const {
  if (feeds.size() != feed_types_.size()) {
    return InvalidArgument("expected ", feed_types_.size(), " feeds but got ", feeds.size());
  }
  for (size_t i = 0; i < feeds.size(); ++i) {
    const bool any_type = feed_types_[i] == DType::kInvalid && feeds[i].has_value();
    if ((any_type || feeds[i].dtype() == feed_types_[i]) &&
        feed_shapes_[i].Admits(feeds[i].shape())) {
      continue;
    }
    return InvalidArgument(Quoted(program_.feeds[i]->name), " must be fed ", feed_types_[i],
                           feed_shapes_[i], " but got ", feeds[i]);
  }
  return absl::OkStatus();
}

bool Plan::takes_device_feed(size_t index) const {
  return program_.feeds[index]->attrs.Find(kAnywhere) != nullptr &&
         !StaysOnHost(feed_types_[index]);
}

absl::Status Plan::Run(std::span<const Tensor> feeds, std::span<Tensor> results,
                       const RunOptions& options) const {
  if (results.size() != result_types_.size()) {
    return InvalidArgument("expected room for ", result_types_.size(), " results but got ",
                           results.size());
  }
  std::unique_ptr<Job> job = Acquire();
  absl::Status status = job->Run(feeds, results, options);
  Recycle(std::move(job));
  return status;
}

void Plan::Start(std::span<const Tensor> feeds, const Wait& wait, Done<Tuple> done,
                 Overseer* overseer) const {
  std::unique_ptr<Job> job = Acquire();
  job->verdict().overseer = overseer;
  Job::Start(std::move(job), feeds, wait, std::move(done));
}

void Plan::Call(Tuple arguments, const Wait& wait, Done<Tuple> done) const {
  if (arguments.size() > feed_types_.size()) arguments.resize(feed_types_.size());
  Start({arguments.data(), arguments.size()}, {.cancel = wait.cancel, .client = wait.client},
        std::move(done));
}

std::unique_ptr<Job> Plan::Acquire() const {
  std::unique_ptr<Job> job = jobs_.Take();
  return job ? std::move(job) : std::make_unique<Job>(*this);
}

void Plan::Recycle(std::unique_ptr<Job> job) const { jobs_.Give(std::move(job)); }

}  // namespace millstream::executor
