// How a model's tensors look to clients (docs/rknn.md), and to the runtime.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/rknn/abi.h"
#include "graph/model.h"

namespace nnmux::rknn {

enum class Form {
  kFloat,      // As in the ONNX file: float32 and NCHW.
  kFloatNhwc,  // Only inputs.
  kImage,      // Only inputs: uint8 and NHWC, which the NPU normalises.
  kQuantized,  // Only outputs: the stored type, in the ONNX file's layout.
  kNative,     // The NPU's own type and layout.
};

// The model's `settings`, and for the rest, words such as "nnmux.inputs=image" in its own string.
absl::StatusOr<std::map<std::string, std::string>> MergeSettings(
    std::map<std::string, std::string> settings, const std::string& custom_string);

struct Forms {
  // From merged settings.
  static absl::StatusOr<Forms> Choose(const std::map<std::string, std::string>& settings,
                                      const abi::Counts& counts);

  // Whether the NPU can read the inputs where they lie. The runtime has one interface for that and
  // another that converts, and a context keeps to one of them.
  bool IsZeroCopy() const;

  std::vector<Form> inputs;
  std::vector<Form> outputs;
};

struct ChannelScale {
  float mean;
  float deviation;
};

// One input or output, for one set of input shapes.
struct TensorLayout {
  // `attributes` are the native ones for Form::kNative.
  static absl::StatusOr<TensorLayout> OfInput(const abi::TensorAttributes& attributes, Form form);
  static absl::StatusOr<TensorLayout> OfOutput(const abi::TensorAttributes& attributes, Form form);

  Port ToPort() const;
  size_t bytes() const { return ByteSize(type, shape); }

  // The client's dense tensor.
  Form form = Form::kFloat;
  ElementType type = ElementType::kUndefined;
  Shape shape;

  // What the runtime is told that it is given, or is to give.
  abi::TensorAttributes attributes{};
  bool needs_transposing = false;  // From the client's NCHW, as the runtime takes only NHWC.
  // For each channel, what turns the client's floats into those that the runtime will normalise.
  // Empty if they go as they are.
  std::vector<ChannelScale> to_pixels{};
  // For the zero-copy interface: the memory's size, and the distance between rows there, if that is
  // more than the client's `row_bytes`.
  size_t device_bytes = 0;
  size_t row_bytes = 0;
  size_t device_row_bytes = 0;
};

// A model for one set of input shapes.
struct Layout {
  std::vector<TensorLayout> inputs;
  std::vector<TensorLayout> outputs;
  // What selects it, with rknn_set_input_shapes. Empty if the model has no list of shapes.
  std::vector<abi::TensorAttributes> selection;
};

}  // namespace nnmux::rknn
