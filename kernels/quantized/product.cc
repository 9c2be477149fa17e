// Packs the weights of product.h, and cuts its work into tasks.
#include "kernels/quantized/product.h"

#include <algorithm>

#include "base/checked.h"
#include "kernels/quantized/quantized.h"

namespace nnmux::quantized {
namespace {

// A block of this size and a panel's first steps stay in a first-level cache of 32 KiB.
constexpr int64_t kBlockBytes = 16 << 10;
// Each block streams all the weights, so deep rows are worth a larger one.
constexpr int64_t kFewestBlockRows = 9 * kTileRows;
// Bounds the task that gathers such a block and multiplies it by one panel.
constexpr int64_t kLargestBlockBytes = 128 << 10;

// A matrix product is a convolution with one tap, over an image of one row.
absl::StatusOr<ConvGeometry> GeometryOf(const Node& node) {
  if (node.op == kQuantizedConv) return ResolveQuantizedWindow(node);
  const Shape& weights = node.input_shape(kProductWeights);
  const int64_t rows = node.output()->count() / weights[0];
  return ConvGeometry{.input_channels = weights[1],
                      .output_channels = weights[0],
                      .window = {{.input = rows, .output = rows}}};
}

bool IsPointwise(const ConvGeometry& conv) {
  return conv.groups == 1 && std::ranges::all_of(conv.window, [](const WindowAxis& axis) {
           return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
         });
}

class ProductKernel final : public PackedKernel {
 public:
  static absl::StatusOr<std::shared_ptr<const Kernel>> Prepare(const Node& node) {
    const CenteredWeights weights(node);
    auto kernel = std::make_shared<ProductKernel>(weights, node.attributes.Int("group", 1));
    const Shape& shape = node.input_shape(kProductWeights);
    NNMUX_RETURN_IF_ERROR(kernel->Pack(weights, ElementCount(std::span(shape).subspan(2))));
    return kernel;
  }

  ProductKernel(const CenteredWeights& weights, int64_t groups)
      : groups_(groups), group_columns_(weights.channels() / groups), depth_(weights.depth()) {
    const std::optional<int32_t> shift = weights.ShiftIntoBytes();
    routines_ = FindProductRoutines(shift.has_value());
    weight_shift_ = routines_.form == LaneForm::kQuads ? *shift : 0;
    column_lanes_ = kChannelTerms + DivideRoundingUp(depth_, TermsOf(routines_.form));
    padded_columns_ = RoundUp(group_columns_, routines_.lanes);
    panel_width_ = routines_.panel_vectors * routines_.lanes;
  }

  absl::StatusOr<Work> Resize(const Node& node, const Environment& environment) const override {
    NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, GeometryOf(node));
    const QuantizedForm form = QuantizedForm::Of(node);
    const InputLevels input(form.inputs[0]);
    const int64_t rows = conv.batch * conv.output_pixels();
    const int64_t tasks = environment.TaskCount(static_cast<double>(rows) * RowNanoseconds());
    const int64_t block_rows = BlockRows(rows, tasks);
    const int64_t units = DivideRoundingUp(rows, block_rows) * groups_ * panels();
    const GatherPlan gather{
        Image(conv),  conv.input_channels / groups_, depth_, input.flip, IsPointwise(conv),
        weight_shift_};
    const Plan plan{.gather = gather,
                    .gather_block = FindGatherRoutine(gather, routines_.form),
                    .zero = input.zero,
                    .output = {nullptr, conv.output_channels,
                               form.output.type == ElementType::kInt32, OutputLevels(form)},
                    .rows = rows,
                    .block_rows = block_rows,
                    .split = {units, std::min(tasks, units)}};
    Work work =
        Work::Streaming({plan.split.tasks, [this, plan](const Task& task) { Run(plan, task); }});
    work.local_bytes = plan.levels_offset() + block_rows * row_bytes() + kBlockSlackBytes;
    return work;
  }

 private:
  struct Plan {
    // A task's memory holds the row terms and then the levels.
    int64_t levels_offset() const { return RoundUp(block_rows * sizeof(int32_t), kAlignment); }

    GatherPlan gather;
    GatherRoutine gather_block;
    uint8_t zero;
    BlockOutput output;
    int64_t rows;
    int64_t block_rows;
    // Of panels, by block and then by group.
    TaskSplit split;
  };

