// The numbers of the Neuron adapter's operands and operations, which are also NNAPI's.
#pragma once

#include <cstdint>
#include <string_view>

namespace nnmux::neuron {

enum class OperandCode : int32_t {
  kFloat32 = 0,
  kInt32 = 1,
  kTensorFloat32 = 3,
  kTensorInt32 = 4,
  kTensorUint8 = 5,  // QUANT8_ASYMM
  kBool = 6,
  kTensorPerChannel = 11,  // QUANT8_SYMM_PER_CHANNEL
  kTensorInt8 = 14,        // QUANT8_ASYMM_SIGNED
};

struct OperationKind {
  int32_t code;
  std::string_view name;
};

namespace op {

inline constexpr OperationKind kAdd{0, "ADD"};
inline constexpr OperationKind kAveragePool{1, "AVERAGE_POOL_2D"};
inline constexpr OperationKind kConcatenation{2, "CONCATENATION"};
inline constexpr OperationKind kConv{3, "CONV_2D"};
inline constexpr OperationKind kDepthwiseConv{4, "DEPTHWISE_CONV_2D"};
inline constexpr OperationKind kDepthToSpace{5, "DEPTH_TO_SPACE"};
inline constexpr OperationKind kDequantize{6, "DEQUANTIZE"};
inline constexpr OperationKind kFloor{8, "FLOOR"};
inline constexpr OperationKind kFullyConnected{9, "FULLY_CONNECTED"};
inline constexpr OperationKind kLogistic{14, "LOGISTIC"};
inline constexpr OperationKind kMaxPool{17, "MAX_POOL_2D"};
inline constexpr OperationKind kMul{18, "MUL"};
inline constexpr OperationKind kRelu{19, "RELU"};
inline constexpr OperationKind kRelu1{20, "RELU1"};
inline constexpr OperationKind kRelu6{21, "RELU6"};
inline constexpr OperationKind kReshape{22, "RESHAPE"};
inline constexpr OperationKind kResizeBilinear{23, "RESIZE_BILINEAR"};
inline constexpr OperationKind kSoftmax{25, "SOFTMAX"};
inline constexpr OperationKind kSpaceToDepth{26, "SPACE_TO_DEPTH"};
inline constexpr OperationKind kTanh{28, "TANH"};
inline constexpr OperationKind kDiv{30, "DIV"};
inline constexpr OperationKind kMean{31, "MEAN"};
inline constexpr OperationKind kPad{32, "PAD"};
inline constexpr OperationKind kStridedSlice{35, "STRIDED_SLICE"};
inline constexpr OperationKind kSub{36, "SUB"};
inline constexpr OperationKind kTranspose{37, "TRANSPOSE"};
inline constexpr OperationKind kAbs{38, "ABS"};
inline constexpr OperationKind kCast{45, "CAST"};
inline constexpr OperationKind kExp{49, "EXP"};
inline constexpr OperationKind kGather{51, "GATHER"};
inline constexpr OperationKind kGroupedConv{55, "GROUPED_CONV_2D"};
inline constexpr OperationKind kMaximum{65, "MAXIMUM"};
inline constexpr OperationKind kMinimum{66, "MINIMUM"};
inline constexpr OperationKind kNeg{67, "NEG"};
inline constexpr OperationKind kPadV2{69, "PAD_V2"};
inline constexpr OperationKind kPow{70, "POW"};
inline constexpr OperationKind kPrelu{71, "PRELU"};
inline constexpr OperationKind kQuantize{72, "QUANTIZE"};
inline constexpr OperationKind kReduceMax{77, "REDUCE_MAX"};
inline constexpr OperationKind kReduceMin{78, "REDUCE_MIN"};
inline constexpr OperationKind kReduceSum{80, "REDUCE_SUM"};
inline constexpr OperationKind kRsqrt{83, "RSQRT"};
inline constexpr OperationKind kSqrt{88, "SQRT"};
inline constexpr OperationKind kTile{89, "TILE"};
inline constexpr OperationKind kTransposeConv{91, "TRANSPOSE_CONV_2D"};
inline constexpr OperationKind kResizeNearest{94, "RESIZE_NEAREST_NEIGHBOR"};
inline constexpr OperationKind kHardSwish{99, "HARD_SWISH"};
inline constexpr OperationKind kBatchMatMul{102, "BATCH_MATMUL"};

}  // namespace op

// The activation that an operation ends with.
enum Fuse : int32_t { kFuseNone = 0, kFuseRelu = 1, kFuseRelu1 = 2, kFuseRelu6 = 3 };

}  // namespace nnmux::neuron
