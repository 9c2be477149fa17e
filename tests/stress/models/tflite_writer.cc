#include "tests/stress/models/tflite_writer.h"

namespace nnmux::testing {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;
using tflite::Builtin;
using tflite::Options;

std::pair<Options, Offset<void>> WriteOptions(FlatBufferBuilder& out, Builtin code,
                                              const TfliteDraft::Operator& op) {
  const auto padding = static_cast<tflite::Padding>(op.padding);
  const auto activation = static_cast<tflite::Fused>(op.activation);
  const auto [a, b, c, d] = op.window;
  switch (code) {
    case Builtin::CONV_2D:
      return {Options::Conv2DOptions,
              CreateConv2DOptions(out, padding, a, b, activation, c, d).Union()};
    case Builtin::DEPTHWISE_CONV_2D:
      return {Options::DepthwiseConv2DOptions,
              CreateDepthwiseConv2DOptions(out, padding, a, b, 1, activation, c, d).Union()};
    case Builtin::MAX_POOL_2D:
    case Builtin::AVERAGE_POOL_2D:
      return {Options::Pool2DOptions,
              CreatePool2DOptions(out, padding, a, b, c, d, activation).Union()};
    case Builtin::CONCATENATION:
      return {Options::ConcatenationOptions,
              CreateConcatenationOptions(out, op.axis, activation).Union()};
    default:
      return {Options::NONE, 0};
  }
}

}  // namespace

int32_t TfliteDraft::Add(Tensor tensor, std::string data) {
  if (!data.empty()) {
    tensor.buffer = buffers.size();
    buffers.push_back(std::move(data));
  }
  tensors.push_back(std::move(tensor));
  return static_cast<int32_t>(tensors.size() - 1);
}

TfliteDraft::Operator& TfliteDraft::Add(Builtin code, std::vector<int32_t> operands,
                                        int32_t result) {
  codes.push_back(code);
  return operators.emplace_back(
      Operator{static_cast<uint32_t>(codes.size() - 1), std::move(operands), {result}});
}

std::string TfliteDraft::Bytes() const {
  FlatBufferBuilder out;
  std::vector<Offset<tflite::Buffer>> stored_buffers;
  stored_buffers.reserve(buffers.size());
  for (const std::string& data : buffers) {
    const std::vector<uint8_t> bytes(data.begin(), data.end());
    stored_buffers.push_back(tflite::CreateBufferDirect(out, &bytes));
  }
  std::vector<Offset<tflite::OperatorCode>> stored_codes;
  stored_codes.reserve(codes.size());
  for (const Builtin code : codes) stored_codes.push_back(CreateOperatorCode(out, 0, 0, code));
  std::vector<Offset<tflite::Tensor>> stored_tensors;
  for (const Tensor& tensor : tensors) {
    const auto levels =
        tflite::CreateQuantizationDirect(out, &tensor.scales, &tensor.zero_points, 0, tensor.axis);
    stored_tensors.push_back(CreateTensorDirect(out, &tensor.shape, tensor.type, tensor.buffer,
                                                tensor.name.c_str(), levels));
  }
  std::vector<Offset<tflite::Operator>> stored_operators;
  for (const Operator& op : operators) {
    const auto [kind, options] =
        WriteOptions(out, op.code < codes.size() ? codes[op.code] : Builtin::CUSTOM, op);
    stored_operators.insert(
        stored_operators.end(), op.copies,
        CreateOperatorDirect(out, op.code, &op.inputs, &op.outputs, kind, options));
  }
  const std::vector subgraphs = {
      tflite::CreateSubgraphDirect(out, &stored_tensors, &inputs, &outputs, &stored_operators)};
  FinishModelBuffer(
      out, tflite::CreateModelDirect(out, version, &stored_codes, &subgraphs, "", &stored_buffers));
  return {reinterpret_cast<const char*>(out.GetBufferPointer()), out.GetSize()};
}

}  // namespace nnmux::testing
