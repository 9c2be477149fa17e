// A header-only C++17 wrapper of nnmux.h, which states the contracts. Handles are move-only and
// free themselves; failures throw nnmux::Error.
#pragma once

#include <algorithm>
#include <chrono>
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

}  // namespace detail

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
};

// Owns the outputs of one inference, in the model's order.
class Result : public detail::Handle<nnmux_result, nnmux_result_free> {
 public:
  using Handle::Handle;

  size_t size() const { return nnmux_result_count(get()); }
  // Valid as long as the result.
  TensorView operator[](size_t index) const {
    const nnmux_tensor* output = nnmux_result_output(get(), index);
    if (output == nullptr) throw Error(NNMUX_INVALID_ARGUMENT, nnmux_last_error());
    return {output->name, output->type, ToDims(output->shape).value(), output->data, output->size};
  }
  nnmux_times times() const { return nnmux_result_times(get()); }
};

class Buffer : public detail::Handle<nnmux_buffer, nnmux_buffer_free> {
 public:
  using Handle::Handle;

  template <typename T = unsigned char>
  T* data() const {
    return static_cast<T*>(nnmux_buffer_data(get()));
  }
  size_t size() const { return nnmux_buffer_size(get()); }
};

// Where an input or output lies.
struct Region {
  // The whole buffer. Outputs need no shape.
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
};

// Feeds an output back to an input. `shape` may be empty if the model fixes the input's.
struct Feedback {
  std::string output;
  std::string input;
  Dims shape = {};
};

struct StreamOptions {
  nnmux_priority priority = NNMUX_DEFAULT_PRIORITY;
  std::chrono::nanoseconds period = {};
  bool newest_wins = false;
  size_t queue_limit = 0;
  std::vector<Feedback> feedback = {};
};

class Stream : public detail::Handle<nnmux_stream, nnmux_stream_close> {
 public:
  using Handle::Handle;

  void Reset() const { detail::Check(nnmux_stream_reset(get())); }
  nnmux_stream_stats stats() const {
    nnmux_stream_stats found{};
    found.struct_size = sizeof found;
    detail::Check(nnmux_stream_get_stats(get(), &found));
    return found;
  }
};

// For one call, or for each run of a binding.
struct CallOptions {
  template <typename Options>
  Options ToC() const {
    return {sizeof(Options), priority, deadline.count(), stream ? stream->get() : nullptr};
  }

  nnmux_priority priority = NNMUX_DEFAULT_PRIORITY;
  std::chrono::nanoseconds deadline = {};
  const Stream* stream = nullptr;
};

class Binding : public detail::Handle<nnmux_binding, nnmux_unbind> {
 public:
  using Handle::Handle;

  // A deadline other than zero takes the place of the binding's; nanoseconds::max() means none.
  void Run(std::chrono::nanoseconds deadline = {}) const { Start(nnmux_run_with, deadline); }
  void Submit(std::chrono::nanoseconds deadline = {}) const { Start(nnmux_submit_with, deadline); }
  void Cancel() const { detail::Check(nnmux_cancel(get())); }
  // False if the run is still going after `timeout_ms`.
  bool Wait(int timeout_ms = -1) const {
    const nnmux_code code = nnmux_wait(get(), timeout_ms);
    if (code != NNMUX_TIMED_OUT) detail::Check(code);
    return code == NNMUX_OK;
  }
  bool Poll() const { return Wait(0); }
  int fd() const {
    int descriptor = -1;
    detail::Check(nnmux_binding_fd(get(), &descriptor));
    return descriptor;
  }

  // Empty before the first run, if the shape depends on the data.
  std::optional<Dims> output_shape(size_t index) const {
    nnmux_shape shape;
    detail::Check(nnmux_binding_output(get(), index, &shape, nullptr));
    return ToDims(shape);
  }
  size_t output_size(size_t index) const {
    size_t size = 0;
    detail::Check(nnmux_binding_output(get(), index, nullptr, &size));
    return size;
  }
  nnmux_times times() const { return nnmux_binding_times(get()); }

 private:
  void Start(decltype(nnmux_run_with) start, std::chrono::nanoseconds deadline) const {
    const nnmux_run_options options = {sizeof options, deadline.count()};
    detail::Check(start(get(), &options));
  }
};

class Model : public detail::Handle<nnmux_model, nnmux_unload> {
 public:
  using Handle::Handle;

  const nnmux_model_info& info() const { return *nnmux_describe(get()); }
  std::vector<nnmux_port> inputs() const { return Ports(info().inputs, info().input_count); }
  std::vector<nnmux_port> outputs() const { return Ports(info().outputs, info().output_count); }

  Result Infer(const std::vector<TensorView>& tensors, const CallOptions& options = {}) const {
    return Call(nnmux_infer_with, tensors, options);
  }
  Result InferInline(const std::vector<TensorView>& tensors,
                     const CallOptions& options = {}) const {
    return Call(nnmux_infer_inline_with, tensors, options);
  }
  std::string Explain(const std::vector<TensorView>& tensors, uint32_t runs = 0) const {
    char* json = nullptr;
    detail::Check(nnmux_explain(get(), detail::ToC(tensors).data(), tensors.size(), runs, &json));
    return detail::Take(json);
  }

