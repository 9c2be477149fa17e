#include <gmock/gmock.h>
#include <grpcpp/create_channel.h>

#include "nnmux/v1/nnmux.grpc.pb.h"
#include "tests/daemon/test_daemon.h"

namespace nnmux::testing {
namespace {

TEST(BoundedParsing, RefusesVeryManySmallFieldsAndNotOneLargeOne) {
  const TestDaemon daemon;
  v1::Inference::Stub stub(
      grpc::CreateChannel("unix:" + daemon.socket(), grpc::InsecureChannelCredentials()));
  const auto infer = [&](const std::function<void(v1::InferRequest&)>& fill) {
    v1::InferRequest request;
    request.mutable_model()->set_name("absent");
    fill(request);
    grpc::ClientContext context;
    v1::InferResponse response;
    return stub.Infer(&context, request, &response);
  };
  constexpr int kMany = 300'000;
  const grpc::Status tensors = infer([](v1::InferRequest& request) {
    for (int index = 0; index < kMany; ++index) request.add_inputs();
  });
  EXPECT_EQ(tensors.error_message(),
            "InferRequest is over the limit of 262144 fields and list elements");
  const grpc::Status extents = infer(
      [](v1::InferRequest& request) { request.add_inputs()->mutable_shape()->Resize(kMany, 1); });
  EXPECT_EQ(extents.error_code(), grpc::StatusCode::RESOURCE_EXHAUSTED);
  const grpc::Status data = infer([](v1::InferRequest& request) {
    request.add_inputs()->mutable_data()->assign(10 * kMany, '\x08');
  });
  EXPECT_EQ(data.error_code(), grpc::StatusCode::NOT_FOUND);
}

}  // namespace
}  // namespace nnmux::testing
