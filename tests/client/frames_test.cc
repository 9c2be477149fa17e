// Frames and strides, through a real daemon. tests/kernels/frame_test.cc checks the arithmetic.
#include <algorithm>
#include <cstring>

#include "tests/daemon/visited_fixture.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using enum ElementType;
using ::testing::Each;
using ::testing::FloatNear;
using ::testing::Pointwise;
using Bytes = std::vector<uint8_t>;

std::string EchoModel(ElementType type, const std::string& dimensions) {
  return OnnxModel(OnnxInput("x", type, dimensions) + OnnxNode("Identity", {"x"}, {"y"}) +
                   OnnxOutput("y", type));
}

// Adds each picture to a total, whose ports come first.
std::string SummingModel() {
  return OnnxModel(OnnxInput("before", kFloat32, "1,1,1,3") + OnnxInput("x", kFloat32, "1,1,1,3") +
                   OnnxNode("Add", {"before", "x"}, {"after"}) +
                   OnnxNode("Identity", {"after"}, {"sum"}) + OnnxOutput("after", kFloat32) +
                   OnnxOutput("sum", kFloat32));
}

api::TensorView View(const Bytes& pixels, const InputFrame& frame, const Dims& shape = {}) {
  api::TensorView view = api::TensorView::Of(pixels, shape);
  view.frame = frame;
  return view;
}

Region RegionOf(const api::Buffer& buffer, const InputFrame& frame) {
  Region region(buffer);
  region.frame = frame;
  return region;
}

class Frames : public VisitedDaemonTest {
 protected:
  api::Buffer Holding(const Bytes& bytes) const {
    api::Buffer buffer = visitor_.CreateBuffer(bytes.size());
    std::memcpy(buffer.data(), bytes.data(), bytes.size());
    return buffer;
  }

  // What a model with that input gets, both inline and through shared memory.
  template <typename T = uint8_t>
  std::vector<T> Given(const std::string& dimensions, const api::TensorView& view) const {
    const api::Model model = Load(visitor_, EchoModel(kTypeOf<T>, dimensions));
    const std::vector<T> values = model.InferInline({view})[0].template ToVector<T>();
    EXPECT_EQ(model.Infer({view})[0].template ToVector<T>(), values);
    return values;
  }

  const Bytes two_pixels_ = {10, 20, 30, 40, 50, 60};
  const InputFrame rgb_{NNMUX_RGB, 2, 1};
};

TEST_F(Frames, ChannelsGoWhereTheShapeHasThem) {
  EXPECT_THAT(Given("1,3,1,2", View(two_pixels_, rgb_)), ElementsAre(10, 40, 20, 50, 30, 60));
  EXPECT_EQ(Given("1,1,2,3", View(two_pixels_, rgb_)), two_pixels_);
  EXPECT_THAT(Given("n,c,h,w", View(two_pixels_, rgb_)), ElementsAre(10, 40, 20, 50, 30, 60));
  EXPECT_THAT(Given("n,h,w,3", View(two_pixels_, rgb_, {1, 1, 1, 3})), ElementsAre(25, 35, 45));
  InputFrame frame = rgb_;
  frame.layout = NNMUX_NHWC;
  frame.bgr = 1;
  EXPECT_THAT(Given("*", View(two_pixels_, frame)), ElementsAre(30, 20, 10, 60, 50, 40));
}

TEST_F(Frames, NumbersFollowTheInputsType) {
  const Bytes pixel = {0, 51, 255};
  InputFrame frame(NNMUX_RGB, 1, 1);
  EXPECT_THAT(Given<float>("3,1,1", View(pixel, frame)), Pointwise(FloatNear(1e-7), {0., .2, 1.}));
  EXPECT_THAT(Given<int8_t>("3,1,1", View(pixel, frame)), ElementsAre(-128, -77, 127));
  EXPECT_THAT(Given<int32_t>("3,1,1", View(pixel, frame)), ElementsAre(0, 51, 255));
  frame.mean = {1, {1}};
  frame.scale = {3, {2, 1, .5}};
  EXPECT_THAT(Given<float>("3,1,1", View(pixel, frame)), ElementsAre(-2, 50, 127));
  EXPECT_THAT(Given("3,1,1", View(pixel, frame)), ElementsAre(0, 50, 127));
}

