#include "client/cli/doctor/trial_run.h"

namespace nnmux::cli {
namespace {

// Long enough for a slow board's GPU driver to compile its first kernel.
constexpr std::chrono::seconds kDeadline(30);

// Protobuf's encodings, for field numbers under 16, and values and lengths under 128.
std::string Number(int field, int value) {
  return {static_cast<char>(field << 3), static_cast<char>(value)};
}

std::string Bytes(int field, const std::string& bytes) {
  return std::string{static_cast<char>(field << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

// y = Relu(x), of float32[4], in ONNX.
std::string ReluModel() {
  const std::string shape = Bytes(/*dim*/ 1, Number(/*dim_value*/ 1, 4));
  const std::string tensor = Number(/*elem_type*/ 1, NNMUX_FLOAT32) + Bytes(/*shape*/ 2, shape);
  const auto port = [&](const std::string& name) {
    return Bytes(/*name*/ 1, name) + Bytes(/*type*/ 2, Bytes(/*tensor_type*/ 1, tensor));
  };
  const std::string node =
      Bytes(/*input*/ 1, "x") + Bytes(/*output*/ 2, "y") + Bytes(/*op_type*/ 4, "Relu");
  const std::string graph = Bytes(/*node*/ 1, node) + Bytes(/*name*/ 2, "trial") +
                            Bytes(/*input*/ 11, port("x")) + Bytes(/*output*/ 12, port("y"));
  return Number(/*ir_version*/ 1, 8) + Bytes(/*graph*/ 7, graph) +
         Bytes(/*opset_import*/ 8, Number(/*version*/ 2, 14));
}

}  // namespace

void TryRun(const Client& client, const std::string& device, nnmux_priority priority) {
  const std::string bytes = ReluModel();
  const Model model = client.LoadBytes(bytes.data(), bytes.size(), {device, "nnmux doctor"});
  const std::vector<float> x = {-2, -1, 1, 2};
  const Result result = model.Infer({TensorView::Of(x, {4})}, {priority, kDeadline});
  if (result[0].ToVector<float>() != std::vector<float>{0, 0, 1, 2}) {
    throw Error(NNMUX_INTERNAL, "a model of one Relu gave a wrong answer");
  }
}

}  // namespace nnmux::cli
