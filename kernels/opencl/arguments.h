// What the host passes to the kernels, in the language that C++ and OpenCL C share. Every field is
// four bytes, so both lay the structures out alike. Strides and counts are in elements.
#ifdef __cplusplus
#pragma once

namespace nnmux::opencl {
#endif

// GPUs have no quick integer division. For 0 <= n < 2^31,
// n / value = (mul_hi(n, multiplier) + n) >> shift.
typedef struct {
  int value;
  unsigned multiplier;
  int shift;
} Divisor;

// One axis of a mapping from an index to an offset: index / inner % extent * stride.
typedef struct {
  Divisor inner;
  Divisor extent;
  int stride;
} Term;

// Output `o`, tap `k` reads input `o * stride + k * dilation - pad_begin`.
typedef struct {
  int input;
  Divisor output;
  Divisor taps;
  int stride;
  int dilation;
  int pad_begin;
  int pad_end;
} Sweep;

// Of x, and from kAdd to kPow of x and y.
enum Function {
  kSecond,  // y
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMax,
  kMin,
  kPRelu,
  kPow,
  // What a convolution or matrix product can end with.
  kClamp,
  kGelu,
  kGeluTanh,
  kHardSigmoid,
  kHardSwish,
  kLeakyRelu,
  kSigmoid,
  kSwish,
  kTanh,
  // Other common ones.
  kAbs,
  kCeil,
  kErf,
  kExp,
  kFloor,
  kLog,
  kNeg,
  kReciprocal,
  kSqrt,
  // From here on, and kPow, they take many registers or are seldom used: see elementwise.cl.
  kFirstRare,
  kAtan = kFirstRare,
  kCelu,
  kCos,
  kElu,
  kMish,
  kRound,
  kSelu,
  kSign,
  kSin,
  kSoftplus,
  kSoftsign,
  kThresholdedRelu,
};

// output = function(sum + bias + residual)
typedef struct {
  int has_bias;
  int has_residual;
  int function;
  float alpha;
  float beta;
} Epilogue;

// `batches` products of [rows, taps * depth] and [taps * depth, columns]. A convolution's rows are
// its output pixels and its batches are its groups; a matrix product is one line of pixels under
// one tap. A quad is four neighbouring elements, and a step is one quad of depth under one tap.
typedef struct {
  Divisor batches;
  Divisor rows;
  int columns;
  Divisor quads;  // Of columns.
  int depth;
  Divisor steps_per_tap;
  int steps;
  // With more than one split, each writes its sums as [split, batch, row, quad] for product_finish.
  int splits;
  int steps_per_split;
  Divisor row_tiles;
  Divisor column_tiles;

  Sweep y;
  Sweep x;
  int image_stride;
  int pixel_stride;
  int depth_stride;
  int aligned;  // Every quad of depth is whole, contiguous and aligned.
  // The table holds the Terms that map a batch to its left operand, and then to its right one.
  int left_terms;
  int right_terms;

  int output_batch_stride;
  int output_row_stride;
  int bias_batch_stride;
  Epilogue epilogue;
} ProductArguments;

// Lays out a right operand as [batch, tap, padded_depth, padded_columns], with zeros as padding.
typedef struct {
  Divisor taps;
  Divisor padded_depth;
  Divisor padded_columns;
  int depth;
  int columns;
  int batch_stride;
  int tap_stride;
  int depth_stride;
  int column_stride;
} PackArguments;

// A window over channels-last images. A work-item takes one quad of channels, of one or more
// pixels in a line.
typedef struct {
  Sweep y;
  Sweep x;
  Divisor x_tiles;
  int channels;
  Divisor quads;
  Epilogue epilogue;  // For depthwise.
  int averages;       // For pool, as is the next.
  int counts_padding;
} WindowArguments;

typedef struct {
  Sweep y;
  Sweep x;
  Divisor groups;
  Divisor width;  // The output channels of one group.
  int has_bias;
} OverlapAddArguments;

// From [outer, input, inner] to [outer, output, inner].
typedef struct {
  int input;
  Divisor output;
  int inner;
  Divisor quads;  // Of inner.
  int taps;       // For each output. A single one is copied, and has no weight.
  float outside;  // For an output whose first position is negative.
} ResampleArguments;

enum Fold { kFoldSum, kFoldSquares, kFoldProduct, kFoldMax, kFoldMin };

// Lines along the middle axis of [outer, length, inner], each cut into chunks. A team of work-items
// in one group shares a chunk.
typedef struct {
  int length;
  Divisor inner;
  Divisor chunks;
  int chunk_length;
  int count;       // outer * chunks * inner
  int team_shift;  // A team has 1 << team_shift members.
} Lines;

typedef struct {
  Lines lines;
  int fold;
  float divisor;
  // Results between passes are floats, even where tensors are stored as halves.
  int reads_floats;
  int writes_floats;
} ReduceArguments;

typedef struct {
  Lines lines;
  int logarithmic;
} SoftmaxArguments;

typedef struct {
  Lines lines;
  int centers;
  float epsilon;
  int has_bias;
  int scale_stride;  // Each is 0 or 1.
  int bias_stride;
} NormalizeArguments;

enum {
  kMostChainInputs = 8,
  kMostChainNodes = 12,
  kMostCopySources = 4,
  kMostTeamGroup = 256,
};

// Where an instruction's y comes from, for four neighbouring outputs.
enum Source {
  kNoSource,
  kImmediate,  // The instruction's `alpha`.
  kSaved,      // Slot `index`.
  // Input `index`:
  kWhole,      // it has the output's shape;
  kRun,        // the four are neighbours;
  kRepeated,   // the four are one element;
  kScattered,  // none of those.
};

// x = function(x, y), or function(y, x) if `swapped`.
typedef struct {
  int function;
  int source;
  int index;
  int first_term;
  int terms;
  int swapped;
  int save;  // The slot that keeps the result, or -1.
  float alpha;
  float beta;
} Instruction;

typedef struct {
  int count;
  int instructions;
} ElementwiseArguments;

typedef struct {
  Divisor extent;
  int from;
  int to;
} Loop;

// Its loops, innermost first, count work-items, each of which moves one element or one quad.
typedef struct {
  int end_item;
  int source;
  int from;
  int to;
  int moves_quads;
  int first_loop;
  int loops;
} Region;

#ifdef __cplusplus
}  // namespace nnmux::opencl
#endif
