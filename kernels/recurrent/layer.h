#pragma once

#include "graph/ops/recurrent.h"
#include "kernels/recurrent/gates.h"
#include "kernels/recurrent/weights.h"

namespace nnmux {

// The arithmetic of a recurrent node for one set of shapes. The input's share of every gate is
// computed first, for all times; each tick then adds the hidden state's share and applies the
// gates.
class RecurrentLayer {
 public:
  // What one task works on: some rows, and the columns of some of the weights' panels.
  struct Block {
    int64_t direction;
    Range rows;
    Range panels;
  };

  // `input` has one matrix for each direction, and `recurrence` one for each gate of each. Reserves
  // scratch memory in `work`.
  RecurrentLayer(const Node& node, RecurrentOptions options, RecurrentWeights input,
                 RecurrentWeights recurrence, Work& work);

  int64_t time() const { return time_; }
  int64_t batch() const { return batch_; }
  int64_t directions() const { return std::ssize(options_.directions); }
  int64_t gates() const { return options_.gates; }
  const Panels& input_panels() const { return input_.panels(); }
  const Panels& recurrence_panels() const { return recurrence_.panels(); }
  // A phase needs whole rows of what the one before computed.
  int64_t phases_per_tick() const { return functions_.reset != nullptr ? 2 : 1; }

  // These take a state: direction * batch() + sequence. Start() also checks the sequence's length.
  void Start(const Task& task, int64_t state) const;
  void Finish(const Task& task, int64_t state) const;
  // The block's rows are those of X, as a matrix.
  void Project(const Task& task, const Block& block) const;
  // The block's rows are sequences. Phases count up from 0 over all ticks.
  void RunPhase(const Task& task, const Block& block, int64_t phase) const;

 private:
  // Where a state lies in initial_h, Y_h and the like.
  int64_t ExternalOffset(int64_t state) const;
  int64_t Length(const Task& task, int64_t sequence) const;
  const float* Bias(const Task& task, int64_t direction, int64_t offset) const;

  // In the scratch memory. The hidden state alternates between two copies.
  float* Hidden(const Task& task, int64_t tick, int64_t state) const;
  float* Extra(const Task& task, int64_t state) const;
  float* Sums(const Task& task, int64_t direction, int64_t row) const;

  void MultiplyState(const Task& task, const Block& block, int64_t tick, int64_t gate) const;
  void ApplyGates(const Task& task, const Block& block, int64_t tick,
                  GateFunctions::Function function) const;
  int64_t TimeAt(int64_t direction, int64_t tick) const {
    return options_.directions[direction].reverse ? time_ - 1 - tick : tick;
  }
  // The row of X.
  int64_t Row(int64_t time, int64_t sequence) const {
    return options_.batch_first ? sequence * time_ + time : time * batch_ + sequence;
  }

  RecurrentOptions options_;
  RecurrentWeights input_;
  RecurrentWeights recurrence_;
  GateFunctions functions_;
  int64_t time_;
  int64_t batch_;
  int64_t hidden_;
  size_t outputs_;
  // Offsets in the scratch memory, in floats.
  int64_t hidden_offset_;
  int64_t extra_offset_;
  int64_t sums_offset_;
};

}  // namespace nnmux
