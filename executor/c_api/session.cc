#include "millstream/executor/session.h"

#include "millstream/core/formats/config.h"
#include "millstream/core/formats/model.h"
#include "millstream/executor/c_api/objects.h"
#include "millstream/executor/c_api/step_cache.h"

struct TF_SessionOptions {
  millstream::SessionConfig config;
};

struct TF_Session {
  millstream::SessionConfig config;
  std::shared_ptr<millstream::c_api::SharedGraph> source;
  size_t nodes_sent = 0;  // How much of the source the session has. Under the source's lock.
  size_t functions_sent = 0;
  std::unique_ptr<millstream::Session> session;
  millstream::c_api::StepCache steps;
};

struct TF_DeviceList {
  struct Entry {
    std::string name;
    const char* type;
  };

  bool Has(int index, TF_Status& status) const {
    const bool has = index >= 0 && index < std::ssize(devices);
    status.Set(has ? absl::OkStatus() : millstream::InvalidArgument("there is no device ", index));
    return has;
  }

  std::vector<Entry> devices;
};

namespace millstream::c_api {
namespace {

SessionOptions ToSessionOptions(const SessionConfig& config) {
  SessionOptions options{.threads = config.threads};
  options.cpu_devices = config.cpu_devices.value_or(options.cpu_devices);
  options.gpu.devices = config.gpu_devices.value_or(options.gpu.devices);
  return options;
}

// Gives the session whatever its graph has gained.
absl::Status CatchUp(TF_Session& session) {
  c_api::SharedGraph& source = *session.source;
  const LockGuard guard(source.lock);
  if (session.nodes_sent == source.graph.nodes().size()) return absl::OkStatus();
  Graph more;
  for (size_t i = session.nodes_sent; i < source.graph.nodes().size(); ++i) {
    MILLSTREAM_RETURN_IF_ERROR(more.Add(source.graph.nodes()[i]));
  }
  for (size_t i = session.functions_sent; i < source.graph.functions().size(); ++i) {
    more.AddFunction(source.graph.functions()[i]);
  }
  MILLSTREAM_RETURN_IF_ERROR(session.session->Extend(std::move(more)));
  session.nodes_sent = source.graph.nodes().size();
  session.functions_sent = source.graph.functions().size();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> NamesOf(std::span<const TF_Output> outputs) {
  std::vector<std::string> names;
  for (const TF_Output& output : outputs) {
    MILLSTREAM_ASSIGN_OR_RETURN(names.emplace_back(), NameOf(output));
  }
  return names;
}

absl::StatusOr<PreparedStep> Prepare(TF_Session& session, const StepKey& key) {
  StepSpec spec;
  MILLSTREAM_ASSIGN_OR_RETURN(spec.feeds, NamesOf(key.feeds));
  MILLSTREAM_ASSIGN_OR_RETURN(spec.fetches, NamesOf(key.fetches));
  for (const TF_Operation* target : key.targets) {
    MILLSTREAM_ASSIGN_OR_RETURN(spec.targets.emplace_back(),
                                NameOf({const_cast<TF_Operation*>(target), 0}));
  }
  MILLSTREAM_RETURN_IF_ERROR(CatchUp(session));
  MILLSTREAM_ASSIGN_OR_RETURN(PreparedStep step, session.session->Prepare(spec));
  session.steps.Add(key, step);
  return step;
}

absl::StatusOr<Deadline> DeadlineOf(const SessionConfig& config, const TF_Buffer* run_options) {
  std::optional<std::chrono::milliseconds> timeout;
  if (run_options != nullptr) {
    MILLSTREAM_ASSIGN_OR_RETURN(timeout, ParseRunTimeout(BytesOf(*run_options)));
  }
  if (!timeout) timeout = config.timeout;
  return timeout ? DeadlineAfter(*timeout) : kNever;
}

// `model` is the part of `graph` that the session starts with.
absl::StatusOr<std::unique_ptr<TF_Session>> Start(const Model& model, const TF_Graph& graph,
                                                  const TF_SessionOptions* options,
                                                  const TF_Buffer* run_options) {
  auto session = std::make_unique<TF_Session>();
  if (options != nullptr) session->config = options->config;
  session->source = graph.shared;
  session->nodes_sent = model.graph.nodes().size();
  session->functions_sent = model.graph.functions().size();
  MILLSTREAM_ASSIGN_OR_RETURN(const Deadline deadline, DeadlineOf(session->config, run_options));
  MILLSTREAM_ASSIGN_OR_RETURN(session->session,
                              Session::Load(model, ToSessionOptions(session->config), {deadline}));
  return session;
}

absl::Status RunWithFeeds(const PreparedStep& step, std::span<const Tensor> feeds,
                          std::span<TF_Tensor*> results, const RunOptions& options) {
  if (results.empty()) return step.RunInto(feeds, {}, options);
  if (results.size() == 1) {
    results[0] = new TF_Tensor;
    MILLSTREAM_RETURN_IF_ERROR(step.RunInto(feeds, {&results[0]->value, 1}, options));
  } else {
    std::vector<Tensor, BlockAllocator<Tensor>> values(results.size());
    MILLSTREAM_RETURN_IF_ERROR(step.RunInto(feeds, values, options));
    for (size_t i = 0; i < values.size(); ++i) {
      results[i] = new TF_Tensor{.value = std::move(values[i])};
    }
  }
  return absl::OkStatus();
}

absl::Status Run(const PreparedStep& step, std::span<TF_Tensor* const> feeds,
                 std::span<TF_Tensor*> results, const RunOptions& options) {
  if (feeds.empty()) return RunWithFeeds(step, {}, results, options);
  if (feeds.size() == 1 && feeds[0] != nullptr && feeds[0]->mirror == nullptr) {
    return RunWithFeeds(step, {&feeds[0]->value, 1}, results, options);
  }
  std::vector<Tensor, BlockAllocator<Tensor>> values;
  values.reserve(feeds.size());
  for (const TF_Tensor* feed : feeds) {
    if (feed == nullptr) return InvalidArgument("the tensor for feed ", values.size(), " is null");
    values.push_back(feed->Current());
  }
  return RunWithFeeds(step, values, results, options);
}

}  // namespace
}  // namespace millstream::c_api

namespace c_api = millstream::c_api;

TF_SessionOptions* TF_NewSessionOptions() { return new TF_SessionOptions; }
void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }

