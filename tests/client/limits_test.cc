// The fixed limits on what one client holds. tests/e2e/test_limits.py has those on one request.
#include <sys/resource.h>

#include "base/status.h"
#include "tests/daemon/fixture.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

class OneClient : public DaemonTest {
 protected:
  void SetUp() override {
    rlimit files = {};
    getrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_max < 8192) GTEST_SKIP() << "the hard limit on fds is " << files.rlim_max;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }

  // `make` must succeed `limit` times, and again once one has been freed.
  template <typename Make>
  static void ExpectLimit(size_t limit, const std::string& what, Make make) {
    std::vector<decltype(make())> held;
    while (held.size() < limit) held.push_back(make());
    EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, Cat(limit, " ", what, " for one client"), make));
    held.pop_back();
    EXPECT_TRUE(Eventually([&] { return !Fails(NNMUX_RESOURCE_EXHAUSTED, "", make); }));
  }
};

TEST_F(OneClient, Buffers) {
  ExpectLimit(1024, "buffers", [&] { return client_.CreateBuffer(1); });
}

TEST_F(OneClient, ModelFiles) {
  const std::string file = folder_.Write("relu.onnx", ReluModel());
  ExpectLimit(2048, "model files", [&] { return client_.LoadFile(file); });
}

TEST_F(OneClient, ShapesThatDependOnTheData) {
  // Each has a rank and two extents, and a ring's record has room for 896 of those.
  const auto run = [&](int outputs) {
    std::string graph = OnnxInput("x", ElementType::kFloat32, "1");
    const Buffer buffer = client_.CreateBuffer(8 * (outputs + 1));
    std::vector<Region> regions;
    for (int index = 1; index <= outputs; ++index) {
      graph += OnnxNode("NonZero", {"x"}, {Cat("y", index)}) + OnnxOutput(Cat("y", index));
      regions.emplace_back(buffer, 8 * index, 8);
    }
    Load(client_, OnnxModel(graph)).Bind({Region(buffer, 0, 4, {1})}, regions).Run();
  };
  run(298);
  EXPECT_TRUE(
      Fails(NNMUX_RESOURCE_EXHAUSTED, "more than 896 ranks and extents", [&] { run(299); }));
}

}  // namespace
}  // namespace nnmux::testing
