#include "millstream/core/op_schema.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

namespace millstream {
namespace {

// More than any real node has, and few enough that a damaged file cannot exhaust memory.
constexpr int64_t kMaxListLength = 1'000'000;

class SchemaReader {
 public:
  explicit SchemaReader(std::string_view text) : rest_(text) {}

  absl::StatusOr<OpSchema> Read() {
    OpSchema schema{.text = std::string(rest_), .name = std::string(Word())};
    Reserve(schema);
    Expect("(");
    while (ok_ && !Skip(")")) {
      const std::string_view name = Word();
      if (Skip(":")) {
        schema.inputs.push_back(ReadArgument(name));
      } else {
        schema.attributes.push_back({.name = std::string(name)});
        if (Skip("=")) schema.attributes.back().default_value = ReadValue();
      }
      Skip(",");
    }
    for (bool more = Skip("->"); ok_ && more; more = Skip(",")) {
      const std::string_view name = Word();
      Expect(":");
      schema.outputs.push_back(ReadArgument(name));
    }
    if (ok_ && rest_.empty()) return schema;
    return InvalidArgument("cannot read the op schema ", Quoted(schema.text), " at ",
                           Quoted(rest_));
  }

 private:
  // Every schema is read before a process's first step, and growing the lists would dominate that.
  void Reserve(OpSchema& schema) const {
    const std::string_view items = rest_.substr(0, rest_.find("->"));
    schema.inputs.reserve(std::ranges::count(items, ':'));
    schema.attributes.reserve(std::ranges::count(items, '='));
    schema.outputs.reserve(std::ranges::count(rest_.substr(items.size()), ':'));
  }

  OpSchema::Argument ReadArgument(std::string_view name) {
    OpSchema::Argument argument{.name = std::string(name), .on_host = Skip("host ")};
    std::string_view type = Word();
    if (Skip("*")) argument.count_attr = std::exchange(type, Word());
    argument.repeats_by_type = Skip("...");
    argument.fixed_type = DTypeNamed(type).value_or(DType::kInvalid);
    argument.type_attr = type;
    return argument;
  }

  AttrValue ReadValue() {
    if (Skip("?")) return PartialShape{};
    if (Skip("[")) {
      AttrValue::List list;
      for (; ok_ && !Skip("]"); Skip(",")) list.push_back(ReadValue());
      return list;
    }
    if (Skip("'")) {
      std::string text(Take(std::min(rest_.find('\''), rest_.size())));
      Expect("'");
      return text;
    }
    const std::string word(Take(std::min(rest_.find_first_of(",)] "), rest_.size())));
    if (word == "true" || word == "false") return word == "true";
    if (const std::optional<DType> dtype = DTypeNamed(word)) return *dtype;
    if (int64_t integer = 0; absl::SimpleAtoi(word, &integer)) return integer;
    float real = 0;
    ok_ = ok_ && absl::SimpleAtof(word, &real);
    return real;
  }

  std::string_view Word() {
    Skip("");
    const auto* const end =
        std::ranges::find_if_not(rest_, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
    ok_ = ok_ && end != rest_.begin();
    return Take(end - rest_.begin());
  }

  std::string_view Take(size_t length) {
    return std::exchange(rest_, rest_.substr(length)).substr(0, length);
  }

  bool Skip(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) { ok_ = ok_ && Skip(token); }

  std::string_view rest_;
  bool ok_ = true;
};

absl::StatusOr<std::vector<DType>> TypesOf(const OpSchema::Argument& argument, const Attrs& attrs) {
  if (argument.repeats_by_type) return attrs.Get<std::vector<DType>>(argument.type_attr);
  DType dtype = argument.fixed_type;
  if (dtype == DType::kInvalid) {
    MILLSTREAM_ASSIGN_OR_RETURN(dtype, attrs.Get<DType>(argument.type_attr));
  }
  int64_t count = 1;
  if (!argument.count_attr.empty()) {
    MILLSTREAM_ASSIGN_OR_RETURN(count, attrs.Get<int64_t>(argument.count_attr));
  }
  if (count < 0 || count > kMaxListLength) {
    return InvalidArgument("attribute ", argument.count_attr, " is ", count,
                           "; it must be from 0 to ", kMaxListLength);
  }
  return std::vector(count, dtype);
}

}  // namespace

absl::StatusOr<OpSchema> OpSchema::Parse(std::string_view text) {
  return SchemaReader(text).Read();
}

absl::StatusOr<std::vector<OpSchema::Port>> OpSchema::Expand(const std::vector<Argument>& arguments,
                                                             const Attrs& attrs) {
  std::vector<Port> ports;
  for (int position = 0; const Argument& argument : arguments) {
    MILLSTREAM_ASSIGN_OR_RETURN(const std::vector<DType> types, TypesOf(argument, attrs));
    for (const DType dtype : types) {
      if (SizeOf(dtype) == 0) return Unimplemented(argument.name, " has ", dtype);
      ports.push_back({dtype, argument.on_host || StaysOnHost(dtype), position});
    }
    ++position;
  }
  return ports;
}

void OpSchema::FillDefaults(Attrs& attrs) const {
  for (const Attribute& attribute : attributes) {
    if (attribute.default_value && attrs.Find(attribute.name) == nullptr) {
      attrs.Set(attribute.name, *attribute.default_value);
    }
  }
}

}  // namespace millstream
