// The compilation cache on a disk that fails, and with entries that are damaged. Plugins have no
// use of the cache, so the module of tests/workers stands in for a driver.
#include <csignal>
#include <fstream>
#include <future>

#include "base/files.h"
#include "tests/stress/injector.h"
#include "tests/stress/node_model.h"
#include "tests/stress/soak.h"

namespace nnmux::testing {
namespace {

namespace fs = std::filesystem;
using inject::Effect;
using Files = std::map<std::string, std::string>;

constexpr char kBriefIdleness[] = "workers.idle_timeout = '10ms'";

std::string Settings(const std::string& folder) {
  return Cat("workers.module_folders = ['" NNMUX_TEST_MODULES "']\ncache.folder = '", folder,
             "'\n");
}

// Compiles a model whose answer rests on every byte of the entry `key`, and checks that answer.
api::Model LoadAndCheck(const Client& client, int key) {
  api::Model model =
      Load(client, NodeModel("Act", Cat("attribute { name: 'cached' i: ", key, " }")),
           {.device = "faulty"});
  const Floats x = {0, 1};
  EXPECT_THAT(model.InferInline({TensorView::Of(x, {2})})[0].ToVector<float>(),
              ElementsAre(4096 * key, 4096 * key + 1));
  return model;
}

// A device keeps one thread from its first use.
void WarmUp(Site& site) {
  {
    const Client client(site.socket());
    LoadAndCheck(client, 1);
  }
  site.AwaitNoWorkers();
  site.TakeBaseline();
}

Files FilesIn(const TempFolder& folder) {
  Files files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.path()))
    files[entry.path().filename()] = ReadFile(entry.path()).value();
  return files;
}

void Empty(const TempFolder& folder) {
  for (const auto& [name, bytes] : FilesIn(folder)) fs::remove(folder / name);
}

constexpr uint32_t kFileCalls =
    inject::kOpen | inject::kRead | inject::kWrite | inject::kFsync | inject::kRename;
// Looking the entry up, creating a file, two writes and a rename.
constexpr int kLeastSteps = 5;

constexpr inject::Fault kDiskFaults[] = {
    {.calls = kFileCalls, .error = ENOSPC, .lasts = true},
    {.calls = kFileCalls, .error = EIO},
    {.calls = kFileCalls, .error = EIO, .lasts = true},
    {.calls = kFileCalls, .error = ENOSPC, .effect = Effect::kShortWrite}};

// Fails each step in turn of storing an entry and of finding it.
void SweepDiskFault(Site& site, Injector& injector, const TempFolder& cache, inject::Fault fault) {
  injector.WatchFolder(cache.path());
  Empty(cache);
  const Client client(site.socket());
  const api::Model keeps_the_worker = LoadAndCheck(client, 1);
  const Files whole = FilesIn(cache);
  ASSERT_EQ(whole.size(), 1);
  for (const bool is_cached : {false, true}) {
    for (fault.nth = 1;; ++fault.nth) {
      SCOPED_TRACE(Cat("error ", fault.error, " at step ", fault.nth));
      if (!is_cached) Empty(cache);
      injector.Arm(fault);
      LoadAndCheck(client, 1);
      if (!injector.Disarm()) break;
      EXPECT_TRUE(FilesIn(cache) == whole || (!is_cached && FilesIn(cache).empty()));
      LoadAndCheck(client, 1);
      EXPECT_TRUE(FilesIn(cache) == whole);
    }
    EXPECT_GT(fault.nth, is_cached ? 2 : kLeastSteps);
  }
}

TEST(Cache, ADiskThatFailsAtAnyStepCostsOnlyTheEntry) {
  const TempFolder cache;
  Injector injector;
  Site site(
      {.config = Settings(cache.path()) + kBriefIdleness, .environment = injector.environment()});
  WarmUp(site);
  for (const inject::Fault& fault : kDiskFaults) SweepDiskFault(site, injector, cache, fault);
}

TEST(Cache, ADaemonKilledAtAnyStepLeavesNothingForGood) {
  const TempFolder cache;
  const TempFolder folder;  // A killed daemon leaves its scratch folders too.
  Injector injector;
  injector.WatchFolder(cache.path());
  std::vector<std::string> environment = injector.environment();
  environment.push_back("TMPDIR=" + folder.path());
  const std::vector<std::string> flags = {"--threads", "2", "--config",
                                          folder.Write("nnmux.toml", Settings(cache.path()))};
  Files whole;
  for (int step = 1;; ++step) {
    SCOPED_TRACE(Cat("killed at step ", step));
    TestDaemon daemon(flags, "", environment);
    const Client client(daemon.socket(), {.never_reconnect = true});
    LoadAndCheck(client, 1);
    if (step == 1) whole = FilesIn(cache);
    EXPECT_TRUE(FilesIn(cache) == whole);

    Empty(cache);
    injector.Arm({.calls = kFileCalls, .nth = step, .effect = Effect::kKill});
    const bool failed = Fails(NNMUX_UNAVAILABLE, "", [&] { LoadAndCheck(client, 1); });
    ASSERT_EQ(injector.Disarm(), failed);
    if (!failed) {
      EXPECT_GT(step, kLeastSteps);
      break;
    }
    EXPECT_EQ(daemon.process().Wait(), 128 + SIGKILL);
    EXPECT_FALSE(fs::exists(cache / whole.begin()->first));
  }
}

