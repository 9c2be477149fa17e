// A header-only C++17 wrapper of nnmux.h, which states the contracts. Handles are move-only and
// free themselves; failures throw nnmux::Error.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "nnmux/tensors.hpp"

namespace nnmux {
inline namespace api {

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
  // For the frame at this position among the inputs.
  nnmux_mapping mapping(size_t input) const {
    nnmux_mapping found;
    detail::Check(nnmux_result_mapping(get(), input, &found));
    return found;
  }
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
    Options options{};
    options.struct_size = sizeof options;
    options.priority = priority;
    options.deadline_ns = deadline.count();
    options.stream = stream ? stream->get() : nullptr;
    return options;
  }

  nnmux_priority priority = NNMUX_DEFAULT_PRIORITY;
  std::chrono::nanoseconds deadline = {};
  const Stream* stream = nullptr;
};

class Binding;

// For one run of a binding.
struct RunOptions {
  std::chrono::nanoseconds deadline = {};  // As in Binding::Run().
  int fence = -1;                          // A sync_file to wait for, or -1.
  const Binding* after = nullptr;          // One whose latest run to wait for.
};

class Binding : public detail::Handle<nnmux_binding, nnmux_unbind> {
 public:
  using Handle::Handle;

  // A deadline other than zero takes the place of the binding's; nanoseconds::max() means none.
  void Run(std::chrono::nanoseconds deadline = {}) const { RunWith({deadline}); }
  void Submit(std::chrono::nanoseconds deadline = {}) const { SubmitWith({deadline}); }
  void RunWith(const RunOptions& options) const { Start(nnmux_run_with, options); }
  void SubmitWith(const RunOptions& options) const { Start(nnmux_submit_with, options); }
  void Reset() const { detail::Check(nnmux_binding_reset(get())); }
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
  // For the frame at this position among the inputs.
  nnmux_mapping mapping(size_t input) const {
    nnmux_mapping found;
    detail::Check(nnmux_binding_mapping(get(), input, &found));
    return found;
  }

 private:
  void Start(decltype(nnmux_run_with) start, const RunOptions& given) const {
    const nnmux_run_options options = {sizeof options, given.deadline.count(),
                                       given.fence != -1 ? &given.fence : nullptr,
                                       given.after != nullptr ? given.after->get() : nullptr};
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
    const detail::Layouts layouts(tensors);
    const auto options = layouts.AddTo(CallOptions().ToC<nnmux_infer_options>());
    detail::Check(nnmux_explain_with(get(), detail::ToC(tensors).data(), tensors.size(), &options,
                                     runs, &json));
    return detail::Take(json);
  }
  // See nnmux_model_reset().
  void Reset() const { detail::Check(nnmux_model_reset(get())); }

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
    const detail::Layouts of_sources(sources);
    const detail::Layouts of_targets(targets);
    if (!of_targets.frames.empty()) {
      throw Error(NNMUX_INVALID_ARGUMENT, "an output has a frame; only inputs can");
    }
    auto c_options = of_sources.AddTo(options.ToC<nnmux_bind_options>());
    if (!of_targets.strides.empty()) c_options.output_strides = of_targets.strides.data();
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
    const detail::Layouts layouts(tensors);
    const auto c_options = layouts.AddTo(options.ToC<nnmux_infer_options>());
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

struct ConnectOptions {
  std::chrono::milliseconds reconnect_timeout = {};  // Zero for the default.
  bool never_reconnect = false;
};

class Client : public detail::Handle<nnmux_client, nnmux_disconnect> {
 public:
  // Connects.
  explicit Client(const std::string& address = "", const ConnectOptions& options = {})
      : Handle(Connect(address, options)) {}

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
  Buffer AllocateBuffer(size_t size, nnmux_allocator allocator = NNMUX_BEST_ALLOCATOR) const {
    nnmux_buffer* buffer = nullptr;
    detail::Check(nnmux_buffer_allocate(get(), size, allocator, &buffer));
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
  // See nnmux_manage_ops().
  std::string ManageOps(const std::string& action, const std::string& name = "",
                        const nnmux_plugin_upload* upload = nullptr) const {
    char* json = nullptr;
    detail::Check(nnmux_manage_ops(get(), action.c_str(), name.c_str(), upload, &json));
    return detail::Take(json);
  }
  // See nnmux_manage_models().
  std::string ManageModels(const std::string& action, const std::string& name = "") const {
    char* json = nullptr;
    detail::Check(nnmux_manage_models(get(), action.c_str(), name.c_str(), &json));
    return detail::Take(json);
  }

 private:
  static nnmux_client* Connect(const std::string& address, const ConnectOptions& given) {
    const auto timeout = std::clamp<int64_t>(given.reconnect_timeout.count(), -1, INT32_MAX);
    const nnmux_connect_options options = {sizeof options, static_cast<int32_t>(timeout),
                                           given.never_reconnect ? 1 : 0};
    nnmux_client* client = nullptr;
    detail::Check(nnmux_connect_with(address.c_str(), &options, &client));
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
