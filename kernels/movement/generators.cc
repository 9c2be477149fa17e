// Kernels that write shapes and patterns.
#include <array>

#include "graph/ops/movement.h"
#include "graph/ops/reshape.h"
#include "kernels/movement/movement.h"

namespace nnmux {
namespace {

constexpr double kScalarNanoseconds = 1;

Work WriteInts(Ints values) {
  return Work::Streaming({1, [values = std::move(values)](const Task& task) {
                            std::copy(values.begin(), values.end(), task.output<int64_t>());
                          }});
}

absl::StatusOr<Work> ResizeShape(const Node& node, const Environment& /*environment*/) {
  return WriteInts(ReportedExtents(node));
}

absl::StatusOr<Work> ResizeSize(const Node& node, const Environment& /*environment*/) {
  return WriteInts({node.inputs[0]->count()});
}

// Element i is convert(start + i * delta), computed in Wide.
template <typename Wide, typename Convert>
Work Progression(const Node& node, const Environment& environment, Wide start, Wide delta,
                 Convert convert) {
  return Work::Streaming(
      environment.ParallelFor(node.output()->count(), kScalarNanoseconds,
                              [=](const Task& task, int64_t begin, int64_t end) {
                                auto* output = task.output<decltype(convert(start))>();
                                for (int64_t i = begin; i < end; ++i)
                                  output[i] = convert(start + static_cast<Wide>(i) * delta);
                              }));
}

absl::StatusOr<Work> ResizeRange(const Node& node, const Environment& environment) {
  const Tensor& start = *node.constant(0);
  const Tensor& delta = *node.constant(2);
  const auto real = [&](auto convert) {
    return Progression(node, environment, start.DoubleAt(0), delta.DoubleAt(0), convert);
  };
  // Unsigned, since i * delta may wrap although the sum is in range.
  const auto whole = [&]<typename T>(T) {
    return Progression<uint64_t>(node, environment, start.ToInts()[0], delta.ToInts()[0],
                                 [](uint64_t value) { return static_cast<T>(value); });
  };
  switch (start.type()) {
    case ElementType::kInt16:
      return whole(int16_t{});
    case ElementType::kInt32:
      return whole(int32_t{});
    case ElementType::kInt64:
      return whole(int64_t{});
    case ElementType::kFloat16:
      return real([](double value) { return FloatToFloat16(static_cast<float>(value)); });
    case ElementType::kBfloat16:
      return real([](double value) { return FloatToBfloat16(static_cast<float>(value)); });
    case ElementType::kFloat32:
      return real([](double value) { return static_cast<float>(value); });
    default:
      return real([](double value) { return value; });
  }
}

// Writes matrices that are zero but for the columns [low, high) that `band(task, row)` gives.
// `source(task, byte)` is where to find what goes at that byte of the output.
template <typename Band, typename Source>
Step BandStep(const Node& node, const Environment& environment, Band band, Source source) {
  const Shape& shape = node.output_shape();
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  const auto size = static_cast<int64_t>(SizeOf(node.output()->type));
  const double nanoseconds = kCopyNanosecondsPerByte * static_cast<double>(size) +
                             10 * kScalarNanoseconds / static_cast<double>(columns);
  return environment.ParallelFor(
      node.output()->count(), nanoseconds, [=](const Task& task, int64_t begin, int64_t end) {
        ForEachRowPart(begin, end, columns, [&](int64_t row, int64_t offset, int64_t count) {
          const auto [first, last] = band(task, row % rows);
          const int64_t low = std::clamp(first, offset, offset + count);
          const int64_t high = std::clamp(last, low, offset + count);
          std::byte* output = task.output<std::byte>() + row * columns * size;
          std::memset(output + offset * size, 0, (low - offset) * size);
          std::memcpy(output + low * size, source(task, (row * columns + low) * size),
                      (high - low) * size);
          std::memset(output + high * size, 0, (offset + count - high) * size);
          return true;
        });
      });
}

// Keeps sums with a row number from overflowing; no matrix has a diagonal further out.
int64_t ClampDiagonal(int64_t k) { return std::clamp(k, -kMaxTensorBytes, kMaxTensorBytes); }

absl::StatusOr<Work> ResizeEyeLike(const Node& node, const Environment& environment) {
  const int64_t k = ClampDiagonal(node.attributes.Int("k"));
  const Tensor one = Tensor::Scalar(node.output()->type, 1);
  const int64_t columns = node.output_shape()[1];
  const auto size = static_cast<int64_t>(one.byte_size());
  const auto fill = [=](const Task& task, int64_t begin, int64_t end) {
    std::byte* output = task.output<std::byte>();
    std::memset(output + begin * size, 0, (end - begin) * size);
    for (int64_t row = std::max(begin / columns, -k);
         row + k < columns && row <= (end - 1) / columns; ++row) {
      const int64_t at = row * columns + row + k;
      if (at >= begin && at < end) std::memcpy(output + at * size, one.data(), size);
    }
  };
  const double nanoseconds = kCopyNanosecondsPerByte * static_cast<double>(size) +
                             2 * kScalarNanoseconds / static_cast<double>(columns);
  return Work::Streaming(environment.ParallelFor(node.output()->count(), nanoseconds, fill));
}

absl::StatusOr<Work> ResizeTrilu(const Node& node, const Environment& environment) {
  const bool upper = node.attributes.Int("upper", 1) != 0;
  const int64_t columns = node.output_shape().back();
  const auto band = [=](const Task& task, int64_t row) {
    const auto* k = task.input<int64_t>(1);
    const int64_t diagonal = row + (k != nullptr ? ClampDiagonal(*k) : 0);
    return upper ? std::pair(diagonal, columns) : std::pair(int64_t{0}, diagonal + 1);
  };
  const auto source = [](const Task& task, int64_t byte) {
    return task.input<std::byte>(0) + byte;
  };
  return Work{.steps = {BandStep(node, environment, band, source)},
              .plain_inputs = {0},
              .write_only_outputs = true};
}

template <size_t kSize>
Work OneHotWork(const Node& node, const Environment& environment) {
  using Element = std::array<std::byte, kSize>;
  const Shape& shape = node.output_shape();
  const AroundAxis around(shape, *NormalizeAxis(node.attributes.Int("axis", -1), shape.size()));
  const int64_t depth = around.extent;
  const int64_t inner = around.inner;
  const int64_t wrap = node.attributes.Int("wraps", 1) != 0 ? depth : 0;
  const auto write = [=](const Task& task, int64_t begin, int64_t end) {
    const Element values[] = {task.input<Element>(2)[0], task.input<Element>(2)[1]};
    ForEachRowPart(begin, end, depth * inner, [&](int64_t outer, int64_t offset, int64_t count) {
      const int64_t* indices = task.input<int64_t>(0) + outer * inner;
      Element* output = task.output<Element>() + outer * depth * inner;
      if (inner == 1) {
        const int64_t hot = indices[0] < 0 ? indices[0] + wrap : indices[0];
        std::fill_n(output + offset, count, values[0]);
        if (hot >= offset && hot < offset + count) output[hot] = values[1];
        return true;
      }
      ForEachRowPart(offset, offset + count, inner, [&](int64_t level, int64_t first, int64_t n) {
        for (int64_t i = first; i < first + n; ++i) {
          output[level * inner + i] = values[indices[i] == level || indices[i] == level - wrap];
        }
        return true;
      });
      return true;
    });
  };
  return {.steps = {environment.ParallelFor(node.output()->count(), kScalarNanoseconds / 2, write)},
          .plain_inputs = {2},
          .write_only_outputs = true};
}

absl::StatusOr<Work> ResizeOneHot(const Node& node, const Environment& environment) {
  switch (SizeOf(node.output()->type)) {
    case 1:
      return OneHotWork<1>(node, environment);
    case 2:
      return OneHotWork<2>(node, environment);
    case 4:
      return OneHotWork<4>(node, environment);
    case 8:
      return OneHotWork<8>(node, environment);
    default:
      return OneHotWork<16>(node, environment);
  }
}

}  // namespace

void AddGeneratorKernels(Registry& registry) {
  registry.Add({.op = "Shape", .resize = ResizeShape});
  registry.Add({.op = "Size", .resize = ResizeSize});
  registry.Add({.op = "Range", .resize = ResizeRange});
  registry.Add({.op = "EyeLike", .resize = ResizeEyeLike});
  registry.Add({.op = "Trilu", .resize = ResizeTrilu});
  registry.Add({.op = "OneHot", .resize = ResizeOneHot});
}

}  // namespace nnmux