enum class Damage { kBitFlip, kAppend, kSwap };

// The entry of key 1, and what can befall it.
class Victim {
 public:
  Victim(const Client& client, const TempFolder& cache) : client_(client), cache_(cache) {
    Empty(cache);
    keeps_the_worker_ = LoadAndCheck(client, 2);
    another_ = FilesIn(cache).begin()->second;
    Empty(cache);
    LoadAndCheck(client, 1);
    whole_ = FilesIn(cache);
    path_ = cache / whole_.begin()->first;
  }

  // At any moment from before a load to its end.
  void Suffer(Damage damage, Dice& dice) {
    const auto delay = dice.OneIn(4) ? 0 * load_time_ : load_time_ * dice.Between(0, 100) / 100;
    std::jthread vandal([&] {
      std::this_thread::sleep_for(delay);
      Inflict(damage, dice);
    });
    if (delay.count() == 0) vandal.join();
    LoadAndCheck(client_, 1);
    if (vandal.joinable()) vandal.join();
    const auto began = std::chrono::steady_clock::now();
    LoadAndCheck(client_, 1);
    load_time_ = std::chrono::steady_clock::now() - began;
    EXPECT_TRUE(FilesIn(cache_) == whole_);
  }

 private:
  void Inflict(Damage damage, Dice& dice) const {
    const std::string& good = whole_.begin()->second;
    if (damage == Damage::kSwap && dice.OneIn(2))
      return fs::rename(cache_.Write("another", another_), path_);
    std::fstream file(path_, std::ios::in | std::ios::out);
    if (damage == Damage::kBitFlip) {
      const int64_t at = dice.Between(0, std::ssize(good) - 1);
      file.seekp(at).put(static_cast<char>(good[at] ^ (1 << dice.Between(0, 7))));
    } else if (damage == Damage::kAppend) {
      file.seekp(0, std::ios::end) << std::string(dice.Between(1, 5000), 'x');
    } else {
      file << another_;
    }
  }

  const Client& client_;
  const TempFolder& cache_;
  std::optional<api::Model> keeps_the_worker_;
  std::string another_;
  Files whole_;
  std::string path_;
  std::chrono::nanoseconds load_time_{};
};

void SufferMany(Damage damage, Dice dice) {
  const TempFolder cache;
  Site site({.config = Settings(cache.path()) + kBriefIdleness});
  WarmUp(site);
  const Client client(site.socket());
  Victim victim(client, cache);
  for (int64_t round = 0; round < Count(100, 2000) && !::testing::Test::HasFailure(); ++round)
    victim.Suffer(damage, dice);
}

TEST(Cache, AnEntryDamagedDuringALoadIsCompiledAgain) {
  Dice dice = SeededDice();
  std::vector<std::future<void>> kinds;
  for (const Damage damage : {Damage::kBitFlip, Damage::kAppend, Damage::kSwap})
    kinds.push_back(std::async(std::launch::async, SufferMany, damage, Dice(dice.engine())));
  for (std::future<void>& kind : kinds) kind.get();
}

const TempFolder& SoakCache() {
  static const TempFolder kFolder;
  return kFolder;
}

void DamageAnEntry(Site& site, Dice& dice) {
  const Client client(site.socket());
  Victim victim(client, SoakCache());
  for (const Damage damage : {Damage::kBitFlip, Damage::kAppend, Damage::kSwap})
    victim.Suffer(damage, dice);
}

void FailTheDisk(Site& site, Dice& dice) {
  SweepDiskFault(site, Injector::ForSoak(), SoakCache(),
                 kDiskFaults[dice.Between(0, std::ssize(kDiskFaults) - 1)]);
}

const SoakFault kDamaged("a cache entry is damaged", DamageAnEntry, [](SiteOptions& options) {
  options.config.insert(0, Settings(SoakCache().path()));
});
const SoakFault kFailingDisk("the cache's disk fails", FailTheDisk, nullptr, SoakFault::kAlone);

}  // namespace
}  // namespace nnmux::testing
