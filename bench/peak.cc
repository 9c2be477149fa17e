// Prints how many float32 multiply-adds one core can do in a second, with its widest vectors.
#include <algorithm>
#include <chrono>
#include <cstdio>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/peak.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {

// Returns how many it did. `seed` is read and written so that the compiler can leave none out.
double MultiplyAdd(volatile float* seed) {
  // Independent sums, enough for four units with a latency of four where the registers allow.
  constexpr int kSums = kRegisters == 32 ? 16 : 12;
  constexpr int kSteps = 100'000;
  const Floats factor = hn::Set(kFloats, *seed);
  Floats sums[kSums];
  NNMUX_UNROLL for (int i = 0; i < kSums; ++i) sums[i] = hn::Set(kFloats, *seed);
  for (int step = 0; step < kSteps; ++step) {
    NNMUX_UNROLL for (int i = 0; i < kSums; ++i) sums[i] = hn::MulAdd(factor, factor, sums[i]);
  }
  NNMUX_UNROLL for (int i = 0; i < kSums; ++i)* seed = hn::GetLane(sums[i]);
  return double{kSteps} * kSums * kLanes;
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(MultiplyAdd);

double BestRate() {
  double best = 0;
  for (int trial = 0; trial < 500; ++trial) {
    volatile float seed = 0.5;
    const auto start = std::chrono::steady_clock::now();
    const double count = HWY_DYNAMIC_DISPATCH(MultiplyAdd)(&seed);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, count / time.count());
  }
  return best;
}

}  // namespace nnmux

int main() { std::printf("%.4g\n", nnmux::BestRate()); }
#endif
