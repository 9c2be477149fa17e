// What the tests of the movement operators share.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string_view>

#include "tests/support/run_graph.h"

namespace nnmux::testing {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(engine_);
  }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }
  // One type for each element size.
  ElementType Type() {
    using enum ElementType;
    return OneOf({kUint8, kFloat16, kFloat32, kFloat32, kInt64, kComplex128});
  }
  // Extents lie around the vector widths.
  Shape ShapeOfRank(int64_t rank, int64_t most_elements = 3000) {
    Shape shape(rank);
    do {
      for (int64_t& extent : shape) {
        extent = OneOf({1, 2, 2, 3, 3, 4, 5, 6, 8, 12, 16, 17, 24, 32, 33, 64, 65, 130});
      }
    } while (ElementCount(shape) > most_elements);
    return shape;
  }
  // Any bit patterns.
  Tensor Bytes(ElementType type, Shape shape) {
    Tensor tensor = Tensor::Allocate(type, std::move(shape)).value();
    std::generate_n(tensor.mutable_data<uint8_t>(), tensor.byte_size(), std::ref(engine_));
    return tensor;
  }
  Tensor Numbers(ElementType type, Shape shape, double low, double high) {
    return RandomTensor(engine_, type, std::move(shape), low, high);
  }
  // Valid indices of either type for an axis of `extent`.
  Tensor Indices(Shape shape, int64_t extent) {
    return Numbers(OneOf({ElementType::kInt32, ElementType::kInt64}), std::move(shape),
                   static_cast<double>(-extent), static_cast<double>(extent - 1));
  }
  std::mt19937& engine() { return engine_; }

 private:
  std::mt19937 engine_;
};

inline Tensor List(const Ints& values) { return Tensor::Vector(values); }
inline Tensor Zeros(Shape shape, ElementType type = ElementType::kFloat32) {
  return Tensor::Allocate(type, std::move(shape)).value();
}

// Runs one node, all of whose inputs come from the caller.
inline absl::StatusOr<Tensors> RunNode(const NodeSpec& spec, const Tensors& inputs,
                                       size_t outputs = 1) {
  return RunBuilt(
      [&](Builder& builder, const Values& in) { return builder.Add(spec, in, outputs); }, inputs);
}

// Compares bit for bit.
inline ::testing::AssertionResult Gives(const absl::StatusOr<Tensors>& actual,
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

inline ::testing::AssertionResult Refuses(const absl::StatusOr<Tensors>& actual,
                                          std::string_view reason) {
  const std::string message(actual.status().message());
  if (message.find(reason) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "got " << actual.status();
}

}  // namespace nnmux::testing
