#include "backends/ops/udo/hexnn.h"

#include <malloc.h>

#include <cstdlib>
#include <cstring>

#include "backends/ops/parallel_for.h"

namespace nnmux::ops::udo {

struct HexNnServices {
  static HexNnNode& NodeOf(void* op) { return *static_cast<HexNnNode::Handle*>(op)->node; }

  // Null, with the call refused, unless the caller may use that tensor.
  static Border* Find(void* op, std::vector<Border> NodeData::*side, uint32_t index,
                      std::string_view call) {
    HexNnNode& node = NodeOf(op);
    std::vector<Border>& borders = node.data_.*side;
    if (static_cast<HexNnNode::Handle*>(op)->is_workers) {
      node.Refuse(Cat(call, " was given a worker thread's handle, which has no tensors"));
    } else if (index >= borders.size()) {
      node.Refuse(
          Cat(call, " was given the index ", index, ", expected less than ", borders.size()));
    } else {
      return &borders[index];
    }
    return nullptr;
  }

  static int SetBytes(HexNnNode& node, uint32_t index, int64_t bytes, std::string_view call) {
    const auto capacity = static_cast<int64_t>(node.data_.outputs[index].capacity());
    if (bytes > capacity) {
      return node.Refuse(
          Cat(call, " asked ", bytes, " bytes for output ", index, ", which has ", capacity));
    }
    node.output_bytes_[index] = bytes;
    return 0;
  }

  static int SetOutputSize(void* op, uint32_t index, uint32_t bytes) {
    constexpr char kCall[] = "udoSetOutputTensorSize";
    if (Find(op, &NodeData::outputs, index, kCall) == nullptr) return -1;
    return SetBytes(NodeOf(op), index, bytes, kCall);
  }

  static int GetInputPaddings(void* op, uint32_t index, uint32_t* top, uint32_t* bottom,
                              uint32_t* left, uint32_t* right, uint32_t* front, uint32_t* back) {
    const Border* const input = Find(op, &NodeData::inputs, index, "udoGetInputD32Paddings");
    if (input == nullptr) return -1;
    const Paddings pads = input->paddings.value_or(Paddings{});
    std::tie(*top, *bottom, *left, *right, *front, *back) =
        std::tie(pads.top, pads.bottom, pads.left, pads.right, pads.front, pads.back);
    return 0;
  }

  static int SetOutputD32(void* op, uint32_t index, uint32_t batch, uint32_t height, uint32_t top,
                          uint32_t bottom, uint32_t width, uint32_t left, uint32_t right,
                          uint32_t depth, uint32_t front, uint32_t back, SnpeUdo_DataType_t type) {
    constexpr char kCall[] = "udoSetOutputD32ShapeSizePaddings";
    Border* const output = Find(op, &NodeData::outputs, index, kCall);
    if (output == nullptr) return -1;
    HexNnNode& node = NodeOf(op);
    const Extents extents{batch, height, width, depth};
    const Paddings pads{top, bottom, left, right, front, back};
    const auto text = [](const Extents& it) {
      return nnmux::ToString(Shape{it.batch, it.height, it.width, it.depth});
    };
    if (!output->form().is_d32) {
      return node.Refuse(Cat(kCall, " was called for output ", index, ", which is plain"));
    }
    if (extents != output->extents()) {
      return node.Refuse(Cat(kCall, " gave output ", index, " the shape ", text(extents),
                             ", expected ", text(output->extents())));
    }
    if (!IsValidD32(extents, pads)) {
      return node.Refuse(Cat(kCall, " padded output ", index, " to ", text(Padded(extents, pads)),
                             ", expected a multiple of 4 as its width and of 32 as its depth"));
    }
    const DataType* const known = FindType(type);
    if (known == nullptr || !(known->is_fixed_point || IsFloat(known->stored)) ||
        SizeOf(known->stored) != output->element_size()) {
      return node.Refuse(Cat(kCall, " gave output ", index, " the type ", type, ", expected ",
                             output->form().type->code, " (", output->form().type->name, ")"));
    }
    if (SetBytes(node, index, output->BytesWith(pads), kCall) != 0) return -1;
    output->paddings = pads;
    node.data_.described_outputs[index].dataType = type;
    return 0;
  }

