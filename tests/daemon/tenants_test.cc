// Who a client is taken for, what that allows it, and how a reload changes both.
#include <grpcpp/create_channel.h>
#include <sys/stat.h>

#include <csignal>
#include <thread>

#include "base/status.h"
#include "nnmux/v1/nnmux.grpc.pb.h"
#include "proto/protocol.h"
#include "tests/daemon/configured.h"

namespace nnmux::testing {
namespace {

namespace fs = std::filesystem;
using Tenancy = ConfiguredTest;
using Reloading = ConfiguredTest;

class Users : public ConfiguredTest {
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "only root can act as other users";
  }
};

const std::string kCamera = "\n[tenants.camera]\nsocket = 'camera.sock'\n";

void RunAs(const Client& client, nnmux_priority priority) {
  Load(client, ReluModel()).Infer({api::TensorView::Of(Floats{1}, {1})}, {.priority = priority});
}

::testing::AssertionResult IsDenied(const Client& client, nnmux_priority priority,
                                    const std::string& remedy) {
  return Fails(NNMUX_PERMISSION_DENIED, remedy, [&] { RunAs(client, priority); });
}

double ClientsSeenBy(const Client& client) { return NumberAt(client.Status(), "/clients"); }

struct stat StatOf(const std::string& path) {
  struct stat file = {};
  EXPECT_EQ(stat(path.c_str(), &file), 0) << path;
  return file;
}

// A session that a stock gRPC client opens.
struct PlainSession {
  explicit PlainSession(const std::string& socket)
      : stub(grpc::CreateChannel("unix:" + socket, grpc::InsecureChannelCredentials())) {
    EXPECT_TRUE(stream->Read(&opened));
  }
  ~PlainSession() { context.TryCancel(); }

  grpc::StatusCode Present(const PlainSession& owner) {
    grpc::ClientContext call;
    call.AddMetadata(kSessionKey, owner.opened.token());
    v1::Report report;
    return stub.GetStatus(&call, {}, &report).error_code();
  }

  v1::Inference::Stub stub;
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReader<v1::OpenSessionResponse>> stream =
      stub.OpenSession(&context, {});
  v1::OpenSessionResponse opened;
};

TEST_F(Users, NeedTheGroupForRealtime) {
  Start("realtime.group = 60100");
  EXPECT_NO_THROW(RunAs(ConnectAs({60001, 60100}, socket()), NNMUX_REALTIME));
  const Client member = ConnectAs({60001, 60001, {7, 60100, 60200}}, socket());
  EXPECT_NO_THROW(RunAs(member, NNMUX_REALTIME));
  const Client same_user = ConnectAs({60001, 60001, {7}}, socket());
  EXPECT_TRUE(IsDenied(same_user, NNMUX_REALTIME, "add the user to the group '60100'"));
  EXPECT_NO_THROW(RunAs(same_user, NNMUX_NORMAL));

  Reload("realtime.group = ''");
  EXPECT_TRUE(IsDenied(member, NNMUX_REALTIME, "set users.60001.highest_priority"));
  Reload("users.60001.highest_priority = 'realtime'");
  EXPECT_NO_THROW(RunAs(same_user, NNMUX_REALTIME));
  EXPECT_TRUE(IsDenied(ConnectAs({60002}, socket()), NNMUX_REALTIME, "'nnmux-realtime'"));
}

TEST_F(Users, HaveTheirOwnLimits) {
  Start("limits.connections = 1\nusers.60002.limits.connections = 2");
  const Client clients[] = {ConnectAs({60001}, socket()), ConnectAs({60002}, socket()),
                            ConnectAs({60002}, socket())};
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "tenant 'uid:60001' (limits.connections)",
                    [&] { ConnectAs({60001}, socket()); }));
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "(users.60002.limits.connections)",
                    [&] { ConnectAs({60002}, socket()); }));
  EXPECT_EQ(ClientsSeenBy(clients[0]), 1);
  EXPECT_EQ(ClientsSeenBy(clients[1]), 2);
}

