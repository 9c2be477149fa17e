#include "backends/nnstreamer/tensor_spec.h"

#include <algorithm>
#include <cstring>

namespace nnmux::nnstreamer {

static_assert(kMaxRank == NNS_MAX_RANK);

bool AreAlike(const TensorSpecs& a, const TensorSpecs& b) {
  const auto inner = [](const Shape& shape) {
    return std::span(std::ranges::find_if(shape, [](int64_t extent) { return extent != 1; }),
                     shape.end());
  };
  return std::ranges::equal(a, b, [&](const TensorSpec& x, const TensorSpec& y) {
    return x.type == y.type && std::ranges::equal(inner(x.shape), inner(y.shape));
  });
}

void SetRank(Shape& shape, size_t rank) {
  while (shape.size() > rank && shape[0] == 1) shape.erase(shape.begin());
  while (shape.size() < rank) shape.insert(shape.begin(), 1);
}

std::string ToString(const TensorSpecs& tensors) {
  constexpr size_t kMostListed = 8;
  std::string text;
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (index == kMostListed) return Cat(text, " and ", tensors.size() - index, " more");
    text += Cat(index > 0 ? ", " : "", Name(tensors[index].type),
                nnmux::ToString(tensors[index].shape));
  }
  return text;
}

absl::StatusOr<TensorSpec> ToSpec(uint32_t type, const uint32_t* extents) {
  if (type >= NNS_NO_TYPE) return Invalid("its type is ", type, ", but must be from 0 to 10");
  if (!AreValidExtents(extents)) return Invalid("it has no extents, or one after a zero");
  TensorSpec tensor{.type = FromNnsType(type), .shape = Shape(extents, extents + RankOf(extents))};
  std::ranges::reverse(tensor.shape);
  NNMUX_RETURN_IF_ERROR(CheckShape(tensor.type, tensor.shape));
  return tensor;
}

absl::StatusOr<TensorSpecs> ToSpecs(const nns_tensors_info& info) {
  if (info.count < 1 || info.count > NNS_MAX_TENSORS) {
    return Invalid("there are ", info.count, " tensors, but there must be from 1 to 256");
  }
  TensorSpecs tensors;
  tensors.reserve(info.count);
  for (size_t index = 0; index < info.count; ++index) {
    const nns_tensor_info& given = At(info, index);
    absl::StatusOr<TensorSpec> tensor = ToSpec(given.type, given.extents);
    if (!tensor.ok()) return WithContext(tensor.status(), Cat("tensor ", index));
    if (given.name != nullptr) tensor->name = given.name;
    tensors.push_back(*std::move(tensor));
  }
  return tensors;
}

absl::Status CheckDescribable(const TensorSpecs& tensors) {
  for (const TensorSpec& tensor : tensors) {
    const auto is_unfit = [](int64_t extent) { return extent < 1 || extent > UINT32_MAX; };
    if (tensor.shape.empty() || std::ranges::any_of(tensor.shape, is_unfit)) {
      return Unsupported(Quoted(tensor.name), " has the shape ", nnmux::ToString(tensor.shape),
                         ", but NNStreamer's tensors cannot be empty or scalars, and their "
                         "extents have 32 bits");
    }
  }
  return absl::OkStatus();
}

void WriteExtents(const Shape& shape, uint32_t* extents) {
  std::fill(std::copy(shape.rbegin(), shape.rend(), extents), extents + NNS_MAX_RANK, 0);
}

void Assign(nns_tensors_info& info, const TensorSpecs& tensors) {
  Free(info);
  for (const TensorSpec& tensor : tensors) {
    nns_tensor_info& to = At(info, info.count++);
    to.name = tensor.name.empty() ? nullptr : strdup(tensor.name.c_str());
    to.type = ToNnsType(tensor.type);
    WriteExtents(tensor.shape, to.extents);
  }
}

}  // namespace nnmux::nnstreamer
