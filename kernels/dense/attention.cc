// Attention, a few queries at a time, so that their scores never leave the cache.
#include "base/checked.h"
#include "kernels/dense/kernels.h"
#include "kernels/dense/masked_softmax.h"

namespace nnmux {
namespace {

class Attention {
 public:
  Attention(AttentionGeometry shape, float scale)
      : shape_(std::move(shape)),
        scale_(scale),
        keys_(shape_.depth, shape_.keys),
        values_(shape_.keys, shape_.value_depth),
        score_row_(RoundUp(shape_.keys, kAlignment / sizeof(float))) {}

  int64_t heads() const { return ElementCount(shape_.batch); }
  int64_t queries() const { return shape_.queries; }
  // In floats.
  int64_t packed_head() const { return keys_.size() + values_.size(); }
  int64_t scores_size() const { return std::min(kQueriesAtOnce, shape_.queries) * score_row_; }

  // Each head's keys are packed a panel at a time, and then its values.
  int64_t parts_per_head() const { return keys_.all().size() + values_.all().size(); }

  double NanosecondsPerQuery() const {
    constexpr double kPerScore = 0.25;
    return (keys_.Nanoseconds(kQueriesAtOnce) + values_.Nanoseconds(kQueriesAtOnce)) /
               kQueriesAtOnce +
           kPerScore * static_cast<double>(shape_.keys);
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

  // `rows` are queries, numbered through all heads.
  void Compute(const Task& task, Range rows) const {
    while (rows.size() > 0) {
      const int64_t head = rows.begin / shape_.queries;
      const int64_t first = rows.begin % shape_.queries;
      const int64_t count = std::min({rows.size(), shape_.queries - first, kQueriesAtOnce});
      ComputeQueries(task, head, first, count);
      rows.begin += count;
    }
  }

 private:
  // A multiple of most tiles' heights, whose scores for 256 keys fit the first-level cache.
  static constexpr int64_t kQueriesAtOnce = 24;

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
    softmax_({scores, score_row_}, count, shape_.keys, scale_,
             {OffsetIfPresent(task.input<float>(3), Offset(shape_.mask_strides, head, first)),
              RowStride(shape_.mask_strides)});
    values_.Multiply({.rows = count,
                      .left = {scores, score_row_},
                      .right = packed + keys_.size(),
                      .output = {task.output<float>() + Offset(shape_.output_strides, head, first),
                                 RowStride(shape_.output_strides)}});
  }

  AttentionGeometry shape_;
  float scale_;
  Panels keys_;
  Panels values_;
  int64_t score_row_;
  MaskedSoftmaxFunction softmax_ = BestMaskedSoftmaxFunction();
};

}  // namespace

absl::StatusOr<Work> ResizeAttention(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(AttentionGeometry shape, ResolveAttention(node));
  const auto attention =
      std::make_shared<const Attention>(std::move(shape), node.attributes.Float("scale", 1));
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
  work.steps.push_back(environment.ParallelFor(
      attention->heads() * attention->queries(), attention->NanosecondsPerQuery(),
      [attention](const Task& task, int64_t begin, int64_t end) {
        attention->Compute(task, {begin, end});
      }));
  work.scratch_bytes = ByteSize(ElementType::kFloat32, packed);
  work.local_bytes = attention->scores_size() * sizeof(float);
  return work;
}

}  // namespace nnmux