  // An entry is empty if that output's shape depends on the data.
  std::vector<std::optional<Dims>> OutputShapes(const std::vector<Dims>& input_shapes) const {
    std::vector<nnmux_shape> given(input_shapes.size());
    std::transform(input_shapes.begin(), input_shapes.end(), given.begin(), ToShape);
    std::vector<nnmux_shape> found(info().output_count);
    detail::Check(
        nnmux_output_shapes(get(), given.data(), given.size(), found.data(), found.size()));
    std::vector<std::optional<Dims>> shapes(found.size());
    std::transform(found.begin(), found.end(), shapes.begin(), ToDims);
    return shapes;
  }

  Binding Bind(const std::vector<Region>& sources, const std::vector<Region>& targets,
               const CallOptions& options = {}) const {
    const auto c_options = options.ToC<nnmux_bind_options>();
    nnmux_binding* binding = nullptr;
    detail::Check(nnmux_bind(get(), detail::ToC(sources).data(), sources.size(),
                             detail::ToC(targets).data(), targets.size(), &c_options, &binding));
    return Binding(binding);
  }

  Stream OpenStream(const StreamOptions& options = {}) const {
    std::vector<nnmux_shape> shapes;
    shapes.reserve(options.feedback.size());
    std::vector<nnmux_feedback> feedback;
    for (const Feedback& entry : options.feedback) {
      feedback.push_back(
          {entry.output.c_str(), entry.input.c_str(), &shapes.emplace_back(ToShape(entry.shape))});
    }
    const nnmux_stream_options c_options = {
        sizeof c_options,       options.priority,    options.newest_wins ? 1 : 0,
        options.period.count(), options.queue_limit, feedback.data(),
        feedback.size()};
    nnmux_stream* stream = nullptr;
    detail::Check(nnmux_stream_open(get(), &c_options, &stream));
    return Stream(stream);
  }

 private:
  static std::vector<nnmux_port> Ports(const nnmux_port* const* first, size_t count) {
    std::vector<nnmux_port> ports;
    for (size_t i = 0; i < count; ++i) ports.push_back(*first[i]);
    return ports;
  }

  Result Call(decltype(nnmux_infer_with) infer, const std::vector<TensorView>& tensors,
              const CallOptions& options) const {
    const auto c_options = options.ToC<nnmux_infer_options>();
    nnmux_result* result = nullptr;
    detail::Check(infer(get(), detail::ToC(tensors).data(), tensors.size(), &c_options, &result));
    return Result(result);
  }
};

struct LoadOptions {
  nnmux_load_options ToC() const {
    return {sizeof(nnmux_load_options), device.c_str(), label.c_str()};
  }

  std::string device;
  std::string label;
};

class Client : public detail::Handle<nnmux_client, nnmux_disconnect> {
 public:
  // Connects.
  explicit Client(const std::string& address = "") : Handle(Connect(address)) {}

  Model LoadFile(const std::string& path, const LoadOptions& options = {}) const {
    return Load(nnmux_load_file, options, path.c_str());
  }
  Model LoadBytes(const void* bytes, size_t size, const LoadOptions& options = {}) const {
    return Load(nnmux_load_bytes, options, bytes, size);
  }
  Model LoadNamed(const std::string& name, const LoadOptions& options = {}) const {
    return Load(nnmux_load_named, options, name.c_str());
  }

  Buffer CreateBuffer(size_t size) const {
    nnmux_buffer* buffer = nullptr;
    detail::Check(nnmux_buffer_create(get(), size, &buffer));
    return Buffer(buffer);
  }
  Buffer ImportBuffer(int fd) const {
    nnmux_buffer* buffer = nullptr;
    detail::Check(nnmux_buffer_import(get(), fd, &buffer));
    return Buffer(buffer);
  }

  // A JSON object.
  std::string Status() const {
    char* json = nullptr;
    detail::Check(nnmux_status(get(), &json));
    return detail::Take(json);
  }
  // Prometheus's text format.
  std::string Metrics() const {
    char* text = nullptr;
    detail::Check(nnmux_metrics(get(), &text));
    return detail::Take(text);
  }
  // A timeline of the next `milliseconds`, as JSON that Perfetto opens.
  std::string Trace(uint32_t milliseconds) const {
    char* json = nullptr;
    detail::Check(nnmux_trace(get(), milliseconds, &json));
    return detail::Take(json);
  }
  // See nnmux_manage_models().
  std::string ManageModels(const std::string& action, const std::string& name = "") const {
    char* json = nullptr;
    detail::Check(nnmux_manage_models(get(), action.c_str(), name.c_str(), &json));
    return detail::Take(json);
  }

 private:
  static nnmux_client* Connect(const std::string& address) {
    nnmux_client* client = nullptr;
    detail::Check(nnmux_connect(address.c_str(), &client));
    return client;
  }

  template <typename Loader, typename... Source>
  Model Load(Loader load, const LoadOptions& options, Source... source) const {
    const nnmux_load_options c_options = options.ToC();
    nnmux_model* model = nullptr;
    detail::Check(load(get(), source..., &c_options, &model));
    return Model(model);
  }
};

}  // namespace api
}  // namespace nnmux
