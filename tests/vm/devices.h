// What the tests on real dma-bufs share. They use the kernel's interfaces directly, and none of the
// daemon's code for them. Failures throw.
#pragma once

#include <cstdlib>

#include "tests/daemon/configured.h"
#include "tests/vm/vgem.h"

namespace nnmux::testing {

class DeviceTest : public ConfiguredTest {
 protected:
  void SetUp() override {
    if (std::getenv("NNMUX_IN_VM") == nullptr) {
      GTEST_SKIP() << "it needs the devices of the virtual machine; use ./run test vm";
    }
  }

  Client StartAndConnect(const std::string& config = "") {
    Start(config);
    return Client(socket());
  }
};

// y = Relu(x), bound to three numbers at `offset` in each of two dma-bufs.
struct ReluRun {
  ReluRun(const Client& client, api::Buffer from, api::Buffer to, size_t offset = 0,
          const CallOptions& options = {})
      : input(std::move(from)),
        output(std::move(to)),
        first(offset / sizeof(float)),
        binding(
            Load(client, ReluModel())
                .Bind({Region(input, offset, 12, {3})}, {Region(output, offset, 12)}, options)) {
    EXPECT_NE(ExporterOf(input.fd()), "");
    EXPECT_NE(ExporterOf(output.fd()), "");
  }

  // Stands in for a device, so it does not wait for fences.
  void Fill(const Floats& values) const {
    std::copy(values.begin(), values.end(), input.data<float>() + first);
  }
  Floats Result() const {
    const BufferAccess access(output, NNMUX_READ);
    return {output.data<float>() + first, output.data<float>() + first + 3};
  }

  api::Buffer input;
  api::Buffer output;
  size_t first;
  api::Binding binding;
};

}  // namespace nnmux::testing
