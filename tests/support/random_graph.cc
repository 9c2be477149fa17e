#include "tests/support/random_graph.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "tests/support/dice.h"
#include "tests/support/run_graph.h"

namespace nnmux::testing {
namespace {

using Id = Recipe::Id;

// Keeps the scalar reference quick: no layer goes on from a larger tensor.
constexpr int64_t kMostElements = 20'000;

// Random arguments stand in braces or in statements of their own, which fixes their order and so
// makes a seed mean the same graph with every compiler.
class Generator {
 public:
  explicit Generator(uint32_t seed) : dice_(seed) {}

  Recipe Generate() && {
    const Shape shape = dice_.OneIn(5) ? Shape{dice_.Between(1, 3), Channels(), Channels()}
                                       : Shape{dice_.Pick({1, 1, 2}), Channels(),
                                               dice_.Between(1, 14), dice_.Between(1, 14)};
    tips_ = {recipe_.Input(Random(shape))};
    const auto nodes = static_cast<size_t>(dice_.Between(5, 25));
    while (recipe_.node_count() < nodes) {
      const Id result = Tamed(AnyLayer(dice_.OneIn(5) ? AnyOf(tips_) : tips_.back()));
      if (recipe_.tensor(result).count() <= kMostElements) tips_.push_back(result);
    }
    recipe_.ChooseOutputs(dice_);
    if (dice_.OneIn(10)) recipe_.Output(AnyOf(tips_));
    return std::move(recipe_);
  }

 private:
  Id AnyLayer(Id x) {
    struct Layer {
      Id (Generator::*add)(Id);
      int weight;
      int64_t least_rank = 1;
      int64_t most_rank = kMaxRank;
    };
    using G = Generator;
    static constexpr Layer kLayers[] = {{&G::ConvBlock, 12, 3, 4},
                                        {&G::SeparableBlock, 4, 4, 4},
                                        {&G::TransposedConv, 2, 3, 4},
                                        {&G::Excitation, 1, 4, 4},
                                        {&G::Pool, 3, 3, 5},
                                        {&G::Resize, 2, 3, 4},
                                        {&G::Shuffle, 2, 4, 4},
                                        {&G::BatchNorm, 1, 2},
                                        {&G::InstanceNorm, 1, 3},
                                        {&G::Activation, 3},
                                        {&G::Residual, 3},
                                        {&G::Arithmetic, 3},
                                        {&G::Pad, 1},
                                        {&G::Concat, 3},
                                        {&G::Split, 2},
                                        {&G::Slice, 2},
                                        {&G::Transpose, 2, 2},
                                        {&G::Reshape, 2},
                                        {&G::Reduce, 1},
                                        {&G::Softmax, 1},
                                        {&G::Linear, 3},
                                        {&G::Attention, 1, 2},
                                        {&G::LayerNorm, 2}};
    while (true) {
      const Layer& layer = kLayers[dice_.Between(0, std::ssize(kLayers) - 1)];
      if (dice_.Between(1, 12) <= layer.weight && Rank(x) >= layer.least_rank &&
          Rank(x) <= layer.most_rank) {
        return (this->*layer.add)(x);
      }
    }
  }

  // Ingredients.

  Shape ShapeOf(Id x) const { return recipe_.tensor(x).shape(); }
  int64_t Rank(Id x) const { return std::ssize(ShapeOf(x)); }
  int64_t Channels() {
    return dice_.Pick({1, 2, 3, 4, 6, 7, 8, 12, 16, 17, 24, 32, 35, 48, 64, 66});
  }
  int64_t AnyAxis(Id x) {
    return Rank(x) > 1 && dice_.OneIn(2) ? 1 : dice_.Between(0, Rank(x) - 1);
  }
  int64_t Spelling(Id x, int64_t axis) { return dice_.OneIn(3) ? axis - Rank(x) : axis; }
  int64_t AnyDivisor(int64_t number) {
    return std::gcd(number, dice_.Pick<int64_t>({2, 3, 4, 6, 8, number}));
  }
  Id AnyOf(const Recipe::Ids& ids) { return ids[dice_.Between(0, std::ssize(ids) - 1)]; }

