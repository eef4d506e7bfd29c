#include <algorithm>

#include "millstream/core/allocator.h"
#include "millstream/ops/math/tile_program.h"
#include "millstream/ops/math/tiling.h"

namespace millstream::ops {
namespace {

constexpr int64_t kLargestTile = 1024;  // A handful of registers then fit in the first-level cache.
constexpr int64_t kCacheLine = kBlockAlignment / sizeof(float);

template <typename T>
using PooledVector = std::vector<T, BlockAllocator<T>>;

// One thread's registers. The caller points the first ones at the operands.
class Registers {
 public:
  Registers(const TileProgram& program, int64_t tile_size) : values_(program.register_count) {
    const int64_t stride = DivideRoundingUp(tile_size, kCacheLine) * kCacheLine;
    const size_t first_scratch = program.operands.size();
    scratch_ =
        Tensor(DType::kFloat, {std::ssize(values_) - static_cast<int64_t>(first_scratch), stride});
    for (size_t i = first_scratch; i < values_.size(); ++i) {
      values_[i] = {scratch_.data<float>() + (i - first_scratch) * stride};
    }
  }
  Registers(const Registers&) = delete;  // They may point into themselves.
  Registers& operator=(const Registers&) = delete;

  Operand& operator[](size_t index) { return values_[index]; }

  // Returns where the result is: at `to`, or in a register if that is null.
  const void* Run(const TileProgram& program, int64_t count, void* to) const {
    const Operand* values = values_.data();
    const auto run = [&](const TileProgram::Instruction& step, void* z) {
      step.loop != nullptr
          ? step.loop(values[step.x], values[step.y], z, count)
          : program.select(values[step.condition], values[step.x], values[step.y], z, count);
    };
    const TileProgram::Instruction* last = &program.instructions.back();
    for (const auto* step = program.instructions.data(); step != last; ++step) {
      run(*step, const_cast<void*>(values[step->z].data));
    }
    if (to == nullptr) to = const_cast<void*>(values[last->z].data);
    run(*last, to);
    return to;
  }

 private:
  PooledVector<Operand> values_;
  Tensor scratch_;
};

// Work that repays other threads is cut into enough tiles to share, even if they are small.
int64_t TileSizeFor(const TileProgram& program) {
  const int64_t size = program.broadcast.shape.size();
  const bool is_heavy =
      program.nanoseconds * static_cast<double>(size) > 2.0 * TaskRunner::kWorthAThread.count();
  return is_heavy ? std::clamp(size / 8 / kCacheLine * kCacheLine, 4 * kCacheLine, kLargestTile)
                  : kLargestTile;
}

// What a call keeps for the next, while the shapes of its inputs stay the same.
struct Workspace final : Payload {
  Workspace(const ResolvedFormula& formula, std::vector<Shape> input_shapes)
      : program(formula, std::move(input_shapes)) {
    const bool is_one_flat_tile = !formula.reducer && program.lone_nodes.empty() &&
                                  program.broadcast.rank == 1 &&
                                  program.broadcast.shape.size() <= TileSizeFor(program);
    if (!is_one_flat_tile) return;
    registers.emplace(program, program.broadcast.shape.size());
    input_registers.resize(formula.input_count);
    for (size_t i = 0; i < program.operands.size(); ++i) {
      const size_t value = program.operands[i];
      (*registers)[i].repeats = program.broadcast.strides[i][0] == 0;
      if (value < formula.input_count) {
        input_registers[value] = &(*registers)[i];
      } else {
        (*registers)[i].data = formula.constants[value - formula.first_constant()].data();
      }
    }
  }

  std::string Describe() const override { return "a fused kernel's workspace"; }

  TileProgram program;
  std::optional<Registers> registers;  // If the result is one tile and nothing needs gathering.
  std::vector<Operand*> input_registers;
};

// One call, in the general case.
class Evaluation {
 public:
  Evaluation(Device& cpu, const ResolvedFormula& formula, const TileProgram& program,
             const Call& call)
      : cpu_(cpu), formula_(formula), program_(program), call_(call) {}

  absl::Status Run() {
    for (const size_t node : program_.lone_nodes) MILLSTREAM_RETURN_IF_ERROR(RunAlone(node));
    if (program_.row_reduction) return ReduceRows();
    if (!program_.instructions.empty()) Map(Output(formula_.ops.size() - 1));
    return formula_.reducer ? RunAlone(formula_.ops.size()) : absl::OkStatus();
  }

 private:
  Tensor& Output(size_t node) {
    if (node + 1 == formula_.nodes.size()) return call_.output(0);
    outputs_.resize(formula_.nodes.size());
    return outputs_[node];
  }

  const Tensor& Value(size_t value) const {
    if (value < formula_.input_count) return call_.input(value);
    if (value < formula_.first_constant()) return outputs_[value - formula_.input_count];
    return formula_.constants[value - formula_.first_constant()];
  }

  absl::Status RunAlone(size_t index) {
    const Formula::Node& node = formula_.nodes[index];
    absl::InlinedVector<Tensor*, 3> operands;
    for (const size_t value : node.operands) operands.push_back(const_cast<Tensor*>(&Value(value)));
    operands.push_back(&Output(index));
    const absl::Status status =
        node.kernel.run({.kernel_state = node.kernel.state.get(),
                         .operands = operands.data(),
                         .input_count = static_cast<uint32_t>(node.operands.size()),
                         .output_count = 1});
    if (!status.ok()) return InContext(node.title, status);
    for (const size_t value : node.operands) {
      const bool is_output = value >= formula_.input_count && value < formula_.first_constant();
      if (is_output && formula_.last_reader[value] == index &&
          std::ranges::count(program_.operands, value) == 0) {
        outputs_[value - formula_.input_count].Drop();
      }
    }
    return absl::OkStatus();
  }

