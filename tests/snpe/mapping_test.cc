// When the SNPE backend maps a buffer and syncs it. Memfds stand in for dma-bufs here, and
// tests/vm/snpe_test.cc has real ones.
#include <gmock/gmock.h>
#include <linux/dma-buf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <thread>

#include "backends/snpe/snpe_backend.h"
#include "graph/opaque.h"
#include "shm/buffer.h"
#include "tests/support/onnx_text.h"
#include "tests/vendors/common/simulation.h"

// Keeps who owns a buffer in its file position, where the simulator looks for it.
extern "C" int ioctl(int fd, unsigned long command, ...) noexcept {
  va_list arguments;
  va_start(arguments, command);
  void* const argument = va_arg(arguments, void*);
  va_end(arguments);
  if (command != DMA_BUF_IOCTL_SYNC)
    return static_cast<int>(syscall(SYS_ioctl, fd, command, argument));
  const bool ends = (static_cast<dma_buf_sync*>(argument)->flags & DMA_BUF_SYNC_END) != 0;
  EXPECT_EQ(lseek(fd, 0, SEEK_CUR), ends ? 0 : 1) << "the brackets do not pair";
  lseek(fd, ends ? 1 : 0, SEEK_SET);
  return 0;
}

namespace nnmux::testing {
namespace {

class PretendDmaBuf final : public Buffer {
 public:
  std::span<std::byte> bytes() const override { return memory_->bytes(); }
  int fd() const override { return memory_->fd(); }
  uint64_t identity() const override { return memory_->identity(); }
  bool is_dma_buf() const override { return true; }

 private:
  const std::unique_ptr<Buffer> memory_ = CreateBuffer(16384).value();
};

struct Place {
  float* data() const { return reinterpret_cast<float*>(buffer->bytes().data() + offset); }

  std::shared_ptr<const Buffer> buffer = std::make_shared<PretendDmaBuf>();
  size_t offset = 0;
};

struct PlacedRequest final : Request {
  std::shared_ptr<const Buffer> BufferAt(const std::byte* address) const override {
    return address == inputs[0] ? from.buffer : to.buffer;
  }
  void Complete(absl::Status result) override { status = std::move(result); }

  Place from;
  Place to;
  absl::Status status = absl::UnknownError("it never ended");
};

class Mapping : public ::testing::Test {
 protected:
  Mapping() { simulation.Inject("pretend_dma_bufs", "fail 1"); }

  void Load(const std::map<std::string, std::string>& settings = {},
            const std::map<std::string, std::string>& file_settings = {},
            const std::string& library = "libSNPE.so") {
    execution.reset();
    environment.settings = settings;
    environment.settings["library"] = NNMUX_SIMULATED "/snpe/" + library;
    module = snpe::OpenBackend(environment).value();
    const std::string file = WrapModel("PK\3\4dlc.metadata",
                                       OnnxModel(OnnxInput("x", ElementType::kFloat32, "2") +
                                                 OnnxNode("Neg", {"x"}, {"y"}) + OnnxOutput("y")),
                                       file_settings);
    const OpaqueModel model{
        "dlc", {{"model.dlc", Tensor::Copy(ElementType::kUint8, {std::ssize(file)}, file.data())}}};
    const OpaqueFacts facts = module.backend->Describe(model.ToGraph()).value();
    const std::vector<Shape> shapes = {{2}};
    execution = module.backend->Compile(model.ToGraph(facts))
                    .value()
                    ->Specialize(shapes)
                    .value()
                    ->NewExecution();
  }

  absl::Status Start(const Place& from, const Place& to) const {
    PlacedRequest request;
    request.from = from;
    request.to = to;
    request.inputs = {reinterpret_cast<std::byte*>(from.data())};
    request.outputs = {{reinterpret_cast<std::byte*>(to.data()), 8}};
    execution->Start(request);
    for (const Place& place : {from, to}) {
      EXPECT_EQ(lseek(place.buffer->fd(), 0, SEEK_CUR), 0) << "the CPU did not get it back";
    }
    return request.status;
  }

