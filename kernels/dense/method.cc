#include "kernels/dense/method.h"

#include "base/prefault.h"
#include "kernels/packed_bytes.h"

namespace nnmux {
namespace {

// Padding and Winograd's transform make weights larger.
absl::StatusOr<size_t> PackedBytes(const Method& method) {
  const Shape shape = {method.packed_size()};
  NNMUX_RETURN_IF_ERROR(WithContext(CheckShape(ElementType::kFloat32, shape), "packed weights"));
  return ByteSize(ElementType::kFloat32, shape);
}

absl::StatusOr<Work> PlanInPlace(const Method& method, const Node& node,
                                 const Environment& environment, PackedWeights weights) {
  NNMUX_ASSIGN_OR_RETURN(Work work, method.Plan(node, environment, weights));
  work.plain_inputs = InputSet::All();
  work.write_only_outputs = true;
  return work;
}

class ConstantWeightsKernel final : public Kernel {
 public:
  ConstantWeightsKernel(std::unique_ptr<Method> method, AlignedBytes packed)
      : method_(std::move(method)), packed_(std::move(packed)) {}

  absl::StatusOr<Work> Resize(const Node& node, const Environment& environment) const override {
    return PlanInPlace(*method_, node, environment, {true, packed_.data<float>()});
  }
  InputSet packed_inputs() const override { return {kWeightsInput}; }
  size_t packed_bytes() const override { return packed_.size(); }

 private:
  std::unique_ptr<Method> method_;
  AlignedBytes packed_;
};

class VariableWeightsKernel final : public Kernel {
 public:
  explicit VariableWeightsKernel(ChooseMethod choose) : choose_(choose) {}

  absl::StatusOr<Work> Resize(const Node& node, const Environment& environment) const override {
    NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<const Method> method, choose_(node, false));
    NNMUX_ASSIGN_OR_RETURN(Work work, PlanInPlace(*method, node, environment, {}));
    NNMUX_ASSIGN_OR_RETURN(work.scratch_bytes, PackedBytes(*method));
    if (work.scratch_bytes == 0) return work;

    const double nanoseconds = kPackingNanoseconds * static_cast<double>(method->packed_size()) /
                               static_cast<double>(method->parts());
    const auto pack = [method](const Task& task, int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        method->Pack(task.input<float>(kWeightsInput), part, task.scratch<float>());
      }
    };
    work.steps.insert(work.steps.begin(),
                      environment.ParallelFor(method->parts(), nanoseconds, pack));
    return work;
  }

 private:
  ChooseMethod choose_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Kernel>> PrepareWithMethod(const Node& node,
                                                                ChooseMethod choose) {
  const Tensor* weights = node.constant(kWeightsInput);
  if (weights == nullptr) return std::make_shared<const VariableWeightsKernel>(choose);
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Method> method, choose(node, true));
  NNMUX_ASSIGN_OR_RETURN(const size_t bytes, PackedBytes(*method));
  NNMUX_ASSIGN_OR_RETURN(AlignedBytes packed, AllocatePacked(bytes));
  Prefault(packed.data(), bytes);
  for (int64_t part = 0; bytes > 0 && part < method->parts(); ++part) {
    method->Pack(weights->data<float>(), part, packed.data<float>());
  }
  return std::make_shared<const ConstantWeightsKernel>(std::move(method), std::move(packed));
}

}  // namespace nnmux