void TF_SetConfig(TF_SessionOptions* options, const void* config, size_t length,
                  TF_Status* status) {
  status->SetFrom([&]() -> absl::Status {
    MILLSTREAM_ASSIGN_OR_RETURN(
        options->config, millstream::ParseConfigProto({static_cast<const char*>(config), length}));
    return absl::OkStatus();
  });
}

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status) {
  std::unique_ptr<TF_Session> session;
  status->SetFrom([&]() -> absl::Status {
    MILLSTREAM_ASSIGN_OR_RETURN(session, c_api::Start({}, *graph, options, nullptr));
    return absl::OkStatus();
  });
  return session.release();
}

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                         const TF_Buffer* run_options, const char* folder,
                                         const char* const* tags, int tag_count, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status) {
  std::unique_ptr<TF_Session> session;
  status->SetFrom([&]() -> absl::Status {
    const millstream::LockGuard guard(graph->shared->lock);
    if (!graph->shared->graph.nodes().empty()) {
      return millstream::InvalidArgument("a SavedModel loads only into an empty graph");
    }
    const std::span wanted = c_api::SpanOf(tags, tag_count);
    MILLSTREAM_ASSIGN_OR_RETURN(millstream::Model model,
                                millstream::LoadModel(folder, {wanted.begin(), wanted.end()}));
    MILLSTREAM_ASSIGN_OR_RETURN(session, c_api::Start(model, *graph, options, run_options));
    graph->shared->graph = std::move(model.graph);
    for (const auto& [name, signature] : model.signatures) {
      for (const auto* side : {&signature.inputs, &signature.outputs}) {
        for (const auto& [key, info] : *side) graph->shared->stated.push_back(info);
      }
    }
    if (meta_graph_def != nullptr) c_api::Fill(*meta_graph_def, model.meta_graph_def);
    return absl::OkStatus();
  });
  return session.release();
}

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  session->session->Close();
  status->Set(absl::OkStatus());
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  delete session;
  status->Set(absl::OkStatus());
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* feeds,
                   TF_Tensor* const* feed_values, int feed_count, const TF_Output* fetches,
                   TF_Tensor** results, int fetch_count, const TF_Operation* const* targets,
                   int target_count, TF_Buffer* /*run_metadata*/, TF_Status* status) {
  using c_api::SpanOf;
  const std::span outputs = SpanOf(results, fetch_count);
  std::ranges::fill(outputs, nullptr);
  status->SetFrom([&]() -> absl::Status {
    const c_api::StepKey key{SpanOf(feeds, feed_count), SpanOf(fetches, fetch_count),
                             SpanOf(targets, target_count)};
    const millstream::PreparedStep* step = session->steps.Find(key);
    std::optional<millstream::PreparedStep> fresh;
    if (step == nullptr) [[unlikely]] {
      MILLSTREAM_ASSIGN_OR_RETURN(fresh, c_api::Prepare(*session, key));
      step = &*fresh;
    }
    millstream::RunOptions options;
    if (run_options != nullptr || session->config.timeout) {
      MILLSTREAM_ASSIGN_OR_RETURN(options.deadline,
                                  c_api::DeadlineOf(session->config, run_options));
    }
    return c_api::Run(*step, SpanOf(feed_values, feed_count), outputs, options);
  });
  if (status->code == TF_OK) return;
  for (TF_Tensor*& result : outputs) delete std::exchange(result, nullptr);
}

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status) {
  auto* list = new TF_DeviceList;
  for (const char* type : {"CPU", "GPU"}) {
    // A request for an absent device gives another, so the list ends at the first of those.
    for (int index = 0;; ++index) {
      const std::string name = millstream::Text("/device:", type, ":", index);
      const absl::StatusOr<millstream::Device*> device = session->session->FindDevice(name);
      if (!device.ok() || !(*device)->name().ends_with(name)) break;
      list->devices.push_back({(*device)->name(), type});
    }
  }
  status->Set(absl::OkStatus());
  return list;
}

void TF_DeleteDeviceList(TF_DeviceList* list) { delete list; }
int TF_DeviceListCount(const TF_DeviceList* list) { return list->devices.size(); }

const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status) {
  return list->Has(index, *status) ? list->devices[index].name.c_str() : nullptr;
}

const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status) {
  return list->Has(index, *status) ? list->devices[index].type : nullptr;
}
