// TFLite's operators that move, select or make elements. They work on quantised tensors as stored.
#include <algorithm>
#include <limits>
#include <numeric>

#include "graph/import/tflite_node.h"

namespace nnmux {
namespace {

using enum ElementType;
using enum tflite::Builtin;

// Slice's bounds for "to the end", forwards and backwards.
constexpr int64_t kPastLast = std::numeric_limits<int64_t>::max();
constexpr int64_t kBeforeFirst = std::numeric_limits<int64_t>::min();

Ints Iota(int64_t first, int64_t count) {
  Ints values(std::max<int64_t>(count, 0));
  std::iota(values.begin(), values.end(), first);
  return values;
}

// Operators that ONNX has under another name, with the same inputs or an int64 list as the second.
Values Same(TfliteNode& node, std::string_view op) { return {node.Op(op, node.AllStored())}; }

Values WithList(TfliteNode& node, std::string_view op) {
  return {node.Op(op, {node.Stored(0), node.Int64List(1)})};
}

Values Reshape(TfliteNode& node, std::string_view op) {
  Ints shape = ToInts(node.options<tflite::ReshapeOptions>().new_shape());
  if (shape == Ints{0}) shape.clear();                      // How old files spell a scalar.
  if (shape.size() > kMaxRank) shape.resize(kMaxRank + 1);  // Enough to be refused.
  Value* list = node.Has(1) && node.Rank(1) == 1 ? node.Int64List(1) : node.Int64s(shape);
  return {node.Op(op, {node.Stored(0), list}, {{"allowzero", 1}})};
}

Values Squeeze(TfliteNode& node, std::string_view op) {
  Ints axes = ToInts(node.options<tflite::SqueezeOptions>().squeeze_dims());
  if (axes.size() > kMaxRank) axes.resize(kMaxRank + 1);
  return {node.Op(op, {node.Stored(0), axes.empty() ? nullptr : node.Int64s(axes)})};
}

Values Transpose(TfliteNode& node, std::string_view op) {
  Ints permutation = node.ConstantInts(1);
  for (int64_t& axis : permutation) axis += axis < 0 ? std::ssize(permutation) : 0;
  return {node.Op(op, {node.Stored(0)}, {{"perm", permutation}})};
}

Values Concatenate(TfliteNode& node, std::string_view op) {
  const auto& options = node.options<tflite::ConcatenationOptions>();
  Values parts = node.AllStored();
  for (size_t index = 0; index < parts.size(); ++index) {
    const TfliteTensor& part = node.input(index);
    if (options.activation() != tflite::Fused::NONE || part.scales != node.output().scales ||
        part.zero_points != node.output().zero_points) {
      parts[index] = node.Quantized(node.Real(index), options.activation());
    }
  }
  return {node.Op(op, parts, {{"axis", options.axis()}})};
}

Values Pack(TfliteNode& node, std::string_view) {
  const int64_t axis = node.options<tflite::PackOptions>().axis();
  Values parts = node.AllStored();
  for (Value*& part : parts) part = node.Op("Unsqueeze", {part, node.Int64s({axis})});
  return {node.Op("Concat", parts, {{"axis", axis}})};
}

Values SplitAlong(TfliteNode& node, int64_t axis, Values inputs) {
  return node.builder().Add({"Split", {{"axis", axis}}}, std::move(inputs), node.output_count());
}

Values Unpack(TfliteNode& node, std::string_view) {
  const int64_t axis = node.options<tflite::UnpackOptions>().axis();
  Values parts = SplitAlong(node, axis, {node.Stored(0)});
  for (Value*& part : parts) part = node.Op("Squeeze", {part, node.Int64s({axis})});
  return parts;
}

Values Split(TfliteNode& node, std::string_view) {
  return SplitAlong(node, node.ConstantInt(0), {node.Stored(1)});
}

// `replacement` where `list` holds -1, and `otherwise` elsewhere.
Value* ReplaceMinusOne(TfliteNode& node, Value* list, Value* replacement, Value* otherwise) {
  return node.Op("Where", {node.Op("Equal", {list, node.Int64s({-1})}), replacement, otherwise});
}

// One of the sizes may be -1, for whatever the others leave.
Values SplitUnevenly(TfliteNode& node, std::string_view) {
  const int64_t axis = node.ConstantInt(2);
  Value* sizes = node.Int64List(1);
  Value* extent = node.Op("Gather", {node.Op("Shape", {node.Stored(0)}), node.Int64s({axis})});
  Value* others = node.Op("Add", {node.Op("ReduceSum", {sizes}), node.Int64s({1})});
  sizes = ReplaceMinusOne(node, sizes, node.Op("Sub", {extent, others}), sizes);
  return SplitAlong(node, axis, {node.Stored(0), sizes});
}

Values Slice(TfliteNode& node, std::string_view op) {
  Value* starts = node.Int64List(1);
  Value* sizes = node.Int64List(2);
  Value* ends =
      ReplaceMinusOne(node, sizes, node.Int64s({kPastLast}), node.Op("Add", {starts, sizes}));
  return {node.Op(op, {node.Stored(0), starts, ends})};
}

// Python's slicing. Bit i of each mask speaks of entry i of the begin, end and strides inputs.
Values StridedSlice(TfliteNode& node, std::string_view) {
  const auto& options = node.options<tflite::StridedSliceOptions>();
  const Ints strides = node.ConstantInts(3);
  const int64_t count = std::ssize(strides);
  if (count > kMaxRank) node.Fail(OverLimit("has ", count, " strides, more than ", kMaxRank));
  Value* begins = node.Int64List(1);
  Value* ends = node.Int64List(2);
  if (options.offset()) ends = node.Op("Add", {begins, ends});

  Value* result = node.Stored(0);
  Values starts;
  Values stops;
  Ints axes;
  Ints steps;
  Ints added;
  Ints dropped;
  int64_t shift = 0;  // Entries after an ellipsis count from the last axis.
  for (int64_t entry = 0; entry < count && node.ok(); ++entry) {
    const auto in = [&](int32_t mask) { return ((mask >> entry) & 1) != 0; };
    const auto from = [&](Value* list) { return node.Op("Gather", {list, node.Int64s({entry})}); };
    if (in(options.ellipsis_mask())) {
      shift = count;
      continue;
    }
    if (in(options.new_axis_mask())) {
      added.push_back(entry - shift);
      continue;
    }
    const bool shrinks = in(options.shrink_axis_mask());
    const bool forwards = strides[entry] > 0;
    axes.push_back(entry - shift);
    steps.push_back(shrinks ? 1 : strides[entry]);
    starts.push_back(in(options.begin_mask()) ? node.Int64s({forwards ? 0 : -1}) : from(begins));
    if (shrinks) {
      dropped.push_back(axes.back());
      stops.push_back(ReplaceMinusOne(node, starts.back(), node.Int64s({kPastLast}),
                                      node.Op("Add", {starts.back(), node.Int64s({1})})));
    } else {
      stops.push_back(in(options.end_mask()) ? node.Int64s({forwards ? kPastLast : kBeforeFirst})
                                             : from(ends));
    }
  }
  if (!added.empty()) result = node.Op("Unsqueeze", {result, node.Int64s(added)});
  if (!axes.empty()) {
    result = node.Op(
        "Slice", {result, node.Op("Concat", starts, {{"axis", 0}}),
                  node.Op("Concat", stops, {{"axis", 0}}), node.Int64s(axes), node.Int64s(steps)});
  }
  return {dropped.empty() ? result : node.Op("Squeeze", {result, node.Int64s(dropped)})};
}

// The elements from `start` down to, but without, `stop`.
Value* Backwards(TfliteNode& node, Value* value, const Ints& axes, int64_t start, int64_t stop) {
  const auto each = [&](int64_t number) { return node.Int64s(Ints(axes.size(), number)); };
  return node.Op("Slice", {value, each(start), each(stop), node.Int64s(axes), each(-1)});
}

Values Reverse(TfliteNode& node, std::string_view) {
  return {Backwards(node, node.Stored(0), node.ConstantInts(1), -1, kBeforeFirst)};
}

// From TFLite's [axes, 2] to ONNX's list of all the beginnings and then all the ends.
Value* PadList(TfliteNode& node, size_t index) {
  return node.Op("Reshape",
                 {node.builder().Transpose(node.Int64(index), {1, 0}), node.Int64s({-1})});
}

Value* StoredZero(TfliteNode& node) {
  const TfliteTensor& output = node.output();
  return node.builder().Scalar(output.type,
                               output.quantized() ? static_cast<double>(output.zero_points[0]) : 0);
}

Values Pad(TfliteNode& node, std::string_view op) {
  Value* filler = node.Has(2) ? node.Stored(2) : StoredZero(node);
  return {node.Op(op, {node.Stored(0), PadList(node, 1), filler})};
}

Values MirrorPad(TfliteNode& node, std::string_view) {
  Value* result = node.Stored(0);
  if (node.options<tflite::MirrorPadOptions>().mode() == tflite::Mirror::REFLECT) {
    return {node.Op("Pad", {result, PadList(node, 1)}, {{"mode", "reflect"}})};
  }
  // ONNX has no mode that repeats the edge too.
  const Ints pads = node.ConstantInts(1);
  if (std::ssize(pads) != 2 * node.Rank(0) ||
      std::any_of(pads.begin(), pads.end(), [](int64_t pad) { return pad < 0; })) {
    node.Fail(Invalid("the paddings are ", ToString(pads), ", expected two for each axis"));
  }
  for (int64_t axis = 0; node.ok() && axis < node.Rank(0); ++axis) {
    const int64_t before = pads[2 * axis];
    const int64_t after = pads[2 * axis + 1];
    if (const auto extent = node.Extent(0, axis); extent && std::max(before, after) > *extent) {
      node.Fail(Invalid("the paddings are ", ToString(pads), ", expected at most ", *extent,
                        " on axis ", axis));
    }
    Values parts = {result};
    if (before > 0) {
      parts.insert(parts.begin(), Backwards(node, result, {axis}, before - 1, kBeforeFirst));
    }
    if (after > 0) parts.push_back(Backwards(node, result, {axis}, -1, -1 - after));
    if (parts.size() > 1) result = node.Op("Concat", parts, {{"axis", axis}});
  }
  return {result};
}

// The block of SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND, which has an extent for each axis between
// the batch and the channels. Empty after an error.
Ints BlockShape(TfliteNode& node) {
  Ints block = node.ConstantInts(1);
  if (std::ssize(block) != node.Rank(0) - 2 || block.empty() ||
      *std::min_element(block.begin(), block.end()) < 1) {
    node.Fail(Invalid("the block is ", ToString(block), ", expected ", node.Rank(0) - 2,
                      " positive extents"));
  }
  return node.ok() ? block : Ints{};
}

// From [batch, tiles, block, tiles, block, ..., channels] to [blocks..., batch, tiles...,
// channels].
Ints BlocksFirst(int64_t spatial) {
  Ints permutation;
  for (int64_t axis = 1; axis <= spatial; ++axis) permutation.push_back(2 * axis);
  permutation.push_back(0);
  for (int64_t axis = 0; axis <= spatial; ++axis) permutation.push_back(2 * axis + 1);
  return permutation;
}

Value* Rearranged(TfliteNode& node, Value* value, const Ints& split, const Ints& permutation,
                  const Ints& joined) {
  value = node.builder().Transpose(node.Op("Reshape", {value, node.Int64s(split)}), permutation);
  return node.Op("Reshape", {value, node.Int64s(joined)});
}

Values SpaceToBatch(TfliteNode& node, std::string_view) {
  const Ints block = BlockShape(node);
  const Ints pads = node.ConstantInts(2);
  if (pads.size() != 2 * block.size()) node.Fail(Invalid("has ", pads.size(), " paddings"));
  Ints split = {-1};
  Ints joined = {-1};
  for (size_t axis = 0; axis < block.size() && node.ok(); ++axis) {
    const int64_t padded = node.FixedExtent(0, axis + 1) + pads[2 * axis] + pads[2 * axis + 1];
    if (padded % block[axis] != 0) {
      node.Fail(Invalid("an extent of ", padded, " is no multiple of the block's ", block[axis]));
    }
    split.insert(split.end(), {padded / block[axis], block[axis]});
    joined.push_back(padded / block[axis]);
  }
  split.push_back(node.FixedExtent(0, block.size() + 1));
  joined.push_back(split.back());
  Value* padded = node.Op("Pad", {node.Stored(0), PadList(node, 2), StoredZero(node),
                                  node.Int64s(Iota(1, std::ssize(block)))});
  return {Rearranged(node, padded, split, BlocksFirst(std::ssize(block)), joined)};
}

Values BatchToSpace(TfliteNode& node, std::string_view) {
  const Ints block = BlockShape(node);
  Ints split = block;
  split.push_back(-1);
  Ints joined = {-1};
  for (size_t axis = 0; axis <= block.size(); ++axis) {
    split.push_back(node.FixedExtent(0, axis + 1));
    joined.push_back(split.back() * (axis < block.size() ? block[axis] : 1));
  }
  Value* whole =
      Rearranged(node, node.Stored(0), split, Inverse(BlocksFirst(std::ssize(block))), joined);
  return {node.Op("Pad", {whole, node.Op("Neg", {PadList(node, 2)}), nullptr,
                          node.Int64s(Iota(1, std::ssize(block)))})};
}

Values Gather(TfliteNode& node, std::string_view op) {
  const auto& options = node.options<tflite::GatherOptions>();
  const int64_t axis = options.axis() + (options.axis() < 0 ? node.Rank(0) : 0);
  const int64_t batch = options.batch_dims() + (options.batch_dims() < 0 ? node.Rank(1) : 0);
  if (batch == 0) return {node.Op(op, {node.Stored(0), node.Int64(1)}, {{"axis", axis}})};
  if (batch != axis) node.Fail(Unsupported("batch_dims is ", batch, ", expected 0 or the axis"));
  Value* places = node.Op("Unsqueeze", {node.Int64(1), node.Int64s({-1})});
  return {node.Op("GatherND", {node.Stored(0), places}, {{"batch_dims", batch}})};
}

Values GatherNd(TfliteNode& node, std::string_view op) {
  return {node.Op(op, {node.Stored(0), node.Int64(1)})};
}

// A quantised table may have a float output.
Values EmbeddingLookup(TfliteNode& node, std::string_view) {
  Value* table = node.output().quantized() ? node.Stored(1) : node.Real(1);
  return {node.Op("Gather", {table, node.Stored(0)})};
}

Values ScatterNd(TfliteNode& node, std::string_view op) {
  Value* zeros = node.Op("Expand", {node.Number(node.Stored(1), 0), node.Int64List(2)});
  return {node.Op(op, {zeros, node.Int64(0), node.Stored(1)}, {{"reduction", "add"}})};
}

// A list of conditions chooses along the first axis.
Values Select(TfliteNode& node, std::string_view op) {
  Value* condition = node.Stored(0);
  if (node.Rank(0) == 1 && node.Rank(1) > 1) {
    condition = node.Op("Unsqueeze", {condition, node.Int64s(Iota(1, node.Rank(1) - 1))});
  }
  return {node.Op(op, {condition, node.Stored(1), node.Stored(2)})};
}

Values TruePlaces(TfliteNode& node, std::string_view) {
  return {node.builder().Transpose(node.Op("NonZero", {node.Stored(0)}), {1, 0})};
}

// Not ONNX's OneHot, where negative indices count from the end.
Values OneHot(TfliteNode& node, std::string_view) {
  const int64_t given = node.options<tflite::OneHotOptions>().axis();
  const int64_t axis = given == -1 ? node.Rank(0) : given;
  Value* places = node.Op("Unsqueeze", {node.Int64(0), node.Int64s({axis})});
  Value* all = node.Op("Range", {node.Number(places, 0), node.Int64(1), node.Number(places, 1)});
  Ints shape(node.Rank(0) - std::clamp<int64_t>(axis, 0, node.Rank(0)) + 1, 1);
  shape[0] = -1;
  Value* hits = node.Op("Equal", {places, node.Op("Reshape", {all, node.Int64s(shape)})});
  return {node.Op("Where", {hits, node.Stored(2), node.Stored(3)})};
}

Values ShapeOf(TfliteNode& node, std::string_view op) {
  return {node.Cast(node.Op(op, {node.Stored(0)}), node.output().type)};
}

Values RankOf(TfliteNode& node, std::string_view) {
  return {node.Cast(node.Op("Size", {node.Op("Shape", {node.Stored(0)})}), node.output().type)};
}

Values Fill(TfliteNode& node, std::string_view) {
  return {node.Op("Expand", {node.Stored(1), node.Int64List(0)})};
}

Values ZerosLike(TfliteNode& node, std::string_view) {
  return {node.Op("Expand", {StoredZero(node), node.Op("Shape", {node.Stored(0)})})};
}

constexpr TfliteLowering kLowerings[] = {
    {BATCH_TO_SPACE_ND, BatchToSpace},
    {BROADCAST_TO, WithList, "Expand"},
    {CONCATENATION, Concatenate, "Concat"},
    {EMBEDDING_LOOKUP, EmbeddingLookup},
    {EXPAND_DIMS, WithList, "Unsqueeze"},
    {FILL, Fill},
    {GATHER, Gather, "Gather"},
    {GATHER_ND, GatherNd, "GatherND"},
    {MIRROR_PAD, MirrorPad},
    {ONE_HOT, OneHot},
    {PACK, Pack},
    {PAD, Pad, "Pad"},
    {PADV2, Pad, "Pad"},
    {RANGE, Same, "Range"},
    {RANK, RankOf},
    {RESHAPE, Reshape, "Reshape"},
    {REVERSE_V2, Reverse},
    {SCATTER_ND, ScatterNd, "ScatterND"},
    {SELECT, Select, "Where"},
    {SELECT_V2, Same, "Where"},
    {SHAPE, ShapeOf, "Shape"},
    {SLICE, Slice, "Slice"},
    {SPACE_TO_BATCH_ND, SpaceToBatch},
    {SPLIT, Split},
    {SPLIT_V, SplitUnevenly},
    {SQUEEZE, Squeeze, "Squeeze"},
    {STRIDED_SLICE, StridedSlice},
    {TILE, WithList, "Tile"},
    {TRANSPOSE, Transpose, "Transpose"},
    {UNPACK, Unpack},
    {WHERE, TruePlaces},
    {ZEROS_LIKE, ZerosLike},
};

}  // namespace

std::span<const TfliteLowering> TfliteMovementLowerings() { return kLowerings; }

}  // namespace nnmux
