#include "tests/import/onnx_models.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

// A model whose output is the initializer w.
std::string WithWeight(ElementType type, const std::string& fields) {
  return OnnxModel(Cat("initializer { name: 'w' data_type: ", static_cast<int>(type), " ", fields,
                       " }", OnnxOutput("w")));
}

bool Holds(const std::string& bytes, const Tensor& expected,
           const ExternalFileReader& files = nullptr) {
  const absl::StatusOr<Model> model = Import(bytes, files);
  EXPECT_EQ(model.status(), absl::OkStatus());
  return model.ok() && model->graph.outputs()[0]->constant == expected;
}

template <typename T>
void ExpectPair(ElementType type, const std::string& field, const std::vector<T>& stored) {
  EXPECT_TRUE(Holds(WithWeight(type, "dims: 2 " + field), Tensor::Copy(type, {2}, stored.data())))
      << Name(type);
}

TEST(OnnxTensor, ReadsEachTypedField) {
  ExpectPair<float>(kFloat32, "float_data: [1.5, -2]", {1.5, -2});
  ExpectPair<float>(kComplex64, "float_data: [1, 2, 3, 4]", {1, 2, 3, 4});
  ExpectPair<double>(kFloat64, "double_data: [0.1, -2]", {0.1, -2});
  ExpectPair<int64_t>(kInt64, "int64_data: [-1, 5000000000]", {-1, 5000000000});
  ExpectPair<uint32_t>(kUint32, "uint64_data: [1, 4000000000]", {1, 4000000000});
  ExpectPair<uint64_t>(kUint64, "uint64_data: [1, 5000000000]", {1, 5000000000});
  ExpectPair<int32_t>(kInt32, "int32_data: [-1, 70000]", {-1, 70000});
  ExpectPair<int16_t>(kInt16, "int32_data: [-300, 2]", {-300, 2});
  ExpectPair<int8_t>(kInt8, "int32_data: [-128, 2]", {-128, 2});
  ExpectPair<uint8_t>(kUint8, "int32_data: [255, 2]", {255, 2});
  ExpectPair<uint16_t>(kFloat16, "int32_data: [15360, 49152]", {15360, 49152});
  ExpectPair<uint8_t>(kBool, "int32_data: [256, 0]", {1, 0});
}

TEST(OnnxTensor, ReadsRawDataScalarsAndEmptyTensors) {
  ExpectPair<int16_t>(kInt16, R"(raw_data: '\001\002\377\377')", {0x201, -1});
  ExpectPair<uint8_t>(kBool, R"(raw_data: '\007\000')", {1, 0});
  EXPECT_TRUE(Holds(WithWeight(kFloat32, "float_data: 3"), Tensor::Scalar(3.0F)));
  EXPECT_TRUE(Holds(WithWeight(kFloat32, "dims: [0, 3]"), Tensor::Of<float>({0, 3}, {})));
}

TEST(OnnxTensor, RefusesDataThatDoesNotFit) {
  EXPECT_TRUE(FailsWith(WithWeight(kFloat32, "dims: 2 raw_data: 'abc'"), kInvalid,
                        "tensor 'w': has 3 bytes of data, expected 8"));
  EXPECT_TRUE(FailsWith(WithWeight(kInt64, "dims: 2 float_data: [1, 2]"), kInvalid,
                        "int64_data has 0 entries, expected 2"));
  EXPECT_TRUE(FailsWith(WithWeight(kInt8, "dims: -1"), kInvalid, "'w'"));
  EXPECT_TRUE(FailsWith(WithWeight(kInt8, "dims: [4000000000, 4000000000]"), kOverLimit, "'w'"));
  EXPECT_TRUE(FailsWith(WithWeight(kUndefined, ""), kInvalid, "data_type is 0"));
  EXPECT_TRUE(FailsWith(WithWeight(kString, ""), kUnsupported, "string"));
}

std::string External(const std::string& location, const std::string& offset,
                     const std::string& length = "2") {
  return WithWeight(kUint8,
                    Cat("dims: 2 data_location: 1 external_data: [", "{ key: 'location' value: '",
                        location, "' },", "{ key: 'offset' value: '", offset, "' },",
                        "{ key: 'length' value: '", length, "' }]"));
}

