#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "tests/fuzz/models/formats.h"
#include "tests/fuzz/models/onnx_writer.h"
#include "tests/support/onnx_text.h"
#include "tests/support/random_graph.h"

namespace nnmux::fuzz {
namespace {

// Operators, and the rest of a sketch for each of them. Most take $image, so that the result of one
// seed can feed another. $levels are a scale and a zero point.
struct Family {
  const char* operators;
  const char* rest = "";
};

constexpr Family kFamilies[] = {
    {"Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor Gelu "
     "HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Log1p Mish Neg Reciprocal Relu "
     "Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh "
     "ThresholdedRelu Hardmax LogSoftmax Softmax Softmax@11 LogCumSumExp LpNormalization "
     "MeanVarianceNormalization GlobalAveragePool GlobalLpPool GlobalMaxPool Flatten Shape Size "
     "Squeeze Transpose NonZero Trilu RandomNormalLike RandomUniformLike ArgMax ArgMin",
     "$image"},
    {"Add Sub Mul Div Pow PRelu Max Min Mean Sum Equal Greater GreaterOrEqual Less LessOrEqual "
     "GeGLU SwiGLU",
     "$image #f32[4,1,1]"},
    {"BitwiseAnd BitwiseOr BitwiseXor Pow Add Mul", "i32[4,6] i32[6]"},
    {"Div Mod", "i32[4,6] #i32[6]{3,-1}"},
    {"And Or Xor", "b[4,6] b[6]"},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare",
     "$image {1,3} keepdims=0"},
    {"ReduceMean ReduceSum ReduceProd", "i32[4,6] axes=[1]"},
    {"CumSum CumProd", "$image #i64[]{2} reverse=1"},
    {"Not", "b[5]"},
    {"BitwiseNot Neg Abs", "i64[5]"},
    {"BitShift", "u8[4,6] u8[6] direction=LEFT"},
    {"Add@6", "$image #f32[4] broadcast=1 axis=1"},
    {"Where", "b[6] $image #f32[]"},
    {"Clip", "$image #f32[]{0} #f32[]{6}"},
    {"Gelu", "$image approximate=tanh"},
    {"Cast", "$image to=17 | Cast % to=10 | Cast % to=3 | Cast % to=11 | Cast % to=7"},
    {"CastLike", "$image #i32[]"},

    {"Conv", "$image #f32[8,4,3,3] #f32[8] pads=[1,1,1,1] strides=[1,1] dilations=[1,1] | Relu %"},
    {"Conv", "$image #f32[4,1,3,3] group=4 auto_pad=SAME_UPPER strides=[2,2]"},
    {"Conv", "$image f32[6,2,1,1] group=2"},
    {"Conv", "f32[1,3,9,9] #f32[8,3,3,3] strides=[2,2] | MaxPool % kernel_shape=[2,2]"},
    {"Conv", "f32[1,8,12,12] #f32[8,8,3,3] pads=[1,1,1,1] | Add % %0"},
    {"Conv", "f32[1,8,40] #f32[8,8,5] pads=[2,2] | Conv % #f32[8,1,3] group=8 dilations=[2]"},
    {"Conv", "f32[1,2,3,4,5] #f32[2,2,2,2,2] auto_pad=SAME_LOWER"},
    {"ConvTranspose", "$image #f32[4,2,3,3] strides=[2,2] pads=[1,0,1,0] output_padding=[1,1]"},
    {"ConvTranspose", "f32[1,4,9] #f32[4,2,4] #f32[2] strides=[2] output_shape=[18]"},
    // Wide enough for the kernels and rewrites that small layers do not get.
    {"Expand", "#f32[3,3] {32,32,3,3} | Conv f32[1,32,17,17] % strides=[2,2] pads=[1,1,1,1]"},
    {"Expand", "#f32[4] {32,16,4} | ConvTranspose f32[1,32,40] % strides=[2] pads=[1,1]"},
    {"Expand", "#f32[300] {300,300} | Relu f32[1,300] | MatMul % %2"},
    {"Conv", "f32[1,16,9,9] #f32[16,4,3,3] group=4 pads=[1,1,1,1]"},
    {"Conv", "f32[1,16,9,9] #f32[16,1,5,5] group=16 pads=[2,2,2,2]"},
    {"ConvTranspose", "$image #f32[4,3,2,2] #f32[3] strides=[2,2]"},
    {"Resize", "f32[1,32,3,3] _ _ {1,32,6,6} | Conv % #f32[4,32,1,1]"},
    {"AveragePool MaxPool", "f32[1,2,5,70] kernel_shape=[3,3] strides=[1,2]"},
    {"TopK", "f32[2,600] {20} > >"},
    {"QLinearConv", "u8[1,4,9,9] $levels #u8[4,1,5,5] $levels $levels group=4 strides=[2,2]"},
    {"MatMul", "$image #f32[6,5] | Add % #f32[5]"},
    {"MatMul", "f32[2,4,6] f32[2,6,5] | Softmax % | MatMul % f32[2,5,3]"},
    {"MatMul", "i32[4,6] i32[6]"},
    {"Gemm", "f32[4,6] #f32[5,6] #f32[5] transB=1 alpha=0.5"},
    {"Einsum", "$image f32[6,5] equation=...ij,jk->...ik"},
    {"Einsum", "f32[4,4,3] equation=iij"},
    {"Attention", "$image f32[1,2,5,6] f32[1,2,5,3] b[6,5] is_causal=1"},
    {"Attention",
     "f32[1,3,8] f32[1,3,8] f32[1,3,8] _ f32[1,2,5,4] f32[1,2,5,4] > > > > q_num_heads=2 "
     "kv_num_heads=2"},
    {"Attention", "$image %0 %0 _ _ _ i64[1] left_window_size=2"},
    {"RotaryEmbedding", "$image #f32[9,3] #f32[9,3] i64[1,6]"},

