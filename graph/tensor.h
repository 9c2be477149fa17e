#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/aligned_bytes.h"
#include "base/element_type.h"
#include "base/shape.h"

namespace nnmux {

// A dense constant in private memory. Copies share the bytes, which nobody changes once the
// tensor's maker has filled them.
class Tensor {
 public:
  // Zero-filled. Checks the type and shape first, so both may come from a model.
  static absl::StatusOr<Tensor> Allocate(ElementType type, Shape shape);

  // For data that is already in memory; `values` must fill `shape`.
  static Tensor Copy(ElementType type, Shape shape, const void* values);
  template <typename T>
  static Tensor Of(Shape shape, const std::vector<T>& values) {
    return Copy(kTypeOf<T>, std::move(shape), values.data());
  }
  template <typename T>
  static Tensor Vector(const std::vector<T>& values) {
    return Of<T>({std::ssize(values)}, values);
  }
  template <typename T>
  static Tensor Scalar(T value) {
    return Copy(kTypeOf<T>, {}, &value);
  }
  // `value` converted to any integer, float or bool type.
  static Tensor Scalar(ElementType type, double value);

  ElementType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t count() const { return ElementCount(shape_); }
  size_t byte_size() const { return ByteSize(type_, shape_); }

  template <typename T = std::byte>
  const T* data() const {
    return bytes_->data<T>();
  }
  template <typename T = std::byte>
  T* mutable_data() {
    return bytes_->data<T>();
  }
  template <typename T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<size_t>(count())};
  }

  // The same bytes under another shape with as many elements.
  Tensor Reshaped(Shape shape) const;

  // Element `index` of any integer, float or bool tensor; 0 for other types.
  double DoubleAt(int64_t index) const;
  // Every element. Floats are truncated and saturate.
  Ints ToInts() const;
  std::vector<float> ToFloats() const;

  // Same type, shape and bytes.
  bool operator==(const Tensor& other) const;

 private:
  Tensor(ElementType type, Shape shape, AlignedBytes bytes);

  ElementType type_;
  Shape shape_;
  std::shared_ptr<const AlignedBytes> bytes_;
};

}  // namespace nnmux
