// The daemon is killed or stopped under 16 busy clients, and another takes its place.
#include <sys/syscall.h>

#include <csignal>
#include <future>
#include <latch>

#include "tests/stress/site.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kClients = 16;

// One SIGTERM lets work in progress finish, and a second cancels it.
enum class End { kKill, kTerminate, kTerminateTwice };

// Calls without pause in one of eight ways, and returns when it was told that the daemon had gone.
Clock::time_point Work(const std::string& socket, int way, int64_t trips, std::latch& ready) {
  bool is_ready = false;
  try {
    const Client client(socket, {.never_reconnect = true});
    const std::string device = way % 2 == 0 ? "cpu" : "cpu-worker";
    const api::Model model = Load(client, CountingModel(), {device});
    const Counter counter(client, trips, {}, device);
    const TensorView input = {"", NNMUX_INT64, {}, &trips, sizeof trips};
    is_ready = true;
    for (ready.arrive_and_wait();; std::this_thread::sleep_for(2ms)) {
      if (way / 2 == 0) {
        counter.binding.Run();
        EXPECT_EQ(counter.total(), trips);
      } else if (way / 2 == 1) {
        counter.binding.Submit();
        pollfd done = {.fd = counter.binding.fd(), .events = POLLIN};
        poll(&done, 1, -1);
        counter.binding.Wait();
        EXPECT_EQ(counter.total(), trips);
      } else if (way / 2 == 2) {
        EXPECT_THAT(model.InferInline({input})[0].ToVector<float>(), ElementsAre(trips));
      } else {
        client.CreateBuffer(4096);
        Load(client, SubtractModel(), {device});
      }
    }
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), NNMUX_UNAVAILABLE) << "way " << way << ": " << error.what();
    EXPECT_TRUE(is_ready) << error.what();
    if (!is_ready) ready.count_down();
    return Clock::now();
  }
}

std::vector<UniqueFd> WatchWorkers(const Process& daemon) {
  std::vector<UniqueFd> workers;
  for (const pid_t pid : daemon.Children()) {
    UniqueFd worker(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
    if (worker.valid()) workers.push_back(std::move(worker));
  }
  return workers;
}

bool HasEnded(const UniqueFd& process) {
  pollfd entry = {.fd = process.get(), .events = POLLIN};
  return poll(&entry, 1, 0) == 1;
}

void EndUnderLoad(TestDaemon& daemon, End end, Dice& dice) {
  std::latch ready(kClients + 1);
  std::vector<std::future<Clock::time_point>> clients;
  for (int index = 0; index < kClients; ++index) {
    const bool is_endless = end != End::kTerminate && index >= kClients / 2;
    clients.push_back(std::async(std::launch::async, Work, daemon.socket(), index % 8,
                                 is_endless ? Counter::kEndless : dice.Between(0, 1000),
                                 std::ref(ready)));
  }
  ready.arrive_and_wait();
  Process& process = daemon.process();
  const std::vector<UniqueFd> workers = WatchWorkers(process);
  EXPECT_FALSE(workers.empty());
  std::this_thread::sleep_for(dice.Between(0, 20'000) * 1us);

  const std::string how = end == End::kKill ? "SIGKILL" : "SIGTERM";
  process.Signal(end == End::kKill ? SIGKILL : SIGTERM);
  const Clock::time_point signalled = Clock::now();
  if (end == End::kTerminateTwice) {
    // Two that are pending at once count as one.
    EXPECT_TRUE(Eventually([&] { return !std::filesystem::exists(daemon.socket()); }));
    process.Signal(SIGTERM);
  }
  for (auto& told : clients) NoteTime(Cat("clients told of ", how), told.get() - signalled, 1s);
  EXPECT_EQ(process.Wait(), end == End::kKill ? 128 + SIGKILL : 0) << process.Output();
  EXPECT_THAT(process.Output(), Not(HasSubstr("without waiting")));
  EXPECT_TRUE(Within(1s, Cat("workers gone after ", how),
                     [&] { return std::ranges::all_of(workers, HasEnded); }));
}

TEST(KilledDaemon, ClientsAreToldAndNoWorkerIsLeft) {
  Dice dice = SeededDice();
  const TempFolder folder;
  const std::string socket = folder / "clients/nnmux.sock";
  // The bystander: it keeps its handles from each daemon to the next.
  std::optional<Counter> survivor;
  for (int round = 0; round < Count(10, 500) && !HasFailure(); ++round) {
    // A killed daemon leaves these two behind.
    TestDaemon daemon({"--threads", "2", "--admin-socket", folder / "admin.sock"}, socket,
                      {"TMPDIR=" + folder.path()});
    if (!survivor) survivor.emplace(Client(socket), 0);
    *survivor->input.data<int64_t>() = round;
    survivor->binding.Run();
    EXPECT_EQ(survivor->total(), round);
    SCOPED_TRACE(Cat("round ", round));
    EndUnderLoad(daemon,
                 round % 2 == 0   ? End::kKill
                 : round % 4 == 1 ? End::kTerminate
                                  : End::kTerminateTwice,
                 dice);
  }
}

}  // namespace
}  // namespace nnmux::testing
