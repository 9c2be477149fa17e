#include "kernels/movement/movement.h"

namespace nnmux {

void AppendSerialSteps(int64_t units, double nanoseconds_per_unit, RangeBody body, Work& work) {
  if (units == 0) return;
  const TaskSplit split = Environment{}.Split(units, nanoseconds_per_unit);
  const auto shared = std::make_shared<const RangeBody>(std::move(body));
  for (int64_t part = 0; part < split.tasks; ++part) {
    work.steps.push_back({1, [shared, begin = split.begin(part), end = split.end(part)](
                                 const Task& task) { (*shared)(task, begin, end); }});
  }
}

void AppendListBoundsSteps(ScratchArray<int64_t> bounds, int64_t parts, Work& work) {
  const auto add_up = [bounds](const Task& task, int64_t begin, int64_t end) {
    int64_t* sums = bounds(task);
    for (int64_t i = begin; i < end; ++i) sums[i] = i == 0 ? 0 : sums[i - 1] + sums[i];
    *task.output<int64_t>(1) = sums[end - 1];
  };
  AppendSerialSteps(parts + 1, 1, add_up, work);
}

absl::Status CheckNativeType(const Node& node) {
  const ElementType type = node.inputs[0]->type;
  if (VisitNativeType(type, [](auto) {})) return absl::OkStatus();
  return Unsupported(Name(type), " is not supported for this operator");
}

void IndexInput::FailOutOfRange(const Task& task, int64_t at, int64_t index, int64_t extent) {
  task.Fail(Invalid("index ", index, " (element ", at, " of indices) is out of range, expected ",
                    -extent, " to ", extent - 1));
}

}  // namespace nnmux