    {"AveragePool LpPool MaxPool", "$image kernel_shape=[3,2] strides=[2,1] pads=[1,0,1,1]"},
    {"AveragePool MaxPool", "f32[2,3,9] kernel_shape=[3] dilations=[2] ceil_mode=1"},
    {"MaxPool", "$image > > kernel_shape=[2,2] | MaxUnpool %1 %2 {1,4,6,6} kernel_shape=[2,2]"},
    {"Col2Im", "f32[1,8,9] {4,4} {2,2}"},
    {"GridSample", "$image f32[1,3,5,2] mode=cubic padding_mode=reflection"},
    {"GridSample", "$image f32[1,3,5,2] mode=nearest padding_mode=border"},
    {"RoiAlign", "$image f32[2,4] {0,0} output_height=2 output_width=3 mode=max"},
    {"Resize", "$image _ #f32[4]{1,1,2,2} mode=nearest nearest_mode=ceil"},
    {"Resize", "$image _ _ {9,4} axes=[2,3] mode=cubic keep_aspect_ratio_policy=not_larger"},
    {"Resize", "$image _ _ {1,4,3,9} mode=linear coordinate_transformation_mode=align_corners"},
    {"Resize",
     "$image #f32[2]{0,1} _ {5} axes=[3] coordinate_transformation_mode=tf_crop_and_resize"},
    {"Resize", "$image _ _ {1,4,3,9} coordinate_transformation_mode=tf_half_pixel_for_nn"},
    {"Resize",
     "$image _ _ {3} axes=[2] mode=linear antialias=1 keep_aspect_ratio_policy=not_smaller"},
    {"Resize@10 Upsample@9", "$image #f32[4]{1,1,2,3}"},
    {"BatchNormalization", "$image #f32[4] #f32[4] #f32[4] #f32[4]{1}"},
    {"BatchNormalization", "$image #f32[4] #f32[4] #f32[4] #f32[4] > > > training_mode=1"},
    {"GroupNormalization", "$image #f32[4] #f32[4] num_groups=2"},
    {"InstanceNormalization", "$image #f32[4] #f32[4]"},
    {"LayerNormalization", "$image #f32[6] #f32[6] > > >"},
    {"RMSNormalization", "$image #f32[6]"},
    {"LRN", "$image size=3"},
    {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "f32[5,4] i64[5] #f32[4] reduction=sum"},

