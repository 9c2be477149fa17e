// The C API's functions for buffers and bindings.
#include <fcntl.h>

#include "client/lib/c_support.h"

using namespace nnmux;
using namespace nnmux::client;

namespace {

absl::StatusOr<std::vector<Region>> ReadRegions(const nnmux_region* first, size_t count,
                                                std::string_view list, bool with_shapes) {
  NNMUX_ASSIGN_OR_RETURN(const auto given, ReadList(first, count, list));
  std::vector<Region> regions;
  for (const nnmux_region& region : given) {
    if (region.buffer == nullptr) return Invalid(list, "[", regions.size(), "].buffer is null");
    NNMUX_ASSIGN_OR_RETURN(TensorSpec tensor, ReadSpec(region.name, region.type,
                                                       with_shapes ? region.shape : nnmux_shape{},
                                                       list, regions.size()));
    regions.push_back({std::move(tensor), region.buffer->shared, region.offset, region.size});
  }
  return regions;
}

nnmux_code Start(decltype(&Binding::Run) start, nnmux_binding* binding,
                 const nnmux_run_options* given) {
  return Guard({{binding, "binding"}}, [&]() -> absl::Status {
    NNMUX_ASSIGN_OR_RETURN(const nnmux_run_options options, ReadOptions(given));
    NNMUX_RETURN_IF_ERROR(CheckDeadline(options.deadline_ns));
    return (*binding->bound.*start)(options.deadline_ns);
  });
}

}  // namespace

nnmux_code nnmux_buffer_create(nnmux_client* client, size_t size, nnmux_buffer** buffer) {
  return Produce(buffer, {{client, "client"}},
                 [&] { return SharedBuffer::Share(client->connection, CreateBuffer(size)); });
}

nnmux_code nnmux_buffer_import(nnmux_client* client, int fd, nnmux_buffer** buffer) {
  return Produce(buffer, {{client, "client"}},
                 [&]() -> absl::StatusOr<std::shared_ptr<SharedBuffer>> {
                   UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
                   if (!copy.valid() && errno == EBADF) return Invalid("fd ", fd, " is not open");
                   if (!copy.valid()) return ErrnoStatus(Cat("fd ", fd));
                   return SharedBuffer::Share(client->connection, ImportBuffer(std::move(copy)));
                 });
}

void* nnmux_buffer_data(const nnmux_buffer* buffer) {
  return buffer == nullptr ? nullptr : buffer->shared->bytes().data();
}

size_t nnmux_buffer_size(const nnmux_buffer* buffer) {
  return buffer == nullptr ? 0 : buffer->shared->bytes().size();
}

void nnmux_buffer_free(nnmux_buffer* buffer) { Free(buffer); }

nnmux_code nnmux_output_shapes(nnmux_model* model, const nnmux_shape* input_shapes,
                               size_t input_count, nnmux_shape* output_shapes,
                               size_t output_count) {
  return Guard({{model, "model"}}, [&]() -> absl::Status {
    NNMUX_ASSIGN_OR_RETURN(const auto given, ReadList(input_shapes, input_count, "input_shapes"));
    NNMUX_ASSIGN_OR_RETURN(const auto found,
                           ReadList(output_shapes, output_count, "output_shapes"));
    std::vector<TensorSpec> inputs(given.size());
    for (size_t index = 0; index < given.size(); ++index) {
      NNMUX_ASSIGN_OR_RETURN(
          inputs[index], ReadSpec(nullptr, NNMUX_ANY_TYPE, given[index], "input_shapes", index));
    }
    NNMUX_ASSIGN_OR_RETURN(const Planned plan,
                           model->loaded->Call(&Control::Plan, inputs, /*stream=*/0));
    if (output_count != plan.outputs.size()) {
      return Invalid("output_count is ", output_count, ", expected ", plan.outputs.size());
    }
    for (size_t index = 0; index < output_count; ++index) {
      found[index] = ToC(plan.outputs[index].shape);
    }
    return absl::OkStatus();
  });
}

nnmux_code nnmux_bind(nnmux_model* model, const nnmux_region* inputs, size_t input_count,
                      const nnmux_region* outputs, size_t output_count,
                      const nnmux_bind_options* options, nnmux_binding** binding) {
  return Produce(binding, {{model, "model"}}, [&]() -> absl::StatusOr<std::unique_ptr<Binding>> {
    NNMUX_ASSIGN_OR_RETURN(const nnmux_bind_options stated, ReadCallOptions(options, *model));
    NNMUX_ASSIGN_OR_RETURN(const auto sources,
                           ReadRegions(inputs, input_count, "inputs", /*with_shapes=*/true));
    NNMUX_ASSIGN_OR_RETURN(const auto targets,
                           ReadRegions(outputs, output_count, "outputs", /*with_shapes=*/false));
    return Binding::Create(model->loaded->remote(), sources, targets,
                           {stated.stream != nullptr ? stated.stream->opened->remote() : nullptr,
                            stated.priority, stated.deadline_ns});
  });
}

void nnmux_unbind(nnmux_binding* binding) { Free(binding); }

nnmux_code nnmux_run(nnmux_binding* binding) { return Start(&Binding::Run, binding, nullptr); }

nnmux_code nnmux_submit(nnmux_binding* binding) {
  return Start(&Binding::Submit, binding, nullptr);
}

nnmux_code nnmux_run_with(nnmux_binding* binding, const nnmux_run_options* options) {
  return Start(&Binding::Run, binding, options);
}

nnmux_code nnmux_submit_with(nnmux_binding* binding, const nnmux_run_options* options) {
  return Start(&Binding::Submit, binding, options);
}

nnmux_code nnmux_cancel(nnmux_binding* binding) {
  return Guard({{binding, "binding"}}, [&] { return binding->bound->Cancel(); });
}

nnmux_code nnmux_wait(nnmux_binding* binding, int timeout_ms) {
  bool running = false;
  const nnmux_code code = Guard({{binding, "binding"}}, [&] {
    // Made once, so that polling allocates nothing.
    static const auto* const kRunning =
        new absl::Status(absl::DeadlineExceededError("the run has not finished yet"));
    const std::optional<absl::Status> result = binding->bound->Wait(timeout_ms);
    running = !result;
    return result.value_or(*kRunning);
  });
  return running ? NNMUX_TIMED_OUT : code;
}

nnmux_code nnmux_binding_fd(nnmux_binding* binding, int* fd) {
  return Guard({{binding, "binding"}, {fd, "fd"}}, [&] {
    const absl::StatusOr<int> notifier = binding->bound->NotifierFd();
    *fd = notifier.value_or(-1);
    return notifier.status();
  });
}

nnmux_code nnmux_binding_output(const nnmux_binding* binding, size_t index, nnmux_shape* shape,
                                size_t* size) {
  return Guard({{binding, "binding"}}, [&]() -> absl::Status {
    NNMUX_ASSIGN_OR_RETURN(const PlannedOutput output, binding->bound->output(index));
    if (shape != nullptr) *shape = ToC(output.shape);
    if (size != nullptr) *size = output.shape ? ByteSize(output.type, *output.shape) : 0;
    return absl::OkStatus();
  });
}

nnmux_times nnmux_binding_times(const nnmux_binding* binding) {
  return binding == nullptr || IsForkedChild() ? nnmux_times{} : binding->bound->times();
}
