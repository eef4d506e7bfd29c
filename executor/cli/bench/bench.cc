// `millstream bench`.
#include <cmath>
#include <iostream>

#include <absl/strings/str_format.h>

#include "millstream/core/formats/convert.h"
#include "millstream/core/formats/literal.h"
#include "millstream/executor/cli/bench/costs.h"
#include "millstream/executor/cli/bench/timing.h"
#include "millstream/executor/cli/clients.h"
#include "millstream/executor/cli/request.h"
#include "millstream/executor/graph_summary.h"

namespace millstream::cli {
namespace {

constexpr size_t kMostOpsShown = 8;

// Of the largest magnitude in the output. Sums in another order differ by far less.
constexpr double kTolerance = 1e-3;

// Runs the step in this process, where errors are clearest and a stall is explained.
absl::StatusOr<Trace> Rehearse(const BenchArguments& arguments, const Model& model,
                               const Trial& trial, Session& session) {
  const std::atomic<std::optional<int>> shutdown_code;
  Clients clients(session, shutdown_code, arguments.run.timeout, /*graceful=*/nullptr);
  const auto run = [&](const Job& job, int64_t steps) {
    int64_t done = 0;
    return clients.Run(job, done, steps).status();
  };
  StepSpec init;
  std::vector<Tensor> placeholders;
  for (size_t i = 0; i < trial.values.size(); ++i) {
    if (!IsPlaceholder(trial.spec.feeds[i], model.graph)) continue;
    init.feeds.push_back(trial.spec.feeds[i]);
    placeholders.push_back(trial.values[i]);
  }
  for (const std::string& node : arguments.run.init) {
    init.targets = {node};
    MILLSTREAM_ASSIGN_OR_RETURN(const PreparedStep step, session.Prepare(init));
    MILLSTREAM_RETURN_IF_ERROR(run({"--init " + node, step, placeholders}, 1));
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const PreparedStep step, session.Prepare(trial.spec));
  const Job job{"", step, trial.values};
  MILLSTREAM_RETURN_IF_ERROR(run(job, 2));
  session.StartTrace(/*most_bytes=*/size_t{4} << 20);
  const Deadline end = DeadlineAfter(arguments.time / 4);
  do {
    MILLSTREAM_RETURN_IF_ERROR(run(job, 1));
  } while (Clock::now() < end);
  return session.StopTrace();
}

// Three significant digits, or a whole number.
std::string Rounded(double value) {
  const int decimals =
      value >= 100 ? 0 : 2 - static_cast<int>(std::floor(std::log10(std::max(value, 1e-3))));
  return absl::StrFormat("%.*f", decimals, value);
}

std::string Duration(double microseconds) {
  if (microseconds >= 1e6) return Rounded(microseconds / 1e6) + " s";
  return microseconds >= 1e3 ? Rounded(microseconds / 1e3) + " ms" : Rounded(microseconds) + " us";
}

void PrintStep(const Trial& trial, const Timing& ours) {
  for (size_t i = 0; i < trial.values.size(); ++i) {
    std::cout << Text("input  ", trial.feed_labels[i], ": ", trial.values[i],
                      trial.generated[i] ? ", generated\n" : "\n");
  }
  for (size_t i = 0; i < trial.fetch_labels.size(); ++i) {
    const Tensor& result = ours.first_results[i];
    std::cout << Text("output ", trial.fetch_labels[i],
                      result.has_value() ? Text(": ", result) : "", "\n");
  }
}

// A ratio above 1 is in Millstream's favour.
void PrintFigures(const Timing& ours, const std::optional<Timing>& peer, int clients) {
  std::cout << absl::StrFormat("\n%-26s %12s", "", "Millstream");
  if (peer) std::cout << absl::StrFormat(" %20s %8s", "TensorFlow " + peer->version, "ratio");
  std::cout << "\n";
  const auto row = [&](const std::string& label, double Timing::* figure, auto format,
                       bool more_is_better = false) {
    std::cout << absl::StrFormat("%-26s %12s", label, format(ours.*figure));
    if (peer) {
      const double ratio = (*peer).*figure / ours.*figure;
      std::cout << absl::StrFormat(" %20s %7sx", format((*peer).*figure),
                                   Rounded(more_is_better ? 1 / ratio : ratio));
    }
    std::cout << "\n";
  };
  const auto milliseconds = [](double value) { return Duration(value * 1e3); };
  row("Median latency", &Timing::median_us, Duration);
  row("99th percentile", &Timing::p99_us, Duration);
  row(Text("Steps a second, ", clients, clients == 1 ? " client" : " clients"),
      &Timing::steps_per_second, Rounded, /*more_is_better=*/true);
  row("Load time", &Timing::load_ms, milliseconds);
  row("Load to first result", &Timing::first_result_ms, milliseconds);
  row("Peak memory", &Timing::peak_mb, [](double value) { return Rounded(value) + " MB"; });
}

void PrintCosts(const Trace& trace) {
  const std::vector<OpCost> costs = CostsByOp(trace);
  if (!costs.empty()) std::cout << "\nCostliest ops\n";
  for (const OpCost& cost : std::span(costs).first(std::min(costs.size(), kMostOpsShown))) {
    std::cout << absl::StrFormat(
        "  %5.1f%%  %-32s %s\n", 100 * cost.share, cost.op,
        cost.nodes == 1 ? Quoted(cost.costliest_node)
                        : Text(cost.nodes, " nodes, most in ", Quoted(cost.costliest_node)));
  }
}

// The largest difference, over the largest magnitude. Infinite if no such measure applies.
absl::StatusOr<double> Difference(const Tensor& ours, const Tensor& theirs) {
  if (!ours.has_value() && !theirs.has_value()) return 0;
  if (ours.dtype() != theirs.dtype() || ours.shape() != theirs.shape()) return INFINITY;
  if (!IsPlain(ours.dtype()) || !ConvertTensor(Tensor::Scalar(0.5F), ours.dtype()).ok()) {
    return FormatLiteral(ours) == FormatLiteral(theirs) ? 0 : INFINITY;
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor a, ConvertTensor(ours, DType::kComplex128));
  MILLSTREAM_ASSIGN_OR_RETURN(const Tensor b, ConvertTensor(theirs, DType::kComplex128));
  double largest = 0;
  double difference = 0;
  for (size_t i = 0; const std::complex<double> x : a.values<std::complex<double>>()) {
    const std::complex<double> y = b.values<std::complex<double>>()[i++];
    if (std::isfinite(std::abs(y))) largest = std::max(largest, std::abs(y));
    if (x == y || (std::isnan(std::abs(x)) && std::isnan(std::abs(y)))) continue;
    difference = std::isnan(std::abs(x - y)) ? INFINITY : std::max(difference, std::abs(x - y));
  }
  return difference == 0 ? 0 : difference / largest;
}

absl::Status Compare(const Trial& trial, const Timing& ours, const Timing& peer) {
  double worst = 0;
  for (size_t i = 0; i < trial.fetch_labels.size(); ++i) {
    const Tensor& own = ours.first_results[i];
    const Tensor& theirs = peer.first_results[i];
    MILLSTREAM_ASSIGN_OR_RETURN(const double difference, Difference(own, theirs));
    worst = std::max(worst, difference);
    if (difference <= kTolerance) continue;
    return FailedPrecondition("the outputs differ, as they do if the model draws random numbers. ",
                              trial.fetch_labels[i], " is ", own, " ", FormatLiteral(own, 6),
                              " here and ", theirs, " ", FormatLiteral(theirs, 6), " there");
  }
  if (trial.fetch_labels.empty()) return absl::OkStatus();
  std::cout << (worst == 0 ? "\nThe outputs are equal.\n"
                           : absl::StrFormat(
                                 "\nThe outputs agree to %.1e of their largest value.\n", worst));
  return absl::OkStatus();
}

absl::Status TryBench(const BenchArguments& arguments) {
  MILLSTREAM_ASSIGN_OR_RETURN(const Model model,
                              LoadModel(arguments.run.model, arguments.run.tags));
  MILLSTREAM_ASSIGN_OR_RETURN(
      auto session,
      Session::Load(
          model, {.cpu_devices = arguments.run.cpu_devices.value_or(CountCpuDevices(model.graph)),
                  .threads = arguments.run.threads}));
  MILLSTREAM_ASSIGN_OR_RETURN(const Trial trial, Trial::From(arguments, model, *session));
  const absl::StatusOr<Trace> trace = Rehearse(arguments, model, trial, *session);
  if (absl::IsInvalidArgument(trace.status()) && std::ranges::count(trial.generated, true) > 0) {
    return Both(trace.status(),
                InvalidArgument("If a generated input does not suit the model, give "
                                "it a --shape or a --feed"));
  }
  MILLSTREAM_RETURN_IF_ERROR(trace.status());
  session.reset();

  MILLSTREAM_ASSIGN_OR_RETURN(const Timing ours, TimeOn(OwnCLibrary(), arguments, model, trial));
  std::optional<Timing> peer;
  absl::Status status;
  if (!arguments.against.empty()) {
    absl::StatusOr<Timing> timed = TimeOn(arguments.against, arguments, model, trial);
    if (timed.ok()) {
      peer = *std::move(timed);
    } else {
      status = InContext("on " + arguments.against, timed.status());
    }
  }
  PrintStep(trial, ours);
  PrintFigures(ours, peer, arguments.clients);
  PrintCosts(*trace);
  if (peer) status = Compare(trial, ours, *peer);
  std::cout.flush();
  return status;
}

}  // namespace

int Bench(const BenchArguments& arguments) { return Report(TryBench(arguments)); }

}  // namespace millstream::cli
