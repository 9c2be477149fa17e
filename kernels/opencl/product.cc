// Convolutions and matrix products: see ProductArguments in arguments.h.
#include <algorithm>

#include "base/checked.h"
#include "graph/ops/dense_fused.h"
#include "kernels/opencl/nodes.h"

namespace nnmux::opencl {
namespace {

// The sums of one work-item, and for product_tiled the side of its square group.
struct Tiling {
  bool operator==(const Tiling&) const = default;
  int64_t tile_rows() const { return rows * std::max(side, 1); }
  int64_t tile_quads() const { return quads * std::max(side, 1); }

  int rows;
  int quads;
  int side = 0;
};

// 4x8 sums and their operands fit the 64 registers of a Mali. Only desktop GPUs hold 8x8.
constexpr Tiling kSingle{1, 1};
constexpr Tiling kNarrow{4, 1};
constexpr Tiling kWide{4, 2};
constexpr Tiling kSmallSquare{4, 1, 8};
constexpr Tiling kSquare{4, 1, 16};
constexpr Tiling kTilings[] = {kSingle, kNarrow, kWide, kSmallSquare, kSquare, {8, 2, 8}};

// A split has enough steps to repay writing its sums out, and few enough that a work-group stays
// within a slice. Past 32 splits, adding them up is the longer part.
constexpr int64_t kLeastStepsPerSplit = 16;
constexpr int64_t kMostStepsPerSplit = 4096;
constexpr int64_t kMostChosenSplits = 32;

// A product before its tiling is chosen.
struct Product {
  ProductArguments arguments;
  Place table;
  Place left;
  Place right;
  Place bias;
  Place residual;
  Place output;
  Method packing;
  std::string options;
};

Epilogue EpilogueOf(const Node& node) {
  const Activation activation = Activation::Read(node.attributes);
  return {node.input(kBiasInput) != nullptr, node.input(kResidualInput) != nullptr,
          FunctionOf(activation.kind), activation.alpha, activation.beta};
}

std::string EpilogueOption(const Epilogue& epilogue) {
  return Cat("-DCURVED=", int{epilogue.function != kClamp});
}

// Constant weights are packed now, and others by a launch that is added to `method`.
absl::StatusOr<Place> PackRight(Planner& planner, const Value& right, const PackArguments& p,
                                int64_t batches, Method& method) {
  const int64_t matrix = int64_t{p.padded_depth.value} * p.padded_columns.value;
  const int64_t count = SaturatingMultiply(batches * p.taps.value, matrix);
  if (count > kMostElements) {
    return OverLimit("its packed weights have ", count, " elements, over the limit of ",
                     kMostElements);
  }
  if (right.count() == 0) return Place{};
  if (right.constant) return planner.Packed(*right.constant, p, batches);
  if (count == right.count() && p.taps.value == 1 && p.column_stride == 1) {
    return planner.PlaceOf(&right);
  }
  const Place packed = AddScratch(method, count * planner.traits.element_bytes());
  method.launches.push_back({.kernel = "pack",
                             .arguments = BytesOf(p),
                             .places = {planner.PlaceOf(&right), packed},
                             .items = count / 4,
                             .cost = 64});
  return packed;
}

int64_t TileCount(const ProductArguments& p, Tiling tiling) {
  return p.batches.value * DivideRoundingUp(p.rows.value, tiling.tile_rows()) *
         DivideRoundingUp(p.quads.value, tiling.tile_quads());
}

int64_t ItemCount(const ProductArguments& p, Tiling tiling) {
  return TileCount(p, tiling) * std::max(tiling.side * tiling.side, 1);
}

int64_t LeastSplits(const ProductArguments& p) {
  return std::max<int64_t>(DivideRoundingUp(p.steps, kMostStepsPerSplit), 1);
}

// As many as keep `items` work-items going.
int64_t SplitsToFill(const ProductArguments& p, Tiling tiling, int64_t items) {
  const int64_t chosen =
      std::min({items / ItemCount(p, tiling), p.steps / kLeastStepsPerSplit, kMostChosenSplits});
  return std::max(chosen, LeastSplits(p));
}

Tiling LikelyTiling(const ProductArguments& p, const Traits& traits) {
  if (p.rows.value < kNarrow.rows) return kSingle;
  if (traits.prefers_local_memory && p.rows.value >= 32 && p.columns >= 32) {
    const bool fills = p.columns >= 64 && ItemCount(p, kSquare) >= traits.busy_items;
    return fills ? kSquare : kSmallSquare;
  }
  return p.quads.value > 1 && ItemCount(p, kWide) >= traits.busy_items ? kWide : kNarrow;
}

// Adds nothing if the method would count past 32 bits.
void AddMethods(const Product& product, Tiling tiling, int64_t splits, const Traits& traits,
                Methods& methods) {
  ProductArguments p = product.arguments;
  p.splits = static_cast<int>(splits);
  p.steps_per_split = static_cast<int>(DivideRoundingUp(p.steps, splits));
  p.row_tiles = DivisorOf(DivideRoundingUp(p.rows.value, tiling.tile_rows()));
  p.column_tiles = DivisorOf(DivideRoundingUp(p.quads.value, tiling.tile_quads()));
  const int64_t quads = int64_t{p.batches.value} * p.rows.value * p.quads.value;
  const int64_t items = ItemCount(p, tiling) * splits;
  if (items > kMostElements || (splits > 1 && 4 * quads * splits > kMostElements)) return;

  const bool tiled = tiling.side != 0;
  const int group = tiled ? tiling.side * tiling.side : 1;
  Method method = product.packing;
  method.name = Cat(splits > 1 ? Cat("split ", splits) : "whole", tiled ? " tiled " : " direct ",
                    tiling.rows, "x", 4 * tiling.quads, tiled ? Cat(" group ", group) : "");
  const Place sums = splits > 1 ? AddScratch(method, 4 * quads * splits * sizeof(float)) : Place{};
  method.launches.push_back(
      {.kernel = tiled ? "product_tiled" : "product_direct",
       .options = Cat(splits > 1 ? "-DCURVED=0" : product.options, " -DROWS=", tiling.rows,
                      " -DQUADS=", tiling.quads,
                      tiled ? Cat(" -DSIDE=", tiling.side)
                            : Cat(" -DHALF_ARITHMETIC=", int{traits.half_arithmetic})),
       .arguments = BytesOf(p),
       .places = {product.table, product.left, product.right, product.bias, product.residual,
                  splits > 1 ? sums : product.output},
       .items = items,
       .cost = 16.0 * (p.steps_per_split + 4) * tiling.rows * tiling.quads,
       .group = group,
       .least_group = group});
  if (splits > 1) {
    method.launches.push_back({.kernel = "product_finish",
                               .options = product.options,
                               .arguments = BytesOf(p),
                               .places = {sums, product.bias, product.residual, product.output},
                               .items = quads,
                               .cost = 32.0 * p.splits});
  }
  for (Method& sized : tiled ? Methods{method} : WithGroupSizes(method)) {
    methods.push_back(std::move(sized));
  }
}

// The caller has described the operands and the output, but for what follows from `packing`.
absl::StatusOr<Methods> PlanProduct(Planner& planner, const Node& node, ProductArguments p,
                                    const PackArguments& packing, const Shape& batch,
                                    std::vector<Term> terms, const Shape& right_batch) {
  Product product;
  NNMUX_ASSIGN_OR_RETURN(product.right, PackRight(planner, *node.inputs[kWeightsInput], packing,
                                                  ElementCount(right_batch), product.packing));
  p.batches = DivisorOf(ElementCount(batch));
  p.columns = packing.columns;
  p.quads = DivisorOf(QuadsIn(p.columns));
  p.depth = packing.depth;
  p.steps_per_tap = DivisorOf(QuadsIn(p.depth));
  // An empty left operand has not even a first element for the padding to read.
  p.steps = node.inputs[kDataInput]->count() == 0 ? 0 : packing.taps.value * QuadsIn(p.depth);
  p.aligned = p.depth % 4 == 0 && p.depth_stride == 1;
  p.epilogue = EpilogueOf(node);
  const std::vector<Term> right_terms = BroadcastTerms(
      batch, right_batch, int64_t{16} * packing.taps.value * QuadsIn(p.depth) * p.quads.value);
  p.left_terms = static_cast<int>(terms.size());
  p.right_terms = static_cast<int>(right_terms.size());
  terms.insert(terms.end(), right_terms.begin(), right_terms.end());

  product.arguments = p;
  product.table = planner.Table(terms);
  product.left = planner.PlaceOf(node.inputs[kDataInput]);
  product.bias = planner.PlaceOf(node.input(kBiasInput));
  product.residual = planner.PlaceOf(node.input(kResidualInput));
  product.output = planner.PlaceOf(node.output());
  product.options = EpilogueOption(p.epilogue);

  const Traits& traits = planner.traits;
  std::vector<Tiling> tilings = {LikelyTiling(p, traits)};
  for (const Tiling& tiling : kTilings) {
    if (tiling != tilings[0]) tilings.push_back(tiling);
  }
  Methods methods;
  for (const Tiling& tiling : tilings) {
    std::vector<int64_t> tried;
    for (const int64_t items : {traits.busy_items, int64_t{0}, 4 * traits.busy_items}) {
      const int64_t splits = SplitsToFill(p, tiling, items);
      if (std::find(tried.begin(), tried.end(), splits) != tried.end()) continue;
      tried.push_back(splits);
      AddMethods(product, tiling, splits, traits, methods);
    }
  }
  if (methods.empty()) return OverLimit("its partial sums pass ", kMostElements, " elements");
  return methods;
}

absl::StatusOr<Methods> PlanDepthwise(Planner& planner, const Node& node, const ConvGeometry& conv,
                                      const Sweeps& sweeps) {
  const auto channels = static_cast<int>(conv.groups);
  const PackArguments packing{.taps = DivisorOf(conv.taps()),
                              .padded_depth = DivisorOf(1),
                              .padded_columns = DivisorOf(RoundUp(channels, 4)),
                              .depth = 1,
                              .columns = channels,
                              .tap_stride = 1,
                              .column_stride = static_cast<int>(conv.taps())};
  Method packed;
  NNMUX_ASSIGN_OR_RETURN(const Place weights,
                         PackRight(planner, *node.inputs[kWeightsInput], packing, 1, packed));
  const std::vector<Place> places = {
      planner.PlaceOf(node.inputs[kDataInput]), weights, planner.PlaceOf(node.input(kBiasInput)),
      planner.PlaceOf(node.input(kResidualInput)), planner.PlaceOf(node.output())};
  WindowArguments p{.y = sweeps.y,
                    .x = sweeps.x,
                    .channels = channels,
                    .quads = DivisorOf(QuadsIn(channels)),
                    .epilogue = EpilogueOf(node)};
  const int64_t lines = conv.batch * p.y.output.value * p.quads.value;
  const int likely = lines * (p.x.output.value / 4) >= planner.traits.busy_items ? 4 : 1;
  Methods methods;
  for (const int pixels : {likely, 5 - likely}) {
    p.x_tiles = DivisorOf(DivideRoundingUp(p.x.output.value, pixels));
    Method method = packed;
    method.name = Cat("depthwise ", pixels, "x4");
    method.launches.push_back({.kernel = "depthwise",
                               .options = Cat(EpilogueOption(p.epilogue), " -DPIXELS=", pixels),
                               .arguments = BytesOf(p),
                               .places = places,
                               .items = lines * p.x_tiles.value,
                               .cost = 16.0 * pixels * (packing.taps.value + 4)});
    for (Method& sized : WithGroupSizes(method)) methods.push_back(std::move(sized));
  }
  return methods;
}

}  // namespace

absl::StatusOr<Methods> PlanConv(Planner& planner, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, ResolveFusedConv(node));
  NNMUX_ASSIGN_OR_RETURN(const Sweeps sweeps, SweepsOf(conv.window));
  const auto depth = static_cast<int>(conv.input_channels / conv.groups);
  const auto columns = static_cast<int>(conv.output_channels / conv.groups);
  const auto taps = static_cast<int>(conv.taps());
  if (conv.groups > 1 && depth == 1 && columns == 1) {
    return PlanDepthwise(planner, node, conv, sweeps);
  }
  const bool planar = InputOrder(node) == ChannelOrder::kFirst;
  const ProductArguments p{
      .rows = DivisorOf(conv.batch * conv.output_pixels()),
      .y = sweeps.y,
      .x = sweeps.x,
      .image_stride = static_cast<int>(conv.input_pixels() * conv.input_channels),
      .pixel_stride = static_cast<int>(planar ? 1 : conv.input_channels),
      .depth_stride = static_cast<int>(planar ? conv.input_pixels() : 1),
      .output_batch_stride = columns,
      .output_row_stride = static_cast<int>(conv.output_channels),
      .bias_batch_stride = columns};
  const PackArguments packing{.taps = DivisorOf(taps),
                              .padded_depth = DivisorOf(RoundUp(depth, 4)),
                              .padded_columns = DivisorOf(RoundUp(columns, 4)),
                              .depth = depth,
                              .columns = columns,
                              .batch_stride = columns * depth * taps,
                              .tap_stride = 1,
                              .depth_stride = taps,
                              .column_stride = depth * taps};
  const Shape groups = {conv.groups};
  return PlanProduct(planner, node, p, packing, groups, BroadcastTerms(groups, groups, depth),
                     groups);
}

