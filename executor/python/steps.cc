// The ways to run a step: by names, prepared, in the background, and through a signature.
#include <absl/strings/str_join.h>
#include <absl/synchronization/notification.h>

#include "millstream/executor/python/arrays.h"
#include "millstream/executor/python/exchange.h"
#include "millstream/executor/python/gil.h"
#include "millstream/executor/python/session_object.h"

namespace millstream::python {
namespace {

using Feeds = Typed<"millstream._types.Feeds">;
using TensorInfos = Typed<"dict[str, millstream._core.TensorInfo]">;

nb::any RunByName(SessionObject& self, const Fetches& fetches, const Feeds& feeds,
                  const Names& targets, Timeout timeout) {
  StepSpec spec{.targets = ToNames(targets)};
  const ResultForm form(fetches, spec);
  Exchange exchange;
  if (!feeds.is_none()) {
    const nb::object dict =
        nb::isinstance<nb::dict>(feeds) ? nb::object(feeds) : nb::handle(&PyDict_Type)(feeds);
    for (const auto [name, value] : nb::borrow<nb::dict>(dict)) {
      exchange.Feed(spec.feeds.emplace_back(ToName(name)), value);
    }
  }
  exchange.Run(*self.session, spec, timeout);
  return form(exchange.results());
}

// A step that runs while its caller goes on.
struct StartedStep : SessionPart {
  struct Ending {
    absl::StatusOr<std::vector<Tensor>> results;
    absl::Notification ended;
  };

  bool done() const { return ending->ended.HasBeenNotified(); }

  // With a seed the caller is the only thread there is, so it runs all of the started steps.
  absl::Status Await(Session& session, bool seeded, const RunOptions& options) const {
    for (Deadline next_poll = Clock::now() + kPollInterval; !done();) {
      if (!seeded) {
        ending->ended.WaitForNotificationWithTimeout(absl::FromChrono(kPollInterval));
      } else if (!session.Advance() && !done() && !session.ExpireNextDeadline()) {
        return Aborted("no step can move:\n", session.Waits());
      }
      if (!options.poll || Clock::now() < next_poll) continue;
      MILLSTREAM_RETURN_IF_ERROR(options.poll());
      next_poll = Clock::now() + kPollInterval;
    }
    return absl::OkStatus();
  }

  nb::any Result() {
    const SessionObject& object = *nb::inst_ptr<SessionObject>(owner);
    Interruptibly(std::nullopt, [&](const RunOptions& options) {
      return Await(*object.session, object.seeded, options);
    });
    Check(ending->results.status());
    if (!arrays.is_valid()) {
      for (Tensor& result : *ending->results) Check(Detach(result));
      arrays = form(*ending->results);
    }
    return nb::borrow<nb::any>(arrays);
  }

  ResultForm form;
  CancelSource cancel = {};
  std::shared_ptr<Ending> ending = std::make_shared<Ending>();
  nb::object arrays = {};
};

struct PreparedCall : SessionPart {
  static PreparedCall Make(nb::handle_t<SessionObject> owner, const Fetches& fetches,
                           const Names& feeds, const Names& targets) {
    const SessionPart part{nb::borrow(owner)};
    StepSpec spec{.feeds = ToNames(feeds), .targets = ToNames(targets)};
    ResultForm form(fetches, spec);
    PreparedStep step =
        WithoutGil([&, &session = part.session()] { return session.Prepare(spec); });
    return {part, std::move(spec), std::move(step), std::move(form)};
  }

  void Feed(const nb::args& values, Exchange& exchange) const {
    if (values.size() != spec.feeds.size()) {
      Check(
          InvalidArgument("expected a value for each of ", spec.feeds, " but got ", values.size()));
    }
    for (size_t i = 0; i < values.size(); ++i) exchange.Feed(spec.feeds[i], values[i]);
  }

  nb::any Call(const nb::args& values, Timeout timeout) const {
    Exchange exchange;
    Feed(values, exchange);
    Interruptibly(timeout,
                  [&](const RunOptions& options) { return exchange.Run(step, spec, options); });
    return form(exchange.results());
  }

  StartedStep Start(const nb::args& values, Timeout timeout) const {
    Exchange exchange;
    Feed(values, exchange);
    StartedStep started{{owner}, form};
    Interruptibly(timeout, [&](const RunOptions& options) {
      step.RunAsync(exchange.KeepFeeds(step, spec), {options.deadline, started.cancel.get_token()},
                    [ending = started.ending](absl::StatusOr<std::vector<Tensor>>&& results) {
                      ending->results = std::move(results);
                      ending->ended.Notify();
                    });
      return absl::OkStatus();
    });
    return started;
  }

  StepSpec spec;
  PreparedStep step;
  ResultForm form;
};

template <typename Map>
std::string ListKeys(const Map& map) {
  if (map.empty()) return "none";
  return absl::StrJoin(map, ", ", [](std::string* out, const auto& entry) { *out += entry.first; });
}

const std::string& TensorName(const std::string& key, const TensorInfo& info) {
  if (!info.name.empty()) return info.name;
  throw Failure{Unimplemented(key, " is a sparse or ragged tensor; name its parts to run()")};
}

// Two inputs may be one tensor, which is then fed once if their values agree.
bool Repeats(const std::string& tensor, nb::handle value, const std::vector<std::string>& fed,
             const std::vector<nb::handle>& values) {
  const auto earlier = std::ranges::find(fed, tensor);
  return earlier != fed.end() && nb::cast<bool>(nb::module_::import_("numpy").attr("array_equal")(
                                     values[earlier - fed.begin()], value));
}

struct SignatureCall : SessionPart {
  static SignatureCall Make(nb::handle_t<SessionObject> owner, const std::string& name) {
    const auto& signatures = nb::cast<SessionObject&>(owner).signatures;
    const auto found = signatures.find(name);
    if (found != signatures.end()) return {{nb::borrow(owner)}, &found->second};
    throw Failure{NotFound("there is no signature ", Quoted(name),
                           "; the model has: ", ListKeys(signatures))};
  }

