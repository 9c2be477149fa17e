// Clients that are killed or stopped, or that never look at what the daemon tells them.
#include <csignal>

#include "tests/stress/soak.h"
#include "tests/stress/summing_client.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using channel::Kind;
using client::Handle;

// victims/victims.cc, with its model.
struct Victims {
  Victims(const Site& site, Dice& dice, int64_t count, const char* harm)
      : process({NNMUX_VICTIMS, site.socket(), folder.Write("summing.onnx", SummingModel()),
                 Cat(dice.engine()), Cat(count), harm}) {}

  TempFolder folder;
  Process process;
};

void Kill(Site& site, Dice& dice, int64_t count) {
  Victims victims(site, dice, count, "kill");
  EXPECT_EQ(victims.process.Wait(), 0) << victims.process.Output();
}

// Connecting needs the event loop, and the model is the one that the others were loading.
void ExpectServesANewcomer(const Site& site) {
  const auto start = std::chrono::steady_clock::now();
  const SummingClient newcomer(site);
  const auto memory = CreateBuffer(sizeof(Summing)).value();
  const Handle buffer = newcomer.Ask(Kind::kAddBuffer, {memory->fd()}).value();
  SummingIn(memory->bytes()).Prepare(3);
  EXPECT_EQ(newcomer.Run(newcomer.BindSumming(newcomer.model, buffer).value().binding),
            absl::OkStatus());
  EXPECT_TRUE(SummingIn(memory->bytes()).IsRight());
  NoteTime("a newcomer's first answer", std::chrono::steady_clock::now() - start, 1s);
}

// `meanwhile` is called while twenty clients are stopped.
void Stop(Site& site, Dice& dice, const std::function<void()>& meanwhile) {
  Victims victims(site, dice, 20, "stop");
  const auto stopped = [&] { return victims.process.Output().ends_with("stopped\n"); };
  ASSERT_TRUE(Eventually([&] { return stopped() || !victims.process.IsRunning(); }, 120s));
  meanwhile();
  victims.process.Signal(SIGUSR1);
  EXPECT_EQ(victims.process.Wait(), 0) << victims.process.Output();
}

void NeverListen(Site& site, Dice& dice) {
  // More than a socket holds by default.
  constexpr int kRuns = 400;
  RawClient deaf(site.socket());
  const Handle binding = deaf.BindCounter(1);
  const UniqueFd notifier = deaf.Open(Kind::kOpenNotifier, binding);
  for (int run = 0; run < kRuns; ++run) {
    deaf.ring->Push({binding, 0, ring::kNotify});
    ASSERT_EQ(deaf.Await(0), absl::OkStatus()) << "run " << run;
  }
  // With no look at the ring either, it overruns its queue or is refused too often.
  const bool on_the_ring = dice.OneIn(2);
  deaf.SetTrips(Counter::kEndless);
  EXPECT_TRUE(Eventually([&] {
    for (uint16_t slot = 0; slot < ring::kSlots; ++slot) {
      if (on_the_ring) {
        deaf.ring->Push({binding, slot, ring::kNotify});
      } else if (!channel::Send(deaf.channel.get(), channel::Request{Kind::kCancel, 1, binding})
                      .ok()) {
        break;
      }
    }
    return !deaf.ring->Farewell().empty();
  }));
  ExpectServesANewcomer(site);
}

// Far above what twenty clients hold, and a sanitizer's quarantine gains meanwhile.
void ExpectBoundedMemory(Site& site, const std::function<void()>& during) {
  constexpr size_t kMostGrowth = size_t{16} << 20;
  const size_t before = site.daemon().process().ResidentBytes();
  during();
  EXPECT_LT(site.daemon().process().ResidentBytes(), before + kMostGrowth);
}

const SoakFault kKilled("killed clients", [](Site& site, Dice& dice) { Kill(site, dice, 32); });
const SoakFault kStopped("stopped clients", [](Site& site, Dice& dice) {
  Stop(site, dice, [&] { ExpectServesANewcomer(site); });
});
const SoakFault kDeaf("unread completions", NeverListen);

TEST(Clients, KilledAtAnyPointLeaveNothingBehind) {
  constexpr int64_t kBetweenChecks = 128;
  Dice dice = SeededDice();
  Site site;
  for (int64_t left = Count(400, 20'000); left > 0 && !HasFailure(); left -= kBetweenChecks) {
    Kill(site, dice, std::min(left, kBetweenChecks));
    ASSERT_TRUE(site.Recovers()) << "with " << left << " to go";
  }
}

TEST(Clients, StoppedAtAnyPointHoldUpNobody) {
  Dice dice = SeededDice();
  Site site;
  for (int64_t stopped = 0; stopped < Count(20, 500) && !HasFailure(); stopped += 20) {
    Stop(site, dice, [&] {
      ExpectServesANewcomer(site);
      ExpectBoundedMemory(site, [] { std::this_thread::sleep_for(200ms); });
      ExpectServesANewcomer(site);
    });
    ASSERT_TRUE(site.Recovers());
  }
}

TEST(Clients, ThatNeverReadCompletionsHoldUpNobody) {
  Dice dice = SeededDice();
  Site site;
  for (int64_t round = 0; round < Count(20, 500) && !HasFailure(); ++round) {
    ExpectBoundedMemory(site, [&] { NeverListen(site, dice); });
    ASSERT_TRUE(site.Recovers());
  }
}

}  // namespace
}  // namespace nnmux::testing
