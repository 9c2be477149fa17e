#include "tests/reference/movement.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <numeric>

namespace nnmux::reference {
namespace {

int64_t Flat(const Shape& shape, const Ints& index) {
  int64_t flat = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) flat = flat * shape[axis] + index[axis];
  return flat;
}

Ints IndexAt(const Shape& shape, int64_t flat) {
  Ints index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; flat /= shape[axis])
    index[axis] = flat % shape[axis];
  return index;
}

const std::byte* At(const Tensor& tensor, const Ints& index) {
  return tensor.data() + Flat(tensor.shape(), index) * SizeOf(tensor.type());
}

Tensor Assemble(ElementType type, const Shape& shape,
                const std::function<const std::byte*(Ints)>& source) {
  Tensor result = Tensor::Allocate(type, shape).value();
  for (int64_t i = 0; i < result.count(); ++i) {
    std::memcpy(result.mutable_data() + i * SizeOf(type), source(IndexAt(shape, i)), SizeOf(type));
  }
  return result;
}

int64_t Place(const Tensor& indices, const Ints& index, int64_t extent) {
  return (static_cast<int64_t>(indices.DoubleAt(Flat(indices.shape(), index))) + extent) % extent;
}

// Applies each update to the element that `gather` would read in its place.
Tensor Scatter(const Tensor& data, const Tensor& updates, std::string_view reduction,
               const std::function<Tensor(const Tensor&)>& gather) {
  Ints numbers(data.count());
  std::iota(numbers.begin(), numbers.end(), 0);
  const Ints places = gather(Tensor::Of(data.shape(), numbers)).ToInts();
  std::vector<float> result = data.ToFloats();
  for (size_t i = 0; i < places.size(); ++i) {
    float& element = result[places[i]];
    const float update = updates.data<float>()[i];
    if (reduction == "none") element = update;
    if (reduction == "add") element += update;
    if (reduction == "mul") element *= update;
    if (reduction == "max") element = std::max(element, update);
    if (reduction == "min") element = std::min(element, update);
  }
  return Tensor::Of(data.shape(), result);
}

// NaN is above everything else.
bool Below(double a, double b) { return !std::isnan(a) && (std::isnan(b) || a < b); }

float IntersectionOverUnion(const float* a, const float* b) {
  const float height = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const float width = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (height <= 0 || width <= 0) return 0;
  const auto area = [](const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  return height * width / (area(a) + area(b) - height * width);
}

}  // namespace

Tensor Transpose(const Tensor& input, const Ints& permutation) {
  Shape shape;
  for (const int64_t axis : permutation) shape.push_back(input.shape()[axis]);
  return Assemble(input.type(), shape, [&](const Ints& index) {
    Ints source(index.size());
    for (size_t axis = 0; axis < index.size(); ++axis) source[permutation[axis]] = index[axis];
    return At(input, source);
  });
}

Tensor Slice(const Tensor& input, const Ints& first, const Ints& steps, const Shape& shape) {
  return Assemble(input.type(), shape, [&](Ints index) {
    for (size_t i = 0; i < index.size(); ++i) index[i] = first[i] + index[i] * steps[i];
    return At(input, index);
  });
}

Tensor Concat(const std::vector<Tensor>& inputs, int axis) {
  Shape shape = inputs[0].shape();
  shape[axis] = 0;
  for (const Tensor& input : inputs) shape[axis] += input.shape()[axis];
  return Assemble(inputs[0].type(), shape, [&](Ints index) {
    auto input = inputs.begin();
    for (; index[axis] >= input->shape()[axis]; ++input) index[axis] -= input->shape()[axis];
    return At(*input, index);
  });
}

Tensor Repeat(const Tensor& input, const Shape& shape) {
  return Assemble(input.type(), shape, [&](Ints index) {
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] %= input.shape()[axis];
    return At(input, index);
  });
}

Tensor Pad(const Tensor& input, const Ints& pads, std::string_view mode, const Tensor& value) {
  const size_t rank = input.shape().size();
  Shape shape = input.shape();
  for (size_t axis = 0; axis < rank; ++axis) shape[axis] += pads[axis] + pads[rank + axis];
  return Assemble(input.type(), shape, [&](Ints index) {
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t low = std::max<int64_t>(-pads[axis], 0);
      const int64_t high = input.shape()[axis] - 1 - std::max<int64_t>(-pads[rank + axis], 0);
      int64_t& at = index[axis];
      for (at -= pads[axis]; at < low || at > high;) {
        if (mode == "constant") return value.data();
        if (mode == "edge" || low == high) {
          at = std::clamp(at, low, high);
        } else if (mode == "reflect") {
          at = 2 * (at < low ? low : high) - at;
        } else {
          at += (at < low ? 1 : -1) * (high - low + 1);
        }
      }
    }
    return At(input, index);
  });
}

Tensor Gather(const Tensor& data, const Tensor& indices, int axis) {
  Shape shape = data.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  return Assemble(data.type(), shape, [&](Ints index) {
    const auto first = index.begin() + axis;
    const auto last = first + std::ssize(indices.shape());
    const int64_t place = Place(indices, {first, last}, data.shape()[axis]);
    index.insert(index.erase(first, last), place);
    return At(data, index);
  });
}

