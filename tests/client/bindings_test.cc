// Buffers, bindings and the ring, through the library.
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include <thread>

#include "client/lib/spin.h"
#include "tests/daemon/fixture.h"

namespace nnmux::testing {
namespace {

using Bindings = DaemonTest;

bool IsReadable(int fd, int timeout_ms) {
  pollfd entry = {.fd = fd, .events = POLLIN};
  return poll(&entry, 1, timeout_ms) == 1;
}

UniqueFd Memfd(off_t size, int seals) {
  UniqueFd fd(memfd_create("nnmux-test", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  EXPECT_EQ(ftruncate(fd.get(), size), 0);
  EXPECT_EQ(fcntl(fd.get(), F_ADD_SEALS, seals), 0);
  return fd;
}

TEST_F(Bindings, ReadAndWriteTheClientsMemoryAndNothingElse) {
  const Model model = Load(client_, ReluModel());
  EXPECT_THAT(model.OutputShapes({{2}}), ElementsAre(Dims{2}));
  const Buffer buffer = client_.CreateBuffer(6 * sizeof(float));
  const Binding binding = model.Bind({Region(buffer, 4, 8, {2})}, {Region(buffer, 12, 12)});
  EXPECT_EQ(binding.output_shape(0), Dims{2});
  float* data = buffer.data<float>();
  for (const float value : {1.0f, 2.0f}) {
    std::fill_n(data, 6, -9);
    data[2] = value;
    binding.Run();
    EXPECT_THAT(Floats(data, data + 6), ElementsAre(-9, -9, value, 0, value, -9));
  }
  const nnmux_times times = binding.times();
  EXPECT_GT(times.submitted_ns, 0);
  EXPECT_LE(times.submitted_ns, times.started_ns);
  EXPECT_LT(times.started_ns, times.finished_ns);
  EXPECT_EQ(Status("/clients/0/runs"), 2);
}

TEST_F(Bindings, UseImportedMemory) {
  const UniqueFd fd = Memfd(8, F_SEAL_SHRINK);
  const Buffer buffer = client_.ImportBuffer(fd.get());
  float value = 5;
  ASSERT_EQ(pwrite(fd.get(), &value, 4, 0), 4);
  Load(client_, ReluModel()).Bind({Region(buffer, 0, 4, {1})}, {Region(buffer, 4, 4)}).Run();
  value = 0;
  ASSERT_EQ(pread(fd.get(), &value, 4, 4), 4);
  EXPECT_EQ(value, 5);
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "F_SEAL_SHRINK",
                    [&] { client_.ImportBuffer(Memfd(8, 0).get()); }));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "fd -1", [&] { client_.ImportBuffer(-1); }));
}

TEST_F(Bindings, TakeEmptyTensors) {
  const Buffer empty = client_.CreateBuffer(0);
  const Binding binding = Load(client_, ReluModel()).Bind({Region(empty, {0})}, {Region(empty)});
  binding.Run();
  EXPECT_EQ(binding.output_shape(0), Dims{0});
}