TEST_F(Frames, EachFitReportsItsWayBack) {
  const api::Model model = Load(visitor_, EchoModel(kUint8, "1,1,4,4"));
  Bytes pixels(12 * 5, 200);
  InputFrame frame(NNMUX_GREY, 12, 5);
  frame.crop = {3, 1, 8, 4};
  frame.pad = {1, {7}};
  const auto run = [&](nnmux_fit fit, const std::vector<double>& mapping) {
    frame.fit = fit;
    const Result result = model.InferInline({View(pixels, frame)});
    const nnmux_mapping map = result.mapping(0);
    EXPECT_EQ((std::vector{map.scale_x, map.scale_y, map.offset_x, map.offset_y}), mapping);
    const Bytes given = result[0].ToVector<uint8_t>();
    return Bytes{given[0], given[4], given[8], given[12]};
  };
  EXPECT_THAT(run(NNMUX_STRETCH, {2, 1, 3, 1}), Each(200));
  EXPECT_THAT(run(NNMUX_CENTER_CROP, {1, 1, 5, 1}), Each(200));
  EXPECT_THAT(run(NNMUX_LETTERBOX, {2, 2, 3, -1}), ElementsAre(7, 200, 200, 7));
  EXPECT_THAT(run(NNMUX_LETTERBOX_TOP_LEFT, {2, 2, 3, 1}), ElementsAre(200, 200, 7, 7));
}

// Y, U and V of 81, 90 and 240 are red. Each 1 is padding.
TEST_F(Frames, PlanesFollowEachOtherUnlessPlaced) {
  const auto is_red = [&](const Bytes& bytes, const InputFrame& frame) {
    return Given("1,1,1,3", View(bytes, frame)) == Bytes{254, 0, 0};
  };
  EXPECT_TRUE(is_red({81, 81, 81, 90, 240, 90, 240}, {NNMUX_NV12, 3, 1}));
  EXPECT_TRUE(is_red({81, 81, 81, 90, 90, 240, 240}, {NNMUX_I420, 3, 1}));
  InputFrame frame(NNMUX_I420, 2, 1);
  frame.planes[0].stride = 4;
  frame.rows = 2;
  EXPECT_TRUE(is_red({81, 81, 1, 1, 1, 1, 1, 1, 90, 1, 240}, frame));
  frame.planes[0].offset = 1;
  frame.planes[1].offset = 5;
  frame.planes[2].offset = 4;
  EXPECT_TRUE(is_red({1, 81, 81, 1, 240, 90}, frame));
}

TEST_F(Frames, PlanesInTheirOwnBuffersFeedAPeriodicStreamWithState) {
  const api::Model model = Load(visitor_, SummingModel());
  const Stream stream = model.OpenStream({NNMUX_REALTIME, 10s, false, 0, {{"after", "before"}}});
  const api::Buffer sum = visitor_.CreateBuffer(3 * sizeof(float));
  const api::Buffer chroma = Holding({1, 1, 128, 128});
  InputFrame frame(NNMUX_NV12, 2, 2);
  frame.planes[1] = {2, 0, chroma.get()};
  frame.range = NNMUX_FULL_RANGE;
  frame.scale = {1, {1}};
  const auto bind = [&](uint8_t luma) {
    return model.Bind({RegionOf(Holding(Bytes(4, luma)), frame)}, {Region(sum)},
                      {.stream = &stream});
  };
  const api::Binding ten = bind(10);
  const api::Binding hundred = bind(100);
  EXPECT_GT(stream.stats().reserved_ns, 0);
  for (const api::Binding* binding : {&ten, &hundred, &ten}) binding->Run();
  EXPECT_THAT(Floats(sum.data<float>(), sum.data<float>() + 3), Each(FloatNear(120, 1e-3)));
  EXPECT_EQ(ten.mapping(0).scale_x, 2);

  frame.range = NNMUX_LIMITED_RANGE;
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "was admitted with", [&] { bind(1); }));
  frame.planes[1].offset = 3;
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "outside the buffer", [&] { bind(1); }));
}