  Tensor Random(const Shape& shape, double low = -1, double high = 1) {
    return RandomTensor(dice_.engine, ElementType::kFloat32, shape, low, high);
  }
  Id Constant(const Shape& shape, double low = -1, double high = 1) {
    return recipe_.Constant(Random(shape, low, high));
  }
  // Now and then they arrive at run time.
  Id Weights(const Shape& shape, int64_t fan_in) {
    const double bound = 2 / std::sqrt(static_cast<double>(fan_in));
    return dice_.OneIn(12) ? recipe_.Input(Random(shape, -bound, bound))
                           : Constant(shape, -bound, bound);
  }
  Id Scalar(float value) { return recipe_.Constant(Tensor::Scalar(value)); }
  Id List(const Ints& values) { return recipe_.Constant(Tensor::Vector(values)); }
  Id Op(const std::string& op, const Recipe::Ids& inputs, const Attributes& attributes = {}) {
    return recipe_.Op(op, inputs, attributes);
  }
  Id EitherWay(const std::string& op, Id a, Id b) {
    return dice_.OneIn(2) ? Op(op, {a, b}) : Op(op, {b, a});
  }

  Id Tamed(Id x) {
    float largest = 0;
    for (const float value : recipe_.tensor(x).values<float>())
      largest = std::max(largest, std::abs(value));
    return largest > 8 ? Op("Mul", {x, Scalar(2 / largest)}) : x;
  }

  // An earlier tensor whose shape is that of `x`, but for `free_axis`; else a new input.
  Id Partner(Id x, std::optional<int64_t> free_axis = std::nullopt) {
    Recipe::Ids fitting;
    for (const Id id : tips_) {
      Shape shape = ShapeOf(id);
      if (free_axis && Rank(id) == Rank(x)) shape[*free_axis] = ShapeOf(x)[*free_axis];
      if (shape == ShapeOf(x) && (id != x || dice_.OneIn(4))) fitting.push_back(id);
    }
    return fitting.empty() ? recipe_.Input(Random(ShapeOf(x))) : AnyOf(fitting);
  }

