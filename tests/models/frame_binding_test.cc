#include "tests/models/folder_fixture.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

using FrameBindingTest = FolderTest;

std::string BrighteningModel(float amount) {
  return OnnxModel(OnnxInput("x", ElementType::kFloat32, "1,1,1") +
                   OnnxInitializer("amount", Tensor::Scalar(amount)) +
                   OnnxNode("Add", {"x", "amount"}, {"y"}) +
                   OnnxOutput("y", ElementType::kFloat32));
}

TEST_F(FrameBindingTest, OutlastsSuspensionAndReload) {
  Write("m.onnx", BrighteningModel(1));
  Serve();
  const api::Buffer pixels = client_->CreateBuffer(2);
  const api::Buffer output = client_->CreateBuffer(sizeof(float));
  pixels.data()[1] = 20;
  Region input(pixels);
  input.frame.emplace(NNMUX_GREY, 2, 1).scale = {1, {1}};
  const api::Binding binding = client_->LoadNamed("m").Bind({input}, {Region(output)});
  const auto run = [&] {
    binding.Run();
    return *output.data<float>();
  };
  EXPECT_EQ(run(), 11);
  admin_->ManageModels("suspend", "m");
  EXPECT_TRUE(ComesToShow("m", "state", "suspended"));
  EXPECT_EQ(run(), 11);
  Replace("m.onnx", BrighteningModel(2));
  EXPECT_TRUE(Eventually([&] { return run() == 12; }));
}

}  // namespace
}  // namespace nnmux::testing
