// The C API's functions for streams.
#include "client/lib/c_support.h"

using namespace nnmux;
using namespace nnmux::client;

namespace {

absl::StatusOr<StreamSpec> ReadStreamOptions(const nnmux_stream_options* given) {
  NNMUX_ASSIGN_OR_RETURN(const nnmux_stream_options options, ReadOptions(given));
  StreamSpec spec = {options.priority, options.period_ns, options.newest_wins != 0,
                     static_cast<uint32_t>(std::min<size_t>(options.queue_limit, UINT32_MAX))};
  NNMUX_ASSIGN_OR_RETURN(const auto list,
                         ReadList(options.feedback, options.feedback_count, "options.feedback"));
  for (const nnmux_feedback& entry : list) {
    const size_t index = spec.feedback.size();
    if (entry.output == nullptr || entry.input == nullptr) {
      return Invalid("options.feedback[", index, "] must name an output and an input");
    }
    NNMUX_ASSIGN_OR_RETURN(
        TensorSpec input,
        ReadSpec(entry.input, NNMUX_ANY_TYPE, entry.shape != nullptr ? *entry.shape : nnmux_shape{},
                 "options.feedback", index));
    spec.feedback.push_back({entry.output, std::move(input.name), std::move(input.shape)});
  }
  return spec;
}

}  // namespace

nnmux_code nnmux_stream_open(nnmux_model* model, const nnmux_stream_options* options,
                             nnmux_stream** stream) {
  return Produce(stream, {{model, "model"}}, [&]() -> absl::StatusOr<std::unique_ptr<Stream>> {
    NNMUX_ASSIGN_OR_RETURN(StreamSpec spec, ReadStreamOptions(options));
    return Stream::Open(model->own_stream->model(), std::move(spec));
  });
}

void nnmux_stream_close(nnmux_stream* stream) { Free(stream); }

nnmux_code nnmux_stream_reset(nnmux_stream* stream) {
  return Guard({{stream, "stream"}}, [&] { return stream->opened->Reset(); });
}

nnmux_code nnmux_model_reset(nnmux_model* model) {
  return Guard({{model, "model"}}, [&] { return model->own_stream->Reset(); });
}

nnmux_code nnmux_stream_get_stats(nnmux_stream* stream, nnmux_stream_stats* stats) {
  return Guard({{stream, "stream"}, {stats, "stats"}}, [&]() -> absl::Status {
    if (stats->struct_size < sizeof stats->struct_size) {
      return Invalid("stats.struct_size is ", stats->struct_size, ", expected the struct's size, ",
                     sizeof *stats);
    }
    NNMUX_ASSIGN_OR_RETURN(nnmux_stream_stats found, stream->opened->remote()->Stats());
    found.struct_size = std::min(stats->struct_size, sizeof found);
    std::memcpy(stats, &found, found.struct_size);
    return absl::OkStatus();
  });
}
