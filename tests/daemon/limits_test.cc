// What one tenant may hold, and that it leaves enough for the others and the administrator.
#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>
#include <sys/resource.h>

#include <deque>
#include <thread>

#include "nnmux/v1/nnmux.grpc.pb.h"
#include "proto/protocol.h"
#include "shm/unix_socket.h"
#include "tests/daemon/configured.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using Limited = ConfiguredTest;

constexpr size_t kMiB = 1 << 20;
const std::string kOther = "\n[tenants.other]\nsocket = 'other.sock'\n";

::testing::AssertionResult IsOver(const std::string& text, const std::function<void()>& call) {
  return Fails(NNMUX_RESOURCE_EXHAUSTED, text, call);
}

bool Succeeds(const std::function<void()>& call) try {
  call();
  return true;
} catch (const Error&) {
  return false;
}

std::shared_ptr<grpc::Channel> Dial(const std::string& socket) {
  UniqueFd fd = ConnectUnix(socket, 20s).value();
  fcntl(fd.get(), F_SETFL, O_NONBLOCK);
  return grpc::CreateInsecureChannelFromFd("nnmuxd", fd.Release());
}

// A call that holds one of the daemon's threads, since it sends nothing.
struct OpenCall {
  OpenCall(const std::shared_ptr<grpc::Channel>& channel, const char* method,
           const std::string& token = "") {
    if (!token.empty()) context.AddMetadata(kSessionKey, token);
    stream.reset(grpc::internal::ClientReaderWriterFactory<v1::Report, v1::Report>::Create(
        channel.get(), {method, grpc::internal::RpcMethod::BIDI_STREAMING}, &context));
  }
  ~OpenCall() {
    context.TryCancel();
    stream->Finish();
  }

  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReaderWriter<v1::Report, v1::Report>> stream;
};

TEST_F(Limited, Connections) {
  Start("limits.connections = 2" + kOther + "limits.connections = 1");
  std::optional<Client> first(socket());
  const Client second(socket());
  const Client other(folder_ / "other.sock");
  EXPECT_TRUE(IsOver("limit of 2 connections for tenant 'uid:", [&] { Client{socket()}; }));
  EXPECT_TRUE(IsOver("limit of 1 connections for tenant 'other' (tenants.other.limits.connections)",
                     [&] { Client{folder_ / "other.sock"}; }));
  EXPECT_TRUE(Works(Client(daemon_->admin_socket())));
  first.reset();
  EXPECT_TRUE(Eventually([&] { return Succeeds([&] { Client{socket()}; }); }));
}

TEST_F(Limited, ConnectionsWithoutASessionCountToo) {
  Start("limits.connections = 1");
  auto channel = Dial(socket());
  v1::Report report;
  ASSERT_TRUE(v1::Inference::Stub(channel)
                  .GetStatus(std::make_unique<grpc::ClientContext>().get(), {}, &report)
                  .ok());
  EXPECT_TRUE(IsOver("(limits.connections)", [&] { Client{socket()}; }));
  channel.reset();
  EXPECT_TRUE(Eventually([&] { return Succeeds([&] { Client{socket()}; }); }));
}

TEST_F(Limited, FdsAreNeverMoreThanWhatIsCharged) {
  Start("limits.fds = 100");
  const size_t before = process().CountFds();
  const Client client(socket());
  std::vector<Counter> counters;
  EXPECT_TRUE(IsOver("100 file descriptors", [&] {
    for (int count = 0; count < 100; ++count) counters.emplace_back(client, 1).binding.fd();
  }));
  EXPECT_GT(counters.size(), 10);
  EXPECT_TRUE(IsOver("(limits.fds)", [&] { Client{socket()}; }));
  EXPECT_LE(process().CountFds(), before + 100);

  counters.clear();
  std::vector<Client> clients;
  EXPECT_TRUE(IsOver("(limits.fds)", [&] {
    for (int count = 0; count < 100; ++count) clients.emplace_back(socket());
  }));
  EXPECT_TRUE(Eventually([&] { return process().CountFds() <= before + 100; }, 2s));
}

