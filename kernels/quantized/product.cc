// Packs the weights of product.h, and cuts its work into tasks.
#include "kernels/quantized/product.h"

#include <algorithm>

#include "base/checked.h"
#include "kernels/quantized/product_reals.h"
#include "kernels/quantized/quantized.h"

namespace nnmux::quantized {
namespace {

// A matrix product is a convolution with one tap, over an image of one row.
absl::StatusOr<ConvGeometry> GeometryOf(const Node& node) {
  if (node.op == kQuantizedConv) return ResolveQuantizedWindow(node);
  const Shape& weights = node.input_shape(kProductWeights);
  const int64_t rows = node.output()->count() / weights[0];
  return ConvGeometry{.input_channels = weights[1],
                      .output_channels = weights[0],
                      .window = {{.input = rows, .output = rows}}};
}

// A convolution with few output channels leaves most of each vector idle. Two neighbouring pixels
// are then computed as one with twice the channels, from a window that covers both of theirs.
// Returns how far apart their windows are, or 0 if that does not pay.
int64_t PairSpacing(const Node& node, const CenteredWeights& weights, LaneFormat format) {
  if (node.op != kQuantizedConv || !Is8Bit(node.output()->type) ||
      node.attributes.Int("group", 1) != 1 || 2 * weights.channels() > format.lanes) {
    return 0;
  }
  const auto across = [&](std::string_view name) {
    const Ints values = node.attributes.IntList(name);
    return values.empty() ? 1 : values.back();
  };
  const int64_t stride = across("strides");
  // Windows that do not overlap would take as many products as before.
  const bool overlap = stride > 0 && stride < node.input_shape(kProductWeights).back();
  return overlap && across("dilations") == 1 ? stride : 0;
}

// Where each term of each lane is among a channel's weights, for a window with `before` and `after`
// more columns. Those are at the first place past the weights. Each run starts a lane, and its last
// is filled from the second.
std::vector<int32_t> LaneSources(const Shape& shape, int64_t before, int64_t after, int64_t terms) {
  const int64_t runs = shape.size() == 4 ? shape[2] : 1;
  const int64_t width = shape.size() > 2 ? shape.back() : 1;
  const auto depth = static_cast<int32_t>(shape[1] * runs * width);
  std::vector<int32_t> sources;
  for (int64_t run = 0; run < runs; ++run) {
    sources.insert(sources.end(), before * shape[1], depth);
    for (int64_t tap = run * width; tap < (run + 1) * width; ++tap) {
      for (int64_t index = tap; index < depth; index += runs * width) {
        sources.push_back(static_cast<int32_t>(index));
      }
    }
    sources.insert(sources.end(), after * shape[1], depth);
    sources.resize(RoundUp(std::ssize(sources), terms), depth + 1);
  }
  return sources;
}

template <LaneForm kForm>
void PackLanes(const int16_t* weights, std::span<const int32_t> sources, int32_t* to,
               int64_t stride) {
  constexpr int64_t kTerms = TermsOf(kForm);
  for (size_t at = 0; at < sources.size(); at += kTerms, to += stride) {
    int32_t lane = 0;
#pragma GCC unroll 4
    for (int64_t term = 0; term < kTerms; ++term) {
      PackWeight(kForm, term, weights[sources[at + term]], lane);
    }
    *to = lane;
  }
}

class ProductKernel final : public PackedKernel {
 public:
  static absl::StatusOr<std::shared_ptr<const Kernel>> Prepare(const Node& node) {
    auto kernel = std::make_shared<ProductKernel>();
    const CenteredWeights weights(node);
    NNMUX_RETURN_IF_ERROR(kernel->Pack(node, weights, /*spacing=*/0));
    if (const int64_t spacing = PairSpacing(node, weights, kernel->format_); spacing > 0) {
      kernel->paired_ = std::make_unique<ProductKernel>();
      NNMUX_RETURN_IF_ERROR(kernel->paired_->Pack(node, weights, spacing));
    }
    return kernel;
  }

