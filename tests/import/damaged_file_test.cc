// Files that are not models, or no longer are. TFLite's are in e2e/test_tflite_operators.py.
#include <random>

#include "tests/import/onnx_models.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

TEST(DamagedFile, SaysWhatALookalikeIs) {
  EXPECT_TRUE(FailsWith("", kInvalid, "empty"));
  EXPECT_TRUE(FailsWith("version https://git-lfs.github.com/spec/v1\noid", kInvalid, "Git LFS"));
  EXPECT_TRUE(FailsWith("\n\n<!DOCTYPE html>\n<html>", kInvalid, "HTML"));
  EXPECT_TRUE(FailsWith("PK\3\4 archive", kInvalid, "zip"));
  EXPECT_TRUE(FailsWith("some text", kInvalid, "neither an ONNX nor a TFLite"));
  EXPECT_TRUE(FailsWith(std::string("\x1c\0\0\0TFL3", 8), kInvalid, "TFLite model is cut short"));
}

TEST(DamagedFile, LimitsTheMemoryThatParsingTakes) {
  std::string bytes = XToY("");
  const std::string empty_function("\xca\x01\x00", 3);
  for (int count = 0; count < 3'000'000; ++count) bytes += empty_function;
  EXPECT_TRUE(FailsWith(bytes, kOverLimit, "too much memory"));
}

// Has weights in several encodings, a function, and subgraphs that capture.
std::string Sample() {
  std::mt19937 random(1);
  const std::string scan_body = OnnxInput("row", kFloat32) + OnnxNode("Relu", {"row"}, {"r"}) +
                                OnnxOutput("r", kFloat32, "2,2,2");
  return OnnxModel(
      OnnxInput("x", kFloat32, "n,1,3,3") + OnnxInput("c", kBool, "") +
          OnnxInitializer("w", RandomTensor(random, kFloat32, {2, 1, 2, 2})) +
          "initializer { name: 's' data_type: 7 dims: 2 int64_data: [4, -1] }"
          "sparse_initializer { dims: 2 values { name: 'b' data_type: 1 dims: 1 float_data: 5 }"
          "  indices { data_type: 7 dims: 1 int64_data: 1 } }" +
          OnnxNode("Conv", {"x", "w", "b"}, {"v"}, "attribute { name: 'strides' ints: [1, 1] }") +
          OnnxNode(
              "Scan", {"v"}, {"u"},
              GraphAttribute("body", scan_body) + "attribute { name: 'num_scan_inputs' i: 1 }") +
          OnnxNode("If", {"c"}, {"y"},
                   GraphAttribute("then_branch", CallOf("F", {"u", "s"}, "t") + OnnxOutput("t")) +
                       GraphAttribute("else_branch", OnnxOutput("v"))) +
          OnnxOutput("y"),
      21,
      LocalFunction("F", OnnxNode("Reshape", {"a", "b"}, {"m"}) +
                             OnnxNode("Softmax", {"m"}, {"r"}, "attribute { name: 'axis' i: 0 }")));
}

// Feeds whatever inputs the model now declares.
absl::Status ImportAndRun(const std::string& bytes) {
  NNMUX_ASSIGN_OR_RETURN(Model model, Import(bytes));
  Tensors inputs;
  for (const Port& port : model.inputs) {
    Shape shape;
    for (const Dimension& dimension : port.dimensions.value_or(std::vector<Dimension>())) {
      shape.push_back(std::abs(dimension.extent));
    }
    NNMUX_ASSIGN_OR_RETURN(Tensor input, Tensor::Allocate(port.type, shape));
    std::fill_n(input.mutable_data(), input.byte_size(), std::byte{1});
    inputs.push_back(std::move(input));
  }
  return RunGraph(std::move(model.graph), inputs).status();
}

TEST(DamagedFile, EveryCutIsRefused) {
  const std::string bytes = Sample();
  ASSERT_EQ(ImportAndRun(bytes), absl::OkStatus());
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(ImportAndRun(bytes.substr(0, size)).ok()) << size;
  }
  EXPECT_TRUE(FailsWith(bytes.substr(0, bytes.size() / 2), kInvalid, "cut short"));
}

TEST(DamagedFile, ChangedBytesRunOrAreRefused) {
  const std::string bytes = Sample();
  std::mt19937 random(1);
  int ran = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    const int old = static_cast<unsigned char>(bytes[at]);
    for (const int value : {0, 0x7f, 0xff, old + 1, old - 1, old ^ 8, static_cast<int>(random())}) {
      std::string changed = bytes;
      changed[at] = static_cast<char>(value);
      const absl::Status status = ImportAndRun(changed);
      ran += status.ok() ? 1 : 0;
      EXPECT_TRUE(status.ok() || absl::IsInvalidArgument(status) || absl::IsUnimplemented(status) ||
                  absl::IsResourceExhausted(status))
          << at << ": " << status;
    }
  }
  EXPECT_GT(ran, 100);  // Changed weights, at least.
}

}  // namespace
}  // namespace nnmux::testing
