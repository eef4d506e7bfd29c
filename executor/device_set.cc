#include "millstream/executor/device_set.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <dlfcn.h>

#include "millstream/core/log.h"
#include "millstream/core/plug_in.h"
#include "millstream/devices/cpu/cpu_device.h"

namespace millstream::executor {
namespace {

constexpr std::string_view kTaskPrefix = "/job:worker/replica:0/task:";

struct DeviceRequest {
  bool local() const { return job == "localhost" && replica == 0 && task.value_or(0) == 0; }

  std::string job = "localhost";
  int replica = 0;
  std::optional<int> task;
  std::string type = "cpu";
  int index = 0;
};

// Reads "/job:localhost/replica:0/task:0/device:GPU:1" or any part of it, "/gpu:1" and "CPU:*".
absl::StatusOr<DeviceRequest> ParseRequest(std::string_view text) {
  const auto malformed = [&] {
    return InvalidArgument(Quoted(text), " is not a device name such as \"/device:CPU:0\"");
  };
  DeviceRequest request;
  const std::string lower = absl::AsciiStrToLower({text.data(), text.size()});
  for (const absl::string_view part : absl::StrSplit(lower, '/', absl::SkipEmpty())) {
    std::vector<std::string> words = absl::StrSplit(part, ':');
    const bool names_type = words.size() > 1 && words[0] == "device";
    if (names_type) words.erase(words.begin());
    if (names_type && words.size() == 1) words.emplace_back("*");
    if (words.size() != 2) return malformed();
    if (words[0] == "job") {
      if (words[1] != "*") request.job = words[1];
      continue;
    }
    int number = 0;
    if (words[1] != "*" && (!absl::SimpleAtoi(words[1], &number) || number < 0)) return malformed();
    if (words[0] == "replica") {
      request.replica = number;
    } else if (words[0] == "task") {
      if (words[1] != "*") request.task = number;
    } else if (names_type || words[0] == "cpu" || words[0] == "gpu") {
      request.type = words[0];
      request.index = number;
    } else {
      return malformed();
    }
  }
  return request;
}

// Null if the plug-in was not built, or cannot be loaded.
const Platform* LoadCudaPlugin() {
  // With no driver there is no GPU, and loading cuBLAS to be told so would take 60 ms.
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) return nullptr;
  const absl::StatusOr<void*> entry = FindInPlugIn("libmillstream_cuda.so", kPlatformSymbol);
  if (entry.ok()) return reinterpret_cast<PlatformEntry*>(*entry)();
  LogWarning(Text("GPU nodes will run on the CPU: ", entry.status().message()));
  return nullptr;
}

}  // namespace

absl::Status CheckDeviceName(std::string_view request) { return ParseRequest(request).status(); }

std::optional<int> RankInName(const Device& device) {
  if (!device.name().starts_with(kTaskPrefix)) return std::nullopt;
  return std::stoi(device.name().substr(kTaskPrefix.size()));
}

std::string InheritTask(const std::string& request, const std::string& call) {
  if (request.empty()) return call;
  const auto names_task = [](const std::string& text) {
    return text.find("task:") != std::string::npos;
  };
  if (!names_task(call) || names_task(request) || request.find("job:") != std::string::npos)
    return request;
  return Text(call.substr(0, call.find('/', call.find("task:"))), "/", request);
}

DeviceSet::DeviceSet(const SessionOptions& options, std::shared_ptr<TaskRunner> pool, int rank,
                     int ranks)
    : rank_(rank),
      ranks_(ranks),
      cpu_count_(options.cpu_devices),
      gpu_options_(options.gpu),
      pool_(std::move(pool)),
      first_cpu_(std::make_shared<CpuDevice>(FullName(rank_, "CPU", 0), pool_)),
      platform_(options.gpu_platform) {}

std::string DeviceSet::FullName(int rank, std::string_view type, int index) const {
  if (ranks_ == 1) return Text("/job:localhost/replica:0/task:0/device:", type, ":", index);
  return Text(kTaskPrefix, rank, "/device:", type, ":", index);
}

absl::StatusOr<std::optional<int>> DeviceSet::RankNamedBy(std::string_view request_text) const {
  if (ranks_ == 1) return std::nullopt;
  MILLSTREAM_ASSIGN_OR_RETURN(const DeviceRequest request, ParseRequest(request_text));
  if (request.local() && request_text.find("localhost") != std::string_view::npos)
    return std::nullopt;
  const bool is_worker = request.job == "worker" || request.job == "localhost";
  if (is_worker && request.replica == 0 && request.task.value_or(0) < ranks_) return request.task;
  return InvalidArgument("no rank is ", Quoted(request_text), ": the ", ranks_,
                         " ranks of this job are /job:worker/task:0 to ", ranks_ - 1);
}

absl::StatusOr<Device*> DeviceSet::Find(std::string_view request_text) {
  if (request_text.empty()) return first_cpu_.get();
  MILLSTREAM_ASSIGN_OR_RETURN(const DeviceRequest request, ParseRequest(request_text));
  MILLSTREAM_ASSIGN_OR_RETURN(const std::optional<int> named, RankNamedBy(request_text));
  const bool exists = ranks_ > 1 || request.local();
  const bool is_gpu = exists && request.type == "gpu";
  const bool is_cpu = exists && request.type == "cpu" && request.index < cpu_count_;
  const int index = is_gpu || is_cpu ? request.index : 0;
  const LockGuard guard(lock_);
  if (named.value_or(rank_) == rank_) return is_gpu ? Gpu(index) : Cpu(index);
  const std::string name = FullName(*named, is_gpu ? "GPU" : "CPU", index);
  std::shared_ptr<Device>& stand_in = stand_ins_[name];
  if (!stand_in) stand_in = std::make_shared<CpuDevice>(name, pool_);
  return stand_in.get();
}

Device* DeviceSet::Cpu(int index) {
  if (index == 0) return first_cpu_.get();
  std::shared_ptr<Device>& device = other_cpus_[index];
  if (!device) device = std::make_shared<CpuDevice>(FullName(rank_, "CPU", index), pool_);
  return device.get();
}

absl::StatusOr<Device*> DeviceSet::Gpu(int index) {
  if (const auto open = gpus_.find(index); open != gpus_.end()) return open->second.get();
  if (platform_ == nullptr && gpu_options_.devices != 0) {
    static const Platform* const cuda = LoadCudaPlugin();
    platform_ = cuda;
  }
  const int cards = platform_ != nullptr ? platform_->cards : 0;
  if (cards == 0 || index >= (gpu_options_.devices < 0 ? cards : gpu_options_.devices)) {
    return first_cpu_.get();
  }
  MILLSTREAM_ASSIGN_OR_RETURN(
      const auto device,
      platform_->open({FullName(rank_, "GPU", index), index % cards, gpu_options_, pool_}));
  gpus_[index] = device;
  return device.get();
}

absl::InlinedVector<Device*, 8> DeviceSet::accelerators() const {
  const LockGuard guard(lock_);
  absl::InlinedVector<Device*, 8> open;
  for (const auto& [index, device] : gpus_) open.push_back(device.get());
  return open;
}

const KernelFactory* DeviceSet::FindAcceleratorKernel(std::string_view op) const {
  const LockGuard guard(lock_);
  const auto kernel = platform_->kernels.find(op);
  return kernel == platform_->kernels.end() ? nullptr : &kernel->second;
}

}  // namespace millstream::executor