Tensor GatherElements(const Tensor& data, const Tensor& indices, int axis) {
  return Assemble(data.type(), indices.shape(), [&](Ints index) {
    index[axis] = Place(indices, index, data.shape()[axis]);
    return At(data, index);
  });
}

Tensor GatherNd(const Tensor& data, const Tensor& indices, int batch_axes) {
  const int64_t width = indices.shape().back();
  const int64_t tuple_axes = std::ssize(indices.shape()) - 1;
  Shape shape(indices.shape().begin(), indices.shape().end() - 1);
  shape.insert(shape.end(), data.shape().begin() + batch_axes + width, data.shape().end());
  return Assemble(data.type(), shape, [&](const Ints& index) {
    Ints source(index.begin(), index.begin() + batch_axes);
    for (int64_t i = 0; i < width; ++i) {
      Ints entry(index.begin(), index.begin() + tuple_axes);
      entry.push_back(i);
      source.push_back(Place(indices, entry, data.shape()[batch_axes + i]));
    }
    source.insert(source.end(), index.begin() + tuple_axes, index.end());
    return At(data, source);
  });
}

Tensor ScatterElements(const Tensor& data, const Tensor& indices, const Tensor& updates, int axis,
                       std::string_view reduction) {
  return Scatter(data, updates, reduction,
                 [&](const Tensor& numbers) { return GatherElements(numbers, indices, axis); });
}

Tensor ScatterNd(const Tensor& data, const Tensor& indices, const Tensor& updates,
                 std::string_view reduction) {
  return Scatter(data, updates, reduction,
                 [&](const Tensor& numbers) { return GatherNd(numbers, indices, 0); });
}

Tensor TopK(const Tensor& input, int64_t k, int axis, bool largest) {
  Shape shape = input.shape();
  shape[axis] = k;
  Ints result(ElementCount(shape));
  for (int64_t flat = 0; flat < std::ssize(result); ++flat) {
    Ints index = IndexAt(shape, flat);
    if (index[axis] != 0) continue;
    std::vector<std::pair<double, int64_t>> list;
    for (; index[axis] < input.shape()[axis]; ++index[axis]) {
      list.emplace_back(input.DoubleAt(Flat(input.shape(), index)), index[axis]);
    }
    std::stable_sort(list.begin(), list.end(), [&](const auto& a, const auto& b) {
      return largest ? Below(b.first, a.first) : Below(a.first, b.first);
    });
    for (index[axis] = 0; index[axis] < k; ++index[axis]) {
      result[Flat(shape, index)] = list[index[axis]].second;
    }
  }
  return Tensor::Of(shape, result);
}

Tensor NonZero(const Tensor& input) {
  Ints rows;
  int64_t count = 0;
  for (int64_t i = 0; i < input.count(); ++i) {
    if (input.DoubleAt(i) == 0) continue;
    for (const int64_t coordinate : IndexAt(input.shape(), i)) rows.push_back(coordinate);
    ++count;
  }
  return Transpose(Tensor::Of({count, std::ssize(input.shape())}, rows), {1, 0});
}

std::vector<Tensor> Unique(const Tensor& input, bool sorted) {
  std::map<double, Ints, decltype(&Below)> places(Below);
  for (int64_t i = 0; i < input.count(); ++i) places[input.DoubleAt(i)].push_back(i);
  std::vector<Ints> groups;
  groups.reserve(places.size());
  for (const auto& entry : places) groups.push_back(entry.second);
  if (!sorted) std::sort(groups.begin(), groups.end());
  Ints firsts;
  Ints inverse(input.count());
  Ints counts;
  for (const Ints& group : groups) {
    for (const int64_t place : group) inverse[place] = std::ssize(firsts);
    firsts.push_back(group[0]);
    counts.push_back(std::ssize(group));
  }
  return {Tensor::Vector(firsts), Tensor::Vector(inverse), Tensor::Vector(counts)};
}

Tensor NonMaxSuppression(const Tensor& boxes, const Tensor& scores, int64_t most,
                         float iou_threshold, float score_threshold) {
  const int64_t classes = scores.shape()[1];
  const int64_t count = scores.shape()[2];
  const Ints ranked = TopK(scores, count, 2, true).ToInts();
  Ints rows;
  for (int64_t list = 0; list < scores.shape()[0] * classes; ++list) {
    const float* corners = boxes.data<float>() + list / classes * count * 4;
    Ints kept;
    for (int64_t rank = 0; rank < count && std::ssize(kept) < most; ++rank) {
      const int64_t box = ranked[list * count + rank];
      const auto hides = [&](int64_t other) {
        return IntersectionOverUnion(corners + 4 * box, corners + 4 * other) > iou_threshold;
      };
      if (scores.data<float>()[list * count + box] > score_threshold &&
          std::none_of(kept.begin(), kept.end(), hides)) {
        kept.push_back(box);
        rows.insert(rows.end(), {list / classes, list % classes, box});
      }
    }
  }
  return Tensor::Of({std::ssize(rows) / 3, 3}, rows);
}

}  // namespace nnmux::reference