absl::StatusOr<std::span<const std::byte>> OneFile(const std::string& location) {
  if (location != "w.bin") return absl::NotFoundError("no such file");
  return AsBytes("abcd");
}

TEST(OnnxTensor, ReadsExternalData) {
  EXPECT_TRUE(Holds(External("w.bin", "2"), Tensor::Vector<uint8_t>({'c', 'd'}), OneFile));
  EXPECT_TRUE(FailsWith(External("w.bin", "3"), kInvalid, "offset 3 of 'w.bin'", OneFile));
  EXPECT_TRUE(FailsWith(External("w.bin", "18446744073709551615"), kInvalid, "offset", OneFile));
  EXPECT_TRUE(FailsWith(External("w.bin", "-1"), kInvalid, "offset is '-1'", OneFile));
  EXPECT_TRUE(FailsWith(External("w.bin", "0", "3"), kInvalid, "expected 2", OneFile));
  EXPECT_TRUE(FailsWith(External("", "0"), kInvalid, "no location", OneFile));
  EXPECT_TRUE(FailsWith(External("v.bin", "0"), absl::StatusCode::kNotFound, "'v.bin'", OneFile));
  EXPECT_TRUE(FailsWith(External("w.bin", "0"), kInvalid, "not supplied"));
}

std::string Sparse(const std::string& dims, const std::string& indices) {
  return Cat("{ dims: ", dims, " values { name: 'w' data_type: 1 dims: 2 float_data: [5, 7] }",
             " indices { data_type: 7 ", indices, " } }");
}

TEST(OnnxTensor, MakesSparseInitializersDense) {
  const auto model = [](const std::string& dims, const std::string& indices) {
    return OnnxModel("sparse_initializer " + Sparse(dims, indices) + OnnxOutput("w"));
  };
  const Tensor dense = Tensor::Of<float>({2, 2}, {0, 5, 7, 0});
  EXPECT_TRUE(Holds(model("[2, 2]", "dims: 2 int64_data: [1, 2]"), dense));
  EXPECT_TRUE(Holds(model("[2, 2]", "dims: [2, 2] int64_data: [0, 1, 1, 0]"), dense));
  EXPECT_TRUE(FailsWith(model("[2, 2]", "dims: 2 int64_data: [1, 4]"), kInvalid, "index 4"));
  EXPECT_TRUE(FailsWith(model("[2, 2]", "dims: 1 int64_data: 1"), kInvalid, "sparse indices"));
  EXPECT_TRUE(FailsWith(model("900000000", "dims: 2 int64_data: [1, 2]"), kOverLimit, "expands"));
}

TEST(OnnxTensor, ReadsEachFormOfConstant) {
  const auto model = [](const std::string& attribute) {
    return OnnxModel(OnnxNode("Constant", {}, {"c"}, "attribute { name: " + attribute + " }") +
                     OnnxOutput("c"));
  };
  EXPECT_TRUE(Holds(model("'value' t { data_type: 1 float_data: 2 }"), Tensor::Scalar(2.0F)));
  EXPECT_TRUE(Holds(model("'value_float' f: 2"), Tensor::Scalar(2.0F)));
  EXPECT_TRUE(Holds(model("'value_floats' floats: [1, 2]"), FloatList({1, 2})));
  EXPECT_TRUE(Holds(model("'value_int' i: 2"), Tensor::Scalar<int64_t>(2)));
  EXPECT_TRUE(Holds(model("'value_ints' type: INTS"), Tensor::Vector<int64_t>({})));
  EXPECT_TRUE(Holds(model("'sparse_value' type: SPARSE_TENSOR sparse_tensor " +
                          Sparse("3", "dims: 2 int64_data: [0, 2]")),
                    FloatList({5, 0, 7})));
  EXPECT_TRUE(FailsWith(model("'value_string' s: 'a'"), kUnsupported, "(Constant): string"));
  EXPECT_TRUE(FailsWith(model("'value' i: 1"), kInvalid, "attribute 'value'"));
}

}  // namespace
}  // namespace nnmux::testing
