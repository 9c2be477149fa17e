// Real plugins that crash, lie or hang. The cells run side by side, each in a worker of its own,
// since a worker that keeps failing is kept waiting for up to a second.
#include <future>

#include "tests/stress/plugin_shelf.h"
#include "tests/stress/soak.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

struct Fault {
  std::string what;
  std::string cause;
};

const std::vector<std::string> kPhases = {"init", "load", "run", "unload"};
const std::vector<Fault> kCrashes = {{"segfault", "was ended by SIGSEGV"},
                                     {"abort", "was ended by SIGABRT"},
                                     {"exit", "exited with status 3"},
                                     {"reply", "sent a malformed message"}};
const std::vector<Fault> kHangs = {
    {"spin", "hung for"}, {"sleep", "hung for"}, {"stop", "hung for"}};

// For work that behaves it must be enough, even on CI's shared machines.
std::chrono::milliseconds HangTimeout() { return IsLongRun() ? 1s : 3s; }

bool Ends(pid_t worker) {
  return Eventually([&] { return !std::filesystem::exists(Cat("/proc/", worker)); });
}

// One plugin, and a client of it.
class Cell {
 public:
  Cell(Site& site, UnrulyPlugin plugin)
      : site_(site), client_(site.socket()), plugin_(std::move(plugin)) {}

  // The fault fails its own request, and the plugin's other models then work again.
  void Suffer(const std::string& phase, const Fault& fault) {
    SCOPED_TRACE(Cat(fault.what, " in ", phase));
    if (phase == "init") {
      const pid_t worker = Neighbour().RunWell();
      neighbour_.reset();
      ASSERT_TRUE(Ends(worker));
      plugin_.OrderAtInit(fault.what);
      Strike("load", plugin_.Model(), fault);
    } else {
      Neighbour().RunWell();
      Strike(phase, plugin_.Model(phase, fault.what), fault);
    }
    const Clock::time_point found = Clock::now();
    Neighbour().RunWell();
    NoteTime("serving again", Clock::now() - found, 2s);
  }

  void EarnQuarantine(const std::string& phase, const Fault& fault) {
    SCOPED_TRACE(Cat(fault.what, " in every ", phase));
    const std::string model = plugin_.Model(phase, fault.what);
    for (int strike = 0; strike < 3; ++strike) {
      Neighbour().RunWell();
      Strike(phase, model, fault);
    }
    const pid_t worker = Neighbour().RunWell();
    EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "quarantined",
                      [&] { PluginRun(client_, model).Provoke(); }));
    EXPECT_EQ(Neighbour().RunWell(), worker);
  }

 private:
  const PluginRun& Neighbour() {
    return neighbour_ ? *neighbour_ : neighbour_.emplace(client_, plugin_.Model());
  }

  // Returns once the daemon has found the fault.
  void Strike(const std::string& phase, const std::string& model, const Fault& fault) {
    const std::string error = Cat("plugin '", plugin_.name, "': the worker ", fault.cause);
    std::optional<PluginRun> run;
    const pid_t worker = phase != "load" ? run.emplace(client_, model).RunWell() : 0;
    const Clock::time_point began = Clock::now();
    if (phase == "unload") {
      run.reset();
      EXPECT_TRUE(Ends(worker));
    } else {
      EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, error, [&] {
        if (run) run->Provoke();
        Load(client_, model);
      }));
    }
    if (fault.cause == kHangs[0].cause)
      NoteTime("killed after the time-out", Clock::now() - began - HangTimeout(), 1s);
    if (phase != "unload") return;
    EXPECT_TRUE(Eventually(
        [&] { return site_.daemon().process().Output().find(error) != std::string::npos; }));
  }

  Site& site_;
  const Client client_;
  const UnrulyPlugin plugin_;
  std::optional<PluginRun> neighbour_;
};

// Meanwhile one more plugin keeps its worker, and answers.
void RunCells(size_t count, std::chrono::milliseconds timeout,
              const std::function<void(Cell&, size_t)>& body) {
  const PluginShelf shelf(count + 1);
  SiteOptions options{.config = "workers.idle_timeout = '10ms'"};
  shelf.AddTo(options, timeout);
  Site site(options);
  ASSERT_TRUE(Eventually(
      [&] { return site.admin().ManageOps("list").find("opening") == std::string::npos; }));
  site.TakeBaseline();
  const Client client(site.socket());
  const PluginRun bystander(client, shelf[count].Model());
  const pid_t worker = bystander.RunWell();

  std::vector<std::future<void>> cells(count);
  for (size_t index = 0; index < count; ++index) {
    cells[index] = std::async(std::launch::async, [&, index] {
      Cell cell(site, shelf[index]);
      body(cell, index);
    });
  }
  for (std::future<void>& cell : cells) {
    while (cell.wait_for(2ms) != std::future_status::ready) EXPECT_EQ(bystander.RunWell(), worker);
    cell.get();
  }
}

void RunGrid(const std::vector<Fault>& faults, std::chrono::milliseconds timeout, int64_t rounds) {
  RunCells(faults.size() * kPhases.size(), timeout, [&](Cell& cell, size_t index) {
    for (int64_t round = 0; round < rounds && !::testing::Test::HasFailure(); ++round)
      cell.Suffer(kPhases[index % kPhases.size()], faults[index / kPhases.size()]);
  });
}

TEST(Plugin, ThatCrashesOrLiesFailsOnlyItsOwnRequests) { RunGrid(kCrashes, 1min, Count(3, 100)); }

// Twelve cells make 12 and 408 hangs.
TEST(Plugin, ThatHangsIsKilledAtItsTimeOut) { RunGrid(kHangs, HangTimeout(), Count(1, 34)); }

TEST(Plugin, AModelThatKillsItEveryTimeIsQuarantinedAfterThree) {
  RunCells(Count(1, 20), 1min, [](Cell& cell, size_t index) {
    for (const char* phase : {"load", "run", "unload"})
      cell.EarnQuarantine(phase, kCrashes[index % kCrashes.size()]);
  });
}

const PluginShelf& SoakShelf() {
  static const PluginShelf kShelf(16);
  return kShelf;
}

void SufferAnyFault(Site& site, Dice& dice) {
  const auto any = [&](const auto& list) { return list[dice.Between(0, std::ssize(list) - 1)]; };
  Cell cell(site, SoakShelf()[dice.Between(0, 15)]);
  const std::string phase = any(kPhases);
  if (phase != "init" && dice.OneIn(8)) return cell.EarnQuarantine(phase, any(kCrashes));
  cell.Suffer(phase, any(dice.OneIn(4) ? kHangs : kCrashes));
}

const SoakFault kSoak("a plugin crashes, lies or hangs", SufferAnyFault,
                      [](SiteOptions& options) { SoakShelf().AddTo(options, HangTimeout()); });

}  // namespace
}  // namespace nnmux::testing
