// MatMul: packed for float32, and plain for the other types.
#include <mutex>

#include "base/checked.h"
#include "kernels/dense/float64_product.h"
#include "kernels/dense/kernels.h"
#include "kernels/dense/product_split.h"
#include "kernels/dense/sparse_row.h"

namespace nnmux {
namespace {

// Which matrix of an operand with batch extents `operand` serves matrix `index` of the result.
int64_t OperandIndex(const Shape& batch, const Shape& operand, int64_t index) {
  int64_t result = 0;
  int64_t stride = 1;
  for (size_t axis = batch.size(); axis-- > 0 && index > 0; index /= batch[axis]) {
    if (operand[axis] != 1) result += index % batch[axis] * stride;
    stride *= operand[axis];
  }
  return result;
}

class PackedMatMul final : public Method {
 public:
  PackedMatMul(int64_t matrices, int64_t depth, int64_t columns, bool transposed)
      : matrices_(matrices), panels_(depth, columns), transposed_(transposed) {}

  int64_t packed_size() const override { return matrices_ * panels_.size(); }
  int64_t parts() const override { return matrices_ * panels_.all().size() * slices(); }

  void Pack(const float* weights, int64_t part, float* packed) const override {
    const int64_t depth = panels_.depth();
    const int64_t columns = panels_.columns();
    const Range rows = Range{0, depth}.Part(part % slices(), slices());
    const int64_t panel = part / slices() % panels_.all().size();
    const int64_t matrix = part / slices() / panels_.all().size();
    MatrixView view{weights, transposed_ ? 1 : columns, transposed_ ? depth : 1};
    view.data += matrix * depth * columns + rows.begin * view.row_stride;
    panels_.Pack(view, rows, {panel, panel + 1}, packed + matrix * panels_.size());
  }

  absl::StatusOr<Work> Plan(const Node& node, const Environment& environment,
                            PackedWeights weights) const override {
    NNMUX_ASSIGN_OR_RETURN(MatMulGeometry shape, ResolveFusedMatMul(node));
    if (matrices_ == 1) {
      shape.rows *= ElementCount(shape.batch);
      shape.batch.clear();
    }
    const ProductSplit split(panels_, ElementCount(shape.batch), shape.rows,
                             ProductSplit::PlainCost(panels_, shape.rows), environment);
    std::optional<SparseRow> sparse;
    // A model's own inputs seldom hold zeros, and a blank one must not make a stream look cheap.
    const bool is_inner_row = shape.rows == 1 && node.inputs[kDataInput]->producer != nullptr;
    if (is_inner_row && weights.constant && SparseRow::Suits(panels_) && AreFinite(weights)) {
      sparse.emplace(panels_);
    }
    const auto run = [shape, split, weights, sparse, panels = panels_,
                      activation = Activation::Read(node.attributes)](const Task& task) {
      split.ForEachBlock(task, [&](const ProductSplit::Block& block) {
        const int64_t left = OperandIndex(shape.batch, shape.left_batch, block.item);
        const int64_t right = OperandIndex(shape.batch, shape.right_batch, block.item);
        const int64_t input = (left * shape.rows + block.rows.begin) * shape.depth;
        const int64_t output = (block.item * shape.rows + block.rows.begin) * shape.columns;
        const Product product{
            .rows = block.rows.size(),
            .left = {task.input<float>(kDataInput) + input, shape.depth},
            .right = weights.For(task) + right * panels.size(),
            .output = {task.output<float>() + output, shape.columns},
            .bias = task.input<float>(kBiasInput),
            .residual = OffsetIfPresent(task.input<float>(kResidualInput), output),
            .activation = activation};
        if (sparse) return sparse->Multiply(product, block.panels, task.local<void>());
        panels.Multiply(product, block.panels);
      });
    };
    return Work{.steps = {{split.tasks(), run}}, .local_bytes = sparse ? sparse->local_bytes() : 0};
  }

