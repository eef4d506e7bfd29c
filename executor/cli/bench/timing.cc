#include "millstream/executor/cli/bench/timing.h"

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <spawn.h>
#include <sys/wait.h>

#include "millstream/core/formats/graph_def.h"
#include "millstream/executor/cli/request.h"
#include "millstream/executor/graph_summary.h"

namespace millstream::cli {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

fs::path LibraryFolder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&LoadModel), &library);
  return fs::absolute(library.dli_fname).parent_path();
}

std::string ReadFile(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

Json ToJson(const Tensor& tensor) {
  const auto part = [](const void* data, size_t size) {
    return Json::binary(
        {static_cast<const uint8_t*>(data), static_cast<const uint8_t*>(data) + size});
  };
  Json parts = Json::array();
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>())
      parts.push_back(part(text.data(), text.size()));
  } else {
    parts.push_back(part(tensor.data(), tensor.bytes()));
  }
  const std::span<const int64_t> dims = tensor.shape().dims();
  return {{"dtype", tensor.dtype()},
          {"shape", std::vector(dims.begin(), dims.end())},
          {"parts", parts}};
}

absl::StatusOr<Tensor> FromJson(const Json& value) {
  const auto dtype = value["dtype"].get<DType>();
  if (dtype != DType::kString && (!IsPlain(dtype) || SizeOf(dtype) == 0)) return Tensor();
  MILLSTREAM_ASSIGN_OR_RETURN(const Shape shape,
                              Shape::From(value["shape"].get<std::vector<int64_t>>()));
  Tensor tensor(dtype, shape);
  if (dtype == DType::kString) {
    for (size_t i = 0; std::string & text : tensor.mutable_values<std::string>()) {
      const Json::binary_t& bytes = value["parts"].at(i++).get_binary();
      text.assign(bytes.begin(), bytes.end());
    }
    return tensor;
  }
  const Json::binary_t& bytes = value["parts"].at(0).get_binary();
  if (bytes.size() != tensor.bytes()) return DataLoss("a result is the wrong size for ", tensor);
  std::ranges::copy(bytes, tensor.mutable_data<uint8_t>());
  return tensor;
}

// A binary ConfigProto: the CPU count, soft placement and, if they are given, the thread counts.
std::string Config(const RunArguments& arguments, const Model& model) {
  const auto varint = [](int64_t signed_value) {
    std::string bytes;
    auto value = static_cast<uint64_t>(signed_value);
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    return bytes + static_cast<char>(value);
  };
  const std::string cpus =
      "\x0a\x03"
      "CPU\x10" +
      varint(arguments.cpu_devices.value_or(CountCpuDevices(model.graph)));
  std::string config = "\x0a" + varint(std::ssize(cpus)) + cpus + "\x38\x01";
  if (const std::optional<int> threads = arguments.threads) {
    config +=
        "\x10" + varint(std::max(*threads, 1)) + '\x28' + varint(*threads > 0 ? *threads : -1);
  }
  return config;
}

absl::Status WritePlan(const std::string& stem, const BenchArguments& arguments, const Model& model,
                       const Trial& trial) {
  Json feeds = Json::object();
  Json placeholders = Json::object();  // As for `run`, an --init step gets only these.
  Json inputs = Json::object();
  for (size_t i = 0; const std::string& feed : trial.spec.feeds) {
    feeds[feed] = nullptr;
    if (IsPlaceholder(feed, model.graph)) placeholders[feed] = nullptr;
    inputs[feed] = ToJson(trial.values[i++]);
  }
  const Json step = {
      {"feeds", feeds}, {"fetches", trial.spec.fetches}, {"targets", trial.spec.targets}};
  const double seconds = arguments.time.count();
  const double patience = arguments.run.timeout.value_or(std::chrono::minutes(2)).count();
  Json plan = {{"init", Json::array()},
               {"clients", Json(arguments.clients, step)},
               {"inputs", true},
               {"alone", true},
               {"seconds", seconds},
               {"limit", static_cast<unsigned>(std::min(1 + (4 * seconds) + patience, 1e9))}};
  for (const std::string& node : arguments.run.init) {
    plan["init"].push_back(
        {{"feeds", placeholders}, {"fetches", Json::array()}, {"targets", {node}}});
  }
  const fs::path path = fs::absolute(arguments.run.model);
  if (!model.all_tags.empty()) {
    plan["saved_model"] = fs::is_directory(path) ? path : path.parent_path();
    plan["tags"] = model.tags;
  } else if (path.extension() == ".pb") {
    plan["graph"] = path;
  } else {  // TensorFlow's C API reads no text.
    MILLSTREAM_RETURN_IF_ERROR(SaveGraph(model.graph, stem + ".pb"));
  }
  std::ofstream plan_file(stem + ".json");
  std::ofstream inputs_file(stem + ".inputs", std::ios::binary);
  plan_file << plan;
  Json::to_cbor(inputs, inputs_file);
  return plan_file.flush() && inputs_file.flush() ? absl::OkStatus()
                                                  : DataLoss("cannot write to ", stem, ".*");
}

