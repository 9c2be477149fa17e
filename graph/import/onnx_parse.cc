#include "graph/import/onnx_parse.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

namespace nnmux {
namespace {

using Bytes = std::span<const std::byte>;
using google::protobuf::MessageLite;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// Smaller fields are left to protobuf, so that a hostile file cannot make `places` large.
constexpr size_t kSmallestLeft = 4096;

CodedInputStream StreamOf(Bytes bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

bool Merge(Bytes bytes, MessageLite& message) {
  CodedInputStream stream = StreamOf(bytes);
  return message.MergeFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

// Merges `bytes` into `message`, except that the contents of each large field with this `number` go
// to `take`. Merging runs of fields one after another means the same as parsing them all.
template <typename Take>
bool MergeExcept(Bytes bytes, MessageLite& message, int number, const Take& take) {
  const uint32_t wanted =
      WireFormatLite::MakeTag(number, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
  CodedInputStream stream = StreamOf(bytes);
  size_t merged = 0;
  for (size_t start = 0; start < bytes.size(); start = stream.CurrentPosition()) {
    const uint32_t tag = stream.ReadTag();
    if (tag != wanted) {
      if (!WireFormatLite::SkipField(&stream, tag)) return false;
      continue;
    }
    int size = 0;
    if (!stream.ReadVarintSizeAsInt(&size) || !stream.Skip(size)) return false;
    if (static_cast<size_t>(size) < kSmallestLeft) continue;
    if (!Merge(bytes.subspan(merged, start - merged), message)) return false;
    merged = stream.CurrentPosition();
    if (!take(bytes.subspan(merged - size, size))) return false;
  }
  return Merge(bytes.subspan(merged), message);
}

bool MergeTensor(Bytes bytes, onnx::Tensor& tensor, RawDataPlaces& places) {
  const bool parsed = MergeExcept(bytes, tensor, onnx::Tensor::kRawDataFieldNumber, [&](Bytes raw) {
    tensor.clear_raw_data();
    places[&tensor] = raw;
    return true;
  });
  if (tensor.has_raw_data()) places.erase(&tensor);  // The last of a repeated field counts.
  return parsed;
}

}  // namespace

bool ParseLeavingWeights(Bytes bytes, onnx::Model& file, RawDataPlaces& places) {
  return MergeExcept(bytes, file, onnx::Model::kGraphFieldNumber, [&](Bytes graph_bytes) {
    onnx::Graph& graph = *file.mutable_graph();
    return MergeExcept(graph_bytes, graph, onnx::Graph::kInitializerFieldNumber, [&](Bytes tensor) {
      return MergeTensor(tensor, *graph.add_initializer(), places);
    });
  });
}

}  // namespace nnmux