TEST_F(Frames, FaultsAreNamed) {
  const api::Model model = Load(visitor_, EchoModel(kFloat32, "1,3,8,8"));
  const api::Buffer input = Holding(Bytes(24));
  const api::Buffer output = visitor_.CreateBuffer(1024);
  const auto is_refused = [&](const std::string& text, void (*spoil)(InputFrame&),
                              nnmux_code code = NNMUX_INVALID_ARGUMENT) {
    InputFrame frame(NNMUX_NV12, 4, 4);
    spoil(frame);
    EXPECT_TRUE(Fails(code, text, [&] { model.Bind({RegionOf(input, frame)}, {Region(output)}); }));
    EXPECT_TRUE(Fails(code, text, [&] { model.InferInline({View(Bytes(24), frame)}); }));
  };
  is_refused("input 'x': the format is 0", [](InputFrame& f) { f.format = 0; });
  is_refused("the matrix is -1", [](InputFrame& f) { f.matrix = -1; });
  is_refused("the range is 2", [](InputFrame& f) { f.range = 2; });
  is_refused("the fit is 4", [](InputFrame& f) { f.fit = 4; });
  is_refused("the frame is 0x4", [](InputFrame& f) { f.width = 0; });
  is_refused("the frame is 4x4294967295", [](InputFrame& f) { f.height = UINT32_MAX; });
  is_refused("rows is 3", [](InputFrame& f) { f.rows = 3; });
  is_refused("needs 28 bytes, but it has 24", [](InputFrame& f) { f.rows = 5; });
  is_refused("needs 25 bytes", [](InputFrame& f) { f.planes[1].offset = 17; });
  is_refused("plane 1 has a stride of 3", [](InputFrame& f) { f.planes[1].stride = 3; });
  is_refused("plane 2 is set", [](InputFrame& f) { f.planes[2].stride = 4; });
  is_refused("the crop is 2x2 at (3, 0)", [](InputFrame& f) { f.crop = {3, 0, 2, 2}; });
  is_refused("the crop is 0x0 at (1, 1)", [](InputFrame& f) { f.crop = {1, 1, 0, 0}; });
  is_refused("as NHWC", [](InputFrame& f) { f.layout = NNMUX_NHWC; });
  is_refused("mean has 2 values", [](InputFrame& f) { f.mean.count = 2; });
  is_refused("finite", [](InputFrame& f) { f.scale = {1, {__builtin_nanf("")}}; });
  is_refused("pad is 256", [](InputFrame& f) { f.pad = {1, {256}}; });
  is_refused(
      "reach past",
      [](InputFrame& f) {
        f.planes[0] = {SIZE_MAX, SIZE_MAX};
      },
      NNMUX_RESOURCE_EXHAUSTED);
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "a frame does not fit float32[-1]",
                    [&] { Load(visitor_, ReluModel()).Infer({View(two_pixels_, rgb_)}); }));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "overlaps",
                    [&] { model.Bind({RegionOf(output, rgb_)}, {Region(output, 4, 1000)}); }));
}

TEST_F(Frames, PaddedRowsAreSkippedAndLeftAlone) {
  const api::Model model = Load(visitor_, TwoOutputModel());
  const Floats values = {1, -2, 3, 99, 4, -5, 6};
  const api::Buffer buffer = visitor_.CreateBuffer(256);
  std::fill_n(buffer.data<float>(), 64, 77);
  std::copy(values.begin(), values.end(), buffer.data<float>());
  Region input(buffer, 0, 28, {2, 3});
  input.strides = {16, 4};
  Region negated(buffer, 128, 32, {2, 3});
  negated.strides = {20, 4};
  const auto bind = [&] { return model.Bind({input}, {Region(buffer, 64, 24), negated}); };
  const api::Binding binding = bind();
  binding.Run();
  const float* const data = buffer.data<float>();
  EXPECT_THAT(Floats(data + 16, data + 23), ElementsAre(1, 0, 3, 4, 0, 6, 77));
  EXPECT_THAT(Floats(data + 32, data + 41), ElementsAre(-1, 2, -3, 77, 77, -4, 5, -6, 77));
  EXPECT_EQ(binding.output_shape(1), (Dims{2, 3}));

  negated.strides = {24, 4};
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "needs 36 bytes, but it has 32", bind));
  negated.strides = {8, 4};
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "overlap", bind));
  input.strides = {14, 4};
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "the stride of axis 0 is 14", bind));
  input.strides = {-16, 4};
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "the stride of axis 0 is -16", bind));
  input.strides = {INT64_MAX - 3, 4};
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "reach past", bind));
}

TEST_F(Frames, AnInputsStridesMayTransposeOrRepeat) {
  const auto given = [&](const Dims& strides) {
    api::TensorView view = api::TensorView::Of(two_pixels_, {2, 2});
    view.strides = strides;
    return Given("2,2", view);
  };
  EXPECT_THAT(given({2, 1}), ElementsAre(10, 20, 30, 40));
  EXPECT_THAT(given({1, 3}), ElementsAre(10, 40, 20, 50));
  EXPECT_THAT(given({0, 1}), ElementsAre(10, 20, 10, 20));
  EXPECT_THAT(given({0, 0}), Each(10));
}

TEST_F(Frames, AnOutputThatDependsOnTheDataFollowsAFrameButTakesNoStrides) {
  const api::Model model =
      Load(visitor_, OnnxModel(OnnxInput("x", kUint8, "1,1,2") + OnnxNode("NonZero", {"x"}, {"y"}) +
                               OnnxOutput("y", kInt64)));
  const Bytes pixels = {0, 9};
  const InputFrame frame(NNMUX_GREY, 2, 1);
  EXPECT_THAT(model.InferInline({View(pixels, frame)})[0].ToVector<int64_t>(),
              ElementsAre(0, 0, 1));
  EXPECT_THAT(model.Infer({View(pixels, frame)})[0].ToVector<int64_t>(), ElementsAre(0, 0, 1));
  const api::Buffer buffer = visitor_.CreateBuffer(256);
  Region output(buffer, {3, 1});
  output.strides = {16, 8};
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "depends on the data",
                    [&] { model.Bind({RegionOf(Holding(pixels), frame)}, {output}); }));
}

}  // namespace
}  // namespace nnmux::testing
