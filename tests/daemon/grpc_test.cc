// The daemon's socket as a stock gRPC client sees it.
#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <sys/syscall.h>

#include <csignal>
#include <thread>

#include "grpc/health/v1/health.grpc.pb.h"
#include "nnmux/v1/nnmux.grpc.pb.h"
#include "proto/protocol.h"
#include "shm/unix_socket.h"
#include "tests/daemon/fixture.h"

namespace nnmux::testing {
namespace {

namespace health = grpc::health::v1;
using namespace std::chrono_literals;
using grpc::StatusCode;

std::shared_ptr<grpc::Channel> Dial(const TestDaemon& daemon) {
  return grpc::CreateChannel("unix:" + daemon.socket(), grpc::InsecureChannelCredentials());
}

std::unique_ptr<grpc::ClientContext> Context(const std::string& token = "") {
  auto context = std::make_unique<grpc::ClientContext>();
  if (!token.empty()) context->AddMetadata(kSessionKey, token);
  return context;
}

struct StreamSession {
  explicit StreamSession(const std::shared_ptr<grpc::Channel>& channel) : stub(channel) {
    v1::OpenSessionResponse response;
    EXPECT_TRUE(stream->Read(&response));
    token = response.token();
  }
  ~StreamSession() {
    context.TryCancel();
    stream->Finish();
  }

  // Sends the file in small chunks, and ends it by closing the stream.
  uint64_t Load(const std::string& bytes) {
    const auto call_context = Context(token);
    const auto call = stub.LoadModel(call_context.get());
    v1::LoadModelRequest request;
    for (size_t at = 0; at < bytes.size(); at += 50) {
      request.set_chunk(bytes.substr(at, 50));
      call->Write(request);
    }
    call->WritesDone();
    v1::LoadModelResponse response;
    call->Read(&response);
    EXPECT_EQ(call->Finish().error_message(), "");
    return response.model().handle();
  }

