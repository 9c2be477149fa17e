#pragma once

#include <map>
#include <string>

#include "graph/import/budget.h"
#include "graph/import/import.h"
#include "graph/import/onnx_parse.h"

namespace nnmux {

// The element type of a declaration; kUndefined if it has none. Refuses all kinds but tensors.
absl::StatusOr<ElementType> DeclaredType(const onnx::Type& type);

// `role` is "input" or "output", for errors.
absl::StatusOr<Port> ReadPort(const onnx::ValueInfo& info, std::string_view role);

// The `data_location` of a tensor that lies in another file.
inline constexpr int kExternalLocation = 1;

// Decodes ONNX's tensors. A message is decoded once, however often it is read, so it must outlive
// the reader. Errors name the tensor.
class OnnxTensorReader {
 public:
  // `read_external_file` may be null.
  OnnxTensorReader(RawDataPlaces raw_data, ExternalFileReader read_external_file,
                   ImportBudget& budget)
      : raw_data_(std::move(raw_data)),
        read_external_file_(std::move(read_external_file)),
        budget_(budget) {}

  absl::StatusOr<Tensor> Read(const onnx::Tensor& message);
  // The dense form.
  absl::StatusOr<Tensor> Read(const onnx::SparseTensor& message);
  absl::StatusOr<std::span<const std::byte>> ExternalFile(const std::string& location);

 private:
  template <typename Message>
  absl::StatusOr<Tensor> DecodeOnce(const Message& message, const std::string& name);
  absl::StatusOr<Tensor> Decode(const onnx::Tensor& message);
  absl::StatusOr<Tensor> Decode(const onnx::SparseTensor& message);
  absl::StatusOr<std::span<const std::byte>> ExternalBytes(const onnx::Tensor& message,
                                                           size_t size);

  RawDataPlaces raw_data_;
  ExternalFileReader read_external_file_;
  ImportBudget& budget_;
  std::map<const void*, Tensor> decoded_;
  std::map<std::string, std::span<const std::byte>> files_;
};

}  // namespace nnmux