  absl::StatusOr<Work> Resize(const Node& node, const Environment& environment) const override {
    NNMUX_ASSIGN_OR_RETURN(ConvGeometry conv, GeometryOf(node));
    WindowAxis& x = conv.window.back();
    if (paired_ == nullptr || x.output % 2 != 0) return WorkFor(node, conv, environment);
    x.kernel += x.stride;
    x.stride *= 2;
    x.output /= 2;
    conv.output_channels *= 2;
    return paired_->WorkFor(node, conv, environment);
  }

  size_t packed_bytes() const override {
    return packed_.size() + (paired_ != nullptr ? paired_->packed_bytes() : 0);
  }

 private:
  struct Plan {
    BlockLayout layout;
    GatherRoutine gather;
    MultiplyRoutine multiply;
    InputLevels input;
    BlockOutput output;
    int64_t segment_blocks;
    std::optional<RealEpilogue> reals;
    // A task's memory holds the row terms, what `reals` needs, and the levels.
    int64_t reals_offset;
    int64_t levels_offset;
    // Of panels, by block and then by group.
    TaskSplit split;
  };

  Work WorkFor(const Node& node, const ConvGeometry& conv, const Environment& environment) const {
    const QuantizedForm form = QuantizedForm::Of(node);
    const int64_t rows = conv.batch * conv.output_pixels();
    // An activation such as GELU takes about 3 ns a vector.
    const double activating =
        node.attributes.Has("activation") ? 3.0 * groups_ * padded_columns_ / format_.lanes : 0;
    const int64_t tasks =
        environment.TaskCount(static_cast<double>(rows) * (RowNanoseconds() + activating));
    Plan plan{.layout = LayOutBlocks(conv, format_, tasks, environment.threads),
              .gather = FindGatherRoutine(format_.form),
              .multiply = FindMultiplyRoutine(format_.form),
              .input = InputLevels(form.inputs[0], format_.signed_levels),
              .output = {nullptr, conv.output_channels, form.output.type, OutputLevels(form)}};
    plan.segment_blocks = DivideRoundingUp(plan.layout.segment_rows, plan.layout.block_rows);
    plan.reals_offset = RoundUp(plan.layout.row_offsets.size() * sizeof(int32_t), kAlignment);
    plan.levels_offset = plan.reals_offset;
    if (form.output.type == ElementType::kFloat32) {
      plan.reals.emplace(node, format_);
      plan.levels_offset += plan.reals->LocalBytes(plan.layout.block_rows);
    }
    const int64_t units = rows / plan.layout.segment_rows * plan.segment_blocks * groups_ * panels_;
    plan.split = {units, std::min(tasks, units)};

    Work work =
        Work::Streaming({plan.split.tasks, [this, plan](const Task& task) { Run(plan, task); }});
    work.local_bytes = plan.levels_offset + kBlockSlackBytes +
                       plan.layout.block_levels * sizeof(int32_t) / TermsOf(format_.form);
    return work;
  }

  int32_t* PanelAt(int64_t group, int64_t first_column) const {
    return packed_.data<int32_t>() + (group * padded_columns_ + first_column) * column_lanes_;
  }

  // With a `spacing`, for two pixels whose windows are that far apart.
  absl::Status Pack(const Node& node, const CenteredWeights& weights, int64_t spacing) {
    const std::optional<int32_t> shift = weights.ShiftIntoBytes();
    format_ = ChooseLaneFormat(shift.has_value());
    weight_shift_ = format_.form == LaneForm::kQuads ? *shift : 0;
    const int64_t terms = TermsOf(format_.form);
    const Shape& shape = node.input_shape(kProductWeights);
    std::vector<std::vector<int32_t>> sources = {LaneSources(shape, 0, spacing, terms)};
    if (spacing > 0) sources.push_back(LaneSources(shape, spacing, 0, terms));
    const int64_t columns = std::ssize(sources) * weights.channels();
    groups_ = node.attributes.Int("group", 1);
    group_columns_ = columns / groups_;
    padded_columns_ = RoundUp(group_columns_, format_.lanes);
    panel_width_ = format_.panel_vectors * format_.lanes;
    panels_ = DivideRoundingUp(group_columns_, panel_width_);
    column_lanes_ = kChannelTerms + std::ssize(sources[0]) / terms;
    NNMUX_ASSIGN_OR_RETURN(packed_, AllocateLanes(groups_ * padded_columns_, column_lanes_));

    const auto pack = format_.form == LaneForm::kQuads ? PackLanes<LaneForm::kQuads>
                                                       : PackLanes<LaneForm::kPairs>;
    std::vector<int16_t> row(weights.depth() + 2);
    row[weights.depth()] = static_cast<int16_t>(-weight_shift_);
    for (int64_t index = 0; index < columns; ++index) {
      const int64_t channel = index % weights.channels();
      const int64_t column = index % group_columns_;
      const int64_t first_column = column - column % panel_width_;
      const int64_t width = std::min(panel_width_, padded_columns_ - first_column);
      int32_t* lanes = PanelAt(index / group_columns_, first_column) + column - first_column;
      weights.PackTerms(channel, lanes, width);
      weights.Copy(channel, weight_shift_, row.data());
      pack(row.data(), sources[index / weights.channels()], lanes + kChannelTerms * width, width);
    }
    return absl::OkStatus();
  }

