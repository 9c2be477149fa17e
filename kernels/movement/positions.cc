// nnmux::Positions and nnmux::Coordinates, of which NonZero and Compress are made.
#include "kernels/movement/movement.h"

namespace nnmux {
namespace {

// Each task counts its part, and later writes it where the parts before it end.
template <typename T>
Work PositionsWork(int64_t count, const Environment& environment) {
  constexpr double kNanoseconds = 1;
  const TaskSplit split = environment.Split(count, kNanoseconds);
  Work work{.write_only_outputs = true};
  const ScratchArray<int64_t> bounds(split.tasks + 1, work);
  work.steps.push_back({split.tasks, [=](const Task& task) {
                          const T* values = task.input<T>(0);
                          bounds(task)[task.index + 1] = std::count_if(
                              values + split.begin(task.index), values + split.end(task.index),
                              [](T value) { return value != 0; });
                        }});
  AppendListBoundsSteps(bounds, split.tasks, work);
  work.steps.push_back({split.tasks, [=](const Task& task) {
                          const T* values = task.input<T>(0);
                          auto* positions = task.output<int64_t>();
                          const int64_t end = bounds(task)[task.index + 1];
                          int64_t at = split.begin(task.index);
                          // Writing always and advancing sometimes leaves no branch to mispredict.
                          for (int64_t next = bounds(task)[task.index]; next < end; ++at) {
                            positions[next] = at;
                            next += values[at] != 0 ? 1 : 0;
                          }
                        }});
  return work;
}

absl::StatusOr<Work> ResizePositions(const Node& node, const Environment& environment) {
  Work work;
  VisitNativeType(node.inputs[0]->type, [&]<typename T>(T) {
    work = PositionsWork<T>(node.inputs[0]->count(), environment);
  });
  return work;
}

absl::StatusOr<Work> ResizeCoordinates(const Node& node, const Environment& environment) {
  constexpr double kDivisionNanoseconds = 5;
  Shape shape = node.constant(1)->ToInts();
  for (int64_t& extent : shape) extent = std::max<int64_t>(extent, 1);
  const int64_t rank = std::ssize(shape);
  return Work::Streaming(environment.ParallelFor(
      node.inputs[0]->count(), kDivisionNanoseconds * static_cast<double>(rank),
      [=](const Task& task, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          int64_t position = task.input<int64_t>(0)[i];
          int64_t* coordinates = task.output<int64_t>() + i * rank;
          for (int64_t axis = rank - 1; axis > 0; --axis) {
            const int64_t extent = shape[axis];
            coordinates[axis] = position % extent;
            position /= extent;
          }
          coordinates[0] = position;
        }
      }));
}

}  // namespace

void AddPositionKernels(Registry& registry) {
  registry.Add({.op = "nnmux::Positions", .check = CheckNativeType, .resize = ResizePositions});
  registry.Add({.op = "nnmux::Coordinates", .resize = ResizeCoordinates});
}

}  // namespace nnmux