    {"CenterCropPad", "$image {4,9} axes=[2,3]"},
    {"Concat", "$image f32[1,2,6,6] %0 axis=1"},
    {"DepthToSpace SpaceToDepth", "$image blocksize=2 mode=CRD"},
    {"Dropout", "$image #f32[]{0} #b[]{1} > >"},
    {"Expand Tile", "$image {2,1,1,1}"},
    {"Pad", "$image {0,0,1,2,0,0,-1,1} | Conv % #f32[2,4,3,3]"},
    {"Pad", "$image {2,3} _ {3} mode=reflect | Pad % {1,7} _ {2} mode=wrap"},
    {"Pad@2", "$image pads=[0,0,1,1,0,0,1,1] mode=edge"},
    {"Reshape", "$image {0,2,2,-1} | Transpose % perm=[0,2,1,3] | Unsqueeze % {0} | Squeeze % {0}"},
    {"Shape", "f32[-1,6] | Gather % {1,0} | Reshape %0 %"},
    {"Slice", "$image {1,-1} {5,0} {2,3} {2,-1}"},
    {"Split", "$image {1,3} > > axis=1 | Concat %3 %2 axis=1"},
    {"Gather", "$image i64[2,3] axis=2"},
    {"GatherElements", "$image i32[1,2,3,4] axis=1"},
    {"GatherND", "$image i64[1,3,2] batch_dims=1"},
    {"ReverseSequence", "f32[4,3,2] i64[3]"},
    {"Scatter@9 ScatterElements", "f32[4,6] i64[2,3] f32[2,3] axis=1"},
    {"ScatterElements", "i32[4,6] i64[2,3] i32[2,3] reduction=mean"},
    {"ScatterND", "f32[4,6] i64[2,1] f32[2,6] reduction=add"},
    {"TensorScatter", "$image f32[1,4,2,6] i64[1] mode=circular"},
    {"Compress", "$image b[4] axis=1"},
    {"NonMaxSuppression", "f32[1,6,4] f32[1,2,6] {3} #f32[]{0.5} #f32[]{0}"},
    {"TopK", "$image {3} > >"},
    {"Unique", "$image > > > > axis=2"},
    {"Unique", "i32[9] > > > > sorted=0"},
    {"Constant", "value=#f32[2,3] | Constant value_ints=[3,2] | Reshape %0 %1"},
    {"ConstantOfShape", "{2,3} value=#i32[1]"},
    {"EyeLike", "f32[4,6] k=1"},
    {"OneHot", "i64[2,3] #i64[]{4} #f32[2] axis=1"},
    {"RandomNormal RandomUniform", "shape=[2,3] seed=1.0"},
    {"Range", "#i64[]{1} #i64[]{9} #i64[]{2}"},
    {"Range", "f32[] #f32[]{4} #f32[]{0.5}"},

    {"RNN", "f32[3,2,5] #f32[1,4,5] #f32[1,4,4] > > activations=[Relu] direction=reverse"},
    {"GRU", "f32[3,2,5] f32[1,12,5] f32[1,12,4] f32[1,24] i32[2] f32[1,2,4] > >"},
    {"LSTM",
     "f32[3,2,5] #f32[2,16,5] #f32[2,16,4] #f32[2,32] _ _ _ #f32[2,12] > > > "
     "direction=bidirectional"},
    {"If", "b[] then_branch=@1 else_branch=@2 || Neg #f32[2] || Abs #f32[3]"},
    {"Loop",
     "#i64[]{3} _ $image > > body=@1 || Less i64[] #i64[]{5} | And % b[] | Relu $image | Neg %5"},
    {"Scan", "f32[6] f32[4,6] > > body=@1 num_scan_inputs=1 || Add f32[6] f32[6] | Neg %1"},

