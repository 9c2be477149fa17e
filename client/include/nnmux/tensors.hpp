// The C++ wrapper's errors, shapes, tensors and buffers. Include nnmux.hpp.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnmux/nnmux.h"

namespace nnmux {
inline namespace api {

class Error : public std::runtime_error {
 public:
  Error(nnmux_code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  nnmux_code code() const { return code_; }

 private:
  nnmux_code code_;
};

using Dims = std::vector<int64_t>;

template <typename T>
constexpr nnmux_type TypeOf() {
  if constexpr (std::is_same_v<T, float>)
    return NNMUX_FLOAT32;
  else if constexpr (std::is_same_v<T, double>)
    return NNMUX_FLOAT64;
  else if constexpr (std::is_same_v<T, bool>)
    return NNMUX_BOOL;
  else if constexpr (std::is_same_v<T, int8_t>)
    return NNMUX_INT8;
  else if constexpr (std::is_same_v<T, int16_t>)
    return NNMUX_INT16;
  else if constexpr (std::is_same_v<T, int32_t>)
    return NNMUX_INT32;
  else if constexpr (std::is_same_v<T, int64_t>)
    return NNMUX_INT64;
  else if constexpr (std::is_same_v<T, uint8_t>)
    return NNMUX_UINT8;
  else if constexpr (std::is_same_v<T, uint16_t>)
    return NNMUX_UINT16;
  else if constexpr (std::is_same_v<T, uint32_t>)
    return NNMUX_UINT32;
  else if constexpr (std::is_same_v<T, uint64_t>)
    return NNMUX_UINT64;
  else
    static_assert(sizeof(T) == 0, "tensors cannot hold this type");
}

// Empty if the rank is unknown.
inline std::optional<Dims> ToDims(const nnmux_shape& shape) {
  if (shape.rank == NNMUX_UNKNOWN) return std::nullopt;
  return Dims(shape.dims, shape.dims + shape.rank);
}

inline nnmux_shape ToShape(const Dims& dims) {
  nnmux_shape shape{};
  shape.rank = static_cast<int32_t>(dims.size());  // The library refuses one that is too high.
  std::copy_n(dims.begin(), std::min<size_t>(dims.size(), NNMUX_MAX_RANK), shape.dims);
  return shape;
}

namespace detail {

inline void Check(nnmux_code code) {
  if (code != NNMUX_OK) throw Error(code, nnmux_last_error());
}

template <typename T, void (*kFree)(T*)>
class Handle {
 public:
  Handle() = default;
  explicit Handle(T* handle) : handle_(handle) {}
  // For calls into the C API.
  T* get() const { return handle_.get(); }

 private:
  struct Deleter {
    void operator()(T* handle) const { kFree(handle); }
  };
  std::unique_ptr<T, Deleter> handle_;
};

inline std::string Take(char* text) { return Handle<char, nnmux_free_string>(text).get(); }

template <typename Wrapper>
auto ToC(const std::vector<Wrapper>& wrappers) {
  std::vector<decltype(wrappers[0].ToC())> structs;
  structs.reserve(wrappers.size());
  for (const Wrapper& wrapper : wrappers) structs.push_back(wrapper.ToC());
  return structs;
}

// The frames and strides of a list of TensorView or Region, as the C API's options take them.
struct Layouts {
  template <typename Wrapper>
  explicit Layouts(const std::vector<Wrapper>& wrappers) {
    for (size_t index = 0; index < wrappers.size(); ++index) {
      const Wrapper& wrapper = wrappers[index];
      if (wrapper.frame) {
        frames.resize(wrappers.size());
        frames[index] = &*wrapper.frame;
      }
      if (wrapper.strides.empty()) continue;
      if (wrapper.strides.size() != wrapper.shape.size()) {
        throw Error(NNMUX_INVALID_ARGUMENT, "tensor " + std::to_string(index) + " has " +
                                                std::to_string(wrapper.strides.size()) +
                                                " strides, expected its rank, " +
                                                std::to_string(wrapper.shape.size()));
      }
      strides.resize(wrappers.size());
      strides[index] = wrapper.strides.data();
    }
  }

  template <typename Options>
  Options AddTo(Options options) const {
    options.frames = frames.empty() ? nullptr : frames.data();
    options.input_strides = strides.empty() ? nullptr : strides.data();
    return options;
  }

  // Empty if no entry has any.
  std::vector<const nnmux_frame*> frames;
  std::vector<const int64_t*> strides;
};

}  // namespace detail

// An nnmux_frame, with every other field at its default.
struct InputFrame : nnmux_frame {
  InputFrame() : nnmux_frame{} { struct_size = sizeof(nnmux_frame); }
  InputFrame(const nnmux_frame& fields) : nnmux_frame(fields) { struct_size = sizeof fields; }
  InputFrame(nnmux_format pixels, uint32_t columns, uint32_t lines) : InputFrame() {
    format = pixels;
    width = columns;
    height = lines;
  }
};

// A tensor in memory that something else owns.
struct TensorView {
  template <typename T>
  static TensorView Of(const std::vector<T>& values, Dims shape, std::string name = "") {
    return {std::move(name), TypeOf<T>(), std::move(shape), values.data(),
            values.size() * sizeof(T)};
  }

  // A copy of the elements, which must be of type T.
  template <typename T>
  std::vector<T> ToVector() const {
    if (type != TypeOf<T>()) {
      throw Error(NNMUX_INVALID_ARGUMENT, "tensor '" + name + "' is " + nnmux_type_name(type) +
                                              ", not " + nnmux_type_name(TypeOf<T>()));
    }
    const T* first = static_cast<const T*>(data);
    return std::vector<T>(first, first + size / sizeof(T));
  }

  nnmux_tensor ToC() const { return {name.c_str(), type, ToShape(shape), data, size}; }

  std::string name;  // Empty for the next port in the model's order.
  nnmux_type type = NNMUX_ANY_TYPE;
  Dims shape;
  const void* data = nullptr;
  size_t size = 0;
  std::optional<InputFrame> frame = {};  // Makes an input a picture for the daemon to convert.
  Dims strides = {};  // In bytes, one for each axis of `shape`. Empty for a dense tensor.
};

class Buffer : public detail::Handle<nnmux_buffer, nnmux_buffer_free> {
 public:
  using Handle::Handle;

  template <typename T = unsigned char>
  T* data() const {
    return static_cast<T*>(nnmux_buffer_data(get()));
  }
  size_t size() const { return nnmux_buffer_size(get()); }
  int fd() const { return nnmux_buffer_fd(get()); }
  bool is_dma_buf() const { return nnmux_buffer_is_dma_buf(get()) != 0; }
  bool writable() const { return nnmux_buffer_is_writable(get()) != 0; }
};

// Brackets the CPU's use of a buffer's data, for as long as it lives. The buffer must outlive it.
class BufferAccess {
 public:
  BufferAccess(const Buffer& buffer, nnmux_access access) : buffer_(buffer.get()), access_(access) {
    detail::Check(nnmux_buffer_begin_access(buffer_, access_));
  }
  BufferAccess(const BufferAccess&) = delete;
  BufferAccess& operator=(const BufferAccess&) = delete;
  ~BufferAccess() {
    if (buffer_ != nullptr) nnmux_buffer_end_access(buffer_, access_);
  }

  // Ends it early, and unlike the destructor reports a failure.
  void End() { detail::Check(nnmux_buffer_end_access(std::exchange(buffer_, nullptr), access_)); }

 private:
  nnmux_buffer* buffer_;
  nnmux_access access_;
};

// Where an input or output lies.
struct Region {
  // The whole buffer. Outputs need no shape, unless they have strides.
  explicit Region(const Buffer& in, Dims dims = {}) : Region(in, 0, in.size(), std::move(dims)) {}
  Region(const Buffer& in, size_t start, size_t room, Dims dims = {})
      : shape(std::move(dims)), buffer(in.get()), offset(start), size(room) {}

  nnmux_region ToC() const { return {name.c_str(), type, ToShape(shape), buffer, offset, size}; }

  std::string name;  // Empty for the next port in the model's order.
  nnmux_type type = NNMUX_ANY_TYPE;
  Dims shape;
  nnmux_buffer* buffer;
  size_t offset;
  size_t size;
  std::optional<InputFrame> frame = {};  // Makes an input a picture for the daemon to convert.
  Dims strides = {};  // In bytes, one for each axis of `shape`. Empty for a dense tensor.
};

}  // namespace api
}  // namespace nnmux
