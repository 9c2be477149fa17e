// Every fault that has a SoakFault, at random and two at a time, against one daemon. Its resident
// memory must not grow. NNMUX_SOAK_SECONDS sets the length, and runs it in a short run too.
#include "tests/stress/soak.h"

#include <algorithm>
#include <fstream>
#include <future>

#include "tests/stress/injector.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The run is cut into this many windows. The first few are the warm-up, and the next is compared
// with the last.
constexpr int kWindows = 6;
constexpr int kWarmUpWindows = 2;
constexpr double kMostGrowth = 0.01;
// Between batches. The daemon trims its heap 100 ms after the last release.
constexpr auto kRest = 300ms;

SiteOptions OptionsForAll() {
  // So that no worker is left when the faults have passed.
  SiteOptions options = {.config = "workers.idle_timeout = '100ms'\n",
                         .environment = Injector::ForSoak().environment()};
  for (const SoakFault* fault : SoakFault::All()) {
    if (fault->settings != nullptr) fault->settings(options);
  }
  return options;
}

size_t Median(std::vector<size_t> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

class Soak : public ::testing::Test {
 protected:
  void Play(const std::vector<const SoakFault*>& faults) {
    std::vector<std::future<void>> rounds;
    for (const SoakFault* fault : faults) {
      ++rounds_[fault->name];
      rounds.push_back(std::async(std::launch::async, [this, fault, seed = dice_.engine()] {
        SCOPED_TRACE(fault->name);
        Dice dice(seed);
        fault->round(*site_, dice);
      }));
    }
    for (std::future<void>& round : rounds) round.get();
  }

  // Each fault comes once before any comes again, so all windows have the same mix.
  std::vector<const SoakFault*> NextBatch() {
    if (deck_.empty()) {
      deck_ = SoakFault::All();
      std::ranges::shuffle(deck_, dice_.engine);
    }
    std::vector<const SoakFault*> batch = {deck_.back()};
    deck_.pop_back();
    const auto other = std::ranges::find(deck_, SoakFault::kAny, &SoakFault::company);
    if (batch[0]->company == SoakFault::kAny && other != deck_.end()) {
      batch.push_back(*other);
      deck_.erase(other);
    }
    return batch;
  }

  // Returns the daemon's resident bytes after each batch, at rest.
  std::vector<size_t> PlayUntil(Clock::time_point end) {
    std::vector<size_t> resident;
    do {
      const std::vector<const SoakFault*> batch = NextBatch();
      Play(batch);
      EXPECT_TRUE(site_->Recovers())
          << "after " << batch.front()->name << ", " << batch.back()->name;
      std::this_thread::sleep_for(kRest);
      resident.push_back(site_->daemon().process().ResidentBytes());
    } while (Clock::now() < end && !HasFailure());
    return resident;
  }

  Dice dice_ = SeededDice();
  std::optional<Site> site_;
  std::vector<const SoakFault*> deck_;
  std::map<std::string, int64_t> rounds_;
};

TEST_F(Soak, MemoryDoesNotGrowWithEveryFaultMixedIn) {
  const char* const given = std::getenv("NNMUX_SOAK_SECONDS");
  if (given == nullptr && !IsLongRun()) GTEST_SKIP() << "the soak is part of the long run";
  const std::chrono::milliseconds length = given != nullptr ? std::stoi(given) * 1s : 30min;

  site_.emplace(OptionsForAll());
  // The baseline includes the threads that the daemon keeps for each backend that has been used.
  for (const SoakFault* fault : SoakFault::All()) Play({fault});
  site_->AwaitNoWorkers();
  site_->TakeBaseline();

  const Clock::time_point start = Clock::now();
  std::vector<size_t> medians;
  for (int window = 1; window <= kWindows && !HasFailure(); ++window) {
    const std::vector<size_t> resident = PlayUntil(start + length * window / kWindows);
    medians.push_back(Median(resident));
    std::printf(
        "to %4ld s: resident %zu KiB (median of %zu, from %zu to %zu), %ld answers to the "
        "bystander\n",
        (Clock::now() - start) / 1s, medians.back() >> 10, resident.size(),
        std::ranges::min(resident) >> 10, std::ranges::max(resident) >> 10,
        site_->bystander_answers());
    std::fflush(stdout);
  }
  for (const auto& [name, count] : rounds_) std::printf("%s: %ld rounds\n", name.c_str(), count);
  ASSERT_FALSE(HasFailure());
  const double growth = static_cast<double>(medians.back()) / medians[kWarmUpWindows] - 1;
  std::printf("growth after the warm-up: %.2f%%\n", 100 * growth);
#if defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "growth is not judged, as the sanitizer keeps freed memory";
#endif
  EXPECT_LT(growth, kMostGrowth);
}

}  // namespace
}  // namespace nnmux::testing
