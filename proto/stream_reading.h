// gRPC's blocking Read() returns false both at a stream's end and for a message that it could not
// parse. This tells them apart, so that the client is told.
#pragma once

#include <grpcpp/support/status.h>

#include <optional>

namespace nnmux {

// What CheckFieldCount() last returned on this thread.
std::optional<grpc::Status>& LastFieldCheck();

// As stream.Read(). If a message came and was refused, it also sets `fault`.
template <typename Stream, typename Message>
bool ReadOrExplain(Stream& stream, Message& message, grpc::Status& fault) {
  std::optional<grpc::Status>& check = LastFieldCheck();
  check.reset();
  if (stream.Read(&message)) return true;
  if (!check) return false;
  fault = check->ok() ? grpc::Status(grpc::StatusCode::INVALID_ARGUMENT,
                                     "a message is not a valid " + message.GetTypeName())
                      : *check;
  return false;
}

}  // namespace nnmux
