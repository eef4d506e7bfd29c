#pragma once

#include <optional>
#include <vector>

#include "millstream/ops/math/broadcast.h"
#include "millstream/ops/math/formula.h"
#include "millstream/ops/math/reducer.h"

namespace millstream::ops {

// A formula with all that does not depend on shapes looked up.
struct ResolvedFormula : Formula {
  explicit ResolvedFormula(Formula formula);

  std::vector<Elementwise> ops;     // For each node but a reduction. A selection has a stand-in.
  std::optional<Reducer> reducer;   // If the last node is a reduction.
  std::vector<size_t> last_reader;  // The node, for each value.
};

// How to evaluate a formula on inputs of given shapes.
//
// The nodes whose outputs are as large as the last elementwise node's become instructions on
// registers that each hold a tile. Smaller nodes run first, by their own kernels, so that nothing
// is computed more often than the graph says. If a shape is bad or empty, all of them do.
struct TileProgram {
  struct Instruction {
    Loop loop;  // Null for a selection.
    uint32_t x;
    uint32_t y;
    uint32_t z;
    uint32_t condition = 0;
  };

  TileProgram(const ResolvedFormula& formula, std::vector<Shape> shapes_of_inputs);

  std::vector<Shape> input_shapes;
  std::vector<size_t> lone_nodes;

  std::vector<size_t> operands;  // The values in the first registers. The others are scratch.
  std::vector<Instruction> instructions;
  SelectLoop select = FindVectorSelect(DType::kFloat);
  uint32_t register_count = 0;
  double nanoseconds = 0;  // For one element, roughly.
  Broadcast broadcast;     // Of `operands`.

  // Set if the formula reduces its innermost axes. A tile then holds whole rows, or part of one.
  std::optional<Reduction> row_reduction;
};

}  // namespace millstream::ops