  // Calls `finish(index, tile, result)` for each tile. The result is in `z`, unless that is null.
  template <typename Finish>
  void ForEachTile(const Tiling& tiling, Tensor* z, Finish finish) const {
    tiling.ForEachRange(cpu_.pool(), program_.nanoseconds, [&](int64_t begin, int64_t end) {
      Registers registers(program_, tiling.tile_size());
      PooledVector<TileReader> readers;
      readers.reserve(program_.operands.size());
      for (const size_t value : program_.operands)
        readers.emplace_back(cpu_, tiling, readers.size(), Value(value));
      for (int64_t index = begin; index < end; ++index) {
        const Tile tile = tiling[index];
        for (size_t i = 0; i < readers.size(); ++i) registers[i] = readers[i].Read(tile);
        void* to = z != nullptr ? MutableElementAt(*z, tile.first) : nullptr;
        finish(index, tile, registers.Run(program_, tile.size, to));
      }
    });
  }

  // Only a tile's last instruction writes to the result, so any dying input can hold that.
  void Map(Tensor& z) const {
    const Shape& shape = program_.broadcast.shape;
    size_t donor = 0;
    while (donor + 1 < call_.input_count &&
           !Source::Input(call_, donor).CanHold(DType::kFloat, shape))
      ++donor;
    z = ResultFor(DType::kFloat, shape, Source::Input(call_, donor), {call_.input(donor)});
    ForEachTile(Tiling(program_.broadcast, TileSizeFor(program_)), &z, [](auto&&... /*unused*/) {});
  }

  // Each tile leaves a total for each of its rows, or for its part of one row.
  absl::Status ReduceRows() {
    const Reducer& reducer = *formula_.reducer;
    Reduction rest = *program_.row_reduction;
    const int64_t length = rest.count;
    const Tiling tiling(program_.broadcast, TileSizeFor(program_));
    const bool whole_rows = tiling.tile_size() >= length;
    Tensor totals(DType::kFloat, {whole_rows ? rest.shape.size() : tiling.count()});
    ForEachTile(tiling, nullptr, [&](int64_t index, const Tile& tile, const void* values) {
      const int64_t part = whole_rows ? length : tile.size;
      reducer.FoldRows(values, tile.size / part, part,
                       MutableElementAt(totals, whole_rows ? tile.first / length : index));
    });
    rest.passes[0].extent = totals.size() / rest.shape.size();
    Tensor& z = call_.output(0) = reducer.Apply(cpu_.pool(), totals, rest);
    if (formula_.nodes.back().op == "Mean") {
      for (float& value : std::span(z.mutable_data<float>(), z.size()))
        value /= static_cast<float>(length);
    }
    return absl::OkStatus();
  }

  Device& cpu_;
  const ResolvedFormula& formula_;
  const TileProgram& program_;
  const Call& call_;
  PooledVector<Tensor> outputs_;  // Of lone nodes.
};

struct Fused {
  static absl::Status Run(const Call& call) {
    const Fused& self = call.state<Fused>();
    const Workspace& workspace = self.WorkspaceFor(call);
    if (!workspace.registers) return self.RunTiles(workspace.program, call);

    for (size_t i = 0; i < call.input_count; ++i)
      workspace.input_registers[i]->data = call.input(i).data();
    const Shape& shape = workspace.program.broadcast.shape;
    Tensor& z = call.output(0);
    if (shape.size() * sizeof(float) <= Tensor::kInlineBytes) {
      z.ResetInline(DType::kFloat, shape);
    } else {
      z = Tensor(DType::kFloat, shape);
    }
    workspace.registers->Run(workspace.program, shape.size(), z.mutable_data());
    return absl::OkStatus();
  }

  [[gnu::noinline]] absl::Status RunTiles(const TileProgram& program, const Call& call) const {
    return Evaluation(cpu, formula, program, call).Run();
  }

  const Workspace& WorkspaceFor(const Call& call) const {
    const Tensor& memo = call.frame->memo;
    const Workspace* kept = memo.has_value() ? memo.data<Variant>()->As<Workspace>() : nullptr;
    bool fits = kept != nullptr;
    for (size_t i = 0; fits && i < call.input_count; ++i)
      fits = call.input(i).shape() == kept->program.input_shapes[i];
    return fits ? *kept : NewWorkspace(call);
  }

  [[gnu::noinline]] const Workspace& NewWorkspace(const Call& call) const {
    std::vector<Shape> shapes(call.input_count);
    for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = call.input(i).shape();
    const auto workspace = std::make_shared<Workspace>(formula, std::move(shapes));
    call.frame->memo = Tensor::Scalar(Variant{workspace});
    return *workspace;
  }

  Device& cpu;
  ResolvedFormula formula;
};

}  // namespace

Kernel FusedKernel(Device& cpu, Formula formula) {
  return {.run = Fused::Run,
          .state = std::make_shared<Fused>(Fused{cpu, ResolvedFormula(std::move(formula))}),
          .needs_frame = true};
}

}  // namespace millstream::ops