  v1::Inference::Stub stub;
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReader<v1::OpenSessionResponse>> stream =
      stub.OpenSession(&context, {});
  std::string token;
};

template <typename T>
v1::InferRequest RequestFor(uint64_t model, T value, const std::vector<int64_t>& shape) {
  v1::InferRequest request;
  request.mutable_model()->set_handle(model);
  v1::Tensor& input = *request.add_inputs();
  input.mutable_shape()->Add(shape.begin(), shape.end());
  input.set_data(&value, sizeof value);
  return request;
}

using Grpc = DaemonTest;

TEST_F(Grpc, AStreamOwnsItsHandles) {
  auto session = std::make_unique<StreamSession>(Dial(daemon_));
  v1::Inference::Stub stub(Dial(daemon_));
  const std::string token = session->token;
  const v1::InferRequest request = RequestFor(session->Load(ReluModel()), 2.0f, {1});
  v1::InferResponse response;
  const auto infer = [&](const std::string& with) {
    return stub.Infer(Context(with).get(), request, &response).error_code();
  };
  ASSERT_EQ(infer(token), StatusCode::OK);
  EXPECT_EQ(response.outputs(0).data(), request.inputs(0).data());
  EXPECT_EQ(response.outputs(0).type(), v1::FLOAT32);
  EXPECT_EQ(infer(""), StatusCode::UNAUTHENTICATED);
  EXPECT_EQ(infer("guess"), StatusCode::UNAUTHENTICATED);
  EXPECT_EQ(infer(StreamSession(Dial(daemon_)).token), StatusCode::NOT_FOUND);

  const api::Model same = Load(client_, ReluModel());
  EXPECT_EQ(Status("/models/0/clients"), 2);
  v1::ModelReference by_digest;
  by_digest.set_name(same.info().digest);
  v1::ModelDescription description;
  EXPECT_EQ(stub.DescribeModel(Context().get(), by_digest, &description).error_code(),
            StatusCode::NOT_FOUND);
  v1::BindResponse bound;
  EXPECT_EQ(stub.Bind(Context(token).get(), {}, &bound).error_code(),
            StatusCode::FAILED_PRECONDITION);

  session.reset();
  EXPECT_TRUE(Eventually([&] { return infer(token) == StatusCode::UNAUTHENTICATED; }));
  EXPECT_EQ(Status("/models/0/clients"), 1);
}

TEST_F(Grpc, ADeadlineCancelsTheRun) {
  StreamSession session(Dial(daemon_));
  const v1::InferRequest request = RequestFor(session.Load(CountingModel()), Counter::kEndless, {});
  // More than the daemon has threads, so that one left running would stop all else.
  for (int call = 0; call < 3; ++call) {
    const auto context = Context(session.token);
    context->set_deadline(std::chrono::system_clock::now() + 50ms);
    v1::InferResponse response;
    EXPECT_EQ(session.stub.Infer(context.get(), request, &response).error_code(),
              StatusCode::DEADLINE_EXCEEDED);
  }
}

TEST_F(Grpc, ATokenWorksOnlyForItsUserWhicheverFdTheConnectionGets) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as other users";
  const StreamSession session(Dial(daemon_));
  OpenFolderToAll(daemon_.socket());
  for (int round = 0; round < 20; ++round) {
    const uid_t uid = round % 2 == 0 ? 0 : 60001;
    UniqueFd fd;
    std::thread([&] {
      syscall(SYS_setresuid, -1, uid, -1);  // Unlike libc's, it changes this thread alone.
      fd = ConnectUnix(daemon_.socket(), 20s).value();
    }).join();
    v1::Inference::Stub stub(grpc::CreateInsecureChannelFromFd("nnmuxd", fd.Release()));
    v1::Report report;
    EXPECT_EQ(stub.GetStatus(Context(session.token).get(), {}, &report).error_code(),
              uid == 0 ? StatusCode::OK : StatusCode::UNAUTHENTICATED);
  }
}

TEST_F(Grpc, ListsItsServicesByReflection) {
  using Call = grpc::internal::ClientReaderWriterFactory<v1::LoadModelRequest, v1::Report>;
  const auto channel = Dial(daemon_);
  grpc::ClientContext context;
  const std::unique_ptr<grpc::ClientReaderWriter<v1::LoadModelRequest, v1::Report>> call(
      Call::Create(channel.get(),
                   {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
                    grpc::internal::RpcMethod::BIDI_STREAMING},
                   &context));
  // Reflection's schema is not installed. Its list_services is a string numbered 7, as this is, and
  // the answer is kept among the unknown fields.
  v1::LoadModelRequest list_services;
  list_services.set_refusal("*");
  v1::Report answer;
  ASSERT_TRUE(call->Write(list_services) && call->WritesDone() && call->Read(&answer));
  EXPECT_TRUE(call->Finish().ok());
  EXPECT_THAT(answer.SerializeAsString(), HasSubstr("nnmux.v1.Inference"));
  EXPECT_THAT(answer.SerializeAsString(), HasSubstr("grpc.health.v1.Health"));
}

TEST(GrpcWithoutSession, RunsNamedModels) {
  const TempFolder folder;
  folder.Write("relu.onnx", ReluModel());
  const TestDaemon daemon({"--models", folder.path()});
  v1::InferRequest request = RequestFor(0, -2.0f, {1});
  request.mutable_model()->set_name("relu");
  v1::InferResponse response;
  ASSERT_TRUE(v1::Inference::Stub(Dial(daemon)).Infer(Context().get(), request, &response).ok());
  EXPECT_EQ(response.outputs(0).data(), std::string(4, '\0'));
}

TEST(GrpcWithoutSession, ReachesOnlyTheModelsOfItsTenant) {
  const TempFolder folder;
  folder.Write("models/given.onnx", ReluModel());
  folder.Write("models/hidden.onnx", ReluModel());
  const TestDaemon daemon({"--config", folder.Write("nnmux.toml",
                                                    "models.folder = 'models'\n[tenants.guest]\n"
                                                    "socket = 'guest.sock'\nmodels = ['given']")});
  v1::Inference::Stub stub(grpc::CreateChannel(Cat("unix:", std::string(folder / "guest.sock")),
                                               grpc::InsecureChannelCredentials()));
  for (const auto& [name, code] :
       {std::pair("given", StatusCode::OK), std::pair("hidden", StatusCode::NOT_FOUND)}) {
    v1::InferRequest infer = RequestFor(0, -2.0f, {1});
    infer.mutable_model()->set_name(name);
    v1::InferResponse answer;
    EXPECT_EQ(stub.Infer(Context().get(), infer, &answer).error_code(), code);
    v1::ModelDescription description;
    EXPECT_EQ(stub.DescribeModel(Context().get(), infer.model(), &description).error_code(), code);
    v1::PlanRequest plan;
    *plan.mutable_model() = infer.model();
    plan.add_inputs()->add_shape(1);
    v1::PlanResponse planned;
    EXPECT_EQ(stub.Plan(Context().get(), plan, &planned).error_code(), code);
  }
}

TEST(GrpcHealth, IsServingUntilTheDrain) {
  TestDaemon daemon;
  health::Health::Stub stub(Dial(daemon));
  health::HealthCheckRequest request;
  health::HealthCheckResponse response;
  request.set_service("other");
  EXPECT_EQ(stub.Check(Context().get(), request, &response).error_code(), StatusCode::NOT_FOUND);
  request.set_service("nnmux.v1.Inference");
  ASSERT_TRUE(stub.Check(Context().get(), request, &response).ok());
  EXPECT_EQ(response.status(), response.SERVING);

  const StreamSession open_to_the_end(Dial(daemon));
  grpc::ClientContext context;
  const auto watch = stub.Watch(&context, {});
  ASSERT_TRUE(watch->Read(&response));
  EXPECT_EQ(response.status(), response.SERVING);
  const Counter endless(Client(daemon.socket()), Counter::kEndless);
  endless.binding.Submit();
  daemon.process().Signal(SIGTERM);
  ASSERT_TRUE(watch->Read(&response));
  EXPECT_EQ(response.status(), response.NOT_SERVING);
  daemon.process().Signal(SIGTERM);
  EXPECT_FALSE(watch->Read(&response));
  EXPECT_EQ(daemon.process().Wait(), 0);
  EXPECT_THAT(daemon.process().Output(), Not(HasSubstr("without waiting")));
}

}  // namespace
}  // namespace nnmux::testing
