// Workers that crash, hang or lie.
#include <csignal>
#include <filesystem>
#include <thread>

#include "daemon/monitor/meter.h"
#include "daemon/workers/quarantine.h"
#include "tests/support/run_node.h"
#include "tests/workers/fixture.h"

namespace nnmux::testing {
namespace {

using enum absl::StatusCode;
using enum Priority;
using Clock = std::chrono::steady_clock;

struct Fault {
  std::string action;
  std::string cause;
};

const Fault kFaults[] = {{"crash", "was ended by SIGSEGV"},
                         {"kill", "was ended by SIGKILL"},
                         {"exit", "exited with status 3"},
                         {"hang", "hung for 500 ms"},
                         {"spin", "hung for 500 ms"},
                         {"stop", "hung for 500 ms"},
                         {"babble", "sent a malformed message"},
                         {"stray-reply", "sent a malformed message"}};

// Checks known answers on another backend, for as long as it lives.
class Bystander {
 public:
  explicit Bystander(Workers& workers) : backend_(workers.Open("cpu-worker", {"alice"}).value()) {
    Graph graph;
    Builder builder(graph);
    graph.AddOutput(builder.Op("Add", {graph.AddInput("x", ElementType::kFloat32),
                                       builder.Constant(Tensor::Scalar(1.0f))}));
    client_ = std::make_unique<Client>(*backend_->Compile(std::move(graph)).value());
    thread_ = std::thread([this] {
      do {
        EXPECT_EQ(client_->RunWell(), absl::OkStatus());
        std::this_thread::sleep_for(1ms);
      } while (!stopping_);
    });
  }
  ~Bystander() {
    stopping_ = true;
    thread_.join();
  }

 private:
  const std::shared_ptr<const Backend> backend_;
  std::unique_ptr<Client> client_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

class EachFault : public WorkersTest, public ::testing::WithParamInterface<Fault> {
 protected:
  void LimitHangs(std::chrono::milliseconds& timeout) {
    if (GetParam().cause.starts_with("hung")) timeout = 500ms;
    Configure();
  }
  static std::string Error() { return "backend 'faulty': the worker " + GetParam().cause; }

  // From the moment that the fault has been found.
  void ExpectToServeAgain(const std::function<absl::Status()>& serve) {
    const Clock::time_point found = Clock::now();
    EXPECT_EQ(serve(), absl::OkStatus());
    EXPECT_LT(Clock::now() - found, 2s);
    EXPECT_EQ(Report().restarts, 1);
    EXPECT_THAT(Report().last_fault, ::testing::HasSubstr(Error()));
  }

