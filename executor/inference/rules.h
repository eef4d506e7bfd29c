// The parts of InferNode().
#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "millstream/executor/inference/facts.h"

namespace millstream::inference {

// How many of `count` inputs each of the schema's arguments has. Unless the attributes say
// otherwise, the lists share equally what the other arguments do not need.
std::vector<size_t> CountPerArgument(const OpSchema& schema, const Attrs& attrs, size_t count);

// Sets the type and count attributes that are absent. An input's type is kInvalid if unknown.
void InferTypeAttrs(const OpSchema& schema, std::span<const DType> inputs, Attrs& attrs);

// Sets the attributes that TensorFlow requires of a node but Millstream does not.
void AddRequiredAttrs(const OpSchema& schema, std::span<const TensorFacts> inputs, Attrs& attrs);

// Whether TensorFlow's op has the attribute, for those that AddRequiredAttrs() may set.
bool RequiresAttr(const OpSchema& schema, std::string_view name);

bool MakesDataset(const OpSchema& schema);

// What the node's dataset, iterator or variable holds. Empty if the attributes do not say.
TensorSpecs DeclaredContents(const OpSchema& schema, const Attrs& attrs);

std::vector<DType> TypesOf(std::span<const TensorSpec> specs);
std::vector<PartialShape> ShapesOf(std::span<const TensorSpec> specs);

using Dims = std::vector<int64_t>;
inline constexpr int64_t kUnknown = PartialShape::kUnknown;

// Numbers beyond this count as unknown, so that a rule may add a few without overflow.
inline constexpr int64_t kLargestNumber = int64_t{1} << 56;
inline constexpr int64_t kMostIntegers = 64;  // In TensorFacts::integers.

int64_t Times(int64_t a, int64_t b);  // Unknown if either is.

// What both say of one shape, or INVALID_ARGUMENT if they disagree.
absl::StatusOr<PartialShape> Unify(const PartialShape& a, const PartialShape& b);

// One node, for the rule of its op. It has as many inputs and outputs as its schema says.
struct Site {
  const PartialShape& shape(size_t input) const { return in[input].shape; }

  // Null if the rank is unknown.
  const Dims* dims(size_t input) const { return shape(input).dims ? &*shape(input).dims : nullptr; }

  // The input's elements, if all are known.
  std::optional<Dims> Integers(size_t input) const;
  std::optional<int64_t> Integer(size_t input) const;

  // The shape whose extents are the input's elements.
  PartialShape AsShape(size_t input) const;

  // Zero, false or empty if absent.
  int64_t Number(std::string_view attr) const;
  Dims Numbers(std::string_view attr) const;
  bool Flag(std::string_view attr) const { return attrs.Get<bool>(attr).value_or(false); }
  std::string Word(std::string_view attr) const;

  // These set the first output's shape, or leave it unknown.
  absl::Status Gives(PartialShape result) const;
  absl::Status Gives(Dims result) const { return Gives(PartialShape{std::move(result)}); }
  static absl::Status Unknown() { return absl::OkStatus(); }

  const Attrs& attrs;
  std::span<const TensorFacts> in;
  std::span<TensorFacts> out;
};

// `axis` counted from the front, or INVALID_ARGUMENT.
absl::StatusOr<size_t> AxisOf(int64_t axis, size_t rank);

// Works out what it can of the outputs. It fails only where every run of the node would.
using Rule = absl::Status (*)(const Site&);

class Rules {
 public:
  void Add(std::string_view ops, Rule rule);  // `ops` are names with spaces between.
  Rule Find(std::string_view op) const;       // Null if absent.

 private:
  std::map<std::string, Rule, std::less<>> rules_;
};

void AddArrayRules(Rules& rules);
void AddMathRules(Rules& rules);
void AddStateRules(Rules& rules);

}  // namespace millstream::inference
