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

struct DeviceRequest {
  bool local = true;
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
      request.local = request.local && (words[1] == "localhost" || words[1] == "*");
      continue;
    }
    int number = 0;
    if (words[1] != "*" && (!absl::SimpleAtoi(words[1], &number) || number < 0)) return malformed();
    if (words[0] == "replica" || words[0] == "task") {
      request.local = request.local && number == 0;
    } else if (names_type || words[0] == "cpu" || words[0] == "gpu") {
      request.type = words[0];
      request.index = number;
    } else {
      return malformed();
    }
  }
  return request;
}

std::string FullName(std::string_view type, int index) {
  return Text("/job:localhost/replica:0/task:0/device:", type, ":", index);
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

DeviceSet::DeviceSet(const SessionOptions& options, std::shared_ptr<TaskRunner> pool)
    : cpu_count_(options.cpu_devices),
      gpu_options_(options.gpu),
      pool_(std::move(pool)),
      first_cpu_(std::make_shared<CpuDevice>(FullName("CPU", 0), pool_)),
      platform_(options.gpu_platform) {}

absl::StatusOr<Device*> DeviceSet::Find(std::string_view request_text) {
  if (request_text.empty()) return first_cpu_.get();
  MILLSTREAM_ASSIGN_OR_RETURN(const DeviceRequest request, ParseRequest(request_text));
  const LockGuard guard(lock_);
  if (request.local && request.type == "gpu") return Gpu(request.index);
  return Cpu(request.local && request.type == "cpu" ? request.index : 0);
}

Device* DeviceSet::Cpu(int index) {
  if (index == 0 || index >= cpu_count_) return first_cpu_.get();
  std::shared_ptr<Device>& device = other_cpus_[index];
  if (!device) device = std::make_shared<CpuDevice>(FullName("CPU", index), pool_);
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
      platform_->open({FullName("GPU", index), index % cards, gpu_options_, pool_}));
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