  // How many of the two tensors the DSP used in place.
  int64_t Run(const Place& from, const Place& to) {
    from.data()[1] = static_cast<float>(++runs);
    EXPECT_EQ(Start(from, to), absl::OkStatus());
    EXPECT_EQ(to.data()[1], -runs);
    return simulation.Events("execute").back().Number("mapped");
  }

  Simulation simulation;
  ModuleEnvironment environment;
  OpenedModule module;
  std::unique_ptr<Execution> execution;
  int runs = 0;
};

TEST_F(Mapping, BuffersInACycleAreRegisteredOnce) {
  Load();
  const Place frames[] = {{}, {.offset = 4096 + 128}, {}};
  const Place result;
  for (int round = 0; round < 3; ++round) {
    for (const Place& frame : frames) EXPECT_EQ(Run(frame, result), 2);
  }
  // On a stalled machine a mapping may expire.
  EXPECT_THAT(simulation.Events("register").size(),
              ::testing::AllOf(::testing::Ge(4), ::testing::Lt(9)));
}

TEST_F(Mapping, WhatTheDspCannotUseIsCopied) {
  Load();
  const Place memfd{CreateBuffer(4096).value()};
  EXPECT_EQ(Run(memfd, {}), 1);
  EXPECT_EQ(Run({}, memfd), 1);
  EXPECT_EQ(Run({.offset = 64}, {}), 1);
  const Place both;
  EXPECT_EQ(Run(both, {both.buffer, 128}), 2);
  EXPECT_EQ(Run(both, {both.buffer, 64}), 0) << "the CPU writes to the input's buffer";
}

TEST_F(Mapping, ARefusedBufferIsCopiedAndTheOthersStayMapped) {
  Load();
  const Place good;
  const Place refused;
  const Place result;
  EXPECT_EQ(Run(good, result), 2);
  simulation.Inject("register", "once fail 9003");
  EXPECT_EQ(Run(refused, result), 1);
  EXPECT_EQ(Run(good, result), 2);
}

TEST_F(Mapping, APortHasAtMost32Mappings) {
  Load();
  const Place frames;
  const Place result;
  for (size_t index = 0; index < 40; ++index) Run({frames.buffer, 128 * index}, result);
  for (const Simulation::Event& event : simulation.Events("register")) {
    EXPECT_LE(event.Number("count"), 32);
  }
}

TEST_F(Mapping, AnIdleModelLetsGoOfABuffer) {
  Load();
  const Place frame;
  EXPECT_EQ(Run(frame, {}), 2);
  for (int tries = 0; tries < 3000 && frame.buffer.use_count() > 1; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_EQ(frame.buffer.use_count(), 1);
  EXPECT_EQ(Run(frame, {}), 2);
}

TEST_F(Mapping, AFailedRunGivesTheBuffersBack) {
  Load();
  simulation.Inject("job", "once fail 911");
  EXPECT_THAT(Start({}, {}).ToString(), ::testing::HasSubstr("the DSP has crashed"));
  EXPECT_EQ(Run({}, {}), 2);
}

TEST_F(Mapping, NothingIsMappedWithAConversionAnotherRuntimeOrAnOldVersion) {
  Load({}, {{"encoding", "tf8"}, {"scale", "1"}, {"zero", "128"}});
  EXPECT_EQ(Run({}, {}), 0);
  Load({{"runtimes", "gpu,dsp"}});
  EXPECT_EQ(Run({}, {}), 0);
  Load({}, {{"runtimes", "cpu"}});
  EXPECT_EQ(Run({}, {}), 0);
  Load({{"map_dma_bufs", "false"}});
  EXPECT_EQ(Run({}, {}), 0);
  Load({}, {}, "libSNPE-2.5.so");
  EXPECT_EQ(Run({}, {}), 0);
}

}  // namespace
}  // namespace nnmux::testing
