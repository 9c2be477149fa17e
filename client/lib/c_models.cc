// The C API's functions for connecting, loading models and running them in one call.
#include <filesystem>

#include "client/lib/c_frames.h"
#include "client/lib/c_support.h"

using namespace nnmux;
using namespace nnmux::client;

namespace {

using ModelOr = absl::StatusOr<std::unique_ptr<Stream>>;

absl::StatusOr<LoadSpec> ReadLoadOptions(const nnmux_load_options* given, std::string label) {
  NNMUX_ASSIGN_OR_RETURN(const nnmux_load_options options, ReadOptions(given));
  if (options.label != nullptr && *options.label != '\0') label = options.label;
  return LoadSpec{.device = options.device == nullptr ? "" : options.device,
                  .label = std::move(label)};
}

absl::StatusOr<Inputs> ReadInputs(const nnmux_tensor* first, size_t count,
                                  const nnmux_infer_options& options) {
  NNMUX_ASSIGN_OR_RETURN(const auto tensors, ReadList(first, count, "inputs"));
  Inputs inputs;
  for (const nnmux_tensor& tensor : tensors) {
    const size_t index = inputs.specs.size();
    NNMUX_ASSIGN_OR_RETURN(inputs.specs.emplace_back(),
                           ReadSpec(tensor.name, tensor.type, tensor.shape, "inputs", index));
    TensorSpec& spec = inputs.specs.back();
    NNMUX_RETURN_IF_ERROR(ReadFrame(options.frames, index, spec, /*plane_buffers=*/{}));
    spec.strides = ReadStrides(options.input_strides, index, spec.shape.size());
    if (tensor.data == nullptr && tensor.size > 0)
      return Invalid("inputs[", index, "].data is null");
    inputs.data.emplace_back(static_cast<const std::byte*>(tensor.data), tensor.size);
  }
  return inputs;
}

nnmux_code InferWith(decltype(&Stream::Infer) run, nnmux_model* model, const nnmux_tensor* tensors,
                     size_t count, const nnmux_infer_options* given, nnmux_result** result) {
  return Produce(result, {{model, "model"}}, [&]() -> absl::StatusOr<Answer> {
    const auto start = std::chrono::steady_clock::now();
    NNMUX_ASSIGN_OR_RETURN(const nnmux_infer_options options, ReadCallOptions(given, *model));
    NNMUX_ASSIGN_OR_RETURN(const Inputs inputs, ReadInputs(tensors, count, options));
    Stream& stream = options.stream != nullptr ? *options.stream->opened : *model->own_stream;
    NNMUX_ASSIGN_OR_RETURN(Answer answer,
                           (stream.*run)(inputs, options.priority, options.deadline_ns));
    SetOverhead(answer.times, std::chrono::steady_clock::now() - start);
    return answer;
  });
}

}  // namespace

struct nnmux_result {
  explicit nnmux_result(Answer given) : answer(std::move(given)) {
    for (const Output& output : answer.outputs) {
      tensors.push_back({output.name.c_str(), static_cast<nnmux_type>(output.type),
                         ToC(output.shape), output.data.data(), output.data.size()});
    }
  }

  const Answer answer;
  std::vector<nnmux_tensor> tensors;
};

const char* nnmux_version() { return NNMUX_VERSION; }

const char* nnmux_last_error() { return LastError(); }

const char* nnmux_type_name(nnmux_type type) {
  // The names are string literals.
  return Name(ElementTypeFromNumber(type).value_or(ElementType::kUndefined)).data();
}

size_t nnmux_type_size(nnmux_type type) {
  return SizeOf(ElementTypeFromNumber(type).value_or(ElementType::kUndefined));
}

void nnmux_free_string(char* text) { free(text); }

nnmux_code nnmux_connect(const char* address, nnmux_client** client) {
  return nnmux_connect_with(address, nullptr, client);
}

nnmux_code nnmux_connect_with(const char* address, const nnmux_connect_options* options,
                              nnmux_client** client) {
  return Produce(client, {}, [&]() -> absl::StatusOr<std::shared_ptr<Connection>> {
    NNMUX_ASSIGN_OR_RETURN(const nnmux_connect_options stated, ReadOptions(options));
    const int32_t timeout = stated.reconnect_timeout_ms;
    if (timeout < 0) {
      return Invalid("options.reconnect_timeout_ms is ", timeout, ", expected 0 or more");
    }
    ReconnectPolicy policy = {.enabled = stated.never_reconnect == 0};
    if (timeout > 0) policy.patience = std::chrono::milliseconds(timeout);
    return Connection::Open(address == nullptr ? "" : address, policy);
  });
}

void nnmux_disconnect(nnmux_client* client) { Free(client); }

nnmux_code nnmux_status(nnmux_client* client, char** json) {
  return Produce(json, {{client, "client"}},
                 [&] { return client->connection->Call(&Control::GetStatus); });
}

nnmux_code nnmux_metrics(nnmux_client* client, char** text) {
  return Produce(text, {{client, "client"}},
                 [&] { return client->connection->Call(&Control::GetMetrics); });
}

nnmux_code nnmux_trace(nnmux_client* client, uint32_t milliseconds, char** json) {
  return Produce(json, {{client, "client"}},
                 [&] { return client->connection->Call(&Control::Trace, milliseconds); });
}

nnmux_code nnmux_manage_models(nnmux_client* client, const char* action, const char* name,
                               char** json) {
  return Produce(json, {{client, "client"}, {action, "action"}}, [&] {
    return client->connection->Call(&Control::ManageModels, std::string(action),
                                    std::string(name != nullptr ? name : ""));
  });
}

