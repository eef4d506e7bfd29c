// A program that uses MPI itself, and twice joins a cluster in between. Its tensors cross in small
// chunks. mpi_test.cc runs it on three ranks.
#include <numeric>

#include <mpi.h>

#include "millstream/executor/cluster.h"

namespace millstream {
namespace {

absl::Status Coordinate(Cluster& cluster) {
  Graph graph;
  for (const Node& node : std::initializer_list<Node>{
           {"x", "Placeholder", {}, {{"dtype", DType::kInt32}}},
           {"negated", "Neg", {"x"}, {}, "/job:worker/task:1"},
           {"back", "Neg", {"negated"}, {}, "/job:worker/task:2"},
       }) {
    MILLSTREAM_RETURN_IF_ERROR(graph.Add(node));
  }
  MILLSTREAM_ASSIGN_OR_RETURN(const auto session, Session::Create(graph, {.cluster = &cluster}));
  for (const int64_t count : {0, 1, 5'000, 300'000}) {
    Tensor x(DType::kInt32, {count});
    std::iota(x.mutable_data<int32_t>(), x.mutable_data<int32_t>() + count, 0);
    MILLSTREAM_ASSIGN_OR_RETURN(const auto back, session->Run({{"x", x}}, {"back"}));
    if (!std::ranges::equal(back[0].values<int32_t>(), x.values<int32_t>())) {
      return DataLoss(x, " came back changed");
    }
  }
  return cluster.Shutdown(7);
}

// The code with which the workers were shut down.
absl::StatusOr<int> JoinOnce() {
  MILLSTREAM_ASSIGN_OR_RETURN(const auto cluster, Cluster::Join({.chunk_bytes = 99'991}));
  if (cluster->rank() != 0) return cluster->Serve();
  MILLSTREAM_RETURN_IF_ERROR(Coordinate(*cluster));
  return 0;
}

}  // namespace
}  // namespace millstream

int main(int argc, char** argv) {
  int threading = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &threading);
  for (int round = 0; round < 2; ++round) {
    const absl::StatusOr<int> code = millstream::JoinOnce();
    if (!code.ok()) {
      std::fprintf(stderr, "%s\n", code.status().ToString().c_str());
      return 1;
    }
    int sum = 0;
    MPI_Allreduce(&*code, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    std::printf("round %d: the codes add up to %d\n", round, sum);
  }
  MPI_Finalize();
}