TEST_F(Users, ReachATenantsSocketByItsModeAndGroup) {
  Start(kCamera + "group = 60100");
  const std::string camera = folder_ / "camera.sock";
  EXPECT_EQ(StatOf(camera).st_mode & 07777, 0660);
  const Client member = ConnectAs({60001, 60001, {60100}}, camera);
  EXPECT_TRUE(Fails(NNMUX_PERMISSION_DENIED, "", [&] { ConnectAs({60002}, camera); }));

  Reload("realtime.group = 60100" + kCamera + "mode = '0666'");
  EXPECT_EQ(StatOf(camera).st_gid, getegid());
  EXPECT_EQ(ClientsSeenBy(ConnectAs({60002}, camera)), 2);
  EXPECT_TRUE(IsDenied(member, NNMUX_REALTIME, "tenants.camera.highest_priority"));
}

TEST_F(Users, CannotAdministerEvenIfTheFileLetsThem) {
  Start("admin_socket = 'admin.sock'");
  EXPECT_THAT(process().Output(), HasSubstr("in a client socket's folder"));
  const auto connect = [&] { ConnectAs({60001}, folder_ / "admin.sock"); };
  EXPECT_TRUE(Fails(NNMUX_PERMISSION_DENIED, "Permission denied", connect));
  ASSERT_EQ(chmod((folder_ / "admin.sock").c_str(), 0666), 0);
  EXPECT_TRUE(Fails(NNMUX_PERMISSION_DENIED, "only root and the daemon's user", connect));
}

TEST_F(Tenancy, TheDaemonsOwnUserMayAskForRealtimeButNotOnATenantsSocket) {
  Start("realtime.group = ''" + kCamera);
  const Client own(socket());
  EXPECT_NO_THROW(RunAs(own, NNMUX_REALTIME));
  EXPECT_TRUE(IsDenied(Client(folder_ / "camera.sock"), NNMUX_REALTIME, "tenant 'camera'"));
  Reload("realtime = {group = '', own_user = false}");
  EXPECT_TRUE(IsDenied(own, NNMUX_REALTIME, "highest_priority"));
}

TEST_F(Tenancy, SeeOnlyThemselvesAndOnlyTheAdministratorSeesAll) {
  Start(kCamera);
  const Client own(socket());
  const Client camera(folder_ / "camera.sock");
  const api::Model secret = Load(camera, ReluModel(), {.label = "secret"});
  EXPECT_EQ(ClientsSeenBy(own), 1);
  EXPECT_THAT(own.Status(), Not(HasSubstr("secret")));
  EXPECT_EQ(ClientsSeenBy(camera), 1);
  const Client admin(daemon_->admin_socket());
  EXPECT_EQ(ClientsSeenBy(admin), 3);
  EXPECT_THAT(admin.Status(), HasSubstr("secret"));
}

TEST_F(Tenancy, ATokenIsWorthlessOnAnotherSocket) {
  Start("admin_socket = 'admin.sock'" + kCamera);
  PlainSession sessions[] = {PlainSession(socket()), PlainSession(folder_ / "camera.sock"),
                             PlainSession(folder_ / "admin.sock")};
  for (PlainSession& caller : sessions) {
    for (const PlainSession& owner : sessions) {
      EXPECT_EQ(caller.Present(owner), &caller == &owner ? grpc::OK : grpc::UNAUTHENTICATED);
    }
  }
}

TEST_F(Tenancy, SeeOnlyTheNamedModelsThatTheyAreGiven) {
  folder_.Write("models/face-small.onnx", ReluModel());
  folder_.Write("models/speech.onnx", SubtractModel());
  const std::string config = "models.folder = 'models'" + kCamera;
  Start(config + "models = ['face-*']");
  const Client camera(folder_ / "camera.sock");
  EXPECT_NO_THROW(Client(socket()).LoadNamed("speech"));
  EXPECT_NO_THROW(camera.LoadNamed("face-small"));
  EXPECT_TRUE(Fails(NNMUX_NOT_FOUND, "", [&] { camera.LoadNamed("speech"); }));
  EXPECT_FALSE(Fails(NNMUX_NOT_FOUND, "speech", [&] { camera.LoadNamed("absent"); }));
  EXPECT_THAT(camera.Status() + camera.Metrics(), Not(HasSubstr("speech")));
  Reload(config);
  EXPECT_NO_THROW(camera.LoadNamed("speech"));
}

TEST_F(Reloading, ChangesTheClassOfABindingThatExists) {
  Start(kCamera + "priority = 'realtime'");
  const Client camera(folder_ / "camera.sock");
  const Counter counter(camera, 1);
  counter.binding.Run();
  EXPECT_THAT(camera.Status(), HasSubstr(R"("class":"realtime")"));
  Reload(kCamera + "priority = 'background'\nhighest_priority = 'normal'");
  counter.binding.Run();
  EXPECT_THAT(camera.Status(), HasSubstr(R"("class":"normal")"));
  EXPECT_TRUE(Works(camera));
  EXPECT_THAT(camera.Metrics(), HasSubstr(R"(class="background")"));
  EXPECT_TRUE(IsDenied(camera, NNMUX_REALTIME, "raise tenants.camera.highest_priority"));
}

