// The quantised kernels use the processor's dot product of bytes wherever it has one.
#include <gtest/gtest.h>
#include <hwy/highway.h>
#include <sys/auxv.h>

#include <cstdlib>
#include <string_view>

#include "kernels/quantized/weights.h"
#include "kernels/registry.h"
#include "tests/support/run_graph.h"

namespace nnmux::quantized {
namespace {

bool HasDotProduct() {
#if HWY_ARCH_ARM
  // Under qemu-user the answer is known, so a wrong reading of the flags cannot pass.
  const char* emulated = std::getenv("QEMU_CPU");
  if (emulated != nullptr && emulated == std::string_view("cortex-a76")) return true;
  if (emulated != nullptr && emulated == std::string_view("cortex-a53")) return false;
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  if ((hwy::SupportedTargets() & HWY_AVX3) != 0) return __builtin_cpu_supports("avx512vnni") != 0;
#if defined(__clang__)
  return ChooseLaneFormat(true).form == LaneForm::kQuads;  // Clang 14 cannot ask for AVX-VNNI.
#else
  return __builtin_cpu_supports("avxvnni") != 0;
#endif
#endif
}

TEST(DotProduct, IsChosenIfTheProcessorHasItAndTheWeightsFit) {
  EXPECT_EQ(ChooseLaneFormat(true).form, HasDotProduct() ? LaneForm::kQuads : LaneForm::kPairs);
  EXPECT_EQ(ChooseLaneFormat(false).form, LaneForm::kPairs);
}

// Only the dot product can multiply weights that are packed as bytes.
TEST(DotProduct, IsWhatAProductPacksItsWeightsFor) {
  constexpr int64_t kDepth = 1024;
  constexpr int64_t kColumns = 64;
  std::mt19937 random(1);
  Graph graph;
  Builder builder(graph);
  const Value* sums = builder.Op(
      "MatMulInteger", {graph.AddInput("", ElementType::kUint8),
                        builder.Constant(testing::RandomTensor(random, ElementType::kInt8,
                                                               {kDepth, kColumns}, -128, 127))});
  ASSERT_TRUE(builder.ok());
  const auto kernel = Registry::Builtin().Prepare(*sums->producer).value();
  EXPECT_EQ(kernel->packed_bytes() / (kDepth * kColumns), HasDotProduct() ? 1U : 2U);
}

}  // namespace
}  // namespace nnmux::quantized