TEST_F(Bindings, RefuseBadRegions) {
  const Model model = Load(client_, ReluModel());
  const UniqueFd fd = Memfd(64, F_SEAL_SHRINK);
  const Buffer buffer = client_.ImportBuffer(fd.get());
  const Buffer alias = client_.ImportBuffer(fd.get());
  const Buffer foreign = Client(daemon_.socket()).CreateBuffer(64);
  const Region input(buffer, 0, 16, {4});
  const Region output(buffer, 16, 16);
  const auto refuses = [&](const Region& source, const Region& target, const char* text,
                           nnmux_code code = NNMUX_INVALID_ARGUMENT) {
    return Fails(code, text, [&] { model.Bind({source}, {target}); });
  };
  EXPECT_TRUE(refuses({buffer, 52, 16, {4}}, output, "input 'x': offset 52 and size 16 reach"));
  EXPECT_TRUE(refuses(input, {buffer, 68, 0}, "output 'y': offset 68"));
  EXPECT_TRUE(refuses(input, {buffer, 16, SIZE_MAX - 7}, "which has 64 bytes"));
  EXPECT_TRUE(refuses({buffer, SIZE_MAX - 3, 16, {4}}, output, "which has 64 bytes"));
  EXPECT_TRUE(refuses(input, {buffer, 18, 16}, "expected a multiple of 4"));
  EXPECT_TRUE(refuses({buffer, 0, 12, {4}}, output, "needs 16 bytes, but its region has 12"));
  EXPECT_TRUE(
      refuses({buffer, 0, 16, {int64_t{1} << 62}}, output, "input 'x'", NNMUX_RESOURCE_EXHAUSTED));
  EXPECT_TRUE(refuses(input, {buffer, 16, 12}, "output 'y' is float32[4], which needs 16 bytes",
                      NNMUX_OUTPUT_TOO_SMALL));
  EXPECT_TRUE(refuses(input, {buffer, 12, 16}, "output 'y' overlaps input 'x'"));
  EXPECT_TRUE(refuses(input, {alias, 0, 16}, "overlaps"));
  EXPECT_TRUE(refuses(input, Region(foreign), "outputs[0].buffer belongs to another client"));
  EXPECT_TRUE(
      Fails(NNMUX_INVALID_ARGUMENT, "output 'y' is missing", [&] { model.Bind({input}, {}); }));
}

TEST_F(Bindings, LetInputsOverlapButNotOutputs) {
  const Buffer buffer = client_.CreateBuffer(64);
  const Region row(buffer, 0, 12, {1, 3});
  Load(client_, SubtractModel()).Bind({row, row}, {Region(buffer, 12, 12)}).Run();
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "output 'negated' overlaps output 'y'", [&] {
    Load(client_, TwoOutputModel()).Bind({row}, {Region(buffer, 16, 12), Region(buffer, 24, 12)});
  }));
}

TEST_F(Bindings, ReportShapesThatDependOnTheData) {
  const Model model = Load(client_, NonZeroModel());
  EXPECT_THAT(model.OutputShapes({{4}}), ElementsAre(std::nullopt));
  const Buffer input = client_.CreateBuffer(16);
  const Buffer output = client_.CreateBuffer(16);
  const Binding binding = model.Bind({Region(input, {4})}, {Region(output)});
  EXPECT_EQ(binding.output_shape(0), std::nullopt);

  std::fill_n(input.data<float>() + 1, 3, 1);
  EXPECT_TRUE(Fails(NNMUX_OUTPUT_TOO_SMALL, "output 'where' is int64[1,3], which needs 24 bytes",
                    [&] { binding.Run(); }));
  EXPECT_EQ(binding.output_size(0), 24);
  input.data<float>()[2] = 0;
  binding.Run();
  EXPECT_EQ(binding.output_shape(0), (Dims{1, 2}));
  EXPECT_EQ(output.data<int64_t>()[1], 3);
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "no output 1", [&] { binding.output_shape(1); }));
}

TEST_F(Bindings, SurviveBadAndChangingIndices) {
  constexpr int64_t kCount = 64;
  const Buffer input = client_.CreateBuffer(kCount * sizeof(int64_t));
  const Buffer output = client_.CreateBuffer(kCount * sizeof(float));
  const Binding binding =
      Load(client_, LookupModel()).Bind({Region(input, {kCount})}, {Region(output)});
  volatile int64_t& last = input.data<int64_t>()[kCount - 1];
  last = 3;
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "Gather", [&] { binding.Run(); }));

  const std::jthread scribbler([&](const std::stop_token& stop) {
    for (int64_t turn = 0; !stop.stop_requested(); ++turn) last = turn % 2 == 0 ? 2 : turn << 30;
  });
  for (int run = 0; run < 300; ++run) {
    const nnmux_code code = nnmux_run(binding.get());
    ASSERT_TRUE(code == NNMUX_INVALID_ARGUMENT ||
                (code == NNMUX_OK && output.data<float>()[kCount - 1] == 30));
  }
}

