// A chain of element-wise operators, interpreted on one quad of the output. All work-items take the
// same branches and memory is the bottleneck, so this costs little, whereas compiling each chain
// would cost a load up to a second. RARE adds the functions that would slow the others down.
#include "common.cl"

#if RARE
static inline float4 Softplus(float4 x) { return AtLeast(x, 0) + log1p(exp(-fabs(x))); }
#endif

static inline float4 Apply(int function, float4 x, float4 y, float alpha, float beta) {
  switch (function) {
      // clang-format off
    case kSecond: return y;
    case kAdd: return x + y;
    case kSub: return x - y;
    case kMul: return x * y;
    case kDiv: return x / y;
    case kMax: return y > x || isnan(y) ? y : x;
    case kMin: return y < x || isnan(y) ? y : x;
    case kPRelu: return x < 0 ? x * y : x;
    case kAbs: return fabs(x);
    case kCeil: return ceil(x);
    case kErf: return erf(x);
    case kExp: return exp(x);
    case kFloor: return floor(x);
    case kLog: return log(x);
    case kNeg: return -x;
    case kReciprocal: return 1 / x;
    case kSqrt: return sqrt(x);
#if RARE
    case kPow: return pow(x, y);
    case kAtan: return atan(x);
    case kCelu: return x < 0 ? alpha * expm1(x / alpha) : x;
    case kCos: return cos(x);
    case kElu: return x < 0 ? alpha * expm1(x) : x;
    case kMish: return AtLeast(x, -100) * tanh(Softplus(x));
    case kRound: return rint(x);
    case kSelu: return beta * (x < 0 ? alpha * expm1(x) : x);
    case kSign: return isnan(x) ? x : sign(x);
    case kSin: return sin(x);
    case kSoftplus: return Softplus(x);
    case kSoftsign: return x / (1 + fabs(x));
    case kThresholdedRelu: return x > alpha ? x : 0;
#endif
    default: return Activate(function, x, alpha, beta);
      // clang-format on
  }
}

static inline float4 LoadInput(Instruction in, const global Stored* input, const global Term* terms,
                               int at, int lanes) {
  if (in.source == kWhole) return LoadUpTo(input, at, lanes);
  const global Stored* first = input + OffsetOf(at, terms, in.terms);
  if (in.source == kRun) return LoadAligned4(first);
  float4 value = Load(first);
  if (in.source == kRepeated) return value;
  if (lanes > 1) value.y = Load(input + OffsetOf(at + 1, terms, in.terms));
  if (lanes > 2) value.z = Load(input + OffsetOf(at + 2, terms, in.terms));
  if (lanes > 3) value.w = Load(input + OffsetOf(at + 3, terms, in.terms));
  return value;
}

#define INPUT_IF(number) in.index == number ? READ(Stored, input##number):

kernel void elementwise(RANGE, ElementwiseArguments p, IN(program), IN(terms), OUT(output),
                        IN(input0), IN(input1), IN(input2), IN(input3), IN(input4), IN(input5),
                        IN(input6), IN(input7)) {
  if (ITEM >= items) return;
  const int at = 4 * ITEM;
  const int lanes = p.count - at;
  float4 saved[kMostChainNodes];
  float4 x = 0;
  ROLLED for (int number = 0; number < p.instructions; ++number) {
    const Instruction in = READ(Instruction, program)[number];
    float4 y = in.alpha;
    if (in.source == kSaved) y = saved[in.index];
    if (in.source >= kWhole) {
      const global Stored* input = INPUT_IF(0) INPUT_IF(1) INPUT_IF(2) INPUT_IF(3) INPUT_IF(4)
          INPUT_IF(5) INPUT_IF(6) READ(Stored, input7);
      y = LoadInput(in, input, READ(Term, terms) + in.first_term, at, lanes);
    }
    x = Apply(in.function, in.swapped ? y : x, in.swapped ? x : y, in.alpha, in.beta);
    if (in.save >= 0) saved[in.save] = x;
  }
  StoreUpTo(x, WRITE(Stored, output), at, lanes);
}
