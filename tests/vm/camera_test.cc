// Frames of the kernel's virtual camera, vivid, reach a model through dma-bufs.
#include <linux/magic.h>
#include <sys/vfs.h>

#include <array>
#include <filesystem>

#include "examples/camera/v4l2_camera.h"
#include "tests/daemon/visited_fixture.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

constexpr char kDevice[] = "/dev/video0";
constexpr int64_t kSide = 64;

// The default pattern is these bars, at three quarters of full brightness.
constexpr std::array<std::array<float, 3>, 8> kBars = {{{191, 191, 191},
                                                        {191, 191, 0},
                                                        {0, 191, 191},
                                                        {0, 191, 0},
                                                        {191, 0, 191},
                                                        {191, 0, 0},
                                                        {0, 0, 191},
                                                        {0, 0, 0}}};
// The pattern's YUV is cut to whole numbers.
constexpr float kRounding = 3;

// Takes NCHW and gives NHWC.
std::string TransposingModel() {
  return OnnxModel(
      OnnxInput("x", ElementType::kFloat32, Cat("1,3,", kSide, ",", kSide)) +
      OnnxNode("Transpose", {"x"}, {"y"}, "attribute { name: 'perm' ints: [0, 2, 3, 1] }") +
      OnnxOutput("y", ElementType::kFloat32));
}

bool IsDmaBuf(int fd) {
  struct statfs system = {};
  return fstatfs(fd, &system) == 0 && system.f_type == DMA_BUF_MAGIC;
}

class Camera : public VisitedDaemonTest {
 protected:
  void SetUp() override {
    if (getenv("NNMUX_IN_VM") == nullptr) GTEST_SKIP() << "needs vivid: ./run test vm";
  }

  void ExpectBars(V4l2Camera& camera) {
    const api::Model model = Load(visitor_, TransposingModel());
    const api::Buffer output = visitor_.CreateBuffer(kSide * kSide * 3 * sizeof(float));
    InputFrame frame = camera.frame();
    frame.fit = NNMUX_LETTERBOX;
    frame.scale = {1, {1}};
    frame.pad = {1, {114}};
    std::vector<api::Binding> bindings;
    for (const int fd : camera.dma_bufs()) {
      ASSERT_TRUE(IsDmaBuf(fd));
      const api::Buffer pixels = visitor_.ImportBuffer(fd);
      Region input(pixels);
      input.frame = frame;
      bindings.push_back(model.Bind({input}, {Region(output)}));
    }
    const nnmux_mapping map = bindings[0].mapping(0);
    // The driver writes text in the top half.
    const auto row = static_cast<int64_t>((0.9 * frame.height - map.offset_y) / map.scale_y);
    for (size_t count = 0; count <= bindings.size(); ++count) {
      std::fill_n(output.data(), output.size(), 0);
      const uint32_t filled = camera.Take();
      bindings[filled].Run();
      camera.GiveBack(filled);
      EXPECT_EQ(*output.data<float>(), 114);
      for (size_t bar = 0; bar < kBars.size(); ++bar) {
        const double middle = (static_cast<double>(bar) + 0.5) * frame.width / kBars.size();
        const auto column = static_cast<int64_t>((middle - map.offset_x) / map.scale_x);
        const float* const pixel = output.data<float>() + (row * kSide + column) * 3;
        ASSERT_THAT(Floats(pixel, pixel + 3),
                    ::testing::Pointwise(::testing::FloatNear(kRounding), kBars[bar]))
            << "bar " << bar << " of frame " << count;
      }
    }
  }
};

TEST_F(Camera, EachFormatShowsTheColourBars) {
  const std::pair<uint32_t, nnmux_format> formats[] = {
      {V4L2_PIX_FMT_NV12, NNMUX_NV12},   {V4L2_PIX_FMT_NV21, NNMUX_NV21},
      {V4L2_PIX_FMT_YUV420, NNMUX_I420}, {V4L2_PIX_FMT_YUYV, NNMUX_YUYV},
      {V4L2_PIX_FMT_UYVY, NNMUX_UYVY},   {V4L2_PIX_FMT_RGB24, NNMUX_RGB},
      {V4L2_PIX_FMT_BGR24, NNMUX_BGR}};
  for (const auto& [fourcc, format] : formats) {
    SCOPED_TRACE(format);
    V4l2Camera camera(kDevice, fourcc, 640, 360, 2048);
    ASSERT_EQ(camera.frame().format, format);
    ExpectBars(camera);
  }
}

TEST_F(Camera, PaddedRowsOf1080p) {
  V4l2Camera camera(kDevice, V4L2_PIX_FMT_NV12, 1920, 1080, 2304);
  ASSERT_EQ(camera.frame().height, 1080);
  ASSERT_EQ(camera.frame().planes[0].stride, 2304);
  ExpectBars(camera);
}

}  // namespace
}  // namespace nnmux::testing