    {"QuantizeLinear com.microsoft::QuantizeLinear", "$image $levels"},
    {"QuantizeLinear", "$image #f32[4]{0.5} #i8[4] | DequantizeLinear % %1 %2"},
    {"DequantizeLinear", "i8[4,6] #f32[4,3] block_size=2"},
    {"com.microsoft::DequantizeLinear", "u8[4,6] $levels"},
    {"DynamicQuantizeLinear",
     "f32[4,6] > > > | MatMulInteger %1 #i8[6,5] %3 | Cast % to=1 | Mul % %2"},
    {"MatMulInteger", "u8[4,6] u8[6,5] u8[4] u8[5]"},
    {"ConvInteger", "u8[1,4,6,6] #u8[2,4,3,3] u8[] #u8[]"},
    {"ConvInteger", "u8[1,4,6,6] u8[2,4,3,3] u8[] u8[2]"},
    {"QLinearConv", "u8[1,4,6,6] $levels #i8[8,4,3,3] #f32[8]{0.1} #i8[8]{0} $levels #i32[8]"},
    {"QLinearConv", "u8[1,4,6,6] $levels #u8[4,1,3,3] $levels $levels group=4 pads=[1,1,1,1]"},
    {"QLinearMatMul", "u8[4,6] $levels #u8[6,5] $levels $levels"},
    {"com.microsoft::QGemm", "u8[4,6] $levels #u8[6,5] $levels #i32[5] $levels"},
    {"com.microsoft::QLinearAdd com.microsoft::QLinearMul",
     "u8[4,6] $levels u8[6] $levels $levels"},
    {"com.microsoft::QLinearGlobalAveragePool com.microsoft::QLinearLeakyRelu "
     "com.microsoft::QLinearSigmoid",
     "u8[1,4,6,6] $levels $levels"},
    {"com.microsoft::QLinearAveragePool", "u8[1,4,6,6] $levels $levels kernel_shape=[2,3]"},
    {"com.microsoft::QLinearSoftmax", "u8[4,6] $levels $levels opset=13"},
    {"com.microsoft::QLinearConcat", "$levels u8[4,6] $levels u8[4,2] $levels axis=1"},
    {"com.microsoft::QLinearWhere", "b[6] u8[4,6] $levels u8[6] $levels $levels"},
};

// What a sketch cannot say: a function, captures, and weights in the other encodings.
std::string RarerForms() {
  return testing::OnnxModel(testing::OnnxInput("x", ElementType::kFloat32, "n,2") +
                                testing::OnnxInput("c", ElementType::kBool, "") + R"(
    initializer { name: 's' data_type: 7 dims: 2 int64_data: [4, -1] }
    initializer { name: 'e' data_type: 1 dims: 2 data_location: 1
                  external_data { key: 'location' value: 'weights' }
                  external_data { key: 'offset' value: '8' }
                  external_data { key: 'length' value: '8' } }
    sparse_initializer { dims: 2 values { name: 'b' data_type: 1 dims: 1 float_data: 5 }
                         indices { data_type: 7 dims: 1 int64_data: 1 } }
    node { op_type: 'Sum' input: ['x', 'e', 'b'] output: 'v' }
    node { op_type: 'If' input: 'c' output: 'y'
           attribute { name: 'else_branch' g { output { name: 'v' } } }
           attribute { name: 'then_branch' g {
             node { domain: 'local' op_type: 'F' input: ['v', 's'] output: 't'
                    attribute { name: 'along' i: 0 } }
             output { name: 't' } } } }
    output { name: 'y' })",
                            21, R"(
    functions { domain: 'local' name: 'F' input: ['a', 'b'] output: 'r'
                node { op_type: 'Reshape' input: ['a', 'b'] output: 'm' }
                node { op_type: 'Softmax' input: 'm' output: 'r'
                       attribute { name: 'axis' ref_attr_name: 'along' } } })");
}

}  // namespace

std::vector<std::string> OnnxSeeds() {
  std::vector<std::string> seeds = {RarerForms()};
  for (const Family& family : kFamilies) {
    const std::string rest = absl::StrReplaceAll(
        family.rest, {{"$image", "f32[1,4,6,6]"}, {"$levels", "#f32[]{0.5} #u8[]"}});
    for (const auto op : absl::StrSplit(family.operators, ' ')) {
      seeds.push_back(OnnxFromSketch(Cat(op, " ", rest)));
    }
  }
  // These have the patterns that rewrites look for. Large ones would slow the fuzzer down.
  constexpr size_t kLargest = 6000;
  for (uint32_t seed = 0; seed < 60; ++seed) {
    for (const auto random : {testing::RandomGraph, testing::RandomQuantizedGraph}) {
      std::string bytes = OnnxFromGraph(random(seed).Build(/*with_input_shapes=*/true).value());
      if (bytes.size() <= kLargest) seeds.push_back(std::move(bytes));
    }
  }
  return seeds;
}

}  // namespace nnmux::fuzz
