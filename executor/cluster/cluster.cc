#include "millstream/executor/cluster.h"

#include <cstdlib>

#include <dlfcn.h>

#include "millstream/core/plug_in.h"
#include "millstream/executor/cluster/member.h"

namespace millstream {
namespace {

// MPI has no call that tells this without being initialised. These are set by Open MPI's mpirun, by
// MPICH's and its relatives', and by srun.
bool LaunchedWithOthers() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* size = std::getenv(name)) return std::string_view(size) != "1";
  }
  return false;
}

absl::Status Check(const ClusterOptions& options) {
  const double interval = options.heartbeat_interval.count();
  if (!(interval > 0) || !(options.heartbeat_timeout.count() > 0)) {
    return InvalidArgument("the heartbeat's interval and timeout must be above 0, not ", interval,
                           " s and ", options.heartbeat_timeout.count(), " s");
  }
  if (!(options.watchdog > options.heartbeat_interval)) {
    return InvalidArgument("a watchdog of ", options.watchdog.count(),
                           " s would expire between heartbeats, which are ", interval, " s apart");
  }
  if (options.chunk_bytes == 0 || options.chunk_bytes > Transport::kLargestBlock) {
    return InvalidArgument("chunk_bytes must be from 1 to ", Transport::kLargestBlock, ", not ",
                           options.chunk_bytes);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Cluster>> Cluster::Join(const ClusterOptions& options) {
  MILLSTREAM_RETURN_IF_ERROR(Check(options));
  const bool launched = LaunchedWithOthers();
  if (!launched && dlsym(RTLD_DEFAULT, "MPI_Initialized") == nullptr) return Join(nullptr, options);
  const absl::StatusOr<void*> entry = FindInPlugIn("libmillstream_mpi.so", kTransportSymbol);
  if (!entry.ok()) return InContext("several ranks need a build with MPI", entry.status());
  absl::Status error;
  std::unique_ptr<Transport> transport(reinterpret_cast<TransportEntry*>(*entry)(launched, error));
  MILLSTREAM_RETURN_IF_ERROR(error);
  return Join(std::move(transport), options);
}

absl::StatusOr<std::unique_ptr<Cluster>> Cluster::Join(std::unique_ptr<Transport> transport,
                                                       const ClusterOptions& options) {
  MILLSTREAM_RETURN_IF_ERROR(Check(options));
  if (transport && transport->size() > 1) {
    MILLSTREAM_RETURN_IF_ERROR(cluster::Site::Check(options.worker));
    const auto member = std::make_shared<cluster::Member>(std::move(transport), options);
    member->Start();
    return std::unique_ptr<Cluster>(new Cluster(member));
  }
  while (transport && !transport->Leave()) transport->Poll();
  return std::unique_ptr<Cluster>(new Cluster(nullptr));
}

Cluster::~Cluster() { Shutdown().IgnoreError(); }

int Cluster::rank() const { return member_ ? member_->exchange().rank() : 0; }
int Cluster::size() const { return member_ ? member_->exchange().size() : 1; }

int Cluster::Serve() { return rank() == cluster::kCoordinator ? 0 : member_->Serve(); }

void Cluster::OnTerminationSignal() {
  signalled_ = true;
  if (member_) member_->OnTerminationSignal();
}

bool Cluster::stop_requested() const {
  return signalled_ || (member_ && member_->monitor().stop_requested());
}

std::vector<WorkerStatus> Cluster::workers() const {
  return member_ ? member_->monitor().workers() : std::vector<WorkerStatus>();
}

absl::Status Cluster::Shutdown(int exit_code) {
  return member_ ? member_->Shutdown(exit_code) : absl::OkStatus();
}

}  // namespace millstream
