#include "client/lib/c_support.h"

#include <algorithm>

namespace nnmux::client {
namespace {

static_assert(NNMUX_MAX_RANK == kMaxRank);

// Plain bytes, so that a call from a thread's last destructor finds it intact.
thread_local char last_error[2560];

}  // namespace

nnmux_code Fail(const absl::Status& status) {
  last_error[status.message().copy(last_error, sizeof last_error - 1)] = '\0';
  return absl::IsDeadlineExceeded(status) ? NNMUX_DEADLINE_MISSED : status.raw_code();
}

const char* LastError() { return last_error; }

absl::Status CheckCall(std::initializer_list<Required> arguments) {
  if (IsForkedChild()) {
    return absl::FailedPreconditionError(
        "libnnmux cannot be used after fork() in a child of a process that had connected; "
        "exec first, or connect only after forking");
  }
  for (const auto& [pointer, name] : arguments) {
    if (pointer == nullptr) return Invalid(name, " is null");
  }
  return absl::OkStatus();
}

absl::Status CopyOptions(const void* given, void* known, size_t known_size, std::string_view name) {
  // Far more than options will ever need: a larger size was never set.
  constexpr size_t kLargestOptions = 4096;
  if (given == nullptr) return absl::OkStatus();
  size_t size = 0;
  std::memcpy(&size, given, sizeof size);
  if (size < sizeof size || size > kLargestOptions || size % alignof(size_t) != 0) {
    return Invalid(name, ".struct_size is ", size, ", expected the struct's size, ", known_size);
  }
  const auto* bytes = static_cast<const char*>(given);
  const size_t shared = std::min(size, known_size);
  if (std::any_of(bytes + shared, bytes + size, [](char byte) { return byte != 0; })) {
    return Unsupported("a field that libnnmux " NNMUX_VERSION " does not know is set in ", name);
  }
  std::memcpy(known, given, shared);
  return absl::OkStatus();
}

absl::Status CheckDeadline(int64_t deadline_ns) {
  if (deadline_ns >= 0) return absl::OkStatus();
  return Invalid("options.deadline_ns is ", deadline_ns, ", expected 0 or more");
}

absl::StatusOr<TensorSpec> ReadSpec(const char* name, nnmux_type type, const nnmux_shape& shape,
                                    std::string_view list, size_t index) {
  if (shape.rank < 0 || shape.rank > NNMUX_MAX_RANK) {
    return Invalid(list, "[", index, "] has rank ", shape.rank, ", expected 0 to ", NNMUX_MAX_RANK);
  }
  return TensorSpec{name == nullptr ? "" : name, type, Shape(shape.dims, shape.dims + shape.rank)};
}

nnmux_shape ToC(const std::optional<Shape>& shape) {
  if (!shape || shape->size() > NNMUX_MAX_RANK) return {.rank = NNMUX_UNKNOWN};
  nnmux_shape result = {.rank = static_cast<int32_t>(shape->size())};
  std::copy(shape->begin(), shape->end(), result.dims);
  return result;
}

}  // namespace nnmux::client
