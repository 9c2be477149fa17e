// Seeded choices for property tests.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace nnmux::testing {

struct Dice {
  explicit Dice(uint32_t seed) : engine(seed) {}

  // Both ends included.
  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(engine);
  }
  bool OneIn(int64_t count) { return Between(1, count) == 1; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }

  std::mt19937 engine;
};

}  // namespace nnmux::testing
