// Keeps a message's parsed size near its size on the wire. gRPC parses before any handler can
// charge for it, and a two-byte field can become an object of a hundred bytes. The generated
// service headers include this one.
#pragma once

#include <grpcpp/impl/codegen/proto_utils.h>

namespace nnmux {

// Refuses, as RESOURCE_EXHAUSTED, a message of `type` with too many fields or list elements. It
// refuses a long one that is malformed too, and leaves a short one to the parser.
grpc::Status CheckFieldCount(grpc::ByteBuffer& wire, const google::protobuf::Descriptor& type);

}  // namespace nnmux

namespace grpc {

// The constraint makes this more specialised than gRPC's own. For unary calls T is MessageLite
// itself.
template <class T>
requires std::is_base_of_v<protobuf::MessageLite, T>
class SerializationTraits<
    T, typename std::enable_if<std::is_base_of<grpc::protobuf::MessageLite, T>::value>::type> {
 public:
  static Status Serialize(const T& message, ByteBuffer* wire, bool* own_buffer) {
    return GenericSerialize<ProtoBufferWriter, T>(message, wire, own_buffer);
  }

  static Status Deserialize(ByteBuffer* wire, T* message) {
    if (wire != nullptr) {
      const auto& type = *dynamic_cast<const protobuf::Message&>(*message).GetDescriptor();
      if (Status status = nnmux::CheckFieldCount(*wire, type); !status.ok()) {
        wire->Clear();
        return status;
      }
    }
    return GenericDeserialize<ProtoBufferReader, T>(wire, message);
  }
};

}  // namespace grpc
