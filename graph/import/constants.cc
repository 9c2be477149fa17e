#include "graph/import/constants.h"

#include <algorithm>
#include <bit>

#include "base/prefault.h"

namespace nnmux {

static_assert(std::endian::native == std::endian::little, "Model files are copied as they are.");

absl::StatusOr<size_t> CheckedByteSize(ElementType type, const Shape& shape) {
  if (SizeOf(type) == 0) return Unsupported(Name(type), " tensors are not supported");
  NNMUX_RETURN_IF_ERROR(CheckShape(type, shape));
  return ByteSize(type, shape);
}

absl::StatusOr<Tensor> AllocateConstant(ElementType type, Shape shape, ImportBudget& budget) {
  NNMUX_ASSIGN_OR_RETURN(const size_t size, CheckedByteSize(type, shape));
  NNMUX_RETURN_IF_ERROR(budget.Charge(size + ImportBudget::kValueBytes));
  return Tensor::Allocate(type, std::move(shape));
}

absl::StatusOr<Tensor> ConstantFromBytes(ElementType type, Shape shape,
                                         std::span<const std::byte> bytes, ImportBudget& budget) {
  NNMUX_ASSIGN_OR_RETURN(const size_t size, CheckedByteSize(type, shape));
  if (bytes.size() != size) {
    return Invalid("has ", bytes.size(), " bytes of data, expected ", size, " for ", Name(type),
                   ToString(shape));
  }
  NNMUX_ASSIGN_OR_RETURN(Tensor tensor, AllocateConstant(type, std::move(shape), budget));
  Prefault(tensor.mutable_data(), size);
  if (type == ElementType::kBool) {
    std::transform(bytes.begin(), bytes.end(), tensor.mutable_data<uint8_t>(),
                   [](std::byte byte) { return byte != std::byte{0}; });
  } else {
    std::copy(bytes.begin(), bytes.end(), tensor.mutable_data());
  }
  return tensor;
}

}  // namespace nnmux