 private:
  // Deep panels are packed in slices, to keep each task short.
  int64_t slices() const { return panels_.depth() / 2048 + 1; }

  // Constant weights are read for this once, and only if a plan asks.
  bool AreFinite(PackedWeights weights) const {
    std::call_once(checked_, [&] {
      finite_ = SparseRow::AreFinite({weights.data, static_cast<size_t>(packed_size())});
    });
    return finite_;
  }

  int64_t matrices_;
  Panels panels_;
  bool transposed_;
  mutable std::once_flag checked_;
  mutable bool finite_ = false;
};

template <typename T>
Step PlainStep(const MatMulGeometry& shape, int64_t outputs, const Environment& environment) {
  const auto body = [shape](const Task& task, int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      const int64_t row = at / shape.columns % shape.rows;
      const int64_t item = at / shape.columns / shape.rows;
      const T* left =
          task.input<T>(0) +
          shape.depth * (row + shape.rows * OperandIndex(shape.batch, shape.left_batch, item));
      const T* right =
          task.input<T>(1) + at % shape.columns +
          shape.depth * shape.columns * OperandIndex(shape.batch, shape.right_batch, item);
      T sum = 0;
      for (int64_t k = 0; k < shape.depth; ++k) sum += left[k] * right[k * shape.columns];
      task.output<T>()[at] = sum;
    }
  };
  return environment.ParallelFor(outputs, 20 + static_cast<double>(shape.depth), body);
}

Step Float64Step(const MatMulGeometry& shape, const Environment& environment) {
  const int64_t bands = DivideRoundingUp(shape.rows, kFloat64BlockRows);
  const int64_t strips = DivideRoundingUp(shape.columns, kFloat64BlockColumns);
  const auto body = [=, multiply = FindFloat64Product()](const Task& task, int64_t begin,
                                                         int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      const int64_t row = at % bands * kFloat64BlockRows;
      const int64_t column = at / bands % strips * kFloat64BlockColumns;
      const int64_t item = at / bands / strips;
      const int64_t left = OperandIndex(shape.batch, shape.left_batch, item);
      const int64_t right = OperandIndex(shape.batch, shape.right_batch, item);
      multiply({task.input<double>(0) + (left * shape.rows + row) * shape.depth,
                task.input<double>(1) + right * shape.depth * shape.columns + column,
                task.output<double>() + (item * shape.rows + row) * shape.columns + column,
                std::min(kFloat64BlockRows, shape.rows - row),
                std::min(kFloat64BlockColumns, shape.columns - column), shape.depth,
                shape.columns});
    }
  };
  // With AVX2, a block takes 24 cycles for each term.
  return environment.ParallelFor(ElementCount(shape.batch) * bands * strips,
                                 50 + 8 * static_cast<double>(shape.depth), body);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Method>> MatMulMethod(const Node& node, bool /*constant_weights*/) {
  Shape shape = node.input_shape(kWeightsInput);
  if (shape.empty()) return Invalid("input 1 is a scalar, expected rank 1 or more");
  const bool transposed = shape.size() > 1 && node.attributes.Int("transB") != 0;
  if (shape.size() == 1) shape.push_back(1);
  const size_t batch_rank = shape.size() - 2;
  if (transposed) std::swap(shape[batch_rank], shape.back());
  return std::make_unique<PackedMatMul>(ElementCount(std::span(shape).first(batch_rank)),
                                        shape[batch_rank], shape.back(), transposed);
}

absl::StatusOr<Work> ResizePlainMatMul(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const MatMulGeometry shape,
                         ResolveMatMul(node.input_shape(0), node.input_shape(1)));
  if (node.output()->type == ElementType::kFloat64)
    return Work::Streaming(Float64Step(shape, environment));
  Step step;
  VisitNativeType(node.output()->type, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>)
      step = PlainStep<T>(shape, node.output()->count(), environment);
  });
  return Work::Streaming(std::move(step));
}

}  // namespace nnmux