nnmux_code nnmux_manage_ops(nnmux_client* client, const char* action, const char* name,
                            const nnmux_plugin_upload* upload, char** json) {
  return Produce(
      json, {{client, "client"}, {action, "action"}}, [&]() -> absl::StatusOr<std::string> {
        nnmux_plugin_upload known = {};
        NNMUX_RETURN_IF_ERROR(CopyOptions(upload, &known, sizeof known, "upload"));
        NNMUX_RETURN_IF_ERROR(ReadList(known.files, known.file_count, "upload.files").status());
        return client->connection->Call(&Control::ManageOps, std::string(action),
                                        std::string(name != nullptr ? name : ""), known);
      });
}

nnmux_code nnmux_load_file(nnmux_client* client, const char* path,
                           const nnmux_load_options* options, nnmux_model** model) {
  return Produce(model, {{client, "client"}, {path, "path"}}, [&]() -> ModelOr {
    NNMUX_ASSIGN_OR_RETURN(LoadSpec spec,
                           ReadLoadOptions(options, std::filesystem::path(path).filename()));
    NNMUX_ASSIGN_OR_RETURN(const SealedFile file, SealedFile::CopyFile(path));
    ModelOr loaded =
        Stream::OwnOf(RemoteModel::Upload(client->connection, std::move(spec), file, path));
    if (!loaded.ok()) return WithContext(loaded.status(), Quoted(path));
    return loaded;
  });
}

nnmux_code nnmux_load_bytes(nnmux_client* client, const void* bytes, size_t size,
                            const nnmux_load_options* options, nnmux_model** model) {
  return Produce(model, {{client, "client"}}, [&]() -> ModelOr {
    NNMUX_ASSIGN_OR_RETURN(LoadSpec spec, ReadLoadOptions(options, ""));
    NNMUX_ASSIGN_OR_RETURN(const auto contents,
                           ReadList(static_cast<const std::byte*>(bytes), size, "bytes"));
    NNMUX_ASSIGN_OR_RETURN(const SealedFile file, SealedFile::CopyBytes(contents));
    return Stream::OwnOf(RemoteModel::Upload(client->connection, std::move(spec), file, ""));
  });
}

nnmux_code nnmux_load_named(nnmux_client* client, const char* name,
                            const nnmux_load_options* options, nnmux_model** model) {
  return Produce(model, {{client, "client"}, {name, "name"}}, [&]() -> ModelOr {
    if (*name == '\0') return Invalid("name is empty");
    NNMUX_ASSIGN_OR_RETURN(LoadSpec spec, ReadLoadOptions(options, name));
    spec.name = name;
    return Stream::OwnOf(RemoteModel::Named(client->connection, std::move(spec)));
  });
}

void nnmux_unload(nnmux_model* model) { Free(model); }

const nnmux_model_info* nnmux_describe(const nnmux_model* model) {
  return model == nullptr ? nullptr : &model->remote().info();
}

nnmux_code nnmux_infer(nnmux_model* model, const nnmux_tensor* inputs, size_t input_count,
                       nnmux_result** result) {
  return nnmux_infer_with(model, inputs, input_count, nullptr, result);
}

nnmux_code nnmux_infer_inline(nnmux_model* model, const nnmux_tensor* inputs, size_t input_count,
                              nnmux_result** result) {
  return nnmux_infer_inline_with(model, inputs, input_count, nullptr, result);
}

nnmux_code nnmux_infer_with(nnmux_model* model, const nnmux_tensor* inputs, size_t input_count,
                            const nnmux_infer_options* options, nnmux_result** result) {
  return InferWith(&Stream::Infer, model, inputs, input_count, options, result);
}

nnmux_code nnmux_infer_inline_with(nnmux_model* model, const nnmux_tensor* inputs,
                                   size_t input_count, const nnmux_infer_options* options,
                                   nnmux_result** result) {
  return InferWith(&Stream::InferInline, model, inputs, input_count, options, result);
}

size_t nnmux_result_count(const nnmux_result* result) {
  return result == nullptr ? 0 : result->tensors.size();
}

const nnmux_tensor* nnmux_result_output(const nnmux_result* result, size_t index) {
  const size_t count = nnmux_result_count(result);
  if (index < count) return &result->tensors[index];
  Fail(Invalid("there is no output ", index, "; the result has ", count));
  return nullptr;
}

nnmux_times nnmux_result_times(const nnmux_result* result) {
  return result == nullptr ? nnmux_times{} : result->answer.times;
}

nnmux_code nnmux_result_mapping(const nnmux_result* result, size_t input, nnmux_mapping* mapping) {
  return Guard({{result, "result"}, {mapping, "mapping"}},
               [&] { return FindMapping(result->answer.mappings, input, *mapping); });
}

void nnmux_result_free(nnmux_result* result) { delete result; }

nnmux_code nnmux_explain(nnmux_model* model, const nnmux_tensor* inputs, size_t input_count,
                         uint32_t runs, char** json) {
  return nnmux_explain_with(model, inputs, input_count, nullptr, runs, json);
}

nnmux_code nnmux_explain_with(nnmux_model* model, const nnmux_tensor* inputs, size_t input_count,
                              const nnmux_infer_options* options, uint32_t runs, char** json) {
  return Produce(json, {{model, "model"}}, [&]() -> absl::StatusOr<std::string> {
    NNMUX_ASSIGN_OR_RETURN(const nnmux_infer_options stated, ReadOptions(options));
    NNMUX_ASSIGN_OR_RETURN(const Inputs given, ReadInputs(inputs, input_count, stated));
    return ExplainInline(model->remote(), given, runs);
  });
}
