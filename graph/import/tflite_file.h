// Checked access to the tensors of a TFLite file that has passed the FlatBuffers verifier.
#pragma once

#include <cstring>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/import/budget.h"
#include "graph/import/plugins.h"
#include "graph/import/tflite_generated.h"
#include "graph/tensor.h"

namespace nnmux {

// Any vector of a FlatBuffer may be absent, which these treat as empty.
template <typename T>
int64_t Count(const flatbuffers::Vector<T>* vector) {
  return vector != nullptr ? vector->size() : 0;
}

// The verifier lets a vector of 8-byte numbers lie at any multiple of 4, so they are copied out.
template <typename T>
Ints ToInts(const flatbuffers::Vector<T>* vector) {
  Ints numbers(Count(vector));
  for (size_t index = 0; index < numbers.size(); ++index) {
    T number;
    std::memcpy(&number, vector->Data() + index * sizeof(T), sizeof(T));
    numbers[index] = number;
  }
  return numbers;
}

template <typename T>
absl::StatusOr<const T*> At(const flatbuffers::Vector<flatbuffers::Offset<T>>* tables,
                            int64_t index, std::string_view what) {
  if (index >= 0 && index < Count(tables)) return tables->Get(index);
  return Invalid(what, " ", index, " does not exist, there are ", Count(tables));
}

// A tensor as the file declares it.
struct TfliteTensor {
  bool quantized() const { return !scales.empty(); }

  std::string name;
  ElementType type = ElementType::kUndefined;  // int4 is widened to int8.
  Ints extents;                                // -1 for a dynamic one.
  // Empty, or one of each, or one of each for every place along `axis`.
  std::vector<float> scales;
  Ints zero_points;
  int64_t axis = 0;
  bool variable = false;
};

class TfliteFile {
 public:
  TfliteFile(std::span<const std::byte> bytes, const tflite::Model& root);

  // Errors of both name the tensor.
  absl::StatusOr<TfliteTensor> Describe(const tflite::Tensor& tensor);
  // Nothing for a tensor without data. For a variable tensor, its initial value.
  absl::StatusOr<std::optional<Tensor>> Constant(const tflite::Tensor& tensor);

  const tflite::Model& root() const { return root_; }
  ImportBudget& budget() { return budget_; }
  // The subgraphs being imported, outermost first.
  std::vector<int64_t>& open_subgraphs() { return open_subgraphs_; }

  PluginFinder* plugins = nullptr;
  const Builder* main_builder = nullptr;  // Each branch and loop has another.

 private:
  absl::StatusOr<std::span<const std::byte>> BufferBytes(uint32_t index) const;
  absl::StatusOr<std::optional<Tensor>> ReadConstant(const tflite::Tensor& tensor);

  std::span<const std::byte> bytes_;
  const tflite::Model& root_;
  ImportBudget budget_;
  std::vector<int64_t> open_subgraphs_;
  // By buffer, type and element count: converters give equal weights one buffer.
  std::map<std::tuple<uint32_t, tflite::Type, int64_t>, Tensor> constants_;
};

}  // namespace nnmux
