#include "proto/bounded_parsing.h"

#include <google/protobuf/wire_format_lite.h>

#include "proto/stream_reading.h"

namespace nnmux {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;
using Wire = google::protobuf::internal::WireFormatLite;

// Enough to bind 10,000 tensors, and about 20 MiB when parsed.
constexpr int64_t kMostFields = 1 << 18;

// What a packed list of `bytes` counts as. A tensor's elements are the payload of their message:
// those that are no larger when parsed are free, and integers may take 16 MiB, or 128 when parsed.
int64_t PackedCount(const FieldDescriptor& field, int bytes) {
  if (field.containing_type()->full_name() != "inference.InferTensorContents") return bytes;
  const bool grows = field.type() != FieldDescriptor::TYPE_FLOAT &&
                     field.type() != FieldDescriptor::TYPE_DOUBLE &&
                     field.type() != FieldDescriptor::TYPE_BOOL;
  return grows ? bytes / 64 : 0;
}

// Reads to the input's limit, or until `fields` is over its own. False at a fault, from which the
// parser may go on where this cannot follow: it reads the whole of a field that overruns its
// message, and only then fails. No message of ours contains itself, or a group.
bool CountFields(CodedInputStream& input, const Descriptor& type, int64_t& fields) {
  while (input.BytesUntilLimit() > 0 && ++fields <= kMostFields) {
    const uint32_t tag = input.ReadTag();
    const Wire::WireType kind = Wire::GetTagWireType(tag);
    if (kind == Wire::WIRETYPE_START_GROUP) return false;
    if (kind != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (!Wire::SkipField(&input, tag)) return false;
      continue;
    }
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length) || length > input.BytesUntilLimit()) return false;
    const CodedInputStream::Limit outer = input.PushLimit(length);
    const FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    if (field != nullptr && field->is_packable()) fields += PackedCount(*field, length);
    const Descriptor* inner = field != nullptr ? field->message_type() : nullptr;
    if (inner != nullptr && !CountFields(input, *inner, fields)) return false;
    if (!input.Skip(input.BytesUntilLimit())) return false;
    input.PopLimit(outer);
  }
  return true;
}

grpc::Status Check(grpc::ByteBuffer& wire, const Descriptor& type) {
  if (wire.Length() <= kMostFields) return grpc::Status::OK;
  grpc::ProtoBufferReader reader(&wire);
  CodedInputStream input(&reader);
  int64_t fields = 0;
  input.PushLimit(static_cast<int>(wire.Length()));
  if (!CountFields(input, type, fields)) {
    return {grpc::StatusCode::INVALID_ARGUMENT, "a message is not a valid " + type.full_name()};
  }
  if (fields <= kMostFields) return grpc::Status::OK;
  return {grpc::StatusCode::RESOURCE_EXHAUSTED, type.name() + " is over the limit of " +
                                                    std::to_string(kMostFields) +
                                                    " fields and list elements"};
}

}  // namespace

std::optional<grpc::Status>& LastFieldCheck() {
  thread_local std::optional<grpc::Status> last;
  return last;
}

grpc::Status CheckFieldCount(grpc::ByteBuffer& wire, const Descriptor& type) {
  return LastFieldCheck().emplace(Check(wire, type));
}

}  // namespace nnmux
