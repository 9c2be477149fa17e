#include "kernels/recurrent/layer.h"

#include <algorithm>

namespace nnmux {
namespace {

constexpr int64_t kGruHiddenGate = 2;

// A null `from` stands for zeros.
void CopyOrClear(const float* from, int64_t offset, int64_t count, float* to) {
  if (from != nullptr) {
    std::copy_n(from + offset, count, to);
  } else {
    std::fill_n(to, count, 0.0F);
  }
}

}  // namespace

RecurrentLayer::RecurrentLayer(const Node& node, RecurrentOptions options, RecurrentWeights input,
                               RecurrentWeights recurrence, Work& work)
    : options_(std::move(options)),
      input_(std::move(input)),
      recurrence_(std::move(recurrence)),
      functions_(BestGateFunctions(options_)),
      time_(node.input_shape(RecurrentInput::kX)[options_.batch_first ? 1 : 0]),
      batch_(node.input_shape(RecurrentInput::kX)[options_.batch_first ? 0 : 1]),
      hidden_(recurrence_.panels().columns()),
      outputs_(node.outputs.size()) {
  const int64_t state_floats = directions() * batch_ * hidden_;
  hidden_offset_ = ReserveFloats(work, 2 * state_floats);
  extra_offset_ = ReserveFloats(work, state_floats);
  sums_offset_ = ReserveFloats(work, time_ * gates() * state_floats);
}

int64_t RecurrentLayer::ExternalOffset(int64_t state) const {
  return (options_.batch_first ? state % batch_ * directions() + state / batch_ : state) * hidden_;
}

int64_t RecurrentLayer::Length(const Task& task, int64_t sequence) const {
  const auto* lengths = task.input<int32_t>(RecurrentInput::kLengths);
  return lengths != nullptr ? lengths[sequence] : time_;
}

const float* RecurrentLayer::Bias(const Task& task, int64_t direction, int64_t offset) const {
  const auto* bias = task.input<float>(RecurrentInput::kBias);
  return bias != nullptr ? bias + direction * 2 * gates() * hidden_ + offset : nullptr;
}

float* RecurrentLayer::Hidden(const Task& task, int64_t tick, int64_t state) const {
  return task.scratch<float>() + hidden_offset_ +
         (tick % 2 * directions() * batch_ + state) * hidden_;
}

float* RecurrentLayer::Extra(const Task& task, int64_t state) const {
  return task.scratch<float>() + extra_offset_ + state * hidden_;
}

float* RecurrentLayer::Sums(const Task& task, int64_t direction, int64_t row) const {
  return task.scratch<float>() + sums_offset_ +
         (direction * time_ * batch_ + row) * gates() * hidden_;
}

void RecurrentLayer::Start(const Task& task, int64_t state) const {
  if (const int64_t length = Length(task, state % batch_); length < 0 || length > time_) {
    return task.Fail(Invalid("input 'sequence_lens' holds ", length, ", expected 0 to ", time_));
  }
  const int64_t offset = ExternalOffset(state);
  CopyOrClear(task.input<float>(RecurrentInput::kHidden), offset, hidden_, Hidden(task, 0, state));
  if (options_.cell == RecurrentCell::kLstm) {
    CopyOrClear(task.input<float>(RecurrentInput::kCell), offset, hidden_, Extra(task, state));
  }
}

void RecurrentLayer::Finish(const Task& task, int64_t state) const {
  // ONNX leaves the last state of an empty sequence open. ONNX Runtime gives zeros.
  const bool empty = Length(task, state % batch_) == 0;
  for (size_t output = RecurrentOutput::kHidden; output < outputs_; ++output) {
    const float* last =
        output == RecurrentOutput::kHidden ? Hidden(task, time_, state) : Extra(task, state);
    CopyOrClear(empty ? nullptr : last, 0, hidden_,
                task.output<float>(output) + ExternalOffset(state));
  }
}

void RecurrentLayer::Project(const Task& task, const Block& block) const {
  const Panels& panels = input_.panels();
  const float* x = task.input<float>(RecurrentInput::kX) + block.rows.begin * panels.depth();
  panels.Multiply({.rows = block.rows.size(),
                   .left = {x, panels.depth()},
                   .right = input_.Matrix(task, block.direction),
                   .output = {Sums(task, block.direction, block.rows.begin), panels.columns()},
                   .bias = Bias(task, block.direction, 0)},
                  block.panels);
}

void RecurrentLayer::MultiplyState(const Task& task, const Block& block, int64_t tick,
                                   int64_t gate) const {
  const int64_t state = block.direction * batch_ + block.rows.begin;
  const int64_t row = Row(TimeAt(block.direction, tick), block.rows.begin);
  float* sums = Sums(task, block.direction, row) + gate * hidden_;
  Product product{.rows = block.rows.size(),
                  .left = {Hidden(task, tick, state), hidden_},
                  .right = recurrence_.Matrix(task, block.direction * gates() + gate),
                  .output = {sums, Row(0, 1) * gates() * hidden_},
                  .bias = Bias(task, block.direction, (gates() + gate) * hidden_),
                  .residual = sums};
  if (options_.cell == RecurrentCell::kGru && gate == kGruHiddenGate) {
    if (options_.linear_before_reset) {
      product.output = {Extra(task, state), hidden_};
      product.residual = nullptr;
    } else {
      product.left.data = Extra(task, state);
    }
  }
  recurrence_.panels().Multiply(product, block.panels);
}

void RecurrentLayer::ApplyGates(const Task& task, const Block& block, int64_t tick,
                                GateFunctions::Function function) const {
  const int64_t direction = block.direction;
  const int64_t time = TimeAt(direction, tick);
  const Range columns = recurrence_.panels().ColumnsOf(block.panels);
  const float* peepholes = options_.cell == RecurrentCell::kLstm
                               ? task.input<float>(RecurrentInput::kPeepholes)
                               : nullptr;
  if (peepholes != nullptr) peepholes += direction * 3 * hidden_ + columns.begin;
  for (int64_t sequence = block.rows.begin; sequence < block.rows.end; ++sequence) {
    const int64_t state = direction * batch_ + sequence;
    const int64_t output_row = options_.batch_first ? Row(time, sequence) * directions() + direction
                                                    : time * directions() * batch_ + state;
    const Units units{.count = columns.size(),
                      .gate_stride = hidden_,
                      .gates = Sums(task, direction, Row(time, sequence)) + columns.begin,
                      .peepholes = peepholes,
                      .previous = Hidden(task, tick, state) + columns.begin,
                      .extra = Extra(task, state) + columns.begin,
                      .next = Hidden(task, tick + 1, state) + columns.begin,
                      .output = task.output<float>(RecurrentOutput::kSequence) +
                                output_row * hidden_ + columns.begin};
    if (time < Length(task, sequence) || function == functions_.reset) {
      function(options_, options_.directions[direction].activations.data(), units);
    } else {
      // Past a sequence's end, its state stands still and its output is zero.
      std::copy_n(units.previous, units.count, units.next);
      std::fill_n(units.output, units.count, 0.0F);
    }
  }
}

void RecurrentLayer::RunPhase(const Task& task, const Block& block, int64_t phase) const {
  const int64_t tick = phase / phases_per_tick();
  Range gates{0, options_.gates};
  GateFunctions::Function function = functions_.update;
  if (functions_.reset != nullptr && phase % 2 == 0) {
    gates.end = kGruHiddenGate;
    function = functions_.reset;
  } else if (functions_.reset != nullptr) {
    gates.begin = kGruHiddenGate;
  }
  for (int64_t gate = gates.begin; gate < gates.end; ++gate) MultiplyState(task, block, tick, gate);
  ApplyGates(task, block, tick, function);
}

}  // namespace nnmux
