// The numbers that go into seeds, mutations and inputs.
#pragma once

#include <span>

#include "graph/tensor.h"
#include "tests/support/dice.h"

namespace nnmux::fuzz {

// A few numbers that suit weights of `type`. The integers suit indices too.
std::span<const double> TameNumbers(ElementType type);
// Those at the ends of the types' ranges and of the kernels' blocks.
std::span<const double> EdgeNumbers();

// Repeats `numbers`, which saturate. `shape` must have passed CheckShape().
Tensor Filled(ElementType type, const Shape& shape, std::span<const double> numbers);

// One near `old`, a small one, or an edge.
double OtherNumber(double old, testing::Dice& dice);
int64_t OtherInteger(int64_t old, testing::Dice& dice);

// `list` must not be empty.
template <typename List>
auto& OneOf(List& list, testing::Dice& dice) {
  return *std::next(list.begin(), dice.Between(0, static_cast<int64_t>(list.size()) - 1));
}

}  // namespace nnmux::fuzz
