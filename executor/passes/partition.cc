#include "millstream/core/hash_map.h"
#include "millstream/executor/passes/passes.h"

namespace millstream::executor {
namespace {

// The accelerator whose memory holds a port of `node`, or null for the host.
Device* MemoryOf(const PlanNode& node, const OpSchema::Port& port) {
  return port.on_host || node.device == nullptr || node.device->is_host() ? nullptr : node.device;
}

absl::Status Upload(const Call& call) {
  call.output(0) = call.state<Device*>()->Adopt(call.TakeInput(0));
  return absl::OkStatus();
}

absl::Status Download(const Call& call) {
  Done<Tensor> done = [&call](absl::StatusOr<Tensor>&& on_host) {
    if (!on_host.ok()) return call.frame->Finish(on_host.status());
    call.output(0) = *std::move(on_host);
    call.frame->Finish(absl::OkStatus());
  };
  if (Device* device = call.input(0).device()) {
    device->Download(call.input(0), std::move(done));
  } else {
    std::move(done)(call.TakeInput(0));
  }
  return absl::OkStatus();
}

struct Fence {
  static absl::Status Run(const Call& call) {
    const auto& fence = call.state<Fence>();
    for (Device* other : fence.devices->accelerators()) {
      for (Device* device : fence.used) {
        if (device != other) device->Follow(*other);
      }
    }
    return absl::OkStatus();
  }

  DeviceSet* devices;
  std::vector<Device*> used;
};

std::vector<Device*> AcceleratorsOf(const Program& program) {
  std::vector<Device*> used;
  for (const auto& node : program.nodes) {
    if (node->accelerator != nullptr && std::ranges::count(used, node->accelerator) == 0) {
      used.push_back(node->accelerator);
    }
  }
  return used;
}

class Partitioner {
 public:
  Partitioner(Program& program, DeviceSet& devices) : program_(program), devices_(devices) {}

  void Run(bool fetch_on_device) {
    const size_t count = program_.nodes.size();
    const std::vector<Device*> used = AcceleratorsOf(program_);
    if (used.empty() && !fetch_on_device) return;

    for (const auto& node : program_.nodes) {
      if (node->attrs.Find(kAnywhere) != nullptr) node->attrs.Set(std::string(kAnywhere), true);
      for (size_t i = 0; i < node->inputs.size(); ++i) {
        PlanNode& source = *node->inputs[i].node;
        if (source.Is(kFeedOp) && MemoryOf(*node, node->input_ports[i]) != nullptr) {
          source.attrs.Set(std::string(kAnywhere), true);
        }
      }
    }
    for (size_t i = 0; i < count; ++i) {
      PlanNode& node = *program_.nodes[i];
      if (!(fetch_on_device && node.Is(kResultOp))) AddTransfers(node);
      FollowFences(node);
      if (node.Is("MutexLock") && !used.empty()) AddFence(node, used);
    }
  }

 private:
  void AddTransfers(PlanNode& node) {
    if (node.Is("Merge")) return;  // Its inputs may be empty, and were offered on its own device.
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Edge& input = node.inputs[i];
      if (StaysOnHost(input.type().dtype)) continue;
      Device* wanted = MemoryOf(node, node.input_ports[i]);
      Device* actual = input.constant() != nullptr ? nullptr : MemoryOf(*input.node, input.type());
      if (wanted == actual && input.node->attrs.Find(kAnywhere) == nullptr) continue;
      PlanNode*& transfer = transfers_[{input, wanted}];
      if (transfer == nullptr) transfer = &AddTransfer(input, wanted);
      input = transfer->output();
    }
  }

  PlanNode& AddTransfer(Edge value, Device* to) {
    PlanNode& node = program_.AddTyped(value.node->name, to != nullptr ? "_Upload" : "_Download",
                                       {value}, {value.type().dtype});
    node.device = to != nullptr ? to : &devices_.first_cpu();
    node.accelerator = to;
    if (to == nullptr) {
      node.kernel = {.run = Download, .waits = true};
    } else if (const Tensor* constant = value.constant()) {
      node.constants = {to->Adopt(*constant)};
      node.after = std::exchange(node.inputs, {});
    } else {
      node.kernel = {Upload, std::make_shared<Device*>(to)};
    }
    return node;
  }

  // A holder of a mutex releases it once its kernels are enqueued. So the next holder's streams
  // must follow whatever the other devices have enqueued by then.
  void AddFence(PlanNode& lock, const std::vector<Device*>& used) {
    PlanNode& fence = program_.AddTyped(
        lock.name, "_Fence", {}, {}, {Fence::Run, std::make_shared<Fence>(Fence{&devices_, used})});
    fence.device = &devices_.first_cpu();
    fence.after = {lock.control()};
    fences_[&lock] = &fence;
  }

  void FollowFences(PlanNode& node) {
    std::vector<Edge> fences;
    node.ForEachEdge([&](const Edge& edge) {
      const auto fence = fences_.find(edge.node);
      if (fence != fences_.end()) fences.push_back(fence->second->control());
    });
    node.after.insert(node.after.end(), fences.begin(), fences.end());
  }

  Program& program_;
  DeviceSet& devices_;
  HashMap<std::pair<Edge, Device*>, PlanNode*> transfers_;
  HashMap<const PlanNode*, PlanNode*> fences_;
};

}  // namespace

void Partition(Program& program, DeviceSet& devices, bool fetch_on_device) {
  Partitioner(program, devices).Run(fetch_on_device);
}

}  // namespace millstream::executor
