// Broadcasts the operands of binary.h. Each is expanded into the task's memory a chunk at a time,
// so that the arithmetic fills its vectors however short the innermost axis is.
#include "kernels/quantized/binary.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/quantized/quantized.h"

namespace nnmux::quantized {
namespace {

// Two chunks and their output stay in the first-level cache.
constexpr int64_t kChunk = 4096;
// Runs are expanded this many bytes at a time, past their ends, since most are short.
constexpr int64_t kBurst = 16;
constexpr int64_t kChunkBytes = kChunk + kAlignment;

class Operand {
 public:
  Operand(const Shape& shape, const Shape& output) : count_(ElementCount(shape)) {
    int64_t stride = 1;
    for (size_t i = 1; i <= output.size(); ++i) {
      const int64_t extent = output[output.size() - i];
      if (extent == 1) continue;
      const bool moves = i <= shape.size() && shape[shape.size() - i] != 1;
      if (axes_.empty() || (axes_.back().stride != 0) != moves) {
        axes_.push_back({1, moves ? stride : 0});
      }
      axes_.back().extent *= extent;
      if (moves) stride *= extent;
    }
    if (count_ == ElementCount(output)) axes_.clear();
  }

  double NanosecondsPerElement() const {
    return axes_.empty() ? 0 : 0.03 + 2.0 / static_cast<double>(axes_[0].extent);
  }

  // The operand's levels for `count` outputs from `first` on, in place or in `chunk`.
  const uint8_t* Levels(const uint8_t* input, int64_t first, int64_t count, uint8_t* chunk) const {
    if (axes_.empty()) return input + first;
    std::array<int64_t, kMaxRank> place;
    int64_t offset = 0;
    for (size_t axis = 0; axis < axes_.size(); first /= axes_[axis++].extent) {
      place[axis] = first % axes_[axis].extent;
      offset += place[axis] * axes_[axis].stride;
    }
    const Axis inner = axes_[0];
    for (int64_t done = 0; done < count;) {
      const int64_t run = std::min(inner.extent - place[0], count - done);
      ExpandRun(input + offset, count_ - offset, inner.stride != 0, run, chunk + done);
      done += run;
      offset -= std::exchange(place[0], 0) * inner.stride;
      for (size_t axis = 1; axis < axes_.size(); ++axis) {
        offset += axes_[axis].stride;
        if (++place[axis] < axes_[axis].extent) break;
        offset -= std::exchange(place[axis], 0) * axes_[axis].stride;
      }
    }
    return chunk;
  }

 private:
  struct Axis {
    int64_t extent;
    int64_t stride;
  };

  static void ExpandRun(const uint8_t* from, int64_t readable, bool moves, int64_t count,
                        uint8_t* to) {
    if (!moves) {
      const uint8_t level = *from;
      for (int64_t at = 0; at < count; at += kBurst) std::memset(to + at, level, kBurst);
    } else if (count + kBurst <= readable) {
      for (int64_t at = 0; at < count; at += kBurst) std::memcpy(to + at, from + at, kBurst);
    } else {
      std::memcpy(to, from, count);
    }
  }

  int64_t count_;
  // The output's axes from the innermost, with neighbours of one kind joined. Empty if the operand
  // is not broadcast.
  std::vector<Axis> axes_;
};

BinaryTerms TermsOf(const QuantizedForm& form, std::string_view op) {
  const double left = form.inputs[0].scale;
  const double right = form.inputs[1].scale;
  const double left_scale = op == "Mul" ? left * right : op == "Div" ? left / right : left;
  return {InputLevels(form.inputs[0]), InputLevels(form.inputs[1]), OutputLevels(form),
          static_cast<float>(left_scale / form.output.scale),
          static_cast<float>((op == "Sub" ? -right : right) / form.output.scale)};
}

absl::StatusOr<Work> ResizeBinary(const Node& node, const Environment& environment) {
  const std::string_view op = node.attributes.String("op");
  const BinaryTerms terms = TermsOf(QuantizedForm::Of(node), op);
  const BinaryRoutine combine = FindBinaryRoutine(op);
  const Operand left(node.input_shape(0), node.output_shape());
  const Operand right(node.input_shape(1), node.output_shape());
  Work work = Work::Streaming(environment.ParallelFor(
      node.output()->count(), 0.1 + left.NanosecondsPerElement() + right.NanosecondsPerElement(),
      [=](const Task& task, int64_t begin, int64_t end) {
        uint8_t* chunks = task.local<uint8_t>();
        for (; begin < end; begin += kChunk) {
          const int64_t count = std::min(kChunk, end - begin);
          combine(terms, left.Levels(task.input<uint8_t>(0), begin, count, chunks),
                  right.Levels(task.input<uint8_t>(1), begin, count, chunks + kChunkBytes), count,
                  task.output<uint8_t>() + begin);
        }
      }));
  work.local_bytes = 2 * kChunkBytes;
  return work;
}

}  // namespace

void AddBinaryKernel(Registry& registry) {
  registry.Add({.op = std::string(kQuantizedBinary), .resize = ResizeBinary});
}

}  // namespace nnmux::quantized
