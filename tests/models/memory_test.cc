// What models and their plans may hold.
#include "tests/models/folder_fixture.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

// y = x + 1, of float32[n], by way of a constant that is folded anew for each n. That makes each
// plan some 250 KiB, so the cache fills long before the thousandth.
std::string LargePlanModel() {
  return OnnxModel(OnnxInput("x", ElementType::kFloat32, "n") +
                   OnnxInitializer("one", Tensor::Scalar(1.0F)) +
                   OnnxInitializer("zero", Tensor::Scalar<int64_t>(0)) +
                   OnnxInitializer("step", Tensor::Scalar<int64_t>(1)) +
                   OnnxInitializer("length", Tensor::Scalar<int64_t>(32'000)) +
                   OnnxNode("Size", {"x"}, {"n"}) + OnnxNode("Add", {"n", "length"}, {"end"}) +
                   OnnxNode("Range", {"zero", "end", "step"}, {"table"}) +
                   OnnxNode("Add", {"x", "one"}, {"sum"}) +
                   OnnxNode("Cast", {"sum"}, {"index"}, "attribute { name: 'to' i: 7 }") +
                   OnnxNode("Gather", {"table", "index"}, {"found"}) +
                   OnnxNode("Cast", {"found"}, {"y"}, "attribute { name: 'to' i: 1 }") +
                   OnnxOutput("y", ElementType::kFloat32));
}

class MemoryTest : public FolderTest {
 protected:
  void ExpectLevelOverAThousandShapes(const std::function<float(const Model&, int64_t)>& run) {
#if defined(__SANITIZE_ADDRESS__)
    GTEST_SKIP() << "AddressSanitizer holds on to freed memory";
#endif
    Serve();
    const Model model = Load(*client_, LargePlanModel());
    const size_t at_first = process().ResidentBytes();
    for (int64_t count = 1; count <= 1000; ++count) {
      ASSERT_EQ(run(model, count), 1);
      if (count % 500 != 0) continue;
      // The cache holds 64 MiB. Without a bound, there would be 125 and then 250.
      EXPECT_TRUE(Eventually([&] { return process().ResidentBytes() < at_first + 80 * kMiB; }))
          << process().ResidentBytes() << " bytes after " << count << ", at first " << at_first;
    }
    EXPECT_GT(process().ResidentBytes(), at_first + 50 * kMiB) << "the cache did not fill";
  }
};

TEST_F(MemoryTest, LevelsOffOverShapesInOneCall) {
  ExpectLevelOverAThousandShapes([](const Model& model, int64_t count) {
    return model.Infer({TensorView::Of(Floats(count), {count})})[0].ToVector<float>().back();
  });
}

TEST_F(MemoryTest, LevelsOffOverShapesInline) { ExpectLevelOverAThousandShapes(Answer); }

TEST_F(MemoryTest, LevelsOffOverShapesInBindings) {
  ExpectLevelOverAThousandShapes(
      [&](const Model& model, int64_t count) { return Bound(*client_, model, {count}).Run(); });
}

TEST_F(MemoryTest, CompiledWeightsCountAgainstTheLoader) {
  Serve("[limits]\nmodel_memory = '6 MiB'");
  const Model held = Load(*client_, ExpandingModel(1024, 1));
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "limits.model_memory",
                    [&] { Load(*client_, ExpandingModel(1024, 2)); }));
}

}  // namespace
}  // namespace nnmux::testing
