#include <cstring>

#include "backends/rknn/runner.h"

namespace nnmux::rknn {
namespace {

template <size_t kElementBytes>
void ToNhwc(const Shape& nchw, const std::byte* from, std::byte* to) {
  const size_t plane = nchw[2] * nchw[3] * kElementBytes;
  const size_t image = nchw[1] * plane;
  for (int64_t batch = 0; batch < nchw[0]; ++batch, from += image) {
    for (size_t pixel = 0; pixel < plane; pixel += kElementBytes) {
      for (size_t at = pixel; at < image; at += plane, to += kElementBytes)
        std::memcpy(to, from + at, kElementBytes);
    }
  }
}

void Transpose(const TensorLayout& input, const std::byte* from, std::byte* to) {
  switch (SizeOf(input.type)) {
    // clang-format off
    case 1: return ToNhwc<1>(input.shape, from, to);
    case 2: return ToNhwc<2>(input.shape, from, to);
    case 4: return ToNhwc<4>(input.shape, from, to);
    default: return ToNhwc<8>(input.shape, from, to);
      // clang-format on
  }
}

// Both are NHWC, and may be the same.
void ToPixels(const TensorLayout& input, const std::byte* from, std::byte* to) {
  for (const std::byte* end = from + input.bytes(); from < end;) {
    for (const ChannelScale& channel : input.to_pixels) {
      float value = 0;
      std::memcpy(&value, from, sizeof value);
      value = value * channel.deviation + channel.mean;
      std::memcpy(to, &value, sizeof value);
      from += sizeof value;
      to += sizeof value;
    }
  }
}

class CopyingRunner final : public Runner {
 public:
  CopyingRunner(const Context& context, const ModelFacts& facts)
      : context_(context),
        inputs_(facts.forms.inputs.size()),
        outputs_(facts.forms.outputs.size()),
        converted_(inputs_.size()) {
    for (const Layout& layout : facts.layouts) {
      for (size_t index = 0; index < inputs_.size(); ++index) {
        const TensorLayout& input = layout.inputs[index];
        const bool is_converted = input.needs_transposing || !input.to_pixels.empty();
        if (is_converted && input.bytes() > converted_[index].size()) {
          converted_[index].resize(input.bytes());
        }
      }
    }
  }

  absl::Status Run(const Layout& layout, Request& request) override {
    const Runtime& runtime = context_.runtime();
    const abi::Handle handle = context_.handle();
    for (uint32_t index = 0; index < inputs_.size(); ++index) {
      const TensorLayout& input = layout.inputs[index];
      const std::byte* data = request.inputs[index];
      if (input.needs_transposing) {
        Transpose(input, data, converted_[index].data());
        data = converted_[index].data();
      }
      if (!input.to_pixels.empty()) {
        ToPixels(input, data, converted_[index].data());
        data = converted_[index].data();
      }
      inputs_[index] = {.index = index,
                        .data = const_cast<std::byte*>(data),
                        .bytes = static_cast<uint32_t>(input.bytes()),
                        .type = input.attributes.type,
                        .format = input.attributes.format};
    }
    NNMUX_RETURN_IF_ERROR(runtime.Check(runtime.inputs_set(handle, inputs_.size(), inputs_.data()),
                                        "rknn_inputs_set"));
    NNMUX_RETURN_IF_ERROR(context_.Run());

    for (uint32_t index = 0; index < outputs_.size(); ++index) {
      const TensorLayout& output = layout.outputs[index];
      outputs_[index] = {.wants_float = static_cast<uint8_t>(output.type == ElementType::kFloat32),
                         .is_allocated = 1,
                         .index = index,
                         .data = request.outputs[index].data,
                         .bytes = static_cast<uint32_t>(output.bytes())};
    }
    NNMUX_RETURN_IF_ERROR(
        runtime.Check(runtime.outputs_get(handle, outputs_.size(), outputs_.data(), nullptr),
                      "rknn_outputs_get"));
    return runtime.Check(runtime.outputs_release(handle, outputs_.size(), outputs_.data()),
                         "rknn_outputs_release");
  }

  size_t kept_bytes() const override {
    size_t bytes = 0;
    for (const std::vector<std::byte>& memory : converted_) bytes += memory.size();
    return bytes;
  }

 private:
  const Context& context_;
  std::vector<abi::Input> inputs_;
  std::vector<abi::Output> outputs_;
  std::vector<std::vector<std::byte>> converted_;
};

}  // namespace

std::unique_ptr<Runner> MakeCopyingRunner(const Context& context, const ModelFacts& facts) {
  return std::make_unique<CopyingRunner>(context, facts);
}

}  // namespace nnmux::rknn
