// The kernel of RNN, GRU and LSTM: packs the weights, and cuts a layer's work into steps and tasks.
#include <algorithm>
#include <map>
#include <memory>

#include "base/checked.h"
#include "kernels/recurrent/layer.h"
#include "kernels/registry.h"

namespace nnmux {
namespace {

using Layer = std::shared_ptr<const RecurrentLayer>;

// Bounds the plan's own memory to some 20 MiB. So many steps are seconds of work.
constexpr int64_t kMostSteps = 1 << 18;

// Cuts a product in each direction into blocks, by rows as far as whole tiles go, since blocks of
// whole rows need not wait for each other.
class Blocks {
 public:
  Blocks(const Environment& environment, int64_t directions, int64_t rows, const Panels& panels,
         double nanoseconds_per_direction)
      : rows_(rows), tile_rows_(panels.tile_rows()), panels_(panels.all()) {
    const int64_t wanted = DivideRoundingUp(
        environment.TaskCount(nanoseconds_per_direction * static_cast<double>(directions)),
        directions);
    row_parts_ = std::min(wanted, DivideRoundingUp(rows, tile_rows_));
    panel_parts_ = std::min(DivideRoundingUp(wanted, row_parts_), panels_.size());
    count_ = directions * row_parts_ * panel_parts_;
  }

  int64_t count() const { return count_; }
  int64_t row_parts() const { return row_parts_; }
  bool have_whole_rows() const { return panel_parts_ == 1; }

  // Neighbouring blocks share their weights, so each thread keeps its own part of them in cache.
  RecurrentLayer::Block operator[](int64_t index) const {
    const Range tiles =
        Range{0, DivideRoundingUp(rows_, tile_rows_)}.Part(index % row_parts_, row_parts_);
    return {.direction = index / row_parts_ / panel_parts_,
            .rows = {tiles.begin * tile_rows_, std::min(tiles.end * tile_rows_, rows_)},
            .panels = panels_.Part(index / row_parts_ % panel_parts_, panel_parts_)};
  }

 private:
  int64_t rows_;
  int64_t tile_rows_;
  Range panels_;
  int64_t row_parts_;
  int64_t panel_parts_;
  int64_t count_;
};

Step ForEachState(const Environment& environment, const Layer& layer,
                  void (RecurrentLayer::*visit)(const Task&, int64_t) const) {
  const double nanoseconds = 20 + 0.2 * static_cast<double>(layer->recurrence_panels().columns());
  return environment.ParallelFor(layer->directions() * layer->batch(), nanoseconds,
                                 [=](const Task& task, int64_t begin, int64_t end) {
                                   for (; begin < end; ++begin) ((*layer).*visit)(task, begin);
                                 });
}

Step ProjectionStep(const Environment& environment, const Layer& layer) {
  const int64_t rows = layer->time() * layer->batch();
  const Panels& panels = layer->input_panels();
  const Blocks blocks(environment, layer->directions(), rows, panels, panels.Nanoseconds(rows));
  return {blocks.count(), [=](const Task& task) { layer->Project(task, blocks[task.index]); }};
}

absl::Status AddTickSteps(const Environment& environment, const Layer& layer, Work& work) {
  const Panels& panels = layer->recurrence_panels();
  // A gate takes about 0.4 ns for each unit, and 20 ns for each sequence to set up.
  const double gate_nanoseconds =
      panels.Nanoseconds(layer->batch()) +
      static_cast<double>(layer->batch()) * (20 + 0.4 * static_cast<double>(panels.columns()));
  const double phase_nanoseconds = gate_nanoseconds * static_cast<double>(layer->gates()) /
                                   static_cast<double>(layer->phases_per_tick());
  const Blocks blocks(environment, layer->directions(), layer->batch(), panels, phase_nanoseconds);

  // A block of whole rows runs on for as many phases as make one task.
  const Range phases{0, layer->time() * layer->phases_per_tick()};
  const int64_t steps =
      blocks.have_whole_rows()
          ? Environment{}.Split(phases.size(), phase_nanoseconds / blocks.row_parts()).tasks
          : phases.size();
  if (steps > kMostSteps) {
    return OverLimit("a sequence of ", layer->time(), " needs ", steps,
                     " steps, which is over the limit of ", kMostSteps);
  }
  for (int64_t step = 0; step < steps; ++step) {
    work.steps.push_back({blocks.count(), [=, part = phases.Part(step, steps)](const Task& task) {
                            const RecurrentLayer::Block block = blocks[task.index];
                            for (int64_t phase = part.begin; phase < part.end; ++phase) {
                              layer->RunPhase(task, block, phase);
                            }
                          }});
  }
  return absl::OkStatus();
}

class RecurrentKernel final : public Kernel {
 public:
  static absl::StatusOr<std::shared_ptr<const Kernel>> Prepare(const Node& node) {
    auto kernel = std::make_shared<RecurrentKernel>();
    NNMUX_ASSIGN_OR_RETURN(kernel->options_, ReadRecurrentOptions(node));
    for (const size_t position : {RecurrentInput::kW, RecurrentInput::kR}) {
      // The shape rule may not have run yet. It will refuse what is passed over here.
      const Tensor* weights = node.constant(position);
      const int64_t count = kernel->MatrixCount(position);
      if (weights == nullptr || weights->shape().size() != 3 || weights->count() == 0 ||
          weights->shape()[0] * weights->shape()[1] % count != 0) {
        continue;
      }
      NNMUX_ASSIGN_OR_RETURN(RecurrentWeights packed,
                             RecurrentWeights::OfConstant(*weights, count));
      kernel->packed_.emplace(position, std::move(packed));
    }
    return kernel;
  }

