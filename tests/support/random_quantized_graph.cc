#include <algorithm>
#include <cmath>

#include "tests/support/dice.h"
#include "tests/support/random_graph.h"
#include "tests/support/run_graph.h"

namespace nnmux::testing {
namespace {

using Id = Recipe::Id;
using enum ElementType;

// A dequantised [N, C, H, W] tensor, and how it was quantised.
struct Image {
  Id real;
  Id scale;
  Id zero_point;
};

class Generator {
 public:
  explicit Generator(uint32_t seed) : dice_(seed), usual_type_(dice_.Pick({kInt8, kUint8})) {}

  Recipe Generate() && {
    images_ = {
        Fresh({dice_.Between(1, 2), Channels(), dice_.Between(2, 11), dice_.Between(2, 11)})};
    for (int64_t layers = dice_.Between(2, 9); layers > 0; --layers) {
      const Image result = AnyLayer(dice_.OneIn(4) ? AnyOf(images_) : images_.back());
      if (recipe_.tensor(result.real).count() <= 20'000) images_.push_back(result);
    }
    recipe_.ChooseOutputs(dice_);
    return std::move(recipe_);
  }

 private:
  Image AnyLayer(const Image& x) {
    const Shape shape = ShapeOf(x);
    switch (dice_.Between(0, 13)) {
      case 0:
      case 1:
        return Quantized(Activation(
            Op(dice_.Pick({"Add", "Add", "Sub", "Mul"}), {x.real, Partner(x, false).real})));
      case 2:
        return Quantized(Activation(
            Op(dice_.Pick({"Add", "Mul"}), {x.real, Weights({shape[1], 1, 1}, 0, false)})));
      case 3:
        return Moved(x, Op("Concat", {x.real, Partner(x, true).real}, {{"axis", 1}}));
      case 4:
        return Moved(x, Op("MaxPool", {x.real}, Window(2, dice_.Between(1, 2))));
      case 5:
        return Moved(x, Op("Pad",
                           {x.real, List({0, 0, 1, 0, 0, dice_.Between(0, 1), 1, 2}),
                            Scalar(dice_.Pick({0.0F, 0.0F, 0.5F}))},
                           {{"mode", dice_.Pick({"constant", "constant", "edge"})}}));
      case 6:
        return Moved(x, Op("Transpose", {x.real},
                           {{"perm", dice_.Pick<Ints>({{0, 2, 3, 1}, {0, 3, 1, 2}})}}));
      case 7:
        return Moved(x, Op("Slice", {x.real, List({0}), List({shape[1]}), List({1}), List({2})}));
      case 8:
        return Moved(x, Op("Resize", {x.real, recipe_.Constant(Tensor::Vector<float>({})),
                                      recipe_.Constant(Tensor::Vector<float>({1, 1, 2, 1.5}))}));
      case 9:
        return Quantized(Op("LeakyRelu", {Activation(x.real)}, {{"alpha", 0.25F}}));
      case 10:
        return Quantized(
            Activation(Op("MatMul", {x.real, Weights({shape[3], Channels()}, 1, true)})));
      default:
        return Conv(x);
    }
  }

  // A 3x3 kernel has groups or a stride, since in float it might otherwise take Winograd's method,
  // which is not exact.
  Image Conv(const Image& x) {
    const int64_t channels = ShapeOf(x)[1];
    const bool depthwise = dice_.OneIn(3);
    const int64_t outputs = depthwise || dice_.OneIn(3) ? channels : Channels();
    const int64_t kernel = dice_.Between(1, 3);
    Attributes attributes = Window(kernel, kernel == 3 && !depthwise ? 2 : dice_.Pick({1, 1, 2}));
    attributes.Set("group", depthwise ? channels : 1);
    Recipe::Ids inputs = {x.real,
                          Weights({outputs, depthwise ? 1 : channels, kernel, kernel}, 0, true)};
    if (!dice_.OneIn(4)) {
      const Id levels = recipe_.Constant(RandomTensor(dice_.engine, kInt32, {outputs}, -300, 300));
      const Id step =
          Scalar(static_cast<float>(recipe_.tensor(x.scale).DoubleAt(0)) * kWeightScale);
      inputs.push_back(
          Op("DequantizeLinear", {levels, step, recipe_.Constant(Tensor::Scalar(kInt32, 0))}));
    }
    return Quantized(Activation(Op("Conv", inputs, attributes)));
  }

  static constexpr float kWeightScale = 1.0F / 256;

  Id Weights(const Shape& shape, int64_t axis, bool may_be_per_channel) {
    const Id levels = recipe_.Constant(Levels(usual_type_, shape));
    if (!may_be_per_channel || dice_.OneIn(2)) {
      return Op("DequantizeLinear", {levels, Scalar(kWeightScale), ZeroPoints(usual_type_, {})});
    }
    std::vector<float> scales(shape[axis]);
    for (float& scale : scales) scale = dice_.Pick({kWeightScale, 2 * kWeightScale});
    return Op(
        "DequantizeLinear",
        {levels, recipe_.Constant(Tensor::Vector(scales)), ZeroPoints(usual_type_, {shape[axis]})},
        {{"axis", axis}});
  }

  Id Activation(Id x) {
    if (dice_.OneIn(2)) return x;
    return dice_.OneIn(2) ? Op("Relu", {x})
                          : Op("Clip", {x, Scalar(dice_.Pick({0.0F, -1.0F})), Scalar(2)});
  }

  // The largest values saturate.
  Image Quantized(Id real) {
    float largest = 0.25F;
    for (const float value : recipe_.tensor(real).values<float>())
      largest = std::max(largest, std::abs(value));
    const Id scale = Scalar(std::ldexp(1.0F, std::min(std::ilogb(largest), 4) - 6));
    return Requantized(real, scale, EvenZeroPoint(dice_.OneIn(8) ? kInt8 : usual_type_));
  }
  // What only moves or selects values mostly keeps the quantisation of its input.
  Image Moved(const Image& x, Id real) {
    return dice_.OneIn(4) ? Quantized(real) : Requantized(real, x.scale, x.zero_point);
  }
  Image Requantized(Id real, Id scale, Id zero_point) {
    return Dequantized(Op("QuantizeLinear", {real, scale, zero_point}), scale, zero_point);
  }
  Image Dequantized(Id levels, Id scale, Id zero_point) {
    return {Op("DequantizeLinear", {levels, scale, zero_point}), scale, zero_point};
  }
  Image Fresh(const Shape& shape) {
    const Id levels = recipe_.Input(Levels(usual_type_, shape));
    const Id scale = Scalar(1.0F / 64);
    return Dequantized(levels, scale, EvenZeroPoint(usual_type_));
  }

  Image Partner(const Image& x, bool any_channels) {
    std::vector<Image> fitting;
    for (const Image& image : images_) {
      Shape shape = ShapeOf(image);
      if (any_channels) shape[1] = ShapeOf(x)[1];
      if (shape == ShapeOf(x)) fitting.push_back(image);
    }
    return fitting.size() == 1 && dice_.OneIn(2) ? Fresh(ShapeOf(x)) : AnyOf(fitting);
  }

  static Attributes Window(int64_t kernel, int64_t stride) {
    const int64_t before = (kernel - 1) / 2;
    return {{"kernel_shape", Ints(2, kernel)},
            {"strides", Ints(2, stride)},
            {"pads", Ints{before, before, kernel / 2, kernel / 2}}};
  }
  Tensor Levels(ElementType type, const Shape& shape, double spread = 127) {
    const double middle = type == kUint8 ? 128 : 0;
    return RandomTensor(dice_.engine, type, shape, middle - spread - 1, middle + spread);
  }
  Id ZeroPoints(ElementType type, const Shape& shape) {
    return recipe_.Constant(Levels(type, shape, 20));
  }
  // Kernels add the zero point before they round, so with an odd one they take ties the other way.
  Id EvenZeroPoint(ElementType type) {
    const int64_t level = (type == kUint8 ? 128 : 0) + 2 * dice_.Between(-10, 10);
    return recipe_.Constant(Tensor::Scalar(type, static_cast<double>(level)));
  }
  Id Scalar(float value) { return recipe_.Constant(Tensor::Scalar(value)); }
  Id List(const Ints& values) { return recipe_.Constant(Tensor::Vector(values)); }
  Id Op(const std::string& op, const Recipe::Ids& inputs, const Attributes& attributes = {}) {
    return recipe_.Op(op, inputs, attributes);
  }
  Shape ShapeOf(const Image& image) const { return recipe_.tensor(image.real).shape(); }
  int64_t Channels() { return dice_.Pick({1, 3, 4, 8, 13, 16, 24, 35, 64}); }
  Image AnyOf(const std::vector<Image>& images) {
    return images[dice_.Between(0, std::ssize(images) - 1)];
  }

  Dice dice_;
  ElementType usual_type_;
  Recipe recipe_;
  std::vector<Image> images_;
};

}  // namespace

Recipe RandomQuantizedGraph(uint32_t seed) { return Generator(seed).Generate(); }

}  // namespace nnmux::testing
