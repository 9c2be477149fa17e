#include "tests/reference/dense.h"

#include <algorithm>

namespace nnmux::reference {
namespace {

template <typename Body>
void ForEachIndex(const Shape& shape, const Body& body) {
  Ints index(shape.size());
  for (int64_t left = ElementCount(shape); left > 0; --left) {
    body(index);
    for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
  }
}

// The shapes are aligned at their ends, and extents of 1 are broadcast.
int64_t Flat(const Shape& shape, const Ints& index) {
  int64_t flat = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    flat = flat * shape[axis] + (shape[axis] == 1 ? 0 : index[index.size() - shape.size() + axis]);
  }
  return flat;
}

Tensor Rounded(Shape shape, const std::vector<double>& sums) {
  return Tensor::Of(std::move(shape), std::vector<float>(sums.begin(), sums.end()));
}

Shape Spatial(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

// Either direction links a pixel of a coarse image, through a tap, to one of a fine image: Conv
// reads the fine one, and ConvTranspose writes it.
Tensor Convolve(bool transposed, const Tensor& input, const Tensor& weights,
                const std::optional<Tensor>& bias, const Attributes& attributes) {
  const Shape kernel = Spatial(weights.shape());
  const size_t rank = kernel.size();
  const Ints strides = attributes.IntList("strides", Ints(rank, 1));
  const Ints dilations = attributes.IntList("dilations", Ints(rank, 1));
  const Ints pads = attributes.IntList("pads", Ints(2 * rank));
  const Ints extra = attributes.IntList("output_padding", Ints(rank));
  const int64_t groups = attributes.Int("group", 1);
  const int64_t coarse_channels = weights.shape()[0];
  const int64_t group_channels = weights.shape()[1];

  Shape shape = {input.shape()[0], transposed ? group_channels * groups : coarse_channels};
  for (size_t i = 0; i < rank; ++i) {
    const int64_t reach = (kernel[i] - 1) * dilations[i] + 1 - pads[i] - pads[rank + i];
    const int64_t extent = input.shape()[2 + i];
    shape.push_back(transposed ? (extent - 1) * strides[i] + reach + extra[i]
                               : (extent - reach) / strides[i] + 1);
  }
  const Shape coarse = Spatial(transposed ? input.shape() : shape);
  const Shape fine = Spatial(transposed ? shape : input.shape());
  const int64_t coarse_pixels = ElementCount(coarse);
  const int64_t fine_pixels = ElementCount(fine);
  const int64_t taps = ElementCount(kernel);

  std::vector<double> sums(ElementCount(shape));
  for (int64_t i = 0; bias && i < std::ssize(sums); ++i) {
    sums[i] = bias->data<float>()[i / (transposed ? fine_pixels : coarse_pixels) % shape[1]];
  }
  const auto* x = input.data<float>();
  const auto link = [&](int64_t coarse_pixel, int64_t tap, int64_t fine_pixel) {
    for (int64_t image = 0; image < shape[0]; ++image) {
      for (int64_t m = 0; m < coarse_channels; ++m) {
        const int64_t first = (image * groups + m / (coarse_channels / groups)) * group_channels;
        const int64_t coarse_at = (image * coarse_channels + m) * coarse_pixels + coarse_pixel;
        for (int64_t c = 0; c < group_channels; ++c) {
          const double weight = weights.data<float>()[(m * group_channels + c) * taps + tap];
          const int64_t fine_at = (first + c) * fine_pixels + fine_pixel;
          sums[transposed ? fine_at : coarse_at] += weight * x[transposed ? coarse_at : fine_at];
        }
      }
    }
  };
  ForEachIndex(coarse, [&](const Ints& pixel) {
    ForEachIndex(kernel, [&](const Ints& tap) {
      Ints at(rank);
      for (size_t i = 0; i < rank; ++i) {
        at[i] = pixel[i] * strides[i] + tap[i] * dilations[i] - pads[i];
        if (at[i] < 0 || at[i] >= fine[i]) return;
      }
      link(Flat(coarse, pixel), Flat(kernel, tap), Flat(fine, at));
    });
  });
  return Rounded(shape, sums);
}

}  // namespace

Tensor Conv(const Tensor& input, const Tensor& weights, const std::optional<Tensor>& bias,
            const Attributes& attributes) {
  return Convolve(false, input, weights, bias, attributes);
}

Tensor ConvTranspose(const Tensor& input, const Tensor& weights, const std::optional<Tensor>& bias,
                     const Attributes& attributes) {
  return Convolve(true, input, weights, bias, attributes);
}

Tensor MatMul(const Tensor& left, const Tensor& right) {
  Shape a = left.shape();
  Shape b = right.shape();
  if (a.size() == 1) a.insert(a.begin(), 1);
  if (b.size() == 1) b.push_back(1);
  const int64_t rows = a[a.size() - 2];
  const int64_t depth = a.back();
  const int64_t columns = b.back();
  a.resize(a.size() - 2);
  b.resize(b.size() - 2);
  Shape shape = *Broadcast(a, b);
  std::vector<double> sums;
  ForEachIndex(shape, [&](const Ints& batch) {
    const float* x = left.data<float>() + Flat(a, batch) * rows * depth;
    const float* y = right.data<float>() + Flat(b, batch) * depth * columns;
    for (int64_t i = 0; i < rows * columns; ++i) {
      double& sum = sums.emplace_back();
      for (int64_t k = 0; k < depth; ++k) {
        sum += double{x[i / columns * depth + k]} * y[k * columns + i % columns];
      }
    }
  });
  if (left.shape().size() > 1) shape.push_back(rows);
  if (right.shape().size() > 1) shape.push_back(columns);
  return Rounded(shape, sums);
}

Tensor Gemm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& c,
            const Attributes& attributes) {
  const Tensor product = Einsum(
      {attributes.Int("transA") != 0 ? "km" : "mk", attributes.Int("transB") != 0 ? "nk" : "kn"},
      "mn", {a, b});
  std::vector<double> sums;
  ForEachIndex(product.shape(), [&](const Ints& index) {
    sums.push_back(attributes.Float("alpha", 1) * product.DoubleAt(std::ssize(sums)) +
                   (c ? attributes.Float("beta", 1) * c->DoubleAt(Flat(c->shape(), index)) : 0));
  });
  return Rounded(product.shape(), sums);
}

Tensor Einsum(const std::vector<std::string>& terms, const std::string& output,
              const std::vector<Tensor>& inputs) {
  Shape extents('z' - 'a' + 1, 1);
  for (size_t i = 0; i < terms.size(); ++i) {
    for (size_t axis = 0; axis < terms[i].size(); ++axis) {
      if (inputs[i].shape()[axis] != 1) extents[terms[i][axis] - 'a'] = inputs[i].shape()[axis];
    }
  }
  const auto select = [](const Ints& by_letter, const std::string& term) {
    Ints selected;
    for (const char letter : term) selected.push_back(by_letter[letter - 'a']);
    return selected;
  };
  const Shape shape = select(extents, output);
  std::vector<double> sums(ElementCount(shape));
  ForEachIndex(extents, [&](const Ints& index) {
    double product = 1;
    for (size_t i = 0; i < terms.size(); ++i) {
      product *= inputs[i].DoubleAt(Flat(inputs[i].shape(), select(index, terms[i])));
    }
    sums[Flat(shape, select(index, output))] += product;
  });
  return Rounded(shape, sums);
}

}  // namespace nnmux::reference
