// What all kernels share. HALF says whether tensors are stored as halves or as floats.
//
// Every kernel runs on a one-dimensional range, so that the host can cut it between any two
// work-groups. Shapes are arguments, so one binary serves them all.
#include "arguments.h"

// A kernel's first parameters. Work-items from `items` on only fill the last group.
#define RANGE int first_item, int items
#define ITEM (first_item + (int)get_global_id(0))

// A tensor is a buffer and a byte offset, which is a multiple of 16. It has fewer than 2^31
// elements. One that is left out is passed as some other.
#define IN(name) const global uchar* restrict name##_buffer, uint name##_offset
#define OUT(name) global uchar* restrict name##_buffer, uint name##_offset
#define READ(type, name) ((const global type*)(name##_buffer + name##_offset))
#define WRITE(type, name) ((global type*)(name##_buffer + name##_offset))

#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

#if HALF
typedef half Stored;
#define Load(from) vload_half(0, from)
#define LoadAligned4(from) vloada_half4(0, from)
#define Store(value, to) vstore_half(value, 0, to)
#define StoreAligned4(value, to) vstorea_half4(value, 0, to)
#else
typedef float Stored;
#define Load(from) (*(from))
#define LoadAligned4(from) (*(const global float4*)(from))
#define Store(value, to) (*(to) = (value))
#define StoreAligned4(value, to) (*(global float4*)(to) = (value))
#endif

// Up to four elements, and zeros after them. `lanes` is at least 1.
static inline float4 Gather(const global Stored* from, int stride, int lanes) {
  float4 value = (float4)(Load(from), 0, 0, 0);
  if (lanes > 1) value.y = Load(from + stride);
  if (lanes > 2) value.z = Load(from + 2 * stride);
  if (lanes > 3) value.w = Load(from + 3 * stride);
  return value;
}

static inline float4 LoadUpTo(const global Stored* tensor, int at, int lanes) {
  if (lanes >= 4 && (at & 3) == 0) return LoadAligned4(tensor + at);
  return Gather(tensor + at, 1, lanes);
}

static inline void StoreUpTo(float4 value, global Stored* tensor, int at, int lanes) {
  global Stored* to = tensor + at;
  if (lanes >= 4 && (at & 3) == 0) {
    StoreAligned4(value, to);
    return;
  }
  Store(value.x, to);
  if (lanes > 1) Store(value.y, to + 1);
  if (lanes > 2) Store(value.z, to + 2);
  if (lanes > 3) Store(value.w, to + 3);
}

static inline int Divide(int n, Divisor d) {
  return (mul_hi((uint)n, d.multiplier) + (uint)n) >> d.shift;
}

// Returns the index on the innermost axis, and leaves that of the others.
static inline int Peel(int* index, Divisor extent) {
  const int outer = Divide(*index, extent);
  const int inner = *index - outer * extent.value;
  *index = outer;
  return inner;
}

static inline int OffsetOf(int index, const global Term* terms, int count) {
  int offset = 0;
  ROLLED for (int term = 0; term < count; ++term) {
    int rest = Divide(index, terms[term].inner);
    offset += Peel(&rest, terms[term].extent) * terms[term].stride;
  }
  return offset;
}

static inline int FirstInput(int output, Sweep sweep) {
  return output * sweep.stride - sweep.pad_begin;
}
static inline bool IsInside(int position, Sweep sweep) {
  return (uint)position < (uint)sweep.input;
}

// Unlike clamp(), these keep a NaN.
static inline float4 AtLeast(float4 x, float low) { return x < low ? (float4)(low) : x; }
static inline float4 AtMost(float4 x, float high) { return x > high ? (float4)(high) : x; }
static inline float4 Clamp(float4 x, float low, float high) {
  return AtMost(AtLeast(x, low), high);
}

// The lower bounds turn -infinity * 0 into the limit, 0.
static inline float4 Activate(int function, float4 x, float alpha, float beta) {
  switch (function) {
    case kGelu:
      return 0.5f * AtLeast(x, -8) * (1 + erf(x * M_SQRT1_2_F));
    case kHardSigmoid:
      return Clamp(x * alpha + beta, 0, 1);
    case kHardSwish:
      return AtLeast(x, -3) * Clamp(x * (1.0f / 6) + 0.5f, 0, 1);
    case kLeakyRelu:
      return x < 0 ? x * alpha : x;
    case kTanh:
      return tanh(x);
    case kGeluTanh:
    case kSigmoid:
    case kSwish: {
      // (1 + tanh(t)) / 2 = sigmoid(2 t)
      const float twice_scale = 2 * M_2_SQRTPI_F * M_SQRT1_2_F;
      const float4 gate = function == kGeluTanh ? twice_scale * x * (1 + 0.044715f * x * x)
                          : function == kSwish  ? x * alpha
                                                : x;
      return (function == kSigmoid ? (float4)(1) : AtLeast(x, -FLT_MAX)) / (1 + exp(-gate));
    }
    default:
      return Clamp(x, alpha, beta);
  }
}
