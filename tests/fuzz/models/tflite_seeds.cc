#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "tests/fuzz/models/formats.h"
#include "tests/fuzz/models/tflite_writer.h"

namespace nnmux::fuzz {
namespace {

// Operators, and the rest of a sketch for each of them. It is made with float32 for $T and $B and
// int64 for $I, and again with int8 levels for $T and int32 for the others. Options are given even
// at their defaults, so that mutations reach them.
struct Family {
  const char* operators;
  const char* rest = "";
};

constexpr Family kFamilies[] = {
    {"CEIL COS FLOOR NEG ROUND SIGN SIN SQRT SQUARE ZEROS_LIKE", "f32[3,5]"},
    {"ABS ELU EXP HARD_SWISH LOG LOGISTIC LOG_SOFTMAX RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RSQRT "
     "TANH",
     "$T[3,5]"},
    {"MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE", "$T[3,5] #$T[5]"},
    {"EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", "$T[3,5] $T[5] >b"},
    {"ADD_N POW FLOOR_DIV FLOOR_MOD", "f32[3,5] f32[5]"},
    {"FLOOR_DIV FLOOR_MOD", "i32[3,5] {-3}"},
    {"LOGICAL_AND LOGICAL_OR", "b[3,5] b[5]"},
    {"LOGICAL_NOT", "b[5]"},
    {"ADD", "$T[3,5] ~$T[3,5] options=Add activation=RELU"},
    {"SUB", "$T[3,5] $T[5] options=Sub activation=RELU6"},
    {"MUL", "$T[3,5] $T[3,1] options=Mul activation=NONE"},
    {"DIV", "$T[3,5] #$T[]{2} options=Div activation=RELU_N1_TO_1"},
    {"GELU", "$T[3,5] options=Gelu approximate=true"},
    {"LEAKY_RELU", "$T[3,5] options=LeakyRelu alpha=0.3"},
    {"SOFTMAX", "$T[3,5] options=Softmax beta=0.5"},
    {"L2_NORMALIZATION", "$T[3,5] options=L2Norm activation=NONE"},
    {"QUANTIZE", "$T[3,5] >qu8 | DEQUANTIZE % >f32 | CAST % >i32"},
    {"DEQUANTIZE", "#f16[3,5] >f32"},
    {"MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD", "$image {1,2} options=Reducer keep_dims=true"},
    {"REDUCE_ALL REDUCE_ANY", "b[3,5] i32[1]"},
    {"ARG_MAX ARG_MIN", "$T[3,5] {1} >i32"},
    {"TOPK_V2", "$T[3,5] #i32[]{2} > >i32"},
    {"CUMSUM", "f32[3,5] #i32[]{1} options=Cumsum exclusive=true reverse=false"},

    {"CONV_2D", "$image #$T[6,3,2,4] #$B[6] options=Conv2D $window dilation_h=1 dilation_w=2"},
    {"CONV_2D", "qu8[-1,6,6,4] #qu8[6,1,1,2] #i32[6] options=Conv2D $window"},
    {"CONV_2D", "q16[1,6,6,4] #q8[6,3,3,4] #i64[6] options=Conv2D $window"},
    {"DEPTHWISE_CONV_2D",
     "$image #$T[1,3,3,4] #$B[4] options=DepthwiseConv2D $window depth_multiplier=1 dilation_h=1"},
    {"TRANSPOSE_CONV", "{1,12,6,5} #$T[5,3,3,4] $image #$B[5] >$T options=TransposeConv $window"},
    {"TRANSPOSE_CONV",
     "#i64[4]{1,12,6,5} #f32[5,3,3,4] f32[1,6,6,4] >f32 options=TransposeConv $window"},
    {"FULLY_CONNECTED",
     "$T[2,3,5] #$T[7,5] #$B[7] options=FullyConnected keep_num_dims=true activation=RELU"},
    {"FULLY_CONNECTED", "f32[2,5] #q8[7,5] _"},
    {"BATCH_MATMUL", "$T[2,5,3] $T[4,5] options=BatchMatMul adj_x=true adj_y=true"},
    {"AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
     "$image options=Pool2D $window filter_h=3 filter_w=2"},
    {"RESIZE_BILINEAR", "$image {9,4} options=ResizeBilinear align_corners=true"},
    {"RESIZE_NEAREST_NEIGHBOR",
     "$image {9,4} options=ResizeNearestNeighbor half_pixel_centers=true"},
    {"LOCAL_RESPONSE_NORMALIZATION",
     "f32[1,2,3,9] options=LocalResponseNormalization radius=2 bias=1.5 alpha=0.3 beta=0.6"},
    {"SPACE_TO_DEPTH", "$image options=SpaceToDepth block_size=2"},
    {"DEPTH_TO_SPACE", "$image options=DepthToSpace block_size=2"},
    {"SPACE_TO_BATCH_ND", "$image #$I[2]{2,3} #$I[2,2]{1,1,2,1}"},
    {"BATCH_TO_SPACE_ND", "$T[6,2,3,2] #$I[2]{2,3} #$I[2,2]{1,1,2,1}"},

    {"RESHAPE", "$image #$I[2]{3,-1} | RESHAPE % options=Reshape new_shape=[-1,8]"},
    {"SQUEEZE", "$image options=Squeeze squeeze_dims=[0] | EXPAND_DIMS % #$I[]{-1}"},
    {"TRANSPOSE", "$image #$I[4]{2,0,3,1}"},
    {"CONCATENATION", "$image $T[1,6,2,4] options=Concatenation axis=-2 activation=NONE"},
    {"PACK", "$T[3,5] $T[3,5] options=Pack axis=1 | UNPACK % > > options=Unpack axis=1"},
    {"SPLIT", "#$I[]{3} $image >$T >$T"},
    {"SPLIT_V", "$image #$I[2]{-1,2} #$I[]{1} > >"},
    {"SLICE", "$image #$I[4]{0,1,2,0} #$I[4]{1,-1,2,-1}"},
    {"STRIDED_SLICE",
     "$image #$I[3]{0,1,-1} #$I[3]{1,4,0} #$I[3]{1,2,-2} options=StridedSlice begin_mask=0 "
     "end_mask=4 ellipsis_mask=0 new_axis_mask=0 shrink_axis_mask=1 offset=false"},
    {"REVERSE_V2", "$image #$I[1]{2}"},
    {"TILE BROADCAST_TO", "$T[1,5] #$I[2]{3,5}"},
    {"PAD", "$T[3,5] #$I[2,2]{1,2,2,0}"},
    {"PADV2", "$T[3,5] #$I[2,2]{1,2,2,0} #$T[1]"},
    {"MIRROR_PAD", "$T[3,5] #$I[2,2]{1,2,2,0} options=MirrorPad mode=REFLECT"},
    {"MIRROR_PAD", "$T[3,5] #$I[2,2]{1,2,2,0} options=MirrorPad mode=SYMMETRIC"},
    {"GATHER", "$T[2,4,3] $I[2,2] options=Gather axis=1 batch_dims=1"},
    {"GATHER GATHER_ND", "$T[2,4,3] $I[2,2]"},
    {"EMBEDDING_LOOKUP", "i32[3] #$T[7,4] >f32"},
    {"SCATTER_ND", "i32[3,1] f32[3,2] {5,2} >f32"},
    {"SELECT SELECT_V2", "b[3] $T[3,3] $T[3,3] >$T"},
    {"WHERE", "b[3,5] >i64"},
    {"ONE_HOT", "i32[2,2] #i32[]{4} f32[] f32[] >f32 options=OneHot axis=-1"},
    {"SHAPE RANK", "f32[3,5] >i32"},
    {"FILL", "#$I[2]{2,3} $T[] >$T"},
    {"RANGE", "i32[] #i32[]{9} #i32[]{3}"},

    {"IF",
     "b[1] f32[4] >f32 options=If then_subgraph=1 else_subgraph=2 || NEG f32[4] || ABS f32[4]"},
    {"WHILE",
     "i32[] options=While cond_subgraph=1 body_subgraph=2 || LESS i32[] #i32[]{3} >b || "
     "ADD i32[] #i32[]{1}"},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM",
     "f32[2,4,3] #f32[5,3] %1 %1 %1 #f32[5,5] %2 %2 %2 _ _ _ #f32[5] %3 %3 %3 _ _ ~f32[2,5] "
     "~f32[2,5] options=UnidirectionalSequenceLSTM activation=TANH cell_clip=0.5 time_major=false"},
    {"CALL_ONCE",
     "options=CallOnce init_subgraph=1 | $handle | READ_VARIABLE % | ADD % f32[3] | "
     "ASSIGN_VARIABLE %1 % | NEG %4 || $handle | FILL {3} #f32[] >f32 | ASSIGN_VARIABLE %0 %"},
};

}  // namespace

std::vector<std::string> TfliteSeeds() {
  std::vector<std::string> seeds;
  for (const Family& family : kFamilies) {
    const std::string rest = absl::StrReplaceAll(
        family.rest, {{"$image", "$T[1,6,6,4]"},
                      {"$window", "padding=SAME stride_h=2 stride_w=1 activation=RELU"},
                      {"$handle", "VAR_HANDLE options=VarHandle shared_name='v'"}});
    const std::string floats =
        absl::StrReplaceAll(rest, {{"$T", "f32"}, {"$B", "f32"}, {"$I", "i64"}});
    const std::string levels =
        absl::StrReplaceAll(rest, {{"$T", "q8"}, {"$B", "i32"}, {"$I", "i32"}});
    for (const auto op : absl::StrSplit(family.operators, ' ')) {
      seeds.push_back(TfliteFromSketch(Cat(op, " ", floats)));
      if (levels != floats) seeds.push_back(TfliteFromSketch(Cat(op, " ", levels)));
    }
  }
  return seeds;
}

}  // namespace nnmux::fuzz
