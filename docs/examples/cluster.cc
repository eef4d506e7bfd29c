// Fits y = 3x with a parameter server and sharded input, on any number of ranks:
//
//   mpirun -n 4 example_cluster [CHECKPOINT [STEPS]]
//
// After SIGTERM to any rank it saves the checkpoint and exits with 75. Run again, it goes on.
#include "millstream/executor/cluster.h"

#include <csignal>
#include <filesystem>
#include <iostream>

#include "millstream/executor/builder/builder.h"
#include "millstream/ops/standard_ops.h"

namespace {

namespace ms = millstream;

constexpr int kTryAgain = 75;

std::atomic<ms::Cluster*> signalled_cluster = nullptr;

// A custom op, which every rank registers.
float Gradient(float weight, float x) { return 2 * x * ((weight * x) - (3 * x)); }

// Returns the exit code.
absl::StatusOr<int> Train(ms::Cluster& cluster, ms::GraphBuilder graph,
                          const std::string& checkpoint, int steps) {
  std::vector<std::string> ranks(cluster.size());
  for (int rank = 0; rank < cluster.size(); ++rank)
    ranks[rank] = ms::Text("/job:worker/task:", rank);

  const ms::VariableRef steps_done(graph, "steps_done", 0);
  const ms::DatasetRef samples = ms::DatasetRef::Rows(graph, {{0.5F, 1.0F, 1.5F}}).Repeat();
  const ms::MultiDeviceIteratorRef shards("shards", samples, ranks);

  ms::Scope parameter_server = graph.OnDevice(ranks.back());
  const ms::VariableRef weight(graph, "weight", 0.0F);
  parameter_server.Close();

  const ms::Value current = weight.Read();
  ms::Values gradients;
  for (int rank = 0; rank < cluster.size(); ++rank) {
    const ms::Scope worker = graph.OnDevice(ranks[rank]);
    gradients.push_back(graph.Op("Gradient", {current, shards.Next(rank)[0]}));
  }
  const ms::Scope update = graph.OnDevice(ranks.back());
  const ms::Values train = {weight.AssignSub(0.1F * Mean(Stack(gradients))),
                            steps_done.AssignAdd(1)};

  MILLSTREAM_ASSIGN_OR_RETURN(const auto session, graph.CreateSession({.cluster = &cluster}));
  if (std::filesystem::exists(checkpoint + ".index")) {
    MILLSTREAM_RETURN_IF_ERROR(session->Restore(checkpoint));
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const auto start, session->Run({}, {steps_done}));
  int step = start[0].scalar<int32_t>();
  std::cout << "starting after step " << step << "\n" << std::flush;
  for (; step < steps && !cluster.stop_requested(); ++step) {
    MILLSTREAM_RETURN_IF_ERROR(session->Run({}, {}, train).status());
  }
  if (!checkpoint.empty()) MILLSTREAM_RETURN_IF_ERROR(session->Save(checkpoint));

  MILLSTREAM_ASSIGN_OR_RETURN(const auto end, session->Run({}, {current}));
  std::cout << "after step " << step << " the weight is " << end[0].scalar<float>() << "\n"
            << std::flush;
  return step < steps ? kTryAgain : 0;
}

int Report(const absl::Status& error) {
  std::cerr << error << "\n";
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  const auto ops = std::make_shared<ms::OpRegistry>(ms::StandardOps());
  ops->Define(ms::kPure, "Gradient(weight: float32, x: float32) -> slope: float32").Cpu(Gradient);

  const auto joined = ms::Cluster::Join({.worker = {.ops = ops}});
  if (!joined.ok()) return Report(joined.status());
  ms::Cluster& cluster = **joined;
  signalled_cluster = &cluster;
  std::signal(SIGTERM, [](int /*signal*/) { signalled_cluster.load()->OnTerminationSignal(); });

  int code = 0;
  if (cluster.rank() == 0) {
    const absl::StatusOr<int> trained =
        Train(cluster, ms::GraphBuilder(ops), argc > 1 ? argv[1] : "",
              argc > 2 ? std::stoi(argv[2]) : 200);
    code = trained.ok() ? *trained : Report(trained.status());
    if (const absl::Status left = cluster.Shutdown(code); !left.ok()) code = Report(left);
  } else {
    code = cluster.Serve();
  }
  std::signal(SIGTERM, SIG_IGN);  // The cluster is about to be destroyed.
  return code;
}
