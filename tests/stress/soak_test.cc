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

// A process's resident memory, in KiB.
struct Resident {
  static Resident Of(const Process& process) {
    Resident resident;
    std::ifstream status(Cat("/proc/", process.pid(), "/status"));
    for (std::string word; status >> word;) {
      if (word == "VmRSS:") status >> resident.all;
      if (word == "RssFile:") status >> resident.data;
    }
    resident.data = resident.all - resident.data;
    return resident;
  }

  int64_t all = 0;
  // All but the pages of the program and its libraries. Those cannot leak, and the kernel maps and
  // drops them as it likes, hundreds of KiB at a time.
  int64_t data = 0;
};

int64_t Median(std::vector<Resident> samples, int64_t Resident::*part) {
  std::ranges::sort(samples, {}, part);
  return samples.at(samples.size() / 2).*part;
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
        EXPECT_NO_THROW(fault->round(*site_, dice));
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

  // Returns the daemon's memory after each batch, at rest.
  std::vector<Resident> PlayUntil(Clock::time_point end) {
    std::vector<Resident> resident;
    do {
      const std::vector<const SoakFault*> batch = NextBatch();
      Play(batch);
      const ::testing::AssertionResult recovered = site_->Recovers();
      has_recovered_ = recovered;
      EXPECT_TRUE(recovered) << "after " << batch.front()->name << ", " << batch.back()->name;
      std::this_thread::sleep_for(kRest);
      resident.push_back(Resident::Of(site_->daemon().process()));
    } while (Clock::now() < end && has_recovered_);
    return resident;
  }

  Dice dice_ = SeededDice();
  std::optional<Site> site_;
  std::vector<const SoakFault*> deck_;
  std::map<std::string, int64_t> rounds_;
  bool has_recovered_ = true;  // Any other failure leaves the rest of the run worth having.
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
  std::vector<Resident> medians;
  for (int window = 1; window <= kWindows && has_recovered_; ++window) {
    const std::vector<Resident> samples = PlayUntil(start + length * window / kWindows);
    medians.push_back({Median(samples, &Resident::all), Median(samples, &Resident::data)});
    std::printf(
        "to %4ld s: %ld KiB resident, %ld of data (medians of %zu); %ld answers to the bystander\n",
        (Clock::now() - start) / 1s, medians.back().all, medians.back().data, samples.size(),
        site_->bystander_answers());
    std::fflush(stdout);
  }
  for (const auto& [name, count] : rounds_) std::printf("%s: %ld rounds\n", name.c_str(), count);
  ASSERT_TRUE(has_recovered_);
  const Resident& early = medians[kWarmUpWindows];
  const auto growth_of = [&](int64_t Resident::*part) {
    return static_cast<double>(medians.back().*part - early.*part) / early.all;
  };
  const double growth = growth_of(&Resident::data);
  std::printf(
      "resident memory grew by %.2f%% after the warm-up, and by %.2f%% with the pages of code\n",
      100 * growth, 100 * growth_of(&Resident::all));
#if defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "growth is not judged, as the sanitizer keeps freed memory";
#endif
  EXPECT_LT(growth, kMostGrowth);
}

}  // namespace
}  // namespace nnmux::testing
