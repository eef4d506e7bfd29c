#include "millstream/executor/cluster/inquiries.h"

#include "millstream/executor/cluster/member.h"
#include "millstream/resources/variable.h"
#include "millstream/resources/wait_report.h"

namespace millstream::cluster {
namespace {

// A message has a list of these, and a tensor for each.
struct VariableAddress {
  static auto Fields(auto& self) { return std::tie(self.device, self.container, self.name); }

  std::string device;
  std::string container;
  std::string name;
};
using Addresses = std::vector<VariableAddress>;

struct WaitEntry : WaitReport::Entry {
  static auto Fields(auto& self) {
    return std::tie(self.step, self.node, self.resource, self.reason, self.count);
  }
};

absl::StatusOr<Message> Read(executor::SessionRuntime& runtime, Site::Contents contents) {
  Addresses addresses;
  Tuple values;
  for (const std::shared_ptr<Resource>& resource : runtime.resources().List()) {
    const ResourceName& name = resource->name();
    if (resource->kind() != Variable::kKind) continue;
    if (name.container == ResourceManager::kAnonymousContainer) continue;
    Tensor value = static_cast<Variable&>(*resource).Read().value_or(Tensor());
    if (value.has_value() && contents == Site::kTypesOnly) value = Tensor(value.dtype(), {0});
    MILLSTREAM_ASSIGN_OR_RETURN(values.emplace_back(), ToHost(std::move(value)));
    addresses.push_back({resource->device()->name(), name.container, name.name});
  }
  return Message{.fields = Pack(addresses), .tensors = std::move(values)};
}

absl::Status Assign(executor::SessionRuntime& runtime, const Message& question) {
  MILLSTREAM_RETURN_IF_ERROR(question.error);
  for (size_t i = 0; const auto& [device, container, name] : Unpack<Addresses>(question.fields)) {
    MILLSTREAM_ASSIGN_OR_RETURN(Device* const home, runtime.FindDevice(device));
    MILLSTREAM_ASSIGN_OR_RETURN(
        const auto variable, runtime.resources().FindOrEmplace<Variable>({name, container, home}));
    MILLSTREAM_RETURN_IF_ERROR(variable->Assign(question.tensors[i++]));
  }
  return absl::OkStatus();
}

}  // namespace

Message AnswerAboutWaits(executor::SessionRuntime& runtime, const Message& question) {
  const WaitReport report = runtime.Waits(Unpack<size_t>(question.fields));
  std::vector<WaitEntry> entries;
  entries.reserve(report.entries.size());
  for (const WaitReport::Entry& entry : report.entries) entries.push_back({entry});
  return {.fields = Pack(report.left_out, entries)};
}

void Site::AddWaitsElsewhere(WaitReport& report, size_t most_entries) const {
  for (int rank = 1; rank < size(); ++rank) {
    const size_t room = most_entries - report.entries.size();
    const auto answers =
        member_->exchange().AskAll({{rank, {Message::kReportWaits, session_, Pack(room)}}});
    if (!answers.ok() || (*answers)[0].fields.empty()) continue;
    Unpacker fields((*answers)[0].fields);
    report.left_out += fields.Next<size_t>();
    std::ranges::copy(fields.Next<std::vector<WaitEntry>>(), std::back_inserter(report.entries));
  }
}

Message AnswerAboutVariables(executor::SessionRuntime& runtime, const Message& question) try {
  if (question.kind == Message::kAssignVariables) return {.error = Assign(runtime, question)};
  absl::StatusOr<Message> answer = Read(runtime, Unpack<Site::Contents>(question.fields));
  return answer.ok() ? *std::move(answer) : Message{.error = answer.status()};
} catch (...) {
  return {.error = CurrentExceptionAsStatus()};
}

absl::StatusOr<std::vector<VariableCopy>> Site::CopyVariables(Contents contents) const {
  std::vector<std::pair<int, Message>> questions;
  for (int rank = 1; rank < size(); ++rank) {
    questions.emplace_back(rank, Message{Message::kReadVariables, session_, Pack(contents)});
  }
  MILLSTREAM_ASSIGN_OR_RETURN(auto answers, member_->exchange().AskAll(std::move(questions)));
  std::vector<VariableCopy> copies;
  for (int rank = 1; rank < size(); ++rank) {
    Message& answer = answers[rank - 1];
    if (answer.tensors.empty()) continue;
    for (size_t i = 0; auto& [device, container, name] : Unpack<Addresses>(answer.fields)) {
      const auto copy = std::make_shared<Variable>();
      Tensor& value = answer.tensors[i++];
      if (value.has_value()) MILLSTREAM_RETURN_IF_ERROR(copy->Assign(std::move(value)));
      copies.push_back({rank, std::move(device), {std::move(name), std::move(container)}, copy});
    }
  }
  return copies;
}

absl::Status Site::WriteBack(const std::vector<VariableCopy>& copies) const {
  std::map<int, std::pair<Addresses, Tuple>> by_rank;
  for (const auto& [rank, device, name, copy] : copies) {
    auto& [addresses, values] = by_rank[rank];
    addresses.push_back({device, name.container, name.name});
    MILLSTREAM_ASSIGN_OR_RETURN(values.emplace_back(), copy->Read());
  }
  std::vector<std::pair<int, Message>> questions;
  questions.reserve(by_rank.size());
  for (auto& [rank, share] : by_rank) {
    questions.emplace_back(rank, Message{Message::kAssignVariables, session_, Pack(share.first),
                                         std::move(share.second)});
  }
  return member_->exchange().AskAll(std::move(questions)).status();
}

}  // namespace millstream::cluster
