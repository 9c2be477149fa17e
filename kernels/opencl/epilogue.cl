// The end of a convolution or matrix product. Unless CURVED is set the function is kClamp, which
// is short enough to repeat for each sum of a tile.
#include "common.cl"

#if CURVED
#define FOR_EPILOGUES ROLLED
#else
#define FOR_EPILOGUES UNROLL
#endif

static inline void Finish(float4 sum, Epilogue epilogue, const global Stored* bias, int bias_at,
                          const global Stored* residual, global Stored* output, int at, int lanes) {
  if (epilogue.has_bias) sum += LoadUpTo(bias, bias_at, lanes);
  if (epilogue.has_residual) sum += LoadUpTo(residual, at, lanes);
  StoreUpTo(Activate(CURVED ? epilogue.function : kClamp, sum, epilogue.alpha, epilogue.beta),
            output, at, lanes);
}
