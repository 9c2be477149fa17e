// Kernels that read the rows that an input names.
#include "kernels/movement/addressing.h"
#include "kernels/movement/copy.h"

namespace nnmux {
namespace {

// Gather. This and the next have the interface of those in addressing.h.
class AxisAddressing {
 public:
  explicit AxisAddressing(const Node& node)
      : indices_(node, 1),
        data_(node.input_shape(0), *AxisOf(node)),
        count_(node.inputs[1]->count()) {}

  int64_t row_length() const { return data_.inner; }

  template <typename Body>
  void ForEach(const Task& task, int64_t begin, int64_t end, Body body) const {
    const int64_t inner = data_.inner;
    const int64_t extent = data_.extent;
    ForEachRowPart(begin, end, count_ * inner, [&](int64_t outer, int64_t offset, int64_t count) {
      const int64_t from = outer * extent * inner;
      const int64_t to = outer * count_ * inner;
      const int64_t last = offset + count;
      if (inner == 1) {
        return indices_.ForEachPlace(task, offset, last, extent, [=](int64_t at, int64_t place) {
          body(from + place, to + at, 1);
        });
      }
      return indices_.ForEachPlace(task, offset / inner, DivideRoundingUp(last, inner), extent,
                                   [=](int64_t at, int64_t place) {
                                     const int64_t low = std::max(at * inner, offset);
                                     body(from + (place - at) * inner + low, to + low,
                                          std::min((at + 1) * inner, last) - low);
                                   });
    });
  }

 private:
  IndexInput indices_;
  AroundAxis data_;
  int64_t count_;
};

// ReverseSequence.
class ReversingAddressing {
 public:
  explicit ReversingAddressing(const Node& node)
      : lengths_(node, 1),
        data_(node.input_shape(0), 1),
        time_first_(node.attributes.Int("time_axis", 0) == 0) {}

  int64_t row_length() const { return data_.inner; }

  template <typename Body>
  void ForEach(const Task& task, int64_t begin, int64_t end, Body body) const {
    const int64_t times = time_first_ ? data_.outer : data_.extent;
    ForEachRowPart(begin, end, data_.inner, [&](int64_t row, int64_t offset, int64_t count) {
      const int64_t time = time_first_ ? row / data_.extent : row % data_.extent;
      const int64_t batch = time_first_ ? row % data_.extent : row / data_.extent;
      const int64_t length = lengths_.Read(task, batch);
      if (length < 0 || length > times) {
        task.Fail(Invalid("sequence_lens[", batch, "] is ", length, ", expected 0 to ", times));
        return false;
      }
      const int64_t shift = time < length ? length - 1 - 2 * time : 0;
      const int64_t source = row + shift * (time_first_ ? data_.extent : 1);
      body(source * data_.inner + offset, row * data_.inner + offset, count);
      return true;
    });
  }

 private:
  IndexInput lengths_;
  AroundAxis data_;
  bool time_first_;
};

template <typename Addressing>
absl::StatusOr<Work> ResizeGathering(const Node& node, const Environment& environment) {
  const Addressing addressing(node);
  const auto size = static_cast<int64_t>(SizeOf(node.output()->type));
  const double nanoseconds = kCopyNanosecondsPerByte * static_cast<double>(size) +
                             kLookupNanoseconds / static_cast<double>(addressing.row_length());
  Step step = environment.ParallelFor(
      node.output()->count(), nanoseconds, [=](const Task& task, int64_t begin, int64_t end) {
        const auto* data = task.input<std::byte>(0);
        auto* output = task.output<std::byte>();
        const auto copy = [&](auto bytes) {
          addressing.ForEach(task, begin, end, [=](int64_t from, int64_t to, int64_t count) {
            CopyBytes(data + from * bytes, count * bytes, output + to * bytes);
          });
        };
        // The commonest size gets loops of its own, in which a lone element is one move.
        size == 4 ? copy(std::integral_constant<int64_t, 4>()) : copy(size);
      });
  return Work{.steps = {std::move(step)}, .plain_inputs = {0}, .write_only_outputs = true};
}

absl::StatusOr<Work> ResizeGather(const Node& node, const Environment& environment) {
  if (const std::optional<CopyRegions> regions = RegionsOf(node)) {
    return Work::Streaming(CopyStep(node, *regions, environment));
  }
  return ResizeGathering<AxisAddressing>(node, environment);
}

}  // namespace

void AddGatherKernels(Registry& registry) {
  registry.Add({.op = "Gather", .resize = ResizeGather});
  registry.Add({.op = "GatherElements", .resize = ResizeGathering<ElementAddressing>});
  registry.Add({.op = "GatherND", .resize = ResizeGathering<TupleAddressing>});
  registry.Add({.op = "ReverseSequence", .resize = ResizeGathering<ReversingAddressing>});
}

}  // namespace nnmux
