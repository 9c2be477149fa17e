// The binary interface of Rockchip's librknnrt.so 1.6 to 2.3, and of its custom operators, on
// 64-bit machines.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nnmux::rknn::abi {

inline constexpr size_t kMostDimensions = 16;
inline constexpr size_t kMostShapes = 512;
inline constexpr size_t kTextBytes = 256;

using Handle = uint64_t;

// A flag of rknn_init, without which the runtime sets the whole process's nice value to -19.
inline constexpr uint32_t kKeepProcessPriority = 0x2000;
// From a custom operator's `init`: the built-in operator is to run instead.
inline constexpr int kUseBuiltIn = -14;

enum class Query : int32_t {
  kCounts = 0,
  kInput = 1,
  kOutput = 2,
  kVersions = 5,
  kMemorySizes = 6,
  kCustomString = 7,
  kNativeInput = 8,
  kNativeOutput = 9,
  kShapeList = 13,
  kCurrentInput = 14,
  kCurrentOutput = 15,
  kCurrentNativeInput = 16,
  kCurrentNativeOutput = 17,
};

// clang-format off
enum class Type : int32_t {
  kFloat32, kFloat16, kInt8, kUint8, kInt16, kUint16, kInt32, kUint32, kInt64, kBool, kInt4,
  kBfloat16,
};
// clang-format on
enum class Format : int32_t { kNchw, kNhwc, kNc1hwc2, kUndefined };
enum class Quantization : int32_t { kNone, kFixedPoint, kAffine };
enum class Sync : int32_t { kToDevice = 1, kFromDevice = 2, kBoth = 3 };
enum class Target : int32_t { kCpu = 1, kGpu = 2 };

struct Counts {
  uint32_t inputs;
  uint32_t outputs;
};

struct TensorAttributes {
  uint32_t index;
  uint32_t rank;
  uint32_t dimensions[kMostDimensions];
  char name[kTextBytes];
  uint32_t count;
  uint32_t bytes;
  Format format;
  Type type;
  Quantization quantization;
  int8_t fraction_bits;
  int32_t zero_point;
  float scale;
  uint32_t row_pixels;  // With the padding; 0 if there is none.
  uint32_t padded_bytes;
  uint8_t pass_through;
  uint32_t image_rows;
};

struct ShapeList {
  uint32_t index;
  uint32_t count;
  Format format;
  char name[kTextBytes];
  uint32_t shapes[kMostShapes][kMostDimensions];
  uint32_t rank;
};

struct Versions {
  char runtime[kTextBytes];
  char driver[kTextBytes];
};

struct MemorySizes {
  uint32_t weights;
  uint32_t internal;
  uint64_t dma;
  uint32_t sram;
  uint32_t free_sram;
  uint32_t reserved[10];
};

struct CustomString {
  char text[1024];
};

// The data begins at `base` + `offset`.
struct Memory {
  void* base;
  uint64_t physical_address;
  int32_t fd;
  int32_t offset;
  uint32_t bytes;
  uint32_t flags;
  void* private_data;
};

struct Input {
  uint32_t index;
  void* data;
  uint32_t bytes;
  uint8_t pass_through;
  Type type;
  Format format;
};

struct Output {
  uint8_t wants_float;
  uint8_t is_allocated;
  uint32_t index;
  void* data;
  uint32_t bytes;
};

struct OpContext {
  Target target;
  uint64_t host;  // For whoever calls the operator.
  void* cl_context;
  void* cl_queue;
  void* cl_kernel;
  void* private_data;
};

struct OpTensor {
  TensorAttributes attributes;
  Memory memory;
};

struct OpAttribute {
  char name[kTextBytes];
  Type type;
  uint32_t count;
  void* data;
};

using OpCallback = int(OpContext* context, OpTensor* inputs, uint32_t input_count,
                       OpTensor* outputs, uint32_t output_count);

struct CustomOp {
  uint32_t version;
  Target target;
  char name[kTextBytes];
  char kernel_name[kTextBytes];
  const char* kernel_source;  // A path if `kernel_source_bytes` is 0.
  uint64_t kernel_source_bytes;
  char build_options[kTextBytes];
  OpCallback* init;
  OpCallback* prepare;
  OpCallback* compute;
  OpCallback* compute_native;
  int (*destroy)(OpContext* context);
};

static_assert(sizeof(TensorAttributes) == 376 && offsetof(TensorAttributes, count) == 328 &&
              offsetof(TensorAttributes, zero_point) == 352 &&
              offsetof(TensorAttributes, pass_through) == 368);
static_assert(sizeof(ShapeList) == 33040 && offsetof(ShapeList, shapes) == 268);
static_assert(sizeof(Versions) == 512 && sizeof(MemorySizes) == 64 && sizeof(Counts) == 8);
static_assert(sizeof(Memory) == 40 && offsetof(Memory, fd) == 16 && offsetof(Memory, bytes) == 24);
static_assert(sizeof(Input) == 32 && offsetof(Input, data) == 8 && offsetof(Input, type) == 24);
static_assert(sizeof(Output) == 24 && offsetof(Output, index) == 4 && offsetof(Output, data) == 8);
static_assert(sizeof(OpContext) == 48 && offsetof(OpContext, cl_context) == 16 &&
              offsetof(OpContext, private_data) == 40);
static_assert(sizeof(OpTensor) == 416 && offsetof(OpTensor, memory) == 376);
static_assert(sizeof(OpAttribute) == 272 && offsetof(OpAttribute, data) == 264);
static_assert(sizeof(CustomOp) == 832 && offsetof(CustomOp, kernel_source) == 520 &&
              offsetof(CustomOp, init) == 792 && offsetof(CustomOp, destroy) == 824);

}  // namespace nnmux::rknn::abi