TEST_F(Limited, TheFdBehindAConvertedTensorIsCharged) {
  Start("limits.fds = 100");
  const size_t before = process().CountFds();
  const Client client(socket());
  const api::Model model = Load(client, ReluModel());
  const api::Buffer from = client.CreateBuffer(16);
  const api::Buffer to = client.CreateBuffer(16);
  Region every_other(from, {2});
  every_other.strides = {8};
  std::vector<api::Binding> bindings;
  EXPECT_TRUE(IsOver("100 file descriptors", [&] {
    for (int count = 0; count < 100; ++count) {
      bindings.emplace_back(model.Bind({every_other}, {Region(to)})).fd();
    }
  }));
  EXPECT_GT(bindings.size(), 10);
  EXPECT_LE(process().CountFds(), before + 100);
}

TEST_F(Limited, AllTenantsTogetherLeaveFdsForTheAdministrator) {
  Start("");
  const rlimit few = {256, 256};
  ASSERT_EQ(prlimit(process().pid(), RLIMIT_NOFILE, &few, nullptr), 0);
  Reload(kOther);
  std::vector<api::Buffer> buffers;
  const auto hoard = [&](const Client& client) {
    for (int count = 0; count < 256; ++count) buffers.push_back(client.CreateBuffer(1));
  };
  EXPECT_TRUE(IsOver("128 file descriptors for tenant", [&] { hoard(Client(socket())); }));
  const Client other(folder_ / "other.sock");
  EXPECT_TRUE(Works(other));
  EXPECT_TRUE(IsOver("for all tenants (the daemon's RLIMIT_NOFILE)", [&] { hoard(other); }));
  EXPECT_TRUE(Works(Client(daemon_->admin_socket())));
}

TEST_F(Limited, MappedMemoryIsSummedOverClientsAndFollowsReloads) {
  Start("limits.mapped_memory = '4 MiB'" + kOther);
  const Client first(socket());
  const Client second(socket());
  const api::Buffer held = first.CreateBuffer(3 * kMiB);
  EXPECT_TRUE(IsOver("limit of 4 MiB of buffers", [&] { second.CreateBuffer(2 * kMiB); }));
  EXPECT_TRUE(IsOver("(limits.mapped_memory): 3 MiB held, and 2 MiB more",
                     [&] { second.CreateBuffer(2 * kMiB); }));
  EXPECT_NO_THROW(Client(folder_ / "other.sock").CreateBuffer(4 * kMiB));

  Reload("limits.mapped_memory = '5 MiB'");
  EXPECT_NO_THROW(second.CreateBuffer(2 * kMiB));
  const std::string key = Cat("users.", geteuid(), ".limits.mapped_memory");
  Reload(key + " = '1 MiB'");  // Less than is held.
  EXPECT_TRUE(IsOver(key, [&] { second.CreateBuffer(1); }));
}

TEST_F(Limited, ModelMemoryCountsASharedModelOnce) {
  Start("limits.model_memory = '3.5 MiB'");
  const std::string model = MatMulModel(512);  // A file of 1 MiB, and as much again compiled.
  std::vector<api::Model> handles;
  handles.reserve(10);
  for (int count = 0; count < 10; ++count) handles.push_back(Load(Client(socket()), model));
  const Client client(socket());
  EXPECT_TRUE(IsOver("(limits.model_memory)", [&] { Load(client, MatMulModel(512, 2)); }));
  handles.clear();
  EXPECT_TRUE(Eventually([&] { return Succeeds([&] { Load(client, MatMulModel(512, 2)); }); }));
}

TEST_F(Limited, WorkingMemory) {
  Start("limits.working_memory = '1 MiB'");
  using enum ElementType;
  const api::Model model =
      Load(Client(socket()),
           OnnxModel(OnnxInput("x", kFloat32, "n,n") + OnnxNode("MatMul", {"x", "x"}, {"square"}) +
                     OnnxNode("MatMul", {"square", "x"}, {"cube"}) + OnnxOutput("cube")));
  const auto run = [&](int64_t n) { model.Infer({api::TensorView::Of(Floats(n * n), {n, n})}); };
  EXPECT_TRUE(IsOver("(limits.working_memory)", [&] { run(600); }));
  EXPECT_NO_THROW(run(16));
  Reload("");
  EXPECT_NO_THROW(run(600));
}

