// The fuzzers are only as good as their seeds and mutations.
#include "tests/fuzz/models/formats.h"

#include <gtest/gtest.h>

#include <set>

#include "graph/import/onnx.pb.h"
#include "graph/import/tflite_node.h"
#include "graph/operator.h"
#include "tests/fuzz/models/load_and_run.h"

namespace nnmux::fuzz {
namespace {

TEST(OnnxSeeds, HaveEveryOperator) {
  std::set<std::string> names;
  for (const std::string& seed : OnnxSeeds()) {
    onnx::Model model;
    ASSERT_TRUE(model.ParseFromString(seed));
    EXPECT_EQ(LoadAndRun(seed), absl::OkStatus());
    for (const onnx::Node& node : model.graph().node()) {
      names.insert(Cat(node.domain(), node.domain().empty() ? "" : "::", node.op_type()));
    }
  }
  for (const Operator& op : AllOperators()) {
    EXPECT_TRUE(op.name.starts_with("nnmux::") || names.contains(std::string(op.name))) << op.name;
  }
}

TEST(TfliteSeeds, HaveEveryOperator) {
  std::set<tflite::Builtin> codes;
  for (const std::string& seed : TfliteSeeds()) {
    EXPECT_EQ(LoadAndRun(seed), absl::OkStatus());
    for (const auto* code : *tflite::GetModel(seed.data())->operator_codes())
      codes.insert(code->code());
  }
  for (const auto family : {TfliteLayerLowerings, TfliteMathLowerings, TfliteMovementLowerings,
                            TfliteControlLowerings}) {
    for (const TfliteLowering& lowering : family()) {
      EXPECT_TRUE(codes.contains(lowering.code)) << tflite::EnumNameBuiltin(lowering.code);
    }
  }
}

void ExpectSomeToRun(const std::vector<std::string>& seeds, decltype(MutateOnnx)* mutate) {
  constexpr int kRounds = 1000;
  testing::Dice dice(1);
  int ran = 0;
  int refused = 0;
  for (int round = 0; round < kRounds; ++round) {
    const std::string& seed = seeds[round % seeds.size()];
    const std::string changed = mutate(seed, dice);
    if (changed != seed) ++(LoadAndRun(changed).ok() ? ran : refused);
  }
  EXPECT_GT(ran, kRounds / 10);
  EXPECT_GT(refused, kRounds / 10);
}

TEST(Mutations, OfOnnxRunOrAreRefused) { ExpectSomeToRun(OnnxSeeds(), MutateOnnx); }
TEST(Mutations, OfTfliteRunOrAreRefused) { ExpectSomeToRun(TfliteSeeds(), MutateTflite); }

}  // namespace
}  // namespace nnmux::fuzz