  // A window that fits `x`.
  Attributes AnyWindow(Id x, int64_t largest_kernel) {
    const int64_t axes = Rank(x) - 2;
    Ints kernel;
    Ints strides;
    Ints dilations;
    Ints pads(2 * axes);
    for (int64_t axis = 0; axis < axes; ++axis) {
      const int64_t extent = ShapeOf(x)[axis + 2];
      kernel.push_back(std::min(dice_.Between(1, largest_kernel), extent));
      strides.push_back(dice_.Pick({1, 1, 2, 2, 3}));
      dilations.push_back(2 * kernel[axis] <= extent ? dice_.Pick({1, 1, 2}) : 1);
      pads[axis] = dice_.Between(0, kernel[axis] - 1);
      pads[axes + axis] = dice_.Between(0, kernel[axis] - 1);
    }
    return {
        {"kernel_shape", kernel}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  static Attributes SquareWindow(int64_t axes, int64_t kernel, int64_t stride) {
    return {{"kernel_shape", Ints(axes, kernel)},
            {"strides", Ints(axes, stride)},
            {"pads", Ints(2 * axes, kernel / 2)}};
  }

  Id Conv(Id x, int64_t outputs, int64_t groups, Attributes window) {
    Shape shape = window.IntList("kernel_shape");
    shape.insert(shape.begin(), {outputs, ShapeOf(x)[1] / groups});
    Recipe::Ids inputs = {x, Weights(shape, ElementCount(shape) / outputs)};
    if (!dice_.OneIn(3)) inputs.push_back(Constant({outputs}));
    window.Set("group", groups);
    return Op("Conv", inputs, window);
  }

  // What tends to follow a convolution or a matrix product.
  Id Epilogue(Id x) {
    if (Rank(x) >= 2 && dice_.OneIn(4)) x = BatchNorm(x);
    if (dice_.OneIn(5)) x = Arithmetic(x);
    if (dice_.OneIn(4)) x = EitherWay("Add", x, Partner(x));
    return dice_.OneIn(2) ? Activation(x) : x;
  }

  // Layers on images.

  Id ConvBlock(Id x) {
    if (dice_.OneIn(6)) x = Pad(x);
    const int64_t axes = Rank(x) - 2;
    const int64_t channels = ShapeOf(x)[1];
    const int64_t outputs = dice_.OneIn(2) && channels <= 66 ? channels : Channels();
    switch (dice_.Between(0, 4)) {
      case 0:
        return Epilogue(Conv(x, outputs, 1, SquareWindow(axes, 1, dice_.Pick({1, 1, 2}))));
      case 1:
        return Epilogue(Conv(x, outputs, 1, SquareWindow(axes, axes == 1 ? 5 : 3, 1)));
      case 2:
        return Epilogue(Conv(x, outputs, 1, AnyWindow(x, 4)));
      case 3:
        return Epilogue(Conv(x, channels, channels, AnyWindow(x, 5)));
      default: {
        const int64_t groups = AnyDivisor(channels);
        const int64_t multiplier = dice_.Between(1, 5);
        return Epilogue(Conv(x, groups * multiplier, groups, AnyWindow(x, 3)));
      }
    }
  }

  Id SeparableBlock(Id x) {
    const int64_t outputs = ShapeOf(x)[1] <= 66 ? ShapeOf(x)[1] : Channels();
    Id y = dice_.OneIn(2) ? Activation(Conv(x, Channels(), 1, SquareWindow(2, 1, 1))) : x;
    const int64_t channels = ShapeOf(y)[1];
    const int64_t kernel = dice_.Pick({3, 3, 5});
    y = Conv(y, channels, channels, SquareWindow(2, kernel, dice_.Between(1, 2)));
    if (dice_.OneIn(2)) y = Activation(y);
    y = Conv(y, outputs, 1, SquareWindow(2, 1, 1));
    return ShapeOf(y) == ShapeOf(x) ? EitherWay("Add", x, y) : y;
  }

  Id TransposedConv(Id x) {
    Attributes attributes = AnyWindow(x, 4);
    const int64_t channels = ShapeOf(x)[1];
    const int64_t groups = dice_.OneIn(3) ? AnyDivisor(channels) : 1;
    const int64_t each = groups > 1 ? dice_.Between(1, 3) : dice_.Pick({1, 3, 8, 17});
    Shape shape = attributes.IntList("kernel_shape");
    shape.insert(shape.begin(), {channels, each});
    Ints extra;
    for (const int64_t stride : attributes.IntList("strides"))
      extra.push_back(dice_.Between(0, stride - 1));
    attributes.Set("output_padding", extra);
    attributes.Set("group", groups);
    Recipe::Ids inputs = {x, Weights(shape, ElementCount(shape) / each / groups)};
    if (dice_.OneIn(2)) inputs.push_back(Constant({each * groups}));
    return Epilogue(Op("ConvTranspose", inputs, attributes));
  }

  Id Excitation(Id x) {
    const Id pooled = Op(dice_.Pick({"GlobalAveragePool", "GlobalMaxPool"}), {x});
    const Id squeezed = Op("Relu", {Conv(pooled, 5, 1, SquareWindow(2, 1, 1))});
    return EitherWay("Mul", x,
                     Op("Sigmoid", {Conv(squeezed, ShapeOf(x)[1], 1, SquareWindow(2, 1, 1))}));
  }

  Id Pool(Id x) {
    if (dice_.OneIn(6)) x = Pad(x);
    Attributes window = AnyWindow(x, 3);
    window.Set("ceil_mode", dice_.Between(0, 1));
    if (dice_.OneIn(2)) return Op("MaxPool", {x}, window);
    window.Set("count_include_pad", dice_.Between(0, 1));
    return Op("AveragePool", {x}, window);
  }

  Id Resize(Id x) {
    std::vector<float> scales = {1, 1};
    for (int64_t axis = 2; axis < Rank(x); ++axis) {
      scales.push_back(ShapeOf(x)[axis] > 8 ? dice_.Pick({0.5F, 0.75F, 1.0F})
                                            : dice_.Pick({1.0F, 1.5F, 2.0F}));
    }
    return Op("Resize", {x, Constant({0}), recipe_.Constant(Tensor::Vector(scales))},
              {{"mode", dice_.Pick({"nearest", "linear"})},
               {"coordinate_transformation_mode",
                dice_.Pick({"half_pixel", "asymmetric", "align_corners"})}});
  }

  Id Shuffle(Id x) {
    if (dice_.OneIn(2)) x = Op("Concat", {x, Partner(x, 1)}, {{"axis", 1}});
    const Shape s = ShapeOf(x);
    if (s[1] % 2 == 0 && dice_.OneIn(2)) {
      // ShuffleNet's way to take the even and the odd channels apart.
      const Id pairs = Op("Reshape", {x, List({-1, 2, s[2] * s[3]})});
      const Id halves = Op("Reshape", {Op("Transpose", {pairs}, {{"perm", Ints{1, 0, 2}}}),
                                       List({2, s[0], s[1] / 2, s[2], s[3]})});
      tips_.push_back(Op("Gather", {halves, recipe_.Constant(Tensor::Scalar(int64_t{0}))}));
      return Op("Gather", {halves, recipe_.Constant(Tensor::Scalar(int64_t{1}))});
    }
    const Id groups = Op("Reshape", {x, List({s[0], AnyDivisor(s[1]), -1, s[2], s[3]})});
    return Op("Reshape", {Op("Transpose", {groups}, {{"perm", Ints{0, 2, 1, 3, 4}}}), List(s)});
  }

  Id BatchNorm(Id x) {
    const Shape each = {ShapeOf(x)[1]};
    return Op("BatchNormalization",
              {x, Constant(each), Constant(each), Constant(each), Constant(each, 0.5, 2)});
  }

  // Normalisations take a large epsilon, or they would magnify the errors in nearly equal values.
  static constexpr float kEpsilon = 0.1F;

  Id InstanceNorm(Id x) {
    const Shape each = {ShapeOf(x)[1]};
    return Op("InstanceNormalization", {x, Constant(each), Constant(each)},
              {{"epsilon", kEpsilon}});
  }

  // Element-wise layers.

  Id Activation(Id x) {
    switch (dice_.Between(0, 11)) {
      case 0:
        return Op("Clip",
                  {x, Scalar(dice_.Pick({0.0F, -0.5F})), Scalar(dice_.Pick({0.75F, 6.0F}))});
      case 1:
        return Op("LeakyRelu", {x}, {{"alpha", dice_.Pick({0.1F, -0.5F, 1.5F})}});
      case 2:
        return Op("PRelu", {x, Constant(BroadcastShape(x))});
      case 3:
        return EitherWay("Mul", x, Op(dice_.Pick({"Sigmoid", "HardSigmoid"}), {x}));
      case 4: {  // HardSwish, or nearly.
        const Id gate = Op(
            "Clip", {Op("Add", {x, Scalar(dice_.Pick({3.0F, 3.0F, 2.0F}))}), Scalar(0), Scalar(6)});
        return Op("Div", {EitherWay("Mul", x, gate), Scalar(6)});
      }
      case 5: {  // Gelu, or nearly.
        const Id erf = Op(
            "Erf", {Op("Div", {x, Scalar(dice_.OneIn(4) ? 1.5F : std::numbers::sqrt2_v<float>)})});
        return Op("Mul", {EitherWay("Mul", x, Op("Add", {erf, Scalar(1)})), Scalar(0.5)});
      }
      case 6:
      case 7:
        return Op(dice_.Pick({"Sigmoid", "Tanh", "HardSwish", "HardSigmoid", "Gelu", "Abs", "Neg"}),
                  {x});
      default:
        return Op("Relu", {x});
    }
  }

  // A shape that broadcasts to that of `x`: often one value for each channel or column.
  Shape BroadcastShape(Id x) {
    Shape shape = ShapeOf(x);
    const int64_t kept = dice_.Pick<int64_t>({1, 1, Rank(x) - 1, -1});
    for (int64_t axis = 0; axis < Rank(x); ++axis) {
      if (kept >= 0 ? axis != kept : dice_.OneIn(2)) shape[axis] = 1;
    }
    while (!shape.empty() && shape[0] == 1 && !dice_.OneIn(3)) shape.erase(shape.begin());
    return shape;
  }

  Id Arithmetic(Id x) {
    Shape shape = dice_.OneIn(5) ? Shape{} : BroadcastShape(x);
    if (Rank(x) < 5 && dice_.OneIn(20)) shape.assign(Rank(x) + 1, 1);
    if (dice_.OneIn(6)) return Op("Div", {x, Constant(shape, 0.5, 2)});
    const Id other = dice_.OneIn(5) ? recipe_.Input(Random(shape)) : Constant(shape);
    return EitherWay(dice_.Pick({"Add", "Add", "Mul", "Mul", "Sub", "Max"}), x, other);
  }

  Id Residual(Id x) {
    const Id other = Partner(x);
    return EitherWay(dice_.Pick({"Add", "Add", "Add", "Mul", "Sub", "Min"}), x, other);
  }

  // Data movement.

  Id Pad(Id x) {
    const std::string mode = dice_.Pick({"constant", "constant", "constant", "edge", "reflect"});
    const int64_t rank = Rank(x);
    Ints pads(2 * rank);
    for (int64_t axis = dice_.OneIn(4) ? 1 : 2; axis < rank; ++axis) {
      const int64_t most = mode == "reflect" ? std::min<int64_t>(ShapeOf(x)[axis] - 1, 2) : 2;
      pads[axis] = dice_.Between(0, most);
      pads[rank + axis] = dice_.Between(0, most);
    }
    return Op("Pad", {x, List(pads), Scalar(dice_.Pick({0.0F, 0.0F, 0.5F}))}, {{"mode", mode}});
  }

  Id Concat(Id x) {
    const int64_t axis = AnyAxis(x);
    Recipe::Ids parts = {x, Partner(x, axis)};
    if (dice_.OneIn(3)) parts.push_back(dice_.OneIn(4) ? Constant(ShapeOf(x)) : Partner(x, axis));
    std::shuffle(parts.begin(), parts.end(), dice_.engine);
    return Op("Concat", parts, {{"axis", Spelling(x, axis)}});
  }

  Id Split(Id x) {
    const int64_t axis = AnyAxis(x);
    const int64_t extent = ShapeOf(x)[axis];
    if (extent < 2) return x;
    const int64_t first = dice_.OneIn(2) ? extent / 2 : dice_.Between(1, extent - 1);
    const Recipe::Ids parts =
        recipe_.Add("Split", {x, List({first, extent - first})}, {{"axis", Spelling(x, axis)}});
    tips_.push_back(parts[0]);
    return parts[1];
  }

  Id Slice(Id x) {
    const int64_t axis = AnyAxis(x);
    const int64_t low = dice_.Between(0, ShapeOf(x)[axis] / 2);
    const int64_t high = dice_.Between(low, ShapeOf(x)[axis] - 1);
    const int64_t step = dice_.Pick({1, 1, 2, -1});
    const int64_t stop = step > 0 ? high + 1 : low - 1 - ShapeOf(x)[axis];
    return Op("Slice", {x, List({step > 0 ? low : high}), List({stop}), List({Spelling(x, axis)}),
                        List({step})});
  }

  Id Transpose(Id x) {
    Ints permutation(Rank(x));
    std::iota(permutation.begin(), permutation.end(), 0);
    if (dice_.OneIn(3)) {
      std::shuffle(permutation.begin(), permutation.end(), dice_.engine);
    } else {  // To channels-last, or from it.
      std::rotate(permutation.begin() + 1,
                  permutation.begin() + dice_.Pick<int64_t>({2, Rank(x) - 1}), permutation.end());
    }
    return Op("Transpose", {x}, {{"perm", permutation}});
  }

  // Joins two axes or parts one, drifting towards rank 4.
  Id Reshape(Id x) {
    Shape shape = ShapeOf(x);
    if (Rank(x) > 2 && dice_.OneIn(4)) return Op("Reshape", {x, List({shape[0], -1})});
    if (Rank(x) > dice_.Between(2, 4)) {
      const int64_t axis = dice_.Between(0, Rank(x) - 2);
      shape.erase(shape.begin() + axis);
      shape[axis] = -1;
    } else {
      const int64_t axis = dice_.Between(0, Rank(x) - 1);
      shape[axis] = AnyDivisor(shape[axis]);
      shape.insert(shape.begin() + axis + dice_.Between(0, 1), -1);
    }
    return Op("Reshape", {x, List(shape)});
  }

  // Reductions and products.

  Id Reduce(Id x) {
    const Ints axes = Rank(x) == 4 && dice_.OneIn(2) ? Ints{2, 3} : Ints{Spelling(x, AnyAxis(x))};
    return Op(dice_.Pick({"ReduceMean", "ReduceMean", "ReduceMax"}), {x, List(axes)},
              {{"keepdims", Rank(x) == 1 ? 1 : dice_.Between(0, 1)}});
  }

  Id Softmax(Id x) { return Op("Softmax", {x}, {{"axis", dice_.OneIn(2) ? -1 : AnyAxis(x)}}); }

  Id Linear(Id x) {
    const int64_t depth = ShapeOf(x).back();
    const int64_t columns = depth <= 66 && dice_.OneIn(2) ? depth : Channels();
    if (recipe_.tensor(x).count() / depth * columns > 2 * kMostElements) return x;
    if (Rank(x) == 2 && dice_.OneIn(2)) {
      return Epilogue(Op("Gemm", {x, Weights({columns, depth}, depth), Constant({columns})},
                         {{"transB", 1},
                          {"alpha", dice_.Pick({1.0F, 0.5F})},
                          {"beta", dice_.Pick({1.0F, 2.0F})}}));
    }
    const Id product = Op("MatMul", {x, Weights({depth, columns}, depth)});
    return Epilogue(dice_.OneIn(3) ? product : EitherWay("Add", product, Constant({columns})));
  }

  Id Attention(Id x) {
    const int64_t rank = Rank(x);
    const int64_t length = ShapeOf(x)[rank - 2];
    const int64_t depth = ShapeOf(x).back();
    if (recipe_.tensor(x).count() / depth * length > 2 * kMostElements) return x;
    Ints swap(rank);
    std::iota(swap.begin(), swap.end(), 0);
    std::swap(swap[rank - 2], swap[rank - 1]);
    Id scores = Op("MatMul", {x, Op("Transpose", {Partner(x)}, {{"perm", swap}})});
    scores = Op("Div", {scores, Scalar(static_cast<float>(depth))});
    if (dice_.OneIn(2)) scores = Op("Add", {scores, recipe_.Input(Random({length}, -4, 0))});
    return Op("MatMul", {Op("Softmax", {scores}), Partner(x)});
  }

  Id LayerNorm(Id x) {
    const Shape each = {ShapeOf(x).back()};
    if (dice_.OneIn(2))
      return Op("LayerNormalization", {x, Constant(each), Constant(each)}, {{"epsilon", kEpsilon}});
    // As exporters spell it, now and then along another axis.
    const Id axes = List({dice_.OneIn(4) ? AnyAxis(x) : -1});
    const Id centered = Op("Sub", {x, Op("ReduceMean", {x, axes})});
    const Id variance = Op("ReduceMean", {Op("Pow", {centered, Scalar(2)}), axes});
    const Id normalized =
        Op("Div", {centered, Op("Sqrt", {Op("Add", {variance, Scalar(kEpsilon)})})});
    return Op("Add", {Op("Mul", {normalized, Constant(each)}), Constant(each)});
  }

  Dice dice_;
  Recipe recipe_;
  // The layers' results, which later layers may go on from.
  Recipe::Ids tips_;
};

}  // namespace

Recipe RandomGraph(uint32_t seed) { return Generator(seed).Generate(); }

}  // namespace nnmux::testing