TEST_F(Reloading, AddsAndRemovesSockets) {
  Start("");
  const Client bystander(socket());
  bystander.Status();
  const size_t fds = process().CountFds();
  const std::string path = folder_ / "camera.sock";
  EXPECT_THAT(Reload(kCamera), HasSubstr("reloaded"));
  const Counter endless(Client(path), Counter::kEndless);
  endless.binding.Submit();
  PlainSession plain(path);

  Reload("");
  EXPECT_FALSE(fs::exists(path));
  EXPECT_TRUE(
      Fails(NNMUX_UNAVAILABLE, "no longer has this socket", [&] { endless.binding.Wait(); }));
  EXPECT_FALSE(plain.stream->Read(&plain.opened));
  EXPECT_TRUE(Eventually([&] { return process().CountFds() == fds; }));
  EXPECT_TRUE(Works(bystander));
}

TEST_F(Reloading, NeverLetsOneTenantsClientsBecomeAnothers) {
  Start(kCamera);
  const Client old(folder_ / "camera.sock");
  Reload("[tenants.door]\nsocket = 'camera.sock'");
  EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "", [&] { old.Status(); }));
  EXPECT_TRUE(IsDenied(Client(folder_ / "camera.sock"), NNMUX_REALTIME, "tenant 'door'"));
}

TEST_F(Reloading, ThatFailsChangesNothing) {
  Start(kCamera);
  const Client camera(folder_ / "camera.sock");
  const std::string changes = "limits.fds = 1\ntenants.a.socket = 'a.sock'\n";
  EXPECT_THAT(Reload(changes + "colour = 1"), HasSubstr("nnmux.toml:3: unknown key 'colour'"));
  EXPECT_THAT(Reload(changes + "tenants.b.socket = 'nnmux.toml'"),
              HasSubstr("changed nothing: tenants.b: cannot listen on"));
  EXPECT_FALSE(fs::exists(folder_ / "a.sock"));
  EXPECT_TRUE(Works(camera));
  EXPECT_TRUE(Works(Client(folder_ / "camera.sock")));
}

TEST_F(Reloading, ThatFailsLateIsUndone) {
  folder_.Write("models/new.onnx", ReluModel());
  Start(kCamera);
  fs::remove(folder_ / "camera.sock");
  EXPECT_THAT(Reload("models.folder = 'models'" + kCamera + "mode = '0600'"),
              HasSubstr("changed nothing: tenants.camera"));
  EXPECT_TRUE(Fails(NNMUX_NOT_FOUND, "", [&] { Client(socket()).LoadNamed("new"); }));
  EXPECT_THAT(Reload("models.folder = 'models'"), HasSubstr("reloaded"));
  EXPECT_NO_THROW(Client(socket()).LoadNamed("new"));
}

TEST_F(Reloading, SaysWhatNeedsARestartAndKeepsTheFlags) {
  Start("cpu.threads = 1");
  const std::string log = Reload("socket = 'overridden'\ncpu.threads = 2\nlimits.connections = 1");
  EXPECT_THAT(log, HasSubstr("cpu.threads has changed, which takes effect only after a restart"));
  EXPECT_THAT(log, Not(HasSubstr("socket has changed")));
  const Client client(socket());
  EXPECT_EQ(NumberAt(client.Status(), "/threads"), 1);
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "connections", [&] { Client{socket()}; }));
}

TEST_F(Reloading, OftenFailsNoRequest) {
  Start(kCamera);
  const std::jthread traffic([&](const std::stop_token& stop) {
    while (!stop.stop_requested())
      ASSERT_NO_THROW(ASSERT_TRUE(Works(Client(folder_ / "camera.sock"))));
  });
  for (int round = 0; round < 100; ++round) {
    Reload(Cat("tenants.t", round, ".socket = 's", round % 3, "'", kCamera,
               "limits.calls = ", 9 + round));
  }
  for (int burst = 0; burst < 100; ++burst) process().Signal(SIGHUP);
}

}  // namespace
}  // namespace nnmux::testing
