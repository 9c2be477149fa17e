// Odd models that need care, in the notation of sketch.h.
#include <gtest/gtest.h>

#include "tests/fuzz/models/made_up.h"
#include "tests/fuzz/models/onnx_writer.h"
#include "tests/fuzz/models/tflite_writer.h"
#include "tests/import/onnx_models.h"

namespace nnmux::fuzz {
namespace {

using testing::Difference;

Tensor Full(const Shape& shape, double number) {
  return Filled(ElementType::kFloat32, shape, {&number, 1});
}

// Empty if the model, given an empty input, gives `expected`.
std::string OnEmpty(std::string_view sketch, const Shape& input, const Tensor& expected) {
  const auto outputs = testing::RunModel(OnnxFromSketch(sketch), {Full(input, 0)});
  return outputs.ok() ? Difference(outputs->at(0), expected) : outputs.status().ToString();
}

TEST(EmptyImage, LeavesConvTransposeItsBias) {
  EXPECT_EQ(OnEmpty("ConvTranspose f32[1,4,3,0] #f32[4,2,3,3] #f32[2]{5} strides=[2,2]",
                    {1, 4, 3, 0}, Full({1, 2, 7, 1}, 5)),
            "");
  EXPECT_EQ(OnEmpty("ConvTranspose f32[1,4,-1,3] #f32[4,1,3,3] #f32[2]{5} group=2", {1, 4, 0, 3},
                    Full({1, 2, 2, 5}, 5)),
            "");
}

TEST(EmptyImage, StaysEmptyThroughAVocodersUpsampling) {
  EXPECT_EQ(OnEmpty("ConvTranspose f32[1,8,-1] #f32[8,4,4] strides=[2] pads=[1,1]", {1, 8, 0},
                    Full({1, 4, 0}, 0)),
            "");
}

TEST(EmptyImage, LeavesAWidePoolItsPadding) {
  EXPECT_EQ(OnEmpty("AveragePool f32[1,2,50,-1] kernel_shape=[50,50] pads=[0,25,0,25]",
                    {1, 2, 50, 0}, Full({1, 2, 1, 1}, 0)),
            "");
}

TEST(MirrorPad, IsRefusedIfWiderThanWhatItMirrors) {
  const auto padded_by = [](int columns) {
    return TfliteFromSketch(
        Cat("MIRROR_PAD f32[3,5] #i32[2,2]{0,0,0,", columns, "} options=MirrorPad mode=SYMMETRIC"));
  };
  EXPECT_EQ(testing::Import(padded_by(5))->graph.outputs()[0]->shape, (Shape{3, 10}));
  EXPECT_TRUE(testing::FailsWith(padded_by(6), testing::kInvalid, "at most 5 on axis 1"));
}

}  // namespace
}  // namespace nnmux::fuzz