  Bystander bystander_{workers_};
};

TEST_P(EachFault, InInit) {
  std::filesystem::create_directory(folder_ / "marks");
  faulty().devices = {folder_ / "marks"};
  faulty().settings["init"] = Cat("once ", folder_ / "marks/init ", GetParam().action);
  LimitHangs(faulty().init_timeout);
  EXPECT_THAT(Compile({}).status(), Fails(kUnavailable, Error()));
  EXPECT_EQ(Report().state, "failed");
  ExpectToServeAgain([&] {
    Eventually([&] { return workers_.Probe("faulty").ok(); });
    return Bind({})->RunWell();
  });
}

TEST_P(EachFault, InCompile) {
  LimitHangs(faulty().compile_timeout);
  const auto neighbour = Bind({});
  EXPECT_THAT(Do(GetParam().action), Fails(kUnavailable, Error()));
  ExpectToServeAgain([&] { return neighbour->RunWell(); });
}

TEST_P(EachFault, InRun) {
  LimitHangs(faulty().run_timeout);
  const auto client = Bind({{"run", GetParam().action}});
  const auto other_tenant = Bind({}, "bob");
  const auto queued = Bind({});
  ASSERT_TRUE(client->RunWell().ok());
  client->Start(-1);
  queued->Start(1);
  EXPECT_EQ(other_tenant->RunWell(), absl::OkStatus());
  EXPECT_THAT(client->Wait(), Fails(kUnavailable, Error()));
  ExpectToServeAgain([&] { return client->RunWell(); });
  EXPECT_EQ(queued->Wait(), absl::OkStatus());
}

TEST_P(EachFault, InRelease) {
  LimitHangs(faulty().release_timeout);
  const auto neighbour = Bind({});
  ASSERT_TRUE(Compile({{"release", GetParam().action}}).ok());
  ASSERT_TRUE(Eventually([&] { return Report().restarts > 0; }));
  ExpectToServeAgain([&] { return neighbour->RunWell(); });
}

INSTANTIATE_TEST_SUITE_P(Faults, EachFault, ::testing::ValuesIn(kFaults), [](const auto& info) {
  return info.param.action.substr(0, info.param.action.find('-'));
});

using FaultTest = WorkersTest;

TEST_F(FaultTest, MalformedAnswersEndTheWorker) {
  const auto malformed = Fails(kUnavailable, "sent a malformed reply");
  // Each has a tenant of its own, which spares it the back-off.
  EXPECT_THAT(Open("supports")->Supports(ModelOf({{"supports", "no-answers"}})).status(),
              malformed);
  for (const char* plan : {"no-outputs", "huge-shape"}) {
    EXPECT_THAT(
        Compile({{"plan", plan}}, plan).value()->Specialize(std::vector<Shape>{{1}}).status(),
        malformed);
  }
  EXPECT_THAT(Bind({{"run", "wrong-shape"}})->Run(-1), malformed);
  for (const char* run : {"negative-shape", "huge-rank", "past-capacity", "grow-another"}) {
    const auto client = Bind({{"run", run}, {"plan", "unknown-shape"}}, run);
    EXPECT_THAT(client->Run(-1), malformed) << run;
    EXPECT_EQ(client->RunWell(), absl::OkStatus());
  }
}

TEST_F(FaultTest, AWorkersWordsAndFiguresAreMadeSafe) {
  EXPECT_THAT(Do("refuse"), Fails(kUnimplemented, "not \\x1b[31mhere"));
  EXPECT_THAT(Bind({{"run", "refuse"}})->Run(-1), Fails(kUnimplemented, "\\x1b"));
  EXPECT_THAT(Open()->Supports(ModelOf({{"supports", "refuse"}}))->at(0),
              Fails(kUnimplemented, "\\x1b"));
  EXPECT_THAT(Bind({{"run", "false-out-of-range"}})->Run(-1), Fails(kInvalidArgument, "no room"));
  EXPECT_THAT(Bind({{"run", "not-found"}})->Run(-1), Fails(kInternal, "no such thing"));
  EXPECT_LT(Compile({{"weight_bytes", -1}}).value()->weight_bytes(), size_t{1} << 30);
  EXPECT_EQ(Report().restarts, 0);

  ::testing::internal::CaptureStderr();
  EXPECT_TRUE(Do("shout").ok());
  Do("exit").IgnoreError();
  const std::string log = ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(log, ::testing::HasSubstr("says: \\x1b[2Jnoise"));
  EXPECT_LT(std::count(log.begin(), log.end(), '\n'), 150);
}

TEST_F(FaultTest, ModelsComeBackUnaskedAndAnIdleLossIsNobodysFault) {
  const auto client = Bind({});
  for (int loss = 1; loss <= Quarantine::kStrikes + 1; ++loss) {
    // The worker is this test's own child.
    const absl::Status pid = Bind({{"run", "pid"}})->Run(-1);
    ASSERT_TRUE(client->RunWell().ok());
    std::this_thread::sleep_for(50ms);  // For the release of that model.
    ASSERT_EQ(kill(std::stoi(std::string(pid.message())), SIGKILL), 0);
    ASSERT_TRUE(Eventually([&] { return Report().restarts == loss && Report().workers == 1; }));
  }
  EXPECT_EQ(client->RunWell(), absl::OkStatus());
}

TEST_F(FaultTest, AHungRunHoldsUpNoOtherWorkerAndIsNotFailedWhileItCouldWrite) {
  faulty().run_timeout = 3s;
  Configure();
  const auto hung = Bind({{"run", "hang"}}, "alice", kRealtime);
  const auto other = Bind({}, "bob", kRealtime);
  const std::string pid = Ask("pid");
  hung->Start(-1);
  std::this_thread::sleep_for(50ms);
  hung->Cancel();
  EXPECT_EQ(other->RunWell(), absl::OkStatus());
  EXPECT_FALSE(hung->IsDone());
  EXPECT_THAT(hung->Wait(), Fails(kCancelled, ""));
  EXPECT_FALSE(std::filesystem::exists("/proc/" + pid));
}

TEST_F(FaultTest, AWorkerThatCannotMapABufferHoldsUpNoOther) {
  const auto stuck = Bind({}, "alice", kRealtime);
  const auto other = Bind({}, "bob");
  const pid_t worker = std::stoi(Ask("pid"));
  ASSERT_EQ(kill(worker, SIGSTOP), 0);
  stuck->Start(1);
  EXPECT_EQ(other->RunWell(), absl::OkStatus());
  EXPECT_FALSE(stuck->IsDone());
  ASSERT_EQ(kill(worker, SIGCONT), 0);
  EXPECT_EQ(stuck->Wait(), absl::OkStatus());
}

TEST_F(FaultTest, ALongRunThatEndsSlicesIsNotHung) {
  faulty().run_timeout = 300ms;
  Configure();
  const auto client = Bind({{"run", "slices"}});
  client->Start(-1);
  std::this_thread::sleep_for(700ms);
  client->input() = 0;
  EXPECT_EQ(client->Wait(), absl::OkStatus());
}

TEST_F(FaultTest, AModelThatKillsThreeTimesIsQuarantinedForItsTenantOnly) {
  const auto innocent = Bind({{"run", "slices"}});
  const auto keep_busy = [&] {
    ASSERT_TRUE(innocent->RunWell().ok());
    innocent->Start(-1);
    ASSERT_TRUE(Eventually([&] { return innocent->output() > 0; }));
  };
  for (int strike = 0; strike < Quarantine::kStrikes; ++strike) {
    keep_busy();
    EXPECT_THAT(Do("crash"), Fails(kUnavailable, "SIGSEGV while compiling a model"));
    EXPECT_THAT(innocent->Wait(), Fails(kUnavailable, "SIGSEGV"));
  }
  EXPECT_THAT(Do("crash"), Fails(kFailedPrecondition, "quarantined"));
  EXPECT_EQ(innocent->RunWell(), absl::OkStatus());
  EXPECT_THAT(Do("crash", "bob"), Fails(kUnavailable, "SIGSEGV"));
  Configure();
  EXPECT_THAT(Do("crash"), Fails(kUnavailable, "SIGSEGV"));
}

TEST_F(FaultTest, SuspectsOfACrashOnALibrarysThreadRunAloneUntilOneIsFoundOut) {
  const auto innocent = Bind({{"run", "sleep 200"}});
  const auto killer = Bind({{"run", "crash-aside"}}, "alice", kRealtime);
  absl::Status status;
  int innocent_failures = 0;
  for (int round = 0; round < 6 && !absl::IsFailedPrecondition(status); ++round) {
    ASSERT_EQ(innocent->RunWell(), absl::OkStatus());
    innocent->Start(-1);
    std::this_thread::sleep_for(20ms);
    status = killer->Run(-1);
    innocent_failures += !innocent->Wait().ok();
  }
  EXPECT_THAT(status, Fails(kFailedPrecondition, "quarantined"));
  EXPECT_LE(innocent_failures, 1);
  EXPECT_EQ(innocent->RunWell(), absl::OkStatus());
}

TEST_F(FaultTest, ANamedModelIsQuarantinedOnlyForTheTenantWhoseInputKillsIt) {
  Recorders recorders;
  const auto tally = std::make_shared<Tally>(Source{.tenant = "alice"});
  Meter alices_meter(tally, recorders);
  Meter bobs_meter(std::make_shared<Tally>(Source{.tenant = "bob"}), recorders);
  const auto model = Compile({{"run", "crash"}}, "").value();
  Client alice(*model);
  Client bob(*model);
  alice.ticket.meter = &alices_meter;
  bob.ticket.meter = &bobs_meter;
  for (int strike = 0; strike < Quarantine::kStrikes; ++strike)
    EXPECT_THAT(alice.Run(-1), Fails(kUnavailable, "while running a model"));
  EXPECT_THAT(alice.RunWell(), Fails(kFailedPrecondition, "quarantined"));
  EXPECT_EQ(bob.RunWell(), absl::OkStatus());
  EXPECT_EQ(tally->counts[kNormal].device_ns.get(), alice.ticket.busy);
}

TEST_F(FaultTest, AShapeThatKillsANamedModelCostsOnlyNewShapes) {
  const auto model = Compile({{"plan_13", "crash"}}, "").value();
  Client client(*model);
  const std::vector<Shape> unlucky = {{13}};
  for (int strike = 0; strike < Quarantine::kStrikes; ++strike)
    EXPECT_THAT(model->Specialize(unlucky).status(), Fails(kUnavailable, "while planning"));
  EXPECT_THAT(model->Specialize(unlucky).status(), Fails(kFailedPrecondition, "quarantined"));
  EXPECT_EQ(client.RunWell(), absl::OkStatus());
}

TEST_F(FaultTest, ARunFailsWithTheCauseWhileNoWorkerCanStart) {
  const auto client = Bind({{"run", "exit"}});
  faulty().settings["init"] = "refuse";
  Configure();
  EXPECT_THAT(client->Run(-1), Fails(kUnavailable, "status 3"));
  EXPECT_THAT(client->RunWell(), Fails(kUnavailable, "backend 'faulty': not"));
  faulty().settings.clear();
  Configure();
  EXPECT_EQ(client->RunWell(), absl::OkStatus());
}

TEST(Quarantine, StrikesThatAreFarApartDoNotAddUp) {
  Quarantine quarantine;
  const Suspect suspects[] = {{"model"}};
  int64_t now = 0;
  for (int fault = 0; fault < 5; ++fault) quarantine.Blame(suspects, now += Quarantine::kMemory);
  EXPECT_TRUE(quarantine.Check("model", "", now).ok());
  for (int fault = 1; fault < Quarantine::kStrikes; ++fault) quarantine.Blame(suspects, ++now);
  EXPECT_FALSE(quarantine.Check("model", "anybody", now).ok());
  EXPECT_TRUE(quarantine.Check("model", "", now + Quarantine::kMemory).ok());
}

}  // namespace
}  // namespace nnmux::testing
