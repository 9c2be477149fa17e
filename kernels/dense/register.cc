#include "kernels/dense/kernels.h"
#include "kernels/registry.h"

namespace nnmux {
namespace {

absl::StatusOr<std::unique_ptr<Method>> ConvMethod(const Node& node, bool constant_weights) {
  NNMUX_RETURN_IF_ERROR(CheckConvWeights(node.attributes, node.input_shape(kWeightsInput)));
  std::unique_ptr<Method> method = DepthwiseMethod(node);
  if (method == nullptr) method = FirstLayerMethod(node);
  if (method == nullptr && constant_weights) method = WinogradMethod(node);
  if (method == nullptr && constant_weights) method = StridedWinogradMethod(node);
  if (method == nullptr) method = DirectConvMethod(node);
  return method;
}

// Its rule makes the operator only where this method suits.
absl::StatusOr<std::unique_ptr<Method>> PooledConvMethod(const Node& node, bool /*constant*/) {
  return FirstLayerMethod(node);
}

template <ChooseMethod kChoose>
absl::StatusOr<std::shared_ptr<const Kernel>> Prepare(const Node& node) {
  return PrepareWithMethod(node, kChoose);
}

}  // namespace

void AddDenseKernels(Registry& registry) {
  using enum ElementType;
  registry.Add({.op = "nnmux::Attention", .types = {kFloat32}, .resize = ResizeAttention});
  registry.Add({.op = "nnmux::Conv", .types = {kFloat32}, .prepare = Prepare<ConvMethod>});
  registry.Add({.op = "nnmux::MatMul", .types = {kFloat32}, .prepare = Prepare<MatMulMethod>});
  registry.Add({.op = "nnmux::OverlapAdd", .types = {kFloat32}, .resize = ResizeOverlapAdd});
  registry.Add(
      {.op = "nnmux::PooledConv", .types = {kFloat32}, .prepare = Prepare<PooledConvMethod>});
  registry.Add({.op = "MatMul",
                .types = {kFloat64, kInt32, kInt64, kUint32, kUint64},
                .resize = ResizePlainMatMul});
}

}  // namespace nnmux
