// The Nth mmap, memfd, recvmsg, spawn or new thread fails, for every N in all that a client does.
#include "tests/stress/soak.h"
// After raw_client.h.
#include "tests/stress/injector.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::Each;

struct Failure {
  const char* name;
  inject::Call call;
  int error;
};

constexpr Failure kFailures[] = {{"mmap", inject::kMmap, ENOMEM},
                                 {"memfd", inject::kMemfd, EMFILE},
                                 {"recvmsg", inject::kRecvmsg, ENOMEM},
                                 {"spawn", inject::kSpawn, EAGAIN},
                                 {"thread", inject::kThread, EAGAIN}};

// Each scenario then starts its worker anew.
constexpr char kBriefWorkers[] = "workers.idle_timeout = '20ms'\n";

// Weights of 1 MiB, which are mapped, and hashed on a thread of their own.
constexpr int64_t kWidth = 512;
constexpr int64_t kRows = 4;

void UseEveryWay(const Client& client, const std::string& device, float weight) {
  static std::map<float, std::string> models;
  std::string& bytes = models[weight];
  if (bytes.empty()) bytes = MatMulModel(kWidth, weight);
  const api::Model model = Load(client, bytes, {device});
  const Floats ones(kRows * kWidth, 1);
  const size_t size = ones.size() * sizeof(float);
  const auto expect_right = [&](const Floats& y) {
    EXPECT_EQ(y, Floats(ones.size(), kWidth * weight)) << device;
  };
  const TensorView x = TensorView::Of(ones, {kRows, kWidth});
  expect_right(model.Infer({x})[0].ToVector<float>());
  expect_right(model.InferInline({x})[0].ToVector<float>());

  const api::Buffer input = client.CreateBuffer(size);
  const api::Buffer output = client.AllocateBuffer(size);
  std::ranges::copy(ones, input.data<float>());
  const api::Stream stream = model.OpenStream();
  const api::Binding binding =
      model.Bind({Region(input, {kRows, kWidth})}, {Region(output)}, {.stream = &stream});
  binding.Submit();
  binding.Wait();
  expect_right({output.data<float>(), output.data<float>() + ones.size()});
}

void Scenario(const Client& client, float weight) {
  for (const char* device : {"cpu", "cpu-worker"}) UseEveryWay(client, device, weight);
}

// Plays the scenario with one failure, and again without. Returns whether there was an Nth call.
bool FailNth(Site& site, Injector& injector, const Failure& failure, int64_t nth,
             float weight = 1) {
  SCOPED_TRACE(Cat(failure.name, " number ", nth));
  const ConnectOptions once = {.never_reconnect = true};
  std::optional<Client> client;
  std::optional<Error> told;
  injector.Arm({.calls = failure.call, .nth = nth, .error = failure.error});
  try {
    Scenario(client.emplace(site.socket(), once), weight);
  } catch (const Error& error) {
    told = error;
  }
  const bool struck = injector.Disarm();
  if (!told) return struck;
  EXPECT_TRUE(struck) << told->what();
  EXPECT_THAT(told->code(), ::testing::AnyOf(NNMUX_RESOURCE_EXHAUSTED, NNMUX_UNAVAILABLE))
      << told->what();
  // Only a socket that cannot be read costs a client its session.
  if (!client || failure.call == inject::kRecvmsg) client.emplace(site.socket(), once);
  try {
    Scenario(*client, weight);
  } catch (const Error& error) {
    ADD_FAILURE() << error.what() << ", after: " << told->what();
  }
  return struck;
}

// The first use of a backend also probes it, and leaves a thread that shares the device out.
void WarmUp(Site& site) {
  Scenario(Client(site.socket()), 1);
  site.AwaitNoWorkers();
}

void FailAtRandom(Site& site, Dice& dice) {
  static std::once_flag warm;
  std::call_once(warm, WarmUp, site);
  const Failure& failure = kFailures[dice.Between(0, std::ssize(kFailures) - 1)];
  Injector::ForSoak().SpareFdsOf(site.daemon().process());
  FailNth(site, Injector::ForSoak(), failure, dice.Between(1, dice.Pick({1, 10, 50})));
}

const SoakFault kFailedCall("failed system call", FailAtRandom, nullptr, SoakFault::kAlone);

// `vary` gives each N a model of its own.
void Sweep(Site& site, Injector& injector, const Failure& failure, bool vary) {
  int64_t nth = 1;
  for (; FailNth(site, injector, failure, nth, vary ? nth : 1); ++nth) {
    ASSERT_TRUE(site.Recovers()) << failure.name << " number " << nth;
  }
  EXPECT_GT(nth, 1);
  std::printf("%s: failed each of %ld calls\n", failure.name, nth - 1);
  ASSERT_TRUE(site.Recovers());
}

// The model is always the same, so it would be quarantined if it were blamed.
TEST(FailedCalls, InTheDaemonAreRolledBack) {
  Injector injector;
  Site site({.config = kBriefWorkers, .environment = injector.environment()});
  WarmUp(site);
  site.TakeBaseline();
  injector.SpareFdsOf(site.daemon().process());
  for (const Failure& failure : kFailures)
    ASSERT_NO_FATAL_FAILURE(Sweep(site, injector, failure, false));
}

TEST(FailedCalls, InAProbeDoNotLoseTheDevice) {
  Injector injector;
  Site site({.config = kBriefWorkers, .environment = injector.environment()});
  const Client& client = site.admin();
  const auto load = [&] { Load(client, ReluModel(), {"cpu-worker"}); };
  injector.Arm({.calls = inject::kSpawn, .error = EAGAIN});
  EXPECT_TRUE(Fails(NNMUX_UNSUPPORTED, "starting a worker", load));
  EXPECT_TRUE(injector.Disarm());
  EXPECT_TRUE(Within(2s, "the device found",
                     [&] { return !Fails(NNMUX_UNSUPPORTED, "starting a worker", load); }));
  WarmUp(site);
  site.TakeBaseline();
}

TEST(FailedCalls, InAWorkerAreRolledBack) {
  Injector injector;
  std::string config = Cat(kBriefWorkers, "[backends.cpu-worker.environment]\n");
  for (const std::string& entry : injector.environment()) {
    const size_t equals = entry.find('=');
    config += Cat(entry.substr(0, equals), " = '", entry.substr(equals + 1), "'\n");
  }
  Site site({.config = config});
  WarmUp(site);
  site.TakeBaseline();
  for (const Failure& failure : kFailures) {
    if (failure.call != inject::kSpawn) {
      ASSERT_NO_FATAL_FAILURE(Sweep(site, injector, failure, true));
    }
  }
}

}  // namespace
}  // namespace nnmux::testing
