// The C API's functions for bindings.
#include "client/lib/c_frames.h"
#include "client/lib/c_support.h"
#include "client/lib/inline_binding.h"

using namespace nnmux;
using namespace nnmux::client;

namespace {

enum class Side { kInputs, kOutputs };

absl::StatusOr<std::vector<Region>> ReadRegions(const nnmux_region* first, size_t count, Side side,
                                                const nnmux_bind_options& options) {
  const bool are_inputs = side == Side::kInputs;
  const std::string_view list = are_inputs ? "inputs" : "outputs";
  const int64_t* const* strides = are_inputs ? options.input_strides : options.output_strides;
  NNMUX_ASSIGN_OR_RETURN(const auto given, ReadList(first, count, list));
  std::vector<Region> regions(given.size());
  for (size_t index = 0; index < given.size(); ++index) {
    const nnmux_region& stated = given[index];
    if (stated.buffer == nullptr) return Invalid(list, "[", index, "].buffer is null");
    Region& region = regions[index];
    region = {{}, stated.buffer->shared, stated.offset, stated.size};
    const bool has_shape = are_inputs || (strides != nullptr && strides[index] != nullptr);
    NNMUX_ASSIGN_OR_RETURN(
        region.tensor,
        ReadSpec(stated.name, stated.type, has_shape ? stated.shape : nnmux_shape{}, list, index));
    region.tensor.strides = ReadStrides(strides, index, region.tensor.shape.size());
    if (are_inputs) {
      NNMUX_RETURN_IF_ERROR(ReadFrame(options.frames, index, region.tensor, region.plane_buffers));
    } else if (has_shape && std::exchange(region.tensor.shape, {}).empty()) {
      return Invalid("outputs[", index, "] has strides and rank 0, expected the output's rank");
    }
  }
  return regions;
}

nnmux_code Start(decltype(&BoundModel::Run) start, nnmux_binding* binding,
                 const nnmux_run_options* given) {
  return Guard({{binding, "binding"}}, [&]() -> absl::Status {
    NNMUX_ASSIGN_OR_RETURN(const nnmux_run_options options, ReadOptions(given));
    NNMUX_RETURN_IF_ERROR(CheckDeadline(options.deadline_ns));
    if (options.fence != nullptr && *options.fence < 0) {
      return Invalid("options.fence points at ", *options.fence, ", expected an fd");
    }
    return (*binding->bound.*
            start)({options.deadline_ns, options.fence != nullptr ? *options.fence : -1,
                    options.after != nullptr ? options.after->bound.get() : nullptr});
  });
}

}  // namespace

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
                           PlanInline(model->remote(), /*stream=*/nullptr, inputs));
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
  return Produce(binding, {{model, "model"}}, [&]() -> absl::StatusOr<std::unique_ptr<BoundModel>> {
    NNMUX_ASSIGN_OR_RETURN(const nnmux_bind_options stated, ReadCallOptions(options, *model));
    BindingSpec spec = {
        .model = model->own_stream->model(),
        .stream = stated.stream != nullptr ? stated.stream->opened->remote() : nullptr,
        .priority = stated.priority,
        .deadline_ns = stated.deadline_ns};
    NNMUX_ASSIGN_OR_RETURN(spec.inputs, ReadRegions(inputs, input_count, Side::kInputs, stated));
    NNMUX_ASSIGN_OR_RETURN(spec.outputs,
                           ReadRegions(outputs, output_count, Side::kOutputs, stated));
    if (spec.model->connection()->is_remote()) return InlineBinding::Create(std::move(spec));
    return Binding::Create(std::move(spec));
  });
}

void nnmux_unbind(nnmux_binding* binding) { Free(binding); }

nnmux_code nnmux_run(nnmux_binding* binding) { return Start(&BoundModel::Run, binding, nullptr); }

nnmux_code nnmux_submit(nnmux_binding* binding) {
  return Start(&BoundModel::Submit, binding, nullptr);
}

nnmux_code nnmux_run_with(nnmux_binding* binding, const nnmux_run_options* options) {
  return Start(&BoundModel::Run, binding, options);
}

nnmux_code nnmux_submit_with(nnmux_binding* binding, const nnmux_run_options* options) {
  return Start(&BoundModel::Submit, binding, options);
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
    const absl::StatusOr<int> notifier = binding->bound->PolledFd();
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

nnmux_code nnmux_binding_mapping(const nnmux_binding* binding, size_t input,
                                 nnmux_mapping* mapping) {
  return Guard({{binding, "binding"}, {mapping, "mapping"}},
               [&] { return FindMapping(binding->bound->mappings(), input, *mapping); });
}

nnmux_code nnmux_binding_reset(nnmux_binding* binding) {
  return Guard({{binding, "binding"}}, [&] { return binding->bound->Reset(); });
}

nnmux_times nnmux_binding_times(const nnmux_binding* binding) {
  return binding == nullptr || IsForkedChild() ? nnmux_times{} : binding->bound->times();
}
