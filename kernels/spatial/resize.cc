// Plans a Resize as passes along single axes, and holds the pass for nearest neighbours.
#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "kernels/movement/copy_plane.h"
#include "kernels/spatial/element_step.h"
#include "kernels/spatial/resize_pass.h"
#include "kernels/spatial/spatial.h"

namespace nnmux {
namespace {

using enum ElementType;

// Word is any type of the elements' size.
template <typename Word>
[[gnu::flatten]] void CopyNearest(const ResizePass& pass, const void* source, void* target,
                                  int64_t begin, int64_t end) {
  const int32_t* positions = pass.taps.positions.data();
  const int64_t inner = pass.inner;
  const int64_t repeats = pass.repeats;
  const auto outside = static_cast<Word>(pass.extrapolation_bits);
  // Repeats each element of a run. All runs but a task's first and last are equally long.
  constexpr int64_t kSize = sizeof(Word);
  CopyPlane plane{{0, kSize, repeats * kSize}, {repeats, 0, kSize}, kSize};
  PlaneCopier repeat = nullptr;
  pass.ForEachRun(begin, end, [&](int64_t block, int64_t output, int64_t at, int64_t count) {
    Word* to = static_cast<Word*>(target) + at;
    if (positions[output] == ResizeTaps::kOutside) [[unlikely]] {
      std::fill_n(to, count, outside);
      return;
    }
    const auto* from = static_cast<const Word*>(source);
    const int64_t start = block + positions[output] * inner;
    if (repeats == 1) {
      std::memcpy(to, from + start, count * kSize);
      return;
    }
    // Repeats are 2 or 4, and a division would take as long as a short run.
    const int64_t shift = repeats / 2;
    if (std::exchange(plane.outer.extent, count >> shift) != count >> shift) {
      repeat = ChoosePlaneCopier(plane);
    }
    repeat(plane, reinterpret_cast<const std::byte*>(from + (start >> shift)),
           reinterpret_cast<std::byte*>(to));
  });
}

ResizePass::Function FindNearestPass(ElementType type) {
  switch (SizeOf(type)) {
    case 1:
      return CopyNearest<uint8_t>;
    case 2:
      return CopyNearest<uint16_t>;
    case 4:
      return CopyNearest<uint32_t>;
    default:
      return CopyNearest<uint64_t>;
  }
}

// Where a pass reads or writes: an offset into the scratch memory, or the node's own tensor.
constexpr int64_t kNodeTensor = -1;

Step PassStep(const Environment& environment, ResizePass pass, ResizePass::Function function,
              int64_t elements, int64_t source, int64_t target) {
  // About 0.5 ns for each vector that is loaded or stored, and as much to set up.
  const double lanes = pass.inner >= 4 ? std::min(static_cast<double>(pass.inner), 8.0) : 1;
  const double nanoseconds = 0.5 * static_cast<double>(pass.taps.per_output + 1) / lanes;
  return ParallelForElements(
      environment, elements, nanoseconds,
      [=, pass = std::make_shared<const ResizePass>(std::move(pass))](const Task& task,
                                                                      int64_t begin, int64_t end) {
        auto* scratch = task.scratch<std::byte>();
        function(*pass, source == kNodeTensor ? task.input<std::byte>(0) : scratch + source,
                 target == kNodeTensor ? task.output<std::byte>() : scratch + target, begin, end);
      });
}

// 2 or 4 if the axis only repeats each element so often, else 1. Both divide the groups that tasks
// are made of.
int64_t RepeatsAlong(const ResizeOptions& options, const ResizeAxis& axis) {
  const int64_t repeats = axis.output == 2 * axis.input ? 2 : axis.output == 4 * axis.input ? 4 : 1;
  if (repeats == 1 || options.filter != ResizeOptions::Filter::kNearest) return 1;
  const absl::StatusOr<ResizeTaps> taps = ComputeResizeTaps(options, axis);
  for (int64_t at = 0; at < axis.output; ++at) {
    if (!taps.ok() || taps->positions[at] != at / repeats) return 1;
  }
  return repeats;
}

absl::StatusOr<Work> PlanResize(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(ResizeOptions options, ReadResizeOptions(node.attributes));
  NNMUX_ASSIGN_OR_RETURN(std::vector<ResizeAxis> axes, ResolveResize(node));
  Shape shape = node.input_shape(0);
  std::vector<size_t> order = OrderOfResizePasses(axes);
  // A pass along the last axis moves single elements, so plain repeats are left to the first pass.
  int64_t repeats = axes.empty() ? 1 : RepeatsAlong(options, axes.back());
  if (repeats > 1) {
    std::erase(order, axes.size() - 1);
    shape.back() *= repeats;
  }
  if (order.empty()) {
    // A plain copy, as a pass along a new axis of one element.
    axes.insert(axes.begin(), ResizeAxis{});
    shape.insert(shape.begin(), 1);
    order = {0};
    options.filter = ResizeOptions::Filter::kNearest;
  }
  const bool nearest = options.filter == ResizeOptions::Filter::kNearest;
  const ElementType type = node.input(0)->type;
  const Tensor extrapolation = Tensor::Scalar(type, options.extrapolation_value);

  Work work{.plain_inputs = InputSet::All(), .write_only_outputs = true};
  int64_t source = kNodeTensor;
  ElementType source_type = type;
  for (const size_t axis : order) {
    ResizePass pass{.input = axes[axis].input,
                    .output = axes[axis].output,
                    .inner = ElementCount(std::span(shape).subspan(axis + 1)),
                    .repeats = std::exchange(repeats, 1),
                    .type = type,
                    .extrapolation_value = options.extrapolation_value};
    std::memcpy(&pass.extrapolation_bits, extrapolation.data(), SizeOf(type));
    NNMUX_ASSIGN_OR_RETURN(pass.taps, ComputeResizeTaps(options, axes[axis]));
    shape[axis] = pass.output;

    const bool last = axis == order.back();
    const ElementType target_type = last || nearest ? type : kFloat32;
    const int64_t target = last ? kNodeTensor : static_cast<int64_t>(work.scratch_bytes);
    if (!last) {
      work.scratch_bytes += RoundUp(static_cast<int64_t>(ByteSize(target_type, shape)), kAlignment);
    }
    const ResizePass::Function function =
        nearest ? FindNearestPass(type)
                : FindBlendingPass(source_type, target_type, pass.taps.per_output);
    work.steps.push_back(
        PassStep(environment, std::move(pass), function, ElementCount(shape), source, target));
    source = target;
    source_type = target_type;
  }
  return work;
}

absl::Status CheckResize(const Node& node) {
  const ElementType type = node.input(0)->type;
  const std::string_view mode = node.attributes.String("mode", "nearest");
  const bool supported = mode == "nearest" ? IsFloat(type) || IsInteger(type) || type == kBool
                                           : type == kFloat32 || type == kInt8 || type == kUint8;
  if (supported) return absl::OkStatus();
  return Unsupported("mode ", Quoted(mode), " is not supported for ", Name(type));
}

}  // namespace

void AddResizeKernels(Registry& registry) {
  registry.Add({.op = "Resize", .check = CheckResize, .resize = PlanResize});
}

}  // namespace nnmux
