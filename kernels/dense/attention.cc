// Attention, a few queries at a time, so that their scores never leave the cache.
#include "base/checked.h"
#include "kernels/dense/kernels.h"
#include "kernels/dense/masked_softmax.h"

namespace nnmux {
namespace {

class Attention {
 public:
  Attention(AttentionGeometry shape, float scale, int threads)
      : shape_(std::move(shape)),
        scale_(scale),
        keys_(shape_.depth, shape_.keys),
        values_(shape_.keys, shape_.value_depth),
        // An odd number of lines, so that a tile's rows fall in different cache sets.
        score_row_(RoundUp(shape_.keys, kLine) | kLine),
        mixed_row_(RoundUp(shape_.value_depth, kLine)),
        block_queries_(QueriesInBlock(threads)),
        blocks_(DivideRoundingUp(shape_.queries, block_queries_)) {}

  int64_t heads() const { return ElementCount(shape_.batch); }
  // Of queries, through all heads.
  int64_t blocks() const { return heads() * blocks_; }
  // In floats.
  int64_t packed_head() const { return keys_.size() + values_.size(); }
  int64_t local_size() const { return block_queries_ * (score_row_ + mixed_row_); }

  // Each head's keys are packed a panel at a time, and then its values.
  int64_t parts_per_head() const { return keys_.all().size() + values_.all().size(); }

  double NanosecondsPerBlock() const {
    return NanosecondsPerQuery() * static_cast<double>(shape_.queries) /
           static_cast<double>(blocks_);
  }

  void Pack(const Task& task, int64_t part) const {
    const int64_t head = part / parts_per_head();
    int64_t panel = part % parts_per_head();
    float* packed = task.scratch<float>() + head * packed_head();
    if (panel < keys_.all().size()) {
      keys_.Pack(MatrixOf(task.input<float>(1), shape_.key_strides, head), {0, keys_.depth()},
                 {panel, panel + 1}, packed);
      return;
    }
    panel -= keys_.all().size();
    values_.Pack(MatrixOf(task.input<float>(2), shape_.value_strides, head), {0, values_.depth()},
                 {panel, panel + 1}, packed + keys_.size());
  }

  void Compute(const Task& task, int64_t block) const {
    const int64_t first = block % blocks_ * block_queries_;
    ComputeQueries(task, block / blocks_, first, std::min(block_queries_, shape_.queries - first));
  }

 private:
  // A multiple of most tiles' heights, whose scores for 256 keys fit the first-level cache.
  static constexpr int64_t kQueriesAtOnce = 24;
  static constexpr int64_t kLine = kAlignment / sizeof(float);

  double NanosecondsPerQuery() const {
    constexpr double kPerScore = 0.15;
    return (keys_.Nanoseconds(kQueriesAtOnce) + values_.Nanoseconds(kQueriesAtOnce)) /
               kQueriesAtOnce +
           kPerScore * static_cast<double>(shape_.keys);
  }

  // Fewer where there are so many keys that a task would be long, or too few queries to share.
  int64_t QueriesInBlock(int threads) const {
    constexpr double kLongestBlock = 80'000;
    const auto most =
        std::min({static_cast<int64_t>(kLongestBlock / (NanosecondsPerQuery() + 1)),
                  DivideRoundingUp(heads() * shape_.queries, threads), kQueriesAtOnce});
    const int64_t tile = values_.tile_rows();
    const int64_t whole_tiles = most > tile && most < kQueriesAtOnce ? most / tile * tile : most;
    return std::clamp<int64_t>(whole_tiles, 1, shape_.queries);
  }

  int64_t RowStride(const Ints& strides) const { return strides[shape_.batch.size()]; }
  int64_t Offset(const Ints& strides, int64_t head, int64_t row) const {
    int64_t offset = row * RowStride(strides);
    for (size_t axis = shape_.batch.size(); axis-- > 0; head /= shape_.batch[axis]) {
      offset += head % shape_.batch[axis] * strides[axis];
    }
    return offset;
  }
  MatrixView MatrixOf(const float* tensor, const Ints& strides, int64_t head) const {
    return {tensor + Offset(strides, head, 0), RowStride(strides), strides.back()};
  }

  void ComputeQueries(const Task& task, int64_t head, int64_t first, int64_t count) const {
    const float* packed = task.scratch<float>() + head * packed_head();
    auto* scores = task.local<float>();
    keys_.Multiply({.rows = count,
                    .left = {task.input<float>(0) + Offset(shape_.query_strides, head, first),
                             RowStride(shape_.query_strides)},
                    .right = packed,
                    .output = {scores, score_row_}});
    float sums[kQueriesAtOnce];
    softmax_.exponentiate(
        {scores, score_row_}, count, shape_.keys, scale_,
        {OffsetIfPresent(task.input<float>(3), Offset(shape_.mask_strides, head, first)),
         RowStride(shape_.mask_strides)},
        sums);
    float* mixed = scores + block_queries_ * score_row_;
    // What follows in memory is the next head, which would only crowd this one out of the cache.
    values_.Multiply({.rows = count,
                      .left = {scores, score_row_},
                      .right = packed + keys_.size(),
                      .output = {mixed, mixed_row_},
                      .upcoming = first + count < shape_.queries ? packed : nullptr});
    softmax_.divide({mixed, mixed_row_}, count, shape_.value_depth, sums,
                    {task.output<float>() + Offset(shape_.output_strides, head, first),
                     RowStride(shape_.output_strides)});
  }

  AttentionGeometry shape_;
  float scale_;
  Panels keys_;
  Panels values_;
  int64_t score_row_;
  int64_t mixed_row_;
  int64_t block_queries_;
  // In each head.
  int64_t blocks_;
  SoftmaxFunctions softmax_ = BestSoftmaxFunctions();
};

}  // namespace

absl::StatusOr<Work> ResizeAttention(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(AttentionGeometry shape, ResolveAttention(node));
  const auto attention = std::make_shared<const Attention>(
      std::move(shape), node.attributes.Float("scale", 1), environment.threads);
  const Shape packed = {attention->heads(), attention->packed_head()};
  NNMUX_RETURN_IF_ERROR(CheckShape(ElementType::kFloat32, packed));

  Work work = Work::Streaming(
      environment.ParallelFor(attention->heads() * attention->parts_per_head(),
                              kPackingNanoseconds * static_cast<double>(attention->packed_head()) /
                                  static_cast<double>(attention->parts_per_head()),
                              [attention](const Task& task, int64_t begin, int64_t end) {
                                for (int64_t part = begin; part < end; ++part)
                                  attention->Pack(task, part);
                              }));
  work.steps.push_back(
      environment.ParallelFor(attention->blocks(), attention->NanosecondsPerBlock(),
                              [attention](const Task& task, int64_t begin, int64_t end) {
                                for (int64_t block = begin; block < end; ++block)
                                  attention->Compute(task, block);
                              }));
  work.scratch_bytes = ByteSize(ElementType::kFloat32, packed);
  work.local_bytes = attention->local_size() * sizeof(float);
  return work;
}

}  // namespace nnmux
