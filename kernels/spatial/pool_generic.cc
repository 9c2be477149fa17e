// The pools that are never hot, in ONNX's layout: LpPool, MaxPool with indices, float64, and
// MaxUnpool.
#include <cmath>
#include <utility>

#include "kernels/spatial/element_step.h"
#include "kernels/spatial/pool_geometry.h"
#include "kernels/spatial/spatial.h"

namespace nnmux {
namespace {

// The window of one output element.
class WindowAt {
 public:
  WindowAt(const PoolGeometry& geometry, int64_t output)
      : geometry_(geometry),
        column_(output % geometry.width.output),
        x_(geometry.width, TakeDigit(output, geometry.width)),
        y_(geometry.height, TakeDigit(output, geometry.height)),
        z_(geometry.depth, TakeDigit(output, geometry.depth)),
        image_start_(output * geometry.input_pixels()) {}

  // Moves to the next output, unless that starts another row.
  bool AdvanceInRow() {
    if (++column_ == geometry_.width.output) return false;
    x_ = PoolTaps(geometry_.width, column_);
    return true;
  }

  // Calls visit(input element), in row-major order.
  template <typename Visitor>
  void ForEachTap(const Visitor& visit) const {
    const auto& [depth, height, width, counts_padding] = geometry_;
    for (int64_t k = 0; k < z_.count; ++k) {
      for (int64_t j = 0; j < y_.count; ++j) {
        const int64_t row =
            (z_.first + k * depth.dilation) * height.input + y_.first + j * height.dilation;
        for (int64_t i = 0; i < x_.count; ++i) {
          visit(image_start_ + row * width.input + x_.first + i * width.dilation);
        }
      }
    }
  }

  float divisor() const { return geometry_.Divisor(z_, y_, x_); }

  // Where a tap would be if the spatial axes were in reverse order.
  int64_t ColumnMajor(int64_t tap) const {
    const auto& [depth, height, width, counts_padding] = geometry_;
    const int64_t x = (tap - image_start_) % width.input;
    const int64_t row = (tap - image_start_) / width.input;
    return image_start_ + (x * height.input + row % height.input) * depth.input +
           row / height.input;
  }

 private:
  static int64_t TakeDigit(int64_t& output, const WindowAxis& axis) {
    return std::exchange(output, output / axis.output) % axis.output;
  }

