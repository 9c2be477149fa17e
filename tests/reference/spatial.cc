#include "tests/reference/spatial.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace nnmux::reference {
namespace {

// Steps `index` through `shape` in row-major order. False once it has wrapped round.
bool Advance(Ints& index, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

void Put(Tensor& tensor, int64_t at, double value) {
  VisitNativeType(tensor.type(), [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    if (Limits::is_integer)
      value =
          std::clamp<double>(std::rint(value), Limits::min(), static_cast<double>(Limits::max()));
    tensor.mutable_data<T>()[at] = static_cast<T>(value);
  });
}

struct Axis {
  double length;
  double resized;
  double scale;
  double start;
  double end;
};

double Original(std::string_view mode, const Axis& axis, double x) {
  const auto [length, resized, scale, start, end] = axis;
  if (mode == "asymmetric") return x / scale;
  if (mode == "tf_half_pixel_for_nn") return (x + 0.5) / scale;
  if (mode == "align_corners") return resized == 1 ? 0 : x * (length - 1) / (resized - 1);
  if (mode == "tf_crop_and_resize") {
    if (resized == 1) return 0.5 * (start + end) * (length - 1);
    return start * (length - 1) + x * (end - start) * (length - 1) / (resized - 1);
  }
  if (mode == "pytorch_half_pixel" && resized == 1) return 0;
  const double offset =
      mode == "half_pixel_symmetric" ? length / 2 * (1 - resized / (scale * length)) : 0;
  return offset + (x + 0.5) / scale - 0.5;
}

double Nearest(std::string_view mode, double x) {
  x = std::round(x * 1e6) / 1e6;  // Exact halves and wholes must not depend on rounding errors.
  if (mode == "floor") return std::floor(x);
  if (mode == "ceil") return std::ceil(x);
  if (x - std::floor(x) != 0.5) return std::round(x);
  return mode == "round_prefer_ceil" ? std::ceil(x) : std::floor(x);
}

double Filter(const Attributes& attributes, double x) {
  if (attributes.String("mode") == "linear") return std::max(1 - x, 0.0);
  const double a = attributes.Float("cubic_coeff_a", -0.75F);
  if (x <= 1) return (a + 2) * x * x * x - (a + 3) * x * x + 1;
  return x < 2 ? a * x * x * x - 5 * a * x * x + 8 * a * x - 4 * a : 0;
}

// Positions and weights. None for an output that lies outside the input.
using Taps = std::vector<std::pair<int64_t, double>>;

Taps TapsOf(const Attributes& attributes, const Axis& axis, int64_t output) {
  if (axis.scale == 1 && axis.start == 0 && axis.end == 1) return {{output, 1}};
  const std::string_view coordinates = attributes.String("coordinate_transformation_mode");
  const double x = Original(coordinates, axis, static_cast<double>(output));
  const double last = axis.length - 1;
  if (coordinates == "tf_crop_and_resize" && (x < 0 || x > last)) return {};
  if (attributes.String("mode", "nearest") == "nearest") {
    return {{std::clamp(Nearest(attributes.String("nearest_mode"), x), 0.0, last), 1}};
  }
  const double stretch = attributes.Int("antialias") != 0 ? std::max(1 / axis.scale, 1.0) : 1;
  Taps taps;
  double sum = 0;
  for (int64_t at = std::lround(x - 2 * stretch); at <= std::lround(x + 2 * stretch); ++at) {
    const int64_t inside = std::clamp<int64_t>(at, 0, std::lround(last));
    if (attributes.Int("exclude_outside") != 0 && inside != at) continue;
    taps.emplace_back(inside, Filter(attributes, std::abs(static_cast<double>(at) - x) / stretch));
    sum += taps.back().second;
  }
  for (auto& [position, weight] : taps) weight /= sum;
  return taps;
}

double Interpolate(const Tensor& input, const std::vector<const Taps*>& taps, size_t axis,
                   int64_t at) {
  if (axis == taps.size()) return input.DoubleAt(at);
  double sum = 0;
  for (const auto& [position, weight] : *taps[axis]) {
    sum += weight * Interpolate(input, taps, axis + 1, at * input.shape()[axis] + position);
  }
  return sum;
}

}  // namespace

std::vector<Tensor> Pool(std::string_view op, const Tensor& input, const Attributes& attributes) {
  const Ints kernel = attributes.IntList("kernel_shape");
  const size_t axes = kernel.size();
  const Ints strides = attributes.IntList("strides", Ints(axes, 1));
  const Ints dilations = attributes.IntList("dilations", Ints(axes, 1));
  const Ints pads = attributes.IntList("pads", Ints(2 * axes, 0));
  const Shape extents(input.shape().begin() + 2, input.shape().end());
  Shape shape = input.shape();
  for (size_t i = 0; i < axes; ++i) {
    const int64_t slack =
        extents[i] + pads[i] + pads[axes + i] - (kernel[i] - 1) * dilations[i] - 1;
    const bool ceil_mode = attributes.Int("ceil_mode") != 0;
    int64_t last = (slack + (ceil_mode ? strides[i] - 1 : 0)) / strides[i];
    if (ceil_mode && last * strides[i] >= extents[i] + pads[i]) --last;
    shape[i + 2] = last + 1;
  }

  Tensor output = *Tensor::Allocate(input.type(), shape);
  Tensor indices = *Tensor::Allocate(ElementType::kInt64, shape);
  const auto p = static_cast<double>(attributes.Int("p", 2));
  const bool column_major = attributes.Int("storage_order") == 1;
  const bool counts_padding = attributes.Int("count_include_pad") != 0;
  Ints index(shape.size());
  for (int64_t at = 0; at < output.count(); ++at, Advance(index, shape)) {
    const int64_t image = (index[0] * shape[1] + index[1]) * ElementCount(extents);
    double largest = -INFINITY;
    double sum = 0;
    double count = 0;
    indices.mutable_data<int64_t>()[at] = -1;
    Ints tap(axes);
    do {
      bool inside = true;
      bool padded = true;
      int64_t by_rows = 0;
      int64_t by_columns = 0;
      for (size_t i = 0; i < axes; ++i) {
        const int64_t position = index[i + 2] * strides[i] + tap[i] * dilations[i] - pads[i];
        inside = inside && position >= 0 && position < extents[i];
        padded = padded && position < extents[i] + pads[axes + i];
        by_rows = by_rows * extents[i] + position;
        by_columns += position * ElementCount(std::span(extents).first(i));
      }
      count += (counts_padding ? padded : inside) ? 1 : 0;
      if (!inside) continue;
      const double value = input.DoubleAt(image + by_rows);
      sum += op == "LpPool" ? std::pow(std::abs(value), p) : value;
      if (value > largest)
        indices.mutable_data<int64_t>()[at] = image + (column_major ? by_columns : by_rows);
      largest = std::max(largest, value);
    } while (Advance(tap, kernel));
    Put(output, at,
        op == "MaxPool"  ? largest
        : op == "LpPool" ? std::pow(sum, 1 / p)
                         : sum / std::max(count, 1.0));
  }
  if (op != "MaxPool") return {output};
  return {output, indices};
}

Tensor Resize(const Tensor& input, const std::vector<float>& roi, const std::vector<float>& scales,
              const Ints& sizes, const Attributes& attributes) {
  const size_t rank = input.shape().size();
  Shape shape;
  std::vector<std::vector<Taps>> all_taps(rank);
  for (size_t i = 0; i < rank; ++i) {
    const auto length = static_cast<double>(input.shape()[i]);
    const double resized =
        sizes.empty() ? std::floor(length * scales[i]) : static_cast<double>(sizes[i]);
    const Axis axis{length, resized, sizes.empty() ? scales[i] : resized / length,
                    roi.empty() ? 0 : roi[i], roi.empty() ? 1 : roi[rank + i]};
    shape.push_back(std::lround(resized));
    for (int64_t at = 0; at < shape[i]; ++at) all_taps[i].push_back(TapsOf(attributes, axis, at));
  }
  Tensor output = *Tensor::Allocate(input.type(), shape);
  Ints index(rank);
  std::vector<const Taps*> taps(rank);
  for (int64_t at = 0; at < output.count(); ++at, Advance(index, shape)) {
    for (size_t i = 0; i < rank; ++i) taps[i] = &all_taps[i][index[i]];
    const bool outside = std::ranges::any_of(taps, &Taps::empty);
    Put(output, at,
        outside ? attributes.Float("extrapolation_value") : Interpolate(input, taps, 0, 0));
  }
  return output;
}

}  // namespace nnmux::reference
