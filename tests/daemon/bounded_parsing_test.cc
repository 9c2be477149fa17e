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

// The bytes of a request that has one tensor, whose frame has a plane of very many fields.
std::string RequestWithCrowdedPlane() {
  v1::InferRequest request;
  v1::Frame::Plane& plane = *request.add_inputs()->mutable_frame()->add_planes();
  for (int count = 0; count < 300'000; ++count) {
    plane.GetReflection()->MutableUnknownFields(&plane)->AddVarint(9, 1);
  }
  return request.SerializeAsString();
}

// The parser takes in the whole of a field that runs past its message's end before it fails.
TEST(BoundedParsing, RefusesFieldsThatAWrongLengthWouldHide) {
  const std::string sound = RequestWithCrowdedPlane();
  // The tensor and the frame each have a tag and then three bytes of length.
  for (const size_t at : {1, 5}) {
    for (char length = 0; length < 12; ++length) {
      std::string damaged = sound;
      damaged.replace(at, 3, {static_cast<char>(0x80 | length), '\x80', 0});
      const grpc::Slice slice(damaged);
      grpc::ByteBuffer wire(&slice, 1);
      if (!CheckFieldCount(wire, *v1::InferRequest::descriptor()).ok()) continue;
      v1::InferRequest parsed;
      parsed.ParseFromString(damaged);
      EXPECT_LT(parsed.SpaceUsedLong(), 2 * damaged.size()) << at << ", " << int{length};
    }
  }
}

}  // namespace
}  // namespace nnmux::testing