  static uint32_t GetVtcmSize(void* op) { return NodeOf(op).vtcm_bytes_; }

  static void* GetVtcm(void* op) {
    const HexNnNode& node = NodeOf(op);
    return node.running_ && node.vtcm_bytes_ > 0 ? node.vtcm_.data() : nullptr;
  }

  static uint32_t VtcmIsReal(void*) { return 0; }

  static void RunWorkerThreads(void* op, uint32_t count, workerThread_t work, void* user_data) {
    HexNnNode& node = NodeOf(op);
    const auto calls = static_cast<int>(std::min(count, node.threads_));
    // Outside an execution the caller's class is unknown, and so it makes all the calls itself.
    ParallelFor(node.running_.value_or(Priority::kNormal), node.running_ ? calls : 1, calls,
                [&](int64_t, int) { work(&node.workers_handle_, user_data); });
  }
};

SnpeUdo_DspGlobalInfrastructure_t MakeInfrastructure(const SnpeUdo_Version_t& api, bool is_old) {
  SnpeUdo_HexNNv2GlobalInfra_t table{
      .udoSetOutputTensorSize = HexNnServices::SetOutputSize,
      .udoGetInputD32Paddings = HexNnServices::GetInputPaddings,
      .udoSetOutputD32ShapeSizePaddings = HexNnServices::SetOutputD32,
      .udoMemalign = memalign,
      .udoMalloc = std::malloc,
      .udoCalloc = std::calloc,
      .udoFree = std::free,
      .udoGetVtcmSize = HexNnServices::GetVtcmSize,
      .udoGetVtcmPtr = HexNnServices::GetVtcm,
      .udoVtcmIsReal = HexNnServices::VtcmIsReal,
      .udoRunWorkerThreads = HexNnServices::RunWorkerThreads};
  if (is_old) std::memcpy(&table.udoVtcmIsReal, &table.udoRunWorkerThreads, sizeof(void*));
  // Libraries may demand exactly their own version.
  return {api, UDO_INFRA_HEXNN_V2, table};
}

HexNnNode::HexNnNode(NodeData& data, const OperatorSettings& settings)
    : data_(data),
      vtcm_bytes_(settings.vtcm_bytes),
      threads_(settings.threads),
      output_bytes_(data.outputs.size()) {}

void HexNnNode::Begin(Priority priority) {
  refusal_.clear();
  std::fill(output_bytes_.begin(), output_bytes_.end(), std::nullopt);
  for (Border& output : data_.outputs) output.paddings.reset();
  running_ = priority;
}

absl::Status HexNnNode::End(const absl::Status& result) {
  running_.reset();
  if (!refusal_.empty()) {
    return result.ok() ? absl::InternalError(refusal_) : WithContext(result, refusal_);
  }
  NNMUX_RETURN_IF_ERROR(result);
  for (size_t index = 0; index < output_bytes_.size(); ++index) {
    const Border& output = data_.outputs[index];
    const bool is_d32 = output.form().is_d32;
    if (!output_bytes_[index] || (is_d32 && !output.paddings)) {
      return absl::InternalError(
          Cat("SnpeUdo_executeOp did not call ",
              is_d32 ? "udoSetOutputD32ShapeSizePaddings" : "udoSetOutputTensorSize",
              " for output ", index));
    }
    const int64_t expected = output.BytesWith(output.paddings.value_or(Paddings{}));
    if (*output_bytes_[index] != expected) {
      return absl::InternalError(Cat("udoSetOutputTensorSize gave output ", index, " ",
                                     *output_bytes_[index], " bytes, expected ", expected));
    }
  }
  return absl::OkStatus();
}

int HexNnNode::Refuse(std::string reason) {
  const std::lock_guard lock(refusal_mutex_);
  if (refusal_.empty()) refusal_ = std::move(reason);
  return -1;
}

}  // namespace nnmux::ops::udo
