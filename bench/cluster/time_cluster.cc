// Times steps between ranks, and bare MPI in the same job. compare.py runs it under mpirun:
//
//   time_cluster GRAPH_FILE SECONDS MEASURE...
//
// It writes its graph to the file, for TensorFlow to run, and prints a "name value" line for each
// figure. A measure is step, queue, fan_out, idle, or a tensor's size in MiB.
#include <algorithm>
#include <iostream>
#include <thread>

#include <mpi.h>

#include "millstream/executor/builder/builder.h"
#include "millstream/executor/cluster.h"

namespace {

namespace ms = millstream;

using Seconds = std::chrono::duration<double>;

constexpr int kBatches = 7;

template <typename T>
T Require(absl::StatusOr<T> result) {
  if (result.ok()) return *std::move(result);
  std::cerr << result.status() << "\n";
  std::exit(1);
}

void Print(const std::string& name, double value) { std::cout << name << " " << value << "\n"; }

double ProcessorSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// Seconds for each call of `once`: the median of several batches, after one to warm up.
double Time(Seconds total, const std::function<void()>& once) {
  std::vector<double> batches;
  for (int batch = 0; batch <= kBatches; ++batch) {
    const ms::Deadline start = ms::Clock::now();
    int calls = 0;
    for (; calls == 0 || ms::Clock::now() - start < total / kBatches; ++calls) once();
    if (batch > 0) batches.push_back(Seconds(ms::Clock::now() - start).count() / calls);
  }
  std::ranges::sort(batches);
  return batches[kBatches / 2];
}

// Seconds for a round trip between ranks 0 and 1. An empty message ends it.
double PingPong(int rank, Seconds total, size_t bytes) {
  std::vector<char> out(bytes, 1);
  std::vector<char> in(bytes, 1);
  int count = static_cast<int>(bytes);
  while (rank == 1) {
    MPI_Status status;
    MPI_Recv(in.data(), count, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    if (count == 0) break;
    MPI_Send(in.data(), count, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  }
  if (rank != 0) return 0;
  const double seconds = Time(total, [&] {
    MPI_Send(out.data(), count, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(in.data(), count, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  });
  MPI_Send(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
  return seconds;
}

ms::GraphBuilder BuildGraph(int ranks) {
  ms::GraphBuilder graph;
  const ms::Value x = graph.Placeholder("x", {ms::DType::kFloat, {}});
  const ms::Value large = graph.Placeholder("large", {ms::DType::kFloat, {-1}});
  ms::Values sums;
  for (int rank = 1; rank < ranks; ++rank) {
    const ms::Scope worker = graph.OnDevice(ms::Text("/job:worker/task:", rank));
    sums.push_back((x + 1.0F).Named(ms::Text("sum", rank)));
  }
  const ms::Scope worker = graph.OnDevice("/job:worker/task:1");
  graph.Op("Reshape", {large, {2, -1}}, {}, "echo");  // It touches no element.
  const ms::QueueRef queue(graph, "queue", {{ms::DType::kFloat, {}}}, {.capacity = 64});
  queue.Enqueue(x).Named("put");
  queue.Dequeue()[0].Named("take");
  return graph;
}

class Workloads {
 public:
  Workloads(ms::Session& session, int ranks, Seconds total)
      : session_(session), ranks_(ranks), total_(total) {}

  void Measure(const std::string& measure) {
    if (measure == "step") return Step("step", {"sum1"});
    if (measure == "queue") return Queue();
    if (measure == "idle") return Idle();
    if (measure != "fan_out") return Echo(std::stoll(measure));
    std::vector<std::string> sums;
    for (int rank = 1; rank < ranks_; ++rank) sums.push_back(ms::Text("sum", rank));
    Step("fan_out", sums);
  }

 private:
  void Step(const std::string& name, const std::vector<std::string>& fetches) {
    const ms::PreparedStep step = Require(session_.Prepare({{"x"}, fetches}));
    const double processor_start = ProcessorSeconds();
    int steps = 0;
    Print(name + "_us", 1e6 * Time(total_, [&] {
                          if (Require(step.Run(one_)).back().scalar<float>() != 2) std::abort();
                          ++steps;
                        }));
    Print(name + "_cpu_us", 1e6 * (ProcessorSeconds() - processor_start) / steps);
  }

  // One client puts an element a step, and another takes one a step.
  void Queue() {
    const ms::PreparedStep put = Require(session_.Prepare({{"x"}, {}, {"put"}}));
    const ms::PreparedStep take = Require(session_.Prepare({{}, {"take"}}));
    const std::jthread producer([&](const ms::CancelToken& stop) {
      while (put.Run(one_, {.cancel = stop}).ok()) {
      }
    });
    Print("queue_per_s", 1 / Time(total_, [&] { Require(take.Run()); }));
  }

  void Echo(int64_t mebibytes) {
    const ms::PreparedStep step = Require(session_.Prepare({{"large"}, {"echo"}}));
    std::vector<ms::Tensor> feeds = {ms::Tensor(ms::DType::kFloat, {mebibytes << 18})};
    for (uint32_t i = 0; float& value : feeds[0].mutable_values<float>()) value = i++ % 1'000'003;
    const ms::Tensor echo = Require(step.Run(feeds))[0];
    if (!std::ranges::equal(echo.values<float>(), feeds[0].values<float>())) std::abort();
    Print(ms::Text("echo_", mebibytes, "_us"),
          1e6 * Time(total_, [&] { Require(step.Run(feeds)); }));
  }

  void Idle() const { std::this_thread::sleep_for(total_); }

  ms::Session& session_;
  const int ranks_;
  const Seconds total_;
  const std::vector<ms::Tensor> one_ = {ms::Tensor::Scalar(1.0F)};
};

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 3) {
    std::cerr << "usage: mpirun -n RANKS time_cluster GRAPH_FILE SECONDS MEASURE...\n";
    return 2;
  }
  const Seconds total(std::stod(words[1]));
  const std::span measures = std::span(words).subspan(2);
  int rank = 0;
  int threading = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &threading);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  for (const std::string& measure : measures) {
    const bool is_size = std::isdigit(measure[0]) != 0;
    if (measure != "step" && (!is_size || std::stoll(measure) >= 2048)) continue;
    const double seconds = PingPong(rank, total, is_size ? std::stoll(measure) << 20 : 4);
    if (rank == 0) Print(is_size ? "bare_" + measure + "_us" : "bare_us", 1e6 * seconds);
  }

  const auto cluster = Require(ms::Cluster::Join());
  const double processor_start = ProcessorSeconds();
  if (rank == 0) {
    ms::GraphBuilder graph = BuildGraph(cluster->size());
    if (!graph.Save(words[0]).ok()) return 1;
    const auto session = Require(graph.CreateSession({.cluster = cluster.get()}));
    Workloads workloads(*session, cluster->size(), total);
    for (const std::string& measure : measures) workloads.Measure(measure);
  }
  if (rank == 0 ? !cluster->Shutdown().ok() : cluster->Serve() != 0) return 1;
  if (measures[0] == "idle" && rank < 2) {
    Print(ms::Text("idle_percent_", rank),
          100 * (ProcessorSeconds() - processor_start) / total.count());
  }
  MPI_Finalize();
}