TEST_F(Limited, QueueDepth) {
  Start("limits.queue_depth = 2" + kOther);
  const Client client(socket());
  std::deque<Counter> endless;
  for (int count = 0; count < 2; ++count) {
    endless.emplace_back(client, Counter::kEndless).binding.Submit();
  }
  const Counter third(client, 1);
  EXPECT_TRUE(IsOver("(limits.queue_depth)", [&] { third.binding.Run(); }));
  endless.clear();
  EXPECT_TRUE(Eventually([&] { return Succeeds([&] { third.binding.Run(); }); }));
}

TEST_F(Limited, Calls) {
  Start("limits.calls = 2" + kOther);
  const auto channel = Dial(socket());
  grpc::ClientContext context;
  v1::OpenSessionResponse session;
  const auto stream = v1::Inference::Stub(channel).OpenSession(&context, {});
  ASSERT_TRUE(stream->Read(&session));
  const Client client(socket());
  std::deque<OpenCall> loads;
  // The question below can take a load's place, so they are added until it cannot.
  EXPECT_TRUE(Eventually([&] {
    loads.emplace_back(channel, "/nnmux.v1.Inference/LoadModel", session.token());
    return IsOver("(limits.calls)", [&] { client.Status(); });
  }));
  EXPECT_TRUE(Works(Client(folder_ / "other.sock")));
  EXPECT_TRUE(Works(Client(daemon_->admin_socket())));
  context.TryCancel();
}

TEST_F(Limited, ReflectionCannotTakeEveryThread) {
  Start("limits.calls = 1" + kOther);
  const auto threads = [&] {
    using Files = std::filesystem::directory_iterator;
    return std::distance(Files(Cat("/proc/", process().pid(), "/task")), Files());
  };
  std::deque<OpenCall> calls;
  const auto open_connections = [&](int connections) {
    for (int connection = 0; connection < connections; ++connection) {
      const auto channel = Dial(socket());
      for (int count = 0; count < 100; ++count) {
        calls.emplace_back(channel,
                           "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo");
      }
    }
  };
  open_connections(2);
  ASSERT_TRUE(Eventually([&] { return threads() > 200; })) << threads();
  // Past the limit connections are closed, and which ones is a race.
  open_connections(4);
  EXPECT_TRUE(Works(Client(folder_ / "other.sock")));
  EXPECT_TRUE(Eventually([&] { return threads() < 400; })) << threads();
}

TEST_F(Limited, ByDefaultOneUserCanHave500Clients) {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  if (files.rlim_max < 16384) GTEST_SKIP() << "the hard limit on fds is " << files.rlim_max;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  Start("");
  const size_t fds = process().CountFds();

  // All connect and load at once, and run while all are connected.
  const auto crowd = [&](int count) {
    std::vector<std::optional<Counter>> counters(count);
    const auto all_at_once = [&](const std::function<void(int)>& step) {
      std::vector<std::jthread> threads(count);
      for (int index = 0; index < count; ++index) {
        threads[index] = std::jthread([&, index] { EXPECT_NO_THROW(step(index)); });
      }
    };
    all_at_once([&](int index) { counters[index].emplace(Client(socket()), index); });
    EXPECT_EQ(NumberAt(Client(socket()).Status(), "/clients"), count + 1);
    all_at_once([&](int index) {
      counters[index].value().binding.Run();
      EXPECT_EQ(counters[index]->total(), index);
    });
    counters.clear();
    EXPECT_TRUE(Eventually([&] { return process().CountFds() == fds; })) << process().CountFds();
    EXPECT_TRUE(Eventually([&] { return process().CountMappings("memfd:nnmux") == 0; }));
  };
  crowd(5);  // Reads the program's pages in.
  // The first crowd leaves up to 9 MiB of cached thread stacks and half-used heap pages. Later ones
  // use those again, give or take 3 MiB.
  for (const auto& [crowds, allowance] : {std::pair(1, 14 * kMiB), std::pair(3, 7 * kMiB)}) {
    const size_t before = process().ResidentBytes();
    [[maybe_unused]] const size_t most = before + allowance;
    for (int round = 0; round < crowds; ++round) crowd(500);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // They keep freed memory.
    EXPECT_TRUE(Eventually([&] { return process().ResidentBytes() < most; }))
        << process().ResidentBytes() << " bytes, from " << before;
#endif
  }
}

}  // namespace
}  // namespace nnmux::testing