  const PoolGeometry& geometry_;
  int64_t column_;
  PoolTaps x_;
  PoolTaps y_;
  PoolTaps z_;
  int64_t image_start_;
};

// Work that calls body(task, window, output element) for each output element.
template <typename Body>
absl::StatusOr<Work> ForEachWindow(const Node& node, const Environment& environment,
                                   double nanoseconds_per_tap, Body body) {
  NNMUX_ASSIGN_OR_RETURN(const PoolGeometry geometry, PoolGeometry::Of(node));
  constexpr double kNanosecondsPerWindow = 20;
  return Work::Streaming(environment.ParallelFor(
      node.output()->count(), kNanosecondsPerWindow + nanoseconds_per_tap * geometry.MostTaps(),
      [=](const Task& task, int64_t begin, int64_t end) {
        while (begin < end) {
          WindowAt window(geometry, begin);
          do {
            body(task, window, begin);
          } while (++begin < end && window.AdvanceInRow());
        }
      }));
}

// The first of equal maxima wins. A window that holds only padding has index -1.
template <typename T>
absl::StatusOr<Work> ResizeMaxPool(const Node& node, const Environment& environment) {
  const bool has_indices = node.output(1) != nullptr;
  const bool column_major = node.attributes.Int("storage_order") == 1;
  return ForEachWindow(node, environment, 1,
                       [=](const Task& task, const WindowAt& window, int64_t at) {
                         T best = kLowest<T>;
                         int64_t index = -1;
                         window.ForEachTap([&](int64_t tap) {
                           const T value = task.input<T>(0)[tap];
                           // Arithmetic, since a branch could not be predicted.
                           index += (tap - index) * ((value > best) | (index < 0));
                           best = std::max(best, value);
                         });
                         task.output<T>()[at] = best;
                         if (!has_indices) return;
                         task.output<int64_t>(1)[at] =
                             column_major && index >= 0 ? window.ColumnMajor(index) : index;
                       });
}

template <typename T>
absl::StatusOr<Work> ResizeAveragePool(const Node& node, const Environment& environment) {
  return ForEachWindow(node, environment, 1,
                       [](const Task& task, const WindowAt& window, int64_t at) {
                         double sum = 0;
                         window.ForEachTap([&](int64_t tap) { sum += task.input<T>(0)[tap]; });
                         task.output<T>()[at] = static_cast<T>(sum / window.divisor());
                       });
}

template <typename T>
absl::StatusOr<Work> ResizeLpPool(const Node& node, const Environment& environment) {
  const auto p = static_cast<double>(node.attributes.Int("p", 2));
  if (p == 2) {
    return ForEachWindow(node, environment, 1,
                         [](const Task& task, const WindowAt& window, int64_t at) {
                           double sum = 0;
                           window.ForEachTap([&](int64_t tap) {
                             const double value = task.input<T>(0)[tap];
                             sum += value * value;
                           });
                           task.output<T>()[at] = static_cast<T>(std::sqrt(sum));
                         });
  }
  // One task takes a whole window, and a power for each input in it.
  constexpr int64_t kMostTaps = 1 << 24;
  NNMUX_ASSIGN_OR_RETURN(const PoolGeometry geometry, PoolGeometry::Of(node));
  if (geometry.MostTaps() > kMostTaps) {
    return OverLimit("a window covers more than ", kMostTaps, " inputs, the limit unless p is 2");
  }
  return ForEachWindow(
      node, environment, 15, [p](const Task& task, const WindowAt& window, int64_t at) {
        double sum = 0;
        window.ForEachTap(
            [&](int64_t tap) { sum += std::pow(std::abs(task.input<T>(0)[tap]), p); });
        task.output<T>()[at] = static_cast<T>(std::pow(sum, 1 / p));
      });
}

template <typename T>
absl::StatusOr<Work> ResizeMaxUnpool(const Node& node, const Environment& environment) {
  const int64_t outputs = node.output()->count();
  Work work = Work::Streaming(ParallelForElements(
      environment, outputs, 0.2, [](const Task& task, int64_t begin, int64_t end) {
        std::fill(task.output<T>() + begin, task.output<T>() + end, T{0});
      }));
  // Steps rather than tasks, so that the last of equal indices wins.
  constexpr int64_t kValuesPerStep = 16'384;
  const int64_t inputs = node.input(0)->count();
  for (int64_t begin = 0; begin < inputs; begin += kValuesPerStep) {
    work.steps.push_back({.run = [=](const Task& task) {
      // Each is read once, so that a client cannot change it after the check.
      const volatile int64_t* indices = task.input<int64_t>(1);
      const T* values = task.input<T>(0);
      T* output = task.output<T>();
      for (int64_t at = begin, end = std::min(begin + kValuesPerStep, inputs); at < end; ++at) {
        const int64_t index = indices[at];
        if (index < 0 || index >= outputs) {
          return task.Fail(Invalid("input 'I' holds ", index, ", expected 0 to ", outputs - 1));
        }
        output[index] = values[at];
      }
    }});
  }
  return work;
}

template <typename T>
void AddKernelsFor(Registry& registry) {
  registry.Add({.op = "MaxPool", .types = {kTypeOf<T>}, .resize = ResizeMaxPool<T>});
  if constexpr (std::is_floating_point_v<T>) {
    registry.Add({.op = "AveragePool", .types = {kTypeOf<T>}, .resize = ResizeAveragePool<T>});
    registry.Add({.op = "LpPool", .types = {kTypeOf<T>}, .resize = ResizeLpPool<T>});
    registry.Add({.op = "MaxUnpool", .types = {kTypeOf<T>}, .resize = ResizeMaxUnpool<T>});
  }
}

}  // namespace

void AddGenericPoolKernels(Registry& registry) {
  AddKernelsFor<float>(registry);
  AddKernelsFor<double>(registry);
  AddKernelsFor<int8_t>(registry);
  AddKernelsFor<uint8_t>(registry);
}

}  // namespace nnmux