absl::StatusOr<Methods> PlanMatMul(Planner& planner, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(MatMulGeometry product, ResolveFusedMatMul(node));
  if (ElementCount(product.right_batch) == 1) {
    product.rows *= ElementCount(product.batch);
    product.batch = product.left_batch = product.right_batch = {};
  }
  const auto depth = static_cast<int>(product.depth);
  const auto columns = static_cast<int>(product.columns);
  NNMUX_ASSIGN_OR_RETURN(const Sweeps sweeps,
                         SweepsOf({{.input = product.rows, .output = product.rows}}));
  const ProductArguments p{.rows = DivisorOf(product.rows),
                           .y = sweeps.y,
                           .x = sweeps.x,
                           .pixel_stride = depth,
                           .depth_stride = 1,
                           .output_batch_stride = static_cast<int>(product.rows * columns),
                           .output_row_stride = columns};
  const bool transposed = node.attributes.Int("transB") != 0;
  const PackArguments packing{.taps = DivisorOf(1),
                              .padded_depth = DivisorOf(RoundUp(depth, 4)),
                              .padded_columns = DivisorOf(RoundUp(columns, 4)),
                              .depth = depth,
                              .columns = columns,
                              .batch_stride = depth * columns,
                              .depth_stride = transposed ? 1 : columns,
                              .column_stride = transposed ? depth : 1};
  return PlanProduct(planner, node, p, packing, product.batch,
                     BroadcastTerms(product.batch, product.left_batch, product.rows * depth),
                     product.right_batch);
}

}  // namespace nnmux::opencl
