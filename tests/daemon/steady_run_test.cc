// Both ends of a bound run in one process, where every allocation can be counted.
#include <gtest/gtest.h>

#include <thread>

#include "daemon/core/binding.h"
#include "daemon/core/core.h"
#include "daemon/core/stream.h"
#include "tests/allocations/count.h"
#include "tests/daemon/test_models.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;

TEST(SteadyRun, AllocatesNothing) {
  const auto core = Core::Create({.threads = 1}).value();
  const Peer peer{.tenant = std::shared_ptr<Tenant>(new Tenant{"test"})};
  const auto session = core->sessions.Open(peer, ring::Consumer::Create().value()).value();
  const int doorbell = session->ring()->doorbell_fd();
  const auto client =
      ring::Producer::Attach(UniqueFd(dup(session->ring()->memory_fd())), UniqueFd(dup(doorbell)))
          .value();
  ASSERT_TRUE(core->pool->AddDoorbell(doorbell).ok());
  core->inbox->Add(*session, /*channel=*/-1);

  const std::string bytes = MatMulModel(16);
  SealedFile file = SealedFile::CopyBytes(std::as_bytes(std::span(bytes))).value();
  const auto model =
      core->models
          .Load({std::move(file)}, core->devices.Choose("cpu", "").value(), nullptr, nullptr)
          .value();
  const Handle buffer = session
                            ->Add(std::make_shared<HeldBuffer>(
                                HeldBuffer{session->NewCharge(), CreateBuffer(128).value()}))
                            .value();
  const Shape shape = {1, 16};
  const RegionArgument input[] = {{{.shape = shape}, buffer, 0, 64}};
  const RegionArgument output[] = {{{}, buffer, 64, 64}};
  auto made = Binding::Create(session, {model}, input, output, *core).value();
  const Handle binding = session->Add(core->reaper.Share(std::move(made))).value();

  // Two frames of a stream that feeds y back to x, each with a deadline.
  const StreamArguments arguments = {.feedback = {{"y", "x", shape}}};
  const std::shared_ptr<Stream> stream =
      Stream::Create(*core, model, arguments, session->NewCharge()).value();
  Handle frames[2];
  for (Handle& frame : frames) {
    made = Binding::Create(session, {model, stream}, {}, {}, *core).value();
    frame = session->Add(core->reaper.Share(std::move(made))).value();
  }

  const auto run = [&](int times) {
    for (int index = 0; index < times; ++index) {
      if (index % 100 == 0) std::this_thread::sleep_for(1ms);  // Takes the doorbell's path too.
      client->Push({binding, 0});
      ASSERT_TRUE(client->Sleep(0, 20s));
      ASSERT_EQ(client->record(0).code, 0);
      for (const uint16_t slot : {1, 2})
        client->Push({.binding = frames[slot - 1], .slot = slot, .deadline_ns = 20'000'000'000});
      for (const uint16_t slot : {1, 2}) ASSERT_TRUE(client->Sleep(slot, 20s));
      ASSERT_EQ(client->record(2).code, 0);
    }
  };
  run(3);
  const int64_t before = AllocationCount();
  EXPECT_GT(before, 0);
  run(1000);
  EXPECT_EQ(AllocationCount(), before);

  core->inbox->Remove(*session);
  core->sessions.Close(*session);
  while (!core->activity.idle()) std::this_thread::yield();
}

}  // namespace
}  // namespace nnmux::testing
