// What one worker, or one tenant's workers, can take from the others.
#include <filesystem>

#include "daemon/config/config_file.h"
#include "daemon/core/delegated_time.h"
#include "tests/workers/fixture.h"

namespace nnmux::testing {
namespace {

namespace fs = std::filesystem;
using enum absl::StatusCode;
using ::testing::HasSubstr;

constexpr int kMiB = 1 << 20;

class LimitsTest : public WorkersTest {
 protected:
  LimitsTest() {
    config_.limits = {.memory = 200 * kMiB, .scratch_size = 4 * kMiB, .threads = 32};
    Configure();
  }

  // A model in the tenant's worker for that set of plugins.
  absl::StatusOr<std::shared_ptr<const Executable>> CompileIn(int set, const std::string& owner,
                                                              Attributes attributes = {}) {
    const auto package = std::make_shared<Package>(Package{.name = "p", .digest = Cat(set)});
    NNMUX_ASSIGN_OR_RETURN(const auto backend,
                           workers_.Open("faulty", {.owner = owner, .packages = {package}}));
    return backend->Compile(ModelOf(std::move(attributes)));
  }

  std::string AwaitFault(int count) {
    EXPECT_TRUE(Eventually([&] { return Report().restarts == count; }));
    return Report().last_fault;
  }
};

TEST(WorkerLimits, FollowTheMachineByDefault) {
  const WorkersConfig config = LoadConfig({}, {.memory = 1024 * kMiB, .fds = 4096})->workers;
  EXPECT_EQ(config.limits, (WorkerLimits{768 * kMiB, 256 * kMiB, 1024}));
  EXPECT_EQ(config.spare, config.most);
}

TEST_F(LimitsTest, AWorkerPastALimitIsEndedAndLeavesNothing) {
  const std::pair<std::string, std::string> excesses[] = {
      {Cat("memory ", 210 * kMiB), "over the limit of 200 MiB (workers.memory)"},
      {Cat("orphans-memory ", 210 * kMiB), "over the limit of 200 MiB (workers.memory)"},
      {"threads 40", "over the limit of 32 (workers.threads)"},
      {"processes 40", "(workers."},  // Under a sanitizer, their memory may be over first.
      {Cat("file ", 5 * kMiB), "over the limit of 4 MiB (workers.scratch_size)"},
      {Cat("deleted-file ", 5 * kMiB), "(workers.scratch_size)"},
      {Cat("hidden-file ", 5 * kMiB), "(workers.scratch_size)"},
      {"folders 100", "64 folders deep"}};
  const auto bystander = Bind({}, "bob");
  int faults = 0;
  for (const auto& [action, cause] : excesses) {
    // Each has a tenant of its own, which spares it the back-off.
    const auto client = Bind({{"run", action}}, action);
    const std::string scratch = Ask("getenv TMPDIR", action);
    client->Run(-1).IgnoreError();
    EXPECT_THAT(AwaitFault(++faults), HasSubstr(cause)) << action;
    EXPECT_FALSE(fs::exists(scratch));
    EXPECT_EQ(client->RunWell(), absl::OkStatus());
    EXPECT_EQ(bystander->RunWell(), absl::OkStatus());
  }
}

TEST_F(LimitsTest, AddressesThatAreOnlyReservedDoNotCount) {
  const auto client = Bind({{"compile", Cat("addresses ", 1024 * kMiB)}, {"run", "sleep 400"}});
  EXPECT_EQ(client->Run(-1), absl::OkStatus());
  EXPECT_EQ(Report().restarts, 0);
}

TEST_F(LimitsTest, ATenantsWorkersShareOneLimitAndTheLargestPays) {
  const auto holding = [](int mebibytes) -> Attributes {
    return {{"compile", Cat("file ", mebibytes * kMiB)}, {"run", "sleep 400"}};
  };
  const auto bobs = CompileIn(1, "bob", holding(3)).value();
  const auto small = CompileIn(1, "alice", holding(2)).value();
  EXPECT_EQ(Client(*small).Run(-1), absl::OkStatus());
  const auto large = CompileIn(2, "alice", holding(3));
  EXPECT_THAT(AwaitFault(1), HasSubstr("3 MiB of scratch files, which took its tenant's workers"));
  EXPECT_EQ(Client(*small).Run(-1), absl::OkStatus());
  EXPECT_EQ(Client(*bobs).Run(-1), absl::OkStatus());
}

TEST_F(LimitsTest, ACrashIsSeenAtOnceThoughAForkedProcessHasTheChannel) {
  const auto client = Bind({{"compile", "processes 1"}, {"run", "crash"}});
  EXPECT_THAT(client->Run(-1), Fails(kUnavailable, "SIGSEGV"));
}

TEST_F(LimitsTest, TwoTenantsCannotShutOutAThird) {
  config_.most = 8;
  config_.spare = 3;
  config_.limits = {};
  Configure();
  std::vector<std::shared_ptr<const Executable>> held;
  const auto take_all = [&](const std::string& owner, const std::string& refusal) {
    for (int set = 0;; ++set) {
      const auto model = CompileIn(set, owner);
      if (!model.ok()) {
        EXPECT_THAT(model.status(), Fails(kResourceExhausted, refusal));
        return set;
      }
      held.push_back(*model);
    }
  };
  EXPECT_EQ(take_all("alice", "its share"), 4);
  EXPECT_EQ(take_all("bob", "its share"), 4);
  EXPECT_EQ(take_all("carol", "workers.spare"), 2);
  EXPECT_EQ(take_all("dave", "workers.spare"), 1);
}

TEST_F(LimitsTest, NobodyTakesThePlaceOfAWorkerThatIsToBeReplaced) {
  config_.most = 1;
  config_.spare = 0;
  Configure();
  const auto alices = Compile({}).value();  // With no plan, it gets no new worker unasked.
  ASSERT_FALSE(Do("exit").ok());
  EXPECT_THAT(Compile({}, "bob").status(), Fails(kResourceExhausted, "workers.most"));
  EXPECT_EQ(Client(*alices).RunWell(), absl::OkStatus());
}

TEST_F(LimitsTest, AQuarantineOutlastsTheThreadsOfItsWorker) {
  const auto threads = [] {
    return std::distance(fs::directory_iterator("/proc/self/task"), fs::directory_iterator());
  };
  const auto neighbour = Bind({}, "bob");
  const auto before = threads();
  for (int strike = 0; strike < 3; ++strike) {
    EXPECT_THAT(Do("crash"), Fails(kUnavailable, "SIGSEGV"));
    EXPECT_TRUE(Eventually([&] { return threads() <= before; }));
  }
  EXPECT_THAT(Do("crash"), Fails(kFailedPrecondition, "quarantined"));
}

TEST_F(LimitsTest, TheCallerIsChargedForAWorkersComputingAndNotItsSleep) {
  const auto neighbour = Bind({});
  const auto charge = [&](const std::string& action) {
    const int64_t before = delegated_nanoseconds;
    EXPECT_EQ(Do(action), absl::OkStatus());
    return std::chrono::nanoseconds(delegated_nanoseconds - before);
  };
  EXPECT_GT(charge("milliseconds 100"), 80ms);
  EXPECT_LT(charge("sleep 200"), 80ms);
}

}  // namespace
}  // namespace nnmux::testing