  Typed<"dict[str, millstream._types.Array]"> Call(const nb::kwargs& inputs) const {
    StepSpec spec{.targets = nb::inst_ptr<SessionObject>(owner)->signature_targets};
    Exchange exchange;
    std::vector<nb::handle> given;
    Timeout timeout;
    for (const auto [keyword, value] : inputs) {
      const std::string key = ToName(keyword);
      if (const auto input = signature->inputs.find(key); input != signature->inputs.end()) {
        if (Repeats(input->second.name, value, spec.feeds, given)) continue;
        spec.feeds.push_back(TensorName(key, input->second));
        given.push_back(value);
        exchange.Feed(key, value);
      } else if (key != "timeout" || !nb::try_cast(value, timeout)) {
        Check(InvalidArgument("the signature has no input ", Quoted(key),
                              "; it has: ", ListKeys(signature->inputs)));
      }
    }
    for (const auto& [key, output] : signature->outputs) {
      spec.fetches.push_back(TensorName(key, output));
    }
    try {
      exchange.Run(session(), spec, timeout);
    } catch (const Failure& failure) {
      throw Failure{InKeywords(failure.status, spec)};
    }
    nb::dict outputs;
    auto result = exchange.results().begin();
    for (const auto& [key, output] : signature->outputs)
      outputs[ToStr(key)] = ToArray(std::move(*result++));
    return nb::object(outputs);
  }

  // The executor's errors name tensors, which the caller has never seen.
  absl::Status InKeywords(const absl::Status& error, const StepSpec& spec) const {
    if (!absl::IsInvalidArgument(error)) return error;
    std::string message(error.message());
    for (const auto& [key, input] : signature->inputs) {
      const std::string node = input.name.substr(0, input.name.find(':'));
      if (message.find(Quoted(node)) == std::string::npos &&
          message.find(Quoted(input.name)) == std::string::npos) {
        continue;
      }
      const bool given = std::ranges::count(spec.feeds, input.name) > 0;
      message +=
          Text("\n  That is the signature's input ", key, given ? "." : ", which is missing.");
    }
    return {error.code(), message};
  }

  const Signature* signature;
};

TensorInfos Describe(const std::map<std::string, TensorInfo>& tensors) {
  nb::dict infos;
  for (const auto& [key, info] : tensors) infos[ToStr(key)] = nb::cast(info, nb::rv_policy::copy);
  return nb::object(infos);
}

void BindSignatures(nb::module_& module, SessionClass& session) {
  nb::class_<TensorInfo>(module, "TensorInfo", "What a signature says of a tensor.")
      .def_ro("name", &TensorInfo::name)
      .def_prop_ro("dtype", [](const TensorInfo& self) { return ToString(self.dtype); })
      .def_prop_ro("shape", [](const TensorInfo& self) { return ShapeLike(FromShape(self.shape)); })
      .def("__repr__", [](const TensorInfo& self) {
        return ToStr(Text("<", self.name, " ", self.dtype, self.shape, ">"));
      });
  nb::class_<SignatureCall>(module, "Signature", Traversable<SignatureCall>(),
                            "One way to call a SavedModel or a concrete function.")
      .def("__call__", &SignatureCall::Call, "inputs"_a,
           "Takes the inputs by keyword, and `timeout` unless an input has that name.")
      .def_prop_ro("inputs",
                   [](const SignatureCall& self) { return Describe(self.signature->inputs); })
      .def_prop_ro("outputs",
                   [](const SignatureCall& self) { return Describe(self.signature->outputs); });
  session.def("signature", &SignatureCall::Make, "name"_a = "serving_default")
      .def_prop_ro("signatures", [](nb::handle_t<SessionObject> self) {
        nb::dict all;
        for (const auto& [name, signature] : nb::cast<SessionObject&>(self).signatures) {
          all[ToStr(name)] = SignatureCall::Make(self, name);
        }
        return Typed<"dict[str, millstream._core.Signature]">(nb::object(all));
      });
}

}  // namespace

void BindSteps(nb::module_& module, SessionClass& session) {
  nb::class_<StartedStep>(module, "StartedStep", Traversable<StartedStep>())
      .def("done", &StartedStep::done)
      .def("result", &StartedStep::Result, "Waits for the step, and returns or raises its outcome.")
      .def("cancel", [](StartedStep& self) { WithoutGil([&] { self.cancel.request_stop(); }); });
  nb::class_<PreparedCall>(module, "PreparedStep", Traversable<PreparedCall>(),
                           "A planned step. Any number of threads may call it at once.")
      .def("__call__", &PreparedCall::Call, "values"_a, "timeout"_a = nb::none(),
           "Takes a value for each feed, in order, and returns what run() would.")
      .def("start", &PreparedCall::Start, "values"_a, "timeout"_a = nb::none(),
           "The same without waiting. It copies the values. A step that waits holds no thread.");
  session
      .def("run", RunByName, "fetches"_a.none() = nb::tuple(), "feeds"_a = nb::none(),
           "targets"_a.none() = nb::tuple(), "timeout"_a = nb::none(),
           "Runs one step, and returns an array for one fetch, a list for a list of them, and\n"
           "a dict for a dict. `targets` run for their effects. `timeout` is in seconds.")
      .def("prepare", &PreparedCall::Make, "fetches"_a = nb::tuple(), "feeds"_a = nb::tuple(),
           "targets"_a = nb::tuple(), "Plans a step once, to be called many times.");
  BindSignatures(module, session);
}

}  // namespace millstream::python
