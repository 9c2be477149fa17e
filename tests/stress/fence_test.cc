// A run that waits for what never comes. tests/vm/fence_test.cc has real fences.
#include <sys/timerfd.h>

#include "tests/stress/injector.h"
#include "tests/stress/soak.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

void MissDeadline(const Counter& counter, RunOptions options, const std::string& cause,
                  Dice& dice) {
  options.deadline = std::chrono::milliseconds(dice.Between(1, 20));
  *counter.output.data<float>() = -1;
  const Clock::time_point began = Clock::now();
  EXPECT_TRUE(Fails(NNMUX_DEADLINE_MISSED, cause, [&] { counter.binding.RunWith(options); }));
  NoteTime("failed after its deadline", Clock::now() - began - options.deadline, 1s);
  EXPECT_EQ(counter.total(), -1);
  counter.binding.Run();
  EXPECT_EQ(counter.total(), 3);
}

void WaitForAFence(Site& site, Dice& dice, int64_t rounds) {
  const Client client(site.socket());
  const UniqueFd fence(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  const Counter patient(client, 3);
  patient.binding.SubmitWith({.deadline = 10min, .fence = fence.get()});
  for (int64_t round = 0; round < rounds; ++round) {
    const Client other(site.socket());
    const Counter counter(other, 3);
    MissDeadline(counter, {.fence = fence.get()}, "deadline", dice);
    // The client leaves while it waits.
    counter.binding.SubmitWith({.deadline = 10min, .fence = fence.get()});
  }
  EXPECT_FALSE(patient.binding.Poll());
  const itimerspec now = {.it_value = {.tv_nsec = 1}};
  timerfd_settime(fence.get(), 0, &now, nullptr);
  patient.binding.Wait();
  EXPECT_EQ(patient.total(), 3);
}

void TakeTimersForFences(SiteOptions& options) {
  Preload(NNMUX_TIMER_AS_FENCE, options.environment);
}

TEST(Fence, ThatNeverSignalsFailsItsRunByTheDeadline) {
  SiteOptions options;
  TakeTimersForFences(options);
  Site site(options);
  Dice dice = SeededDice();
  WaitForAFence(site, dice, Count(12, 400));
}

void FollowARunThatNeverEnds(Site& site, Dice& dice) {
  const Client client(site.socket());
  const Counter endless(client, Counter::kEndless);
  const Counter follower(client, 3);
  endless.binding.Submit();
  MissDeadline(follower, {.after = &endless.binding}, "deadline", dice);
}

TEST(Fence, NorDoesARunWaitLongerForAnother) {
  Site site;
  Dice dice = SeededDice();
  for (int64_t round = 0; round < Count(12, 400); ++round) FollowARunThatNeverEnds(site, dice);
}

const SoakFault kFence(
    "a fence never signals", [](Site& site, Dice& dice) { WaitForAFence(site, dice, 4); },
    TakeTimersForFences);
const SoakFault kFollower("a run follows one that never ends", FollowARunThatNeverEnds);

}  // namespace
}  // namespace nnmux::testing