  absl::StatusOr<Work> Resize(const Node& node, const Environment& environment) const override {
    using Input = RecurrentInput;
    Work work{.plain_inputs = {Input::kX, Input::kW, Input::kR, Input::kBias, Input::kHidden,
                               Input::kCell, Input::kPeepholes},
              .write_only_outputs = true};
    const auto weights = [&](size_t position) {
      const auto found = packed_.find(position);
      if (found != packed_.end()) return found->second;
      return RecurrentWeights::OfInput(node, position, MatrixCount(position), environment, work);
    };
    RecurrentWeights input = weights(Input::kW);
    RecurrentWeights recurrence = weights(Input::kR);
    const auto layer = std::make_shared<const RecurrentLayer>(node, options_, std::move(input),
                                                              std::move(recurrence), work);
    work.steps.push_back(ForEachState(environment, layer, &RecurrentLayer::Start));
    if (layer->time() > 0) {
      work.steps.push_back(ProjectionStep(environment, layer));
      NNMUX_RETURN_IF_ERROR(AddTickSteps(environment, layer, work));
    }
    work.steps.push_back(ForEachState(environment, layer, &RecurrentLayer::Finish));
    return work;
  }

  InputSet packed_inputs() const override {
    InputSet inputs;
    for (const auto& [position, weights] : packed_) inputs.Add(position);
    return inputs;
  }

  size_t packed_bytes() const override {
    size_t bytes = 0;
    for (const auto& [position, weights] : packed_) bytes += weights.packed_bytes();
    return bytes;
  }

 private:
  int64_t MatrixCount(size_t position) const {
    return std::ssize(options_.directions) * (position == RecurrentInput::kR ? options_.gates : 1);
  }

  RecurrentOptions options_;
  std::map<size_t, RecurrentWeights> packed_;
};

}  // namespace

void AddRecurrentKernels(Registry& registry) {
  for (const char* op : {"GRU", "LSTM", "RNN"}) {
    registry.Add({.op = op, .types = {ElementType::kFloat32}, .prepare = RecurrentKernel::Prepare});
  }
}

}  // namespace nnmux