  // Two vector products a cycle, and the equal of five more to finish each vector.
  double RowNanoseconds() const {
    const int64_t products = (column_lanes_ + 2) * (padded_columns_ / format_.lanes);
    return static_cast<double>(groups_) * (0.15 * static_cast<double>(products) + 1);
  }

  void Run(const Plan& plan, const Task& task) const {
    const BlockLayout& layout = plan.layout;
    Block block{.input = plan.input,
                .levels = task.local<std::byte>() + plan.levels_offset,
                .weight_shift = weight_shift_,
                .row_terms = task.local<int32_t>()};
    if (const auto* zero_point = task.input<uint8_t>(kProductZeroPoint)) {
      block.input.zero = *zero_point ^ block.input.flip;
    }
    BlockOutput output = plan.output;
    const int64_t element_bytes = Is8Bit(output.type) ? 1 : sizeof(int32_t);
    const int64_t end = plan.split.end(task.index);
    for (int64_t unit = plan.split.begin(task.index); unit < end;) {
      const int64_t index = unit / panels_ / groups_;
      const int64_t row_in_segment = index % plan.segment_blocks * layout.block_rows;
      block.group = unit / panels_ % groups_;
      block.first_row = index / plan.segment_blocks * layout.segment_rows + row_in_segment;
      block.rows = std::min(layout.block_rows, layout.segment_rows - row_in_segment);
      plan.gather(layout, task.input<uint8_t>(kProductLevels), block);

      const int64_t first = block.first_row * output.stride + block.group * group_columns_;
      for (int64_t column = unit % panels_ * panel_width_; column < group_columns_ && unit < end;
           column += panel_width_, ++unit) {
        const WeightPanel panel{PanelAt(block.group, column),
                                std::min(panel_width_, group_columns_ - column)};
        output.first = task.output<std::byte>() + (first + column) * element_bytes;
        if (!plan.reals) {
          plan.multiply(layout, block, panel, output);
          continue;
        }
        const RealEpilogue::Part part{block.first_row, block.rows,
                                      block.group * group_columns_ + column, panel.columns};
        auto* memory = task.local<std::byte>() + plan.reals_offset;
        plan.multiply(layout, block, panel, plan.reals->Begin(task, part, memory, output));
        plan.reals->End(task, part, memory);
      }
    }
  }

  // The same convolution for two pixels at once, if that is faster.
  std::unique_ptr<ProductKernel> paired_;
  LaneFormat format_{};
  int32_t weight_shift_ = 0;
  int64_t groups_ = 0;
  // These are of one group.
  int64_t group_columns_ = 0;
  int64_t padded_columns_ = 0;
  int64_t panels_ = 0;
  int64_t panel_width_ = 0;
  // Packed lanes for each output channel.
  int64_t column_lanes_ = 0;
};

}  // namespace

void AddProductKernels(Registry& registry) {
  registry.Add({.op = std::string(kQuantizedConv),
                .check = ExpectChannelsLast,
                .prepare = ProductKernel::Prepare});
  registry.Add({.op = std::string(kQuantizedMatMul), .prepare = ProductKernel::Prepare});
}

}  // namespace nnmux::quantized