// The timer's output goes to STEM.out, and its errors to STEM.errors.
absl::Status RunTimer(const fs::path& library, const std::string& stem, const std::string& config) {
  // TensorFlow's builds bring newer libraries than the system's, libstdc++ among them.
  const char* inherited = std::getenv("LD_LIBRARY_PATH");
  std::vector<std::string> words = {"env",
                                    Text("LD_LIBRARY_PATH=", library.parent_path().string(),
                                         inherited != nullptr ? Text(":", inherited) : ""),
                                    "TF_CPP_MIN_LOG_LEVEL=3",
                                    LibraryFolder() / "millstream_timer",
                                    library,
                                    stem,
                                    absl::BytesToHexString(config)};
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  const absl::Cleanup forget = [&] { posix_spawn_file_actions_destroy(&files); };
  const std::string out = stem + ".out";
  const std::string errors = stem + ".errors";
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, out.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, errors.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  MILLSTREAM_RETURN_IF_ERROR(
      absl::ErrnoToStatus(posix_spawnp(&child, argv[0], &files, nullptr, argv.data(), environ),
                          "cannot start the timer"));
  int ending = 0;
  waitpid(child, &ending, 0);
  if (ending == 0) return absl::OkStatus();
  if (WIFSIGNALED(ending) && WTERMSIG(ending) == SIGALRM) {
    return DeadlineExceeded("it took too long. If the model is merely slow, raise --timeout");
  }
  const std::string said = ReadFile(errors);
  return Aborted(WIFSIGNALED(ending) ? Text(strsignal(WTERMSIG(ending)), ". ") : "",
                 absl::StripAsciiWhitespace(said));
}

}  // namespace

std::string OwnCLibrary() { return LibraryFolder() / MILLSTREAM_C_LIBRARY; }

absl::StatusOr<Timing> TimeOn(const std::string& library, const BenchArguments& arguments,
                              const Model& model, const Trial& trial) {
  std::string folder = fs::temp_directory_path() / "millstream-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return absl::ErrnoToStatus(errno, "cannot make " + folder);
  const absl::Cleanup remove = [&] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  };
  const std::string stem = folder + "/trial";
  MILLSTREAM_RETURN_IF_ERROR(WritePlan(stem, arguments, model, trial));
  MILLSTREAM_RETURN_IF_ERROR(RunTimer(fs::absolute(library), stem, Config(arguments.run, model)));

  // A graph may print, so the figures are the last line.
  const std::string printed = ReadFile(stem + ".out");
  const Json figures = Json::parse(printed.substr(printed.rfind('\n', printed.size() - 2) + 1));
  Timing timing{
      figures["version"],         figures["load_ms"],
      figures["first_result_ms"], figures["median_us"],
      figures["p99_us"],          arguments.clients * 1e6 / figures["round_us"].get<double>(),
      figures["peak_mb"]};
  for (const Json& result : Json::from_cbor(ReadFile(stem + ".results"))) {
    MILLSTREAM_ASSIGN_OR_RETURN(timing.first_results.emplace_back(), FromJson(result));
  }
  return timing;
}

}  // namespace millstream::cli