  int64_t panels() const { return DivideRoundingUp(group_columns_, panel_width_); }
  int64_t row_bytes() const { return depth_ * sizeof(int32_t) / TermsOf(routines_.form); }
  int32_t* PanelAt(int64_t group, int64_t first_column) const {
    return packed_.data<int32_t>() + (group * padded_columns_ + first_column) * column_lanes_;
  }

  absl::Status Pack(const CenteredWeights& weights, int64_t taps) {
    NNMUX_ASSIGN_OR_RETURN(packed_, AllocateLanes(groups_ * padded_columns_, column_lanes_));
    const int64_t terms = TermsOf(routines_.form);
    for (int64_t channel = 0; channel < weights.channels(); ++channel) {
      const int64_t column = channel % group_columns_;
      const int64_t first_column = column - column % panel_width_;
      const int64_t width = std::min(panel_width_, padded_columns_ - first_column);
      int32_t* lane = PanelAt(channel / group_columns_, first_column) + column - first_column;
      weights.PackTerms(channel, lane, width);
      lane += kChannelTerms * width;
      int64_t term = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t index = tap; index < depth_; index += taps) {
          PackWeight(routines_.form, term, weights.At(channel, index) - weight_shift_, *lane);
          if (++term < terms) continue;
          term = 0;
          lane += width;
        }
      }
    }
    return absl::OkStatus();
  }

  // About two vector products a cycle, and the equal of five more to finish each vector.
  double RowNanoseconds() const {
    const int64_t products = (column_lanes_ + 2) * (padded_columns_ / routines_.lanes);
    return static_cast<double>(groups_) * (0.15 * static_cast<double>(products) + 1);
  }

  int64_t BlockRows(int64_t rows, int64_t tasks) const {
    const int64_t most_rows = std::min(std::max(kBlockBytes / row_bytes(), kFewestBlockRows),
                                       kLargestBlockBytes / row_bytes());
    int64_t blocks = DivideRoundingUp(rows, std::max(most_rows, kTileRows));
    // Tasks that share out rows find their input in their own cache, but each reads all the
    // weights. Where those are the larger, tasks share out panels instead.
    const bool weights_are_larger = depth_ * group_columns_ > rows * (depth_ + group_columns_);
    if (!weights_are_larger || blocks * groups_ * panels() < tasks) blocks = RoundUp(blocks, tasks);
    return RoundUp(DivideRoundingUp(rows, blocks), kTileRows);
  }

  void Run(const Plan& plan, const Task& task) const {
    const auto* zero_point = task.input<uint8_t>(kProductZeroPoint);
    Block block{.zero = zero_point != nullptr ? uint8_t(*zero_point ^ plan.gather.flip) : plan.zero,
                .levels = task.local<std::byte>() + plan.levels_offset(),
                .row_terms = weight_shift_ != 0 ? task.local<int32_t>() : nullptr};
    BlockOutput output = plan.output;
    const int64_t element_bytes = output.raw_sums ? sizeof(int32_t) : 1;
    const int64_t end = plan.split.end(task.index);
    for (int64_t unit = plan.split.begin(task.index); unit < end;) {
      block.group = unit / panels() % groups_;
      block.first_row = unit / panels() / groups_ * plan.block_rows;
      block.rows = std::min(plan.block_rows, plan.rows - block.first_row);
      plan.gather_block(plan.gather, task.input<uint8_t>(kProductLevels), block);
      const int64_t first = block.first_row * output.stride + block.group * group_columns_;
      for (int64_t column = unit % panels() * panel_width_; column < group_columns_ && unit < end;
           column += panel_width_, ++unit) {
        output.first = task.output<std::byte>() + (first + column) * element_bytes;
        routines_.multiply(
            block, depth_,
            {PanelAt(block.group, column), std::min(panel_width_, group_columns_ - column)},
            output);
      }
    }
  }

  int64_t groups_;
  int64_t group_columns_;
  int64_t depth_;
  ProductRoutines routines_;
  int32_t weight_shift_;
  // Packed lanes for each output channel.
  int64_t column_lanes_;
  int64_t padded_columns_;
  int64_t panel_width_;
};

}  // namespace

void AddProductKernels(Registry& registry) {
  registry.Add({.op = std::string(kQuantizedConv),
                .check = ExpectChannelsLast,
                .prepare = ProductKernel::Prepare});
  registry.Add({.op = std::string(kQuantizedMatMul), .prepare = ProductKernel::Prepare});
}

}  // namespace nnmux::quantized