TEST_F(Bindings, HaveAnFdThatIsReadableExactlyWhileAResultWaits) {
  const Counter counter(client_, 0);
  const int fd = counter.binding.fd();
  EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "no run", [&] { counter.binding.Wait(); }));
  for (int64_t trips = 1; trips < 100; ++trips) {
    *counter.input.data<int64_t>() = trips;
    counter.binding.Run();
    ASSERT_FALSE(IsReadable(fd, 0));
    counter.binding.Submit();
    ASSERT_TRUE(IsReadable(fd, 20'000));
    ASSERT_TRUE(counter.binding.Poll());
    ASSERT_EQ(counter.total(), trips);
  }
}

TEST_F(Bindings, RunOneRequestAtATimeAndAreCancelledWhenFreed) {
  // One for each of the daemon's threads, so that one left running would stop all else.
  const Counter endless[] = {{client_, Counter::kEndless}, {client_, Counter::kEndless}};
  for (const Counter& counter : endless) counter.binding.Submit();
  const Binding& binding = endless[0].binding;
  EXPECT_FALSE(binding.Poll());
  EXPECT_FALSE(binding.Wait(10));
  EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "not been collected", [&] { binding.Submit(); }));
  EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "not been collected", [&] { binding.Run(); }));
}

TEST_F(Bindings, MayBeFreedTheMomentTheyAreSubmitted) {
  const Model model = Load(client_, CountingModel());
  const Counter first(client_, Counter::kEndless);
  for (int round = 0; round < 200; ++round) {
    model.Bind({Region(first.input)}, {Region(first.output)}).Submit();
  }
  EXPECT_TRUE(Eventually([&] { return Status("/bindings") == 1; }));
}

TEST_F(Bindings, RunInManyThreadsAndProcesses) {
  std::vector<std::unique_ptr<Process>> processes;
  std::vector<std::jthread> threads;
  for (int index = 0; index < 6; ++index) {
    processes.push_back(StartClient("check"));
    threads.emplace_back([&, index] {
      const Counter counter(client_, 0);
      for (int run = 0; run < 1000; ++run) {
        *counter.input.data<int64_t>() = index + run % 7;
        if (run % 2 == 0) {
          counter.binding.Run();
        } else {
          counter.binding.Submit();
          counter.binding.Wait();
        }
        ASSERT_EQ(counter.total(), index + run % 7);
      }
    });
  }
  for (const auto& process : processes) EXPECT_EQ(process->Wait(), 0) << process->Output();
}

TEST_F(Bindings, AndBuffersAreLimited) {
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "limits.mapped_memory",
                    [&] { client_.CreateBuffer(size_t{1} << 44); }));
  const Model model = Load(client_, CountingModel());
  const Counter counter(client_, 1);
  std::vector<Binding> bindings;
  const auto bind = [&] {
    bindings.push_back(model.Bind({Region(counter.input)}, {Region(counter.output)}));
  };
  for (int count = 1; count < 1024; ++count) bind();
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "1024 bindings", bind));
  bindings.pop_back();
  bind();
  bindings.back().Run();
  EXPECT_EQ(counter.total(), 1);
}

TEST(Spin, OnlyWhileItPays) {
  const auto plan = [](int64_t microseconds, bool core_is_free, bool awake, int own_cpu) {
    return client::PlanSpin({microseconds * 1000, /*cpu=*/0, core_is_free}, awake, own_cpu);
  };
  EXPECT_GT(plan(1, false, true, 1).nanoseconds, 1000);
  EXPECT_FALSE(plan(1, false, true, 1).yielding);
  EXPECT_TRUE(plan(1, false, true, 0).yielding);
  EXPECT_TRUE(client::PlanSpin({1000, /*cpu=*/-1}, true, 1).yielding);
  EXPECT_EQ(plan(1, true, false, 1).nanoseconds, 0);
  EXPECT_GT(plan(500, true, true, 1).nanoseconds, 500'000);
  EXPECT_EQ(plan(500, false, true, 1).nanoseconds, 0);
  EXPECT_EQ(plan(500, true, true, 0).nanoseconds, 0);
  EXPECT_EQ(plan(10'000, true, true, 1).nanoseconds, 0);
  EXPECT_EQ(client::PlanSpin({}, true, 1).nanoseconds, 0);
}

}  // namespace
}  // namespace nnmux::testing
