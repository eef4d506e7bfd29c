#include "millstream/tests/fuzz/sandbox.h"

#include <cctype>
#include <iostream>
#include <stdexcept>

#include <absl/strings/match.h>

#include "millstream/core/formats/checksum.h"
#include "millstream/core/log.h"
#include "millstream/ops/standard_ops.h"
#include "millstream/resources/resource_manager.h"
#include "millstream/resources/variable.h"
#include "millstream/tests/fuzz/target.h"

namespace millstream::fuzz {
namespace {

template <typename T>
std::string BytesOf(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

void WriteSampleFiles(const testing::ScratchFolder& folder) {
  folder.Write("records", TFRecord("one", 3) + TFRecord("", 0));
  folder.Write("lines", "one\r\ntwo");
  const auto session = Session::Create(Graph(), {.threads = 0}).value();
  const auto variable = session->resources().FindOrEmplace<Variable>({"a"}).value();
  Require(variable->Assign(Tensor::Zeros(DType::kFloat, {2, 2})).ok() &&
              session->Save(folder.Path("checkpoint")).ok(),
          "the sample checkpoint is written");
}

bool IsPath(const OpSchema::Argument& input) {
  return input.name == "prefix" || input.name.find("filename") != std::string::npos;
}

// Only letters are left of a path, so it cannot lead out of the folder.
Tensor Confined(Tensor paths) {
  for (std::string& path : paths.mutable_values<std::string>()) {
    if (path.empty()) continue;
    std::erase_if(path, [](unsigned char c) { return std::isalpha(c) == 0; });
    path = Folder().Path(path);
  }
  return paths;
}

struct ConfinedKernel {
  static absl::Status Run(const Call& call) {
    const auto& self = call.state<ConfinedKernel>();
    Tensor paths = Confined(call.input(self.path_input));
    std::vector operands(call.operands, call.operands + call.input_count + call.output_count);
    operands[self.path_input] = &paths;
    Call confined = call;
    confined.kernel_state = self.inner.state.get();
    confined.operands = operands.data();
    return self.inner.run(confined);
  }

  Kernel inner;
  size_t path_input;
};

std::shared_ptr<const OpRegistry> ConfinedOps() {
  auto ops = std::make_shared<OpRegistry>(StandardOps());
  for (const auto& [name, op] : StandardOps().all()) {
    const auto path = std::ranges::find_if(op.schema.inputs, IsPath);
    if (path == op.schema.inputs.end()) continue;
    const size_t input = path - op.schema.inputs.begin();
    ops->Define(op.effect, op.schema.text).factory =
        [&inner = op.factory, input](const KernelSetup& setup) -> absl::StatusOr<Kernel> {
      MILLSTREAM_ASSIGN_OR_RETURN(Kernel kernel, inner(setup));
      Require(!kernel.waits, "a kernel that is given a path does not wait");
      kernel.state = std::make_shared<ConfinedKernel>(ConfinedKernel{kernel, input});
      kernel.run = ConfinedKernel::Run;
      return kernel;
    };
  }
  return ops;
}

}  // namespace

const testing::ScratchFolder& Folder() {
  static const testing::ScratchFolder folder;
  [[maybe_unused]] static const bool written = (WriteSampleFiles(folder), true);
  return folder;
}

SessionOptions SandboxOptions() {
  static const std::shared_ptr<const OpRegistry> ops = ConfinedOps();
  SetLogSink(nullptr);
  return {.cpu_devices = 2, .threads = 0, .ops = ops, .gpu = {.devices = 0}};
}

RunOptions Briefly() { return RunOptions::Within(std::chrono::milliseconds(2)); }

bool Accepted(const absl::Status& status) {
  if (verbose) std::cerr << status << '\n';
  if (absl::IsInternal(status) && absl::StrContains(status.message(), "exception"))
    throw std::logic_error(status.ToString());
  return status.ok();
}

void Require(bool holds, std::string_view claim) {
  if (!holds) throw std::logic_error(Text("it is not true that ", claim));
}

std::string TFRecord(std::string_view bytes, uint64_t length) {
  const std::string header = BytesOf(length);
  return Text(header, BytesOf(formats::MaskedCrc32c(header)), bytes,
              BytesOf(formats::MaskedCrc32c(bytes)));
}

int64_t EdgeInteger(uint8_t choice) {
  static constexpr auto kEdges = std::to_array<int64_t>({
      0,
      1,
      -1,
      2,
      3,
      -2,
      4,
      5,
      -3,
      7,
      8,
      9,
      16,
      17,
      33,
      63,
      64,
      127,
      -128,
      255,
      256,
      1000,  //
      32767,
      65536,
      1 << 20,
      1 << 30,
      INT32_MAX - 1,
      INT32_MAX,
      INT32_MIN,
      int64_t{1} << 32,  //
      int64_t{1} << 40,
      int64_t{1} << 55,
      int64_t{1} << 62,
      INT64_MAX - 1,
      INT64_MAX,
      INT64_MIN,
  });
  constexpr size_t kSmall = 8;  // Over half of all choices are among the first few.
  return kEdges[choice % (choice < 128 ? kSmall : kEdges.size())];
}

}  // namespace millstream::fuzz
