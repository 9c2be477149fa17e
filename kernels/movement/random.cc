// Random numbers. Each is a function of a key and of its place in the tensor, so tasks share no
// state, and a seed gives the same numbers with any count of threads. They are not fit for secrets.
#include "kernels/movement/random.h"

#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "graph/ops/random.h"

namespace nnmux {
namespace {

// Number `index` of the SplitMix64 sequence that starts from `key`.
uint64_t Bits(uint64_t key, uint64_t index) {
  uint64_t x = key + (index + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

// In [0, 1).
template <typename T>
T Fraction(uint64_t bits) {
  constexpr int kDigits = std::numeric_limits<T>::digits;
  return static_cast<T>(static_cast<int64_t>(bits >> (64 - kDigits))) /
         static_cast<T>(int64_t{1} << kDigits);
}

template <typename T>
struct Distribution {
  // Elements 2 * pair and 2 * pair + 1. Normal ones come from the Box-Muller transform.
  std::pair<T, T> Draw(uint64_t key, int64_t pair) const {
    const T a = Fraction<T>(Bits(key, 2 * pair));
    const T b = Fraction<T>(Bits(key, 2 * pair + 1));
    if (!normal) return {Uniform(a), Uniform(b)};
    const T radius = scale * std::sqrt(-2 * std::log(1 - a));
    const T angle = 2 * std::numbers::pi_v<T> * b;
    return {offset + radius * std::cos(angle), offset + radius * std::sin(angle)};
  }

  // Rounding must not reach the upper bound.
  T Uniform(T fraction) const {
    const T value = offset + scale * fraction;
    return value == offset + scale ? offset : value;
  }

  bool normal;
  T offset;
  T scale;
};

// Leaves this run's key in the node's scratch memory.
Step KeyStep(const Attributes& attributes) {
  if (attributes.Has("seed")) {
    const uint64_t key = Bits(0, std::bit_cast<uint32_t>(attributes.Float("seed", 0)));
    return {1, [key](const Task& task) { *task.scratch<uint64_t>() = key; }};
  }
  static std::atomic<uint64_t> runs = [] {
    std::random_device entropy;
    return uint64_t{entropy()} << 32 | entropy();
  }();
  return {1, [](const Task& task) { *task.scratch<uint64_t>() = Bits(0, runs++); }};
}

template <typename T>
Step DrawStep(const Node& node, const Environment& environment) {
  const Attributes& attributes = node.attributes;
  const Distribution<T> distribution{attributes.Int("normal") != 0, attributes.Float("offset", 0),
                                     attributes.Float("scale", 1)};
  const int64_t count = node.output()->count();
  // A logarithm, a sine and a cosine take most of the time.
  const double nanoseconds_per_pair = distribution.normal ? 8 * sizeof(T) : 4;
  return environment.ParallelFor((count + 1) / 2, nanoseconds_per_pair,
                                 [=](const Task& task, int64_t begin, int64_t end) {
                                   const uint64_t key = *task.scratch<uint64_t>();
                                   T* output = task.output<T>();
                                   for (int64_t pair = begin; pair < end; ++pair) {
                                     const auto [first, second] = distribution.Draw(key, pair);
                                     output[2 * pair] = first;
                                     if (2 * pair + 1 < count) output[2 * pair + 1] = second;
                                   }
                                 });
}

absl::StatusOr<Work> ResizeRandom(const Node& node, const Environment& environment) {
  const bool wide = node.output()->type == ElementType::kFloat64;
  return Work{.steps = {KeyStep(node.attributes), wide ? DrawStep<double>(node, environment)
                                                       : DrawStep<float>(node, environment)},
              .scratch_bytes = sizeof(uint64_t),
              .write_only_outputs = true};
}

}  // namespace

void AddRandomKernel(Registry& registry) {
  registry.Add({.op = std::string(kRandom), .resize = ResizeRandom});
}

}  // namespace nnmux
