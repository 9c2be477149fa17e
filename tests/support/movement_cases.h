// What the tests of the movement operators share.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {

struct TensorDice : Dice {
  using Dice::Dice;

  // One type for each element size.
  ElementType Type() {
    using enum ElementType;
    return Pick({kUint8, kFloat16, kFloat32, kFloat32, kInt64, kComplex128});
  }
  // Extents lie around the vector widths.
  Shape ShapeOfRank(int64_t rank, int64_t most_elements = 3000) {
    Shape shape(rank);
    do {
      for (int64_t& extent : shape) {
        extent = Pick({1, 2, 2, 3, 3, 4, 5, 6, 8, 12, 16, 17, 24, 32, 33, 64, 65, 130});
      }
    } while (ElementCount(shape) > most_elements);
    return shape;
  }
  // Any bit patterns.
  Tensor Bytes(ElementType type, Shape shape) {
    Tensor tensor = Tensor::Allocate(type, std::move(shape)).value();
    std::generate_n(tensor.mutable_data<uint8_t>(), tensor.byte_size(), std::ref(engine));
    return tensor;
  }
  Tensor Numbers(ElementType type, Shape shape, double low, double high) {
    return RandomTensor(engine, type, std::move(shape), low, high);
  }
  // Valid indices of either type for an axis of `extent`.
  Tensor Indices(Shape shape, int64_t extent) {
    return Numbers(Pick({ElementType::kInt32, ElementType::kInt64}), std::move(shape),
                   static_cast<double>(-extent), static_cast<double>(extent - 1));
  }
};

inline Tensor List(const Ints& values) { return Tensor::Vector(values); }
inline Tensor Zeros(Shape shape, ElementType type = ElementType::kFloat32) {
  return Tensor::Allocate(type, std::move(shape)).value();
}

// Whether a run gave `expected`, bit for bit.
inline ::testing::AssertionResult GivesBits(const absl::StatusOr<Tensors>& actual,
                                            const Tensors& expected) {
  if (!actual.ok()) return ::testing::AssertionFailure() << actual.status();
  for (size_t index = 0; index < expected.size(); ++index) {
    if (actual->at(index) == expected[index]) continue;
    return ::testing::AssertionFailure()
           << "output " << index
           << " differs: " << Difference(actual->at(index), expected[index], 0);
  }
  return ::testing::AssertionSuccess();
}

}  // namespace nnmux::testing
