// What the functions of the C API share: the handles' types, error reporting and conversions.
#pragma once

#include <cstring>
#include <initializer_list>
#include <memory>
#include <new>
#include <utility>

#include "client/lib/stream.h"
#include "nnmux/nnmux.h"

struct nnmux_client {
  std::shared_ptr<nnmux::client::Connection> connection;
};

struct nnmux_model {
  nnmux::client::RemoteModel& remote() const { return *own_stream->model(); }

  std::unique_ptr<nnmux::client::Stream> own_stream;
};

struct nnmux_buffer {
  std::shared_ptr<nnmux::client::SharedBuffer> shared;
};

struct nnmux_binding {
  std::unique_ptr<nnmux::client::BoundModel> bound;
};

struct nnmux_stream {
  std::unique_ptr<nnmux::client::Stream> opened;
};

namespace nnmux::client {

// Makes `status` this thread's last error, and returns its code.
nnmux_code Fail(const absl::Status& status);
const char* LastError();

// An argument that must not be null, and its name.
using Required = std::pair<const void*, const char*>;
absl::Status CheckCall(std::initializer_list<Required> arguments);

// Runs the body of a C function, which returns a status. No exception gets past it.
template <typename Body>
nnmux_code Guard(std::initializer_list<Required> arguments, Body body) noexcept {
  try {
    absl::Status status = CheckCall(arguments);
    if (status.ok()) status = body();
    return status.ok() ? NNMUX_OK : Fail(status);
  } catch (const std::bad_alloc&) {
    return Fail(OverLimit("out of memory"));
  } catch (const std::exception& error) {
    return Fail(absl::InternalError(error.what()));
  }
}

// The same, for a function that hands out a new object. `*result` is null after a failure.
template <typename T, typename Body>
nnmux_code Produce(T** result, std::initializer_list<Required> arguments, Body body) noexcept {
  if (result != nullptr) *result = nullptr;
  return Guard(arguments, [&]() -> absl::Status {
    if (result == nullptr) return Invalid("the pointer for the result is null");
    NNMUX_ASSIGN_OR_RETURN(auto contents, body());
    if constexpr (std::is_same_v<T, char>) {
      *result = strdup(contents.c_str());
      if (*result == nullptr) throw std::bad_alloc();
    } else {
      // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): Guard() catches it.
      *result = new T{std::move(contents)};
    }
    return absl::OkStatus();
  });
}

template <typename T>
void Free(T* handle) {
  if (!IsForkedChild()) delete handle;
}

// Copies options from a caller that may have been built with a smaller or larger struct.
absl::Status CopyOptions(const void* given, void* known, size_t known_size,
                         std::string_view name = "options");

template <typename Options>
absl::StatusOr<Options> ReadOptions(const Options* given) {
  Options options = {};
  NNMUX_RETURN_IF_ERROR(CopyOptions(given, &options, sizeof options));
  return options;
}

absl::Status CheckDeadline(int64_t deadline_ns);

// Reads nnmux_infer_options or nnmux_bind_options.
template <typename Options>
absl::StatusOr<Options> ReadCallOptions(const Options* given, const nnmux_model& model) {
  NNMUX_ASSIGN_OR_RETURN(const Options options, ReadOptions(given));
  NNMUX_RETURN_IF_ERROR(CheckDeadline(options.deadline_ns));
  if (options.stream != nullptr && options.stream->opened->model() != model.own_stream->model()) {
    return Invalid("options.stream was opened on another model handle");
  }
  return options;
}

// `list` and `index` say where the tensor stands, for errors.
absl::StatusOr<TensorSpec> ReadSpec(const char* name, nnmux_type type, const nnmux_shape& shape,
                                    std::string_view list, size_t index);
nnmux_shape ToC(const std::optional<Shape>& shape);

template <typename T>
absl::StatusOr<std::span<T>> ReadList(T* first, size_t count, std::string_view list) {
  if (first == nullptr && count > 0) return Invalid(list, " is null, but its count is ", count);
  return std::span<T>(first, count);
}

}  // namespace nnmux::client
